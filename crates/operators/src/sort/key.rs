//! One key of a sort, and how users write it.

use std::fmt;

use arrow::datatypes::Schema;
use penstock_base::{Diagnostic, Result, columns, types};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SortKey {
    /// Spelled as the input spells it.
    pub column: String,
    pub descending: bool,
    pub nulls_first: bool,
    pub ignore_case: bool,
}

impl SortKey {
    pub fn ascending(column: impl Into<String>) -> Self {
        Self { column: column.into(), ..Self::default() }
    }

    /// A column's name, then any of `asc`, `desc`, `nulls first`, `nulls last` and `ignore case`.
    pub fn parse(text: &str, schema: &Schema) -> Result<Self> {
        type Set = fn(&mut SortKey);
        const OPTIONS: [(&str, Set); 7] = [
            ("asc", |key| key.descending = false),
            ("ascending", |key| key.descending = false),
            ("desc", |key| key.descending = true),
            ("descending", |key| key.descending = true),
            ("nulls first", |key| key.nulls_first = true),
            ("nulls last", |key| key.nulls_first = false),
            ("ignore case", |key| key.ignore_case = true),
        ];
        let mut key = Self::default();
        let mut name = text;
        let mut seen: Vec<&str> = Vec::new();
        loop {
            let unknown = match columns::find(schema, name) {
                Ok(field) => return Ok(Self { column: field.name().clone(), ..key }),
                Err(unknown) => unknown,
            };
            let mut endings =
                OPTIONS.iter().filter_map(|(option, set)| Some((without_ending(name, option)?, option, set)));
            let Some((rest, option, set)) = endings.next() else {
                return Err(misspelled(name, schema).unwrap_or(unknown));
            };
            if let Some(later) = seen.iter().find(|later| subject(later) == subject(option)) {
                return Err(
                    Diagnostic::invalid(format!("`{text}` says both `{option}` and `{later}`")).hint("keep one")
                );
            }
            seen.push(option);
            set(&mut key);
            name = rest;
        }
    }

    /// Whether `schema` has the column, in a type that has an order.
    pub(super) fn check(&self, schema: &Schema) -> Result<()> {
        let data_type =
            schema.field_with_name(&self.column).map_err(|_| columns::unknown(schema, &self.column))?.data_type();
        if data_type.is_nested() {
            let message = format!("`{}` is a {}, which has no order", self.column, types::name(data_type));
            return Err(Diagnostic::invalid(message).hint("sort by a column of plain values"));
        }
        Ok(())
    }
}

fn subject(option: &str) -> &str {
    option.split_once(' ').map_or("direction", |(first, _)| first)
}

fn without_ending<'a>(text: &'a str, ending: &str) -> Option<&'a str> {
    ending.rsplit(' ').try_fold(text, |text, word| {
        let (rest, last) = text.trim_end().rsplit_once(char::is_whitespace)?;
        last.eq_ignore_ascii_case(word).then_some(rest)
    })
}

/// The error for a known column that is followed by unknown words.
fn misspelled(text: &str, schema: &Schema) -> Option<Diagnostic> {
    let mut splits = text.rmatch_indices(' ').map(|(at, _)| text.split_at(at));
    let (name, rest) = splits.find(|(name, _)| columns::find(schema, name).is_ok())?;
    let message = format!("`{}` is not a way to sort `{name}`, and there is no column `{text}`", rest.trim());
    Some(
        Diagnostic::invalid(message)
            .hint("after the name, write `asc`, `desc`, `nulls first`, `nulls last` or `ignore case`"),
    )
}

impl fmt::Display for SortKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.column)?;
        let options =
            [(self.descending, " desc"), (self.nulls_first, " nulls first"), (self.ignore_case, " ignore case")];
        options.iter().filter(|(is_set, _)| *is_set).try_for_each(|(_, option)| formatter.write_str(option))
    }
}
