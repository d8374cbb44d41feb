//! Passes over the IR, and what can be proved of it.

mod dead;
mod effects;
mod simplify;
pub mod state;
mod trees;

pub use dead::remove_dead_code;
pub use trees::tabulate_trees;
