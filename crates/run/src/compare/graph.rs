//! Comparing every wire of a graph.

use penstock_graph::{Document, Scope, Wire};
use penstock_steps::Facts;

use super::{Comparison, Observed, compare_runs};
use crate::{Columns, Session, Status, Watch, Watched};

/// `sessions` differ in their engines. Nothing is written.
pub fn compare(document: &Document, sessions: &[Session]) -> Comparison {
    let mut facts = Facts::default();
    let mut watches = watches(document, &sessions[0], &mut facts);
    match compare_at(document, sessions, &watches, &mut facts) {
        // Watching a wire reads it to its end, which can reach a bad row that a Limit hides from the real run.
        Comparison::Failed(report) if report.status == Status::Failed => {
            let graph = &document.graph;
            let feeds_only_ends = |wire: &Wire| {
                let mut readers = graph.steps.iter().filter(|entry| entry.from.contains(wire));
                readers.all(|entry| penstock_steps::kind(&entry.step.kind).is_some_and(|kind| kind.writes))
            };
            watches.retain(|watch| feeds_only_ends(&watch.wire));
            compare_at(document, sessions, &watches, &mut facts)
        }
        comparison => comparison,
    }
}

fn compare_at(document: &Document, sessions: &[Session], watches: &[Watch], facts: &mut Facts) -> Comparison {
    let comparison = compare_runs(sessions, |session, new_digest| {
        let Watched { report, watched } = session.watch(document, &Scope::default(), watches, facts, new_digest);
        let streams = watches.iter().zip(watched).map(|(watch, (schema, digest))| (watch.wire.clone(), schema, digest));
        Observed { report, streams: streams.collect() }
    });
    match comparison {
        Comparison::Different(difference) => Comparison::Different(document.locate(difference)),
        other => other,
    }
}

/// Every main output and every other one that is read, earlier steps first.
fn watches(document: &Document, session: &Session, facts: &mut Facts) -> Vec<Watch> {
    let built = document.build(&session.arguments, &session.settings, facts, &Scope::default());
    let is_read = |wire: &Wire| document.graph.steps.iter().any(|entry| entry.from.contains(wire));
    let wires = built.steps.iter().flat_map(|(step, built)| {
        built.outputs.iter().map(|(port, _)| Wire { step: step.clone(), port: port.clone() })
    });
    let is_off = |wire: &Wire| {
        document
            .graph
            .step(&wire.step)
            .is_some_and(|entry| entry.off || penstock_steps::kind(&entry.step.kind).is_some_and(|kind| kind.writes))
    };
    let has_rejected_read = |wire: &Wire| is_read(&Wire { port: "rejected".to_owned(), ..wire.clone() });
    let watch =
        |wire: Wire| Watch { columns: if is_read(&wire) { Columns::Needed } else { Columns::All }, limit: None, wire };
    wires
        .filter(|wire| is_read(wire) || wire.port.is_empty() && !is_off(wire) && !has_rejected_read(wire))
        .map(watch)
        .collect()
}
