use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Float64Array, Int32Array, Int64Array, NullArray,
    RecordBatch, StringViewArray, UInt32Array, UInt64Array, make_comparator,
};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use fastrand::Rng;
use penstock_base::{Cancel, batch, columns};
use penstock_plan::harness::{self, Harness};
use penstock_plan::{Bound, Comparison, Operator, Processor, Settings, Task, per_batch};

use super::*;
use crate::order;

fn random_rows(rng: &mut Rng, count: usize) -> RecordBatch {
    fn values<T>(rng: &mut Rng, count: usize, value: impl Fn(&mut Rng) -> T) -> Vec<Option<T>> {
        let null_share = [0.0, 0.02, 0.4][rng.usize(..3)];
        (0..count).map(|_| (rng.f64() >= null_share).then(|| value(rng))).collect()
    }
    let floats = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1.5, -1.5, 1.5 + f64::EPSILON];
    let parts = ["", "a", "A", "\0", "é", "É", "seven77", "a prefix that many texts share"];
    let text = |rng: &mut Rng| (0..rng.usize(..4)).map(|_| parts[rng.usize(..parts.len())]).collect::<String>();
    let wide = |rng: &mut Rng| [i64::MIN, i64::MAX, rng.i64(..), rng.i64(-2..2)][rng.usize(..4)];
    let columns: [(&str, ArrayRef); 10] = [
        ("small", Arc::new(Int32Array::from(values(rng, count, |rng| rng.i32(-3..3))))),
        ("hot", Arc::new(Int64Array::from(values(rng, count, |rng| if rng.bool() { 7 } else { rng.i64(..500) })))),
        ("wide", Arc::new(Int64Array::from(values(rng, count, wide)))),
        ("unsigned", Arc::new(UInt64Array::from(values(rng, count, |rng| rng.u64(..))))),
        ("float", Arc::new(Float64Array::from(values(rng, count, |rng| floats[rng.usize(..floats.len())])))),
        ("text", Arc::new(StringViewArray::from(values(rng, count, text)))),
        ("money", Arc::new(Decimal128Array::from(values(rng, count, |rng| rng.i128(-9..9) << rng.u32(60..66))))),
        ("flag", Arc::new(BooleanArray::from(values(rng, count, Rng::bool)))),
        ("empty", Arc::new(NullArray::new(count))),
        ("row", Arc::new(Int64Array::from_iter_values(0..count as i64))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true))).unwrap()
}

fn random_keys(rng: &mut Rng, rows: &RecordBatch) -> Vec<SortKey> {
    let key = |rng: &mut Rng| SortKey {
        column: rows.schema_ref().field(rng.usize(..rows.num_columns())).name().clone(),
        descending: rng.bool(),
        nulls_first: rng.bool(),
        ignore_case: rng.bool(),
    };
    (0..rng.usize(1..4)).map(|_| key(rng)).collect()
}

fn naive_order(rows: &RecordBatch, keys: &[SortKey]) -> UInt32Array {
    let comparator = |key: &SortKey| {
        let column = rows.column_by_name(&key.column).unwrap();
        let plain: ArrayRef = match column.data_type() {
            DataType::Null => Arc::new(Int32Array::new_null(column.len())),
            DataType::Float64 => {
                let plain = |value: f64| {
                    if value.is_nan() {
                        f64::NAN
                    } else if value == 0.0 {
                        0.0
                    } else {
                        value
                    }
                };
                Arc::new(column.as_primitive::<Float64Type>().unary::<_, Float64Type>(plain))
            }
            DataType::Utf8View if key.ignore_case => Arc::new(StringViewArray::from_iter(
                column.as_string_view().iter().map(|text| text.map(str::to_lowercase)),
            )),
            _ => column.clone(),
        };
        make_comparator(&plain, &plain, SortOptions::new(key.descending, key.nulls_first)).unwrap()
    };
    let comparators: Vec<_> = keys.iter().map(comparator).collect();
    let mut order: Vec<u32> = (0..rows.num_rows() as u32).collect();
    order.sort_by(|&one, &other| {
        comparators
            .iter()
            .fold(Ordering::Equal, |so_far, compare| so_far.then_with(|| compare(one as usize, other as usize)))
    });
    order.into()
}

