//! The header of a transport file that we write, and the limits on what it can say.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field, Schema};
use chrono::DateTime;
use penstock_base::{ColumnType, Diagnostic, Result, attributes, types};

use super::{DESCRIPTOR, LABELS, LIBRARY, MEMBER, NAMES, OBSERVATIONS, RECORD, title};
use crate::sas::formats::SasFormat;

/// The longest of each thing, in bytes.
pub struct Limits {
    pub version: u8,
    name: usize,
    label: usize,
    pub text: usize,
}

pub const VERSION_5: Limits = Limits { version: 5, name: 8, label: 40, text: 200 };
pub const VERSION_8: Limits = Limits { version: 8, name: 32, label: 256, text: 32_767 };

impl Limits {
    /// Refuses `what`, which has `bytes`, if it would be cut.
    pub fn check(&self, what: &str, bytes: usize, limit: fn(&Self) -> usize) -> Result<()> {
        if bytes <= limit(self) {
            return Ok(());
        }
        let message = format!("{what} has {bytes} bytes, and XPT {} holds {}", self.version, limit(self));
        Err(Diagnostic::invalid(message).hint(if bytes <= limit(&VERSION_8) {
            "shorten it, or set `xpt_version: 8`"
        } else {
            "shorten it"
        }))
    }
}

pub struct Header {
    pub limits: &'static Limits,
    table: String,
    pub columns: Vec<Column>,
}

pub struct Column {
    pub name: String,
    /// Text, or what its numbers stand for.
    pub meaning: ColumnType,
    label: String,
    formats: [SasFormat; 2],
}

impl Header {
    /// The table is named after the file, as nearly as SAS allows.
    pub fn new(schema: &Schema, file_stem: &str, limits: &'static Limits) -> Result<Self> {
        if !(1..=9999).contains(&schema.fields().len()) {
            return Err(Diagnostic::invalid(format!("XPT holds 1 to 9,999 columns, not {}", schema.fields().len())));
        }
        let mut names = HashSet::new();
        if let Some(field) = schema.fields().iter().find(|field| !names.insert(field.name().to_uppercase())) {
            let message = format!("SAS cannot tell the column `{}` from another, since it ignores case", field.name());
            return Err(Diagnostic::invalid(message).hint("rename one of them"));
        }
        let letters = file_stem
            .chars()
            .map(|letter| if letter.is_ascii_alphanumeric() { letter.to_ascii_uppercase() } else { '_' });
        let start = (!file_stem.starts_with(|first: char| !first.is_ascii_digit())).then_some('_');
        let columns = schema.fields().iter().map(|field| Column::new(field, limits)).collect::<Result<_>>()?;
        Ok(Self { limits, table: start.into_iter().chain(letters).take(limits.name).collect(), columns })
    }

    /// All that comes before the rows.
    pub fn bytes(&self, widths: &[usize], rows: u64, now_micros: i64) -> Vec<u8> {
        let is_version_8 = self.limits.version == 8;
        let section = |names: [&str; 2], rest: &str| title(names[usize::from(is_version_8)]) + rest;
        let zeros = "0".repeat(30);
        let now = DateTime::from_timestamp_micros(now_micros)
            .unwrap_or_default()
            .format("%d%b%y:%H:%M:%S")
            .to_string()
            .to_uppercase();
        let table = format!("{:1$}", self.table, self.limits.name);
        let mut out = Vec::new();
        let records = [
            section(LIBRARY, &zeros),
            format!("{:64}{now}", "SAS     SAS     SASLIB  9.4     Penstock"),
            now.clone(),
            section(MEMBER, "000000000000000001600000000140"),
            section(DESCRIPTOR, &zeros),
            format!("{:64}{now}", format!("SAS     {table}SASDATA 9.4     Penstock")),
            now,
            section(NAMES, &format!("{:010}{}", self.columns.len(), &zeros[10..])),
        ];
        records.iter().for_each(|record| put(record, RECORD, &mut out));
        let mut position = 0;
        for (index, (column, &width)) in self.columns.iter().zip(widths).enumerate() {
            column.describe(index, position, width, is_version_8, &mut out);
            position += width;
        }
        end_record(&mut out);
        self.put_long_texts(&mut out);
        put(&section(OBSERVATIONS, &if is_version_8 { format!("{rows:15}") } else { zeros }), RECORD, &mut out);
        out
    }

