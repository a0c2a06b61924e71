//! Guards: host memory that the program must leave alone, and why.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use clinch_model::history::Effect;
use clinch_model::order::{Gates, Progress, Stamp};
use clinch_model::region::{Region, Span, Spans, intersect};
use clinch_model::{Notice, Origin, StackId};

use super::Checker;
use super::commands::Started;
use super::loans::Purpose;
use super::stores::{Sharing, StoreId};
use crate::check::settle::Settled;
use crate::check::thread;
use crate::check::watch::watchpoints::{self, REGISTERS, Word};
use crate::check::watch::{Coverage, Watch, stepping};
use crate::os::{frees, maps};
use crate::{call, channel};

/// Past this many, the oldest guard is dropped.
const MOST_GUARDS: usize = 256;
/// How many of the latest guards stepping looks at, and how many parts of one store are guarded.
const WINDOW_GUARDS: usize = 16;
const MOST_PARTS: usize = 4;
/// For how many calls the memory of a released object is watched.
const ABANDONED_CALLS: u64 = 16;

/// Whether some guard is close. Read without the lock at the end of every call.
static ANY_CLOSE: AtomicBool = AtomicBool::new(false);

#[derive(Clone)]
pub enum Cause {
    /// A pending command has it on loan.
    Lent { stamp: Stamp, gates: Gates, purpose: Purpose },
    /// It holds the result of a command that was polled, but not waited for.
    Polled { stamp: Stamp, purpose: Purpose, polled: Origin },
    /// It is mapped, but only for reading.
    ReadMapping { store: StoreId },
    /// It was mapped, and has been unmapped.
    Returned { store: StoreId, mapped: Origin, on_cpu: bool },
    /// It is a store's own memory, and not mapped.
    Backing { store: StoreId },
    /// It was a released store's own memory, and no map ever fetched the results.
    Abandoned { created: Origin, written: (Origin, Effect) },
}

impl Cause {
    fn store(&self) -> Option<StoreId> {
        match *self {
            Cause::ReadMapping { store } | Cause::Returned { store, .. } | Cause::Backing { store } => {
                Some(store)
            }
            _ => None,
        }
    }
}

pub struct Guard {
    pub cause: Cause,
    /// The call that began it.
    pub origin: Origin,
    pub watch: Watch,
    /// How many reads it has seen that may not be the program's.
    pub doubts: u32,
}

/// What a thread needs to step through the program without the lock.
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
    pub const EMPTY: Window = Window {
        watched: [(Region::EMPTY, false); WINDOW_GUARDS],
        frame_end: None,
        is_needed: false,
        is_first: false,
    };

    pub fn is_empty(&self) -> bool {
        self.frame_end.is_none() && self.watched.iter().all(|(region, _)| region.is_empty())
    }

    /// Whether it is worth asking the checker for one.
    #[inline]
    pub fn may_be_due() -> bool {
        ANY_CLOSE.load(Relaxed)
    }
}

impl Checker {
    pub(super) fn add_guard(
        &mut self,
        cause: Cause,
        origin: Origin,
        region: Region,
        reads: bool,
        close: bool,
    ) -> &mut Watch {
        if self.guards.len() >= MOST_GUARDS {
            let oldest = self.guards[0].origin;
            self.remove_guards(true, |guard| guard.origin == oldest);
            channel::notice(Notice::unchecked(format!(
                "more than {MOST_GUARDS} ranges of host memory are in use at once, and the oldest are no longer watched"
            )));
        }
        if let Some(store) = cause.store().and_then(|id| self.stores.get_mut(&id)) {
            store.guarded = true;
        }
        self.guards.push(Guard { cause, origin, watch: Watch::new(region, reads, close), doubts: 0 });
        &mut self.guards.last_mut().expect("one was just added").watch
    }

