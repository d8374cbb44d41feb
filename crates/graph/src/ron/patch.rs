//! Changing a value in a RON text, and leaving the comments and the spacing of all else as they are.

use serde_json::Value;

use super::Shape;
use super::print::{self, INDENT};
use super::syntax::{Form, Item, Node};

type Entry<'a> = (Option<&'a str>, &'a Value);

pub fn patch_file(name: &str, text: &str, root: &Node, old: &Value, new: &Value, shape: &Shape) -> String {
    let anew = || format!("{name}{}", print::print_tall(new, shape));
    let patched = Patcher { text }.group(root, old, new, shape).unwrap_or_else(anew);
    format!("{}{patched}{}", &text[..root.span.start], &text[root.span.end..])
}

struct Patcher<'a> {
    text: &'a str,
}

impl Patcher<'_> {
    fn value(&self, node: &Node, old: &Value, new: &Value, shape: &Shape) -> String {
        // Maps compare without regard to order, and a reordering is a change.
        if old == new && serde_json::to_vec(old).ok() == serde_json::to_vec(new).ok() {
            return self.text[node.span.clone()].to_owned();
        }
        let patched = match &node.form {
            Form::Group { name: Some(name), .. } => old
                .get(name)
                .zip(new.get(name))
                .and_then(|(old, new)| self.group(node, old, new, shape.part(Some(name), 0))),
            _ => self.group(node, old, new, shape),
        };
        patched.unwrap_or_else(|| {
            print::print_at(new, shape, self.indent_at(node.span.start), print::is_table(new, shape))
        })
    }

    /// Puts a list, map or record together again from the text of the items that stay. `None` if there is nothing to keep.
    fn group(&self, node: &Node, old: &Value, new: &Value, shape: &Shape) -> Option<String> {
        let Form::Group { open, keyed, items, .. } = &node.form else { return None };
        let close = node.span.end - 1;
        let is_same_kind = if *keyed { old.is_object() && new.is_object() } else { old.is_array() && new.is_array() };
        if !is_same_kind || items.is_empty() && self.text[open + 1..close].trim().is_empty() {
            return None;
        }
        let is_record = *keyed && self.text[*open..].starts_with('(');
        let old_value = |index: usize| match &items[index].key {
            Some((key, _)) => old.get(key),
            None => old.get(index),
        };
        let gaps = self.gaps(*open, items, close);
        let is_tall = items.is_empty() || gaps[0].lead.contains('\n');
        let indent = match items.last() {
            Some(last) => self.indent_at(last.span.start).to_owned(),
            None => format!("{}{INDENT}", self.indent_at(*open)),
        };
        let new_line = format!("{}{indent}", if self.text.contains("\r\n") { "\r\n" } else { "\n" });

        let entries = entries(new);
        let origins =
            if is_record { field_origins(items, old, &entries) } else { item_origins(items, &old_value, &entries) };
        let ends_in_comma = items.last().is_none_or(|last| last.comma.is_some());
        let mut text = self.text[node.span.start..=*open].to_owned();
        let mut in_comment = false;
        for (position, &(origin, entry)) in origins.iter().enumerate() {
            let lead = origin.map(|origin| gaps[origin].lead).filter(|lead| lead.contains(['\n', '/']));
            let lead = lead.unwrap_or(if is_tall {
                &new_line
            } else if position == 0 {
                ""
            } else {
                " "
            });
            if in_comment && !lead.starts_with(['\r', '\n']) {
                text.push_str(&new_line);
            }
            text.push_str(lead);
            let entry = entry.map(|index| (entries[index], shape.part(entries[index].0, index)));
            text.push_str(&match (origin, entry) {
                (Some(origin), Some((entry, shape))) => self.item(&items[origin], old_value(origin), entry, shape),
                (Some(origin), None) => self.text[items[origin].span.clone()].to_owned(),
                (None, Some(((Some(key), value), shape))) => print::entry(key, is_record, value, shape, &indent),
                (None, Some(((None, value), shape))) => print::print_at(value, shape, &indent, false),
                (None, None) => unreachable!("each item comes from the text or from the new value"),
            });
            let (before_comma, trail) =
                origin.map_or(("", ""), |origin| (gaps[origin].before_comma, gaps[origin].trail));
            text.push_str(before_comma);
            text.push_str(if position + 1 < origins.len() || ends_in_comma { "," } else { "" });
            text.push_str(trail);
            in_comment = trail.contains("//");
        }
        let closing = gaps[items.len()].lead;
        let line_break = if in_comment && !closing.starts_with(['\r', '\n']) { &new_line } else { "" };
        let patched = format!("{text}{line_break}{closing}{}", &self.text[close..node.span.end]);
        // What has outgrown its one line is better laid out afresh, if that loses no comment.
        let was = &self.text[node.span.clone()];
        (was.contains('\n') || was.contains("/*") || !patched.contains('\n')).then_some(patched)
    }

    fn item(&self, item: &Item, old: Option<&Value>, (key, new): Entry, shape: &Shape) -> String {
        let (key, key_end) = match (&item.key, key) {
            (Some((old_key, span)), Some(key)) if old_key != key => (print::key(key, false), span.end),
            _ => (String::new(), item.span.start),
        };
        let value = self.value(&item.value, old.unwrap_or(&item.value.to_value()), new, shape);
        let (before, after) =
            (&self.text[key_end..item.value.span.start], &self.text[item.value.span.end..item.span.end]);
        match new {
            Value::Null if !after.is_empty() => format!("{key}{}None", before.split("Some").next().unwrap_or_default()),
            _ => format!("{key}{before}{value}{after}"),
        }
    }

    /// What stands around each item, and one more for what stands before the closing bracket.
    fn gaps(&self, open: usize, items: &[Item], close: usize) -> Vec<Gap<'_>> {
        let mut gaps = Vec::new();
        let mut at = open + 1;
        for (index, item) in items.iter().enumerate() {
            let end = item.comma.map_or(item.span.end, |comma| comma + 1);
            let after = &self.text[end..items.get(index + 1).map_or(close, |next| next.span.start)];
            let trail =
                after.find(['\r', '\n']).map(|end| &after[..end]).filter(|trail| !trail.contains("/*")).unwrap_or("");
            let before_comma = &self.text[item.span.end..item.comma.unwrap_or(item.span.end)];
            gaps.push(Gap { lead: &self.text[at..item.span.start], before_comma, trail });
            at = end + trail.len();
        }
        gaps.push(Gap { lead: &self.text[at..close], before_comma: "", trail: "" });
        gaps
    }

    fn indent_at(&self, offset: usize) -> &str {
        let line = &self.text[self.text[..offset].rfind('\n').map_or(0, |end| end + 1)..];
        &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
    }
}

