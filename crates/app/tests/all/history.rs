//! The event logs that runs leave, as `runner history` shows them.

use crate::support::Folder;

#[test]
fn past_runs_are_listed_shown_and_compared() {
    let folder = Folder::new().with("in.csv", "n\n1\n2\n3\n").with_graph(&[
        r#"numbers: Read(path: "in.csv")"#,
        r#"shares < numbers: Calculate(columns: {"share": "6 / n"})"#,
        r#"save < shares: Write(path: "out.csv")"#,
    ]);
    assert_eq!(folder.runner("g.ron").code, 0);
    let folder = folder.with("in.csv", "n\n0\n1\n");
    assert_eq!(folder.runner("g.ron --engine local").code, 1);
    let words = |command: &str| -> Vec<Vec<String>> {
        folder.output(command).lines().map(|line| line.split_whitespace().map(str::to_owned).collect()).collect()
    };

    let list = words("history g.ron");
    assert_eq!(
        list[2..].iter().map(|run| [&*run[0], &run[3], &run[7]]).collect::<Vec<_>>(),
        [["1", "failed", "local"], ["2", "succeeded", "parallel"]]
    );
    assert!(folder.output("history g.ron --run 1").contains("step `shares`, row 1"));
    assert!(
        words("history g.ron --run 2 --run 1")
            .iter()
            .any(|line| line.starts_with(&["save", "3", "0"].map(String::from)))
    );
    assert_eq!(folder.runner("history g.ron --run 3").code, 2);
}
