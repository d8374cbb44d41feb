//! Running one graph on several engines, and finding the first cell in which they differ.
//!
//! Each wire's rows are reduced to a digest for each stretch, so that any amount of data can be compared. Only the
//! first stretch that differs is then fetched, by running again.

use std::ops::Range;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::row::{RowConverter, Rows, SortField};
use parking_lot::Mutex;
use penstock_base::{Diagnostic, Result, batch, words};
use penstock_graph::{Document, Scope, Wire};
use penstock_plan::{Batches, Context, Sink};
use penstock_steps::Facts;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Columns, Report, Session, Status, Watch};

const STRETCH_ROWS: u64 = 1 << 16;

pub enum Comparison {
    /// With the number of wires, and of rows on all of them.
    Same {
        wires: usize,
        rows: u64,
    },
    Different(Diagnostic),
    /// Every engine failed in the same way, or the comparison was stopped.
    Failed(Box<Report>),
}

/// `sessions` differ in their engines. Nothing is written, and all share the first one's clock and seed.
pub fn compare(document: &Document, sessions: &[Session]) -> Comparison {
    let sessions: Vec<Session> = sessions.iter().map(|session| like(session, &sessions[0])).collect();
    let mut facts = Facts::default();
    let mut watches = watches(document, &sessions[0], &mut facts);
    match compare_at(document, &sessions, &watches, &mut facts) {
        // Watching a wire reads it to its end, which can reach a bad row that a Limit hides from the real run.
        Comparison::Failed(report) if report.status == Status::Failed => {
            let graph = &document.graph;
            let feeds_only_ends = |wire: &Wire| {
                let mut readers = graph.steps.iter().filter(|entry| entry.from.contains(wire));
                readers.all(|entry| penstock_steps::kind(&entry.step.kind).is_some_and(|kind| kind.writes))
            };
            watches.retain(|watch| feeds_only_ends(&watch.wire));
            compare_at(document, &sessions, &watches, &mut facts)
        }
        comparison => comparison,
    }
}

fn compare_at(document: &Document, sessions: &[Session], watches: &[Watch], facts: &mut Facts) -> Comparison {
    let mut digest =
        |session: &Session| session.watch(document, &Scope::default(), watches, facts, |_| Digest::default());
    let runs: Vec<_> = sessions.iter().map(&mut digest).collect();
    if let Some(ended) = runs.iter().find(|run| matches!(run.report.status, Status::Invalid | Status::Stopped)) {
        return Comparison::Failed(Box::new(ended.report.clone()));
    }
    let first = &runs[0];
    for (other, session) in runs.iter().zip(sessions).skip(1) {
        let outcome = |report: &Report| {
            report.errors.first().map_or("succeeds".to_owned(), |error| format!("fails with \"{}\"", error.headline()))
        };
        if outcome(&first.report) != outcome(&other.report) {
            let [one, other] = [first, other].map(|run| format!("{} {}", run.report.engine, outcome(&run.report)));
            return Comparison::Different(Diagnostic::data(format!("{one}, but {other}")));
        }
        for (index, ((_, ours), (_, theirs))) in
            first.watched.iter().zip(&other.watched).enumerate().filter(|_| first.report.errors.is_empty())
        {
            if let Some(stretch) = ours.first_difference(theirs) {
                let rows = stretch * STRETCH_ROWS..(stretch + 1) * STRETCH_ROWS;
                let found = find_cell(document, [&sessions[0], session], watches, index, rows, facts)
                    .unwrap_or_else(|error| error);
                return Comparison::Different(document.locate(found.in_step(&watches[index].wire.step)));
            }
        }
    }
    match first.report.status {
        Status::Succeeded => Comparison::Same {
            wires: watches.len(),
            rows: first.watched.iter().map(|(_, digest)| digest.0.lock().0).sum(),
        },
        _ => Comparison::Failed(Box::new(first.report.clone())),
    }
}

fn like(session: &Session, first: &Session) -> Session {
    let mut session = session.clone();
    (session.settings.seed, session.settings.now_micros) = (first.settings.seed, first.settings.now_micros);
    session
}

/// Every main output and every other one that is read, earlier steps first.
fn watches(document: &Document, session: &Session, facts: &mut Facts) -> Vec<Watch> {
    let built = document.build(&session.arguments, &session.settings, facts, &Scope::default());
    let is_read = |wire: &Wire| document.graph.steps.iter().any(|entry| entry.from.contains(wire));
    let wires = built.steps.iter().flat_map(|(step, built)| {
        built.outputs.iter().map(|(port, _)| Wire { step: step.clone(), port: port.clone() })
    });
    let is_off = |wire: &Wire| {
        document
            .graph
            .step(&wire.step)
            .is_some_and(|entry| entry.off || penstock_steps::kind(&entry.step.kind).is_some_and(|kind| kind.writes))
    };
    let has_rejected_read = |wire: &Wire| is_read(&Wire { port: "rejected".to_owned(), ..wire.clone() });
    let watch =
        |wire: Wire| Watch { columns: if is_read(&wire) { Columns::Needed } else { Columns::All }, limit: None, wire };
    wires
        .filter(|wire| is_read(wire) || wire.port.is_empty() && !is_off(wire) && !has_rejected_read(wire))
        .map(watch)
        .collect()
}

