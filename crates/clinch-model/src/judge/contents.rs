//! Which bytes of each allocation nothing has set. This is tracked only for trials.
//!
//! Wherever a command's effect is not known, its bytes count as set.

use super::Judge;
use super::allocations::{AllocationId, Memory};
use super::commands::NewCommand;
use super::trials::Plan;
use crate::Origin;
use crate::command::{MapIntent, Target, Work};
use crate::history::Effect;
use crate::limits::MOST_SPANS;
use crate::region::{Region, Spans};
use crate::trial::Verdict;

/// The bytes of one allocation that have no proper value. An allocation with none has no such record.
#[derive(Default)]
pub struct Contents {
    /// Those that nothing has set, or only from such bytes.
    unset: Spans,
    /// Those among them that a kernel has made of unset bytes, and the number of the finding that waits for them.
    derived: Option<(Spans, u64)>,
}

impl Contents {
    fn set(&mut self, bytes: &Spans) {
        self.unset = self.unset.without(bytes);
        self.derived = self
            .derived
            .take()
            .map(|(spans, cause)| (spans.without(bytes), cause))
            .filter(|it| !it.0.is_empty());
    }

    fn add(&mut self, bytes: &Spans, cause: Option<u64>) {
        self.unset = self.unset.with(bytes);
        self.unset.truncate(MOST_SPANS);
        if let Some(cause) = cause.filter(|_| !bytes.is_empty()) {
            let (spans, _) = self.derived.get_or_insert((Spans::default(), cause));
            *spans = spans.with(bytes);
            spans.truncate(MOST_SPANS);
        }
    }

    /// The finding that waits for some of these bytes.
    fn cause_in(&self, region: &Region) -> Option<u64> {
        let (spans, cause) = self.derived.as_ref()?;
        spans.within(&region.span()).any(|span| region.first_in(&span).is_some()).then_some(*cause)
    }
}

impl Judge {
    /// Says whether the unset bytes of an allocation can be tracked from now on, and whether all are unset.
    pub(super) fn track(&mut self, id: AllocationId, is_tracked: bool, is_unset: bool) {
        let Some(allocation) = self.allocations.get_mut(&id) else { return };
        allocation.is_tracked = is_tracked;
        let unset = 0..if is_unset { allocation.size } else { 0 };
        self.change_contents(id, |contents| *contents = Contents { unset: unset.into(), derived: None });
    }

    pub(super) fn forget_contents_of(&mut self, id: AllocationId) {
        self.trials.iter_mut().for_each(|trials| drop(trials.contents.remove(&id)));
    }

    /// A command may have set any bytes at all.
    pub(super) fn forget_contents(&mut self) {
        self.trials.iter_mut().for_each(|trials| trials.contents.clear());
    }

    fn contents(&self, memory: &Memory) -> Option<&Contents> {
        self.trials.as_ref()?.contents.get(&memory.allocation)
    }

    fn change_contents(&mut self, id: AllocationId, change: impl FnOnce(&mut Contents)) {
        let Some(trials) = &mut self.trials else { return };
        let mut contents = trials.contents.remove(&id).unwrap_or_default();
        change(&mut contents);
        trials.contents.extend((!contents.unset.is_empty()).then_some((id, contents)));
    }

    /// The unset bytes of a view, counted from its first.
    pub(super) fn unset_in(&self, memory: &Memory) -> Spans {
        self.contents(memory).map(|contents| contents.unset.moved(&memory.extent, 0)).unwrap_or_default()
    }

    /// What a launch's shape includes of a view: if it has unset bytes, whether all are, and whether a finding waits for some.
    pub(super) fn state_of(&self, memory: &Memory) -> Option<(bool, bool)> {
        let contents = self.contents(memory)?;
        let first = contents.unset.within(&memory.extent).next()?;
        Some((first == memory.extent, contents.cause_in(&memory.extent.clone().into()).is_some()))
    }

    fn set_region(&mut self, memory: &Memory, region: Region) {
        if self.contents(memory).is_some() {
            let is_few = region.len() / region.rows().next().map_or(1, |row| row.len()) <= MOST_SPANS;
            let bytes = if is_few { region.rows().collect() } else { Spans::from(region.span()) };
            self.change_contents(memory.allocation, |contents| contents.set(&bytes));
        }
    }

    /// The call `by` takes these bytes to where they cannot be followed.
    fn leaves_sight(&mut self, memory: &Memory, region: &Region, by: Origin) {
        if let Some(cause) = self.contents(memory).and_then(|contents| contents.cause_in(region)) {
            self.result_seen(cause, by);
        }
    }

    /// The driver has accepted a command.
    pub(super) fn track_contents(&mut self, command: &NewCommand, work: Work) {
        match work {
            Work::Copy { from, to } => self.track_copy(command, from, to),
            Work::Fill { target, .. } => {
                self.resolve(target).into_iter().for_each(|(memory, region)| self.set_region(&memory, region))
            }
            Work::Map { target, intent } => {
                let Some((memory, region)) = self.resolve(target) else { return };
                if intent != MapIntent::Overwrite {
                    self.leaves_sight(&memory, &region, command.origin);
                }
                if intent != MapIntent::Read {
                    self.set_region(&memory, region);
                }
            }
            Work::Launch { kernel, .. } => self.track_untried(command, kernel),
            Work::Replay { .. } | Work::Native { .. } | Work::Share { .. } => {
                command.allocations.iter().for_each(|&id| self.forget_contents_of(id));
            }
            Work::Marker | Work::Barrier | Work::Migrate { .. } | Work::Unmap { .. } | Work::Free { .. } => {}
        }
    }

