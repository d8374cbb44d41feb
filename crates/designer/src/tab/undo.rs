//! Earlier and later versions of a document.

use std::collections::VecDeque;

use egui::Id;
use penstock_graph::Document;

use super::Selection;

const MOST_VERSIONS: usize = 500;

#[derive(Default)]
pub struct Undo {
    earlier: VecDeque<(Document, Selection)>,
    later: VecDeque<(Document, Selection)>,
    /// The field in which the last edit was typed, for as long as it keeps the keyboard.
    typed_in: Option<Id>,
}

impl Undo {
    /// Takes the version from before an edit.
    pub fn remember(&mut self, document: Document, selection: Selection, typed_in: Option<Id>) {
        if typed_in.is_none() || typed_in != self.typed_in {
            self.earlier.push_back((document, selection));
        }
        if self.earlier.len() > MOST_VERSIONS {
            self.earlier.pop_front();
        }
        self.later.clear();
        self.typed_in = typed_in;
    }

    pub fn note_focus(&mut self, focus: Option<Id>) {
        self.typed_in.take_if(|field| Some(*field) != focus);
    }

    pub fn can_step(&self, backwards: bool) -> bool {
        !(if backwards { &self.earlier } else { &self.later }).is_empty()
    }

    /// Trades the present version for the one before or after it.
    pub fn step(&mut self, backwards: bool, document: Document, selection: Selection) -> Option<(Document, Selection)> {
        let (from, to) =
            if backwards { (&mut self.earlier, &mut self.later) } else { (&mut self.later, &mut self.earlier) };
        let version = from.pop_back()?;
        to.push_back((document, selection));
        self.typed_in = None;
        Some(version)
    }
}
