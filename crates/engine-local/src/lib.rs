//! Runs a plan on one thread.
