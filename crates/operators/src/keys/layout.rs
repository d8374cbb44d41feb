//! Packing the columns of a key into a few 64-bit words, and unpacking them.
//!
//! Narrow numbers share a word. Text takes two: its view if it is short, and else its number among the long texts.
//! Bits for null numbers follow the other words, and only once there has been such a null.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryViewArray, StringViewArray, make_view};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use penstock_base::Result;

use super::column::{self, Column, NULL_VIEW, Values, is_long};
use super::long_text::LongTexts;

pub(super) struct Layout {
    fields: Vec<Field>,
    value_words: usize,
    null_words: usize,
    long_texts: LongTexts,
}

struct Field {
    data_type: DataType,
    /// `None` for text.
    bits: Option<u32>,
    word: usize,
    shift: u32,
}

/// In the place of a length, where a long text's number stands for it.
const LONG: u64 = u32::MAX as u64;

impl Layout {
    pub fn new(types: impl IntoIterator<Item = DataType>) -> Self {
        let mut used_bits: Vec<u32> = Vec::new();
        let mut place = |data_type: DataType| {
            let bits = column::number_bits(&data_type);
            let size = bits.unwrap_or(128);
            let word = used_bits.iter().position(|used| used + size <= 64).unwrap_or(used_bits.len());
            used_bits.resize(used_bits.len().max(word + size.div_ceil(64) as usize), 0);
            let shift = used_bits[word];
            used_bits[word..][..size.div_ceil(64) as usize].iter_mut().for_each(|used| *used += size.min(64));
            Field { data_type, bits, word, shift }
        };
        let fields = types.into_iter().map(&mut place).collect();
        Self { fields, value_words: used_bits.len().max(1), null_words: 0, long_texts: LongTexts::default() }
    }

    /// In words.
    pub fn width(&self) -> usize {
        self.value_words + self.null_words
    }

    pub fn is_one_number(&self) -> bool {
        self.value_words == 1 && self.fields.len() <= 1
    }

    /// Whether keys had to become wider. The new words are zero in the keys that were packed before.
    pub fn make_room_for_nulls(&mut self, columns: &[Column]) -> bool {
        let widens = self.nulls_without_room(columns).next().is_some();
        if widens {
            self.null_words = self.fields.len().div_ceil(64);
        }
        widens
    }

