//! Telling `egui_graph` where the cards, notes and ports are. Its nodes are invisible, and only take the pointer.

use egui::emath::TSTransform;
use egui::{Color32, CursorIcon, Frame, Rect, Response, Sense, Ui, Vec2, WidgetInfo, WidgetType, vec2};
use egui_graph::node::{EdgeEvent, Node};
use egui_graph::{NodeCtx, NodeId, Show};

use super::diagram::{Diagram, note_node};
use super::paint::{Brush, FRAME_TITLE_HEIGHT, NAME_ZOOM};
use crate::look::tokens;
use crate::tab::{Tab, placement};

/// How near to a port a press starts a wire.
pub const SOCKET_REACH: f32 = 14.0;

pub struct Nodes {
    pub to_screen: TSTransform,
    /// A port that was pressed, with the index of its card.
    pub wire_started: Option<(usize, EdgeEvent)>,
    /// The nodes that the pointer is on, or is holding, or whose menu is open.
    pub touched: Vec<(NodeId, Response)>,
    /// A frame whose corner is being dragged, by its index among the notes.
    pub grip: Option<(usize, Response)>,
}

/// `held` is kept in play while the view scrolls away from it.
pub fn show(ui: &mut Ui, show: Show, tab: &Tab, diagram: &Diagram, held: Option<NodeId>) -> Nodes {
    let to_screen = ui.layer_transform_to_global(ui.layer_id()).unwrap_or_default();
    let mut nodes = Nodes { to_screen, wire_started: None, touched: Vec::new(), grip: None };
    let brush = Brush { painter: ui.painter().clone(), to_screen, tokens: tokens(ui) };
    let node =
        |id, size: Vec2| Node::from_id(id).max_width(size.x).socket_color(Color32::TRANSPARENT).animation_time(0.0);
    let mut note_touch = |id, response: &Response| {
        if response.contains_pointer() || response.is_pointer_button_down_on() || response.context_menu_opened() {
            nodes.touched.push((id, response.clone()));
        }
    };
    show.nodes(ui, |context, ui| {
        for (index, note) in tab.graph().notes.iter().enumerate() {
            let frame = placement::frame_rect(note);
            let size = frame.map_or_else(|| brush.note_size(note), |frame| vec2(frame.width(), FRAME_TITLE_HEIGHT));
            let shown = node(note_node(index), size)
                .show(context, ui, |node| blank(node, size, &format!("Note {}", note.text), |_, _| ()));
            note_touch(note_node(index), &shown);
            if let Some(frame) = frame {
                let corner = Rect::from_center_size(frame.max - Vec2::splat(8.0), Vec2::splat(20.0));
                let grip = ui
                    .interact(corner, ui.id().with(("grip", index)), Sense::DRAG)
                    .on_hover_and_drag_cursor(CursorIcon::ResizeNwSe);
                nodes.grip = (grip.dragged() || grip.drag_stopped()).then_some((index, grip)).or(nodes.grip.take());
            }
        }
        // Far out, hundreds of cards are in sight, and until a button is held only those by the pointer can matter.
        let is_pressed = ui.input(|input| input.pointer.primary_down() || input.pointer.primary_released());
        let in_play = match ui.pointer_latest_pos() {
            _ if to_screen.scaling > NAME_ZOOM || is_pressed => ui.clip_rect().expand(2.0 * SOCKET_REACH),
            Some(pointer) => to_screen.inverse() * Rect::from_center_size(pointer, Vec2::splat(120.0)),
            None => Rect::NOTHING,
        };
        for (index, card) in diagram.cards.iter().enumerate() {
            let is_in_play = in_play.intersects(Rect::from_min_size(tab.positions[&card.name], card.size));
            if !is_in_play && held != Some(card.id) && !tab.selection.steps.contains(&card.name) {
                continue;
            }
            let shown = node(card.id, card.size).show(context, ui, |node| {
                blank(node, card.size, &format!("Step {}", card.name), |sockets, top| {
                    card.inputs.iter().enumerate().for_each(|(index, port)| sockets.input_at(index, top + port.y));
                    card.outputs.iter().enumerate().for_each(|(index, port)| sockets.output_at(index, top + port.y));
                })
            });
            note_touch(card.id, &shown);
            if let Some(event @ EdgeEvent::Started { .. }) = shown.edge_event() {
                nodes.wire_started = Some((index, event));
            }
        }
    });
    nodes
}

fn blank(
    node: NodeCtx,
    size: Vec2,
    label: &str,
    place_sockets: impl FnOnce(&mut egui_graph::SocketLayout, f32),
) -> egui_graph::FramedResponse<()> {
    node.framed_with(Frame::NONE, |ui, sockets| {
        ui.set_min_size(size);
        ui.response().widget_info(|| WidgetInfo::labeled(WidgetType::Button, true, label));
        place_sockets(sockets, ui.min_rect().top());
    })
}
