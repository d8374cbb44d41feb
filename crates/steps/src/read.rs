use std::path::Path;

use indexmap::IndexMap;
use penstock_base::{ColumnName, ColumnType, Diagnostic, FilePath, Result};
use penstock_formats::files::{self, InputFile};
use penstock_formats::format::Format;
use penstock_formats::text::{self, ReadOptions, ReadText};
use penstock_formats::typed::{self, ReadTyped};
use penstock_plan::Port;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Family, Inputs, Outputs, Step, StepContext};

/// Reads a file, a folder of files, or the files that match a pattern.
///
/// Files are read in the order of their paths, and their columns are matched by name. For text files, whatever is not
/// set here is found from the files. A row that cannot be read goes to the `rejected` output with its file, its line and
/// the reason; if that is not connected, it fails the run.
#[derive(Deserialize, JsonSchema)]
pub struct Read {
    /// A file, a folder, or a pattern such as `sales/*.csv`. Text may be compressed with gzip or zstd.
    path: FilePath,
    /// The kind of file. By default the extension says.
    #[serde(default)]
    format: Option<Format>,
    /// Types for some or all of the columns, in place of those that are guessed or stored. Every file must have them.
    #[serde(default)]
    types: IndexMap<ColumnName, ColumnType>,
    /// For CSV: the character between fields, or nothing for one column. By default the header says whether it is a
    /// comma, a semicolon, a tab or a bar.
    #[serde(default)]
    separator: Option<String>,
    /// For CSV: the character around a field that holds separators or line breaks, or nothing. By default `"`.
    #[serde(default)]
    quote: Option<String>,
    /// For text: such as `UTF-8` or `windows-1252`. A byte-order mark in the file overrules it.
    #[serde(default)]
    encoding: Option<String>,
    /// For CSV: whether the first row has the columns' names, as it does by default. If not, they are `column_1`,
    /// `column_2` and so on.
    #[serde(default)]
    header: Option<bool>,
    /// For text: how many lines to leave out at the top of each file. By default a title above a header is found.
    #[serde(default)]
    title_rows: Option<u64>,
    /// For text: whether spaces around values are removed. By default they are if the header has one after every
    /// separator.
    #[serde(default)]
    trim: Option<bool>,
    /// For CSV: `.` or `,`. The other one may then stand between thousands.
    #[serde(default)]
    decimal_mark: Option<String>,
    /// For CSV: how dates are spelled, such as `%d/%m/%Y`. A time of day may follow.
    #[serde(default)]
    date_format: Option<String>,
    /// For CSV: how timestamps are spelled, such as `%Y%m%d %H%M%S`.
    #[serde(default)]
    timestamp_format: Option<String>,
    /// For CSV: the words that mean a null, in any column. By default `NA`, `N/A` and `NULL` do, except in text.
    #[serde(default)]
    null_words: Option<Vec<String>>,
    /// For CSV: whether a row with no value at all is kept as nulls. By default it is left out and counted, unless the
    /// file has just one column.
    #[serde(default)]
    keep_empty_rows: bool,
}

impl Step for Read {
    const FAMILY: Family = Family::Input;
    const INPUTS: Inputs = Inputs::NONE;
    const OUTPUTS: &'static [&'static str] = &["", "rejected"];

    fn caption(&self) -> String {
        Path::new(&*self.path).file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn build(&self, context: &mut StepContext) -> Result<Outputs> {
        if self.path.trim().is_empty() {
            return Err(Diagnostic::invalid("there is no path to read from").in_setting("path"));
        }
        let at_path = |error: Diagnostic| if error.setting.is_empty() { error.in_setting("path") } else { error };
        Ok(Outputs::named(Self::OUTPUTS, self.add_reader(context).map_err(at_path)?))
    }
}

impl Read {
    fn add_reader(&self, context: &mut StepContext) -> Result<Vec<Port>> {
        let files: Vec<InputFile> =
            context.facts.get_or_find(&("files", &self.path), || files::list(Path::new(&*self.path)))?;
        // A separator says that a `.txt` or `.dat` file is a table.
        let is_delimited = self.separator.is_some() && Format::of(&files[0].path).is_none_or(Format::is_text);
        let format = Format::of_files(self.format.or(is_delimited.then_some(Format::Csv)), &files)?;
        let options = self.options();
        check_settings_apply(&options, format)?;
        let (whole_files, cancel) = (context.facts.scan_whole_files, context.facts.cancel.clone());
        if !format.is_text() {
            let survey = context.facts.get_or_find(&("typed", &self.path, format, whole_files), || {
                typed::Survey::of(format, &files, whole_files, &cancel)
            })?;
            context.messages.extend(survey.notes());
            return Ok(context.add(ReadTyped::new(survey, &options.types)?));
        }
        let survey = context.facts.get_or_find(&("text", &self.path, format, &options, whole_files), || {
            text::Survey::new(files, format, &options, whole_files, context.settings, &cancel)
        })?;
        context.messages.extend_from_slice(survey.notes());
        context.detected = as_settings(&survey.detected(&options));
        Ok(context.add(ReadText::new(survey, &options)?))
    }

    fn options(&self) -> ReadOptions {
        ReadOptions {
            separator: self.separator.clone(),
            quote: self.quote.clone(),
            encoding: self.encoding.clone(),
            header: self.header,
            title_rows: self.title_rows,
            trim: self.trim,
            decimal_mark: self.decimal_mark.clone(),
            date_format: self.date_format.clone(),
            timestamp_format: self.timestamp_format.clone(),
            null_words: self.null_words.clone(),
            keep_empty_rows: self.keep_empty_rows,
            types: self.types.iter().map(|(name, column_type)| (name.to_string(), *column_type)).collect(),
        }
    }
}

fn check_settings_apply(options: &ReadOptions, format: Format) -> Result<()> {
    let allowed: &[&str] = match format {
        Format::Csv => return Ok(()),
        Format::Lines => &["types", "encoding", "title_rows", "trim"],
        _ => &["types"],
    };
    match as_settings(options).keys().find(|name| !allowed.contains(&name.as_str())) {
        Some(name) => Err(Diagnostic::invalid(format!("`{name}` does not apply to the format {format:?}"))
            .hint("remove the setting, or set `format: Csv` if the file is delimited text")
            .in_setting(name)),
        None => Ok(()),
    }
}

/// Those that are set, by name.
fn as_settings(options: &ReadOptions) -> serde_json::Map<String, serde_json::Value> {
    serde_json::to_value(options).and_then(serde_json::from_value).expect("the options are plain values")
}
