//! Which commands come before which, and which of them the host has waited for.
//!
//! A *sequence* is a list of commands in which knowing that one has finished means knowing it of all earlier ones.
//! Each queue has one, which stands for "everything up to this command". That is all an in-order queue needs. An
//! out-of-order queue also has *strands*: sequences of commands that each wait for the one before. A command's vector
//! clock lists the latest command that it follows in each sequence. Finished sequences are dropped, so nothing is kept
//! for a command once its event is gone.
//!
//! A command also lists its *blockers*: the unset user events that it waits for, directly or through other commands.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::clock::{Clock, Tick};
use crate::limits::{MOST_BLOCKERS, MOST_SEQUENCES, MOST_STRANDS};

/// Names a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(Tick);

/// Names a user event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UserEvent(Tick);

impl UserEvent {
    const EVERY: UserEvent = UserEvent(0);
}

/// The user events that block a command.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UserEvents(Vec<UserEvent>);

impl UserEvents {
    /// Whether `event` is, or may be, one of them.
    pub fn include(&self, event: UserEvent) -> bool {
        self.0.iter().any(|&listed| listed == event || listed == UserEvent::EVERY)
    }
}

/// Names a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    queue: QueueId,
    /// Its strand, or its queue if it follows everything before it there.
    sequence: Tick,
    tick: Tick,
}

impl Stamp {
    /// The queue that it was given to.
    #[inline]
    pub fn queue(self) -> QueueId {
        self.queue
    }

    /// A stamp that is pending until this command and all earlier ones of its queue have finished.
    pub(crate) fn with_all_earlier(self) -> Stamp {
        Stamp { sequence: self.queue.0, ..self }
    }

    pub(crate) fn tick(self) -> Tick {
        self.tick
    }
}

/// A point in the order: a command, a user event, or the end of a queue, with all that comes before it.
#[derive(Clone, Debug, Default)]
pub struct Point {
    stamp: Option<Stamp>,
    clock: Clock,
    blockers: UserEvents,
}

impl Point {
    /// The command, if it is one.
    #[inline]
    pub fn stamp(&self) -> Option<Stamp> {
        self.stamp
    }

    /// The user events that blocked it when it was made. Some may be set by now.
    #[inline]
    pub fn blockers(&self) -> &UserEvents {
        &self.blockers
    }

    /// Whether `stamp` is this command or one before it. Finished commands may be left out.
    #[inline]
    pub fn follows(&self, stamp: Stamp) -> bool {
        self.follows_all_up_to(stamp) || self.clock.get(stamp.sequence) >= stamp.tick
    }

    /// Whether it follows `stamp` and all that its queue was given earlier.
    #[inline]
    pub(crate) fn follows_all_up_to(&self, stamp: Stamp) -> bool {
        self.clock.get(stamp.queue.0) >= stamp.tick
    }

    /// All that must be complete before this command can start.
    pub fn predecessors(&self) -> Point {
        let mut point = Point::default();
        if let Some(stamp) = self.stamp {
            self.clock
                .entries()
                .for_each(|(sequence, tick)| point.clock.raise(sequence, tick.min(stamp.tick - 1)));
        }
        point
    }

    /// Makes this come after `other` too.
    pub fn join(&mut self, other: &Point) {
        self.clock.join(&other.clock);
        for &event in &other.blockers.0 {
            if !self.blockers.0.contains(&event) {
                self.blockers.0.push(event);
            }
        }
    }
}

/// What a command does to the order of an out-of-order queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It follows its wait list and earlier barriers.
    Work,
    /// With no wait list, it follows all earlier commands.
    Marker,
    /// A marker that all later commands follow.
    Barrier,
}

/// How much the host knows about a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    /// Nothing: it may not even have started.
    Pending,
    /// A status query showed it complete. That ends loans of memory, but makes no result visible.
    Polled,
    /// The host has synchronised with it.
    Finished,
}

#[derive(Debug)]
struct Sequence {
    queue: QueueId,
    last: Tick,
    polled: Tick,
    finished: Tick,
}

#[derive(Debug, Default)]
struct Queue {
    in_order: bool,
    released: bool,
    /// What every new command follows.
    floor: Point,
    /// What its commands follow on other queues, all together.
    reach: Point,
    strands: BTreeSet<Tick>,
}

/// What is needed to take back a command that the driver refused.
#[derive(Debug, Default)]
pub struct Undo(Option<Box<(Point, Point)>>);

/// The order of all commands of a process.
#[derive(Debug, Default)]
pub struct Order {
    now: Tick,
    sequences: FxHashMap<Tick, Sequence>,
    queues: FxHashMap<QueueId, Queue>,
    unset: FxHashSet<UserEvent>,
}

