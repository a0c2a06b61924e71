//! Loans: the host memory that pending commands use.

use super::Judge;
use super::allocations::{AllocationId, Sharing};
use super::commands::NewCommand;
use super::device_race::command_name;
use super::filter::Interest;
use super::freed_in_flight::used_after_storage_freed;
use super::uses::Use;
use super::usm::Likely;
use crate::Origin;
use crate::history::{AccessKind, Effect, View};
use crate::limits::{MOST_LOANS, MOST_POINTEES, RECENT_LOANS};
use crate::order::{Progress, Stamp, UserEvents};
use crate::region::Region;
use crate::undecided::Side;

/// What a command wants with the memory of a loan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Source,
    Destination,
    /// The memory that a map returned.
    Mapping,
    /// The host memory of an allocation that the command uses.
    Storage(Effect),
    /// The bytes of host or shared USM that a kernel is likely to use. That `is_sure` if it certainly
    /// writes all of the allocation.
    Argument {
        effect: Effect,
        is_sure: bool,
    },
    /// A byte that the arguments of a native kernel seem to point to.
    Pointee,
}

impl Purpose {
    pub fn writes(self) -> bool {
        !matches!(
            self,
            Purpose::Source | Purpose::Storage(Effect::Read) | Purpose::Argument { effect: Effect::Read, .. }
        )
    }

    /// The words for the call that lent the memory.
    pub fn label(self, lent: Origin) -> String {
        let label = match self {
            Purpose::Source => "this lends the memory to a command that reads it later",
            Purpose::Destination => "this lends the memory to a command that fills it later",
            Purpose::Mapping => "this returns the pointer before the mapping is ready",
            Purpose::Pointee => "the arguments of this native kernel point to the memory",
            Purpose::Storage(_) | Purpose::Argument { .. } => {
                return format!("{} uses the memory later", command_name(lent.call, None));
            }
        };
        label.into()
    }
}

/// The allocation behind a loan. The loan may outlive it.
pub struct LentStorage {
    pub id: AllocationId,
    pub sharing: Sharing,
    pub noun: &'static str,
    pub size: usize,
    pub created: Origin,
}

pub struct Loan {
    pub stamp: Stamp,
    pub blockers: UserEvents,
    pub origin: Origin,
    pub region: Region,
    pub purpose: Purpose,
    pub allocation: Option<LentStorage>,
    /// The command has really completed, though the program does not know it.
    pub is_complete: bool,
    /// A hash of the bytes from before the command ran, if that is to show whether it writes them.
    pub before: Option<u64>,
    _interest: Interest,
}

pub const NOT_WAITED: &str = "nothing waited for the command in between, so it may not even have started";

impl Loan {
    pub fn side(&self) -> Side {
        Side { stamp: self.stamp, blockers: self.blockers.clone(), still_mapped: false }
    }
}

pub const WRAPPED: &str = "`CL_MEM_USE_HOST_PTR` makes the memory this object's storage";

impl Judge {
    /// A command takes host memory as its source or destination.
    pub(super) fn lend(&mut self, command: &mut NewCommand, region: Region, purpose: Purpose) {
        if !self.is_vacant(&region.span()) {
            self.lent_while_guarded(command, region, purpose);
        }
        let effect = if purpose.writes() { Effect::Write } else { Effect::Read };
        self.race_in_host_memory(
            command,
            command.access(region, View::Pointer, effect, AccessKind::Transfer),
        );
        if purpose.writes() {
            self.download_into_mapping(command, &region);
            for id in self.allocations_behind(&region.span()) {
                let storage =
                    self.allocations.get_mut(&id).and_then(|allocation| allocation.storage.as_mut());
                storage.into_iter().for_each(|storage| storage.stale.remove(&region.span()));
            }
        }
        self.add_loan(command, region, purpose, None);
        if !command.blocking {
            command.leaves_guards = true;
            self.watch_for_loss(&region.span());
        }
    }

    /// A native kernel gets a copy of these words, so what they point to must last.
    pub(super) fn lend_pointees(&mut self, command: &NewCommand, words: &[usize]) {
        for &word in words.iter().filter(|&&word| word > usize::from(u16::MAX)).take(MOST_POINTEES) {
            self.add_loan(command, Region::linear(word, 1), Purpose::Pointee, None);
        }
    }

