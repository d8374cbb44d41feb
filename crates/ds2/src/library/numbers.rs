//! Arithmetic, rounding and bits. Anything that hardware may do differently goes through `libm`.

use std::f64::consts;

use penstock_base::{Diagnostic, Result};

use crate::missing::{MISSING, special};
use crate::native::{BigInt, Rest, functions};

/// How near an integer a number must be to count as one.
const FUZZ: f64 = 1e-12;
/// From here on every double is an integer.
const ALL_WHOLE: f64 = (1_u64 << 52) as f64;

macro_rules! with_plain_functions {
    ([$($(#[doc = $doc:literal])* $name:ident = $function:expr;)*] $($others:tt)*) => {
        functions! {
            $($others)*
            $($(#[doc = $doc])* fn $name(x: f64) -> f64 { if x.is_nan() { MISSING } else { $function(x) } })*
        }
    };
}

with_plain_functions! {
    [
        /// The number e raised to a power.
        exp = libm::exp;
        /// The natural logarithm.
        log = libm::log;
        /// The logarithm to base 10.
        log10 = libm::log10;
        /// The logarithm to base 2.
        log2 = libm::log2;
        /// The natural logarithm of 1 + x, exact even for tiny x.
        log1px = libm::log1p;
        /// The square root.
        sqrt = f64::sqrt;
        /// 1 / (1 + exp(-x)).
        logistic = |x: f64| 1.0 / (1.0 + libm::exp(-x));
        /// The sine of an angle in radians.
        sin = libm::sin;
        /// The cosine of an angle in radians.
        cos = libm::cos;
        /// The tangent of an angle in radians.
        tan = libm::tan;
        /// The cotangent of an angle in radians.
        cot = |x| 1.0 / libm::tan(x);
        /// The secant of an angle in radians.
        sec = |x| 1.0 / libm::cos(x);
        /// The cosecant of an angle in radians.
        csc = |x| 1.0 / libm::sin(x);
        /// The angle, in radians, that has this sine.
        arsin = libm::asin;
        /// The angle, in radians, that has this cosine.
        arcos = libm::acos;
        /// The angle, in radians, that has this tangent.
        atan = libm::atan;
        /// Another name for `atan`.
        artan = libm::atan;
        /// The hyperbolic sine.
        sinh = libm::sinh;
        /// The hyperbolic cosine.
        cosh = libm::cosh;
        /// The hyperbolic tangent.
        tanh = libm::tanh;
        /// The inverse hyperbolic sine.
        arsinh = libm::asinh;
        /// The inverse hyperbolic cosine.
        arcosh = libm::acosh;
        /// The inverse hyperbolic tangent.
        artanh = libm::atanh;
        /// An angle in radians, as degrees.
        degrees = f64::to_degrees;
        /// An angle in degrees, as radians.
        radians = f64::to_radians;
        /// The error function.
        erf = libm::erf;
        /// 1 - erf(x), exact even for large x.
        erfc = libm::erfc;
        /// The gamma function.
        gamma = libm::tgamma;
        /// The natural logarithm of the gamma function, for positive x.
        lgamma = |x| if x > 0.0 { libm::lgamma(x) } else { MISSING };
        /// -1, 0 or 1, as the number is negative, zero or positive.
        sign = |x| f64::from(i8::from(x > 0.0) - i8::from(x < 0.0));
        /// The integer part. A number within 1e-12 of an integer counts as that integer.
        int = |x| fuzz(x).trunc() + 0.0;
        /// The integer at or above a number. One within 1e-12 of an integer counts as that integer.
        ceil = |x| fuzz(x).ceil() + 0.0;
        /// The integer at or below a number. One within 1e-12 of an integer counts as that integer.
        floor = |x| fuzz(x).floor() + 0.0;
        /// The integer part, with no allowance for rounding error.
        intz = |x: f64| x.trunc() + 0.0;
        /// The integer at or above a number, with no allowance for rounding error.
        ceilz = |x: f64| x.ceil() + 0.0;
        /// The integer at or below a number, with no allowance for rounding error.
        floorz = |x: f64| x.floor() + 0.0;
    ]

    /// The number without its sign.
    fn abs(x: f64) -> f64 {
        if x.is_nan() { MISSING } else { x.abs() }
    }

    /// The same, exact for integers.
    #[names("abs")]
    fn abs_of_integer(x: BigInt) -> BigInt {
        BigInt(x.0.and_then(i64::checked_abs))
    }

    /// The nearest integer if it is within 1e-12, else the number itself.
    pub fn fuzz(x: f64) -> f64 {
        let nearest = x.round_ties_even() + 0.0;
        if (x - nearest).abs() < FUZZ { nearest } else { x + 0.0 }
    }

    /// The nearest multiple of `unit`, which is 1 by default. Halves go away from zero, and the result agrees with
    /// decimal arithmetic: `round(2.675, 0.01)` is 2.68.
    pub fn round(x: f64, unit: Option<f64>) -> f64 {
        round_decimally(x, unit.unwrap_or(1.0), false)
    }

    /// Like `round`, but halves go to the even multiple.
    fn rounde(x: f64, unit: Option<f64>) -> f64 {
        round_decimally(x, unit.unwrap_or(1.0), true)
    }

    /// The nearest multiple of `unit` in plain binary arithmetic. Halves go to the even multiple.
    fn roundz(x: f64, unit: Option<f64>) -> f64 {
        let unit = unit.unwrap_or(1.0);
        if unit > 0.0 { (x / unit).round_ties_even() * unit + 0.0 } else { MISSING }
    }

    /// The number as it would be if only its first 3 to 8 bytes were stored.
    fn trunc(x: f64, bytes: f64) -> f64 {
        match bytes as u32 {
            bytes @ 3..=8 if !x.is_nan() => f64::from_bits(x.to_bits() & u64::MAX << (64 - 8 * bytes)),
            _ => MISSING,
        }
    }

    /// The remainder, with the sign of the dividend. It is 0 when it is very near 0 or the divisor.
    #[names("mod")]
    fn remainder(dividend: f64, divisor: f64) -> f64 {
        let (whole_dividend, whole_divisor) = (dividend as i64, divisor as i64);
        if whole_dividend as f64 == dividend && whole_divisor as f64 == divisor && dividend.abs() < ALL_WHOLE {
            return whole_dividend.checked_rem(whole_divisor).map_or(MISSING, |rest| rest as f64);
        }
        let rest = modz(dividend, divisor);
        let near = (FUZZ * divisor.abs().min(1.0)).max(dividend.abs() * f64::EPSILON).min(divisor.abs() * 1e-6);
        let is_near = rest.abs() < near || divisor.abs() - rest.abs() < near;
        if is_near && (dividend.abs() * 2.0 > divisor.abs()) && rest.fract() != 0.0 { 0.0 } else { rest }
    }

    /// The same, exact for integers.
    #[names("mod")]
    fn remainder_of_integers(dividend: BigInt, divisor: BigInt) -> BigInt {
        BigInt(dividend.0.zip(divisor.0).and_then(|(dividend, divisor)| dividend.checked_rem(divisor)))
    }

    /// The remainder, with no allowance for rounding error, except that it is never nearly the divisor when the
    /// quotient comes out whole.
    fn modz(dividend: f64, divisor: f64) -> f64 {
        let (rest, quotient) = (libm::fmod(dividend, divisor), (dividend / divisor).abs());
        let was_rounded_up = quotient.fract() == 0.0 && quotient < 1e12 && rest.fract() != 0.0 && rest.abs() * 2.0 > divisor.abs();
        if was_rounded_up { 0.0 } else { rest + 0.0 }
    }

    /// The quotient. Dividing by zero is no error: it gives `.i` for a positive number, `.m` for a negative one, and
    /// `.` for zero. `.i` and `.m` act as infinities when they are passed in.
    fn divide(dividend: f64, divisor: f64) -> f64 {
        let code = |letter| special(letter).unwrap_or(MISSING);
        let decode = |x: f64| match crate::missing::letter(x) {
            Some(b'I') => f64::INFINITY,
            Some(b'M') => f64::NEG_INFINITY,
            _ => x + 0.0,
        };
        match decode(dividend) / decode(divisor) {
            _ if [dividend, divisor].map(crate::missing::letter).contains(&Some(b'_')) => code(b'_'),
            f64::INFINITY => code(b'I'),
            f64::NEG_INFINITY => code(b'M'),
            quotient => quotient + 0.0,
        }
    }

    /// A number raised to a power.
    #[names("power", "pow")]
    fn power(base: f64, exponent: f64) -> f64 {
        if base.is_nan() || exponent.is_nan() { MISSING } else { libm::pow(base, exponent) }
    }

    /// The angle, in radians, of the point (x, y).
    fn atan2(y: f64, x: f64) -> f64 {
        libm::atan2(y, x)
    }

    /// The greatest common divisor of integers.
    fn gcd(first: f64, second: f64, others: Rest<f64>) -> f64 {
        others.fold(common_divisor(first, second), common_divisor)
    }

    /// The least common multiple of integers.
    fn lcm(first: f64, second: f64, others: Rest<f64>) -> f64 {
        others.chain([second]).fold(first, |left, right| (left / common_divisor(left, right) * right).abs())
    }

    /// The factorial of an integer from 0 to 170.
    fn fact(n: f64) -> f64 {
        perm(n, None)
    }

    /// The natural logarithm of the factorial.
    fn lfact(n: f64) -> f64 {
        if is_count(n) { libm::lgamma(n + 1.0) } else { MISSING }
    }

    /// The number of ways to put `r` of `n` things in order, or all of them.
    fn perm(n: f64, r: Option<f64>) -> f64 {
        let r = r.unwrap_or(n);
        if !is_count(r) || !is_count(n - r) || r > 170.0 {
            return MISSING;
        }
        (1..=r as u8).map(|step| n - r + f64::from(step)).product()
    }

    /// The natural logarithm of `perm`.
    fn lperm(n: f64, r: Option<f64>) -> f64 {
        let r = r.unwrap_or(n);
        if is_count(r) { lfact(n) - lfact(n - r) } else { MISSING }
    }

    /// The number of ways to choose `r` of `n` things. More counts choose further groups from what is left.
    fn comb(n: f64, r: f64, more: Rest<f64>) -> f64 {
        more.fold((choose(n, r), n - r), |(ways, left), r| (ways * choose(left, r), left - r)).0
    }

    /// The natural logarithm of `comb`.
    fn lcomb(n: f64, r: f64) -> f64 {
        lfact(n) - lfact(r) - lfact(n - r)
    }

    /// A constant by name: `pi`, `e`, `euler`, `golden`, `exactint`, `big`, `small`, `maceps`, and the last three
    /// after `log` or `sqrt`. `base` is the base of a logarithm, or the number of bytes for `exactint`.
    fn constant(name: &str, base: Option<f64>) -> Result<f64> {
        let name = name.trim().to_ascii_lowercase();
        let limit = |name| match name {
            "big" => Some(f64::MAX),
            "small" => Some(f64::MIN_POSITIVE),
            "maceps" => Some(f64::EPSILON),
            _ => None,
        };
        let value = match name.as_str() {
            "pi" => Some(consts::PI),
            "e" => Some(consts::E),
            "euler" => Some(consts::EULER_GAMMA),
            "golden" => Some(consts::GOLDEN_RATIO),
            "exactint" => Some(libm::exp2(base.unwrap_or(8.0).clamp(2.0, 8.0).trunc() * 8.0 - 11.0)),
            _ => limit(&name).or_else(|| Some(limit(name.strip_prefix("sqrt")?)?.sqrt())).or_else(|| {
                Some(libm::log(limit(name.strip_prefix("log")?)?) / base.map_or(1.0, libm::log))
            }),
        };
        value.ok_or_else(|| Diagnostic::invalid(format!("there is no constant `{name}`")))
    }

    /// The bits that are set in both numbers. All the bit functions work on 32 bits without a sign.
    fn band(left: f64, right: f64) -> f64 {
        bitwise(left, right, |left, right| Some(left & right))
    }

    /// The bits that are set in either number.
    fn bor(left: f64, right: f64) -> f64 {
        bitwise(left, right, |left, right| Some(left | right))
    }

    /// The bits that are set in just one of the numbers.
    fn bxor(left: f64, right: f64) -> f64 {
        bitwise(left, right, |left, right| Some(left ^ right))
    }

    /// The number with every bit flipped.
    fn bnot(x: f64) -> f64 {
        bxor(x, u32::MAX.into())
    }

    /// The bits moved left by 0 to 31 places.
    fn blshift(x: f64, places: f64) -> f64 {
        bitwise(x, places, u32::checked_shl)
    }

    /// The bits moved right by 0 to 31 places.
    fn brshift(x: f64, places: f64) -> f64 {
        bitwise(x, places, u32::checked_shr)
    }
}

#[inline]
fn round_decimally(x: f64, unit: f64, halves_to_even: bool) -> f64 {
    if unit.is_nan() || unit <= 0.0 || x.is_nan() {
        return MISSING;
    }
    let units = x.abs() / unit;
    if units >= ALL_WHOLE {
        return x;
    }
    let below = units as i64;
    let (past_half, error) = (units - below as f64 - 0.5, (units * 4.0 * f64::EPSILON).clamp(FUZZ, 1e-3));
    let goes_up = if past_half.abs() <= error { !halves_to_even || below % 2 == 1 } else { past_half > 0.0 };
    let count = (below + i64::from(goes_up)) as f64;
    // Dividing one exact integer by another gives the double that the decimal literal would.
    let per_one = (1.0 / unit + 0.5) as i64 as f64;
    let rounded = if unit < 1.0 && 1.0 / per_one == unit { count / per_one } else { times_decimal(count, unit) };
    rounded.copysign(x) + 0.0
}

fn times_decimal(count: f64, unit: f64) -> f64 {
    let mut scales = std::iter::successors(Some(1.0), |scale| Some(scale * 10.0)).take(23);
    let scale = scales.find(|scale: &f64| (unit * scale).round() / scale == unit && count * unit * scale < ALL_WHOLE);
    scale.map_or(count * unit, |scale| count * (unit * scale).round() / scale)
}

pub fn is_count(n: f64) -> bool {
    n >= 0.0 && n.fract() == 0.0
}

fn choose(n: f64, r: f64) -> f64 {
    // More than this many steps always overflow.
    let steps = r.min(n - r).min(1100.0);
    if !is_count(r) || !is_count(n - r) {
        return MISSING;
    }
    (1..=steps as u16).map(f64::from).fold(1.0, |ways, step| {
        let shared = common_divisor(ways, step);
        ways / shared * ((n - steps + step) / (step / shared))
    })
}

fn common_divisor(left: f64, right: f64) -> f64 {
    let (mut left, mut right) = (left.abs(), right.abs());
    if !is_count(left) || !is_count(right) {
        return MISSING;
    }
    while right != 0.0 {
        (left, right) = (right, libm::fmod(left, right));
    }
    left
}

fn bitwise(left: f64, right: f64, operation: fn(u32, u32) -> Option<u32>) -> f64 {
    let bits = |x: f64| (f64::from(i32::MIN)..=u32::MAX.into()).contains(&x).then_some(x as i64 as u32);
    bits(left).zip(bits(right)).and_then(|(left, right)| operation(left, right)).map_or(MISSING, f64::from)
}
