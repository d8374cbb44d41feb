//! Macro quoting. A quoted character is stood in for by a private-use one, which means nothing to the macro language,
//! until the text leaves it.

use std::borrow::Cow;

const FIRST_STAND_IN: u32 = 0x10_FF00;

/// Operators that are words.
pub const MNEMONICS: [&str; 10] = ["and", "or", "not", "eq", "ne", "lt", "le", "gt", "ge", "in"];

#[derive(Clone, Copy, PartialEq)]
pub enum Masking {
    /// All but `&` and `%`.
    Marks,
    All,
}

pub fn mask(text: &str, masking: Masking) -> String {
    let stand_in = |character: char| char::from_u32(FIRST_STAND_IN + character as u32).unwrap_or(character);
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let mut masked = String::with_capacity(text.len());
    for piece in text.split_inclusive(|character| !is_word(character)) {
        let word = piece.trim_end_matches(|character| !is_word(character));
        let is_mnemonic = MNEMONICS.iter().any(|mnemonic| word.eq_ignore_ascii_case(mnemonic));
        masked.extend(piece.char_indices().map(|(at, character)| {
            let is_mark = " \t\r\n'\"()+-*/<>=^~;,#|".contains(character);
            let is_trigger = masking == Masking::All && matches!(character, '&' | '%');
            if is_mark || is_trigger || is_mnemonic && at == 0 { stand_in(character) } else { character }
        }));
    }
    masked
}

pub fn unmask(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let original = |character: char| u8::try_from((character as u32).checked_sub(FIRST_STAND_IN)?).ok();
    text.chars().map(|character| original(character).filter(u8::is_ascii).map_or(character, char::from)).collect()
}

/// The trimmed pieces between commas that are outside quotes and parentheses.
pub fn split_arguments(text: &str) -> Vec<&str> {
    let (mut quote, mut open) = (None, 0_usize);
    let pieces = text.split(|character| {
        match (quote, character) {
            (Some(mark), _) => quote = Some(mark).filter(|&mark| mark != character),
            (_, '\'' | '"') => quote = Some(character),
            (_, '(') => open += 1,
            (_, ')') => open = open.saturating_sub(1),
            (_, ',') => return open == 0,
            _ => {}
        }
        false
    });
    pieces.map(str::trim).collect()
}
