//! A sink that remembers just enough of its rows to tell where they differ from another's.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::row::{RowConverter, Rows, SortField};
use parking_lot::Mutex;
use penstock_base::Result;
use penstock_plan::{Batches, Context, Sink};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const STRETCH_ROWS: u64 = 1 << 16;

pub struct Digest {
    /// The numbers of the rows that it keeps whole.
    keeps: Range<u64>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    rows: u64,
    /// One for each stretch.
    hashes: Vec<u64>,
    kept: Vec<RecordBatch>,
}

impl Digest {
    pub fn keeping(keeps: Range<u64>) -> Self {
        Self { keeps, seen: Mutex::default() }
    }

    pub fn add(&self, batch: &RecordBatch) -> Result<()> {
        let encoded = encode(batch)?;
        let Seen { rows, hashes, kept } = &mut *self.seen.lock();
        let [start, end] = [self.keeps.start, self.keeps.end]
            .map(|row| row.saturating_sub(*rows).min(batch.num_rows() as u64) as usize);
        kept.extend((start < end).then(|| batch.slice(start, end - start)));
        for row in 0..batch.num_rows() {
            hashes.resize((*rows / STRETCH_ROWS) as usize + 1, 0);
            let hash = hashes.last_mut().expect("there is a stretch for this row");
            *hash = xxh3_64_with_seed(encoded.as_ref().map_or(&[], |encoded| encoded.row(row).data()), *hash);
            *rows += 1;
        }
        Ok(())
    }

    pub fn rows(&self) -> u64 {
        self.seen.lock().rows
    }

    pub fn kept(&self, schema: &SchemaRef) -> Result<RecordBatch> {
        Batches { schema: schema.clone(), batches: self.seen.lock().kept.clone() }.concatenated()
    }

    /// The numbers of the rows in the first stretch that differs.
    pub fn first_difference(&self, other: &Self) -> Option<Range<u64>> {
        let (ours, theirs) = (&self.seen.lock().hashes, &other.seen.lock().hashes);
        let stretch =
            (0..ours.len().max(theirs.len())).find(|&stretch| ours.get(stretch) != theirs.get(stretch))? as u64;
        Some(stretch * STRETCH_ROWS..(stretch + 1) * STRETCH_ROWS)
    }
}

impl Sink for Digest {
    fn describe(&self) -> String {
        "hash the rows".to_owned()
    }

    fn accept(&self, batch: RecordBatch, _: &Context) -> Result<()> {
        self.add(&batch)
    }
}

/// Bytes that are equal just when the rows are, to the last bit of a float.
fn encode(batch: &RecordBatch) -> Result<Option<Rows>> {
    let fields: Vec<_> = batch.columns().iter().map(|column| SortField::new(column.data_type().clone())).collect();
    Ok((!fields.is_empty()).then(|| RowConverter::new(fields)?.convert_columns(batch.columns())).transpose()?)
}
