//! Dates, times of day, timestamps and durations.

use chrono::format::{Fixed, Item, Numeric, StrftimeItems};
use chrono::{NaiveDate, Timelike};
use serde::{Deserialize, Serialize};

use super::numbers::{Number, digit_pairs, split_digits};

pub(in crate::text) const ISO: &str = "%Y-%m-%d";
const NANOS_IN_SECOND: i64 = 1_000_000_000;

/// A date, and perhaps a time of day.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::text) struct Moment {
    /// Since 1970.
    pub days: i32,
    /// Since midnight.
    pub nanos: Option<i64>,
    /// Seconds ahead of UTC.
    pub offset: Option<i32>,
}

impl Moment {
    /// Nanoseconds since 1970, in UTC if it has an offset.
    pub fn since_epoch(self) -> i128 {
        let seconds = i64::from(self.days) * 86_400 - i64::from(self.offset.unwrap_or(0));
        i128::from(seconds) * i128::from(NANOS_IN_SECOND) + i128::from(self.nanos.unwrap_or(0))
    }

    /// As [`Moment::since_epoch`], in microseconds, unless it is finer than those.
    #[inline]
    pub fn micros_since_epoch(self) -> Option<i64> {
        let (seconds, nanos) =
            (i64::from(self.days) * 86_400 - i64::from(self.offset.unwrap_or(0)), self.nanos.unwrap_or(0));
        (nanos % 1000 == 0).then_some(seconds * 1_000_000 + nanos / 1000)
    }
}

/// A format such as `%d/%m/%Y`. One that is a plain date is read here, and takes any usual time of day after it. The
/// others are left to chrono, which is several times slower.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(in crate::text) struct DateFormat {
    pub text: String,
    items: Vec<Item<'static>>,
    is_plain_date: bool,
    is_iso: bool,
}

impl DateFormat {
    /// None unless it gives a year.
    pub fn new(text: &str) -> Option<Self> {
        let items = StrftimeItems::new(text).parse_to_owned().ok()?;
        let is_year = |item: &Item| {
            use Numeric::{IsoYear, Timestamp, Year, YearMod100};
            matches!(
                item,
                Item::Numeric(Year | YearMod100 | IsoYear | Timestamp, _)
                    | Item::Fixed(Fixed::RFC2822 | Fixed::RFC3339)
            )
        };
        let is_plain_date = items.iter().all(|item| {
            matches!(
                item,
                Item::OwnedLiteral(_) | Item::OwnedSpace(_) | Item::Fixed(Fixed::ShortMonthName | Fixed::LongMonthName)
            ) || matches!(item, Item::Numeric(Numeric::Year | Numeric::YearMod100 | Numeric::Month | Numeric::Day, _))
        });
        items.iter().any(is_year).then(|| Self { text: text.to_owned(), items, is_plain_date, is_iso: text == ISO })
    }

    #[inline(always)]
    pub fn read(&self, text: &[u8]) -> Option<Moment> {
        if self.is_iso
            && let Some((date, rest)) = text.split_first_chunk()
            && let Some(days) = iso_date(date)
        {
            return if rest.is_empty() {
                Some(Moment { days, nanos: None, offset: None })
            } else {
                Self::with_time(days, rest)
            };
        }
        match self.is_plain_date {
            true => self.date(text).and_then(|(days, rest)| Self::with_time(days, rest)),
            false => self.read_with_chrono(text),
        }
    }

    fn with_time(days: i32, rest: &[u8]) -> Option<Moment> {
        match rest {
            [] => Some(Moment { days, nanos: None, offset: None }),
            [b' ' | b'T', time @ ..] | [b',', b' ', time @ ..] => {
                let (nanos, zone) = clock(time)?;
                Some(Moment {
                    days,
                    nanos: Some(nanos),
                    offset: if zone.is_empty() { None } else { Some(offset(zone)?) },
                })
            }
            _ => None,
        }
    }

