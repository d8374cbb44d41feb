//! No edit changes a result behind the user's back, or loses work.

use serde_json::json;

use super::*;
use crate::action::FilePurpose;
use crate::tab::Edit;

const LARGE: &str = r#"(name: "large", from: ["priced"], step: Filter(keep: "net > 15"))"#;

fn with_net_renamed(later: &[&str]) -> User {
    let mut user = User::with_steps(&[&[READ, PRICE], later].concat());
    user.select("priced");
    user.fill("Columns name 1", "gain");
    user.select("orders");
    user
}

#[test]
fn a_rename_stops_with_a_warning_where_it_would_change_the_meaning() {
    let user = with_net_renamed(&[
        r#"(name: "other", step: Rows(columns: {"net": "integer"}, rows: [[20]]))"#,
        r#"(name: "both", from: ["priced", "other"], step: Union())"#,
        r#"(name: "total", from: ["both"], step: GroupBy(aggregates: {"all": "sum(net)"}))"#,
        r#"(name: "own", from: ["priced"], step: Calculate(columns: {"gain": "1", "twice": "net * 2"}))"#,
        r#"(name: "mapped", from: ["priced"], step: MapValues(column: "town", values: {"net": "x"}))"#,
    ]);
    assert_eq!(user.settings("total")["aggregates"]["all"], "sum(net)");
    assert_eq!(user.settings("own")["columns"]["twice"], "net * 2");
    assert_eq!(user.settings("mapped")["values"], json!({"net": "x"}));
    assert!(user.sees("no longer line up"));
}

#[test]
fn a_rename_outlasts_other_edits_and_comes_before_a_save() {
    let mut user = User::with_steps(&[READ, PRICE, LARGE]);
    let tab = &mut user.harness.state_mut().open[0].tab;
    tab.check();
    tab.edit(Edit::setting("priced", "columns", json!({"gain": "quantity * 10"})), None).unwrap();
    tab.edit(Edit::Arrange, None).unwrap();
    user.settle();
    assert_eq!(user.settings("large")["keep"], "gain > 15");

    user.select("priced");
    user.fill("Columns name 1", "profit");
    user.shortcut(Command::Save);
    assert!(user.read("graph.ron").contains("profit > 15"));
}

