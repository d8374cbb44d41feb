//! Reads macro statements.

use std::rc::Rc;

use penstock_base::Result;

use super::scan::{Scanner, Within, name_length};
use super::tree::{Kind, Macro, Node, Nodes, Parameter, Repetition};
use crate::source::Span;

pub const STATEMENTS: [&str; 11] =
    ["let", "put", "global", "local", "symdel", "include", "macro", "if", "do", "goto", "return"];

const REFUSED: [&str; 12] = [
    "abort",
    "copy",
    "display",
    "input",
    "syscall",
    "sysexec",
    "syslput",
    "sysmacdelete",
    "sysmstoreclear",
    "sysrput",
    "window",
    "list",
];

impl Scanner<'_> {
    /// The rest of the statement whose first word, at `start`, has been read. `None` if the word begins none.
    pub fn statement(&mut self, word: &str, start: usize) -> Result<Option<Kind>> {
        Ok(Some(match word {
            "let" => Kind::Let { name: self.assigned_name(start)?, value: self.rest_of_statement(start)? },
            "put" => Kind::Put(self.ended_by(Within::Put, ";", start)?),
            "global" => Kind::Global(self.rest_of_statement(start)?),
            "local" => Kind::Local(self.rest_of_statement(start)?),
            "symdel" => Kind::Delete(self.rest_of_statement(start)?),
            "include" | "inc" => Kind::Include(self.rest_of_statement(start)?),
            "goto" => Kind::Goto(self.rest_of_statement(start)?),
            "return" => self.expect(";", start).map(|()| Kind::Return)?,
            "macro" => self.definition(start)?,
            "if" => self.conditional(start)?,
            "do" => self.repetition(start)?,
            _ if REFUSED.contains(&word) => self.rest_of_statement(start).map(|_| Kind::Refused(word.to_owned()))?,
            _ => return Ok(None),
        }))
    }

    /// `%macro name(a, b=1) / des='text'; ... %mend name;`
    fn definition(&mut self, start: usize) -> Result<Kind> {
        let name = self.name("the macro's name")?;
        let parameters = if self.eat("(") { Some(self.parameters(start)?) } else { None };
        let mut has_in_operator = false;
        if self.eat("/") {
            while !self.is_at(";") {
                match self.name("an option or `;`")?.as_str() {
                    "minoperator" => has_in_operator = true,
                    "nominoperator" | "source" | "secure" | "nosecure" => {}
                    "des" if self.eat("=") && (self.is_at("'") || self.is_at("\"")) => {
                        let rest = self.rest();
                        self.at += rest[1..].find(&rest[..1]).map_or(rest.len(), |end| end + 2);
                    }
                    option => {
                        let message = format!("the option `{option}` of `%macro` is not supported");
                        return Err(self.error(message, start, self.at - start));
                    }
                }
            }
        }
        self.expect(";", start)?;
        let body = self.ended_by(Within::Body, "%mend", start)?;
        self.rest_of_statement(start)?;
        Ok(Kind::Define(Rc::new(Macro { name, parameters, has_in_operator, body })))
    }

    fn parameters(&mut self, start: usize) -> Result<Vec<Parameter>> {
        let mut parameters = Vec::new();
        while !self.eat(")") {
            if !parameters.is_empty() {
                self.expect(",", start)?;
            }
            let name = self.name("a parameter's name")?;
            let default = if self.eat("=") { Some(self.nodes(Within::Default)?) } else { None };
            parameters.push(Parameter { name, default });
        }
        Ok(parameters)
    }

    /// `%if a %then b; %else %if c %then %do; ... %end; %else d;`
    fn conditional(&mut self, start: usize) -> Result<Kind> {
        let mut branches = Vec::new();
        loop {
            branches.push((self.ended_by(Within::Statement, "%then", start)?, self.action(start)?));
            let end = self.at;
            if !self.eat("%else") {
                self.at = end;
                return Ok(Kind::If(branches, Nodes::new()));
            }
            if !self.eat("%if") {
                return Ok(Kind::If(branches, self.action(start)?));
            }
        }
    }

    /// One macro statement, or text up to a `;` that is not part of it.
    fn action(&mut self, outer_start: usize) -> Result<Nodes> {
        self.skip_gap();
        let start = self.at;
        if let Some(word) = self.keyword() {
            self.at += 1 + word.len();
            if let Some(kind) = self.nested(|scanner| scanner.statement(&word, start))? {
                return Ok(vec![Node { kind, span: Span::new(start, self.at) }]);
            }
            self.at = start;
        }
        self.rest_of_statement(outer_start)
    }

    /// `%do;`, `%do i = 1 %to 9 %by 2;`, `%do %while(a);` or `%do %until(a);`, and all up to its `%end;`.
    fn repetition(&mut self, start: usize) -> Result<Kind> {
        let repetition = if self.is_at(";") {
            Repetition::Once
        } else if self.eat("%while") {
            Repetition::While(self.nodes(Within::Statement)?)
        } else if self.eat("%until") {
            Repetition::Until(self.nodes(Within::Statement)?)
        } else {
            let (name, from) = (self.assigned_name(start)?, self.ended_by(Within::Statement, "%to", start)?);
            let to = self.nodes(Within::Statement)?;
            let by = if self.eat("%by") { Some(self.nodes(Within::Statement)?) } else { None };
            Repetition::Counted { name, from, to, by }
        };
        self.expect(";", start)?;
        let body = self.ended_by(Within::Body, "%end", start)?;
        self.expect(";", start)?;
        Ok(Kind::Do(repetition, body))
    }

    fn assigned_name(&mut self, start: usize) -> Result<Nodes> {
        self.ended_by(Within::Name, "=", start)
    }

    fn rest_of_statement(&mut self, start: usize) -> Result<Nodes> {
        self.ended_by(Within::Statement, ";", start)
    }

    fn ended_by(&mut self, within: Within, end: &str, start: usize) -> Result<Nodes> {
        let nodes = self.nodes(within)?;
        self.expect(end, start).map(|()| nodes)
    }

    fn name(&mut self, what: &str) -> Result<String> {
        self.skip_gap();
        let name = &self.rest()[..name_length(self.rest())];
        if name.is_empty() {
            return Err(self.error(format!("expected {what}"), self.at, self.rest().ceil_char_boundary(1)));
        }
        self.at += name.len();
        Ok(name.to_ascii_lowercase())
    }

    /// A failure points at the statement or call that began at `start`.
    pub fn expect(&mut self, mark: &str, start: usize) -> Result<()> {
        if self.eat(mark) {
            return Ok(());
        }
        let opener = &self.source.text[start..=start + name_length(&self.source.text[start + 1..])];
        let problem = self.error(format!("this `{opener}` lacks its `{mark}`"), start, opener.len());
        Err(match self.keyword() {
            Some(found) => problem.hint(format!("`%{found}` was found first")),
            None => problem,
        })
    }

    fn eat(&mut self, mark: &str) -> bool {
        let is_next = self.is_at(mark);
        self.at += if is_next { mark.len() } else { 0 };
        is_next
    }

    fn is_at(&mut self, mark: &str) -> bool {
        self.skip_gap();
        match mark.strip_prefix('%') {
            Some(word) => self.keyword().is_some_and(|found| found == word),
            None => self.rest().starts_with(mark),
        }
    }

    /// Skips blanks and comments.
    fn skip_gap(&mut self) {
        let mut rest = self.rest().trim_start();
        while let Some((open, close)) = [("/*", "*/"), ("%*", ";")].into_iter().find(|(open, _)| rest.starts_with(open))
        {
            rest = rest[open.len()..].split_once(close).map_or("", |(_, after)| after.trim_start());
        }
        self.at = self.source.text.len() - rest.len();
    }
}