    fn track_copy(&mut self, command: &NewCommand, from: Target, to: Target) {
        let (source, destination) = (self.resolve(from), self.resolve(to));
        destination.iter().for_each(|(memory, region)| self.set_region(memory, *region));
        let Some((source, from)) = source else { return };
        let is_linear = |region: &Region| region.len() == region.span().len();
        // Behind a user event, a later call may yet set the source.
        let is_followed = |(memory, to): &(Memory, Region)| {
            is_linear(&from)
                && is_linear(to)
                && self.is_tracked(memory)
                && !self.order.is_blocked(command.point.blockers())
        };
        let Some((destination, to)) = destination.filter(is_followed) else {
            return self.leaves_sight(&source, &from, command.origin);
        };
        let Some(contents) = self.contents(&source) else { return };
        let moved = |spans: &Spans| spans.moved(&from.span(), to.span().start);
        let (unset, derived) =
            (moved(&contents.unset), contents.derived.as_ref().map(|(spans, cause)| (moved(spans), *cause)));
        self.change_contents(destination.allocation, |contents| {
            contents.add(&unset, None);
            derived.into_iter().for_each(|(spans, cause)| contents.add(&spans, Some(cause)));
        });
    }

    /// Whether only commands can set its bytes, and a trial's block has them in the same places.
    fn is_tracked(&self, memory: &Memory) -> bool {
        self.allocations.get(&memory.allocation).is_some_and(|it| it.is_tracked && it.mappings.is_empty())
    }

    /// A launch that had no trial may set all that it may write.
    fn track_untried(&mut self, command: &NewCommand, kernel: usize) {
        let was_tried = self
            .trials
            .as_mut()
            .is_some_and(|it| it.tracked.extract_if(.., |call| *call == command.origin.number).count() > 0);
        let Some(reach) = self.kernel(kernel).map(|kernel| kernel.reach()) else { return };
        if !reach.any_usm.is_empty() {
            let is_usm = |id: &AllocationId| self.allocations.get(id).is_some_and(|it| it.storage.is_some());
            let reached: Vec<_> =
                self.trials.iter().flat_map(|it| it.contents.keys()).copied().filter(is_usm).collect();
            reached.into_iter().for_each(|id| self.forget_contents_of(id));
        }
        for given in reach.given.iter().filter(|_| !was_tried) {
            let Some(usage) =
                self.use_of(given, Default::default()).filter(|it| self.contents(&it.memory).is_some())
            else {
                continue;
            };
            // The trial of an earlier launch of this shape has followed such results.
            if command.seen.is_none() {
                self.leaves_sight(&usage.memory, &usage.region, command.origin);
            }
            if given.parameter.effect > Effect::Read {
                self.change_contents(usage.memory.allocation, |contents| {
                    let derived = contents.derived.as_ref().map(|it| it.0.clone()).unwrap_or_default();
                    contents.set(&Spans::from(usage.region.span()).without(&derived));
                });
            }
        }
    }

    /// Applies what a trial saw.
    pub(super) fn track_trial(&mut self, plan: &Plan, verdict: &Verdict) {
        let in_allocation =
            |block: usize, spans: &Spans| spans.moved(&(0..usize::MAX), plan.given[block].1.extent.start);
        let mut made = Vec::new();
        for dependence in verdict.dependences.iter().filter(|it| !plan.launch.blocks[it.source].is_write_only)
        {
            let memory = &plan.given[dependence.source].1;
            let inherited = self.contents(memory).and_then(|it| it.cause_in(&memory.extent.clone().into()));
            let is_all_unset = self.state_of(memory).is_some_and(|(all, _)| all);
            let only_copies =
                !dependence.misleads && dependence.results.iter().all(|it| it.computed.is_empty());
            let cause = match inherited {
                Some(cause) if dependence.misleads => {
                    self.result_seen(cause, plan.origin);
                    continue;
                }
                Some(cause) => Some(cause),
                None if only_copies && !is_all_unset => None,
                None => match self.used_unset(plan, dependence, is_all_unset) {
                    None => continue,
                    cause => cause,
                },
            };
            made.extend(dependence.results.iter().map(|it| (it.block, it.copied.with(&it.computed), cause)));
        }
        if verdict.blocks.is_empty() {
            return;
        }
        // Another run may set other bytes, and one that is out of bounds or was reported would only lead to more findings.
        let is_exact = !verdict.varies && verdict.overruns.is_empty();
        for (block, outcome) in verdict.blocks.iter().enumerate().filter(|(_, it)| it.wrote != Some(false)) {
            let (given, memory, _) = &plan.given[block];
            let mut kept = if is_exact { outcome.still_junk.clone() } else { Spans::default() };
            // A store of a vector of three need not set its padding, and a load may compute with that.
            if plan.signature.declarations[given.index].packed_size().is_some() {
                kept = kept.without(&outcome.changed);
            }
            let set = in_allocation(block, &Spans::from(0..memory.extent.len()).without(&kept));
            self.change_contents(memory.allocation, |contents| contents.set(&set));
        }
        for (block, bytes, cause) in made {
            let memory = &plan.given[block].1;
            match cause {
                _ if self.is_tracked(memory) => {
                    self.change_contents(memory.allocation, |it| it.add(&in_allocation(block, &bytes), cause))
                }
                Some(cause) => self.result_seen(cause, plan.origin),
                None => {}
            }
        }
        self.trials.iter_mut().for_each(|trials| trials.tracked.push(plan.origin.number));
    }
}
