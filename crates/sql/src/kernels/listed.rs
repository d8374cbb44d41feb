//! A list of values of any one type, to look others up in.

use std::hash::Hash;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Int64Type};
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;

use super::text::INLINE;
use crate::node::Computed;

pub(crate) struct Listed {
    positions: Positions,
    length: u32,
}

enum Positions {
    Integers(HashMap<i64, u32>),
    /// Text that its views hold whole. The view of a longer text equals none of them.
    Views(HashMap<u128, u32>),
    Rows(RowConverter, HashMap<Box<[u8]>, u32>),
}

impl Listed {
    pub fn new(values: ArrayRef) -> Computed<Self> {
        fn table<K: Hash + Eq>(values: &ArrayRef, key: impl Fn(usize) -> K) -> HashMap<K, u32> {
            // In reverse, so that the first of equal values stays.
            (0..values.len()).rev().filter(|&at| values.is_valid(at)).map(|at| (key(at), at as u32)).collect()
        }
        let positions = match values.data_type() {
            DataType::Int64 => Positions::Integers(table(&values, |at| values.as_primitive::<Int64Type>().value(at))),
            DataType::Utf8View if values.as_string_view().lengths().all(|length| length <= INLINE) => {
                Positions::Views(table(&values, |at| values.as_string_view().views()[at]))
            }
            other => {
                let converter = RowConverter::new(vec![SortField::new(other.clone())])?;
                let rows = converter.convert_columns(std::slice::from_ref(&values))?;
                Positions::Rows(converter, table(&values, |at| rows.row(at).data().into()))
            }
        };
        Ok(Self { positions, length: values.len() as u32 })
    }

    /// Where each value is in the list, or the list's length.
    pub fn positions(&self, values: &ArrayRef) -> Computed<Vec<u32>> {
        let or_length = |found: Option<&u32>| *found.unwrap_or(&self.length);
        Ok(match &self.positions {
            Positions::Integers(table) => {
                values.as_primitive::<Int64Type>().values().iter().map(|value| or_length(table.get(value))).collect()
            }
            Positions::Views(table) => {
                values.as_string_view().views().iter().map(|view| or_length(table.get(view))).collect()
            }
            Positions::Rows(converter, table) => {
                let rows = converter.convert_columns(std::slice::from_ref(values))?;
                rows.iter().map(|row| or_length(table.get(row.data()))).collect()
            }
        })
    }
}
