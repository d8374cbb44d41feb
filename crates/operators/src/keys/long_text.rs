//! Numbers for the texts that are too long for a view, so that every key packs into a fixed number of words.

use arrow::array::ByteView;
use arrow::buffer::Buffer;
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
    recent: Recent,
}

/// Where the latest texts lay. A file's dictionary shows as many views of the same few places, which need no hashing.
#[derive(Default)]
struct Recent {
    /// Holding it keeps its address from being used again.
    buffer: Option<Buffer>,
    /// How much of it has been viewed. Only when that is more than it holds is a place sure to come twice.
    viewed_bytes: usize,
    /// The offset, length and number of a text, by its offset over the least length.
    known: Vec<[u32; 3]>,
}

const LEAST_BYTES: usize = 13;
/// A larger buffer is no dictionary, and too much to hold on to.
const MOST_RECENT_BYTES: usize = 8 << 20;

impl Recent {
    /// Whether it is worth remembering the places of these texts.
    fn suits(&mut self, text: &Text) -> bool {
        let [buffer] = text.buffers() else { return false };
        if !self.buffer.as_ref().is_some_and(|held| held.ptr_eq(buffer)) {
            *self =
                Self { buffer: Some(buffer.clone()).filter(|_| buffer.len() <= MOST_RECENT_BYTES), ..Self::default() };
        }
        if self.known.is_empty() && self.buffer.is_some() {
            self.viewed_bytes += text.views.iter().map(|&view| view as u32 as usize).sum::<usize>();
            self.known.resize(
                if self.viewed_bytes > 2 * buffer.len() { buffer.len().div_ceil(LEAST_BYTES) } else { 0 },
                [0; 3],
            );
        }
        !self.known.is_empty()
    }
}

impl LongTexts {
    /// Calls `found` with each row that has a long text, and that text's number. Of two calls, the later counts.
    pub fn insert(&mut self, text: &Text, mut found: impl FnMut(usize, u32)) {
        if !self.recent.suits(text) {
            return self.insert_rows(text, &long_rows(text), found);
        }
        let mut known = std::mem::take(&mut self.recent.known);
        let mut unknown = long_rows(text);
        unknown.retain(|&row| {
            let ByteView { offset, length, .. } = text.views[row].into();
            let [known_offset, known_length, id] = known[offset as usize / LEAST_BYTES];
            found(row, id);
            (known_offset, known_length) != (offset, length)
        });
        self.insert_rows(text, &unknown, |row, id| {
            let ByteView { offset, length, .. } = text.views[row].into();
            known[offset as usize / LEAST_BYTES] = [offset, length, id];
            found(row, id);
        });
        self.recent.known = known;
    }

    fn insert_rows(&mut self, text: &Text, rows: &[usize], mut found: impl FnMut(usize, u32)) {
        for_each_chunk(text, rows, |rows, hashes, ids| {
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
        for_each_chunk(text, &long_rows(text), |rows, hashes, ids| {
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
        self.recent = Recent::default();
    }

    /// Also brings the guessed texts into the cache, in a loop short enough to wait for many at once.
    fn guess(&self, hashes: &[u64], ids: &mut [u32]) {
        ids.iter_mut().zip(hashes).for_each(|(id, &hash)| *id = self.slots.guess(hash));
        let ends = ids.iter().filter_map(|&id| self.ends.get(id as usize));
        std::hint::black_box(ends.fold(0, |all, &end| all ^ self.bytes[end - 1]));
    }
}

fn long_rows(text: &Text) -> Vec<usize> {
    let (mut rows, mut count) = (vec![0; text.views.len()], 0);
    for (row, &view) in text.views.iter().enumerate() {
        rows[count] = row;
        count += usize::from(is_long(view));
    }
    rows.truncate(count);
    rows
}

/// Gives `work` some of the rows, their hashes, and room for as many ids.
fn for_each_chunk(text: &Text, rows: &[usize], mut work: impl FnMut(&[usize], &[u64], &mut [u32])) {
    let (mut hashes, mut ids) = ([0; CHUNK], [0; CHUNK]);
    for rows in rows.chunks(CHUNK) {
        hashes.iter_mut().zip(rows).for_each(|(hash, &row)| *hash = xxh3_64(text.bytes(row)));
        work(rows, &hashes[..rows.len()], &mut ids[..rows.len()]);
    }
}
