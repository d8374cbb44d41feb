//! Functions of text. Places and lengths count characters, from 1.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array, StringViewArray};
use arrow::datatypes::{DataType, Int64Type};
use datafusion_functions::{core, regex as patterns, string, unicode};
use penstock_base::types::TEXT;
use penstock_base::{Diagnostic, Result};
use regex::Regex;

use super::Takes::{Integer, Printed, Text};
use super::library::{partial, total};
use super::{Function, function, known_integer, written};
use crate::bind::Binder;
use crate::kernels::text::{self, change_case, range_of};
use crate::node::{Failing, Node, Value};

/// The most that padding or repeating may ask for. A whole batch of more would not fit in memory.
const LONGEST: i64 = 32_767;

pub(super) const FUNCTIONS: &[Function] = &[
    function("upper(text)", &[Text], "In capital letters.", |_, mut a| {
        Ok(a.remove(0).map(TEXT, Failing::Never, |texts| Ok(change_case::<true>(texts))))
    })
    .or(&["upcase"]),
    function("lower(text)", &[Text], "In small letters.", |_, mut a| {
        Ok(a.remove(0).map(TEXT, Failing::Never, |texts| Ok(change_case::<false>(texts))))
    })
    .or(&["lowcase"]),
    function("initcap(text)", &[Text], "With a capital at the start of each word.", |_, a| {
        total(unicode::initcap(), a)
    }),
    function("length(text)", &[Text], "The number of characters.", |_, a| {
        Ok(total(unicode::character_length(), a)?.with_shortcut(|a| {
            let texts = text::ascii(&a[0].array)?;
            Some(Arc::new(Int64Array::new(texts.lengths().map(i64::from).collect(), texts.nulls().cloned())))
        }))
    })
    .or(&["len", "char_length", "character_length"]),
    function("octet_length(text)", &[Text], "The number of bytes in UTF-8.", |_, a| total(string::octet_length(), a)),
    function(
        "trim(text[, characters])",
        &[Text],
        "Without white space, or these characters, at either end.",
        |_, a| {
            if a.len() == 1 { Ok(trimmed(a, str::trim)) } else { total(string::btrim(), a) }
        },
    )
    .or(&["btrim"]),
    function("ltrim(text[, characters])", &[Text], "As `trim`, at the start only.", |_, a| {
        if a.len() == 1 { Ok(trimmed(a, str::trim_start)) } else { total(string::ltrim(), a) }
    }),
    function("rtrim(text[, characters])", &[Text], "As `trim`, at the end only.", |_, a| {
        if a.len() == 1 { Ok(trimmed(a, str::trim_end)) } else { total(string::rtrim(), a) }
    }),
    function(
        "substr(text, start[, length])",
        &[Text, Integer],
        "The characters from `start` on, which is counted from the end if negative.",
        substr,
    )
    .or(&["substring"]),
    function("left(text, length)", &[Text, Integer], "The first characters; if negative, all but the last.", |_, a| {
        let range = known_place(&a[1]).map(|length| move |size: usize| 0..length.min(size));
        Ok(or_in_bytes(total(unicode::left(), places(a))?, range))
    }),
    function(
        "right(text, length)",
        &[Text, Integer],
        "The last characters; if negative, all but the first.",
        |_, a| {
            let range = known_place(&a[1]).map(|length| move |size: usize| size.saturating_sub(length)..size);
            Ok(or_in_bytes(total(unicode::right(), places(a))?, range))
        },
    ),
    function(
        "split_part(text, separator, number)",
        &[Text, Text, Integer],
        "The piece with this number, counted from the end if negative. Empty if there is none.",
        split_part,
    ),
    function("concat(value, ...)", &[Printed], "The values joined, leaving out nulls.", |_, a| {
        total(string::concat(), a)
    }),
    function("concat_ws(separator, value, ...)", &[Printed], "As `concat`, with a separator between.", |_, a| {
        total(string::concat_ws(), a)
    }),
    function("replace(text, old, new)", &[Text], "With `new` for every `old`.", |_, a| total(string::replace(), a)),
    function(
        "translate(text, old, new)",
        &[Text],
        "With each character of `old` changed to its like in `new`.",
        |_, a| total(unicode::translate(), a),
    ),
    function(
        "overlay(text, new, start[, length])",
        &[Text, Text, Integer],
        "With `new` in place of the characters from `start` on. Also `overlay(text placing new from start)`.",
        |_, a| partial(core::overlay(), places(a)),
    ),
    function(
        "lpad(text, length[, fill])",
        &[Text, Integer, Text],
        "Filled at the start, or cut, to this length.",
        |_, a| partial(unicode::lpad(), bounded(a)),
    ),
    function(
        "rpad(text, length[, fill])",
        &[Text, Integer, Text],
        "Filled at the end, or cut, to this length.",
        |_, a| partial(unicode::rpad(), bounded(a)),
    ),
    function("repeat(text, times)", &[Text, Integer], "The text so many times over.", |_, a| {
        partial(string::repeat(), bounded(a))
    }),
    function("reverse(text)", &[Text], "The characters from last to first.", |_, a| total(unicode::reverse(), a)),
    function("contains(text, part)", &[Text], "Whether `part` occurs in it.", |_, a| total(string::contains(), a)),
    function("starts_with(text, part)", &[Text], "Whether it starts so.", |_, a| total(string::starts_with(), a)),
    function("ends_with(text, part)", &[Text], "Whether it ends so.", |_, a| total(string::ends_with(), a)),
    function(
        "strpos(text, part)",
        &[Text],
        "Where `part` first occurs, or 0. Also `position(part in text)`.",
        |_, a| total(unicode::strpos(), a),
    )
    .or(&["instr"]),
    function("levenshtein(text, other)", &[Text], "How many characters must change to make one the other.", |_, a| {
        total(string::levenshtein(), a)
    }),
    function("ascii(text)", &[Text], "The code point of the first character.", |_, a| total(string::ascii(), a)),
    function("chr(code)", &[Integer], "The character with this code point.", |_, a| partial(string::chr(), a)),
    function("to_hex(integer)", &[Integer], "In hexadecimal digits.", |_, a| total(string::to_hex(), a)),
    function(
        "regexp_like(text, pattern[, flags])",
        &[Text],
        "Whether the regular expression is found in it.",
        |_, a| {
            a[1].known_text().map(regular_expression).transpose()?;
            partial(patterns::regexp_like(), a)
        },
    )
    .or(&["regexp_matches"]),
    function(
        "regexp_replace(text, pattern, new[, flags])",
        &[Text],
        "With `new` for the first match, or for all with the flag `g`. `\\1` in `new` is the first group.",
        regexp_replace,
    ),
    function(
        "regexp_extract(text, pattern[, group])",
        &[Text, Text, Integer],
        "The first match, or that group of it. Null if there is none.",
        regexp_extract,
    ),
    function("regexp_count(text, pattern)", &[Text], "How many matches there are.", |_, a| {
        a[1].known_text().map(regular_expression).transpose()?;
        partial(patterns::regexp_count(), a)
    }),
];

