//! Expressions as users write them, with the values or errors that they give.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use penstock_base::batch::cell_text;
use penstock_base::{Diagnostic, types};
use penstock_plan::{Comparison, Settings};

use crate::{Expression, ROW_NUMBER, Scope, functions, rename_column};

fn rows() -> RecordBatch {
    let column = |data_type: &str, values: [&str; 3]| -> ArrayRef {
        let texts = StringViewArray::from_iter(values.map(|value| (value != "null").then_some(value)));
        cast(&texts, &data_type.parse().unwrap()).unwrap()
    };
    RecordBatch::try_from_iter([
        ("n", column("Int64", ["7", "-1", "null"])),
        ("d", column("Int32", ["2", "0", "3"])),
        ("x", column("Float64", ["-0.0", "1.005", "-2.5"])),
        ("small", column("Float32", ["0.1", "2", "null"])),
        ("Unit Price", column("Decimal128(10, 2)", ["0.05", "19.99", "-2.50"])),
        ("s", column("Utf8View", ["12", " A longer text, é ", "null"])),
        ("user", column("Utf8View", ["a", "b", "C:\\x"])),
        ("day", column("Date32", ["2024-01-31", "2023-12-31", "null"])),
        ("at", column("Timestamp(µs, \"UTC\")", ["2023-12-31T23:30:00Z", "2024-07-01T10:00:00Z", "null"])),
        ("nothing", new_null_array(&DataType::Null, 3)),
        (ROW_NUMBER, column("Int64", ["0", "1", "2"])),
    ])
    .unwrap()
}

fn compile(text: &str) -> Result<Expression, Diagnostic> {
    let mut settings = Settings::default();
    settings.set("time_zone", "Europe/Paris").unwrap();
    settings.set("now", "2030-01-31T23:00:00Z").unwrap();
    Expression::compile(text, &rows().schema(), &Scope::new(&settings))
}

/// The type, and each row's value or its reason after a `!`.
fn outcome(text: &str) -> String {
    let expression = match compile(text) {
        Ok(expression) => expression,
        Err(error) => return error.to_string(),
    };
    let cells = |rows: &RecordBatch| -> Vec<String> {
        let result = expression.evaluate(rows).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(
            (result.values.data_type(), result.values.len()),
            (expression.data_type(), rows.num_rows()),
            "{text}"
        );
        assert!(expression.can_fail() || result.failures.is_empty(), "{text}");
        let cell = |row| match result.failures.iter().find(|failure| failure.row == row) {
            Some(failure) => format!("!{}", failure.reason),
            None => cell_text(&result.values, row).unwrap_or("null".to_owned()),
        };
        (0..rows.num_rows()).map(cell).collect()
    };
    let together = cells(&rows());
    assert_eq!((0..3).flat_map(|row| cells(&rows().slice(row, 1))).collect::<Vec<_>>(), together, "{text}");
    format!("{}: {}", types::name(expression.data_type()), together.join("|"))
}

/// Each line of `cases` is an expression, `=>`, and what `run` gives for it.
fn check(cases: &str, run: impl Fn(&str) -> String) {
    let cases = cases.lines().filter_map(|line| line.trim().split_once(" => "));
    let wrong: Vec<String> = cases
        .filter(|(text, expected)| run(text) != *expected)
        .map(|(text, _)| format!("{text} => {}", run(text)))
        .collect();
    assert!(wrong.is_empty(), "these came out otherwise:\n{}", wrong.join("\n"));
}

#[test]
fn values() {
    check(include_str!("cases/values.txt"), outcome);
}

#[test]
fn mistakes() {
    check(include_str!("cases/mistakes.txt"), |text| match compile(text) {
        Ok(_) => outcome(text),
        Err(error) => {
            let marked = error.excerpts.first().map_or("", |excerpt| &excerpt.text[excerpt.span.clone()]);
            format!(
                "[{marked}] {}{}",
                error.message,
                error.hint.as_ref().map_or(String::new(), |hint| format!("; {hint}"))
            )
        }
    });
}

