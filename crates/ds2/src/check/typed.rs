//! Values with their types, and conversion between those.

use penstock_base::Result;

use super::Checker;
use crate::ir::{Call, Expr, Inline, Unary};
use crate::native::Slot;
use crate::runtime::convert::convert_value;
use crate::source::Span;
use crate::syntax::ast::Literal;
use crate::types::{Form, MAX_PRECISION, Type};
use crate::value::Value;

#[derive(Clone, Debug)]
pub struct Typed {
    pub expr: Expr,
    pub of: Type,
    pub absent: Absent,
}

/// What it means when there is no value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Absent {
    Never,
    /// It is lower than any value, or for text the same as blanks.
    Missing,
    /// Comparing it gives neither true nor false.
    #[default]
    Null,
}

impl Absent {
    pub fn of(of: Type, ansi: bool) -> Self {
        if matches!(of, Type::Double | Type::Char(_)) && !ansi { Self::Missing } else { Self::Null }
    }
}

impl Typed {
    pub fn new(expr: impl Into<Expr>, of: Type, absent: Absent) -> Self {
        Self { expr: expr.into(), of, absent }
    }

    /// An integer that is never null, or an address.
    pub fn whole(expr: Expr) -> Self {
        Self::new(expr, Type::BigInt, Absent::Never)
    }

    pub fn number(number: impl TryInto<i64>) -> Self {
        Self::whole(Expr::Whole(number.try_into().unwrap_or(i64::MAX)))
    }

    pub fn text(text: &str) -> Self {
        Self::new(Expr::text(text), Type::Char(text.chars().count() as u32), Absent::Never)
    }

    /// An argument that stands for a type.
    pub fn target(of: Type) -> Self {
        Self::new(Expr::Whole(0), of, Absent::Never)
    }

    /// Whether it is the constant `null`, which fits any type.
    pub fn is_null(&self) -> bool {
        self.absent == Absent::Null && self.expr == Expr::absent(self.of.form())
    }

    /// Whether it comes from a column that might as well have been a DOUBLE, and must behave the same.
    pub fn is_guessed_integer(&self) -> bool {
        self.of.is_integer() && self.absent == Absent::Missing
    }

    pub fn constant(&self) -> Option<Value<'_>> {
        let slot = match &self.expr {
            _ if self.is_null() => return Some(Value::Null),
            Expr::Bytes(Some(bytes)) if self.of.is_binary() => return Some(Value::Binary(bytes)),
            Expr::Bytes(_) => return Some(self.expr.as_text().map_or(Value::Null, Value::Text)),
            Expr::Float(bits) => Slot([*bits, 0]),
            Expr::Whole(whole) => Slot::of_whole(Some(*whole)),
            Expr::Wide(digits) => Slot::of_wide(Some(*digits)),
            _ => return None,
        };
        // SAFETY: it is a number of this type's form.
        Some(unsafe { slot.value(self.of) })
    }
}

/// What it costs to pass one type for another, if that can be done. Losing digits costs more than any widening.
pub fn conversion_cost(from: Type, to: Type) -> Option<u64> {
    const LOSSY: u64 = 1 << 20;
    Some(match (from, to) {
        _ if from == to => 0,
        (Type::Package(_), _) | (_, Type::Package(_)) => return None,
        _ if from.form() == Form::Bytes && to.form() == Form::Bytes => {
            if from.is_text() == to.is_text() {
                0
            } else {
                4 * LOSSY
            }
        }
        _ if to.is_text() => 4 * LOSSY,
        _ if from.is_binary() || to.is_binary() => return None,
        _ if from.is_text() => 2 * LOSSY + u64::from(to != Type::Double),
        _ if from.is_temporal() || to.is_temporal() => LOSSY + u64::from(to != Type::Double),
        _ if from.is_integer() && to.is_integer() => {
            if to.largest() > from.largest() {
                1
            } else {
                4
            }
        }
        _ if to.is_decimal() && !from.is_float() => {
            if from.is_decimal() {
                0
            } else {
                2
            }
        }
        (_, Type::Double) => 3,
        _ => LOSSY,
    })
}

