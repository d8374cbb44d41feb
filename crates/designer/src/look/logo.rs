//! Penstock's mark: a pipe that falls from a high level to a low one.

use egui::epaint::CubicBezierShape;
use egui::{Color32, IconData, Painter, Pos2, Rect, Stroke, Vec2, pos2};

use super::tokens::LIGHT;

/// In a square of side 1.
const CORNER_RADIUS: f32 = 0.24;
const PIPE_RADIUS: f32 = 0.06;
const END_RADIUS: f32 = 0.11;

fn pipe() -> Vec<Pos2> {
    let points = [pos2(0.25, 0.31), pos2(0.66, 0.31), pos2(0.34, 0.69), pos2(0.75, 0.69)];
    let curve = CubicBezierShape::from_points_stroke(points, false, Color32::TRANSPARENT, Stroke::NONE);
    (0..=32).map(|step| curve.sample(step as f32 / 32.0)).collect()
}

pub fn paint(painter: &Painter, rect: Rect) {
    let (side, points) =
        (rect.width(), pipe().iter().map(|point| rect.lerp_inside(point.to_vec2())).collect::<Vec<_>>());
    painter.rect_filled(rect, CORNER_RADIUS * side, LIGHT.accent_fill);
    for end in [points[0], points[points.len() - 1]] {
        painter.circle_filled(end, END_RADIUS * side, LIGHT.on_accent);
    }
    painter.line(points, Stroke::new(2.0 * PIPE_RADIUS * side, LIGHT.on_accent));
}

/// For the task bar.
pub fn icon() -> IconData {
    const SIDE: u32 = 64;
    let (pipe, core) = (pipe(), Rect::from_center_size(pos2(0.5, 0.5), Vec2::splat(0.96 - 2.0 * CORNER_RADIUS)));
    let cover = |outside_by: f32| (0.5 - outside_by * SIDE as f32).clamp(0.0, 1.0);
    let pixel = |index: u32| {
        let at = pos2((index % SIDE) as f32 + 0.5, (index / SIDE) as f32 + 0.5) / SIDE as f32;
        let radius = |step: usize| if step == 0 || step == pipe.len() - 1 { END_RADIUS } else { PIPE_RADIUS };
        let to_pipe =
            pipe.iter().enumerate().map(|(step, point)| point.distance(at) - radius(step)).fold(1.0, f32::min);
        let [red, green, blue, _] = LIGHT.accent_fill.lerp_to_gamma(LIGHT.on_accent, cover(to_pipe)).to_array();
        [red, green, blue, (cover(core.distance_to_pos(at) - CORNER_RADIUS) * 255.0) as u8]
    };
    IconData { rgba: (0..SIDE * SIDE).flat_map(pixel).collect(), width: SIDE, height: SIDE }
}
