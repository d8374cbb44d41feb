//! Reading text as other types. What cannot be read becomes null.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray};
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::{parse_interval_month_day_nano, string_to_datetime};
use arrow::datatypes::{
    DataType, Date32Type, Float64Type, Int64Type, IntervalMonthDayNanoType, TimeUnit, TimestampMicrosecondType,
};
use chrono::format::{Item, StrftimeItems};
use chrono::{NaiveDateTime, NaiveTime, TimeZone, Utc};
use penstock_base::ColumnType;

use super::{dates, text};
use crate::node::Computed;

/// Spaces around the value do not matter.
pub(crate) fn text_as(texts: &ArrayRef, to: &DataType, zone: &Arc<str>) -> Computed {
    match to {
        DataType::Int64 => Ok(read::<Int64Type>(texts, |text| {
            // Spreadsheets write whole numbers as 12.00.
            let whole = || text.split_once('.').filter(|(_, zeros)| zeros.bytes().all(|digit| digit == b'0'));
            text.parse().ok().or_else(|| whole()?.0.parse().ok())
        })),
        DataType::Float64 => Ok(read::<Float64Type>(texts, |text| fast_float2::parse(text).ok())),
        DataType::Decimal128(..) => cast(&text::map(texts, without_exponent), to),
        DataType::Duration(unit) => {
            let tick = i128::from(1_000_000_000 / dates::per_second(*unit));
            cast(&read::<Int64Type>(texts, |text| (nanoseconds(text)? / tick).try_into().ok()), to)
        }
        DataType::Interval(_) => {
            cast(&read::<IntervalMonthDayNanoType>(texts, |text| parse_interval_month_day_nano(text).ok()), to)
        }
        DataType::Timestamp(unit, wanted_zone) if *unit != TimeUnit::Nanosecond => {
            // A time without an offset is on the run's clock, and so is a result without a zone.
            let zone: Tz = zone.parse()?;
            let microseconds = read::<TimestampMicrosecondType>(texts, |text| {
                let with_seconds = (text.len() == 16 && text.as_bytes()[13] == b':').then(|| format!("{text}:00"));
                let text = with_seconds.as_deref().unwrap_or(text);
                let has_offset = text
                    .get(11..)
                    .is_some_and(|time| time.contains(|c: char| c.is_alphabetic() || c == '+' || c == '-'));
                Some(match (wanted_zone, has_offset) {
                    (None, false) => string_to_datetime(&Utc, text).ok()?.timestamp_micros(),
                    (None, true) => string_to_datetime(&zone, text).ok()?.naive_local().and_utc().timestamp_micros(),
                    (Some(_), _) => string_to_datetime(&zone, text).ok()?.timestamp_micros(),
                })
            });
            let microseconds = microseconds.as_primitive::<TimestampMicrosecondType>().clone();
            cast(&microseconds.with_timezone_opt(wanted_zone.clone()), to)
        }
        _ => cast(&text::part(texts, |text| text::range_of(text, text.trim_ascii())), to),
    }
}

fn read<T: ArrowPrimitiveType>(texts: &ArrayRef, read: impl Fn(&str) -> Option<T::Native>) -> ArrayRef {
    Arc::new(texts.as_string_view().iter().map(|text| read(text?.trim_ascii())).collect::<PrimitiveArray<T>>())
}

/// What Arrow reads as a decimal has no exponent, and it takes text without digits for zero.
fn without_exponent(text: &str, out: &mut String) {
    let text = text.trim_ascii();
    match text.parse::<f64>() {
        Ok(number) if text.contains(['e', 'E']) => out.push_str(&number.to_string()),
        Ok(_) => out.push_str(text),
        Err(_) => out.push('?'),
    }
}

/// `25:30:00`, `PT90S` as durations are shown, or `1 day 2 hours`.
fn nanoseconds(text: &str) -> Option<i128> {
    let (sign, size) = text.strip_prefix('-').map_or((1, text), |size| (-1, size));
    let whole = |digits: &str| digits.parse::<u64>().ok().map(i128::from);
    let seconds = |seconds: &str| {
        let (seconds, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
        Some(whole(seconds)? * 1_000_000_000 + whole(&format!("{fraction:0<9.9}"))?)
    };
    let minutes = |hours: &str, minutes: &str| Some((whole(hours)? * 60 + whole(minutes)?) * 60_000_000_000);
    let size = match size.split(':').collect::<Vec<_>>()[..] {
        ["P0D"] => 0,
        [shown] if shown.starts_with("PT") => seconds(shown[2..].strip_suffix('S')?)?,
        [hours, past] => minutes(hours, past)?,
        [hours, past, rest] => minutes(hours, past)? + seconds(rest)?,
        _ => {
            let span = parse_interval_month_day_nano(text).ok().filter(|span| span.months == 0)?;
            return Some(
                i128::from(span.days) * i128::from(dates::DAY_MICROSECONDS) * 1000 + i128::from(span.nanoseconds),
            );
        }
    };
    Some(sign * size)
}

/// Ways of writing a date or a timestamp, such as `%d/%m/%Y`.
pub(crate) struct Formats(Vec<Vec<Item<'static>>>);

impl Formats {
    /// `None` if one is not a format.
    pub fn new<'a>(formats: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let parse = |format: &str| StrftimeItems::new(format).parse_to_owned().ok().filter(|_| format.contains('%'));
        formats.into_iter().map(parse).collect::<Option<_>>().map(Self)
    }

    /// By the first format that fits.
    pub fn read(&self, texts: &ArrayRef, to: ColumnType, zone: &str) -> Computed {
        let zone: Tz = zone.parse()?;
        let parse = |text: &str| self.0.iter().find_map(|format| local_time(text, format, &zone));
        Ok(match to {
            ColumnType::Date => {
                read::<Date32Type>(texts, |text| Some(Date32Type::from_naive_date(parse(text)?.date())))
            }
            _ => read::<TimestampMicrosecondType>(texts, |text| Some(parse(text)?.and_utc().timestamp_micros())),
        })
    }
}

fn local_time(text: &str, format: &[Item], zone: &Tz) -> Option<NaiveDateTime> {
    let mut fields = penstock_base::dates::fields(text, format)?;
    if fields.offset().is_some() || fields.timestamp().is_some() {
        return Some(zone.from_utc_datetime(&fields.to_datetime().ok()?.naive_utc()).naive_local());
    }
    if fields.day().is_none() && fields.month().is_some() {
        fields.set_day(1).ok()?;
    }
    let time = match fields.hour_mod_12() {
        Some(_) => {
            fields.set_minute(fields.minute().unwrap_or(0).into()).ok()?;
            fields.to_naive_time().ok()?
        }
        None => NaiveTime::MIN,
    };
    Some(fields.to_naive_date().ok()?.and_time(time))
}
