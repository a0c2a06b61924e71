//! The seed's choices. Each kind has its own stream, so switching one freedom off leaves the others' alone.
#![forbid(unsafe_code)]

use std::sync::{LazyLock, Mutex};

use clinch_model::stress::Freedom;
use fastrand::Rng;

use super::limits::PURE_CHOICES;
use super::order::{Id, Policy};
use super::{lock, may, seed};

/// A stream of choices.
pub struct Choices {
    /// Its numbers.
    pub rng: Rng,
    /// How many choices were made.
    pub made: u64,
}

impl Choices {
    /// The stream that is known by the number `stream`.
    pub fn new(stream: u64) -> Choices {
        Choices { rng: Rng::with_seed(Rng::with_seed(seed()).u64(..) ^ stream), made: 0 }
    }
}

fn next_choice<T>(choices: &Mutex<Choices>, choose: impl FnOnce(&mut Rng, bool) -> T) -> T {
    let mut choices = lock(choices);
    choices.made += 1;
    let pure = choices.made <= PURE_CHOICES;
    choose(&mut choices.rng, pure)
}

/// How to order the commands of the wait after `made` others.
pub fn policy(rng: &mut Rng, made: &mut u64) -> Policy {
    *made += 1;
    match (seed(), *made <= PURE_CHOICES, rng.u8(..8)) {
        _ if !may(Freedom::Reorder) => Policy::Oldest,
        (1, true, _) => Policy::Needed,
        (2, true, _) => Policy::OthersFirst { unflushed: true },
        (_, _, 0..3) => Policy::Needed,
        (_, _, 3..6) => Policy::OthersFirst { unflushed: rng.bool() },
        _ => Policy::Shuffled,
    }
}

/// Whether the next command runs inside its enqueue. Only every fourth seed does this, as it hides most bugs.
pub fn starts_early() -> bool {
    static CHOICES: LazyLock<Mutex<Choices>> = LazyLock::new(|| Mutex::new(Choices::new(1)));
    may(Freedom::EarlyStart)
        && seed().is_multiple_of(4)
        && next_choice(&CHOICES, |rng, pure| if pure { seed() == 4 || rng.bool() } else { rng.u8(..8) == 0 })
}

/// Whether the device is busy at first, so that flushed commands outlast a long sleep of the host. Only every seventh
/// seed does this, as it slows a program that waits for them by watching memory.
pub fn starts_busy() -> bool {
    may(Freedom::LateStart) && seed().is_multiple_of(7)
}

/// Whether the next `CL_MEM_USE_HOST_PTR` object gets a copy. Some must not: a copy hides early reuse.
pub fn copies_host_memory() -> bool {
    static CHOICES: LazyLock<Mutex<Choices>> = LazyLock::new(|| Mutex::new(Choices::new(2)));
    may(Freedom::HostPtrCopy)
        && next_choice(&CHOICES, |rng, pure| if pure && seed() <= 3 { seed() != 3 } else { rng.u8(..4) != 0 })
}

/// The byte that undefined contents are made of: in a float, a large number or a NaN.
pub fn junk() -> u8 {
    if seed().is_multiple_of(3) { 0xFF } else { 0xCD }
}

/// What the destination of a pending read holds, if not its old contents. No one value is wrong for every program.
pub fn junk_in_reads() -> Option<u8> {
    [Some(0), Some(junk()), None][(seed() % 3) as usize].filter(|_| may(Freedom::JunkReads))
}

/// Whether a callback on a finished event runs inside the call that registers it.
pub fn calls_back_inline() -> bool {
    !may(Freedom::LateCallbacks) || seed().is_multiple_of(2)
}

/// How many polls of a flushed command go by before it is planned. This draws on no stream, because whether a
/// poll finds a command unfinished depends on timing.
pub fn polls_ignored(id: Id) -> u64 {
    Rng::with_seed(seed() ^ id << 32).u64(2..=16)
}
