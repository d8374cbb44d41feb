//! The menu of columns, which is searched by typing.

use arrow::datatypes::FieldRef;
use egui::{Key, Modifiers, Popup, PopupCloseBehavior, Response, ScrollArea};
use penstock_base::types;

use crate::look::widgets::{self, ListRow};
use crate::look::{icons, text};

const WIDTH: f32 = 250.0;

/// Opens under `button`, and gives the picked column as a setting spells it. `origin` may say which input has one.
pub fn pick_column(
    button: &Response,
    columns: impl FnOnce() -> Vec<FieldRef>,
    origin: impl Fn(&str) -> Option<&'static str>,
) -> Option<String> {
    let (id, is_opening) = (button.id.with("search"), button.clicked());
    let menu = Popup::menu(button).gap(4.0).close_behavior(PopupCloseBehavior::CloseOnClickOutside);
    let shown = menu.show(|ui| {
        ui.set_width(WIDTH);
        let (mut search, chosen): (String, usize) =
            ui.data(|data| data.get_temp(id)).filter(|_| !is_opening).unwrap_or_default();
        let [up, down, enter] = [Key::ArrowUp, Key::ArrowDown, Key::Enter]
            .map(|key| !is_opening && ui.input_mut(|input| input.consume_key(Modifiers::NONE, key)));
        let field = widgets::search_field(ui, id, &mut search, "Search columns", WIDTH);
        if !field.has_focus() {
            field.request_focus();
        }
        let mut columns = columns();
        let rank = |column: &FieldRef| text::rank(&search, column.name(), "");
        columns.retain(|column| rank(column).is_some());
        columns.sort_by_cached_key(rank);
        let moved = if field.changed() { 0 } else { (chosen + usize::from(down)).saturating_sub(usize::from(up)) };
        let chosen = moved.min(columns.len().saturating_sub(1));
        let mut picked = columns.get(chosen).filter(|_| enter);
        ScrollArea::vertical().max_height(400.0).min_scrolled_height(400.0).show(ui, |ui| {
            ui.spacing_mut().item_spacing.y = 0.0;
            if columns.is_empty() {
                let why = if search.is_empty() { "No columns to choose from" } else { "No column has that name" };
                ui.add_enabled_ui(false, |ui| ListRow::new(icons::COLUMNS, why).show(ui));
            }
            for (index, column) in columns.iter().enumerate() {
                let origin = origin(column.name()).map(|input| format!("{input}  ·  ")).unwrap_or_default();
                let detail = origin + &types::name(column.data_type());
                let row = ListRow::new(icons::of_type(column.data_type()), column.name()).detail(&detail);
                let row = ListRow { selected: index == chosen, ..row }.show(ui);
                if index == chosen && (up || down || field.changed()) {
                    row.scroll_to_me(None);
                }
                picked = row.clicked().then_some(column).or(picked);
            }
        });
        if picked.is_some() {
            field.surrender_focus();
            ui.close();
        }
        ui.data_mut(|data| _ = data.insert_temp(id, (search, chosen)));
        picked.map(|column| penstock_graph::as_setting(column.name()))
    });
    shown?.inner
}
