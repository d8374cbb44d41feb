//! From packed keys to their numbers: by an array while they are integers close together, and else by hashing.

use super::ABSENT;
use super::hash::fold;
use super::slots::{CHUNK, Slots};

/// A slot has 32 bits, and at most half of the slots are in use.
pub(super) const MOST_KEYS: usize = 1 << 30;

pub(super) struct Index {
    width: usize,
    /// The words of each key in turn.
    words: Vec<u64>,
    expected_keys: usize,
    slots: Slots,
    /// Whether the first word is a number, and the second, if there is one, says that it is null.
    is_one_number: bool,
    /// In the place of `slots`.
    array: Option<Array>,
    /// With this many keys, it is worth looking again at whether they are close together.
    next_choice: usize,
}

/// The id of each number from `least` on, and last of all that of null.
struct Array {
    least: i64,
    ids: Vec<u32>,
}

/// Calls a method that is compiled for each of the usual widths, and once more, as 0, for the rest.
macro_rules! for_width {
    ($index:ident.$method:ident($($argument:expr),*)) => {
        match $index.width {
            1 => $index.$method::<1>($($argument),*),
            2 => $index.$method::<2>($($argument),*),
            3 => $index.$method::<3>($($argument),*),
            4 => $index.$method::<4>($($argument),*),
            5 => $index.$method::<5>($($argument),*),
            6 => $index.$method::<6>($($argument),*),
            _ => $index.$method::<0>($($argument),*),
        }
    };
}

impl Index {
    pub fn new(width: usize, is_one_number: bool, expected_keys: usize) -> Self {
        let expected_keys = expected_keys.min(MOST_KEYS);
        let words = Vec::with_capacity(expected_keys * width);
        Self { width, words, expected_keys, slots: Slots::default(), is_one_number, array: None, next_choice: 0 }
    }

    pub fn len(&self) -> usize {
        self.words.len() / self.width
    }

    pub fn words(&self) -> &[u64] {
        &self.words
    }

    pub fn bytes(&self) -> usize {
        let array = self.array.as_ref().map_or(0, |array| size_of_val(array.ids.as_slice()));
        size_of_val(self.words.as_slice()) + self.slots.bytes() + array
    }

    pub fn clear(&mut self) {
        self.expected_keys = self.len();
        self.words.clear();
        self.slots.clear();
        (self.array, self.next_choice) = (None, 0);
    }

    /// Adds words of zero to each key.
    pub fn widen(&mut self, width: usize) {
        let padding = std::iter::repeat_n(&0, width - self.width);
        self.words = self.words.chunks(self.width).flat_map(|key| key.iter().chain(padding.clone())).copied().collect();
        (self.width, self.slots) = (width, Slots::default());
    }

    pub fn insert(&mut self, keys: &[u64], ids: &mut [u32]) {
        if self.is_one_number {
            self.choose_array(keys);
        }
        match (&mut self.array, self.width) {
            (Some(array), 1) => array.insert::<1>(keys, ids, &mut self.words),
            (Some(array), _) => array.insert::<2>(keys, ids, &mut self.words),
            (None, _) => for_width!(self.insert_hashed(keys, ids)),
        }
    }

    pub fn lookup(&self, keys: &[u64], ids: &mut [u32]) {
        match (&self.array, self.width) {
            _ if self.words.is_empty() => ids.fill(ABSENT),
            (Some(array), 1) => array.lookup::<1>(keys, ids),
            (Some(array), _) => array.lookup::<2>(keys, ids),
            (None, _) => for_width!(self.lookup_hashed(keys, ids)),
        }
    }

    /// Leaves an array that has a place for each of `keys`, or none if that would be too sparse.
    fn choose_array(&mut self, keys: &[u64]) {
        let count = (self.len() + keys.len() / self.width).max(self.expected_keys);
        match &self.array {
            Some(array) if array.covers(keys, self.width) => return,
            None if self.len() < self.next_choice => return,
            _ => (self.array, self.next_choice) = (None, self.len() * 2 + 1),
        }
        let numbers = self.words.chunks(self.width).chain(keys.chunks(self.width)).filter(|key| !is_null(key));
        let span = numbers.map(|key| key[0] as i64).fold(None, |span: Option<(i64, i64)>, number| {
            Some(span.map_or((number, number), |(least, most)| (least.min(number), most.max(number))))
        });
        let (least, most) = span.unwrap_or_default();
        // With eight places to a key, the array is about twice the size of the slots, and saves reading the keys.
        if most.abs_diff(least) < count as u64 * 8 {
            // The margin keeps a rising or falling run of keys from rebuilding the array with every batch.
            let margin = (most - least) / if self.words.is_empty() { 64 } else { 4 };
            let (least, most) = (least.saturating_sub(margin), most.saturating_add(margin));
            let mut array = Array { least, ids: vec![ABSENT; (most - least) as usize + 2] };
            for (id, key) in self.words.chunks(self.width).enumerate() {
                let place = array.place(key);
                array.ids[place] = id as u32;
            }
            (self.array, self.slots) = (Some(array), Slots::default());
        }
    }

    fn insert_hashed<const WIDTH: usize>(&mut self, keys: &[u64], ids: &mut [u32]) {
        let width = self.width::<WIDTH>();
        let mut chunk = Chunk::default();
        for (keys, ids) in keys.chunks(CHUNK * width).zip(ids.chunks_mut(CHUNK)) {
            let mut next = self.words.len() / width;
            if !self.slots.has_room(next + ids.len()) {
                let room = (next + ids.len()).max(self.expected_keys);
                self.slots.rebuild(room, self.words.chunks_exact(width).map(hash));
            }
            let missed = self.guess::<WIDTH>(keys, ids, &mut chunk);
            for &row in &chunk.missed[..missed] {
                let (row, key) = (row as usize, &keys[row as usize * width..][..width]);
                let found = self.slots.find(chunk.hashes[row], |id| same(self.key::<WIDTH>(id), key));
                ids[row] = found.unwrap_or_else(|vacancy| {
                    self.slots.fill(vacancy, next as u32);
                    self.words.extend_from_slice(key);
                    next += 1;
                    next as u32 - 1
                });
            }
        }
    }

