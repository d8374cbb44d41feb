//! The IR to machine code, with Cranelift.
//!
//! Every function takes the address of its copy's words and that of its instance's fields, then its own arguments, and
//! returns a [`Status`]. Code never unwinds and never traps: each failure is a status that its callers pass on.

mod expressions;
mod function;
mod inline;
mod layout;

use std::sync::Mutex;

use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Module, default_libcall_names};
use penstock_base::{Diagnostic, Result};

pub(crate) use self::layout::{CAPACITY, COUNT, END, FEEDS, FUEL, Layout, Place, ROW, RecordLayout, SITES, VALUES};
use crate::ir::{FINISH, FunctionId, Program, RUN, START};
use crate::runtime::leaves::Forest;
use crate::runtime::packages::SharedTables;
use crate::types::Type;

/// A block as machine code, which any number of copies can run at once.
pub struct Compiled {
    /// The code points at its constants.
    pub(crate) program: Program,
    pub(crate) layout: Layout,
    pub(crate) sites: Vec<SiteInfo>,
    pub(crate) used_feeds: Vec<Vec<bool>>,
    pub(crate) forest: Forest,
    pub(crate) tables: SharedTables,
    entries: [Entry; 3],
    _constants: Vec<Vec<u64>>,
    _code: Code,
}

type Entry = unsafe extern "C" fn(*mut u64, *mut u64) -> u8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Done,
    Failed,
    Stopped,
    Suspended,
}

pub(crate) struct SiteInfo {
    pub types: Vec<Type>,
    pub constants: u64,
    pub origin: Option<usize>,
}

/// What translating any function reads and adds to.
struct Unit<'a> {
    program: &'a Program,
    layout: &'a Layout,
    optimise: bool,
    ids: Vec<FuncId>,
    sites: Vec<SiteInfo>,
    constants: Vec<Vec<u64>>,
}

impl Compiled {
    pub(crate) fn new(program: Program, optimise: bool) -> Result<Self> {
        let layout = Layout::new(&program, optimise);
        let mut code = Code::new()?;
        let module = code.module();
        let mut unit = Unit {
            program: &program,
            layout: &layout,
            optimise,
            ids: Vec::new(),
            sites: Vec::new(),
            constants: Vec::new(),
        };
        let signatures: Vec<_> =
            program.functions.iter().map(|function| function::signature(module, &program, function)).collect();
        unit.ids = signatures
            .iter()
            .map(|signature| module.declare_anonymous_function(signature).map_err(refusal))
            .collect::<Result<_>>()?;
        let (mut context, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
        for (id, signature) in
            signatures.into_iter().enumerate().filter(|(id, _)| !program.functions[*id].blocks.is_empty())
        {
            context.func.signature = signature;
            function::translate(&mut unit, module, FunctionBuilder::new(&mut context.func, &mut scratch), id);
            module.define_function(unit.ids[id], &mut context).map_err(refusal)?;
            module.clear_context(&mut context);
        }
        module.finalize_definitions().map_err(refusal)?;
        // SAFETY: these three have no parameters of their own, so that this is the signature they were given.
        let entry = |id: FunctionId| unsafe {
            std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(unit.ids[id]))
        };
        let entries = [START, RUN, FINISH].map(entry);
        let Unit { sites, constants, .. } = unit;
        let used_feeds = (0..program.inputs.len()).map(|input| program.used_feeds(input)).collect();
        let forest = program.inputs.first().map(Forest::new).unwrap_or_default();
        let tables = SharedTables::default();
        Ok(Self { program, layout, sites, used_feeds, forest, tables, entries, _constants: constants, _code: code })
    }

    /// # Safety
    /// `state` is the address of the words of a machine that was made for this code.
    pub(crate) unsafe fn call(&self, entry: FunctionId, state: *mut u64) -> Status {
        // SAFETY: the caller's promise.
        let status = unsafe { self.entries[entry](state, std::ptr::null_mut()) };
        [Status::Done, Status::Failed, Status::Stopped, Status::Suspended][usize::from(status)]
    }

    /// The IR that was compiled.
    pub fn listing(&self) -> String {
        self.program.to_string()
    }
}

fn refusal(error: impl std::fmt::Debug) -> Diagnostic {
    Diagnostic::internal(format!("the program could not be compiled: {error:?}"))
}

/// Owns the executable memory.
struct Code(Mutex<Option<JITModule>>);

impl Code {
    fn new() -> Result<Self> {
        let mut flags = settings::builder();
        let verify = if cfg!(debug_assertions) { "true" } else { "false" };
        let chosen = [
            ("opt_level", "speed"),
            ("enable_verifier", verify),
            ("unwind_info", "false"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
        ];
        chosen.iter().try_for_each(|(name, value)| flags.set(name, value)).map_err(refusal)?;
        let processor = cranelift_native::builder()
            .map_err(|reason| Diagnostic::resource(format!("DS2 cannot be compiled for this processor: {reason}")))?;
        let target = processor.finish(settings::Flags::new(flags)).map_err(refusal)?;
        Ok(Self(Mutex::new(Some(JITModule::new(JITBuilder::with_isa(target, default_libcall_names()))))))
    }

    fn module(&mut self) -> &mut JITModule {
        self.0.get_mut().ok().and_then(Option::as_mut).expect("it is only taken when dropped")
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        if let Ok(Some(module)) = self.0.get_mut().map(Option::take) {
            // SAFETY: every running copy borrows the `Compiled` that owns this.
            unsafe { module.free_memory() };
        }
    }
}
