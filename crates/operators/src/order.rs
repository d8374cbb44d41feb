//! Hidden positions, by which rows get their order back after an exchange by key.
//!
//! A sender appends each row's [ordinal](with_ordinals) in its task. A reader adds the rows of earlier tasks, which
//! gives the row's [position](positioned) in the whole stream. At the end, [`restore`] sorts by it and drops it.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Int64Type, Schema, SchemaRef};
use penstock_base::{Result, batch, columns};
use penstock_plan::{Builder, ExchangeId, ExchangeKind, Operator, Output, Processor, Received, Stream, Task, Wiring};

use crate::scatter::{self, Scatter};
use crate::sort::{SortKey, SortedBuckets};

/// An `Int64` column for positions, under a name that `schema` does not use.
pub fn position_field(schema: &Schema) -> FieldRef {
    columns::field(columns::unused_name("position", columns::names(schema)), DataType::Int64)
}

/// `schema`, then a column for positions.
pub fn with_position_field(schema: &Schema) -> SchemaRef {
    columns::schema(schema.fields().iter().cloned().chain([position_field(schema)]))
}

/// `rows` and a last column that counts from `first`, which is usually [`Output::rows_before`].
pub fn with_ordinals(rows: &RecordBatch, first: u64, schema: &SchemaRef) -> Result<RecordBatch> {
    let ordinals = Int64Array::from_iter_values((0..rows.num_rows() as i64).map(|row| first as i64 + row));
    let columns = rows.columns().iter().cloned().chain([Arc::new(ordinals) as ArrayRef]);
    batch::new(schema, columns.collect(), rows.num_rows())
}

/// A block from `producer`, with the ordinals in its last column turned into positions in the whole stream.
pub fn positioned(rows: RecordBatch, producer: usize, received: &Received) -> Result<RecordBatch> {
    let (schema, mut columns, count) = rows.into_parts();
    let ordinals = columns.pop().expect("there is a column of ordinals");
    columns.push(shifted(&ordinals, received.offset(producer)));
    batch::new(&schema, columns, count)
}

pub fn shifted(positions: &ArrayRef, offset: u64) -> ArrayRef {
    Arc::new(positions.as_primitive::<Int64Type>().unary::<_, Int64Type>(|position| position + offset as i64))
}

/// The rows of `input` in the order of its last column, an `Int64` position, and without that column. Rows of one
/// position keep their order.
///
/// Positions count the rows that went into the senders of `numbered_by`, one exchange after the other. Any beyond
/// those are put in order too, but by a single task.
pub fn restore(builder: &mut Builder, input: &Stream, numbered_by: &[ExchangeId]) -> Stream {
    let exchange = builder.exchange(ExchangeKind::RestoreOrder);
    let buckets = scatter::bucket_count(input.estimate, builder.settings());
    builder.attach(input, SendByPosition { exchange, buckets, numbered_by: numbered_by.to_vec() }, Vec::new());
    let (position, kept) = input.schema.fields().split_last().expect("there is a column of positions");
    let schema = columns::schema(kept.iter().cloned());
    let keys = vec![SortKey::ascending(position.name())];
    let source = SortedBuckets::new(exchange, keys, schema.clone(), "restore the order".to_owned());
    builder.source(source, schema, input.estimate)
}

struct SendByPosition {
    exchange: ExchangeId,
    buckets: usize,
    numbered_by: Vec<ExchangeId>,
}

impl Operator for SendByPosition {
    fn describe(&self) -> String {
        "send by position".to_owned()
    }

    fn wiring(&self) -> Wiring {
        Wiring { reads: self.numbered_by.clone(), ..Wiring::sends([self.exchange]) }
    }

    fn start<'a>(&'a self, task: &'a Task) -> Result<Box<dyn Processor + 'a>> {
        let extent: u64 = self.numbered_by.iter().map(|&exchange| task.received(exchange).extent()).sum();
        Ok(Box::new(PositionRanges {
            width_bits: extent.div_ceil(self.buckets as u64).next_power_of_two().ilog2(),
            last_bucket: self.buckets as i64 - 1,
            scatter: Scatter::new(self.exchange, self.buckets, task.settings),
        }))
    }
}

struct PositionRanges {
    width_bits: u32,
    last_bucket: i64,
    scatter: Scatter,
}

impl Processor for PositionRanges {
    fn push(&mut self, rows: RecordBatch, out: &mut Output) -> Result<()> {
        let positions = rows.column(rows.num_columns() - 1).as_primitive::<Int64Type>().values();
        let bucket = |position: &i64| (position >> self.width_bits).clamp(0, self.last_bucket) as u32;
        let buckets: Vec<u32> = positions.iter().map(bucket).collect();
        self.scatter.push(rows, &buckets, out)
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.scatter.finish(out)
    }
}