fn naive(rows: &RecordBatch, keys: &[SortKey]) -> RecordBatch {
    batch::take(rows, &naive_order(rows, keys)).unwrap()
}

#[test]
fn the_permutation_is_that_of_a_stable_comparison_sort() {
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let rows = random_rows(rng, [0, 1, 30, 700][seed as usize % 4]);
        let keys = random_keys(rng, &rows);
        assert_eq!(permutation(&rows, &keys, &Cancel::default()).unwrap(), naive_order(&rows, &keys), "{keys:?}");
    }
}

#[test]
fn every_mode_sorts_alike() {
    for seed in 0..24 {
        let rng = &mut Rng::with_seed(seed);
        let rows = random_rows(rng, [0, 40, 300][seed as usize % 3]);
        let keys = random_keys(rng, &rows);
        for settings in harness::modes() {
            let sorted = harness::run(Sort::new(rows.schema(), keys.clone()).unwrap(), &[&rows], &settings).unwrap();
            assert_eq!(sorted, naive(&rows, &keys), "seed {seed}, {settings:?}");
        }
    }
}

#[test]
fn ranges_follow_the_order_and_part_a_hot_key_evenly() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let rows = random_rows(rng, 600);
        let keys = random_keys(rng, &rows);
        let mut sampler = ranges::Sampler::new(&keys, batch::bytes(&rows) / 200, 0);
        sampler.push(&rows, 0).unwrap();
        let sample = sampler.finish().unwrap().unwrap();
        let found = ranges::Ranges::new(&sample, &keys, 6, true, &Cancel::default()).unwrap().find(&rows, 0).unwrap();
        let in_order: Vec<u32> = naive_order(&rows, &keys).values().iter().map(|&row| found[row as usize]).collect();
        assert!(in_order.is_sorted(), "{keys:?}");
        assert!(in_order.chunk_by(PartialEq::eq).all(|range| range.len() < 200), "{keys:?}");
    }
}

#[test]
fn a_limit_and_bounds_leave_the_wanted_rows() {
    for seed in 0..12 {
        let rng = &mut Rng::with_seed(seed);
        let rows = random_rows(rng, 300);
        let keys = random_keys(rng, &rows);
        let limit = rng.usize(1..40);
        let bound = Bound {
            column: "row".to_owned(),
            comparison: Comparison::Less,
            value: Arc::new(Int64Array::from(vec![90])),
        };
        for settings in &harness::modes()[..3] {
            let run = |demand: Demand| {
                let mut harness = Harness::default();
                let input = harness.input(&rows);
                let output = harness.add(Sort::new(rows.schema(), keys.clone()).unwrap(), &[input])[0];
                harness.collect_demanded(&[(output, demand)], settings).unwrap().remove(0)
            };
            let everything = Demand::everything(rows.schema_ref());
            let top = run(Demand { limit: Some(limit as u64), ..everything.clone() });
            assert_eq!(top.slice(0, limit), naive(&rows, &keys).slice(0, limit));
            assert_eq!(
                run(Demand { bounds: vec![bound.clone()], ..everything.clone() }),
                naive(&rows.slice(0, 90), &keys)
            );
            assert_eq!(run(Demand { ordered: false, ..everything }), rows);
        }
    }
}

/// An operation that gives its input to a function of the builder.
struct Lowered<F>(SchemaRef, SchemaRef, F);

impl<F: Fn(&mut Builder, &Stream) -> Stream + Send + Sync> Operation for Lowered<F> {
    fn outputs(&self) -> Vec<SchemaRef> {
        vec![self.1.clone()]
    }

    fn demand(&self, _: &[Option<Demand>]) -> Vec<Demand> {
        vec![Demand::everything(&self.0)]
    }

    fn lower(&self, builder: &mut Builder, inputs: &[Stream], _: &[Option<Demand>]) -> Result<Vec<Option<Stream>>> {
        Ok(vec![Some(self.2(builder, &inputs[0]))])
    }
}

/// Replaces the last column with the number of the partition.
struct MarkPartition;

impl Operator for MarkPartition {
    fn describe(&self) -> String {
        String::new()
    }

    fn start<'a>(&'a self, task: &'a Task) -> Result<Box<dyn Processor + 'a>> {
        Ok(per_batch(|rows: RecordBatch, out| {
            let (schema, mut columns, count) = rows.into_parts();
            *columns.last_mut().unwrap() = Arc::new(Int64Array::from_value(task.partition as i64, count));
            out.emit(batch::new(&schema, columns, count)?)
        }))
    }
}