/// Describes the first difference in these rows of the watch with this index.
fn find_cell(
    document: &Document,
    sessions: [&Session; 2],
    watches: &[Watch],
    index: usize,
    rows: Range<u64>,
    facts: &mut Facts,
) -> Result<Diagnostic> {
    let [ours, theirs] = sessions.map(|session| {
        let stretch =
            |watch: usize| Stretch { rows: if watch == index { rows.clone() } else { 0..0 }, kept: Mutex::default() };
        let mut run = session.watch(document, &Scope::default(), watches, facts, stretch);
        run.report.refuse([])?;
        let (schema, stretch): &(SchemaRef, _) = &run.watched[index];
        Batches { schema: schema.clone(), batches: stretch.kept.lock().1.clone() }.concatenated()
    });
    let (ours, theirs) = (ours?, theirs?);
    let [we, they] = sessions.map(|session| session.engine.name());
    let port = Some(&watches[index].wire.port)
        .filter(|port| !port.is_empty())
        .map(|port| format!("output `{port}`, "))
        .unwrap_or_default();
    let place = |row: usize| format!("{port}row {}", rows.start + row as u64 + 1);
    let shared_rows = ours.num_rows().min(theirs.num_rows());
    let mut cells = (0..shared_rows).flat_map(|row| (0..ours.num_columns()).map(move |column| (row, column)));
    let differs = |&(row, column): &(usize, usize)| {
        ours.column(column).slice(row, 1).to_data() != theirs.column(column).slice(row, 1).to_data()
    };
    Ok(match cells.find(differs) {
        Some((row, column)) => {
            let [our, their] = [&ours, &theirs].map(|rows| batch::cell_literal(rows.column(column), row));
            Diagnostic::data(format!("`{}` is {our} on {we} and {their} on {they}", ours.schema().field(column).name()))
                .at(place(row))
        }
        None if ours.num_rows() == theirs.num_rows() => {
            Diagnostic::data("the rows differ from one run to the next").at(place(0))
        }
        None => {
            let [shorter, longer] = if ours.num_rows() < theirs.num_rows() { [we, they] } else { [they, we] };
            let count = words::count(rows.start + shared_rows as u64, "row");
            Diagnostic::data(format!("{shorter} gives only {count}, and {longer} more")).at(place(shared_rows))
        }
    })
}

/// The number of rows, and a hash of each stretch of them.
#[derive(Default)]
struct Digest(Mutex<(u64, Vec<u64>)>);

impl Digest {
    fn first_difference(&self, other: &Self) -> Option<u64> {
        let (ours, theirs) = (&self.0.lock().1, &other.0.lock().1);
        (0..ours.len().max(theirs.len()))
            .find(|&stretch| ours.get(stretch) != theirs.get(stretch))
            .map(|stretch| stretch as u64)
    }
}

impl Sink for Digest {
    fn describe(&self) -> String {
        "hash the rows".to_owned()
    }

    fn accept(&self, batch: RecordBatch, _: &Context) -> Result<()> {
        let encoded = encode(&batch)?;
        let (rows, hashes) = &mut *self.0.lock();
        for row in 0..batch.num_rows() {
            hashes.resize((*rows / STRETCH_ROWS) as usize + 1, 0);
            let hash = hashes.last_mut().expect("there is a stretch for this row");
            *hash = xxh3_64_with_seed(encoded.as_ref().map_or(&[], |encoded| encoded.row(row).data()), *hash);
            *rows += 1;
        }
        Ok(())
    }
}

/// Bytes that are equal just when the rows are, to the last bit of a float.
fn encode(batch: &RecordBatch) -> Result<Option<Rows>> {
    let fields: Vec<_> = batch.columns().iter().map(|column| SortField::new(column.data_type().clone())).collect();
    Ok((!fields.is_empty()).then(|| RowConverter::new(fields)?.convert_columns(batch.columns())).transpose()?)
}

/// Keeps the rows with these numbers.
struct Stretch {
    rows: Range<u64>,
    kept: Mutex<(u64, Vec<RecordBatch>)>,
}

impl Sink for Stretch {
    fn describe(&self) -> String {
        "keep some rows".to_owned()
    }

    fn accept(&self, batch: RecordBatch, _: &Context) -> Result<()> {
        let (seen, kept) = &mut *self.kept.lock();
        let [start, end] =
            [self.rows.start, self.rows.end].map(|row| row.saturating_sub(*seen).min(batch.num_rows() as u64) as usize);
        kept.extend((start < end).then(|| batch.slice(start, end - start)));
        *seen += batch.num_rows() as u64;
        Ok(())
    }
}
