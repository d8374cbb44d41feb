//! Informats that read a number.

use super::Reader::{self, Number, Scaled, Standard};
use crate::library::notation::{Entry, entries};

pub const INFORMATS: &[Entry<Reader>] = entries! {
    /// Digits with an optional sign, point and exponent. Also written `w.d` with no name.
    "best" | "f" | "e" | "d" | "" [1, 0, 32] => Standard;
    /// The same with a decimal comma.
    "numx" [1, 0, 32] => Scaled(|text| read_cleaned(text.chars().map(swap_marks)), ',');
    /// The same with the sign at the end.
    "trailsgn" [1, 0, 32] => Scaled(|text| match text.strip_suffix('-') {
        Some(digits) => read_standard(digits.trim_end()).map(|number| -number),
        None => read_standard(text.trim_end_matches('+').trim_end()),
    }, '.');
    /// Skips commas, blanks, `%` and currency signs. A number in parentheses is negative.
    "comma" | "dollar" | "euro" | "yen" [1, 0, 32] => Scaled(|text| read_decorated(text.chars()), '.');
    /// Like `comma`, with the roles of point and comma swapped.
    "commax" | "dollarx" | "eurox" [1, 0, 32] => Scaled(|text| read_decorated(text.chars().map(swap_marks)), ',');
    /// Like `comma`, and divides by 100 if there is a `%`.
    "percent" [1, 0, 32] => Scaled(|text| {
        read_decorated(text.chars()).map(|number| if text.contains('%') { number / 100.0 } else { number })
    }, '.');
    /// Hexadecimal digits. Sixteen of them are the bits of a double.
    "hex" [1, 0, 16] => Number(|text| {
        u64::from_str_radix(text, 16).ok().map(|bits| if text.len() == 16 { f64::from_bits(bits) } else { bits as f64 })
    });
    /// Octal digits.
    "octal" [1, 0, 24] => Scaled(|text| u128::from_str_radix(text, 8).ok().map(|number| number as f64), '.');
    /// Binary digits.
    "binary" [1, 0, 64] => Scaled(|text| u128::from_str_radix(text, 2).ok().map(|number| number as f64), '.');
};

/// Up to 15 digits and nothing else, which a double holds exactly.
#[inline]
pub fn read_short_integer(text: &str) -> Option<f64> {
    if !(1..=15).contains(&text.len()) {
        return None;
    }
    let (whole, are_digits) = text.bytes().fold((0_i64, true), |(whole, are_digits), byte| {
        (whole * 10 + i64::from(byte & 15), are_digits & byte.is_ascii_digit())
    });
    are_digits.then_some(whole as f64)
}

pub fn read_standard(text: &str) -> Option<f64> {
    let parse = |text: &str| fast_float2::parse::<f64, _>(text).ok().filter(|number| number.is_finite());
    parse(text).or_else(|| text.contains(['d', 'D']).then(|| parse(&text.replace(['d', 'D'], "e")))?).map(|x| x + 0.0)
}

fn swap_marks(character: char) -> char {
    match character {
        ',' => '.',
        '.' => ',',
        _ => character,
    }
}

fn read_decorated(text: impl Iterator<Item = char>) -> Option<f64> {
    let mut kept = text.filter(|found| !matches!(found, ',' | ' ' | '$' | '%' | ')' | '€' | '£' | '¥')).peekable();
    let is_negative = kept.next_if(|&first| first == '(' || first == '-').is_some();
    kept.next_if_eq(&'E');
    let mut previous = ' ';
    // A dash inside a number is decoration, unless it is the sign of an exponent.
    let digits =
        kept.filter(|&found| matches!(std::mem::replace(&mut previous, found), ' ' | 'e' | 'E') || found != '-');
    read_cleaned(digits).map(|number| if is_negative { 0.0 - number.abs() } else { number })
}

fn read_cleaned(text: impl Iterator<Item = char>) -> Option<f64> {
    let (mut buffer, mut length) = ([0; 64], 0);
    for character in text {
        *buffer.get_mut(length)? = u8::try_from(character).ok()?;
        length += 1;
    }
    read_standard(str::from_utf8(&buffer[..length]).ok()?)
}
