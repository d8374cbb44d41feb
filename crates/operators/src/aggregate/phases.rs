//! The two phases of a group by: each task sums up its own rows where that pays, and then all of a key's meet.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use penstock_base::{Result, words};
use penstock_plan::{Estimate, Operator, Output, Processor, Task, Wiring};

use super::gather::{Parcel, Table, Work};
use super::groups::{Groups, Recipe};
use super::payoff::Payoff;
use super::send::{Partition, Route, Sender};

/// Sends one input of a recipe by key, as partial states or as it is.
pub struct InPart {
    pub recipe: Arc<Recipe>,
    pub input: usize,
    pub estimate: Estimate,
    pub partition: Partition,
    pub route: Route,
}

impl InPart {
    fn has_states(&self) -> bool {
        !self.recipe.calls.iter().any(|call| call.input == self.input && call.function.needs_every_value())
    }
}

impl Operator for InPart {
    fn describe(&self) -> String {
        describe(if self.has_states() { "aggregate in part" } else { "send" }, &self.recipe)
    }

    fn wiring(&self) -> Wiring {
        Wiring::sends([self.route.exchange])
    }

    fn start<'a>(&'a self, task: &'a Task) -> Result<Box<dyn Processor + 'a>> {
        Ok(Box::new(Summing {
            plan: self,
            groups: self.has_states().then(|| Groups::new(&self.recipe, 0)),
            has_rows: false,
            payoff: Payoff::new(self.estimate, task),
            // The states exist twice more while they are sent.
            limit_bytes: task.settings.task_bytes() / 4,
            sender: Sender::new(&self.partition, &self.route, task.settings),
        }))
    }
}

struct Summing<'a> {
    plan: &'a InPart,
    /// `None` once rows are sent as they are.
    groups: Option<Groups<'a>>,
    has_rows: bool,
    payoff: Payoff,
    limit_bytes: usize,
    sender: Sender<'a>,
}

impl Summing<'_> {
    fn send_states(&mut self, out: &mut Output) -> Result<()> {
        match self.groups.take().filter(|_| std::mem::take(&mut self.has_rows)) {
            Some(groups) => self.sender.push_few(groups.into_state(self.plan.input)?, out),
            None => Ok(()),
        }
    }
}

impl Processor for Summing<'_> {
    fn push(&mut self, rows: RecordBatch, out: &mut Output) -> Result<()> {
        let rows = self.plan.route.numbered(rows, out)?;
        let Some(groups) = &mut self.groups else { return self.sender.push_many(rows, out) };
        let before = groups.len();
        groups.identify(&rows)?;
        let goes_on = self.payoff.goes_on(rows.num_rows(), groups.len() - before);
        if !goes_on && !self.has_rows {
            self.groups = None;
            return self.sender.push_many(rows, out);
        }
        groups.accumulate(self.plan.input, &rows)?;
        self.has_rows = true;
        if !goes_on || groups.bytes() > self.limit_bytes {
            self.send_states(out)?;
            self.groups = goes_on.then(|| Groups::new(&self.plan.recipe, 0));
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.send_states(out)?;
        self.sender.finish(out)
    }
}

/// Makes the results of a recipe from all that was sent.
pub struct InFull {
    pub recipe: Arc<Recipe>,
    pub schema: SchemaRef,
}

impl Work for InFull {
    type Table<'a> = Finishing<'a>;

    fn describe(&self) -> String {
        describe("aggregate", &self.recipe)
    }

    fn table(&self, expected_keys: usize) -> Finishing<'_> {
        Finishing { groups: Groups::new(&self.recipe, expected_keys), schema: &self.schema }
    }
}

pub struct Finishing<'a> {
    groups: Groups<'a>,
    schema: &'a SchemaRef,
}

impl Table for Finishing<'_> {
    fn add(&mut self, input: usize, rows: &RecordBatch) -> Result<()> {
        self.groups.identify(rows)?;
        self.groups.accumulate(input, rows)
    }

    fn keys(&self) -> usize {
        self.groups.len()
    }

    fn bytes(&self) -> usize {
        self.groups.bytes()
    }

    fn spill(&mut self, task: &Task) -> Result<()> {
        self.groups.spill(&task.settings.temp_dir)
    }

    fn finish(self, _: &[Parcel], task: &Task, out: &mut Output) -> Result<()> {
        out.emit(self.groups.finish(self.schema, &task.cancel)?)
    }
}

fn describe(action: &str, recipe: &Recipe) -> String {
    match recipe.keys.as_slice() {
        [] => action.to_owned(),
        keys => format!("{action} by {}", words::list(keys.iter().map(|key| key.name().as_str()))),
    }
}
