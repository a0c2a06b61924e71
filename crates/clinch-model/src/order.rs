//! Which commands come before which, and which of them the host has waited for.
//!
//! A *lane* is a sequence in which knowing of one command means knowing of all earlier ones. Each queue is a lane:
//! "everything up to this tick". That is all an in-order queue needs. An out-of-order queue also has *strands*,
//! chains of commands that each wait for the one before. A command's clock lists the latest tick that it follows in
//! each lane. Finished lanes are dropped, so nothing is kept for a command once its event is gone.
//!
//! A *gate* is a user event. A command also lists the unset gates that hold it back.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::clock::{Clock, Tick};

/// A clock with more lanes than this is rounded up to whole queues.
const MOST_LANES: usize = 128;
/// A command behind more gates than this counts as held back until every gate is open.
const MOST_GATES: usize = 32;
/// Of the strands that were polled but never waited for, a queue keeps this many.
const MOST_STRANDS: usize = 1 << 16;

/// Names a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(Tick);

/// Names a user event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gate(Tick);

impl Gate {
    const EVERY: Gate = Gate(0);
}

/// The user events that hold a command back.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gates(Vec<Gate>);

impl Gates {
    /// Whether `gate` is, or may be, one of them.
    pub fn include(&self, gate: Gate) -> bool {
        self.0.iter().any(|&listed| listed == gate || listed == Gate::EVERY)
    }
}

/// Names a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    queue: QueueId,
    /// Its strand, or its queue if it follows everything before it there.
    lane: Tick,
    tick: Tick,
}

impl Stamp {
    /// The queue that it was given to.
    #[inline]
    pub fn queue(self) -> QueueId {
        self.queue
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
    gates: Gates,
}

impl Point {
    /// The command, if it is one.
    #[inline]
    pub fn stamp(&self) -> Option<Stamp> {
        self.stamp
    }

    /// The gates that held it back when it was made. Some may be open by now.
    #[inline]
    pub fn gates(&self) -> &Gates {
        &self.gates
    }

    /// Whether `stamp` is this command or one before it. Finished commands may be left out.
    #[inline]
    pub fn follows(&self, stamp: Stamp) -> bool {
        self.follows_all_up_to(stamp) || self.clock.get(stamp.lane) >= stamp.tick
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
            self.clock.entries().for_each(|(lane, tick)| point.clock.raise(lane, tick.min(stamp.tick - 1)));
        }
        point
    }

