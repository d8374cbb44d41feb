//! Dates and times: SAS's numbers, and their conversion to and from DATE, TIME and TIMESTAMP.

use std::ops::RangeInclusive;

use chrono::{DateTime, Datelike, NaiveDate, Weekday};
use penstock_base::sas_calendar::to_epoch_days;
use penstock_base::{Diagnostic, Result};

use super::calendar::{self, DAY_SECONDS, civil, date_of, full_year, split};
use super::{Context, Informat};
use crate::missing::MISSING;
use crate::native::{Date, Time, Timestamp, functions};
use crate::runtime::convert::check_calendar;
use crate::value::{MICROS_PER_SECOND, SECONDS_PER_DAY, Value};

const DAY_MICROS: i64 = SECONDS_PER_DAY * MICROS_PER_SECOND;
/// The years 1 to 9999, in days since 1970.
const ANSI_DAYS: RangeInclusive<i64> = -719_162..=2_932_896;

functions! {
    /// The SAS datetime at which the run started, in its time zone. It is the same for every row.
    fn datetime(context: &Context) -> f64 {
        let now = DateTime::from_timestamp_micros(context.now_micros).unwrap_or_default();
        Value::Timestamp(now.with_timezone(&context.time_zone).naive_local().and_utc().timestamp_micros()).to_double()
    }

    /// The SAS date on which the run started.
    #[names("today", "date")]
    fn today(context: &Context) -> f64 {
        split(datetime(context)).0
    }

    /// The SAS time at which the run started.
    fn time(context: &Context) -> f64 {
        split(datetime(context)).1
    }

    /// The SAS date of a month, day and year, or missing if there is no such day.
    fn mdy(month: f64, day: f64, year: f64) -> f64 {
        if year.is_nan() { MISSING } else { date_of(full_year(year as i32), month as u32, day as u32) }
    }

    /// The SAS date of the first day of a quarter.
    fn yyq(year: f64, quarter: f64) -> f64 {
        mdy(quarter.trunc() * 3.0 - 2.0, 1.0, year)
    }

    /// The SAS time of an hour, minute and second. Any of them may pass its usual range.
    fn hms(hour: f64, minute: f64, second: f64) -> f64 {
        hour * 3600.0 + minute * 60.0 + second
    }

    /// The SAS datetime of a date, hour, minute and second.
    fn dhms(date: f64, hour: f64, minute: f64, second: f64) -> f64 {
        date * DAY_SECONDS + hms(hour, minute, second)
    }

    /// The SAS date of a datetime.
    fn datepart(datetime: f64) -> f64 {
        split(datetime).0
    }

    /// The SAS time of a datetime.
    fn timepart(datetime: f64) -> f64 {
        split(datetime).1
    }

    /// The year of a SAS date.
    fn year(date: f64) -> f64 {
        part(date, |day| day.year() as u32)
    }

    /// The quarter of a SAS date, from 1 to 4.
    fn qtr(date: f64) -> f64 {
        part(date, |day| day.quarter())
    }

    /// The month of a SAS date, from 1 to 12.
    fn month(date: f64) -> f64 {
        part(date, |day| day.month())
    }

    /// The day of the month of a SAS date.
    fn day(date: f64) -> f64 {
        part(date, |day| day.day())
    }

    /// The day of the week of a SAS date, from 1 for Sunday.
    fn weekday(date: f64) -> f64 {
        part(date, |_| calendar::weekday_index(date) as u32 + 1)
    }

    /// The week of the year of a SAS date, today by default. With `u`, the default, weeks start on Sunday, and with
    /// `w` on Monday; days before the first are in week 0. With `v` they are ISO weeks.
    fn week(date: Option<f64>, rule: Option<&str>, context: &Context) -> Result<f64> {
        let date = date.unwrap_or_else(|| today(context));
        match rule.map_or("u", str::trim) {
            "u" | "U" | "" => Ok(part(date, |day| calendar::week_number(day, 0))),
            "w" | "W" => Ok(part(date, |day| calendar::week_number(day, 1))),
            "v" | "V" => Ok(part(date, |day| day.iso_week().week())),
            other => Err(Diagnostic::invalid(format!("`{other}` is not a rule for weeks")).hint("use `u`, `v` or `w`")),
        }
    }

    /// The hour of a SAS time or datetime, from 0 to 23.
    fn hour(time: f64) -> f64 {
        (split(time).1 / 3600.0).floor()
    }

    /// The minute of a SAS time or datetime.
    fn minute(time: f64) -> f64 {
        (split(time).1 / 60.0).floor() % 60.0
    }

    /// The second of a SAS time or datetime, with its fraction.
    fn second(time: f64) -> f64 {
        split(time).1 % 60.0
    }

    /// The SAS date of a year and a day of the year, written `yyddd` or `yyyyddd`.
    pub fn datejul(julian: f64) -> f64 {
        let (year, day) = (full_year(julian as i32 / 1000), julian as i32 % 1000);
        let date = date_of(year, 1, 1) + f64::from(day - 1);
        if civil(date).is_some_and(|day| day.year() == year) { date } else { MISSING }
    }

    /// A SAS date as `yyddd`, or as `yyyyddd` if a two-digit year would be read as another.
    fn juldate(date: f64) -> f64 {
        let year = year(date) as i32;
        if full_year(year % 100) == year { juldate7(date) % 100_000.0 } else { juldate7(date) }
    }

    /// A SAS date as `yyyyddd`.
    fn juldate7(date: f64) -> f64 {
        part(date, |day| day.year() as u32 * 1000 + day.ordinal())
    }

    /// The SAS date of the n-th such weekday, from 1 for Sunday, in a month. An `n` of 5 means the last.
    fn nwkdom(n: f64, weekday: f64, month: f64, year: f64) -> f64 {
        let first = mdy(month, 1.0, year);
        if !(1.0..6.0).contains(&n) || !(1.0..8.0).contains(&weekday) {
            return MISSING;
        }
        let date = first + (weekday.trunc() + 7.0 - self::weekday(first)) % 7.0 + 7.0 * (n.trunc() - 1.0);
        if self::month(date) == month.trunc() { date } else { date - 7.0 }
    }

    /// The SAS date of a holiday of the United States or Canada, such as `easter`, `thanksgiving` or `christmas`.
    fn holiday(name: &str, year: f64) -> Result<f64> {
        let on = |month: u8, day: u8| mdy(month.into(), day.into(), year);
        let nth = |n: u8, day: Weekday, month: u8| nwkdom(n.into(), day.number_from_sunday().into(), month.into(), year);
        let observed = |date: f64, saturday: f64| match calendar::weekday_index(date) {
            0 => date + 1.0,
            6 => date + saturday,
            _ => date,
        };
        Ok(match name.trim().to_ascii_lowercase().as_str() {
            "boxing" => on(12, 26),
            "canada" => on(7, 1),
            "canadaobserved" => observed(on(7, 1), 0.0),
            "christmas" => on(12, 25),
            "columbus" | "thanksgivingcanada" => nth(2, Weekday::Mon, 10),
            "easter" => easter(year),
            "fathers" => nth(3, Weekday::Sun, 6),
            "halloween" => on(10, 31),
            "juneteenth" => on(6, 19),
            "labor" => nth(1, Weekday::Mon, 9),
            "memorial" => nth(5, Weekday::Mon, 5),
            "mlk" => nth(3, Weekday::Mon, 1),
            "mothers" => nth(2, Weekday::Sun, 5),
            "newyear" => on(1, 1),
            "thanksgiving" => nth(4, Weekday::Thu, 11),
            "usindependence" => on(7, 4),
            "uspresidents" => nth(3, Weekday::Mon, 2),
            "valentines" => on(2, 14),
            "veterans" => on(11, 11),
            "veteransusg" => observed(on(11, 11), -1.0),
            "veteransusps" => observed(on(11, 11), 0.0),
            "victoria" => on(5, 24) - (weekday(on(5, 24)) + 5.0) % 7.0,
            other => return Err(Diagnostic::invalid(format!("there is no holiday `{other}`"))),
        })
    }

    /// The days from one SAS date to another, on the basis `act/act`, `act/360`, `act/365` or `30/360`.
    fn datdif(start: f64, end: f64, basis: &str) -> Result<f64> {
        match basis.trim().to_ascii_lowercase().as_str() {
            "act/act" | "actual" | "act/360" | "act/365" => Ok(end.floor() - start.floor()),
            "30/360" | "360" => Ok(days_of_thirty(start, end)),
            other => Err(Diagnostic::invalid(format!("`{other}` is not a basis for counting days"))
                .hint("use `act/act`, `act/360`, `act/365` or `30/360`")),
        }
    }

    /// The years from one SAS date to another, on a basis of `datdif` or, by default, as an `age`.
    fn yrdif(start: f64, end: f64, basis: Option<&str>) -> Result<f64> {
        let basis = basis.unwrap_or("age").trim().to_ascii_lowercase();
        let between = |position: fn(NaiveDate) -> f64| {
            let days = civil(start).zip(civil(end));
            days.map_or(MISSING, |(start, end)| f64::from(end.year() - start.year()) + (position(end) - position(start)))
        };
        Ok(match basis.as_str() {
            "age" => between(|day| f64::from(day.ordinal() - u32::from(day.leap_year() && day.ordinal() > 59)) / 365.0),
            "act/act" | "actual" => between(|day| f64::from(day.ordinal0()) / if day.leap_year() { 366.0 } else { 365.0 }),
            "act/365" => datdif(start, end, &basis)? / 365.0,
            _ => datdif(start, end, &basis)? / 360.0,
        })
    }

    /// A DATE, TIME or TIMESTAMP as a SAS date, time or datetime. Any other value becomes a DOUBLE.
    fn to_double(value: Value) -> Result<f64> {
        check_calendar(value).map(|()| value.to_double())
    }

    /// A SAS date, a TIMESTAMP or ISO text as a DATE.
    fn to_date(value: Value) -> Date {
        Date(match value {
            Value::Date(days) => Some(days),
            Value::Timestamp(micros) => Some(micros.div_euclid(DAY_MICROS)),
            Value::Text(text) if let Some(date) = Informat::ISO_DATE.read_number(text) => {
                whole(date).map(to_epoch_days)
            }
            _ => whole(value.to_double().floor()).map(to_epoch_days),
        }.filter(|days| ANSI_DAYS.contains(days)))
    }

    /// A SAS time, a TIMESTAMP or ISO text as a TIME.
    fn to_time(value: Value) -> Time {
        Time(match value {
            Value::Timestamp(micros) => Some(micros.rem_euclid(DAY_MICROS)),
            Value::Text(text) if let Some(seconds) = Informat::ISO_TIME.read_number(text) => micros(seconds),
            _ => micros(value.to_double()),
        })
    }

    /// A SAS datetime, a DATE or ISO text as a TIMESTAMP.
    pub fn to_timestamp(value: Value) -> Timestamp {
        let (days, seconds) = match value {
            Value::Timestamp(micros) => return Timestamp(Some(micros)),
            Value::Date(days) => (Some(days), 0.0),
            Value::Text(text) if let Some(moment) = Informat::ISO_DATETIME.read_number(text) => {
                (whole(split(moment).0).map(to_epoch_days), split(moment).1)
            }
            _ => (to_date(Value::Double(split(value.to_double()).0)).0, split(value.to_double()).1),
        };
        intts(Timestamp(days.and_then(|days| days.checked_mul(DAY_MICROS))), seconds)
    }

    /// A DATE some days later.
    fn intdt(date: Date, days: f64) -> Date {
        Date(date.0.zip(whole(days)).map(|(date, days)| date.saturating_add(days)).filter(|sum| ANSI_DAYS.contains(sum)))
    }

    /// A TIMESTAMP some seconds later.
    fn intts(timestamp: Timestamp, seconds: f64) -> Timestamp {
        let sum = timestamp.0.zip(micros(seconds)).map(|(timestamp, micros)| timestamp.saturating_add(micros));
        Timestamp(sum.filter(|sum| ANSI_DAYS.contains(&sum.div_euclid(DAY_MICROS))))
    }
}

