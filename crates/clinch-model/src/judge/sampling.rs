//! Decides when the expensive methods of watching are used, so that a hot loop pays for them only at first.
//!
//! The checker judges by order, so a call site that has a bug nearly always shows it on its first turns.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::StackId;
use crate::limits::{
    CLOSE_OVERHEAD, FIRST_ALLOWANCE, FIRST_PAUSES, FIRST_RELEASES, FIRST_TIMES, FIRST_WINDOWS,
    FIRST_WINDOWS_OF_READS, LATE_CALLBACKS, LONGEST_DEBT, MOST_CALL_SITES, MOST_LONG_PAUSES, MOST_PAUSES,
    SURE_TIMES, TIME_FOR_ALLOWANCE, TIME_SHARE,
};

/// Limits something that takes a fraction of a millisecond, so that a short program stays short.
#[derive(Default)]
struct Allowance {
    used: u32,
}

impl Allowance {
    fn take(&mut self, age: Duration) -> bool {
        let is_left = TIME_FOR_ALLOWANCE * self.used.saturating_sub(FIRST_ALLOWANCE) <= age;
        self.used += u32::from(is_left);
        is_left
    }
}

/// How often each call site has done something.
#[derive(Default)]
struct Turns(FxHashMap<StackId, u32>);

impl Turns {
    fn count(&mut self, stack: StackId) -> u32 {
        if self.0.len() == MOST_CALL_SITES {
            self.0.clear();
        }
        let count = self.0.entry(stack).or_default();
        *count = count.saturating_add(1);
        *count
    }
}

/// Each `age` is the time since the program began to use OpenCL.
#[derive(Default)]
pub struct Sampling {
    first_times: Allowance,
    pauses: Allowance,
    long_pauses: u32,
    commands: Turns,
    returns: Turns,
    launches: Turns,
    releases: Turns,
    callbacks: Turns,
    spent: Duration,
    /// Waiting for a command inside its enqueue is not safe: it may be waiting for the host in some unseen way.
    pub must_not_wait: bool,
    /// The process is exiting, or has pointers that the host cannot read.
    pub has_stopped: bool,
}

impl Sampling {
    /// Whether the memory that this call lends is to be watched closely.
    pub fn is_due(&mut self, stack: StackId, age: Duration) -> bool {
        let time = self.commands.count(stack);
        let due = time <= SURE_TIMES
            || (time <= FIRST_TIMES && self.first_times.take(age))
            || self.spent * TIME_SHARE < age;
        self.spent += if due { CLOSE_OVERHEAD } else { Duration::ZERO };
        due && !self.has_stopped
    }

    /// If the code that follows this call is to be stepped through: for which time.
    pub fn window_is_due(&mut self, stack: StackId, forbids_reads: bool) -> Option<u32> {
        let turns = if forbids_reads { FIRST_WINDOWS_OF_READS } else { FIRST_WINDOWS };
        Some(self.returns.count(stack)).filter(|&time| time <= turns)
    }

    /// The code that follows this call is now worth stepping through, however often it has been seen.
    pub fn renew_window(&mut self, stack: StackId) {
        self.returns.0.entry(stack).and_modify(|count| *count = (*count).min(FIRST_WINDOWS - 1));
    }

    /// Whether so many events from this call site have been released that where it happens need not be noted.
    pub fn release_is_routine(&mut self, created: StackId) -> bool {
        self.releases.count(created) > FIRST_RELEASES
    }

    /// Whether a callback that was registered from this call site should be held back.
    pub fn delay_is_due(&mut self, registered: StackId) -> bool {
        self.callbacks.count(registered) <= LATE_CALLBACKS
    }

    /// Whether a launch in a program with threads should pause.
    pub fn pause_is_due(&mut self, stack: StackId, age: impl FnOnce() -> Duration) -> bool {
        self.pauses.used < MOST_PAUSES
            && self.launches.count(stack) <= FIRST_PAUSES
            && self.pauses.take(age())
    }

    /// Whether a launch whose argument was overwritten should go on pausing until that happens again.
    pub fn long_pause_is_due(&mut self) -> bool {
        self.long_pauses = self.long_pauses.saturating_add(1);
        self.long_pauses <= MOST_LONG_PAUSES
    }

    /// Counts time that close watching took.
    pub fn charge(&mut self, time: Duration, age: Duration) {
        self.spent = (self.spent + time).min(age / TIME_SHARE + LONGEST_DEBT.max(time / 4));
    }
}
