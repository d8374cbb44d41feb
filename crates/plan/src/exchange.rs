//! Rows on their way from one stage to another: numbered buckets of blocks, in memory while the budget allows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use penstock_base::{Diagnostic, Memory, Reservation, Result, SpillFile, Spilled, batch};
use serde::{Deserialize, Serialize};

use crate::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExchangeId(pub(crate) usize);

/// Why rows cross to another stage. The sender picks the buckets; the kind tells users and engines what they mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExchangeKind {
    /// Rows with one key share a bucket.
    ByKey,
    /// Each bucket is a range of the sort order.
    Sorted,
    /// Every task reads all of it.
    Broadcast,
    /// One task reads all of it.
    Coalesce,
    /// Each bucket is a range of positions.
    RestoreOrder,
    /// Rows stay in their partition, and wait.
    Hold,
}

impl ExchangeKind {
    pub fn label(self) -> &'static str {
        match self {
            Self::ByKey => "by key",
            Self::Sorted => "sorted",
            Self::Broadcast => "broadcast",
            Self::Coalesce => "coalesce",
            Self::RestoreOrder => "restore order",
            Self::Hold => "hold",
        }
    }
}

/// All that was sent to an exchange. A bucket's blocks are in the order of their producers, then of sending. They need
/// not have the same columns.
#[derive(Default)]
pub struct Received {
    buckets: Vec<Vec<Block>>,
    offsets: Vec<u64>,
    extent: u64,
    /// Of the row after the last, if it was deferred.
    pub(crate) failure: Option<Diagnostic>,
}

impl Received {
    /// One more than the last bucket that got a row.
    pub fn buckets(&self) -> usize {
        self.buckets.len()
    }

    pub fn blocks(&self, bucket: usize) -> &[Block] {
        self.buckets.get(bucket).map_or(&[], Vec::as_slice)
    }

    /// The blocks of these buckets, bucket after bucket.
    pub fn blocks_of(&self, buckets: Range<usize>) -> impl Iterator<Item = &Block> + Clone {
        buckets.flat_map(|bucket| self.blocks(bucket))
    }

    pub fn all_blocks(&self) -> impl Iterator<Item = &Block> + Clone {
        self.blocks_of(0..self.buckets())
    }

    /// Runs of neighbouring buckets, each within `bytes` unless it is a single bucket. There is always at least one.
    pub fn groups(&self, bytes: usize) -> Vec<Range<usize>> {
        let mut groups = Vec::new();
        let (mut start, mut held) = (0, 0);
        for (bucket, blocks) in self.buckets.iter().enumerate() {
            let size: usize = blocks.iter().map(|block| block.bytes).sum();
            if held > 0 && size > 0 && held + size > bytes {
                groups.push(start..bucket);
                (start, held) = (bucket, 0);
            }
            held += size;
        }
        groups.push(start..self.buckets());
        groups
    }

    /// How many rows went into the sender in the partitions before `producer`. With a row's ordinal in its own
    /// partition, this gives its number in the whole stream, which is the same on every engine.
    pub fn offset(&self, producer: usize) -> u64 {
        self.offsets[producer]
    }

    /// How many rows went into the sender in all.
    pub fn extent(&self) -> u64 {
        self.extent
    }

    pub(crate) fn add_producer(&mut self, rows: Range<u64>) {
        self.offsets.push(rows.start);
        self.extent = rows.end;
    }

    pub(crate) fn add(&mut self, bucket: usize, block: Block) {
        if self.failure.is_some() {
            return;
        }
        if self.buckets.len() <= bucket {
            self.buckets.resize_with(bucket + 1, Vec::new);
        }
        self.buckets[bucket].push(block);
    }
}

/// One batch that was sent.
pub struct Block {
    /// The partition that sent it.
    pub producer: usize,
    pub rows: usize,
    /// Its size in memory.
    pub bytes: usize,
    content: Mutex<Option<Content>>,
}

enum Content {
    Held { batch: RecordBatch, _reservation: Reservation },
    Spilled(Spilled),
}

impl Block {
    /// The rows, which stay for other readers.
    pub fn load(&self) -> Result<RecordBatch> {
        Self::rows_of(self.content.lock().as_ref())
    }

    /// The rows, for their last reader. Their memory is free for other blocks at once.
    pub fn take(&self) -> Result<RecordBatch> {
        Self::rows_of(self.content.lock().take().as_ref())
    }

    /// Frees its memory, when no one will read it again.
    pub fn discard(&self) {
        self.content.lock().take();
    }

    fn rows_of(content: Option<&Content>) -> Result<RecordBatch> {
        match content {
            Some(Content::Held { batch, .. }) => Ok(batch.clone()),
            Some(Content::Spilled(spilled)) => spilled.read(),
            None => Err(Diagnostic::internal("a block was read after it was taken")),
        }
    }

    pub(crate) fn spilled_bytes(&self) -> usize {
        match &*self.content.lock() {
            Some(Content::Spilled(spilled)) => spilled.bytes(),
            _ => 0,
        }
    }
}

/// Makes the blocks of one stage.
pub(crate) struct Store<'a> {
    settings: &'a Settings,
    memory: &'a Memory,
    /// One for each thread, since the kernel lets only one write to a file at a time.
    files: Vec<Mutex<Option<Arc<SpillFile>>>>,
}

impl<'a> Store<'a> {
    pub fn new(settings: &'a Settings, memory: &'a Memory) -> Self {
        Self { settings, memory, files: (0..settings.threads.min(32)).map(|_| Mutex::default()).collect() }
    }

    pub fn keep(&self, producer: usize, batch: &RecordBatch) -> Result<Block> {
        let bytes = batch::bytes(batch);
        let content = match self.memory.try_reserve(bytes) {
            Some(_reservation) => Content::Held { batch: batch::compact(batch), _reservation },
            None => Content::Spilled(self.file(producer)?.write(batch)?),
        };
        Ok(Block { producer, rows: batch.num_rows(), bytes, content: Mutex::new(Some(content)) })
    }

    fn file(&self, producer: usize) -> Result<Arc<SpillFile>> {
        match &mut *self.files[producer % self.files.len()].lock() {
            Some(file) => Ok(file.clone()),
            empty => Ok(empty.insert(SpillFile::create(&self.settings.temp_dir)?).clone()),
        }
    }
}
