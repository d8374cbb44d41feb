//! Informats that read dates, times and datetimes.

use super::Reader::{self, Number};
use crate::library::calendar::{DAY_SECONDS, MONTHS, WEEKDAYS, date_of, full_year};
use crate::library::dates::datejul;
use crate::library::notation::{Entry, entries};

pub const INFORMATS: &[Entry<Reader>] = entries! {
    /// `14MAR2013`, `14-mar-13`.
    "date" [7, 0, 32] => Number(|text| whole(text, Cursor::day_name_year));
    /// `14/03/2013`, with any separator or none.
    "ddmmyy" [6, 0, 32] => Number(|text| whole(text, |cursor| cursor.numeric_date(First::Day)));
    /// `03/14/2013`, with any separator or none.
    "mmddyy" [6, 0, 32] => Number(|text| whole(text, |cursor| cursor.numeric_date(First::Month)));
    /// `2013-03-14`, with any separator or none.
    "yymmdd" | "e8601da" | "is8601da" | "b8601da" [6, 0, 32] => Number(read_iso_date);
    /// `MAR2013`, as the first day of the month.
    "monyy" [5, 0, 32] => Number(|text| whole(text, Cursor::name_year));
    /// `201303` or `1303`, as the first day of the month.
    "yymmn" [4, 0, 6] => Number(|text| whole(text, Cursor::year_month));
    /// `2013Q1`, as the first day of the quarter.
    "yyq" [4, 0, 32] => Number(|text| whole(text, Cursor::year_quarter));
    /// The year and the day of the year: `2013073`.
    "julian" [5, 0, 32] => Number(|text| whole(text, Cursor::julian));
    /// `9:05`, `9:05:30.25`, `9:05 PM`. It may be negative or pass 24 hours.
    "time" [5, 0, 32] => Number(|text| whole(text, Cursor::duration));
    /// `09:05:30` or `090530`.
    "hhmmss" | "e8601tm" | "is8601tm" | "b8601tm" [1, 0, 20] => Number(read_iso_time);
    /// `09:05:30+02:00` or `090530Z`, as a time of day in UTC.
    "e8601tz" | "is8601tz" | "b8601tz" [5, 0, 20] => Number(|text| {
        whole(text, |cursor| Some((cursor.iso_time()? - cursor.zone()?).rem_euclid(DAY_SECONDS)))
    });
    /// Seconds, minutes and seconds, or hours, minutes and seconds, separated by colons.
    "stimer" [1, 0, 32] => Number(|text| {
        text.split(':').try_fold(0.0, |total, part| Some(total * 60.0 + super::numbers::read_standard(part)?))
    });
    /// `14MAR2013:09:05:30.25`, perhaps with `AM` or `PM`.
    "datetime" [13, 0, 40] => Number(|text| whole(text, |cursor| cursor.datetime(Cursor::day_name_year)));
    /// `2013-03-14T09:05:30` or `20130314T090530`, with any separator before the time.
    "e8601dt" | "is8601dt" | "b8601dt" | "ymddttm" [8, 0, 40] => Number(read_iso_datetime);
    /// The same with a zone, `Z` or `+02:00`, as a datetime in UTC.
    "e8601dz" | "is8601dz" | "b8601dz" [8, 0, 40] => Number(|text| {
        whole(text, |cursor| Some(cursor.datetime(Cursor::iso_date)? - cursor.zone()?))
    });
    /// `2013-03-14` or `20130314`, as the datetime of its midnight.
    "e8601dn" | "is8601dn" | "b8601dn" [8, 0, 10] => Number(|text| Some(read_iso_date(text)? * DAY_SECONDS));
    /// `03/14/2013 9:05 AM`.
    "mdyampm" [8, 0, 40] => Number(|text| {
        whole(text, |cursor| cursor.datetime(|cursor| cursor.numeric_date(First::Month)))
    });
    /// The date in any of the forms above, or `March 14, 2013`. Where it is unclear, the month is first.
    "anydtdte" [5, 0, 60] => Number(|text| any_datetime(text).map(|moment| (moment / DAY_SECONDS).floor()));
    /// The datetime in any of those forms.
    "anydtdtm" [1, 0, 60] => Number(|text| any_datetime(text).or_else(|| whole(text, Cursor::duration)));
    /// The time in any of those forms.
    "anydttme" [1, 0, 60] => Number(|text| {
        let time = whole(text, Cursor::duration).filter(|_| text.contains([':', 'm', 'M']));
        time.or_else(|| any_datetime(text).map(|moment| moment.rem_euclid(DAY_SECONDS)))
    });
};

