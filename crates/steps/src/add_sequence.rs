use penstock_base::Result;
use penstock_operators::evaluate::Evaluate;
use penstock_sql::Expression;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Family, Outputs, Step, StepContext, calculate};

/// Numbers the rows, in their order.
#[derive(Deserialize, JsonSchema)]
pub struct AddSequence {
    /// The column for the numbers. One that exists is replaced.
    column: String,
    /// The first row's number.
    #[serde(default = "one")]
    start: i64,
    /// How much is added from each row to the next.
    #[serde(default = "one")]
    increment: i64,
}

fn one() -> i64 {
    1
}

impl Step for AddSequence {
    const FAMILY: Family = Family::Columns;

    fn caption(&self) -> String {
        format!("{} from {}", self.column, self.start)
    }

    fn build(&self, context: &mut StepContext) -> Result<Outputs> {
        let numbers =
            Expression::sequence(self.start, self.increment).map_err(|error| error.in_setting("increment"))?;
        let mut evaluate = Evaluate::new(context.schema(0));
        calculate::put(&mut evaluate, &self.column, numbers).map_err(|error| error.in_setting("column"))?;
        Ok(Outputs::named(Self::OUTPUTS, context.add(evaluate)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::rows::fixture::{run, table};

    #[test]
    fn numbers_run_on_across_partitions() {
        let rows = table("k integer", (0..300).map(|k| json!([k])).collect());
        let numbered = run("AddSequence", json!({"column": "n", "start": 10, "increment": -2}), &[&rows]).unwrap();
        assert!((0..300).all(|k| numbered[k as usize + 1] == json!([k, 10 - 2 * k])));
        assert!(run("AddSequence", json!({"column": "n", "start": i64::MAX}), &[&rows]).is_err());
    }
}
