//! What is particular to unified shared memory (USM): kernels that use a part of an allocation or reach any, and the
//! free that waits.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::Judge;
use super::allocations::Memory;
use super::commands::NewCommand;
use super::guards::{Cause, Guard, SAMPLED_READS};
use super::kernels::{Given, NO_INDEX};
use super::loans::{Loan, NOT_WAITED, Purpose};
use super::objects::one;
use super::watch::{Coverage, Watch};
use crate::command::{Grid, Target, UsmKind};
use crate::handles::Kind;
use crate::history::Effect;
use crate::limits::{MOST_INDIRECT, RECENT_LOANS};
use crate::order::{Point, Progress, Stamp, UserEvents};
use crate::region::{Region, Span};
use crate::{Finding, Origin, Rule, Severity};

pub const LIKELY_BYTES: &str = "that the kernel uses one element for each work item, from its pointer on";

pub const WAIT_OR_BLOCK: &str =
    "wait for the command first, or free with `clMemBlockingFreeINTEL`, which waits";

/// The bytes of an allocation that a kernel is likely to use: one element for each work item.
#[derive(Clone)]
pub struct Likely {
    pub bytes: Span,
    /// Whether every work item certainly stores, and there is exactly one for each of the allocation's many elements.
    pub is_sure: bool,
}

impl Likely {
    /// `None` if nothing shows where in its allocation of `size` bytes the kernel works.
    pub(super) fn of(given: &Given, grid: Grid, size: usize) -> Option<Likely> {
        let start = given.pointer.filter(|_| given.index != NO_INDEX && grid.offset == [0; 3])?;
        let items = grid.items();
        let length = items.saturating_mul(given.parameter.element.unwrap_or(1));
        let end = start.saturating_add(length).min(given.named.address + size);
        let is_sure = given.parameter.effect == Effect::Write
            && given.parameter.element.is_some()
            && items > 1
            && length == size
            && start == given.named.address;
        Some(Likely { bytes: start..end, is_sure })
    }
}

/// The pending kernels that may reach any USM of some kinds, through pointers that they find in memory.
#[derive(Default)]
pub struct IndirectLaunches {
    /// The latest of them, oldest first.
    latest: VecDeque<(Stamp, Origin, SmallVec<[UsmKind; 3]>)>,
    /// What comes after them all.
    after_all: Point,
}

impl IndirectLaunches {
    pub fn forget(&mut self, is_over: impl Fn(Stamp) -> bool) {
        self.latest.retain(|(stamp, ..)| !is_over(*stamp));
    }
}

impl Judge {
    /// A command uses the memory at this address, which may be USM.
    pub(super) fn note_usm_use(&mut self, command: &NewCommand, address: usize) {
        let id = self.allocation_at(address).and_then(|(memory, _)| memory.usm.map(|_| memory.allocation));
        if let Some(allocation) = id.and_then(|id| self.allocations.get_mut(&id)) {
            self.order.extend(&mut allocation.after_uses, &command.point);
        }
    }

    /// A migration or a piece of advice. It needs its USM to exist, but races with nothing.
    pub(super) fn hint(&mut self, command: &mut NewCommand, target: Target) {
        let Some(region) = self.host_region(target) else { return };
        self.pointer_passed(region.span().start);
        self.yield_region(&region, false);
        self.add_loan(command, region, Purpose::Storage(Effect::Read), None);
    }

    pub(super) fn launch_indirect(&mut self, command: &NewCommand, kinds: &[UsmKind]) {
        self.unchecked(
            "a kernel's uses of USM that it reaches indirectly, and not through an argument",
            Some(command.origin),
        );
        let latest = &mut self.indirect.latest;
        if latest.back().is_some_and(|(stamp, _, last)| command.point.follows(*stamp) && **last == *kinds) {
            latest.pop_back();
        } else if latest.len() == MOST_INDIRECT {
            // One stamp can stand for all earlier commands of its queue, so none that is running is lost.
            let (oldest, ..) = latest[0];
            let (last, ..) =
                *latest.iter().rfind(|it| it.0.queue() == oldest.queue()).expect("the oldest is one");
            latest.retain(|it| it.0.queue() != oldest.queue());
            let all_kinds = SmallVec::from([UsmKind::Host, UsmKind::Device, UsmKind::Shared]);
            latest.push_front((last.with_all_earlier(), Origin::default(), all_kinds));
        }
        latest.push_back((command.stamp, command.origin, kinds.into()));
        self.order.extend(&mut self.indirect.after_all, &command.point);
        let is_usm = |guard: &Guard| self.is_reached_indirectly(&guard.watch.region);
        let reached: Vec<_> = (0..self.guards.len()).filter(|&index| is_usm(&self.guards[index])).collect();
        for index in reached.into_iter().rev() {
            if self.guards[index].watch.has_changed(self.host) {
                let guard = self.guards.remove(index);
                self.changed_unseen(&guard);
                self.assign_watchpoints();
            } else {
                self.guards[index].watch.forget_contents();
            }
        }
    }

