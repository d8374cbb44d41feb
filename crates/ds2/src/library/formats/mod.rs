//! Formats: values to text.

mod dates;
mod digits;
mod numbers;
mod spelled;
mod text;
mod times;

use std::fmt::Write;

use chrono::{DateTime, NaiveDate, Timelike};
use penstock_base::{Diagnostic, Result};

use self::digits::Digits;
use super::Context;
use super::characters::{offset, push_blanks, trim};
use super::notation::{Alignment, Entry, Notation};
use crate::missing;
use crate::native::{Parse, Parsed, functions};
use crate::value::{MICROS_PER_SECOND, Value};

functions! {
    /// The value written in a format, at its full width. `putn` and `putc` take the format as text.
    #[names("put", "putn", "putc")]
    fn put<'a>(value: Value, format: Parsed<Format>, out: &'a mut String) -> &'a str {
        format.write(value, out);
        out
    }

    /// The same, with a width and decimals that replace the format's own.
    #[names("putn", "putc")]
    fn put_sized<'a>(
        value: Value, format: &str, width: f64, decimals: Option<f64>, context: &Context, out: &'a mut String,
    ) -> Result<&'a str> {
        Format::new(Notation::read(format)?.resized(width, decimals), context)?.write(value, out);
        Ok(out)
    }
}

/// A format such as `8.2` or `$char10.`, perhaps followed by `-l`, `-c` or `-r`.
#[derive(Clone, Debug)]
pub struct Format {
    writer: Writer,
    size: Size,
    alignment: Option<Alignment>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Size {
    /// 0 for as wide as the text.
    width: usize,
    decimals: usize,
}

/// Appends a value that is not missing, without padding. A number that comes out too wide, or not at all, is shown as
/// asterisks, and text is cut.
#[derive(Clone, Copy, Debug)]
pub(super) enum Writer {
    Exact(fn(Digits, Size, &mut String)),
    Number(fn(f64, Size, &mut String)),
    /// The same, but aligned to the left.
    Words(fn(f64, Size, &mut String)),
    Date(dates::Layouts),
    Bytes(fn(&[u8], Size, &mut String)),
    Text(fn(&str, Size, &mut String)),
}

pub(super) fn entries() -> impl Iterator<Item = &'static Entry<Writer>> {
    [numbers::FORMATS, spelled::FORMATS, dates::FORMATS, times::FORMATS, text::FORMATS].into_iter().flatten()
}

impl Parse for Format {
    fn parse(text: &str, context: &Context) -> Result<Self> {
        Self::new(Notation::read(text)?, context)
    }
}

impl Format {
    fn new(notation: Notation, _: &Context) -> Result<Self> {
        let name = notation.name.as_str();
        let named = entries().find(|entry| entry.names.contains(&name)).copied();
        let Some(entry) = named.or_else(|| dates::with_separator(name)) else {
            let known = entries().flat_map(|entry| entry.names).copied();
            return Err(Diagnostic::invalid(format!("there is no format `{name}.`")).suggest(name, known));
        };
        let size = Size { width: entry.width(&notation)?, decimals: notation.decimals };
        Ok(Self { writer: entry.action, size, alignment: notation.alignment })
    }

    /// Whether it is for text, as `$10.` is.
    pub fn is_text(&self) -> bool {
        matches!(self.writer, Writer::Text(_) | Writer::Bytes(_))
    }

    /// The characters that it writes, unless that depends on the value.
    pub fn width(&self) -> Option<usize> {
        Some(self.size.width).filter(|&width| width > 0)
    }

    /// Appends the value, which is converted if the format is for another type.
    pub fn write(&self, value: Value, out: &mut String) {
        let (start, size) = (out.len(), self.size);
        match (self.writer, value) {
            (Writer::Text(write), Value::Text(text)) => write(text, size, out),
            (Writer::Bytes(write), Value::Text(text)) => write(text.as_bytes(), size, out),
            (Writer::Bytes(write), Value::Binary(bytes)) => write(bytes, size, out),
            (Writer::Text(_) | Writer::Bytes(_), _) => {
                let mut text = String::new();
                write_plain(value, &mut text);
                return self.write(Value::Text(&text), out);
            }
            (Writer::Exact(write), Value::Integer(whole)) => write(Digits::of_decimal(whole.into(), 0), size, out),
            (Writer::Exact(write), Value::Decimal { digits, scale }) => {
                write(Digits::of_decimal(digits, scale), size, out);
            }
            (writer, _) => match (writer, value.to_double()) {
                (_, number) if !number.is_finite() => write_missing(number, out),
                (Writer::Exact(write), number) => write(Digits::of_double(number), size, out),
                (Writer::Number(write) | Writer::Words(write), number) => write(number, size, out),
                (Writer::Date(layouts), number) => layouts.write(number, size.width, out),
                (Writer::Text(_) | Writer::Bytes(_), _) => {}
            },
        }
        let mut natural = Alignment::Left;
        if !self.is_text() {
            if out.len() == start || out[start..].chars().count() > size.width {
                out.truncate(start);
                out.extend(std::iter::repeat_n('*', size.width));
            }
            if !matches!(self.writer, Writer::Words(_)) {
                natural = Alignment::Right;
            }
        }
        self.fit(start, natural, out);
    }