impl Checker<'_> {
    pub(super) fn literal(&self, literal: &Literal) -> Typed {
        let (expr, of) = match literal {
            Literal::Null => return Typed::new(Expr::absent(Form::Float), Type::Double, Absent::Null),
            Literal::Double(value) if value.is_nan() && self.options().ansi => return self.literal(&Literal::Null),
            Literal::Double(value) if value.is_nan() => {
                return Typed::new(Expr::float(*value), Type::Double, Absent::Missing);
            }
            Literal::Text(text) => return Typed::text(text),
            Literal::Double(value) => (Expr::float(*value), Type::Double),
            Literal::Integer(value) => {
                (Expr::Whole(*value), if i32::try_from(*value).is_ok() { Type::Int } else { Type::BigInt })
            }
            Literal::Decimal { digits, scale } => {
                (Expr::Wide(*digits), Type::Decimal { precision: MAX_PRECISION, scale: *scale })
            }
            Literal::Binary(bytes) => (Expr::Bytes(Some(bytes[..].into())), Type::Binary(bytes.len() as u32)),
            Literal::Temporal(of, value) => (Expr::Whole(*value), *of),
        };
        Typed::new(expr, of, Absent::Never)
    }

    /// How a DOUBLE that has been worked out may be absent.
    pub(super) fn absent_double(&self) -> Absent {
        Absent::of(Type::Double, self.options().ansi)
    }

    /// Text keeps its own length: only a variable cuts or pads it.
    pub(super) fn convert(&mut self, value: Typed, to: Type, span: Span) -> Result<Typed> {
        let from = value.of;
        if value.is_null() {
            return Ok(Typed::new(Expr::absent(to.form()), to, Absent::Null));
        }
        if conversion_cost(from, to).is_none() {
            return Err(self.error(format!("{} cannot be used as {}", self.described(from), self.described(to)), span));
        }
        if from.form() == Form::Bytes && to.form() == Form::Bytes && from.is_text() == to.is_text() {
            return Ok(value);
        }
        if self.options().classic && from.is_number() && to.is_text() {
            return self.library_call("put", vec![value, Typed::text("best12.")], span);
        }
        if value.is_guessed_integer() && to.is_text() {
            return Ok(Typed::new(self.helper("integer_or_missing", vec![value], span), Type::TEXT, Absent::Never));
        }
        let absent = match value.absent {
            Absent::Never if from.is_text() && to.form() != Form::Bytes => Absent::of(to, self.options().ansi),
            absent => absent,
        };
        let of = if to.form() == Form::Bytes { to.unlimited() } else { to };
        // Integer arithmetic is done in 64 bits, so only what comes from a variable is known to fit its own type.
        let is_stored = matches!(value.expr, Expr::Get(_) | Expr::Load(..) | Expr::Feed(..) | Expr::Binary(..));
        let expr = if let Some(constant) = value.constant() {
            let mut buffer = String::new();
            let slot = convert_value(constant, to, &mut buffer).map_err(|error| self.error(&error.message, span))?;
            match to.form() {
                Form::Float => Expr::Float(slot.0[0]),
                Form::Whole => Expr::Whole(slot.0[0] as i64),
                Form::Wide => Expr::Wide(slot.wide().unwrap_or(i128::MIN)),
                // SAFETY: it points into the constant or the buffer.
                Form::Bytes => Expr::Bytes(unsafe { slot.bytes() }.map(Into::into)),
            }
        } else if from.is_integer() && to == Type::Double {
            value.expr.unary(Unary::ToFloat { nullable: absent != Absent::Never })
        } else if (from == to && !to.is_integer())
            || (from.is_float() && to == Type::Double)
            || (from.is_integer() && (to == Type::BigInt || (is_stored && to.largest() >= from.largest())))
        {
            value.expr
        } else {
            let inline = to.largest().filter(|_| from.is_float() || from.is_integer()).map(Inline::Fit);
            let mut call =
                Call { result: to.form(), inline, ..self.helper("convert", vec![value, Typed::target(to)], span) };
            if (to == Type::Double && !matches!(from, Type::Date | Type::Timestamp)) || to.form() == Form::Bytes {
                (call.can_fail, call.origin) = (false, None);
            }
            call.into()
        };
        Ok(Typed { expr, of, absent })
    }

    pub(super) fn described(&self, of: Type) -> String {
        match of {
            Type::Package(package) => format!("an instance of `{}`", self.program.packages[package as usize]),
            Type::Int => "an integer".to_owned(),
            other => format!("a {other}"),
        }
    }
}
