use penstock_base::{Result, Sql};
use penstock_operators::evaluate::Keep;
use penstock_sql::Expression;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Family, Outputs, Step, StepContext};

/// Keeps the rows that meet a condition.
///
/// The others go to `else`, also those for which a missing value leaves the answer unknown. A row on which the condition
/// cannot be worked out, as when it divides by zero, goes to `rejected`.
#[derive(Deserialize, JsonSchema)]
pub struct Filter {
    /// The condition, in SQL, as in `status <> 'cancelled' and quantity > 1`.
    keep: Sql,
}

impl Step for Filter {
    const FAMILY: Family = Family::Rows;
    const OUTPUTS: &[&str] = &["", "else", "rejected"];
    const FILTERS: bool = true;

    fn caption(&self) -> String {
        self.keep.split_whitespace().collect::<Vec<_>>().join(" ").replace(" is distinct from ", " ≠ ")
    }

    fn build(&self, context: &mut StepContext) -> Result<Outputs> {
        let schema = context.schema(0);
        let condition = Expression::condition(&self.keep, &schema, &context.scope());
        let condition = condition.map_err(|error| error.in_setting("keep"))?;
        Ok(Outputs::named(Self::OUTPUTS, context.add(Keep { schema, condition })))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::rows::fixture::{run, run_ports, table};

    #[test]
    fn each_row_goes_to_exactly_one_output() {
        let rows = table("d integer", json!([[1], [null], [0], [9], [2]]));
        let outputs = run_ports("Filter", json!({"keep": "6 / d > 1"}), &[&rows], &["", "else", "rejected"]).unwrap();
        assert_eq!(outputs[..2], [json!([["d"], [1], [2]]), json!([["d"], [null], [9]])]);
        assert_eq!(outputs[2][1], json!([0, 3, "cannot divide 6 by zero"]));
    }

    #[test]
    fn a_random_sample_is_the_same_in_every_mode() {
        let rows = table("n integer", (0..400).map(|n| json!([n])).collect());
        let kept = run("Filter", json!({"keep": "random() < 0.25"}), &[&rows]).unwrap();
        assert!((70..130).contains(&kept.as_array().unwrap().len()));
    }
}