    pub fn nulls_without_room<'a>(&self, columns: &'a [Column]) -> impl Iterator<Item = &'a NullBuffer> + use<'a> {
        let columns = if self.null_words == 0 { columns } else { &[] };
        columns.iter().filter_map(|column| column.nulls.as_ref())
    }

    /// The words of each row in turn. Long texts that are new get a number.
    pub fn pack_new<'a>(&mut self, columns: &'a [Column], rows: usize, words: &'a mut Vec<u64>) -> &'a [u64] {
        if let Some(words) = self.already_packed(columns) {
            return words;
        }
        self.pack_short(columns, rows, words);
        let width = self.width();
        for (word, text) in with_long_text(&self.fields, columns) {
            self.long_texts.insert(text, |row, id| put_long(&mut words[row * width + word..], id));
        }
        words
    }

    /// The words of each row in turn. Those of a row with a new long text match no key.
    pub fn pack_known<'a>(&self, columns: &'a [Column], rows: usize, words: &'a mut Vec<u64>) -> &'a [u64] {
        if let Some(words) = self.already_packed(columns) {
            return words;
        }
        self.pack_short(columns, rows, words);
        for (word, text) in with_long_text(&self.fields, columns) {
            self.long_texts.lookup(text, |row, id| put_long(&mut words[row * self.width() + word..], id));
        }
        words
    }

    pub fn unpack(&self, words: &[u64], ids: &[u32]) -> Result<Vec<ArrayRef>> {
        let width = self.width();
        let unpack = |(index, field): (usize, &Field)| {
            let keys = ids.iter().map(|&id| &words[id as usize * width..][..width]);
            let narrow = keys.clone().map(|key| key[field.word] >> field.shift);
            let wide = keys.clone().map(|key| u128::from(key[field.word]) | u128::from(key[field.word + 1]) << 64);
            let bits = match field.bits {
                Some(8) => Buffer::from_vec(narrow.map(|bits| bits as u8).collect()),
                Some(16) => Buffer::from_vec(narrow.map(|bits| bits as u16).collect()),
                Some(32) => Buffer::from_vec(narrow.map(|bits| bits as u32).collect()),
                Some(64) => Buffer::from_vec(narrow.collect()),
                Some(_) => Buffer::from_vec(wide.collect()),
                None => return self.unpack_text(&field.data_type, wide.collect()),
            };
            let valid = keys.map(|key| key[self.value_words + index / 64] >> (index % 64) & 1 == 0);
            column::from_bits(&field.data_type, bits, ids.len(), (self.null_words > 0).then(|| valid.collect()))
        };
        self.fields.iter().enumerate().map(unpack).collect()
    }

    pub fn bytes(&self) -> usize {
        self.long_texts.bytes()
    }

    pub fn clear(&mut self) {
        self.long_texts.clear();
    }

    fn already_packed<'a>(&self, columns: &'a [Column]) -> Option<&'a [u64]> {
        match columns {
            _ if self.null_words > 0 => None,
            [Column { values: Values::Bits64(values), .. }] => Some(values),
            [Column { values: Values::Text(text), .. }] if !text.has_long && cfg!(target_endian = "little") => {
                Some(bytemuck::cast_slice(&text.views))
            }
            _ => None,
        }
    }

    fn pack_short(&self, columns: &[Column], rows: usize, words: &mut Vec<u64>) {
        fn narrow<T: ArrowNativeType + Into<u64>>(words: &mut [u64], width: usize, field: &Field, values: &[T]) {
            let keys = words.chunks_exact_mut(width).zip(values);
            match field.shift {
                0 => keys.for_each(|(key, &value)| key[field.word] = value.into()),
                shift => keys.for_each(|(key, &value)| key[field.word] |= value.into() << shift),
            }
        }
        fn wide(words: &mut [u64], width: usize, field: &Field, values: &[u128]) {
            for (key, &value) in words.chunks_exact_mut(width).zip(values) {
                key[field.word..field.word + 2].copy_from_slice(&[value as u64, (value >> 64) as u64]);
            }
        }
        let width = self.width();
        // The first column in each word overwrites it, so only the bits for nulls need clearing.
        if self.null_words > 0 {
            words.clear();
        }
        words.resize(rows * width, 0);
        for (index, (field, column)) in self.fields.iter().zip(columns).enumerate() {
            match &column.values {
                Values::Bits8(values) => narrow(words, width, field, values),
                Values::Bits16(values) => narrow(words, width, field, values),
                Values::Bits32(values) => narrow(words, width, field, values),
                Values::Bits64(values) => narrow(words, width, field, values),
                Values::Bits128(values) => wide(words, width, field, bytemuck::cast_slice(values)),
                Values::Text(text) => wide(words, width, field, &text.views),
            }
            for row in column.nulls.iter().filter(|_| self.null_words > 0).flat_map(column::null_rows) {
                words[row * width + self.value_words + index / 64] |= 1 << (index % 64);
            }
        }
    }

    fn unpack_text(&self, data_type: &DataType, mut views: Vec<u128>) -> Result<ArrayRef> {
        /// Offsets in views have 31 bits.
        const BUFFER_BYTES: usize = 1 << 30;
        let nulls: Option<NullBuffer> =
            views.contains(&NULL_VIEW).then(|| views.iter().map(|&view| view != NULL_VIEW).collect());
        nulls.iter().flat_map(column::null_rows).for_each(|row| views[row] = 0);
        let mut buffers = Vec::new();
        if !self.long_texts.is_empty() {
            let text = |view: u128| self.long_texts.get((view >> 32) as u32);
            let total: usize = views.iter().filter(|&&view| is_long(view)).map(|&view| text(view).len()).sum();
            let mut bytes = Vec::with_capacity(total.min(BUFFER_BYTES));
            for view in views.iter_mut().filter(|view| is_long(**view)) {
                if bytes.len() > BUFFER_BYTES {
                    buffers.push(Buffer::from_vec(std::mem::take(&mut bytes)));
                }
                let text = text(*view);
                *view = make_view(text, buffers.len() as u32, bytes.len() as u32);
                bytes.extend_from_slice(text);
            }
            buffers.push(Buffer::from_vec(bytes));
        }
        if *data_type == DataType::Utf8View {
            // SAFETY: each view is a short one from a column of this type, or was just made from the bytes of a long one.
            return Ok(Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers, nulls) }));
        }
        let bytes = BinaryViewArray::try_new(views.into(), buffers, nulls)?;
        if *data_type == DataType::BinaryView {
            return Ok(Arc::new(bytes));
        }
        let converter = column::converter(data_type)?;
        let parser = converter.parser();
        Ok(converter.convert_rows(bytes.iter().flatten().map(|row| parser.parse(row)))?.remove(0))
    }
}

/// The columns that have long texts, each with its first word.
fn with_long_text<'a>(fields: &'a [Field], columns: &'a [Column]) -> impl Iterator<Item = (usize, &'a column::Text)> {
    fields.iter().zip(columns).filter_map(|(field, column)| match &column.values {
        Values::Text(text) if text.has_long => Some((field.word, text)),
        _ => None,
    })
}

fn put_long(words: &mut [u64], id: u32) {
    words[..2].copy_from_slice(&[LONG | u64::from(id) << 32, 0]);
}
