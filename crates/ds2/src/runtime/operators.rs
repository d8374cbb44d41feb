//! What operators do, in full. The back end has short cuts for the ordinary cases of several of them.

use std::cmp::Ordering;

use penstock_base::{Diagnostic, Result, words};

use super::convert::{Exact, division_by_zero};
use crate::library::{MAX_TEXT_BYTES, write_plain};
use crate::missing::{self, MISSING};
use crate::native::{BigInt, Nullable, Rest, Slot, functions};
use crate::syntax::ast::Comparison;
use crate::value::Value;

functions! {
    fn add_integers(left: BigInt, right: BigInt) -> Result<BigInt> {
        checked(left, '+', right, i64::checked_add)
    }

    fn subtract_integers(left: BigInt, right: BigInt) -> Result<BigInt> {
        checked(left, '-', right, i64::checked_sub)
    }

    fn multiply_integers(left: BigInt, right: BigInt) -> Result<BigInt> {
        checked(left, '*', right, i64::checked_mul)
    }

    /// As adding, but a null adds nothing.
    fn sum_integers(left: BigInt, right: BigInt) -> Result<BigInt> {
        if left.0.is_some() && right.0.is_some() { add_integers(left, right) } else { Ok(BigInt(left.0.or(right.0))) }
    }

    fn sum_doubles(left: f64, right: f64) -> f64 {
        match (left.is_nan(), right.is_nan()) {
            (true, false) => right,
            (false, true) => left,
            _ => left + right,
        }
    }

    fn divide(left: f64, right: f64) -> Result<f64> {
        if right == 0.0 && !left.is_nan() { Err(division_by_zero(Value::Double(left))) } else { Ok(left / right) }
    }

    fn divide_quietly(left: f64, right: f64) -> f64 {
        left / right
    }

    fn power(base: f64, exponent: f64) -> f64 {
        match exponent {
            _ if base.is_nan() || exponent.is_nan() => MISSING,
            2.0 => base * base,
            _ => libm::pow(base, exponent),
        }
    }

    /// `<>`, for which a missing value is the lowest.
    fn larger_double(left: f64, right: f64) -> f64 {
        if missing::compare(left, right).is_lt() { right } else { left }
    }

    fn smaller_double(left: f64, right: f64) -> f64 {
        if missing::compare(right, left).is_lt() { right } else { left }
    }

    fn larger_integer(left: BigInt, right: BigInt) -> BigInt {
        BigInt(left.0.max(right.0))
    }

    fn smaller_integer(left: BigInt, right: BigInt) -> BigInt {
        BigInt(left.0.min(right.0))
    }

    fn compare_doubles(left: f64, right: f64, comparison: BigInt) -> bool {
        Comparison::ALL[comparison.index()].holds(missing::compare(left, right))
    }

    /// The shorter side counts as padded with blanks.
    fn compare_text(left: &str, right: &str, comparison: BigInt) -> bool {
        Comparison::ALL[comparison.index()].holds(padded_order(left.as_bytes(), right.as_bytes()))
    }

    fn compare_binary(left: &[u8], right: &[u8], comparison: BigInt) -> bool {
        Comparison::ALL[comparison.index()].holds(left.cmp(right))
    }

    fn compare_decimals(left: Value, right: Value, comparison: BigInt) -> bool {
        Comparison::ALL[comparison.index()].holds(match (Exact::of(left), Exact::of(right)) {
            (Some(left), Some(right)) => left.compare(right),
            (left, right) => left.is_some().cmp(&right.is_some()),
        })
    }

    fn integer_or_missing(integer: BigInt, out: &mut String) -> &str {
        write_plain(integer.0.map_or(Value::Double(MISSING), Value::Integer), out);
        out
    }

    fn is_blank(text: &str) -> bool {
        Value::Text(text).is_missing()
    }

    fn strip_blanks(text: &str) -> &str {
        text.trim_matches(' ')
    }

    fn concatenate<'a>(parts: Rest<&str>, out: &'a mut String) -> Result<&'a str> {
        for part in parts {
            append(out, part)?;
        }
        Ok(out)
    }

    /// In ANSI mode, where one null makes the whole null.
    fn concatenate_strictly(parts: Rest<Nullable>, out: &mut String) -> Result<Slot> {
        for part in parts {
            let Value::Text(part) = part.0 else { return Ok(Slot::default()) };
            append(out, part)?;
        }
        Ok(Slot::of_bytes(out.as_bytes()))
    }

    /// `substr(text, position, length) = new`
    fn overwrite<'a>(text: &str, new: &str, position: f64, length: Option<f64>, out: &'a mut String) -> Result<&'a str> {
        let size = text.chars().count();
        if !(1.0..=size as f64).contains(&position.trunc()) {
            return Err(Diagnostic::data(format!("there is no position {position} in '{}'", words::clipped(text))));
        }
        let before = position as usize - 1;
        let length = length.filter(|&length| length >= 1.0).map_or(size, |length| length as usize).min(size - before);
        let replacement = new.chars().chain(std::iter::repeat(' ')).take(length);
        out.extend(text.chars().take(before).chain(replacement).chain(text.chars().skip(before + length)));
        Ok(out)
    }

    /// Trailing blanks of the text need not be matched.
    fn like(text: &str, pattern: &str, escape: Option<&str>) -> bool {
        let escape = escape.and_then(|escape| escape.chars().next());
        is_like(text, pattern, escape) || (text.ends_with(' ') && is_like(text.trim_end_matches(' '), pattern, escape))
    }
}

