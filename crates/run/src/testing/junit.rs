//! Test results in the form that CI servers read.

use std::time::Duration;

use penstock_base::{Diagnostic, Result};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::Outcome;

/// A suite for each test file, with a case for each engine.
pub fn junit_xml(outcomes: &[Outcome]) -> Result<String> {
    let mut report = Report::new("penstock");
    for outcomes in outcomes.chunk_by(|one, other| one.test == other.test) {
        let file = outcomes[0].test.display().to_string();
        let mut suite = TestSuite::new(&file);
        for outcome in outcomes {
            let mut status = TestCaseStatus::success();
            if let Some(first) = outcome.failures.first() {
                status = TestCaseStatus::non_success(NonSuccessKind::Failure);
                status.set_message(first.headline());
                status.set_description(
                    outcome.failures.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n\n"),
                );
            }
            let mut case = TestCase::new(&outcome.engine, status);
            case.set_classname(&file).set_time(Duration::from_secs_f64(outcome.seconds));
            suite.add_test_case(case);
        }
        report.add_test_suite(suite);
    }
    report.to_string().map_err(|error| Diagnostic::internal(error.to_string()))
}
