use std::collections::{HashMap, HashSet};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Float64Array, Int32Array, Int64Array, ListArray,
    NullArray, RecordBatch, StringViewArray, UInt32Array,
};
use arrow::compute::{cast, take};
use arrow::datatypes::{Float64Type, Int64Type};
use fastrand::Rng;
use num_bigint::{BigInt, Sign};
use penstock_base::batch::{self, cell_text};
use penstock_plan::Settings;
use penstock_plan::harness::{self, Harness};

use super::*;

type Rows = Vec<Vec<Option<String>>>;

const COLUMNS: [&str; 9] = ["integer", "sparse", "text", "price", "wild", "money", "day", "flag", "nothing"];

/// About `spread` different values in each column, often with nulls and sometimes with one far more common than the rest.
fn random_rows(rng: &mut Rng, rows: usize, spread: i64) -> RecordBatch {
    let mut numbers = || {
        let (nulls, hot) = (rng.u8(..2) * 40, rng.u8(..3) / 2 * 180);
        let number = |_| (rng.u8(..) >= nulls).then(|| if rng.u8(..) < hot { 1 } else { rng.i64(-spread..=spread) });
        (0..rows).map(number).collect::<Int64Array>()
    };
    let wild = |number: i64| {
        let bits = Rng::with_seed(number as u64).u64(..);
        let special = [f64::INFINITY, f64::NEG_INFINITY, f64::NAN, f64::MAX, -f64::MAX, 5e-324, 0.0];
        special.get((bits % 300) as usize).copied().unwrap_or(f64::from_bits(bits))
    };
    let text = |number: i64| format!("é{number}").repeat(number as usize % 6);
    let columns: [ArrayRef; 9] = [
        Arc::new(numbers()),
        Arc::new(numbers().unary::<_, Int64Type>(|number| number << 38)),
        Arc::new(numbers().iter().map(|number| number.map(text)).collect::<StringViewArray>()),
        Arc::new(numbers().unary::<_, Float64Type>(|number| number as f64 / 7.0 * 10f64.powi(number as i32 % 9))),
        Arc::new(numbers().unary::<_, Float64Type>(wild)),
        Arc::new(cast(&numbers(), &DataType::Decimal128(12, 2)).unwrap()),
        cast(&numbers().iter().map(|day| Some(day? as i32)).collect::<Int32Array>(), &DataType::Date32).unwrap(),
        Arc::new(numbers().iter().map(|number| Some(number? > 0)).collect::<BooleanArray>()),
        Arc::new(NullArray::new(rows)),
    ];
    let schema =
        columns::schema(COLUMNS.iter().zip(&columns).map(|(name, it)| columns::field(*name, it.data_type().clone())));
    batch::new(&schema, columns.to_vec(), rows).unwrap()
}

fn random_aggregate(rng: &mut Rng, name: String, schema: &SchemaRef) -> Aggregate {
    let functions = [
        Function::Count,
        Function::Sum,
        Function::Sum,
        Function::Mean,
        Function::Min,
        Function::Max,
        Function::First { skips_nulls: rng.bool() },
        Function::Last { skips_nulls: rng.bool() },
        Function::Variance { sample: rng.bool() },
        Function::Deviation { sample: rng.bool() },
        Function::Percentile { fraction: f64::from(rng.u8(..=4)) / 4.0, interpolates: rng.bool() },
        Function::Concatenate { separator: "; ".to_owned() },
    ];
    let function = rng.choice(functions).unwrap();
    let argument = (function != Function::Count || rng.bool()).then(|| rng.choice(COLUMNS).unwrap().to_owned());
    let (filter, distinct) = ((rng.u8(..5) == 0).then(|| "flag".to_owned()), argument.is_some() && rng.u8(..5) == 0);
    let aggregate = Aggregate { name: name.clone(), function, argument, filter, distinct };
    if aggregate.field(schema).is_ok() { aggregate } else { random_aggregate(rng, name, schema) }
}

fn spelled(rows: &RecordBatch) -> Rows {
    (0..rows.num_rows()).map(|row| rows.columns().iter().map(|column| cell_text(column, row)).collect()).collect()
}

/// The rows of each group, in order of first appearance.
fn naive_groups(rows: &RecordBatch, keys: &[String]) -> Vec<Vec<usize>> {
    let (mut groups, mut numbers) = (Vec::<Vec<usize>>::new(), HashMap::new());
    for row in 0..rows.num_rows() {
        let key: Vec<_> = keys.iter().map(|key| cell_text(&rows[key.as_str()], row)).collect();
        let number = *numbers.entry(key).or_insert(groups.len());
        groups.resize(groups.len().max(number + 1), Vec::new());
        groups[number].push(row);
    }
    groups
}

