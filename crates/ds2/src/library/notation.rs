//! How formats and informats are named, `[$]name[w].[d]`, and how each is declared.

use penstock_base::words::clipped;
use penstock_base::{Diagnostic, Result};

pub const MAX_WIDTH: usize = 32_767;
const MAX_DECIMALS: usize = 31;

#[derive(Clone, Debug)]
pub struct Notation {
    /// In lower case, with its `$`. It is empty in `8.2`.
    pub name: String,
    pub width: Option<usize>,
    pub decimals: usize,
    pub alignment: Option<Alignment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alignment {
    Left,
    Centre,
    Right,
}

impl Notation {
    pub fn read(text: &str) -> Result<Self> {
        Self::read_lower_case(&text.trim().to_ascii_lowercase()).ok_or_else(|| {
            Diagnostic::invalid(format!("`{}` is not a format or informat", clipped(text.trim())))
                .hint("write a name, a width, a point and decimals, as in `comma10.2`, `date9.` or `$20.`")
        })
    }

    fn read_lower_case(text: &str) -> Option<Self> {
        let (text, alignment) = match text.split_once('-').map(|(text, letter)| (text.trim(), letter.trim())) {
            None => (text, None),
            Some((text, "l")) => (text, Some(Alignment::Left)),
            Some((text, "c")) => (text, Some(Alignment::Centre)),
            Some((text, "r")) => (text, Some(Alignment::Right)),
            Some(_) => return None,
        };
        let (front, decimals) = text.split_once('.').unwrap_or((text, ""));
        let (name, width) = front.split_at(front.trim_end_matches(|found: char| found.is_ascii_digit()).len());
        let is_name = name.trim_start_matches('$').chars().all(|found| found.is_ascii_alphanumeric() || found == '_');
        let number = |digits: &str| if digits.is_empty() { Some(None) } else { digits.parse().ok().map(Some) };
        let (width, decimals) = (number(width)?, number(decimals)?.unwrap_or(0));
        (is_name && !front.is_empty()).then(|| Self { name: name.to_owned(), width, decimals, alignment })
    }

    /// With the width and decimals that a function was given, where they are not missing.
    pub fn resized(self, width: f64, decimals: Option<f64>) -> Self {
        let given = |size: f64| (!size.is_nan()).then_some(size as usize);
        Self { width: given(width).or(self.width), decimals: decimals.and_then(given).unwrap_or(self.decimals), ..self }
    }

    /// Refuses a width or decimals out of range.
    pub fn check(&self, narrowest: usize, widest: usize) -> Result<()> {
        let name = if self.name.is_empty() { "w.d" } else { &self.name };
        match self.width {
            Some(width) if !(narrowest..=widest).contains(&width) => {
                Err(Diagnostic::invalid(format!("`{name}` cannot be {width} wide"))
                    .hint(format!("its width is from {narrowest} to {widest}")))
            }
            _ if self.decimals > MAX_DECIMALS => {
                Err(Diagnostic::invalid(format!("`{name}` cannot have {} decimals", self.decimals))
                    .hint(format!("the most is {MAX_DECIMALS}")))
            }
            _ => Ok(()),
        }
    }
}

/// One format or informat, as the manual lists it.
#[derive(Clone, Copy, Debug)]
pub struct Entry<Action> {
    pub names: &'static [&'static str],
    /// The least, the default and the greatest. A default of 0 means as wide as the text.
    pub widths: [usize; 3],
    pub doc: &'static str,
    pub(super) action: Action,
}

impl<Action> Entry<Action> {
    pub(super) fn described(&self) -> Entry<()> {
        Entry { names: self.names, widths: self.widths, doc: self.doc, action: () }
    }

    pub(super) fn width(&self, notation: &Notation) -> Result<usize> {
        let [narrowest, default, widest] = self.widths;
        notation.check(narrowest, widest)?;
        Ok(notation.width.unwrap_or(default))
    }
}

/// A table of [`Entry`]s, each written as its doc comment and then `"name" | "alias" [widths] => action;`.
macro_rules! entries {
    ($($(#[doc = $doc:literal])+ $($name:literal)|+ [$($width:expr),+] => $action:expr;)*) => {
        &[$($crate::library::notation::Entry {
            names: &[$($name),+],
            widths: [$($width),+],
            doc: concat!($($doc),+),
            action: $action,
        }),*]
    };
}
pub(super) use entries;