    /// Guards what a command leaves behind, now that the driver has it.
    pub fn leave_guards(&mut self, command: &Started, settled: Settled) {
        self.attention.may_settle &= settled != Settled::TimedOut;
        if !command.leaves_guards
            || !self.wild.is_empty()
            || self.order_is_unknown
            || self.attention.has_stopped
        {
            return;
        }
        let (began, settled) = (command.close.then(Instant::now), settled == Settled::Yes);
        if settled {
            self.loans.iter_mut().for_each(|loan| loan.settled |= command.point.follows(loan.stamp));
        }
        let own = self
            .loans
            .iter()
            .rev()
            .take(8)
            .filter(|loan| loan.stamp == command.stamp && loan.store.is_none());
        for (region, purpose) in own.map(|loan| (loan.region, loan.purpose)).collect::<Vec<_>>() {
            if self.order.progress(command.stamp) == Progress::Pending {
                let cause =
                    Cause::Lent { stamp: command.stamp, gates: command.point.gates().clone(), purpose };
                self.guard_region(cause, command.origin, region, purpose.writes(), command.close);
                if purpose.writes() && !command.close {
                    self.own_up(command.origin);
                }
            }
        }
        for &id in &command.stores {
            if command.blocking {
                self.guard_read_mapping(id, command.stamp, command.close);
            }
            if command.close {
                self.guard_backing(id);
                self.guard_returned(id, command, settled);
            } else if self.stores.get(&id).is_some_and(|it| it.sharing().is_some() && it.mappings.is_empty())
            {
                self.own_up(command.origin);
            }
        }
        if let Some(began) = began {
            self.rearm();
            self.attention.charge(began.elapsed() + command.settling);
        }
    }

    fn own_up(&mut self, command: Origin) {
        if !std::mem::replace(&mut self.attention.has_owned_up, true) {
            let message = "early reads on the later turns of a hot loop, of which only a sample is watched";
            channel::notice(Notice::unchecked(message).at(command.site("lent", "")));
        }
    }

    /// Whether no correct program reads these bytes, if `reads`, or writes them.
    fn is_strict(&self, cause: &Cause, region: &Region, reads: bool) -> bool {
        match *cause {
            Cause::Lent { .. } | Cause::Returned { .. } => true,
            Cause::Polled { .. } | Cause::ReadMapping { .. } | Cause::Abandoned { .. } => false,
            Cause::Backing { store }
                if self.stores.get(&store).and_then(|it| it.sharing()) == Some(Sharing::CoarseSvm) =>
            {
                true
            }
            // The host may fill the memory of an idle object, by a system call too, before it writes that to the device.
            Cause::Backing { store } => {
                reads
                    && self.loans.iter().any(|loan| {
                        loan.purpose == Purpose::Storage(Effect::Write)
                            && loan.store.as_ref().is_some_and(|lender| lender.id == store)
                            && loan.region.first_in(&region.span()) == Some(region.span())
                            && self.order.progress(loan.stamp) == Progress::Pending
                    })
            }
        }
    }

    /// A driver moves ordinary memory no faster than it is hashed, but pinned memory much faster.
    fn coverage(&mut self, cause: &Cause, origin: Origin, region: &Region, close: bool) -> Coverage {
        let sampled = if close { Coverage::Close } else { Coverage::Routine };
        if !matches!(cause, Cause::Lent { purpose: Purpose::Source, .. })
            || !sampled.leaves_out_some_of(region)
        {
            return sampled;
        }
        if self.mappings_at(region).next().is_none() && self.svm_at(region.span().start).is_none() {
            return Coverage::Whole;
        }
        if !close && !std::mem::replace(&mut self.attention.has_sampled, true) {
            let message = "early writes to mapped memory on the later turns of a hot loop, which is compared only in part";
            channel::notice(Notice::unchecked(message).at(origin.site("lent", "")));
        }
        sampled
    }

    /// Adds a guard, with whichever means the commands that are really still running allow.
    fn guard_region(&mut self, cause: Cause, origin: Origin, region: Region, reads: bool, close: bool) {
        let running =
            || self.loans.iter().filter(|loan| !loan.settled && loan.region.overlap(&region).is_some());
        let (in_use, in_flux) = (running().next().is_some(), running().any(|loan| loan.purpose.writes()));
        let sharing = cause.store().and_then(|id| self.stores.get(&id)?.sharing());
        // Unmapped SVM need not be readable at all.
        let is_readable = !(matches!(cause, Cause::Backing { .. }) && sharing == Some(Sharing::CoarseSvm));
        let (strict, coverage) =
            (self.is_strict(&cause, &region, reads), self.coverage(&cause, origin, &region, close));
        let watch = self.add_guard(cause, origin, region, reads, close);
        watch.strict = strict;
        if is_readable && !in_flux {
            watch.remember(coverage);
        }
        if strict && close && !in_use && !thread::stack_bounds().contains(&region.span().start) {
            watch.protect();
        }
    }

