//! Text to tokens, one at a time. The parser asks from any position, because formats, `* comments;` and data lines
//! are not made of tokens and only it knows where they are.

use crate::source::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token {
    pub kind: Kind,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    Number,
    SingleQuoted,
    DoubleQuoted,
    Symbol,
    /// A quote or a comment that runs to the end of the text.
    Unclosed,
    End,
}

const PAIRS: [&[u8]; 12] = [b"**", b"||", b"!!", b"..", b"<>", b"><", b"<=", b">=", b"^=", b"~=", b"!=", b":="];

/// The first token at or after `from`.
pub fn token_at(text: &str, from: usize) -> Token {
    let bytes = text.as_bytes();
    let token = |kind, start, end| Token { kind, span: Span::new(start, end) };
    let mut start = from;
    loop {
        start += bytes[start..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
        match &bytes[start..] {
            [b'/', b'*', comment @ ..] => match memchr::memmem::find(comment, b"*/") {
                Some(length) => start += length + 4,
                None => return token(Kind::Unclosed, start, bytes.len()),
            },
            _ => match text[start..].chars().next() {
                Some(blank) if blank.is_whitespace() || blank == '\u{feff}' => start += blank.len_utf8(),
                _ => break,
            },
        }
    }
    let (kind, length) = match &bytes[start..] {
        [] => (Kind::End, 0),
        rest @ ([b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) => (Kind::Number, number_length(rest)),
        rest @ [quote @ (b'\'' | b'"'), ..] => match quoted_length(rest) {
            Some(length) => (if *quote == b'"' { Kind::DoubleQuoted } else { Kind::SingleQuoted }, length),
            None => (Kind::Unclosed, rest.len()),
        },
        rest => match word_length(&text[start..]) {
            0 if PAIRS.iter().any(|pair| rest.starts_with(pair)) => (Kind::Symbol, 2),
            0 => (Kind::Symbol, text[start..].chars().next().map_or(1, char::len_utf8)),
            length => (Kind::Word, length),
        },
    };
    token(kind, start, start + length)
}

pub fn word_length(text: &str) -> usize {
    text.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(text.len())
}

/// The length of the format, such as `$char10.` or `8.2`, with which the text starts.
pub fn format_length(text: &str) -> Option<usize> {
    let dollar = usize::from(text.starts_with('$'));
    let point = dollar + word_length(&text[dollar..]);
    let decimals = text[point..].strip_prefix('.').filter(|_| point > 0)?;
    let digits = digits(decimals.as_bytes());
    (word_length(decimals) == digits).then_some(point + 1 + digits)
}

/// What lies between the quotes, with doubled quotes made single.
pub fn unquoted(token: &str) -> String {
    let quote = &token[..1];
    token[1..token.len() - 1].replace(&quote.repeat(2), quote)
}

fn digits(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

fn number_length(bytes: &[u8]) -> usize {
    let mut length = digits(bytes);
    if bytes.get(length) == Some(&b'.') && bytes.get(length + 1) != Some(&b'.') {
        length += 1 + digits(&bytes[length + 1..]);
    }
    match &bytes[length..] {
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => length + 2 + digits(&bytes[length + 2..]),
        [b'e' | b'E', b'0'..=b'9', ..] => length + 1 + digits(&bytes[length + 1..]),
        _ => length,
    }
}

fn quoted_length(bytes: &[u8]) -> Option<usize> {
    let mut length = 0;
    while bytes.get(length) == Some(&bytes[0]) {
        length += 2 + memchr::memchr(bytes[0], &bytes[length + 1..])?;
    }
    Some(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_token_wins_and_comments_do_not_nest() {
        let text = "a<>1.e-3 /* /* */ 'it''s'||\"b c\"..é.5 'open";
        let tokens =
            std::iter::successors(Some(token_at(text, 0)), |last| Some(token_at(text, last.span.end as usize)));
        let pieces: Vec<_> =
            tokens.take_while(|token| token.kind != Kind::End).map(|token| &text[token.span.range()]).collect();
        assert_eq!(pieces, ["a", "<>", "1.e-3", "'it''s'", "||", "\"b c\"", "..", "é", ".5", "'open"]);
    }

    #[test]
    fn a_format_ends_at_its_point_or_decimals() {
        let lengths = ["8.2)", "$char10. x", "best.;", "this.x", "x y.", "."].map(format_length);
        assert_eq!(lengths, [Some(3), Some(8), Some(5), None, None, None]);
    }
}
