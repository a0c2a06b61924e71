//! Hashes what is uploaded, to find the same bytes going up again.
//!
//! Hashing a large upload takes longer than sending it, which would distort the very timeline that is being
//! recorded. So each is sampled, and it is hashed in full only while an allowance lasts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, slice};

use clinch_model::trace::{CONTENT_VARIABLE, Content, Entry};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::limits::*;
use super::{lock, log, now, state};
use crate::call;

static WANTED: AtomicBool = AtomicBool::new(false);

pub fn locate() {
    WANTED.store(env::var_os(CONTENT_VARIABLE).is_some(), Relaxed);
}

/// Stops reading uploads, because their sources may now be memory that the host cannot read.
pub fn give_up() {
    WANTED.store(false, Relaxed);
}

#[derive(Default)]
pub struct Uploads {
    samples: BTreeSet<u64>,
    first: Option<u64>,
    hashed: u64,
    /// The length of the memory that the driver has allocated at each address, and whether it stays on the host.
    pub allocations: BTreeMap<usize, (usize, bool)>,
}

/// If this address lies in memory that the driver has allocated: whether that stays on the host.
pub fn allocation_at(address: usize) -> Option<bool> {
    let uploads = lock(&state().uploads);
    let (start, &(length, is_hosts)) = uploads.allocations.range(..=address).next_back()?;
    (address - start < length).then_some(is_hosts)
}

/// Logs the hashes of what this call sent to the device.
///
/// # Safety
/// `address` is 0, or the start of `bytes` readable bytes.
pub unsafe fn note(address: usize, bytes: usize) {
    if address == 0 || bytes < SMALLEST_HASHED || !WANTED.load(Relaxed) {
        return;
    }
    // SAFETY: the bytes are readable. An earlier command may still be writing them, which only spoils the hashes.
    let sent = unsafe { slice::from_raw_parts(address as *const u8, bytes) };
    let stride = (bytes - SAMPLE_BYTES) / (SAMPLES - 1);
    let places = (0..SAMPLES).map(|index| &sent[index * stride..][..SAMPLE_BYTES]);
    let sample = places.fold(bytes as u64, |hash, place| xxh3_64_with_seed(place, hash));
    let affordable = lock(&state().uploads).afford(sample, bytes);
    let content = Content { bytes, sample, whole: affordable.then(|| xxh3_64(sent)) };
    log::write(&Entry::Sent { thread: call::thread(), content });
}

impl Uploads {
    /// Whether to hash an upload in full, which is then paid for.
    fn afford(&mut self, sample: u64, bytes: usize) -> bool {
        if self.samples.len() == MOST_REMEMBERED {
            self.samples.clear();
        }
        let suspect = !self.samples.insert(sample) || bytes <= ALWAYS_HASHED;
        let time = now();
        let earned = (time - *self.first.get_or_insert(time)) / TIME_FOR_A_BYTE;
        let affordable = suspect && self.hashed < FIRST_ALLOWANCE.max(2 * bytes as u64) + earned;
        self.hashed += if affordable { bytes as u64 } else { 0 };
        affordable
    }
}
