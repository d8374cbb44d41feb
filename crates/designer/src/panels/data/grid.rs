//! A grid that draws only the cells in sight. It scrolls by a count of rows, since at millions of them an offset in
//! points would be too coarse for an `f32`.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use egui::{
    Align2, CursorIcon, Id, Key, Painter, Pos2, Rangef, Rect, Response, Sense, Stroke, StrokeKind, Ui, WidgetInfo,
    WidgetType, pos2, vec2,
};
use penstock_base::{types, words};
use penstock_graph::Wire;

use super::menus;
use super::sheet::{Quality, Sheet, SheetKey, Sort};
use crate::action::{Action, Actions};
use crate::jobs::Derived;
use crate::look::widgets::{self, paint_icon, paint_text};
use crate::look::{fonts, icons, text, tokens};
use crate::tab::Tab;

const ROW_HEIGHT: f32 = 25.0;
const HEADER_HEIGHT: f32 = 50.0;
const PADDING: f32 = 10.0;
const BAR_WIDTH: f32 = 10.0;
/// More of a cell than this could not be seen, and would be slow to lay out.
const MOST_CHARACTERS: usize = 300;
const MOST_COPIED_CELLS: usize = 200_000;

#[derive(Default)]
pub struct Grid {
    /// The output that the sort, the scroll and the selection belong to.
    wire: Wire,
    pub(super) sort: Option<(String, bool)>,
    first_row: f64,
    left: f32,
    /// How many columns the step adds to those of its input, and the one to scroll to when that changes.
    added: usize,
    to_reveal: Option<usize>,
    /// By name, where the user has dragged one.
    dragged_widths: HashMap<String, f32>,
    fitted_widths: (Option<SheetKey>, Vec<f32>),
    /// Two corners, as row on screen and column.
    selection: Option<[(usize, usize); 2]>,
    order: Derived<(SheetKey, String, Option<Sort>), (SheetKey, Arc<Vec<u32>>)>,
    qualities: Derived<SheetKey, (SheetKey, Vec<Quality>)>,
    shown: Option<Shown>,
}

/// The rows in the order on screen.
#[derive(Clone)]
struct Shown {
    sheet: Arc<Sheet>,
    order: Option<Arc<Vec<u32>>>,
}

impl Shown {
    fn len(&self) -> usize {
        self.order.as_ref().map_or(self.sheet.row_count(), |order| order.len())
    }

    fn row(&self, line: usize) -> usize {
        self.order.as_ref().map_or(line, |order| order[line] as usize)
    }
}

impl Grid {
    pub fn id() -> Id {
        Id::new("grid")
    }

    pub fn matches(&self) -> Option<usize> {
        self.shown.as_ref()?.order.as_ref().map(|order| order.len())
    }

    /// The selected cells, as a spreadsheet would copy them.
    pub fn copied(&self, with_names: bool) -> penstock_base::Result<String> {
        let (Some(shown), Some((lines, columns))) = (&self.shown, self.selected()) else { return Ok(String::new()) };
        if lines.clone().count() * columns.clone().count() > MOST_COPIED_CELLS {
            let message = format!("at most {} cells can be copied", words::grouped(MOST_COPIED_CELLS as u64));
            return Err(penstock_base::Diagnostic::invalid(message).hint("add a Write step to save more"));
        }
        let quoted = |text: String| {
            if text.contains(['\t', '\n', '\r']) || text.starts_with('"') {
                format!("\"{}\"", text.replace('"', "\"\""))
            } else {
                text
            }
        };
        let line =
            |cell: &dyn Fn(usize) -> String| columns.clone().map(cell).map(quoted).collect::<Vec<_>>().join("\t");
        let names = with_names.then(|| line(&|column| shown.sheet.rows.schema.field(column).name().clone()));
        let rows = lines.map(|number| line(&|column| shown.sheet.text(shown.row(number), column).unwrap_or_default()));
        Ok(names.into_iter().chain(rows).collect::<Vec<_>>().join("\n"))
    }

    pub fn select_all(&mut self) {
        self.selection = self.shown.as_ref().and_then(|shown| {
            Some([(0, 0), (shown.len().checked_sub(1)?, shown.sheet.column_count().checked_sub(1)?)])
        });
    }

