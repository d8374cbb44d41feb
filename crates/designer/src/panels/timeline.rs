//! A run: what each step counted, and when each stage's tasks ran.

use egui::{Align2, Color32, Frame, Panel, Rect, RichText, Sense, Ui, pos2, vec2};
use penstock_base::words;
use penstock_plan::TaskSpan;
use penstock_run::Status;
use penstock_run::history::{RunLog, StageLog};

use super::table::Table;
use crate::action::{Action, Actions};
use crate::look::{Tokens, fonts, icons, text, tokens, widgets};
use crate::tab::Tab;

const LABEL_WIDTH: f32 = 190.0;
const LANE_HEIGHT: f32 = 13.0;
/// A task that takes this many times as long as the median one, and long enough to matter, is marked.
const NOTABLE_SKEW: f64 = 3.0;
const NOTABLE_SECS: f64 = 0.05;

pub fn ui(ui: &mut Ui, tab: &Tab, actions: &mut Actions) {
    let Some(run) = &tab.run else {
        return widgets::empty_state(
            ui,
            icons::PLAY,
            "Not run yet",
            "Run the graph to see its rows counted and its stages timed.",
        );
    };
    let log = run.recorder.read(RunLog::without_lines);
    Panel::left("counts")
        .default_size(520.0)
        .size_range(360.0..=800.0)
        .frame(Frame::NONE)
        .show(ui, |ui| super::page(ui, "counts", |ui| counts(ui, &log, actions)));
    super::page(ui, "timeline", |ui| stages(ui, &log, run.seconds(), run.is_going(), actions));
}

pub fn outcome_look(tokens: &Tokens, log: &RunLog) -> (&'static str, Color32) {
    match log.report.as_ref().map(|report| report.status) {
        Some(Status::Succeeded) => (icons::CHECK_CIRCLE, tokens.success),
        Some(Status::Failed | Status::Invalid) => (icons::X_CIRCLE, tokens.danger),
        Some(Status::Stopped) => (icons::STOP_CIRCLE, tokens.warning),
        None => (icons::CIRCLE_DASHED, tokens.text_muted),
    }
}

pub fn counts(ui: &mut Ui, log: &RunLog, actions: &mut Actions) {
    let (tokens, table) =
        (tokens(ui), Table { headings: &["Step", "In", "Out", "Rejected", "Time"], figure_width: 84.0 });
    table.header(ui);
    for step in &log.counts {
        let rejected =
            (words::grouped(step.rejected), if step.rejected > 0 { tokens.danger } else { tokens.text_faint });
        let [rows_in, rows_out] = [step.rows_in, step.rows_out].map(|rows| (words::grouped(rows), tokens.text));
        if table
            .row(
                ui,
                &[
                    (step.name.clone(), tokens.text),
                    rows_in,
                    rows_out,
                    rejected,
                    (text::duration(step.seconds), tokens.text_muted),
                ],
                false,
            )
            .clicked()
        {
            actions.push(Action::Reveal(step.name.clone()));
        }
    }
}

pub fn stages(ui: &mut Ui, log: &RunLog, seconds: f64, is_going: bool, actions: &mut Actions) {
    let (icon, colour) = outcome_look(tokens(ui), log);
    ui.horizontal(|ui| {
        ui.label(RichText::new(icon).font(fonts::icon(16.0)).color(colour));
        ui.label(text::strong(if is_going { "Running".to_owned() } else { text::sentence(log.outcome()) }));
        let engine = (!log.start.engine.is_empty())
            .then(|| format!("  ·  {} engine, {}", log.start.engine, words::count(log.start.threads as u64, "thread")));
        ui.label(text::muted(ui, text::duration(seconds) + &engine.unwrap_or_default()));
    });
    log.report.iter().flat_map(|report| &report.errors).for_each(|error| super::problems::entry(ui, error, actions));
    let span = if is_going { seconds } else { log.last_task_end_secs() };
    for (number, stage) in log.stages.iter().enumerate() {
        stage_ui(ui, number, stage, span.max(1e-6));
    }
    if !log.stages.is_empty() {
        let (rect, _) = ui.allocate_exact_size(vec2(ui.available_width(), 14.0), Sense::hover());
        for quarter in 0..=4 {
            let anchor = [Align2::LEFT_TOP, Align2::CENTER_TOP, Align2::RIGHT_TOP]
                [usize::from(quarter > 0) + usize::from(quarter == 4)];
            let x = egui::lerp(rect.left() + LABEL_WIDTH..=rect.right(), quarter as f32 / 4.0);
            let time = span * f64::from(quarter) / 4.0;
            ui.painter().text(
                pos2(x, rect.top()),
                anchor,
                if span < 0.02 { format!("{:.1} ms", time * 1e3) } else { text::duration(time) },
                fonts::small(),
                tokens(ui).text_faint,
            );
        }
    }
}

