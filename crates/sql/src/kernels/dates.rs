//! Calendars and time zones.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, DurationMicrosecondType, Int64Type, IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
};
use chrono::{DateTime, NaiveDateTime, Offset, TimeDelta, TimeZone};

use crate::node::Computed;

/// The days since 1970 of the years 1 to 9999.
pub(crate) const DAYS: RangeInclusive<i64> = -719_162..=2_932_896;
pub(crate) const DAY_MICROSECONDS: i64 = DAY_SECONDS * 1_000_000;
const DAY_SECONDS: i64 = 86_400;

/// The year, month and day, without branches or tables, by the method of Neri and Schneider (2023). It is right for over
/// a million years either way.
#[inline]
pub(crate) fn calendar(days: i32) -> [i32; 3] {
    /// Periods of 400 years that are added, so that all numbers are positive.
    const ERAS: u32 = 3670;
    let quarter_days = (days as u32).wrapping_add(719_468 + 146_097 * ERAS).wrapping_mul(4) | 3;
    let (century, in_century) = (quarter_days / 146_097, (quarter_days % 146_097) | 3);
    let (year, since_march) = (100 * century + in_century / 1461, in_century % 1461 / 4);
    let month_and_day = 2141 * since_march + 197_913;
    let next_year = u32::from(since_march >= 306);
    let month = (month_and_day >> 16) - 12 * next_year;
    [(year + next_year) as i32 - 400 * ERAS as i32, month as i32, ((month_and_day & 0xffff) / 2141 + 1) as i32]
}

/// The first day of a month, where the months count from January of the year 0.
#[inline]
pub(crate) fn start_of_month(months: i64) -> i64 {
    let (year, since_march) = ((months - 2).div_euclid(12), (months - 2).rem_euclid(12));
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    year * 365 + leap_days + (153 * since_march + 2) / 5 - 719_468
}

/// A date's month as [`start_of_month`] counts them.
#[inline]
pub(crate) fn month_of(days: i32) -> i64 {
    let [year, month, _] = calendar(days);
    i64::from(year) * 12 + i64::from(month) - 1
}

/// The same day so many months later, or the last of that month.
#[inline]
pub(crate) fn add_months(days: i32, months: i64) -> i64 {
    let month = month_of(days) + months;
    (start_of_month(month) + i64::from(calendar(days)[2]) - 1).min(start_of_month(month + 1) - 1)
}

/// What clocks in `zone` show at these moments.
pub(crate) fn local_times(moments: &ArrayRef, zone: &str) -> Computed {
    let zone: Tz = zone.parse()?;
    let local = DataType::Timestamp(unit(moments), None);
    shifted(moments, &local, |utc| zone.offset_from_utc_datetime(&utc).fix().local_minus_utc())
}

/// The moments at which clocks in the zone of `to` show these times. A time that comes twice is the first, and one
/// that is skipped is read by the clock from before the change.
pub(crate) fn moments(local_times: &ArrayRef, to: &DataType) -> Computed {
    let DataType::Timestamp(_, Some(zone)) = to else { return cast(local_times, to) };
    let zone: Tz = zone.parse()?;
    shifted(local_times, to, |local| {
        let before = || zone.offset_from_utc_datetime(&local.checked_sub_signed(TimeDelta::days(1)).unwrap_or(local));
        -zone.offset_from_local_datetime(&local).earliest().unwrap_or_else(before).fix().local_minus_utc()
    })
}

fn shifted(timestamps: &ArrayRef, to: &DataType, seconds: impl Fn(NaiveDateTime) -> i32) -> Computed {
    let per_second = per_second(unit(timestamps));
    let ticks = cast(timestamps, &DataType::Int64)?;
    let shifted = ticks.as_primitive::<Int64Type>().unary_opt::<_, Int64Type>(|ticks| {
        let time = DateTime::from_timestamp(ticks.div_euclid(per_second), 0)?.naive_utc();
        ticks.checked_add(i64::from(seconds(time)) * per_second)
    });
    cast(&shifted, to)
}

/// The date or the time of day of timestamps without a zone.
pub(crate) fn part_of_timestamps(timestamps: &ArrayRef, to: &DataType) -> Computed {
    let per_second = per_second(unit(timestamps));
    let ticks = cast(timestamps, &DataType::Int64)?;
    let (ticks, per_day) = (ticks.as_primitive::<Int64Type>(), per_second * DAY_SECONDS);
    if *to == DataType::Date32 {
        return Ok(Arc::new(ticks.unary_opt::<_, Date32Type>(|ticks| ticks.div_euclid(per_day).try_into().ok())));
    }
    let nanoseconds = ticks.unary::<_, Int64Type>(|ticks| ticks.rem_euclid(per_day) * (1_000_000_000 / per_second));
    cast(&cast(&nanoseconds, &DataType::Time64(TimeUnit::Nanosecond))?, to)
}

/// Null for an interval with months, which have no one length.
pub(crate) fn durations(intervals: &ArrayRef) -> Computed {
    let intervals = cast(intervals, &DataType::Interval(IntervalUnit::MonthDayNano))?;
    Ok(Arc::new(intervals.as_primitive::<IntervalMonthDayNanoType>().unary_opt::<_, DurationMicrosecondType>(|span| {
        let days = i64::from(span.days).checked_mul(DAY_MICROSECONDS).filter(|_| span.months == 0)?;
        days.checked_add(span.nanoseconds / 1000)
    })))
}

fn unit(timestamps: &ArrayRef) -> TimeUnit {
    if let DataType::Timestamp(unit, _) = timestamps.data_type() { *unit } else { TimeUnit::Microsecond }
}

pub(crate) fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

#[cfg(test)]
mod tests {
    use chrono::Datelike;

    use super::*;

    #[test]
    fn the_calendar_agrees_with_chrono() {
        for days in (-50_000..50_000).chain((-90_000_000..90_000_000).step_by(9973)) {
            let date = Date32Type::to_naive_date_opt(days).unwrap();
            assert_eq!(calendar(days), [date.year(), date.month() as i32, date.day() as i32]);
            let later = date.checked_add_months(chrono::Months::new(13)).unwrap();
            assert_eq!(add_months(days, 13), i64::from(Date32Type::from_naive_date(later)));
        }
    }
}