    pub fn ui(&mut self, ui: &mut Ui, tab: &Tab, wire: &Wire, sheet: &Arc<Sheet>, search: &str, actions: &mut Actions) {
        let shown = self.follow(ui, tab, wire, sheet, search);
        let (all, _) = ui.allocate_exact_size(ui.available_size(), Sense::hover());
        let gutter = 22.0 + 7.0 * words::grouped(sheet.row_count() as u64).len().max(2) as f32;
        let body = Rect::from_min_max(all.min + vec2(gutter, HEADER_HEIGHT), all.max);
        let widths = sheet
            .rows
            .schema
            .fields()
            .iter()
            .zip(&self.fitted_widths.1)
            .map(|(field, fitted)| *self.dragged_widths.get(field.name()).unwrap_or(fitted));
        let edges: Vec<f32> = std::iter::once(0.0)
            .chain(widths.scan(0.0, |edge, width| Some(*edge + width).inspect(|next| *edge = *next)))
            .collect();

        if let Some(column) = self.to_reveal.take() {
            self.left = self.left.max(edges[column + 1] + 2.0 * BAR_WIDTH - body.width());
        }

        let response = ui.interact(body, Self::id(), Sense::click_and_drag());
        response.widget_info(|| {
            WidgetInfo::labeled(
                WidgetType::Other,
                true,
                format!("Table of {}", words::count(shown.len() as u64, "row")),
            )
        });
        self.point_and_type(ui, &response, &shown, &edges);
        self.scroll(ui, all, body, shown.len(), edges[edges.len() - 1]);

        let spans = edges.windows(2).map(|edges| {
            Rangef::new(body.left() + edges[0] - self.left.round(), body.left() + edges[1] - self.left.round())
        });
        let columns: Vec<(usize, Rangef)> =
            spans.enumerate().filter(|(_, span)| span.intersects(body.x_range())).collect();
        self.paint_rows(ui, all, body, &shown, &columns);
        ui.painter().rect_filled(
            Rect::from_min_size(all.min, vec2(all.width(), HEADER_HEIGHT)),
            0.0,
            tokens(ui).sunken,
        );
        ui.painter().hline(all.x_range(), body.top(), tokens(ui).hairline());
        let header = Rect::from_x_y_ranges(body.x_range(), all.top()..=body.top());
        columns.iter().for_each(|&(column, span)| {
            self.header(ui, tab, sheet, column, (Rect::from_x_y_ranges(span, header.y_range()), header), actions)
        });
        self.scroll_bars(ui, body, shown.len(), edges[edges.len() - 1]);
        if let Some([(line, column), _]) = self.selection {
            widgets::context_menu(&response, |ui| menus::cell(ui, self, sheet, shown.row(line), column, actions));
        }
    }

    fn follow(&mut self, ui: &Ui, tab: &Tab, wire: &Wire, sheet: &Arc<Sheet>, search: &str) -> Shown {
        if self.wire != *wire {
            (self.wire, self.sort, self.selection, self.first_row, self.left) = (wire.clone(), None, None, 0.0, 0.0);
            self.added = 0;
        }
        let added: Vec<usize> = (0..sheet.column_count())
            .filter(|&column| is_added(tab, wire, sheet.rows.schema.field(column).name()))
            .collect();
        if std::mem::replace(&mut self.added, added.len()) < added.len() && added.len() < sheet.column_count() {
            self.to_reveal = added.get(2).or(added.last()).copied();
        }
        let key = SheetKey(sheet.clone());
        if self.fitted_widths.0.as_ref() != Some(&key) {
            self.fitted_widths = (
                Some(key.clone()),
                (0..sheet.column_count()).map(|column| fitted_width(ui.painter(), sheet, column)).collect(),
            );
        }
        let sort = self.sort.as_ref().and_then(|(name, descending)| {
            Some(Sort { column: sheet.rows.schema.index_of(name).ok()?, descending: *descending })
        });
        let order = (sort.is_some() || !search.is_empty()).then(|| {
            let found = self.order.get(&tab.jobs, (key.clone(), search.to_owned(), sort), || {
                let (key, search) = (key.clone(), search.to_owned());
                move |cancel: &_| Ok((key.clone(), Arc::new(key.0.order(&search, sort, cancel)?)))
            });
            found.and_then(|found| found.as_ref().ok()).filter(|(of, _)| *of == key).map(|(_, order)| order.clone())
        });
        if order.is_none() {
            self.order = Derived::default();
        }
        let shown = Shown { sheet: sheet.clone(), order: order.flatten() };
        self.selection.take_if(|corners| {
            corners.iter().any(|&(line, column)| line >= shown.len() || column >= sheet.column_count())
        });
        self.shown.insert(shown).clone()
    }

