//! Encoding one row group.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{FieldRef, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataOptions, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use penstock_base::{Cancel, Result, batch};

use super::layout::{self, Layout};
use super::{Codec, bug};
use crate::parquet::MAGIC;

/// A Parquet file with just these rows, as one row group.
pub fn encode(layout: &Layout, batches: &[RecordBatch], cancel: &Cancel) -> Result<Vec<u8>> {
    let mut file = Vec::with_capacity(batches.iter().map(batch::bytes).sum::<usize>() / 2);
    file.extend_from_slice(MAGIC);
    let mut chunks = Vec::new();
    for (index, field) in layout.encoded.fields().iter().enumerate() {
        cancel.check()?;
        let arrays: Vec<ArrayRef> = batches.iter().map(|rows| rows.column(index).clone()).collect();
        chunks.extend(encode_any(field, &arrays, layout.codec, &mut file).map_err(bug)?);
    }
    let group = RowGroupMetaData::builder(layout.stored.clone())
        .set_num_rows(batches.iter().map(|rows| rows.num_rows() as i64).sum())
        .set_total_byte_size(chunks.iter().map(ColumnChunkMetaData::uncompressed_size).sum())
        .set_column_metadata(chunks);
    layout.write_footer(vec![group.build().map_err(bug)?], false, &mut file).map_err(bug)?;
    Ok(file)
}

/// Appends a column of any type, with the `parquet` crate. A nested one has several chunks.
fn encode_any(
    field: &FieldRef,
    arrays: &[ArrayRef],
    codec: Codec,
    file: &mut Vec<u8>,
) -> ParquetResult<Vec<ColumnChunkMetaData>> {
    let properties = WriterProperties::builder()
        .set_compression(codec.into())
        .set_max_row_group_row_count(None)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    let schema = Arc::new(Schema::new([field.clone()]));
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?;
    for array in arrays {
        writer.write(&RecordBatch::try_new(schema.clone(), vec![array.clone()])?)?;
    }
    let alone = writer.into_inner()?;
    let (pages, group) = layout::unwrap(&alone, file.len() as u64, ParquetMetaDataOptions::new())?;
    file.extend_from_slice(pages);
    Ok(group.into_builder().take_columns())
}

impl From<Codec> for parquet::basic::Compression {
    fn from(codec: Codec) -> Self {
        match codec {
            Codec::None => Self::UNCOMPRESSED,
            Codec::Snappy => Self::SNAPPY,
            Codec::Gzip => Self::GZIP(Default::default()),
            Codec::Zstd => Self::ZSTD(Default::default()),
        }
    }
}
