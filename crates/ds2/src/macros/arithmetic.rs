//! The expressions of `%eval`, `%sysevalf`, `%if` and `%do`, whose operands are bare text.

use std::cmp::Ordering;

use penstock_base::words::clipped;
use penstock_base::{Diagnostic, Result};

use super::MAX_DEPTH;
use super::quoting::{MNEMONICS, unmask};
use crate::library::{Context, Informat};
use crate::missing::{self, MISSING};
use crate::native::Parse;

const UNARY_PRECEDENCE: u8 = 6;

/// Evaluates in integers, as `%eval` does.
pub fn whole_number(text: &str, has_in_operator: bool) -> Result<i64> {
    evaluate(text, has_in_operator, &|operand| operand.parse().ok())
}

/// Evaluates in doubles, as `%sysevalf` does.
pub fn number(text: &str, context: &Context) -> Result<f64> {
    evaluate(text, false, &|operand| {
        let quoted = operand.strip_prefix(['\'', '"']).and_then(|inside| inside.split_once(['\'', '"']));
        let (text, informat) = match quoted.map(|(text, suffix)| (text, suffix.to_ascii_lowercase())) {
            Some((text, suffix)) if suffix == "d" => (text, "date."),
            Some((text, suffix)) if suffix == "t" => (text, "time."),
            Some((text, suffix)) if suffix == "dt" => (text, "datetime."),
            _ => (operand, "best."),
        };
        Informat::parse(informat, context).ok()?.read_number(text).filter(|_| !operand.is_empty())
    })
}

trait Number: Copy + From<bool> + ToString {
    const NAME: &str;
    fn apply(self, operator: &str, right: Self) -> Option<Self>;
    fn order(self, right: Self) -> Ordering;
    fn is_true(self) -> bool;
}

impl Number for i64 {
    const NAME: &str = "an integer";

    fn apply(self, operator: &str, right: Self) -> Option<Self> {
        match operator {
            "+" => self.checked_add(right),
            "-" => self.checked_sub(right),
            "*" => self.checked_mul(right),
            "/" => self.checked_div(right),
            _ if right < 0 => 1_i64.checked_div(self.saturating_pow(2 - (right & 1) as u32)),
            _ => self.checked_pow(right.try_into().ok()?),
        }
    }

    fn order(self, right: Self) -> Ordering {
        self.cmp(&right)
    }

    fn is_true(self) -> bool {
        self != 0
    }
}

impl Number for f64 {
    const NAME: &str = "a number";

    fn apply(self, operator: &str, right: Self) -> Option<Self> {
        let result = match operator {
            _ if self.is_nan() || right.is_nan() => MISSING,
            "+" => self + right,
            "-" => self - right,
            "*" => self * right,
            "/" => self / right,
            _ => libm::pow(self, right),
        };
        Some(if result.is_finite() { result } else { MISSING })
    }

    fn order(self, right: Self) -> Ordering {
        missing::compare(self, right)
    }

    fn is_true(self) -> bool {
        self != 0.0 && !self.is_nan()
    }
}

enum Operand<N> {
    Number(N),
    Text(String),
}

struct Evaluator<'a, N> {
    whole: &'a str,
    rest: &'a str,
    has_in_operator: bool,
    read: &'a dyn Fn(&str) -> Option<N>,
}

fn evaluate<N: Number>(text: &str, has_in_operator: bool, read: &dyn Fn(&str) -> Option<N>) -> Result<N> {
    let mut evaluator = Evaluator { whole: text, rest: text, has_in_operator, read };
    let result = evaluator.expression(1, 0)?;
    if !evaluator.rest.trim().is_empty() {
        return Err(evaluator.error(&format!("`{}` is out of place", clipped(&unmask(evaluator.rest.trim())))));
    }
    evaluator.numeric(result)
}