    fn selected(&self) -> Option<(RangeInclusive<usize>, RangeInclusive<usize>)> {
        self.selection
            .map(|[one, other]| (one.0.min(other.0)..=one.0.max(other.0), one.1.min(other.1)..=one.1.max(other.1)))
    }

    fn point_and_type(&mut self, ui: &Ui, response: &Response, shown: &Shown, edges: &[f32]) {
        let (Some(last_line), Some(last_column)) =
            (shown.len().checked_sub(1), shown.sheet.column_count().checked_sub(1))
        else {
            return;
        };
        let (body, extends) = (response.rect, ui.input(|input| input.modifiers.shift));
        let mut target = response.interact_pointer_pos().map(|at: Pos2| {
            let line = (self.first_row + f64::from((at.y - body.top()) / ROW_HEIGHT)) as usize;
            (
                line.min(last_line),
                edges
                    .partition_point(|&edge| edge <= at.x - body.left() + self.left)
                    .saturating_sub(1)
                    .min(last_column),
            )
        });
        let (is_press, is_secondary) = ui.input(|input| {
            (input.pointer.any_pressed(), input.pointer.secondary_down() || input.pointer.secondary_released())
        });
        if target.is_some() {
            response.request_focus();
        }
        let is_inside = self
            .selected()
            .zip(target)
            .is_some_and(|((lines, columns), (line, column))| lines.contains(&line) && columns.contains(&column));
        target.take_if(|_| is_secondary && is_inside);
        let mut keeps_anchor = extends || target.is_some() && !is_press;
        let page = (body.height() / ROW_HEIGHT) as isize;
        if response.has_focus() {
            ui.memory_mut(|memory| {
                memory.set_focus_lock_filter(
                    response.id,
                    egui::EventFilter { horizontal_arrows: true, vertical_arrows: true, ..Default::default() },
                )
            });
            let far = last_line as isize;
            let moves = [
                (Key::ArrowUp, -1, 0),
                (Key::ArrowDown, 1, 0),
                (Key::ArrowLeft, 0, -1),
                (Key::ArrowRight, 0, 1),
                (Key::PageUp, -page, 0),
                (Key::PageDown, page, 0),
                (Key::Home, -far, 0),
                (Key::End, far, 0),
            ];
            if let Some((_, down, across)) =
                moves.into_iter().find(|(key, ..)| ui.input(|input| input.key_pressed(*key)))
            {
                let (line, column) = self.selection.map_or((0, 0), |corners| corners[1]);
                (target, keeps_anchor) = (
                    Some((
                        line.saturating_add_signed(down).min(last_line),
                        column.saturating_add_signed(across).min(last_column),
                    )),
                    extends,
                );
            }
        }
        if let Some((line, column)) = target {
            self.selection = Some([
                self.selection.filter(|_| keeps_anchor).map_or((line, column), |corners| corners[0]),
                (line, column),
            ]);
            self.first_row =
                self.first_row.max(line as f64 + 1.0 - f64::from(body.height() / ROW_HEIGHT)).min(line as f64);
            self.left = self.left.max(edges[column + 1] - body.width()).min(edges[column]);
        }
    }

    fn scroll(&mut self, ui: &Ui, all: Rect, body: Rect, lines: usize, width: f32) {
        let delta = if ui.rect_contains_pointer(all) {
            ui.input(|input| input.smooth_scroll_delta())
        } else {
            egui::Vec2::ZERO
        };
        let last_start = (lines as f64 - f64::from((body.height() - BAR_WIDTH) / ROW_HEIGHT)).max(0.0);
        self.first_row = (self.first_row - f64::from(delta.y / ROW_HEIGHT)).clamp(0.0, last_start);
        self.left = (self.left - delta.x).clamp(0.0, (width + BAR_WIDTH - body.width()).max(0.0));
    }

