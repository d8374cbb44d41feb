//! Writing a transport file. Its header gives the width of each column and the number of rows, so the rows are measured
//! in one stage and encoded in the next.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt64Array};
use arrow::compute::cast;
use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::{DataType, Float64Type, Int64Type, SchemaRef, TimeUnit, UInt64Type};
use penstock_base::{ColumnType, Diagnostic, Kind, Result, batch, sas_calendar};
use penstock_plan::{
    Builder, Context, Demand, Distribution, ExchangeId, ExchangeKind, Operation, Operator, Output, Processor, Stream,
    Task, Wiring, per_batch,
};

use super::header::{Header, VERSION_5, VERSION_8};
use super::{RECORD, ibm};
use crate::destination::{Destination, Framing, OpenFile, piece, piece_schema};

pub struct WriteXpt {
    schema: SchemaRef,
    header: Arc<Header>,
    destination: Destination,
    ordered: bool,
}

impl WriteXpt {
    /// `path` and `xpt_version` are the step's settings of those names.
    pub fn new(schema: SchemaRef, path: &str, ordered: bool, xpt_version: u8) -> Result<Self> {
        let Some(limits) = [&VERSION_5, &VERSION_8].into_iter().find(|limits| limits.version == xpt_version) else {
            return Err(Diagnostic::invalid(format!("XPT has the versions 5 and 8, not {xpt_version}"))
                .in_setting("xpt_version"));
        };
        if path.ends_with(std::path::is_separator) {
            return Err(Diagnostic::invalid("XPT is written as one file, not as a folder of parts").in_setting("path"));
        }
        let header = Header::new(&schema, &Path::new(path).file_stem().unwrap_or_default().to_string_lossy(), limits)?;
        Ok(Self { schema, header: Arc::new(header), destination: Destination::new(path, "xpt"), ordered })
    }
}

impl Operation for WriteXpt {
    fn outputs(&self) -> Vec<SchemaRef> {
        Vec::new()
    }

    fn demand(&self, _: &[Option<Demand>]) -> Vec<Demand> {
        vec![Demand { ordered: self.ordered, ..Demand::everything(&self.schema) }]
    }

    fn lower(&self, builder: &mut Builder, inputs: &[Stream], _: &[Option<Demand>]) -> Result<Vec<Option<Stream>>> {
        builder.explain(Distribution::Broadcast, "each partition needs the width of the longest text in each column");
        let (header, measures) = (self.header.clone(), builder.exchange(ExchangeKind::Broadcast));
        builder.attach(&inputs[0], Measure { header: header.clone(), measures }, Vec::new());
        let layout = Arc::new(OnceLock::new());
        let pieces = builder.apply(&inputs[0], Encode { header, measures, layout: layout.clone() }, piece_schema());
        self.destination.deliver(builder, &pieces, Records(layout));
        Ok(Vec::new())
    }
}

/// Sends the length of each task's longest value in each column.
struct Measure {
    header: Arc<Header>,
    measures: ExchangeId,
}

struct Measuring<'a> {
    measure: &'a Measure,
    widths: Vec<u64>,
}

impl Operator for Measure {
    fn describe(&self) -> String {
        "measure the text".to_owned()
    }

    fn wiring(&self) -> Wiring {
        Wiring::sends([self.measures])
    }

    fn start<'a>(&'a self, _: &'a Task) -> Result<Box<dyn Processor + 'a>> {
        Ok(Box::new(Measuring { measure: self, widths: vec![0; self.header.columns.len()] }))
    }
}

impl Processor for Measuring<'_> {
    fn push(&mut self, rows: RecordBatch, _: &mut Output) -> Result<()> {
        // A value that is too long is refused when it is encoded, so that the earliest fault of any kind is reported.
        let limit = self.measure.header.limits.text;
        for (width, column) in self.widths.iter_mut().zip(rows.columns()) {
            let lengths = column.as_string_view_opt().into_iter().flatten().flatten().map(|text| text.len().min(limit));
            *width = lengths.fold(*width, |width, length| width.max(length as u64));
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        let widths = Arc::new(UInt64Array::from(std::mem::take(&mut self.widths))) as ArrayRef;
        out.send(self.measure.measures, 0, RecordBatch::try_from_iter([("width", widths)])?)
    }
}

struct Layout {
    widths: Vec<usize>,
    header: Vec<u8>,
}

struct Encode {
    header: Arc<Header>,
    measures: ExchangeId,
    layout: Arc<OnceLock<Layout>>,
}

impl Operator for Encode {
    fn describe(&self) -> String {
        "encode as XPT".to_owned()
    }

    fn wiring(&self) -> Wiring {
        Wiring::reads([self.measures])
    }

    fn prepare(&self, context: &Context) -> Result<()> {
        let (columns, measures) = (&self.header.columns, context.received(self.measures));
        let mut widths: Vec<usize> =
            columns.iter().map(|column| if column.meaning == ColumnType::Text { 1 } else { 8 }).collect();
        for block in measures.all_blocks() {
            for (width, &measured) in
                widths.iter_mut().zip(block.load()?.column(0).as_primitive::<UInt64Type>().values())
            {
                *width = (*width).max(measured as usize);
            }
        }
        // Short blank rows at the end could not be told from the blanks that fill the last record.
        if columns.iter().all(|column| column.meaning == ColumnType::Text) {
            widths[0] += RECORD.saturating_sub(widths.iter().sum());
        }
        let header = self.header.bytes(&widths, measures.extent(), context.settings.now_micros);
        self.layout.get_or_init(|| Layout { widths, header });
        Ok(())
    }

