//! Takes a program's items in turn, and makes a plan of each one that reads or writes rows.
//!
//! Whatever is learnt from the disk goes through [`Facts`], so that any plan can be made again without looking.

use std::cell::RefCell;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use indexmap::IndexMap;
use penstock_base::{Diagnostic, Result};
use penstock_ds2::library::Context;
use penstock_ds2::syntax::ast::{Block, BlockKind, Item, Print, TableName};
use penstock_ds2::{Catalog, Checked, Definitions, Destination, Origin, Part, Program, Source, exists_already};
use penstock_formats::format::Format;
use penstock_graph::Arguments;
use penstock_plan::{Batches, Demand, Logical, Plan, Port, Settings, Staging, StepInfo, Tap};
use penstock_steps::ds2::{add_block, add_query, library_context, query_tables};
use penstock_steps::{Facts, Outputs, StepContext};
use serde_json::json;

use super::catalogues::stored_formats;
use super::libraries::{Libraries, Stages};
use super::read_text;
use super::report::Listing;

/// The first line of a stored thread or package. With nothing after it, the file says that one was dropped.
const STORED_HEADING: &str = "/* Stored by Penstock, in format 1. */\n";

#[derive(Clone, Copy)]
pub enum Mode<'a> {
    /// Nothing runs, so tables that the program writes have columns but no rows.
    Rehearsal,
    Run(&'a Stages<'a>),
    /// Only this item is planned, from the facts of the run.
    Again {
        index: usize,
    },
}

pub struct Planner<'a> {
    program: &'a Program,
    settings: &'a Settings,
    folder: &'a Path,
    mode: Mode<'a>,
    libraries: Libraries,
    definitions: Definitions,
    context: Context,
    /// The libraries and catalogues of `fmtsearch=`.
    format_search: &'a [(String, String)],
    /// The tables that earlier blocks wrote, by [place](Self::place).
    written: IndexMap<(Option<PathBuf>, String), (PathBuf, SchemaRef)>,
}

impl<'a> Planner<'a> {
    pub fn new(
        program: &'a Program,
        settings: &'a Settings,
        arguments: &'a Arguments,
        libraries: &IndexMap<String, PathBuf>,
        mode: Mode<'a>,
    ) -> Result<Self> {
        let libraries =
            Libraries(libraries.iter().map(|(name, folder)| (name.to_lowercase(), folder.clone())).collect());
        let (definitions, written, context) = (Definitions::default(), IndexMap::new(), library_context(settings, "")?);
        Ok(Self {
            program,
            settings,
            folder: &arguments.graph_folder,
            mode,
            libraries,
            definitions,
            context,
            format_search: &[],
            written,
        })
    }

    /// Errors of a block's own go to `problems`, and leave no plan.
    pub fn take(&mut self, index: usize, facts: &mut Facts, problems: &mut Vec<Diagnostic>) -> Result<Option<Plan>> {
        let item = &self.program.items[index];
        if index == 0 || matches!(self.program.items[index - 1], Item::Libname { .. } | Item::FormatSearch(..)) {
            self.context.formats.set_stored(stored_formats(self.format_search, &self.libraries, facts, problems)?);
        }
        let (block, print) = match item {
            Item::Block(block) => (block, None),
            Item::Print(print) => (&print.block, Some(print)),
            Item::Format(source, span) => return self.context.define_format(source, *span).map(|()| None),
            Item::FormatSearch(catalogues, ..) => {
                self.format_search = catalogues;
                return Ok(None);
            }
            Item::Drop { kind, name, .. } => {
                return self.drop_stored(*kind, name, facts).map(|()| None).map_err(|error| item.mark(error));
            }
            Item::Libname { name, folder, .. } => {
                self.libraries.0.insert(name.key(), self.folder.join(folder));
                return Ok(None);
            }
        };
        if block.kind != BlockKind::Data {
            self.store(block, facts)?;
        }
        if self.program.is_checked_later(index) || matches!(self.mode, Mode::Again { index: wanted } if wanted != index)
        {
            return Ok(None);
        }
        let tables = Tables {
            planner: self,
            index,
            draft: RefCell::new(Draft {
                logical: Logical::default(),
                facts,
                ports: IndexMap::new(),
                problems: Vec::new(),
            }),
        };
        let checked = penstock_ds2::check_and_report(block, &tables, problems);
        let mut draft = tables.draft.into_inner();
        let plan = checked
            .filter(|_| block.kind == BlockKind::Data)
            .map(|checked| self.plan(index, &checked, print, &mut draft))
            .transpose();
        problems.append(&mut draft.problems);
        plan
    }

