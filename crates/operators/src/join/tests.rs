use arrow::array::{
    Date32Array, Float64Array, Int32Array, Int64Array, NullArray, RecordBatch, StringViewArray,
    TimestampNanosecondArray,
};
use fastrand::Rng;
use penstock_base::batch;
use penstock_plan::harness::{self, Harness};
use penstock_plan::{Batches, Tap};

use super::*;

type Row = Vec<Option<String>>;

const KINDS: [JoinKind; 6] =
    [JoinKind::Inner, JoinKind::Left, JoinKind::Right, JoinKind::Full, JoinKind::Semi, JoinKind::Anti];

fn table<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true))).unwrap()
}

fn integers(values: &[i64]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

fn cells(rows: &RecordBatch) -> Vec<Row> {
    (0..rows.num_rows())
        .map(|row| rows.columns().iter().map(|column| batch::cell_text(column, row)).collect())
        .collect()
}

fn lines(rows: &RecordBatch) -> Vec<String> {
    let line = |row: Row| row.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>().join(",");
    cells(rows).into_iter().map(line).collect()
}

fn parsed(on: &[&str], left: &RecordBatch, right: &RecordBatch) -> Vec<JoinKey> {
    on.iter().map(|key| JoinKey::parse(key, left.schema_ref(), right.schema_ref()).unwrap()).collect()
}

fn joined(left: &RecordBatch, right: &RecordBatch, on: &[&str], kind: JoinKind) -> Result<RecordBatch> {
    let join = Join::new(left.schema(), right.schema(), parsed(on, left, right), kind);
    harness::run(join, &[left, right], &Settings::default())
}

/// The columns `k`, `t` and one that tells the rows apart.
fn random_side(rng: &mut Rng, name: &str, count: usize, keys: i32) -> RecordBatch {
    let (is_unique, is_hot, null_share) = (rng.u8(..3) == 0, rng.u8(..4) == 0, [0.0, 0.1][rng.usize(..2)]);
    let mut key = |row: usize| match row {
        _ if rng.f64() < null_share => None,
        _ if is_unique => Some(row as i32),
        _ => Some(if is_hot && rng.bool() { 3 } else { rng.i32(-keys / 3..keys) }),
    };
    let numbers: ArrayRef = Arc::new(Int32Array::from_iter((0..count).map(&mut key)));
    let numbers =
        if rng.bool() { numbers } else { arrow::compute::cast(&numbers, &arrow::datatypes::DataType::Int64).unwrap() };
    let texts = (0..count).map(|_| [None, Some("a"), Some("a"), Some("a text that is not inlined")][rng.usize(..4)]);
    let texts = Arc::new(StringViewArray::from_iter(texts));
    let own = Arc::new(StringViewArray::from_iter_values((0..count).map(|row| format!("{name} side's row {row}"))));
    table([("k", numbers), ("t", texts), (name, own)])
}

/// Nested loops, on the first `keys` columns.
fn naive(left: &[Row], right: &[Row], keys: usize, kind: JoinKind) -> [Vec<Row>; 3] {
    let matches = |one: &Row, other: &Row| (0..keys).all(|key| one[key].is_some() && one[key] == other[key]);
    let alone = |rows: &[Row], others: &[Row]| -> Vec<Row> {
        rows.iter().filter(|row| !others.iter().any(|other| matches(row, other))).cloned().collect()
    };
    let mut main = Vec::new();
    for row in left {
        let partners: Vec<&Row> = right.iter().filter(|other| matches(row, other)).collect();
        match (kind, partners.is_empty()) {
            (JoinKind::Semi, false) | (JoinKind::Anti, true) => main.push(row.clone()),
            (JoinKind::Semi | JoinKind::Anti, _) => {}
            (JoinKind::Left | JoinKind::Full, true) => main.push([row.clone(), vec![None; 3 - keys]].concat()),
            _ => main.extend(partners.iter().map(|other| [row, &other[keys..]].concat())),
        }
    }
    if matches!(kind, JoinKind::Right | JoinKind::Full) {
        main.extend(alone(right, left).iter().map(|row| [&row[..keys], &vec![None; 3 - keys], &row[keys..]].concat()));
    }
    [main, alone(left, right), alone(right, left)]
}

#[test]
fn every_kind_and_strategy_agrees_with_nested_loops() {
    for seed in 0..72 {
        let rng = &mut Rng::with_seed(seed);
        let kind = KINDS[seed as usize % 6];
        let sizes = [[0, 20], [20, 0], [6, 150], [150, 6], [40, 40], [110, 100]][seed as usize / 6 % 6];
        let on = &["k", "t"][..if sizes[0] * sizes[1] > 2000 { rng.usize(1..3) } else { rng.usize(..3) }];
        let (left, right) = (random_side(rng, "left", sizes[0], 60), random_side(rng, "right", sizes[1], 60));
        let expected = naive(&cells(&left), &cells(&right), on.len(), kind);
        let mut modes = harness::modes().to_vec();
        let smaller_side = batch::bytes(&left).min(batch::bytes(&right)) + 1;
        modes.push(modes[1].clone());
        modes[4].set("broadcast_limit", &smaller_side.to_string()).unwrap();
        for settings in modes {
            let mut harness = Harness::default();
            let inputs = [harness.input(&left), harness.input(&right)];
            let ports = harness.add(Join::new(left.schema(), right.schema(), parsed(on, &left, &right), kind), &inputs);
            let mut chosen: Vec<usize> = (0..3).filter(|&port| rng.u8(..4) >= [1, 2, 2][port]).collect();
            chosen.extend(chosen.is_empty().then_some(MAIN));
            let demand = |&port: &usize| {
                let everything = Demand::everything(harness.logical.schema(ports[port]));
                (ports[port], Demand { ordered: rng.u8(..3) > 0, ..everything })
            };
            let wanted: Vec<_> = chosen.iter().map(demand).collect();
            let results = harness.collect_demanded(&wanted, &settings).unwrap();
            for ((port, (_, demand)), rows) in chosen.into_iter().zip(&wanted).zip(results) {
                let (mut found, mut expected) = (cells(&rows), expected[port].clone());
                if !demand.ordered {
                    found.sort();
                    expected.sort();
                }
                assert_eq!(found, expected, "seed {seed}, {kind:?} on {on:?}, port {port}, {settings:?}");
            }
        }
    }
}

#[test]
fn a_key_that_is_hot_on_both_sides_joins_in_the_smallest_budget() {
    let side = |name: &str, odd: i64| {
        let keys: Vec<i64> = (0..160).map(|row| if row % 8 == 0 { odd + row } else { 1 }).collect();
        table([("k", integers(&keys)), ("t", integers(&keys)), (name, integers(&Vec::from_iter(0..160)))])
    };
    let (left, right) = (side("left", 1000), side("right", 1080));
    for kind in [JoinKind::Full, JoinKind::Semi, JoinKind::Anti] {
        let join = Join::new(left.schema(), right.schema(), parsed(&["k"], &left, &right), kind);
        let rows = harness::run(join, &[&left, &right], &harness::modes()[2]).unwrap();
        assert_eq!(cells(&rows), naive(&cells(&left), &cells(&right), 1, kind)[MAIN]);
    }
}

#[test]
fn any_choice_of_columns_gives_the_same_rows() {
    let rng = &mut Rng::with_seed(5);
    let (left, right) = (random_side(rng, "left", 12, 9), random_side(rng, "right", 90, 20));
    let whole = joined(&left, &right, &["k"], JoinKind::Full).unwrap();
    for settings in harness::modes() {
        for indices in [&[][..], &[0], &[4], &[1, 3]] {
            let expected = whole.project(indices).unwrap();
            let mut harness = Harness::default();
            let inputs = [harness.input(&left), harness.input(&right)];
            let join = Join::new(left.schema(), right.schema(), parsed(&["k"], &left, &right), JoinKind::Full);
            let wanted = (harness.add(join, &inputs)[MAIN], Demand::everything(expected.schema_ref()));
            assert_eq!(cells(&harness.collect_demanded(&[wanted], &settings).unwrap()[0]), cells(&expected));
        }
    }
}

#[test]
fn keys_of_one_name_appear_once_and_other_clashes_are_numbered() {
    let left = table([("id", integers(&[1])), ("a", integers(&[2])), ("x", integers(&[3]))]);
    let right = table([("ID", integers(&[1])), ("b", integers(&[2])), ("x", integers(&[4])), ("x_2", integers(&[5]))]);
    let rows = joined(&left, &right, &["id", "a = b"], JoinKind::Inner).unwrap();
    assert_eq!(columns::names(rows.schema_ref()).collect::<Vec<_>>(), ["id", "a", "x", "b", "x_3", "x_2"]);
    assert_eq!(lines(&rows), ["1,2,3,2,4,5"]);
}

#[test]
fn keys_of_different_types_compare_exactly() {
    let large = 1 << 53;
    let left = table([("k", integers(&[0, 2, large, large + 1, i64::MAX]))]);
    let right = table([("k", Arc::new(Float64Array::from(vec![-0.0, 2.5, large as f64, i64::MAX as f64])))]);
    assert_eq!(lines(&joined(&left, &right, &["k"], JoinKind::Inner).unwrap()), ["0", "9007199254740992"]);
    assert!(joined(&left, &right, &["k"], JoinKind::Full).unwrap_err().message.contains("9007199254740993"));

    let days = table([("k", Arc::new(Date32Array::from(vec![1, 2, 2_000_000])))]);
    let times = table([("k", Arc::new(TimestampNanosecondArray::from(vec![86_400_000_000_000, 172_800_000_000_001])))]);
    assert_eq!(lines(&joined(&days, &times, &["k"], JoinKind::Inner).unwrap()), ["1970-01-02"]);

    let empty = table([("k", Arc::new(NullArray::new(2)))]);
    assert_eq!(joined(&empty, &empty, &["k"], JoinKind::Inner).unwrap().num_rows(), 0);
    assert_eq!(lines(&joined(&empty, &days.slice(0, 1), &["k"], JoinKind::Full).unwrap()), ["", "", "1970-01-02"]);

    let text = table([("k", Arc::new(StringViewArray::from(vec!["2"])))]);
    let error = JoinKey::parse("k", left.schema_ref(), text.schema_ref()).unwrap_err();
    assert!(error.hint.as_ref().unwrap().starts_with("cast `k` of the second input to integer"));
}

#[test]
fn a_lookup_takes_one_match_or_the_default() {
    let rows = table([("k", Arc::new(Int64Array::from(vec![Some(2), None, Some(9), Some(1), Some(3)])))]);
    let known = table([
        ("k", Arc::new(Int64Array::from(vec![Some(1), None, None, Some(2), Some(3), Some(2)]))),
        ("v", Arc::new(Int64Array::from(vec![Some(10), Some(0), Some(0), Some(20), None, Some(21)]))),
        ("w", integers(&[1, 2, 3, 4, 5, 6])),
    ]);
    for settings in harness::modes() {
        let look_up = |known: &RecordBatch, kind, duplicates| {
            let taken = [(2, None), (1, Some(integers(&[-1])))];
            let taken =
                taken.map(|(index, default)| Taken { field: known.schema_ref().fields()[index].clone(), default });
            let lookup = Join::lookup(
                [rows.schema(), known.schema()],
                parsed(&["k"], &rows, known),
                kind,
                taken.into(),
                duplicates,
            );
            harness::run(lookup, &[&rows, known], &settings).map(|rows| lines(&rows).join(" "))
        };
        let first = "2,4,20 ,,-1 9,,-1 1,1,10 3,5,";
        assert_eq!(look_up(&known, JoinKind::Left, Duplicates::First).unwrap(), first);
        assert_eq!(look_up(&known.slice(0, 5), JoinKind::Left, Duplicates::Fail).unwrap(), first);
        assert_eq!(look_up(&known, JoinKind::Inner, Duplicates::Last).unwrap(), "2,6,21 1,1,10 3,5,");
        assert_eq!(
            look_up(&known.slice(0, 0), JoinKind::Left, Duplicates::Fail).unwrap(),
            "2,,-1 ,,-1 9,,-1 1,,-1 3,,-1"
        );
        let error = look_up(&known, JoinKind::Left, Duplicates::Fail).unwrap_err();
        assert_eq!(error.message, "rows 4 and 6 of the lookup table have the same key: `k` = 2");
    }
}

#[test]
fn the_sizes_of_the_sides_choose_the_strategy() {
    /// No rows, with an estimate of this many megabytes.
    struct Estimated(RecordBatch, u64);

    impl Operation for Estimated {
        fn outputs(&self) -> Vec<SchemaRef> {
            vec![self.0.schema()]
        }

        fn demand(&self, _: &[Option<Demand>]) -> Vec<Demand> {
            Vec::new()
        }

        fn lower(&self, builder: &mut Builder, _: &[Stream], _: &[Option<Demand>]) -> Result<Vec<Option<Stream>>> {
            let mut streams = Batches::from(self.0.clone()).lower(builder, &[], &[])?;
            streams[0].as_mut().unwrap().estimate = Estimate { rows: self.1 << 15, bytes: self.1 << 20 };
            Ok(streams)
        }
    }
    let rows = table([("k", integers(&[]))]);
    let broadcast_inputs = |megabytes: [u64; 2], ordered: bool, limit: Option<&str>| {
        let (mut harness, mut settings) = (Harness::default(), Settings::default());
        limit.into_iter().for_each(|limit| settings.set("broadcast_limit", limit).unwrap());
        let inputs = megabytes.map(|size| harness.add(Estimated(rows.clone(), size), &[])[0]);
        let join = Join::new(rows.schema(), rows.schema(), parsed(&["k"], &rows, &rows), JoinKind::Inner);
        let main = harness.add(join, &inputs)[MAIN];
        harness.add(Tap { demand: Demand::of(["k"], ordered), sink: None }, &[main]);
        harness.logical.lower(&settings).unwrap().steps.remove(0).broadcast_inputs
    };
    assert_eq!(broadcast_inputs([9000, 100], false, None), [1]);
    assert_eq!(broadcast_inputs([1, 9000], true, None), [0]);
    assert_eq!(broadcast_inputs([1, 2], true, None), [1]);
    assert_eq!(broadcast_inputs([120, 100], false, Some("110MB")), [1]);
    assert!(broadcast_inputs([120, 100], false, None).is_empty());
    assert!(broadcast_inputs([9000, 900], false, None).is_empty());
}
