//! The list of steps, from which they are dragged to the canvas.

use egui::{Align2, CursorIcon, Frame, Id, Margin, Rect, ScrollArea, Sense, Ui, Vec2, WidgetType, vec2};
use penstock_graph::{StepSettings, kind_shape};
use penstock_steps::{KINDS, StepKind};

use crate::action::{Action, Actions};
use crate::canvas::DraggedStep;
use crate::look::{fonts, text, tokens, widgets};

#[derive(Default)]
pub struct Palette {
    search: String,
}

pub fn help(kind: &StepKind) -> &'static str {
    kind_shape(kind.name).map_or("", |shape| &shape.help)
}

/// The kinds of step that answer a search, the best first.
pub fn search(search: &str) -> Vec<&'static StepKind> {
    let rank =
        |kind: &StepKind| if search.trim().is_empty() { Some(0) } else { text::rank(search, kind.name, help(kind)) };
    let mut found: Vec<_> = KINDS.iter().filter_map(|kind| Some((rank(kind)?, kind))).collect();
    found.sort_by_key(|(rank, kind)| (*rank, kind.family));
    found.into_iter().map(|(_, kind)| kind).collect()
}

impl Palette {
    pub fn ui(&mut self, ui: &mut Ui, actions: &mut Actions) {
        let field = Frame::new().inner_margin(Margin { left: 10, right: 10, top: 10, bottom: 0 });
        let field = field
            .show(ui, |ui| {
                widgets::search_field(
                    ui,
                    Id::new("search steps"),
                    &mut self.search,
                    "Search steps",
                    ui.available_width(),
                )
            })
            .inner;
        let kinds = search(&self.search);
        if let Some(kind) = kinds.first().filter(|_| {
            field.lost_focus() && !self.search.is_empty() && ui.input(|input| input.key_pressed(egui::Key::Enter))
        }) {
            actions.push(Action::Append(StepSettings::new(kind.name)));
            self.search.clear();
        }
        ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
            Frame::new().inner_margin(Margin { left: 6, right: 6, top: 0, bottom: 8 }).show(ui, |ui| {
                ui.spacing_mut().item_spacing.y = 0.0;
                for (index, kind) in kinds.iter().enumerate() {
                    if self.search.trim().is_empty() && (index == 0 || kinds[index - 1].family != kind.family) {
                        let margin = Margin { left: 6, right: 0, top: if index == 0 { 4 } else { 9 }, bottom: 3 };
                        Frame::new()
                            .inner_margin(margin)
                            .show(ui, |ui| widgets::section_heading(ui, &format!("{:?}", kind.family)));
                    }
                    entry(ui, kind, actions);
                }
                if kinds.is_empty() {
                    Frame::new()
                        .inner_margin(8)
                        .show(ui, |ui| text::help(ui, "No step has those words in its name or its help."));
                }
            });
        });
    }
}

fn entry(ui: &mut Ui, kind: &'static StepKind, actions: &mut Actions) {
    let (tokens, title) = (tokens(ui), text::title(kind.name));
    let (rect, response) = ui.allocate_exact_size(vec2(ui.available_width(), 27.0), Sense::click_and_drag());
    let paint = |painter: &egui::Painter, rect: Rect| {
        widgets::paint_step_icon(
            painter,
            Rect::from_center_size(rect.left_center() + vec2(16.0, 0.0), Vec2::splat(21.0)),
            kind.name,
        );
        painter.text(rect.left_center() + vec2(34.0, 0.0), Align2::LEFT_CENTER, &title, fonts::body(), tokens.text);
    };
    if response.hovered() {
        ui.painter().rect_filled(rect, widgets::RADIUS, tokens.hover);
    }
    paint(ui.painter(), rect);
    response.dnd_set_drag_payload(DraggedStep(kind.name));
    if let Some(pointer) = response.interact_pointer_pos().filter(|_| response.dragged()) {
        let (painter, chip) = (
            ui.layer_painter(egui::LayerId::new(egui::Order::Tooltip, response.id)),
            Rect::from_center_size(pointer, vec2(132.0, 32.0)),
        );
        painter.rect(chip, 8.0, tokens.raised, (1.0, tokens.border_strong), egui::StrokeKind::Inside);
        paint(&painter, chip);
    }
    let response =
        widgets::finish(ui, response, WidgetType::Button, &format!("Add {title}")).on_hover_cursor(CursorIcon::Grab);
    if response.on_hover_ui(|ui| _ = text::help(ui, text::summary(help(kind)))).clicked() {
        actions.push(Action::Append(StepSettings::new(kind.name)));
    }
}