#[inline]
fn part(date: f64, of: impl Fn(NaiveDate) -> u32) -> f64 {
    civil(date).map_or(MISSING, |day| of(day).into())
}

fn whole(number: f64) -> Option<i64> {
    (number.abs() < 9e18).then_some(number as i64)
}

fn micros(seconds: f64) -> Option<i64> {
    whole((seconds * MICROS_PER_SECOND as f64).round())
}

/// Counts as if every month had 30 days, by the rule for United States bonds.
fn days_of_thirty(start: f64, end: f64) -> f64 {
    let Some((start, end)) = civil(start).zip(civil(end)) else { return MISSING };
    let ends_february = |day: NaiveDate| day.month() == 2 && day.day() == u32::from(day.num_days_in_month());
    let first = if ends_february(start) { 30 } else { start.day().min(30) };
    let is_capped = end.day() == 31 && first == 30 || ends_february(start) && ends_february(end);
    let count = |day: NaiveDate, of_month: u32| f64::from(day.year() * 360) + f64::from(day.month() * 30 + of_month);
    count(end, if is_capped { 30 } else { end.day() }) - count(start, first)
}

/// The Sunday after the paschal full moon, by Gauss's rule.
fn easter(year: f64) -> f64 {
    let equinox = mdy(3.0, 21.0, year);
    let year = self::year(equinox) as i32;
    let (cycle, century) = (year % 19, year / 100);
    let age = (19 * cycle + 15 + century - century / 4 - (8 * century + 13) / 25) % 30;
    let full_moon = equinox + f64::from(age - i32::from(age == 29 || age == 28 && cycle > 10));
    full_moon + 8.0 - weekday(full_moon)
}
