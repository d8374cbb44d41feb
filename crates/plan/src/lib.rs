//! Sources, operators and sinks; stages and exchanges; running one task.
