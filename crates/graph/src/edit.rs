//! Changes that keep a graph's names, wires and positions in step with each other.

use std::collections::HashSet;

use penstock_base::{Diagnostic, Result};

use crate::{Graph, StepEntry, Wire};

impl Graph {
    pub fn step(&self, name: &str) -> Option<&StepEntry> {
        self.steps.iter().find(|entry| entry.name == name)
    }

    pub fn step_mut(&mut self, name: &str) -> Option<&mut StepEntry> {
        self.steps.iter_mut().find(|entry| entry.name == name)
    }

    /// The step with this name, or an error that suggests another.
    pub fn find_step(&self, name: &str) -> Result<&StepEntry> {
        let names = || self.steps.iter().map(|entry| entry.name.as_str());
        self.step(name).ok_or_else(|| {
            let known = format!("the steps are {}", penstock_base::words::list(names()));
            Diagnostic::invalid(format!("there is no step `{name}`")).hint(known).suggest(name, names())
        })
    }

    /// `name`, or the first of `name 2`, `name 3`, ... that no step has.
    pub fn unused_step_name(&self, name: &str) -> String {
        let numbered = (2..).map(|number| format!("{name} {number}"));
        std::iter::once(name.to_owned())
            .chain(numbered)
            .find(|name| self.step(name).is_none())
            .expect("the numbers never end")
    }

    pub fn rename_step(&mut self, old: &str, new: &str) -> Result<()> {
        check_step_name(new)?;
        if old != new && self.step(new).is_some() {
            return Err(Diagnostic::invalid(format!("another step is called `{new}`")));
        }
        for entry in &mut self.steps {
            let names = entry.from.iter_mut().map(|wire| &mut wire.step).chain([&mut entry.name]);
            names.filter(|name| *name == old).for_each(|name| new.clone_into(name));
        }
        if let Some((index, _, position)) = self.layout.shift_remove_full(old) {
            self.layout.shift_insert(index, new.to_owned(), position);
        }
        Ok(())
    }

    /// What read its main output reads its first input instead.
    pub fn remove_step(&mut self, name: &str) {
        let source = self.step(name).and_then(|entry| entry.from.first().cloned()).unwrap_or_default();
        self.steps.retain(|entry| entry.name != name);
        self.layout.shift_remove(name);
        for entry in &mut self.steps {
            for wire in entry.from.iter_mut().filter(|wire| wire.step == name) {
                *wire = if wire.port.is_empty() { source.clone() } else { Wire::default() };
            }
            entry.drop_loose_ends();
        }
    }

    /// Makes `from` the input of `step` that has this index, in place of any other.
    pub fn connect(&mut self, from: Wire, step: &str, input: usize) -> Result<()> {
        if self.upstream_of([from.step.as_str()]).contains(step) {
            return Err(Diagnostic::invalid(format!(
                "`{}` already depends on `{step}`, so this would be a loop",
                from.step
            )));
        }
        self.find_step(step)?;
        if let Some(entry) = self.step_mut(step) {
            entry.from.resize(entry.from.len().max(input + 1), Wire::default());
            entry.from[input] = from;
            entry.drop_loose_ends();
        }
        Ok(())
    }

    pub fn disconnect(&mut self, step: &str, input: usize) -> Result<()> {
        self.connect(Wire::default(), step, input)
    }

    /// These steps, and all that they read from.
    pub fn upstream_of<'a>(&'a self, steps: impl IntoIterator<Item = &'a str>) -> HashSet<&'a str> {
        let mut found = HashSet::new();
        let mut pending: Vec<&str> = steps.into_iter().collect();
        while let Some(name) = pending.pop() {
            if found.insert(name) {
                pending.extend(self.step(name).iter().flat_map(|entry| &entry.from).map(|wire| wire.step.as_str()));
            }
        }
        found
    }

    /// This step, and all that read from it.
    pub fn downstream_of<'a>(&'a self, step: &'a str) -> HashSet<&'a str> {
        let mut found = HashSet::new();
        let mut pending = vec![step];
        while let Some(name) = pending.pop() {
            if found.insert(name) {
                let readers = self.steps.iter().filter(|entry| entry.from.iter().any(|wire| wire.step == name));
                pending.extend(readers.map(|entry| entry.name.as_str()));
            }
        }
        found
    }
}

impl StepEntry {
    /// An input that is not connected is only written where it keeps a later one in its place.
    fn drop_loose_ends(&mut self) {
        if penstock_steps::kind(&self.step.kind).is_some_and(|kind| kind.inputs.names.is_empty() && !kind.holds_code) {
            self.from.retain(Wire::is_connected);
        }
        while self.from.pop_if(|wire| !wire.is_connected()).is_some() {}
    }
}

pub(crate) fn check_step_name(name: &str) -> Result<()> {
    if name.trim().is_empty() {
        return Err(Diagnostic::invalid("a step needs a name"));
    }
    if name.contains(':') {
        return Err(Diagnostic::invalid("a step's name cannot hold `:`, which sets a port apart in `from`"));
    }
    Ok(())
}
