use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Field};
use penstock_base::{ColumnType, Kind, Result, attributes, batch, columns};
use penstock_plan::{Operation, Settings, harness};

use super::WriteXpt;
use super::charset::Charset;
use super::formats::SasFormat;
use crate::format::Format;
use crate::typed::testing::*;
use crate::typed::{ReadTyped, Survey};

fn xpt(rows: &RecordBatch, version: u8, settings: &Settings) -> Result<Vec<Vec<u8>>> {
    written(WriteXpt::new(rows.schema(), "out.xpt", true, version)?, rows, settings)
}

fn with(rows: &RecordBatch, name: &str, key: &str, value: &str) -> RecordBatch {
    let fields = rows.schema_ref().fields().iter().map(|field| {
        let mut field = Field::clone(field);
        if field.name() == name {
            field.metadata_mut().insert(key.to_owned(), value.to_owned());
        }
        Arc::new(field)
    });
    batch::new(&columns::schema(fields), rows.columns().to_vec(), rows.num_rows()).unwrap()
}

fn visits() -> RecordBatch {
    let rows = table([
        (
            "name",
            Arc::new(StringViewArray::from(vec![Some("Zoë"), None, Some(" a name that is not short")])) as ArrayRef,
        ),
        ("weight", Arc::new(Float64Array::from(vec![Some(0.1), Some(-7e60), None]))),
        ("born", Arc::new(Date32Array::from(vec![None, Some(-4000), Some(20_000)]))),
        (
            "seen",
            Arc::new(TimestampMicrosecondArray::from(vec![
                Some(1_700_000_000_123_456),
                Some(-400_000_000_000_001),
                None,
            ])),
        ),
        ("waited", Arc::new(DurationMicrosecondArray::from(vec![Some(-1_500_000), None, Some(100_000_000_000)]))),
    ]);
    let formats = [("weight", "8.2"), ("born", "YYMMDD10."), ("seen", "E8601DT26.6"), ("waited", "TIME8.")];
    let rows = formats.iter().fold(rows, |rows, (name, format)| with(&rows, name, attributes::FORMAT, format));
    with(&rows, "born", attributes::LABEL, "Date of birth")
}

#[test]
fn rows_labels_and_formats_come_back_in_every_mode() {
    let long = with(
        &with(&visits(), "name", attributes::LABEL, &"é".repeat(90)),
        "weight",
        attributes::INFORMAT,
        "KILOGRAMMES9.1",
    );
    for settings in harness::modes() {
        for (rows, version) in [(visits(), 5), (visits().slice(0, 0), 5), (visits(), 8), (long.clone(), 8)] {
            assert_eq!(read_back(Format::Xpt, &xpt(&rows, version, &settings).unwrap(), &settings).unwrap(), rows);
        }
    }
}

#[test]
fn blank_rows_at_the_end_are_kept() {
    let rows = table([("code", Arc::new(StringViewArray::from(vec![Some("a"), None, None])) as ArrayRef)]);
    let settings = &Settings::default();
    assert_eq!(read_back(Format::Xpt, &xpt(&rows, 5, settings).unwrap(), settings).unwrap(), rows);
}

#[test]
fn what_would_be_cut_is_refused() {
    let refusal = |name, array: ArrayRef| xpt(&table([(name, array)]), 5, &harness::modes()[1]).unwrap_err().headline();
    let integers = Arc::new(Int64Array::from(vec![1, 2, 3, 1 << 53, (1 << 53) + 1]));
    assert_eq!(refusal("identifier", integers.clone()), "the name `identifier` has 10 bytes, and XPT 5 holds 8");
    assert_eq!(refusal("a b", integers.clone()), "`a b` is not a name that XPT can hold");
    assert_eq!(refusal("id", integers), "step `step`, row 5: `id` is 9007199254740993, which XPT cannot hold exactly");
    let long_text = Arc::new(StringViewArray::from(vec!["x".repeat(200), "x".repeat(201)]));
    assert_eq!(refusal("note", long_text), "step `step`, row 2: `note` has 201 bytes, and XPT 5 holds 200");
    assert!(refusal("huge", Arc::new(Float64Array::from(vec![1e80]))).contains("cannot hold exactly"));
    assert!(refusal("most", Arc::new(Int64Array::from(vec![i64::MAX]))).contains("cannot hold exactly"));
    let nanos = Arc::new(TimestampNanosecondArray::from(vec![1_700_000_000_000_000_001]));
    assert!(refusal("seen", nanos).contains("cannot hold exactly"));
}

#[test]
fn a_late_number_that_is_no_date_makes_its_column_numbers() {
    let days = Float64Array::from_iter_values((0..12_000).map(|day| if day == 11_000 { 0.5 } else { day.into() }));
    let rows = with(&table([("day", Arc::new(days) as ArrayRef)]), "day", attributes::FORMAT, "DATE9.");
    let (settings, folder) = (&Settings::default(), tempfile::tempdir().unwrap());
    let guessed = reader(Format::Xpt, &xpt(&rows, 5, settings).unwrap(), folder.path(), &[]).unwrap();
    assert_eq!(guessed.outputs()[0].field(0).data_type(), &DataType::Date32);
    assert_eq!(harness::run(guessed, &[], settings).unwrap_err().kind, Kind::Widen);

    let survey =
        Survey::of(Format::Xpt, &crate::files::list(folder.path()).unwrap(), true, &Default::default()).unwrap();
    assert_eq!(
        survey.notes().next().unwrap().message,
        "`day` is read as SAS's numbers, since no date holds some of them"
    );
    assert_eq!(harness::run(ReadTyped::new(survey, &Default::default()).unwrap(), &[], settings).unwrap(), rows);
}

#[test]
fn a_second_table_or_a_cut_row_is_refused() {
    let settings = &Settings::default();
    let file = xpt(&visits(), 5, settings).unwrap().remove(0);
    let refusal = |file: Vec<u8>| read_back(Format::Xpt, &[file], settings).unwrap_err().headline();
    assert!(refusal([&file, &file[240..]].concat()).contains("several tables"));
    assert!(refusal(file[..file.len() - 80].to_vec()).ends_with("it is cut short"));
    assert_survives_damage(Format::Xpt, &file, 300);
    assert!(read_back(Format::Sas7bdat, &[file], settings).unwrap_err().kind == Kind::Data);
}

#[test]
fn a_format_says_what_a_number_means() {
    let meaning = |text| SasFormat::parse(text).unwrap().meaning();
    assert_eq!(["date9.", "YYMMDDN8.", "YYMMDD10.", "NLDATEW."].map(meaning), [ColumnType::Date; 4]);
    assert_eq!(["DTDATE9.", "E8601DT19."].map(meaning), [ColumnType::Timestamp; 2]);
    assert_eq!(["8.2", "DATES.", "TIMEPT."].map(meaning), [ColumnType::Float; 3]);
}

#[test]
fn text_is_decoded_or_known_not_to_be() {
    let decode = |name, bytes: &[u8]| Charset::named(name).decode(bytes).map(String::from);
    assert_eq!(decode("CP850", b"caf\x82").as_deref(), Some("café"));
    assert_eq!(decode("CP932", b"\x93\xfa").as_deref(), Some("日"));
    assert_eq!([decode("UTF-8", b"caf\xe9"), decode("MACTHAI", b"\xa1")], [None, None]);
}