    fn date<'a>(&self, mut text: &'a [u8]) -> Option<(i32, &'a [u8])> {
        let (mut year, mut month, mut day) = (0, 1, 1);
        for item in &self.items {
            match item {
                Item::Numeric(Numeric::Year, _) => year = take_number(&mut text, 4, 4)?,
                // From 1970 to 2069, as chrono has it.
                Item::Numeric(Numeric::YearMod100, _) => year = 1970 + (take_number(&mut text, 2, 2)? + 30) % 100,
                Item::Numeric(Numeric::Month, _) => month = take_number(&mut text, 1, 2)?,
                Item::Numeric(..) => day = take_number(&mut text, 1, 2)?,
                Item::OwnedLiteral(literal) | Item::OwnedSpace(literal) => {
                    text = text.strip_prefix(literal.as_bytes())?
                }
                _ => {
                    let (name, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
                    (month, text) =
                        (str::from_utf8(name).ok()?.parse::<chrono::Month>().ok()?.number_from_month(), rest);
                }
            }
        }
        Some((days(year, month, day)?, text))
    }

    #[inline(never)]
    fn read_with_chrono(&self, text: &[u8]) -> Option<Moment> {
        let parsed = penstock_base::dates::fields(str::from_utf8(text).ok()?, &self.items)?;
        if parsed.timestamp().is_none() && parsed.hour_mod_12().is_none() {
            return Some(Moment { days: parsed.to_naive_date().ok()?.to_epoch_days(), nanos: None, offset: None });
        }
        let local = parsed.to_naive_datetime_with_offset(parsed.offset().unwrap_or(0)).ok()?;
        let nanos = i64::from(local.num_seconds_from_midnight()) * NANOS_IN_SECOND + i64::from(local.nanosecond());
        Some(Moment { days: local.date().to_epoch_days(), nanos: Some(nanos), offset: parsed.offset() })
    }
}

impl TryFrom<String> for DateFormat {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::new(&text).ok_or(text)
    }
}

impl From<DateFormat> for String {
    fn from(format: DateFormat) -> Self {
        format.text
    }
}

#[inline(always)]
fn iso_date(text: &[u8; 10]) -> Option<i32> {
    let [y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = *text else { return None };
    let [century, year, month, day] = digit_pairs(u64::from_le_bytes([y1, y2, y3, y4, m1, m2, d1, d2]))?;
    days(100 * century + year, month, day)
}

/// Days since 1970, if there is such a date. Years are taken to begin in March, so that leap days come last.
#[inline(always)]
fn days(year: u32, month: u32, day: u32) -> Option<i32> {
    /// Each month's usual length, and the days from March to it.
    const MONTHS: [(u32, u32); 12] = [
        (31, 306),
        (28, 337),
        (31, 0),
        (30, 31),
        (31, 61),
        (30, 92),
        (31, 122),
        (31, 153),
        (30, 184),
        (31, 214),
        (30, 245),
        (31, 275),
    ];
    let &(length, days_before) = MONTHS.get(month.wrapping_sub(1) as usize)?;
    if day.wrapping_sub(1) >= length {
        return Some(NaiveDate::from_ymd_opt(year as i32, month, day)?.to_epoch_days());
    }
    let years = year + 400 - u32::from(month < 3);
    Some((365 * years + years / 4 - years / 100 + years / 400 + days_before + day) as i32 - 865_566)
}

/// Nanoseconds since midnight.
pub(in crate::text) fn time(text: &[u8]) -> Option<i64> {
    clock(text).filter(|(_, rest)| rest.is_empty()).map(|(nanos, _)| nanos)
}

/// `9:30`, `09:30:15.25` or `9:30 PM`, and what follows it.
fn clock(mut text: &[u8]) -> Option<(i64, &[u8])> {
    let mut hour = take_number(&mut text, 1, 2)?;
    let in_hour = take_minutes(&mut text)?;
    if let [half @ (b'A' | b'a' | b'P' | b'p'), b'M' | b'm', rest @ ..] = text.trim_ascii_start() {
        if !(1..=12).contains(&hour) {
            return None;
        }
        (hour, text) = (hour % 12 + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 }, rest);
    }
    (hour < 24).then_some((i64::from(hour) * 3600 * NANOS_IN_SECOND + in_hour, text))
}

/// `:30`, `:30:15` or `:30:15.25`, in nanoseconds.
fn take_minutes(text: &mut &[u8]) -> Option<i64> {
    let take_sixtieths = |text: &mut &[u8]| {
        *text = text.strip_prefix(b":")?;
        take_number(text, 2, 2).filter(|&number| number < 60)
    };
    let (mut seconds, mut nanos) = (take_sixtieths(text)? * 60, 0);
    if text.starts_with(b":") {
        seconds += take_sixtieths(text)?;
        if let [b'.' | b',', rest @ ..] = *text {
            *text = rest;
            nanos = take_number(text, 1, 9)? * 10u32.pow((9 + text.len() - rest.len()) as u32);
        }
    }
    Some(i64::from(seconds) * NANOS_IN_SECOND + i64::from(nanos))
}