pub fn read_iso_date(text: &str) -> Option<f64> {
    whole(text, Cursor::iso_date)
}

pub fn read_iso_time(text: &str) -> Option<f64> {
    whole(text, Cursor::iso_time)
}

pub fn read_iso_datetime(text: &str) -> Option<f64> {
    whole(text, |cursor| cursor.datetime(Cursor::iso_date).filter(|_| cursor.zone().is_some()))
}

type Rule<'a> = fn(&mut Cursor<'a>) -> Option<f64>;

fn whole<'a>(text: &'a str, rule: Rule<'a>) -> Option<f64> {
    let mut cursor = Cursor(text.as_bytes());
    rule(&mut cursor).filter(|value| cursor.0.is_empty() && !value.is_nan())
}

fn any_datetime(text: &str) -> Option<f64> {
    let rules: [Rule; 9] = [
        Cursor::day_name_year,
        |cursor| cursor.numeric_date(First::Month),
        |cursor| cursor.numeric_date(First::Day),
        Cursor::iso_date,
        Cursor::name_day_year,
        Cursor::name_year,
        Cursor::year_quarter,
        Cursor::julian,
        Cursor::year_month,
    ];
    let mut start = Cursor(text.as_bytes());
    // Hours, minutes and seconds would otherwise pass for a date.
    if start.digits() <= 2 && start.0.get(start.digits()) == Some(&b':') {
        return None;
    }
    if start.name(&WEEKDAYS).is_some() {
        start.skip_separators();
    }
    // Eight digits that start with a century are year first, though 20121011 could be read otherwise.
    let year_first =
        (start.digits() == 8 && matches!(start.0, [b'1', b'9', ..] | [b'2', b'0', ..])).then_some(rules[3]);
    year_first.into_iter().chain(rules).find_map(|rule| {
        let mut cursor = start;
        let moment = cursor.datetime(rule)? - cursor.zone()?;
        (cursor.0.is_empty() && !moment.is_nan()).then_some(moment)
    })
}

#[derive(Clone, Copy, PartialEq)]
enum First {
    Day,
    Month,
    Year,
}

