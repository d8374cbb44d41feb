//! Giving a file's column another type, and finding the values that do not survive it.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::{DataType, Float64Type};
use arrow::error::ArrowError;
use penstock_base::ColumnType;

/// The column in the type `to`, and which of its rows were changed or lost on the way.
pub fn convert(column: &ArrayRef, to: &DataType) -> Result<(ArrayRef, BooleanBuffer), ArrowError> {
    let converted = cast(column, to)?;
    let mut misfits = &present(column) & &!&present(&converted);
    if let Some(witness) = witness(column.data_type(), to) {
        let (before, after) = (cast(column, &witness)?, cast(&converted, &witness)?);
        let changed = match before.as_primitive_opt::<Float64Type>().zip(after.as_primitive_opt::<Float64Type>()) {
            // Arrow's kernel tells zero from minus zero.
            Some((before, after)) => before.iter().zip(after).map(|(before, after)| before != after).collect(),
            None => distinct(&before, &after)?.values().clone(),
        };
        misfits = &misfits | &changed;
    }
    Ok((converted, misfits))
}

/// A type in which a value can be compared with what it became, if it may have been rounded or cut.
fn witness(from: &DataType, to: &DataType) -> Option<DataType> {
    match to {
        _ if from.is_integer() && to.is_floating() => Some(from.clone()),
        _ if from.is_null() || from.is_nested() || to.is_floating() || to.is_string() || to.is_binary() => None,
        DataType::Decimal128(..) if from.is_string() => Some(DataType::Float64),
        DataType::Date32 if from.is_string() => Some(ColumnType::Timestamp.arrow()),
        _ if from.is_string() => None,
        _ => arrow::compute::can_cast_types(to, from).then(|| from.clone()),
    }
}

fn present(column: &ArrayRef) -> BooleanBuffer {
    column.logical_nulls().map_or_else(|| BooleanBuffer::new_set(column.len()), |nulls| nulls.into_inner())
}
