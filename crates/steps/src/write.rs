use std::path::Path;

use arrow::datatypes::SchemaRef;
use penstock_base::{Diagnostic, FilePath, Result};
use penstock_formats::destination::Destination;
use penstock_formats::format::{self, Format};
use penstock_formats::ipc::WriteIpc;
use penstock_formats::parquet::{Codec, WriteParquet};
use penstock_formats::sas::WriteXpt;
use penstock_formats::text::{TextWriter, WriteOptions};
use penstock_plan::{Builder, Demand, Distribution, Operation, Stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Family, Outputs, Step, StepContext};

/// Saves the rows as a file, or as a folder of files.
///
/// Nothing is replaced until the whole run has succeeded.
#[derive(Deserialize, JsonSchema)]
pub struct Write {
    /// The file to write. A path that ends in `/` is a folder of parts, whose names sort in row order.
    path: FilePath,
    /// The kind of file. By default the path's extension says.
    #[serde(default)]
    format: Option<Format>,
    /// Whether the rows must keep their order. Without that, a join or a group by before this step can be faster.
    #[serde(default = "yes")]
    ordered: bool,
    /// By default Parquet gets `Snappy`, Arrow gets `Uncompressed`, and text is compressed if the path ends in `.gz` or
    /// `.zst`.
    #[serde(default)]
    compression: Option<Compression>,
    /// For CSV: the character between fields. By default a comma, or a tab in a `.tsv` file.
    #[serde(default)]
    separator: Option<String>,
    /// For CSV: whether the first line has the columns' names. By default it has.
    #[serde(default)]
    header: Option<bool>,
    /// For text: how dates are spelled, such as `%d/%m/%Y`. By default `2030-01-31`.
    #[serde(default)]
    date_format: Option<String>,
    /// For text: how timestamps are spelled, such as `%d/%m/%Y %H:%M`.
    #[serde(default)]
    timestamp_format: Option<String>,
    /// For text: how floats and decimals are spelled, such as `#,##0.00`. By default no digit is lost.
    #[serde(default)]
    number_format: Option<String>,
    /// For text: `.` or `,`.
    #[serde(default)]
    decimal_mark: Option<String>,
    /// For text: whether the file begins with the mark by which Excel knows that it is UTF-8.
    #[serde(default)]
    byte_order_mark: bool,
    /// For XPT: 5, which is the default and what regulators ask for, or 8, which allows longer names, labels and text.
    #[serde(default)]
    xpt_version: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
enum Compression {
    /// The largest files.
    Uncompressed,
    /// Fast. Only for Parquet.
    Snappy,
    /// Small and fairly fast.
    Zstd,
    /// Small but slow. For text and Parquet.
    Gzip,
}

fn yes() -> bool {
    true
}

impl Step for Write {
    const FAMILY: Family = Family::Output;
    const OUTPUTS: &'static [&'static str] = &[];
    const WRITES: bool = true;

    fn caption(&self) -> String {
        let name = self.path().file_name().unwrap_or_default().to_string_lossy();
        if self.path.ends_with('/') { format!("{name}/") } else { name.into_owned() }
    }

    fn build(&self, context: &mut StepContext) -> Result<Outputs> {
        if self.path.trim().is_empty() {
            return Err(Diagnostic::invalid("there is no path to write to").in_setting("path"));
        }
        let format = Format::choose(self.format, self.path()).map_err(|error| error.in_setting("path"))?;
        self.check_settings_apply(format)?;
        let (schema, ordered) = (context.schema(0), self.ordered);
        let destination = Destination::new(&self.path, format.extension());
        match format {
            Format::Csv | Format::Lines => {
                let writer = TextWriter::new(&self.path, format, &schema, &self.text_options(format)?)?;
                context.add(WriteText { schema, ordered, writer })
            }
            Format::Parquet => {
                let codec = match self.compression {
                    Some(Compression::Uncompressed) => Codec::None,
                    Some(Compression::Snappy) | None => Codec::Snappy,
                    Some(Compression::Zstd) => Codec::Zstd,
                    Some(Compression::Gzip) => Codec::Gzip,
                };
                context.add(WriteParquet::new(schema, destination, ordered, codec)?)
            }
            Format::Arrow => {
                let compressed = match self.compression {
                    Some(Compression::Uncompressed) | None => false,
                    Some(Compression::Zstd) => true,
                    Some(other) => return Err(unfit_compression(other, format)),
                };
                context.add(WriteIpc { schema, destination, ordered, compressed })
            }
            Format::Xpt => context.add(WriteXpt::new(schema, &self.path, ordered, self.xpt_version.unwrap_or(5))?),
            Format::Sas7bdat => {
                let error = Diagnostic::invalid("a SAS data set can be read, but not written");
                return Err(error.hint("write a `.xpt` file, which SAS reads").in_setting("path"));
            }
        };
        Ok(Outputs::default())
    }
}