#[test]
fn save_as_keeps_paths_right_and_a_refusal_changes_nothing() {
    let mut user = User::with_steps(&[r#"(name: "home", step: Read(path: "~/no such file.csv"))"#, READ]);
    user.click("Add Distinct");
    std::fs::write(user.path("taken.ron"), "theirs").unwrap();
    for (typed, path) in [("taken.ron", "graph.ron"), ("copies/copy.ron", "copies/copy.ron")] {
        user.shortcut(Command::SaveAs);
        user.fill("File path", typed);
        user.press(Key::Enter);
        user.press(Key::Escape);
        assert_eq!(user.tab().file.path, Some(user.path(path)));
    }
    user.shortcut(Command::Undo);
    assert_eq!(user.graph().steps.len(), 2);
    assert_eq!(user.settings("home")["path"], "~/no such file.csv");
    assert_eq!(Path::new(user.settings("orders")["path"].as_str().unwrap()), user.path("orders.csv"));
    assert_eq!(user.read("taken.ron"), "theirs");
}

#[test]
fn a_file_that_cannot_be_read_is_not_saved_over_and_quitting_ends() {
    let mut user = User::with_steps(&[READ]);
    user.click("Add Distinct");
    std::fs::write(user.path("graph.ron"), b"caf\xe9").unwrap();
    user.shortcut(Command::Quit);
    user.click("Save");
    assert_eq!(std::fs::read(user.path("graph.ron")).unwrap(), b"caf\xe9");
    assert!(!user.harness.state().is_quitting);
}

#[test]
fn a_chosen_file_goes_to_the_graph_that_asked() {
    let mut user = User::with_steps(&[READ]);
    let purpose =
        FilePurpose::Setting { tab: user.tab().id, step: "orders".into(), pointer: "/path".into(), writes: false };
    user.shortcut(Command::New);
    let path = user.path("other.csv");
    user.harness.state_mut().use_file(purpose, path).unwrap();
    user.shortcut(Command::NextTab);
    assert_eq!(user.settings("orders")["path"], "other.csv");
}

#[test]
fn a_table_keeps_cells_that_do_not_fit() {
    let mut user = User::with_steps(&[r#"(name: "typed", step: Rows(columns: {"n": "integer"}, rows: [1, 2]))"#]);
    user.select("typed");
    user.click("Row 1 column 1");
    user.harness.event(Event::Paste("7\t8".to_owned()));
    user.settle();
    assert_eq!(user.settings("typed")["rows"], json!([[7, 8], 2]));
}

#[test]
fn unpinning_keeps_the_types_that_the_user_chose() {
    let mut user = User::with_steps(&[READ]);
    user.select("orders");
    ["Use exact decimals", "Pin", "Unpin"].into_iter().for_each(|button| user.click(button));
    assert_eq!(user.settings("orders")["types"], json!({"unit price": "decimal(18,2)"}));
}

#[test]
fn a_step_that_is_not_saved_is_recorded_and_an_edit_outdates_the_test() {
    let mut user = User::with_steps(&[READ]);
    ["Add Distinct", "Tests", "Record test"].into_iter().for_each(|button| user.click(button));
    assert!(user.sees("passed on parallel and local") && !user.sees("changed after the tests ran"));
    user.shortcut(Command::Undo);
    assert!(user.sees("changed after the tests ran"));
}

#[test]
fn a_file_that_is_rewritten_under_a_pattern_is_read_again() {
    let mut user = User::with_steps(&[r#"(name: "orders", step: Read(path: "ord*.csv"))"#]);
    assert!(user.tab().watched_files().any(|path| *path == user.path("orders.csv")));
    std::fs::write(user.path("orders.csv"), "id,n\n9,1\n").unwrap();
    user.harness.state_mut().open[0].tab.check();
    user.wait_until(|user| user.sees("Table of 1 row"));
}

#[test]
fn a_rename_warns_of_a_column_that_ds2_could_take_for_a_keyword() {
    let code = "data out; dcl double n; method run(); set in; n = label; end; enddata;";
    let mut user = User::with_steps(&[
        READ,
        &PRICE.replace("net", "label"),
        &format!(r#"(name: "program", from: ["priced"], step: Ds2(code: "{code}"))"#),
    ]);
    user.select("priced");
    user.fill("Columns name 1", "gain");
    user.select("orders");
    assert!(user.sees("also a word of its language"));
}

#[test]
fn a_query_follows_its_inputs() {
    let mut user =
        User::with_steps(&[READ, r#"(name: "ids", from: ["orders"], step: Sql(query: "select id from orders"))"#]);
    user.select("orders");
    user.click("Add Distinct");
    assert_eq!(user.settings("ids")["query"], format!("select id from {}", penstock_sql::quote_name("distinct")));
    user.shortcut(Command::Delete);
    assert_eq!(user.settings("ids")["query"], "select id from orders");
    user.shortcut(Command::SelectAll);
    user.shortcut(Command::Duplicate);
    assert_eq!(user.settings("ids 2")["query"], "select id from `orders 2`");
}

#[test]
fn a_setting_can_be_nothing_and_undo_in_a_search_leaves_it_so() {
    let mut user = User::with_steps(&[READ]);
    user.select("orders");
    ["More settings", "No quote", "No null words"].into_iter().for_each(|control| user.click(control));
    user.fill("Search rows", "hus");
    user.shortcut(Command::Undo);
    assert_eq!(*user.settings("orders"), json!({"path": "orders.csv", "quote": "", "null_words": []}));
}
