//! Leaving out, before a sort, the rows that nothing after it will look at.

use arrow::array::{BooleanArray, RecordBatch, Scalar};
use arrow::compute::{concat_batches, filter_record_batch};
use penstock_base::{Result, batch};
use penstock_plan::{Bound, Operator, Output, Processor, Task, per_batch};

use super::ranges::Ranges;
use super::{SortKey, permutation};

/// Drops the rows that a later filter would.
pub struct WithinBounds(pub Vec<Bound>);

impl Operator for WithinBounds {
    fn describe(&self) -> String {
        "skip rows that a later filter drops".to_owned()
    }

    fn start<'a>(&'a self, _: &'a Task) -> Result<Box<dyn Processor + 'a>> {
        Ok(per_batch(|mut rows: RecordBatch, out| {
            let before = rows.num_rows();
            for bound in &self.0 {
                let column = rows.column(rows.schema_ref().index_of(&bound.column)?);
                rows = filter_record_batch(&rows, &bound.comparison.apply(column, &Scalar::new(&bound.value))?)?;
            }
            out.count_skipped((before - rows.num_rows()) as u64);
            out.emit(rows)
        }))
    }
}

/// Keeps at least the first `limit` rows of each task in the sort order. Rows with equal keys keep their order.
pub struct Top {
    pub keys: Vec<SortKey>,
    pub limit: usize,
}

impl Operator for Top {
    fn describe(&self) -> String {
        format!("keep the top {} of each task", self.limit)
    }

    fn start<'a>(&'a self, task: &'a Task) -> Result<Box<dyn Processor + 'a>> {
        Ok(Box::new(Best { top: self, task, batches: Vec::new(), rows: 0, bytes: 0, cutoff: None }))
    }
}

struct Best<'a> {
    top: &'a Top,
    task: &'a Task<'a>,
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
    /// Its second range starts at the last row that was good enough.
    cutoff: Option<Ranges>,
}

impl Best<'_> {
    fn trim(&mut self) -> Result<()> {
        let Top { keys, limit } = self.top;
        if self.rows <= *limit {
            return Ok(());
        }
        let rows = concat_batches(self.batches[0].schema_ref(), &self.batches)?;
        let order = permutation(&rows, keys, &self.task.cancel)?;
        let best = batch::compact(&batch::take(&rows, &order.slice(0, *limit))?);
        self.cutoff = Some(Ranges::at(&best.slice(limit - 1, 1), vec![0], keys)?);
        (self.rows, self.bytes, self.batches) = (*limit, batch::bytes(&best), vec![best]);
        Ok(())
    }
}

impl Processor for Best<'_> {
    fn push(&mut self, mut rows: RecordBatch, out: &mut Output) -> Result<()> {
        if let Some(cutoff) = &self.cutoff {
            let is_better: Vec<bool> = cutoff.find(&rows, 0)?.iter().map(|&range| range == 0).collect();
            rows = filter_record_batch(&rows, &BooleanArray::from(is_better))?;
        }
        if rows.num_rows() == 0 {
            return Ok(());
        }
        (self.rows, self.bytes) = (self.rows + rows.num_rows(), self.bytes + batch::bytes(&rows));
        self.batches.push(batch::compact(&rows));
        if self.rows / 2 >= self.top.limit {
            self.trim()?;
        }
        if self.bytes > (self.task.settings.task_bytes() / 4).min(64 << 20) { self.finish(out) } else { Ok(()) }
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.trim()?;
        (self.rows, self.bytes) = (0, 0);
        self.batches.drain(..).try_for_each(|rows| out.emit(rows))
    }
}
