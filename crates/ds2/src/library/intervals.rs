//! Counting and stepping by calendar intervals, and moving between time zones.

use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;
use penstock_base::words::clipped;
use penstock_base::{Diagnostic, Result};

use super::Context;
use super::calendar::{self, DAY_SECONDS, civil, split, weekday_index};
use super::dates::to_timestamp;
use crate::missing::MISSING;
use crate::native::{Parse, Parsed, functions};
use crate::value::Value;

functions! {
    /// How many times an interval begins after `from`, up to and including `to`. With the method `continuous`, or `c`,
    /// how many whole intervals have passed since `from`.
    fn intck(interval: Parsed<Interval>, from: f64, to: f64, method: Option<Parsed<Method>>) -> f64 {
        let Some((first, last)) = interval.period(from).zip(interval.period(to)) else { return MISSING };
        let count = last - first;
        let overshot = match method.is_some_and(|method| method.is_continuous) {
            true if count > 0 && interval.same_place(from, count).is_some_and(|reached| reached > to) => 1,
            true if count < 0 && interval.same_place(from, count).is_some_and(|reached| reached < to) => -1,
            _ => 0,
        };
        (count - overshot) as f64
    }

    /// The date, time or datetime some intervals later. The alignment is the `beginning` of that interval, its
    /// `middle`, its `end`, or the `same` place in it, and may be cut to its first letter.
    fn intnx(interval: Parsed<Interval>, from: f64, count: f64, alignment: Option<Parsed<Place>>) -> f64 {
        let place = alignment.map_or(Place::Beginning, |place| *place);
        let moved = (count.abs() < 1e11).then(|| interval.step(from, count as i64, place)).flatten();
        moved.filter(|&moved| interval.period(moved).is_some()).unwrap_or(MISSING)
    }

    /// 1 if the text names an interval, else 0.
    fn inttest(interval: &str) -> bool {
        Interval::read(&interval.trim().to_ascii_lowercase()).is_some()
    }

    /// The name of the run's time zone.
    fn tzoneid(context: &Context) -> &'static str {
        context.time_zone.name()
    }

    /// The seconds by which a zone such as `Europe/Paris`, by default the run's, is ahead of UTC at a local datetime,
    /// by default now.
    fn tzoneoff(zone: Option<Parsed<Tz>>, datetime: Option<f64>, context: &Context) -> f64 {
        let zone = zone.map_or(context.time_zone, |zone| *zone);
        match datetime {
            Some(local) => local_offset(zone, local),
            None => universal_offset(zone, Value::Timestamp(context.now_micros).to_double()),
        }
    }

    /// A local SAS datetime as one in UTC.
    fn tzones2u(datetime: f64, zone: Option<Parsed<Tz>>, context: &Context) -> f64 {
        datetime - tzoneoff(zone, Some(datetime), context)
    }

    /// A SAS datetime in UTC as a local one.
    fn tzoneu2s(datetime: f64, zone: Option<Parsed<Tz>>, context: &Context) -> f64 {
        datetime + universal_offset(zone.map_or(context.time_zone, |zone| *zone), datetime)
    }
}

/// `name[multiple][.shift]`: a run of `length` units, which starts `offset` units after the epoch's.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    unit: Unit,
    length: i64,
    offset: i64,
    /// Whether a unit of days is applied to datetimes.
    is_datetime: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Unit {
    Second,
    Day,
    /// A bit for each day that is worked, from Sunday. A day off belongs to the working day before it.
    WorkingDay(u8),
    /// A month is cut into this many parts.
    PartOfMonth(i64),
}

impl Parse for Interval {
    fn parse(text: &str, _: &Context) -> Result<Self> {
        Self::read(&text.trim().to_ascii_lowercase()).ok_or_else(|| {
            Diagnostic::invalid(format!("`{}` is not an interval", clipped(text.trim())))
                .hint("use one such as `day`, `week`, `month`, `qtr`, `year`, `dtday` or `hour`, or `month3.2`")
        })
    }
}

