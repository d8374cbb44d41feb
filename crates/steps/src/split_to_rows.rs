use arrow::datatypes::DataType;
use penstock_base::types::{self, TEXT};
use penstock_base::{ColumnName, Diagnostic, Result, columns};
use penstock_operators::split::Split;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::calculate::check_name;
use crate::{Family, Outputs, Step, StepContext};

/// Cuts text into pieces, and gives a row for each piece.
///
/// The other columns are repeated. A missing value gives one row, in which it is still missing.
#[derive(Deserialize, JsonSchema)]
pub struct SplitToRows {
    /// The column to cut.
    column: ColumnName,
    /// The text between the pieces, such as `,` or a space.
    separator: String,
    /// A new column for the pieces. Without this, they take the place of the text.
    #[serde(default)]
    into: Option<String>,
    /// A new column that numbers each row's pieces, from 1.
    #[serde(default)]
    number: Option<String>,
    /// Whether to remove white space from the ends of each piece.
    #[serde(default)]
    trim: bool,
    /// Whether to leave out empty pieces and missing values. A row with nothing else then gives no row.
    #[serde(default)]
    skip_empty: bool,
}

impl Step for SplitToRows {
    const FAMILY: Family = Family::Rows;

    fn caption(&self) -> String {
        format!("{} at {:?}", self.column, self.separator)
    }

    fn build(&self, context: &mut StepContext) -> Result<Outputs> {
        let schema = context.schema(0);
        let field = columns::find(&schema, &self.column).map_err(|error| error.in_setting("column"))?;
        if ![TEXT, DataType::Null].contains(field.data_type()) {
            let error =
                Diagnostic::invalid(format!("`{}` is {}, not text", field.name(), types::name(field.data_type())));
            return Err(error.hint("pin it as text where it is read, or retype it with Select").in_setting("column"));
        }
        if self.separator.is_empty() {
            return Err(Diagnostic::invalid("the separator is empty").in_setting("separator"));
        }
        let into = self.into.as_ref().filter(|into| *into != field.name());
        let mut taken: Vec<&str> = columns::names(&schema).collect();
        for (setting, name) in [("into", into), ("number", self.number.as_ref())] {
            let Some(name) = name else { continue };
            check_name(name).map_err(|error| error.in_setting(setting))?;
            if columns::unused_name(name, taken.iter().copied()) != *name {
                return Err(Diagnostic::invalid(format!("there is a column `{name}` already")).in_setting(setting));
            }
            taken.push(name);
        }
        let split = Split {
            input: schema.clone(),
            column: field.name().clone(),
            separator: self.separator.clone(),
            into: into.unwrap_or(field.name()).clone(),
            number: self.number.clone(),
            trim: self.trim,
            skip_empty: self.skip_empty,
        };
        Ok(Outputs::named(Self::OUTPUTS, context.add(split)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::rows::fixture::{run, table};

    #[test]
    fn pieces_are_numbered_and_no_row_is_lost_unless_told() {
        let rows = table("id integer; tags text", json!([[1, "a, b,"], [2, null], [3, ""]]));
        let all = run("SplitToRows", json!({"column": "tags", "separator": ","}), &[&rows]).unwrap();
        assert_eq!(all, json!([["id", "tags"], [1, "a"], [1, " b"], [1, ""], [2, null], [3, ""]]));
        let step =
            json!({"column": "tags", "separator": ",", "into": "tag", "number": "n", "trim": true, "skip_empty": true});
        let tidy = run("SplitToRows", step, &[&rows]).unwrap();
        assert_eq!(tidy, json!([["id", "tags", "tag", "n"], [1, "a, b,", "a", 1], [1, "a, b,", "b", 2]]));
    }
}