impl Order {
    /// Adds an empty queue.
    pub fn add_queue(&mut self, in_order: bool) -> QueueId {
        let id = QueueId(self.tick());
        self.sequences.insert(id.0, Sequence { queue: id, last: 0, polled: 0, finished: 0 });
        self.queues.insert(id, Queue { in_order, ..Queue::default() });
        id
    }

    /// Lets a queue be forgotten once its commands have finished.
    pub fn release_queue(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.get_mut(&id) {
            queue.released = true;
            self.tidy(id);
        }
    }

    /// Adds a user event that is not yet set, and gives the point at which it is.
    pub fn add_user_event(&mut self) -> (UserEvent, Point) {
        let event = UserEvent(self.tick());
        self.unset.insert(event);
        (event, Point { blockers: UserEvents(vec![event]), ..Point::default() })
    }

    /// Sets a user event.
    pub fn set(&mut self, event: UserEvent) {
        self.unset.remove(&event);
    }

    /// Whether one of these user events is not yet set.
    #[inline]
    pub fn is_blocked(&self, blockers: &UserEvents) -> bool {
        blockers.0.iter().any(|&event| self.is_unset(event))
    }

    /// Adds a command that follows the points in `waits`. `None` if the queue is forgotten.
    #[inline]
    pub fn submit(&mut self, id: QueueId, role: Role, waits: &[&Point]) -> Option<(Point, Undo)> {
        let tick = self.tick();
        let queue = self.queues.get(&id)?;
        let after_all = queue.in_order || (role != Role::Work && waits.is_empty());
        let mut point = if after_all { queue.reach.clone() } else { queue.floor.clone() };
        let changes_queue = !waits.is_empty() || (role == Role::Barrier && !queue.in_order);
        let undo = Undo(changes_queue.then(|| Box::new((queue.floor.clone(), queue.reach.clone()))));
        for wait in waits {
            point.join(wait);
        }
        let sequence = if after_all { id.0 } else { self.extend_strand(id, tick, waits) };
        point.clock.raise(sequence, tick);
        point.stamp = Some(Stamp { queue: id, sequence, tick });
        self.sequences.get_mut(&id.0)?.last = tick;
        if changes_queue {
            self.simplify(&mut point);
            let mut reach = self.queues[&id].reach.clone();
            reach.join(&point);
            reach.clock.raise(id.0, tick);
            self.simplify(&mut reach);
            let queue = self.queues.get_mut(&id)?;
            queue.reach = reach;
            if role == Role::Barrier {
                queue.floor = point.clone();
            }
        }
        Some((point, undo))
    }

    /// Takes back what a refused command added to its queue, unless another command has come since.
    pub fn withdraw(&mut self, stamp: Stamp, undo: Undo) {
        let latest = self.sequences.get(&stamp.queue.0).is_some_and(|sequence| sequence.last == stamp.tick);
        if let (true, Some(queue), Some(before)) = (latest, self.queues.get_mut(&stamp.queue), undo.0) {
            (queue.floor, queue.reach) = *before;
        }
    }

    /// What the next command of a queue comes after, apart from its wait list.
    pub fn start_of_next(&self, id: QueueId) -> Point {
        match self.queues.get(&id) {
            Some(queue) if !queue.in_order => queue.floor.clone(),
            _ => self.end_of(id),
        }
    }

    /// The point after all commands that a queue has so far.
    pub fn end_of(&self, id: QueueId) -> Point {
        let (Some(queue), Some(sequence)) = (self.queues.get(&id), self.sequences.get(&id.0)) else {
            return Point::default();
        };
        let mut point = queue.reach.clone();
        point.clock.raise(id.0, sequence.last);
        point
    }

    /// A point that is not before `stamp`, for a command whose own is no longer known. It may be later.
    pub fn up_to(&self, stamp: Stamp) -> Point {
        let mut point = Point::default();
        let reach = self.queues.get(&stamp.queue).into_iter().flat_map(|queue| queue.reach.clock.entries());
        for (sequence, tick) in reach.chain([(stamp.queue.0, stamp.tick)]) {
            point.clock.raise(sequence, tick.min(stamp.tick));
        }
        point
    }

    /// Records that the host has learnt of `point`, and so of everything before it.
    pub fn reach(&mut self, point: &Point, progress: Progress) {
        for (id, tick) in point.clock.entries() {
            let Some(sequence) = self.sequences.get_mut(&id) else { continue };
            sequence.polled = sequence.polled.max(tick);
            if progress == Progress::Finished {
                sequence.finished = sequence.finished.max(tick);
            }
            let queue = sequence.queue;
            if queue.0 == id {
                self.tidy(queue);
            } else if sequence.finished >= sequence.last
                || (sequence.polled >= sequence.last && self.sequences.len() > MOST_STRANDS)
            {
                self.sequences.remove(&id);
                self.queues.get_mut(&queue).map(|queue| queue.strands.remove(&id));
            }
        }
    }

