//! Finding and naming columns.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};

use crate::{Diagnostic, Result, words};

/// Every column can hold nulls, so that no step has to reason about which cannot.
pub fn field(name: impl Into<String>, data_type: DataType) -> FieldRef {
    Arc::new(Field::new(name, data_type, true))
}

pub fn schema(fields: impl IntoIterator<Item = FieldRef>) -> SchemaRef {
    Arc::new(Schema::new(fields.into_iter().collect::<Vec<_>>()))
}

pub fn names(schema: &Schema) -> impl Iterator<Item = &str> + Clone {
    schema.fields().iter().map(|field| field.name().as_str())
}

/// The column that a user means by `name`: the one spelled so, else the only one that differs in letter case alone.
pub fn position(schema: &Schema, name: &str) -> Option<usize> {
    names(schema).position(|known| known == name).or_else(|| {
        let name = name.to_lowercase();
        let mut alike = names(schema).enumerate().filter(|(_, known)| known.to_lowercase() == name);
        alike.next().filter(|_| alike.next().is_none()).map(|(index, _)| index)
    })
}

/// As [`position`], also for a name in backticks or double quotes, with an error that says what there is.
pub fn find<'a>(schema: &'a Schema, name: &str) -> Result<&'a FieldRef> {
    let trimmed = name.trim();
    let unquoted = ['`', '"'].iter().find_map(|&quote| trimmed.strip_prefix(quote)?.strip_suffix(quote));
    position(schema, name)
        .or_else(|| position(schema, unquoted.unwrap_or(trimmed)))
        .map(|index| &schema.fields()[index])
        .ok_or_else(|| unknown(schema, name))
}

pub fn unknown(schema: &Schema, name: &str) -> Diagnostic {
    let known = match schema.fields().len() {
        0 => "the input has no columns".to_owned(),
        _ => format!("the columns are {}", words::list(names(schema))),
    };
    Diagnostic::invalid(format!("there is no column `{name}`")).hint(known).suggest(name, names(schema))
}

/// `name`, or the first of `name_2`, `name_3`, ... that is not taken in any letter case.
pub fn unused_name<'a>(name: &str, taken: impl Iterator<Item = &'a str> + Clone) -> String {
    let is_free = |name: &str| {
        let name = name.to_lowercase();
        !taken.clone().any(|taken| taken.to_lowercase() == name)
    };
    let numbered = (2..).map(|number| format!("{name}_{number}"));
    std::iter::once(name.to_owned()).chain(numbered).find(|name| is_free(name)).expect("the numbers never end")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exact_spelling_wins_and_an_ambiguous_case_is_unknown() {
        let schema = schema(["id", "ID", "Unit Price"].map(|name| field(name, DataType::Int64)));
        assert_eq!(position(&schema, "ID"), Some(1));
        assert_eq!(position(&schema, "Id"), None);
        assert_eq!(find(&schema, "`unit price`").unwrap().name(), "Unit Price");
        assert_eq!(unused_name("Id", ["id", "id_2"].into_iter()), "Id_3");
    }
}
