//! Conditions become jumps. With nulls a condition has three outcomes, and so three places to go.

use penstock_base::Result;

use super::Checker;
use super::typed::{Absent, Typed};
use crate::ir::{BlockId, Call, Exit, Expr, Inline, Statement, Unary};
use crate::missing::MISSING;
use crate::source::Span;
use crate::syntax::ast::{self, Comparison, ExprKind};
use crate::types::{Form, Type};

#[derive(Clone, Copy)]
pub struct Outcomes {
    pub yes: BlockId,
    pub no: BlockId,
    pub unknown: BlockId,
}

impl Outcomes {
    /// As IF has it: what is not true is false.
    pub fn plain(yes: BlockId, no: BlockId) -> Self {
        Self { yes, no, unknown: no }
    }

    fn negated(self) -> Self {
        Self { yes: self.no, no: self.yes, ..self }
    }
}

/// A comparison, which holds if none of `nulls` does and `test` does.
struct Tests {
    nulls: Vec<Expr>,
    test: Expr,
}

impl Checker<'_> {
    /// Goes on if the condition is true, and else to `no`.
    pub(super) fn require(&mut self, condition: &ast::Expr, no: BlockId) -> Result<()> {
        let yes = self.new_block();
        let outcome = self.condition(condition, Outcomes::plain(yes, no));
        self.body.current = yes;
        outcome
    }

    /// Ends the current block. The caller says where to go on.
    pub(super) fn condition(&mut self, condition: &ast::Expr, to: Outcomes) -> Result<()> {
        let span = condition.span;
        match &condition.kind {
            ExprKind::Not(inner) => self.condition(inner, to.negated()),
            ExprKind::And(all) => self.all(all.len(), to, |checker, index, to| checker.condition(&all[index], to)),
            ExprKind::Or(any) => {
                self.all(any.len(), to.negated(), |checker, index, to| checker.condition(&any[index], to.negated()))
            }
            ExprKind::Compare(first, rest) => {
                let written: Vec<_> = [&**first].into_iter().chain(rest.iter().map(|(_, operand)| operand)).collect();
                let mut operands = self.operands(&written)?;
                for middle in &mut operands[1..rest.len()] {
                    *middle = self.share(middle.clone());
                }
                self.all(rest.len(), to, |checker, index, to| {
                    checker.compare(operands[index].clone(), rest[index].0, operands[index + 1].clone(), to, span)
                })
            }
            ExprKind::In(subject, values) => {
                let subject = self.expression(subject)?;
                let subject = if values.iter().any(|value| self.has_effects(value)) {
                    self.hold(subject)
                } else {
                    self.share(subject)
                };
                self.equals_any(Some(&subject), values, to)
            }
            _ => {
                let value = self.expression(condition)?;
                self.truth(value, to, span)
            }
        }
    }

    /// Whether the subject equals one of the values, or without one, whether one of them is true.
    pub(super) fn equals_any(&mut self, subject: Option<&Typed>, values: &[ast::Expr], to: Outcomes) -> Result<()> {
        self.all(values.len(), to.negated(), |checker, index, to| match subject {
            Some(subject) => {
                let value = checker.expression(&values[index])?;
                checker.compare(subject.clone(), Comparison::Equal, value, to.negated(), values[index].span)
            }
            None => checker.condition(&values[index], to.negated()),
        })
    }

    /// AND, from left to right. An unknown part settles nothing, since a later one may be false.
    fn all(
        &mut self,
        count: usize,
        to: Outcomes,
        mut part: impl FnMut(&mut Self, usize, Outcomes) -> Result<()>,
    ) -> Result<()> {
        if count == 1 {
            return part(self, 0, to);
        }
        let doubt = (to.unknown != to.yes && to.unknown != to.no).then(|| self.temporary(Type::BigInt));
        doubt.into_iter().for_each(|doubt| self.push(Statement::Assign(doubt, Expr::Whole(0))));
        for index in 0..count {
            let next = self.new_block();
            let unknown = match doubt {
                Some(_) => self.new_block(),
                None if to.unknown == to.no => to.no,
                None => next,
            };
            part(self, index, Outcomes { yes: next, no: to.no, unknown })?;
            if let Some(doubt) = doubt {
                self.body.current = unknown;
                self.push(Statement::Assign(doubt, Expr::Whole(1)));
                self.flow_into(next);
            }
            self.body.current = next;
        }
        self.end(
            doubt.map_or(Exit::Jump(to.yes), |doubt| Exit::Branch(Expr::Get(doubt), [to.unknown, to.yes])),
            to.yes,
        );
        Ok(())
    }

    /// A number is true unless it is 0 or absent.
    fn truth(&mut self, value: Typed, to: Outcomes, span: Span) -> Result<()> {
        let mut value = if value.of.is_integer() { value } else { self.convert(value, Type::Double, span)? };
        if value.absent != Absent::Never {
            value = self.share(value);
            self.jump_if(
                value.expr.clone().unary(Unary::IsAbsent),
                if value.absent == Absent::Null { to.unknown } else { to.no },
            );
        }
        let test =
            if value.of.is_integer() { value.expr } else { value.expr.compare(Comparison::NotEqual, Expr::float(0.0)) };
        self.end(Exit::Branch(test, [to.yes, to.no]), to.yes);
        Ok(())
    }

    pub(super) fn compare(
        &mut self,
        left: Typed,
        comparison: Comparison,
        right: Typed,
        to: Outcomes,
        span: Span,
    ) -> Result<()> {
        // `x ne .` is the one test turned round, so that its sides stay plain enough for a tree.
        let (comparison, to) =
            if comparison == Comparison::NotEqual { (Comparison::Equal, to.negated()) } else { (comparison, to) };
        let Tests { nulls, test } = self.tests(left, comparison, right, span)?;
        nulls.into_iter().for_each(|null| self.jump_if(null, to.unknown));
        self.end(Exit::Branch(test, [to.yes, to.no]), to.yes);
        Ok(())
    }

    /// A condition as 1, 0 or null.
    pub(super) fn truth_value(&mut self, condition: &ast::Expr) -> Result<Typed> {
        let mut single = None;
        if let ExprKind::Compare(first, rest) = &condition.kind
            && let [(comparison, second)] = &rest[..]
        {
            let [left, right] = <[Typed; 2]>::try_from(self.operands(&[first, second])?).expect("there are two");
            if left.absent != Absent::Null && right.absent != Absent::Null {
                return Ok(Typed::new(
                    self.tests(left, *comparison, right, condition.span)?.test,
                    Type::Int,
                    Absent::Never,
                ));
            }
            single = Some((left, *comparison, right));
        }
        let result = self.temporary(Type::Int);
        let [yes, no, unknown, after] = [(); 4].map(|()| self.new_block());
        match single {
            Some((left, comparison, right)) => {
                self.compare(left, comparison, right, Outcomes { yes, no, unknown }, condition.span)?
            }
            None => self.condition(condition, Outcomes { yes, no, unknown })?,
        }
        for (block, value) in [(yes, 1), (no, 0), (unknown, i64::MIN)] {
            self.body.current = block;
            self.push(Statement::Assign(result, Expr::Whole(value)));
            self.flow_into(after);
        }
        Ok(Typed::new(Expr::Get(result), Type::Int, Absent::Null))
    }

    fn tests(&mut self, left: Typed, comparison: Comparison, right: Typed, span: Span) -> Result<Tests> {
        if left.expr.is_constant() && !right.expr.is_constant() {
            return self.tests(right, comparison.mirrored(), left, span);
        }
        if let (Type::Package(_), _) | (_, Type::Package(_)) = (left.of, right.of) {
            return Err(self
                .error("package instances cannot be compared", span)
                .hint("`null(p)` says whether there is one"));
        }
        let is_exact = |of: Type| of.is_integer() || of.is_decimal();
        let common = match (left.of, right.of) {
            (one, other) if one.is_integer() && other.is_integer() => Some(Type::BigInt),
            (one, other) if is_exact(one) && is_exact(other) => None,
            (one, other) if one.is_text() && other.is_text() => Some(Type::TEXT),
            (one, other) if one.is_binary() || other.is_binary() => Some(Type::Varbinary(1)),
            (one, other) if one.is_temporal() && (other == one || other.is_text()) => Some(one),
            (one, other) if one.is_text() && other.is_temporal() => Some(other),
            (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) => Some(Type::Timestamp),
            _ => Some(Type::Double),
        };
        let mut nulls = Vec::new();
        let mut side = |mut side: Typed| {
            if let Some(common) = common {
                side = self.convert(side, common, span)?;
            }
            if side.absent == Absent::Null {
                side = Typed { absent: Absent::Never, ..self.share(side) };
                nulls.push(side.expr.clone().unary(Unary::IsAbsent));
            }
            Result::<Typed>::Ok(side)
        };
        let (left, right) = (side(left)?, side(right)?);
        let (name, inline) = match common.map_or(Form::Wide, Type::form) {
            Form::Whole => return Ok(Tests { nulls, test: left.expr.compare(comparison, right.expr) }),
            Form::Float if right.absent == Absent::Never => {
                return Ok(Tests { nulls, test: left.expr.compare(comparison, right.expr) });
            }
            Form::Float if right.expr == Expr::float(MISSING) && comparison == Comparison::Equal => {
                return Ok(Tests { nulls, test: left.expr.unary(Unary::IsPlainMissing) });
            }
            Form::Float => ("compare_doubles", Some(Inline::Compare(comparison))),
            Form::Wide => ("compare_decimals", None),
            Form::Bytes => (if left.of.is_text() { "compare_text" } else { "compare_binary" }, None),
        };
        let call = Call { inline, ..self.helper(name, vec![left, right, Typed::number(comparison as u8)], span) };
        Ok(Tests { nulls, test: call.into() })
    }
}