/// `Z`, `UTC`, `+02`, `+0200` or `+02:00`, in seconds.
fn offset(text: &[u8]) -> Option<i32> {
    let (sign, mut text) = match text.trim_ascii_start() {
        b"Z" | b"UTC" | b"GMT" => return Some(0),
        [b'+', rest @ ..] => (1, rest),
        [b'-', rest @ ..] => (-1, rest),
        _ => return None,
    };
    let (hours, mut minutes) = (take_number(&mut text, 2, 2)?, 0);
    if !text.is_empty() {
        text = text.strip_prefix(b":").unwrap_or(text);
        minutes = take_number(&mut text, 2, 2)?;
    }
    (text.is_empty() && hours < 24 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60) as i32)
}

/// Microseconds from `36:30:15.25`, or from ISO 8601's `P1DT12H30M15.25S`.
pub(in crate::text) fn duration(text: &[u8]) -> Option<i64> {
    let (sign, mut text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let Some(parts) = text.strip_prefix(b"P").filter(|parts| !parts.is_empty()) else {
        let (hours, nanos) = (take_number(&mut text, 1, 9)?, take_minutes(&mut text)?);
        return (text.is_empty() && nanos % 1000 == 0)
            .then_some(sign * (i64::from(hours) * 3_600_000_000 + nanos / 1000));
    };
    let (mut micros, mut is_time) = (0i128, false);
    for part in parts.split_inclusive(u8::is_ascii_uppercase) {
        let (amount, seconds) = match part.split_last()? {
            (b'T', []) => {
                is_time = true;
                continue;
            }
            (b'D', amount) => (amount, 86_400),
            (b'H', amount) if is_time => (amount, 3600),
            (b'M', amount) if is_time => (amount, 60),
            (b'S', amount) if is_time => (amount, 1),
            _ => return None,
        };
        micros = micros.checked_add(Number::read(amount, b'.')?.scaled(6)?.checked_mul(seconds)?)?;
    }
    i64::try_from(micros).ok()?.checked_mul(sign)
}

#[inline]
fn take_number(text: &mut &[u8], least_digits: usize, most_digits: usize) -> Option<u32> {
    let (digits, _) = split_digits(&text[..text.len().min(most_digits)]);
    *text = &text[digits.len()..];
    (digits.len() >= least_digits).then(|| digits.iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_chrono_writes_is_read_back() {
        let mut random = fastrand::Rng::with_seed(5);
        for (date, time) in [
            (ISO, "T%H:%M:%S%.f"),
            ("%d/%m/%Y", " %-I:%M:%S%.6f %p"),
            ("%b %-d, %Y", ", %H:%M:%S%.9f"),
            ("%d%B%Y", " %T%.f"),
            ("%Y%m%d-%H%M%S%.f", ""),
        ] {
            let format = DateFormat::new(date).unwrap();
            for _ in 0..500 {
                let micros = random.i64(-60_000_000_000_000_000..250_000_000_000_000_000);
                let text =
                    chrono::DateTime::from_timestamp_micros(micros).unwrap().format(&[date, time].concat()).to_string();
                assert_eq!(format.read(text.as_bytes()).and_then(Moment::micros_since_epoch), Some(micros), "{text}");
            }
        }
    }

    #[test]
    fn zones_count_and_impossible_values_do_not_fit() {
        let read = |text: &str| DateFormat::new(ISO).unwrap().read(text.as_bytes()).map(Moment::since_epoch);
        assert_eq!(read("2024-03-01 01:30+01:30"), read("2024-3-1T00:00:00Z"));
        assert_eq!(read("1970-01-01 00:00:01 -0100"), Some(3_601_000_000_000));
        for text in ["2023-02-29", "2024-13-01", "2024-01-011", "2024-01-01 24:00", "2024-01-01 1:60", "24-01-01"] {
            assert_eq!(read(text), None, "{text}");
        }
        assert_eq!(
            [b"-P1DT1.5S", &b"25:00:01"[..], b"P1M"].map(duration),
            [Some(-86_401_500_000), Some(90_001_000_000), None]
        );
    }
}
