//! What a run tells whoever is watching.

use penstock_base::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::StepCounts;

/// Called from any thread, and should return quickly.
pub type Observer<'a> = &'a (dyn Fn(Event) + Sync);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// Stages count from 0, and run in order.
    StageStarted {
        stage: usize,
        stages: usize,
        partitions: usize,
        steps: Vec<String>,
    },
    TaskAccepted(TaskSpan),
    /// The counts so far, several times a second.
    Counts(Vec<StepCounts>),
    /// A line that a DS2 program wrote with PUT.
    Log(String),
    /// A note or a warning.
    Message(Diagnostic),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskSpan {
    pub stage: usize,
    pub partition: usize,
    /// Since the plan began to run.
    pub start_secs: f64,
    pub end_secs: f64,
    /// From the stage's source.
    pub rows: u64,
    pub spilled_bytes: u64,
}
