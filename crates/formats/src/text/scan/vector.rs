//! The scanner's primitives for x86-64, chosen at run time.

use std::arch::x86_64::*;

use super::{Dialect, Index, Marks, places_one_by_one};

/// Scans, if the processor can.
pub(super) fn try_avx512(index: &mut Index, text: &[u8], dialect: Dialect) -> bool {
    let can = has_avx2() && is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi2");
    if can {
        // SAFETY: the processor has just been found to have each of the function's features.
        unsafe { avx512(index, text, dialect) };
    }
    can
}

pub(super) fn try_avx2(index: &mut Index, text: &[u8], dialect: Dialect) -> bool {
    let can = has_avx2();
    if can {
        // SAFETY: the processor has just been found to have each of the function's features.
        unsafe { avx2(index, text, dialect) };
    }
    can
}

fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("pclmulqdq")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("popcnt")
}

#[target_feature(enable = "avx512bw,avx512vbmi2,pclmulqdq,bmi1,popcnt")]
fn avx512(index: &mut Index, text: &[u8], dialect: Dialect) {
    let marks = |chunk: &[u8; 64], [separator, newline, quote]: [u8; 3]| {
        // SAFETY: the chunk has the 64 bytes that are loaded.
        let bytes = unsafe { _mm512_loadu_si512(chunk.as_ptr().cast()) };
        let equal = |byte: u8| _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(byte as i8));
        Marks { separators: equal(separator), newlines: equal(newline), quotes: equal(quote) }
    };
    let numbers: [u8; 64] = std::array::from_fn(|number| number as u8);
    // SAFETY: the array has the 64 bytes that are loaded.
    let numbers = unsafe { _mm512_loadu_si512(numbers.as_ptr().cast()) };
    let places = |bits: u64, first: u32, places: &mut [u32; 64]| {
        let mut packed = _mm512_maskz_compress_epi8(bits, numbers);
        for (number, group) in places.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            let widened = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(packed));
            let moved = _mm512_add_epi32(widened, _mm512_set1_epi32(first as i32));
            // SAFETY: the group has the 64 bytes that are stored.
            unsafe { _mm512_storeu_si512(group.as_mut_ptr().cast(), moved) };
            if bits.count_ones() as usize <= 16 * (number + 1) {
                break;
            }
            packed = _mm512_alignr_epi32::<4>(packed, packed);
        }
    };
    index.scan_with(text, dialect, marks, |bits| running_xor(bits), places);
}

#[target_feature(enable = "avx2,pclmulqdq,bmi1,popcnt")]
fn avx2(index: &mut Index, text: &[u8], dialect: Dialect) {
    let marks = |chunk: &[u8; 64], [separator, newline, quote]: [u8; 3]| {
        // SAFETY: each half has the 32 bytes that are loaded.
        let (low, high) =
            unsafe { (_mm256_loadu_si256(chunk.as_ptr().cast()), _mm256_loadu_si256(chunk[32..].as_ptr().cast())) };
        let half =
            |bytes, byte: u8| _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(byte as i8))) as u32;
        let equal = |byte: u8| u64::from(half(low, byte)) | u64::from(half(high, byte)) << 32;
        Marks { separators: equal(separator), newlines: equal(newline), quotes: equal(quote) }
    };
    index.scan_with(text, dialect, marks, |bits| running_xor(bits), places_one_by_one);
}

/// Multiplying by all ones without carries adds each bit into every higher one.
#[inline]
#[target_feature(enable = "pclmulqdq")]
fn running_xor(bits: u64) -> u64 {
    _mm_cvtsi128_si64(_mm_clmulepi64_si128::<0>(_mm_cvtsi64_si128(bits as i64), _mm_set1_epi8(-1))) as u64
}
