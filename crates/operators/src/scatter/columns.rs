//! Parting batches into buckets, a column at a time, so that only one column's buckets are being written at once.

use std::cell::OnceCell;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanBufferBuilder, ByteView, GenericByteViewArray,
    MAX_INLINE_VIEW_LEN, PrimitiveArray, RecordBatch, downcast_primitive,
};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{BinaryViewType, ByteViewType, DataType, StringViewType};
use penstock_base::{Result, batch};

/// The rows of each bucket that has any, in their order. `buckets` has an entry for each row of all the batches.
pub fn part(batches: Vec<RecordBatch>, buckets: &[u32], bucket_count: usize) -> Result<Vec<(usize, RecordBatch)>> {
    let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(Vec::new()) };
    let mut counts = vec![0; bucket_count];
    buckets.iter().for_each(|&bucket| counts[bucket as usize] += 1);
    let layout = Layout { buckets, counts, slots: OnceCell::new() };
    let columns: Vec<Vec<ArrayRef>> = (0..schema.fields().len())
        .map(|index| batches.iter().map(|rows| rows.column(index).clone()).collect())
        .collect();
    // Each column is freed as soon as it is parted, and the next one reuses its memory.
    drop(batches);
    let mut parted: Vec<_> =
        columns.into_iter().map(|pieces| Ok(layout.column(&pieces)?.into_iter())).collect::<Result<_>>()?;
    let block = |bucket: usize| {
        let columns = parted.iter_mut().filter_map(Iterator::next).collect();
        Ok((bucket, batch::new(&schema, columns, layout.counts[bucket])?))
    };
    layout.filled().map(block).collect()
}

struct Layout<'a> {
    buckets: &'a [u32],
    counts: Vec<usize>,
    /// Each row's place in its bucket.
    slots: OnceCell<Vec<u32>>,
}