impl<N: Number> Evaluator<'_, N> {
    fn expression(&mut self, least_precedence: u8, depth: usize) -> Result<Operand<N>> {
        if depth > MAX_DEPTH / 2 {
            return Err(self.error("it nests too deeply"));
        }
        let mut left = self.unary(depth)?;
        self.rest = self.rest.trim_start();
        while let Some((length, operator, precedence)) =
            self.operator(self.rest).filter(|found| found.2 >= least_precedence)
        {
            self.rest = &self.rest[length..];
            left = Operand::Number(if operator == "in" {
                self.is_listed(&left).into()
            } else {
                let right = self.expression(if operator == "**" { precedence } else { precedence + 1 }, depth + 1)?;
                self.binary(left, operator, right)?
            });
            self.rest = self.rest.trim_start();
        }
        Ok(left)
    }

    fn unary(&mut self, depth: usize) -> Result<Operand<N>> {
        self.rest = self.rest.trim_start();
        let Some((length, operator @ ("(" | "+" | "-" | "not"), _)) = self.operator(self.rest) else {
            let text = self.operand_text();
            return Ok(self.operand(&text));
        };
        self.rest = &self.rest[length..];
        let inner = self.expression(if operator == "(" { 1 } else { UNARY_PRECEDENCE }, depth + 1)?;
        Ok(match operator {
            "(" => {
                self.rest = self.rest.strip_prefix(')').ok_or_else(|| self.error("a `(` is never closed"))?;
                inner
            }
            "not" => Operand::Number((!self.numeric(inner)?.is_true()).into()),
            sign => Operand::Number(self.binary(Operand::Number(false.into()), sign, inner)?),
        })
    }

    fn binary(&self, left: Operand<N>, operator: &str, right: Operand<N>) -> Result<N> {
        let order = order(&left, &right);
        Ok(N::from(match operator {
            "eq" => order.is_eq(),
            "ne" => order.is_ne(),
            "lt" => order.is_lt(),
            "le" => order.is_le(),
            "gt" => order.is_gt(),
            "ge" => order.is_ge(),
            "and" => self.numeric(left)?.is_true() & self.numeric(right)?.is_true(),
            "or" => self.numeric(left)?.is_true() | self.numeric(right)?.is_true(),
            _ => {
                let result = self.numeric(left)?.apply(operator, self.numeric(right)?);
                return result.ok_or_else(|| self.error("it divides by zero or is too large"));
            }
        }))
    }

    /// Reads the list after `in`: `a b c`, perhaps in parentheses.
    fn is_listed(&mut self, wanted: &Operand<N>) -> bool {
        let list = match self.rest.trim_start().strip_prefix('(').and_then(|inside| inside.split_once(')')) {
            Some((list, rest)) => {
                self.rest = rest;
                list.to_owned()
            }
            None => self.operand_text(),
        };
        unmask(&list).split_whitespace().any(|item| order(wanted, &self.operand(item)).is_eq())
    }

    fn operand(&self, text: &str) -> Operand<N> {
        let text = unmask(text);
        (self.read)(text.trim()).map_or_else(|| Operand::Text(text.trim().to_owned()), Operand::Number)
    }

    /// All the text up to the next operator, which may be none.
    fn operand_text(&mut self) -> String {
        let (text, mut end) = (self.rest, 0);
        while let Some(first) = text[end..].chars().next().filter(|_| self.operator(&text[end..]).is_none()) {
            let rest = &text[end..];
            end += match first {
                '\'' | '"' => rest[1..].find(first).map_or(1, |length| length + 2),
                // The sign of an exponent is no operator.
                '0'..='9' | '.' => {
                    let digits = fast_float2::parse_partial::<f64, _>(rest).map_or(1, |(_, length)| length);
                    digits + word_length(&rest[digits..])
                }
                _ => word_length(rest).max(first.len_utf8()),
            };
        }
        self.rest = &text[end..];
        text[..end].to_owned()
    }

    /// The length, the meaning and the precedence of the operator with which the text starts.
    fn operator(&self, text: &str) -> Option<(usize, &'static str, u8)> {
        let word = &text[..word_length(text)];
        let (length, operator) = match text.as_bytes() {
            [b'*', b'*', ..] => (2, "**"),
            [b'<', b'=', ..] => (2, "le"),
            [b'>', b'=', ..] => (2, "ge"),
            [b'^' | b'~', b'=', ..] => (2, "ne"),
            [mark, ..] if word.is_empty() => {
                let meanings = ["*", "/", "+", "-", "lt", "gt", "eq", "and", "or", "not", "not", "in", "(", ")"];
                (1, meanings["*/+-<>=&|^~#()".find(char::from(*mark))?])
            }
            _ => (word.len(), MNEMONICS.into_iter().find(|mnemonic| word.eq_ignore_ascii_case(mnemonic))?),
        };
        let precedence = match operator {
            "in" if !self.has_in_operator => return None,
            "(" | ")" | "not" => 0,
            "or" => 1,
            "and" => 2,
            "+" | "-" => 4,
            "*" | "/" => 5,
            "**" => UNARY_PRECEDENCE + 1,
            _ => 3,
        };
        Some((length, operator, precedence))
    }

    fn numeric(&self, operand: Operand<N>) -> Result<N> {
        match operand {
            Operand::Number(number) => Ok(number),
            Operand::Text(text) if text.is_empty() => Err(self.error("a number is missing")),
            Operand::Text(text) => Err(self
                .error(&format!("`{}` is not {}", clipped(&text), N::NAME))
                .hint("use `%sysevalf` for fractions, and `%str` around text that holds operators")),
        }
    }

    fn error(&self, why: &str) -> Diagnostic {
        Diagnostic::invalid(format!("cannot evaluate `{}`: {why}", clipped(&unmask(self.whole.trim()))))
    }
}

/// As numbers if both are, and else as text.
fn order<N: Number>(left: &Operand<N>, right: &Operand<N>) -> Ordering {
    match (left, right) {
        (Operand::Number(left), Operand::Number(right)) => left.order(*right),
        (Operand::Text(left), Operand::Text(right)) => left.cmp(right),
        (Operand::Number(left), Operand::Text(right)) => left.to_string().cmp(right),
        (Operand::Text(left), Operand::Number(right)) => left.cmp(&right.to_string()),
    }
}

/// A masked character counts as part of a word, and so never as an operator.
fn word_length(text: &str) -> usize {
    text.find(|found: char| found.is_ascii() && !found.is_ascii_alphanumeric() && found != '_').unwrap_or(text.len())
}
