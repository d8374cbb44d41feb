//! A graph's file: saving it, and noticing when something else has.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use penstock_base::{Diagnostic, Result};
use penstock_formats::staging;
use penstock_graph::Document;
use penstock_graph::ron::{Source, TextKind};

use super::{Tab, settings};
use crate::jobs::Job;

pub struct GraphFile {
    /// `None` until it is first saved.
    pub path: Option<PathBuf>,
    /// What the file held when it was last read or written.
    pub saved_text: Arc<str>,
    /// What it holds now, if that changed while there was unsaved work.
    pub conflict: Option<Arc<str>>,
    pub closes_when_saved: bool,
    saving: Option<Job<Saving>>,
    reading: Option<Job<Arc<str>>>,
}

enum Saving {
    Done(Arc<str>),
    /// Nothing was written, since the file holds this and not what was expected.
    Conflict(Arc<str>),
}

impl GraphFile {
    pub fn new(path: Option<PathBuf>, saved_text: &str) -> Self {
        Self {
            path,
            saved_text: saved_text.into(),
            conflict: None,
            closes_when_saved: false,
            saving: None,
            reading: None,
        }
    }

    pub fn title(&self) -> String {
        self.path
            .as_ref()
            .and_then(|path| path.file_stem())
            .map_or("Untitled".into(), |stem| stem.to_string_lossy().into_owned())
    }

    /// Its path. Until it has one, a graph is taken to be in the working folder.
    pub fn place(&self) -> PathBuf {
        self.path.clone().unwrap_or_else(|| std::path::absolute("Untitled.ron").unwrap_or_default())
    }

    pub fn is_saving(&self) -> bool {
        self.saving.is_some()
    }

    /// How the graph should spell a path: from its own folder, if it has one and the path is within that.
    pub fn spell(&self, path: &Path) -> String {
        spell_from(self.path.as_deref().and_then(Path::parent), path)
    }
}

fn spell_from(folder: Option<&Path>, path: &Path) -> String {
    let within =
        folder.and_then(|folder| path.strip_prefix(folder).ok()).filter(|within| !within.as_os_str().is_empty());
    let literal = within.unwrap_or(path).to_string_lossy().replace("${", "$${");
    if cfg!(windows) { literal.replace('\\', "/") } else { literal }
}

impl Tab {
    /// Writes the whole file or none of it, and never over a change that the user has not seen.
    pub fn save(&mut self) {
        self.write(Some(self.file.saved_text.clone()));
    }

    /// The graph goes on reading the same files from its new folder. What it writes moves with it.
    pub fn save_as(&mut self, path: PathBuf, may_replace: bool) -> Result<()> {
        let old_folder = self.file.place().with_file_name("");
        let moved = self.document.edited(|graph| {
            for entry in graph
                .steps
                .iter_mut()
                .filter(|entry| penstock_steps::kind(&entry.step.kind).is_some_and(|kind| !kind.writes))
            {
                settings::rewrite(&mut entry.step, |setting| {
                    let is_literal = setting.kind == TextKind::Path
                        && !setting.text.trim().is_empty()
                        && !setting.text.contains("${");
                    is_literal.then(|| spell_from(path.parent(), &old_folder.join(&setting.text)))
                });
            }
        })?;
        let document = Document::parse(&path.display().to_string(), moved.text())?;
        let expected = if self.file.path.as_ref() == Some(&path) { self.file.saved_text.clone() } else { "".into() };
        self.file = GraphFile { closes_when_saved: self.file.closes_when_saved, ..GraphFile::new(Some(path), "") };
        self.show(document);
        self.refresh();
        self.write((!may_replace).then_some(expected));
        Ok(())
    }

    fn write(&mut self, expected: Option<Arc<str>>) {
        let Some(path) = self.file.path.clone().filter(|_| !self.file.is_saving()) else { return };
        let text = self.document.source.text.clone();
        self.file.reading = None;
        self.file.saving = Some(self.jobs.start(move |_| match (expected, Source::read_text(&path)) {
            (Some(expected), Ok(found)) if *found != *expected && *found != *text => Ok(Saving::Conflict(found.into())),
            _ => staging::write_file(&path, text.as_bytes()).map(|()| Saving::Done(text)),
        }));
    }

    /// Looks at what the file holds now.
    pub fn reread(&mut self) {
        if let Some(path) = self.file.path.clone().filter(|_| !self.file.is_saving()) {
            self.file.reading = Some(self.jobs.start(move |_| Source::read_text(&path).map(Arc::from)));
        }
    }

    pub fn resolve_conflict(&mut self, reload: bool) -> Result<()> {
        let Some(text) = self.file.conflict.clone() else { return Ok(()) };
        if reload {
            self.replace(Document::parse(&self.document.source.file, &text)?);
        }
        (self.file.saved_text, self.file.conflict) = (text, None);
        Ok(())
    }

    /// Says whether it has just been saved.
    pub fn poll_file(&mut self, news: &mut Vec<Diagnostic>) -> bool {
        match Job::finished(&mut self.file.reading) {
            Some(Ok(text)) if text != self.file.saved_text => {
                self.file.conflict = Some(text);
                if !self.is_dirty() {
                    let reloaded =
                        Diagnostic::note(format!("`{}` changed on disk, and was read again", self.file.title()));
                    news.push(self.resolve_conflict(true).err().unwrap_or(reloaded));
                }
            }
            Some(Ok(_)) => self.file.conflict = None,
            // It is gone, so the only copy is the one here.
            Some(Err(error)) => {
                self.file.saved_text = "".into();
                news.push(error.hint("save the graph to keep it"));
            }
            None => {}
        }
        match Job::finished(&mut self.file.saving) {
            Some(Ok(Saving::Done(text))) => {
                (self.file.saved_text, self.file.conflict) = (text, None);
                return true;
            }
            Some(Ok(Saving::Conflict(text))) => self.file.conflict = Some(text),
            Some(Err(error)) => news.push(error),
            None => return false,
        }
        self.file.closes_when_saved = false;
        false
    }
}