    fn scroll_bars(&mut self, ui: &Ui, body: Rect, lines: usize, width: f32) {
        let upright = Rect::from_min_max(pos2(body.right() - BAR_WIDTH, body.top()), body.max);
        self.first_row = scroll_bar(
            ui,
            upright,
            1,
            self.first_row,
            f64::from((body.height() - BAR_WIDTH) / ROW_HEIGHT),
            lines as f64,
        );
        let level = Rect::from_min_max(pos2(body.left(), body.bottom() - BAR_WIDTH), body.max - vec2(BAR_WIDTH, 0.0));
        self.left =
            scroll_bar(ui, level, 0, f64::from(self.left), f64::from(body.width() - BAR_WIDTH), f64::from(width))
                as f32;
    }

    fn paint_rows(&self, ui: &Ui, all: Rect, body: Rect, shown: &Shown, columns: &[(usize, Rangef)]) {
        let tokens = tokens(ui);
        let (whole, cells) = (ui.painter_at(Rect::from_x_y_ranges(all.x_range(), body.y_range())), ui.painter_at(body));
        let first = self.first_row as usize;
        let top_of =
            |line: usize| (body.top() + ((line as f64 - self.first_row) * f64::from(ROW_HEIGHT)) as f32).round();
        let (selected, has_focus) = (self.selected(), ui.memory(|memory| memory.has_focus(Self::id())));
        let lines = first..shown.len().min(first + (body.height() / ROW_HEIGHT) as usize + 2);
        for line in lines.clone() {
            let (band, row) = (Rangef::new(top_of(line), top_of(line + 1)), shown.row(line));
            whole.hline(all.x_range(), band.max - 0.5, Stroke::new(1.0, tokens.border.gamma_multiply(0.6)));
            whole.text(
                pos2(body.left() - PADDING, band.center()),
                Align2::RIGHT_CENTER,
                words::grouped(row as u64 + 1),
                fonts::small(),
                tokens.text_faint,
            );
            for &(column, span) in columns {
                let rect = Rect::from_x_y_ranges(span, band);
                if selected.as_ref().is_some_and(|(lines, columns)| lines.contains(&line) && columns.contains(&column))
                {
                    cells.rect_filled(rect, 0.0, if has_focus { tokens.tint(tokens.accent) } else { tokens.hover });
                }
                if has_focus && self.selection.is_some_and(|corners| corners[1] == (line, column)) {
                    cells.rect_stroke(rect, 0.0, Stroke::new(1.0, tokens.accent), StrokeKind::Inside);
                }
                paint_cell(
                    &cells,
                    rect,
                    shown.sheet.text(row, column).as_deref(),
                    shown.sheet.rows.schema.field(column).data_type().is_numeric(),
                );
            }
        }
        for x in columns.iter().map(|(_, span)| span.max).filter(|x| *x > body.left()).chain([body.left()]) {
            whole.vline(x - 0.5, body.top()..=top_of(lines.end), Stroke::new(1.0, tokens.border.gamma_multiply(0.6)));
        }
        if lines.is_empty() {
            cells.text(
                body.center(),
                Align2::CENTER_CENTER,
                if shown.sheet.row_count() == 0 { "No rows" } else { "No row has that text" },
                fonts::body(),
                tokens.text_faint,
            );
        }
    }

