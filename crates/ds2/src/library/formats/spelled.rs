//! Formats that write a number as words, numerals or a fraction.

use std::fmt::Write;

use super::Writer::{self, Number, Words};
use super::{Size, write_best};
use crate::library::notation::{Entry, MAX_WIDTH, entries};

pub const FORMATS: &[Entry<Writer>] = entries! {
    /// The integer part in Roman numerals.
    "roman" [2, 6, 32] => Words(write_roman);
    /// In English: `two and ten hundredths`. Words that do not fit end in `*`.
    "words" [5, 10, MAX_WIDTH] => Words(|number, size, out| write_words(number, size, false, out));
    /// In English, with the fraction in figures: `two and 50/100`.
    "wordf" [5, 10, MAX_WIDTH] => Words(|number, size, out| write_words(number, size, true, out));
    /// A fraction in lowest terms: `2/3`, `1+1/4`.
    "fract" [4, 10, 32] => Number(write_fraction);
};

fn write_roman(number: f64, _: Size, out: &mut String) {
    const NUMERALS: [&str; 13] = ["M", "CM", "D", "CD", "C", "XC", "L", "XL", "X", "IX", "V", "IV", "I"];
    let mut rest = usize::from(number as u16);
    for (numeral, value) in NUMERALS.into_iter().zip([1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1]) {
        out.extend(std::iter::repeat_n(numeral, rest / value));
        rest %= value;
    }
}

fn write_words(number: f64, size: Size, has_figures: bool, out: &mut String) {
    let start = out.len();
    let hundredths = (number.abs() * 100.0 + 1e-6) as u64;
    if number.abs() >= 1e15 {
        out.push_str("large_number");
    } else {
        out.push_str(if number < 0.0 { "minus " } else { "" });
        spell(hundredths / 100, out);
        if has_figures {
            _ = write!(out, " and {:02}/100", hundredths % 100);
        } else if !hundredths.is_multiple_of(100) {
            out.push_str(" and ");
            spell(hundredths % 100, out);
            out.push_str(if hundredths % 100 == 1 { " hundredth" } else { " hundredths" });
        }
    }
    if out.len() - start > size.width {
        out.truncate(start + size.width - 1);
        out.push('*');
    }
}

fn spell(number: u64, out: &mut String) {
    const UNITS: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen \
                         fifteen sixteen seventeen eighteen nineteen";
    const TENS: [&str; 8] = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"];
    const SCALES: [(u32, &str); 5] =
        [(12, " trillion"), (9, " billion"), (6, " million"), (3, " thousand"), (2, " hundred")];
    let scale = SCALES.into_iter().map(|(power, name)| (10_u64.pow(power), name)).find(|(scale, _)| number >= *scale);
    let (rest, joint) = if let Some((scale, name)) = scale {
        spell(number / scale, out);
        out.push_str(name);
        (number % scale, ' ')
    } else if number >= 20 {
        out.push_str(TENS[number as usize / 10 - 2]);
        (number % 10, '-')
    } else {
        return out.extend(UNITS.split(' ').nth(number as usize));
    };
    if rest > 0 {
        out.push(joint);
        spell(rest, out);
    }
}

/// Takes the last convergent of the continued fraction that fits.
fn write_fraction(number: f64, size: Size, out: &mut String) {
    let (whole, fraction) = (number.abs().trunc(), number.abs().fract());
    let front = match (number < 0.0, whole > 0.0) {
        (true, true) => format!("-{whole}-"),
        (true, false) => "-".to_owned(),
        (false, true) => format!("{whole}+"),
        (false, false) => String::new(),
    };
    let (mut rest, mut before, mut last, mut best) = (fraction, (1.0, 0.0), (0.0, 1.0), None);
    while (last.0 / last.1 - fraction).abs() > 1e-9 {
        let term = (1.0 / rest + 1e-9).floor();
        (rest, before, last) = (1.0 / rest - term, last, (term * last.0 + before.0, term * last.1 + before.1));
        let text = format!("{front}{}/{}", last.0, last.1);
        if text.len() > size.width {
            break;
        }
        best = Some(text).filter(|_| last.1 > 1.0);
    }
    match best {
        Some(text) => out.push_str(&text),
        None => write_best(number, size.width, out),
    }
}
