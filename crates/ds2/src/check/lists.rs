//! Lists of variables or columns: `a b x1-x9 first--last amount: _all_`.

use penstock_base::Result;

use super::places::Place;
use super::typed::Typed;
use super::{Checker, Role};
use crate::ir::{Expr, Shape, VariableId};
use crate::source::Span;
use crate::syntax::ast::{ListItem, Name};
use crate::types::Type;

const MAX_RANGE: u64 = 100_000;

impl Checker<'_> {
    /// The names that a list stands for among `known`. Names that are spelled out are given whether known or not.
    pub(super) fn expand(&self, items: &[ListItem], known: &[(String, Option<Type>)]) -> Result<Vec<Name>> {
        let position = |name: &Name| known.iter().position(|(known, _)| known.to_lowercase() == name.key());
        let mut names = Vec::new();
        for item in items {
            let mut take = |span: Span, wanted: &dyn Fn(usize, &str, Option<Type>) -> bool| {
                let chosen = known.iter().enumerate().filter(|(index, (name, of))| wanted(*index, name, *of));
                names.extend(chosen.map(|(_, (text, _))| Name { text: text.clone(), span }));
            };
            match item {
                ListItem::Name(name) | ListItem::Elements(name) => match name.key().as_str() {
                    "_all_" => take(name.span, &|_, _, _| true),
                    "_numeric_" => take(name.span, &|_, _, of| of.is_some_and(Type::is_number)),
                    "_character_" | "_char_" => take(name.span, &|_, _, of| of.is_some_and(Type::is_text)),
                    kind @ ("double" | "integer" | "bigint" | "char" | "varchar") if position(name).is_none() => {
                        take(name.span, &|_, _, of| of.is_some_and(|of| of.name() == kind));
                    }
                    _ => names.push(name.clone()),
                },
                ListItem::Prefix(prefix) => {
                    take(prefix.span, &|_, name, _| name.to_lowercase().starts_with(&prefix.key()))
                }
                ListItem::Between(first, last) => {
                    let span = first.span.to(last.span);
                    let range = position(first).zip(position(last)).filter(|(first, last)| first <= last);
                    let wrong = || {
                        self.error(
                            format!("`{}` and `{}` are not two columns, in that order", first.text, last.text),
                            span,
                        )
                    };
                    let (first, last) = range.ok_or_else(wrong)?;
                    take(span, &|index, _, _| (first..=last).contains(&index));
                }
                ListItem::Numbered(first, last) => {
                    let span = first.span.to(last.span);
                    let wrong = || {
                        self.error(format!("a range is written as in `x1-x9`, and has at most {MAX_RANGE} names"), span)
                    };
                    names.extend(
                        numbered(&first.text, &last.text)
                            .ok_or_else(wrong)?
                            .into_iter()
                            .map(|text| Name { text, span }),
                    );
                }
            }
        }
        Ok(names)
    }

    /// The globals that can be columns, in their order. Input columns that the text has not come to yet are last.
    pub(super) fn columns(&self) -> Vec<VariableId> {
        let unit = &self.units[self.unit];
        let is_column = |variable: VariableId| {
            let is_plain =
                self.program.variables[variable].shape == Shape::Scalar && self.type_of(variable).arrow().is_some();
            is_plain && matches!(self.facts[variable].role, Role::Ordinary | Role::Opaque)
        };
        let place = |(key, &variable): (&String, &VariableId)| {
            (unit.mentioned.get_index_of(key).unwrap_or(usize::MAX), variable)
        };
        let mut columns: Vec<_> = unit.globals.iter().map(place).filter(|(_, variable)| is_column(*variable)).collect();
        columns.sort_unstable();
        columns.into_iter().map(|(_, variable)| variable).collect()
    }

    /// The names in a list of variables, with a vararray or varlist as its members.
    pub(super) fn listed_names(&self, items: &[ListItem]) -> Result<Vec<Name>> {
        let entry = |variable: VariableId| {
            (
                self.program.variables[variable].name.clone(),
                Some(self.type_of(variable)).filter(|_| self.facts[variable].role != Role::Opaque),
            )
        };
        let mut names = Vec::new();
        for name in self.expand(items, &self.columns().into_iter().map(entry).collect::<Vec<_>>())? {
            match self.lookup(&name.key()).map(|variable| &self.program.variables[variable].shape) {
                Some(Shape::List(members)) => {
                    names.extend(members.iter().map(|&member| Name { text: entry(member).0, span: name.span }))
                }
                _ => names.push(name),
            }
        }
        Ok(names)
    }

    pub(super) fn listed_variables(&mut self, items: &[ListItem]) -> Result<Vec<VariableId>> {
        let mut members = Vec::new();
        for name in self.listed_names(items)? {
            members.push(self.variable(&name, None)?);
            if self.place_of(members[members.len() - 1]).is_array {
                return Err(self.error(format!("`{}` is an array, which a list cannot hold", name.text), name.span));
            }
        }
        Ok(members)
    }

    /// Makes a variable stand for others.
    pub(super) fn make_list(&mut self, list: VariableId, members: Vec<VariableId>) {
        if self.facts[list].bounds.is_empty() {
            self.facts[list].bounds = vec![(1, Some(members.len()))];
        }
        self.program.variables[list].shape = Shape::List(members);
    }

    pub(super) fn local_list(&mut self, members: Vec<VariableId>, span: Span) -> Result<Place> {
        let list = self.temporary(Type::BigInt);
        self.facts[list].role = Role::Varlist;
        self.make_list(list, members);
        self.bind_list(list, span).map(|()| self.place_of(list))
    }

    /// Gives a list the addresses of its members.
    pub(super) fn bind_list(&mut self, list: VariableId, span: Span) -> Result<()> {
        let Shape::List(members) = self.program.variables[list].shape.clone() else { return Ok(()) };
        let addresses = members.iter().map(|&member| self.address(&self.place_of(member), span));
        let arguments = [Ok(Typed::whole(Expr::Get(list)))].into_iter().chain(addresses).collect::<Result<_>>()?;
        self.perform("bind_list", arguments, span);
        Ok(())
    }
}

/// `x08-x11` gives `x08`, `x09`, `x10` and `x11`.
fn numbered(first: &str, last: &str) -> Option<Vec<String>> {
    fn split(name: &str) -> (&str, &str) {
        name.split_at(name.trim_end_matches(|letter: char| letter.is_ascii_digit()).len())
    }
    let ((stem, from), (last_stem, to)) = (split(first), split(last));
    let (width, from, to) = (from.len().min(to.len()), from.parse::<u64>().ok()?, to.parse::<u64>().ok()?);
    if !stem.eq_ignore_ascii_case(last_stem) || from.abs_diff(to) >= MAX_RANGE {
        return None;
    }
    let number = |step| if from <= to { from + step } else { from - step };
    Some((0..=from.abs_diff(to)).map(|step| format!("{stem}{:0width$}", number(step))).collect())
}