    fn start<'a>(&'a self, _: &'a Task) -> Result<Box<dyn Processor + 'a>> {
        const PIECE_BYTES: usize = 4 << 20;
        let widths = &self.layout.get().expect("the operator was prepared").widths;
        let piece_rows = PIECE_BYTES.div_ceil(widths.iter().sum());
        Ok(per_batch(move |rows: RecordBatch, out| {
            for (number, rows) in batch::slices(&rows, piece_rows).enumerate() {
                let first_row = out.rows_before() + (number * piece_rows) as u64;
                let bytes =
                    self.encode(&rows, widths).map_err(|(row, error)| out.fail_at(first_row + row as u64, error))?;
                out.emit(piece(bytes)?)?;
            }
            Ok(())
        }))
    }
}

impl Encode {
    /// The rows' bytes, or the first row that would be changed.
    fn encode(&self, rows: &RecordBatch, widths: &[usize]) -> Result<Vec<u8>, (usize, Diagnostic)> {
        let row_width: usize = widths.iter().sum();
        let mut bytes = vec![b' '; rows.num_rows() * row_width];
        let (mut faults, mut start) = (Vec::new(), 0);
        for ((array, column), &width) in rows.columns().iter().zip(&self.header.columns).zip(widths) {
            let mut cells = bytes.chunks_exact_mut(row_width).map(|row| &mut row[start..start + width]).enumerate();
            let name = &column.name;
            faults.extend(match array.as_string_view_opt() {
                Some(texts) => cells.find_map(|(row, cell)| {
                    let text = if texts.is_valid(row) { texts.value(row) } else { "" };
                    if let Some(cell) = cell.get_mut(..text.len()) {
                        cell.copy_from_slice(text.as_bytes());
                        return None;
                    }
                    let mut error =
                        self.header.limits.check(&format!("`{name}`"), text.len(), |limits| limits.text).err()?;
                    error.kind = Kind::Data;
                    Some((row, error))
                }),
                None => cells.zip(numbers(array).map_err(|error| (0, error))?).find_map(|((row, cell), bits)| {
                    let Some(bits) = bits else {
                        let message =
                            format!("`{name}` is {}, which XPT cannot hold exactly", batch::cell_literal(array, row));
                        return Some((
                            row,
                            Diagnostic::data(message).hint("round or change the value, or make the column text"),
                        ));
                    };
                    cell.copy_from_slice(&bits.to_be_bytes());
                    None
                }),
            });
            start += width;
        }
        faults.into_iter().min_by_key(|(row, _)| *row).map_or(Ok(bytes), Err)
    }
}

/// Each value as SAS's number, or `None` if it would not be read back the same.
fn numbers(array: &ArrayRef) -> Result<Vec<Option<u64>>> {
    let (ticks_per_unit, counted_as_sas): (_, fn(i64) -> Option<i64>) = match array.data_type() {
        DataType::Date32 => (1, sas_calendar::from_epoch_days),
        DataType::Date64 => (86_400_000, sas_calendar::from_epoch_days),
        DataType::Timestamp(unit, _) => (per_second(unit), |seconds| sas_calendar::from_epoch_time(seconds, 1)),
        DataType::Time32(unit) | DataType::Time64(unit) | DataType::Duration(unit) => (per_second(unit), Some),
        DataType::Null => return Ok(vec![Some(ibm::MISSING); array.len()]),
        other => {
            let floats = cast(array, &DataType::Float64)?;
            let floats = floats.as_primitive::<Float64Type>();
            let changed = distinct(array, &cast(floats, other)?)?;

            let bits = floats.iter().enumerate().map(|(row, number)| match number.filter(|number| !number.is_nan()) {
                Some(number) => ibm::from_float(number).filter(|_| !changed.value(row)),
                None => Some(ibm::MISSING),
            });
            return Ok(bits.collect());
        }
    };
    let bits = |ticks: i64| {
        let (whole, part) = (counted_as_sas(ticks.div_euclid(ticks_per_unit))?, ticks.rem_euclid(ticks_per_unit));
        let number = whole as f64 + part as f64 / ticks_per_unit as f64;
        let is_exact = number.floor() as i64 == whole
            && ((number - number.floor()) * ticks_per_unit as f64).round() as i64 == part;
        ibm::from_float(number).filter(|_| is_exact)
    };
    let ticks = cast(array, &DataType::Int64)?;
    Ok(ticks.as_primitive::<Int64Type>().iter().map(|ticks| ticks.map_or(Some(ibm::MISSING), bits)).collect())
}

fn per_second(unit: &TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

/// The file is begun before the rows are measured, so the header waits for the first of them.
struct Records(Arc<OnceLock<Layout>>);

impl Framing for Records {
    fn append(&mut self, piece: &[u8], file: &mut OpenFile) -> Result<()> {
        if file.position() == 0 {
            file.write(&self.0.get().ok_or_else(|| Diagnostic::internal("rows were not measured"))?.header)?;
        }
        file.write(piece)
    }

    fn end(&mut self, file: &mut OpenFile) -> Result<()> {
        self.append(&[], file)?;
        file.write(&[b' '; RECORD][..(file.position().next_multiple_of(RECORD as u64) - file.position()) as usize])
    }
}
