//! Files to batches and back.

pub mod destination;

pub mod files;
pub mod format;
