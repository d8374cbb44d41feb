//! The tables of `docs/ds2-functions.md` are made from the declarations. `UPDATE_DOCS=1 cargo test` rewrites them.

use std::collections::BTreeSet;

use crate::library::laws::LAWS;
use crate::library::{Entry, GROUPS, all, all_formats, all_informats};

#[test]
fn the_manual_is_up_to_date() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/ds2-functions.md");
    let written = std::fs::read_to_string(path).unwrap();
    let tables = [
        ("functions", functions()),
        ("distributions", distributions()),
        ("formats", formats()),
        ("informats", informats()),
    ];
    let page = tables.into_iter().fold(written.clone(), |page, (name, table)| {
        let (open, close) = (format!("<!-- generated: {name} -->\n"), "<!-- end -->");
        let (before, rest) = page.split_once(&open).unwrap();
        format!("{before}{open}{table}{close}{}", rest.split_once(close).unwrap().1)
    });
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, page).unwrap();
    }
    assert!(written == page, "docs/ds2-functions.md is out of date: run with UPDATE_DOCS=1");
}

fn functions() -> String {
    let names: BTreeSet<_> = all().map(|function| function.names[0]).collect();
    let mut text = format!("There are {} functions, not counting other names for the same one.\n", names.len());
    for (heading, functions) in GROUPS {
        text += &format!("\n### {heading}\n\n| Function | Result |\n|---|---|\n");
        let mut documented: Vec<_> = functions.iter().filter(|function| !function.doc.is_empty()).collect();
        documented.sort_by_key(|function| function.names[0]);
        for function in documented {
            let others: String = function.names[1..].iter().map(|name| format!(", `{name}`")).collect();
            text += &format!("| `{}`{others} | {} |\n", function.signature(function.names[0]), cell(function.doc));
        }
    }
    text
}

fn distributions() -> String {
    let rows = LAWS.iter().map(|law| format!("| `{}` | {} |\n", law.name, law.signature()));
    format!("| Distribution | Parameters |\n|---|---|\n{}", rows.collect::<String>())
}

fn formats() -> String {
    let rows = all_formats().map(|entry| {
        let default = if entry.widths[1] == 0 { "the text's".to_owned() } else { entry.widths[1].to_string() };
        format!("| {} | {default} | {} |\n", names_and_widths(&entry), cell(entry.doc))
    });
    format!("| Format | Widths | Default | Writes |\n|---|---|---|---|\n{}", rows.collect::<String>())
}

fn informats() -> String {
    let rows = all_informats().map(|entry| format!("| {} | {} |\n", names_and_widths(&entry), cell(entry.doc)));
    format!("| Informat | Widths | Reads |\n|---|---|---|\n{}", rows.collect::<String>())
}

fn names_and_widths(entry: &Entry<()>) -> String {
    let names: Vec<_> = entry.names.iter().filter(|name| !name.is_empty()).map(|name| format!("`{name}`")).collect();
    format!("{} | {} to {}", names.join(", "), entry.widths[0], entry.widths[2])
}

fn cell(doc: &str) -> String {
    doc.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|")
}
