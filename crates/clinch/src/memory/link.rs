//! One direction between the host and the device, on which large staged transfers take turns.
//!
//! The uploads of a pipeline are often ready together. Side by side they would all end late, with the other direction idle
//! until then. In turn, the first one's download runs beside the second.

use crate::{
    driver::Queue,
    sync::{Condvar, Instant, Mutex},
};
use std::time::Duration;

/// A transfer waits for about as long as five of its own size take. After that its chunks go between those of the others.
const PATIENCE_PER_MIB: Duration = Duration::from_micros(100);
const MOST_PATIENCE: Duration = Duration::from_millis(5);

pub(super) struct Link {
    pub(super) queue: Queue,
    /// How many transfers have a [`Turn`].
    users: Mutex<usize>,
    turn_ended: Condvar,
}

pub(super) struct Turn<'a>(&'a Link);

impl Link {
    pub(super) fn new(queue: Queue) -> Self {
        Self { queue, users: Mutex::new(0), turn_ended: Condvar::new() }
    }

    /// Waits a moment for the link to be free, and then shares it if it is not.
    pub(super) fn turn_for(&self, bytes: usize) -> Turn<'_> {
        let patience = PATIENCE_PER_MIB.saturating_mul((bytes >> 20) as u32).min(MOST_PATIENCE);
        let (mut users, start) = (self.users.lock(), Instant::now());
        while let (1.., Some(left)) = (*users, patience.checked_sub(start.elapsed())) {
            users = self.turn_ended.wait_for(users, left);
        }
        *users += 1;
        Turn(self)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.0.users.lock() -= 1;
        self.0.turn_ended.notify_one();
    }
}