/// In units of the smallest float.
fn exactly(value: f64) -> BigInt {
    let (biased, fraction) = (value.to_bits() >> 52 & 0x7ff, value.to_bits() & ((1 << 52) - 1));
    let magnitude = if biased == 0 { BigInt::from(fraction) } else { BigInt::from(fraction | 1 << 52) << (biased - 1) };
    if value < 0.0 { -magnitude } else { magnitude }
}

/// The float nearest to `(numerator / denominator) ^ (1 / root)`, in the same units, found by bisection.
fn nearest(numerator: BigInt, denominator: usize, root: u32) -> f64 {
    let target = (numerator.magnitude() << root).into();
    let is_below_midpoint = |bits: u64| {
        let midpoint = (exactly(f64::from_bits(bits)) + exactly(f64::from_bits(bits + 1))).pow(root) * denominator;
        midpoint > target || midpoint == target && bits.is_multiple_of(2)
    };
    let (mut low, mut high) = (0, f64::INFINITY.to_bits());
    while low < high {
        let middle = low.midpoint(high);
        if is_below_midpoint(middle) { high = middle } else { low = middle + 1 }
    }
    if numerator.sign() == Sign::Minus { -f64::from_bits(low) } else { f64::from_bits(low) }
}

fn naive(aggregate: &Aggregate, result: &DataType, rows: &RecordBatch, group: &[usize]) -> Option<String> {
    let passes = |row: &usize| aggregate.filter.is_none() || cell_text(&rows["flag"], *row).as_deref() == Some("true");
    let Some(argument) = &aggregate.argument else {
        return Some(group.iter().copied().filter(passes).count().to_string());
    };
    let (column, mut seen) = (&rows[argument.as_str()], HashSet::new());
    let chosen = (group.iter().copied().filter(passes))
        .filter(|&row| aggregate.function.keeps_nulls() || cell_text(column, row).is_some())
        .filter(|&row| !aggregate.distinct || seen.insert(cell_text(column, row)));
    let values = take(column, &UInt32Array::from_iter_values(chosen.map(|row| row as u32)), None).unwrap();
    let count = values.len();
    if count == 0 {
        return (aggregate.function == Function::Count).then(|| "0".to_owned());
    }
    let float = |value: f64| cell_text(&Float64Array::from(vec![value]), 0);
    let floats = || cast(&values, &DataType::Float64).unwrap().as_primitive::<Float64Type>().values().to_vec();
    let not_finite =
        || Some(floats().into_iter().filter(|value| !value.is_finite()).sum::<f64>()).filter(|sum| *sum != 0.0);
    let sum = || floats().into_iter().map(exactly).sum::<BigInt>();
    let sorted = || arrow::compute::sort(&values, None).unwrap();
    let sorted_floats = || {
        let mut floats = floats();
        floats.sort_by(|one, other| one.partial_cmp(other).unwrap_or(one.is_nan().cmp(&other.is_nan())));
        floats
    };
    match &aggregate.function {
        Function::Count => Some(count.to_string()),
        Function::Sum if *result == DataType::Float64 => float(not_finite().unwrap_or_else(|| nearest(sum(), 1, 1))),
        Function::Sum => {
            let total = i64::try_from(sum() >> 1074).unwrap();
            cell_text(&cast(&Int64Array::from(vec![total]), result).unwrap(), 0)
        }
        Function::Mean => float(not_finite().unwrap_or_else(|| nearest(sum(), count, 1))),
        Function::Min if result.is_floating() => float(sorted_floats()[0]),
        Function::Max if result.is_floating() => float(sorted_floats()[count - 1]),
        Function::Min => cell_text(&sorted(), 0),
        Function::Max => cell_text(&sorted(), count - 1),
        Function::First { .. } => cell_text(&values, 0),
        Function::Last { .. } => cell_text(&values, count - 1),
        &(Function::Variance { sample } | Function::Deviation { sample }) => {
            let freedom = Some(count - usize::from(sample)).filter(|&freedom| freedom > 0)?;
            let total = sum();
            let squares: BigInt = floats().into_iter().map(|value| (exactly(value) * count - &total).pow(2)).sum();
            float(match aggregate.function {
                _ if not_finite().is_some() => f64::NAN,
                Function::Deviation { .. } => nearest(squares, count * count * freedom, 2),
                _ => nearest(squares >> 1074, count * count * freedom, 1),
            })
        }
        &Function::Percentile { fraction, interpolates } => {
            let rank = ((fraction * count as f64).ceil() as usize).max(1) - 1;
            let place = fraction * (count - 1) as f64;
            match (*result == DataType::Float64).then(sorted_floats) {
                None => cell_text(&sorted(), rank),
                Some(floats) if !interpolates => float(floats[rank]),
                Some(floats) if place.fract() == 0.0 => float(floats[place as usize]),
                Some(floats) => {
                    let (low, high, share) = (floats[place as usize], floats[place as usize + 1], place.fract());
                    let value = low * (1.0 - share) + high * share;
                    float(if value.is_finite() { value.clamp(low, high) } else { value })
                }
            }
        }
        Function::Concatenate { separator } => {
            Some((0..count).filter_map(|row| cell_text(&values, row)).collect::<Vec<_>>().join(separator))
        }
    }
}

