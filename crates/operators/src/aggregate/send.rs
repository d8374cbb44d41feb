//! The sending side of an exchange by key.
//!
//! A task with few rows would make many tiny blocks, so it uses fewer, coarser buckets. The buckets form a binary tree:
//! number `n + i` holds part `i` of `n`, for each power of two `n`.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use penstock_base::{Result, batch};
use penstock_plan::{Estimate, ExchangeId, Output, Settings};

use crate::keys;
use crate::scatter::{self, Scatter};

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
        let for_threads = (settings.threads * 4).next_power_of_two();
        let most_parts = if keys.is_empty() { 1 } else { scatter::bucket_count(estimate, settings).max(for_threads) };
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

/// One task's rows on their way. They all go to one level of the tree, so that those of a key stay in order.
pub struct Sender<'a> {
    partition: &'a Partition,
    settings: &'a Settings,
    exchange: ExchangeId,
    /// Rows that wait while they may be all there is.
    few: Vec<RecordBatch>,
    few_rows: usize,
    few_bytes: usize,
    scatter: Option<Level>,
}

struct Level {
    scatter: Scatter,
    parts: usize,
    /// That of the rows that wait in `scatter`.
    schema: Option<SchemaRef>,
}

impl<'a> Sender<'a> {
    pub fn new(partition: &'a Partition, exchange: ExchangeId, settings: &'a Settings) -> Self {
        Self { partition, settings, exchange, few: Vec::new(), few_rows: 0, few_bytes: 0, scatter: None }
    }

    /// Sends rows of which many more may follow.
    pub fn push_many(&mut self, rows: RecordBatch, out: &mut Output) -> Result<()> {
        self.few.push(rows);
        self.send(self.partition.most_parts, out)
    }

    /// Sends rows that may be all, or nearly all, that there will be.
    pub fn push_few(&mut self, rows: RecordBatch, out: &mut Output) -> Result<()> {
        self.few_rows += rows.num_rows();
        self.few_bytes += batch::bytes(&rows);
        let are_many =
            self.parts_for_few() == self.partition.most_parts || self.few_bytes > self.settings.task_bytes() / 8;
        if are_many || self.scatter.is_some() {
            return self.push_many(rows, out);
        }
        self.few.push(batch::compact(&rows));
        Ok(())
    }

    pub fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.send(self.parts_for_few(), out)?;
        self.scatter.take().map_or(Ok(()), |mut level| level.scatter.finish(out))
    }

    fn parts_for_few(&self) -> usize {
        let block_rows = self.settings.batch_rows.div_ceil(4);
        (self.few_rows / block_rows).next_power_of_two().min(self.partition.most_parts)
    }

    /// Uses this many parts, unless it has begun with another number.
    fn send(&mut self, parts: usize, out: &mut Output) -> Result<()> {
        let new = || Level { scatter: Scatter::new(self.exchange, 2 * parts, self.settings), parts, schema: None };
        let level = self.scatter.get_or_insert_with(new);
        for rows in self.few.drain(..) {
            if level.schema.replace(rows.schema()).is_some_and(|before| before != rows.schema()) {
                level.scatter.finish(out)?;
            }
            let buckets = self.partition.parts(&rows, 0, level.parts, level.parts)?;
            level.scatter.push(rows, &buckets, out)?;
        }
        Ok(())
    }
}