    fn guard_read_mapping(&mut self, id: StoreId, map: Stamp, close: bool) {
        let Some(store) = self.stores.get(&id).filter(|store| store.sharing() != Some(Sharing::FineSvm))
        else {
            return;
        };
        let Some(mapping) = store.mappings.iter().find(|mapping| mapping.stamp == map && !mapping.writes)
        else {
            return;
        };
        self.guard_region(Cause::ReadMapping { store: id }, mapping.origin, mapping.host, false, close);
    }

    /// Guards the parts of a store's own memory that are not mapped. Only stale parts must not be read.
    pub(super) fn guard_backing(&mut self, id: StoreId) {
        self.remove_guards(true, |guard| matches!(guard.cause, Cause::Backing { store } if store == id));
        let Some(store) = self.stores.get(&id).filter(|store| store.views > 0 && self.wild.is_empty()) else {
            return;
        };
        let Some(backing) = store.backing.as_ref().filter(|backing| !backing.aliased) else { return };
        let whole = backing.region.span();
        let lent = self.loans.iter().filter(|loan| loan.store.is_none()).map(|loan| loan.region.span());
        let excused: Vec<_> = store.mappings.iter().map(|mapping| mapping.host.span()).chain(lent).collect();
        let (mut stale, mut fresh) = match backing.sharing {
            Sharing::CoarseSvm if store.mappings.is_empty() => (Spans::from(whole), Spans::default()),
            Sharing::HostPtr if backing.region.len() == whole.len() => {
                (backing.stale.clone(), Spans::from(whole))
            }
            _ => return,
        };
        stale.as_slice().iter().chain(&excused).for_each(|span| fresh.remove(span));
        excused.iter().for_each(|span| stale.remove(span));
        let origin = store.created;
        for (parts, reads) in [(fresh, false), (stale, true)] {
            for part in parts.as_slice().iter().take(MOST_PARTS) {
                self.guard_region(Cause::Backing { store: id }, origin, part.clone().into(), reads, true);
            }
        }
        self.rearm();
    }

    /// A driver for another device may reuse an unmapped block for anything, so only a CPU's pages are protected.
    fn guard_returned(&mut self, id: StoreId, command: &Started, settled: bool) {
        let Some(store) = self.stores.get(&id) else { return };
        let over = |stamp| command.point.follows(stamp) || self.order.progress(stamp) != Progress::Pending;
        let idle = settled && store.history.accesses().all(|access| over(access.stamp));
        for guard in &mut self.guards {
            if let Cause::Returned { store, on_cpu, .. } = guard.cause
                && store == id
            {
                (guard.watch.close, guard.watch.strict) = (true, true);
                if idle
                    && on_cpu
                    && self
                        .loans
                        .iter()
                        .all(|loan| loan.settled || loan.region.overlap(&guard.watch.region).is_none())
                {
                    guard.watch.protect();
                }
            }
        }
    }

    /// Releasing a store promises no write-back, so a read of its results straight afterwards is a mistake.
    pub(super) fn guard_abandoned(&mut self, id: StoreId) {
        let Some(store) = self.stores.get(&id) else { return };
        let Some(backing) = store.backing.as_ref().filter(|it| it.sharing == Sharing::HostPtr && !it.aliased)
        else {
            return;
        };
        let (Some(written), Some(stale)) = (backing.staled_by, backing.stale.as_slice().first()) else {
            return;
        };
        let (cause, region) =
            (Cause::Abandoned { created: store.created, written }, Region::from(stale.clone()));
        let idle =
            self.wild.is_empty() && self.loans.iter().all(|loan| loan.region.overlap(&region).is_none());
        if backing.unfetched && idle && self.attention.is_due(call::stack()) {
            self.add_guard(cause, thread::here(), region, true, true).remember(Coverage::Close);
            self.rearm();
        }
    }