/// The text that is still to be read.
#[derive(Clone, Copy)]
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn datetime(&mut self, date: Rule<'a>) -> Option<f64> {
        let midnight = date(self)? * DAY_SECONDS;
        if self.0.is_empty() {
            return Some(midnight);
        }
        if !self.eat(b"t") && !self.skip_separators() {
            return None;
        }
        self.iso_time().filter(|&seconds| seconds <= DAY_SECONDS).map(|seconds| midnight + seconds)
    }

    fn day_name_year(&mut self) -> Option<f64> {
        let day = self.number(2)?;
        self.skip_separators();
        let month = self.month()?;
        Some(date_of(self.year()?, month, day))
    }

    fn name_day_year(&mut self) -> Option<f64> {
        let (month, day) = (self.month()?, self.number(2)?);
        self.skip_separators().then(|| Some(date_of(self.year()?, month, day)))?
    }

    fn name_year(&mut self) -> Option<f64> {
        let month = self.month()?;
        Some(date_of(self.year()?, month, 1))
    }

    fn year_month(&mut self) -> Option<f64> {
        let year =
            if self.digits() == 4 && self.0.len() == 4 { full_year(self.number(2)? as i32) } else { self.year()? };
        _ = self.eat(b"m") || self.skip_separators();
        Some(date_of(year, self.number(2)?, 1))
    }

    fn year_quarter(&mut self) -> Option<f64> {
        let year = self.year()?;
        self.eat(b"q").then(|| Some(date_of(year, (self.number(1)? * 3).checked_sub(2)?, 1)))?
    }

    fn julian(&mut self) -> Option<f64> {
        matches!(self.digits(), 5 | 7).then(|| Some(datejul(self.number(7)?.into())))?
    }

    fn iso_date(&mut self) -> Option<f64> {
        self.numeric_date(First::Year)
    }

    fn numeric_date(&mut self, first: First) -> Option<f64> {
        let run = self.digits();
        let year_digits = if run > 6 || run <= 4 { 4 } else { 2 };
        let mut sizes = if first == First::Year { [year_digits, 2, 2] } else { [2, 2, year_digits] };
        if run == 5 || run == 7 {
            // A number loses its leading zero, as 3142013 has.
            sizes[0] -= 1;
        }
        let mut parts = [0; 3];
        for (index, size) in sizes.into_iter().enumerate() {
            if index > 0 && run <= 4 && !self.skip_separators() {
                return None;
            }
            parts[index] = self.number(size)?;
        }
        let [year, month, day] = match first {
            First::Day => [parts[2], parts[1], parts[0]],
            First::Month => [parts[2], parts[0], parts[1]],
            First::Year => parts,
        };
        Some(date_of(full_year(year as i32), month, day))
    }

    fn duration(&mut self) -> Option<f64> {
        let sign = if self.eat(b"-") { -1.0 } else { 1.0 };
        Some(sign * self.clock(9, false)?)
    }

    fn iso_time(&mut self) -> Option<f64> {
        match self.digits() {
            3 | 5 => self.clock(1, true),
            run => self.clock(2, run > 2),
        }
    }

    /// Hours, then minutes and seconds if they are there, then `AM` or `PM` if it is.
    fn clock(&mut self, hour_digits: usize, is_packed: bool) -> Option<f64> {
        let hours = self.number(hour_digits)?;
        let mut seconds = 0.0;
        for unit in [60.0, 1.0] {
            if !(if is_packed { self.digits() > 0 } else { self.eat(b":") || self.eat(b".") }) {
                break;
            }
            seconds += unit * f64::from(self.number(2).filter(|&sixtieths| sixtieths < 60)?);
            if unit == 1.0 && (self.eat(b".") || self.eat(b",") || is_packed) {
                let digits = self.take(self.digits());
                let (fraction, scale) = digits.iter().take(15).fold((0.0, 1.0), |(fraction, scale), digit| {
                    (fraction * 10.0 + f64::from(digit - b'0'), scale * 10.0)
                });
                seconds += fraction / scale;
            }
        }
        self.0 = self.0.trim_ascii_start();
        let hours = match (self.eat(b"am"), self.eat(b"pm")) {
            (false, false) => hours,
            (true, true) => return None,
            (_, true) if (13..24).contains(&hours) => hours,
            _ if hours > 12 => return None,
            (_, is_afternoon) => hours % 12 + 12 * u32::from(is_afternoon),
        };
        Some(f64::from(hours) * 3600.0 + seconds)
    }

    /// The seconds ahead of UTC, which are 0 if no zone is written.
    fn zone(&mut self) -> Option<f64> {
        let sign = if self.eat(b"-") { -1.0 } else { 1.0 };
        if sign > 0.0 && !self.eat(b"+") {
            self.eat(b"z");
            return Some(0.0);
        }
        Some(sign * self.iso_time()?)
    }

    fn year(&mut self) -> Option<i32> {
        (self.digits() >= 2).then(|| Some(full_year(self.number(4)? as i32)))?
    }

    fn month(&mut self) -> Option<u32> {
        let month = self.name(&MONTHS)?;
        self.skip_separators();
        Some(month as u32 + 1)
    }

    /// The index of a name that is written in full or as three letters.
    fn name(&mut self, names: &[&str]) -> Option<usize> {
        names.iter().position(|name| self.eat(name.as_bytes()) || self.eat(&name.as_bytes()[..3]))
    }

    fn number(&mut self, most_digits: usize) -> Option<u32> {
        let digits = self.take(self.digits().min(most_digits));
        (!digits.is_empty()).then(|| digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0')))
    }

    fn digits(&self) -> usize {
        self.0.iter().take_while(|byte| byte.is_ascii_digit()).count()
    }

    fn skip_separators(&mut self) -> bool {
        !self.take(self.0.iter().take_while(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric()).count()).is_empty()
    }

    fn eat(&mut self, word: &[u8]) -> bool {
        let is_next = self.0.get(..word.len()).is_some_and(|next| next.eq_ignore_ascii_case(word));
        self.take(if is_next { word.len() } else { 0 });
        is_next
    }

    fn take(&mut self, count: usize) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(count);
        taken
    }
}
