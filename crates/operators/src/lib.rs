//! The tuned algorithms: evaluate, aggregate, join, sort.

pub mod keys;
pub mod order;
pub mod scatter;
pub mod sort;