fn trimmed(mut arguments: Vec<Node>, trim: fn(&str) -> &str) -> Node {
    arguments.remove(0).map(TEXT, Failing::Never, move |texts| Ok(text::part(texts, |text| range_of(text, trim(text)))))
}

fn known_place(node: &Node) -> Option<usize> {
    known_integer(node)?.try_into().ok()
}

/// Where a batch is all ASCII, `call` takes the bytes that `range` gives for a text's size.
fn or_in_bytes(call: Node, range: Option<impl Fn(usize) -> Range<usize> + Send + Sync + 'static>) -> Node {
    let Some(range) = range else { return call };
    call.with_shortcut(move |a| text::ascii(&a[0].array).map(|_| text::part(&a[0].array, |text| range(text.len()))))
}

fn substr(_: &Binder, arguments: Vec<Node>) -> Result<Node> {
    let (start, length) = (known_integer(&arguments[1]), arguments.get(2).map_or(Some(usize::MAX), known_place));
    let failing = match length {
        Some(_) => Failing::Never,
        None => Failing::as_null(|values| format!("`substr` cannot take a length of {}", values[2])),
    };
    let call = Node::call(arguments, TEXT, failing, |arguments| {
        let parts = (0..Value::rows(arguments)).map(|row| {
            let row_in =
                |value: &Value| Some(if value.is_constant { 0 } else { row }).filter(|&row| value.array.is_valid(row));
            let integer = |value: &Value| Some(value.array.as_primitive::<Int64Type>().value(row_in(value)?));
            let text = arguments[0].array.as_string_view().value(row_in(&arguments[0])?);
            let length = arguments.get(2).map_or(Some(usize::MAX), |length| integer(length)?.try_into().ok())?;
            let range = characters(text.chars().count(), integer(&arguments[1])?, length);
            let byte = |place: usize| text.char_indices().nth(place).map_or(text.len(), |(byte, _)| byte);
            Some(&text[byte(range.start)..byte(range.end)])
        });
        Ok(Arc::new(parts.collect::<StringViewArray>()))
    });
    Ok(or_in_bytes(call, start.zip(length).map(|(start, length)| move |size| characters(size, start, length))))
}

