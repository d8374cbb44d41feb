use penstock_base::{ColumnName, Diagnostic, Result};
use penstock_operators::join::{self, JoinKey, JoinKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Family, Inputs, Outputs, Step, StepContext};

/// Pairs each left row with every right row that has the same keys.
///
/// The result has the left columns and then the right. A key with one name on both sides appears once, and any other
/// right column whose name is taken gets `_2`. Rows follow the left input and then the right, with unmatched right rows
/// last. A null key matches nothing. Neither input needs to be sorted, or to fit in memory.
///
/// Whatever the kind, the outputs `left_unmatched` and `right_unmatched` have the rows that found no partner.
#[derive(Deserialize, JsonSchema)]
pub struct Join {
    /// The keys: a column that both inputs have, or a left and a right one, as in `id = customer_id`.
    #[serde(default)]
    on: Vec<ColumnName>,
    /// Which rows the result has.
    #[serde(default)]
    kind: Kind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Kind {
    /// Only the pairs.
    #[default]
    Inner,
    /// The pairs, and the left rows without a match, with nulls on the right.
    Left,
    /// The pairs, and the right rows without a match, with nulls on the left.
    Right,
    /// The pairs, and the rows of both sides without a match.
    Full,
    /// The left rows that have a match, each once, with no right column.
    Semi,
    /// The left rows that have no match.
    Anti,
    /// Every left row with every right row. It takes no keys.
    Cross,
}

impl Step for Join {
    const FAMILY: Family = Family::Combine;
    const INPUTS: Inputs = Inputs::named(&["left", "right"]);
    const OUTPUTS: &'static [&'static str] = &["", "left_unmatched", "right_unmatched"];

    fn caption(&self) -> String {
        let kind = format!("{:?}", self.kind).to_lowercase();
        if self.on.is_empty() { kind } else { format!("{kind}, on {}", listed(&self.on)) }
    }

    fn build(&self, context: &mut StepContext) -> Result<Outputs> {
        let kind = match self.kind {
            Kind::Inner | Kind::Cross => JoinKind::Inner,
            Kind::Left => JoinKind::Left,
            Kind::Right => JoinKind::Right,
            Kind::Full => JoinKind::Full,
            Kind::Semi => JoinKind::Semi,
            Kind::Anti => JoinKind::Anti,
        };
        let keys = match self.kind {
            Kind::Cross if self.on.is_empty() => Vec::new(),
            Kind::Cross => {
                let error = Diagnostic::invalid("a cross join pairs all rows, so it takes no keys");
                return Err(error.hint("remove the keys, or choose another `kind`").in_setting("on"));
            }
            _ => keys(&self.on, context)?,
        };
        let join = join::Join::new(context.schema(0), context.schema(1), keys, kind);
        Ok(Outputs::named(Self::OUTPUTS, context.add(join)))
    }
}

/// The setting `on` of a step with two inputs.
pub(crate) fn keys(on: &[ColumnName], context: &StepContext) -> Result<Vec<JoinKey>> {
    if on.is_empty() {
        let error = Diagnostic::invalid("there is no key to match the rows on");
        return Err(error
            .hint("name a column that both inputs have, or two as in `id = customer_id`")
            .in_setting("on"));
    }
    let (left, right) = (context.schema(0), context.schema(1));
    let key = |(index, key): (usize, &ColumnName)| {
        JoinKey::parse(key, &left, &right).map_err(|error| error.in_setting(index).in_setting("on"))
    };
    on.iter().enumerate().map(key).collect()
}

pub(crate) fn listed(names: &[ColumnName]) -> String {
    names.iter().map(|name| name.trim()).collect::<Vec<_>>().join(", ")
}
