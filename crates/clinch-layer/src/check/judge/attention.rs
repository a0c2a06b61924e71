//! Decides which commands are worth the dear means of watching, so that a hot loop pays for them only at first.
//!
//! The checker judges by order, so a call site that has a bug nearly always shows it on its first runs.

use std::time::{Duration, Instant};

use clinch_model::StackId;
use rustc_hash::FxHashMap;

/// A call site gets close attention this many times, whatever that costs.
const SURE_TIMES: u32 = 2;
/// It gets it this many times in all while the [`Allowance`] lasts. After that it must fit [`SHARE`].
const FIRST_TIMES: u32 = 32;
/// The part of the program's time, as a divisor, that close attention may take beyond those first times.
const SHARE: u32 = 32;
/// What close attention is taken to cost, on top of the time that is measured.
const OVERHEAD: Duration = Duration::from_micros(200);
/// The program is stepped through after the first few returns to each call site.
const FIRST_WINDOWS: u32 = 3;
const FIRST_WINDOWS_OF_READS: u32 = 16;
/// How many launches pause, from one call site and in all.
const FIRST_PAUSES: u32 = 16;
const MOST_PAUSES: u32 = 256;
const FIRST_RELEASES: u32 = 1024;

/// Limits something that takes a fraction of a millisecond, so that a short program stays short.
#[derive(Default)]
struct Allowance {
    used: u32,
}

impl Allowance {
    const AT_FIRST: u32 = 48;
    const TIME_FOR_ANOTHER: Duration = Duration::from_millis(3);

    fn take(&mut self, age: Duration) -> bool {
        let is_left = Allowance::TIME_FOR_ANOTHER * self.used.saturating_sub(Allowance::AT_FIRST) <= age;
        self.used += u32::from(is_left);
        is_left
    }
}

pub struct Attention {
    first_times: Allowance,
    commands: FxHashMap<StackId, u32>,
    returns: FxHashMap<StackId, u32>,
    launches: FxHashMap<StackId, u32>,
    pauses: Allowance,
    events: FxHashMap<StackId, u32>,
    began: Instant,
    spent: Duration,
    /// No command has failed to complete when the checker waited for it.
    pub may_settle: bool,
    /// The process is exiting, or has pointers that the host cannot read.
    pub has_stopped: bool,
    /// The user has been told that some results are not watched.
    pub has_owned_up: bool,
    /// The user has been told that some sources are compared only in part.
    pub has_sampled: bool,
    /// Host memory has been lent, and the user told if its loss cannot be seen.
    pub has_lent: bool,
}

impl Default for Attention {
    fn default() -> Attention {
        Attention {
            commands: FxHashMap::default(),
            returns: FxHashMap::default(),
            launches: FxHashMap::default(),
            pauses: Allowance::default(),
            first_times: Allowance::default(),
            events: FxHashMap::default(),
            began: Instant::now(),
            spent: Duration::ZERO,
            may_settle: true,
            has_stopped: false,
            has_owned_up: false,
            has_sampled: false,
            has_lent: false,
        }
    }
}

fn count(counts: &mut FxHashMap<StackId, u32>, stack: StackId) -> u32 {
    let count = counts.entry(stack).or_default();
    *count = count.saturating_add(1);
    *count
}

impl Attention {
    /// Whether the memory that this call leaves behind is to be watched closely.
    pub fn is_due(&mut self, stack: StackId) -> bool {
        let (time, age) = (count(&mut self.commands, stack), self.began.elapsed());
        let due = time <= SURE_TIMES
            || (time <= FIRST_TIMES && self.first_times.take(age))
            || self.spent * SHARE < age;
        self.spent += if due { OVERHEAD } else { Duration::ZERO };
        due && !self.has_stopped
    }

    /// If the code that follows this call is to be stepped through: for which time. A call that has just put
    /// memory out of bounds for reading gets more turns, because only stepping sees all of it.
    pub fn window_is_due(&mut self, stack: StackId, forbids_reads: bool) -> Option<u32> {
        let turns = if forbids_reads { FIRST_WINDOWS_OF_READS } else { FIRST_WINDOWS };
        Some(count(&mut self.returns, stack)).filter(|&time| time <= turns)
    }

    /// The code that follows this call is now worth stepping through, however often it has been seen.
    pub fn renew_window(&mut self, stack: StackId) {
        self.returns.entry(stack).and_modify(|count| *count = (*count).min(FIRST_WINDOWS - 1));
    }

    /// Whether so many events from this place have been released that where it happens need not be noted.
    pub fn release_is_routine(&mut self, created: StackId) -> bool {
        count(&mut self.events, created) > FIRST_RELEASES
    }

    /// Whether a launch in a program with threads should pause. Together the pauses stay short.
    pub fn pause_is_due(&mut self, stack: StackId) -> bool {
        self.pauses.used < MOST_PAUSES
            && count(&mut self.launches, stack) <= FIRST_PAUSES
            && self.pauses.take(self.began.elapsed())
    }

    /// Counts time that close attention took. One long kernel must not use up the rest of the run's share.
    pub fn charge(&mut self, time: Duration) {
        self.spent =
            (self.spent + time).min(self.began.elapsed() / SHARE + Duration::from_millis(20).max(time / 4));
    }
}
