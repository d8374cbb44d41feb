//! Finds the macro text among a program's quotes, comments and data lines.

use penstock_base::{Diagnostic, Result};

use super::MAX_DEPTH;
use super::quoting::{Masking, mask};
use super::tree::{Call, Kind, Node, Nodes};
use crate::source::{Source, Span};

/// Words that end a piece of a statement, and mean nothing elsewhere.
const CLOSERS: [&str; 6] = ["then", "else", "end", "mend", "to", "by"];

/// What is being read, which says what ends it.
#[derive(Clone, Copy, PartialEq)]
pub enum Within {
    /// A file, outside any macro statement.
    OpenCode,
    /// The value of a variable, or the inside of `%macro` or `%do`.
    Body,
    /// Up to a `;`.
    Statement,
    /// The same, where `&=name` is known.
    Put,
    /// Up to a `=`.
    Name,
    /// Up to a `)`.
    Arguments,
    /// The same, where a `%` makes the next quote or parenthesis plain.
    Str,
    /// The same, where all quotes are plain.
    Bquote,
    /// Up to a `,` or `)`.
    Default,
}

pub struct Scanner<'a> {
    pub source: &'a Source,
    pub at: usize,
    depth: usize,
}

pub fn has_trigger(text: &str) -> bool {
    let bytes = text.as_bytes();
    memchr::memchr2_iter(b'&', b'%', bytes).any(|at| name_length(&text[at + 1..]) > 0 || text[at..].starts_with("%*"))
}

pub fn name_length(text: &str) -> usize {
    let length = text.bytes().take_while(|&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
    if text.starts_with(|first: char| first.is_ascii_digit()) { 0 } else { length }
}

pub fn read(source: &Source, within: Within) -> Result<Nodes> {
    let mut scanner = Scanner { source, at: 0, depth: 0 };
    let nodes = scanner.nodes(within)?;
    match scanner.keyword() {
        Some(word) => Err(scanner.error(format!("this `%{word}` belongs to no statement"), scanner.at, word.len() + 1)),
        None => Ok(nodes),
    }
}

impl<'a> Scanner<'a> {
    pub fn rest(&self) -> &'a str {
        &self.source.text[self.at..]
    }

    /// The lower-case word of a `%word` that comes next.
    pub fn keyword(&self) -> Option<String> {
        let rest = self.rest().strip_prefix('%')?;
        Some(rest[..name_length(rest)].to_ascii_lowercase()).filter(|word| !word.is_empty())
    }

    pub fn error(&self, message: impl Into<String>, start: usize, length: usize) -> Diagnostic {
        self.source.mark(Diagnostic::invalid(message), Span::new(start, start + length))
    }

    /// Reads up to, and not including, whatever ends it.
    pub fn nodes(&mut self, within: Within) -> Result<Nodes> {
        self.nested(|scanner| scanner.unnested_nodes(within))
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH / 2 {
            return Err(self.error(format!("macro text nests more than {} deep", MAX_DEPTH / 2), self.at, 0));
        }
        self.depth += 1;
        let read = read(self);
        self.depth -= 1;
        read
    }

    fn unnested_nodes(&mut self, within: Within) -> Result<Nodes> {
        let mut nodes = Nodes::new();
        let mut state = State { starts_statement: true, ..State::default() };
        while !self.rest().is_empty() && !self.is_at_end(within, &state) {
            let start = self.at;
            let kind = self.piece(within, &mut state)?;
            match (nodes.last_mut(), kind) {
                (_, None) => {}
                (Some(Node { kind: Kind::Text, span }), Some(Kind::Text)) if span.range().end == start => {
                    span.end = self.at as u32;
                }
                (_, Some(kind)) => nodes.push(Node { kind, span: Span::new(start, self.at) }),
            }
        }
        Ok(nodes)
    }

    fn is_at_end(&self, within: Within, state: &State) -> bool {
        let is_outermost = state.open_parentheses == 0;
        match (self.rest().as_bytes()[0], within) {
            _ if state.is_in_quotes => false,
            (b'%', _) => self.keyword().is_some_and(|word| CLOSERS.contains(&word.as_str())),
            (b';', Within::Statement | Within::Put | Within::Name) | (b'=', Within::Name) => true,
            (b')', Within::Arguments | Within::Str | Within::Bquote) | (b')' | b',', Within::Default) => is_outermost,
            _ => false,
        }
    }

    fn piece(&mut self, within: Within, state: &mut State) -> Result<Option<Kind>> {
        let rest = self.rest();
        let (length, kind) = match rest.as_bytes() {
            [b'%', b'*', ..] if !state.is_in_quotes => {
                self.at += rest.find(';').map_or(rest.len(), |end| end + 1);
                return Ok(None);
            }
            [b'%', b'\'' | b'"' | b'(' | b')' | b'%', ..] if within == Within::Str => {
                (2, Kind::Masked(mask(&rest[1..2], Masking::All)))
            }
            [b'%', ..] if name_length(&rest[1..]) > 0 => return self.percent(within, state).map(Some),
            [b'&', b'=', ..] if within == Within::Put && name_length(&rest[2..]) > 0 => {
                (2 + name_length(&rest[2..]), Kind::NamedReference)
            }
            [b'&', ..] => {
                state.starts_statement = false;
                let ampersands = rest.bytes().take_while(|&byte| byte == b'&').count();
                let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'&');
                match name_length(&rest[ampersands..]) {
                    0 => (ampersands, Kind::Text),
                    _ => (rest.bytes().take_while(is_part).count(), Kind::Reference),
                }
            }
            [b'/', b'*', ..] if !state.is_in_quotes => match rest[2..].find("*/") {
                Some(end) => (end + 4, Kind::Comment),
                None => (rest.len(), Kind::Text),
            },
            _ => (state.text_length(rest, within), Kind::Text),
        };
        self.at += length;
        Ok(Some(kind))
    }

    fn percent(&mut self, within: Within, state: &mut State) -> Result<Kind> {
        let (start, name) = (self.at, self.keyword().unwrap_or_default());
        self.at += 1 + name.len();
        if !state.is_in_quotes {
            if let Some(statement) = self.statement(&name, start)? {
                return Ok(statement);
            }
            if within == Within::Body && self.rest().starts_with(':') {
                self.at += 1;
                return Ok(Kind::Label(name));
            }
        }
        // A call on a line of its own is usually whole statements, so a comment may follow it.
        state.starts_statement &= within == Within::OpenCode;
        let (name_end, gap) = (self.at, self.rest().len() - self.rest().trim_start().len());
        let mut arguments = None;
        if self.rest()[gap..].starts_with('(') {
            self.at += gap + 1;
            let opening = Span::new(name_end, self.at);
            let inside = match name.as_str() {
                "nrstr" => vec![self.literal_text()],
                "str" | "quote" | "nrquote" => self.nodes(Within::Str)?,
                "bquote" | "nrbquote" => self.nodes(Within::Bquote)?,
                _ => self.nodes(Within::Arguments)?,
            };
            self.expect(")", start)?;
            arguments = Some((opening, inside));
        }
        Ok(Kind::Call(Call { name, arguments, is_in_quotes: state.is_in_quotes }))
    }

    /// The inside of `%nrstr`.
    fn literal_text(&mut self) -> Node {
        let (start, mut text, mut state) = (self.at, String::new(), State::default());
        while self.rest().bytes().next().is_some_and(|next| next != b')' || !self.is_at_end(Within::Str, &state)) {
            let is_escape = matches!(self.rest().as_bytes(), [b'%', b'\'' | b'"' | b'(' | b')' | b'%', ..]);
            self.at += usize::from(is_escape);
            let length = if is_escape { 1 } else { state.text_length(self.rest(), Within::Str) };
            text.push_str(&self.rest()[..length]);
            self.at += length;
        }
        Node { kind: Kind::Masked(mask(&text, Masking::All)), span: Span::new(start, self.at) }
    }
}