    fn plan(&mut self, index: usize, checked: &Arc<Checked>, print: Option<&Print>, draft: &mut Draft) -> Result<Plan> {
        let block = &checked.block;
        let (inputs, names) = (draft.ports.clone(), block.tables.iter().map(|table| format!(" {}", table.name)));
        let name =
            if print.is_some() { "proc print".to_owned() } else { "data".to_owned() + &names.collect::<String>() };
        let blocks = checked.threads().chain([checked]);
        let parts = blocks.flat_map(|block| &block.inputs).flat_map(|input| &input.parts);
        let port =
            |part: &Part| if let Origin::Table(table) = &part.origin { Some(inputs[&table.key()]) } else { None };
        let (read, mut written) = (Vec::from_iter(parts.filter_map(port)), Vec::new());
        draft.add_step(&name, "Ds2", &read, self.settings, |context| {
            written = add_block(context, checked, &self.context, &|table| inputs[&table.key()])?.outputs;
            let port_name = |number: usize, destination: &Destination| match destination {
                Destination::Table { name, .. } if number > 0 => name.to_string(),
                _ => String::new(),
            };
            Ok(Outputs(
                written
                    .iter()
                    .enumerate()
                    .map(|(number, (destination, port))| (port_name(number, destination), *port))
                    .collect(),
            ))
        })?;
        for (destination, port) in written {
            let schema = draft.logical.schema(port).clone();
            let Destination::Table { name, overwrite } = destination else {
                let listing = Listing::new(&schema, print, block, self.context.clone())?;
                let tap = Tap { demand: Demand::everything(&listing.schema), sink: Some(Arc::new(listing)) };
                draft.add_step("", "", &[port], self.settings, |context| Ok(Outputs::named(&[], context.add(tap))))?;
                continue;
            };
            let at_name = |error: Diagnostic| block.source.mark(error, name.span);
            let target = self
                .fact(draft.facts, ("target", index, name.key()), || self.target(&name, overwrite))
                .map_err(at_name)?;
            draft
                .add_configured(&format!("write {name}"), "Write", json!({"path": target}), &[port], self.settings)
                .map_err(at_name)?;
            self.written.insert(self.place(&name)?, (target, schema));
        }
        draft.logical.lower(self.settings)
    }

    /// What a rehearsal finds about the program's own tables is not what the run will.
    fn fact<T: serde::Serialize + serde::de::DeserializeOwned>(
        &self,
        facts: &mut Facts,
        key: impl serde::Serialize,
        find: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if let Mode::Rehearsal = self.mode { find() } else { facts.get_or_find(&key, find) }
    }

    /// Two libraries may be one folder, so a table is known by that.
    fn place(&self, table: &TableName) -> Result<(Option<PathBuf>, String)> {
        let folder =
            self.libraries.folder(table)?.map(|folder| folder.canonicalize().unwrap_or_else(|_| folder.to_owned()));
        Ok((folder, table.key().1))
    }

    fn target(&self, table: &TableName, overwrite: bool) -> Result<PathBuf> {
        let (target, exists) = match (self.written.get(&self.place(table)?), self.libraries.folder(table)?) {
            (Some((target, _)), _) => (target.clone(), true),
            (None, Some(folder)) => self.libraries.target(table, folder)?,
            (None, None) => {
                let folder = if let Mode::Run(stages) = self.mode { stages.work_folder()? } else { Path::new("work") };
                (folder.join(format!("table-{}.{}", self.written.len() + 1, Format::Arrow.extension())), false)
            }
        };
        if exists && !overwrite { Err(exists_already("table", table)) } else { Ok(target) }
    }

    /// The file that holds a table now, and its format if its name does not say.
    fn source(&self, table: &TableName) -> Result<(PathBuf, Option<Format>)> {
        let place = self.place(table)?;
        if let (Some((target, _)), Mode::Run(stages)) = (self.written.get(&place), self.mode) {
            return Ok((
                stages.staged(target).ok_or_else(|| Diagnostic::internal("a table was not staged"))?,
                Format::of(target),
            ));
        }
        let neighbours = self.written.keys().filter(|(folder, _)| *folder == place.0).map(|(_, name)| name.clone());
        self.libraries
            .file(table)?
            .map(|file| (file, None))
            .ok_or_else(|| self.libraries.no_such_table(table, neighbours))
    }

    fn stored(&self, kind: BlockKind, name: &TableName, facts: &mut Facts) -> Result<Arc<Block>> {
        let file = self.libraries.stored_file(kind, name)?.filter(|_| !self.definitions.knows(kind, name));
        let Some(file) = file else { return self.definitions.find(kind, name) };
        let text: Option<String> =
            facts.get_or_find(&("stored", &file), || file.exists().then(|| read_text(&file)).transpose())?;
        let Some(text) = text.filter(|text| text != STORED_HEADING) else { return self.definitions.find(kind, name) };
        let mut parsed = penstock_ds2::syntax::parse(&Source::new(Some(&file.display().to_string()), text.as_str()));
        match (parsed.problems.pop(), parsed.items.pop()) {
            (None, Some(Item::Block(block))) if block.kind == kind && text.starts_with(STORED_HEADING) => Ok(block),
            _ => Err(Diagnostic::invalid(format!(
                "{} is not a {} that this version stored",
                file.display(),
                kind.noun()
            ))
            .hint("run the program that defines it again")),
        }
    }

