//! Libraries: folders whose data files are tables, and `work`, which lasts for the run.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use indexmap::IndexMap;
use penstock_base::{Diagnostic, Result, words};
use penstock_ds2::syntax::ast::{BlockKind, TableName};
use penstock_formats::format::{Compression, Format};
use penstock_formats::staging::Publication;
use penstock_plan::Staging;
use tempfile::TempDir;

/// Folders by lower-case name.
pub struct Libraries(pub IndexMap<String, PathBuf>);

impl Libraries {
    /// `None` for `work`, unless it was given a folder.
    pub fn folder(&self, table: &TableName) -> Result<Option<&Path>> {
        let (library, _) = table.key();
        match self.0.get(&library) {
            Some(folder) => Ok(Some(folder)),
            None if library == "work" => Ok(None),
            None => Err(Diagnostic::invalid(format!("there is no library `{library}`"))
                .hint(format!("give its folder with `--lib {library}=FOLDER`, or with `libname {library} 'folder';`"))
                .suggest(&library, self.0.keys().map(String::as_str))),
        }
    }

    /// The file that a table was before the run, if there is one.
    pub fn file(&self, table: &TableName) -> Result<Option<PathBuf>> {
        let Some(folder) = self.folder(table)? else { return Ok(None) };
        let mut files: Vec<PathBuf> =
            tables_in(folder)?.into_iter().filter(|(stem, _)| *stem == table.key().1).map(|(_, file)| file).collect();
        if files.len() > 1 {
            let names: Vec<String> = files.iter().map(|file| file_name(file)).collect();
            let message = format!("`{table}` could be any of {}", words::list(names.iter().map(String::as_str)));
            return Err(Diagnostic::invalid(message).hint("rename or move all but one of them"));
        }
        Ok(files.pop())
    }

    pub fn no_such_table(&self, table: &TableName, written: impl Iterator<Item = String>) -> Diagnostic {
        let on_disk = self.folder(table).ok().flatten().and_then(|folder| tables_in(folder).ok()).unwrap_or_default();
        let known: Vec<String> = on_disk.into_iter().map(|(stem, _)| stem).chain(written).collect();
        let (names, library) = (|| known.iter().map(String::as_str), table.key().0);
        Diagnostic::invalid(format!("there is no table `{table}`"))
            .hint(if known.is_empty() {
                format!("`{library}` has no tables")
            } else {
                format!("`{library}` has {}", words::list(names()))
            })
            .suggest(&table.name, names())
    }

    /// The file that a table of a folder is to be written to, and whether that replaces one.
    pub fn target(&self, table: &TableName, folder: &Path) -> Result<(PathBuf, bool)> {
        match self.file(table)? {
            None => Ok((folder.join(plain_file_name(table, &table.name, Format::Parquet.extension())?), false)),
            Some(file) if Format::of(&file) == Some(Format::Parquet) => Ok((file, true)),
            Some(file) => {
                Err(Diagnostic::invalid(format!("`{table}` would be written as Parquet, beside {}", file_name(&file)))
                    .hint("give the table another name, since two files cannot share one"))
            }
        }
    }

    /// The file of a thread or a package, unless it is in `work`.
    pub fn stored_file(&self, kind: BlockKind, name: &TableName) -> Result<Option<PathBuf>> {
        let file = plain_file_name(name, &name.key().1, &format!("{}.ds2", kind.noun()));
        self.folder(name)?.map(|folder| Ok(folder.join(file?))).transpose()
    }
}

/// A quoted name may hold anything, but its file stays in its folder.
fn plain_file_name(table: &TableName, stem: &str, extension: &str) -> Result<String> {
    if stem.is_empty() || stem.starts_with('.') || stem.contains(['/', '\\', '\0']) {
        return Err(Diagnostic::invalid(format!("`{table}` cannot be the name of a file"))
            .hint("leave out slashes, and any leading dot"));
    }
    Ok(format!("{stem}.{extension}"))
}

fn file_name(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Each data file with its stem in lower case, in the order of their names.
fn tables_in(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let unreadable = |error| Diagnostic::invalid(Diagnostic::io("read the library", folder, error).message.clone());
    let mut tables = Vec::new();
    for entry in std::fs::read_dir(folder).map_err(unreadable)? {
        let file = entry.map_err(unreadable)?.path();
        if Format::of(&file).is_some() && !file_name(&file).starts_with('.') && file.is_file() {
            let plain = if Compression::of(&file).is_some() { file.with_extension("") } else { file.clone() };
            tables.push((file_name(&plain.with_extension("")).to_lowercase(), file));
        }
    }
    tables.sort();
    Ok(tables)
}

/// Where a program's outputs wait. Those in `work` are staged like the others, but never committed.
pub struct Stages<'a> {
    lasting: &'a Publication,
    work: Publication,
    temp_dir: &'a Path,
    /// After `work`, so that it is removed last.
    work_folder: OnceLock<TempDir>,
}

impl<'a> Stages<'a> {
    pub fn new(lasting: &'a Publication, temp_dir: &'a Path) -> Self {
        Self { lasting, work: Publication::default(), temp_dir, work_folder: OnceLock::new() }
    }

    pub fn work_folder(&self) -> Result<&Path> {
        if let Some(folder) = self.work_folder.get() {
            return Ok(folder.path());
        }
        let folder = TempDir::with_prefix_in("penstock-work-", self.temp_dir);
        let folder = folder.map_err(|error| Diagnostic::io("make the `work` library in", self.temp_dir, error))?;
        Ok(self.work_folder.get_or_init(|| folder).path())
    }

    pub fn staged(&self, target: &Path) -> Option<PathBuf> {
        self.publication(target).staged(target)
    }

    pub fn settle(&self) {
        [self.lasting, &self.work].into_iter().for_each(Publication::settle);
    }

    fn publication(&self, target: &Path) -> &Publication {
        if self.work_folder.get().is_some_and(|folder| target.starts_with(folder)) { &self.work } else { self.lasting }
    }
}

impl Staging for Stages<'_> {
    fn file(&self, target: &Path) -> Result<Box<dyn Write + Send>> {
        self.publication(target).file(target)
    }

    fn folder(&self, target: &Path) -> Result<()> {
        self.publication(target).folder(target)
    }

    fn part(&self, folder: &Path, extension: &str) -> Result<Box<dyn Write + Send>> {
        self.publication(folder).part(folder, extension)
    }
}
