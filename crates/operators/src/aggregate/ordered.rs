//! Values of up to 64 bits as `i64`s in the same order, so that one loop serves every such type. NaN is the greatest float.

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Float32Type, Float64Type};
use penstock_base::Result;

use crate::keys::{bits_of, from_bits, number_bits};

pub fn is_ordered(data_type: &DataType) -> bool {
    number_bits(data_type).is_some_and(|bits| bits <= 64)
}

pub fn encode(values: &ArrayRef) -> ScalarBuffer<i64> {
    fn widened<T: ArrowNativeType + Into<i64>>(values: &ArrayRef) -> ScalarBuffer<i64> {
        bits_of::<T>(values).iter().map(|&value| value.into()).collect()
    }
    match values.data_type() {
        DataType::Null => vec![0; values.len()].into(),
        DataType::Boolean => values.as_boolean().values().iter().map(i64::from).collect(),
        DataType::Float32 => {
            values.as_primitive::<Float32Type>().values().iter().map(|&x| of_float(x.into())).collect()
        }
        DataType::Float64 => values.as_primitive::<Float64Type>().values().iter().map(|&x| of_float(x)).collect(),
        DataType::UInt8 => widened::<u8>(values),
        DataType::UInt16 => widened::<u16>(values),
        DataType::UInt32 => widened::<u32>(values),
        DataType::UInt64 => bits_of::<i64>(values).iter().map(|bits| bits ^ i64::MIN).collect(),
        signed => match number_bits(signed) {
            Some(8) => widened::<i8>(values),
            Some(16) => widened::<i16>(values),
            Some(32) => widened::<i32>(values),
            _ => bits_of(values),
        },
    }
}

pub fn decode(data_type: &DataType, codes: Vec<i64>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    fn each<T: ArrowNativeType>(codes: Vec<i64>, decode: impl Fn(i64) -> T) -> Buffer {
        Buffer::from_vec(codes.into_iter().map(decode).collect())
    }
    let rows = codes.len();
    let bits = match (data_type, number_bits(data_type)) {
        (DataType::Float32, _) => each(codes, |code| to_float(code) as f32),
        (DataType::Float64, _) => each(codes, to_float),
        (DataType::UInt64, _) => each(codes, |code| code ^ i64::MIN),
        (_, Some(8)) => each(codes, |code| code as i8),
        (_, Some(16)) => each(codes, |code| code as i16),
        (_, Some(32)) => each(codes, |code| code as i32),
        _ => Buffer::from_vec(codes),
    };
    from_bits(data_type, bits, rows, nulls)
}

pub fn of_float(value: f64) -> i64 {
    reflected(if value.is_nan() { f64::NAN } else { value }.to_bits() as i64)
}

pub fn to_float(code: i64) -> f64 {
    f64::from_bits(reflected(code) as u64)
}

/// The bits of negative floats count the wrong way.
fn reflected(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}
