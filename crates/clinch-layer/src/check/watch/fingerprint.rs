//! Hashes of host memory, which show afterwards that somebody wrote it.

use std::hash::Hasher;

use clinch_model::region::{Region, Span};
use rustc_hash::FxHasher;

use super::pages;

/// How many bytes are hashed of a region that is watched closely, and of any other. Larger ones are sampled.
const CLOSE_BYTES: usize = 8 << 20;
const ROUTINE_BYTES: usize = 16 << 10;
const SAMPLE: usize = 64;

#[derive(Clone, Copy)]
pub struct Fingerprint {
    hash: u64,
    budget: usize,
}

impl Fingerprint {
    /// `None` if another watch has made the bytes unreadable.
    pub fn take(region: &Region, close: bool) -> Option<Fingerprint> {
        let budget = if close { CLOSE_BYTES } else { ROUTINE_BYTES };
        Some(Fingerprint { hash: hash(region, budget)?, budget })
    }

    pub fn differs(self, region: &Region) -> bool {
        hash(region, self.budget).is_some_and(|now| now != self.hash)
    }
}

fn hash(region: &Region, budget: usize) -> Option<u64> {
    let whole = region.span();
    if pages::hides(&whole) {
        return None;
    }
    let mut hasher = FxHasher::default();
    // SAFETY: the program lent these bytes to OpenCL, and their watch ends when they are freed or unmapped.
    let mut add =
        |span: Span| hasher.write(unsafe { std::slice::from_raw_parts(span.start as *const u8, span.len()) });
    if region.len() <= budget {
        region.rows().for_each(add);
    } else {
        // Page protection cannot cover the two ends, so they are hashed in full.
        let edge = ROUTINE_BYTES / 4;
        let ends = [whole.start..whole.start + edge, whole.end - edge..whole.end];
        let samples = whole.clone().step_by(whole.len() / (budget / 8 / SAMPLE)).map(|at| at..at + SAMPLE);
        ends.into_iter().chain(samples).filter_map(|part| region.first_in(&part)).for_each(&mut add);
    }
    Some(hasher.finish())
}
