//! Making, measuring and showing batches.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{ByteViewType, DataType, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::Result;

/// A batch of `rows` rows. It may have no columns, when only the count is wanted.
pub fn new(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

/// The rows at `indices`, in that order.
pub fn take(batch: &RecordBatch, indices: &dyn Array) -> Result<RecordBatch> {
    new(batch.schema_ref(), arrow::compute::take_arrays(batch.columns(), indices, None)?, indices.len())
}

/// Slices of at most `rows` rows, without copying.
pub fn slices(batch: &RecordBatch, rows: usize) -> impl Iterator<Item = RecordBatch> {
    (0..batch.num_rows()).step_by(rows).map(move |start| batch.slice(start, rows.min(batch.num_rows() - start)))
}

/// The memory that the batch's own rows take, even if it is a slice of a larger one.
pub fn bytes(batch: &RecordBatch) -> usize {
    /// The array, its buffers' headers and the allocator's rounding, which dominate in tiny batches.
    const COLUMN_OVERHEAD: usize = 200;
    batch.columns().iter().map(|column| COLUMN_OVERHEAD + array_bytes(column)).sum()
}

/// As [`bytes`], for one column.
pub fn array_bytes(array: &ArrayRef) -> usize {
    fn views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> usize {
        let text = if array.data_buffers().is_empty() { 0 } else { array.total_buffer_bytes_used() };
        array.len() * size_of::<u128>() + text
    }
    match array.data_type() {
        DataType::Utf8View => views(array.as_string_view()),
        DataType::BinaryView => views(array.as_binary_view()),
        other => match other.primitive_width() {
            Some(width) => width * array.len(),
            None => array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size()),
        },
    }
}

/// Copies text out of buffers that hold mostly other things. Text points into the block that it was read from, so
/// whatever keeps a few rows of many batches calls this, or it keeps all those blocks.
pub fn compact(batch: &RecordBatch) -> RecordBatch {
    fn views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> Option<ArrayRef> {
        let held: usize = array.data_buffers().iter().map(|buffer| buffer.capacity().max(buffer.len())).sum();
        (held > 0 && held > array.total_buffer_bytes_used() / 4 * 5).then(|| Arc::new(array.gc()) as ArrayRef)
    }
    let columns = batch.columns().iter().map(|column| {
        match column.data_type() {
            DataType::Utf8View => views(column.as_string_view()),
            DataType::BinaryView => views(column.as_binary_view()),
            _ => None,
        }
        .unwrap_or_else(|| column.clone())
    });
    new(batch.schema_ref(), columns.collect(), batch.num_rows()).expect("the types and lengths are unchanged")
}

/// A value as people read it, with dates in ISO form, or `None` for a null.
pub fn cell_text(column: &dyn Array, row: usize) -> Option<String> {
    if column.data_type().is_null() || column.is_null(row) {
        return None;
    }
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::new().with_null("null"));
    Some(formatter.map_or_else(|error| error.to_string(), |formatter| formatter.value(row).to_string()))
}

/// A value as a message quotes it: `'text'`, `12` or `null`.
pub fn cell_literal(column: &dyn Array, row: usize) -> String {
    match cell_text(column, row) {
        None => "null".to_owned(),
        Some(text) if column.data_type().is_string() => format!("'{}'", crate::words::clipped(&text)),
        Some(text) => crate::words::clipped(&text),
    }
}