    fn put_long_texts(&self, out: &mut Vec<u8>) {
        let has_long_format = |column: &Column| column.formats.iter().any(|format| format.name.len() > VERSION_5.name);
        let is_long = |(_, column): &(usize, &Column)| column.label.len() > VERSION_5.label || has_long_format(column);
        let long: Vec<_> = self.columns.iter().enumerate().filter(is_long).collect();
        if long.is_empty() {
            return;
        }
        let with_formats = self.columns.iter().any(has_long_format);
        put(&format!("{}{}", title(LABELS[usize::from(with_formats)]), long.len()), RECORD, out);
        for (index, column) in long {
            let [format, informat] = column
                .formats
                .each_ref()
                .map(|format| if format.is_given() { format.to_string() } else { String::new() });
            let texts = &[&column.name, &column.label, &format, &informat][..if with_formats { 4 } else { 2 }];
            put_shorts([index + 1].into_iter().chain(texts.iter().map(|text| text.len())), out);
            texts.iter().for_each(|text| out.extend_from_slice(text.as_bytes()));
        }
        end_record(out);
    }
}

impl Column {
    fn new(field: &Field, limits: &Limits) -> Result<Self> {
        let name = field.name().clone();
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_word || !name.starts_with(|first: char| !first.is_ascii_digit()) {
            return Err(Diagnostic::invalid(format!("`{name}` is not a name that XPT can hold"))
                .hint("rename the column to letters, digits and `_`, with no digit first"));
        }
        let (meaning, usual_format) = match field.data_type() {
            DataType::Utf8View => (ColumnType::Text, ""),
            DataType::Date32 | DataType::Date64 => (ColumnType::Date, "DATE9."),
            DataType::Timestamp(..) => (ColumnType::Timestamp, "DATETIME20."),
            DataType::Time32(_) | DataType::Time64(_) | DataType::Duration(_) => (ColumnType::Duration, "TIME8."),
            other if other.is_numeric() || matches!(other, DataType::Boolean | DataType::Null) => {
                (ColumnType::Float, "")
            }
            other => {
                return Err(Diagnostic::invalid(format!(
                    "the column `{name}` is {}, which XPT cannot hold",
                    types::name(other)
                ))
                .hint("leave the column out, or make it text"));
            }
        };
        // A format may have come from before the column was given another type.
        let suits = |format: &SasFormat| {
            format.name.starts_with('$') == (meaning == ColumnType::Text)
                && (usual_format.is_empty() || format.meaning() == meaning)
        };
        let given = |key: &str| field.metadata().get(key).and_then(|text| SasFormat::parse(text));
        let format = given(attributes::FORMAT).filter(suits).or_else(|| SasFormat::parse(usual_format));
        let formats = [format, given(attributes::INFORMAT)].map(Option::unwrap_or_default);
        let label = field.metadata().get(attributes::LABEL).cloned().unwrap_or_default();
        limits.check(&format!("the name `{name}`"), name.len(), |limits| limits.name)?;
        limits.check(&format!("the label of `{name}`"), label.len(), |limits| limits.label)?;
        for format in &formats {
            limits.check(&format!("the name of the format {format} of `{name}`"), format.name.len(), |limits| {
                limits.name
            })?;
        }
        Ok(Self { name, meaning, label, formats })
    }

    fn describe(&self, index: usize, position: usize, width: usize, is_version_8: bool, out: &mut Vec<u8>) {
        const DESCRIPTION: usize = 140;
        let (end, [format, informat]) = (out.len() + DESCRIPTION, &self.formats);
        put_shorts([if self.meaning == ColumnType::Text { 2 } else { 1 }, 0, width, index + 1], out);
        put(&self.name, VERSION_5.name, out);
        put(&self.label, VERSION_5.label, out);
        put(&format.name, VERSION_5.name, out);
        put_shorts([format.width.into(), format.decimals.into(), 0, 0], out);
        put(&informat.name, VERSION_5.name, out);
        put_shorts([informat.width.into(), informat.decimals.into(), position >> 16, position & 0xffff], out);
        if is_version_8 {
            put(&self.name, VERSION_8.name, out);
            put_shorts([self.label.len()], out);
        }
        out.resize(end, 0);
    }
}

/// Appends as much of `text` as fits, and blanks for the rest.
fn put(text: &str, bytes: usize, out: &mut Vec<u8>) {
    let end = out.len() + bytes;
    out.extend_from_slice(&text.as_bytes()[..text.floor_char_boundary(bytes)]);
    out.resize(end, b' ');
}

fn put_shorts(numbers: impl IntoIterator<Item = usize>, out: &mut Vec<u8>) {
    out.extend(numbers.into_iter().flat_map(|number| (number as u16).to_be_bytes()));
}

fn end_record(out: &mut Vec<u8>) {
    out.resize(out.len().next_multiple_of(RECORD), b' ');
}
