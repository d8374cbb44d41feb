//! DO loops.

use penstock_base::Result;

use super::Checker;
use super::body::Enclosing;
use super::conditions::Outcomes;
use super::places::Place;
use super::typed::{Absent, Typed};
use crate::ir::{BlockId, Exit, Expr, Statement, Unary};
use crate::source::Span;
use crate::syntax::ast::{self, Clause, Comparison, ExprKind, Literal, Loop, Name, Operator};
use crate::types::Type;

impl Checker<'_> {
    /// The clauses share one body, after which a variable says whose turn it was.
    pub(super) fn looped(&mut self, looped: &Loop, span: Span) -> Result<()> {
        let [body, next_turn, after] = [(); 3].map(|()| self.new_block());
        let turn = self.temporary(Type::BigInt);
        let mut hidden = None;
        if let Some((Some(of), ast::Expr { kind: ExprKind::Name(text), span })) = &looped.index {
            let name = Name { text: text.clone(), span: *span };
            hidden = Some((name.key(), self.body.locals.remove(&name.key())));
            self.add_local(&name, *of)?;
        }
        let mut steps = Vec::new();
        for (number, clause) in looped.clauses.iter().enumerate() {
            self.push(Statement::Assign(turn, Expr::Whole(number as i64)));
            let outcome = self.clause(looped.index.as_ref().map(|(_, index)| index), clause, body, span);
            steps.extend(self.attempt(outcome));
        }
        self.end(Exit::Jump(after), body);
        self.push(Statement::Poll);
        self.body.enclosing.push(Enclosing { label: None, after, next_turn: Some(next_turn) });
        self.statements(&looped.body);
        self.body.enclosing.pop();
        self.flow_into(next_turn);
        let last = steps.pop().unwrap_or(after);
        for (number, step) in steps.into_iter().enumerate() {
            self.jump_if(Expr::Get(turn).compare(Comparison::Equal, Expr::Whole(number as i64)), step);
        }
        self.end(Exit::Jump(last), after);
        if let Some((key, outer)) = hidden {
            self.body.locals.remove(&key);
            self.body.locals.extend(outer.map(|outer| (key, outer)));
        }
        Ok(())
    }

    /// Writes a clause's start, test and step, goes on after it, and gives the block to which its turns return.
    fn clause(&mut self, index: Option<&ast::Expr>, clause: &Clause, body: BlockId, span: Span) -> Result<BlockId> {
        let [test, step, done] = [(); 3].map(|()| self.new_block());
        let mut value = |written: &Option<ast::Expr>| {
            written.as_ref().map(|written| self.expression(written).map(|value| self.hold(value))).transpose()
        };
        let (from, to, mut by) = (value(&clause.from)?, value(&clause.to)?, value(&clause.by)?);
        let index = index.zip(from.as_ref()).map(|(index, from)| self.scalar(index, Some(from.of))).transpose()?;
        if let Some((index, from)) = index.as_ref().zip(from) {
            self.assign(index, from, span)?;
        }
        by = by.or_else(|| to.as_ref().map(|_| self.literal(&Literal::Integer(1))));
        self.flow_into(test);
        if let (Some(index), Some(to), Some(by)) = (&index, to, &by) {
            self.within_limit(index, to, by, done, span)?;
        }
        if let Some(condition) = &clause.while_true {
            self.require(condition, done)?;
        }
        self.end(Exit::Jump(body), step);
        if let Some(condition) = &clause.until_true {
            let next = self.new_block();
            self.condition(condition, Outcomes::plain(done, next))?;
            self.body.current = next;
        }
        let is_single_value = index.is_some() && by.is_none();
        if let Some((index, by)) = index.zip(by) {
            let next = self.arithmetic(self.read(&index), Operator::Add, by, span)?;
            self.assign(&index, next, span)?;
        }
        self.end(Exit::Jump(if is_single_value { done } else { test }), done);
        Ok(step)
    }

    /// A loop whose index or limit is absent has no more turns.
    fn within_limit(&mut self, index: &Place, limit: Typed, step: &Typed, done: BlockId, span: Span) -> Result<()> {
        let index = self.read(index);
        let mut present = |value: Typed| {
            if value.absent != Absent::Never {
                self.jump_if(value.expr.clone().unary(Unary::IsAbsent), done);
            }
            Typed { absent: if value.of.is_text() { value.absent } else { Absent::Never }, ..value }
        };
        let (index, limit) = (present(index), present(limit));
        let [upwards, downwards, within] = [(); 3].map(|()| self.new_block());
        match step.constant().map(|step| step.to_double() < 0.0) {
            Some(is_negative) => self.flow_into(if is_negative { downwards } else { upwards }),
            None => self.compare(
                step.clone(),
                Comparison::Less,
                Typed::number(0),
                Outcomes::plain(downwards, upwards),
                span,
            )?,
        }
        for (block, comparison) in [(upwards, Comparison::LessOrEqual), (downwards, Comparison::GreaterOrEqual)] {
            self.body.current = block;
            self.compare(index.clone(), comparison, limit.clone(), Outcomes::plain(within, done), span)?;
        }
        self.body.current = within;
        Ok(())
    }
}
