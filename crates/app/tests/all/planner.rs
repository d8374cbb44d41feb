//! What the planner may and may not change.

use crate::support::{Folder, csv, modes};

const READ: &str = r#"a: Read(path: "a.csv")"#;

fn numbers() -> Folder {
    Folder::new().with("a.csv", &csv("n,g", 300, |row| format!("{},{}", row * 7 % 300, row % 5)))
}

#[test]
fn a_sort_that_nothing_can_observe_is_dropped() {
    let sorts = |ordered: bool| {
        let write = format!(r#"w < s: Write(path: "out.csv", ordered: {ordered})"#);
        numbers().with_graph(&[READ, r#"s < a: Sort(by: ["n"])"#, &write]).output("explain g.ron").contains("exchange")
    };
    assert_eq!([sorts(true), sorts(false)], [true, false]);
}

#[test]
fn counts_are_those_of_the_graph_as_drawn_when_a_filter_is_pushed() {
    let folder = numbers().with_graph(&[READ, r#"w < a: Write(path: "a.parquet")"#]);
    folder.output("g.ron");
    let steps = [r#"a: Read(path: "a.parquet")"#, r#"s < a: Sort(by: ["n desc"])"#];
    for (condition, kept) in [("n < 10", 10), ("n > 1000", 0)] {
        let folder = Folder::new().with_graph(&[
            &steps[0].replace("a.parquet", folder.path("a.parquet").to_str().unwrap()),
            steps[1],
            &format!(r#"f < s: Filter(keep: "{condition}")"#),
        ]);
        for mode in modes() {
            let (report, rows) = folder.collect(&mode, &["f"]);
            let counts: Vec<_> = report.steps.iter().map(|step| (step.rows_in, step.rows_out, step.filtered)).collect();
            assert_eq!(counts, [(300, 300, 0), (300, 300, 0), (300, kept, 300 - kept)], "{}", mode.name);
            assert_eq!(rows[0].len() as u64, kept);
        }
    }
}

#[test]
fn a_shared_branch_is_read_once_and_a_diamond_finishes() {
    let folder = numbers().with_graph(&[
        READ,
        r#"sizes < a: GroupBy(keys: ["g"], aggregates: {"size": "count(*)"})"#,
        r#"sized < a, sizes: Lookup(on: ["g"], take: ["size"])"#,
        r#"again < sized, a: Join(on: ["n"])"#,
    ]);
    assert_eq!(folder.agreed(&["again"]).unwrap()[0][..2], ["0|0|60|0", "7|1|60|1"]);
    assert_eq!(folder.output("explain g.ron").lines().filter(|line| line.trim_start().starts_with("a: ")).count(), 1);
}

#[test]
fn a_join_broadcasts_only_under_the_limit() {
    let folder = numbers().with_graph(&[READ, r#"b: Read(path: "a.csv")"#, r#"j < a, b: Join(on: ["n"])"#]);
    assert!(folder.output("explain g.ron").contains("j  distributable with a broadcast"));
    assert!(folder.output("explain g.ron --set broadcast_limit=100").contains("j  distributable by key"));
}

#[test]
fn a_join_whose_side_outgrows_the_memory_for_broadcasts_is_shuffled_after_all() {
    let folder = numbers().with_graph(&[
        READ,
        r#"long < a: Calculate(columns: {"text": "repeat('x', 30000 + n)"})"#,
        r#"wide < long: Calculate(columns: {"text": "concat(text, text, text, text, text, text, text, text)"})"#,
        r#"joined < wide, wide: Join(on: ["n"])"#,
        r#"total < joined: GroupBy(keys: [], aggregates: {"size": "sum(octet_length(text) - octet_length(text_2) + 1)"})"#,
    ]);
    let ran = folder.runner("preview g.ron --format csv --set memory=100MB");
    assert!(ran.out == "size\n300\n" && ran.errors.contains("shuffles its joins"), "{}", ran.errors);
}

#[test]
fn marks_coalesce_a_step_or_are_refused() {
    let marked = |mode: &str| {
        let folder = numbers().with_graph(&[READ, r#"d < a: Distinct(keys: ["g"])"#]);
        let text = folder.read("g.ron").replace(r#"name: "d","#, &format!(r#"name: "d", mode: {mode},"#));
        folder.with("g.ron", &text)
    };
    assert!(marked("ForceCoalesced").output("explain g.ron").contains("d  coalesced: it is marked `ForceCoalesced`"));
    assert!(marked("Automatic").output("explain g.ron --set force_coalesce_steps=Distinct").contains("d  coalesced"));
    let refused = marked("Distributable").runner("g.ron");
    assert_eq!(refused.code, 2);
    assert!(refused.errors.contains("`mode: Distributable` would make this Distinct wrong"), "{}", refused.errors);
}

#[test]
fn a_long_chain_of_steps_runs() {
    let steps = (0..500).map(|n| format!(r#"s{} < s{n}: Calculate(columns: {{"n": "n + 1"}})"#, n + 1));
    let steps: Vec<String> = std::iter::once(r#"s0: Read(path: "a.csv")"#.to_owned()).chain(steps).collect();
    let folder = numbers().with_graph(&steps.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(folder.output("preview g.ron --rows 2 --format csv --set split_bytes=500"), "n,g\n500,0\n507,1\n");
}
