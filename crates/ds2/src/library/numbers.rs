//! Arithmetic.

use crate::missing::MISSING;
use crate::native::{BigInt, Rest, functions};

functions! {
    /// The number e raised to a power.
    fn exp(power: f64) -> f64 {
        libm::exp(power)
    }

    /// The largest of the values that are present.
    fn max(first: f64, others: Rest<f64>) -> f64 {
        others.chain([first]).filter(|value| !value.is_nan()).reduce(f64::max).unwrap_or(MISSING)
    }

    /// The largest of the integers that are present.
    #[names("max")]
    fn max_of_integers(first: BigInt, others: Rest<BigInt>) -> BigInt {
        BigInt(others.fold(first.0, |largest, other| largest.max(other.0)))
    }
}
