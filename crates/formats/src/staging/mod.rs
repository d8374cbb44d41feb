//! Publishing local outputs all or nothing.
//!
//! Each output is locked and then made in a hidden folder beside it. When all are ready they are synced and renamed
//! into place. One rename is atomic by itself; several follow a [journal](journal), which the next run can finish.

mod claim;
mod journal;
#[cfg(test)]
mod tests;

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::num::NonZeroU64;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use penstock_base::{Cancel, Diagnostic, Result};
use penstock_plan::Staging;

use claim::Claim;
use journal::Journal;

/// The outputs of one run. Dropping it without a commit leaves everything as it was.
#[derive(Default)]
pub struct Publication(Mutex<State>);

#[derive(Default)]
struct State {
    outputs: Vec<Staged>,
    notes: Vec<Diagnostic>,
}

struct Staged {
    claim: Claim,
    /// What is being made, or was made last.
    path: PathBuf,
    /// For a folder, how many parts it has.
    parts: Option<usize>,
    versions: usize,
    is_settled: bool,
}

impl Publication {
    /// Ends one plan of several. Later ones can read what it [staged](Self::staged), and stage it anew.
    pub fn settle(&self) {
        self.0.lock().outputs.iter_mut().for_each(|output| output.is_settled = true);
    }

    /// Where the next contents of `target` are, if this run has made any.
    pub fn staged(&self, target: &Path) -> Option<PathBuf> {
        let target = claim::resolve(target).ok()?;
        self.0.lock().outputs.iter().find(|output| output.claim.target == target).map(|output| output.path.clone())
    }

    /// Each output's target, and where its next contents are.
    pub fn outputs(&self) -> Vec<(PathBuf, PathBuf)> {
        self.0.lock().outputs.iter().map(|output| (output.claim.target.clone(), output.path.clone())).collect()
    }

    /// What was done about earlier runs that were cut off.
    pub fn take_notes(&self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.0.lock().notes)
    }

    /// `cancel` is heeded up to the moment at which all outputs are safely on disk.
    pub fn commit(self, cancel: &Cancel) -> Result<()> {
        let mut state = self.0.into_inner();
        let journal = state.prepare(cancel)?;
        let mut claims: Vec<&mut Claim> = state.outputs.iter_mut().map(|output| &mut output.claim).collect();
        journal.record(&mut claims)?;
        journal.finish(&mut claims).map(drop)
    }

    fn stage(&self, target: &Path, is_folder: bool) -> Result<PathBuf> {
        let state = &mut *self.0.lock();
        let target = claim::resolve(target)?;
        let index = match state.outputs.iter().position(|output| overlap(&output.claim.target, &target)) {
            Some(index) if state.outputs[index].is_settled && state.outputs[index].claim.target == target => index,
            Some(index) => return Err(clash(&target, &state.outputs[index].claim.target)),
            None => {
                let mut claim = Claim::take(&target)?;
                state.notes.extend(Journal::recover(&mut claim)?);
                state.outputs.push(Staged { claim, path: PathBuf::new(), parts: None, versions: 0, is_settled: false });
                state.outputs.len() - 1
            }
        };
        check_replaceable(&target, is_folder)?;
        let output = &mut state.outputs[index];
        output.versions += 1;
        (output.path, output.parts, output.is_settled) =
            (output.claim.version(output.versions), is_folder.then_some(0), false);
        Ok(output.path.clone())
    }
}

/// Replaces one small file, all or nothing.
pub fn write_file(target: &Path, contents: &[u8]) -> Result<()> {
    let publication = Publication::default();
    publication.file(target)?.write_all(contents).map_err(|error| Diagnostic::io("write", target, error))?;
    publication.commit(&Cancel::default())
}

impl State {
    fn prepare(&self, cancel: &Cancel) -> Result<Journal> {
        for Staged { claim, path, parts, .. } in &self.outputs {
            let failed = |error| Diagnostic::io("write", &claim.target, error);
            check_replaceable(&claim.target, parts.is_some())?;
            if parts.is_some() {
                for part in path.read_dir().map_err(failed)? {
                    cancel.check()?;
                    part.and_then(|part| sync(&part.path())).map_err(failed)?;
                }
            }
            sync(path).map_err(failed)?;
        }
        cancel.check()?;
        Journal::of(self.outputs.iter().map(|output| (&*output.path, &*output.claim.target)))
    }
}

/// Last made, first removed, so that folders which were made for the outputs are empty when their turn comes.
impl Drop for State {
    fn drop(&mut self) {
        while self.outputs.pop().is_some() {}
    }
}

impl Staging for Publication {
    fn file(&self, target: &Path) -> Result<Box<dyn Write + Send>> {
        let staged = self.stage(target, false)?;
        let file = StagedFile::create(&staged, target)?;
        keep_permissions(&staged, target)?;
        Ok(file)
    }

    fn folder(&self, target: &Path) -> Result<()> {
        let staged = self.stage(target, true)?;
        std::fs::create_dir(&staged).map_err(|error| Diagnostic::io("write", target, error))?;
        keep_permissions(&staged, target)
    }

