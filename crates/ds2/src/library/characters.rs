//! Positions counted in characters, and the sets of characters that modifiers such as `'kd'` describe.

use penstock_base::{Diagnostic, Result};

use super::Context;
use crate::native::Parse;

/// The byte at which character `index` starts, counting from 0, or the length if there is no such character.
#[inline]
pub fn offset(text: &str, index: usize) -> usize {
    let bound = index.min(text.len());
    if text.as_bytes()[..bound].is_ascii() {
        return bound;
    }
    text.char_indices().nth(index).map_or(text.len(), |(offset, _)| offset)
}

/// The position, from 1, of the character that starts at a byte. Nothing is at position 0.
#[inline]
pub fn position(text: &str, offset: Option<usize>) -> usize {
    offset.map_or(0, |offset| text[..offset].chars().count() + 1)
}

#[inline]
pub fn trim_end(text: &str) -> &str {
    &text[..text.bytes().rposition(|byte| byte != b' ').map_or(0, |last| last + 1)]
}

#[inline]
pub fn trim_start(text: &str) -> &str {
    &text[text.bytes().position(|byte| byte != b' ').unwrap_or(text.len())..]
}

#[inline]
pub fn trim(text: &str) -> &str {
    trim_start(trim_end(text))
}

pub fn push_blanks(out: &mut String, count: usize) {
    out.extend(std::iter::repeat_n(' ', count));
}

/// The capital of a letter. One that has no single capital, such as `ß`, stays, so that positions never move.
pub fn upper(character: char) -> char {
    if character.is_ascii() { character.to_ascii_uppercase() } else { only(character.to_uppercase(), character) }
}

pub fn lower(character: char) -> char {
    if character.is_ascii() { character.to_ascii_lowercase() } else { only(character.to_lowercase(), character) }
}

fn only(mut mapped: impl ExactSizeIterator<Item = char>, original: char) -> char {
    if mapped.len() == 1 { mapped.next().unwrap_or(original) } else { original }
}

/// The bytes at the start of `text` that spell `prefix`, if some do.
pub fn prefix_length(text: &str, prefix: &str, ignore_case: bool) -> Option<usize> {
    if !ignore_case {
        return text.starts_with(prefix).then_some(prefix.len());
    }
    let mut rest = text.chars();
    let matches = prefix.chars().all(|wanted| rest.next().is_some_and(|found| upper(found) == upper(wanted)));
    matches.then(|| text.len() - rest.as_str().len())
}

/// A set of modifier letters.
#[derive(Clone, Copy, Debug, Default)]
pub struct Modifiers(u32);

impl Modifiers {
    pub const fn of(letter: u8) -> Self {
        Self(1 << (letter - b'a'))
    }

    #[inline]
    pub fn has(self, letter: u8) -> bool {
        self.0 & Self::of(letter).0 != 0
    }

    /// Whether a letter adds a class of characters to the list.
    pub fn adds_classes(self) -> bool {
        CLASSES.iter().any(|class| self.has(class.letter))
    }

    pub fn trimmed(self, text: &str) -> &str {
        if self.has(b't') { trim_end(text) } else { text }
    }
}

impl Parse for Modifiers {
    fn parse(text: &str, _: &Context) -> Result<Self> {
        text.chars().filter(|&letter| letter != ' ').try_fold(Self(0), |all, letter| {
            match letter.to_ascii_lowercase() {
                known @ ('a'..='i' | 'k'..='x') => Ok(Self(all.0 | Self::of(known as u8).0)),
                _ => Err(Diagnostic::invalid(format!("`{letter}` is not a modifier"))
                    .hint("modifiers are letters such as `i` (ignore case), `k` (keep) and `d` (digits)")),
            }
        })
    }
}

/// The characters that a modifier adds to a list.
struct Class {
    letter: u8,
    ascii: u128,
    beyond_ascii: fn(char) -> bool,
}

const fn span(first: u8, last: u8) -> u128 {
    (u128::MAX >> (127 - last)) & (u128::MAX << first)
}

