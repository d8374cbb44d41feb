//! Text files as an operation, and as the source of a stage.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, StringViewArray, new_null_array};
use arrow::datatypes::SchemaRef;
use penstock_base::types::TEXT;
use penstock_base::{Diagnostic, Kind, Result, batch, columns, words};
use penstock_plan::{
    Builder, Context, Demand, Distribution, Estimate, Operation, Output, Rejection, Rejects, Source, Stream, Task,
    Wiring,
};

use super::blocks::{Block, Blocks};
use super::options::{ReadOptions, Spellings};
use super::parse::Parser;
use super::splits::Split;
use super::survey::{Shape, Survey};
use super::table::Table;

/// Reads the files of a survey.
#[derive(Clone)]
pub struct ReadText {
    survey: Arc<Survey>,
    spellings: Arc<Spellings>,
    keep_empty_rows: bool,
    schema: SchemaRef,
}

impl ReadText {
    /// The options are those that the survey was made with.
    pub fn new(survey: Survey, options: &ReadOptions) -> Result<Self> {
        let schema =
            columns::schema(survey.shown().map(|(_, column)| columns::field(&column.name, column.reading.data_type())));
        let (survey, spellings) = (Arc::new(survey), Arc::new(options.spellings()?));
        Ok(Self { survey, spellings, keep_empty_rows: options.keep_empty_rows, schema })
    }

    fn estimate(&self, wanted: &[usize]) -> Estimate {
        /// Text is seldom compressed further than this.
        const EXPANSION: u64 = 8;
        let Survey { files, shapes, columns, .. } = &*self.survey;
        let rows = files.iter().map(|(file, shape)| {
            let Shape { layout, columns: own } = &shapes[*shape];
            let row_bytes: u64 = own.iter().map(|&column| columns[column].mean_bytes + 1).sum();
            file.bytes * layout.compression.map_or(1, |_| EXPANSION) / row_bytes.max(1) + 1
        });
        let row_bytes = wanted.iter().map(|&column| match columns[column].reading.data_type().primitive_width() {
            Some(width) => width as u64,
            None => 16 + columns[column].mean_bytes,
        });
        Estimate { rows: 1, bytes: row_bytes.sum() }.times(rows.sum())
    }
}

impl Operation for ReadText {
    fn outputs(&self) -> Vec<SchemaRef> {
        vec![self.schema.clone()]
    }

    fn demand(&self, _: &[Option<Demand>]) -> Vec<Demand> {
        Vec::new()
    }

    fn rejects(&self) -> Option<Rejects> {
        Some(Rejects::Records(record_schema()))
    }

    fn lower(&self, builder: &mut Builder, _: &[Stream], wanted: &[Option<Demand>]) -> Result<Vec<Option<Stream>>> {
        let demand = wanted[0].clone().unwrap_or_default();
        let wanted = self.survey.shown().filter(|(_, column)| demand.columns.contains(&column.name));
        let wanted: Vec<usize> = wanted.map(|(number, _)| number).collect();
        let reason = match self.survey.shapes.iter().all(|shape| shape.layout.is_splittable()) {
            true => "each task reads a split of a file",
            false => {
                "each task reads a split of a file, or a whole file that is compressed or has a multi-byte encoding"
            }
        };
        builder.explain(Distribution::Distributable, reason);
        let (schema, estimate) = (demand.narrow(&self.schema), self.estimate(&wanted));
        let mut folder = self.survey.files[0].0.path.clone();
        while folder.pop() && !self.survey.files.iter().all(|(file, _)| file.path.starts_with(&folder)) {}
        let splits = self.survey.splits(builder.settings().split_bytes);
        let source = TextSource { read: self.clone(), schema: schema.clone(), wanted, splits, folder };
        Ok(vec![Some(builder.source(source, schema, estimate))])
    }
}

fn record_schema() -> SchemaRef {
    columns::schema(["file", "text"].map(|name| columns::field(name, TEXT)))
}

