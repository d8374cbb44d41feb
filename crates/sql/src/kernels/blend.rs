//! Choosing each row's value from one of several arrays.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, ByteView, PrimitiveArray, downcast_primitive,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::DataType;

use super::text;
use crate::node::{Computed, Value};

/// A value, and the rows that take it.
type Choice = (Value, BooleanBuffer);

/// `otherwise`, but for the rows of each choice. All have one type.
pub(crate) fn blend(otherwise: &Value, choices: &[Choice], rows: usize) -> Computed {
    macro_rules! of_type {
        ($primitive:ty) => {
            Ok(primitives::<$primitive>(otherwise, choices, rows))
        };
    }
    downcast_primitive! {
        otherwise.array.data_type() => (of_type),
        DataType::Utf8View => Ok(texts(otherwise, choices, rows)),
        DataType::Null => otherwise.clone().expanded(rows),
        _ => choices.iter().try_fold(otherwise.clone().expanded(rows)?, |so_far, (value, taken)| {
            zip(&BooleanArray::new(taken.clone(), None), &value.clone().expanded(rows)?, &so_far)
        })
    }
}

fn primitives<T: ArrowPrimitiveType>(otherwise: &Value, choices: &[Choice], rows: usize) -> ArrayRef {
    let mut values = spread(otherwise.array.as_primitive::<T>().values(), rows);
    for (value, taken) in choices {
        overwrite(&mut values, taken, value.array.as_primitive::<T>().values(), |value| value);
    }
    let array = PrimitiveArray::<T>::new(values.into(), nulls(otherwise, choices, rows));
    Arc::new(array.with_data_type(otherwise.array.data_type().clone()))
}

fn texts(otherwise: &Value, choices: &[Choice], rows: usize) -> ArrayRef {
    let first = otherwise.array.as_string_view();
    let (mut views, mut buffers) = (spread(first.views(), rows), first.data_buffers().to_vec());
    for (value, taken) in choices {
        let (texts, earlier) = (value.array.as_string_view(), buffers.len() as u32);
        buffers.extend_from_slice(texts.data_buffers());
        overwrite(&mut views, taken, texts.views(), |view| match ByteView::from(view) {
            long if long.length > text::INLINE => long.with_buffer_index(long.buffer_index + earlier).as_u128(),
            _ => view,
        });
    }
    // SAFETY: each view is one of a valid array, and was moved along with that array's buffers.
    unsafe { text::from_parts(views, buffers, nulls(otherwise, choices, rows)) }
}

fn spread<T: Copy>(values: &[T], rows: usize) -> Vec<T> {
    if let [one] = values { vec![*one; rows] } else { values.to_vec() }
}

fn overwrite<T: Copy>(values: &mut [T], taken: &BooleanBuffer, from: &[T], adapt: impl Fn(T) -> T) {
    match from {
        [one] => {
            let one = adapt(*one);
            taken.set_indices().for_each(|row| values[row] = one);
        }
        _ => taken.set_indices().for_each(|row| values[row] = adapt(from[row])),
    }
}

fn nulls(otherwise: &Value, choices: &[Choice], rows: usize) -> Option<NullBuffer> {
    let known = |value: &Value| value.nulls(rows).map_or_else(|| BooleanBuffer::new_set(rows), NullBuffer::into_inner);
    let blended = |so_far: BooleanBuffer, (value, taken): &Choice| &(&so_far & &!taken) | &(&known(value) & taken);
    Some(NullBuffer::new(choices.iter().fold(known(otherwise), blended))).filter(|nulls| nulls.null_count() > 0)
}
