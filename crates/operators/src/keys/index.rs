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
        // With eight places to a key, the array is about twice the size of the slots, and saves reading the keys.
        let most_places = count as u64 * 8;
        let mut numbers = self.words.chunks(self.width).chain(keys.chunks(self.width)).filter(|key| !is_null(key));
        let first = numbers.next().map_or(0, |key| key[0] as i64);
        let span = numbers.try_fold((first, first), |(least, most), key| {
            Some((least.min(key[0] as i64), most.max(key[0] as i64)))
                .filter(|(least, most)| most.abs_diff(*least) < most_places)
        });
        if let Some((least, most)) = span {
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
        for (keys, ids) in keys.chunks(CHUNK * width).zip(ids.chunks_mut(CHUNK)) {
            let mut next = self.words.len() / width;
            if !self.slots.has_room(next + ids.len()) {
                let room = (next + ids.len()).max(self.expected_keys);
                self.slots.rebuild(room, self.words.chunks_exact(width).map(hash));
            }
            for row in self.guess::<WIDTH>(keys, ids) {
                let key = &keys[row * width..][..width];
                ids[row] =
                    self.slots.find(hash(key), |id| same(self.key::<WIDTH>(id), key)).unwrap_or_else(|vacancy| {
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
        for (keys, ids) in keys.chunks(CHUNK * width).zip(ids.chunks_mut(CHUNK)) {
            for row in self.guess::<WIDTH>(keys, ids) {
                let key = &keys[row * width..][..width];
                ids[row] = self.slots.find(hash(key), |id| same(self.key::<WIDTH>(id), key)).unwrap_or(ABSENT);
            }
        }
    }

    /// Finds the keys of a chunk that are in their own slots, and gives the other rows.
    #[inline]
    fn guess<const WIDTH: usize>(&self, keys: &[u64], ids: &mut [u32]) -> Rows {
        let keys = keys.chunks_exact(self.width::<WIDTH>());
        let Some(last) = (self.words.len() / self.width::<WIDTH>()).checked_sub(1) else {
            return Rows(u64::MAX << (CHUNK - ids.len()) >> (CHUNK - ids.len()));
        };
        // Where there is no guess, the latest key serves as one.
        for (id, key) in ids.iter_mut().zip(keys.clone()) {
            *id = self.slots.guess(hash(key)).min(last as u32);
        }
        let rows = ids.iter().zip(keys).rev();
        Rows(rows.fold(0, |missed, (&id, key)| 2 * missed + u64::from(!same(self.key::<WIDTH>(id), key))))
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

/// Some rows of a chunk, as bits.
struct Rows(u64);

impl Iterator for Rows {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let row = (self.0 != 0).then(|| self.0.trailing_zeros() as usize);
        self.0 &= self.0.wrapping_sub(1);
        row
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
    // A word equal to one of these hides the word that it is paired with, so they are numbers that no data holds.
    const START: u64 = 0x51c4_9be3_7d26_a8f5;
    const PAIRED: u64 = 0xb5ad_4e97_c381_6f2b;
    const FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;
    let (pairs, odd) = key.as_chunks();
    let hash = pairs.iter().fold(START, |hash, [low, high]| fold(hash ^ low, PAIRED ^ high));
    odd.iter().fold(hash, |hash, word| fold(hash ^ word, FACTOR))
}
