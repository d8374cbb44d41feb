//! Expressions, by precedence climbing.

use penstock_base::Result;

use super::Parser;
use super::ast::{Call, Choice, Comparison, Expr, ExprKind, Literal, Operator};
use super::lexer::Kind;
use crate::source::Span;

/// From the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Any,
    Or,
    And,
    Compare,
    Match,
    Concatenate,
    Add,
    Multiply,
    Power,
}

#[derive(Clone, Copy)]
enum Infix {
    Or,
    And,
    Compare(Comparison),
    /// IN, LIKE and their kin.
    Match,
    Arithmetic(Operator),
}

/// Words that cannot start an operand, so that a forgotten one is reported where it is.
const RESERVED: [&str; 6] = ["then", "else", "and", "or", "when", "otherwise"];

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Result<Expr> {
        self.tighter_than(Level::Any)
    }

    fn tighter_than(&mut self, floor: Level) -> Result<Expr> {
        self.nested(|parser| {
            let mut left = parser.prefixed()?;
            let mut last = None;
            while let Some((level, infix)) = parser.infix().filter(|(level, _)| *level > floor) {
                // `a in (1) + 2` and `a in (1) in (0)` would nest without limit, and mean nothing useful.
                if last == Some(Level::Match) && level >= Level::Match {
                    break;
                }
                left = parser.continued(left, level, infix, last == Some(level))?;
                last = Some(level);
            }
            Ok(left)
        })
    }

    /// Takes an operator and its right side. With `extends`, `left` is a run of operators of the same level.
    fn continued(&mut self, left: Expr, level: Level, infix: Infix, extends: bool) -> Result<Expr> {
        if let Infix::Match = infix {
            return self.matched(left);
        }
        let (start, operator) = (left.span, self.advance());
        if self.at(":") && level == Level::Compare {
            return Err(self.unsupported("comparing by prefix, as in `=:`,", operator).hint("use `substr` or LIKE"));
        }
        // The tightest operators group from right to left.
        let right = self.tighter_than(if level == Level::Power { Level::Multiply } else { level })?;
        let mut kind = match infix {
            _ if extends => left.kind,
            Infix::Or => ExprKind::Or(vec![left]),
            Infix::And => ExprKind::And(vec![left]),
            Infix::Compare(_) => ExprKind::Compare(Box::new(left), Vec::new()),
            _ => ExprKind::Arithmetic(Box::new(left), Vec::new()),
        };
        match (&mut kind, infix) {
            (ExprKind::Or(operands) | ExprKind::And(operands), _) => operands.push(right),
            (ExprKind::Compare(_, rest), Infix::Compare(comparison)) => rest.push((comparison, right)),
            (ExprKind::Arithmetic(_, rest), Infix::Arithmetic(operator)) => rest.push((operator, right)),
            _ => unreachable!("a run has operators of one kind"),
        }
        Ok(self.spanning(start, kind))
    }

    fn infix(&self) -> Option<(Level, Infix)> {
        let compare = |comparison| (Level::Compare, Infix::Compare(comparison));
        let arithmetic = |level, operator| (level, Infix::Arithmetic(operator));
        let mut lower = [0; 8];
        let word = lower.get_mut(..self.current().len())?;
        word.copy_from_slice(self.current().as_bytes());
        word.make_ascii_lowercase();
        let before_match =
            || ["in", "like", "between", "contains"].iter().any(|word| self.peek().eq_ignore_ascii_case(word));
        Some(match &*word {
            b"or" | b"|" | b"!" => (Level::Or, Infix::Or),
            b"and" | b"&" => (Level::And, Infix::And),
            b"=" | b"eq" => compare(Comparison::Equal),
            b"^=" | b"~=" | b"!=" | b"ne" => compare(Comparison::NotEqual),
            b"<>" if self.classic.in_where => compare(Comparison::NotEqual),
            b"<" | b"lt" => compare(Comparison::Less),
            b"<=" | b"le" => compare(Comparison::LessOrEqual),
            b">" | b"gt" => compare(Comparison::Greater),
            b">=" | b"ge" => compare(Comparison::GreaterOrEqual),
            b"in" | b"like" => (Level::Match, Infix::Match),
            b"between" | b"contains" | b"is" if self.classic.in_where => (Level::Match, Infix::Match),
            b"not" | b"^" | b"~" if before_match() => (Level::Match, Infix::Match),
            b"||" | b"!!" => arithmetic(Level::Concatenate, Operator::Concatenate),
            b".." => arithmetic(Level::Concatenate, Operator::StripAndConcatenate),
            b"+" => arithmetic(Level::Add, Operator::Add),
            b"-" => arithmetic(Level::Add, Operator::Subtract),
            b"*" => arithmetic(Level::Multiply, Operator::Multiply),
            b"/" => arithmetic(Level::Multiply, Operator::Divide),
            b"**" => arithmetic(Level::Power, Operator::Power),
            b"<>" => arithmetic(Level::Power, Operator::Maximum),
            b"><" => arithmetic(Level::Power, Operator::Minimum),
            _ => return None,
        })
    }

    /// `not in (1, 4)` or `like 'a%' escape '\'`, and in a WHERE also `between 1 and 9`, `contains 'a'` or `is null`.
    fn matched(&mut self, left: Expr) -> Result<Expr> {
        let start = left.span;
        let mut negated = self.eat_any(&["not", "^", "~"]);
        let kind = if self.eat("in") {
            self.expect("(")?;
            let mut values = Vec::new();
            while values.is_empty() || !self.eat(")") {
                values.push(self.prefixed()?);
                self.eat(",");
            }
            ExprKind::In(Box::new(left), values)
        } else if self.eat("like") {
            let mut operands = vec![left, self.tighter_than(Level::Match)?];
            if self.eat("escape") {
                operands.push(self.tighter_than(Level::Match)?);
            }
            ExprKind::Like(operands)
        } else if self.eat("between") {
            let low = Box::new(self.tighter_than(Level::Match)?);
            self.expect("and")?;
            let high = self.tighter_than(Level::Match)?;
            ExprKind::Compare(low, vec![(Comparison::LessOrEqual, left), (Comparison::LessOrEqual, high)])
        } else if self.eat("contains") {
            let needle = self.tighter_than(Level::Match)?;
            self.built_in("index", vec![left, needle]).kind
        } else {
            self.expect("is")?;
            negated = self.eat("not");
            if !self.eat("null") {
                self.expect("missing")?;
            }
            self.built_in("missing", vec![left]).kind
        };
        let test = self.spanning(start, kind);
        Ok(if negated { self.spanning(start, ExprKind::Not(Box::new(test))) } else { test })
    }

    /// A call that the program implies at the token before the current one.
    pub(super) fn built_in(&self, name: &str, arguments: Vec<Expr>) -> Expr {
        let name = super::ast::Name { text: name.to_owned(), span: self.previous };
        Expr { kind: ExprKind::Call(Box::new(Call { target: None, name, arguments })), span: self.previous }
    }

    fn spanning(&self, start: Span, kind: ExprKind) -> Expr {
        Expr { kind, span: start.to(self.previous) }
    }

    /// `-x`, `not x`, or an operand.
    fn prefixed(&mut self) -> Result<Expr> {
        let start = self.token.span;
        let kind = if self.eat("-") {
            match self.tighter_than(Level::Multiply)? {
                Expr { kind: ExprKind::Literal(literal), .. } if literal.negated().is_some() => {
                    ExprKind::Literal(literal.negated().unwrap_or(literal))
                }
                operand => ExprKind::Negate(Box::new(operand)),
            }
        } else if self.eat("+") {
            return self.tighter_than(Level::Multiply);
        } else if self.eat_any(&["not", "^", "~"]) {
            ExprKind::Not(Box::new(self.tighter_than(Level::Multiply)?))
        } else if self.eat("(") {
            let inner = self.expression()?;
            self.expect(")")?;
            inner.kind
        } else {
            return self.operand();
        };
        Ok(self.spanning(start, kind))
    }

    fn operand(&mut self) -> Result<Expr> {
        let start = self.token.span;
        let kind = if let Some(literal) = self.literal()? {
            ExprKind::Literal(literal)
        } else if self.eat("[") {
            let list = self.list()?;
            self.expect("]")?;
            ExprKind::List(list)
        } else if self.at("if") || (self.at("select") && !self.is_classic()) {
            ExprKind::Choice(self.choice()?)
        } else if self.eat("_new_") {
            // An instance lives for as long as something refers to it, so its scope need not be said.
            if self.eat("[") {
                self.postfix()?;
                self.expect("]")?;
            }
            let package = self.table_name()?;
            self.expect("(")?;
            ExprKind::New(Box::new((package, self.arguments()?)))
        } else if self.at_name() && !self.at_any(&RESERVED) {
            return self.postfix();
        } else {
            return Err(self.expected("a value"));
        };
        Ok(self.spanning(start, kind))
    }

    /// `if a then 1 else 2` or `select (k) when (1) 'one' otherwise 'many' end`
    fn choice(&mut self) -> Result<Box<Choice>> {
        let mut choice = Box::new(Choice { subject: None, arms: Vec::new(), otherwise: None });
        if self.eat("select") {
            choice.subject = self.at("(").then(|| self.expression()).transpose()?;
            while choice.arms.is_empty() || self.at("when") {
                let mut values = Vec::new();
                while values.is_empty() || self.at("when") {
                    self.expect("when")?;
                    self.expect("(")?;
                    values.extend(self.separated(")", Self::expression)?);
                }
                choice.arms.push((values, self.expression()?));
            }
            choice.otherwise = self.expression_after("otherwise")?;
            self.expect("end")?;
        } else {
            while let Some(condition) = self.expression_after("if")? {
                self.expect("then")?;
                choice.arms.push((vec![condition], self.expression()?));
                self.expect("else")?;
            }
            choice.otherwise = Some(self.expression()?);
        }
        Ok(choice)
    }

    /// `x`, `w[i, j]`, `first.make`, `f(x)` or `h.find()`
    pub(super) fn postfix(&mut self) -> Result<Expr> {
        let name = self.name()?;
        let start = name.span;
        let is_array = self.is_classic() && self.classic.arrays.contains(&name.key());
        let kind = if !is_array && self.eat("(") {
            let takes_format = name.text.eq_ignore_ascii_case("put") || name.text.eq_ignore_ascii_case("input");
            let arguments = if takes_format { self.value_and_format()? } else { self.arguments()? };
            ExprKind::Call(Box::new(Call { target: None, name, arguments }))
        } else {
            ExprKind::Name(name.text)
        };
        self.suffixes(self.spanning(start, kind), is_array)
    }

    fn suffixes(&mut self, target: Expr, is_classic_array: bool) -> Result<Expr> {
        let start = target.span;
        let kind = if self.at("[") || (is_classic_array && self.at_any(&["(", "{"])) {
            let close = self.closing_bracket();
            let subscripts = if self.eat("*") {
                self.expect(close).map(|()| Vec::new())?
            } else {
                self.separated(close, Self::expression)?
            };
            ExprKind::Index(Box::new(target), subscripts)
        } else if self.at(".")
            && self.is_attached()
            && matches!(self.after(self.token).kind, Kind::Word | Kind::DoubleQuoted)
        {
            self.advance();
            let name = self.name()?;
            match self.eat("(") {
                true => ExprKind::Call(Box::new(Call { target: Some(target), name, arguments: self.arguments()? })),
                false => ExprKind::Member(Box::new(target), name),
            }
        } else {
            return Ok(target);
        };
        self.nested(|parser| parser.suffixes(parser.spanning(start, kind), false))
    }

    /// Takes an opening bracket, and gives the one that will close it.
    pub(super) fn closing_bracket(&mut self) -> &'static str {
        let close = if self.at("(") {
            ")"
        } else if self.at("{") {
            "}"
        } else {
            "]"
        };
        self.advance();
        close
    }

    /// After the opening parenthesis.
    pub(super) fn arguments(&mut self) -> Result<Vec<Expr>> {
        self.separated(")", |parser| {
            let start = parser.token.span;
            if parser.at("of") && matches!(parser.after(parser.token).kind, Kind::Word | Kind::DoubleQuoted) {
                parser.advance();
                let list = parser.list()?;
                return Ok(parser.spanning(start, ExprKind::Of(list)));
            }
            // An argument that is left out, as in `compress(s, , 'kd')`.
            if parser.at(",") {
                return Ok(Expr { kind: ExprKind::Literal(Literal::Null), span: start });
            }
            parser.expression()
        })
    }

    fn value_and_format(&mut self) -> Result<Vec<Expr>> {
        let value = self.expression()?;
        self.expect(",")?;
        while self.eat("?") {}
        let format = self.format()?;
        self.expect(")")?;
        Ok(vec![value, Expr { kind: ExprKind::Literal(Literal::Text(format.text)), span: format.span }])
    }
}
