//! The colours of the two themes, and egui's styles made from them.

use egui::style::{ScrollStyle, WidgetVisuals};
use egui::{Color32, Context, CornerRadius, Margin, Shadow, Stroke, Style, TextStyle, Theme, vec2};
use penstock_base::Severity;
use penstock_steps::Family;

use super::fonts;

pub struct Tokens {
    /// Behind the bar of menus and tabs.
    pub chrome: Color32,
    pub panel: Color32,
    pub canvas: Color32,
    pub canvas_dots: Color32,
    /// Cards, menus and dialogs.
    pub raised: Color32,
    /// Inside a text field.
    pub field: Color32,
    /// Table headers, and boxes within a panel.
    pub sunken: Color32,
    pub hover: Color32,
    pub border: Color32,
    pub border_strong: Color32,
    pub text: Color32,
    pub text_muted: Color32,
    pub text_faint: Color32,
    pub accent: Color32,
    /// Behind `on_accent`.
    pub accent_fill: Color32,
    pub on_accent: Color32,
    pub success: Color32,
    pub warning: Color32,
    pub danger: Color32,
    pub wire: Color32,
    pub note: Color32,
    pub shadow: Color32,
    pub backdrop: Color32,
    /// For families of steps, stages, series and syntax.
    pub hues: Hues,
}

pub struct Hues {
    pub green: Color32,
    pub teal: Color32,
    pub blue: Color32,
    pub violet: Color32,
    pub pink: Color32,
    pub orange: Color32,
    pub slate: Color32,
}

const fn rgb(hex: u32) -> Color32 {
    Color32::from_rgb((hex >> 16) as u8, (hex >> 8) as u8, hex as u8)
}

pub(super) static LIGHT: Tokens = Tokens {
    chrome: rgb(0xffffff),
    panel: rgb(0xffffff),
    canvas: rgb(0xf4f5f8),
    canvas_dots: rgb(0xd3d8e0),
    raised: rgb(0xffffff),
    field: rgb(0xffffff),
    sunken: rgb(0xf7f8fa),
    hover: rgb(0xeef0f4),
    border: rgb(0xe4e7ec),
    border_strong: rgb(0xcdd3dc),
    text: rgb(0x1a2130),
    text_muted: rgb(0x5a6578),
    text_faint: rgb(0x8a94a6),
    accent: rgb(0x1d63e0),
    accent_fill: rgb(0x1d63e0),
    on_accent: rgb(0xffffff),
    success: rgb(0x128a52),
    warning: rgb(0xb86400),
    danger: rgb(0xd42f2f),
    wire: rgb(0x98a2b3),
    note: rgb(0xfff6d1),
    shadow: Color32::from_black_alpha(26),
    backdrop: Color32::from_black_alpha(70),
    hues: Hues {
        green: rgb(0x15934f),
        teal: rgb(0x0b8a9c),
        blue: rgb(0x2a6be6),
        violet: rgb(0x7a4de0),
        pink: rgb(0xcf3585),
        orange: rgb(0xd4660b),
        slate: rgb(0x55627a),
    },
};

static DARK: Tokens = Tokens {
    chrome: rgb(0x181c24),
    panel: rgb(0x181c24),
    canvas: rgb(0x101319),
    canvas_dots: rgb(0x272d39),
    raised: rgb(0x212630),
    field: rgb(0x12151c),
    sunken: rgb(0x1d222b),
    hover: rgb(0x2a303c),
    border: rgb(0x2d3440),
    border_strong: rgb(0x3a4251),
    text: rgb(0xe5e8ee),
    text_muted: rgb(0x9ca5b5),
    text_faint: rgb(0x717b8d),
    accent: rgb(0x63a2ff),
    accent_fill: rgb(0x2c6fe8),
    on_accent: rgb(0xffffff),
    success: rgb(0x45c588),
    warning: rgb(0xf0ad42),
    danger: rgb(0xf76f6f),
    wire: rgb(0x5b6578),
    note: rgb(0x3a3420),
    shadow: Color32::from_black_alpha(90),
    backdrop: Color32::from_black_alpha(130),
    hues: Hues {
        green: rgb(0x4cc98a),
        teal: rgb(0x3cc3d4),
        blue: rgb(0x6aa5ff),
        violet: rgb(0xab8dff),
        pink: rgb(0xf37db9),
        orange: rgb(0xf7a04e),
        slate: rgb(0xa3b0c6),
    },
};

/// Those of the theme in use. A `Ui` is a `Context` too.
pub fn tokens(context: &Context) -> &'static Tokens {
    match context.theme() {
        Theme::Light => &LIGHT,
        Theme::Dark => &DARK,
    }
}

