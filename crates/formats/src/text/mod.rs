//! Delimited text and plain lines.

#[allow(dead_code)]
mod dialect;
mod write;

pub use write::{TextWriter, WriteOptions};
