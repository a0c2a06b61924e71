//! Blocking calls, and what the program knows when they return.

use std::time::Duration;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Judge;
use super::missing_flush::unflushed_dependency;
use crate::flushes::Link;
use crate::handles::Kind;
use crate::order::{Point, Progress, QueueId, Stamp, UserEvent, UserEvents};
use crate::{Finding, Origin, Record, Severity};

/// A wait that may never end.
pub struct Waiter {
    pub thread: i32,
    pub origin: Origin,
    pub blockers: UserEvents,
    pub unflushed: Option<Link>,
    pub since: Duration,
    /// The provisional finding about it, and after how long that was sent.
    pub said: Option<(u64, Duration)>,
}

/// A user event that is not set.
pub struct Unset {
    pub created: Origin,
    /// The first command that it blocked.
    pub holds: Option<Origin>,
}

#[derive(Default)]
pub struct Waits {
    pub waiters: Vec<Waiter>,
    pub watchdog_runs: bool,
    pub unset: FxHashMap<UserEvent, Unset>,
    /// Missing flushes that another thread may be about to make up for, with the thread that waited.
    pub deferred_flushes: Vec<(QueueId, u32, Finding)>,
    /// A polling loop that gets nowhere: since when, and the provisional finding about it.
    pub polling: Option<(Duration, Option<u64>)>,
}

impl Judge {
    /// `clFinish` begins. Gives what it waits for.
    pub fn finish_begins(&mut self, queue: usize) -> Point {
        let id = self.queue(queue).map(|queue| queue.id);
        let point = id.map(|id| self.order.end_of(id)).unwrap_or_default();
        self.wait_begins(&point, id.as_slice());
        point
    }

    /// `clWaitForEvents` begins. Gives what it waits for.
    pub fn wait_for_events_begins(&mut self, events: &[usize]) -> Point {
        let (mut point, mut queues) = (Point::default(), SmallVec::<[QueueId; 4]>::new());
        for &address in events {
            self.passed(Kind::Event, address);
            if let Some((event, _)) = self.event(address) {
                point.join(&event.point);
                queues.extend(event.point.stamp().map(Stamp::queue));
            }
        }
        self.wait_begins(&point, &queues);
        point
    }

    /// The current call flushes these queues, and blocks until `point`.
    pub(super) fn wait_begins(&mut self, point: &Point, queues: &[QueueId]) {
        self.blocks();
        self.waits_after_fork();
        queues.iter().for_each(|&queue| self.flushed(queue));
        let unflushed = self.flushes.blocking(&self.order, point);
        if let Some(link) = unflushed {
            self.missing_flush(
                link.producer.0,
                unflushed_dependency(link, self.host.call(), Severity::Warning),
            );
        }
        if unflushed.is_some() || self.order.is_blocked(point.blockers()) {
            let (thread, blockers) = (self.host.thread_id(), point.blockers().clone());
            self.waits.waiters.push(Waiter {
                thread,
                origin: self.host.call(),
                blockers,
                unflushed,
                since: self.host.age(),
                said: None,
            });
            self.start_watchdog();
        }
    }

    /// The current call has stopped blocking, at `reached` unless it was refused.
    pub fn wait_ends(&mut self, reached: Option<&Point>) {
        let own = self
            .waits
            .waiters
            .extract_if(.., |waiter| waiter.origin.number == self.host.call_without_stack().number);
        own.filter_map(|waiter| waiter.said).for_each(|(id, _)| self.host.send(Record::Withdrawn { id }));
        reached.into_iter().for_each(|point| self.reach(point, Progress::Finished));
    }

    pub(super) fn start_watchdog(&mut self) {
        self.waits.watchdog_runs = self.waits.watchdog_runs || self.host.start_watchdog();
    }

    /// The program has learnt of `point`.
    pub(super) fn reach(&mut self, point: &Point, progress: Progress) {
        if self.order_is_unknown {
            return self.assume_all_finished();
        }
        self.order.reach(point, progress);
        self.end_loans();
    }
}