impl Interval {
    fn read(text: &str) -> Option<Self> {
        let (is_datetime, text) = text.strip_prefix("dt").map_or((false, text), |rest| (true, rest));
        let (text, shift) = text.split_once('.').unwrap_or((text, ""));
        let (name, mut multiple) = text.split_at(text.find(|found: char| found.is_ascii_digit()).unwrap_or(text.len()));
        let month = Unit::PartOfMonth(1);
        // The unit, how many make the interval, and how many one step of its shift is.
        let (unit, length, step) = match name.strip_suffix('s').unwrap_or(name) {
            "second" | "sec" => (Unit::Second, 1, 1),
            "minute" | "min" => (Unit::Second, 60, 60),
            "hour" => (Unit::Second, 3600, 3600),
            "day" => (Unit::Day, 1, 1),
            "week" => (Unit::Day, 7, 1),
            "weekday" => {
                let days_off;
                (days_off, multiple) = multiple.split_once('w').unwrap_or(("17", multiple));
                let worked = days_off
                    .bytes()
                    .try_fold(0x7F, |worked, day| matches!(day, b'1'..=b'7').then(|| worked & !(1 << (day - b'1'))));
                (Unit::WorkingDay(worked.filter(|&worked| worked != 0)?), 1, 1)
            }
            "tenday" => (Unit::PartOfMonth(3), 1, 1),
            "semimonth" => (Unit::PartOfMonth(2), 1, 1),
            "month" | "mon" => (month, 1, 1),
            "qtr" | "quarter" => (month, 3, 1),
            "semiyear" => (month, 6, 1),
            "year" => (month, 12, 1),
            _ => return None,
        };
        let positive = |digits: &str| match digits {
            "" => Some(1),
            _ => digits.parse::<i64>().ok().filter(|number| (1..1_000_000).contains(number)),
        };
        // The week of 1 January 1960 began five days before it.
        let epoch = if (unit, length) == (Unit::Day, 7) { -5 } else { 0 };
        let (length, shift) = (length * positive(multiple)?, step * (positive(shift)? - 1));
        let is_datetime = is_datetime && unit != Unit::Second;
        (shift < length).then_some(Self { unit, length, offset: epoch + shift, is_datetime })
    }

    /// The number of the interval in which a value falls.
    fn period(&self, value: f64) -> Option<i64> {
        Some((self.unit.index(self.date_and_time(value).0)? - self.offset).div_euclid(self.length))
    }

    fn date_and_time(&self, value: f64) -> (f64, f64) {
        if self.is_datetime { split(value) } else { (value, 0.0) }
    }

    fn scaled(&self, date: f64) -> f64 {
        if self.is_datetime { date * DAY_SECONDS } else { date }
    }

    fn start(&self, period: i64) -> Option<f64> {
        Some(self.scaled(self.unit.start(period.checked_mul(self.length)?.checked_add(self.offset)?)?))
    }

    fn step(&self, from: f64, count: i64, place: Place) -> Option<f64> {
        let period = self.period(from)? + count;
        let end = || Some(self.start(period + 1)? - 1.0);
        match place {
            Place::Beginning => self.start(period),
            Place::Middle => Some(self.start(period)?.midpoint(end()?).floor()),
            Place::End => end(),
            Place::Same => self.same_place(from, count),
        }
    }

    /// As far into its unit as `from` is into its own, but never past that unit's end.
    fn same_place(&self, from: f64, count: i64) -> Option<f64> {
        let (date, time) = self.date_and_time(from);
        let index = self.unit.index(date)?;
        let target = index.checked_add(count.checked_mul(self.length)?)?;
        let moved = self.unit.start(target)? + (date.floor() - self.unit.start(index)?);
        let fraction = if self.unit == Unit::Second { date - date.floor() } else { time };
        Some(self.scaled(moved.min(self.unit.start(target + 1)? - 1.0)) + fraction)
    }
}

impl Unit {
    /// Which unit a value is in, counting from the one that holds 1 January 1960.
    fn index(self, value: f64) -> Option<i64> {
        let whole = value.floor() as i64;
        match self {
            Self::Second => (value.abs() < 1e15).then_some(whole),
            Self::Day => civil(value).map(|_| whole),
            Self::WorkingDay(worked) => civil(value).map(|_| {
                let this_week = (worked & u8::MAX >> (7 - weekday_index(value))).count_ones();
                (whole + 5).div_euclid(7) * i64::from(worked.count_ones()) + i64::from(this_week) - epoch_rank(worked)
            }),
            Self::PartOfMonth(parts) => civil(value).map(|day| {
                let months = i64::from(day.year() - 1960) * 12 + i64::from(day.month0());
                months * parts + (i64::from(day.day0()) / (30 / parts)).min(parts - 1)
            }),
        }
    }