struct Gap<'a> {
    /// With the comments on the lines above the item.
    lead: &'a str,
    before_comma: &'a str,
    /// The rest of the item's line.
    trail: &'a str,
}

/// For each item of the result: the item of the text that it comes from, and its entry in the new value.
type Origins = Vec<(Option<usize>, Option<usize>)>;

fn entries(value: &Value) -> Vec<Entry<'_>> {
    match value {
        Value::Object(entries) => entries.iter().map(|(key, value)| (Some(key.as_str()), value)).collect(),
        _ => value.as_array().into_iter().flatten().map(|item| (None, item)).collect(),
    }
}

/// Fields keep the order of the text. One that only the text has, such as a default that is spelled out, stays.
fn field_origins(items: &[Item], old: &Value, entries: &[Entry]) -> Origins {
    let mut origins = Origins::new();
    for (index, key) in items.iter().map(key_of).enumerate() {
        let entry = entries.iter().position(|(other, _)| *other == key);
        if entry.is_some() || key.is_some_and(|key| old.get(key).is_none()) {
            origins.push((Some(index), entry));
        }
    }
    for (index, (key, value)) in entries.iter().enumerate() {
        let is_implied = key.and_then(|key| old.get(key)) == Some(value);
        if !is_implied && !items.iter().any(|item| key_of(item) == *key) {
            let at = origins.iter().position(|(_, entry)| entry.is_some_and(|entry| entry > index));
            origins.insert(at.unwrap_or(origins.len()), (None, Some(index)));
        }
    }
    origins
}

/// An item comes from the one with its key, name or value, else from an unclaimed one in its place.
fn item_origins<'a>(items: &[Item], old_value: &dyn Fn(usize) -> Option<&'a Value>, entries: &[Entry]) -> Origins {
    let identity = |key: Option<&str>, value: &Value| {
        key.map_or_else(|| value.get("name").unwrap_or(value).to_string(), str::to_owned)
    };
    let mut unclaimed = std::collections::HashMap::<String, Vec<usize>>::new();
    for (index, item) in items.iter().enumerate().rev() {
        unclaimed.entry(identity(key_of(item), old_value(index).unwrap_or(&Value::Null))).or_default().push(index);
    }
    let claim = |(key, value): &Entry| unclaimed.get_mut(&identity(*key, value))?.pop();
    let mut origins: Vec<Option<usize>> = entries.iter().map(claim).collect();
    let mut left: std::collections::HashSet<usize> = unclaimed.into_values().flatten().collect();
    let mut next = 0;
    for origin in &mut origins {
        *origin = origin.or_else(|| left.take(&next));
        next = origin.map_or(next, |origin| origin + 1);
    }
    origins.into_iter().enumerate().map(|(entry, origin)| (origin, Some(entry))).collect()
}

fn key_of(item: &Item) -> Option<&str> {
    item.key.as_ref().map(|(key, _)| key.as_str())
}
