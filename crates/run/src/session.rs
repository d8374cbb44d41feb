//! How one file is to be run: its engine, settings, parameters and libraries, from wherever each was given.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use indexmap::IndexMap;
use penstock_base::{Cancel, Diagnostic, Kind, Result, words};
use penstock_formats::staging::Publication;
use penstock_graph::{Arguments, Configuration, Document, Params, Project, ron::TextKind, setting_text};
use penstock_plan::{Engine, Environment, Event, Execution, Plan, Settings, Staging};
use penstock_steps::{Facts, KINDS};

use crate::{Report, RunSpec};

/// What the user asked for, on the command line or in the designer.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub config: Option<String>,
    pub engine: Option<String>,
    pub params: IndexMap<String, String>,
    pub settings: IndexMap<String, String>,
    pub libraries: IndexMap<String, PathBuf>,
}

#[derive(Clone)]
pub struct Session {
    pub engine: Arc<dyn Engine>,
    pub settings: Settings,
    pub arguments: Arguments,
    /// Absolute folders, by name.
    pub libraries: IndexMap<String, PathBuf>,
    pub cancel: Cancel,
    pub observer: Arc<dyn Fn(Event) + Send + Sync>,
}

impl Session {
    /// For the graph or program at `file`. The first of `engines` is the default.
    pub fn new(
        file: &Path,
        document: Option<&Document>,
        options: &Options,
        engines: &[Arc<dyn Engine>],
    ) -> Result<Self> {
        let working_folder = std::env::current_dir().map_err(|error| Diagnostic::io("find", Path::new("."), error))?;
        let folder = working_folder.join(file.parent().unwrap_or(file));
        let graph_folder = folder.canonicalize().unwrap_or(folder);
        let mut settings = default_settings();
        let configuration = configure(&graph_folder, options.config.as_deref(), &mut settings)?;
        let configured = configuration.params.iter().map(|(name, value)| (name.clone(), setting_text(value))).collect();
        let arguments = Arguments { given: options.params.clone(), configured, graph_folder, working_folder };
        if let Some(document) = document {
            let (params, _) = Params::bind(document, &arguments);
            for (name, value) in
                document.graph.settings.iter().filter(|(name, _)| !options.settings.contains_key(*name))
            {
                let text = setting_text(value);
                params
                    .expand(&text, TextKind::Plain)
                    .and_then(|expanded| set(&mut settings, name, &expanded.unwrap_or(text), &arguments.graph_folder))
                    .map_err(|error| document.source.locate(error, &["settings", name]))?;
            }
        }
        for (name, value) in &options.settings {
            set(&mut settings, name, value, &arguments.working_folder)?;
        }
        let configured = configuration.libraries.into_iter().map(|(name, place)| (name, PathBuf::from(place)));
        let given = options.libraries.iter().map(|(name, place)| (name.clone(), arguments.working_folder.join(place)));
        let libraries = configured.chain(given).collect();
        let engine = choose_engine(engines, options.engine.as_ref().or(configuration.engine.as_ref()))?;
        settings.threads = engine.threads(settings.threads);
        Ok(Self { engine, settings, arguments, libraries, cancel: Cancel::default(), observer: Arc::new(|_| {}) })
    }

    /// Does a whole run: `work` runs its plans, and if they all succeed their outputs are committed. If a guessed
    /// type proves too narrow or a broadcast too large, all is thrown away and done once more without that guess.
    pub fn attempt(
        &self,
        facts: &mut Facts,
        mut work: impl FnMut(&Self, &Publication, &mut Facts, &mut Report) -> Result<()>,
    ) -> Report {
        let began = Instant::now();
        let mut session = Self { cancel: self.cancel.child(), ..self.clone() };
        let mut report = Report::new(self.engine.name());
        let lines_shown = Arc::new(AtomicU64::new(0));
        let result = self.within_timeout(&session.cancel.clone(), || {
            loop {
                let publication = Publication::default();
                facts.cancel = session.cancel.clone();
                session.observer = self.observer_of_new_lines(lines_shown.clone());
                let result = work(&session, &publication, facts, &mut report);
                publication.take_notes().into_iter().for_each(|note| session.tell(&mut report, note));
                let Err(error) = result else { break publication.commit(&session.cancel) };
                let remedy = match error.kind {
                    Kind::Widen if !facts.scan_whole_files => {
                        *facts = Facts::from_whole_files();
                        "the run starts again with types from all rows; pin them with `types` to save that"
                    }
                    Kind::Outgrown if session.settings.broadcast_limit() > 0 => {
                        session.settings.set("broadcast_limit", "0")?;
                        "the run starts again and shuffles its joins; set `broadcast_limit` to 0 to save that"
                    }
                    _ => break Err(error),
                };
                session.tell(&mut report, error.hint(remedy).severity(penstock_base::Severity::Note));
                report.steps.clear();
            }
        });
        report.ended(result, began.elapsed())
    }

