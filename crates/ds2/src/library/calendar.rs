//! SAS's calendar: days since 1960, Gregorian but for 4000, 8000 and so on, which are not leap years.

use std::ops::RangeInclusive;

use chrono::{Datelike, NaiveDate};

use crate::missing::MISSING;
use crate::value::{EPOCH_DAYS, SECONDS_PER_DAY};

pub const DAY_SECONDS: f64 = SECONDS_PER_DAY as f64;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

const YEARS: RangeInclusive<i32> = 1582..=20_000;
/// Two-digit years fall in the hundred years that start here.
const YEAR_CUTOFF: i32 = 1926;

/// The SAS date of 1 March 4000, and the days in 4,000 of SAS's years.
const FIRST_SKIP: i64 = 745_154;
const SKIP_PERIOD: i64 = 1_460_969;

/// Days since 1970 of the day that has the same year, month and day as a SAS date.
pub fn to_epoch_days(date: i64) -> i64 {
    let skipped = if date < FIRST_SKIP { 0 } else { (date - FIRST_SKIP) / SKIP_PERIOD + 1 };
    date.saturating_add(skipped - EPOCH_DAYS)
}

/// The inverse of [`to_epoch_days`].
pub fn from_epoch_days(days: i64) -> i64 {
    let date = days.saturating_add(EPOCH_DAYS);
    if date <= FIRST_SKIP { date } else { date - ((date - FIRST_SKIP - 1) / (SKIP_PERIOD + 1) + 1) }
}

/// The day on which a SAS date falls, if it is within the years that SAS allows.
#[inline]
pub fn civil(date: f64) -> Option<NaiveDate> {
    let days = (date.abs() < 1e7).then(|| to_epoch_days(date.floor() as i64))?;
    NaiveDate::from_epoch_days(days as i32).filter(|day| YEARS.contains(&day.year()))
}

#[inline]
pub fn number(day: NaiveDate) -> f64 {
    from_epoch_days(day.to_epoch_days().into()) as f64
}

/// The SAS date of a day, or missing if there is no such day.
pub fn date_of(year: i32, month: u32, day: u32) -> f64 {
    let exists = YEARS.contains(&year) && (year % 4000, month, day) != (0, 2, 29);
    NaiveDate::from_ymd_opt(year, month, day).filter(|_| exists).map_or(MISSING, number)
}

pub fn full_year(year: i32) -> i32 {
    if (0..100).contains(&year) { YEAR_CUTOFF + (year - YEAR_CUTOFF).rem_euclid(100) } else { year }
}

/// From 0 for Sunday.
pub fn weekday_index(date: f64) -> usize {
    (date.floor() as i64).saturating_add(5).rem_euclid(7) as usize
}

/// The week of the year when weeks start on `first`, which is 0 for Sunday. Days before the first such are in week 0.
pub fn week_number(day: NaiveDate, first: usize) -> u32 {
    (day.ordinal0() + 7 - ((weekday_index(number(day)) + 7 - first) % 7) as u32) / 7
}

/// A datetime as a SAS date and the seconds since its midnight.
pub fn split(datetime: f64) -> (f64, f64) {
    let date = (datetime / DAY_SECONDS).floor();
    (date + 0.0, datetime - date * DAY_SECONDS)
}
