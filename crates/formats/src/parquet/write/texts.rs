//! Encoding a column of text or bytes.

use std::hash::{Hash, Hasher};

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::{Buffer, ScalarBuffer};
use arrow::datatypes::{DataType, ToByteSlice};
use parquet::basic::Encoding;
use parquet::data_type::ByteArray;
use parquet::file::statistics::Statistics;
use penstock_base::Result;

use super::chunk::Chunks;
use super::dictionary::Dictionary;
use super::numbers::{present_values, statistics};
use crate::parquet::delta;

const INLINE_BYTES: usize = 12;
/// Longer values are shortened in the statistics.
const LIMIT_BYTES: usize = 64;

/// A dictionary if values repeat, else their lengths and then their bytes. Also gives the length of all values.
pub fn texts(pages: &[ArrayRef], chunks: &mut Chunks) -> Result<(Statistics, usize)> {
    let views: Vec<ScalarBuffer<u128>> = pages.iter().map(present_values).collect();
    let buffers: Vec<&[Buffer]> = pages.iter().map(buffers_of).collect();
    let mut limits = Limits::default();
    let mut total_bytes = 0;
    if let Some(dictionary) = dictionary(&views, &buffers) {
        dictionary.entries.iter().for_each(|entry| limits.widen(*entry));
        let lengths: Vec<usize> = dictionary.entries.iter().map(Text::len).collect();
        total_bytes = dictionary.indices.iter().map(|&index| lengths[index as usize]).sum();
        chunks.indexed_pages(pages, &dictionary, |entry, out| {
            out.extend_from_slice(&(entry.len() as u32).to_le_bytes());
            out.extend_from_slice(entry.bytes());
        })?;
    } else {
        for ((page, views), buffers) in pages.iter().zip(&views).zip(buffers) {
            let lengths: Vec<i32> = views.iter().map(|&view| view as i32).collect();
            let bytes: usize = lengths.iter().map(|&length| length as u32 as usize).sum();
            total_bytes += bytes;
            views.iter().for_each(|&view| limits.widen(Text { view, buffers }));
            chunks.page(page, Encoding::DELTA_LENGTH_BYTE_ARRAY, |out| {
                delta::write(&lengths, out);
                join(views, buffers, bytes, out);
            })?;
        }
    }
    Ok((limits.statistics(pages), total_bytes))
}

fn dictionary<'a>(views: &[ScalarBuffer<u128>], buffers: &[&'a [Buffer]]) -> Option<Dictionary<Text<'a>>> {
    /// Readers hold a dictionary in memory whole.
    const MOST_BYTES: usize = 32 << 20;
    // The entries have to be compressed too, so with more of them than this the dictionary saves neither time nor room.
    let most = views.iter().map(|views| views.len()).sum::<usize>() / 4;
    let is_inline = |(views, buffers): (&ScalarBuffer<u128>, &&[Buffer])| {
        buffers.is_empty() || views.iter().all(|&view| view as u32 as usize <= INLINE_BYTES)
    };
    if views.iter().zip(buffers).all(is_inline) {
        return Some(Dictionary::of(views, |_, view| *view, most)?.map(|view| Text { view, buffers: &[] }));
    }
    Dictionary::of(views, |page, &view| Text { view, buffers: buffers[page] }, most)
        .filter(|dictionary| dictionary.entries.iter().map(Text::len).sum::<usize>() <= MOST_BYTES)
}

pub fn buffers_of(page: &ArrayRef) -> &[Buffer] {
    match page.data_type() {
        DataType::Utf8View => page.as_string_view().data_buffers(),
        DataType::BinaryView => page.as_binary_view().data_buffers(),
        _ => &[],
    }
}