    /// Removes the guards that `which` picks. If `verify`, a change of their contents is a write of the host.
    pub(super) fn remove_guards(&mut self, verify: bool, which: impl Fn(&Guard) -> bool) {
        if !self.guards.iter().any(&which) {
            return;
        }
        let mut gone: Vec<_> = self.guards.extract_if(.., |guard| which(guard)).collect();
        if gone.iter().any(|guard| guard.watch.close) {
            self.rearm();
        }
        gone.iter_mut().for_each(|guard| guard.watch.unprotect());
        for mut guard in gone {
            if verify && guard.watch.has_changed() {
                self.changed_unseen(&guard);
            }
        }
    }

    pub fn drop_guards(&mut self, span: &Span) {
        self.remove_guards(true, |guard| guard.watch.region.first_in(span).is_some());
    }

    pub(super) fn drop_guards_of(&mut self, id: StoreId) {
        self.remove_guards(true, |guard| guard.cause.store() == Some(id));
    }

    pub fn drop_all_guards(&mut self) {
        self.remove_guards(true, |_| true);
    }

    /// From now on no memory is watched.
    pub fn stop_guarding(&mut self) {
        self.attention.has_stopped = true;
        self.drop_all_guards();
        self.report_doubts();
    }

    pub(super) fn discard_guards(&mut self, span: &Span) {
        self.remove_guards(false, |guard| guard.watch.region.first_in(span).is_some());
    }

    pub(super) fn discard_guards_of(&mut self, id: StoreId) {
        self.remove_guards(false, |guard| guard.cause.store() == Some(id));
    }

    /// These addresses are mapped again.
    pub(super) fn discard_returned(&mut self, span: &Span) {
        self.remove_guards(false, |guard| {
            matches!(guard.cause, Cause::Returned { .. } | Cause::Backing { .. })
                && intersect(&guard.watch.region.span(), span).is_some()
        });
    }

    /// The driver is about to use these bytes for a command.
    pub(super) fn yield_region(&mut self, region: &Region, writes: bool) {
        let overlaps = |guard: &Guard| guard.watch.region.overlap(region).is_some();
        self.remove_guards(true, |guard| writes && overlaps(guard));
        self.guards.iter_mut().filter(|guard| overlaps(guard)).for_each(|guard| guard.watch.unprotect());
    }

    /// The driver is about to use a store. Gives whether a guard about it is left.
    pub(super) fn yield_store(&mut self, id: StoreId) -> bool {
        self.remove_guards(true, |guard| matches!(guard.cause, Cause::Backing { store } if store == id));
        let guards = self.guards.iter_mut().filter(|guard| guard.cause.store() == Some(id));
        let guarded = guards.map(|guard| guard.watch.unprotect()).count() > 0;
        self.stores.entry(id).and_modify(|store| store.guarded = guarded);
        guarded
    }

    /// The driver touched guarded memory when it was not expected to.
    pub fn yield_to_driver(&mut self, span: &Span) {
        self.discard_guards(span);
    }

    /// Ends the guards of commands that have finished. A polled result stays guarded against reads.
    pub(super) fn end_guards(&mut self) {
        let is_over = |guard: &Guard| match guard.cause {
            Cause::Lent { stamp, .. } => self.order.progress(stamp) != Progress::Pending,
            Cause::Polled { stamp, .. } => self.order.progress(stamp) == Progress::Finished,
            _ => false,
        };
        let gone: Vec<_> = self.guards.extract_if(.., |guard| is_over(guard)).collect();
        if gone.iter().any(|guard| guard.watch.close) {
            self.rearm();
        }
        let mut added = false;
        for mut guard in gone {
            let Cause::Lent { stamp, purpose, .. } = guard.cause else { continue };
            if guard.watch.has_changed() {
                self.changed_unseen(&guard);
                continue;
            }
            if !frees::are_seen()
                && purpose != Purpose::Mapping
                && maps::is_unmapped(&guard.watch.region.span())
            {
                self.lost_unseen(stamp, &guard.watch.region.span());
                continue;
            }
            let Guard { origin, watch: Watch { region, close, .. }, .. } = guard;
            self.loans
                .iter_mut()
                .for_each(|loan| loan.settled |= self.order.progress(loan.stamp) != Progress::Pending);
            if purpose.writes() && self.order.progress(stamp) == Progress::Polled {
                self.guard_region(
                    Cause::Polled { stamp, purpose, polled: thread::here() },
                    origin,
                    region,
                    true,
                    close,
                );
                added |= close;
                if close {
                    self.attention.renew_window(call::stack());
                }
            } else if purpose == Purpose::Mapping {
                let mapped =
                    self.stores.iter().find(|(_, store)| store.mappings.iter().any(|it| it.stamp == stamp));
                mapped
                    .map(|(&id, _)| id)
                    .into_iter()
                    .for_each(|id| self.guard_read_mapping(id, stamp, close));
                added |= close;
            }
        }
        if self.relax_idle_backings() || added {
            self.rearm();
        }
        self.verify_stores_in_flight();
    }

