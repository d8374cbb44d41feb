use serde_json::json;

use crate::{Document, Graph, Mode, StepEntry, StepSettings, Wire};

const TEXT: &str = r#"// Who bought most.
Graph(
    version: 1,
    steps: [
        // Straight from the shop.
        (name: "orders", step: Mystery(depth: 0x10, odd: [1,2 , 3])),
        (name: "few", from: ["orders"], step: Limit(rows: 10 /* enough */)), // for now
        // The last word.
        (name: "fewer", from: ["few"], mode: Automatic, step: Limit(rows: 5, skip: 1)),
    ],
    layout: {"orders": (0, 0), "few": (200, 0)},
)
"#;

fn edited(change: impl FnOnce(&mut Graph)) -> String {
    Document::parse("g.ron", TEXT).unwrap().edited(change).unwrap().text().to_owned()
}

#[test]
fn an_edit_that_changes_nothing_keeps_every_byte() {
    assert_eq!(edited(|_| {}), TEXT);
}

#[test]
fn one_changed_setting_changes_only_its_own_text() {
    assert_eq!(edited(|graph| graph.steps[1].step.settings["rows"] = json!(20)), TEXT.replace("rows: 10", "rows: 20"));
    assert_eq!(edited(|graph| graph.steps[2].step.settings["skip"] = json!(0)), TEXT.replace(", skip: 1", ""));
    assert_eq!(edited(|graph| graph.layout["few"].1 = 40.0), TEXT.replace("(200, 0)", "(200, 40)"));
    let forced = TEXT.replace(r#"["orders"], step"#, r#"["orders"], mode: ForceCoalesced, step"#);
    assert_eq!(edited(|graph| graph.steps[1].mode = Mode::ForceCoalesced), forced);
}

#[test]
fn a_renamed_step_keeps_its_comments_wires_and_place() {
    assert_eq!(edited(|graph| graph.rename_step("few", "some").unwrap()), TEXT.replace("\"few\"", "\"some\""));
}

#[test]
fn removing_a_step_heals_the_chain_and_keeps_the_other_comments() {
    let text = edited(|graph| graph.remove_step("few"));
    assert!(text.contains("// The last word.\n        (name: \"fewer\", from: [\"orders\"]"), "{text}");
    assert!(!text.contains("few\"") && text.contains("0x10"), "{text}");
}

#[test]
fn a_new_step_gets_a_line_of_its_own() {
    let text = edited(|graph| {
        graph.steps.push(StepEntry::new("more", StepSettings::new("Limit")));
        graph.connect(Wire::main("fewer"), "more", 0).unwrap();
    });
    let line = "        (name: \"more\", from: [\"fewer\"], step: Limit()),\n";
    assert_eq!(text, TEXT.replace("    ],\n", &format!("{line}    ],\n")));
}

#[test]
fn a_wire_that_would_close_a_loop_is_refused() {
    let mut graph = Graph::clone(&Document::parse("g.ron", TEXT).unwrap().graph);
    assert!(graph.connect(Wire::main("fewer"), "few", 0).is_err());
}

#[test]
fn a_mistake_inside_a_step_spoils_only_that_step() {
    let document = Document::parse("g.ron", &TEXT.replace("rows: 5,", "rows: 5, rows: 6,")).unwrap();
    assert_eq!(document.broken[0].headline(), "step `fewer`: `rows` is given twice");
    assert_eq!(document.broken[0].excerpts[0].line(), 9);
}

#[test]
fn a_number_that_a_float_would_change_stays_as_it_was_typed() {
    let graph =
        r#"Graph(version: 1, steps: [], params: {"a": 1.123456789012345678, "b": 007, "c": 1.50e3, "d": -0.1})"#;
    let params = Document::parse("g.ron", graph).unwrap().graph.params.clone();
    assert_eq!(json!(params), json!({"a": "1.123456789012345678", "b": "007", "c": 1500.0, "d": -0.1}));
}

#[test]
fn a_later_version_is_refused() {
    let error = Document::parse("g.ron", &TEXT.replace("version: 1", "version: 2, extra: 1")).unwrap_err();
    assert_eq!(error.message, "this file has version 2, and this Penstock reads version 1");
}

#[test]
fn random_edits_read_back_as_they_were_made() {
    let mut random = fastrand::Rng::with_seed(7);
    let texts = ["", "a\"b", "x\"#\ny", "back\\slash", "tab\t\r\u{1}", "é ${p}", "// no comment"];
    for start in [TEXT.to_owned(), TEXT.replace('\n', "\r\n"), "Graph(version: 1, steps: [])".to_owned()] {
        let mut document = Document::parse("g.ron", &start).unwrap();
        for turn in 0..150 {
            let mut graph = Graph::clone(&document.graph);
            let text = random.choice(texts).unwrap();
            let step = random.choice(graph.steps.iter().map(|entry| entry.name.clone()).collect::<Vec<_>>());
            match (random.u8(0..8), step) {
                (0, Some(step)) => graph.remove_step(&step),
                (1, Some(step)) => graph.rename_step(&step, &format!("renamed {turn}")).unwrap(),
                (2, Some(step)) => graph.step_mut(&step).unwrap().step.settings["note"] = json!([text, {text: turn}]),
                (3, Some(step)) => drop(graph.layout.insert(step, (f64::from(turn), 0.5))),
                (4, _) => random.shuffle(&mut graph.steps),
                (5, _) => drop(graph.params.insert(format!("p{}", turn % 3), json!(text))),
                _ => graph.steps.push(StepEntry::new(&format!("step {turn}"), StepSettings::new("Limit"))),
            }
            document = document.edited(|old| *old = graph.clone()).unwrap_or_else(|error| panic!("{error}"));
            assert_eq!(*document.graph, graph, "{}", document.text());
        }
    }
}
