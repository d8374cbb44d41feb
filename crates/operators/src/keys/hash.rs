//! The hash that sends keys to buckets. It is the same in every process and on every machine.

use arrow::array::ArrayRef;
use penstock_base::Result;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::column::{Column, Values, is_long};

/// The fractions of the square roots of 3, 5 and 7: any odd numbers with well-mixed bits would do.
const START: u64 = 0xbb67_ae85_84ca_a73b;
const LOW: u64 = 0x3c6e_f372_fe94_f82b;
const HIGH: u64 = 0xa54f_f53a_5f1d_36f1;

/// Sets `hashes` to that of each row's key. Hashes with different seeds are unrelated, so a bucket that was made with
/// one can be split with another.
pub fn hash(columns: &[ArrayRef], rows: usize, seed: u64, hashes: &mut Vec<u64>) -> Result<()> {
    fn mix<T: Copy>(hashes: &mut [u64], values: &[T], step: impl Fn(u64, T) -> u64) {
        hashes.iter_mut().zip(values).for_each(|(hash, &value)| *hash = step(*hash, value));
    }
    let narrow = |hash: u64, value: u64| fold(hash ^ value, LOW);
    let wide = |hash: u64, value: u128| fold(narrow(hash, value as u64) ^ (value >> 64) as u64, HIGH);
    hashes.clear();
    hashes.resize(rows, fold(seed ^ START, HIGH));
    for column in Column::all(columns)? {
        match &column.values {
            Values::Bits8(values) => mix(hashes, values, |hash, value| narrow(hash, value.into())),
            Values::Bits16(values) => mix(hashes, values, |hash, value| narrow(hash, value.into())),
            Values::Bits32(values) => mix(hashes, values, |hash, value| narrow(hash, value.into())),
            Values::Bits64(values) => mix(hashes, values, narrow),
            Values::Bits128(values) => mix(hashes, values, |hash, value| wide(hash, value as u128)),
            Values::Text(text) if !text.has_long => mix(hashes, &text.views, wide),
            Values::Text(text) => {
                for (row, (hash, &view)) in hashes.iter_mut().zip(&text.views).enumerate() {
                    *hash = if is_long(view) { xxh3_64_with_seed(text.bytes(row), *hash) } else { wide(*hash, view) };
                }
            }
        }
    }
    // After a single multiplication, the keys of one bucket would still be evenly spaced under every other seed.
    hashes.iter_mut().for_each(|hash| *hash = fold(*hash, START));
    Ok(())
}

/// Which of `buckets` a key with this hash goes to.
pub fn bucket(hash: u64, buckets: usize) -> usize {
    (((hash >> 32) * buckets as u64) >> 32) as usize
}

/// Both halves of the product, so that each bit of the result depends on every bit of `left`.
pub(super) fn fold(left: u64, right: u64) -> u64 {
    let product = u128::from(left) * u128::from(right);
    product as u64 ^ (product >> 64) as u64
}
