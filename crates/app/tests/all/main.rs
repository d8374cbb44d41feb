//! Tests of the whole product, in one binary so that it is linked once.

mod command_line;
mod comparing;
mod failing_rows;
mod history;
mod manual;
mod planner;
mod random_graphs;
mod reading;
mod regression_tests;
mod replay;
mod stopping;
mod support;
#[cfg(all(feature = "designer", target_os = "linux"))]
mod window;
