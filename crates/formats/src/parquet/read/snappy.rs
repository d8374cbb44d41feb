//! Unpacking Snappy, which is most of the work of reading a Parquet file.
//!
//! Columns compress into very short literals and copies in no foreseeable order. Not branching on which comes next
//! measured 1.25 (numbers) to 2 (text) times as fast as the `snap` crate.

use crate::parquet::bits::read_varint;

/// The most that one step of the fast loop reads or writes at once.
const STRIDE: usize = 32;

/// Unpacks `packed` into `out`, which has the size that the page's header promised.
pub fn decompress(mut packed: &[u8], out: &mut [u8]) -> Option<()> {
    if read_varint(&mut packed)? != out.len() as u64 {
        return None;
    }
    let (mut from, mut to) = (0, 0);
    loop {
        (from, to) = decompress_short_elements(packed, out, from, to);
        if from == packed.len() {
            return (to == out.len()).then_some(());
        }
        (from, to) = decompress_element(packed, out, from, to)?;
    }
}

/// What a tag says of its element.
#[derive(Clone, Copy)]
struct Element {
    /// Of the output. More than [`STRIDE`] for those that the fast loop leaves alone.
    length: u16,
    /// The bits of a copy's distance that are in the tag.
    distance: u16,
    /// The bits of the next two bytes that are the rest of the distance.
    mask: u16,
    /// The least distance at which a copy does not overlap itself.
    least_distance: u16,
}

static ELEMENTS: [Element; 256] = {
    let mut elements = [Element { length: u16::MAX, distance: 0, mask: 0, least_distance: 0 }; 256];
    let mut tag = 0;
    while tag < 256 {
        let (length, short) = (tag / 4 + 1, tag / 4 % 8 + 4);
        match tag % 4 {
            0 => elements[tag as usize].length = length,
            1 => {
                elements[tag as usize] =
                    Element { length: short, distance: tag / 32 * 256, mask: 0xff, least_distance: short }
            }
            2 => elements[tag as usize] = Element { length, distance: 0, mask: 0xffff, least_distance: length },
            _ => {}
        }
        tag += 1;
    }
    elements
};

/// Goes on until an element is long, overlaps itself, is invalid or is near either end.
fn decompress_short_elements(packed: &[u8], out: &mut [u8], mut from: usize, mut to: usize) -> (usize, usize) {
    let (from_limit, to_limit) = (packed.len().saturating_sub(STRIDE), out.len().saturating_sub(STRIDE));
    let (input, output) = (packed.as_ptr(), out.as_mut_ptr());
    while from < from_limit && to < to_limit {
        // SAFETY: the loop's condition leaves a tag and `STRIDE` more bytes at `from`, and `STRIDE` bytes at `to`. A
        // copy's source is checked to start within the output and before `to`, so it ends within the output too.
        unsafe {
            let tag = usize::from(*input.add(from));
            let element = ELEMENTS[tag];
            let next_two = u16::from_le(input.add(from + 1).cast::<u16>().read_unaligned());
            let distance = usize::from(next_two & element.mask | element.distance);
            if usize::from(element.length) > STRIDE || distance < usize::from(element.least_distance) || distance > to {
                break;
            }
            let is_literal = tag % 4 == 0;
            let source = std::hint::select_unpredictable(is_literal, input.add(from + 1), output.add(to - distance));
            output.add(to).cast::<[u8; 16]>().write(source.cast::<[u8; 16]>().read());
            if element.length > 16 {
                output.add(to + 16).cast::<[u8; 16]>().write(source.add(16).cast::<[u8; 16]>().read());
            }
            from = std::hint::select_unpredictable(is_literal, from + 2 + tag / 4, from + 1 + tag % 4);
            to += usize::from(element.length);
        }
    }
    (from, to)
}

/// Any one element.
fn decompress_element(packed: &[u8], out: &mut [u8], from: usize, to: usize) -> Option<(usize, usize)> {
    let tag = usize::from(*packed.get(from)?);
    let number = |bytes: usize| {
        Some(packed.get(from + 1..from + 1 + bytes)?.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    let (length, distance, bytes) = match tag % 4 {
        0 => {
            let bytes = (tag / 4).saturating_sub(59);
            let (length, start) = (1 + if bytes == 0 { tag / 4 } else { number(bytes)? }, from + 1 + bytes);
            out.get_mut(to..to + length)?.copy_from_slice(packed.get(start..start + length)?);
            return Some((start + length, to + length));
        }
        1 => (tag / 4 % 8 + 4, tag / 32 * 256 + number(1)?, 1),
        2 => (tag / 4 + 1, number(2)?, 2),
        _ => (tag / 4 + 1, number(4)?, 4),
    };
    let span = out.get_mut(to.checked_sub(distance).filter(|_| distance > 0)?..to + length)?;
    // A copy that overlaps itself repeats a pattern, of which each round has twice as much to copy from.
    let mut filled = distance;
    while filled < span.len() {
        let count = filled.min(span.len() - filled);
        span.copy_within(..count, filled);
        filled += count;
    }
    Some((from + 1 + bytes, to + length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_snap_crate_on_good_and_damaged_input() {
        let mut rng = fastrand::Rng::with_seed(5);
        for _ in 0..400 {
            let (mut bytes, longest) = (vec![0], [3, 20, 300][rng.usize(..3)]);
            for _ in 0..rng.usize(..150) {
                let (copies, distance) = (rng.bool(), rng.usize(1..=bytes.len().min(1 << rng.clone().usize(..14))));
                for _ in 0..rng.usize(..longest) {
                    bytes.push(if copies { bytes[bytes.len() - distance] } else { rng.u8(..) });
                }
            }
            let mut packed = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
            for _ in 0..4 {
                let expected = snap::raw::Decoder::new().decompress_vec(&packed).ok();
                let mut out = vec![0; bytes.len()];
                assert_eq!(
                    decompress(&packed, &mut out).map(|()| out),
                    expected.filter(|out| out.len() == bytes.len())
                );
                let last = packed.len() - 1;
                packed[rng.usize(last.min(4)..=last)] = rng.u8(..);
            }
        }
    }
}