    fn header(
        &mut self,
        ui: &Ui,
        tab: &Tab,
        sheet: &Arc<Sheet>,
        column: usize,
        (rect, clip): (Rect, Rect),
        actions: &mut Actions,
    ) {
        let (tokens, painter, field) = (tokens(ui), ui.painter_at(clip), sheet.rows.schema.field(column));
        let (id, name) = (Self::id().with(column), field.name());
        let response = ui.interact(rect.intersect(clip), id, Sense::CLICK);
        response.widget_info(|| WidgetInfo::labeled(WidgetType::Button, true, format!("Column {name}")));
        let is_traced = tab.lineage.as_ref().is_some_and(|lineage| lineage.column == *name);
        if is_traced || response.contains_pointer() {
            painter.rect_filled(rect, 0.0, if is_traced { tokens.tint(tokens.accent) } else { tokens.hover });
        }
        painter.vline(rect.right() - 0.5, rect.y_range(), tokens.hairline());
        let at = |x: f32, y: f32| rect.min + vec2(PADDING + x, y);
        paint_text(
            &painter,
            at(0.0, 14.0),
            Align2::LEFT_CENTER,
            name,
            fonts::strong(),
            if is_added(tab, &self.wire, name) { tokens.accent } else { tokens.text },
            rect.width() - PADDING - 24.0,
        );
        paint_icon(&painter, at(6.0, 31.0), icons::of_type(field.data_type()), 12.0, tokens.text_faint);
        paint_text(
            &painter,
            at(16.0, 31.0),
            Align2::LEFT_CENTER,
            &types::name(field.data_type()),
            fonts::small(),
            tokens.text_faint,
            rect.width() - 2.0 * PADDING - 16.0,
        );

        let key = SheetKey(sheet.clone());
        let qualities = self.qualities.get(&tab.jobs, key.clone(), || {
            let key = key.clone();
            move |_: &_| Ok((key.clone(), (0..key.0.column_count()).map(|column| key.0.quality(column)).collect()))
        });
        let quality = qualities
            .and_then(|found| found.as_ref().ok())
            .filter(|(of, _)| *of == key)
            .map(|(_, qualities)| qualities[column]);
        quality.iter().for_each(|quality| {
            paint_quality(
                &painter,
                Rect::from_min_size(at(0.0, 42.0), vec2(rect.width() - 2.0 * PADDING, 3.0)),
                *quality,
            )
        });

        let direction = self.sort.as_ref().filter(|(sorted, _)| sorted == name).map(|(_, descending)| *descending);
        let corner = Rect::from_center_size(pos2(rect.right() - 15.0, rect.top() + 14.0), vec2(20.0, 22.0));
        let sorter = ui.interact(corner.intersect(clip), id.with("sort"), Sense::CLICK);
        sorter.widget_info(|| WidgetInfo::labeled(WidgetType::Button, true, format!("Sort by {name}")));
        if direction.is_some() || response.contains_pointer() {
            let icon =
                direction.map_or(
                    icons::ARROWS_DOWN_UP,
                    |descending| if descending { icons::ARROW_DOWN } else { icons::ARROW_UP },
                );
            paint_icon(
                &painter,
                corner.center(),
                icon,
                13.0,
                if direction.is_some() || sorter.hovered() { tokens.accent } else { tokens.text_muted },
            );
        }
        if sorter.clicked() {
            self.sort = (direction != Some(true)).then(|| (name.clone(), direction.is_some()));
        }
        let edge = ui.interact(
            Rect::from_x_y_ranges(rect.right() - 4.0..=rect.right(), rect.y_range()).intersect(clip),
            id.with("edge"),
            Sense::DRAG,
        );
        if let Some(pointer) = edge.on_hover_and_drag_cursor(CursorIcon::ResizeColumn).interact_pointer_pos() {
            self.dragged_widths.insert(name.clone(), (pointer.x - rect.left()).round().max(56.0));
        }
        if response.clicked() {
            actions.push(Action::Trace((!is_traced).then(|| name.clone())));
        }
        widgets::context_menu(&response, |ui| menus::column(ui, self, sheet, column, actions));
        response.on_hover_ui(|ui| {
            ui.label(text::strong(name));
            quality.iter().for_each(|quality| _ = text::help(ui, &describe_quality(*quality)));
            text::help(ui, "Click to see where it came from.");
        });
    }
}

/// Whether the step has an input, and that lacks the column.
fn is_added(tab: &Tab, wire: &Wire, column: &str) -> bool {
    let input = tab.analysis.steps.get(&wire.step).and_then(|step| step.inputs.first()?.as_ref());
    input.is_some_and(|input| input.fields().iter().all(|field| field.name() != column))
}

pub fn describe_quality(Quality { valid, null, empty, rejected }: Quality) -> String {
    let parts = [(valid, "valid"), (null, "null"), (empty, "empty"), (rejected, "rejected")];
    parts
        .iter()
        .filter(|(count, label)| *count > 0 || *label == "valid")
        .map(|(count, label)| format!("{} {label}", words::grouped(*count as u64)))
        .collect::<Vec<_>>()
        .join(", ")
}

/// Even one bad cell in a million gets a sliver that can be seen.
pub fn paint_quality(painter: &Painter, mut rect: Rect, quality: Quality) {
    let (tokens, width) = (tokens(painter.ctx()), rect.width());
    let total = (quality.valid + quality.null + quality.empty + quality.rejected).max(1) as f32;
    for (count, colour) in [(quality.rejected, tokens.danger), (quality.null + quality.empty, tokens.border_strong)]
        .into_iter()
        .filter(|(count, _)| *count > 0)
    {
        let share = Rect::from_min_max(
            pos2((rect.right() - (width * count as f32 / total).max(4.0)).max(rect.left()), rect.top()),
            rect.max,
        );
        painter.rect_filled(share, 1.5, colour);
        rect.max.x = share.left() - 1.0;
    }
    if quality.valid > 0 && rect.is_positive() {
        painter.rect_filled(rect, 1.5, tokens.success.gamma_multiply(0.75));
    }
}

