//! All that a plan is made from, in a form that can be sent to another process.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use penstock_base::{Diagnostic, Result, columns};
use penstock_graph::{Arguments, Built, Document, Scope, Wire};
use penstock_plan::{Demand, Plan, Settings, Sink, Tap};
use penstock_steps::Facts;
use serde::{Deserialize, Serialize};

/// Planning is a pure function of this. It lives only for a run, and is read only by the binary that wrote it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSpec {
    pub settings: Settings,
    pub arguments: Arguments,
    pub facts: Facts,
    pub subject: Subject,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Subject {
    Graph(GraphSpec),
    Program(crate::ProgramSpec),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GraphSpec {
    pub file: String,
    pub text: Arc<str>,
    pub scope: Scope,
    pub watches: Vec<Watch>,
}

/// A request for the rows on a wire.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watch {
    pub wire: Wire,
    pub columns: Columns,
    pub limit: Option<u64>,
}

/// Asking for a column makes it count: it is then read, computed, and able to fail a row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Columns {
    All,
    Except(Vec<String>),
    /// The rows and columns that the graph itself needs there.
    Needed,
}

impl Watch {
    pub fn all(wire: Wire) -> Self {
        Self { wire, columns: Columns::All, limit: None }
    }
}

impl RunSpec {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a specification has only text keys")
    }

    /// The plan of a serialised specification, without looking at any file. Watched rows go nowhere.
    pub fn plan(json: &str) -> Result<Plan> {
        let Self { settings, arguments, mut facts, subject } =
            serde_json::from_str(json).map_err(|error| Diagnostic::internal(error.to_string()))?;
        match subject {
            Subject::Program(spec) => spec.plan(&settings, &arguments, &mut facts),
            Subject::Graph(spec) => {
                let document = Document::parse(&spec.file, &spec.text)?;
                let mut built = document.build(&arguments, &settings, &mut facts, &spec.scope);
                add_watches(&mut built, &spec.watches, &settings, |_| None)?;
                built.plan(&document, &settings)
            }
        }
    }
}

/// Gives the columns that each watch's sink will get.
pub(crate) fn add_watches(
    built: &mut Built,
    watches: &[Watch],
    settings: &Settings,
    sink: impl Fn(usize) -> Option<Arc<dyn Sink>>,
) -> Result<Vec<SchemaRef>> {
    let ports = watches.iter().map(|watch| built.port(&watch.wire)).collect::<Result<Vec<_>>>()?;
    let needed = if ports.is_empty() { Vec::new() } else { built.logical.demands(&ports, settings) };
    let mut schemas = Vec::new();
    for (index, ((watch, port), needed)) in watches.iter().zip(ports).zip(needed).enumerate() {
        let schema = built.logical.schema(port).clone();
        let mut demand = Demand { limit: watch.limit, ..Demand::everything(&schema) };
        match &watch.columns {
            Columns::All => {}
            Columns::Except(ignored) => {
                for name in ignored {
                    demand
                        .columns
                        .remove(columns::find(&schema, name).map_err(|error| error.in_step(&watch.wire.step))?.name());
                }
            }
            Columns::Needed => {
                let needed = needed.unwrap_or_default();
                (demand.columns, demand.limit) = (needed.columns, watch.limit.into_iter().chain(needed.limit).min());
            }
        }
        schemas.push(demand.narrow(&schema));
        built.tap(port, Tap { demand, sink: sink(index) });
    }
    Ok(schemas)
}
