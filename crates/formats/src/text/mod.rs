//! Delimited text and plain lines.
//!
//! Planning makes a [`Survey`]: each file's `layout`, and the columns' types, which `guess` finds from the first rows.
//! [`ReadText`] then cuts the files into `splits`. A task reads its split in cache-sized `blocks`, has `scan` index the
//! separators, checks the shape of the `table`, and lets `parse` turn each wanted column into an array.

mod blocks;
mod column;
mod dialect;
mod findings;
mod guess;
mod input;
mod layout;
mod options;
mod parse;
mod read_ahead;
mod scan;
mod source;
mod splits;
mod survey;
mod table;
#[cfg(test)]
mod tests;
mod values;
mod write;

pub use options::ReadOptions;
pub use source::ReadText;
pub use survey::Survey;
pub use write::{TextWriter, WriteOptions};
