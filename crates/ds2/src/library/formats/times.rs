//! Formats for times and datetimes.

use chrono::NaiveDate;

use super::Writer::{self, Number};
use super::dates::write_layout;
use super::numbers::write_fixed;
use super::{Digits, Size, ZEROS, insert_copies, push_padded};
use crate::library::calendar::{self, DAY_SECONDS};
use crate::library::notation::{Entry, entries};

pub const FORMATS: &[Entry<Writer>] = entries! {
    /// `9:05:30.25`. It may be negative or pass 24 hours. Decimals, seconds and minutes are dropped to fit.
    "time" [2, 8, 20] => Number(|seconds, size, out| write_duration(seconds, 2, size, out));
    /// The time of day of a time or datetime: `09:05:30`.
    "tod" [2, 8, 20] => Number(write_time_of_day);
    /// `9:05:30 AM`.
    "timeampm" [2, 11, 20] => Number(write_time_with_half);
    /// `9:06`, rounded to the minute, or with decimals of a minute.
    "hhmm" [2, 5, 20] => Number(|seconds, size, out| write_duration(seconds / 60.0, 1, size, out));
    /// Minutes and seconds: `545:30`.
    "mmss" [2, 5, 20] => Number(|seconds, size, out| write_duration(seconds, 1, size, out));
    /// Hours, with decimals of an hour and no sign.
    "hour" [2, 2, 20] => Number(|seconds, size, out| write_fixed(Digits::of_double(seconds.abs() / 3600.0), size, out));
    /// `09:05:30`, for a time from 0 to 24 hours.
    "e8601tm" | "is8601tm" [8, 8, 15] => Number(write_iso_time);
    /// `090530`, with any decimals straight after.
    "b8601tm" [6, 8, 15] => Number(|seconds, size, out| without_marks(write_iso_time, seconds, size, 2, out));
    /// `09:05:30+00:00`, or with `Z` where that does not fit.
    "e8601tz" | "is8601tz" [9, 14, 20] => Number(|seconds, size, out| in_utc(write_iso_time, seconds, size, 8, out));
    /// `14MAR13:09:05:30`. The year has four digits from width 19, plus the decimals.
    "datetime" [7, 16, 40] => Number(write_datetime);
    /// `14MAR13:09:05:30 AM`.
    "dateampm" [7, 19, 40] => Number(write_datetime_with_half);
    /// `3/14/2013 9:05 AM`.
    "mdyampm" [8, 19, 40] => Number(write_american_datetime);
    /// `2013-03-14T09:05:30`.
    "e8601dt" | "is8601dt" [16, 19, 26] => Number(write_iso_datetime);
    /// `20130314T090530`, with any decimals straight after.
    "b8601dt" [15, 19, 26] => Number(|moment, size, out| without_marks(write_iso_datetime, moment, size, 4, out));
    /// `2013-03-14T09:05:30+00:00`, or with `Z` where that does not fit.
    "e8601dz" | "is8601dz" [20, 26, 35] => Number(|moment, size, out| in_utc(write_iso_datetime, moment, size, 19, out));
    /// `20130314T090530+0000`, or with `Z` where that does not fit.
    "b8601dz" [16, 26, 35] => Number(|moment, size, out| {
        without_marks(|moment, size, out| in_utc(write_iso_datetime, moment, size, 19, out), moment, size, 5, out);
    });
};

type Write = fn(f64, Size, &mut String);

/// Decimals past these are zeros, since no double holds them for a time of day.
const MOST_DECIMALS: usize = 12;

/// A time rounded to some decimals.
#[derive(Clone, Copy)]
struct Clock {
    whole: u64,
    fraction: u64,
    decimals: usize,
}

impl Clock {
    fn new(seconds: f64, decimals: usize) -> Self {
        let scale = 10_u64.pow(decimals.min(MOST_DECIMALS) as u32);
        // Whether it reaches the next second is decided at the whole time's precision, as SAS's results show.
        let is_carried = (seconds + 0.5 / scale as f64).floor() > seconds.floor();
        let ticks = if is_carried { scale } else { (seconds.fract() * scale as f64 + 0.5) as u64 };
        Self { whole: (seconds as u64).saturating_add(ticks / scale), fraction: ticks % scale, decimals }
    }

    fn cut_to(self, decimals: usize) -> Self {
        let dropped = self.decimals.min(MOST_DECIMALS).saturating_sub(decimals);
        Self { fraction: self.fraction / 10_u64.pow(dropped as u32), decimals: self.decimals.min(decimals), ..self }
    }

    /// Rounding never moves a datetime to the next day.
    fn within_day(seconds: f64, decimals: usize) -> Self {
        let (clock, last) = (Self::new(seconds, decimals), DAY_SECONDS as u64 - 1);
        let nines = 10_u64.pow(decimals.min(MOST_DECIMALS) as u32) - 1;
        if clock.whole > last { Self { whole: last, fraction: nines, decimals } } else { clock }
    }

    /// On a twelve-hour clock, with the half of the day.
    fn with_half(self) -> (Self, &'static str) {
        let half = if (self.whole / 43_200).is_multiple_of(2) { " AM" } else { " PM" };
        (Self { whole: (self.whole + 39_600) % 43_200 + 3600, ..self }, half)
    }

