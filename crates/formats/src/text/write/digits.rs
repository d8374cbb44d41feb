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
        small @ ..100_000_000 => {
            let digits = eight_digits(small);
            let padding = (digits | 1 << 56).trailing_zeros() / 8;
            out.put(((digits | ZEROS) >> (8 * padding)).to_le_bytes(), 8 - padding as usize);
        }
        large => out.put_slice(itoa::Buffer::new().format(large).as_bytes()),
    }
}

/// The shortest digits that read back as the same float. A whole value keeps its `.0`, and so its type.
#[inline(always)]
pub(super) fn float(value: f64, mark: u8, scratch: &mut zmij::Buffer, out: &mut Cursor) {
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
    let digits = (eight_digits(u64::from(year * 10_000 + month * 100 + day)) | ZEROS).to_le_bytes();
    let [y1, y2, y3, y4, m1, m2, d1, d2] = digits;
    out.put([y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2], 10);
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

/// The digits of a number below 10^8 as bytes from 0 to 9, the first in the lowest. It is halved three times, with the
/// divisions of all lanes done by one multiplication.
#[inline(always)]
fn eight_digits(value: u64) -> u64 {
    let fours = (value / 10_000) | ((value % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let twos = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | ((twos - 10 * tens) << 8)
}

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
