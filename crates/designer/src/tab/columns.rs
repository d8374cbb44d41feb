//! Following a column through a graph: back to where it came from, and forwards when it is renamed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use egui::Id;
use penstock_base::{Diagnostic, columns, words};
use penstock_graph::ron::TextKind;
use penstock_graph::{Document, Graph, StepEntry, Wire};

use super::settings::{self, SettingText};
use super::{Analysis, Inlet};
use crate::code::{self, Language};

/// The steps and wires that a column's values went through.
#[derive(Debug, Default)]
pub struct Lineage {
    pub column: String,
    /// Each with whether it reads or makes a column on the way, and does not just pass them on.
    pub steps: HashMap<String, bool>,
    pub wires: HashSet<Inlet>,
}

impl Lineage {
    pub fn trace(graph: &Graph, analysis: &Analysis, wire: &Wire, column: &str) -> Self {
        let mut lineage = Self { column: column.to_owned(), ..Self::default() };
        let (mut pending, mut seen) = (vec![(wire.step.clone(), column.to_owned())], HashSet::new());
        while let Some((step, column)) = pending.pop() {
            let Some((entry, analysed)) = graph.step(&step).zip(analysis.steps.get(&step)) else { continue };
            if !seen.insert((step.clone(), column.clone())) {
                continue;
            }
            let (is_made_here, sources) = sources_of(entry, &analysed.inputs, &column);
            *lineage.steps.entry(step.clone()).or_default() |= is_made_here;
            for (index, source) in sources.into_iter().filter(|(index, _)| *index < entry.from.len()) {
                lineage.wires.insert(Inlet { step: step.clone(), index });
                pending.push((entry.from[index].step.clone(), source));
            }
        }
        lineage
    }
}

/// Whether the step makes `column`, and the columns that its values come from, each with the index of its input.
fn sources_of(entry: &StepEntry, inputs: &[Option<SchemaRef>], column: &str) -> (bool, Vec<(usize, String)>) {
    let having = |name: &str| -> Vec<(usize, String)> {
        let found = |(index, schema): (usize, &Option<SchemaRef>)| {
            Some((index, columns::find(schema.as_ref()?, name).ok()?.name().clone()))
        };
        inputs.iter().enumerate().filter_map(found).collect()
    };
    let texts = if entry.off { Vec::new() } else { settings::texts(&entry.step) };
    let formula = |name: &str| {
        texts.iter().find(|text| {
            text.kind == TextKind::Sql
                && text.path.len() > 1
                && text.path.last().is_some_and(|key| key.eq_ignore_ascii_case(name))
        })
    };
    if formula(column).is_some() {
        let (mut names, mut next) = (vec![column.to_owned()], 0);
        let mut sources = Vec::new();
        while let Some(name) = names.get(next).cloned() {
            for mention in formula(&name).into_iter().flat_map(|text| code::names(&text.text, Language::Sql)) {
                sources.extend(having(&mention.name));
                names.extend((!names.contains(&mention.name)).then_some(mention.name));
            }
            next += 1;
        }
        return (true, sources);
    }
    let mut passed = having(column);
    if !passed.is_empty() {
        // Where inputs have roles, a name that they share belongs to the first.
        if penstock_steps::kind(&entry.step.kind).is_some_and(|kind| !kind.inputs.names.is_empty()) {
            passed.truncate(1);
        }
        return (false, passed);
    }
    let unclashed = column
        .rsplit_once('_')
        .filter(|(_, number)| number.parse::<u8>().is_ok())
        .and_then(|(stem, _)| having(stem).pop());
    if let Some(source) = unclashed {
        return (false, vec![source]);
    }
    // The settings that mention the column say what it is made from, and failing that, all of them do.
    let mentions = |text: &SettingText| match text.kind {
        TextKind::Sql | TextKind::Column => code::names(&text.text, Language::Sql)
            .into_iter()
            .map(|mention| mention.name)
            .chain([text.text.clone()])
            .collect(),
        TextKind::Ds2 => code::names(&text.text, Language::Ds2).into_iter().map(|mention| mention.name).collect(),
        _ => vec![text.text.clone()],
    };
    let about: Vec<&[String]> =
        texts.iter().filter(|text| mentions(text).iter().any(|name| name == column)).map(|text| &*text.path).collect();
    let sources = |texts: Vec<&SettingText>| {
        texts.into_iter().flat_map(mentions).flat_map(|name| having(&name)).collect::<Vec<_>>()
    };
    let near = sources(texts.iter().filter(|text| about.contains(&&*text.path)).collect());
    (
        true,
        if near.is_empty() {
            sources(texts.iter().filter(|text| text.kind != TextKind::Plain).collect())
        } else {
            near
        },
    )
}

/// A step that is being edited, and how the graph was before that began.
pub struct RenameWatch {
    pub step: String,
    pub before: Arc<Analysis>,
    pub typed_in: Option<Id>,
}

