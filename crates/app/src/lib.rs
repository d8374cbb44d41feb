//! What the binaries `runner` and `designer` share.

use std::sync::Arc;

use penstock_engine_local::LocalEngine;
use penstock_engine_parallel::ParallelEngine;
use penstock_plan::Engine;

/// Batches are made and dropped by the million, often on different threads, which the system's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Every engine, the default one first.
pub fn engines() -> Vec<Arc<dyn Engine>> {
    vec![Arc::new(ParallelEngine), Arc::new(LocalEngine)]
}