#[test]
fn a_first_key_can_be_kept_in_one_partition() {
    let rows = random_rows(&mut Rng::with_seed(1), 900).project(&[1, 5, 9]).unwrap();
    let keys = ["hot", "text"].map(SortKey::ascending);
    for settings in &harness::modes()[1..] {
        let by = keys.clone();
        let lower = move |builder: &mut Builder, input: &Stream| {
            let sorted = sorted(builder, input, &by, Cuts::BetweenFirstKeys);
            builder.apply(&sorted, MarkPartition, input.schema.clone())
        };
        let marked = harness::run(Lowered(rows.schema(), rows.schema(), lower), &[&rows], settings).unwrap();
        assert_eq!(marked.columns()[..2], naive(&rows, &keys).columns()[..2]);
        let [key, partition] = [0, 2].map(|index| marked.column(index).as_primitive::<Int64Type>());
        let pairs: Vec<_> = key.iter().zip(partition.values()).collect();
        assert!(pairs.windows(2).all(|pair| pair[0].0 != pair[1].0 || pair[0].1 == pair[1].1));
        assert!(partition.value(899) > 0);
    }
}

#[test]
fn order_is_restored_when_one_position_has_most_rows_and_some_are_out_of_range() {
    let rng = &mut Rng::with_seed(2);
    let (schema, mut columns, count) = random_rows(rng, 700).project(&[5, 9]).unwrap().into_parts();
    columns
        .push(Arc::new(Int64Array::from_iter_values((0..count).map(|_| if rng.bool() { 5 } else { rng.i64(0..900) }))));
    let rows = batch::new(&order::with_position_field(&schema), columns, count).unwrap();
    let expected = naive(&rows, &[SortKey::ascending("position")]).project(&[0, 1]).unwrap();
    for settings in harness::modes() {
        let lower = |builder: &mut Builder, input: &Stream| {
            let counted = builder.hold(input, ExchangeKind::Hold);
            let input = builder.pause(input);
            order::restore(builder, &input, &[counted])
        };
        assert_eq!(harness::run(Lowered(rows.schema(), schema.clone(), lower), &[&rows], &settings).unwrap(), expected);
    }
}

#[test]
fn rows_larger_than_the_budget_are_still_sorted() {
    let texts = StringViewArray::from_iter_values((0..90).map(|row| format!("{}{}", "x".repeat(3000), row * 37 % 90)));
    let rows = RecordBatch::try_from_iter_with_nullable([("text", Arc::new(texts) as ArrayRef, true)]).unwrap();
    let keys = vec![SortKey::ascending("text")];
    let mut settings = Settings::default();
    (settings.memory_bytes, settings.batch_rows) = (1, 1);
    let sorted = harness::run(Sort::new(rows.schema(), keys.clone()).unwrap(), &[&rows], &settings).unwrap();
    assert_eq!(sorted, naive(&rows, &keys));
}

#[test]
fn a_key_is_a_name_and_then_options() {
    let schema = columns::schema(["item", "item desc", "unit price"].map(|name| columns::field(name, DataType::Int64)));
    let parse = |text: &str| SortKey::parse(text, &schema).map(|key| (key.column.clone(), key.to_string()));
    let known = |column: &str, whole: &str| Ok((column.to_owned(), whole.to_owned()));
    assert_eq!(parse("item desc"), known("item desc", "item desc"));
    assert_eq!(parse("`item` desc"), known("item", "item desc"));
    assert_eq!(parse("item desc desc"), known("item desc", "item desc desc"));
    assert_eq!(
        parse("Unit Price ignore case  NULLS first asc"),
        known("unit price", "unit price nulls first ignore case")
    );
    assert_eq!(parse("unit price asc desc").unwrap_err().message, "`unit price asc desc` says both `asc` and `desc`");
    assert_eq!(parse("itme desc asc").unwrap_err().message, "`itme desc asc` says both `desc` and `asc`");
    assert_eq!(parse("itme asc").unwrap_err().hint.as_deref(), Some("did you mean `item`?"));
    assert!(parse("item down").unwrap_err().message.starts_with("`down` is not a way to sort `item`"));
}
