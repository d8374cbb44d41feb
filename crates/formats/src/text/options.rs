//! What the user says of the files to be read.

use encoding_rs::Encoding;
use indexmap::IndexMap;
use penstock_base::{ColumnType, Diagnostic, Result};
use serde::Serialize;

use super::dialect;
use super::values::NullWords;
use super::values::dates::DateFormat;

/// Each is named as in the step `Read`, where errors point. What is left out is found from the files.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ReadOptions {
    /// Empty for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub separator: Option<String>,
    /// Empty for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quote: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title_rows: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trim: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal_mark: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_format: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timestamp_format: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub null_words: Option<Vec<String>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_empty_rows: bool,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub types: IndexMap<String, ColumnType>,
}

/// The options that shape a file, checked.
pub(super) struct Told {
    pub is_lines: bool,
    pub separator: Option<Option<u8>>,
    pub quote: Option<u8>,
    pub encoding: Option<&'static Encoding>,
    pub header: Option<bool>,
    pub title_rows: Option<u64>,
    pub trim: Option<bool>,
}

/// The options that bear on values, checked.
pub(super) struct Spellings {
    pub decimal_mark: Option<u8>,
    /// Those that are tried, the user's own first.
    pub date_formats: Vec<DateFormat>,
    pub own_date_formats: usize,
    pub null_words: NullWords,
}

/// Each has a year of four digits, since one of two could be taken for a day.
const USUAL_DATE_FORMATS: [&str; 15] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%m.%d.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d/%b/%Y",
    "%d%b%Y",
    "%b %d, %Y",
    "%b %d %Y",
];

impl ReadOptions {
    pub(super) fn told(&self, is_lines: bool) -> Result<Told> {
        let character = |text: &str, setting| (!text.is_empty()).then(|| dialect::character(text, setting)).transpose();
        let separator = self.separator.as_deref().map(|text| character(text, "separator")).transpose()?;
        let quote = character(self.quote.as_deref().unwrap_or("\""), "quote")?;
        if quote.is_some_and(|quote| separator == Some(Some(quote)) || b" \t,;|".contains(&quote)) {
            return Err(Diagnostic::invalid("the quote cannot be a separator or a space").in_setting("quote"));
        }
        let encoding = self.encoding.as_ref().map(|label| {
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                Diagnostic::invalid(format!("there is no encoding `{label}`"))
                    .hint("give a name such as `UTF-8`, `UTF-16LE`, `windows-1252`, `ISO-8859-2` or `Shift_JIS`")
                    .in_setting("encoding")
            })
        });
        let Self { header, title_rows, trim, .. } = *self;
        Ok(Told { is_lines, separator, quote, encoding: encoding.transpose()?, header, title_rows, trim })
    }

    pub(super) fn spellings(&self) -> Result<Spellings> {
        let mut date_formats = Vec::new();
        for (text, setting) in [(&self.timestamp_format, "timestamp_format"), (&self.date_format, "date_format")] {
            if let Some(text) = text {
                date_formats.push(DateFormat::new(text).ok_or_else(|| dialect::bad_date_format(text, setting))?);
            }
        }
        let own_date_formats = date_formats.len();
        // The user's order of day and month rules out every other spelling but the ISO one.
        let usual = if self.date_format.is_some() { &USUAL_DATE_FORMATS[..1] } else { &USUAL_DATE_FORMATS };
        date_formats.extend(usual.iter().filter_map(|text| DateFormat::new(text)));
        let decimal_mark = self.decimal_mark.as_deref().map(dialect::decimal_mark).transpose()?;
        Ok(Spellings { decimal_mark, date_formats, own_date_formats, null_words: NullWords(self.null_words.clone()) })
    }
}
