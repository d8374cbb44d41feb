//! IBM's hexadecimal floats: a sign, a power of 16 that is 64 too high, and a fraction of 56 bits.

/// The plain missing value. The special ones have their letter in place of the full stop.
pub const MISSING: u64 = (b'.' as u64) << 56;
const FRACTION: u64 = (1 << 56) - 1;
const SIGN: u64 = 1 << 63;

/// NaN for any missing value.
pub fn to_float(bits: u64) -> f64 {
    if bits & FRACTION == 0 && matches!((bits >> 56) as u8, b'.' | b'_' | b'A'..=b'Z') {
        return f64::NAN;
    }
    let power_of_two = 4 * ((bits >> 56 & 0x7f) as i64 - 64) - 56;
    let scale = f64::from_bits(bits & SIGN | ((power_of_two + 1023) as u64) << 52);
    (bits & FRACTION) as f64 * scale
}

/// Exact, or `None` for a number that is not between about 5e-79 and 7e75 in size.
pub fn from_float(number: f64) -> Option<u64> {
    if number == 0.0 {
        return Some(0);
    }
    let bits = number.to_bits();
    let power_of_two = (bits >> 52 & 0x7ff) as i64 - 1023;
    let exponent = u64::try_from(power_of_two.div_euclid(4) + 65).ok().filter(|exponent| *exponent < 128)?;
    Some(bits & SIGN | exponent << 56 | (bits & ((1 << 52) - 1) | 1 << 52) << power_of_two.rem_euclid(4))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_survive_exactly_or_are_refused() {
        assert_eq!([1.0, -118.625].map(from_float), [0x4110 << 48, 0xC276_A000 << 32].map(Some));
        assert_eq!([1e76, 1e-80, f64::INFINITY, f64::NAN].map(from_float), [None; 4]);
        assert!(to_float(MISSING).is_nan());
        let mut rng = fastrand::Rng::with_seed(1);
        for number in (0..1000).map(|_| (rng.f64() - 0.5) * 10f64.powi(rng.i32(-70..75))) {
            assert_eq!(from_float(number).map(to_float), Some(number));
        }
    }
}