#[derive(Default)]
struct State {
    /// Inside double quotes, where macro text is still live.
    is_in_quotes: bool,
    /// Inside a `* comment;`, whose quotes need not match.
    is_in_comment: bool,
    starts_statement: bool,
    open_parentheses: usize,
}

impl State {
    /// The length of the next piece of ordinary text.
    fn text_length(&mut self, rest: &str, within: Within) -> usize {
        let first = rest.as_bytes()[0];
        let starts_statement = self.starts_statement && matches!(within, Within::OpenCode | Within::Body);
        let has_live_quotes = !self.is_in_comment && within != Within::Bquote;
        if !first.is_ascii_whitespace() {
            self.starts_statement = first == b';' && !self.is_in_quotes;
        }
        match first {
            b'"' if has_live_quotes => self.is_in_quotes = !self.is_in_quotes && rest[1..].contains('"'),
            _ if self.is_in_quotes => {}
            b'\'' if has_live_quotes => return rest[1..].find('\'').map_or(1, |end| end + 2),
            b'*' if starts_statement && within == Within::OpenCode => return rest.find(';').unwrap_or(rest.len()),
            b'*' if starts_statement => self.is_in_comment = true,
            b';' => self.is_in_comment = false,
            b'(' => self.open_parentheses += 1,
            b')' => self.open_parentheses = self.open_parentheses.saturating_sub(1),
            _ if starts_statement => return data_lines_length(rest).unwrap_or_else(|| word_length(rest)),
            _ => {}
        }
        word_length(rest)
    }
}

fn word_length(text: &str) -> usize {
    name_length(text).max(text.ceil_char_boundary(1))
}

/// `datalines;` and the lines after it, up to the `;` that ends them.
fn data_lines_length(text: &str) -> Option<usize> {
    let (word, rest) = text.split_at(name_length(text));
    let (stem, end) = word.strip_suffix('4').map_or((word, ";"), |stem| (stem, ";;;;"));
    ["datalines", "cards", "lines"].into_iter().find(|known| stem.eq_ignore_ascii_case(known))?;
    let lines = rest.trim_start().strip_prefix(';')?;
    Some(text.len() - lines.len() + lines.find(end).unwrap_or(lines.len()))
}
