//! Values as RON text: on one line where that fits, else with an item on each line.

use serde_json::Value;

use super::Shape;

const WIDTH: usize = 120;
pub(super) const INDENT: &str = "    ";

pub fn print(value: &Value, shape: &Shape) -> String {
    print_at(value, shape, "", false)
}

/// With an item on each line, as whole files and their lists of steps or rows have.
pub(super) fn print_tall(value: &Value, shape: &Shape) -> String {
    print_at(value, shape, "", true)
}

/// `indent` is that of the line on which the value starts.
pub(super) fn print_at(value: &Value, shape: &Shape, indent: &str, tall: bool) -> String {
    let inner = format!("{indent}{INDENT}");
    let (brackets, items): (&str, Vec<String>) = match (shape, value) {
        (Shape::Optional(shape), _) => return print_at(value, shape, indent, tall),
        (_, Value::Null) => return "None".to_owned(),
        (Shape::Float, Value::Number(number)) => return number.to_string().trim_end_matches(".0").to_owned(),
        (_, Value::Bool(_) | Value::Number(_)) => return value.to_string(),
        (Shape::Choice(_), Value::String(name)) if is_identifier(name) => return name.clone(),
        (_, Value::String(text)) => return quoted(text),
        (Shape::Choice(_), Value::Object(entries)) if entries.len() == 1 => {
            let (name, payload) = entries.iter().next().expect("there is one entry");
            let unknown = Shape::Record(Vec::new());
            let shape = Some(shape.part(Some(name), 0)).filter(|shape| **shape != Shape::Any).unwrap_or(&unknown);
            let payload = print_at(payload, shape, indent, tall);
            return if payload.starts_with('(') { format!("{name}{payload}") } else { format!("{name}({payload})") };
        }
        (_, Value::Array(items)) => {
            let items =
                items.iter().enumerate().map(|(index, item)| print_at(item, shape.part(None, index), &inner, false));
            (if matches!(shape, Shape::Tuple(_)) { "()" } else { "[]" }, items.collect())
        }
        (_, Value::Object(entries)) => {
            // What is not described, such as a typed parameter, is a record if its keys allow.
            let is_record = matches!(shape, Shape::Record(_))
                || *shape == Shape::Any && entries.keys().all(|key| is_identifier(key));
            let entry =
                |(key, value): (&String, &Value)| entry(key, is_record, value, shape.part(Some(key), 0), &inner);
            (if is_record { "()" } else { "{}" }, entries.iter().map(entry).collect())
        }
    };
    let (open, close) = brackets.split_at(1);
    let line = format!("{open}{}{close}", items.join(", "));
    let first_line = line.lines().next().unwrap_or_default();
    let only_code_breaks_it = !line.contains('\n') || first_line.contains("r#");
    let is_row_of_cells = matches!(shape, Shape::List(cell) if **cell == Shape::Any);
    if items.is_empty()
        || is_row_of_cells
        || !tall && only_code_breaks_it && inner.len() + first_line.chars().count() <= WIDTH
    {
        return line;
    }
    format!("{open}\n{}{indent}{close}", items.iter().map(|item| format!("{inner}{item},\n")).collect::<String>())
}

pub(super) fn entry(key: &str, is_field: bool, value: &Value, shape: &Shape, indent: &str) -> String {
    format!("{}: {}", self::key(key, is_field), print_at(value, shape, indent, is_table(value, shape)))
}

pub(super) fn key(key: &str, is_field: bool) -> String {
    if is_field { key.to_owned() } else { quoted(key) }
}

/// Steps, rows and positions each get a line, so that changing one is a one-line difference.
pub(super) fn is_table(value: &Value, shape: &Shape) -> bool {
    let is_row = |item: &Value| item.is_array() || item.is_object();
    match (value, shape) {
        (Value::Array(items), _) => items.iter().any(is_row),
        (Value::Object(entries), Shape::Map(..)) => entries.values().any(is_row),
        _ => false,
    }
}

fn quoted(text: &str) -> String {
    let is_printable = text.chars().all(|letter| !letter.is_control() || matches!(letter, '\n' | '\t'));
    if is_printable && text.contains(['\n', '"', '\\']) && text.trim().len() > 2 {
        let hashes = (1..).map(|count| "#".repeat(count)).find(|hashes| !text.contains(&format!("\"{hashes}")));
        let hashes = hashes.expect("some number of hashes is not in the text");
        return format!("r{hashes}\"{text}\"{hashes}");
    }
    let escape = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_control() => letter.escape_default().to_string(),
        _ => letter.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
        && !["true", "false", "None", "Some", "inf", "NaN"].contains(&text)
}
