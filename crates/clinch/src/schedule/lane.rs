//! One in-order queue: putting commands in, and learning which have finished.
//!
//! Events are expensive, so most commands get none. When somebody needs to know about such a command, a marker
//! behind it stands in.

use super::{
    Caller, Command, Dependency, Ledger, Ticket, catch,
    command::{Outcome, Place},
    held::Ready,
    timeline::{Checkpoint, Checkpoints, Entries, Entry, Timeline},
    watcher::Quarantined,
};
use crate::{
    Error, Result,
    driver::{Event, Operation, Queue, Status},
    sync::{Condvar, Mutex},
};
use smallvec::SmallVec;
use std::{cmp::Reverse, sync::Arc};

/// A long run of commands gets an event this often, so that its start can be forgotten while it goes on.
pub(super) const CHECKPOINT_EVERY: u64 = 512;

/// Owns a command's host memory. It is called if the command succeeds, and dropped only once the driver has
/// let go.
pub(crate) type Payload = Box<dyn FnOnce() + Send>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Patience {
    None,
    Block,
}

pub(crate) struct Lane {
    pub(crate) index: usize,
    pub(crate) name: Arc<str>,
    /// Whether kernels run on it. Otherwise it is a [side lane](super::SideLanes).
    pub(crate) is_compute: bool,
    pub(super) ledger: Arc<Ledger>,
    pub(super) state: Mutex<State>,
    /// Wakes the lane's watcher.
    pub(super) changed: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    /// `None` once the lane is closed.
    pub(super) queue: Option<Queue>,
    pub(super) timeline: Timeline,
    flushed: u64,
    /// How many commands the lane has been given.
    pub(super) submitted: u64,
    /// The watcher blocks in the driver until this command has finished.
    pub(super) wanted: u64,
    pub(super) watcher_asleep: bool,
    /// The last command was asked about straight away. The next probably will be too, and an event of its own
    /// costs less than a marker.
    expects_question: bool,
    last_is_guest: bool,
    /// How many borrowers have the queue, in which there may then be commands that the timeline lacks.
    borrowers: usize,
    /// By lane index, the latest command of that lane which this one already waits for.
    waited_for: Vec<u64>,
    /// The last command of each batch that some thread is still completing.
    retiring: Vec<Arc<Command>>,
    /// Releasing an event takes a tenth of a round trip, so that is left for a moment of waiting.
    pub(super) spent: Checkpoints,
    pub(super) quarantine: Vec<Quarantined>,
}

/// A command on its way into a lane. The lane takes the payload only if it takes the command.
pub(super) struct Submission<'a> {
    pub(super) operation: &'a Operation,
    pub(super) payload: &'a mut Option<Payload>,
    pub(super) ticket: Ticket,
    /// The command, if it was held.
    pub(super) held: Option<&'a Arc<Command>>,
    /// The program did not choose this lane for it. It gets an event, since a marker that is added later could be
    /// behind unrelated work.
    pub(super) is_guest: bool,
}

impl Lane {
    pub(super) fn new(index: usize, name: &str, is_compute: bool, queue: Queue, ledger: Arc<Ledger>) -> Self {
        let state = Mutex::new(State { queue: Some(queue), ..State::default() });
        Self { index, name: name.into(), is_compute, ledger, state, changed: Condvar::new() }
    }

    pub(crate) fn raw_queue(&self) -> *mut std::ffi::c_void {
        self.state.lock().queue.as_ref().map_or(std::ptr::null_mut(), Queue::raw)
    }

    /// Brackets the time in which other code may put commands in the queue.
    pub(crate) fn set_lent(&self, lent: bool) {
        let mut state = self.state.lock();
        state.borrowers = if lent { state.borrowers + 1 } else { state.borrowers - 1 };
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.state.lock().timeline.entries.is_empty()
    }

    /// Enqueues a command behind those that it depends on, which are all in lanes or done. With `only_behind`, it gives
    /// `None` instead if the lane has anything unfinished after the command of that number.
    pub(super) fn push(
        self: &Arc<Self>,
        new: &mut Submission<'_>,
        after: &[Dependency],
        only_behind: Option<u64>,
    ) -> Result<Option<(Arc<Command>, u64)>> {
        let elsewhere = |earlier: &Dependency| {
            earlier.command.place().is_some_and(|place| !Arc::ptr_eq(&place.lane, self))
        };
        let crossing = after.iter().any(elsewhere).then(|| self.events_for(after));
        let events = crossing.as_ref().map_or(&[][..], |(events, _)| events);
        let mut state = self.state.lock();
        self.ledger.ensure_usable()?;
        let idle = state.timeline.entries.is_empty();
        if only_behind.is_some_and(|number| state.borrowers > 0 || !idle && state.timeline.tail() > number) {
            return Ok(None);
        }
        let periodic = state.timeline.since_checkpoint >= CHECKPOINT_EVERY;
        let urgent = new.payload.is_some()
            || new.is_guest
            || periodic
            || matches!(new.operation, Operation::Marker(_));
        let queue = state.queue.as_ref().ok_or_else(|| Error::host("the context was closed"))?;
        let mut event = None;
        let enqueued = match urgent || state.expects_question || self.ledger.checked {
            true => queue.enqueue_with_event(new.operation, events).map(|made| event = Some(made)),
            false => queue.enqueue(new.operation, events),
        };
        enqueued.inspect_err(|error| self.ledger.lose_if_half_done(error))?;
        self.ledger.meter.count(new.operation);
        (state.expects_question, state.submitted) = (false, state.submitted + 1);
        state.last_is_guest = new.is_guest;

        let command = state.timeline.add(self, new, event);
        let number = state.timeline.tail();
        state.flushed = state.flushed.min(number - 1);
        if let Some((_, places)) = crossing {
            places.into_iter().for_each(|place| state.note_crossing(number, place));
        }
        // An idle device starts at once. Behind other work, the watcher's next round is soon enough.
        // An upload is on a compute lane because its kernel is about to follow, and can go to the device with that.
        let awaits_its_kernel = self.is_compute && new.is_guest && new.operation.is_upload();
        if periodic || (urgent || idle) && !awaits_its_kernel {
            self.flush(&mut state, number);
        }
        if std::mem::take(&mut state.watcher_asleep) {
            self.changed.notify_one();
        }
        Ok(Some((command, number)))
    }

