//! Finding and counting pieces of text.

use super::characters::{CharacterSet, Modifiers, offset, position, prefix_length};
use crate::native::{Parsed, Rest, functions};

macro_rules! searches {
    ($($any:ident $not:ident $classes:literal $what:literal;)*) => {
        functions! {
            /// The position of the first occurrence of `part`, or 0. Trailing blanks in `part` count.
            #[names("index", "kindex")]
            pub fn index(text: &str, part: &str) -> usize {
                position(text, first_match(text, part, false).map(|(start, _)| start))
            }

            /// The position of the first character that is in any of the lists, or 0.
            #[names("indexc", "kindexc")]
            fn indexc(text: &str, list: &str, more: Rest<&str>) -> usize {
                position(text, text.find(in_lists(list, more)))
            }

            /// The position of the first character that is in none of the lists, or 0.
            #[names("verify", "kverify")]
            fn verify(text: &str, list: &str, more: Rest<&str>) -> usize {
                let is_listed = in_lists(list, more);
                position(text, text.find(|character| !is_listed(character)))
            }

            /// The position of `part`, or 0. The search begins at `start`, and goes left if that is negative.
            /// Modifiers: `i` ignores case, and `t` trims both texts.
            #[names("find", "kfind")]
            fn find(text: &str, part: &str, modifiers: Option<Parsed<Modifiers>>, start: Option<f64>) -> usize {
                let modifiers = modifiers.as_deref().copied().unwrap_or_default();
                let (text, part, ignore_case) = (modifiers.trimmed(text), modifiers.trimmed(part), modifiers.has(b'i'));
                let start = start.unwrap_or(1.0) as i64;
                if start == 0 || part.is_empty() {
                    return 0;
                }
                let from = offset(text, start.unsigned_abs() as usize - 1);
                let is_match = |at| text.get(at..).and_then(|rest| prefix_length(rest, part, ignore_case)).is_some();
                let found = match start {
                    1.. => first_match(&text[from..], part, ignore_case).map(|(at, _)| from + at),
                    _ => (0..=from).rev().find(|&at| is_match(at)),
                };
                position(text, found)
            }

            /// The same, with the start before the modifiers.
            #[names("find", "kfind")]
            fn find_from(text: &str, part: &str, start: f64, modifiers: Option<Parsed<Modifiers>>) -> usize {
                find(text, part, modifiers, Some(start))
            }

            /// The position of a listed character, or 0. The search begins at `start`, and goes left if that is
            /// negative. Takes the class modifiers, `i`, `t`, `b` to go left, and `k` or `v` for unlisted characters.
            #[names("findc", "kfindc")]
            fn findc(text: &str, list: &str, modifiers: Option<Parsed<Modifiers>>, start: Option<f64>) -> usize {
                let modifiers = modifiers.as_deref().copied().unwrap_or_default();
                let start = if modifiers.has(b'b') { Some(-start.unwrap_or(f64::MAX).abs()) } else { start };
                find_character(modifiers.trimmed(text), CharacterSet::new(list, modifiers), start)
            }

            /// The same, with the start before the modifiers.
            #[names("findc", "kfindc")]
            fn findc_from(text: &str, list: &str, start: f64, modifiers: Option<Parsed<Modifiers>>) -> usize {
                findc(text, list, modifiers, Some(start))
            }

            /// How often `part` occurs, without overlaps. Modifiers: `i` ignores case, and `t` trims both texts.
            fn count(text: &str, part: &str, modifiers: Option<Parsed<Modifiers>>) -> usize {
                let modifiers = modifiers.as_deref().copied().unwrap_or_default();
                let (mut rest, part, mut count) = (modifiers.trimmed(text), modifiers.trimmed(part), 0);
                while let Some((start, length)) = first_match(rest, part, modifiers.has(b'i')) {
                    rest = &rest[start + length..];
                    count += 1;
                }
                count
            }

            /// How many characters are listed. Takes the class modifiers, `i`, `t`, and `k` or `v` for the unlisted.
            #[names("countc", "kcountc")]
            fn countc(text: &str, list: &str, modifiers: Option<Parsed<Modifiers>>) -> usize {
                let modifiers = modifiers.as_deref().copied().unwrap_or_default();
                let counted = CharacterSet::new(list, modifiers);
                modifiers.trimmed(text).chars().filter(|&character| counted.contains(character)).count()
            }

            $(
                #[doc = " The position of the first character that is"]
                #[doc = $what]
                #[doc = " from `start`, or 0. A negative start goes left."]
                fn $any(text: &str, start: Option<f64>) -> usize {
                    find_character(text, CharacterSet::of_classes($classes), start)
                }

                #[doc = " The position of the first character that is not"]
                #[doc = $what]
                #[doc = " from `start`, or 0. A negative start goes left."]
                fn $not(text: &str, start: Option<f64>) -> usize {
                    find_character(text, CharacterSet::of_classes($classes).others(), start)
                }
            )*
        }
    };
}

searches! {
    anyalnum notalnum b"ad" " a letter or digit,";
    anyalpha notalpha b"a" " a letter,";
    anycntrl notcntrl b"c" " a control character,";
    anydigit notdigit b"d" " a digit,";
    anyfirst notfirst b"f" " an English letter or `_`,";
    anygraph notgraph b"g" " visible,";
    anylower notlower b"l" " a small letter,";
    anyname notname b"n" " an English letter, a digit or `_`,";
    anyprint notprint b"w" " printable,";
    anypunct notpunct b"p" " punctuation,";
    anyspace notspace b"s" " white space,";
    anyupper notupper b"u" " a capital letter,";
    anyxdigit notxdigit b"x" " a hexadecimal digit,";
}

/// The start and length, in bytes, of the first occurrence.
#[inline]
fn first_match(text: &str, part: &str, ignore_case: bool) -> Option<(usize, usize)> {
    if part.is_empty() {
        None
    } else if ignore_case {
        text.char_indices().find_map(|(at, _)| Some((at, prefix_length(&text[at..], part, true)?)))
    } else {
        memchr::memmem::find(text.as_bytes(), part.as_bytes()).map(|at| (at, part.len()))
    }
}

fn in_lists(list: &str, more: Rest<&str>) -> impl Fn(char) -> bool {
    let first = CharacterSet::new(list, Modifiers::default());
    move |character| first.contains(character) || more.clone().any(|list| list.contains(character))
}

#[inline]
fn find_character(text: &str, wanted: CharacterSet, start: Option<f64>) -> usize {
    let (start, is_wanted) = (start.unwrap_or(1.0) as i64, |character| wanted.contains(character));
    let found = if start > 0 {
        let from = offset(text, start as usize - 1);
        text[from..].find(is_wanted).map(|at| from + at)
    } else {
        text[..offset(text, start.unsigned_abs() as usize)].rfind(is_wanted)
    };
    position(text, found)
}
