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
                    prefetch_end(text);
                    text.extend_from_slice(bytes);
                }
                prefetch_end(&views[bucket as usize]);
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

/// Each of `parted` has room for all its values.
fn deal<T: Copy>(values: &[T], buckets: &[u32], parted: &mut [Vec<T>]) {
    for (&value, &bucket) in values.iter().zip(buckets) {
        let part = &mut parted[bucket as usize];
        prefetch_end(part);
        part.push(value);
    }
}

/// The processor follows a few streams of writes by itself, but not hundreds. This takes a tenth off a shuffled join.
#[inline]
fn prefetch_end<T>(values: &[T]) {
    let _next_line = values.as_ptr_range().end.cast::<i8>().wrapping_add(64);
    // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 processor has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_next_line);
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{BooleanArray, ListArray, NullArray, StringViewArray, TimestampSecondArray, UInt32Array};
    use arrow::datatypes::Int32Type;

    use super::*;

    #[test]
    fn each_bucket_gets_its_rows_in_order_and_only_their_text() {
        let mut rng = fastrand::Rng::with_seed(1);
        let numbers: Vec<Option<i32>> = (0..300).map(|_| rng.bool().then(|| rng.i32(0..30))).collect();
        let each = || numbers.iter().copied();
        let times = TimestampSecondArray::from_iter(each().map(|n| n.map(i64::from))).with_timezone("+02:00");
        let columns: [(&str, ArrayRef); 5] = [
            ("time", Arc::new(times)),
            ("text", Arc::new(StringViewArray::from_iter(each().map(|n| Some("é".repeat(n? as usize)))))),
            ("flag", Arc::new(BooleanArray::from_iter(each().map(|n| Some(n? > 9))))),
            ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(each().map(|n| Some([Some(n?)]))))),
            ("empty", Arc::new(NullArray::new(300))),
        ];
        let rows = RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true))).unwrap();
        let buckets: Vec<u32> = (0..300).map(|_| rng.u32(..4) * 2).collect();

        let blocks = part(batch::slices(&rows, 37).collect(), &buckets, 9).unwrap();
        assert_eq!(blocks.iter().map(|(bucket, _)| *bucket).collect::<Vec<_>>(), [0, 2, 4, 6]);
        for (bucket, block) in blocks {
            let own = UInt32Array::from_iter_values((0..300).filter(|&row| buckets[row as usize] as usize == bucket));
            assert_eq!(block, batch::take(&rows, &own).unwrap());
            let text = block.column(1).as_string_view();
            assert_eq!(text.data_buffers()[0].capacity(), text.total_buffer_bytes_used());
        }
    }
}