    /// Runs one plan, and adds its counts to the report.
    pub fn execute(&self, plan: Plan, spec: &RunSpec, staging: &dyn Staging, report: &mut Report) -> Result<()> {
        let (settings, cancel, observer) = (&self.settings, &self.cancel, &*self.observer);
        let spec = || spec.to_json();
        let mut execution = Execution::begin(plan, Environment { settings, cancel, staging, observer, spec: &spec })?;
        let result = self.engine.run(&mut execution);
        report.steps.extend(execution.counts());
        // A run that failed publishes nothing, and one that starts again counts afresh.
        execution.warnings().into_iter().filter(|_| result.is_ok()).for_each(|warning| self.tell(report, warning));
        result
    }

    /// Passes on the notes and warnings, and fails if there is an error.
    pub(crate) fn take_problems(&self, problems: Vec<Diagnostic>, report: &mut Report) -> Result<()> {
        let (errors, messages): (Vec<_>, Vec<_>) = problems.into_iter().partition(Diagnostic::is_error);
        messages.into_iter().for_each(|message| self.tell(report, message));
        report.refuse(errors)
    }

    /// Passes on a note or a warning, once.
    pub fn tell(&self, report: &mut Report, message: Diagnostic) {
        if !report.messages.contains(&message) {
            (self.observer)(Event::Message(message.clone()));
            report.messages.push(message);
        }
    }

    /// Passes on all but the PUT lines that an earlier attempt has shown.
    fn observer_of_new_lines(&self, shown: Arc<AtomicU64>) -> Arc<dyn Fn(Event) + Send + Sync> {
        let (observer, seen) = (self.observer.clone(), AtomicU64::new(0));
        let is_new_line = move || {
            let number = seen.fetch_add(1, Ordering::Relaxed) + 1;
            shown.fetch_max(number, Ordering::Relaxed) < number
        };
        Arc::new(move |event| {
            if !matches!(event, Event::Log(_)) || is_new_line() {
                observer(event);
            }
        })
    }

    fn within_timeout<T>(&self, cancel: &Cancel, work: impl FnOnce() -> T) -> T {
        let Some(timeout) = self.settings.timeout else { return work() };
        let (working, ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                if ended.recv_timeout(timeout) == Err(mpsc::RecvTimeoutError::Timeout) {
                    cancel.cancel(&format!("the run was stopped at its `timeout` of {timeout:?}"));
                }
            });
            let _working = working;
            work()
        })
    }
}

fn default_settings() -> Settings {
    let mut settings = Settings::default();
    settings.threads = std::thread::available_parallelism().map_or(1, usize::from);
    if let Ok(mut system) = sysinfo::System::new() {
        system.refresh_memory();
        let container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
        // The rest is for the files' cache, for batches in flight, and for other programs.
        settings.memory_bytes = (system.total_memory().min(container) / 2) as usize;
    }
    settings.seed = fastrand::u64(..);
    settings.now_micros = chrono::Utc::now().timestamp_micros();
    settings
}

/// Applies the run configuration's settings, and gives it with its libraries' places made absolute.
fn configure(graph_folder: &Path, name: Option<&str>, settings: &mut Settings) -> Result<Configuration> {
    let Some(path) = Project::find(graph_folder) else {
        return Project::default().choose(name).map(|_| Configuration::default());
    };
    let (project, source) = Project::open(&path)?;
    let Some((name, configuration)) = project.choose(name)? else { return Ok(Configuration::default()) };
    let folder = path.parent().unwrap_or(graph_folder);
    for (setting, value) in &configuration.settings {
        set(settings, setting, &setting_text(value), folder)
            .map_err(|error| source.locate(error, &["configurations", name, "settings", setting]))?;
    }
    let mut configuration = configuration.clone();
    configuration.libraries.values_mut().for_each(|place| *place = folder.join(&*place).to_string_lossy().into_owned());
    Ok(configuration)
}

/// A path in the setting starts at `folder`.
fn set(settings: &mut Settings, name: &str, value: &str, folder: &Path) -> Result<()> {
    settings.set(name, value)?;
    settings.temp_dir = folder.join(&settings.temp_dir);
    let kinds = || KINDS.iter().map(|kind| kind.name);
    match settings.force_coalesce_steps.iter().find(|kind| penstock_steps::kind(kind).is_none()) {
        None => Ok(()),
        Some(kind) => {
            Err(Diagnostic::invalid(format!("`force_coalesce_steps` lists `{kind}`, which is no kind of step"))
                .hint(format!("the kinds are {}", words::list(kinds())))
                .suggest(kind, kinds()))
        }
    }
}

/// The engine with this name, else the first.
pub fn choose_engine(engines: &[Arc<dyn Engine>], name: Option<&String>) -> Result<Arc<dyn Engine>> {
    engines.iter().find(|engine| name.is_none_or(|name| engine.name() == name)).cloned().ok_or_else(|| {
        Diagnostic::invalid(format!("there is no engine `{}`", name.map_or("", String::as_str)))
            .hint(format!("the engines are {}", words::list(engines.iter().map(|engine| engine.name()))))
    })
}
