//! Order from access: what a memory object remembers, and what a new use of it must wait for.

use super::{Command, Lane};
use smallvec::SmallVec;
use std::sync::Arc;

/// Every write depends on each unfinished hold, so beyond this many, one command stands for them all. That one passes
/// a failure on until it is done itself, even if the program has been told by then.
const MOST_HOLDS: usize = 16;

#[derive(Clone)]
pub(crate) struct Dependency {
    pub(crate) command: Arc<Command>,
    /// Its failure is passed on. Otherwise it only has to be out of the way.
    pub(crate) needs_result: bool,
}

pub(crate) type Dependencies = SmallVec<[Dependency; 4]>;

/// The last write and every read since. A failed write stays until the whole object is overwritten.
#[derive(Clone, Default)]
pub(crate) struct History {
    /// More than one only after parts that were written side by side have been joined.
    writes: SmallVec<[Arc<Command>; 1]>,
    reads: SmallVec<[Arc<Command>; 2]>,
    /// The events that `hold_until` was given. Their failure reaches even a command that overwrites everything, until the
    /// program has been told of it. So the result does not depend on how soon they fail. They may be of another context,
    /// but are done before any of `writes` is in a lane.
    holds: Vec<Arc<Command>>,
    /// Reads are pruned when there are this many, which keeps the cost of one constant.
    prune_at: usize,
}

#[inline]
fn add(dependencies: &mut Dependencies, commands: &[Arc<Command>], needs_result: bool) {
    for command in commands.iter().filter(|command| !command.has_succeeded()) {
        dependencies.push(Dependency { command: command.clone(), needs_result });
    }
}

/// Those of the commands that have not succeeded, each once.
fn unsettled(commands: impl Iterator<Item = Arc<Command>>) -> Vec<Arc<Command>> {
    let mut commands: Vec<_> = commands.filter(|command| !command.has_succeeded()).collect();
    commands.sort_by_key(Arc::as_ptr);
    commands.dedup_by(|a, b| Arc::ptr_eq(a, b));
    commands
}

impl History {
    #[inline]
    pub(crate) fn before_read(&self, dependencies: &mut Dependencies) {
        add(dependencies, &self.writes, true);
    }

    #[inline]
    pub(crate) fn before_write(&mut self, keeps_contents: bool, dependencies: &mut Dependencies) {
        if !self.holds.is_empty() {
            self.holds.retain(|hold| !hold.has_succeeded() && !hold.has_reported_failure());
            add(dependencies, &self.holds, true);
        }
        add(dependencies, &self.writes, keeps_contents);
        add(dependencies, &self.reads, false);
    }

    #[inline]
    pub(crate) fn record_read(&mut self, command: &Arc<Command>) {
        if self.reads.last().is_some_and(|last| Arc::ptr_eq(last, command)) {
            return;
        }
        self.reads.push(command.clone());
        if self.reads.len() >= self.prune_at {
            self.prune_reads();
        }
    }

    #[inline]
    pub(crate) fn record_write(&mut self, command: &Arc<Command>) {
        self.reads.clear();
        if !matches!(&*self.writes, [last] if Arc::ptr_eq(last, command)) {
            self.writes.clear();
            self.writes.push(command.clone());
        }
    }

    /// `hold` is the last write, which depends on `event` and on those of earlier holds.
    pub(crate) fn record_hold(&mut self, event: &Arc<Command>, hold: &Arc<Command>) {
        if self.holds.len() < MOST_HOLDS {
            self.holds.push(event.clone());
        } else {
            self.holds = vec![hold.clone()];
        }
    }

    /// A lane runs in order, so of its reads only the latest matters.
    fn prune_reads(&mut self) {
        let mut latest: SmallVec<[(*const Lane, u64); 4]> = SmallVec::new();
        self.reads.reverse();
        self.reads.retain(|read| match read.place() {
            _ if read.is_done() => false,
            None => true,
            Some(place) => {
                let lane = Arc::as_ptr(&place.lane);
                let superseded =
                    latest.iter().any(|&(other, number)| other == lane && number >= place.number);
                if !superseded {
                    latest.push((lane, place.number));
                }
                !superseded
            }
        });
        self.reads.reverse();
        self.prune_at = 2 * self.reads.len();
    }

    /// Takes in what happened to a part of the object.
    pub(crate) fn join(&mut self, part: Self) {
        self.writes = unsettled(self.writes.drain(..).chain(part.writes)).into();
        self.holds = unsettled(self.holds.drain(..).chain(part.holds));
        part.reads.iter().for_each(|read| self.record_read(read));
    }

    /// The compute lane of a recent command, finished or not. The next kernel will probably be there too.
    pub(crate) fn recent_compute_lane(&self) -> Option<&Arc<Lane>> {
        let places = self.reads.iter().rev().chain(&self.writes).filter_map(|command| command.place());
        places.map(|place| &place.lane).find(|lane| lane.is_compute)
    }

    pub(crate) fn unfinished(&self) -> impl Iterator<Item = &Arc<Command>> {
        self.writes.iter().chain(&self.reads).filter(|command| !command.is_done())
    }

    /// The history for the next owner of a block: it waits for the same work, but inherits no failure.
    pub(crate) fn handed_on(&self) -> Self {
        Self { reads: self.unfinished().cloned().collect(), ..Self::default() }
    }
}
