//! What the judge asks to have watched, and what it is told of the program's loads and stores.

use std::sync::atomic::Ordering::Relaxed;

use super::Judge;
use super::filter::Interest;
use super::guards::Cause;
use super::host::{Host, Protection};
use crate::Origin;
use crate::limits::{HASHED_CLOSELY, HASHED_ROUTINELY, RELEASED_CALLS, WINDOW_GUARDS};
use crate::region::{Region, Span};

/// How many watchpoints a thread can have.
pub const WATCHPOINTS: usize = 4;

/// How much of a range is hashed. The rest is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coverage(pub usize);

impl Coverage {
    pub(super) const WHOLE: Coverage = Coverage(usize::MAX);
    pub(super) const CLOSE: Coverage = Coverage(HASHED_CLOSELY);
    /// The least that any range gets.
    pub const ROUTINE: Coverage = Coverage(HASHED_ROUTINELY);
}

/// Host memory that is being watched. Dropping this gives the memory back as it was.
///
/// Only the judge can make one. It does so for memory that the program has given to OpenCL, and drops it when it hears
/// that the memory is freed. A [`Host`] may rely on that when it reads or protects the bytes.
pub struct Watch {
    pub(super) region: Region,
    pub(super) reads: bool,
    /// Whether it gets watchpoints and stepping too.
    pub(super) closely: bool,
    /// Whether a correct program never makes a touch that is of interest.
    pub(super) strict: bool,
    pub(super) is_drivers: bool,
    protection: Option<Protection>,
    hash: Option<(u64, Coverage)>,
    _interest: Interest,
}

impl Watch {
    pub(super) fn new(host: &dyn Host, region: Region, reads: bool, closely: bool) -> Watch {
        let _interest = host.filter().insert(region.span());
        Watch {
            region,
            reads,
            closely,
            strict: false,
            is_drivers: false,
            protection: None,
            hash: None,
            _interest,
        }
    }

    /// The bytes.
    pub fn region(&self) -> Region {
        self.region
    }

    /// Whether reads are of interest, and not only writes.
    pub fn includes_reads(&self) -> bool {
        self.reads
    }

    /// Whether the bytes are an object's storage or a mapping, which a driver may touch when it likes.
    pub fn is_drivers(&self) -> bool {
        self.is_drivers
    }

    /// Remembers the contents. No command may still be writing them.
    pub(super) fn remember(&mut self, host: &dyn Host, coverage: Coverage) {
        self.hash = host.hash(self, coverage).map(|hash| (hash, coverage));
    }

    /// Remembers the contents anew, as thoroughly as before.
    pub(super) fn remember_again(&mut self, host: &dyn Host) {
        self.hash.into_iter().for_each(|(_, coverage)| self.remember(host, coverage));
    }

    /// Whether the contents differ from those remembered. This ends the protection of its pages.
    pub(super) fn has_changed(&mut self, host: &dyn Host) -> bool {
        self.unprotect();
        self.hash.is_some_and(|(before, coverage)| host.hash(self, coverage).is_some_and(|now| now != before))
    }

    /// Gives up the methods that need the driver to leave the bytes alone.
    pub(super) fn forget_contents(&mut self) {
        (self.protection, self.hash) = (None, None);
    }

    /// Protects its whole pages. The driver must have no more use for them, and the watch must be strict: a system
    /// call fails on such a page.
    pub(super) fn protect(&mut self, host: &dyn Host) {
        if self.protection.is_none() {
            self.protection = host.protect(self);
        }
    }

    pub(super) fn unprotect(&mut self) {
        self.protection = None;
    }

    /// The widest aligned word inside `row`, at its start or at its end.
    fn word(&self, row: &Span, at_end: bool) -> Word {
        let edge = if at_end { row.end } else { row.start };
        let width = [8, 4, 2]
            .into_iter()
            .find(|&width| edge.is_multiple_of(width) && width <= row.len())
            .unwrap_or(1);
        let bytes = if at_end { edge - width..edge } else { edge..edge + width };
        Word { bytes, reads: self.reads, strict: self.strict }
    }
}

/// What one watchpoint covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    /// An aligned word of 1, 2, 4 or 8 bytes.
    pub bytes: Span,
    /// Whether reads are of interest, and not only writes.
    pub reads: bool,
    /// Whether a correct program never sets it off.
    pub strict: bool,
}
/// A read or write of host memory.
pub struct Touch {
    /// The bytes.
    pub span: Span,
    /// Whether it writes them.
    pub writes: bool,
    /// How sure it is that the program wants them.
    pub certainty: Certainty,
}

/// How sure it is that the program, and not only its compiler, wants the bytes of a [`Touch`].
#[derive(Clone, Copy)]
pub enum Certainty {
    /// It asked for them all.
    Asked,
    /// It uses the value of a load, but perhaps not every part of it.
    Loaded,
    /// It offers the bytes to a call such as `read`, which fills some of them from the first on.
    Offered,
    /// It may drop the value.
    Doubtful,
}