    /// One event for each other lane that this one does not yet wait for far enough, and where each event is.
    fn events_for(&self, after: &[Dependency]) -> (Vec<Arc<Event>>, Vec<Place>) {
        let unfinished = after.iter().filter(|earlier| !earlier.command.is_done());
        let mut places: Vec<_> = unfinished.filter_map(|earlier| earlier.command.place()).collect();
        places.sort_by_key(|place| (place.lane.index, Reverse(place.number)));
        places.dedup_by_key(|place| place.lane.index);
        places.retain(|place| place.lane.index != self.index && !self.already_waits_for(place));
        let event = |place: &Place| {
            let checkpoint = place.lane.checkpoint_for(place.number)?;
            Some((checkpoint.event.clone(), Place { lane: place.lane.clone(), number: checkpoint.number }))
        };
        places.into_iter().filter_map(event).unzip()
    }

    fn already_waits_for(&self, place: &Place) -> bool {
        self.state.lock().waited_for.get(place.lane.index).is_some_and(|number| *number >= place.number)
    }

    /// An event that another lane may wait for. `None` if the command has finished, or the context is lost.
    fn checkpoint_for(&self, number: u64) -> Option<Arc<Checkpoint>> {
        let mut state = self.state.lock();
        state.expects_question |= number == state.timeline.tail() && !state.last_is_guest;
        self.fence(&mut state, number)
    }

    /// Sees to it that an event follows the command, and that the driver will get to that event unprompted.
    pub(super) fn fence(&self, state: &mut State, number: u64) -> Option<Arc<Checkpoint>> {
        if number <= state.timeline.retired || self.ledger.lost().is_some() {
            return None;
        }
        if state.timeline.last_checkpoint() < number {
            let marker = state.queue.as_ref()?.enqueue_with_event(&Operation::Marker(Vec::new()), &[]);
            state.timeline.add_checkpoint(marker.map_err(|error| self.ledger.lose(error)).ok()?, None);
            state.flushed = state.flushed.min(state.timeline.tail() - 1);
        }
        let checkpoint = state.timeline.checkpoint_after(number)?.clone();
        self.flush(state, checkpoint.number);
        Some(checkpoint)
    }

    pub(super) fn flush(&self, state: &mut State, number: u64) {
        if let (true, Some(queue)) = (state.flushed < number, &state.queue) {
            match queue.flush() {
                Ok(()) => state.flushed = state.timeline.tail(),
                Err(error) => self.ledger.lose(error),
            }
        }
    }

    /// Has the watcher report this command's completion as soon as it can.
    pub(super) fn want(&self, number: u64) {
        let mut state = self.state.lock();
        self.fence(&mut state, number);
        if number > state.wanted.max(state.timeline.retired) {
            state.wanted = number;
            drop(state);
            self.changed.notify_one();
        }
    }

    pub(super) fn want_all(&self) {
        let tail = self.state.lock().timeline.tail();
        self.want(tail);
    }

    /// Commands such that, once they are done, so is everything that the lane has been given.
    pub(super) fn outstanding(&self, commands: &mut Vec<Arc<Command>>) {
        let state = self.state.lock();
        let Timeline { retired, entries, checkpoints, .. } = &state.timeline;
        commands.extend_from_slice(&state.retiring);
        // Different threads may complete the batches between checkpoints, and in any order.
        let batch_ends =
            checkpoints.iter().map(|checkpoint| &entries[(checkpoint.number - retired - 1) as usize]);
        commands.extend(batch_ends.chain(entries.back()).map(|entry| entry.command.clone()));
    }

    /// Retires commands up to `number`, as far as they have finished, and says whether they all have. This runs
    /// user code: owners' destructors and wakers.
    pub(super) fn settle(&self, number: u64, patience: Patience) -> bool {
        self.checkpoint_for(number);
        self.advance(number, patience)
    }

