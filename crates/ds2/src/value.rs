//! A value of any type, for the functions that take one.

use penstock_base::sas_calendar::{from_epoch_days, from_epoch_time};

use crate::missing::MISSING;

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const SECONDS_PER_DAY: i64 = 86_400;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// No value, in any type but DOUBLE and text.
    Null,
    /// It may be a missing value.
    Double(f64),
    Integer(i64),
    /// `digits / 10^scale`.
    Decimal {
        digits: i128,
        scale: u8,
    },
    /// A null is empty text.
    Text(&'a str),
    Binary(&'a [u8]),
    /// Days since 1970.
    Date(i64),
    /// Microseconds since midnight.
    Time(i64),
    /// Microseconds since 1970.
    Timestamp(i64),
}

impl Value<'_> {
    /// The value in a numeric context. Dates and times become SAS's numbers, and text that is no number is missing,
    /// as is a day that SAS's calendar lacks.
    pub fn to_double(self) -> f64 {
        let seconds = |micros: i64| micros as f64 / MICROS_PER_SECOND as f64;
        match self {
            Self::Null | Self::Binary(_) => MISSING,
            Self::Double(value) => value,
            Self::Integer(value) => value as f64,
            Self::Decimal { digits, scale } => decimal_to_double(digits, scale),
            Self::Text(text) => text_to_double(text),
            Self::Date(days) => from_epoch_days(days).map_or(MISSING, |date| date as f64),
            Self::Time(micros) => seconds(micros),
            Self::Timestamp(micros) => from_epoch_time(micros, MICROS_PER_SECOND).map_or(MISSING, seconds),
        }
    }

    /// Whether it is null, a missing number or blank text.
    pub fn is_missing(self) -> bool {
        match self {
            Self::Null => true,
            Self::Double(value) => value.is_nan(),
            Self::Text(text) => text.bytes().all(|byte| byte == b' '),
            _ => false,
        }
    }
}

fn text_to_double(text: &str) -> f64 {
    fast_float2::parse::<f64, _>(text.trim_ascii()).ok().filter(|value| value.is_finite()).unwrap_or(MISSING)
}

/// The nearest double. One division gives it while both sides are exact.
fn decimal_to_double(digits: i128, scale: u8) -> f64 {
    if digits.unsigned_abs() < 1 << 53 && scale <= 22 {
        digits as f64 / 10_i128.pow(scale.into()) as f64
    } else {
        text_to_double(&format!("{digits}e-{scale}"))
    }
}
