//! Reading parts of a file whose own offsets and lengths cannot be trusted.

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Once};

use penstock_base::words;

/// What is wrong with a file, in words that can follow "cannot read FILE: ". A `Diagnostic` is passed on as it is.
pub type Damage = Box<dyn std::error::Error + Send + Sync>;

pub fn damaged<T>(what: impl Into<String>) -> Result<T, Damage> {
    Err(what.into().into())
}

/// Runs a library's decoder, which may panic on bytes that it did not expect. That is then the file's fault, and
/// is not printed as a crash.
pub fn unpanicking<T>(decode: impl FnOnce() -> Result<T, Damage>) -> Result<T, Damage> {
    thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !IS_DECODING.get() {
                report(panic);
            }
        }));
    });
    IS_DECODING.set(true);
    let decoded = std::panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(false);
    decoded.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        damaged(format!("it is damaged ({})", words::clipped(text.unwrap_or_default())))
    })
}

/// A file that any number of threads can read at once.
#[derive(Clone)]
pub struct Disk {
    file: Arc<File>,
    pub bytes: u64,
}

impl Disk {
    pub fn new(file: File, bytes: u64) -> Self {
        Self { file: Arc::new(file), bytes }
    }

    pub fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>, Damage> {
        self.check(offset, length)?;
        let mut bytes = vec![0; length];
        self.fill(offset, &mut bytes)?;
        Ok(bytes)
    }

    /// As many of `length` bytes as the file has.
    pub fn read_up_to(&self, offset: u64, length: usize) -> Result<Vec<u8>, Damage> {
        self.read(offset, self.bytes.saturating_sub(offset).min(length as u64) as usize)
    }

    pub fn fill(&self, offset: u64, bytes: &mut [u8]) -> Result<(), Damage> {
        self.check(offset, bytes.len())?;
        Ok(self.file.read_exact_at(bytes, offset)?)
    }

    pub fn check(&self, offset: u64, length: usize) -> Result<(), Damage> {
        match offset.checked_add(length as u64) {
            Some(end) if end <= self.bytes => Ok(()),
            _ => damaged("a part of it lies past its end"),
        }
    }
}
