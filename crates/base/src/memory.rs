//! The memory budget. Whatever keeps rows asks first, and spills or fails by name when refused.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Diagnostic, Result, words};

#[derive(Clone, Debug)]
pub struct Memory(Arc<Pool>);

#[derive(Debug)]
struct Pool {
    limit_bytes: usize,
    used_bytes: AtomicUsize,
}

/// A share of the budget, given back when dropped.
#[derive(Debug)]
pub struct Reservation {
    memory: Memory,
    bytes: usize,
}

impl Memory {
    pub fn new(limit_bytes: usize) -> Self {
        Self(Arc::new(Pool { limit_bytes, used_bytes: AtomicUsize::new(0) }))
    }

    pub fn limit_bytes(&self) -> usize {
        self.0.limit_bytes
    }

    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        let grown = |used: usize| used.checked_add(bytes).filter(|&total| total <= self.0.limit_bytes);
        self.0.used_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grown).ok()?;
        Some(Reservation { memory: self.clone(), bytes })
    }

    /// Reserves memory for `what`, which cannot be spilled.
    pub fn reserve(&self, bytes: usize, what: &str) -> Result<Reservation> {
        self.try_reserve(bytes).ok_or_else(|| {
            let free = self.0.limit_bytes.saturating_sub(self.0.used_bytes.load(Ordering::Relaxed));
            let (needed, free) = (words::bytes(bytes as u64), words::bytes(free as u64));
            Diagnostic::resource(format!("{what} needs {needed} of memory, and the budget leaves {free} for it"))
                .hint("raise the `memory` setting")
        })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.memory.0.used_bytes.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_reservation_frees_its_share() {
        let memory = Memory::new(100);
        let held = memory.try_reserve(60);
        assert!(held.is_some());
        let refusal = memory.reserve(50, "the lookup table").unwrap_err();
        assert_eq!(refusal.message, "the lookup table needs 50B of memory, and the budget leaves 40B for it");
        drop(held);
        assert!(memory.try_reserve(100).is_some());
    }
}
