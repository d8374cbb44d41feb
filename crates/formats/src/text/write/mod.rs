//! Writing CSV and lines. Tasks format and compress their own batches, and the sink only appends the bytes.

mod cells;
mod digits;
mod mask;
mod quoting;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use chrono::format::{Item, StrftimeItems};
use penstock_base::{Diagnostic, Result, columns, types, words};
use penstock_plan::{Builder, Operator, Processor, Stream, Task, per_batch};

use self::cells::{Cells, Cursor, Style};
use self::mask::NumberMask;
use super::dialect::{self, SEPARATORS};
use crate::destination::{self, Destination, Framing, OpenFile};
use crate::format::{self, Compression, Format};

/// The settings of a text output. Each is named as in the step `Write`, where errors point.
#[derive(Clone, Debug, Default)]
pub struct WriteOptions {
    /// By default the extension's, else a comma.
    pub separator: Option<String>,
    /// By default there is one.
    pub header: Option<bool>,
    /// Such as `%d/%m/%Y`.
    pub date_format: Option<String>,
    pub timestamp_format: Option<String>,
    /// Such as `#,##0.00`, for floats and decimals.
    pub number_format: Option<String>,
    pub decimal_mark: Option<String>,
    pub byte_order_mark: bool,
    /// By default the extension's.
    pub compression: Option<Compression>,
}

/// A text output whose settings have been checked against its columns.
#[derive(Clone)]
pub struct TextWriter {
    destination: Destination,
    encoder: Arc<Encoder>,
    /// What each file begins with.
    preamble: Vec<u8>,
}

impl TextWriter {
    /// `format` is `Csv` or `Lines`, and `path` is a file, or a folder if it ends in `/`.
    pub fn new(path: &str, format: Format, schema: &SchemaRef, options: &WriteOptions) -> Result<Self> {
        check_columns(format, schema)?;
        let style = style(path.as_ref(), format, schema, options)?;
        check_zones(schema, options)?;
        let mut preamble = if options.byte_order_mark { "\u{feff}".into() } else { Vec::new() };
        if format == Format::Csv && options.header != Some(false) {
            preamble.extend(header(schema, style.separator).into_bytes());
        }
        let compression = options.compression.or(Compression::of(path.as_ref()));
        let extension = match compression {
            Some(compression) => format!("{}.{}", format.extension(), compression.extension()),
            None => format.extension().to_owned(),
        };
        let encoder = Encoder { style, compression };
        let preamble = encoder.compressed(&preamble)?;
        Ok(Self { destination: Destination::new(path, &extension), encoder: Arc::new(encoder), preamble })
    }

    /// Ends `rows`, which has all the columns, in this output.
    pub fn lower(&self, builder: &mut Builder, rows: &Stream) {
        let pieces = builder.apply(rows, Encode(self.encoder.clone()), destination::piece_schema());
        self.destination.deliver(builder, &pieces, Preamble(self.preamble.clone()));
    }

    /// The whole file for rows that are at hand.
    pub fn contents(&self, rows: &RecordBatch) -> Result<Vec<u8>> {
        Ok([self.preamble.clone(), self.encoder.encode(rows, &mut Vec::new())?].concat())
    }
}

fn check_columns(format: Format, schema: &SchemaRef) -> Result<()> {
    let count = schema.fields().len();
    if count == 0 || (format == Format::Lines && count > 1) {
        let message = format!("a file of lines holds one column, but the input has {}", words::grouped(count as u64));
        return Err(match count {
            0 => Diagnostic::invalid("the input has no columns to write"),
            _ => Diagnostic::invalid(message).hint("select one column, or set `format: Csv`"),
        });
    }
    match schema.fields().iter().find(|field| field.data_type().is_nested()) {
        Some(field) => Err(Diagnostic::invalid(format!(
            "the column `{}` is a {}, which a text file cannot hold",
            field.name(),
            types::name(field.data_type())
        ))
        .hint("leave the column out, or write a Parquet or Arrow file")),
        None => Ok(()),
    }
}

fn check_zones(schema: &SchemaRef, options: &WriteOptions) -> Result<()> {
    let needs_zone = |format: &&String| chrono::NaiveDateTime::MIN.format(format).write_to(&mut String::new()).is_err();
    let local = schema.fields().iter().find(|field| matches!(field.data_type(), DataType::Timestamp(_, None)));
    let Some((format, field)) = options.timestamp_format.as_ref().filter(needs_zone).zip(local) else { return Ok(()) };
    Err(Diagnostic::invalid(format!("`{format}` asks for a zone, but the column `{}` has none", field.name()))
        .hint("leave the zone out of the format, or give the column one with `at time zone` in a Calculate step")
        .in_setting("timestamp_format"))
}

