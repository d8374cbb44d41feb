//! `runner test`, as users meet it.

use crate::support::Folder;

/// The real input does not exist, and the real output must never be made.
fn tested(expectation: &str) -> Folder {
    let test = r#"Test(
    version: 1,
    // Two orders.
    inputs: {"orders": Rows(columns: {"id": "integer", "amount": "float"}, rows: [[1, 10], [2, 4]])},"#;
    Folder::new().with("g.test.ron", &format!("{test}\n    {expectation}\n)\n")).with_graph(&[
        r#"raw: Read(path: "missing.csv")"#,
        r#"orders < raw: Filter(keep: "id > 0")"#,
        r#"thirds < orders: Calculate(columns: {"third": "amount / (id + 2)"})"#,
        r#"save < thirds: Write(path: "out.csv")"#,
    ])
}

#[test]
fn recording_fills_in_the_rows_and_then_rewrites_only_what_changed() {
    let folder = tested("");
    assert_eq!(folder.runner("test").code, 1);
    assert_eq!(folder.output("test --update"), "1 passed, 0 failed\n");
    let recorded = folder.read("g.test.ron");
    assert!(recorded.contains("// Two orders.") && recorded.contains("[1, 10.0, 3.3333333333333335],\n"), "{recorded}");

    let folder = folder.with("g.test.ron", &recorded.replace("4.0, 1.0]", "4.0, 1.5]"));
    let ran = folder.runner("test g.ron --junit report.xml");
    assert_eq!((ran.code, &*ran.out), (1, "0 passed, 1 failed\n"));
    assert!(ran.errors.contains("step `save`, row 2: expected `third` to be 1.5, found 1.0"), "{}", ran.errors);
    assert!(
        folder.read("report.xml").contains(r#"tests="2" "#) && folder.read("report.xml").contains(r#"failures="2""#)
    );

    folder.output("test --update");
    assert_eq!(folder.read("g.test.ron"), recorded);
    assert_eq!(folder.names(), ["g.ron", "g.test.ron", "report.xml"]);
}

#[test]
fn order_tolerance_and_ignored_columns_are_options() {
    let passes = |options: &str, rows: &str| {
        tested(&format!(r#"expect: {{"thirds": ({options} rows: {rows})}},"#)).runner("test").code == 0
    };
    let (swapped, rounded) = ("[[2, 4, 1], [1, 10, 3.3333333333333335]]", "[[1, 10, 3.33], [2, 4, 1]]");
    assert_eq!([passes("", swapped), passes("ordered: false,", swapped)], [false, true]);
    assert_eq!([passes("tolerance: 0.001,", rounded), passes("tolerance: 0.01,", rounded)], [false, true]);
    assert_eq!(
        [passes(r#"ignore: ["third"],"#, "[[1, 10], [2, 4]]"), passes(r#"ignore: ["third"],"#, "[[1, 10]]")],
        [true, false]
    );
}

#[test]
fn an_expected_error_must_happen_where_it_is_expected() {
    let passes = |id: &str, error: &str| {
        let folder = tested(&format!("error: ({error}),"));
        let text = folder.read("g.test.ron").replace("[2, 4]", &format!("[{id}, 4]"));
        folder.with("g.test.ron", &text).runner("test").code == 0
    };
    assert!(passes("-2", r#"step: "thirds", contains: "row 2""#));
    assert!(!passes("-2", r#"step: "save", contains: "row 2""#));
    assert!(!passes("2", r#"contains: "row 2""#));
}

#[test]
fn finding_no_test_is_not_a_success() {
    assert_eq!(Folder::new().runner("test").code, 2);
}
