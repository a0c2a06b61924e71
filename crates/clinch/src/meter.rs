//! Counters and device times.

use crate::{
    Result,
    driver::{Direction, Event, Operation},
    sync::Mutex,
};
use std::{
    collections::VecDeque,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

/// Only the latest timings are kept, so that profiling can stay on for ever.
const KEPT_TIMINGS: usize = 1 << 17;

/// What a context has done and holds, from [`Context::counters`](crate::Context::counters).
///
/// A command is counted when it reaches the driver, so call [`finish`](crate::Context::finish) first for exact
/// figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Bytes moved from the host to the device. Mapping counts unless the device shares the host's memory.
    pub bytes_uploaded: u64,
    /// Bytes moved from the device to the host, counted likewise.
    pub bytes_downloaded: u64,
    /// Bytes copied from buffer to buffer on the device.
    pub bytes_copied: u64,
    /// Bytes of buffers filled on the device, lazy zeroing included.
    pub bytes_filled: u64,
    /// Buffers that came from the pool.
    pub pool_hits: u64,
    /// Buffers that the driver had to allocate.
    pub pool_misses: u64,
    /// Device memory that is held now, the pool's included.
    pub device_bytes: u64,
    /// Device memory that waits in the pool for reuse.
    pub pooled_bytes: u64,
    /// Pinned host memory that is held now, the pool's included.
    pub pinned_bytes: u64,
    /// Commands that are not yet known to be done.
    pub commands_in_flight: u64,
    /// Host memory that those commands use.
    pub bytes_in_flight: u64,
    /// Programs compiled from source.
    pub programs_compiled: u64,
    /// Programs loaded from the disk cache.
    pub programs_cached: u64,
}

/// When one command ran, from [`Context::take_timings`](crate::Context::take_timings).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timing {
    /// The kernel's name, or `upload`, `download`, `copy`, `fill`, `map` or `unmap`.
    pub name: String,
    /// The lane that it ran on. A transfer is listed under `upload` or `download`, whichever lane carried it, or
    /// under `staged upload` or `staged download` if a thread carried it out.
    pub lane: String,
    /// When it started, on the device's clock.
    pub start: Duration,
    /// How long it ran.
    pub duration: Duration,
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub(crate) fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Meter {
    pub(crate) uploaded: Counter,
    pub(crate) downloaded: Counter,
    copied: Counter,
    filled: Counter,
    pub(crate) pool_hits: Counter,
    pub(crate) pool_misses: Counter,
    pub(crate) compiled: Counter,
    pub(crate) cached: Counter,
    timings: Option<Mutex<VecDeque<Timing>>>,
}

impl Meter {
    pub(crate) fn new(profiling: bool) -> Self {
        Self { timings: profiling.then(Mutex::default), ..Self::default() }
    }

    pub(crate) fn is_profiling(&self) -> bool {
        self.timings.is_some()
    }

    #[inline]
    pub(crate) fn count(&self, operation: &Operation) {
        match operation {
            Operation::Transfer(transfer) if transfer.direction == Direction::Up => {
                self.uploaded.add(transfer.bytes())
            }
            Operation::Transfer(transfer) => self.downloaded.add(transfer.bytes()),
            Operation::Copy { bytes, .. } => self.copied.add(*bytes),
            Operation::CopyRect { size, .. } => self.copied.add(size.iter().product()),
            Operation::Fill { bytes, .. } | Operation::Repeat { bytes, .. } => self.filled.add(bytes.len()),
            _ => {}
        }
    }

    /// Notes the times of a finished command, if the context profiles, and gives how long it ran.
    pub(crate) fn time(&self, name: &str, lane: &str, event: &Event) -> Result<Duration> {
        let Some(timings) = self.timings.as_ref().filter(|_| name != "marker") else {
            return Ok(Duration::ZERO);
        };
        let [start, end] = event.times()?.map(Duration::from_nanos);
        let mut timings = timings.lock();
        if timings.len() == KEPT_TIMINGS {
            timings.pop_front();
        }
        let duration = end.saturating_sub(start);
        timings.push_back(Timing { name: name.into(), lane: lane.into(), start, duration });
        Ok(duration)
    }

    pub(crate) fn take_timings(&self) -> Vec<Timing> {
        let mut timings: Vec<_> =
            self.timings.iter().flat_map(|kept| std::mem::take(&mut *kept.lock())).collect();
        timings.sort_by_key(|timing| timing.start);
        timings
    }

    /// The totals. What is held now is for the caller to add.
    pub(crate) fn totals(&self) -> Counters {
        Counters {
            bytes_uploaded: self.uploaded.get(),
            bytes_downloaded: self.downloaded.get(),
            bytes_copied: self.copied.get(),
            bytes_filled: self.filled.get(),
            pool_hits: self.pool_hits.get(),
            pool_misses: self.pool_misses.get(),
            programs_compiled: self.compiled.get(),
            programs_cached: self.cached.get(),
            ..Counters::default()
        }
    }
}
