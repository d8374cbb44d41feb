//! A real run of a graph.

use std::sync::Arc;
use std::time::{Duration, Instant};

use penstock_run::Report;
use penstock_run::history::{History, Recorder};

use super::Setup;
use crate::jobs::{Job, Jobs};

pub struct Run {
    pub recorder: Arc<Recorder>,
    pub report: Option<Report>,
    /// Whether the graph has been edited since.
    pub is_outdated: bool,
    began: Instant,
    job: Option<Job<Report>>,
}

impl Run {
    pub fn start(setup: Setup, history: Option<History>, jobs: &Jobs) -> Self {
        let recorder = Arc::<Recorder>::default();
        let listener = recorder.clone();
        let job = jobs.start(move |cancel| {
            Ok(listener
                .follow(history.as_ref(), &setup.path, setup.session(cancel)?, |session| session.run(&setup.document)))
        });
        Self { recorder, report: None, is_outdated: false, began: Instant::now(), job: Some(job) }
    }

    pub fn is_going(&self) -> bool {
        self.job.is_some()
    }

    pub fn stop(&self) {
        self.job.iter().for_each(Job::stop);
    }

    pub fn seconds(&self) -> f64 {
        self.report.as_ref().map_or_else(|| self.began.elapsed().as_secs_f64(), |report| report.seconds)
    }

    /// Gives the report, once, when it has ended.
    pub fn poll(&mut self) -> Option<&Report> {
        let report = Job::finished(&mut self.job)?.unwrap_or_else(|error| {
            let report = Report::new("").ended(Err(error), Duration::ZERO);
            self.recorder.end(&report);
            report
        });
        Some(self.report.insert(report))
    }
}
