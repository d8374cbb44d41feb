//! The DS2 language: parse, check, compile to machine code, run. Tables and the log are passed in.

mod backend;
mod check;
mod checked;
mod ir;
pub mod library;
pub mod macros;
pub mod missing;
pub mod native;
mod passes;
mod runtime;
mod source;
pub mod syntax;
pub mod types;
pub mod value;

pub use backend::Compiled;
pub use check::check;
pub use checked::{Catalog, Checked, Destination, Input, Lookup, Origin, Output, Part, Pruned};
pub use passes::state::State;
pub use runtime::{Host, Phase, Running, Setup, TABLE_COLUMN};
pub use source::{Source, Span};
pub use types::Type;
pub use value::Value;
