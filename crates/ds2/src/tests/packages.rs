//! User packages and hashes.

use super::{World, expect, log_of, table};

const METER: &str = "package meter; dcl private double level; dcl varchar(9) name; dcl double marks[2];
    method meter(varchar(9) name); this.name = name; level = 0; end;
    method bump(double by) returns double; level = level + by; return level; end;
    method copy() returns package meter; dcl package meter other(name || '2'); other.bump(level); return other; end;
    method delete(); put 'gone' name; end;
  endpackage;
  package pair; dcl package meter inner('in'); method delete(); put 'pair of' inner.name; end; endpackage;";

#[test]
fn instances_have_their_own_fields_and_die_with_their_last_reference() {
    expect(
        &[
            (
                "dcl package meter a('a') b('b'); method init(); a.bump(1); x = a.bump(2) * 10 + b.bump(4); b.marks[2] = 5; put x a.marks[2] b.marks[2]; end;",
                "34 . 5 / gone a / gone b",
            ),
            ("method f(); dcl package meter m('m'); end; method init(); f(); put 'after'; end;", "gone m / after"),
            (
                "dcl package meter m; method f(); m = _new_ [this] meter('m'); end;
                 method init(); x = null(m); f(); y = null(m); put x y; f(); put 'end'; end;",
                "1 0 / gone m / end / gone m",
            ),
            (
                "dcl package meter m('m') c; method level(package meter of) returns double; return of.bump(0); end;
                 method init(); m.bump(3); c = m.copy(); m.delete(); x = level(c); y = null(m); put x y; end;",
                "gone m / 3 1 / gone m2",
            ),
            ("method init(); dcl package pair p(); end;", "pair of in / gone in"),
            (
                "dcl package meter m; method init(); m.bump(1); end;",
                "error: the package variable refers to no instance",
            ),
            ("dcl package meter m('m'); method init(); x = m.level; end;", "error: `level` is private to its package"),
        ],
        |text| log_of(&format!("{METER} data _null_; {text} enddata;")),
    );
}

#[test]
fn hashes_find_add_and_iterate() {
    let world = World::with(&[
        ("names", table("ID integer, name text, unused date", &["2,two", "1,one", "2,deux", ",none"])),
        ("ids", table("id integer", &["1", "3", "2", ""])),
    ]);
    let walk = "dcl package hiter it('h'); method term(); rc = it.first(); do while (rc = 0); put id name; rc = it.next(); end; end;";
    expect(
        &[
            ("out", "dcl package hash h([id], [name], 8, 'names'); method run(); set ids; rc = h.find(); end;".to_owned()),
            ("_null_", format!("dcl package hash h(); {walk} method init(); h.definekey('id'); h.data([id name]); h.dataset('work.names'); h.ordered('d'); h.duplicate('replace'); h.definedone(); end;")),
            ("_null_", format!("dcl package hash h([name], [id name], 0, '', 'a'); {walk} method init(); do name = 'b', 'ab', 'a ', 'a'; id + 1; rc = h.add(); end; put rc h.num_items; name = 'b'; h.replace(); name = 'ab'; h.remove(); end;")),
            ("_null_", "dcl package hash h([id], [name], 0, 'names', '', '', '', 'yes'); method init(); dcl int k; k = 2; rc = h.find([k], [name]); do while (rc = 0); put name; rc = h.find_next(); end; end;".to_owned()),
            ("_null_", "dcl package hash h([id], [id rc], 0, '', 'a'); method run(); set names; h.find(); rc = sum(rc, 1); h.replace(); end; method term(); h.output('out'); end;".to_owned()),
            ("_null_", "dcl package hash h([id], [name], 0, 'names', '', 'error'); method init(); end;".to_owned()),
            ("_null_", "dcl package hash h(); method init(); h.find(); end;".to_owned()),
        ]
        .into_iter()
        .zip([
            "id,name,rc | 1.0,one,0.0 | 3.0,,1.0 | 2.0,two,0.0 | ,none,0.0",
            "2 deux / 1 one / . none",
            "1 3 / 3 a  / 4 b",
            "two / deux",
            "id,rc | ,1.0 | 1.0,1.0 | 2.0,2.0",
            "error: the hash's table has the key 2 twice",
            "error: the hash is not ready",
        ])
        .collect::<Vec<_>>(),
        |(output, text)| world.out(&format!("data {output}; dcl double id; dcl varchar(9) name; dcl double rc; {text} enddata;")),
    );
}

#[test]
fn a_hash_keeps_the_instances_in_it_alive() {
    let program = "data _null_; dcl int k; dcl package meter m; dcl package hash h([k], [m]);
        method init(); do k = 1 to 2; m = _new_ meter('m' || k); h.add(); end; k = 1; h.find(); put m.name; end; enddata;";
    assert_eq!(log_of(&format!("{METER} {program}")), "m1\ngone m1\ngone m2\n");
}