    /// Ends the protection of `CL_MEM_USE_HOST_PTR` memory whose commands are over. `false` if there is none.
    fn relax_idle_backings(&mut self) -> bool {
        let is_idle = |&index: &usize| {
            let Guard { cause, watch, .. } = &self.guards[index];
            watch.strict && !self.is_strict(cause, &watch.region, watch.reads)
        };
        let idle: Vec<_> = (0..self.guards.len()).filter(is_idle).collect();
        for &index in &idle {
            self.guards[index].watch.strict = false;
            self.guards[index].watch.unprotect();
        }
        !idle.is_empty()
    }

    /// A write to a store's memory is graver while a command uses it, so it must be found before that ends.
    fn verify_stores_in_flight(&mut self) {
        let ending = self.loans.iter().filter(|loan| self.order.progress(loan.stamp) != Progress::Pending);
        let ending: Vec<_> = ending.filter_map(|loan| Some(loan.store.as_ref()?.id)).collect();
        let mut changed = |guard: &mut Guard| {
            let fresh = matches!(guard.cause, Cause::Backing { store } if ending.contains(&store))
                && !guard.watch.reads;
            fresh && guard.watch.has_changed()
        };
        for guard in self.guards.extract_if(.., &mut changed).collect::<Vec<_>>() {
            self.changed_unseen(&guard);
            self.rearm();
        }
    }

    /// Gives the watchpoints to the words that gain most from them.
    pub(super) fn rearm(&mut self) {
        let mut words = Vec::new();
        for (age, guard) in
            self.guards.iter().rev().filter(|guard| guard.watch.close).take(WINDOW_GUARDS).enumerate()
        {
            let (watch, lasting) = (&guard.watch, guard.cause.store().is_some());
            let end = watch.region.span().end;
            // Writes are found by comparison anyway, and the first bytes are the most likely to be touched.
            let rank = |last| (!watch.reads, last, lasting, age);
            words.extend(watch.region.rows().next().map(|row| (rank(false), Word::first(&row, watch))));
            let tail = watch.region.first_in(&(end.saturating_sub(8)..end)).filter(|tail| tail.end == end);
            words.extend(tail.map(|tail| (rank(true), Word::last(&tail, watch))));
        }
        ANY_CLOSE.store(!words.is_empty(), Relaxed);
        words.sort_by_key(|(rank, _)| *rank);
        let mut wanted = Vec::new();
        for (_, word) in words {
            if wanted.len() < REGISTERS && !wanted.contains(&word) {
                wanted.push(word);
            }
        }
        self.watchpoints.set(&wanted);
        if !wanted.is_empty() && !watchpoints::work() && !stepping::works() {
            channel::notice(Notice::unchecked(
                "this process has neither watchpoints nor stepping, so early reads are seen only on whole pages",
            ));
        }
    }

    /// What to step through after the call with this stack, if anything.
    pub fn window(&mut self, stack: StackId) -> Option<Box<Window>> {
        let now = call::number();
        self.remove_guards(false, |it| {
            matches!(it.cause, Cause::Abandoned { .. }) && now > it.origin.number + ABANDONED_CALLS
        });
        let forbids_reads = self.guards.last().is_some_and(|it| it.watch.reads && it.origin.number == now);
        let is_first = self.attention.window_is_due(stack, forbids_reads)? == 1;
        let mut window = Box::new(Window { is_first, ..Window::EMPTY });
        for (slot, guard) in window.watched.iter_mut().zip(self.guards.iter().rev()) {
            *slot = (guard.watch.region, guard.watch.reads);
        }
        window.is_needed =
            window.watched.iter().any(|(region, reads)| *reads && !self.watchpoints.cover(&region.span()));
        window.frame_end = self.innermost_lender();
        Some(window).filter(|window| !window.is_empty())
    }
}
