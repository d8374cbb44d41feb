//! Constants.

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use penstock_base::Result;

use super::Parser;
use super::ast::Literal;
use super::lexer::{self, Kind};
use crate::missing::{self, MISSING};
use crate::types::{MAX_PRECISION, Type};
use crate::value::Value;

/// The longest list that `n * value` may make.
const MAX_VALUES: usize = 1 << 20;

impl Parser<'_> {
    /// `12`, `1.5e3`, `19.99n`, `'text'`, `.a`, `null`, `x'0D0A'` or `date '2031-04-09'`
    pub(super) fn literal(&mut self) -> Result<Option<Literal>> {
        Ok(Some(match self.token.kind {
            Kind::Number => self.number()?,
            Kind::SingleQuoted => self.text_literal()?,
            Kind::DoubleQuoted if self.is_classic() => self.text_literal()?,
            Kind::Symbol if self.at(".") => {
                let after = &self.rest()[1..];
                let special =
                    after.bytes().next().filter(|_| lexer::word_length(after) == 1).and_then(missing::special);
                self.take_bytes(1 + usize::from(special.is_some()));
                Literal::Double(special.unwrap_or(MISSING))
            }
            Kind::Word if self.at("null") && self.peek() != "(" && !self.is_classic() => {
                self.advance();
                Literal::Null
            }
            Kind::Word if self.at_typed_literal() => {
                let prefix = self.name()?;
                let text = self.quoted()?;
                typed(&prefix.key(), &text).ok_or_else(|| {
                    let examples =
                        "write `date '2031-04-09'`, `time '08:15:00'`, `timestamp '2031-04-09 08:15:00'` or `x'0D0A'`";
                    self.error("this constant cannot be read", prefix.span.to(self.previous)).hint(examples)
                })?
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn at_typed_literal(&self) -> bool {
        let is_prefix = self.at_any(&["n", "x", "b"]) && self.rest()[1..].starts_with('\'');
        !self.is_classic()
            && (is_prefix || (self.at_any(&["date", "time", "timestamp"]) && self.peek().starts_with('\'')))
    }

    fn number(&mut self) -> Result<Literal> {
        let text = self.current();
        let span = self.advance();
        if self.is_attached() && self.eat("n") {
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            let fits = whole.trim_start_matches('0').len() + fraction.len() <= MAX_PRECISION.into();
            let digits = format!("{whole}{fraction}").parse().ok().filter(|_| fits);
            let wrong = || self.error(format!("a decimal has at most {MAX_PRECISION} digits, and no exponent"), span);
            return Ok(Literal::Decimal { digits: digits.ok_or_else(wrong)?, scale: fraction.len() as u8 });
        }
        match (text.parse::<i64>(), Value::Text(text).to_double()) {
            (Ok(integer), _) if !self.is_classic() => Ok(Literal::Integer(integer)),
            (_, number) if number.is_nan() => Err(self.error("this number is too large", span)),
            (_, number) => Ok(Literal::Double(number)),
        }
    }

    fn text_literal(&mut self) -> Result<Literal> {
        let start = self.token.span;
        let text = self.quoted()?;
        let suffix = self.current().to_lowercase();
        if !self.is_attached() || !self.eat_any(&["d", "t", "dt", "x"]) {
            return Ok(Literal::Text(text));
        }
        let span = start.to(self.previous);
        if !self.is_classic() {
            return Err(self
                .error("DS2 has no constants of this form", span)
                .hint("write `date '2031-04-09'` or `x'0D'`"));
        }
        suffixed(&suffix, &text).ok_or_else(|| self.error("this constant cannot be read", span))
    }

    /// Nothing, one constant, or `(1, 2 3 * 0 (4 5))`.
    pub(super) fn initial_values(&mut self) -> Result<Vec<Literal>> {
        if !self.eat("(") {
            return self.signed_literal().map(Vec::from_iter);
        }
        let mut values = Vec::new();
        while !self.eat(")") {
            let repeats = if self.peek() == "*" { (self.whole_number::<usize>()?, self.advance()).0 } else { 1 };
            let group = self.nested(Self::initial_values)?;
            if group.is_empty() {
                return Err(self.expected("a constant"));
            }
            if repeats.saturating_mul(group.len()).saturating_add(values.len()) > MAX_VALUES {
                return Err(self.error(format!("a list has at most {MAX_VALUES} values"), self.previous));
            }
            values.extend(std::iter::repeat_n(group, repeats).flatten());
            self.eat(",");
        }
        Ok(values)
    }

    fn signed_literal(&mut self) -> Result<Option<Literal>> {
        if !self.eat("-") {
            self.eat("+");
            return self.literal();
        }
        self.literal()?.and_then(|literal| literal.negated()).map(Some).ok_or_else(|| self.expected("a number"))
    }
}

impl Literal {
    pub(super) fn negated(&self) -> Option<Self> {
        match *self {
            Self::Integer(value) => Some(Self::Integer(-value)),
            Self::Double(value) if !value.is_nan() => Some(Self::Double(0.0 - value)),
            Self::Decimal { digits, scale } => Some(Self::Decimal { digits: -digits, scale }),
            _ => None,
        }
    }
}

fn typed(prefix: &str, text: &str) -> Option<Literal> {
    Some(match prefix {
        "n" => Literal::Text(text.to_owned()),
        "x" => Literal::Binary(bytes(text, 16, 2)?),
        "b" => Literal::Binary(bytes(&format!("{text:0>0$}", text.len().next_multiple_of(8)), 2, 8)?),
        "date" => Literal::Temporal(Type::Date, iso_temporal(Type::Date, text)?),
        "time" => Literal::Temporal(Type::Time, iso_temporal(Type::Time, text)?),
        _ => Literal::Temporal(Type::Timestamp, iso_temporal(Type::Timestamp, text)?),
    })
}

/// A DATE, TIME or TIMESTAMP from its ISO form.
pub(crate) fn iso_temporal(of: Type, text: &str) -> Option<i64> {
    let text = text.trim();
    match of {
        Type::Date => days(text, "%Y-%m-%d"),
        Type::Time => micros(text),
        _ => NaiveDateTime::parse_from_str(&text.replace('T', " "), "%Y-%m-%d %H:%M:%S%.f")
            .ok()
            .map(|moment| moment.and_utc().timestamp_micros()),
    }
}

/// A DATA step's `'09apr2031'd`, `'8:15't`, `'09apr2031:8:15'dt` or `'0D'x`.
fn suffixed(suffix: &str, text: &str) -> Option<Literal> {
    let date = |text: &str| {
        let pattern = if text.len() <= 7 { "%d%b%y" } else { "%d%b%Y" };
        days(text, pattern).map(|days| Value::Date(days).to_double())
    };
    let time = |text: &str| micros(text).map(|micros| Value::Time(micros).to_double());
    Some(Literal::Double(match suffix {
        "d" => date(text)?,
        "t" => time(text)?,
        "dt" => text.split_once([':', ' ']).and_then(|(day, rest)| Some(date(day)? * 86_400.0 + time(rest)?))?,
        _ => return Some(Literal::Text(bytes(text, 16, 2)?.into_iter().map(char::from).collect())),
    }))
}

fn days(text: &str, pattern: &str) -> Option<i64> {
    NaiveDate::parse_from_str(text, pattern).ok().map(|date| date.to_epoch_days().into())
}

fn micros(text: &str) -> Option<i64> {
    (text.parse::<NaiveTime>().ok()? - NaiveTime::MIN).num_microseconds()
}

fn bytes(text: &str, radix: u32, digits: usize) -> Option<Vec<u8>> {
    let byte =
        |chunk: &[u8]| u8::from_str_radix(str::from_utf8(chunk).ok()?, radix).ok().filter(|_| chunk.len() == digits);
    text.as_bytes().chunks(digits).map(byte).collect()
}
