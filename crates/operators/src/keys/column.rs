//! A key column as plain bits, which are equal exactly where the values are the same.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Float32Type, Float64Type};
use arrow::row::{RowConverter, SortField};
use penstock_base::Result;

/// The longest text that a view holds in itself.
const INLINE_BYTES: u32 = 12;

/// Empty, but with padding that no real view has.
pub(super) const NULL_VIEW: u128 = 1 << 127;

pub(super) struct Column {
    pub values: Values,
    /// Where a number is null, if any is. Its bits are then zero. Text marks its nulls in its views.
    pub nulls: Option<NullBuffer>,
}

pub(super) enum Values {
    Bits8(ScalarBuffer<u8>),
    Bits16(ScalarBuffer<u16>),
    Bits32(ScalarBuffer<u32>),
    Bits64(ScalarBuffer<u64>),
    Bits128(ScalarBuffer<i128>),
    Text(Text),
}

pub(super) struct Text {
    pub views: ScalarBuffer<u128>,
    pub has_long: bool,
    array: BinaryViewArray,
}

impl Column {
    pub fn all(arrays: &[ArrayRef]) -> Result<Vec<Self>> {
        arrays.iter().map(Self::new).collect()
    }

    fn new(array: &ArrayRef) -> Result<Self> {
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        let values = match array.data_type() {
            DataType::Null => Values::Bits8(vec![0; array.len()].into()),
            DataType::Boolean => {
                Values::Bits8(blanked(array.as_boolean().values().iter().map(u8::from).collect(), nulls, 0))
            }
            // Adding zero turns -0.0 into 0.0.
            DataType::Float32 => {
                let values = array.as_primitive::<Float32Type>().values().iter();
                let bits = values.map(|value| if value.is_nan() { f32::NAN } else { value + 0.0 }.to_bits());
                Values::Bits32(blanked(bits.collect(), nulls, 0))
            }
            DataType::Float64 => {
                let values = array.as_primitive::<Float64Type>().values().iter();
                let bits = values.map(|value| if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits());
                Values::Bits64(blanked(bits.collect(), nulls, 0))
            }
            DataType::Utf8View => return Ok(Self::text(array.as_string_view().clone().to_binary_view())),
            DataType::BinaryView => return Ok(Self::text(array.as_binary_view().clone())),
            other => match number_bits(other) {
                Some(8) => Values::Bits8(blanked(bits_of(array), nulls, 0)),
                Some(16) => Values::Bits16(blanked(bits_of(array), nulls, 0)),
                Some(32) => Values::Bits32(blanked(bits_of(array), nulls, 0)),
                Some(64) => Values::Bits64(blanked(bits_of(array), nulls, 0)),
                Some(_) => Values::Bits128(blanked(bits_of(array), nulls, 0)),
                None => {
                    let rows = converter(other)?.convert_columns(std::slice::from_ref(array))?;
                    return Ok(Self::text(BinaryViewArray::from_iter_values(rows.iter())));
                }
            },
        };
        Ok(Self { values, nulls: nulls.cloned() })
    }

    fn text(array: BinaryViewArray) -> Self {
        let views = blanked(array.views().clone(), array.nulls().filter(|nulls| nulls.null_count() > 0), NULL_VIEW);
        let has_long = !array.data_buffers().is_empty() && views.iter().fold(false, |any, &view| any | is_long(view));
        Self { values: Values::Text(Text { views, has_long, array }), nulls: None }
    }
}

impl Text {
    pub fn buffers(&self) -> &[Buffer] {
        self.array.data_buffers()
    }

    /// Of a row that is not null.
    pub fn bytes(&self, row: usize) -> &[u8] {
        self.array.value(row)
    }
}

pub(super) fn is_long(view: u128) -> bool {
    view as u32 > INLINE_BYTES
}

/// How many bits a value takes, unless it is kept as text.
pub(crate) fn number_bits(data_type: &DataType) -> Option<u32> {
    match data_type {
        DataType::Null | DataType::Boolean => Some(8),
        DataType::Decimal128(..) => Some(128),
        DataType::Interval(_) => None,
        other => other.primitive_width().filter(|&bytes| bytes <= 8).map(|bytes| bytes as u32 * 8),
    }
}

pub(crate) fn can_compare(data_type: &DataType) -> bool {
    RowConverter::supports_fields(&[SortField::new(data_type.clone())])
}

/// Turns values that are neither numbers nor text into bytes, and back.
pub(crate) fn converter(data_type: &DataType) -> Result<RowConverter> {
    Ok(RowConverter::new(vec![SortField::new(data_type.clone())])?)
}

pub(super) fn null_rows(nulls: &NullBuffer) -> impl Iterator<Item = usize> + use<> {
    (!nulls.inner()).set_indices().collect::<Vec<_>>().into_iter()
}

/// An array of any primitive type, from its bits.
pub(crate) fn from_bits(
    data_type: &DataType,
    bits: Buffer,
    rows: usize,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    Ok(match data_type {
        DataType::Null => arrow::array::new_null_array(data_type, rows),
        DataType::Boolean => {
            Arc::new(arrow::array::BooleanArray::new(bits.iter().map(|&bit| bit != 0).collect(), nulls))
        }
        _ => {
            let data = arrow::array::ArrayData::builder(data_type.clone()).len(rows).add_buffer(bits).nulls(nulls);
            arrow::array::make_array(data.build()?)
        }
    })
}

pub(crate) fn bits_of<T: ArrowNativeType>(array: &ArrayRef) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// Arrow allows any bits under a null.
fn blanked<T: ArrowNativeType>(values: ScalarBuffer<T>, nulls: Option<&NullBuffer>, blank: T) -> ScalarBuffer<T> {
    let Some(nulls) = nulls else { return values };
    let mut values = Vec::from(values);
    null_rows(nulls).for_each(|row| values[row] = blank);
    values.into()
}