    fn lookup_hashed<const WIDTH: usize>(&self, keys: &[u64], ids: &mut [u32]) {
        let width = self.width::<WIDTH>();
        let mut chunk = Chunk::default();
        for (keys, ids) in keys.chunks(CHUNK * width).zip(ids.chunks_mut(CHUNK)) {
            let missed = self.guess::<WIDTH>(keys, ids, &mut chunk);
            for &row in &chunk.missed[..missed] {
                let (row, key) = (row as usize, &keys[row as usize * width..][..width]);
                ids[row] = self.slots.find(chunk.hashes[row], |id| same(self.key::<WIDTH>(id), key)).unwrap_or(ABSENT);
            }
        }
    }

    /// Finds the keys that are in their own slots, lists the other rows in `chunk`, and gives their number.
    #[inline]
    fn guess<const WIDTH: usize>(&self, keys: &[u64], ids: &mut [u32], chunk: &mut Chunk) -> usize {
        let keys = keys.chunks_exact(self.width::<WIDTH>());
        chunk.hashes.iter_mut().zip(keys.clone()).for_each(|(hashed, key)| *hashed = hash(key));
        let Some(last) = (self.words.len() / self.width::<WIDTH>()).checked_sub(1) else {
            chunk.missed = std::array::from_fn(|row| row as u16);
            return ids.len();
        };
        self.slots.guess(&chunk.hashes, ids);
        let mut missed = 0;
        for (row, (id, key)) in ids.iter_mut().zip(keys).enumerate() {
            // Where there is no guess, the latest key serves as one.
            *id = (*id).min(last as u32);
            chunk.missed[missed % CHUNK] = row as u16;
            missed += usize::from(!same(self.key::<WIDTH>(*id), key));
        }
        missed
    }

    #[inline]
    fn key<const WIDTH: usize>(&self, id: u32) -> &[u64] {
        let start = id as usize * self.width::<WIDTH>();
        &self.words[start..start + self.width::<WIDTH>()]
    }

    #[inline]
    fn width<const WIDTH: usize>(&self) -> usize {
        if WIDTH == 0 { self.width } else { WIDTH }
    }
}

impl Array {
    fn covers(&self, keys: &[u64], width: usize) -> bool {
        let places = self.ids.len() as u64 - 1;
        let is_covered = |number: u64| number.wrapping_sub(self.least as u64) < places;
        match width {
            1 => keys.iter().fold(true, |all, &number| all & is_covered(number)),
            _ => keys.chunks_exact(2).fold(true, |all, key| all & (is_null(key) | is_covered(key[0]))),
        }
    }

    /// Past the end for a number that it does not cover.
    #[inline]
    fn place(&self, key: &[u64]) -> usize {
        let (offset, null) = (key[0].wrapping_sub(self.least as u64), self.ids.len() - 1);
        let number = if offset < null as u64 { offset as usize } else { usize::MAX };
        if is_null(key) { null } else { number }
    }

    fn lookup<const WIDTH: usize>(&self, keys: &[u64], ids: &mut [u32]) {
        for (id, key) in ids.iter_mut().zip(keys.as_chunks::<WIDTH>().0) {
            *id = self.ids.get(self.place(key)).copied().unwrap_or(ABSENT);
        }
    }

    fn insert<const WIDTH: usize>(&mut self, keys: &[u64], ids: &mut [u32], words: &mut Vec<u64>) {
        for (keys, ids) in keys.chunks(CHUNK * WIDTH).zip(ids.chunks_mut(CHUNK)) {
            self.lookup::<WIDTH>(keys, ids);
            if !ids.contains(&ABSENT) {
                continue;
            }
            // Each key is written where a new one would go, and stays if it is new, since a branch would often be wrong.
            let mut next = words.len() / WIDTH;
            words.resize((next + ids.len()) * WIDTH, 0);
            let known = words.as_chunks_mut::<WIDTH>().0;
            for (id, key) in ids.iter_mut().zip(keys.as_chunks::<WIDTH>().0) {
                let place = self.place(key);
                *id = self.ids[place].min(next as u32);
                (self.ids[place], known[next]) = (*id, *key);
                next += usize::from(*id as usize == next);
            }
            words.truncate(next * WIDTH);
        }
    }
}

struct Chunk {
    hashes: [u64; CHUNK],
    missed: [u16; CHUNK],
}

impl Default for Chunk {
    fn default() -> Self {
        Self { hashes: [0; CHUNK], missed: [0; CHUNK] }
    }
}

#[inline]
fn is_null(number: &[u64]) -> bool {
    number.get(1).is_some_and(|&null| null != 0)
}

#[inline]
fn same(one: &[u64], other: &[u64]) -> bool {
    one.iter().zip(other).fold(0, |differences, (one, other)| differences | (one ^ other)) == 0
}

/// Unrelated to the hash that picks buckets, since all the keys of a table may come from one bucket.
#[inline]
fn hash(key: &[u64]) -> u64 {
    const START: u64 = 0x510e_527f_ade6_82d1;
    const FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
    fold(key.iter().fold(START, |hash, word| fold(hash ^ word, FACTOR)), START)
}
