//! Number formats as spreadsheets write them, such as `#,##0.00`.

use penstock_base::{Diagnostic, Result};

pub(super) struct NumberMask {
    groups_thousands: bool,
    least_whole_digits: usize,
    least_places: usize,
    most_places: usize,
}

impl NumberMask {
    pub fn parse(mask: &str) -> Result<Self> {
        let (whole, places) = mask.split_once('.').unwrap_or((mask, ""));
        let is_valid = !whole.is_empty()
            && whole.trim_start_matches(['#', ',']).trim_start_matches(['0', ',']).is_empty()
            && whole.rsplit_once(',').is_none_or(|(_, last_group)| last_group.len() == 3)
            && places.trim_start_matches('0').trim_start_matches('#').is_empty();
        if !is_valid {
            return Err(Diagnostic::invalid(format!("`{mask}` is not a number format"))
                .hint("write it like `0.00`, `0.0##` or `#,##0.00`; for a decimal comma, also set `decimal_mark`")
                .in_setting("number_format"));
        }
        Ok(Self {
            groups_thousands: whole.contains(','),
            least_whole_digits: whole.matches('0').count().max(1),
            least_places: places.matches('0').count(),
            most_places: places.len(),
        })
    }

    /// Spells a number again. Its digits are rounded as they are seen, half away from zero, so 2.675 gives 2.68.
    pub fn apply(&self, number: &str, decimal_mark: u8) -> String {
        let unsigned = number.trim_start_matches('-');
        if !unsigned.starts_with(|first: char| first.is_ascii_digit()) {
            return number.to_owned();
        }
        let digits = self.rounded(unsigned);
        let (whole, places) = digits.split_at(digits.len() - self.most_places);
        let is_negative = number.starts_with('-') && digits.iter().any(|&digit| digit != b'0');
        let mut text = String::from(if is_negative { "-" } else { "" });
        let padding = whole[..whole.len() - self.least_whole_digits].iter().take_while(|&&digit| digit == b'0').count();
        for (index, &digit) in whole.iter().enumerate().skip(padding) {
            if self.groups_thousands && index > padding && (whole.len() - index).is_multiple_of(3) {
                text.push(if decimal_mark == b',' { '.' } else { ',' });
            }
            text.push(digit.into());
        }
        let kept = places.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1).max(self.least_places);
        if kept > 0 {
            text.push(decimal_mark.into());
            text.extend(places[..kept].iter().map(|&digit| char::from(digit)));
        }
        text
    }

    /// The digits, with zeros in front and exactly the most places.
    fn rounded(&self, unsigned: &str) -> Vec<u8> {
        let (mantissa, exponent) = unsigned.split_once('e').unwrap_or((unsigned, "0"));
        let (whole, places) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let point = whole.len() as isize + exponent.parse().unwrap_or(0);
        let padding = self.least_whole_digits + point.min(0).unsigned_abs();
        let mut digits = [&vec![b'0'; padding], whole.as_bytes(), places.as_bytes()].concat();
        digits.resize(padding.saturating_add_signed(point) + self.most_places + 1, b'0');
        if digits.pop() >= Some(b'5') {
            for digit in digits.iter_mut().rev() {
                *digit = if *digit == b'9' { b'0' } else { *digit + 1 };
                if *digit != b'0' {
                    break;
                }
            }
        }
        digits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_rounded_padded_and_grouped() {
        for (mask, number, mark, expected) in [
            ("0.00", "2.675", b'.', "2.68"),
            ("0.00", "-0.001", b'.', "0.00"),
            ("#,##0.00", "-999999.999", b',', "-1.000.000,00"),
            ("0.0##", "1.5e-2", b'.', "0.015"),
            ("0.0##", "3e-9", b'.', "0.0"),
            ("#,###", "1.25e6", b'.', "1,250,000"),
            ("000.#", "7.0", b'.', "007"),
            ("0.00", "-inf", b'.', "-inf"),
        ] {
            assert_eq!(NumberMask::parse(mask).unwrap().apply(number, mark), expected);
        }
        assert!(["%.2f", "0,00", "", "0.#0"].into_iter().all(|mask| NumberMask::parse(mask).is_err()));
    }
}