/// No mix of arguments may panic, give another type than it promised, or fail when it said that it could not.
#[test]
fn every_function_and_operator_takes_or_refuses_any_arguments() {
    let mut random = fastrand::Rng::with_seed(4);
    let texts = ["s", "user", "'month'", "''", "'%Y'", "nothing"];
    let numbers = ["n", "d", "2", "-3", "9223372036854775807", "-9223372036854775808", "nothing"];
    let others =
        ["x", "small", "`unit price`", "day", "at", "true", "1e300", "time '10:00'", "interval '1 day'", "at - at"];
    let types =
        ["text", "integer", "int8", "float", "decimal(4,1)", "date", "time", "timestamp", "duration", "boolean"];
    let mut any = || {
        let family: &[&str] = [&texts[..], &numbers, &others][random.usize(..3)];
        (family[random.usize(..family.len())], types[random.usize(..types.len())])
    };
    let mut calls = Vec::new();
    for function in functions() {
        for count in (0..60).map(|round| (round % 4).min(function.signature.matches(',').count()) + 1) {
            calls.push(format!("{}({})", function.name, (0..count).map(|_| any().0).collect::<Vec<_>>().join(", ")));
        }
    }
    for operator in ["+", "-", "*", "/", "%", "//", "=", "<", "||", "like", "and"].repeat(100) {
        calls.push(format!("({}) {operator} ({})", any().0, any().0));
        calls.push(format!("cast({} as {})", any().0, any().1));
    }
    calls.retain(|call| std::panic::catch_unwind(|| outcome(call)).is_err());
    assert_eq!(calls, [""; 0]);
}

#[test]
fn long_lists_agree_with_single_comparisons() {
    let list = (5..40).map(|n| n.to_string()).collect::<Vec<_>>().join(", ");
    assert_eq!(outcome(&format!("n in ({list})")), "boolean: true|false|null");
    assert_eq!(outcome(&format!("n not in ({list}, null)")), "boolean: false|null|null");
    let quoted = format!("'{}'", list.replace(", ", "', '"));
    assert_eq!(outcome(&format!("s in ({quoted})")), "boolean: true|false|null");
    assert_eq!(outcome(&format!("s in ({quoted}, ' A longer text, é ')")), "boolean: true|true|null");
    assert_eq!(outcome(&format!("x in ({list}, 0)")), "boolean: true|false|false");
}

#[test]
fn a_long_chain_works_or_is_refused_without_overflowing_the_stack() {
    let chain = |terms: usize| vec!["d"; terms].join(" + ");
    assert_eq!(outcome(&chain(900)), "integer: 1800|0|2700");
    let distinct = |terms: usize| vec!["true"; terms].join(" is distinct from ");
    for text in [chain(9000), distinct(4000), chain(200_000), "(".repeat(5000), "not ".repeat(5000)] {
        assert!(compile(&text).is_err());
    }
}

#[test]
fn failures_among_many_rows_are_found_each_alone() {
    let codes: ArrayRef =
        Arc::new(arrow::array::Int64Array::from_iter_values((0..500).map(|n| if n % 7 == 0 { -n } else { n })));
    let rows = RecordBatch::try_from_iter([("n", codes)]).unwrap();
    let result = compile("if(n % 2 = 0, chr(n))").unwrap().evaluate(&rows).unwrap();
    assert!(result.failures.iter().map(|failure| failure.row).eq((14..500).step_by(14)));
    assert_eq!(cell_text(&result.values, 66).as_deref(), Some("B"));
}

#[test]
fn random_numbers_differ_by_row_and_by_mention() {
    assert_eq!(outcome("random() <> random() and random() between 0 and 1"), "boolean: true|true|true");
    assert!(compile("random()").unwrap().numbers_rows());
}

#[test]
fn only_plain_comparisons_under_and_are_bounds() {
    let bounds =
        compile("1 < n and s <> 'x' and x = 0 and (n = 1 or n = 2) and not day > '2020-01-01'").unwrap().bounds();
    let bounds: Vec<_> = bounds.iter().map(|bound| (bound.column.as_str(), bound.comparison)).collect();
    assert_eq!(bounds, [("n", Comparison::Greater), ("s", Comparison::NotEqual)]);
}

#[test]
fn renaming_touches_only_the_column() {
    let renamed =
        rename_column("day(DAY) +\n  \"day\" -- day\n || 'é day' || day", &rows().schema(), "day", "due `on`");
    assert_eq!(renamed.unwrap(), "day(`due ``on```) +\n  `due ``on``` -- day\n || 'é day' || `due ``on```");
}

#[test]
fn the_manual_lists_every_function() {
    let row = |function: crate::FunctionHelp| {
        let aliases = penstock_base::words::list(function.aliases.iter().copied());
        format!("| `{}` | {} | {aliases} |\n", function.signature, function.description).replace("|  |", "| |")
    };
    let missing: String =
        functions().map(row).filter(|row| !include_str!("../../../docs/expressions.md").contains(row)).collect();
    assert!(missing.is_empty(), "docs/expressions.md lacks:\n{missing}");
}