    fn start(self, index: i64) -> Option<f64> {
        if index.unsigned_abs() > 1 << 52 {
            return None;
        }
        match self {
            Self::Second | Self::Day => Some(index as f64),
            Self::WorkingDay(worked) => {
                let (rank, per_week) = (index + epoch_rank(worked) - 1, i64::from(worked.count_ones()));
                let weekday = (0..7).filter(|day| worked >> day & 1 == 1).nth(rank.rem_euclid(per_week) as usize)?;
                Some((rank.div_euclid(per_week) * 7 + weekday - 5) as f64)
            }
            Self::PartOfMonth(parts) => {
                let (months, day) = (index.div_euclid(parts), index.rem_euclid(parts) * (30 / parts) + 1);
                let year = i32::try_from(1960 + months.div_euclid(12)).ok()?;
                NaiveDate::from_ymd_opt(year, months.rem_euclid(12) as u32 + 1, day as u32).map(calendar::number)
            }
        }
    }
}

/// The working days of the epoch's week, up to and including its Friday.
fn epoch_rank(worked: u8) -> i64 {
    (worked & 0x3F).count_ones().into()
}

#[derive(Clone, Copy)]
pub enum Place {
    Beginning,
    Middle,
    End,
    Same,
}

impl Parse for Place {
    fn parse(text: &str, _: &Context) -> Result<Self> {
        Ok(match text.trim().to_ascii_lowercase().as_str() {
            "" | "b" | "beg" | "begin" | "beginning" => Self::Beginning,
            "m" | "mid" | "middle" => Self::Middle,
            "e" | "end" | "ending" => Self::End,
            "s" | "same" | "sameday" => Self::Same,
            other => {
                return Err(Diagnostic::invalid(format!("`{}` is not an alignment", clipped(other)))
                    .hint("use `beginning`, `middle`, `end` or `same`"));
            }
        })
    }
}

pub struct Method {
    is_continuous: bool,
}

impl Parse for Method {
    fn parse(text: &str, _: &Context) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "c" | "cont" | "continuous" => Ok(Self { is_continuous: true }),
            "" | "d" | "disc" | "discrete" => Ok(Self { is_continuous: false }),
            other => Err(Diagnostic::invalid(format!("`{}` is not a way to count intervals", clipped(other)))
                .hint("use `discrete` or `continuous`")),
        }
    }
}

impl Parse for Tz {
    fn parse(text: &str, context: &Context) -> Result<Self> {
        let (name, zones) = (text.trim(), chrono_tz::TZ_VARIANTS.iter());
        let found = zones.clone().find(|zone| zone.name().eq_ignore_ascii_case(name)).copied();
        found.or(name.is_empty().then_some(context.time_zone)).ok_or_else(|| {
            Diagnostic::invalid(format!("there is no time zone `{}`", clipped(name)))
                .suggest(&clipped(name), zones.map(|zone| zone.name()))
        })
    }
}

/// The seconds by which a zone is ahead of UTC at a SAS datetime in UTC.
pub fn universal_offset(zone: Tz, datetime: f64) -> f64 {
    let moment = to_timestamp(Value::Double(datetime)).0.and_then(DateTime::from_timestamp_micros);
    moment.map_or(MISSING, |moment| zone.offset_from_utc_datetime(&moment.naive_utc()).fix().local_minus_utc().into())
}

/// A local time that happens twice or never takes the offset from before the clocks changed.
pub fn local_offset(zone: Tz, datetime: f64) -> f64 {
    let moment = to_timestamp(Value::Double(datetime)).0.and_then(DateTime::from_timestamp_micros);
    moment.map(|moment| moment.naive_utc()).map_or(MISSING, |local| {
        let before = || zone.offset_from_utc_datetime(&(local - TimeDelta::days(1)));
        zone.offset_from_local_datetime(&local).earliest().unwrap_or_else(before).fix().local_minus_utc().into()
    })
}
