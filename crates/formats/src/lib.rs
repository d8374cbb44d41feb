//! Files to batches and back.

pub mod destination;

pub mod files;
pub mod format;
pub mod ipc;
pub mod parquet;
pub mod sas;
pub mod staging;
pub mod text;
pub mod typed;
