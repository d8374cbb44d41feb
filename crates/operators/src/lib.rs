//! The tuned algorithms: evaluate, aggregate, join, sort.

pub mod keys;