    pub(super) fn add_loan(
        &mut self,
        command: &NewCommand,
        region: Region,
        purpose: Purpose,
        allocation: Option<LentStorage>,
    ) {
        let NewCommand { stamp, origin, .. } = *command;
        self.note_usm_use(command, region.span().start);
        let repeats = |last: &Loan| {
            let same_store = last.allocation.as_ref().map(|it| it.id) == allocation.as_ref().map(|it| it.id);
            last.region == region
                && last.purpose == purpose
                && same_store
                && command.point.follows(last.stamp)
        };
        if let Some(index) =
            self.loans.iter().rev().take(RECENT_LOANS).position(repeats).filter(|_| !command.blocking)
        {
            self.loans.remove(self.loans.len() - 1 - index);
        } else if self.loans.len() == MOST_LOANS {
            self.forget_oldest_loan();
        }
        let (blockers, _interest) =
            (command.point.blockers().clone(), self.host.filter().insert(region.span()));
        self.loans.push_back(Loan {
            stamp,
            blockers,
            origin,
            region,
            purpose,
            allocation,
            is_complete: false,
            before: None,
            _interest,
        });
    }

    /// The driver may still be using its memory, so no guard may later take that for unchanging.
    fn forget_oldest_loan(&mut self) {
        self.unchecked(
            "too many commands use host memory at once, and the oldest of them are forgotten",
            None,
        );
        let Some(oldest) = self.loans.pop_front().filter(|loan| !loan.is_complete) else { return };
        let (stamp, span) = (oldest.stamp.with_all_earlier(), oldest.region.span());
        match self.forgotten_loans.iter_mut().find(|(known, _)| known.queue() == stamp.queue()) {
            Some(known) => *known = (stamp, known.1.start.min(span.start)..known.1.end.max(span.end)),
            None => self.forgotten_loans.push((stamp, span)),
        }
    }

    /// A command uses an allocation that has host memory.
    pub(super) fn use_storage(&mut self, command: &mut NewCommand, usage: &Use) {
        let id = usage.memory.allocation;
        let Some(allocation) = self.allocations.get_mut(&id) else { return };
        let Some(storage) = &mut allocation.storage else { return };
        let (whole, sharing, aliased) = (storage.region, storage.sharing, storage.aliased);
        let lent = LentStorage {
            id,
            sharing,
            noun: allocation.noun,
            size: allocation.size,
            created: allocation.created,
        };
        let base = whole.span().start;
        let region = if usage.kind == AccessKind::Kernel && usage.memory.id == id {
            whole
        } else {
            usage.region.shifted(base)
        };
        let overwrites = usage.kind == AccessKind::Transfer && usage.stales;
        if let Some(finding) = storage.dirty.take().filter(|_| !overwrites) {
            let label = "this command may never see the change";
            command.findings.push((finding.site(command.origin.site("used", label)), None));
        }
        if let Some(freed) = storage.freed.take() {
            command.findings.push((used_after_storage_freed(allocation, freed, command.origin), None));
            allocation.storage = None;
            return;
        }
        if usage.stales {
            storage.make_stale(region.span(), command.origin, usage.effect);
        } else if usage.kind != AccessKind::Unmap {
            storage.unfetched = false;
        }
        if aliased && sharing == Sharing::HostPtr {
            self.used_with_alias(command, id, whole);
        }
        // A driver may copy more of an object than a command names.
        self.yield_region(&whole, usage.stales);
        let view = match sharing {
            Sharing::HostPtr => Some(View::Storage(id)),
            Sharing::FineSvm if usage.kind != AccessKind::Transfer => None,
            Sharing::Usm { .. } if usage.kind == AccessKind::Kernel => {
                Some(View::Argument { first: usage.likely.as_ref().map(|it| it.bytes.start) })
            }
            _ => Some(View::Pointer),
        };
        if let Some(view) = view {
            self.race_in_host_memory(command, usage.access(command, region, view));
        }
        let effect = if usage.stales { usage.effect } else { Effect::Read };
        self.add_loan(command, region, Purpose::Storage(effect), Some(lent));
        command.leaves_guards |= !sharing.is_open();
        if let Some(Likely { bytes, is_sure }) = usage.likely.clone().filter(|_| sharing.is_open()) {
            self.add_loan(command, bytes.into(), Purpose::Argument { effect, is_sure }, None);
            command.leaves_guards = true;
        }
    }

    /// Ends the loans and guards of the commands that the host now knows to be complete.
    pub(super) fn end_loans(&mut self) {
        self.opaque.retain(|&stamp| self.order.progress(stamp) == Progress::Pending);
        self.indirect.forget(|stamp| self.order.progress(stamp) != Progress::Pending);
        self.forgotten_loans.retain(|(stamp, _)| self.order.progress(*stamp) == Progress::Pending);
        self.note_end_of_crashing_launch();
        self.end_guards();
        self.report_doubtful_reads();
        self.loans.retain(|loan| self.order.progress(loan.stamp) == Progress::Pending);
    }
}
