//! The lines that DS2 code wrote with PUT.

use egui::{Frame, Label, Margin, RichText, ScrollArea, Ui};
use penstock_base::words;

use crate::look::{fonts, icons, text, widgets};
use crate::tab::Tab;

const LINE_HEIGHT: f32 = 18.0;

pub fn ui(ui: &mut Ui, tab: &Tab) {
    let (lines, left_out) =
        tab.run.as_ref().map_or((0, 0), |run| run.recorder.read(|log| (log.lines.len(), log.lines_left_out)));
    let Some(run) = tab.run.as_ref().filter(|_| lines > 0) else {
        return widgets::empty_state(
            ui,
            icons::TERMINAL_WINDOW,
            "The log is empty",
            "What DS2 code writes with `put` during a run is here.",
        );
    };
    Frame::new().inner_margin(Margin::symmetric(16, 8)).show(ui, |ui| {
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
        ScrollArea::both().id_salt("log").auto_shrink(false).stick_to_bottom(run.is_going()).show_rows(
            ui,
            LINE_HEIGHT,
            lines,
            |ui, shown| {
                for line in run.recorder.read(|log| log.lines[shown].to_vec()) {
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