impl Write {
    fn path(&self) -> &Path {
        Path::new(&*self.path)
    }

    fn check_settings_apply(&self, format: Format) -> Result<()> {
        let (is_csv, is_text) = (format == Format::Csv, format.is_text());
        if !is_text && format::Compression::of(self.path()).is_some() {
            let error =
                Diagnostic::invalid(format!("only a text file is compressed as a whole, and this is {format:?}"));
            return Err(error.hint(format!("end the path in `.{}`", format.extension())).in_setting("path"));
        }
        let settings = [
            ("separator", self.separator.is_some(), is_csv),
            ("header", self.header.is_some(), is_csv),
            ("date_format", self.date_format.is_some(), is_text),
            ("timestamp_format", self.timestamp_format.is_some(), is_text),
            ("number_format", self.number_format.is_some(), is_text),
            ("decimal_mark", self.decimal_mark.is_some(), is_text),
            ("byte_order_mark", self.byte_order_mark, is_text),
            ("compression", self.compression.is_some(), format != Format::Xpt),
            ("xpt_version", self.xpt_version.is_some(), format == Format::Xpt),
        ];
        match settings.into_iter().find(|&(_, is_given, applies)| is_given && !applies) {
            Some((name, ..)) => Err(Diagnostic::invalid(format!("`{name}` does not apply to the format {format:?}"))
                .hint("remove the setting, or choose another format")
                .in_setting(name)),
            None => Ok(()),
        }
    }

    fn text_options(&self, format: Format) -> Result<WriteOptions> {
        let by_name = format::Compression::of(self.path());
        let compression = match self.compression {
            None => by_name,
            Some(Compression::Uncompressed) => None,
            Some(Compression::Gzip) => Some(format::Compression::Gzip),
            Some(Compression::Zstd) => Some(format::Compression::Zstd),
            Some(other) => return Err(unfit_compression(other, format)),
        };
        if let Some(by_name) = by_name.filter(|&by_name| Some(by_name) != compression) {
            let message = format!("the path ends in `.{}`, but `compression` says otherwise", by_name.extension());
            return Err(Diagnostic::invalid(message).hint("remove the setting").in_setting("compression"));
        }
        Ok(WriteOptions {
            separator: self.separator.clone(),
            header: self.header,
            date_format: self.date_format.clone(),
            timestamp_format: self.timestamp_format.clone(),
            number_format: self.number_format.clone(),
            decimal_mark: self.decimal_mark.clone(),
            byte_order_mark: self.byte_order_mark,
            compression,
        })
    }
}

fn unfit_compression(compression: Compression, format: Format) -> Diagnostic {
    Diagnostic::invalid(format!("the format {format:?} cannot be compressed with {compression:?}"))
        .hint("choose `Zstd`")
        .in_setting("compression")
}

struct WriteText {
    schema: SchemaRef,
    ordered: bool,
    writer: TextWriter,
}

impl Operation for WriteText {
    fn outputs(&self) -> Vec<SchemaRef> {
        Vec::new()
    }

    fn demand(&self, _: &[Option<Demand>]) -> Vec<Demand> {
        vec![Demand { ordered: self.ordered, ..Demand::everything(&self.schema) }]
    }

    fn lower(&self, builder: &mut Builder, inputs: &[Stream], _: &[Option<Demand>]) -> Result<Vec<Option<Stream>>> {
        builder.explain(Distribution::Distributable, "each partition formats its own rows");
        self.writer.lower(builder, &inputs[0]);
        Ok(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_setting_that_does_not_suit_the_format_is_named() {
        let fault = |settings: serde_json::Value| {
            let step: Write = serde_json::from_value(settings).unwrap();
            let format = Format::choose(step.format, step.path()).unwrap();
            step.check_settings_apply(format)
                .and_then(|()| step.text_options(format))
                .err()
                .map(|error| error.setting.concat())
        };
        assert_eq!(fault(json!({"path": "a.csv.gz", "separator": ";", "compression": "Gzip"})), None);
        assert_eq!(fault(json!({"path": "a.parquet", "separator": ";"})).unwrap(), "separator");
        assert_eq!(fault(json!({"path": "a.txt", "header": true})).unwrap(), "header");
        assert_eq!(fault(json!({"path": "a.csv", "xpt_version": 8})).unwrap(), "xpt_version");
        assert_eq!(fault(json!({"path": "a.parquet.gz"})).unwrap(), "path");
        assert_eq!(fault(json!({"path": "a.csv", "compression": "Snappy"})).unwrap(), "compression");
        assert_eq!(fault(json!({"path": "a.csv.gz", "compression": "Zstd"})).unwrap(), "compression");
    }
}
