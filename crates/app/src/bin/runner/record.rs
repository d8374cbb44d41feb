//! The files in which the runner records its own results: `--report` and `--junit`.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use penstock_base::{Cancel, Diagnostic, Result};
use penstock_formats::staging::Publication;
use penstock_plan::Staging;

/// Claimed before the work starts, so that a bad path stops it and no output can take the same one.
pub struct Record {
    path: PathBuf,
    writer: Box<dyn Write>,
    publication: Publication,
}

impl Record {
    /// An existing file is only replaced if it begins with `start`, as an earlier record does.
    pub fn claim(path: &Path, option: &str, start: u8) -> Result<Self> {
        let failed = |error| Diagnostic::io("write", path, error);
        let refuse = |why: &str| {
            Err(Diagnostic::invalid(format!("`{option}` would replace {}, which {why}", path.display()))
                .hint("give it a file of its own"))
        };
        let publication = Publication::default();
        let mut first = [start];
        let writer = match path.metadata() {
            Ok(existing) if existing.is_dir() => return refuse("is a folder"),
            // Such as /dev/stdout.
            Ok(existing) if !existing.is_file() || path.starts_with("/dev") => {
                Box::new(File::options().append(true).open(path).map_err(failed)?)
            }
            Ok(_) if File::open(path).and_then(|mut file| file.read(&mut first)).is_ok() && first != [start] => {
                return refuse("holds something else");
            }
            _ => publication.file(path)?,
        };
        Ok(Self { path: path.to_owned(), writer, publication })
    }

    pub fn finish(mut self, text: &str) -> Result<()> {
        self.writer.write_all(text.as_bytes()).map_err(|error| Diagnostic::io("write", &self.path, error))?;
        self.publication.commit(&Cancel::default())
    }
}