    /// Makes this come after `other` too.
    pub fn join(&mut self, other: &Point) {
        self.clock.join(&other.clock);
        for &gate in &other.gates.0 {
            if !self.gates.0.contains(&gate) {
                self.gates.0.push(gate);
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
struct Lane {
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
pub struct Receipt(Option<Box<(Point, Point)>>);

/// The order of all commands of a process.
#[derive(Debug, Default)]
pub struct Order {
    now: Tick,
    lanes: FxHashMap<Tick, Lane>,
    queues: FxHashMap<QueueId, Queue>,
    shut: FxHashSet<Gate>,
}

impl Order {
    /// Adds an empty queue.
    pub fn add_queue(&mut self, in_order: bool) -> QueueId {
        let id = QueueId(self.tick());
        self.lanes.insert(id.0, Lane { queue: id, last: 0, polled: 0, finished: 0 });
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
    pub fn add_gate(&mut self) -> (Gate, Point) {
        let gate = Gate(self.tick());
        self.shut.insert(gate);
        (gate, Point { gates: Gates(vec![gate]), ..Point::default() })
    }

    /// Sets a user event.
    pub fn open(&mut self, gate: Gate) {
        self.shut.remove(&gate);
    }

    /// Whether one of these gates is not yet open.
    #[inline]
    pub fn is_held(&self, gates: &Gates) -> bool {
        gates.0.iter().any(|&gate| self.is_shut(gate))
    }

    /// Adds a command that follows the points in `waits`. `None` if the queue is forgotten.
    #[inline]
    pub fn submit(&mut self, id: QueueId, role: Role, waits: &[&Point]) -> Option<(Point, Receipt)> {
        let tick = self.tick();
        let queue = self.queues.get(&id)?;
        let after_all = queue.in_order || (role != Role::Work && waits.is_empty());
        let mut point = if after_all { queue.reach.clone() } else { queue.floor.clone() };
        let changes_queue = !waits.is_empty() || (role == Role::Barrier && !queue.in_order);
        let receipt = Receipt(changes_queue.then(|| Box::new((queue.floor.clone(), queue.reach.clone()))));
        for wait in waits {
            point.join(wait);
        }
        let lane = if after_all { id.0 } else { self.extend_strand(id, tick, waits) };
        point.clock.raise(lane, tick);
        point.stamp = Some(Stamp { queue: id, lane, tick });
        self.lanes.get_mut(&id.0)?.last = tick;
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
        Some((point, receipt))
    }

    /// Takes back what a refused command added to its queue, unless another command has come since.
    pub fn withdraw(&mut self, stamp: Stamp, receipt: Receipt) {
        let latest = self.lanes.get(&stamp.queue.0).is_some_and(|lane| lane.last == stamp.tick);
        if let (true, Some(queue), Some(before)) = (latest, self.queues.get_mut(&stamp.queue), receipt.0) {
            (queue.floor, queue.reach) = *before;
        }
    }

    /// The point after all commands that a queue has so far.
    pub fn end_of(&self, id: QueueId) -> Point {
        let (Some(queue), Some(lane)) = (self.queues.get(&id), self.lanes.get(&id.0)) else {
            return Point::default();
        };
        let mut point = queue.reach.clone();
        point.clock.raise(id.0, lane.last);
        point
    }

    /// A point that is not before `stamp`, for a command whose own is no longer known. It may be later.
    pub fn up_to(&self, stamp: Stamp) -> Point {
        let mut point = Point::default();
        let reach = self.queues.get(&stamp.queue).into_iter().flat_map(|queue| queue.reach.clock.entries());
        for (lane, tick) in reach.chain([(stamp.queue.0, stamp.tick)]) {
            point.clock.raise(lane, tick.min(stamp.tick));
        }
        point
    }

    /// Records that the host has learnt of `point`, and so of everything before it.
    pub fn reach(&mut self, point: &Point, progress: Progress) {
        for (id, tick) in point.clock.entries() {
            let Some(lane) = self.lanes.get_mut(&id) else { continue };
            lane.polled = lane.polled.max(tick);
            if progress == Progress::Finished {
                lane.finished = lane.finished.max(tick);
            }
            let queue = lane.queue;
            if queue.0 == id {
                self.tidy(queue);
            } else if lane.finished >= lane.last
                || (lane.polled >= lane.last && self.lanes.len() > MOST_STRANDS)
            {
                self.lanes.remove(&id);
                self.queues.get_mut(&queue).map(|queue| queue.strands.remove(&id));
            }
        }
    }

    /// How much the host knows about a command.
    #[inline]
    pub fn progress(&self, stamp: Stamp) -> Progress {
        let on = |lane| match self.lanes.get(&lane) {
            Some(Lane { polled, .. }) if *polled < stamp.tick => Progress::Pending,
            Some(Lane { finished, .. }) if *finished < stamp.tick => Progress::Polled,
            _ => Progress::Finished,
        };
        match on(stamp.queue.0) {
            progress if stamp.lane == stamp.queue.0 => progress,
            progress => progress.max(on(stamp.lane)),
        }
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

    /// How many lanes are remembered.
    pub fn lanes(&self) -> usize {
        self.lanes.len()
    }

    fn tick(&mut self) -> Tick {
        self.now += 1;
        self.now
    }

    fn is_shut(&self, gate: Gate) -> bool {
        if gate == Gate::EVERY { !self.shut.is_empty() } else { self.shut.contains(&gate) }
    }

    /// Puts a command at the end of a strand that it waits for, or on a new one.
    fn extend_strand(&mut self, queue: QueueId, tick: Tick, waits: &[&Point]) -> Tick {
        for stamp in waits.iter().filter_map(|wait| wait.stamp) {
            if let Some(lane) = self.lanes.get_mut(&stamp.lane)
                && stamp.queue == queue
                && stamp.lane != queue.0
                && lane.last == stamp.tick
            {
                lane.last = tick;
                return stamp.lane;
            }
        }
        self.lanes.insert(tick, Lane { queue, last: tick, polled: 0, finished: 0 });
        self.queues.get_mut(&queue).map(|queue| queue.strands.insert(tick));
        tick
    }

    /// Drops what is finished, open or implied, and rounds up what is still too long.
    fn simplify(&self, point: &mut Point) {
        let needed = |&(id, tick): &(Tick, Tick)| {
            let queue = self.lanes.get(&id)?.queue;
            let implied = queue.0 != id && point.clock.get(queue.0) >= tick;
            let finished = self.progress(Stamp { queue, lane: id, tick }) == Progress::Finished;
            (!implied && !finished).then_some((queue, id, tick))
        };
        let kept: SmallVec<[_; 8]> = point.clock.entries().filter_map(|entry| needed(&entry)).collect();
        point.clock = Clock::default();
        for &(queue, id, tick) in &kept {
            point.clock.raise(if kept.len() > MOST_LANES { queue.0 } else { id }, tick);
        }
        point.gates.0.retain(|gate| self.is_shut(*gate));
        if point.gates.0.len() > MOST_GATES {
            point.gates.0 = vec![Gate::EVERY];
        }
    }

    /// Forgets the strands that a queue's own lane has overtaken, and the queue if it is done with.
    fn tidy(&mut self, id: QueueId) {
        let (Some(queue), Some(lane)) = (self.queues.get_mut(&id), self.lanes.get(&id.0)) else { return };
        let crowded = queue.strands.len() > MOST_STRANDS;
        let over = if crowded { lane.polled } else { lane.finished };
        let abandoned = queue.released && lane.polled >= lane.last;
        let finished = lane.finished >= lane.last;
        if !queue.strands.is_empty() {
            let ended = |strand: &Tick| self.lanes.get(strand).is_none_or(|lane| lane.last <= over);
            let ended: Vec<Tick> = queue.strands.range(..=over).copied().filter(ended).collect();
            for strand in ended {
                queue.strands.remove(&strand);
                self.lanes.remove(&strand);
            }
        }
        if abandoned && (finished || self.lanes.len() > MOST_STRANDS) {
            self.queues.remove(&id);
            self.lanes.remove(&id.0);
        }
    }
}