const DIGITS: u128 = span(b'0', b'9');
const LETTERS: u128 = span(b'a', b'z') | span(b'A', b'Z');
const GRAPHIC: u128 = span(b'!', b'~');

fn is_graphic(character: char) -> bool {
    !character.is_control() && !character.is_whitespace()
}

const CLASSES: [Class; 13] = [
    Class { letter: b'a', ascii: LETTERS, beyond_ascii: char::is_alphabetic },
    Class { letter: b'c', ascii: span(0, 31) | 1 << 127, beyond_ascii: char::is_control },
    Class { letter: b'd', ascii: DIGITS, beyond_ascii: |_| false },
    Class { letter: b'f', ascii: LETTERS | 1 << b'_', beyond_ascii: |_| false },
    Class { letter: b'g', ascii: GRAPHIC, beyond_ascii: is_graphic },
    Class { letter: b'h', ascii: 1 << b'\t', beyond_ascii: |_| false },
    Class { letter: b'l', ascii: span(b'a', b'z'), beyond_ascii: char::is_lowercase },
    Class { letter: b'n', ascii: LETTERS | DIGITS | 1 << b'_', beyond_ascii: |_| false },
    Class {
        letter: b'p',
        ascii: GRAPHIC & !LETTERS & !DIGITS,
        beyond_ascii: |character| is_graphic(character) && !character.is_alphanumeric(),
    },
    Class { letter: b's', ascii: span(9, 13) | 1 << b' ', beyond_ascii: char::is_whitespace },
    Class { letter: b'u', ascii: span(b'A', b'Z'), beyond_ascii: char::is_uppercase },
    Class { letter: b'w', ascii: span(b' ', b'~'), beyond_ascii: |character| !character.is_control() },
    Class { letter: b'x', ascii: DIGITS | span(b'a', b'f') | span(b'A', b'F'), beyond_ascii: |_| false },
];

/// The characters of a list and of the classes that its modifiers add, or with `k` or `v` all the others.
#[derive(Clone, Copy)]
pub struct CharacterSet<'a> {
    ascii: u128,
    list: &'a str,
    modifiers: Modifiers,
}

impl<'a> CharacterSet<'a> {
    #[inline]
    pub fn new(list: &'a str, modifiers: Modifiers) -> Self {
        let list = modifiers.trimmed(list);
        let mut ascii = list.bytes().filter(u8::is_ascii).fold(0_u128, |all, byte| all | 1 << byte);
        if modifiers.0 != 0 {
            for class in CLASSES.iter().filter(|class| modifiers.has(class.letter)) {
                ascii |= class.ascii;
            }
            if modifiers.has(b'i') {
                ascii |= (ascii & span(b'A', b'Z')) << 32 | (ascii & span(b'a', b'z')) >> 32;
            }
            if modifiers.has(b'k') || modifiers.has(b'v') {
                ascii = !ascii;
            }
        }
        Self { ascii, list, modifiers }
    }

    /// The classes that these modifier letters name.
    #[inline]
    pub fn of_classes(letters: &[u8]) -> Self {
        Self::new("", Modifiers(letters.iter().fold(0, |all, &letter| all | Modifiers::of(letter).0)))
    }

    /// The characters that are not in a set that has no `k` or `v`.
    #[inline]
    pub fn others(self) -> Self {
        Self { ascii: !self.ascii, list: self.list, modifiers: Modifiers(self.modifiers.0 | Modifiers::of(b'k').0) }
    }

    #[inline]
    pub fn contains(&self, character: char) -> bool {
        if character.is_ascii() { self.ascii >> character as u32 & 1 == 1 } else { self.contains_wide(character) }
    }

    fn contains_wide(&self, character: char) -> bool {
        let has = |letter| self.modifiers.has(letter);
        let is_listed = |character| {
            self.list.contains(character)
                || CLASSES.iter().any(|class| has(class.letter) && (class.beyond_ascii)(character))
        };
        let found = is_listed(character) || has(b'i') && (is_listed(upper(character)) || is_listed(lower(character)));
        found != (has(b'k') || has(b'v'))
    }
}
