//! Text in columns.

use unicode_width::UnicodeWidthStr;

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}

/// The header's lines, a rule, and the rows.
pub fn render(header: &[Vec<String>], rows: &[Vec<String>], aligns: &[Align]) -> String {
    let width = |column: usize| header.iter().chain(rows).map(|row| row[column].width()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..aligns.len()).map(width).collect();
    let rule = widths.iter().map(|&width| "─".repeat(width)).collect();
    let mut text = String::new();
    for row in header.iter().chain([&rule]).chain(rows) {
        for ((cell, width), align) in row.iter().zip(&widths).zip(aligns) {
            let padding = " ".repeat(width - cell.width());
            text.extend(if *align == Align::Left { [cell, &padding, "  "] } else { [&padding, cell, "  "] });
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}
