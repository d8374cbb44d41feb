//! Small tables of figures.

use egui::{Align2, Color32, Response, Sense, Ui, WidgetType, vec2};

use crate::look::{fonts, tokens, widgets};

const ROW_HEIGHT: f32 = 25.0;

/// The first column takes what the others leave, and they are set to the right.
pub struct Table<'a> {
    pub headings: &'a [&'a str],
    pub figure_width: f32,
}

impl Table<'_> {
    pub fn header(&self, ui: &mut Ui) {
        ui.spacing_mut().item_spacing.y = 0.0;
        let cells: Vec<_> =
            self.headings.iter().map(|heading| ((*heading).to_owned(), tokens(ui).text_faint)).collect();
        self.line(ui, &cells, None);
    }

    pub fn row(&self, ui: &mut Ui, cells: &[(String, Color32)], is_selected: bool) -> Response {
        self.line(ui, cells, Some(is_selected))
    }

    fn line(&self, ui: &mut Ui, cells: &[(String, Color32)], selected: Option<bool>) -> Response {
        let (rect, response) = ui.allocate_exact_size(
            vec2(ui.available_width(), ROW_HEIGHT),
            if selected.is_some() { Sense::click() } else { Sense::hover() },
        );
        if !ui.is_rect_visible(rect) {
            return response;
        }
        let (tokens, painter) = (tokens(ui), ui.painter());
        match selected {
            None => _ = painter.hline(rect.x_range(), rect.bottom() - 1.0, tokens.hairline()),
            Some(true) => _ = painter.rect_filled(rect, widgets::RADIUS, tokens.tint(tokens.accent)),
            Some(false) if response.hovered() => _ = painter.rect_filled(rect, widgets::RADIUS, tokens.hover),
            Some(false) => {}
        }
        let font = if selected.is_some() { fonts::body() } else { fonts::small() };
        for (index, (text, colour)) in cells.iter().enumerate() {
            let figures_after = (cells.len() - 1 - index) as f32 * self.figure_width;
            match index {
                0 => widgets::paint_text(
                    painter,
                    rect.left_center() + vec2(6.0, 0.0),
                    Align2::LEFT_CENTER,
                    text,
                    font.clone(),
                    *colour,
                    rect.width() - figures_after - 12.0,
                ),
                _ => widgets::paint_text(
                    painter,
                    rect.right_center() - vec2(figures_after + 6.0, 0.0),
                    Align2::RIGHT_CENTER,
                    text,
                    font.clone(),
                    *colour,
                    self.figure_width - 4.0,
                ),
            };
        }
        let spoken: Vec<&str> = cells.iter().map(|(text, _)| text.as_str()).collect();
        widgets::finish(ui, response, WidgetType::Button, &spoken.join(", "))
    }
}
