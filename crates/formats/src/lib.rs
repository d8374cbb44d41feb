//! Files to batches and back.

pub mod destination;
