//! Where each variable lives, and what else compiled code finds in the block of words that it is given.

use crate::ir::{Expr, Home, Program, RUN, Shape, Statement, VariableId};
use crate::runtime::cells::cell_words;
use crate::types::Form;

/// Counts down to the next look at the stop signal.
pub const FUEL: usize = 0;
/// The address of the copy's call sites.
pub const SITES: usize = 1;
/// Arguments and results, two words each. Helpers never call back, so one place serves all calls.
pub const SCRATCH: usize = 2;

/// An input's words: the current row, the number of rows, then the address of each feed.
pub const ROW: usize = 0;
pub const END: usize = 1;
pub const FEEDS: usize = 2;

/// An output's words: its rows so far, when to flush, then the addresses to write to.
pub const COUNT: usize = 0;
pub const CAPACITY: usize = 1;
pub const VALUES: usize = 2;

/// More would only be spilled again, and slow the compiler down.
const MAX_CACHED_GLOBALS: usize = 32;

pub struct Layout {
    pub places: Vec<Place>,
    /// Globals that the row loop holds in registers from its entry to its exit, since nothing that it calls uses them.
    pub cached: Vec<VariableId>,
    pub is_recursive: Vec<bool>,
    pub readers: Vec<usize>,
    pub writers: Vec<usize>,
    pub state: RecordLayout,
    pub packages: Vec<RecordLayout>,
    pub frames: Vec<RecordLayout>,
}

/// With an offset in words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Register,
    /// A global, or a local of a function that is never running twice.
    State(usize),
    Field(usize),
    Frame(usize),
}

#[derive(Clone, Default)]
pub struct RecordLayout {
    pub words: usize,
    pub cells: Vec<(usize, VariableId)>,
}

impl Layout {
    pub fn new(program: &Program, optimise: bool) -> Self {
        let mut most_arguments = 1;
        for function in &program.functions {
            function.visit(&mut |expr| most_arguments = most_arguments.max(expr.operands().len()));
        }
        let mut state = RecordLayout { words: SCRATCH + 2 * most_arguments, cells: Vec::new() };
        let readers = program.inputs.iter().map(|input| state.reserve(FEEDS + input.feeds.len())).collect();
        let writers = program
            .outputs
            .iter()
            .map(|output| state.reserve(VALUES + output.columns.len() + program.inputs.len()))
            .collect();
        let is_recursive: Vec<bool> =
            (0..program.functions.len()).map(|function| program.is_recursive(function)).collect();
        let mut packages = vec![RecordLayout::default(); program.packages.len()];
        let mut frames = vec![RecordLayout::default(); program.functions.len()];
        let addressed = program.addressed();
        let fits_register = |id: VariableId| {
            let variable = &program.variables[id];
            let is_word = matches!(variable.form(), Form::Float | Form::Whole)
                && matches!(variable.shape, Shape::Scalar | Shape::Pointer);
            is_word && !addressed[id] && optimise
        };
        let place = |(id, variable): (VariableId, &crate::ir::Variable)| {
            let words = cell_words(variable.form());
            match variable.home {
                Home::Local(_) if fits_register(id) => Place::Register,
                Home::Local(function) if is_recursive[function] => Place::Frame(frames[function].add(id, words)),
                Home::Field(package) => Place::Field(packages[package as usize].add(id, words)),
                _ => Place::State(state.add(id, words)),
            }
        };
        let places = program.variables.iter().enumerate().map(place).collect();
        let mut cached = loop_variables(program);
        cached.retain(|&id| program.variables[id].home == Home::Global && fits_register(id));
        cached.truncate(MAX_CACHED_GLOBALS);
        Self { places, cached, is_recursive, readers, writers, state, packages, frames }
    }
}

/// The variables that the row loop uses and its callees do not, the most used first.
fn loop_variables(program: &Program) -> Vec<VariableId> {
    let mut uses = vec![0_i64; program.variables.len()];
    let called = program.called_from([RUN]);
    for (id, function) in program.functions.iter().enumerate().filter(|(id, _)| called[*id]) {
        let mut count = |variable: VariableId| uses[variable] += if id == RUN { 1 } else { i32::MIN.into() };
        function.visit(&mut |expr| {
            if let Expr::Get(variable) = expr {
                count(*variable);
            }
        });
        for statement in function.statements() {
            statement.target().into_iter().for_each(&mut count);
            if let Statement::Output(output) = statement {
                program.outputs[*output].variables().for_each(&mut count);
            }
        }
    }
    let mut variables: Vec<VariableId> = (0..uses.len()).filter(|&variable| uses[variable] > 0).collect();
    variables.sort_by_key(|&variable| -uses[variable]);
    variables
}

impl RecordLayout {
    fn reserve(&mut self, words: usize) -> usize {
        self.words += words;
        self.words - words
    }

    fn add(&mut self, variable: VariableId, words: usize) -> usize {
        self.cells.push((self.words, variable));
        self.reserve(words)
    }
}
