//! Which commands the program has flushed, and which wait for one that it has not.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::Origin;
use crate::clock::Tick;
use crate::limits::MOST_LINKS;
use crate::order::{Order, Point, Progress, QueueId, Stamp};

/// A command that waits for an unflushed command of another queue.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// The unflushed command.
    pub producer: (Stamp, Origin),
    /// The command that waits for it.
    pub consumer: (Stamp, Origin),
}

/// The flushes of all queues.
#[derive(Debug, Default)]
pub struct Flushes {
    /// For each queue that has unflushed commands, the first of them.
    unflushed: FxHashMap<QueueId, Tick>,
    links: VecDeque<Link>,
}

impl Flushes {
    /// Notes a new command.
    #[inline]
    pub fn submitted(&mut self, stamp: Stamp) {
        self.unflushed.entry(stamp.queue()).or_insert(stamp.tick());
    }

    /// Notes that one command has another in its wait list.
    pub fn waits(&mut self, order: &Order, link: Link) {
        if link.producer.0.queue() != link.consumer.0.queue() && self.is_unflushed(order, link.producer.0) {
            if self.links.len() == MOST_LINKS {
                self.links.pop_back();
            }
            self.links.push_back(link);
        }
    }

    /// Notes a flush, explicit or implied.
    pub fn flush(&mut self, queue: QueueId) {
        if self.unflushed.remove(&queue).is_some() {
            self.links.retain(|link| link.producer.0.queue() != queue);
        }
    }

    /// Whether a driver is still free never to start this command.
    pub fn is_unflushed(&self, order: &Order, stamp: Stamp) -> bool {
        self.unflushed.get(&stamp.queue()).is_some_and(|&first| stamp.tick() >= first)
            && order.progress(stamp) == Progress::Pending
    }

    /// A missing flush that could keep `point` from ever being reached.
    pub fn blocking(&self, order: &Order, point: &Point) -> Option<Link> {
        let blocks =
            |link: &&Link| point.follows(link.consumer.0) && self.is_unflushed(order, link.producer.0);
        self.links.iter().find(blocks).copied()
    }
}