    /// How much the host knows about a command.
    #[inline]
    pub fn progress(&self, stamp: Stamp) -> Progress {
        let on = |sequence| match self.sequences.get(&sequence) {
            Some(Sequence { polled, .. }) if *polled < stamp.tick => Progress::Pending,
            Some(Sequence { finished, .. }) if *finished < stamp.tick => Progress::Polled,
            _ => Progress::Finished,
        };
        match on(stamp.queue.0) {
            progress if stamp.sequence == stamp.queue.0 => progress,
            progress => progress.max(on(stamp.sequence)),
        }
    }

    /// Whether the host knows nothing yet of some command at or before `point`.
    pub fn is_pending(&self, point: &Point) -> bool {
        point.clock.entries().any(|(sequence, tick)| {
            let queue = self.sequences.get(&sequence).map(|it| it.queue);
            queue.is_some_and(|queue| self.progress(Stamp { queue, sequence, tick }) == Progress::Pending)
        })
    }

    /// Makes `point` come after `other` too, and keeps it short.
    pub fn extend(&self, point: &mut Point, other: &Point) {
        point.join(other);
        self.simplify(point);
    }

    /// Whether a queue runs its commands in order.
    #[inline]
    pub fn is_in_order(&self, id: QueueId) -> bool {
        self.queues.get(&id).is_none_or(|queue| queue.in_order)
    }

    /// Every queue that is not yet forgotten.
    pub fn queues(&self) -> impl Iterator<Item = QueueId> {
        self.queues.keys().copied()
    }

    /// How many sequences are remembered.
    pub fn sequences(&self) -> usize {
        self.sequences.len()
    }

    fn tick(&mut self) -> Tick {
        self.now += 1;
        self.now
    }

    fn is_unset(&self, event: UserEvent) -> bool {
        if event == UserEvent::EVERY { !self.unset.is_empty() } else { self.unset.contains(&event) }
    }

    /// Puts a command at the end of a strand that it waits for, or on a new one.
    fn extend_strand(&mut self, queue: QueueId, tick: Tick, waits: &[&Point]) -> Tick {
        for stamp in waits.iter().filter_map(|wait| wait.stamp) {
            if let Some(sequence) = self.sequences.get_mut(&stamp.sequence)
                && stamp.queue == queue
                && stamp.sequence != queue.0
                && sequence.last == stamp.tick
            {
                sequence.last = tick;
                return stamp.sequence;
            }
        }
        self.sequences.insert(tick, Sequence { queue, last: tick, polled: 0, finished: 0 });
        self.queues.get_mut(&queue).map(|queue| queue.strands.insert(tick));
        tick
    }

    /// Drops what is finished, set or implied, and rounds up what is still too long.
    fn simplify(&self, point: &mut Point) {
        let needed = |&(id, tick): &(Tick, Tick)| {
            let queue = self.sequences.get(&id)?.queue;
            let implied = queue.0 != id && point.clock.get(queue.0) >= tick;
            let finished = self.progress(Stamp { queue, sequence: id, tick }) == Progress::Finished;
            (!implied && !finished).then_some((queue, id, tick))
        };
        let kept: SmallVec<[_; 8]> = point.clock.entries().filter_map(|entry| needed(&entry)).collect();
        point.clock = Clock::default();
        for &(queue, id, tick) in &kept {
            point.clock.raise(if kept.len() > MOST_SEQUENCES { queue.0 } else { id }, tick);
        }
        point.blockers.0.retain(|event| self.is_unset(*event));
        if point.blockers.0.len() > MOST_BLOCKERS {
            point.blockers.0 = vec![UserEvent::EVERY];
        }
    }

    /// Forgets the strands that a queue's own sequence has overtaken, and the queue if it is done with.
    fn tidy(&mut self, id: QueueId) {
        let (Some(queue), Some(sequence)) = (self.queues.get_mut(&id), self.sequences.get(&id.0)) else {
            return;
        };
        let crowded = queue.strands.len() > MOST_STRANDS;
        let over = if crowded { sequence.polled } else { sequence.finished };
        let abandoned = queue.released && sequence.polled >= sequence.last;
        let finished = sequence.finished >= sequence.last;
        if !queue.strands.is_empty() {
            let ended =
                |strand: &Tick| self.sequences.get(strand).is_none_or(|sequence| sequence.last <= over);
            let ended: Vec<Tick> = queue.strands.range(..=over).copied().filter(ended).collect();
            for strand in ended {
                queue.strands.remove(&strand);
                self.sequences.remove(&strand);
            }
        }
        if abandoned && (finished || self.sequences.len() > MOST_STRANDS) {
            self.queues.remove(&id);
            self.sequences.remove(&id.0);
        }
    }
}
