//! Sorting rows in memory. As many bits of the keys as fit are packed above the row's number into one integer, and only
//! the rows that tie on those are packed and sorted again.

use arrow::array::{RecordBatch, UInt32Array};
use penstock_base::{Cancel, Result};

use super::SortKey;
use super::words::{Level, Words};

/// The numbers of the rows, in the order of their keys, and in their own where those are equal.
pub fn permutation(rows: &RecordBatch, keys: &[SortKey], cancel: &Cancel) -> Result<UInt32Array> {
    let mut order: Vec<u32> = (0..rows.num_rows() as u32).collect();
    let row_bits = bits(order.len() as u64);
    let mut packer = Packer { keys: Words::new(rows, keys)?, row_bits, words: Vec::new(), packed: Vec::new() };
    let mut spare = Vec::new();
    let mut unsorted = vec![(0..order.len(), Level::default())];
    while let Some((range, level)) = unsorted.pop() {
        cancel.check()?;
        let rows = &mut order[range.clone()];
        let (key_bits, level) = packer.pack(rows, level);
        if key_bits == 0 {
            continue;
        }
        sort_integers(&mut packer.packed, &mut spare, key_bits + row_bits);
        rows.iter_mut().zip(&packer.packed).for_each(|(row, packed)| *row = (packed & ((1 << row_bits) - 1)) as u32);
        if !packer.keys.ends_at(level) {
            let mut start = range.start;
            for ties in packer.packed.chunk_by(|one, other| (one ^ other) >> row_bits == 0) {
                if ties.len() > 1 {
                    unsorted.push((start..start + ties.len(), level));
                }
                start += ties.len();
            }
        }
    }
    Ok(order.into())
}

struct Packer {
    keys: Words,
    row_bits: u32,
    words: Vec<u64>,
    packed: Vec<u64>,
}

impl Packer {
    /// Gives how many bits of keys were packed, and the first level that is not wholly among them.
    fn pack(&mut self, rows: &[u32], mut level: Level) -> (u32, Level) {
        let room = u64::BITS - self.row_bits;
        let mut used = 0;
        self.packed.clear();
        self.packed.resize(rows.len(), 0);
        while used < room && !self.keys.ends_at(level) {
            if self.keys.skips(level) {
                level = level.next(true);
                continue;
            }
            let has_more = self.keys.fill(level, rows, &mut self.words);
            let (least, most) =
                self.words.iter().fold((u64::MAX, 0), |(least, most), &word| (word.min(least), word.max(most)));
            let needed = bits(most.saturating_sub(least));
            let taken = needed.min(room - used);
            if taken > 0 {
                for (packed, word) in self.packed.iter_mut().zip(&self.words) {
                    *packed = *packed << taken | (word - least) >> (needed - taken);
                }
            }
            used += taken;
            if taken == needed {
                level = level.next(has_more);
            }
        }
        self.packed.iter_mut().zip(rows).for_each(|(packed, &row)| *packed = *packed << self.row_bits | u64::from(row));
        (used, level)
    }
}

/// One counting pass on the highest of `width` bits leaves short runs, which the standard sort is quickest at.
fn sort_integers(values: &mut Vec<u64>, spare: &mut Vec<u64>, width: u32) {
    if values.len() < 256 || values.is_sorted() {
        return values.sort_unstable();
    }
    let digit_bits = (values.len().ilog2() - 2).min(13).min(width);
    let shift = width - digit_bits;
    let mut ends = vec![0u32; 1 << digit_bits];
    values.iter().for_each(|value| ends[(value >> shift) as usize] += 1);
    let mut total = 0;
    ends.iter_mut().for_each(|count| total += std::mem::replace(count, total));
    spare.resize(values.len(), 0);
    for &value in values.iter() {
        let end = &mut ends[(value >> shift) as usize];
        spare[*end as usize] = value;
        *end += 1;
    }
    let mut start = 0;
    for end in ends {
        spare[start..end as usize].sort_unstable();
        start = end as usize;
    }
    std::mem::swap(values, spare);
}

fn bits(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}