fn stage_ui(ui: &mut Ui, number: usize, stage: &StageLog, span_secs: f64) {
    let (tokens, lanes) = (tokens(ui), lanes(&stage.tasks));
    let lane_count = lanes.iter().max().map_or(1, |last| last + 1) as f32;
    let lane_height = LANE_HEIGHT.min(120.0 / lane_count);
    let (rect, response) =
        ui.allocate_exact_size(vec2(ui.available_width(), (lane_count * lane_height + 6.0).max(34.0)), Sense::hover());
    let (track, painter) = (Rect::from_min_max(rect.min + vec2(LABEL_WIDTH, 0.0), rect.max), ui.painter());
    let duration = |task: &TaskSpan| task.end_secs - task.start_secs;
    let slowest = stage.tasks.iter().map(duration).fold(0.0, f64::max);
    let is_skewed = stage.skew() >= NOTABLE_SKEW && slowest >= NOTABLE_SECS;

    let title = painter.text(
        rect.min + vec2(0.0, 8.0),
        Align2::LEFT_CENTER,
        format!("Stage {}", number + 1),
        fonts::small_strong(),
        tokens.text,
    );
    let (remark, ink) = match stage.spilled_bytes() {
        0 if is_skewed => (format!("skewed {:.0}×", stage.skew()), tokens.warning),
        0 => (words::count(stage.tasks.len() as u64, "task"), tokens.text_faint),
        bytes => (format!("spilled {}", words::bytes(bytes)), tokens.danger),
    };
    painter.text(title.right_center() + vec2(6.0, 0.0), Align2::LEFT_CENTER, remark, fonts::small(), ink);
    widgets::paint_text(
        painter,
        rect.min + vec2(0.0, 24.0),
        Align2::LEFT_CENTER,
        &stage.steps.join(", "),
        fonts::small(),
        tokens.text_muted,
        LABEL_WIDTH - 12.0,
    );
    painter.rect_filled(track, 4.0, tokens.sunken);

    let top = track.center().y - lane_count * lane_height / 2.0;
    let mut hovered = None;
    for (task, lane) in stage.tasks.iter().zip(lanes) {
        let [left, right] = [task.start_secs, task.end_secs]
            .map(|time| egui::lerp(track.x_range(), (time / span_secs).min(1.0) as f32));
        let bar = Rect::from_min_size(
            pos2(left, top + lane as f32 * lane_height + 1.0),
            vec2((right - left - 1.0).max(1.5), (lane_height - 2.0).max(1.0)),
        );
        let is_slow = is_skewed && duration(task) >= slowest / stage.skew() * NOTABLE_SKEW;
        painter.rect_filled(
            bar,
            2.0,
            if task.spilled_bytes > 0 {
                tokens.danger
            } else if is_slow {
                tokens.warning
            } else {
                tokens.accent.gamma_multiply(0.75)
            },
        );
        hovered = response.hover_pos().filter(|at| bar.expand(1.5).contains(*at)).map(|_| task).or(hovered);
    }
    if let Some(task) = hovered {
        let spilled = if task.spilled_bytes > 0 {
            format!(", spilled {}", words::bytes(task.spilled_bytes))
        } else {
            String::new()
        };
        response.on_hover_text_at_pointer(format!(
            "Task {}: {} in {}{spilled}",
            task.partition + 1,
            words::count(task.rows, "row"),
            text::duration(duration(task))
        ));
    }
}

/// For each task the first lane that is free when it starts, so that there are about as many lanes as threads.
fn lanes(tasks: &[TaskSpan]) -> Vec<usize> {
    let mut ends: Vec<f64> = Vec::new();
    let lane = |task: &TaskSpan| {
        let lane = ends.iter().position(|end| *end <= task.start_secs).unwrap_or(ends.len());
        ends.resize(ends.len().max(lane + 1), 0.0);
        ends[lane] = task.end_secs;
        lane
    };
    tasks.iter().map(lane).collect()
}
