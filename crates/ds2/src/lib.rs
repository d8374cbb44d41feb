//! The DS2 language: parse, check, compile to machine code, run. Tables and the log are passed in.

pub mod library;
pub mod missing;
pub mod native;
pub mod types;
pub mod value;

pub use types::Type;
pub use value::Value;
