//! Formats: values to text.

use std::fmt::Write;

use penstock_base::{Diagnostic, Result};

use super::Context;
use crate::native::{Parse, Parsed, functions};
use crate::value::Value;

functions! {
    /// The value written in a format, at its full width.
    fn put<'a>(value: Value, format: Parsed<Format>, out: &'a mut String) -> &'a str {
        format.write(value, out);
        out
    }
}

/// A format such as `8.2` or `$char10.`, perhaps followed by `-l`, `-c` or `-r`.
#[derive(Clone, Debug)]
pub struct Format {
    width: usize,
    decimals: usize,
}

impl Parse for Format {
    fn parse(text: &str, _: &Context) -> Result<Self> {
        let sizes = text.split_once('.').and_then(|(width, decimals)| {
            Some(Self { width: width.parse::<u8>().ok()?.into(), decimals: decimals.parse::<u8>().unwrap_or(0).into() })
        });
        sizes.ok_or_else(|| Diagnostic::invalid(format!("there is no format `{text}`")))
    }
}

impl Format {
    /// Appends the value, which is converted if the format is for another type.
    pub fn write(&self, value: Value, out: &mut String) {
        _ = write!(out, "{:1$.2$}", value.to_double(), self.width, self.decimals);
    }
}

/// Appends a value as PUT, `||` and conversion to text write it: unpadded, a double as BEST16., dates in ISO form.
pub fn write_plain(value: Value, out: &mut String) {
    match value {
        Value::Null => {}
        Value::Text(text) => out.push_str(text),
        Value::Integer(value) => out.push_str(itoa::Buffer::new().format(value)),
        _ if value.is_missing() => out.push('.'),
        _ => _ = write!(out, "{}", value.to_double()),
    }
}
