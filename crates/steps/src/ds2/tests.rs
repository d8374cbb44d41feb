//! The language has its own tests. These are of how blocks are split, which must never show in their rows.

use arrow::array::RecordBatch;
use serde_json::{Value, json};

use crate::rows::fixture::{run, run_ports, table};

fn parcels() -> RecordBatch {
    let rows = json!([["b", 2, 1], ["a", 1, 2], ["b", 1, 4], [null, 1, 8], ["a", 1, 16], ["c", 3, 32], ["b", 2, 64]]);
    table("depot text; van integer; kg integer", rows)
}

/// The rows without the names.
fn rows(code: &str, inputs: &[&RecordBatch]) -> Value {
    run("Ds2", json!({"code": code}), inputs).unwrap().as_array().unwrap()[1..].into()
}

#[test]
fn the_six_plans() {
    let by_row = "keep depot kg; method run(); set in; if kg > 1; end;";
    let by_van = "dcl bigint load; keep depot load; rename load=kg;
        method run(); set in; by depot van; if first.van then load = 0; load + kg; if last.van; end;";
    let trivial = "method run(); set from t; end;";
    let running = "dcl bigint total; keep total; method run(); set from t; total + kg; end;";
    let heaviest = "method run(); set from t; by descending depot kg; if last.depot; end;";
    let cases = [
        (by_row, trivial, json!([["a", 2], ["b", 4], [null, 8], ["a", 16], ["c", 32], ["b", 64]])),
        (by_row, running, json!([[2], [6], [14], [30], [62], [126]])),
        (by_row, heaviest, json!([["c", 32], ["b", 64], ["a", 16], [null, 8]])),
        (by_van, trivial, json!([[8, null], [18, "a"], [4, "b"], [65, "b"], [32, "c"]])),
        (by_van, running, json!([[8], [26], [30], [95], [127]])),
        (by_van, heaviest, json!([[32, "c"], [65, "b"], [18, "a"], [8, null]])),
    ];
    for (thread, data, expected) in cases {
        let code = format!("thread w; {thread} endthread; data out; dcl thread w t; {data} enddata;");
        assert_eq!(rows(&code, &[&parcels()]), expected, "{code}");
    }
}

fn with_copies(copies: usize, thread: &str) -> String {
    format!(
        "thread w; {thread} endthread; data out; dcl thread w t; method run(); set from t threads={copies}; end; enddata;"
    )
}

#[test]
fn copies_get_runs_of_rows_and_their_output_takes_its_inputs_place() {
    let numbers = table("n integer", (0..9000).map(|n| json!([n])).collect());
    let thread = "dcl bigint copy count; keep n copy count; retain copy;
        method init(); copy = _threadid_; output; end;
        method run(); set in; count + 1; if n in (0, 4096, 8192) then output; end;
        method term(); output; end;";
    let expected =
        json!([[1, 0, null], [2, 0, null], [1, 1, 0], [2, 1, 4096], [1, 4097, 8192], [1, 4904, 8999], [2, 4096, 8191]]);
    assert_eq!(rows(&with_copies(2, thread), &[&numbers]), expected);
    let without_input = "dcl bigint copy of; method run(); copy = _threadid_; of = _nthreads_; end;";
    assert_eq!(rows(&with_copies(3, without_input), &[]), json!([[1, 3], [2, 3], [3, 3]]));
}

#[test]
fn copies_get_whole_groups_and_their_output_is_in_by_order() {
    let thread = "dcl bigint load; keep depot load;
        method run(); do until (last.depot); set in; by depot; load = sum(load, kg); end; end;";
    assert_eq!(rows(&with_copies(5, thread), &[&parcels()]), json!([[8, null], [18, "a"], [69, "b"], [32, "c"]]));
    let depots = table("depot text; town text", json!([["b", "Bath"], ["a", "Ayr"]]));
    let merging = "keep kg town; method run(); merge in in2; by depot; if _n_ > 0 and depot > ''; end;";
    let expected = json!([[2, "Ayr"], [16, null], [1, "Bath"], [4, null], [64, null], [32, null]]);
    assert_eq!(rows(&with_copies(3, merging), &[&parcels(), &depots]), expected);
}

