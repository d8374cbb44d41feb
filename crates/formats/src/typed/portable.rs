//! The types in which columns are stored, so that every other program knows them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use penstock_base::{Diagnostic, Result, batch, columns, types};

/// Ordinary strings in place of views, and no dictionaries.
pub fn plain(data_type: &DataType) -> DataType {
    match types::canonical(data_type) {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        other => other,
    }
}

/// The columns with `change` made to each type that has no types inside it, in order.
pub fn with_leaves(schema: &Schema, change: &mut impl FnMut(&DataType) -> DataType) -> SchemaRef {
    columns::schema(schema.fields().iter().map(|field| field_with_leaves(field, change)))
}

fn field_with_leaves(field: &FieldRef, change: &mut impl FnMut(&DataType) -> DataType) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(field_with_leaves(item, change)),
        DataType::LargeList(item) => DataType::LargeList(field_with_leaves(item, change)),
        DataType::ListView(item) => DataType::ListView(field_with_leaves(item, change)),
        DataType::LargeListView(item) => DataType::LargeListView(field_with_leaves(item, change)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(field_with_leaves(item, change), *size),
        DataType::Map(entries, sorted) => DataType::Map(field_with_leaves(entries, change), *sorted),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| field_with_leaves(field, change)).collect())
        }
        leaf => change(leaf),
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}

/// The rows in the types of `schema`. A value that does not fit is an error.
pub fn retyped(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    let columns = rows.columns().iter().zip(schema.fields()).map(|(column, field)| {
        if column.data_type() == field.data_type() {
            return Ok(column.clone());
        }
        cast_with_options(column, field.data_type(), &strictly)
            .map_err(|error| Diagnostic::data(format!("cannot store the column `{}`: {error}", field.name())))
    });
    batch::new(schema, columns.collect::<Result<_>>()?, rows.num_rows())
}
