//! Rows as the data panel reads them: by number, in some order, and as text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::{SortOptions, concat, rank, take};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use penstock_base::{Cancel, Result, batch};
use penstock_plan::Batches;

pub struct Sheet {
    pub rows: Arc<Batches>,
    /// Those that the same step rejected.
    pub rejected: Option<Arc<Batches>>,
    /// The number of each batch's first row, and then of all rows.
    starts: Vec<usize>,
}

/// Compares by identity, so that it can be the key of something derived from the sheet.
#[derive(Clone)]
pub struct SheetKey(pub Arc<Sheet>);

impl PartialEq for SheetKey {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sort {
    pub column: usize,
    pub descending: bool,
}

/// What a column's cells are, by count.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quality {
    pub valid: usize,
    pub null: usize,
    pub empty: usize,
    pub rejected: usize,
}

impl Sheet {
    pub fn new(rows: Arc<Batches>, rejected: Option<Arc<Batches>>) -> Self {
        let ends = rows.batches.iter().scan(0, |end, batch| {
            *end += batch.num_rows();
            Some(*end)
        });
        Self { starts: std::iter::once(0).chain(ends).collect(), rows, rejected }
    }

    pub fn row_count(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    pub fn column_count(&self) -> usize {
        self.rows.schema.fields().len()
    }

    /// The array that holds a cell, and its index there.
    pub fn cell(&self, row: usize, column: usize) -> (&ArrayRef, usize) {
        let batch = self.starts.partition_point(|&start| start <= row) - 1;
        (self.rows.batches[batch].column(column), row - self.starts[batch])
    }

    /// `None` for a null.
    pub fn text(&self, row: usize, column: usize) -> Option<String> {
        let (array, index) = self.cell(row, column);
        batch::cell_text(array, index)
    }

    pub fn arrays(&self, column: usize) -> impl Iterator<Item = &ArrayRef> {
        self.rows.batches.iter().map(move |batch| batch.column(column))
    }

    /// Gives `visit` the number and the text of each cell that is not null.
    pub fn each_text(&self, column: usize, cancel: &Cancel, mut visit: impl FnMut(usize, &str)) -> Result<()> {
        let (options, mut text) = (FormatOptions::default(), String::new());
        for (array, start) in self.arrays(column).zip(&self.starts) {
            cancel.check()?;
            let (formatter, nulls) = (ArrayFormatter::try_new(array, &options)?, array.logical_nulls());
            for index in (0..array.len()).filter(|&index| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index))) {
                text.clear();
                _ = formatter.value(index).write(&mut text);
                visit(start + index, &text);
            }
        }
        Ok(())
    }

    /// The numbers of the rows that hold `search` in any cell, sorted stably and with nulls last.
    pub fn order(&self, search: &str, sort: Option<Sort>, cancel: &Cancel) -> Result<Vec<u32>> {
        let search = search.to_lowercase();
        let mut is_found = vec![search.is_empty(); self.row_count()];
        for column in (0..self.column_count()).filter(|_| !search.is_empty()) {
            self.each_text(column, cancel, |row, text| {
                is_found[row] = is_found[row] || text.to_lowercase().contains(&search)
            })?;
        }
        let order: Vec<u32> = (0..).zip(is_found).filter_map(|(row, is_found)| is_found.then_some(row)).collect();
        let Some(Sort { column, descending }) = sort.filter(|_| !order.is_empty()) else { return Ok(order) };
        let all = concat(&self.arrays(column).map(|array| array.as_ref()).collect::<Vec<_>>())?;
        let values = take(&all, &UInt32Array::from(order.clone()), None)?;
        cancel.check()?;
        // Nested values have no order.
        let Ok(ranks) = rank(&values, Some(SortOptions { descending, nulls_first: false })) else { return Ok(order) };
        let mut ranked: Vec<(u32, u32)> = ranks.into_iter().zip(order).collect();
        ranked.sort_unstable();
        Ok(ranked.into_iter().map(|(_, row)| row).collect())
    }

    /// A rejected row counts against the columns that its reason names.
    pub fn quality(&self, column: usize) -> Quality {
        let null = self.arrays(column).map(|array| array.logical_null_count()).sum();
        let empty = self
            .arrays(column)
            .filter_map(|array| array.as_string_view_opt())
            .map(|texts| texts.iter().filter(|text| *text == Some("")).count())
            .sum();
        let name = format!("`{}`", self.rows.schema.field(column).name());
        let reasons = self
            .rejected
            .iter()
            .flat_map(|rejected| &rejected.batches)
            .filter_map(|batch| batch.columns().last()?.as_string_view_opt());
        let rejected = reasons.flatten().flatten().filter(|reason| reason.contains(&name)).count();
        Quality { valid: self.row_count() - null - empty, null, empty, rejected }
    }
}

#[cfg(test)]
pub mod tests {
    use arrow::array::{Int64Array, RecordBatch, StringViewArray};

    use super::*;

    /// In two batches.
    pub fn sheet() -> Sheet {
        let names = StringViewArray::from(vec![Some("Émile"), None, Some(""), Some("ada"), Some("émilie")]);
        let ages = Int64Array::from(vec![Some(30), Some(9), None, Some(30), Some(100)]);
        let all = RecordBatch::try_from_iter([("name", Arc::new(names) as ArrayRef), ("age", Arc::new(ages))]).unwrap();
        Sheet::new(Arc::new(Batches { schema: all.schema(), batches: vec![all.slice(0, 2), all.slice(2, 3)] }), None)
    }

    #[test]
    fn sorting_is_stable_with_nulls_last_and_search_ignores_case() {
        let order = |search, descending| {
            sheet().order(search, Some(Sort { column: 1, descending }), &Cancel::default()).unwrap()
        };
        assert_eq!(order("", false), [1, 0, 3, 4, 2]);
        assert_eq!(order("", true), [4, 0, 3, 1, 2]);
        assert_eq!(order("ÉMIL", true), [4, 0]);
    }

    #[test]
    fn null_and_empty_text_are_told_apart() {
        assert_eq!(sheet().quality(0), Quality { valid: 3, null: 1, empty: 1, rejected: 0 });
        assert_eq!([1, 2].map(|row| sheet().text(row, 0)), [None, Some(String::new())]);
    }
}