impl Layout<'_> {
    /// An array for each filled bucket.
    fn column(&self, pieces: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        macro_rules! primitive {
            ($type:ty) => {
                Ok(self.primitives::<$type>(pieces))
            };
        }
        downcast_primitive! {
            pieces[0].data_type() => (primitive),
            DataType::Utf8View => self.views::<StringViewType>(pieces),
            DataType::BinaryView => self.views::<BinaryViewType>(pieces),
            _ => self.interleaved(pieces),
        }
    }

    fn primitives<T: ArrowPrimitiveType>(&self, pieces: &[ArrayRef]) -> Vec<ArrayRef> {
        let mut values = self.vectors();
        for (piece, buckets) in self.with_buckets(pieces) {
            deal(piece.as_primitive::<T>().values(), buckets, &mut values);
        }
        let mut nulls = self.nulls(pieces);
        let array = |bucket: usize| {
            let array = PrimitiveArray::<T>::new(std::mem::take(&mut values[bucket]).into(), nulls[bucket].take());
            Arc::new(array.with_data_type(pieces[0].data_type().clone())) as ArrayRef
        };
        self.filled().map(array).collect()
    }

    fn views<T: ByteViewType>(&self, pieces: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let mut text_bytes = vec![0; self.counts.len()];
        for (piece, buckets) in self.with_buckets(pieces) {
            let piece = piece.as_byte_view::<T>();
            if !piece.data_buffers().is_empty() {
                for (&view, &bucket) in piece.views().iter().zip(buckets) {
                    let length = view as u32;
                    text_bytes[bucket as usize] += if length > MAX_INLINE_VIEW_LEN { length as usize } else { 0 };
                }
            }
        }
        let most_bytes = text_bytes.iter().copied().max().unwrap_or(0);
        if most_bytes > i32::MAX as usize {
            return self.interleaved(pieces);
        }
        let mut views = self.vectors();
        let mut texts: Vec<Vec<u8>> = text_bytes.into_iter().map(Vec::with_capacity).collect();
        for (piece, buckets) in self.with_buckets(pieces) {
            let piece = piece.as_byte_view::<T>();
            if most_bytes == 0 {
                deal(piece.views(), buckets, &mut views);
                continue;
            }
            let buffers = piece.data_buffers();
            for (&view, &bucket) in piece.views().iter().zip(buckets) {
                let mut view = ByteView::from(view);
                if view.length > MAX_INLINE_VIEW_LEN {
                    let text = &mut texts[bucket as usize];
                    let bytes = &buffers[view.buffer_index as usize][view.offset as usize..][..view.length as usize];
                    (view.buffer_index, view.offset) = (0, text.len() as u32);
                    text.extend_from_slice(bytes);
                }
                views[bucket as usize].push(view.as_u128());
            }
        }
        let mut nulls = self.nulls(pieces);
        let array = |bucket: usize| {
            let (views, text) = (std::mem::take(&mut views[bucket]), std::mem::take(&mut texts[bucket]));
            let buffers = if text.is_empty() { Vec::new() } else { vec![Buffer::from(text)] };
            // SAFETY: each view is a valid one, or points at a whole copy of the bytes that a valid one pointed at.
            let array =
                unsafe { GenericByteViewArray::<T>::new_unchecked(views.into(), buffers, nulls[bucket].take()) };
            Arc::new(array) as ArrayRef
        };
        Ok(self.filled().map(array).collect())
    }

    fn interleaved(&self, pieces: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let mut origins = self.vectors();
        for (piece, (_, buckets)) in self.with_buckets(pieces).enumerate() {
            buckets.iter().enumerate().for_each(|(row, &bucket)| origins[bucket as usize].push((piece, row)));
        }
        let pieces: Vec<&dyn Array> = pieces.iter().map(AsRef::as_ref).collect();
        self.filled().map(|bucket| Ok(arrow::compute::interleave(&pieces, &origins[bucket])?)).collect()
    }

    fn nulls(&self, pieces: &[ArrayRef]) -> Vec<Option<NullBuffer>> {
        let mut validity: Vec<Option<BooleanBufferBuilder>> = self.counts.iter().map(|_| None).collect();
        let mut first_row = 0;
        for piece in pieces {
            if let Some(nulls) = piece.nulls().filter(|nulls| nulls.null_count() > 0) {
                let slots = self.slots();
                for row in (!nulls.inner()).set_indices().map(|row| first_row + row) {
                    let bucket = self.buckets[row] as usize;
                    let valid = validity[bucket].get_or_insert_with(|| {
                        let mut valid = BooleanBufferBuilder::new(self.counts[bucket]);
                        valid.append_n(self.counts[bucket], true);
                        valid
                    });
                    valid.set_bit(slots[row] as usize, false);
                }
            }
            first_row += piece.len();
        }
        validity.into_iter().map(|valid| Some(NullBuffer::new(valid?.finish()))).collect()
    }

    fn slots(&self) -> &[u32] {
        self.slots.get_or_init(|| {
            let mut filled = vec![0; self.counts.len()];
            let next = |&bucket: &u32| {
                filled[bucket as usize] += 1;
                filled[bucket as usize] - 1
            };
            self.buckets.iter().map(next).collect()
        })
    }

    fn filled(&self) -> impl Iterator<Item = usize> {
        (0..self.counts.len()).filter(|&bucket| self.counts[bucket] > 0)
    }

    fn vectors<T>(&self) -> Vec<Vec<T>> {
        self.counts.iter().map(|&rows| Vec::with_capacity(rows)).collect()
    }

    fn with_buckets<'p>(&self, pieces: &'p [ArrayRef]) -> impl Iterator<Item = (&'p ArrayRef, &[u32])> {
        let mut rest = self.buckets;
        pieces.iter().map(move |piece| (piece, rest.split_off(..piece.len()).expect("each row has a bucket")))
    }
}

fn deal<T: Copy>(values: &[T], buckets: &[u32], parted: &mut [Vec<T>]) {
    for (&value, &bucket) in values.iter().zip(buckets) {
        parted[bucket as usize].push(value);
    }
}
