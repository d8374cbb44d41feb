//! Putting a test's inputs into its graph.

use std::path::Path;

use indexmap::IndexMap;
use penstock_base::Result;
use penstock_graph::ron::TextKind;
use penstock_graph::{Document, Graph, Mode, StepEntry, StepSettings, Wire, kind_shape};

/// The graph with each fixture in the place of its output, and without the steps that only led up to those.
pub fn apply(graph: &Document, inputs: &IndexMap<String, StepSettings>, test_folder: &Path) -> Result<Document> {
    if inputs.is_empty() {
        return Ok(graph.clone());
    }
    let wires: Vec<Wire> = inputs.keys().map(|wire| wire.as_str().into()).collect();
    for wire in &wires {
        graph.graph.find_step(&wire.step).map_err(|error| error.in_setting(wire))?;
    }
    let replaced = || wires.iter().filter(|wire| wire.port.is_empty()).map(|wire| wire.step.as_str());
    let mut upstream = graph.graph.upstream_of(replaced());
    upstream.retain(|name| !replaced().any(|replaced| replaced == *name));
    let mut document = graph.edited(|graph| {
        for (wire, fixture) in wires.iter().zip(inputs.values()) {
            replace(graph, wire, Some(anchored(fixture, test_folder)));
        }
        // A side output that the fixture lacks gives no rows, and what reads it does not run.
        let read: Vec<Wire> = graph.steps.iter().flat_map(|entry| entry.from.clone()).collect();
        for wire in read.iter().filter(|wire| !wire.port.is_empty() && replaced().any(|step| step == wire.step)) {
            let kind = graph.step(&wire.step).and_then(|entry| penstock_steps::kind(&entry.step.kind));
            if !kind.is_some_and(|kind| kind.outputs.contains(&wire.port.as_str())) {
                replace(graph, wire, None);
            }
        }
        loop {
            let unread = ends(graph).find(|name| upstream.contains(name)).map(str::to_owned);
            let Some(unread) = unread else { break };
            graph.remove_step(&unread);
        }
    })?;
    document.source.file += " (with the test's inputs)";
    Ok(document)
}

/// The steps that nothing reads from, and that have rows to show.
pub fn ends(graph: &Graph) -> impl Iterator<Item = &str> {
    let is_read = |name: &str| graph.steps.iter().flat_map(|entry| &entry.from).any(|wire| wire.step == name);
    let has_rows = |entry: &StepEntry| {
        penstock_steps::kind(&entry.step.kind).is_none_or(|kind| kind.writes || !kind.outputs.is_empty())
    };
    let runs = |entry: &StepEntry| {
        graph
            .upstream_of([entry.name.as_str()])
            .iter()
            .all(|name| graph.step(name).is_some_and(|entry| !entry.off || !entry.from.is_empty()))
    };
    graph
        .steps
        .iter()
        .filter(move |entry| !is_read(&entry.name) && has_rows(entry) && runs(entry))
        .map(|entry| entry.name.as_str())
}

/// Without a fixture, the output is switched off.
fn replace(graph: &mut Graph, wire: &Wire, fixture: Option<StepSettings>) {
    let off = fixture.is_none();
    let step = fixture.unwrap_or_else(|| StepSettings::new("Rows"));
    if let Some(entry) = graph.step_mut(&wire.step).filter(|_| wire.port.is_empty()) {
        (entry.from, entry.mode, entry.off, entry.step) = (Vec::new(), Mode::Automatic, off, step);
        return;
    }
    let name = graph.unused_step_name(&format!("{} {}", wire.step, wire.port));
    graph
        .steps
        .iter_mut()
        .flat_map(|entry| &mut entry.from)
        .filter(|from| *from == wire)
        .for_each(|from| *from = Wire::main(&name));
    graph.steps.push(StepEntry { off, ..StepEntry::new(&name, step) });
}

/// With its paths starting at the test, as the test's author sees them.
fn anchored(fixture: &StepSettings, test_folder: &Path) -> StepSettings {
    let mut fixture = fixture.clone();
    let folder = penstock_graph::as_setting(&test_folder.to_string_lossy());
    let mut anchor = |text: &str, kind| {
        Ok((kind == TextKind::Path && !text.starts_with("${"))
            .then(|| Path::new(&folder).join(text).to_string_lossy().into_owned()))
    };
    if let Some(shape) = kind_shape(&fixture.kind).and_then(|kind| kind.payload.as_ref()) {
        // What does not fit is reported when the step is built.
        shape.conform(&mut fixture.settings, &mut anchor);
    }
    fixture
}
