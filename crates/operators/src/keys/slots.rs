//! A hash table of ids, whose owner keeps the keys.
//!
//! Rows go through it a chunk at a time. A first pass tries only each key's own slot, without a branch, so that the
//! processor waits for many cache misses at once; a second settles the rest in order.

use super::ABSENT;

/// Enough rows to overlap their cache misses, and few enough to mark in one word.
pub(super) const CHUNK: usize = u64::BITS as usize;

/// Open addressing with linear probing. A slot has an id plus one in the bits of `mask`, and bits of the hash above them.
#[derive(Default)]
pub(super) struct Slots {
    slots: Vec<u32>,
    mask: u32,
}

/// An empty slot, and the bits of the hash that belong in it.
pub(super) struct Vacancy {
    place: usize,
    tag: u32,
}

impl Slots {
    pub fn has_room(&self, keys: usize) -> bool {
        slots_for(keys) <= self.slots.len()
    }

    /// Starts again with room for `keys`, and with the keys that have these hashes, numbered from 0.
    pub fn rebuild(&mut self, keys: usize, hashes: impl Iterator<Item = u64>) {
        self.slots.clear();
        self.slots.resize(slots_for(keys).next_power_of_two(), 0);
        self.mask = (self.slots.len() - 1) as u32;
        for (id, hash) in hashes.enumerate() {
            if let Err(vacancy) = self.find(hash, |_| false) {
                self.fill(vacancy, id as u32);
            }
        }
    }

    /// What is in the hash's own slot, if that may be its key, and else [`ABSENT`].
    #[inline]
    pub fn guess(&self, hash: u64) -> u32 {
        let slot = self.slots[self.home(hash)] ^ self.tag(hash);
        std::hint::select_unpredictable(slot <= self.mask, slot.wrapping_sub(1), ABSENT)
    }

    #[inline]
    pub fn find(&self, hash: u64, is_key: impl Fn(u32) -> bool) -> Result<u32, Vacancy> {
        let (mut place, tag) = (self.home(hash), self.tag(hash));
        loop {
            let slot = self.slots[place];
            if slot == 0 {
                return Err(Vacancy { place, tag });
            }
            if slot ^ tag <= self.mask && is_key((slot ^ tag) - 1) {
                return Ok((slot ^ tag) - 1);
            }
            place = (place + 1) & self.mask as usize;
        }
    }

    #[inline]
    pub fn fill(&mut self, vacancy: Vacancy, id: u32) {
        self.slots[vacancy.place] = vacancy.tag | (id + 1);
    }

    pub fn clear(&mut self) {
        self.slots.fill(0);
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.slots.as_slice())
    }

    #[inline]
    fn home(&self, hash: u64) -> usize {
        ((hash >> 32) as u32 & self.mask) as usize
    }

    #[inline]
    fn tag(&self, hash: u64) -> u32 {
        hash as u32 & !self.mask
    }
}

/// The emptier a table is, the more keys are in their own slot. That is worth the room while it fits a cache.
fn slots_for(keys: usize) -> usize {
    (keys * 8).min(1 << 16).max((keys * 4).min(1 << 19)).max(keys * 2).max(2)
}
