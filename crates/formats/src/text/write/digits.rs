//! Numbers, dates and timestamps in their default spelling.

use std::ops::Range;

use super::cells::Cursor;

pub(super) const MICROS_IN_DAY: i64 = 86_400_000_000;
/// The days from 0001-01-01 to 9999-12-31, counted from 1970.
pub(super) const FOUR_DIGIT_YEARS: Range<i64> = -719_162..2_932_897;

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

#[inline(always)]
pub(super) fn integer(value: i64, out: &mut Cursor) {
    out.put(*b"-", usize::from(value < 0));
    match value.unsigned_abs() {
        small @ ..100_000_000 => unpadded(small, out),
        medium @ ..10_000_000_000_000_000 => {
            unpadded(medium / 100_000_000, out);
            out.put((eight_digits(medium % 100_000_000) | ZEROS).to_le_bytes(), 8);
        }
        large => out.put_slice(itoa::Buffer::new().format(large).as_bytes()),
    }
}

/// A number below 10^8.
#[inline(always)]
fn unpadded(value: u64, out: &mut Cursor) {
    let digits = eight_digits(value);
    let padding = (digits | 1 << 56).trailing_zeros() / 8;
    out.put(((digits | ZEROS) >> (8 * padding)).to_le_bytes(), 8 - padding as usize);
}

/// The shortest digits that read back as the same float. A whole value keeps its `.0`, and so its type.
#[inline(always)]
pub(super) fn float(value: f64, mark: u8, scratch: &mut zmij::Buffer, out: &mut Cursor) {
    // Amounts have few places. No two numbers of up to 15 digits are the same float, so digits that give it are its own.
    let scaled = (value.abs() * 1e4 + 0.5) as i64;
    if (scaled < 1_000_000_000_000) & (scaled as f64 / 1e4 == value.abs()) {
        out.put(*b"-", usize::from(value.is_sign_negative()));
        unpadded(scaled as u64 / 10_000, out);
        let places = FOUR_DIGITS[scaled as usize % 10_000];
        let text = (u64::from(places) | ZEROS) << 8 | u64::from(mark);
        return out.put(text.to_le_bytes(), 5 - (places | 1).leading_zeros() as usize / 8);
    }
    let start = out.at;
    out.put_slice(scratch.format(value).as_bytes());
    if mark != b'.' {
        out.buffer[start..out.at].iter_mut().filter(|byte| **byte == b'.').for_each(|byte| *byte = mark);
    }
}

/// `days` is within [`FOUR_DIGIT_YEARS`]. The calendar arithmetic is Neri and Schneider's, with years that begin in March.
#[inline(always)]
pub(super) fn date(days: i64, out: &mut Cursor) {
    let quarter_days = 4 * (days + 719_468) as u32 + 3;
    let (century, in_century) = (quarter_days / 146_097, (quarter_days % 146_097) | 3);
    let (year, in_year) = (100 * century + in_century / 1461, in_century % 1461 / 4);
    let scaled = 2141 * in_year + 197_913;
    let (month, day) = (scaled >> 16, (scaled & 0xffff) / 2141 + 1);
    let (year, month) = if month > 12 { (year + 1, month - 12) } else { (year, month) };
    let (year, month_and_day) = (FOUR_DIGITS[year as usize], u64::from(FOUR_DIGITS[(month * 100 + day) as usize]));
    out.put((u64::from(year) | (month_and_day & 0xffff) << 40 | u64::from_le_bytes(*b"0000-00-")).to_le_bytes(), 8);
    out.put(((month_and_day | ZEROS) >> 16).to_le_bytes(), 2);
}

#[inline(always)]
pub(super) fn timestamp(micros: i64, out: &mut Cursor) {
    date(micros.div_euclid(MICROS_IN_DAY), out);
    let in_day = micros.rem_euclid(MICROS_IN_DAY) as u64;
    let (seconds, fraction) = (in_day / 1_000_000, in_day % 1_000_000);
    let clock = seconds / 3600 * 10_000 + seconds / 60 % 60 * 100 + seconds % 60;
    let [_, _, h1, h2, m1, m2, s1, s2] = (eight_digits(clock) | ZEROS).to_le_bytes();
    out.put([b' ', h1, h2, b':', m1, m2, b':', s1, s2], 9);
    if fraction > 0 {
        out.put(*b".", 1);
        out.put(((eight_digits(fraction) | ZEROS) >> 16).to_le_bytes(), if fraction % 1000 == 0 { 3 } else { 6 });
    }
}

/// The digits of a number below 10^8 as bytes from 0 to 9, the first in the lowest.
#[inline(always)]
fn eight_digits(value: u64) -> u64 {
    let value = value as u32 as usize;
    u64::from(FOUR_DIGITS[value / 10_000]) | u64::from(FOUR_DIGITS[value % 10_000]) << 32
}

static FOUR_DIGITS: [u32; 10_000] = {
    let (mut table, mut number) = ([0; 10_000], 0);
    while number < 10_000 {
        table[number as usize] =
            (number / 1000) | (number / 100 % 10) << 8 | (number / 10 % 10) << 16 | (number % 10) << 24;
        number += 1;
    }
    table
};

#[cfg(test)]
mod tests {
    use super::*;

    fn written(write: impl FnOnce(&mut Cursor)) -> String {
        let mut out = Cursor { buffer: &mut [0; 64], at: 0 };
        write(&mut out);
        String::from_utf8(out.buffer[..out.at].to_vec()).unwrap()
    }

    #[test]
    fn integers_match_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        let edges = (0..19).flat_map(|power| [10i64.pow(power) - 1, 10i64.pow(power)]).chain([i64::MIN, i64::MAX]);
        for value in edges.chain((0..20_000).map(|_| random.i64(..) >> random.u32(..64))) {
            assert_eq!(written(|out| integer(value, out)), value.to_string());
        }
    }

    #[test]
    fn floats_match_zmij() {
        let mut random = fastrand::Rng::with_seed(11);
        let amounts = (0..20_000).map(|_| (random.i64(..) >> random.u32(10..64)) as f64 / 10f64.powi(random.i32(0..7)));
        for value in amounts.chain([0.0, -0.0, 1e-4, 1e-5, 99_999_999.999_9, 1e8, f64::MAX, f64::NAN, f64::INFINITY]) {
            let expected = zmij::Buffer::new().format(value).replace('.', ",");
            assert_eq!(written(|out| float(value, b',', &mut zmij::Buffer::new(), out)), expected);
        }
    }

    #[test]
    fn timestamps_match_chrono() {
        let mut random = fastrand::Rng::with_seed(2);
        let edges = [FOUR_DIGIT_YEARS.start, FOUR_DIGIT_YEARS.end - 1].into_iter().chain(10_900..11_400);
        let days: Vec<i64> = edges.chain((0..5000).map(|_| random.i64(FOUR_DIGIT_YEARS))).collect();
        for day in days {
            let unit = [1, 1000, 1_000_000][random.usize(..3)];
            let micros = day * MICROS_IN_DAY + random.i64(0..MICROS_IN_DAY) / unit * unit;
            let expected = chrono::DateTime::from_timestamp_micros(micros).unwrap().format("%Y-%m-%d %H:%M:%S%.f");
            assert_eq!(written(|out| timestamp(micros, out)), expected.to_string());
        }
    }
}
