//! The characters that give a text file its shape, and the settings that name them.

use penstock_base::{Diagnostic, Result};
use serde::{Deserialize, Serialize};

/// The separators that are looked for, the likeliest first.
pub(super) const SEPARATORS: [u8; 4] = *b",;\t|";

/// Every character here is ASCII, so a field of valid UTF-8 text is valid too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Dialect {
    /// None in a file of one column.
    pub separator: Option<u8>,
    pub quote: Option<u8>,
    /// A line feed, before which any carriage returns are dropped, or a carriage return alone.
    pub newline: u8,
    /// Whether spaces around a field, outside any quotes, are padding.
    pub trim: bool,
}

/// The one character that a setting names.
pub(super) fn character(text: &str, setting: &str) -> Result<u8> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if !byte.is_ascii_alphanumeric() && !b"\r\n\0".contains(&byte) => Ok(byte),
        _ => Err(Diagnostic::invalid(format!("`{}` cannot be the {setting}", text.escape_debug()))
            .hint("give one ASCII character that is not a letter, a digit or a line end")
            .in_setting(setting)),
    }
}

pub(super) fn decimal_mark(text: &str) -> Result<u8> {
    match text.as_bytes() {
        &[mark @ (b'.' | b',')] => Ok(mark),
        _ => Err(Diagnostic::invalid(format!("the decimal mark is `{text}`, but must be `.` or `,`"))
            .in_setting("decimal_mark")),
    }
}

pub(super) fn bad_date_format(format: &str, setting: &str) -> Diagnostic {
    Diagnostic::invalid(format!("`{format}` is not a {}", setting.replace('_', " ")))
        .hint("write a date like `%d/%m/%Y`, and a timestamp like `%d/%m/%Y %H:%M:%S`")
        .in_setting(setting)
}
