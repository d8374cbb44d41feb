//! The thread that keeps preferences and unsaved work on disk, and notices when files change.
//!
//! Each running designer holds a lock on a folder of its own under `recovery`. A folder whose lock is free was left by
//! one that crashed, and the graphs in it are opened again.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use egui::ThemePreference;
use indexmap::IndexMap;
use penstock_formats::staging;
use penstock_graph::Document;
use serde::{Deserialize, Serialize};

use crate::jobs::Jobs;
use crate::tab::file::GraphFile;
use crate::tab::{Tab, TabId};

const VERSION: u64 = 1;
const POLL_INTERVAL: Duration = Duration::from_millis(700);

#[derive(Clone, Serialize, Deserialize)]
pub struct Preferences {
    version: u64,
    pub theme: ThemePreference,
    /// The latest first.
    pub recent: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct UnsavedWork {
    version: u64,
    path: Option<PathBuf>,
    saved_text: Arc<str>,
    text: Arc<str>,
}

pub struct Disk {
    state_folder: Option<PathBuf>,
    /// This process's folder of unsaved work.
    own_folder: Option<PathBuf>,
    requests: Option<mpsc::Sender<Request>>,
    changes: mpsc::Receiver<PathBuf>,
    thread: Option<JoinHandle<()>>,
    /// What the thread was last told.
    watched: Vec<PathBuf>,
    kept: HashMap<TabId, Arc<str>>,
    adopted: Vec<PathBuf>,
}

/// What crashed designers left, and the files that hold it.
#[derive(Default)]
pub struct Orphans {
    pub graphs: Vec<(GraphFile, Document)>,
    pub files: Vec<PathBuf>,
}

enum Request {
    Watch(Vec<PathBuf>),
    /// Without contents, the file is removed.
    Write(PathBuf, Option<Vec<u8>>),
}

impl Disk {
    pub fn start(state_folder: Option<PathBuf>, jobs: &Jobs) -> Self {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let own_folder = state_folder
            .as_ref()
            .map(|folder| folder.join("recovery").join(format!("{since_1970}-{}", std::process::id())));
        let ((requests, inbox), (outbox, changes)) = (mpsc::channel(), mpsc::channel());
        let (folder, jobs) = (own_folder.clone(), jobs.clone());
        let thread = Some(std::thread::spawn(move || serve(folder.as_deref(), &inbox, &outbox, &jobs)));
        Self {
            state_folder,
            own_folder,
            requests: Some(requests),
            changes,
            thread,
            watched: Vec::new(),
            kept: HashMap::new(),
            adopted: Vec::new(),
        }
    }

    /// Read before the first frame, which would otherwise be in the wrong theme.
    pub fn preferences(&self) -> Preferences {
        let stored = self.state_folder.as_ref().and_then(|folder| {
            serde_json::from_slice::<Preferences>(&fs::read(folder.join("designer.json")).ok()?).ok()
        });
        stored.filter(|stored| stored.version == VERSION).unwrap_or(Preferences {
            version: VERSION,
            theme: ThemePreference::System,
            recent: Vec::new(),
        })
    }

    pub fn keep_preferences(&self, preferences: &Preferences) {
        if let Some((folder, contents)) = self.state_folder.as_ref().zip(serde_json::to_vec_pretty(preferences).ok()) {
            self.send(Request::Write(folder.join("designer.json"), Some(contents)));
        }
    }

    /// Watches these tabs' files, and keeps a copy of the unsaved work in them.
    pub fn follow<'a>(&mut self, tabs: impl Iterator<Item = &'a Tab> + Clone) {
        if !tabs.clone().flat_map(Tab::watched_files).eq(&self.watched) {
            self.watched = tabs.clone().flat_map(Tab::watched_files).cloned().collect();
            self.send(Request::Watch(self.watched.clone()));
        }
        let Some(folder) = &self.own_folder else { return };
        let mut settled = std::mem::take(&mut self.kept);
        for tab in tabs.filter(|tab| tab.is_dirty()) {
            let text = tab.document.source.text.clone();
            if settled.remove(&tab.id).is_none_or(|kept| !Arc::ptr_eq(&kept, &text)) {
                let work = UnsavedWork {
                    version: VERSION,
                    path: tab.file.path.clone(),
                    saved_text: tab.file.saved_text.clone(),
                    text: text.clone(),
                };
                self.send(Request::Write(folder.join(format!("{}.json", tab.id.0)), serde_json::to_vec(&work).ok()));
            }
            self.kept.insert(tab.id, text);
        }
        let spent =
            settled.keys().map(|id| folder.join(format!("{}.json", id.0))).chain(std::mem::take(&mut self.adopted));
        spent.for_each(|file| self.send(Request::Write(file, None)));
    }