impl Tokens {
    pub fn family(&self, family: Family) -> Color32 {
        match family {
            Family::Input => self.hues.green,
            Family::Output => self.hues.teal,
            Family::Rows => self.hues.blue,
            Family::Columns => self.hues.violet,
            Family::Combine => self.hues.orange,
            Family::Summarise => self.hues.pink,
            Family::Code => self.hues.slate,
        }
    }

    /// Neighbouring numbers get colours that are easy to tell apart.
    pub fn series(&self, number: usize) -> Color32 {
        let Hues { green, teal, blue, violet, pink, orange, .. } = self.hues;
        [blue, orange, green, violet, teal, pink][number % 6]
    }

    pub fn severity(&self, severity: Severity) -> Color32 {
        match severity {
            Severity::Note => self.accent,
            Severity::Warning => self.warning,
            Severity::Error => self.danger,
        }
    }

    /// A wash of a colour, on which text in that colour can be read.
    pub fn tint(&self, colour: Color32) -> Color32 {
        colour.gamma_multiply(0.13)
    }

    pub fn hairline(&self) -> Stroke {
        Stroke::new(1.0, self.border)
    }
}

pub fn install_styles(context: &Context) {
    context.style_mut_of(Theme::Light, |style| apply(&LIGHT, style));
    context.style_mut_of(Theme::Dark, |style| apply(&DARK, style));
}

fn apply(tokens: &Tokens, style: &mut Style) {
    style.text_styles = [
        (TextStyle::Small, fonts::small()),
        (TextStyle::Body, fonts::body()),
        (TextStyle::Button, fonts::body()),
        (TextStyle::Heading, fonts::heading()),
        (TextStyle::Monospace, fonts::code()),
    ]
    .into();
    style.interaction.selectable_labels = false;
    style.interaction.tooltip_delay = 0.35;
    style.animation_time = 0.1;

    let spacing = &mut style.spacing;
    spacing.item_spacing = vec2(6.0, 6.0);
    spacing.button_padding = vec2(10.0, 5.0);
    spacing.interact_size = vec2(28.0, 28.0);
    spacing.menu_margin = Margin::same(6);
    spacing.window_margin = Margin::same(20);
    spacing.tooltip_width = 340.0;
    spacing.combo_height = 320.0;
    spacing.extra_text_line_spacing = 2.0;
    spacing.scroll = ScrollStyle {
        bar_width: 8.0,
        floating_width: 4.0,
        dormant_handle_opacity: 0.12,
        active_handle_opacity: 0.22,
        interact_handle_opacity: 0.4,
        active_background_opacity: 0.0,
        interact_background_opacity: 0.0,
        ..ScrollStyle::floating()
    };

    let visuals = &mut style.visuals;
    let widget = |fill, border| WidgetVisuals {
        bg_fill: fill,
        weak_bg_fill: fill,
        bg_stroke: Stroke::new(1.0, border),
        corner_radius: CornerRadius::same(6),
        fg_stroke: Stroke::new(1.0, tokens.text),
        expansion: 0.0,
    };
    visuals.widgets.noninteractive = widget(tokens.panel, tokens.border);
    visuals.widgets.inactive = widget(tokens.raised, tokens.border_strong);
    visuals.widgets.hovered = widget(tokens.hover, tokens.text_faint);
    visuals.widgets.active = widget(tokens.hover, tokens.accent);
    visuals.widgets.open = widget(tokens.hover, tokens.border_strong);
    visuals.selection.bg_fill = tokens.accent.gamma_multiply(0.22);
    visuals.selection.stroke = Stroke::new(1.0, tokens.accent);
    visuals.weak_text_color = Some(tokens.text_faint);
    visuals.hyperlink_color = tokens.accent;
    visuals.faint_bg_color = tokens.sunken;
    visuals.extreme_bg_color = tokens.field;
    visuals.code_bg_color = tokens.hover;
    visuals.warn_fg_color = tokens.warning;
    visuals.error_fg_color = tokens.danger;
    visuals.panel_fill = tokens.panel;
    visuals.window_fill = tokens.raised;
    visuals.window_stroke = Stroke::new(1.0, tokens.border_strong);
    visuals.window_corner_radius = CornerRadius::same(10);
    visuals.menu_corner_radius = CornerRadius::same(8);
    visuals.window_shadow = Shadow { offset: [0, 12], blur: 36, spread: 0, color: tokens.shadow };
    visuals.popup_shadow = Shadow { offset: [0, 6], blur: 18, spread: 0, color: tokens.shadow };
    visuals.text_cursor.stroke = Stroke::new(1.5, tokens.accent);
    // A blinking cursor would repaint the window for as long as a field has the focus.
    visuals.text_cursor.blink = false;
}
