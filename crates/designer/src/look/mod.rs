//! How everything looks. A panel asks this module for a role, and never names a colour or a font size itself.

pub mod fonts;
pub mod icons;
pub mod logo;
pub mod text;
mod tokens;
pub mod widgets;

pub use tokens::{Tokens, install_styles, tokens};
