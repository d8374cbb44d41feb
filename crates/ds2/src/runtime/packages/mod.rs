//! The predefined packages. `check::built_in` says how their methods are declared.

use std::any::Any;

use super::Machine;
use crate::native::Function;

pub struct Package {
    pub name: &'static str,
    /// Constructors are called `new`.
    pub methods: &'static [Function],
    /// Why a block that calls it for each row is not split.
    pub state: &'static str,
    /// The methods that leave nothing behind, or only what one of the others can see.
    pub stateless: &'static [&'static str],
    /// The methods whose result is a line for the log.
    pub logs: &'static [&'static str],
    /// Whether its methods read and set the variables that a hash was given.
    pub binds_variables: bool,
}

pub const ALL: &[Package] = &[];

/// With the reason.
pub const REFUSED: [(&str, &str); 7] = [
    ("sqlstmt", "runs SQL"),
    ("http", "sends requests"),
    ("fcmp", "needs PROC FCMP"),
    ("datagrid", "needs a SAS runtime"),
    ("pymas", "needs a SAS runtime"),
    ("score", "needs a SAS runtime"),
    ("tkcat", "needs a SAS runtime"),
];

#[derive(Default)]
pub struct SharedTables;

pub(super) fn release(_body: Box<dyn Any>, _machine: &mut Machine) {}
