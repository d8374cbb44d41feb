//! Columns as SAS files bring them: with labels and formats, and with dates that a program takes for numbers.

use std::sync::Arc;

use arrow::datatypes::Field;
use penstock_base::attributes::{FORMAT, INFORMAT, LABEL};
use penstock_base::{batch, columns};

use super::{World, expect, table};

fn world() -> World {
    let rows = table("born date, ends date, seen timestamp", &["1960-02-01,9999-12-31,1960-01-02T06:00:00"]);
    let attributes = [(LABEL, "Date of birth"), (FORMAT, "DATE9."), (INFORMAT, "YYMMDD10.")];
    let mut fields = rows.schema().fields().to_vec();
    let metadata = attributes.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned()));
    fields[0] = Arc::new(Field::clone(&fields[0]).with_metadata(metadata.collect()));
    World::with(&[("people", batch::new(&columns::schema(fields), rows.columns().to_vec(), 1).unwrap())])
}

#[test]
fn labels_and_formats_travel_with_a_column() {
    let program =
        "data out; dcl double fee having label 'Fee' format 8.2 informat comma9.; keep fee born; rename born=due;
        method run(); set people; born = born + 1; put born; end; enddata;";
    let (log, tables) = world().outcome(program);
    let attributes = |name| {
        let field = tables["out"].schema_ref().field_with_name(name).unwrap();
        [LABEL, FORMAT, INFORMAT].map(|key| field.metadata().get(key).unwrap().as_str())
    };
    assert_eq!(log, "02FEB1960\n");
    assert_eq!(attributes("fee"), ["Fee", "8.2", "comma9."]);
    assert_eq!(attributes("due"), ["Date of birth", "DATE9.", "YYMMDD10."]);
}

#[test]
fn a_date_column_is_a_sas_date_where_a_number_is_wanted() {
    let cases = [
        ("x = born; put x;", "31"),
        ("x = ends - born; put x;", "2936516"),
        ("x = intck('month', born, datepart(seen)) + year(ends); put x;", "9998"),
        ("born = intnx('month', born, 1, 'end'); put born;", "31MAR1960"),
        ("if ends = mdy(12, 31, 9999) and born > 30 then put ends date9.;", "31DEC9999"),
        ("seen = dhms(ends, hour(seen), 0, 0); put seen;", "9999-12-31 06:00:00"),
        ("seen = date '4000-02-29'; put seen;", "4000-02-29 00:00:00"),
        (
            "ends = date '4000-02-29'; x = ends + 1; put x;",
            "error: 4000-02-29 has no number, since SAS's calendar lacks that day",
        ),
    ];
    expect(&cases, |code| world().out(&format!("data _null_; dcl double x; method run(); set people; {code} end;")));
}
