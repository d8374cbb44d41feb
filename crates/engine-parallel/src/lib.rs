//! Runs a plan's partitions on a pool of threads.