    /// Whether a kernel that may really be running can reach these bytes without an argument that points to them.
    pub(super) fn is_reached_indirectly(&self, region: &Region) -> bool {
        let mut running =
            self.indirect.latest.iter().filter(|(stamp, ..)| !self.has_completed(*stamp)).peekable();
        running.peek().is_some()
            && self
                .allocation_at(region.span().start)
                .and_then(|(memory, _)| memory.usm)
                .is_some_and(|kind| running.any(|(.., kinds)| kinds.contains(&kind)))
    }

    /// The specification counts such a kernel as a user of every allocation.
    pub(super) fn freed_under_indirect(&mut self, memory: &Memory) {
        let (freed, Some(kind)) = (self.host.call(), memory.usm) else { return };
        let could_reach =
            |launch: &&(Stamp, Origin, SmallVec<_>)| launch.1.number > memory.id && launch.2.contains(&kind);
        let Some(&(_, launched, _)) = self.indirect.latest.iter().find(could_reach) else { return };
        if self.last_reported != freed.number {
            let message = format!("{} is freed while a pending kernel may use it", one(memory.noun));
            let finding = Finding::new(Rule::HostFreedInFlight, Severity::Warning, message)
                .site(launched.site("lent", "this kernel has indirect access to all such allocations"))
                .site(freed.site("freed", "freed here"))
                .why(NOT_WAITED)
                .fix(WAIT_OR_BLOCK);
            self.report(finding);
        }
    }

    /// The program calls a free that waits for the commands which use the allocation. Gives what it waits for, unless
    /// the driver should not be told.
    pub fn blocking_free_begins(&mut self, pointer: usize) -> Option<Point> {
        let mut point = Point::default();
        if let Some((memory, start)) = self.allocation_at(pointer).filter(|&(_, start)| start == pointer) {
            let (span, id) = (start..start + memory.extent.len(), memory.allocation);
            self.allocations.get(&id).into_iter().for_each(|allocation| point.join(&allocation.after_uses));
            point.join(&self.indirect.after_all);
            self.drop_guards(&span);
            self.freed(&span, || None);
        }
        self.released(Kind::Pointer, pointer).then(|| {
            // A callback may free what is idle.
            if self.order.is_pending(&point) {
                let queues: Vec<_> = self.order.queues().collect();
                self.wait_begins(&point, &queues);
            }
            point
        })
    }

    /// Hashes the USM that a command's kernels may or may not write, before they run.
    pub(super) fn hash_arguments(&mut self, command: &NewCommand) {
        for index in self.loans.len().saturating_sub(RECENT_LOANS)..self.loans.len() {
            let Loan { stamp, region, purpose, .. } = self.loans[index];
            if stamp == command.stamp && matches!(purpose, Purpose::Argument { effect: Effect::MayWrite, .. })
            {
                self.loans[index].before = self.hash_usm(region);
            }
        }
    }

    fn hash_usm(&self, region: Region) -> Option<u64> {
        self.sharing_at(region.span().start).filter(|sharing| !sharing.has_foreign_pages())?;
        self.host.hash(&Watch::new(self.host, region, false, false), Coverage::CLOSE)
    }

    /// Guards the bytes that a kernel is likely to use. One that has yet to complete may be waiting for the host to
    /// write them.
    pub(super) fn guard_argument(
        &mut self,
        command: &NewCommand,
        region: Region,
        (effect, is_sure): (Effect, bool),
        before: Option<u64>,
        is_complete: bool,
    ) {
        if !is_complete {
            return self.unchecked(
                if command.closely { RUNNING_KERNELS } else { SAMPLED_READS },
                Some(command.origin),
            );
        }
        let has_written = effect == Effect::Write
            || before.is_some_and(|before| self.hash_usm(region).is_some_and(|now| now != before));
        let effect = if has_written { Effect::Write } else { Effect::Read };
        let (blockers, purpose) = (UserEvents::default(), Purpose::Argument { effect, is_sure });
        if self.order.progress(command.stamp) == Progress::Pending {
            let cause = Cause::Lent { stamp: command.stamp, blockers, purpose };
            self.guard_region(cause, command.origin, region, has_written, true);
        }
    }
}

const RUNNING_KERNELS: &str =
    "the host's use of USM under a kernel that could not be completed at once, as behind a user event";