impl RenameWatch {
    /// If the edit only gave one of the step's columns a new name, the document with that name in the later steps too.
    pub fn carry_through(&self, document: &Document, now: &Analysis) -> Option<(Document, Diagnostic)> {
        let main = Wire::main(&self.step);
        let (old, new) = renamed(self.before.schema(&main)?, now.schema(&main)?)?;
        let is_picked = now
            .steps
            .get(&self.step)?
            .inputs
            .iter()
            .flatten()
            .any(|input| columns::names(input).any(|name| name == new));
        let is_named_here = |text: &SettingText| text.kind != TextKind::Path && text.text.contains(new);
        let is_name_restored = || {
            self.before
                .subject
                .iter()
                .flat_map(|(document, _)| document.graph.step(&self.step))
                .any(|entry| entry.step.settings.to_string().contains(old))
        };
        let was_picked =
            now.steps[&self.step].inputs.iter().flatten().any(|input| columns::names(input).any(|name| name == old));
        if if is_picked {
            was_picked || !is_name_restored()
        } else {
            !settings::texts(&document.graph.step(&self.step)?.step).iter().any(is_named_here)
        } {
            return None;
        }
        let mut changed = 0;
        let document =
            document.edited(|graph| changed = rename_after(graph, &self.before, &self.step, old, new)).ok()?;
        (changed > 0).then(|| {
            (document, Diagnostic::note(format!("`{old}` is now `{new}` in {}", words::count(changed, "later step"))))
        })
    }
}

/// The old and the new name, if the two differ in one name and nothing else.
fn renamed<'a>(old: &'a Schema, new: &'a Schema) -> Option<(&'a str, &'a str)> {
    let mut different = old.fields().iter().zip(new.fields()).filter(|(old, new)| old.name() != new.name());
    let (from, to) =
        different.next().filter(|_| different.next().is_none() && old.fields().len() == new.fields().len())?;
    (from.data_type() == to.data_type()).then_some((from.name(), to.name()))
}

/// Gives the number of steps that it changed.
fn rename_after(graph: &mut Graph, before: &Analysis, step: &str, old: &str, new: &str) -> u64 {
    let has_old = |schema: &Schema| columns::names(schema).any(|name| name == old);
    let (mut carriers, mut changed) = (HashSet::from([step.to_owned()]), 0);
    for (name, analysed) in &before.steps {
        let Some(entry) = graph.step_mut(name) else { continue };
        let inputs = || {
            entry
                .from
                .iter()
                .zip(&analysed.inputs)
                .map(|(wire, schema)| (wire, schema.as_ref().filter(|schema| has_old(schema))))
        };
        let Some((index, schema)) = inputs().enumerate().find_map(|(index, (wire, schema))| {
            Some((index, schema.filter(|_| carriers.contains(&wire.step))?.clone()))
        }) else {
            continue;
        };
        let is_shared = inputs().any(|(wire, schema)| schema.is_some() && !carriers.contains(&wire.step));
        let original = entry.step.clone();
        settings::rewrite(&mut entry.step, |text| match text.kind {
            TextKind::Column if is_shared => rename_in_keys(text, index, old, new),
            _ if is_shared => None,
            TextKind::Column => rename_in_list(&text.text, &schema, old, new),
            TextKind::Sql => Some(
                penstock_sql::rename_column(&text.text, &schema, old, new)
                    .unwrap_or_else(|_| code::rename(&text.text, Language::Sql, old, new)),
            ),
            TextKind::Ds2 => Some(code::rename(&text.text, Language::Ds2, old, new)),
            TextKind::Plain if text.is_key && text.text == old => Some(new.to_owned()),
            _ => None,
        });
        changed += u64::from(original != entry.step);
        if !is_shared || index == 0 {
            carriers.insert(name.clone());
        }
    }
    changed
}

/// A column as lists spell it: alone, in a pair of keys, or with words after it.
fn rename_in_list(text: &str, schema: &Schema, old: &str, new: &str) -> Option<String> {
    if let Ok(field) = columns::find(schema, text) {
        return (field.name() == old).then(|| new.to_owned());
    }
    if let Some((left, right)) = text.split_once('=') {
        let [left, right] = [left, right]
            .map(|side| rename_in_list(side.trim(), schema, old, new).unwrap_or_else(|| side.trim().to_owned()));
        return Some(format!("{left} = {right}")).filter(|pair| pair.contains(new));
    }
    let (name, words) = text
        .rmatch_indices(' ')
        .map(|(at, _)| text.split_at(at))
        .find(|(name, _)| columns::find(schema, name).is_ok())?;
    Some(rename_in_list(name, schema, old, new)? + words)
}

/// Where the other input keeps the old name, a key that both had becomes a pair.
fn rename_in_keys(text: &SettingText, input: usize, old: &str, new: &str) -> Option<String> {
    let (left, right) = text.text.split_once('=').unwrap_or((&text.text, &text.text));
    let mut sides = [left.trim(), right.trim()];
    *sides.get_mut(input).filter(|side| side.eq_ignore_ascii_case(old) && text.path[0] == "on")? = new;
    Some(sides.join(" = "))
}
