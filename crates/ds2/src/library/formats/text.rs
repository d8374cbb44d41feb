//! Formats for text.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Writer::{self, Bytes, Text};
use super::numbers::write_bits;
use crate::library::characters::{lower, trim_end, upper};
use crate::library::notation::{Entry, MAX_WIDTH, entries};

pub const FORMATS: &[Entry<Writer>] = entries! {
    /// The text, cut or padded on the right.
    "$" | "$char" | "$f" | "$ascii" [1, 0, MAX_WIDTH] => Text(|text, _, out| out.push_str(text));
    /// In capital letters.
    "$upcase" [1, 0, MAX_WIDTH] => Text(|text, _, out| out.extend(text.chars().map(upper)));
    /// In small letters.
    "$lowcase" [1, 0, MAX_WIDTH] => Text(|text, _, out| out.extend(text.chars().map(lower)));
    /// In double quotes, without trailing blanks. Text that does not fit is cut inside the quotes.
    "$quote" [2, 0, MAX_WIDTH] => Text(|text, size, out| {
        out.push('"');
        out.extend(trim_end(text).chars().take(size.width.checked_sub(2).unwrap_or(usize::MAX)));
        out.push('"');
    });
    /// Reversed, blanks included.
    "$reverj" [1, 0, MAX_WIDTH] => Text(|text, _, out| out.extend(text.chars().rev()));
    /// Reversed, and aligned to the left.
    "$revers" [1, 0, MAX_WIDTH] => Text(|text, _, out| out.extend(trim_end(text).chars().rev()));
    /// Each byte as two hexadecimal digits.
    "$hex" [1, 0, MAX_WIDTH] => Bytes(|bytes, _, out| write_hexadecimal(bytes, out));
    /// The bytes in Base64.
    "$base64x" [1, 0, MAX_WIDTH] => Bytes(|bytes, _, out| BASE64_STANDARD.encode_string(bytes, out));
    /// Each byte as three octal digits.
    "$octal" [1, 0, MAX_WIDTH] => Bytes(|bytes, _, out| write_bytes(bytes, 3, 3, out));
    /// Each byte as eight binary digits.
    "$binary" [1, 0, MAX_WIDTH] => Bytes(|bytes, _, out| write_bytes(bytes, 1, 8, out));
};

pub fn write_hexadecimal(bytes: &[u8], out: &mut String) {
    write_bytes(bytes, 4, 2, out);
}

fn write_bytes(bytes: &[u8], bits_per_digit: usize, digits: usize, out: &mut String) {
    for &byte in bytes {
        write_bits(byte.into(), bits_per_digit, digits, out);
    }
}
