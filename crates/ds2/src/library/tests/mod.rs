//! The library's tests, as tables of calls and their results.

mod dates;
mod formats;
mod manual;
mod numbers;
mod text;

use penstock_base::{Kind, Result};

use super::{Caller, Context, all, argument_types, overloads, write_plain};
use crate::missing::{MISSING, special};
use crate::types::Type;
use crate::value::Value;

/// Each line is a call, `=>`, and its result: text in brackets, a number as PUT writes it, `~` and a number that need
/// only agree to nine digits, or `!` and the message of an error. The calls of one table share their state.
fn check(cases: &'static str) {
    // Noon on 14 March 2013, UTC.
    let now_micros = 1_363_262_400_000_000;
    check_in(Context { now_micros, time_zone: chrono_tz::Europe::Paris, ..Context::default() }, cases);
}

fn check_in(context: Context, cases: &'static str) {
    let (mut caller, mut failures) = (Caller::new(context), String::new());
    for (call, expected) in cases.lines().filter_map(|line| line.split_once(" => ")) {
        let shown = shown(evaluate(&mut call.trim(), &mut caller));
        let near = expected.strip_prefix('~').and_then(|near| near.parse::<f64>().ok()).zip(shown.parse::<f64>().ok());
        if shown != expected && !near.is_some_and(|(near, found)| (found / near - 1.0).abs() < 1e-9) {
            failures += &format!("{} gave {shown}, not {expected}\n", call.trim());
        }
    }
    assert!(failures.is_empty(), "\n{failures}");
}

fn shown(result: Result<Value>) -> String {
    let mut shown = String::new();
    match result {
        Ok(Value::Text(text)) => shown = format!("[{text}]"),
        Ok(Value::Null) => shown.push_str("null"),
        Ok(value) => write_plain(value, &mut shown),
        Err(problem) => shown = format!("!{}", problem.message),
    }
    shown
}

/// Reads `'text'`, a number, an integer such as `7L`, a missing value or a call.
fn evaluate(rest: &mut &'static str, caller: &mut Caller) -> Result<Value<'static>> {
    if let Some((text, after)) = rest.strip_prefix('\'').and_then(|inside| inside.split_once('\'')) {
        *rest = after;
        return Ok(Value::Text(text));
    }
    let word;
    (word, *rest) = rest.split_at(rest.find(['(', ')', ',']).unwrap_or(rest.len()));
    if !rest.starts_with('(') {
        return Ok(match word.as_bytes() {
            b"." => Value::Double(MISSING),
            &[b'.', letter @ (b'a'..=b'z' | b'_')] => Value::Double(special(letter).unwrap()),
            [.., b'L'] => Value::Integer(word.trim_end_matches('L').parse().unwrap()),
            _ => Value::Double(word.parse().unwrap()),
        });
    }
    let mut values = Vec::new();
    while !rest.starts_with(')') {
        *rest = rest[1..].trim_start();
        if !rest.starts_with(')') {
            values.push(evaluate(rest, caller)?);
        }
    }
    *rest = &rest[1..];
    let fits = |(of, value): (Option<Type>, &Value)| match (of, value) {
        (None, _) | (Some(Type::BigInt), Value::Integer(_)) | (Some(Type::Double), Value::Double(_)) => true,
        (Some(Type::Date), Value::Date(_)) | (Some(Type::Timestamp), Value::Timestamp(_)) => true,
        (Some(of), value) => of.is_text() && matches!(value, Value::Text(_)),
    };
    let function = overloads(word).iter().find(|function| {
        argument_types(function, values.len()).is_some_and(|types| types.into_iter().zip(&values).all(fits))
    });
    let mut result = Value::Null;
    caller.call(function.unwrap_or_else(|| panic!("no `{word}` takes {values:?}")), &values, |value| {
        result = match value {
            Value::Text(text) => Value::Text(text.to_owned().leak()),
            Value::Binary(bytes) => Value::Binary(bytes.to_vec().leak()),
            Value::Double(number) => Value::Double(number),
            Value::Integer(whole) if function.unwrap().result == Some(Type::Int) => Value::Double(whole as f64),
            Value::Integer(whole) => Value::Integer(whole),
            Value::Date(days) => Value::Date(days),
            Value::Time(micros) => Value::Time(micros),
            Value::Timestamp(micros) => Value::Timestamp(micros),
            Value::Null | Value::Decimal { .. } => Value::Null,
        };
    })?;
    Ok(result)
}

const AWKWARD_NUMBERS: [f64; 20] = [
    MISSING,
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    2.0,
    -2.5,
    3.0,
    7.0,
    59.999_999,
    19_431.0,
    2_936_547.0,
    1e10,
    -1e10,
    9.3e18,
    -9.3e18,
    f64::MAX,
    f64::MIN,
    5e-324,
];

const AWKWARD_TEXTS: [&str; 30] = [
    "",
    " ",
    "a",
    "é",
    " héllo, wörld ",
    "'a\"",
    "ẞß İı",
    "\0",
    "1",
    "-.5e3",
    "99999999999999999999",
    "kd",
    "mqr",
    "ibe",
    "/(é|)/",
    "s/(.)/\\U$1$9/",
    "s{",
    "$hex.",
    "best12.",
    "date9.",
    "month",
    "dtweekday17w999999.3",
    "second",
    "same",
    "normal",
    "gamma",
    "binomial",
    "act/act",
    "&#xD800;%ff",
    "31dec9999:24:00",
];

#[test]
fn no_arguments_make_a_function_panic() {
    let (mut random, mut caller) = (fastrand::Rng::with_seed(3), Caller::new(Context::default()));
    for function in all().filter(|function| function.names != ["sleep"]) {
        for round in 0..400 {
            let Some(types) = argument_types(function, round % 7) else { continue };
            let values = types.into_iter().map(|of| {
                let number = AWKWARD_NUMBERS[random.usize(..AWKWARD_NUMBERS.len())];
                let any = [Type::Double, Type::TEXT, Type::BigInt, Type::Date, Type::Time, Type::Timestamp];
                match of.unwrap_or(any[random.usize(..any.len())]) {
                    Type::Double => Value::Double(number),
                    Type::BigInt => Value::Integer(number as i64),
                    Type::Date => Value::Date(number as i64),
                    Type::Time => Value::Time(number as i64),
                    Type::Timestamp => Value::Timestamp(number as i64),
                    _ => Value::Text(AWKWARD_TEXTS[random.usize(..AWKWARD_TEXTS.len())]),
                }
            });
            let values: Vec<_> = values.collect();
            if matches!(function.names, ["repeat" | "subpad"])
                && values.iter().any(|value| value.to_double() == 2_936_547.0)
            {
                continue;
            }
            let outcome = caller.call(function, &values, |value| write_plain(value, &mut String::new()));
            assert!(!outcome.is_err_and(|problem| problem.kind == Kind::Internal), "{:?} {values:?}", function.names);
        }
    }
}

#[test]
fn choices_and_absent_values() {
    check(
        "
        missing('  ') => 1
        missing(.z) => 1
        cmiss(1, ., ' ', 'a') => 2
        coalesce(., .a, 3, 4) => 3
        coalescec(' ', 'b') => [b]
        ifn(., 1, 2) => 2
        ifc(., 'a', 'b', 'c') => [c]
        choosen(-1, 4, 5, 6) => 6
        choosec(4, 'a') => []
        whichn(5, 4, 5) => 2
        whichc('b ', 'a', 'b') => 2
    ",
    );
}
