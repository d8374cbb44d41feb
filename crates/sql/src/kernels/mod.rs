//! Loops over arrays, where Arrow and DataFusion have none, or a slow one, or one that fails a whole batch for one row.

mod blend;
pub mod dates;
pub mod numbers;
pub mod parse;
pub mod text;

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::row::{RowConverter, SortField};

pub(crate) use blend::blend;

use crate::node::Computed;

/// A null is neither true nor false.
pub(crate) fn rows_that_are(value: bool, conditions: &BooleanArray) -> BooleanBuffer {
    let rows = if value { conditions.values().clone() } else { !conditions.values() };
    conditions.nulls().map_or_else(|| rows.clone(), |known| &rows & known.inner())
}

/// SplitMix64's step: numbers in a row give bits that look unrelated.
pub(crate) fn scramble(number: u64) -> u64 {
    let mut bits = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// A list of values of any one type, to look others up in.
pub(crate) struct Listed {
    converter: RowConverter,
    positions: HashMap<Box<[u8]>, u32, foldhash::fast::RandomState>,
    length: u32,
}

impl Listed {
    pub fn new(values: ArrayRef) -> Computed<Self> {
        let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
        let rows = converter.convert_columns(std::slice::from_ref(&values))?;
        // In reverse, so that the first of equal values stays.
        let known = (0..values.len()).rev().filter(|&index| values.is_valid(index));
        let positions = known.map(|index| (rows.row(index).data().into(), index as u32)).collect();
        Ok(Self { converter, positions, length: values.len() as u32 })
    }

    /// Where each value is in the list, or the list's length.
    pub fn positions(&self, values: &ArrayRef) -> Computed<Vec<u32>> {
        let rows = self.converter.convert_columns(std::slice::from_ref(values))?;
        Ok(rows.iter().map(|row| self.positions.get(row.data()).copied().unwrap_or(self.length)).collect())
    }
}