/// Which of `size` characters `substr` gives. Places before the first count toward the length.
#[inline]
fn characters(size: usize, start: i64, length: usize) -> Range<usize> {
    let first = if start < 0 { size as i64 + start } else { start - 1 };
    let within = |place: i64| place.clamp(0, size as i64) as usize;
    within(first)..within(first.saturating_add_unsigned(length as u64))
}

fn split_part(_: &Binder, mut arguments: Vec<Node>) -> Result<Node> {
    let separator =
        arguments[1].known_text().and_then(|separator| separator.bytes().next().filter(|_| separator.len() == 1));
    let (Some(separator), Some(number @ 1..)) = (separator, known_integer(&arguments[2])) else {
        return partial(string::split_part(), places(arguments));
    };
    Ok(arguments.remove(0).map(TEXT, Failing::Never, move |texts| {
        Ok(text::part(texts, |text| {
            let mut ends = memchr::memchr_iter(separator, text.as_bytes());
            let start = if number == 1 { Some(0) } else { ends.nth(number as usize - 2).map(|end| end + 1) };
            start.map_or(0..0, |start| start..ends.next().unwrap_or(text.len()))
        }))
    }))
}

/// Brings the integers down to where the library can add them, which is still past the end of any text.
fn places(arguments: Vec<Node>) -> Vec<Node> {
    let clamped = |node: Node| match node.data_type {
        DataType::Int64 => node.map(DataType::Int64, Failing::Never, |places| {
            Ok(Arc::new(
                places.as_primitive::<Int64Type>().unary::<_, Int64Type>(|place| place.clamp(-1 << 32, 1 << 32)),
            ))
        }),
        _ => node,
    };
    arguments.into_iter().map(clamped).collect()
}

/// Fails a row whose second argument is past the limit.
fn bounded(mut arguments: Vec<Node>) -> Vec<Node> {
    let failing = Failing::as_null(|values| format!("a length of {} is past the limit of 32,767", values[0]));
    arguments[1] = arguments[1].clone().map(DataType::Int64, failing, |lengths| {
        let lengths = lengths.as_primitive::<Int64Type>();
        Ok(Arc::new(lengths.unary_opt::<_, Int64Type>(|length| (length <= LONGEST).then_some(length.max(0)))))
    });
    arguments
}

fn regexp_replace(_: &Binder, mut arguments: Vec<Node>) -> Result<Node> {
    arguments[1].known_text().map(regular_expression).transpose()?;
    // The library would take a dollar sign for the start of a group's name.
    arguments[2] = arguments[2]
        .clone()
        .map(TEXT, Failing::Never, |new| Ok(text::map(new, |new, out| out.push_str(&new.replace('$', "$$")))));
    partial(patterns::regexp_replace(), arguments)
}

fn regexp_extract(_: &Binder, arguments: Vec<Node>) -> Result<Node> {
    let pattern = regular_expression(written(&arguments[1], "pattern")?)?;
    let group = arguments.get(2).map_or(Some(0), known_integer).and_then(|group| usize::try_from(group).ok());
    let group = group.filter(|&group| group < pattern.captures_len()).ok_or_else(|| {
        Diagnostic::invalid(format!("the group must be a written number from 0 to {}", pattern.captures_len() - 1))
    })?;
    Ok(arguments[0].clone().map(TEXT, Failing::Never, move |texts| {
        // A copy has its own scratch space, for which threads would otherwise queue.
        let (pattern, mut groups) = (pattern.clone(), pattern.capture_locations());
        let found = texts.as_string_view().iter().map(|text| {
            pattern.captures_read(&mut groups, text?)?;
            groups.get(group).and_then(|(start, end)| text?.get(start..end))
        });
        Ok(Arc::new(found.collect::<StringViewArray>()))
    }))
}

fn regular_expression(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| {
        let problem = crate::node::plain(error.to_string().lines().last().unwrap_or_default());
        Diagnostic::invalid(format!("'{pattern}' is not a regular expression: {problem}"))
    })
}
