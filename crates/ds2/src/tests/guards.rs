//! What keeps a program from crashing, from running on, and from taking more memory than it has.

use super::{World, expect, log_of, log_of_init, table};

#[test]
fn an_instance_of_another_package_is_never_used() {
    let expected = "error: a variable of the package `big` was given an instance of another package";
    expect(
        &[
            ("vsetvalue(bigs[1], q); p.t = 'abc';", expected),
            ("vgetvalue(smalls[1], p); p.fill();", expected),
            ("h.add(); h.find([k], [p]); put p.t;", expected),
        ],
        |statements| {
            log_of(&format!(
                "package big; dcl varchar(20) t; method fill(); t = 'abc'; end; endpackage;
                 package small; dcl int z; endpackage;
                 data _null_; dcl package big p(); dcl package small q(); dcl double k; dcl package hash h([k], [q]);
                   varlist bigs [p]; varlist smalls [q]; method init(); {statements} end; enddata;"
            ))
        },
    );
}

#[test]
fn a_few_slow_turns_are_enough_to_notice_the_stop_signal() {
    let world = World::default();
    world.cancel.cancel("stopped");
    let slow =
        ["x = x + length(repeat('x', 90000 + i));", "wide = 'a'; x = x + 1; put wide $1.;", "w := (1); x = x + w[1];"];
    for statements in slow {
        let wide = if statements.contains("wide") { "dcl char(90000) wide;" } else { "" };
        let program = format!(
            "data _null_; dcl double i x w[9]; {wide} method init(); do i = 1 to 3; {statements} end; put x; end; enddata;"
        );
        assert_eq!(world.outcome(&program).0, "error: stopped\n", "{statements}");
    }
}

#[test]
fn text_counts_against_the_budget() {
    for statements in ["do i = 1 to 40; w[i] = long; end;", "do i = 1 to 20; w[i] = long; end; v := w;"] {
        let globals = "dcl varchar(9000000) long w[40] v[40]; dcl char(8000000) blanks; dcl int i;";
        let log = log_of_init(globals, &format!("blanks = ''; long = blanks; {statements} put 'done';"));
        assert!(log.starts_with("error: the text of a variable needs"), "{log}");
    }
}

#[test]
fn numbers_that_are_missing_are_one_group() {
    let world = World::with(&[("t", table("f float, n integer", &["1,1", "NaN,2", ",4", "inf,8", "-inf,16"]))]);
    assert_eq!(
        world.out("data out; keep n; method run(); set t; by f; if last.f; end; enddata;"),
        "n | 4 | 16 | 1 | 8"
    );
    let program = "data out; keep m; method run(); set t; m = missing(f); end; enddata;";
    assert_eq!(world.out(program), "m | 0.0 | 1.0 | 1.0 | 0.0 | 0.0");
}