impl Touch {
    /// A touch of bytes that the program certainly asked for.
    pub fn exact(span: Span, writes: bool) -> Touch {
        Touch { span, writes, certainty: Certainty::Asked }
    }

    /// The bytes that the program gives to a function for input or output.
    pub fn by_transfer(span: Span, writes: bool) -> Touch {
        Touch { span, writes, certainty: if writes { Certainty::Offered } else { Certainty::Asked } }
    }

    /// Whether the program surely wants some bytes of `region`, which the touch overlaps.
    pub fn is_certain_of(&self, region: &Region) -> bool {
        match self.certainty {
            Certainty::Asked => true,
            Certainty::Loaded => region.first_in(&self.span).as_ref() == Some(&self.span),
            Certainty::Offered => {
                region.first_in(&self.span).is_some_and(|first| first.start == self.span.start)
            }
            Certainty::Doubtful => false,
        }
    }
}

/// What a thread looks for while it steps through the code after an OpenCL call. It needs no lock meanwhile.
pub struct Window {
    /// The bytes, and whether reading them counts.
    pub watched: [(Region, bool); WINDOW_GUARDS],
    /// The end of a frame that has lent memory.
    pub frame_end: Option<usize>,
    /// Whether there are reads that no watchpoint would see.
    pub is_needed: bool,
    /// Whether the program returns to this call site for the first time.
    pub is_first: bool,
}

impl Window {
    /// One with nothing to look for.
    pub const EMPTY: Window = Window {
        watched: [(Region::EMPTY, false); WINDOW_GUARDS],
        frame_end: None,
        is_needed: false,
        is_first: false,
    };

    /// Whether there is nothing left to look for.
    pub fn is_empty(&self) -> bool {
        self.frame_end.is_none() && self.watched.iter().all(|(region, _)| region.is_empty())
    }
}

impl Judge {
    /// Gives the watchpoints to the words that gain most from them.
    pub(super) fn assign_watchpoints(&mut self) {
        let mut words = Vec::new();
        for (age, guard) in
            self.guards.iter().rev().filter(|guard| guard.watch.closely).take(WINDOW_GUARDS).enumerate()
        {
            let (watch, lasting) = (&guard.watch, guard.cause.allocation().is_some());
            let end = watch.region.span().end;
            // Writes are found by comparison anyway, and the first bytes are the most likely to be touched.
            let rank = |last| (!watch.reads, last, lasting, age);
            words.extend(watch.region.rows().next().map(|row| (rank(false), watch.word(&row, false))));
            let tail = watch.region.first_in(&(end.saturating_sub(8)..end)).filter(|tail| tail.end == end);
            words.extend(tail.map(|tail| (rank(true), watch.word(&tail, true))));
        }
        self.host.filter().has_close_watch.store(!words.is_empty(), Relaxed);
        words.sort_by_key(|(rank, _)| *rank);
        let mut wanted = Vec::new();
        for (_, word) in words {
            if wanted.len() < WATCHPOINTS && !wanted.contains(&word) {
                wanted.push(word);
            }
        }
        for (register, word) in self.watchpoints.iter_mut().enumerate() {
            if word.take_if(|word| !wanted.contains(word)).is_some() {
                self.host.set_watchpoint(register, None);
            }
        }
        wanted.retain(|word| self.watchpoints.iter().flatten().all(|set| set != word));
        let free = self.watchpoints.iter_mut().enumerate().filter(|(_, word)| word.is_none());
        for ((register, free), word) in free.zip(wanted) {
            self.host.set_watchpoint(register, Some(free.insert(word)));
        }
    }

    /// Whether the watchpoints see every read of `span`.
    fn watchpoints_cover(&self, span: Span) -> bool {
        let is_watched =
            |byte| self.watchpoints.iter().flatten().any(|word| word.reads && word.bytes.contains(&byte));
        self.host.has_watchpoints() && span.into_iter().all(is_watched)
    }

    /// What to step through after the current call, if anything.
    pub fn window(&mut self) -> Option<Box<Window>> {
        let Origin { number: now, stack, .. } = self.host.call();
        self.remove_guards(false, |it| {
            matches!(it.cause, Cause::Released { .. }) && now > it.origin.number + RELEASED_CALLS
        });
        let forbids_reads = self.guards.last().is_some_and(|it| it.watch.reads && it.origin.number == now);
        let is_first = self.sampling.window_is_due(stack, forbids_reads)? == 1;
        let mut window = Box::new(Window { is_first, ..Window::EMPTY });
        for (slot, guard) in window.watched.iter_mut().zip(self.guards.iter().rev()) {
            *slot = (guard.watch.region, guard.watch.reads);
        }
        window.is_needed =
            window.watched.iter().any(|(region, reads)| *reads && !self.watchpoints_cover(region.span()));
        window.frame_end = self.innermost_lender();
        Some(window).filter(|window| !window.is_empty())
    }
}
