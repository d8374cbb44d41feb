//! A number as decimal digits, so that rounding gives what it would on paper.

/// The digits that SAS shows of a double that has a fraction. The rest are noise from binary arithmetic.
const DOUBLE_DIGITS: i32 = 15;

/// `0.digits × 10^point`, with no leading or trailing zeros in `digits`.
#[derive(Clone, Copy, Debug)]
pub struct Digits {
    pub is_negative: bool,
    digits: [u8; 40],
    length: usize,
    point: i32,
    /// Whether it came from a double with a fraction, and so has nothing to show past 16 columns.
    is_inexact: bool,
}

impl Digits {
    pub fn of_decimal(digits: i128, scale: u8) -> Self {
        Self::read(digits < 0, itoa::Buffer::new().format(digits.unsigned_abs())).shifted(-i32::from(scale))
    }

    /// The value is finite.
    pub fn of_double(value: f64) -> Self {
        if value as i64 as f64 == value || (1e18..1e38).contains(&value.abs()) {
            return Self::of_decimal(value as i128, 0);
        }
        let mut buffer = zmij::Buffer::new();
        let text = buffer.format_finite(value.abs());
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let shortest = Self::read(value < 0.0, mantissa).shifted(exponent.parse().unwrap_or(0));
        Self { is_inexact: true, ..shortest.significant(DOUBLE_DIGITS.max(shortest.point.min(16) + 1)) }
    }

    fn read(is_negative: bool, text: &str) -> Self {
        let mut read = Self { is_negative, digits: [b'0'; 40], length: 0, point: 0, is_inexact: false };
        read.point = text.bytes().take_while(|&byte| byte != b'.').count() as i32;
        for digit in text.bytes().filter(|&byte| byte != b'.') {
            if read.length == 0 && digit == b'0' {
                read.point -= 1;
            } else {
                read.digits[read.length] = digit;
                read.length += 1;
            }
        }
        read.without_last(b'0')
    }

    fn without_last(mut self, digit: u8) -> Self {
        self.length = self.digits[..self.length].iter().rposition(|&kept| kept != digit).map_or(0, |last| last + 1);
        self
    }

    /// Times a power of ten.
    pub fn shifted(self, places: i32) -> Self {
        Self { point: self.point + places, ..self }
    }

    /// Rounded to this many decimals, halves away from zero.
    pub fn rounded(self, decimals: usize) -> Self {
        self.significant(self.point + decimals as i32)
    }

    pub fn significant(mut self, count: i32) -> Self {
        if count >= self.length as i32 {
            return self;
        }
        let goes_up = self.digit(count) >= '5';
        self.length = count.max(0) as usize;
        self = self.without_last(if goes_up { b'9' } else { b'0' });
        match self.length {
            _ if !goes_up => {}
            0 => (self.digits[0], self.length, self.point) = (b'1', 1, self.point + 1),
            length => self.digits[length - 1] += 1,
        }
        self
    }

    fn digit(&self, index: i32) -> char {
        if (0..self.length as i32).contains(&index) { self.digits[index as usize].into() } else { '0' }
    }

    /// The digits before the point, which are none for a number below 1.
    pub fn whole_digits(&self) -> usize {
        if self.length == 0 { 0 } else { self.point.max(0) as usize }
    }

    /// The decimals needed to show it all.
    pub fn decimals(&self) -> usize {
        if self.length == 0 { 0 } else { (self.length as i32 - self.point).max(0) as usize }
    }

    /// The power of ten of the first digit.
    pub fn exponent(&self) -> i32 {
        if self.length == 0 { 0 } else { self.point - 1 }
    }

    /// Appends the digits before the point, with a mark between groups of three.
    pub fn write_whole(&self, group: Option<char>, out: &mut String) {
        let count = self.whole_digits();
        for index in 0..count {
            out.extend(group.filter(|_| index > 0 && (count - index).is_multiple_of(3)));
            out.push(self.digit(index as i32));
        }
    }

    pub fn write_fraction(&self, point: char, decimals: usize, out: &mut String) {
        out.extend((decimals > 0).then_some(point));
        out.extend((0..decimals as i32).map(|index| self.digit(self.point + index)));
    }

    pub fn write_signed(&self, decimals: usize, out: &mut String) {
        out.extend(self.is_negative.then_some('-'));
        out.extend((self.whole_digits() == 0).then_some('0'));
        self.write_whole(None, out);
        self.write_fraction('.', decimals, out);
    }

    /// Appends as many digits as fit in `width`, or nothing if none do.
    pub fn write_best(&self, width: usize, out: &mut String) {
        let Some(mut room) = width.checked_sub(self.is_negative.into()).filter(|&room| room > 0) else { return };
        if self.is_inexact {
            room = room.min(20);
        }
        let columns = if self.is_inexact { room.min(16) } else { room };
        let fixed = self.rounded(columns.saturating_sub(self.whole_digits().max(1) + 1));
        let is_tiny = self.length > 0 && (fixed.length == 0 || self.is_inexact && self.exponent() < -5);
        if (is_tiny || fixed.whole_digits() > room) && self.write_scientific(room, out) {
            return;
        }
        if fixed.whole_digits() <= room {
            Self { is_negative: self.is_negative && fixed.length > 0, ..fixed }.write_signed(fixed.decimals(), out);
        }
    }

    /// Writes `1.23E8` where two decimals fit, and else `123E6`. Returns whether either did.
    fn write_scientific(&self, room: usize, out: &mut String) -> bool {
        let mut buffer = itoa::Buffer::new();
        for count in (1..room as i32 - 1).rev() {
            let rounded = self.significant(count);
            let pointed_width = count as usize + 2 + buffer.format(rounded.exponent()).len();
            let is_pointed = count >= 3 && pointed_width <= room;
            if !is_pointed && count > 3 {
                continue;
            }
            let whole_digits = if is_pointed { 1 } else { rounded.length as i32 };
            let exponent = rounded.point - whole_digits;
            if is_pointed || whole_digits as usize + 1 + buffer.format(exponent).len() <= room {
                let mantissa = rounded.shifted(-exponent);
                // A mantissa that was rounded keeps its zeros, as in `1.2000E8`; a whole one needs none.
                let is_cut = is_pointed && self.length as i32 > count && rounded.length > 1;
                mantissa.write_signed(if is_cut { count as usize - 1 } else { mantissa.decimals() }, out);
                out.push('E');
                out.push_str(buffer.format(exponent));
                return true;
            }
        }
        false
    }
}
