//! Numbers for the texts that are too long for a view, so that every key packs into a fixed number of words.

use xxhash_rust::xxh3::xxh3_64;

use super::ABSENT;
use super::column::{Text, is_long};
use super::slots::{CHUNK, Slots};

#[derive(Default)]
pub(super) struct LongTexts {
    slots: Slots,
    hashes: Vec<u64>,
    /// Where each text ends in `bytes`.
    ends: Vec<usize>,
    bytes: Vec<u8>,
}

impl LongTexts {
    /// Calls `found` with each row that has a long text, and that text's number.
    pub fn insert(&mut self, text: &Text, mut found: impl FnMut(usize, u32)) {
        for_each_chunk(text, |rows, hashes, ids| {
            let room = self.hashes.len() + rows.len();
            if !self.slots.has_room(room) {
                self.slots.rebuild(room, self.hashes.iter().copied());
            }
            self.guess(hashes, ids);
            for ((&row, &hash), &id) in rows.iter().zip(hashes).zip(&*ids) {
                let bytes = text.bytes(row);
                if id != ABSENT && self.get(id) == bytes {
                    found(row, id);
                    continue;
                }
                let id = self.slots.find(hash, |id| self.get(id) == bytes).unwrap_or_else(|vacancy| {
                    let id = self.hashes.len() as u32;
                    self.slots.fill(vacancy, id);
                    self.hashes.push(hash);
                    self.bytes.extend_from_slice(bytes);
                    self.ends.push(self.bytes.len());
                    id
                });
                found(row, id);
            }
        });
    }

    /// As [`Self::insert`], with [`ABSENT`] for a new text.
    pub fn lookup(&self, text: &Text, mut found: impl FnMut(usize, u32)) {
        for_each_chunk(text, |rows, hashes, ids| {
            if self.hashes.is_empty() {
                return rows.iter().for_each(|&row| found(row, ABSENT));
            }
            self.guess(hashes, ids);
            for (&row, &hash) in rows.iter().zip(hashes) {
                found(row, self.slots.find(hash, |id| self.get(id) == text.bytes(row)).unwrap_or(ABSENT));
            }
        });
    }

    pub fn get(&self, id: u32) -> &[u8] {
        let start = id.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.bytes[start..self.ends[id as usize]]
    }

    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.slots.bytes() + self.hashes.len() * (size_of::<u64>() + size_of::<usize>()) + self.bytes.len()
    }

    pub fn clear(&mut self) {
        self.slots.clear();
        self.hashes.clear();
        self.ends.clear();
        self.bytes.clear();
    }

    /// Also brings the guessed texts into the cache, in a loop short enough to wait for many at once.
    fn guess(&self, hashes: &[u64], ids: &mut [u32]) {
        self.slots.guess(hashes, ids);
        let ends = ids.iter().filter_map(|&id| self.ends.get(id as usize));
        std::hint::black_box(ends.fold(0, |all, &end| all ^ self.bytes[end - 1]));
    }
}

/// Gives `work` some of the rows that have long texts, their hashes, and room for as many ids.
fn for_each_chunk(text: &Text, mut work: impl FnMut(&[usize], &[u64], &mut [u32])) {
    let (mut rows, mut hashes, mut ids) = ([0; CHUNK], [0; CHUNK], [0; CHUNK]);
    for (chunk, views) in text.views.chunks(CHUNK).enumerate() {
        let mut count = 0;
        for (offset, &view) in views.iter().enumerate() {
            rows[count] = chunk * CHUNK + offset;
            count += usize::from(is_long(view));
        }
        hashes.iter_mut().zip(&rows[..count]).for_each(|(hash, &row)| *hash = xxh3_64(text.bytes(row)));
        work(&rows[..count], &hashes[..count], &mut ids[..count]);
    }
}
