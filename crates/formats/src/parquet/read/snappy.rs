//! Unpacking Snappy, which is most of the work of reading a Parquet file.
//!
//! Columns compress into very short literals and copies in no foreseeable order. Not branching on which comes next
//! measured 1.25 (numbers) to 2 (text) times as fast as the `snap` crate.

use std::hint::select_unpredictable;

use crate::parquet::bits::read_varint;

/// The longest element that the fast path takes.
const STRIDE: usize = 32;

/// Packed bytes on their way into `out`, which has the size that the page's header promised.
pub struct Unpacking<'a> {
    packed: &'a [u8],
    out: &'a mut [u8],
    from: usize,
    to: usize,
}

impl<'a> Unpacking<'a> {
    pub fn new(mut packed: &'a [u8], out: &'a mut [u8]) -> Option<Self> {
        (read_varint(&mut packed)? == out.len() as u64).then_some(Self { packed, out, from: 0, to: 0 })
    }

    pub fn finish(mut self) -> Option<()> {
        while self.from < self.packed.len() {
            match self.sure_steps() {
                0 => self.any_element()?,
                // SAFETY: no more steps are taken than are sure, and none after a refusal.
                steps if (0..steps).all(|_| unsafe { self.short_element() }) => {}
                _ => self.any_element()?,
            }
        }
        (self.to == self.out.len()).then_some(())
    }

    /// Each element waits for the tag before it, so two pages in step measured 1.5 times as fast as one after the other.
    pub fn finish_with(mut self, mut other: Self) -> Option<()> {
        while let steps @ 1.. = self.sure_steps().min(other.sure_steps()) {
            for _ in 0..steps {
                // SAFETY: no more steps are taken than are sure, and none after a refusal.
                if !unsafe { self.short_element() } {
                    self.any_element()?;
                    break;
                }
                // SAFETY: as above.
                if !unsafe { other.short_element() } {
                    other.any_element()?;
                    break;
                }
            }
        }
        self.finish().and(other.finish())
    }

    /// How many short elements cannot reach either end.
    #[inline(always)]
    fn sure_steps(&self) -> usize {
        (self.packed.len() - self.from).min(self.out.len() - self.to) / (1 + STRIDE)
    }

    /// Unpacks the next element, or refuses one that is long, overlaps itself or is invalid.
    ///
    /// # Safety
    /// More than [`STRIDE`] bytes are left of both the input and the output.
    #[inline(always)]
    unsafe fn short_element(&mut self) -> bool {
        let (from, to) = (self.from, self.to);
        // SAFETY: the caller leaves a tag and `STRIDE` more bytes at `from`, and `STRIDE` bytes at `to`. A copy's source
        // is checked to start within the output and before `to`, so it ends within the output too.
        unsafe {
            let (input, output) = (self.packed.as_ptr().add(from), self.out.as_mut_ptr().add(to));
            let tag = usize::from(*input);
            let element = ELEMENTS[tag];
            let distance = usize::from(u16::from_le_bytes(*input.add(1).cast()) & element.mask | element.distance);
            if usize::from(element.length) > STRIDE || distance < usize::from(element.least_distance) || distance > to {
                return false;
            }
            let is_literal = tag % 4 == 0;
            let source = select_unpredictable(is_literal, input.add(1), output.sub(distance));
            output.cast::<[u8; 16]>().write(source.cast::<[u8; 16]>().read());
            if element.length > 16 {
                output.add(16).cast::<[u8; 16]>().write(source.add(16).cast::<[u8; 16]>().read());
            }
            self.from = select_unpredictable(is_literal, from + 2 + tag / 4, from + 1 + tag % 4);
            self.to += usize::from(element.length);
        }
        true
    }

    #[inline(always)]
    fn any_element(&mut self) -> Option<()> {
        (self.from, self.to) = unpack_element(self.packed, self.out, self.from, self.to)?;
        Some(())
    }
}

/// What a tag says of its element.
#[derive(Clone, Copy)]
struct Element {
    /// Of the output. More than [`STRIDE`] for those that the fast path leaves alone.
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

/// Unpacks the element at `from` to `to`, and gives the positions after it.
#[inline(never)]
fn unpack_element(packed: &[u8], out: &mut [u8], from: usize, to: usize) -> Option<(usize, usize)> {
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
            let intact = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
            let mut packed = intact.clone();
            for _ in 0..4 {
                let expected = snap::raw::Decoder::new().decompress_vec(&packed).ok();
                let expected = expected.filter(|out| out.len() == bytes.len());
                let [mut alone, mut first, mut second] = [(); 3].map(|()| vec![0; bytes.len()]);
                assert_eq!(Unpacking::new(&packed, &mut alone).and_then(Unpacking::finish).map(|()| alone), expected);
                let pair = Unpacking::new(&intact, &mut first).zip(Unpacking::new(&packed, &mut second));
                let both = pair.and_then(|(one, other)| one.finish_with(other)).map(|()| (first, second));
                assert_eq!(both, expected.map(|expected| (bytes.clone(), expected)));
                let last = packed.len() - 1;
                packed[rng.usize(last.min(4)..=last)] = rng.u8(..);
            }
        }
    }
}