fn checked(left: BigInt, sign: char, right: BigInt, operation: fn(i64, i64) -> Option<i64>) -> Result<BigInt> {
    let Some((left, right)) = left.0.zip(right.0) else { return Ok(BigInt(None)) };
    let overflow = || {
        Diagnostic::data(format!("{left} {sign} {right} is too large for an integer")).hint("use a DOUBLE or a DECIMAL")
    };
    operation(left, right).filter(|&result| result != i64::MIN).map(|result| BigInt(Some(result))).ok_or_else(overflow)
}

fn append(out: &mut String, part: &str) -> Result<()> {
    if out.len() + part.len() > MAX_TEXT_BYTES {
        return Err(Diagnostic::data(format!("the text would be over {}", words::bytes(MAX_TEXT_BYTES as u64))));
    }
    out.push_str(part);
    Ok(())
}

pub fn padded_order(left: &[u8], right: &[u8]) -> Ordering {
    let common = left.len().min(right.len());
    let against_blanks =
        |rest: &[u8]| rest.iter().find(|&&byte| byte != b' ').map_or(Ordering::Equal, |byte| byte.cmp(&b' '));
    let start = left
        .iter()
        .zip(right)
        .find(|(left, right)| left != right)
        .map_or(Ordering::Equal, |(left, right)| left.cmp(right));
    start.then_with(|| against_blanks(&left[common..])).then_with(|| against_blanks(&right[common..]).reverse())
}

/// On a mismatch it goes back only to the last `%`, which takes one more character.
fn is_like(text: &str, pattern: &str, escape: Option<char>) -> bool {
    let (mut text, mut pattern) = (text.chars(), pattern.chars());
    let mut retry = None;
    loop {
        let matches = match pattern.next() {
            Some(mark) if Some(mark) == escape => pattern.next().is_some_and(|literal| text.next() == Some(literal)),
            Some('%') => {
                retry = Some((text.clone(), pattern.clone()));
                true
            }
            Some(wanted) => text.next().is_some_and(|found| wanted == '_' || wanted == found),
            None if text.as_str().is_empty() => return true,
            None => false,
        };
        if !matches {
            let Some((from, rest)) = retry.as_mut().and_then(|(from, rest)| from.next().map(|_| (from, rest))) else {
                return false;
            };
            (text, pattern) = (from.clone(), rest.clone());
        }
    }
}