    pub fn changed_files(&self) -> Vec<PathBuf> {
        self.changes.try_iter().collect()
    }

    /// Work, for another thread, that takes over what crashed designers left.
    pub fn orphans(&self) -> impl FnOnce() -> Orphans + Send + use<> {
        let own_folder = self.own_folder.clone();
        move || {
            let entries = |folder: &Path| {
                fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect::<Vec<_>>()
            };
            let mut orphans = Orphans::default();
            for folder in own_folder
                .iter()
                .filter_map(|own| own.parent())
                .flat_map(entries)
                .filter(|folder| Some(folder) != own_folder.as_ref())
            {
                let Some(_lock) = File::open(folder.join("lock")).ok().filter(|lock| lock.try_lock().is_ok()) else {
                    continue;
                };
                for (graph, file) in entries(&folder).into_iter().filter_map(|file| Some((recover(&file)?, file))) {
                    orphans.graphs.push(graph);
                    orphans.files.push(file);
                }
                orphans.files.push(folder.join("lock"));
            }
            orphans
        }
    }

    /// Removes recovered files, once this designer has kept its own copy of the work in them.
    pub fn adopt(&mut self, files: Vec<PathBuf>) {
        self.adopted = files;
    }

    fn send(&self, request: Request) {
        self.requests.iter().zip([request]).for_each(|(requests, request)| _ = requests.send(request));
    }
}

/// Waits for the last writes.
impl Drop for Disk {
    fn drop(&mut self) {
        self.requests = None;
        self.thread.take().map(JoinHandle::join);
    }
}

fn recover(file: &Path) -> Option<(GraphFile, Document)> {
    let work =
        serde_json::from_slice::<UnsavedWork>(&fs::read(file).ok()?).ok().filter(|work| work.version == VERSION)?;
    let graph = GraphFile::new(work.path, &work.saved_text);
    let document = Document::parse(&graph.place().display().to_string(), &work.text).ok()?;
    Some((graph, document))
}

fn serve(own_folder: Option<&Path>, requests: &mpsc::Receiver<Request>, changes: &mpsc::Sender<PathBuf>, jobs: &Jobs) {
    let lock = own_folder.and_then(|folder| claim(folder).ok());
    let stamp = |path: &Path| fs::metadata(path).ok().map(|metadata| (metadata.len(), metadata.modified().ok()));
    let (mut stamps, mut writes, mut due) = (HashMap::new(), IndexMap::new(), Instant::now() + POLL_INTERVAL);
    loop {
        let request = requests.recv_timeout(due.saturating_duration_since(Instant::now()));
        let is_last = matches!(request, Err(mpsc::RecvTimeoutError::Disconnected));
        match request {
            Ok(Request::Watch(paths)) => {
                stamps = paths
                    .into_iter()
                    .map(|path| (stamps.get(&path).copied().unwrap_or_else(|| stamp(&path)), path))
                    .map(|(stamp, path)| (path, stamp))
                    .collect()
            }
            Ok(Request::Write(path, contents)) => _ = writes.insert(path, contents),
            Err(_) => {}
        }
        if !is_last && Instant::now() < due {
            continue;
        }
        for (path, contents) in writes.drain(..) {
            match contents {
                Some(contents) => _ = staging::write_file(&path, &contents),
                // Its folder goes too, if that leaves it empty.
                None => _ = fs::remove_file(&path).and_then(|()| fs::remove_dir(path.with_file_name(""))),
            }
        }
        if is_last {
            break;
        }
        for (path, known) in &mut stamps {
            if std::mem::replace(known, stamp(path)) != *known {
                _ = changes.send(path.clone());
                jobs.wake();
            }
        }
        due = Instant::now() + POLL_INTERVAL;
    }
    drop(lock);
    // With unsaved work in it, as after a panic, the folder stays for the next start.
    if let Some(folder) = own_folder.filter(|folder| fs::read_dir(folder).is_ok_and(|entries| entries.count() == 1)) {
        _ = fs::remove_dir_all(folder);
    }
}

fn claim(folder: &Path) -> std::io::Result<File> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    let lock = File::create(folder.join("lock"))?;
    lock.lock().map(|()| lock)
}
