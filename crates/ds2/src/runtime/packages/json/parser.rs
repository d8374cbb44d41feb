//! JSON text to tokens. Commas and colons are checked, and are not tokens.

use std::borrow::Cow;

use serde::de::IgnoredAny;

pub mod kinds {
    pub const TRUE: u32 = 4;
    pub const FALSE: u32 = 8;
    pub const LEFT_BRACKET: u32 = 16;
    pub const RIGHT_BRACKET: u32 = 32;
    pub const LEFT_BRACE: u32 = 64;
    pub const RIGHT_BRACE: u32 = 128;
    pub const STRING: u32 = 256;
    pub const NUMBER: u32 = 512;
    pub const NULL: u32 = 1024;
}

pub mod flags {
    pub const LABEL: u32 = 1;
    pub const PARTIAL: u32 = 2;
    pub const INTEGER: u32 = 4;
    pub const FLOAT: u32 = 8;
}

#[derive(Default)]
pub struct Token<'a> {
    pub text: Cow<'a, str>,
    pub kind: u32,
    pub flags: u32,
}

pub struct Invalid;

#[derive(Default)]
pub struct Parser {
    text: String,
    progress: Progress,
}

#[derive(Default)]
struct Progress {
    /// The start of the last token, and the byte after it.
    start: usize,
    end: usize,
    last: Last,
    /// The mark that will close each array or object that is open.
    closers: Vec<u8>,
    /// The byte up to which lines have been counted, with the lines and then the characters before it.
    counted: (usize, usize, usize),
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Last {
    #[default]
    Opener,
    Name,
    Value,
    Mistake,
}

impl Parser {
    pub fn start(&mut self, text: &str) {
        text.clone_into(&mut self.text);
        self.rewind();
    }

    pub fn rewind(&mut self) {
        self.progress = Progress::default();
    }

    /// `None` at the end of the text, which may hold several values one after another.
    pub fn next_token(&mut self) -> Result<Option<Token<'_>>, Invalid> {
        let progress = &mut self.progress;
        progress.read(&self.text).inspect_err(|_| progress.last = Last::Mistake)
    }

    /// The line and column, from 1, of the last token or mistake.
    pub fn place(&mut self) -> (usize, usize) {
        let (from, line, column) = &mut self.progress.counted;
        for character in self.text[*from..self.progress.start].chars() {
            (*line, *column) = if character == '\n' { (*line + 1, 0) } else { (*line, *column + 1) };
        }
        *from = self.progress.start;
        (*line + 1, *column + 1)
    }
}

impl Progress {
    fn read<'a>(&mut self, text: &'a str) -> Result<Option<Token<'a>>, Invalid> {
        let (mut rest, closer) = (text[self.end..].trim_ascii_start(), self.closers.last().copied());
        if self.last == Last::Mistake {
            return Err(Invalid);
        }
        self.start = text.len() - rest.len();
        if rest.is_empty() && closer.is_none() {
            return Ok(None);
        }
        if self.last != Last::Name && rest.bytes().next() == closer {
            self.closers.pop();
            (self.end, self.last) = (self.start + 1, Last::Value);
            let kind = if closer == Some(b']') { kinds::RIGHT_BRACKET } else { kinds::RIGHT_BRACE };
            return Ok(Some(Token { text: rest[..1].into(), kind, flags: 0 }));
        }
        if closer.is_some() && self.last != Last::Opener {
            let separator = if self.last == Last::Name { ':' } else { ',' };
            rest = rest.strip_prefix(separator).ok_or(Invalid)?.trim_ascii_start();
            self.start = text.len() - rest.len();
        }
        let (length, mut token) = value(rest)?;
        self.end = self.start + length;
        self.last = match token.kind {
            kinds::STRING if closer == Some(b'}') && self.last != Last::Name => {
                token.flags = flags::LABEL;
                Last::Name
            }
            _ if closer == Some(b'}') && self.last != Last::Name => return Err(Invalid),
            kinds::LEFT_BRACKET | kinds::LEFT_BRACE => {
                self.closers.push(if token.kind == kinds::LEFT_BRACE { b'}' } else { b']' });
                Last::Opener
            }
            _ => Last::Value,
        };
        Ok(Some(token))
    }
}

/// The token that starts a value, and its length.
fn value(text: &str) -> Result<(usize, Token<'_>), Invalid> {
    if text.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
        strings.next().ok_or(Invalid)?.map_err(|_| Invalid)?;
        let quoted = &text[..strings.byte_offset()];
        let text = match quoted.contains('\\') {
            true => serde_json::from_str::<String>(quoted).map_err(|_| Invalid)?.into(),
            false => quoted[1..quoted.len() - 1].into(),
        };
        return Ok((quoted.len(), Token { text, kind: kinds::STRING, flags: 0 }));
    }
    let word = text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
    let word = text.get(..word.max(1)).ok_or(Invalid)?;
    let (kind, flags) = match word {
        "[" => (kinds::LEFT_BRACKET, 0),
        "{" => (kinds::LEFT_BRACE, 0),
        "true" => (kinds::TRUE, 0),
        "false" => (kinds::FALSE, 0),
        "null" => (kinds::NULL, 0),
        _ if serde_json::from_str::<IgnoredAny>(word).is_err() => return Err(Invalid),
        _ => (kinds::NUMBER, if word.contains(['.', 'e', 'E']) { flags::FLOAT } else { flags::INTEGER }),
    };
    Ok((word.len(), Token { text: word.into(), kind, flags }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_accepts_what_another_parser_does() {
        let pieces = [
            "[",
            "]",
            "{",
            "}",
            ",",
            ":",
            "\"a\"",
            "\"\\u00e9\\\"\"",
            "\"",
            "-1.5e3",
            "01",
            "true",
            " ",
            "é",
            "\"a\":",
        ];
        let (mut random, mut valid) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..30_000 {
            let inside: String = (0..random.usize(..6)).filter_map(|_| random.choice(pieces)).collect();
            let text = if random.bool() { format!("[{inside}]") } else { format!("{{{inside}}}") };
            let mut parser = Parser::default();
            parser.start(&text);
            while parser.next_token().is_ok_and(|token| token.is_some()) {
                parser.place();
            }
            let expected =
                serde_json::Deserializer::from_str(&text).into_iter::<IgnoredAny>().all(|value| value.is_ok());
            assert_eq!(parser.next_token().is_ok(), expected, "{text}");
            valid += usize::from(expected);
        }
        assert!(valid > 1000);
    }
}
