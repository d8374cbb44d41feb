//! Rows that are typed in, and the plain values in which graphs and tests spell cells.

mod cells;
#[cfg(test)]
pub(crate) mod fixture;

use indexmap::IndexMap;
use penstock_base::{ColumnType, Diagnostic, Result, columns, words};
use penstock_plan::Batches;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub use cells::{batch, cells};

use crate::{Family, Inputs, Outputs, Step, StepContext};

/// A small table that you type in.
#[derive(Deserialize, JsonSchema)]
pub struct Rows {
    /// Each column's name and type.
    columns: IndexMap<String, ColumnType>,
    /// Each row has a value for every column. Dates, times and decimals are written as text, as in `"2030-01-31"`, and
    /// `None` is a missing value.
    #[serde(default)]
    rows: Vec<Vec<Value>>,
}

impl Step for Rows {
    const FAMILY: Family = Family::Input;
    const INPUTS: Inputs = Inputs::NONE;

    fn caption(&self) -> String {
        words::count(self.rows.len() as u64, "row")
    }

    fn build(&self, context: &mut StepContext) -> Result<Outputs> {
        if self.columns.is_empty() {
            return Err(Diagnostic::invalid("there are no columns").hint("name at least one").in_setting("columns"));
        }
        for name in self.columns.keys() {
            crate::calculate::check_name(name).map_err(|error| error.in_setting("columns"))?;
        }
        let schema = columns::schema(self.columns.iter().map(|(name, kind)| columns::field(name, kind.arrow())));
        let rows = batch(&schema, &self.rows).map_err(|error| error.in_setting("rows"))?;
        Ok(Outputs::named(Self::OUTPUTS, context.add(Batches::from(rows))))
    }
}
