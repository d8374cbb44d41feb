//! Earlier and later versions of a document.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use egui::Id;

use super::Selection;

const MOST_VERSIONS: usize = 500;
const MOST_BYTES: usize = 64 << 20;

pub struct Version {
    pub text: Arc<str>,
    /// Where the graph was then, which its paths start from.
    pub place: PathBuf,
    pub selection: Selection,
}

#[derive(Default)]
pub struct Undo {
    earlier: VecDeque<Version>,
    later: VecDeque<Version>,
    /// The field in which the last edit was typed, for as long as it keeps the keyboard.
    typed_in: Option<Id>,
}

impl Undo {
    /// Takes the version from before an edit.
    pub fn remember(&mut self, present: Version, typed_in: Option<Id>) {
        if typed_in.is_none() || typed_in != self.typed_in {
            self.earlier.push_back(present);
        }
        let bytes =
            |versions: &VecDeque<Version>| versions.iter().skip(1).map(|version| version.text.len()).sum::<usize>();
        while self.earlier.len() > MOST_VERSIONS || bytes(&self.earlier) > MOST_BYTES {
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
    pub fn step(&mut self, backwards: bool, present: Version) -> Option<Version> {
        let (from, to) =
            if backwards { (&mut self.earlier, &mut self.later) } else { (&mut self.later, &mut self.earlier) };
        let version = from.pop_back()?;
        to.push_back(present);
        self.typed_in = None;
        Some(version)
    }
}
