//! Decoding the values of a page, for numbers and for text.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BinaryViewArray, Decimal128Array, StringViewArray, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use parquet::basic::Encoding;

use super::column::CUT;
use crate::parquet::bits::Word;
use crate::parquet::delta::Deltas;
use crate::typed::{Damage, damaged};

pub trait Values {
    /// What an array holds for each row.
    type Value: ArrowNativeType;
    /// The one encoding that is read beside plain values and dictionaries.
    const DELTA: Encoding;

    /// Goes on to a page with `count` values.
    fn start(&mut self, bytes: Buffer, count: usize, is_delta: bool) -> Result<(), Damage>;

    /// Appends the page's next values.
    fn read(&mut self, count: usize, values: &mut Vec<Self::Value>) -> Result<(), Damage>;

    /// Reads the page that comes before all others.
    fn dictionary(&mut self, bytes: Buffer, count: usize) -> Result<Vec<Self::Value>, Damage>;

    /// Makes an array of the dictionary's values, of those read since the last array, and of defaults under nulls.
    fn array(&mut self, values: Vec<Self::Value>, nulls: Option<NullBuffer>) -> Result<ArrayRef, Damage>;
}

/// Integers, floats and times, which go by their bits.
pub struct Numbers<T> {
    data_type: DataType,
    /// What is left of a plain page, or all of a delta page.
    bytes: Buffer,
    deltas: Option<Deltas<T>>,
}

impl<T> Numbers<T> {
    pub fn new(data_type: DataType) -> Self {
        Self { data_type, bytes: Buffer::default(), deltas: None }
    }
}

impl<T: Word + bytemuck::Pod> Values for Numbers<T> {
    type Value = T;
    const DELTA: Encoding = Encoding::DELTA_BINARY_PACKED;

    fn start(&mut self, bytes: Buffer, count: usize, is_delta: bool) -> Result<(), Damage> {
        self.deltas = is_delta.then(|| Deltas::new(&bytes, count).ok_or(CUT)).transpose()?;
        self.bytes = bytes;
        Ok(())
    }

    fn read(&mut self, count: usize, values: &mut Vec<T>) -> Result<(), Damage> {
        if let Some(deltas) = &mut self.deltas {
            values.extend_from_slice(deltas.next(&self.bytes, count).ok_or(CUT)?);
            return Ok(());
        }
        let bytes = self.bytes.get(..count * size_of::<T>()).ok_or(CUT)?;
        values.extend(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>));
        self.bytes.advance(count * size_of::<T>());
        Ok(())
    }

    fn dictionary(&mut self, bytes: Buffer, count: usize) -> Result<Vec<T>, Damage> {
        let mut values = Vec::new();
        self.start(bytes, count, false)?;
        self.read(count, &mut values)?;
        self.bytes = Buffer::default();
        Ok(values)
    }

    fn array(&mut self, values: Vec<T>, nulls: Option<NullBuffer>) -> Result<ArrayRef, Damage> {
        if let DataType::Decimal128(..) = self.data_type {
            let values = values.iter().map(|value| i128::from(value.widened())).collect();
            return Ok(Arc::new(Decimal128Array::new(values, nulls).with_data_type(self.data_type.clone())));
        }
        let data = ArrayData::builder(self.data_type.clone()).len(values.len()).nulls(nulls);
        Ok(make_array(data.add_buffer(Buffer::from_vec(values)).build()?))
    }
}

/// Text and bytes, as views into the pages.
#[derive(Default)]
pub struct Texts {
    is_utf8: bool,
    bytes: Buffer,
    position: usize,
    /// Those of a delta page, whose values follow each other with nothing between.
    lengths: Option<std::vec::IntoIter<i32>>,
    /// What the views of the next array point into.
    buffers: Vec<Buffer>,
    /// How many of those are the dictionary: one, unless all its values fit in their views.
    dictionary_buffers: usize,
}

const INLINE_BYTES: usize = 12;

impl Texts {
    pub fn new(is_utf8: bool) -> Self {
        Self { is_utf8, ..Self::default() }
    }
}

impl Values for Texts {
    type Value = u128;
    const DELTA: Encoding = Encoding::DELTA_LENGTH_BYTE_ARRAY;

    fn start(&mut self, bytes: Buffer, count: usize, is_delta: bool) -> Result<(), Damage> {
        (self.position, self.lengths) = (0, None);
        if is_delta {
            let mut deltas = Deltas::<i32>::new(&bytes, count).ok_or(CUT)?;
            self.lengths = Some(Vec::from(deltas.next(&bytes, count).ok_or(CUT)?).into_iter());
            self.position = deltas.position;
        }
        self.bytes = bytes;
        Ok(())
    }

