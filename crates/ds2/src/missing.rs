//! Missing values of a DOUBLE.
//!
//! `._` and `.a` to `.z` are signalling NaNs, and every other NaN is the plain `.`. Hardware keeps a signalling NaN
//! when it is copied and quiets it in arithmetic, which is SAS's rule at no cost.

use std::cmp::Ordering;

/// The plain missing value, `.`.
pub const MISSING: f64 = f64::NAN;

const EXPONENT: u64 = 0x7FF0_0000_0000_0000;

/// The missing value written `.letter`, for `_` or a letter in either case.
pub fn special(letter: u8) -> Option<f64> {
    let letter = letter.to_ascii_uppercase();
    (letter == b'_' || letter.is_ascii_uppercase()).then(|| f64::from_bits(EXPONENT | u64::from(letter)))
}

/// The capital letter or `_` of a special missing value.
pub fn letter(value: f64) -> Option<u8> {
    u8::try_from(value.to_bits() ^ EXPONENT).ok().filter(|&letter| letter == b'_' || letter.is_ascii_uppercase())
}

/// SAS's order: `._`, `.`, `.a` to `.z`, then the numbers.
pub fn compare(left: f64, right: f64) -> Ordering {
    let rank = |value: f64| match letter(value) {
        _ if !value.is_nan() => u8::MAX,
        Some(b'_') => 0,
        None => 1,
        Some(letter) => letter,
    };
    left.partial_cmp(&right).unwrap_or_else(|| rank(left).cmp(&rank(right)))
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn missing_values_sort_first_and_lose_their_letter_in_arithmetic() {
        let [low, a, z] = [b'_', b'a', b'Z'].map(|letter| special(letter).unwrap());
        assert!([low, MISSING, a, z, f64::MIN, 0.0].is_sorted_by(|&left, &right| compare(left, right).is_lt()));
        assert_eq!(letter(a), Some(b'A'));
        assert_eq!(letter(black_box(a) + black_box(1.0)), None);
    }
}