#[test]
fn other_tables_are_ports_and_failing_rows_can_be_set_aside() {
    let code = json!({"code": "data out heavy; dcl double each; keep each;
        method run(); set in; each = kg / (van - 1); if each > 20 then output heavy; else output out; end; enddata;"});
    let ports = run_ports("Ds2", code.clone(), &[&parcels()], &["", "heavy", "rejected"]).unwrap();
    assert_eq!(ports[..2], [json!([["each"], [1.0], [16.0]]), json!([["each"], [64.0]])]);
    assert_eq!(ports[2][1], json!(["a", 1, 2, 2, "2 is divided by zero, at line 2 of the code"]));
    assert_eq!(ports[2].as_array().unwrap().len(), 1 + 4);
    assert_eq!(run("Ds2", code, &[&parcels()]).unwrap_err().headline(), "step `step`, row 2: 2 is divided by zero");
}

#[test]
fn a_failure_after_sorting_names_the_rows_key() {
    let code = "data out; dcl double each; method run(); set in; by depot; if depot = 'b' then each = kg / (van - 1); end; enddata;";
    let error = run("Ds2", json!({"code": code}), &[&parcels()]).unwrap_err();
    assert_eq!(error.headline(), "step `step`, a row with depot = 'b': 4 is divided by zero");
}

#[test]
fn hashes_queries_and_earlier_blocks_are_tables_too() {
    let depots = table("depot text; town text", json!([["b", "Bath"], ["a", "Ayr"]]));
    let code =
        "data light; method run(); set {select depot, kg from \"in\" where kg < 5 order by kg desc}; end; enddata;
        data out; dcl varchar(9) town; keep town kg; dcl package hash towns([depot], [town], 8, '{select * from in2}');
          method run(); set light; towns.find(); end; enddata;";
    assert_eq!(rows(code, &[&parcels(), &depots]), json!([["Bath", 4], ["Ayr", 2], ["Bath", 1]]));
}

#[test]
fn merged_and_interleaved_rows_do_not_depend_on_where_the_sort_cuts() {
    let side = |header: &str, first: i64| table(header, (0..120).map(|n| json!([n % 3, first + n])).collect());
    let inputs = [&side("k integer; a integer", 0), &side("k integer; b integer", 1000)];
    let of_key = |k: i64| (k..120).step_by(3);
    let paired = (0..3).flat_map(|k| of_key(k).map(move |n| json!([k, n, 1000 + n])));
    assert_eq!(rows("data out; method run(); merge in in2; by k; end; enddata;", &inputs), Value::from_iter(paired));
    let in_turn = (0..3).flat_map(|k| {
        of_key(k).map(move |n| json!([k, n, null])).chain(of_key(k).map(move |n| json!([k, null, 1000 + n])))
    });
    assert_eq!(rows("data out; method run(); set in in2; by k; end; enddata;", &inputs), Value::from_iter(in_turn));
}

#[test]
fn a_thread_with_several_inputs_has_one_copy() {
    let (rate, numbers) =
        (table("rate integer", json!([[2]])), table("n integer", (0..9000).map(|n| json!([n])).collect()));
    let thread = "method run(); if _n_ = 1 then set in; set in2; if n in (0, 4096, 8999); end;";
    assert_eq!(rows(&with_copies(3, thread), &[&rate, &numbers]), json!([[2, 0], [2, 4096], [2, 8999]]));
}

#[test]
fn groups_are_of_the_values_that_the_program_sees() {
    let keys =
        json!([["a ", 1.5, 1], ["", 2.0, 2], ["ab", 1.25, 4], ["a", -0.5, 8], [null, 0.5, 16], ["a  ", null, 32]]);
    let keys = table("s text; x float; n integer", keys);
    let sums = |declaration: &str, key: &str| {
        let block = format!(
            "{declaration} dcl bigint total; retain total; keep total;
             method run(); set in; by {key}; if first.{key} then total = 0; total = total + n; if last.{key};"
        );
        let split = rows(&format!("data out; {block} end; enddata;"), &[&keys]);
        assert_eq!(rows(&with_copies(5, &format!("{block} if _n_ > 0; end;")), &[&keys]), split);
        split
    };
    assert_eq!(sums("", "s"), json!([[18], [41], [4]]));
    assert_eq!(sums("dcl char(1) s;", "s"), json!([[18], [45]]));
    assert_eq!(sums("dcl int x;", "x"), json!([[32], [24], [5], [2]]));
    let unchanged = json!([[""], [null], ["a "], ["a"], ["a  "], ["ab"]]);
    assert_eq!(rows("data out; keep s; method run(); set in; by s; end; enddata;", &[&keys]), unchanged);
}

#[test]
fn a_value_that_cannot_be_read_names_its_row() {
    let numbers = table("n integer", (0..9).map(|n| json!([if n == 7 { i64::MIN } else { n }])).collect());
    let code = json!({"code": "data out; method run(); set in; n = n + 1; end; enddata;"});
    let headline = run("Ds2", code, &[&numbers]).unwrap_err().headline();
    assert!(headline.starts_with("step `step`, row 8: the column `n` cannot be read as bigint"), "{headline}");
}
