//! Keeps a bug in the layer from passing for a bug in the program, or for a clean run.

use std::panic::{self, AssertUnwindSafe};

use crate::channel;

/// Makes every panic of the layer a failure of clinch. The layer has its own copy of `std`, so the hook of a
/// Rust program is untouched.
pub(crate) fn report_panics() {
    panic::set_hook(Box::new(|panic| channel::fail(format!("a bug in clinch's layer, which {panic}"))));
}

/// Runs `work`, and gives `None` if it panicked. The panic has then been reported.
#[inline]
pub fn catch<T>(work: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).ok()
}