fn random_keys(rng: &mut Rng) -> Vec<String> {
    let count = [0, 1, 1, 1, 2, 3][rng.usize(..6)];
    rng.choose_multiple(COLUMNS, count).into_iter().map(str::to_owned).collect()
}

fn random_input(rng: &mut Rng) -> RecordBatch {
    let (rows, spread) = ([0, 1, 30, 150, 400][rng.usize(..5)], [1, 8, 300][rng.usize(..3)]);
    random_rows(rng, rows, spread)
}

/// The usual modes, and one with long tasks that have little memory.
fn modes() -> impl Iterator<Item = Settings> {
    let mut cramped = Settings::default();
    (cramped.memory_bytes, cramped.batch_rows, cramped.split_bytes) = (30_000, 16, 12_000);
    harness::modes().into_iter().chain([cramped])
}

/// Each output. Where order is not demanded, the rows are sorted.
fn run(operation: impl Operation + 'static, rows: &RecordBatch, ordered: &[bool], settings: &Settings) -> Vec<Rows> {
    let mut harness = Harness::default();
    let input = harness.input(rows);
    let ports = harness.add(operation, &[input]);
    let demand = |(&port, &ordered)| (port, Demand { ordered, ..Demand::everything(harness.logical.schema(port)) });
    let wanted: Vec<_> = ports.iter().zip(ordered).map(demand).collect();
    let outputs = harness.collect_demanded(&wanted, settings).unwrap();
    outputs.iter().zip(ordered).map(|(rows, &ordered)| arranged(spelled(rows), ordered)).collect()
}

fn arranged(mut rows: Rows, ordered: bool) -> Rows {
    if !ordered {
        rows.sort();
    }
    rows
}

#[test]
fn group_by_agrees_with_a_naive_one_in_every_mode() {
    for seed in 0..120 {
        let rng = &mut Rng::with_seed(seed);
        let (rows, keys, ordered) = (random_input(rng), random_keys(rng), rng.bool());
        let schema = rows.schema();
        let aggregates: Vec<_> = (0..rng.usize(..4)).map(|n| random_aggregate(rng, format!("a{n}"), &schema)).collect();
        let mut groups = naive_groups(&rows, &keys);
        groups.resize(groups.len().max(usize::from(keys.is_empty())), Vec::new());
        let row = |group: &Vec<usize>| {
            let result =
                |aggregate: &Aggregate| naive(aggregate, aggregate.field(&schema).unwrap().data_type(), &rows, group);
            keys.iter()
                .map(|key| cell_text(&rows[key.as_str()], group[0]))
                .chain(aggregates.iter().map(result))
                .collect()
        };
        let expected = arranged(groups.iter().map(row).collect(), ordered);
        for settings in modes() {
            let found = run(GroupBy::new(&schema, &keys, aggregates.clone()).unwrap(), &rows, &[ordered], &settings);
            assert_eq!(found[0], expected, "seed {seed}, by {keys:?}, {aggregates:?}, {settings:?}");
        }
    }
}

#[test]
fn distinct_agrees_with_a_naive_one_in_every_mode() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let (rows, keys) = (random_input(rng), random_keys(rng));
        let ordered: Vec<bool> = (0..rng.usize(1..=2)).map(|_| rng.bool()).collect();
        let firsts: HashSet<usize> = naive_groups(&rows, &keys).iter().map(|group| group[0]).collect();
        let expected = |(port, &ordered): (usize, &bool)| {
            let own = spelled(&rows).into_iter().enumerate().filter(|(row, _)| firsts.contains(row) == (port == 0));
            arranged(own.map(|(_, row)| row).collect(), ordered)
        };
        let expected: Vec<Rows> = ordered.iter().enumerate().map(expected).collect();
        for settings in modes() {
            let found = run(Distinct::new(rows.schema(), keys.clone()).unwrap(), &rows, &ordered, &settings);
            assert_eq!(found, expected, "seed {seed}, by {keys:?}, {settings:?}");
        }
    }
}

/// The one result of `function` over all of `values`, which is the same in every mode.
fn total(function: Function, values: impl Array + 'static) -> Result<String> {
    let rows = RecordBatch::try_from_iter([("x", Arc::new(values) as ArrayRef)]).unwrap();
    let argument = Some("x".to_owned());
    let aggregate = Aggregate { name: "total".to_owned(), function, argument, filter: None, distinct: false };
    let result = |settings: Settings| {
        let result = harness::run(GroupBy::new(&rows.schema(), &[], vec![aggregate.clone()])?, &[&rows], &settings)?;
        Ok(cell_text(result.column(0), 0).unwrap_or_default())
    };
    modes().map(result).reduce(|one, other| if one == other { one } else { panic!("{one:?} or {other:?}") }).unwrap()
}

