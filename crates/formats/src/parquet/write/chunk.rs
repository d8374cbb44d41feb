//! Putting pages together into a column chunk.

use std::io::{self, Write};

use arrow::array::Array;
use parquet::basic::Encoding;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;
use penstock_base::{Cancel, Diagnostic, Result};

use super::dictionary::Dictionary;
use super::{Codec, bug};
use crate::parquet::bits::{width_of, write_signed};
use crate::parquet::runs;

/// Appends column chunks to a file.
pub struct Chunks {
    pub file: Vec<u8>,
    cancel: Cancel,
    compressor: Compressor,
    /// The page being made, and its compressed form. They are kept, so that they stay in the cache.
    contents: Vec<u8>,
    packed: Vec<u8>,
    current: Progress,
}

#[derive(Default)]
struct Progress {
    dictionary_offset: Option<usize>,
    data_offset: Option<usize>,
    unpacked_bytes: usize,
    rows: usize,
    encoding: Option<Encoding>,
}

enum Compressor {
    None,
    Snappy(Box<snap::raw::Encoder>),
    Gzip,
    Zstd(zstd::bulk::Compressor<'static>),
}

impl Chunks {
    pub fn new(file: Vec<u8>, codec: Codec, cancel: Cancel) -> Self {
        let compressor = match codec {
            Codec::None => Compressor::None,
            Codec::Snappy => Compressor::Snappy(Box::new(snap::raw::Encoder::new())),
            Codec::Gzip => Compressor::Gzip,
            Codec::Zstd => Compressor::Zstd(zstd::bulk::Compressor::default()),
        };
        Self { file, cancel, compressor, contents: Vec::new(), packed: Vec::new(), current: Progress::default() }
    }

    /// A page with the rows of `page`, whose values other than nulls `write` appends.
    pub fn page(&mut self, page: &dyn Array, encoding: Encoding, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.contents.clear();
        runs::write_presence(page.nulls(), page.len(), &mut self.contents);
        write(&mut self.contents);
        self.current.data_offset.get_or_insert(self.file.len());
        self.current.rows += page.len();
        self.current.encoding = Some(encoding);
        let levels = Encoding::RLE as usize;
        self.append(DATA_PAGE, &[page.len(), encoding as usize, levels, levels])
    }

    /// A whole chunk: the entries, which `write` appends one by one, and then each page's indices.
    pub fn indexed_pages<K>(
        &mut self,
        pages: &[impl Array],
        dictionary: &Dictionary<K>,
        write: impl Fn(&K, &mut Vec<u8>),
    ) -> Result<()> {
        self.contents.clear();
        dictionary.entries.iter().for_each(|entry| write(entry, &mut self.contents));
        self.current.dictionary_offset = Some(self.file.len());
        self.append(DICTIONARY_PAGE, &[dictionary.entries.len(), Encoding::PLAIN as usize])?;
        let width = width_of(dictionary.entries.len().saturating_sub(1) as u64).max(1);
        let mut indices = &dictionary.indices[..];
        pages.iter().try_for_each(|page| {
            let indices = indices.split_off(..page.len() - page.null_count()).expect("each value has an index");
            self.page(page, Encoding::RLE_DICTIONARY, |out| runs::write_indices(indices, width, out))
        })
    }

    /// Ends the chunk. `text_bytes` is the length of all its values, if it holds text.
    pub fn finish(
        &mut self,
        column: ColumnDescPtr,
        codec: Codec,
        statistics: Statistics,
        text_bytes: Option<usize>,
    ) -> Result<ColumnChunkMetaData> {
        let Progress { dictionary_offset, data_offset, unpacked_bytes, rows, encoding } =
            std::mem::take(&mut self.current);
        let data_offset = data_offset.unwrap_or(self.file.len());
        let encodings = [Some(Encoding::RLE), encoding, dictionary_offset.map(|_| Encoding::PLAIN)];
        ColumnChunkMetaData::builder(column)
            .set_compression(codec.into())
            .set_encodings(encodings.into_iter().flatten().collect())
            .set_num_values(rows as i64)
            .set_dictionary_page_offset(dictionary_offset.map(|offset| offset as i64))
            .set_data_page_offset(data_offset as i64)
            .set_total_compressed_size((self.file.len() - dictionary_offset.unwrap_or(data_offset)) as i64)
            .set_total_uncompressed_size(unpacked_bytes as i64)
            .set_unencoded_byte_array_data_bytes(text_bytes.map(|bytes| bytes as i64))
            .set_statistics(statistics)
            .build()
            .map_err(bug)
    }

    fn append(&mut self, kind: PageKind, details: &[usize]) -> Result<()> {
        const MOST_PAGE_BYTES: usize = 1 << 30;
        self.cancel.check()?;
        if self.contents.len() > MOST_PAGE_BYTES {
            return Err(Diagnostic::data("a value is too long for Parquet, whose pages hold up to 1GB"));
        }
        let stored = self.compressor.compress(&self.contents, &mut self.packed);
        let stored = stored.map_err(|error| Diagnostic::resource(format!("cannot compress: {error}")))?;
        let start = self.file.len();
        write_header(kind, self.contents.len(), stored.len(), details, &mut self.file);
        self.current.unpacked_bytes += self.file.len() - start + self.contents.len();
        self.file.extend_from_slice(stored);
        Ok(())
    }
}

impl Compressor {
    /// Snappy skips ever faster over bytes in which it finds nothing, so packed integers cost it little more than a copy.
    fn compress<'a>(&mut self, contents: &'a [u8], packed: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        match self {
            Self::None => Ok(contents),
            Self::Snappy(encoder) => {
                packed.resize(packed.len().max(snap::raw::max_compress_len(contents.len())), 0);
                let length = encoder.compress(contents, packed)?;
                Ok(&packed[..length])
            }
            Self::Gzip => {
                packed.clear();
                let mut encoder = flate2::write::GzEncoder::new(packed, flate2::Compression::default());
                encoder.write_all(contents)?;
                Ok(encoder.finish()?)
            }
            Self::Zstd(encoder) => {
                *packed = encoder.compress(contents)?;
                Ok(packed)
            }
        }
    }
}

/// A page's type, and the id of the field of its header that holds the details.
struct PageKind(usize, u8);
const DATA_PAGE: PageKind = PageKind(0, 5);
const DICTIONARY_PAGE: PageKind = PageKind(2, 7);

/// In Thrift's compact protocol, where a tag holds the step from the last field's id and then the field's type.
fn write_header(kind: PageKind, unpacked_bytes: usize, stored_bytes: usize, details: &[usize], out: &mut Vec<u8>) {
    const NEXT_INTEGER: u8 = 1 << 4 | 5;
    const STRUCT: u8 = 12;
    let write_integers = |integers: &[usize], out: &mut Vec<u8>| {
        for &integer in integers {
            out.push(NEXT_INTEGER);
            write_signed(integer as i64, out);
        }
    };
    write_integers(&[kind.0, unpacked_bytes, stored_bytes], out);
    out.push((kind.1 - 3) << 4 | STRUCT);
    write_integers(details, out);
    out.extend_from_slice(&[0, 0]);
}
