//! Variance and standard deviation, from exact sums of the values and of their squares. Nothing cancels, since the
//! only rounding is that of the result.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use num_bigint::BigUint;
use penstock_base::{Cancel, Result};

use super::exact::{Sums, parts};
use super::sum::USUAL_EXPONENT;
use super::{Accumulator, State, rounding};

/// A square has 106 bits, which are summed in two halves.
const HALF_BITS: i32 = 53;

/// Suits the squares of floats from about 0.001 to 2,000,000.
const USUAL_SQUARE_EXPONENT: i32 = -124;

pub struct Spread {
    /// The values, and the low and high halves of their squares.
    sums: [Sums; 3],
    is_sample: bool,
    takes_root: bool,
}

impl Spread {
    pub fn new(is_sample: bool, takes_root: bool) -> Self {
        let sums = [USUAL_EXPONENT, USUAL_SQUARE_EXPONENT, USUAL_SQUARE_EXPONENT + HALF_BITS].map(Sums::new);
        Self { sums, is_sample, takes_root }
    }

    fn of_group(&self, group: usize) -> Option<f64> {
        let count = self.sums[0].count(group);
        let freedom = count.checked_sub(self.is_sample.into()).filter(|&freedom| freedom > 0)?;
        if self.sums[0].not_finite(group).is_some() {
            return Some(f64::NAN);
        }
        let [(sum, exponent), (low, low_exponent), (high, high_exponent)] =
            self.sums.each_ref().map(|sums| sums.exact(group));
        let lowest = low_exponent.min(high_exponent).min(2 * exponent);
        let squares = (low << (low_exponent - lowest)) + (high << (high_exponent - lowest));
        let numerator = squares * count - ((&sum * &sum) << (2 * exponent - lowest));
        let denominator = BigUint::from(u128::from(count) * u128::from(freedom));
        Some(match self.takes_root {
            true => rounding::big_root(numerator.magnitude(), &denominator, lowest),
            false => rounding::big_quotient(&numerator, &denominator, lowest),
        })
    }
}

impl Accumulator for Spread {
    fn resize(&mut self, groups: usize) {
        self.sums.iter_mut().for_each(|sums| sums.resize(groups));
    }

    fn update(&mut self, ids: &[u32], values: &ArrayRef) -> Result<()> {
        let square = |value: f64| {
            let (mantissa, exponent) = parts(value);
            (i128::from(mantissa).pow(2), 2 * exponent)
        };
        let values = cast(values, &DataType::Float64)?;
        let values = values.as_primitive::<Float64Type>().values();
        let [sums, low, high] = &mut self.sums;
        sums.add_floats(ids, values);
        low.add_parts(ids, values, |value| (square(value).0 as i64 & ((1 << HALF_BITS) - 1), square(value).1));
        high.add_parts(ids, values, |value| ((square(value).0 >> HALF_BITS) as i64, square(value).1 + HALF_BITS));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ArrayRef>> {
        Ok(self.sums.iter().flat_map(Sums::state).collect())
    }

    fn merge(&mut self, ids: &[u32], state: &mut State) -> Result<()> {
        self.sums.iter_mut().for_each(|sums| sums.merge(ids, state));
        Ok(())
    }

    fn finish(&mut self, cancel: &Cancel) -> Result<ArrayRef> {
        let results = (0..self.sums[0].len()).map(|group| cancel.check().map(|()| self.of_group(group)));
        Ok(Arc::new(results.collect::<Result<Float64Array>>()?))
    }

    fn bytes(&self) -> usize {
        self.sums.iter().map(Sums::bytes).sum()
    }
}
