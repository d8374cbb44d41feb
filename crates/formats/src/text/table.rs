//! A block as rows and columns.

use std::borrow::Cow;
use std::ops::Range;

use super::blocks::Block;
use super::dialect::Dialect;

/// The records of a block that have the right number of fields, and what is to be said of the others.
pub(super) struct Table<'a> {
    pub block: &'a Block<'a>,
    pub rows: usize,
    pub skipped_empty_rows: u64,
    pub misshapen: Vec<Misshapen>,
    /// A row's bounds start at a multiple of `stride`. As a rule they are the index's own, and overlap by one.
    bounds: Cow<'a, [u32]>,
    stride: usize,
    width: usize,
}

pub(super) struct Misshapen {
    pub rows_before: usize,
    pub bytes: Range<usize>,
    pub fields: usize,
}

impl<'a> Table<'a> {
    pub fn new(block: &'a Block<'a>, width: usize, keep_empty_rows: bool) -> Self {
        let Block { bytes, index, dialect } = block;
        let (bytes, bounds) = (bytes.as_slice(), Cow::Borrowed(index.bounds()));
        let mut table = Self {
            block,
            rows: index.records,
            skipped_empty_rows: 0,
            misshapen: Vec::new(),
            bounds,
            stride: width,
            width,
        };
        let is_empty = |record: &[u32]| is_empty(bytes, record, width, *dialect);
        let is_row = |row: usize| {
            let record = &index.bounds()[row * width..][..=width];
            bytes[record[width] as usize - 1] == dialect.newline && (keep_empty_rows || !is_empty(record))
        };
        if index.bounds().len() == index.records * width + 1 && (width == 1 || (0..index.records).all(is_row)) {
            return table;
        }
        let mut bounds = Vec::with_capacity(index.bounds().len() + index.records);
        table.rows = 0;
        for record in index.each_record(bytes, *dialect) {
            let fields = record.len() - 1;
            if width > 1 && is_empty(record) {
                if !keep_empty_rows {
                    table.skipped_empty_rows += 1;
                    continue;
                }
                bounds.extend(std::iter::repeat_n(record[0], width + 1));
            } else if fields == width {
                bounds.extend_from_slice(record);
            } else {
                let bytes = record[0] as usize..record[fields] as usize;
                table.misshapen.push(Misshapen { rows_before: table.rows, bytes, fields });
                continue;
            }
            table.rows += 1;
        }
        Self { bounds: Cow::Owned(bounds), stride: width + 1, ..table }
    }

    pub fn column(&self, column: usize) -> Strided<'_> {
        let (bounds, is_last) = (self.bounds.get(column..).unwrap_or_default(), column + 1 == self.width);
        Strided { bytes: &self.block.bytes, bounds, stride: self.stride, rows: self.rows, is_last }
    }

    /// Each [`Strided::field`] of a column.
    #[inline(always)]
    pub fn fields(&self, column: usize) -> impl ExactSizeIterator<Item = (usize, usize)> {
        let column = self.column(column);
        (0..self.rows).map(move |row| column.field(row))
    }

    /// With its line end.
    pub fn row_bytes(&self, row: usize) -> Range<usize> {
        self.bounds[row * self.stride] as usize..self.bounds[row * self.stride + self.width] as usize
    }
}

/// One column's fields.
#[derive(Clone, Copy)]
pub(super) struct Strided<'a> {
    /// Padded.
    pub bytes: &'a [u8],
    /// From the first field's start on.
    pub bounds: &'a [u32],
    pub stride: usize,
    pub rows: usize,
    /// Whether a carriage return after a field belongs to the line end.
    pub is_last: bool,
}

impl Strided<'_> {
    /// Where a field starts and how long it is, with any quotes but no line end.
    #[inline(always)]
    pub fn field(&self, row: usize) -> (usize, usize) {
        let pair = &self.bounds[row * self.stride..][..2];
        let (start, mut length) = (pair[0] as usize, (pair[1] - pair[0]).saturating_sub(1) as usize);
        while self.is_last && length > 0 && self.bytes[start + length - 1] == b'\r' {
            length -= 1;
        }
        (start, length)
    }
}

/// Whether a record has no value at all. Spaces are values only in a row of the right shape.
#[inline(always)]
fn is_empty(bytes: &[u8], record: &[u32], width: usize, dialect: Dialect) -> bool {
    /// Ends files that come from DOS.
    const CONTROL_Z: u8 = 0x1a;
    let spaces_are_values = record.len() == width + 1 && !dialect.trim;
    bytes[record[0] as usize..record[record.len() - 1] as usize].iter().all(|&byte| {
        Some(byte) == dialect.separator
            || (byte <= b' '
                && (matches!(byte, b'\r' | b'\n') || !spaces_are_values && matches!(byte, b' ' | b'\t' | CONTROL_Z)))
    })
}

/// What a field holds.
pub(super) struct Value<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub is_quoted: bool,
}

impl<'a> Value<'a> {
    /// None if text follows the closing quote. Whether the quotes were meant as characters cannot be known.
    pub fn of(field: &'a [u8], dialect: Dialect) -> Option<Self> {
        let field = if dialect.trim { field.trim_ascii() } else { field };
        let Some(quote) = dialect.quote.filter(|quote| field.first() == Some(quote)) else {
            return Some(Self { bytes: Cow::Borrowed(field), is_quoted: false });
        };
        let inner = field[1..].trim_ascii_end().strip_suffix(&[quote])?;
        if !inner.contains(&quote) {
            return Some(Self { bytes: Cow::Borrowed(inner), is_quoted: true });
        }
        let (mut unescaped, mut length, mut awaits_twin) = (vec![0; inner.len()], 0, false);
        for &byte in inner {
            if awaits_twin && byte != quote {
                return None;
            }
            awaits_twin ^= byte == quote;
            unescaped[length] = byte;
            length += usize::from(!awaits_twin);
        }
        unescaped.truncate(length);
        (!awaits_twin).then_some(Self { bytes: Cow::Owned(unescaped), is_quoted: true })
    }
}

/// A field without the quotes around it, for the quick ways of reading, none of which takes a quote inside a value.
#[inline(always)]
pub(super) fn within_quotes(bytes: &[u8], start: usize, length: usize, dialect: Dialect) -> (usize, usize) {
    let is_quote = |at: usize| Some(bytes[at]) == dialect.quote;
    if is_quote(start) && length > 2 && is_quote(start + length - 1) {
        (start + 1, length - 2)
    } else {
        (start, length)
    }
}

/// The fields of a record from [`Index::each_record`](super::scan::Index::each_record).
pub(super) fn fields_of<'a>(text: &'a [u8], record: &'a [u32]) -> impl Iterator<Item = &'a [u8]> {
    record.windows(2).map(|pair| &text[pair[0] as usize..pair[1] as usize - 1])
}
