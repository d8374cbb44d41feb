//! A hash's items: a linked list in the order of iteration, with the items of one key side by side, and an index of it.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::ops::Bound;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// About what an item takes beside its key and data.
const ITEM_BYTES: usize = 80;
/// The item that the list starts and ends at, which holds nothing.
pub const ENDS: u32 = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Order {
    /// As the keys were added.
    #[default]
    Added,
    Ascending,
    Descending,
}

#[derive(Clone)]
pub struct Table {
    order: Order,
    items: Vec<Item>,
    vacant: Vec<u32>,
    hasher: RandomState,
    /// The first and the last item of each key.
    index: HashTable<[u32; 2]>,
    /// The keys, if their order matters.
    sorted: BTreeSet<Box<[u8]>>,
    additions: u64,
    pub bytes: usize,
}

#[derive(Clone, Default)]
struct Item {
    /// The key, then the data.
    bytes: Box<[u8]>,
    key_length: usize,
    /// The previous item and the next.
    links: [u32; 2],
    /// Tells it from earlier items in the same place. It is 0 for a vacancy.
    serial: u64,
}

/// An item, for as long as it is not removed.
#[derive(Clone, Copy)]
pub struct Mark(u32, u64);

impl Table {
    pub fn new(order: Order) -> Self {
        let (vacant, hasher, index, sorted) = Default::default();
        Self { order, items: vec![Item::default()], vacant, hasher, index, sorted, additions: 0, bytes: 0 }
    }

    /// An empty table, in which no mark of this one is valid.
    pub fn emptied(&self) -> Self {
        Self { additions: self.additions, ..Self::new(self.order) }
    }

    pub fn count(&self) -> usize {
        self.items.len() - 1 - self.vacant.len()
    }

    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<u32> {
        self.run_of(key).map(|[first, _]| first)
    }

    #[inline]
    fn run_of(&self, key: &[u8]) -> Option<[u32; 2]> {
        self.index.find(self.hasher.hash_one(key), |&[first, _]| self.key(first) == key).copied()
    }

    #[inline]
    pub fn key(&self, item: u32) -> &[u8] {
        self.items[item as usize].key()
    }

    #[inline]
    pub fn data(&self, item: u32) -> &[u8] {
        let item = &self.items[item as usize];
        &item.bytes[item.key_length..]
    }

    pub fn neighbour(&self, item: u32, forwards: bool) -> Option<u32> {
        Some(self.items[item as usize].links[usize::from(forwards)]).filter(|&neighbour| neighbour != ENDS)
    }

    pub fn mark(&self, item: u32) -> Mark {
        Mark(item, self.items[item as usize].serial)
    }

    pub fn marked(&self, Mark(item, serial): Mark) -> Option<u32> {
        self.items.get(item as usize).filter(|found| found.serial == serial).map(|_| item)
    }

    /// Adds an item after any others of its key.
    pub fn add(&mut self, key: &[u8], data: &[u8]) -> u32 {
        let item = self.vacant.pop().unwrap_or_else(|| {
            self.items.push(Item::default());
            self.items.len() as u32 - 1
        });
        let hash = self.hasher.hash_one(key);
        let run = self.index.find_mut(hash, |&[first, _]| self.items[first as usize].key() == key);
        let known = run.map(|run| std::mem::replace(&mut run[1], item));
        let previous = known.unwrap_or_else(|| self.item_before(key));
        let next = std::mem::replace(&mut self.items[previous as usize].links[1], item);
        self.items[next as usize].links[0] = item;
        self.additions += 1;
        self.items[item as usize] = Item {
            bytes: [key, data].concat().into(),
            key_length: key.len(),
            links: [previous, next],
            serial: self.additions,
        };
        self.bytes += ITEM_BYTES + key.len() + data.len();
        if known.is_none() {
            self.index
                .insert_unique(hash, [item; 2], |&[first, _]| self.hasher.hash_one(self.items[first as usize].key()));
            self.sorted.extend((self.order != Order::Added).then(|| key.into()));
        }
        item
    }

    /// The item after which a new key goes.
    fn item_before(&self, key: &[u8]) -> u32 {
        let before = match self.order {
            Order::Added => return self.items[ENDS as usize].links[0],
            Order::Ascending => self.sorted.range::<[u8], _>((Bound::Unbounded, Bound::Excluded(key))).next_back(),
            Order::Descending => self.sorted.range::<[u8], _>((Bound::Excluded(key), Bound::Unbounded)).next(),
        };
        before.and_then(|before| self.run_of(before)).map_or(ENDS, |[_, last]| last)
    }

    pub fn replace(&mut self, item: u32, data: &[u8]) {
        let item = &mut self.items[item as usize];
        self.bytes = self.bytes + item.key_length + data.len() - item.bytes.len();
        match &mut item.bytes[item.key_length..] {
            old if old.len() == data.len() => old.copy_from_slice(data),
            _ => item.bytes = [item.key(), data].concat().into(),
        }
    }

    pub fn remove(&mut self, item: u32) {
        let removed = &self.items[item as usize];
        let [previous, next] = removed.links;
        let hash = self.hasher.hash_one(removed.key());
        if let Ok(mut entry) =
            self.index.find_entry(hash, |&[first, _]| self.items[first as usize].key() == removed.key())
        {
            match entry.get().map(|end| end == item) {
                [true, true] => {
                    entry.remove();
                    self.sorted.remove(removed.key());
                }
                [true, false] => entry.get_mut()[0] = next,
                [false, true] => entry.get_mut()[1] = previous,
                [false, false] => {}
            }
        }
        self.bytes -= ITEM_BYTES + removed.bytes.len();
        (self.items[previous as usize].links[1], self.items[next as usize].links[0]) = (next, previous);
        self.items[item as usize] = Item::default();
        self.vacant.push(item);
    }
}

impl Item {
    #[inline]
    fn key(&self) -> &[u8] {
        &self.bytes[..self.key_length]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_sorted_list_under_random_changes() {
        let mut random = fastrand::Rng::with_seed(3);
        for order in [Order::Ascending, Order::Descending] {
            let (mut table, mut plain) = (Table::new(order), Vec::<(u8, u8)>::new());
            for data in 0..=255 {
                let key = random.u8(..12);
                match table.find(&[key]).filter(|_| random.u8(..3) == 0) {
                    Some(first) => {
                        table.remove(first);
                        plain.remove(plain.iter().position(|item| item.0 == key).unwrap());
                    }
                    None => {
                        table.add(&[key], &[data]);
                        plain.push((key, data));
                    }
                }
                plain.sort_by_key(|item| if order == Order::Ascending { item.0 } else { !item.0 });
                let items = std::iter::successors(table.neighbour(ENDS, true), |&item| table.neighbour(item, true));
                assert_eq!(Vec::from_iter(items.map(|item| (table.key(item)[0], table.data(item)[0]))), plain);
            }
        }
    }
}