struct TextSource {
    read: ReadText,
    schema: SchemaRef,
    /// The numbers of the schema's columns among all.
    wanted: Vec<usize>,
    splits: Vec<Split>,
    /// The deepest that holds all the files, which are named from there on.
    folder: PathBuf,
}

impl Source for TextSource {
    fn describe(&self) -> String {
        let files = match &self.read.survey.files[..] {
            [(file, _)] => file.name(),
            files => words::count(files.len() as u64, "file"),
        };
        let columns =
            format!("{} of {}", self.wanted.len(), words::count(self.read.schema.fields().len() as u64, "column"));
        format!("read {columns} from {} of {files}", words::count(self.splits.len() as u64, "split"))
    }

    fn wiring(&self) -> Wiring {
        Wiring::rejects()
    }

    fn prepare(&self, _: &Context) -> Result<usize> {
        Ok(self.splits.len())
    }

    fn read(&self, task: &Task, out: &mut Output) -> Result<()> {
        let split = &self.splits[task.partition];
        let (file, shape) = self.read.survey.file(split.file);
        let opened = file.open()?;
        let start = split.start(file, &opened, &shape.layout, task.confirmed_start)?;
        let lines_before = if split.is_first { shape.layout.lines_before_data } else { 0 };
        if !split.is_first {
            out.begins_at(start);
        }
        out.advance(lines_before);
        let mut places = vec![None; self.read.survey.columns.len()];
        shape.columns.iter().enumerate().for_each(|(place, &column)| places[column] = Some(place));
        let mut reader = SplitReader { source: self, split, shape, places, lines_before };
        let mut blocks = Blocks::new(file, &opened, &shape.layout, start..split.bytes.end)?;
        let has_idle_threads = task.partitions < task.settings.threads;
        if has_idle_threads && !shape.layout.is_splittable() && file.bytes > task.settings.split_bytes as u64 / 8 {
            blocks = blocks.reading_ahead()?;
        }
        while let Some(block) = blocks.next().map_err(|error| out.fail_at(reader.lines_before, error))? {
            reader.read(&block, out)?;
        }
        out.ends_at(blocks.position());
        Ok(())
    }

    fn restarts_count(&self, partition: usize) -> bool {
        self.splits[partition].is_first
    }

    fn place(&self, partition: usize, number: u64) -> String {
        format!("{} line {number}", self.file_name(&self.splits[partition]))
    }
}

impl TextSource {
    fn file_name(&self, split: &Split) -> String {
        let path = &self.read.survey.file(split.file).0.path;
        path.strip_prefix(&self.folder).unwrap_or(path).display().to_string()
    }
}

struct SplitReader<'a> {
    source: &'a TextSource,
    split: &'a Split,
    shape: &'a Shape,
    /// Where in this file's rows each of all the columns is.
    places: Vec<Option<usize>>,
    lines_before: u64,
}

/// A record that does not become a row.
struct Fault {
    bytes: Range<usize>,
    rows_before: usize,
    /// Whether it is one of the table's rows, having the right number of fields.
    is_row: bool,
    reason: String,
    widens: bool,
}

