//! BY values as the program sees them, which is how they are sorted and grouped.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use penstock_base::Result;

use super::cells::fit;
use crate::types::{Type, UNLIMITED};

/// How one BY column becomes its variable.
#[derive(Clone, Copy, Debug)]
pub struct KeyRule {
    pub(crate) variable: Type,
    pub(crate) ansi: bool,
}

impl KeyRule {
    /// The type of the keys, for a column whose values may differ where its variable's do not.
    pub fn key_type(column: &DataType) -> Option<DataType> {
        match column {
            DataType::Utf8View => Some(DataType::Utf8View),
            _ => column.is_floating().then_some(DataType::Float64),
        }
    }

    /// Values that are the same exactly if the variable's are.
    pub fn keys(self, column: &ArrayRef) -> Result<ArrayRef> {
        if let Some(texts) = column.as_string_view_opt() {
            let is_own_key = |text: &str| self.text_key(text).map(str::len) == Some(text.len());
            if texts.iter().flatten().all(is_own_key) {
                return Ok(column.clone());
            }
            return Ok(Arc::new(StringViewArray::from_iter(texts.iter().map(|text| self.text_key(text?)))));
        }
        if !column.data_type().is_floating() {
            return Ok(column.clone());
        }
        let numbers = cast(column, &DataType::Float64)?;
        Ok(Arc::new(numbers.as_primitive::<Float64Type>().unary_opt::<_, Float64Type>(|value| self.number_key(value))))
    }

    fn text_key(self, text: &str) -> Option<&str> {
        let (kept, _) = fit(text.as_bytes(), self.variable.length().unwrap_or(UNLIMITED), false, false);
        Some(text[..kept].trim_end_matches(' ')).filter(|key| self.ansi || !key.is_empty())
    }

    fn number_key(self, value: f64) -> Option<f64> {
        let seen = match self.variable {
            Type::Real => f64::from(value as f32),
            whole if whole.is_integer() => value.trunc(),
            _ => value,
        };
        // The addition makes 0 of -0.
        (!value.is_nan()).then_some(seen + 0.0)
    }

    /// Whether the variable can give one value for several of the column's, in a way that [`keys`](Self::keys) lacks.
    pub(crate) fn is_unsupported(self, column: Type) -> bool {
        match (column, self.variable) {
            (Type::Decimal { scale, .. }, Type::Decimal { scale: kept, .. }) => kept < scale,
            (Type::Timestamp, Type::Date | Type::Time) => true,
            (from, to) if from.is_text() => to.is_number(),
            (from, to) => (from.is_decimal() && to.is_integer()) || (from.is_float() && to.is_decimal()),
        }
    }
}
