//! Later steps go on meaning the same columns.

use serde_json::json;

use super::*;
use crate::tab::Edit;

#[test]
fn a_new_rename_reaches_the_later_steps() {
    let mut user = User::with_steps(&[
        READ,
        r#"(name: "chosen", from: ["orders"], step: Select())"#,
        r#"(name: "many", from: ["chosen"], step: Filter(keep: "quantity > 2"))"#,
    ]);
    user.select("chosen");
    user.click("Add to Rename");
    user.click("quantity");
    user.type_text("pieces");
    user.press(Key::Enter);
    assert_eq!(user.settings("many")["keep"], "pieces > 2");
}

#[test]
fn a_name_that_both_sides_of_a_join_have_is_followed_on_both() {
    let mut user = User::with_steps(&[
        r#"(name: "sold", step: Rows(columns: {"id": "integer", "amount": "integer"}, rows: [[1, 9]]))"#,
        r#"(name: "paid", step: Rows(columns: {"id": "integer", "amount": "integer"}, rows: [[1, 2]]))"#,
        r#"(name: "left", from: ["sold"], step: Select())"#,
        r#"(name: "right", from: ["paid"], step: Select())"#,
        r#"(name: "both", from: ["left", "right"], step: Join(on: ["id"]))"#,
        r#"(name: "owed", from: ["both"], step: Calculate(columns: {"rest": "amount - amount_2"}))"#,
    ]);
    for (step, rename, expression) in [
        ("left", json!({"amount": "gross"}), "gross - amount"),
        ("left", json!({}), "amount - amount_2"),
        ("right", json!({"amount": "cash"}), "amount - cash"),
    ] {
        user.harness.state_mut().open[0].tab.edit(Edit::setting(step, "rename", rename), None).unwrap();
        user.settle();
        assert_eq!(user.settings("owed")["columns"]["rest"], expression);
        assert_eq!(user.column("rest"), ["7"]);
    }
}