/// Appends the values, which have `bytes` in all. Copying a fixed amount and then stepping back is faster than copying
/// each value's own length.
fn join(views: &[u128], buffers: &[Buffer], bytes: usize, out: &mut Vec<u8>) {
    const STRIDE: usize = 64;
    let mut end = out.len();
    out.resize(end + bytes + STRIDE, 0);
    for &view in views {
        let (length, room) = (view as u32 as usize, &mut out[end..]);
        end += length;
        if length <= INLINE_BYTES {
            room[..16].copy_from_slice(&(view >> 32).to_le_bytes());
            continue;
        }
        let rest = &buffers[(view >> 64) as u32 as usize][(view >> 96) as usize..];
        match rest.first_chunk::<STRIDE>() {
            Some(stride) if length <= STRIDE => *room.first_chunk_mut().expect("room was made") = *stride,
            _ => room[..length].copy_from_slice(&rest[..length]),
        }
    }
    out.truncate(end);
}

/// One value: its view, and the buffers that a long one points into.
#[derive(Clone, Copy)]
struct Text<'a> {
    view: u128,
    buffers: &'a [Buffer],
}

impl Text<'_> {
    fn len(&self) -> usize {
        self.view as u32 as usize
    }

    fn bytes(&self) -> &[u8] {
        match self.len() {
            length @ ..=INLINE_BYTES => &self.view.to_byte_slice()[4..4 + length],
            length => &self.buffers[(self.view >> 64) as u32 as usize][(self.view >> 96) as usize..][..length],
        }
    }

    /// The first four bytes, as a number that orders as they do.
    fn prefix(&self) -> u32 {
        ((self.view >> 32) as u32).swap_bytes()
    }
}

impl PartialEq for Text<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        if other.len() <= INLINE_BYTES {
            return self.view == other.view;
        }
        self.view as u64 == other.view as u64 && self.bytes() == other.bytes()
    }
}

impl Eq for Text<'_> {}

impl Hash for Text<'_> {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        if self.len() <= INLINE_BYTES { hasher.write_u128(self.view) } else { hasher.write(self.bytes()) }
    }
}

/// The least and the greatest value.
#[derive(Default)]
struct Limits<'a>(Option<(Text<'a>, Text<'a>)>);

impl<'a> Limits<'a> {
    #[inline(always)]
    fn widen(&mut self, text: Text<'a>) {
        let (least, most) = self.0.get_or_insert((text, text));
        if text.prefix() <= least.prefix() && text.bytes() < least.bytes() {
            *least = text;
        }
        if text.prefix() >= most.prefix() && text.bytes() > most.bytes() {
            *most = text;
        }
    }

    fn statistics(self, pages: &[ArrayRef]) -> Statistics {
        let limits = self.0.as_ref().and_then(|(least, most)| Some((at_most(least.bytes()), at_least(most.bytes())?)));
        let is_exact = |text: Text| text.len() <= LIMIT_BYTES;
        match (statistics(limits.map(|(least, most)| (ByteArray::from(least), ByteArray::from(most))), pages), self.0) {
            (Statistics::ByteArray(known), Some((least, most))) if known.min_opt().is_some() => {
                known.with_min_is_exact(is_exact(least)).with_max_is_exact(is_exact(most)).into()
            }
            (unknown, _) => unknown,
        }
    }
}

/// A short value that is no greater, and is still UTF-8 if `bytes` is.
fn at_most(bytes: &[u8]) -> Vec<u8> {
    let is_boundary = |&end: &usize| bytes.get(end).is_none_or(|byte| byte >> 6 != 0b10);
    bytes[..(0..=bytes.len().min(LIMIT_BYTES)).rfind(is_boundary).unwrap_or(0)].to_vec()
}

/// A short value that is no less, and is still UTF-8 if `bytes` is.
fn at_least(bytes: &[u8]) -> Option<Vec<u8>> {
    if bytes.len() <= LIMIT_BYTES {
        return Some(bytes.to_vec());
    }
    let last = bytes[..LIMIT_BYTES].iter().rposition(|&byte| byte < 0x7f)?;
    Some([&bytes[..last], &[bytes[last] + 1]].concat())
}