#[test]
fn floats_are_rounded_once() {
    let of = |function, values: &[f64]| total(function, Float64Array::from(values.to_vec())).unwrap();
    assert_eq!(of(Function::Sum, &[0.1; 10]), "1.0");
    assert_eq!(of(Function::Sum, &[1e300, 1.5, 1e-300, -1e300, -1.5]), "1e-300");
    assert_eq!(of(Function::Sum, &[f64::MAX, f64::MAX, -f64::MAX]), "1.7976931348623157e308");
    assert_eq!(of(Function::Sum, &[f64::MAX, f64::MAX]), "inf");
    assert_eq!(of(Function::Sum, &[f64::INFINITY, 1.0, 2.0, 3.0, f64::NEG_INFINITY]), "NaN");
    assert_eq!(of(Function::Sum, &[1e12 + 0.25; 10_000]), "1.00000000000025e16");
    assert_eq!(of(Function::Mean, &[0.1; 3]), "0.1");
    assert_eq!(of(Function::Mean, &[1e308; 5]), "1e308");
    assert_eq!(of(Function::Deviation { sample: true }, &[1e15 + 1.0, 1e15 + 2.0, 1e15 + 3.0]), "1.0");
    assert_eq!(of(Function::Deviation { sample: false }, &[1e200, -1e200]), "1e200");
}

#[test]
fn exact_sums_may_pass_their_limit_on_the_way_but_never_wrap() {
    let there_and_back = Int64Array::from(vec![i64::MAX, i64::MAX, 7, -i64::MAX, -i64::MAX]);
    assert_eq!(total(Function::Sum, there_and_back).unwrap(), "7");
    let error = total(Function::Sum, Int64Array::from(vec![i64::MAX, 1])).unwrap_err();
    assert_eq!(error.message, "in `total`, the sum of a group does not fit in 64 bits");

    let most = 10i128.pow(38) - 1;
    let decimals =
        |values: &[i128], scale| Decimal128Array::from(values.to_vec()).with_precision_and_scale(38, scale).unwrap();
    assert_eq!(total(Function::Sum, decimals(&[most, most, most, 125, -most, -most, -most], 2)).unwrap(), "1.25");
    assert!(total(Function::Sum, decimals(&[most, 1], 0)).is_err());
    assert_eq!(total(Function::Mean, decimals(&[10, 20], 2)).unwrap(), "0.15");
    assert_eq!(total(Function::Mean, decimals(&[10, 20], 30)).unwrap(), "1.5e-29");
}

#[test]
fn percentiles_are_exact_even_past_the_memory() {
    let median = Function::Percentile { fraction: 0.5, interpolates: true };
    assert_eq!(total(median, Float64Array::from(vec![22.0, 4.1])).unwrap(), "13.05");
    let shuffled = || Int64Array::from_iter_values((0..2000).map(|number| number * 7 % 2000 - 999));
    assert_eq!(total(Function::Percentile { fraction: 0.5, interpolates: true }, shuffled()).unwrap(), "0.5");
    assert_eq!(total(Function::Percentile { fraction: 0.07, interpolates: false }, shuffled()).unwrap(), "-860");
}

#[test]
fn nested_values_can_be_chosen() {
    let lists =
        || ListArray::from_iter_primitive::<Int64Type, _, _>([Some(vec![Some(2)]), Some(vec![Some(1), None]), None]);
    assert_eq!(total(Function::Last { skips_nulls: true }, lists()).unwrap(), "[1, null]");
    assert_eq!(total(Function::Last { skips_nulls: false }, lists()).unwrap(), "");
    assert_eq!(total(Function::Max, lists()).unwrap(), "[2]");
}

#[test]
fn an_unwanted_aggregate_asks_for_nothing() {
    let schema = random_rows(&mut Rng::with_seed(0), 0, 1).schema();
    let aggregate = |name: &str, function, argument: &str| Aggregate {
        name: name.to_owned(),
        function,
        argument: Some(argument.to_owned()),
        filter: None,
        distinct: false,
    };
    let aggregates =
        vec![aggregate("a", Function::Sum, "price"), aggregate("b", Function::Last { skips_nulls: true }, "day")];
    let group_by = GroupBy::new(&schema, &["text".to_owned()], aggregates).unwrap();
    let demand = |column: &str| group_by.demand(&[Some(Demand::of([column], false))]).remove(0);
    assert_eq!(
        (Vec::from_iter(demand("a").columns), demand("a").ordered),
        (vec!["price".into(), "text".into()], false)
    );
    assert!(demand("b").ordered);
}
