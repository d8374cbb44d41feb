//! Rows of a bucket, whether they came through an exchange or a task parted them further on its own disk.

use std::sync::Arc;

use arrow::array::RecordBatch;
use penstock_base::{Result, SpillFile, Spilled, batch};
use penstock_plan::Block;

pub struct Piece<'a> {
    pub rows: usize,
    /// Its size in memory.
    pub bytes: usize,
    place: Place<'a>,
}

enum Place<'a> {
    Exchange(&'a Block),
    Disk(Spilled),
}

impl Piece<'_> {
    pub fn spill(rows: &RecordBatch, file: &Arc<SpillFile>) -> Result<Self> {
        Ok(Self { rows: rows.num_rows(), bytes: batch::bytes(rows), place: Place::Disk(file.write(rows)?) })
    }

    /// The rows, which stay for another reading.
    pub fn load(&self) -> Result<RecordBatch> {
        match &self.place {
            Place::Exchange(block) => block.load(),
            Place::Disk(spilled) => spilled.read(),
        }
    }

    pub fn take(self) -> Result<RecordBatch> {
        match self.place {
            Place::Exchange(block) => block.take(),
            Place::Disk(spilled) => spilled.read(),
        }
    }
}

impl<'a> From<&'a Block> for Piece<'a> {
    fn from(block: &'a Block) -> Self {
        Self { rows: block.rows, bytes: block.bytes, place: Place::Exchange(block) }
    }
}