    fn part(&self, folder: &Path, extension: &str) -> Result<Box<dyn Write + Send>> {
        let target = claim::resolve(folder)?;
        let mut state = self.0.lock();
        let output = state.outputs.iter_mut().find(|output| output.claim.target == target);
        let Some(Staged { path, parts: Some(parts), .. }) = output else {
            return Err(Diagnostic::internal("a part is written to a folder that was not claimed"));
        };
        *parts += 1;
        StagedFile::create(&path.join(format!("part-{parts:06}.{extension}")), folder)
    }
}

/// Staging that writes nothing, and finds the outputs that cannot be replaced or are in each other's way.
#[derive(Default)]
pub struct Rehearsal(Mutex<Vec<PathBuf>>);

impl Rehearsal {
    fn claim(&self, target: &Path, is_folder: bool) -> Result<()> {
        let (target, mut claimed) = (claim::resolve(target)?, self.0.lock());
        claimed.iter().find(|other| overlap(other, &target)).map_or(Ok(()), |other| Err(clash(&target, other)))?;
        check_replaceable(&target, is_folder)?;
        claimed.push(target);
        Ok(())
    }
}

impl Staging for Rehearsal {
    fn file(&self, target: &Path) -> Result<Box<dyn Write + Send>> {
        self.claim(target, false).and_then(|()| self.part(target, ""))
    }

    fn folder(&self, target: &Path) -> Result<()> {
        self.claim(target, true)
    }

    fn part(&self, _: &Path, _: &str) -> Result<Box<dyn Write + Send>> {
        Ok(Box::new(io::sink()))
    }
}

fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

fn clash(target: &Path, other: &Path) -> Diagnostic {
    let message = match target == other {
        true => format!("another step writes {} too", target.display()),
        false => format!("{} and another step's output {} lie one inside the other", target.display(), other.display()),
    };
    Diagnostic::invalid(message).hint("give each output a path of its own, or put the rows together with a Union")
}

/// Only a file, or a folder that holds nothing but our own parts, is ever replaced.
fn check_replaceable(target: &Path, is_folder: bool) -> Result<()> {
    let Ok(existing) = target.metadata() else { return Ok(()) };
    let refuse = |why: &str, hint: &str| {
        Err(Diagnostic::resource(format!("cannot replace {}: {why}", target.display())).hint(hint))
    };
    match (is_folder, existing.is_dir()) {
        (false, true) => refuse("it is a folder", "end the path in `/` to write a folder of parts"),
        (true, false) => refuse("it is not a folder", "take the `/` off the path to write one file"),
        (false, false) if !existing.is_file() => refuse("it is not an ordinary file", "`runner preview` prints rows"),
        _ if is_someone_elses(target, &existing) => refuse("it belongs to another user", "choose another path"),
        _ if existing.permissions().readonly() => refuse("it is read-only", "make it writable, or choose another path"),
        (false, false) => Ok(()),
        (true, true) => {
            let entries = target.read_dir().map_err(|error| Diagnostic::io("list", target, error))?;
            let mut names = entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
            match names.find(|name| !is_part(name)) {
                Some(name) => {
                    refuse(&format!("it holds `{name}`, which Penstock did not write"), "choose a folder of its own")
                }
                None => Ok(()),
            }
        }
    }
}

/// In a shared folder with the sticky bit, only the owner of a file or of the folder, or root, may replace it.
fn is_someone_elses(target: &Path, existing: &Metadata) -> bool {
    const STICKY: u32 = 0o1000;
    let folder = target.parent().and_then(|folder| folder.metadata().ok()).filter(|folder| folder.mode() & STICKY != 0);
    folder.is_some_and(|folder| ![0, existing.uid(), folder.uid()].contains(&rustix::process::geteuid().as_raw()))
}

fn is_part(name: &str) -> bool {
    let number = name.strip_prefix("part-").and_then(|rest| rest.split_once('.')).map_or("", |(number, _)| number);
    number.len() == 6 && number.bytes().all(|byte| byte.is_ascii_digit())
}

/// Before any row is written, so that a private output is never readable by others.
fn keep_permissions(staged: &Path, target: &Path) -> Result<()> {
    let Ok(existing) = target.metadata() else { return Ok(()) };
    std::fs::set_permissions(staged, existing.permissions()).map_err(|error| Diagnostic::io("write", target, error))
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

struct StagedFile {
    file: File,
    written: u64,
    flushed: u64,
}

impl StagedFile {
    /// How much is written before the disk is asked to start on it, so that little is left for the final sync.
    const WRITE_BACK_BYTES: u64 = 4 << 20;

    fn create(path: &Path, target: &Path) -> Result<Box<dyn Write + Send>> {
        let file = File::create_new(path).map_err(|error| Diagnostic::io("write", target, error))?;
        Ok(Box::new(Self { file, written: 0, flushed: 0 }))
    }
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.written += count as u64;
        if let Some(_length) =
            NonZeroU64::new(self.written - self.flushed).filter(|length| length.get() >= Self::WRITE_BACK_BYTES)
        {
            #[cfg(target_os = "linux")]
            {
                // On pages that are not yet on disk, this advice starts their writing and returns.
                _ = rustix::fs::fadvise(&self.file, self.flushed, Some(_length), rustix::fs::Advice::DontNeed);
            }
            self.flushed = self.written;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
