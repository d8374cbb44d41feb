//! What the commands do with a DS2 program.

use std::path::Path;
use std::sync::Arc;

use penstock_base::{Diagnostic, Result};
use penstock_plan::Plan;
use penstock_run::history::Recorder;
use penstock_run::{CheckedProgram, ProgramFile, Report, Session};

use crate::commands::{Runner, has_extension};

pub fn is_program(file: &Path) -> bool {
    has_extension(file, &["ds2", "sas"])
}

impl Runner {
    pub fn run_program(&self, file: &Path) -> Result<Report> {
        let ((program, session), history) = (self.open_program(file)?, crate::history::usual());
        Ok(Arc::<Recorder>::default().follow(history.as_ref(), file, session, |session| session.run_program(&program)))
    }

    /// Prints the program's problems, and gives its plans if none is an error.
    pub fn program_plans(&self, file: &Path) -> Option<Vec<Plan>> {
        let CheckedProgram { problems, plans } = match self.open_program(file) {
            Ok((program, session)) => session.check_program(&program),
            Err(error) => CheckedProgram { problems: vec![error], plans: Vec::new() },
        };
        problems.iter().for_each(|problem| self.console.message(problem));
        (!problems.iter().any(Diagnostic::is_error)).then_some(plans)
    }

    fn open_program(&self, file: &Path) -> Result<(ProgramFile, Session)> {
        Ok((ProgramFile::open(file)?, self.session(file, None, &self.options)?))
    }
}
