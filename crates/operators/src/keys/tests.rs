use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Float64Array, Int64Array, ListArray, StringViewArray, UInt32Array};
use arrow::compute::{cast, nullif, take};
use arrow::datatypes::Int64Type;
use fastrand::Rng;
use penstock_base::batch::cell_text;

use super::*;

fn all_types() -> Vec<DataType> {
    use DataType::*;
    let list = DataType::new_list(Int64, true);
    vec![
        Int64,
        Int64,
        Int32,
        Int16,
        Boolean,
        Float64,
        Float32,
        Decimal128(30, 2),
        Decimal256(50, 0),
        Utf8View,
        Utf8View,
        Null,
        list,
    ]
}

/// Nulls hide other values, as they may in Arrow.
fn random_column(rng: &mut Rng, data_type: &DataType, rows: usize, spread: i64) -> ArrayRef {
    let step = [1, 1, 1, 7, 1 << 33][rng.usize(..5)];
    let numbers = Int64Array::from_iter_values((0..=rows).map(|_| rng.i64(-spread..=spread) * step));
    let values: ArrayRef = match data_type {
        DataType::Null => return arrow::array::new_null_array(data_type, rows),
        DataType::Utf8View => Arc::new(StringViewArray::from_iter_values(
            numbers.values().iter().map(|number| number.to_string().repeat(number.unsigned_abs() as usize % 7)),
        )),
        DataType::List(_) => Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(
            numbers.iter().map(|number| Some(vec![number; 2])),
        )),
        _ => cast(&numbers, data_type).unwrap(),
    };
    let has_nulls = rng.u8(..4) == 0;
    let hidden = (0..=rows).map(|_| Some(has_nulls && rng.u8(..5) == 0)).collect();
    nullif(&values, &hidden).unwrap().slice(1, rows)
}

fn spelled(columns: &[ArrayRef], row: usize) -> Vec<Option<String>> {
    columns.iter().map(|column| cell_text(column, row)).collect()
}

#[test]
fn ids_and_hashes_agree_with_a_map_of_spelled_keys() {
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let count = [0, 1, 1, 1, 2, 2, 3, 9][rng.usize(..8)];
        let types: Vec<DataType> = (0..count).map(|_| rng.choice(all_types()).unwrap()).collect();
        let mut table = KeyTable::with_capacity(types.clone(), rng.usize(..2) * 500);
        let (mut known, mut hashed) = (HashMap::new(), HashMap::new());
        let (mut ids, mut hashes) = (Vec::new(), Vec::new());
        for _ in 0..6 {
            let (rows, spread) = (rng.usize(..400), [1, 20, 600][rng.usize(..3)]);
            let columns: Vec<_> = types.iter().map(|kind| random_column(rng, kind, rows, spread)).collect();
            let keys: Vec<_> = (0..rows).map(|row| spelled(&columns, row)).collect();

            table.lookup(&columns, rows, &mut ids).unwrap();
            let expected: Vec<u32> = keys.iter().map(|key| known.get(key).copied().unwrap_or(ABSENT)).collect();
            assert_eq!(ids, expected, "seed {seed}");

            table.insert(&columns, rows, &mut ids).unwrap();
            hash(&columns, rows, 0, &mut hashes).unwrap();
            let unpacked = table.keys(&ids).unwrap();
            unpacked.iter().for_each(|column| column.to_data().validate_full().unwrap());
            for (row, key) in keys.iter().enumerate() {
                let next = known.len() as u32;
                assert_eq!(ids[row], *known.entry(key.clone()).or_insert(next), "seed {seed}");
                assert_eq!(hashes[row], *hashed.entry(key.clone()).or_insert(hashes[row]), "seed {seed}");
                assert_eq!(&spelled(&unpacked, row), key, "seed {seed}");
            }
            assert_eq!(table.len(), known.len());
            if rng.u8(..8) == 0 {
                table.clear();
                known.clear();
            }
        }
    }
}

#[test]
fn both_zeros_are_one_key_and_so_are_all_nans() {
    let floats = [0.0, -0.0, f64::NAN, -f64::NAN, f64::from_bits(f64::NAN.to_bits() | 5)].map(Some);
    let columns = [Arc::new(floats.into_iter().chain([None]).collect::<Float64Array>()) as ArrayRef];
    let (mut ids, mut hashes) = (Vec::new(), Vec::new());
    KeyTable::new([DataType::Float64]).insert(&columns, 6, &mut ids).unwrap();
    assert_eq!(ids, [0, 0, 1, 1, 1, 2]);
    hash(&columns, 6, 0, &mut hashes).unwrap();
    assert!(hashes[0] == hashes[1] && hashes[2] == hashes[3] && hashes[2] == hashes[4]);
}

#[test]
fn integers_at_the_ends_of_their_range_keep_their_ids() {
    let mut table = KeyTable::new([DataType::Int64]);
    let mut ids = Vec::new();
    for (numbers, expected) in [([i64::MAX, i64::MAX - 2], [0, 1]), ([i64::MIN, i64::MAX], [2, 0])] {
        table.insert(&[Arc::new(Int64Array::from(numbers.to_vec()))], 2, &mut ids).unwrap();
        assert_eq!(ids, expected);
    }
}

#[test]
fn a_bucket_splits_evenly_under_another_seed() {
    let mut keys: ArrayRef = Arc::new(Int64Array::from_iter_values((0..64_000).map(|number| number * 1024)));
    let mut hashes = Vec::new();
    for seed in 0..3 {
        hash(std::slice::from_ref(&keys), keys.len(), seed, &mut hashes).unwrap();
        let rows = (0..keys.len() as u32).filter(|&row| bucket(hashes[row as usize], 4) == 0);
        let first = take(&keys, &UInt32Array::from_iter_values(rows), None).unwrap();
        assert!(first.len().abs_diff(keys.len() / 4) < keys.len() / 30);
        keys = first;
    }
}

#[test]
fn views_of_one_buffer_are_told_apart_by_what_they_show() {
    let rng = &mut Rng::with_seed(0);
    let (mut table, mut known, mut ids) = (KeyTable::new([DataType::Utf8View]), HashMap::new(), Vec::new());
    for text in ["abababababababababababababcdefghijklmnop", "the same places now hold other letters.."] {
        let buffer = arrow::buffer::Buffer::from(text.as_bytes());
        for _ in 0..4 {
            let mut builder = arrow::array::StringViewBuilder::new();
            let block = builder.append_block(buffer.clone());
            (0..50).for_each(|_| builder.try_append_view(block, rng.u32(..20), rng.u32(12..16)).unwrap());
            let views = builder.finish();
            table.insert(&[Arc::new(views.clone())], 50, &mut ids).unwrap();
            for (text, id) in views.iter().flatten().zip(&ids) {
                let next = known.len() as u32;
                assert_eq!(id, known.entry(text.to_owned()).or_insert(next));
            }
        }
    }
}
