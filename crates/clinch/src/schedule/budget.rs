//! The limit on commands and bytes in flight.

use super::signal::{Subscribers, Subscription};
use crate::sync::{
    Mutex,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    thread_local,
};
use std::{cell::Cell, mem};

/// What a call does when the limit on work in flight is reached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Admission {
    Wait,
    /// It goes beyond the limit.
    Overdraw,
}

thread_local! {
    static ADMISSION: Cell<Admission> = const { Cell::new(Admission::Wait) };
}

/// Runs `work` with its commands admitted in this way.
pub(crate) fn admitting<R>(admission: Admission, work: impl FnOnce() -> R) -> R {
    struct Restore(Admission);
    impl Drop for Restore {
        fn drop(&mut self) {
            ADMISSION.set(self.0);
        }
    }
    let _restore = Restore(ADMISSION.replace(admission));
    work()
}

/// Runs `work` with every command admitted at once: for calls that have seen room, or that only end earlier work.
pub(crate) fn without_waiting<R>(work: impl FnOnce() -> R) -> R {
    admitting(Admission::Overdraw, work)
}

/// One command's share of the budget, which goes back through [`Budget::give_back`].
#[must_use]
#[derive(Clone, Copy, Default)]
pub(crate) struct Ticket {
    commands: usize,
    bytes: usize,
}

impl std::ops::Add for Ticket {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { commands: self.commands + other.commands, bytes: self.bytes + other.bytes }
    }
}

impl Ticket {
    pub(super) fn is_free(self) -> bool {
        self.commands == 0
    }

    pub(super) fn without(self, other: Self) -> Self {
        Self {
            commands: self.commands.saturating_sub(other.commands),
            bytes: self.bytes.saturating_sub(other.bytes),
        }
    }
}

impl std::iter::Sum for Ticket {
    fn sum<I: Iterator<Item = Self>>(tickets: I) -> Self {
        tickets.fold(Self::default(), |a, b| a + b)
    }
}

pub(crate) struct Budget {
    pub(super) limit: Ticket,
    commands: AtomicUsize,
    bytes: AtomicUsize,
    /// Spares `give_back` the lock while nobody waits.
    awaited: AtomicBool,
    waiters: Mutex<Subscribers>,
}

impl Budget {
    pub(crate) fn new(commands: usize, bytes: usize) -> Self {
        Self {
            limit: Ticket { commands: commands.max(1), bytes },
            commands: AtomicUsize::new(0),
            bytes: AtomicUsize::new(0),
            awaited: AtomicBool::new(false),
            waiters: Mutex::default(),
        }
    }

    pub(crate) fn may_wait() -> bool {
        ADMISSION.get() == Admission::Wait
    }

    pub(crate) fn byte_limit(&self) -> usize {
        self.limit.bytes
    }

    pub(crate) fn in_flight(&self) -> (usize, usize) {
        (self.commands.load(SeqCst), self.bytes.load(SeqCst))
    }

    /// A transfer that is larger than the limit is admitted when there is no other.
    fn bytes_fit(&self, used: usize, bytes: usize) -> bool {
        bytes == 0 || used == 0 || used.saturating_add(bytes) <= self.limit.bytes
    }

    pub(super) fn fits_beside(&self, used: Ticket, bytes: usize) -> bool {
        used.commands < self.limit.commands && self.bytes_fit(used.bytes, bytes)
    }

    pub(super) fn used(&self) -> Ticket {
        let (commands, bytes) = self.in_flight();
        Ticket { commands, bytes }
    }

    pub(crate) fn has_room(&self, bytes: usize) -> bool {
        self.fits_beside(self.used(), bytes)
    }

    #[inline]
    pub(super) fn try_take(&self, bytes: usize) -> Option<Ticket> {
        self.commands
            .fetch_update(SeqCst, SeqCst, |used| (used < self.limit.commands).then_some(used + 1))
            .ok()?;
        let add = |used| self.bytes_fit(used, bytes).then(|| used + bytes);
        if bytes > 0 && self.bytes.fetch_update(SeqCst, SeqCst, add).is_err() {
            self.give_back(Ticket { commands: 1, bytes: 0 });
            return None;
        }
        Some(Ticket { commands: 1, bytes })
    }

    pub(crate) fn overdraw(&self, bytes: usize) -> Ticket {
        self.commands.fetch_add(1, SeqCst);
        self.bytes.fetch_add(bytes, SeqCst);
        Ticket { commands: 1, bytes }
    }

    pub(crate) fn give_back(&self, ticket: Ticket) {
        self.commands.fetch_sub(ticket.commands, SeqCst);
        self.bytes.fetch_sub(ticket.bytes, SeqCst);
        self.wake_waiters();
    }

    pub(super) fn wake_waiters(&self) {
        if self.awaited.swap(false, SeqCst) {
            let waiters = mem::take(&mut *self.waiters.lock());
            waiters.wake();
        }
    }

    pub(super) fn subscribe(&self, subscription: &Subscription) {
        self.waiters.lock().add(subscription);
        self.awaited.store(true, SeqCst);
    }
}
