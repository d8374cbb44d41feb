//! The sending side of an exchange by key.
//!
//! A task with few rows would make many tiny blocks, so it uses fewer, coarser buckets. The buckets form a binary tree:
//! number `n + i` holds part `i` of `n`, for each power of two `n`.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use penstock_base::{Result, batch};
use penstock_plan::{Builder, Estimate, ExchangeId, ExchangeKind, Output, Settings, Stream};

use super::squeeze::Squeeze;
use crate::scatter::{self, Pending};
use crate::{keys, order};

/// About what a row takes in a table if its key is new, however narrow the row is.
pub const TABLE_ROW_BYTES: usize = 96;

/// Past this many parts, small blocks cost more than small tables save.
const MOST_FOR_CACHE: u64 = 256;

/// How rows are parted by key.
#[derive(Clone)]
pub struct Partition {
    /// The indices of the key columns.
    pub keys: Vec<usize>,
    /// A power of two.
    pub most_parts: usize,
}

impl Partition {
    pub fn new(keys: Vec<usize>, estimate: Estimate, settings: &Settings) -> Self {
        let bytes = estimate.bytes.max(estimate.rows.saturating_mul(TABLE_ROW_BYTES as u64));
        // A share need not fit in memory, only its table, so there are fewer and larger blocks than a sort would have.
        let enough = bytes.div_ceil(settings.task_bytes() as u64 / 4).max(MOST_FOR_CACHE).next_power_of_two();
        let for_size = scatter::bucket_count(Estimate { bytes, ..estimate }, settings).min(enough as usize);
        let most_parts = if keys.is_empty() { 1 } else { for_size.max((settings.threads * 4).next_power_of_two()) };
        Self { keys, most_parts }
    }

    pub fn key_columns(&self, rows: &RecordBatch) -> Vec<ArrayRef> {
        self.keys.iter().map(|&index| rows.column(index).clone()).collect()
    }

    /// For each row, `first` plus which of `parts` it belongs to.
    pub fn parts(&self, rows: &RecordBatch, seed: u64, parts: usize, first: usize) -> Result<Vec<u32>> {
        let mut hashes = Vec::new();
        keys::hash(&self.key_columns(rows), rows.num_rows(), seed, &mut hashes)?;
        Ok(hashes.iter().map(|&hash| (first + keys::bucket(hash, parts)) as u32).collect())
    }
}

/// An exchange, and the rows that go through it. Partial states may go too.
#[derive(Clone)]
pub struct Route {
    pub exchange: ExchangeId,
    pub schema: SchemaRef,
    /// Whether the last column is each row's ordinal in its task.
    pub has_ordinals: bool,
}

impl Route {
    pub fn new(builder: &mut Builder, input: &Stream, has_ordinals: bool) -> Self {
        let schema = if has_ordinals { order::with_position_field(&input.schema) } else { input.schema.clone() };
        Self { exchange: builder.exchange(ExchangeKind::ByKey), schema, has_ordinals }
    }

    /// The batch being pushed, with its ordinals if those are needed.
    pub fn numbered(&self, rows: RecordBatch, out: &Output) -> Result<RecordBatch> {
        if self.has_ordinals { order::with_ordinals(&rows, out.rows_before(), &self.schema) } else { Ok(rows) }
    }
}

/// One task's rows on their way. They all go to one level of the tree, so that those of a key stay in order.
pub struct Sender<'a> {
    partition: &'a Partition,
    route: &'a Route,
    settings: &'a Settings,
    /// Rows that wait while they may be all there is. `None` once there have been many.
    few: Option<Vec<RecordBatch>>,
    few_rows: usize,
    few_bytes: usize,
    pending: Pending,
    /// How the pending rows are squeezed, if they are.
    squeeze: Option<Squeeze>,
}

impl<'a> Sender<'a> {
    pub fn new(partition: &'a Partition, route: &'a Route, settings: &'a Settings) -> Self {
        let pending = Pending::new(2 * partition.most_parts, settings);
        Self { partition, route, settings, few: Some(Vec::new()), few_rows: 0, few_bytes: 0, pending, squeeze: None }
    }

    /// Sends rows with the route's own columns, of which many more may follow.
    pub fn push_many(&mut self, rows: RecordBatch, out: &mut Output) -> Result<()> {
        self.send_few(self.partition.most_parts, out)?;
        let buckets = self.buckets(&rows, self.partition.most_parts)?;
        let squeezed = loop {
            match self.squeeze.as_mut().map(|squeeze| squeeze.apply(&rows)).transpose()?.flatten() {
                Some(squeezed) => break squeezed,
                None => self.flush(out)?,
            }
            self.squeeze = Some(Squeeze::new(&rows, self.squeeze.take())?);
        };
        self.pending.push(squeezed, &buckets);
        if self.pending.is_full() { self.flush(out) } else { Ok(()) }
    }

    /// Sends rows or states that may be all, or nearly all, that there will be. None come after [`Self::push_many`].
    pub fn push_few(&mut self, rows: RecordBatch, out: &mut Output) -> Result<()> {
        self.few_rows += rows.num_rows();
        self.few_bytes += batch::bytes(&rows);
        let are_many =
            self.parts_for_few() == self.partition.most_parts || self.few_bytes > self.settings.task_bytes() / 8;
        if let Some(few) = self.few.as_mut().filter(|_| !are_many) {
            few.push(batch::compact(&rows));
            return Ok(());
        }
        self.send_few(self.partition.most_parts, out)?;
        self.send(rows, self.partition.most_parts, out)
    }

    pub fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.send_few(self.parts_for_few(), out)?;
        self.flush(out)
    }

    fn parts_for_few(&self) -> usize {
        let block_rows = self.settings.batch_rows.div_ceil(4);
        (self.few_rows / block_rows).next_power_of_two().min(self.partition.most_parts)
    }

    fn send_few(&mut self, parts: usize, out: &mut Output) -> Result<()> {
        self.few.take().into_iter().flatten().try_for_each(|rows| self.send(rows, parts, out))
    }

    fn send(&mut self, rows: RecordBatch, parts: usize, out: &mut Output) -> Result<()> {
        // The columns of states differ from batch to batch.
        let stands_alone = rows.schema_ref() != &self.route.schema;
        let buckets = self.buckets(&rows, parts)?;
        self.pending.push(rows, &buckets);
        if stands_alone || self.pending.is_full() { self.flush(out) } else { Ok(()) }
    }

    fn buckets(&self, rows: &RecordBatch, parts: usize) -> Result<Vec<u32>> {
        self.partition.parts(rows, 0, parts, parts)
    }

    fn flush(&mut self, out: &mut Output) -> Result<()> {
        let described = self.squeeze.as_ref().map(Squeeze::described);
        self.pending.drain(|bucket, block| {
            let (schema, columns, rows) = block.into_parts();
            out.send(self.route.exchange, bucket, batch::new(described.as_ref().unwrap_or(&schema), columns, rows)?)
        })
    }
}