    fn read(&mut self, count: usize, views: &mut Vec<u128>) -> Result<(), Damage> {
        if count == 0 {
            return Ok(());
        }
        let (bytes, buffer, first) = (self.bytes.as_slice(), self.buffers.len(), views.len());
        let (mut position, mut longest) = (self.position, 0);
        // Text is checked all at once. That holds for each value too, unless one ends in the middle of a character.
        let mut may_split_character = false;
        match &mut self.lengths {
            Some(lengths) => views.extend(lengths.take(count).map(|length| {
                let (start, length) = (position, length as u32 as usize);
                (position, longest) = (start + length, longest.max(length));
                may_split_character |= bytes.get(start).is_some_and(|byte| byte >> 6 == 0b10);
                view(bytes, start, length, buffer)
            })),
            None => {
                views.extend((0..count).map(|_| {
                    let length = bytes.get(position..position + 4).and_then(<[u8]>::first_chunk);
                    let (start, length) = (position + 4, length.map_or(0, |bytes| u32::from_le_bytes(*bytes) as usize));
                    (position, longest) = (start + length, longest.max(length));
                    view(bytes, start, length, buffer)
                }));
                // The lengths between the values are then not ASCII.
                may_split_character = longest > 0x7f;
            }
        }
        let span = bytes.get(self.position..position).filter(|_| views.len() == first + count).ok_or(CUT)?;
        let is_text = |bytes: &[u8]| simdutf8::basic::from_utf8(bytes).is_ok();
        let is_valid = match may_split_character {
            _ if !self.is_utf8 => true,
            false => is_text(span),
            true => {
                let (mut rest, gap) = (span, if self.lengths.is_some() { 0 } else { 4 });
                views[first..].iter().all(|&view| {
                    rest.split_off(..gap + view as u32 as usize).is_some_and(|value| is_text(&value[gap..]))
                })
            }
        };
        if !is_valid {
            return damaged("text is not valid UTF-8");
        }
        self.position = position;
        if longest > INLINE_BYTES {
            self.buffers.push(self.bytes.clone());
        }
        Ok(())
    }

    fn dictionary(&mut self, bytes: Buffer, count: usize) -> Result<Vec<u128>, Damage> {
        let mut views = Vec::new();
        bytes.get(..count * 4).ok_or(CUT)?;
        self.start(bytes, count, false)?;
        self.read(count, &mut views)?;
        self.dictionary_buffers = self.buffers.len();
        Ok(views)
    }

    fn array(&mut self, views: Vec<u128>, nulls: Option<NullBuffer>) -> Result<ArrayRef, Damage> {
        let buffers = self.buffers.clone();
        self.buffers.truncate(self.dictionary_buffers);
        // SAFETY: each view is empty, or was made by `read`, which found its bytes to lie within the page and to be
        // UTF-8 if they must, and which put the page at the view's index in `buffers`. Checking again would take as
        // long as decoding.
        Ok(unsafe {
            match self.is_utf8 {
                true => Arc::new(StringViewArray::new_unchecked(views.into(), buffers, nulls)),
                false => Arc::new(BinaryViewArray::new_unchecked(views.into(), buffers, nulls)),
            }
        })
    }
}

/// The view of a value in the buffer with the index `buffer`. It is nonsense if the value does not lie within `bytes`.
#[inline(always)]
fn view(bytes: &[u8], start: usize, length: usize, buffer: usize) -> u128 {
    /// By length, the bits of a value that its view holds.
    const MASKS: [u128; INLINE_BYTES + 2] = {
        let mut masks = [u32::MAX as u128; INLINE_BYTES + 2];
        let mut length = 0;
        while length <= INLINE_BYTES {
            masks[length] = (1 << (8 * length)) - 1;
            length += 1;
        }
        masks
    };
    let head =
        bytes.get(start..start + 16).and_then(<[u8]>::first_chunk).copied().unwrap_or_else(|| padded(bytes, start));
    let place = std::hint::select_unpredictable(length > INLINE_BYTES, (start as u64) << 32 | buffer as u64, 0);
    u128::from(place) << 64 | (u128::from_le_bytes(head) & MASKS[length.min(INLINE_BYTES + 1)]) << 32 | length as u128
}

#[cold]
fn padded(bytes: &[u8], start: usize) -> [u8; 16] {
    std::array::from_fn(|index| bytes.get(start + index).copied().unwrap_or(0))
}
