//! A lane's record of what it has in flight.

use super::{Command, Lane, Payload, Ticket, command::Place, lane::Submission};
use crate::driver::{Direction, Event, Operation, Transfer};
use smallvec::SmallVec;
use std::{borrow::Cow, collections::VecDeque, sync::Arc};

/// One command, or a run of them without events. Nothing can tell those apart, so they share their bookkeeping.
pub(super) struct Entry {
    pub(super) command: Arc<Command>,
    pub(super) ticket: Ticket,
    pub(super) payload: Option<Payload>,
}

/// An event that completes after the command with this number, and so after all before it.
pub(super) struct Checkpoint {
    pub(super) number: u64,
    pub(super) event: Arc<Event>,
    /// `None` for a marker that was added afterwards.
    pub(super) name: Option<Cow<'static, str>>,
    /// What timings call its lane, if not by the lane's name.
    pub(super) listed_under: Option<&'static str>,
}

pub(super) type Entries = SmallVec<[Entry; 2]>;
pub(super) type Checkpoints = SmallVec<[Arc<Checkpoint>; 4]>;

#[derive(Default)]
pub(super) struct Timeline {
    /// The number of the last command that is known to have finished.
    pub(super) retired: u64,
    pub(super) since_checkpoint: u64,
    pub(super) entries: VecDeque<Entry>,
    pub(super) checkpoints: VecDeque<Arc<Checkpoint>>,
    /// Which commands wait for which places in other lanes.
    pub(super) crossings: VecDeque<(u64, Place)>,
    /// The last of those for each other lane.
    pub(super) latest_crossings: SmallVec<[(u64, Place); 2]>,
}

impl Timeline {
    /// Notes a command that the driver has taken.
    #[inline]
    pub(super) fn add(
        &mut self,
        lane: &Arc<Lane>,
        new: &mut Submission<'_>,
        event: Option<Event>,
    ) -> Arc<Command> {
        self.since_checkpoint += 1;
        if let (Some(run), None, None, 2..) =
            (self.entries.back_mut(), &event, new.held, self.since_checkpoint)
        {
            run.ticket = run.ticket + new.ticket;
            return run.command.clone();
        }
        self.add_entry(lane, new, event)
    }

    fn add_entry(
        &mut self,
        lane: &Arc<Lane>,
        new: &mut Submission<'_>,
        event: Option<Event>,
    ) -> Arc<Command> {
        let place = || Place { lane: lane.clone(), number: self.tail() + 1 };
        let command = new.held.cloned().unwrap_or_else(|| Command::submitted(place()));
        self.entries.push_back(Entry {
            command: command.clone(),
            ticket: new.ticket,
            payload: new.payload.take(),
        });
        if let Some(event) = event {
            self.add_checkpoint(event, Some(new.operation));
        }
        command
    }

    pub(super) fn add_checkpoint(&mut self, event: Event, operation: Option<&Operation>) {
        self.checkpoints.push_back(Arc::new(Checkpoint {
            number: self.tail(),
            event: Arc::new(event),
            name: operation.map(Operation::name),
            listed_under: match operation {
                Some(Operation::Transfer(Transfer { direction: Direction::Up, .. })) => Some("upload"),
                Some(Operation::Transfer(_)) => Some("download"),
                _ => None,
            },
        }));
        self.since_checkpoint = 0;
    }

    /// The number of the latest entry.
    pub(super) fn tail(&self) -> u64 {
        self.retired + self.entries.len() as u64
    }

    pub(super) fn last_checkpoint(&self) -> u64 {
        self.checkpoints.back().map_or(self.retired, |checkpoint| checkpoint.number)
    }

    pub(super) fn checkpoint_after(&self, number: u64) -> Option<&Arc<Checkpoint>> {
        self.checkpoints.get(self.checkpoints.partition_point(|checkpoint| checkpoint.number < number))
    }

    pub(super) fn add_crossing(&mut self, waiter: u64, place: Place) {
        self.latest_crossings.retain(|(_, earlier)| earlier.lane.index != place.lane.index);
        self.latest_crossings.push((waiter, place.clone()));
        self.crossings.push_back((waiter, place));
    }

    /// Whether command `other` has finished by the time that another lane can learn that command `awaited` has.
    pub(super) fn implies(&self, awaited: u64, other: u64) -> bool {
        other <= self.retired
            || awaited > self.retired
                && self.checkpoint_after(awaited).is_none_or(|checkpoint| checkpoint.number >= other)
    }

    pub(super) fn crossings_up_to(&self, number: u64) -> impl Iterator<Item = Place> {
        self.crossings.iter().take_while(move |(waiter, _)| *waiter <= number).map(|(_, place)| place.clone())
    }

    /// Takes out everything up to `number`.
    pub(super) fn retire(&mut self, number: u64) -> (Entries, Checkpoints) {
        let entries = self.entries.drain(..number.saturating_sub(self.retired) as usize).collect();
        self.retired = self.retired.max(number);
        let crossed = self.crossings.partition_point(|(waiter, _)| *waiter <= number);
        self.crossings.drain(..crossed);
        self.latest_crossings.retain(|(waiter, _)| *waiter > number);
        let passed = self.checkpoints.partition_point(|checkpoint| checkpoint.number <= number);
        (entries, self.checkpoints.drain(..passed).collect())
    }
}
