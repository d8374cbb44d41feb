//! Rows that wait to become a row group.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use hashbrown::HashSet;
use penstock_base::batch;

use super::texts::buffers_of;

/// Rows, and their bytes in memory.
#[derive(Clone, Copy, Default)]
struct Size {
    rows: usize,
    bytes: usize,
}

/// A row group has reached one of these when it has either the rows or the bytes.
#[derive(Clone, Copy)]
pub struct Sizes {
    least: Size,
    full: Size,
}

impl Sizes {
    /// The rest of a task's memory is for the encoded rows, and for the operators before.
    pub fn within(task_bytes: usize) -> Self {
        let full = Size { rows: 1 << 18, bytes: (task_bytes / 4).min(128 << 20) };
        Self { full, least: Size { rows: 1 << 15, bytes: (full.bytes / 4).min(4 << 20) } }
    }
}

impl Size {
    fn reaches(self, other: Self) -> bool {
        self.rows >= other.rows || self.bytes >= other.bytes
    }
}

pub struct Waiting {
    sizes: Sizes,
    /// Each with its bytes.
    batches: VecDeque<(RecordBatch, usize)>,
    size: Size,
    /// The addresses of the buffers that the batches' text points into, and their size in all.
    pinned: HashSet<usize>,
    pinned_bytes: usize,
}

impl Waiting {
    pub fn new(sizes: Sizes) -> Self {
        Self { sizes, batches: VecDeque::new(), size: Size::default(), pinned: HashSet::new(), pinned_bytes: 0 }
    }

    pub fn add(&mut self, rows: RecordBatch) {
        for buffer in rows.columns().iter().flat_map(buffers_of) {
            if self.pinned_bytes <= self.sizes.full.bytes && self.pinned.insert(buffer.data_ptr().addr().get()) {
                self.pinned_bytes += buffer.capacity().max(buffer.len());
            }
        }
        // Copying text is only worth it when a few rows of each block would keep too many blocks.
        let rows = if self.pinned_bytes > self.sizes.full.bytes { batch::compact(&rows) } else { rows };
        let bytes = batch::bytes(&rows);
        self.size = Size { rows: self.size.rows + rows.num_rows(), bytes: self.size.bytes + bytes };
        self.batches.push_back((rows, bytes));
    }

    /// The rows of a full group, once those after them are enough for another.
    pub fn take_full_group(&mut self) -> Option<Vec<RecordBatch>> {
        if !self.size.reaches(self.sizes.full) {
            return None;
        }
        let mut taken = Size::default();
        let last = self.batches.iter().position(|(rows, bytes)| {
            taken = Size { rows: taken.rows + rows.num_rows(), bytes: taken.bytes + bytes };
            taken.reaches(self.sizes.full)
        })?;
        let rest = Size { rows: self.size.rows - taken.rows, bytes: self.size.bytes - taken.bytes };
        rest.reaches(self.sizes.least).then(|| self.take(last + 1, rest))
    }

    pub fn makes_a_group(&self) -> bool {
        self.size.reaches(self.sizes.least)
    }

    pub fn take_all(&mut self) -> Vec<RecordBatch> {
        self.take(self.batches.len(), Size::default())
    }

    fn take(&mut self, batches: usize, rest: Size) -> Vec<RecordBatch> {
        self.pinned.clear();
        (self.size, self.pinned_bytes) = (rest, 0);
        self.batches.drain(..batches).map(|(rows, _)| rows).collect()
    }
}
