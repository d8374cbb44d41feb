//! The operators that make a value from two.

use penstock_base::{Diagnostic, Result};

use super::Checker;
use super::typed::{Absent, Typed};
use crate::ir::{Binary, Call, Expr, Inline, Unary};
use crate::source::Span;
use crate::syntax::ast::{self, Operator};
use crate::types::{Form, MAX_PRECISION, Type};

/// The digits after the point that a decimal quotient has at least, and a product at most unless a side has more.
const QUOTIENT_SCALE: u8 = 16;

impl Checker<'_> {
    pub(super) fn chain(&mut self, first: &ast::Expr, rest: &[(Operator, ast::Expr)]) -> Result<Typed> {
        let written: Vec<_> = [first].into_iter().chain(rest.iter().map(|(_, operand)| operand)).collect();
        let mut operands = self.operands(&written)?.into_iter();
        let mut parts = Vec::from_iter(operands.next());
        for ((operator, written), mut right) in rest.iter().zip(operands) {
            let span = first.span.to(written.span);
            if *operator != Operator::Concatenate {
                let left = self.concatenate(std::mem::take(&mut parts), span)?;
                right = match operator {
                    Operator::StripAndConcatenate => {
                        let pair = vec![self.stripped(left, span)?, self.stripped(right, span)?];
                        self.concatenate(pair, span)?
                    }
                    _ => self.arithmetic(left, *operator, right, span)?,
                };
                right = self.shallow(right);
            }
            parts.push(right);
        }
        self.concatenate(parts, first.span.to(written[rest.len()].span))
    }

    pub(super) fn stripped(&mut self, value: Typed, span: Span) -> Result<Typed> {
        let text = self.convert(value, Type::TEXT, span)?;
        Ok(Typed::new(self.helper("strip_blanks", vec![text], span), Type::TEXT, Absent::Never))
    }

    /// A single part stays as it is.
    pub(super) fn concatenate(&mut self, mut parts: Vec<Typed>, span: Span) -> Result<Typed> {
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let parts = parts.into_iter().map(|part| self.convert(part, Type::TEXT, span)).collect::<Result<Vec<_>>>()?;
        let fixed =
            |total: u32, part: &Typed| if let Type::Char(length) = part.of { total.checked_add(length) } else { None };
        let of =
            parts.iter().try_fold(0, fixed).filter(|&length| length <= i16::MAX as u32).map_or(Type::TEXT, Type::Char);
        Ok(if self.options().ansi && parts.iter().any(|part| part.absent == Absent::Null) {
            Typed::new(
                Call { result: Form::Bytes, ..self.helper("concatenate_strictly", parts, span) },
                of,
                Absent::Null,
            )
        } else {
            Typed::new(self.helper("concatenate", parts, span), of, Absent::Never)
        })
    }

    pub(super) fn arithmetic(&mut self, left: Typed, operator: Operator, right: Typed, span: Span) -> Result<Typed> {
        let is_exact = |side: &Typed| side.of.is_integer() || side.of.is_decimal();
        if operator == Operator::Maximum && matches!(right.expr, Expr::Whole(0) | Expr::Bytes(_)) {
            let warning = Diagnostic::warning("`<>` gives the larger of its sides; it does not mean \"not equal\"");
            self.remark(warning.hint("write `^=` or `ne` to compare"), span);
        }
        match operator {
            Operator::Divide | Operator::Power if left.of.is_integer() && right.of.is_integer() => {}
            _ if left.of.is_integer() && right.of.is_integer() => {
                return Ok(self.on_integers(left, operator, right, span));
            }
            Operator::Power | Operator::Maximum | Operator::Minimum => {}
            _ if is_exact(&left) && is_exact(&right) => return Ok(self.on_decimals(left, operator, right, span)),
            _ => {}
        }
        let (left, right) = (self.convert(left, Type::Double, span)?, self.convert(right, Type::Double, span)?);
        let sides = [left.absent, right.absent];
        let absent = if sides.contains(&Absent::Null) && !sides.contains(&Absent::Missing) {
            Absent::Null
        } else {
            self.absent_double()
        };
        let (name, inline) = match operator {
            Operator::Divide if self.options().ignore_division_by_zero => ("divide_quietly", Some(Inline::Divide)),
            Operator::Divide => ("divide", Some(Inline::Divide)),
            Operator::Power => ("power", None),
            Operator::Maximum => ("larger_double", Some(Inline::Maximum)),
            Operator::Minimum => ("smaller_double", Some(Inline::Minimum)),
            _ => return Ok(Typed::new(float_operation(left.expr, operator, right.expr), Type::Double, absent)),
        };
        Ok(Typed::new(Call { inline, ..self.helper(name, vec![left, right], span) }, Type::Double, absent))
    }

    fn on_integers(&mut self, left: Typed, operator: Operator, right: Typed, span: Span) -> Typed {
        let of = if left.of == Type::BigInt || right.of == Type::BigInt { Type::BigInt } else { Type::Int };
        let (name, binary, fold): (_, _, fn(i64, i64) -> Option<i64>) = match operator {
            Operator::Add => ("add_integers", Some(Binary::Add), i64::checked_add),
            Operator::Subtract => ("subtract_integers", Some(Binary::Subtract), i64::checked_sub),
            Operator::Multiply => ("multiply_integers", Some(Binary::Multiply), i64::checked_mul),
            Operator::Maximum => ("larger_integer", None, |left, right| Some(left.max(right))),
            _ => ("smaller_integer", None, |left, right| Some(left.min(right))),
        };
        let absent = left.absent.max(right.absent);
        if let (Expr::Whole(left), Expr::Whole(right), Absent::Never) = (&left.expr, &right.expr, absent)
            && let Some(result) = fold(*left, *right).filter(|&result| result != i64::MIN)
        {
            return Typed::new(Expr::Whole(result), of, absent);
        }
        Typed::new(Call { inline: binary.map(Inline::Whole), ..self.helper(name, vec![left, right], span) }, of, absent)
    }

    fn on_decimals(&mut self, left: Typed, operator: Operator, right: Typed, span: Span) -> Typed {
        let (one, other) = (scale(left.of), scale(right.of));
        let (name, scale) = match operator {
            Operator::Add => ("add_decimals", one.max(other)),
            Operator::Subtract => ("subtract_decimals", one.max(other)),
            Operator::Multiply => ("multiply_decimals", (one + other).min(QUOTIENT_SCALE.max(one).max(other))),
            _ if self.options().ignore_division_by_zero => {
                ("divide_decimals_quietly", QUOTIENT_SCALE.max(one).max(other))
            }
            _ => ("divide_decimals", QUOTIENT_SCALE.max(one).max(other)),
        };
        let absent = left.absent.max(right.absent).max(if operator == Operator::Divide {
            Absent::Missing
        } else {
            Absent::Never
        });
        Typed { absent, ..self.decimal_call(name, left, right, scale, span) }
    }

    fn decimal_call(&mut self, name: &str, left: Typed, right: Typed, scale: u8, span: Span) -> Typed {
        let of = Type::Decimal { precision: MAX_PRECISION, scale };
        Typed::new(
            Call { result: Form::Wide, ..self.helper(name, vec![left, right, Typed::target(of)], span) },
            of,
            Absent::Null,
        )
    }

    /// Adding, where an absent side adds nothing.
    pub(super) fn sum(&mut self, total: Typed, amount: Typed, span: Span) -> Result<Typed> {
        let is_exact = |side: &Typed| side.of.is_integer() || side.of.is_decimal();
        if total.of.is_integer() && amount.of.is_integer() {
            let call = Call {
                inline: Some(Inline::Whole(Binary::Add)),
                ..self.helper("sum_integers", vec![total, amount], span)
            };
            return Ok(Typed::new(call, Type::BigInt, Absent::Null));
        }
        if is_exact(&total) && is_exact(&amount) {
            let scale = scale(total.of).max(scale(amount.of));
            return Ok(self.decimal_call("sum_decimals", total, amount, scale, span));
        }
        let pair = vec![self.convert(total, Type::Double, span)?, self.convert(amount, Type::Double, span)?];
        Ok(Typed::new(
            Call { inline: Some(Inline::Sum), ..self.helper("sum_doubles", pair, span) },
            Type::Double,
            self.absent_double(),
        ))
    }
}

fn scale(of: Type) -> u8 {
    if let Type::Decimal { scale, .. } = of { scale } else { 0 }
}

/// An infinity survives adding and multiplying, so one test for it at the top of such a tree is enough. Adding a
/// modest constant cannot make one.
fn float_operation(left: Expr, operator: Operator, right: Expr) -> Expr {
    let bare = |side: Expr| if let Expr::Unary(Unary::Finite, inner) = side { (*inner, true) } else { (side, false) };
    let ((left, left_may_overflow), (right, right_may_overflow)) = (bare(left), bare(right));
    let is_modest = |side: &Expr| side.as_number().is_some_and(|number| number.abs() < 1e290);
    let is_safe = operator != Operator::Multiply
        && (is_modest(&left) || is_modest(&right))
        && !left_may_overflow
        && !right_may_overflow;
    let result = match (operator, right.as_number()) {
        (Operator::Multiply, _) => left.binary(Binary::Multiply, right),
        (Operator::Subtract, Some(number)) => left.binary(Binary::Add, Expr::float(-number)),
        (Operator::Subtract, None) => left.binary(Binary::Subtract, right),
        _ => left.binary(Binary::Add, right),
    };
    if is_safe { result } else { result.unary(Unary::Finite) }
}
