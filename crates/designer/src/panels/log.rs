//! The lines that DS2 code wrote with PUT.

use egui::{Frame, Label, Margin, RichText, ScrollArea, Ui};
use penstock_base::words;

use crate::look::{fonts, icons, text, widgets};
use crate::tab::{Preview, Tab};

const LINE_HEIGHT: f32 = 18.0;

pub fn ui(ui: &mut Ui, tab: &Tab) {
    let (lines, left_out) = read(tab, |lines, left_out| (lines.len(), left_out));
    if lines == 0 {
        return widgets::empty_state(
            ui,
            icons::TERMINAL_WINDOW,
            "The log is empty",
            "What DS2 code writes with `put` is here: in a run, or in the preview of the selected step.",
        );
    }
    let is_going = tab.run.as_ref().is_some_and(|run| run.is_going());
    Frame::new().inner_margin(Margin::symmetric(16, 8)).show(ui, |ui| {
        if let Some((step, preview)) = previewed(tab) {
            let extent = if preview.is_partial { ", on a sample of its rows" } else { "" };
            text::help(ui, &format!("From the preview of `{step}`{extent}."));
        }
        if left_out > 0 {
            text::help(
                ui,
                &format!(
                    "The first {} are kept, and {} more were written.",
                    words::count(lines as u64, "line"),
                    words::grouped(left_out)
                ),
            );
        }
        ui.spacing_mut().item_spacing.y = 0.0;
        ScrollArea::both().id_salt("log").auto_shrink(false).stick_to_bottom(is_going).show_rows(
            ui,
            LINE_HEIGHT,
            lines,
            |ui, shown| {
                for line in read(tab, |lines, _| lines[shown].to_vec()) {
                    fonts::cover(ui, &line);
                    ui.add(
                        Label::new(RichText::new(line).font(fonts::code()).line_height(Some(LINE_HEIGHT)))
                            .extend()
                            .selectable(true),
                    );
                }
            },
        );
    });
}

/// Gives `read` the lines on view, and how many more were written.
pub fn read<T>(tab: &Tab, read: impl FnOnce(&[String], u64) -> T) -> T {
    match (previewed(tab), &tab.run) {
        (Some((_, preview)), _) => read(&preview.log.lines, preview.log.lines_left_out),
        (None, Some(run)) => run.recorder.read(|log| read(&log.lines, log.lines_left_out)),
        (None, None) => read(&[], 0),
    }
}

/// The step on view, if its preview wrote lines and there is no run of the graph as it is now.
fn previewed(tab: &Tab) -> Option<(&str, &Preview)> {
    if tab.run.as_ref().is_some_and(|run| run.is_going() || !run.is_outdated) {
        return None;
    }
    let step = tab.source_of_view()?.step.as_str();
    let preview = tab.previews.get(&tab.analysis, step, tab.extent)?;
    (!preview.log.lines.is_empty()).then_some((step, &**preview))
}