    /// Writes the leading number and `colons` sixtieths, and drops from the right whatever does not fit in `width`.
    fn write(self, colons: u32, leading_digits: usize, width: usize, out: &mut String) {
        let end = out.len() + width;
        push_padded(out, self.whole / 60_u64.pow(colons), leading_digits);
        for place in (0..colons).rev() {
            if out.len() + 3 > end {
                return;
            }
            out.push(':');
            push_padded(out, self.whole / 60_u64.pow(place) % 60, 2);
        }
        if self.decimals > 0 && out.len() + 1 + self.decimals <= end {
            out.push('.');
            push_padded(out, self.fraction, self.decimals.min(MOST_DECIMALS));
            insert_copies(out, out.len(), ZEROS, self.decimals.saturating_sub(MOST_DECIMALS));
        }
    }
}

fn write_duration(value: f64, colons: u32, size: Size, out: &mut String) {
    if value.abs() >= 1e18 {
        return;
    }
    out.extend((value < 0.0).then_some('-'));
    let width = size.width - usize::from(value < 0.0);
    let fitting = (1..=size.decimals).rev().map(|decimals| Clock::new(value.abs(), decimals)).find(|clock| {
        let leading_digits = (clock.whole / 60_u64.pow(colons)).max(1).ilog10() + 1;
        (leading_digits + 3 * colons + 1) as usize + clock.decimals <= width
    });
    fitting.unwrap_or_else(|| Clock::new(value.abs(), 0)).write(colons, 1, width, out);
}

fn write_iso_time(seconds: f64, size: Size, out: &mut String) {
    if (0.0..=DAY_SECONDS).contains(&seconds) {
        let start = out.len();
        write_duration(seconds, 2, size, out);
        if out.len() - start < size.width && out[start..].find(':') == Some(1) {
            out.insert(start, '0');
        }
    }
}

fn write_time_of_day(moment: f64, size: Size, out: &mut String) {
    let clock = Clock::new(moment.rem_euclid(DAY_SECONDS), size.decimals.min(size.width.saturating_sub(9)));
    Clock { whole: clock.whole % DAY_SECONDS as u64, ..clock }.write(2, 2, size.width, out);
}

fn write_time_with_half(moment: f64, size: Size, out: &mut String) {
    let decimals = size.decimals.min(size.width.saturating_sub(12));
    let (clock, half) = Clock::new(moment.rem_euclid(DAY_SECONDS), decimals).with_half();
    if size.width < 5 {
        return out.push_str(half.trim_start());
    }
    clock.write(2, 1, size.width - 3 - usize::from(clock.whole < 36_000), out);
    out.push_str(half);
}

fn day_and_clock(moment: f64, decimals: usize) -> Option<(NaiveDate, Clock)> {
    let (date, seconds) = calendar::split(moment);
    Some((calendar::civil(date)?, Clock::within_day(seconds, decimals)))
}

fn write_datetime(moment: f64, size: Size, out: &mut String) {
    write_day_and_clock(moment, size, false, out);
}

fn write_datetime_with_half(moment: f64, size: Size, out: &mut String) {
    let has_half = size.width >= 13;
    write_day_and_clock(moment, Size { width: size.width - if has_half { 3 } else { 0 }, ..size }, has_half, out);
}

fn write_day_and_clock(moment: f64, Size { width, decimals }: Size, has_half: bool, out: &mut String) {
    let Some((day, clock)) = day_and_clock(moment, decimals.min(width.saturating_sub(16))) else { return };
    let end = out.len() + width;
    write_layout(day, if width == 9 || width >= 19 + decimals { "dBY" } else { "dBy" }, None, out);
    if width >= 10 && out.len() < end {
        // SAS rounds as if the point took no column, and then cuts off the decimal that does not fit.
        let (clock, has_bare_point) = (clock.cut_to(width.saturating_sub(17)), width == 17 && decimals > 0);
        let (clock, half) = if has_half { clock.with_half() } else { (clock, "") };
        out.push(':');
        clock.write(2, 2, end - out.len(), out);
        out.extend(has_bare_point.then_some('.'));
        out.push_str(half);
    }
}

fn write_american_datetime(moment: f64, size: Size, out: &mut String) {
    let Some((day, clock)) = day_and_clock(moment, 0) else { return };
    write_layout(day, if matches!(size.width, 10..=16 | 19..) { "n/D/Y" } else { "n/D/y" }, Some('/'), out);
    if size.width >= 17 {
        let (clock, half) = clock.with_half();
        out.push(' ');
        clock.write(2, 1, 5, out);
        out.push_str(half);
    }
}

fn write_iso_datetime(moment: f64, size: Size, out: &mut String) {
    if let Some((day, clock)) = day_and_clock(moment, size.decimals.min(size.width.saturating_sub(20))) {
        write_layout(day, "Y-m-dT", None, out);
        clock.write(2, 2, size.width - 11, out);
    }
}

/// Adds the zone to what takes `least` columns without decimals.
fn in_utc(write: Write, value: f64, size: Size, least: usize, out: &mut String) {
    let (start, zone) = (out.len(), if size.width >= least + 6 { "+00:00" } else { "Z" });
    write(value, Size { width: size.width - zone.len(), ..size }, out);
    if out.len() > start {
        out.push_str(zone);
    }
}

/// ISO's basic form: the extended one, less its point and its `marks` dashes and colons.
fn without_marks(write: Write, value: f64, size: Size, marks: usize, out: &mut String) {
    let start = out.len();
    write(value, Size { width: size.width + marks + usize::from(size.decimals > 0), ..size }, out);
    while let Some(at) = out[start..].find(['-', ':', '.']) {
        out.remove(start + at);
    }
}
