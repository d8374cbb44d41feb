//! Cutting the sort order into ranges of about equal size, at the keys of a sample.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::concat_batches;
use arrow::datatypes::Int64Type;
use penstock_base::{Cancel, Result, batch};

use super::words::{Level, Words};
use super::{SortKey, permutation};
use crate::order;

/// With this many, a range is rarely half as large again as the mean.
pub const SAMPLES_PER_RANGE: usize = 32;

/// Picks a row for about each `stride_bytes` of a stream, the same ones on every run.
pub struct Sampler<'a> {
    keys: &'a [SortKey],
    stride_bytes: usize,
    /// How far the next pick is from the start of the next batch.
    ahead_bytes: usize,
    picks: u64,
    samples: Vec<RecordBatch>,
}

impl<'a> Sampler<'a> {
    pub fn new(keys: &'a [SortKey], stride_bytes: usize, seed: usize) -> Self {
        let picks = (seed as u64) << 32;
        let mut sampler = Self { keys, stride_bytes: stride_bytes.max(1), ahead_bytes: 0, picks, samples: Vec::new() };
        sampler.ahead_bytes = sampler.jitter();
        sampler
    }

    pub fn push(&mut self, rows: &RecordBatch, first_row: u64) -> Result<()> {
        let row_bytes = batch::bytes(rows).div_ceil(rows.num_rows()).max(1);
        let mut picked = Vec::new();
        while self.ahead_bytes < row_bytes * rows.num_rows() {
            picked.push((self.ahead_bytes / row_bytes) as u32);
            self.ahead_bytes += (self.stride_bytes / 2 + self.jitter()).max(row_bytes);
        }
        self.ahead_bytes -= row_bytes * rows.num_rows();
        if picked.is_empty() {
            return Ok(());
        }
        let is_key = |&index: &usize| self.keys.iter().any(|key| &key.column == rows.schema_ref().field(index).name());
        let keys = rows.project(&(0..rows.num_columns()).filter(is_key).collect::<Vec<_>>())?;
        let numbers = Int64Array::from_iter_values(picked.iter().map(|&row| first_row as i64 + i64::from(row)));
        let (schema, mut columns, count) =
            batch::compact(&batch::take(&keys, &UInt32Array::from(picked))?).into_parts();
        columns.push(Arc::new(numbers));
        self.samples.push(batch::new(&order::with_position_field(&schema), columns, count)?);
        Ok(())
    }

    /// The keys of the picked rows, then their numbers.
    pub fn finish(&mut self) -> Result<Option<RecordBatch>> {
        let samples = std::mem::take(&mut self.samples);
        Ok(samples.first().map(|first| concat_batches(first.schema_ref(), &samples)).transpose()?)
    }

    /// Even steps could fall in time with a pattern in the rows.
    fn jitter(&mut self) -> usize {
        self.picks += 1;
        xxhash_rust::xxh3::xxh3_64(&self.picks.to_le_bytes()) as usize % self.stride_bytes
    }
}

/// The first row of each range but the first.
pub struct Ranges {
    keys: Vec<SortKey>,
    bounds: Words,
    /// Their numbers in the stream, at which the rows of an equal key are parted.
    numbers: Vec<u64>,
}

impl Ranges {
    /// At most `count` ranges, from what a [`Sampler`] gave. Unless it `parts_ties`, rows with equal keys share one.
    pub fn new(
        sample: &RecordBatch,
        keys: &[SortKey],
        count: usize,
        parts_ties: bool,
        cancel: &Cancel,
    ) -> Result<Self> {
        let order = permutation(sample, keys, cancel)?;
        let count = count.min(order.len());
        let picked = UInt32Array::from_iter_values((1..count).map(|range| order.value(range * order.len() / count)));
        let bounds = batch::take(sample, &picked)?;
        let numbers = bounds.column(bounds.num_columns() - 1).as_primitive::<Int64Type>().values();
        Self::at(&bounds, numbers.iter().map(|&number| if parts_ties { number as u64 } else { 0 }).collect(), keys)
    }

