//! Cutting, joining and changing text.

use penstock_base::Result;

use super::characters::{self, CharacterSet, Modifiers, lower, offset, push_blanks, trim_end, trim_start, upper};
use super::{check_length, write_plain};
use crate::missing::MISSING;
use crate::native::{Parsed, Rest, functions};
use crate::value::Value;

functions! {
    /// The text without its leading and trailing blanks.
    #[names("strip", "kstrip")]
    fn strip(text: &str) -> &str {
        characters::trim(text)
    }

    /// The text without its trailing blanks. Blank text becomes empty.
    #[names("trim", "trimn", "ktrim")]
    fn trim(text: &str) -> &str {
        trim_end(text)
    }

    /// The text with its leading blanks moved to the end.
    #[names("left", "kleft")]
    fn left<'a>(text: &'a str, out: &'a mut String) -> &'a str {
        if !text.starts_with(' ') {
            return text;
        }
        out.push_str(trim_start(text));
        push_blanks(out, text.len() - out.len());
        out
    }

    /// The text with its trailing blanks moved to the front.
    #[names("right", "kright")]
    fn right<'a>(text: &str, out: &'a mut String) -> &'a str {
        let kept = trim_end(text);
        push_blanks(out, text.len() - kept.len());
        out.push_str(kept);
        out
    }

    /// The text in capital letters.
    #[names("upcase", "kupcase")]
    fn upcase<'a>(text: &str, out: &'a mut String) -> &'a str {
        change_case(text, out, str::make_ascii_uppercase, upper)
    }

    /// The text in small letters.
    #[names("lowcase", "klowcase")]
    fn lowcase<'a>(text: &str, out: &'a mut String) -> &'a str {
        change_case(text, out, str::make_ascii_lowercase, lower)
    }

    /// The text with each word's first letter a capital and the rest small. Words start after a blank, a tab or one
    /// of `/ - ( .`, unless other delimiters are given.
    #[names("propcase", "kpropcase")]
    fn propcase<'a>(text: &str, delimiters: Option<&str>, out: &'a mut String) -> &'a str {
        let delimiters = CharacterSet::new(delimiters.unwrap_or(" /-(.\t"), Modifiers::default());
        let mut starts_word = true;
        for character in text.chars() {
            out.push(if starts_word { upper(character) } else { lower(character) });
            starts_word = delimiters.contains(character);
        }
        out
    }

    /// The number of characters, not counting trailing blanks. Blank text has length 0.
    #[names("length", "lengthn", "klength")]
    fn length(text: &str) -> usize {
        trim_end(text).chars().count()
    }

    /// The number of characters, trailing blanks included.
    fn lengthc(text: &str) -> usize {
        text.chars().count()
    }

    /// The number of characters that take more than one byte.
    fn kcount(text: &str) -> usize {
        text.chars().filter(|character| !character.is_ascii()).count()
    }

    /// The number of bytes that the text takes in UTF-8, trailing blanks included.
    fn lengthm(text: &str) -> usize {
        text.len()
    }

    /// The part of the text that begins at a position. With no length, or one below 1, it runs to the end. A position
    /// below 1 or a missing argument gives empty text.
    #[names("substr", "ksubstr")]
    pub fn substr(text: &str, position: f64, length: Option<f64>) -> &str {
        if position.is_nan() || position < 1.0 || length.is_some_and(f64::is_nan) {
            return "";
        }
        let rest = &text[offset(text, position as usize - 1)..];
        match length {
            Some(length) if length >= 1.0 => &rest[..offset(rest, length as usize)],
            _ => rest,
        }
    }

    /// Like `substr`, but any position and length are allowed: the result is whatever part of the text they cover.
    #[names("substrn", "ksubstrn")]
    fn substrn(text: &str, position: f64, length: Option<f64>) -> &str {
        let end = length.map_or(f64::MAX, |length| position.trunc() + length.trunc());
        let start = position.trunc().max(1.0);
        if end.is_nan() || position.is_nan() || end <= start { "" } else { substr(text, start, Some(end - start)) }
    }

    /// Like `substr`, but padded with blanks to the length asked for.
    fn subpad<'a>(text: &str, position: f64, length: Option<f64>, out: &'a mut String) -> Result<&'a str> {
        out.push_str(substrn(text, position, length));
        let wanted = length.unwrap_or(0.0) as usize;
        check_length(wanted)?;
        push_blanks(out, wanted.saturating_sub(out.chars().count()));
        Ok(out)
    }

    /// The character at a position, or a blank if there is none.
    #[names("char")]
    fn character_at(text: &str, position: f64) -> &str {
        Some(substr(text, position, Some(1.0))).filter(|found| !found.is_empty()).unwrap_or(" ")
    }

    /// The first character, or a blank if the text is empty.
    fn first(text: &str) -> &str {
        character_at(text, 1.0)
    }

    /// The text with `length` characters from `position` replaced. With no replacement they are deleted.
    fn kupdate<'a>(
        text: &str, position: f64, length: f64, replacement: Option<&str>, out: &'a mut String,
    ) -> Result<&'a str> {
        let (before, rest) = text.split_at(offset(text, (position as usize).saturating_sub(1)));
        out.extend([before, replacement.unwrap_or(""), &rest[offset(rest, length as usize)..]]);
        check_length(out.len())?;
        Ok(out)
    }

    /// The same, replacing as many characters as the replacement has.
    #[names("kupdate")]
    fn kupdate_in_place<'a>(text: &str, position: f64, replacement: &str, out: &'a mut String) -> Result<&'a str> {
        kupdate(text, position, lengthc(replacement) as f64, Some(replacement), out)
    }

    /// The characters in reverse order, so that trailing blanks come first.
    #[names("reverse", "kreverse")]
    fn reverse<'a>(text: &str, out: &'a mut String) -> &'a str {
        out.extend(text.chars().rev());
        out
    }

    /// The text followed by `count` more copies of it.
    fn repeat<'a>(text: &str, count: f64, out: &'a mut String) -> Result<&'a str> {
        if count >= 0.0 && !text.is_empty() {
            let copies = (count as usize).saturating_add(1);
            check_length(text.len().saturating_mul(copies))?;
            out.extend(std::iter::repeat_n(text, copies));
        }
        Ok(out)
    }

    /// The values joined as they are. Numbers are written without padding.
    #[names("cat", "kstrcat")]
    fn cat<'a>(first: Value, others: Rest<Value>, out: &'a mut String) -> Result<&'a str> {
        join([first].into_iter().chain(others), |text| text, None, out)
    }

    /// The values joined, each without its trailing blanks.
    fn catt<'a>(first: Value, others: Rest<Value>, out: &'a mut String) -> Result<&'a str> {
        join([first].into_iter().chain(others), trim_end, None, out)
    }

    /// The values joined, each without its leading and trailing blanks.
    fn cats<'a>(first: Value, others: Rest<Value>, out: &'a mut String) -> Result<&'a str> {
        join([first].into_iter().chain(others), characters::trim, None, out)
    }

    /// The values that are not blank, stripped and joined with a separator.
    fn catx<'a>(separator: &str, first: Value, others: Rest<Value>, out: &'a mut String) -> Result<&'a str> {
        join([first].into_iter().chain(others), characters::trim, Some(separator), out)
    }

    /// The text with each run of blanks reduced to one.
    fn compbl<'a>(text: &str, out: &'a mut String) -> &'a str {
        for character in text.chars() {
            if character != ' ' || !out.ends_with(' ') {
                out.push(character);
            }
        }
        out
    }

    /// The text without the listed characters, or without blanks if there is no list. Takes the class modifiers, `i`,
    /// `t`, and `k` to keep the characters instead.
    #[names("compress", "kcompress")]
    fn compress<'a>(
        text: &str, list: Option<&str>, modifiers: Option<Parsed<Modifiers>>, out: &'a mut String,
    ) -> &'a str {
        let modifiers = modifiers.as_deref().copied().unwrap_or_default();
        let list = list.filter(|list| !list.is_empty() || modifiers.adds_classes()).unwrap_or(" ");
        let removed = CharacterSet::new(list, modifiers);
        out.extend(modifiers.trimmed(text).chars().filter(|&character| !removed.contains(character)));
        out
    }

    /// The text with each character of `from` replaced by the one at the same position in `to`, or by a blank if
    /// `to` is too short. More pairs of `to` and `from` may follow.
    #[names("translate", "ktranslate")]
    fn translate<'a>(text: &str, to: &str, from: &str, more: Rest<&str>, out: &'a mut String) -> &'a str {
        let pairs = [(to, from)].into_iter().chain(more.clone().step_by(2).zip(more.skip(1).step_by(2)));
        out.extend(text.chars().map(|character| {
            let replacement = pairs.clone().find_map(|(to, from)| {
                from.chars().position(|listed| listed == character).map(|index| to.chars().nth(index).unwrap_or(' '))
            });
            replacement.unwrap_or(character)
        }));
        out
    }

    /// The text with every `target` replaced. Neither is trimmed, and an empty replacement is one blank.
    fn tranwrd<'a>(text: &'a str, target: &str, replacement: &str, out: &'a mut String) -> Result<&'a str> {
        transtrn(text, target, if replacement.is_empty() { " " } else { replacement }, out)
    }

    /// Like `tranwrd`, but an empty replacement deletes.
    fn transtrn<'a>(text: &'a str, target: &str, replacement: &str, out: &'a mut String) -> Result<&'a str> {
        if target.is_empty() {
            return Ok(text);
        }
        let mut copied = 0;
        for (start, _) in text.match_indices(target) {
            out.extend([&text[copied..start], replacement]);
            check_length(out.len())?;
            copied = start + target.len();
        }
        out.push_str(&text[copied..]);
        Ok(out)
    }

    /// The text in double quotes, or in single ones if `mark` is `'`. Marks inside it are doubled.
    pub fn quote<'a>(text: &str, mark: Option<&str>, out: &'a mut String) -> &'a str {
        let mark = if mark.is_some_and(|mark| mark.starts_with('\'')) { '\'' } else { '"' };
        out.push(mark);
        for character in text.chars() {
            out.extend(std::iter::repeat_n(character, if character == mark { 2 } else { 1 }));
        }
        out.push(mark);
        out
    }

    /// What is inside the quotes with which the text begins, with doubled quotes made single. Other text is unchanged.
    pub fn dequote<'a>(text: &'a str, out: &'a mut String) -> &'a str {
        let mut rest = text.chars().peekable();
        let Some(mark) = rest.next_if(|&mark| mark == '"' || mark == '\'') else { return text };
        while let Some(character) = rest.next() {
            if character == mark && rest.next_if_eq(&mark).is_none() {
                break;
            }
            out.push(character);
        }
        out
    }

    /// The character with a code, which is its Unicode code point.
    fn byte(code: f64, out: &mut String) -> &str {
        out.extend(char::from_u32(code as u32).filter(|_| code >= 0.0));
        out
    }

    /// The code of the first character. Empty text counts as a blank.
    fn rank(text: &str) -> usize {
        text.chars().next().unwrap_or(' ') as usize
    }

    /// The characters whose codes run from `start` to `end`, which is at most 255.
    fn collate(start: f64, end: Option<f64>, out: &mut String) -> &str {
        out.extend((start as u8..=end.map_or(u8::MAX, |end| end as u8)).map(char::from));
        out
    }

    /// 0 if two texts are equal, else the position of their first difference, negative when the first sorts lower.
    /// Modifiers: `i` ignores case, `l` drops leading blanks, `n` drops quotes and ignores case, and `:` compares only
    /// as much as the shorter has.
    #[names("compare", "kcompare")]
    fn compare(left: &str, right: &str, modifiers: Option<&str>) -> f64 {
        let has = |letters: &[char]| modifiers.is_some_and(|modifiers| modifiers.contains(letters));
        let (mut left_buffer, mut right_buffer) = (String::new(), String::new());
        let [left, right] = [(left, &mut left_buffer), (right, &mut right_buffer)].map(|(text, buffer)| {
            let text = if has(&['l', 'L']) { trim_start(text) } else { text };
            if has(&['n', 'N']) { dequote(text, buffer) } else { text }
        });
        let (left_length, right_length) = (lengthc(left), lengthc(right));
        let length = if has(&[':']) { left_length.min(right_length).max(1) } else { left_length.max(right_length) };
        let ignores_case = has(&['i', 'I', 'n', 'N']);
        let [left, right] = [left, right].map(|text| {
            let padded = text.chars().chain(std::iter::repeat(' '));
            padded.map(move |character| if ignores_case { upper(character) } else { character })
        });
        match left.zip(right).zip(1..=length).find(|((left, right), _)| left != right) {
            Some(((left, right), position)) if left < right => -(position as f64),
            Some((_, position)) => position as f64,
            None => 0.0,
        }
    }

    /// The fewest insertions, deletions and replacements that turn one text into the other, but at most `cutoff`.
    /// Trailing blanks do not count. The result is missing if the lengths multiply to more than 100 million.
    fn complev(left: &str, right: &str, cutoff: Option<f64>) -> f64 {
        let (left, right) = (trim_end(left), trim_end(right));
        if left.len().saturating_mul(right.len()) > 100_000_000 {
            return MISSING;
        }
        (strsim::levenshtein(left, right) as f64).min(cutoff.unwrap_or(MISSING))
    }

    /// A code that is the same for English names that sound alike. It is neither padded nor cut to four characters.
    fn soundex<'a>(text: &str, out: &'a mut String) -> &'a str {
        const SOUNDS: &[u8; 26] = b"01230120022455012623010202";
        let mut previous = 0;
        for letter in text.bytes().filter(u8::is_ascii_alphabetic).map(|letter| letter.to_ascii_uppercase()) {
            let sound = SOUNDS[usize::from(letter - b'A')];
            if out.is_empty() {
                out.push(letter.into());
            } else if sound != b'0' && sound != previous {
                out.push(sound.into());
            }
            previous = sound;
        }
        out
    }
}

#[inline]
fn change_case<'a>(text: &str, out: &'a mut String, ascii: fn(&mut str), any: fn(char) -> char) -> &'a str {
    if text.is_ascii() {
        out.push_str(text);
        ascii(out);
    } else {
        out.extend(text.chars().map(any));
    }
    out
}

/// With a separator, blank text and nulls are left out.
#[inline]
fn join<'a, 'v>(
    values: impl Iterator<Item = Value<'v>>,
    trimmed: fn(&str) -> &str,
    separator: Option<&str>,
    out: &'a mut String,
) -> Result<&'a str> {
    for value in values {
        let value = if let Value::Text(text) = value { Value::Text(trimmed(text)) } else { value };
        if !out.is_empty() && !matches!(value, Value::Text("") | Value::Null) {
            out.push_str(separator.unwrap_or(""));
        }
        write_plain(value, out);
        check_length(out.len())?;
    }
    Ok(out)
}