    /// Cuts or pads what was written from `start` on.
    fn fit(&self, start: usize, natural: Alignment, out: &mut String) {
        let width = self.width().unwrap_or_else(|| out[start..].chars().count());
        out.truncate(start + offset(&out[start..], width));
        if self.alignment.is_some() {
            let leading = out[start..].bytes().take_while(|&byte| byte == b' ').count();
            out.truncate(start + leading + trim(&out[start..]).len());
            out.drain(start..start + leading);
        }
        let spare = width - out[start..].chars().count();
        let before = match self.alignment.unwrap_or(natural) {
            Alignment::Left => 0,
            Alignment::Centre => spare / 2,
            Alignment::Right => spare,
        };
        insert_copies(out, start, BLANKS, before);
        push_blanks(out, spare - before);
    }
}

const BLANKS: &str = "                                ";
const ZEROS: &str = "00000000000000000000000000000000";

/// Inserts `count` of the one character of which `supply` is made.
fn insert_copies(out: &mut String, at: usize, supply: &str, mut count: usize) {
    while count > 0 {
        let step = count.min(supply.len());
        out.insert_str(at, &supply[..step]);
        count -= step;
    }
}

/// Appends a number with leading zeros up to `width` digits.
#[inline]
fn push_padded(out: &mut String, number: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    out.extend(std::iter::repeat_n('0', width.saturating_sub(digits.len())));
    out.push_str(digits);
}

fn write_missing(value: f64, out: &mut String) {
    out.push(missing::letter(value).unwrap_or(b'.').into());
}

/// Appends a double as `BESTw.` writes it, without padding.
pub fn write_best(value: f64, width: usize, out: &mut String) {
    let whole = value as i64;
    if whole as f64 == value && whole.unsigned_abs() < 10_u64.pow(width.clamp(1, 16) as u32 - 1) {
        out.push_str(itoa::Buffer::new().format(whole));
    } else if value.is_finite() {
        Digits::of_double(value).write_best(width, out);
    } else {
        write_missing(value, out);
    }
}

/// Appends a value as PUT, `||` and conversion to text write it: unpadded, a double as BEST16., dates in ISO form.
#[inline]
pub fn write_plain(value: Value, out: &mut String) {
    match value {
        Value::Null => {}
        Value::Text(text) => out.push_str(text),
        Value::Double(value) => write_best(value, 16, out),
        Value::Integer(value) => out.push_str(itoa::Buffer::new().format(value)),
        _ => write_rarer(value, out),
    }
}

fn write_rarer(value: Value, out: &mut String) {
    match value {
        Value::Decimal { digits, scale } => Digits::of_decimal(digits, scale).write_signed(scale.into(), out),
        Value::Binary(bytes) => text::write_hexadecimal(bytes, out),
        Value::Date(days) => match days.try_into().ok().and_then(NaiveDate::from_epoch_days) {
            Some(day) => _ = write!(out, "{day}"),
            None => out.push('*'),
        },
        Value::Time(micros) => {
            out.push_str(if micros < 0 { "-" } else { "" });
            let second = MICROS_PER_SECOND.unsigned_abs();
            write_clock(micros.unsigned_abs() / second, micros.unsigned_abs() % second, out);
        }
        Value::Timestamp(micros) => match DateTime::from_timestamp_micros(micros) {
            Some(moment) => {
                _ = write!(out, "{} ", moment.date_naive());
                write_clock(moment.num_seconds_from_midnight().into(), moment.timestamp_subsec_micros().into(), out);
            }
            None => out.push('*'),
        },
        _ => write_plain(value, out),
    }
}

fn write_clock(seconds: u64, micros: u64, out: &mut String) {
    _ = write!(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if micros > 0 {
        _ = write!(out, ".{micros:06}");
        out.truncate(out.trim_end_matches('0').len());
    }
}