/// A null and empty text each get a faint word. Spaces at either end, tabs and line breaks are shown.
fn paint_cell(painter: &Painter, rect: Rect, text: Option<&str>, is_number: bool) {
    let tokens = tokens(painter.ctx());
    let (at, anchor) = if is_number {
        (rect.right_center() - vec2(PADDING, 0.0), Align2::RIGHT_CENTER)
    } else {
        (rect.left_center() + vec2(PADDING, 0.0), Align2::LEFT_CENTER)
    };
    let Some(text) = text.filter(|text| !text.is_empty()) else {
        let inset = vec2(if is_number { -4.0 } else { 4.0 }, 0.0);
        let word =
            painter.text(at + inset, anchor, text.map_or("null", |_| "empty"), fonts::small(), tokens.text_faint);
        let (fill, border) = if text.is_none() {
            (tokens.text_faint.gamma_multiply(0.13), Stroke::NONE)
        } else {
            (egui::Color32::TRANSPARENT, tokens.hairline())
        };
        painter.rect(word.expand2(vec2(4.0, 1.0)), 4.0, fill, border, StrokeKind::Inside);
        return;
    };
    let text = &text[..text.floor_char_boundary(MOST_CHARACTERS)];
    let (lead, trail) = (
        text.len() - text.trim_start_matches(' ').len(),
        text.trim_start_matches(' ').len() - text.trim_matches(' ').len(),
    );
    let visible = format!(
        "{}{}{}",
        "·".repeat(lead),
        text.trim_matches(' ').replace('\n', "↵").replace('\t', "→"),
        "·".repeat(trail)
    );
    paint_text(painter, at, anchor, &visible, fonts::body(), tokens.text, rect.width() - 2.0 * PADDING + 2.0);
}

fn fitted_width(painter: &Painter, sheet: &Sheet, column: usize) -> f32 {
    let field = sheet.rows.schema.field(column);
    let width = |text: &str, font| {
        painter.layout_no_wrap(text.chars().take(100).collect(), font, egui::Color32::PLACEHOLDER).size().x
    };
    let longest = (0..sheet.row_count().min(100))
        .filter_map(|row| sheet.text(row, column))
        .max_by_key(|text| text.chars().count())
        .unwrap_or_default();
    let widths = [
        width(field.name(), fonts::strong()) + 16.0,
        width(&types::name(field.data_type()), fonts::small()) + 18.0,
        width(&longest, fonts::body()) + 8.0,
    ];
    (widths.into_iter().fold(72.0, f32::max) + 2.0 * PADDING)
        .min(if sheet.column_count() <= 4 { 640.0 } else { 340.0 })
        .round()
}

/// Gives the new start of the `seen` part of `total`. `axis` is 0 across and 1 down.
fn scroll_bar(ui: &Ui, track: Rect, axis: usize, start: f64, seen: f64, total: f64) -> f64 {
    if total <= seen || seen <= 0.0 {
        return 0.0;
    }
    let length = (track.size()[axis] * (seen / total) as f32).max(28.0);
    let travel = f64::from(track.size()[axis] - length).max(1.0);
    let response = ui.interact(track, Grid::id().with(("bar", axis)), Sense::DRAG);
    let mut thumb = track;
    thumb.min[axis] += (start / (total - seen) * travel) as f32;
    thumb.max[axis] = thumb.min[axis] + length;
    let ink = tokens(ui).text_faint.gamma_multiply(if response.hovered() || response.dragged() { 0.8 } else { 0.4 });
    ui.painter().rect_filled(thumb.shrink(2.0), 3.0, ink);
    let moved = match response.interact_pointer_pos() {
        Some(pointer) if !thumb.expand(response.drag_delta().length()).contains(pointer) && response.drag_started() => {
            pointer[axis] - thumb.center()[axis]
        }
        _ => response.drag_delta()[axis],
    };
    (start + f64::from(moved) / travel * (total - seen)).clamp(0.0, total - seen)
}
