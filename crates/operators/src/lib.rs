//! The tuned algorithms: evaluate, aggregate, join, sort.
