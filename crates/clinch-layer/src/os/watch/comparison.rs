//! Hashes of host memory, which show afterwards that somebody wrote it.

use std::cell::Cell;
use std::hash::Hasher;

use clinch_model::judge::Coverage;
use clinch_model::region::{Region, Span};
use rustc_hash::FxHasher;

use super::limits::SAMPLE;
use super::methods::Method;
use super::pages;
use crate::os::maps;

thread_local!(static RUNNING: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is reading the program's memory.
pub fn is_running() -> bool {
    RUNNING.get()
}

/// `None` if the bytes cannot be read.
///
/// # Safety
/// The bytes are ordinary memory of the program, which is readable unless it has been unmapped or protected here.
pub unsafe fn hash(region: &Region, Coverage(budget): Coverage) -> Option<u64> {
    let whole = region.span();
    // Memory can go by ways that are not seen: an allocator in the executable, or a library that is unloaded.
    if !Method::Comparison.is_allowed() || pages::hides(&whole) || maps::is_unmapped(&whole) {
        return None;
    }
    RUNNING.set(true);
    let mut hasher = FxHasher::default();
    // SAFETY: each span lies inside the region, which is neither unmapped nor protected, as was checked above.
    let mut add =
        |span: Span| hasher.write(unsafe { std::slice::from_raw_parts(span.start as *const u8, span.len()) });
    if region.len() <= budget {
        region.rows().for_each(add);
    } else {
        // Page protection cannot cover the two ends, so they are hashed in full.
        let edge = Coverage::ROUTINE.0 / 4;
        let ends = [whole.start..whole.start + edge, whole.end - edge..whole.end];
        let samples = whole.clone().step_by(whole.len() / (budget / 8 / SAMPLE)).map(|at| at..at + SAMPLE);
        ends.into_iter().chain(samples).filter_map(|part| region.first_in(&part)).for_each(&mut add);
    }
    let hash = std::hint::black_box(hasher.finish());
    RUNNING.set(false);
    Some(hash)
}
