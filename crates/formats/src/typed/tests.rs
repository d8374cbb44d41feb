use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Field, Int64Type};
use fastrand::Rng;
use penstock_base::{ColumnType, batch, columns};
use penstock_plan::harness::{self, Harness};
use penstock_plan::{Demand, Operation, Settings};

use super::testing::*;
use crate::destination::Destination;
use crate::format::Format;
use crate::ipc::WriteIpc;
use crate::parquet::{Codec, WriteParquet};

const FORMATS: [Format; 2] = [Format::Parquet, Format::Arrow];

fn write(format: Format, rows: &RecordBatch, destination: Destination, settings: &Settings) -> Vec<Vec<u8>> {
    let schema = rows.schema();
    match format {
        Format::Parquet => {
            written(WriteParquet::new(schema, destination, true, Codec::Snappy).unwrap(), rows, settings)
        }
        _ => written(WriteIpc { schema, destination, ordered: true, compressed: settings.optimise }, rows, settings),
    }
    .unwrap()
}

fn file(format: Format, rows: &RecordBatch) -> Vec<u8> {
    write(format, rows, Destination::new("out", ""), &Settings::default()).remove(0)
}

fn integers(values: impl Into<Int64Array>) -> ArrayRef {
    Arc::new(values.into())
}

fn texts(values: impl Into<StringViewArray>) -> ArrayRef {
    Arc::new(values.into())
}

#[test]
fn rows_and_field_metadata_come_back_in_every_mode() {
    let mut rng = Rng::with_seed(1);
    for (format, count) in FORMATS.into_iter().flat_map(|format| [(format, 0), (format, 120)]) {
        for settings in harness::modes() {
            let rows = random_rows(&mut rng, count);
            let labelled = rows.schema_ref().fields().iter().map(|field| {
                Arc::new(Field::clone(field).with_metadata([("label".to_owned(), field.name().to_uppercase())].into()))
            });
            let rows = batch::new(&columns::schema(labelled), rows.columns().to_vec(), count).unwrap();
            let files = write(format, &rows, Destination::new("out", ""), &settings);
            assert_eq!(read_back(format, &files, &settings).unwrap(), rows, "{format:?}");
        }
    }
}

#[test]
fn a_folder_gets_whole_files_in_row_order() {
    let rows = table([("n", integers(Vec::from_iter(0..2000)))]);
    let settings = &harness::modes()[2];
    for format in FORMATS {
        let parts = write(format, &rows, Destination::new("out/", "part").with_part_bytes(100), settings);
        assert!(parts.len() > 2);
        assert_eq!(read_back(format, &parts, settings).unwrap(), rows);
        assert_eq!(write(format, &rows.slice(0, 0), Destination::new("out/", "part"), settings).len(), 1);
    }
}

#[test]
fn files_are_matched_by_column_name() {
    let first = table([("id", Arc::new(Int32Array::from(vec![1])) as ArrayRef), ("name", texts(vec!["a"]))]);
    let second = table([("size", integers(vec![7])), ("ID", integers(vec![1 << 40]))]);
    let expected = table([
        ("id", integers(vec![1, 1 << 40])),
        ("name", texts(vec![Some("a"), None])),
        ("size", integers(vec![None, Some(7)])),
    ]);
    for format in FORMATS {
        let files = [file(format, &first), file(format, &second)];
        assert_eq!(read_back(format, &files, &Settings::default()).unwrap(), expected);
    }
}

#[test]
fn text_against_a_number_needs_a_pinned_type() {
    let files = [table([("id", integers(vec![1]))]), table([("id", texts(vec!["x"]))])];
    let (files, folder) = (files.map(|rows| file(Format::Parquet, &rows)), tempfile::tempdir().unwrap());
    let read = |pinned| reader(Format::Parquet, &files, folder.path(), pinned);
    assert_eq!(read(&[]).err().unwrap().message, "the column `id` is integer in 000, but text in 001");
    assert_eq!(read(&[("id", ColumnType::Text)]).unwrap().outputs()[0].field(0).data_type(), &DataType::Utf8View);
    assert_eq!(read(&[("id", ColumnType::Text), ("di", ColumnType::Text)]).err().unwrap().setting, ["types", "di"]);
}

#[test]
fn a_value_that_a_pinned_type_would_change_rejects_its_row() {
    let rows = table([
        ("amount", Arc::new(Float64Array::from(vec![1.0, 2.5, 3.0, 4.0, 5.0])) as ArrayRef),
        ("price", texts(vec![Some("1.5"), Some("2"), Some("3.001"), Some("four"), None])),
    ]);
    let pinned = [("amount", ColumnType::Integer), ("price", ColumnType::Decimal { precision: 5, scale: 2 })];
    let folder = tempfile::tempdir().unwrap();
    let read = reader(Format::Parquet, &[file(Format::Parquet, &rows)], folder.path(), &pinned).unwrap();
    for settings in harness::modes() {
        let error = harness::run(read.clone(), &[], &settings).unwrap_err();
        assert_eq!(error.headline(), "step `step`, 000 row 2: `amount` is 2.5, which does not fit integer");

        let mut harness = Harness::default();
        let ports = harness.add(read.clone(), &[]);
        let [kept, rejected] = &harness.collect(&ports, &settings).unwrap()[..] else { unreachable!() };
        assert_eq!(kept["amount"].as_primitive::<Int64Type>().values(), &[1, 5]);
        assert_eq!(rejected["reject_line"].as_primitive::<Int64Type>().values(), &[2, 3, 4]);
    }
}

#[test]
fn an_integer_that_a_float_would_round_rejects_its_row() {
    let rows = table([("id", integers(vec![1 << 53, (1 << 53) + 1]))]);
    let folder = tempfile::tempdir().unwrap();
    let read = reader(Format::Parquet, &[file(Format::Parquet, &rows)], folder.path(), &[("id", ColumnType::Float)]);
    let error = harness::run(read.unwrap(), &[], &harness::modes()[0]).unwrap_err();
    assert_eq!(error.headline(), "step `step`, 000 row 2: `id` is 9007199254740993, which does not fit float");
}

#[test]
fn only_demanded_columns_are_read() {
    let rows = random_rows(&mut Rng::with_seed(2), 100);
    for format in FORMATS {
        let folder = tempfile::tempdir().unwrap();
        let read = reader(format, &[file(format, &rows)], folder.path(), &[("integer", ColumnType::Int8)]).unwrap();
        for (names, indices) in [(&["int32", "text", "list"][..], &[1, 13, 15][..]), (&[], &[])] {
            let mut harness = Harness::default();
            let port = harness.add(read.clone(), &[])[0];
            let wanted = [(port, Demand::of(names.iter().copied(), true))];
            let got = harness.collect_demanded(&wanted, &harness::modes()[1]).unwrap();
            assert_eq!(got[0], rows.project(indices).unwrap());
        }
    }
}

#[test]
fn damage_is_blamed_on_the_file() {
    let rows = random_rows(&mut Rng::with_seed(3), 60);
    for format in FORMATS {
        assert_survives_damage(format, &file(format, &rows), 300);
    }
}