impl SplitReader<'_> {
    fn read(&mut self, block: &Block, out: &mut Output) -> Result<()> {
        let table = Table::new(block, self.shape.columns.len(), self.source.read.keep_empty_rows);
        let (rows, faults) = self.parse(&table)?;
        let lines_before = self.lines_before;
        self.lines_before += block.index.lines as u64;
        out.advance(block.index.lines as u64);
        out.count_filtered(table.skipped_empty_rows);
        if faults.is_empty() { out.emit(rows) } else { self.set_aside(block, &rows, faults, lines_before, out) }
    }

    /// The faults come in order, one for each record.
    fn parse(&self, table: &Table) -> Result<(RecordBatch, Vec<Fault>)> {
        let ReadText { survey, spellings, .. } = &self.source.read;
        let text = &table.block.bytes[..table.block.index.length()];
        let invalid_at = simdutf8::compat::from_utf8(text).err().map(|error| error.valid_up_to());
        let mut misfits = Vec::new();
        let mut parse = |&number: &usize| {
            let (column, is_lines, is_utf8) = (&survey.columns[number], survey.is_lines, invalid_at.is_none());
            let Some(place) = self.places[number] else {
                return new_null_array(&column.reading.data_type(), table.rows);
            };
            Parser { table, place, column, spellings, is_lines, is_utf8, misfits: &mut misfits, null_rows: Vec::new() }
                .parse()
        };
        let rows = batch::new(&self.source.schema, self.source.wanted.iter().map(&mut parse).collect(), table.rows)?;
        // Nothing can ask for a column that is left out, so a value there would otherwise be lost.
        for number in self.shape.columns.iter().filter(|&&number| survey.columns[number].is_left_out()) {
            parse(number);
        }

        let of_row =
            |row, reason, widens| Fault { bytes: table.row_bytes(row), rows_before: row, is_row: true, reason, widens };
        let mut faults: Vec<Fault> = misfits
            .into_iter()
            .map(|misfit| of_row(misfit.row, misfit.reason, misfit.widens && !survey.is_final))
            .collect();
        let expected = words::grouped(self.shape.columns.len() as u64);
        faults.extend(table.misshapen.iter().map(|record| Fault {
            bytes: record.bytes.clone(),
            rows_before: record.rows_before,
            is_row: false,
            reason: format!("the row has {} instead of {expected}", words::count(record.fields as u64, "field")),
            widens: false,
        }));
        let layout = &self.shape.layout;
        if let Some(at) = invalid_at
            .filter(|_| layout.is_encoding_guessed && layout.encoding() == encoding_rs::UTF_8 && !survey.is_final)
        {
            let reason = "the file is not UTF-8 after all".to_owned();
            match (0..table.rows).find(|&row| table.row_bytes(row).contains(&at)) {
                Some(row) => faults.push(of_row(row, reason, true)),
                None => {
                    faults.iter_mut().filter(|fault| fault.bytes.contains(&at)).for_each(|fault| fault.widens = true)
                }
            }
        }
        faults.sort_by_key(|fault| (fault.bytes.start, !fault.widens));
        faults.dedup_by_key(|fault| fault.bytes.start);
        Ok((rows, faults))
    }

    /// Emits the good rows and rejects the others, as far as the first that ends the task.
    #[cold]
    fn set_aside(
        &self,
        block: &Block,
        rows: &RecordBatch,
        mut faults: Vec<Fault>,
        mut line: u64,
        out: &mut Output,
    ) -> Result<()> {
        let last = faults.iter().position(|fault| fault.widens || !out.keeps_rejected());
        faults.truncate(last.map_or(faults.len(), |last| last + 1));
        let mut is_good = vec![true; last.map_or(rows.num_rows(), |last| faults[last].rows_before)];
        let (mut rejections, mut texts, mut counted_to) = (Vec::new(), Vec::new(), 0);
        let mut widening = None;
        for Fault { bytes, rows_before, is_row, reason, widens } in faults {
            line += memchr::memchr_iter(block.dialect.newline, &block.bytes[counted_to..bytes.start]).count() as u64;
            counted_to = bytes.start;
            if let Some(is_good) = is_good.get_mut(rows_before).filter(|_| is_row) {
                *is_good = false;
            }
            if widens {
                widening = Some(Diagnostic::new(Kind::Widen, reason));
            } else {
                rejections.push(Rejection { index: line as usize, reason });
                texts.push(String::from_utf8_lossy(&block.bytes[bytes]).trim_end_matches(['\r', '\n']).to_owned());
            }
        }
        let good = arrow::compute::filter_record_batch(&rows.slice(0, is_good.len()), &BooleanArray::from(is_good))?;
        out.emit(good)?;
        let files =
            StringViewArray::from_iter_values(std::iter::repeat_n(self.source.file_name(self.split), texts.len()));
        let records = vec![Arc::new(files) as _, Arc::new(StringViewArray::from_iter_values(&texts)) as _];
        out.reject_records(&batch::new(&record_schema(), records, texts.len())?, rejections)?;
        widening.map_or(Ok(()), |error| Err(out.fail_at(line, error)))
    }
}
