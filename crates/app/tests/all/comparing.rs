//! `runner compare`. The engines do agree, so a difference is made by giving each another parameter.

use penstock_graph::Document;
use penstock_run::{Comparison, Options, ProgramFile, Session, compare, compare_program};

use crate::support::{Folder, csv};

fn sessions(folder: &Folder, file: &str, odd_rows: [usize; 2]) -> Vec<Session> {
    let session = |(engine, odd): (&str, usize)| {
        let (params, libraries) =
            ([("odd".to_owned(), odd.to_string())].into(), [("lib".to_owned(), folder.path(""))].into());
        let options = Options { engine: Some(engine.to_owned()), params, libraries, ..Options::default() };
        Session::new(&folder.path(file), None, &options, &penstock::engines()).unwrap()
    };
    ["local", "parallel"].into_iter().zip(odd_rows).map(session).collect()
}

fn difference(comparison: Comparison) -> String {
    let Comparison::Different(difference) = comparison else { panic!("no difference was found") };
    difference.headline()
}

#[test]
fn the_first_step_row_and_cell_that_differ_are_named() {
    let folder = Folder::new().with("a.csv", &csv("n", 70_000, |row| (row + 1).to_string())).with_graph(&[
        r#"a: Read(path: "a.csv")"#,
        r#"marked < a: Calculate(columns: {"is_odd": "n = ${odd}"})"#,
        r#"save < marked: Write(path: "out.csv")"#,
    ]);
    let document =
        Document::parse("g.ron", &folder.read("g.ron").replace("steps:", r#"params: {"odd": 0}, steps:"#)).unwrap();
    let found = difference(compare(&document, &sessions(&folder, "g.ron", [69_000, 69_500])));
    assert_eq!(found, "step `marked`, row 69000: `is_odd` is true on local and false on parallel");
}

#[test]
fn a_bad_row_that_a_limit_hides_does_not_fail_a_comparison() {
    let folder = Folder::new().with("a.csv", "d\n1\n1\n0\n").with_graph(&[
        r#"a: Read(path: "a.csv")"#,
        r#"q < a: Calculate(columns: {"q": "1 / d"})"#,
        r#"f < q: Filter(keep: "q > 0")"#,
        "few < f: Limit(rows: 2)",
    ]);
    assert_eq!(folder.output("compare g.ron"), "local and parallel give the same 2 rows on 1 output\n");
}

#[test]
fn a_program_is_compared_by_its_tables_and_its_log_and_publishes_nothing() {
    let program = "proc ds2; data lib.made; dcl double m;
        method run(); set lib.a; m = (n = ${odd}); end; method term(); put 'done'; end; enddata; run; quit;";
    let folder = Folder::new().with("a.csv", "n\n1\n2\n3\n").with("p.ds2", program);
    assert_eq!(
        folder.output("compare p.ds2 --lib lib=. --param odd=1"),
        "local and parallel give the same 4 rows on 2 outputs\n"
    );
    let file = ProgramFile::open(&folder.path("p.ds2")).unwrap();
    let found = difference(compare_program(&file, &sessions(&folder, "p.ds2", [3, 2])));
    assert_eq!(found, "step `made`, row 2: `m` is 0.0 on local and 1.0 on parallel");
    assert_eq!(folder.names(), ["a.csv", "p.ds2"]);
}