    /// Like `settle`, but goes only as far as the events that exist.
    pub(super) fn advance(&self, number: u64, patience: Patience) -> bool {
        loop {
            let mut state = self.state.lock();
            if state.timeline.retired >= number {
                return true;
            }
            if let Some(failure) = self.ledger.lost() {
                // Host memory comes back only when its command has ended, which one that is not flushed may never do.
                let tail = state.timeline.tail();
                self.flush(&mut state, tail);
                let entries = state.quarantine_everything();
                drop(state);
                self.complete(entries, &Outcome::Abandoned(failure.clone()));
                return true;
            }
            let Some(next) = state.timeline.checkpoints.front().cloned() else { return false };
            self.flush(&mut state, next.number);
            let crossings: SmallVec<[Place; 2]> = state.timeline.crossings_up_to(next.number).collect();
            let spent = std::mem::take(&mut state.spent);
            drop((state, spent));
            // What it waits for comes first: behind a failed event, PoCL leaves a command queued for ever.
            if !crossings.iter().all(|place| place.lane.advance(place.number, patience)) {
                return false;
            }
            if self.ledger.lost().is_none() {
                match self.observe(&next, patience) {
                    Ok(true) => self.retire(next.number),
                    Ok(false) => return false,
                    Err(error) => self.ledger.lose(error),
                }
            }
        }
    }

    fn observe(&self, checkpoint: &Checkpoint, patience: Patience) -> Result<bool> {
        if patience == Patience::None {
            match checkpoint.event.status()? {
                Status::Unfinished => return Ok(false),
                Status::Complete => return checkpoint.event.synchronize().map(|()| true),
                Status::Failed(_) => {}
            }
        }
        checkpoint.event.wait("").map(|()| true).map_err(|error| match error {
            Error::CommandFailed { code, .. } => {
                Error::CommandFailed { command: self.describe(checkpoint), code }
            }
            other => other,
        })
    }

    fn describe(&self, checkpoint: &Checkpoint) -> String {
        let alone = checkpoint.number == self.state.lock().timeline.retired + 1;
        match &checkpoint.name {
            Some(name) if alone => format!("`{name}`"),
            Some(name) => format!("`{name}` or a command before it on the {} lane", self.name),
            None => format!("a command on the {} lane", self.name),
        }
    }

    fn retire(&self, number: u64) {
        let mut state = self.state.lock();
        let first = state.timeline.retired + 1;
        let (entries, mut checkpoints) = state.timeline.retire(number);
        state.begin_retiring(&entries);
        if self.ledger.meter.is_profiling() {
            // Under the lock, or another thread could hand out a later command's result before these times are noted.
            for checkpoint in &checkpoints {
                self.time(checkpoint, &entries[(checkpoint.number - first) as usize].command);
            }
        }
        state.spent.append(&mut checkpoints);
        drop(state);
        self.complete(entries, &Outcome::Succeeded);
    }

    fn time(&self, checkpoint: &Checkpoint, command: &Command) {
        let name = checkpoint.name.as_deref().unwrap_or("marker");
        match self.ledger.meter.time(name, checkpoint.listed_under.unwrap_or(&self.name), &checkpoint.event) {
            Ok(time) => command.add_device_time(time),
            Err(error) => drop(self.ledger.fail(error)),
        }
    }

    fn complete(&self, mut entries: Entries, outcome: &Outcome) {
        Caller::Library.run(|| {
            for payload in entries.iter_mut().filter_map(|entry| entry.payload.take()) {
                let _ = catch(payload);
            }
            self.ledger.budget.give_back(entries.iter().map(|entry| entry.ticket).sum());
            let mut ready = Ready::default();
            for entry in entries {
                entry.command.complete(outcome.clone(), &mut ready);
            }
            ready.release();
        });
    }
}

impl State {
    fn note_crossing(&mut self, number: u64, place: Place) {
        if self.waited_for.len() <= place.lane.index {
            self.waited_for.resize(place.lane.index + 1, 0);
        }
        let latest = &mut self.waited_for[place.lane.index];
        *latest = place.number.max(*latest);
        self.timeline.add_crossing(number, place);
    }

    fn begin_retiring(&mut self, entries: &[Entry]) {
        self.retiring.retain(|command| !command.is_done());
        self.retiring.extend(entries.last().map(|entry| entry.command.clone()));
    }

    /// A failed event does not show that other commands have finished, so their host memory is kept back.
    fn quarantine_everything(&mut self) -> Entries {
        let first = self.timeline.retired + 1;
        let (mut entries, checkpoints) = self.timeline.retire(self.timeline.tail());
        self.begin_retiring(&entries);
        for checkpoint in checkpoints {
            let payload = entries[(checkpoint.number - first) as usize].payload.take();
            let event: Arc<Event> = checkpoint.event.clone();
            self.quarantine.push(Quarantined { event, payload });
        }
        entries
    }

    /// Gives up the queue, and the commands that would keep the lane alive.
    pub(super) fn close(&mut self) -> Option<Queue> {
        self.retiring.clear();
        self.spent.clear();
        self.queue.take()
    }
}
