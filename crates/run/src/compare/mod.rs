//! Running one graph or program on several engines, and finding the first cell in which they differ.
//!
//! Each stream of rows is reduced to a hash for each stretch, so that any amount of data can be compared. Only the
//! first stretch that differs is then fetched, by running again.

mod digest;
mod graph;
mod program;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use penstock_base::{Diagnostic, batch, words};
use penstock_graph::Wire;

pub use graph::compare;
pub use program::compare_program;

use self::digest::Digest;
use crate::{Report, Session, Status};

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

/// One run that changed nothing.
struct Observed {
    report: Report,
    streams: Vec<(Wire, SchemaRef, Arc<Digest>)>,
}

/// Makes the digest for the stream with this index.
type NewDigest<'a> = &'a dyn Fn(usize) -> Digest;

/// `sessions` differ in their engines. All get the first one's clock and seed.
fn compare_runs(sessions: &[Session], mut observe: impl FnMut(&Session, NewDigest) -> Observed) -> Comparison {
    let mut observe = |session: &Session, new_digest: NewDigest| {
        let mut session = session.clone();
        (session.settings.seed, session.settings.now_micros) =
            (sessions[0].settings.seed, sessions[0].settings.now_micros);
        observe(&session, new_digest)
    };
    let runs: Vec<Observed> = sessions.iter().map(|session| observe(session, &|_| Digest::keeping(0..0))).collect();
    if let Some(ended) = runs.iter().find(|run| matches!(run.report.status, Status::Invalid | Status::Stopped)) {
        return Comparison::Failed(Box::new(ended.report.clone()));
    }
    let first = &runs[0];
    for (other, session) in runs.iter().zip(sessions).skip(1) {
        if outcome(first) != outcome(other) {
            let [one, other] = [first, other].map(|run| format!("{} {}", run.report.engine, outcome(run)));
            return Comparison::Different(Diagnostic::data(format!("{one}, but {other}")));
        }
        let pairs = first.streams.iter().zip(&other.streams).enumerate().filter(|_| first.report.errors.is_empty());
        for (index, ((wire, _, ours), (_, _, theirs))) in pairs {
            let Some(rows) = ours.first_difference(theirs) else { continue };
            let new_digest = |stream: usize| Digest::keeping(if stream == index { rows.clone() } else { 0..0 });
            let [ours, theirs] = [&sessions[0], session].map(|session| {
                let mut run = observe(session, &new_digest);
                run.report.refuse([])?;
                run.streams[index].2.kept(&run.streams[index].1)
            });
            let engines = [&*first.report.engine, &*other.report.engine];
            let found = ours.and_then(|ours| Ok(find_cell([ours, theirs?], engines, &wire.port, rows)));
            return Comparison::Different(found.unwrap_or_else(|error| error).in_step(&wire.step));
        }
    }
    match first.report.status {
        Status::Succeeded => Comparison::Same {
            wires: first.streams.len(),
            rows: first.streams.iter().map(|(.., digest)| digest.rows()).sum(),
        },
        _ => Comparison::Failed(Box::new(first.report.clone())),
    }
}

fn outcome(run: &Observed) -> String {
    match run.report.errors.first() {
        Some(error) => format!("fails with \"{}\"", error.headline()),
        None => format!("gives {}", words::count(run.streams.len() as u64, "output")),
    }
}

/// Describes the first difference in a stretch, whose rows have these numbers.
fn find_cell([ours, theirs]: [RecordBatch; 2], [we, they]: [&str; 2], port: &str, rows: Range<u64>) -> Diagnostic {
    let port = if port.is_empty() { String::new() } else { format!("output `{port}`, ") };
    let place = |row: usize| format!("{port}row {}", rows.start + row as u64 + 1);
    let shared_rows = ours.num_rows().min(theirs.num_rows());
    let mut cells = (0..shared_rows)
        .flat_map(|row| (0..ours.num_columns().min(theirs.num_columns())).map(move |column| (row, column)));
    let differs = |&(row, column): &(usize, usize)| {
        ours.column(column).slice(row, 1).to_data() != theirs.column(column).slice(row, 1).to_data()
    };
    match cells.find(differs) {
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
    }
}