fn style(path: &Path, format: Format, schema: &SchemaRef, options: &WriteOptions) -> Result<Style> {
    let separator = match &options.separator {
        Some(text) => dialect::character(text, "separator")?,
        None => format::separator_of(path).unwrap_or(b','),
    };
    if separator == b'"' {
        return Err(Diagnostic::invalid("the separator cannot be the quote").in_setting("separator"));
    }
    let decimal_mark = options.decimal_mark.as_deref().map_or(Ok(b'.'), dialect::decimal_mark)?;
    let checked = |format: &Option<String>, setting: &str, fits: fn(Item) -> std::fmt::Result| match format {
        Some(format) if !format.contains('%') || !StrftimeItems::new(format).all(|item| fits(item).is_ok()) => {
            Err(dialect::bad_date_format(format, setting))
        }
        _ => Ok(format.clone()),
    };
    Ok(Style {
        separator,
        quotes: format == Format::Csv,
        is_one_column: schema.fields().len() == 1,
        decimal_mark,
        number_mask: options.number_format.as_deref().map(NumberMask::parse).transpose()?,
        date_format: checked(&options.date_format, "date_format", |item| {
            chrono::NaiveDate::MIN.format_with_items([item].iter()).write_to(&mut String::new())
        })?,
        timestamp_format: checked(&options.timestamp_format, "timestamp_format", |item| {
            chrono::DateTime::UNIX_EPOCH.format_with_items([item].iter()).write_to(&mut String::new())
        })?,
    })
}

/// A name is quoted if a reader could take any of it for a separator, padding or a title.
fn header(schema: &SchemaRef, separator: u8) -> String {
    let is_special = |byte: u8| byte == separator || SEPARATORS.contains(&byte) || b"\"\r\n".contains(&byte);
    let names = columns::names(schema).map(|name| {
        let is_plain = !name.is_empty() && name.trim() == name && !name.starts_with('\u{feff}');
        if is_plain && !name.bytes().any(is_special) {
            name.to_owned()
        } else {
            format!("\"{}\"", name.replace('"', "\"\""))
        }
    });
    names.collect::<Vec<_>>().join(&char::from(separator).to_string()) + "\n"
}

struct Encoder {
    style: Style,
    compression: Option<Compression>,
}

impl Encoder {
    /// `scratch` is kept between batches, so that it is zeroed once and stays in the cache.
    fn encode(&self, rows: &RecordBatch, scratch: &mut Vec<u8>) -> Result<Vec<u8>> {
        let mut columns = Vec::new();
        for (column, name) in rows.columns().iter().zip(columns::names(rows.schema_ref())) {
            let cells = Cells::new(column, &self.style);
            columns
                .push(cells.map_err(|error| Diagnostic::data(format!("cannot write the column `{name}`: {error}")))?);
        }
        let most_bytes = columns.iter().map(Cells::most_bytes).sum::<usize>() + Cursor::SLACK;
        if scratch.len() < most_bytes {
            *scratch = vec![0; most_bytes + most_bytes / 8];
        }
        let length = cells::write_rows(&columns, rows.num_rows(), &self.style, scratch);
        self.compressed(&scratch[..length])
    }

    /// A gzip member or a zstd frame. Any number of those in a row are a valid file.
    fn compressed(&self, text: &[u8]) -> Result<Vec<u8>> {
        /// Below gzip's default of 6, which spends much more time for a slightly smaller file.
        const GZIP_LEVEL: u32 = 3;
        match self.compression {
            None => Ok(text.to_vec()),
            Some(Compression::Gzip) => {
                let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(GZIP_LEVEL));
                member.write_all(text).and_then(|()| member.finish())
            }
            Some(Compression::Zstd) => zstd::bulk::Compressor::new(0).and_then(|mut frame| {
                frame.include_checksum(true)?;
                frame.compress(text)
            }),
        }
        .map_err(|error| Diagnostic::resource(format!("cannot compress: {error}")))
    }
}

struct Encode(Arc<Encoder>);

impl Operator for Encode {
    fn describe(&self) -> String {
        let compressed = self.0.compression.map_or("", |_| " and compress");
        format!("format as {}{compressed}", if self.0.style.quotes { "CSV" } else { "lines" })
    }

    fn start<'a>(&'a self, _: &'a Task) -> Result<Box<dyn Processor + 'a>> {
        let mut scratch = Vec::new();
        Ok(per_batch(move |rows, out| out.emit(destination::piece(self.0.encode(&rows, &mut scratch)?)?)))
    }
}

struct Preamble(Vec<u8>);

impl Framing for Preamble {
    fn start(&mut self, file: &mut OpenFile) -> Result<()> {
        file.write(&self.0)
    }
}
