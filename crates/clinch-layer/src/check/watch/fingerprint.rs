//! Hashes of host memory, which show afterwards that somebody wrote it.

use std::cell::Cell;
use std::hash::Hasher;

use clinch_model::region::{Region, Span};
use rustc_hash::FxHasher;

use super::pages;
use crate::check::means::Means;
use crate::os::maps;

const SAMPLE: usize = 64;

thread_local!(static COMPARING: Cell<bool> = const { Cell::new(false) });

/// How much of a region is hashed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    Whole,
    /// Up to 8 MiB, and samples of more.
    Close,
    /// Up to 16 KiB, and samples of more.
    Routine,
}

impl Coverage {
    const fn bytes(self) -> usize {
        match self {
            Coverage::Whole => usize::MAX,
            Coverage::Close => 8 << 20,
            Coverage::Routine => 16 << 10,
        }
    }

    pub fn leaves_out_some_of(self, region: &Region) -> bool {
        region.len() > self.bytes()
    }
}

#[derive(Clone, Copy)]
pub struct Fingerprint {
    hash: u64,
    pub coverage: Coverage,
}

impl Fingerprint {
    /// `None` if the bytes cannot be read.
    pub fn take(region: &Region, coverage: Coverage) -> Option<Fingerprint> {
        Some(Fingerprint { hash: hash(region, coverage)?, coverage })
    }

    pub fn differs(self, region: &Region) -> bool {
        hash(region, self.coverage).is_some_and(|now| now != self.hash)
    }
}

/// Whether this thread is reading the program's memory.
pub fn is_comparing() -> bool {
    COMPARING.get()
}

fn hash(region: &Region, coverage: Coverage) -> Option<u64> {
    let (whole, budget) = (region.span(), coverage.bytes());
    // Memory can go by ways that are not seen: an allocator in the executable, or a library that is unloaded.
    if !Means::Comparison.is_allowed() || pages::hides(&whole) || maps::is_unmapped(&whole) {
        return None;
    }
    COMPARING.set(true);
    let mut hasher = FxHasher::default();
    // SAFETY: the program lent these bytes to OpenCL, and their watch ends when they are freed or unmapped.
    let mut add =
        |span: Span| hasher.write(unsafe { std::slice::from_raw_parts(span.start as *const u8, span.len()) });
    if region.len() <= budget {
        region.rows().for_each(add);
    } else {
        // Page protection cannot cover the two ends, so they are hashed in full.
        let edge = Coverage::Routine.bytes() / 4;
        let ends = [whole.start..whole.start + edge, whole.end - edge..whole.end];
        let samples = whole.clone().step_by(whole.len() / (budget / 8 / SAMPLE)).map(|at| at..at + SAMPLE);
        ends.into_iter().chain(samples).filter_map(|part| region.first_in(&part)).for_each(&mut add);
    }
    let hash = std::hint::black_box(hasher.finish());
    COMPARING.set(false);
    Some(hash)
}