    /// Ranges that start at these rows, which are sorted and have these numbers.
    pub fn at(bounds: &RecordBatch, numbers: Vec<u64>, keys: &[SortKey]) -> Result<Self> {
        Ok(Self { keys: keys.to_vec(), bounds: Words::new(bounds, keys)?, numbers })
    }

    pub fn count(&self) -> usize {
        self.numbers.len() + 1
    }

    /// Each row's range. The first of them has the number `first_row`.
    pub fn find(&self, rows: &RecordBatch, first_row: u64) -> Result<Vec<u32>> {
        let keys = Words::new(rows, &self.keys)?;
        let mut found = vec![0; rows.num_rows()];
        let all_bounds: Vec<u32> = (0..self.numbers.len() as u32).collect();
        let (mut words, mut bound_words, mut ties) = (Vec::new(), Vec::new(), Vec::new());
        let mut open = vec![Tie {
            rows: (0..rows.num_rows() as u32).collect(),
            bounds: 0..all_bounds.len(),
            level: Level::default(),
        }];
        while let Some(Tie { rows, bounds, level }) = open.pop() {
            if keys.ends_at(level) || bounds.is_empty() {
                for row in rows {
                    let passed = self.numbers[bounds.clone()].partition_point(|&at| at <= first_row + u64::from(row));
                    found[row as usize] = (bounds.start + passed) as u32;
                }
                continue;
            }
            if keys.skips(level) && self.bounds.skips(level) {
                open.push(Tie { rows, bounds, level: level.next(true) });
                continue;
            }
            // Rows that tie with a null bound are null themselves, and have nothing more to compare in this key.
            if self.bounds.is_null(level, bounds.start) {
                open.push(Tie { rows, bounds, level: level.next(false) });
                continue;
            }
            keys.fill(level, &rows, &mut words);
            let level = level.next(self.bounds.fill(level, &all_bounds[bounds.clone()], &mut bound_words));
            let mut starts = vec![bounds.start];
            starts.extend(bound_words.chunk_by(PartialEq::eq).scan(bounds.start, |end, equal| {
                *end += equal.len();
                Some(*end)
            }));
            bound_words.dedup();
            if bound_words.len() == 1 && words.iter().all(|&word| word == bound_words[0]) {
                open.push(Tie { rows, bounds, level });
                continue;
            }
            ties.resize_with(bound_words.len(), Vec::new);
            for (rows, words) in rows.chunks(LANES).zip(words.chunks(LANES)) {
                for ((&row, word), below) in rows.iter().zip(words).zip(count_below(&bound_words, words)) {
                    found[row as usize] = starts[below] as u32;
                    if bound_words.get(below) == Some(word) {
                        ties[below].push(row);
                    }
                }
            }
            for (index, rows) in ties.drain(..).enumerate().filter(|(_, rows)| !rows.is_empty()) {
                open.push(Tie { rows, bounds: starts[index]..starts[index + 1], level });
            }
        }
        Ok(found)
    }
}

/// Rows and bounds that are all equal before `level`.
struct Tie {
    rows: Vec<u32>,
    bounds: Range<usize>,
    level: Level,
}

/// Each step of a binary search waits for the one before, so this many go side by side.
const LANES: usize = 8;

/// For each of a few words, how many of the `sorted` ones are smaller. There is at least one of those.
fn count_below(sorted: &[u64], words: &[u64]) -> [usize; LANES] {
    let words: [u64; LANES] = std::array::from_fn(|lane| words.get(lane).copied().unwrap_or(0));
    let (mut bases, mut size) = ([0; LANES], sorted.len());
    while size > 1 {
        let half = size / 2;
        for (base, word) in bases.iter_mut().zip(words) {
            *base = std::hint::select_unpredictable(sorted[*base + half] < word, *base + half, *base);
        }
        size -= half;
    }
    std::array::from_fn(|lane| bases[lane] + usize::from(sorted[bases[lane]] < words[lane]))
}