    fn store(&mut self, block: &Arc<Block>, facts: &mut Facts) -> Result<()> {
        let (kind, table) = (block.kind, &block.tables[0]);
        let at_name = |error: Diagnostic| block.source.mark(error, table.name.span);
        if !table.overwrite && self.stored(kind, &table.name, facts).is_ok() {
            return Err(at_name(exists_already(kind.noun(), &table.name)));
        }
        self.definitions.define(block)?;
        self.write_stored(kind, &table.name, || block.standalone_text()).map_err(at_name)
    }

    fn drop_stored(&mut self, kind: BlockKind, name: &TableName, facts: &mut Facts) -> Result<()> {
        self.stored(kind, name, facts)?;
        self.definitions.remove(kind, name);
        self.write_stored(kind, name, String::new)
    }

    fn write_stored(&self, kind: BlockKind, name: &TableName, text: impl FnOnce() -> String) -> Result<()> {
        let (Some(file), Mode::Run(stages)) = (self.libraries.stored_file(kind, name)?, self.mode) else {
            return Ok(());
        };
        stages
            .file(&file)?
            .write_all((STORED_HEADING.to_owned() + &text()).as_bytes())
            .map_err(|error| Diagnostic::io("write", &file, error))
    }
}

/// The graph of one block, to which each table is added when the check first asks for it.
struct Draft<'a> {
    logical: Logical,
    facts: &'a mut Facts,
    ports: IndexMap<(String, String), Port>,
    problems: Vec<Diagnostic>,
}

impl Draft<'_> {
    fn add_step(
        &mut self,
        name: &str,
        kind: &str,
        inputs: &[Port],
        settings: &Settings,
        build: impl FnOnce(&mut StepContext) -> Result<Outputs>,
    ) -> Result<Vec<(String, Port)>> {
        let is_forced = settings.force_coalesce_steps.iter().any(|forced| forced == kind);
        let force_coalesced = is_forced.then(|| "its kind is in `force_coalesce_steps`".to_owned());
        let step = self.logical.add_step(StepInfo {
            name: name.to_owned(),
            kind: kind.to_owned(),
            force_coalesced,
            inputs: inputs.to_vec(),
            ..StepInfo::default()
        });
        let (logical, facts, (messages, detected)) = (&mut self.logical, &mut *self.facts, Default::default());
        let mut context = StepContext {
            name,
            inputs,
            input_names: Vec::new(),
            settings,
            distributable: false,
            logical,
            step,
            facts,
            messages,
            detected,
        };
        let outputs = build(&mut context);
        self.problems.extend(context.messages.into_iter().map(|message| message.in_step(name)));
        let Outputs(outputs) = outputs?;
        self.logical.step_mut(step).outputs.clone_from(&outputs);
        Ok(outputs)
    }

    fn add_configured(
        &mut self,
        name: &str,
        kind: &str,
        step: serde_json::Value,
        inputs: &[Port],
        settings: &Settings,
    ) -> Result<Vec<(String, Port)>> {
        let step = (penstock_steps::kind(kind).expect("it is a built-in step").configure)(step)?;
        self.add_step(name, kind, inputs, settings, |context| step.build(context))
    }
}

struct Tables<'a, 'f> {
    planner: &'a Planner<'a>,
    index: usize,
    draft: RefCell<Draft<'f>>,
}

impl Catalog for Tables<'_, '_> {
    fn table(&self, table: &TableName) -> Result<SchemaRef> {
        let queried = query_tables(table)?;
        queried.iter().try_for_each(|queried| self.table(queried).map(drop))?;
        let (planner, draft) = (self.planner, &mut *self.draft.borrow_mut());
        if !draft.ports.contains_key(&table.key()) {
            let name = format!("read {table}");
            let outputs = match (planner.mode, planner.written.get(&planner.place(table)?)) {
                _ if table.query().is_some() => {
                    let inputs: Vec<Port> = queried.iter().map(|queried| draft.ports[&queried.key()]).collect();
                    draft.add_step("query", "Sql", &inputs, planner.settings, |context| {
                        let port = add_query(context.logical, context.step, context.settings, table, &inputs)?;
                        Ok(Outputs::named(&[""], vec![port]))
                    })?
                }
                (Mode::Rehearsal, Some((_, schema))) => {
                    let rows = Batches { schema: schema.clone(), batches: Vec::new() };
                    draft.add_step(&name, "Read", &[], planner.settings, |context| {
                        Ok(Outputs::named(&[""], context.add(rows)))
                    })?
                }
                _ => {
                    let (path, format) =
                        planner.fact(draft.facts, ("source", self.index, table.key()), || planner.source(table))?;
                    draft.add_configured(
                        &name,
                        "Read",
                        json!({"path": path, "format": format}),
                        &[],
                        planner.settings,
                    )?
                }
            };
            draft.ports.insert(table.key(), outputs[0].1);
        }
        Ok(draft.logical.schema(draft.ports[&table.key()]).clone())
    }

    fn block(&self, kind: BlockKind, name: &TableName) -> Result<Arc<Block>> {
        self.planner.stored(kind, name, self.draft.borrow_mut().facts)
    }

    fn context(&self) -> &Context {
        &self.planner.context
    }
}
