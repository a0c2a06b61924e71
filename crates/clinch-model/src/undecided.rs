//! Races that a user event may still rule out.
//!
//! A command behind an unset user event follows whatever the host waits for before it sets that event. So a pair
//! with such a command can be judged only when the last such event is set.

use crate::limits::MOST_UNDECIDED;
use crate::order::{Order, Progress, Stamp, UserEvent, UserEvents};

/// One of the two commands of a possible race.
#[derive(Clone, Debug)]
pub struct Side {
    /// The command.
    pub stamp: Stamp,
    /// The user events that block it.
    pub blockers: UserEvents,
    /// Whether it is a map that has no unmap yet, and so is not over when its command is.
    pub still_mapped: bool,
}

impl Side {
    /// Whether the host knows that it has ended.
    pub fn is_over(&self, order: &Order) -> bool {
        !self.still_mapped && order.progress(self.stamp) != Progress::Pending
    }
}

/// Pairs that await a verdict, each with what to report if it is a race.
#[derive(Debug)]
pub struct Undecided<T>(Vec<([Side; 2], T)>);

impl<T> Default for Undecided<T> {
    fn default() -> Self {
        Undecided(Vec::new())
    }
}

impl<T> Undecided<T> {
    /// Gives `report` back if no user event can still order the pair. Otherwise keeps it.
    pub fn decide(&mut self, order: &Order, pair: [Side; 2], report: T) -> Option<T> {
        if !pair.iter().any(|side| order.is_blocked(&side.blockers)) {
            return Some(report);
        }
        if self.0.len() < MOST_UNDECIDED {
            self.0.push((pair, report));
        }
        None
    }

    /// Says which command ends the mapping that `map` began.
    pub fn unmapped(&mut self, map: Stamp, unmap: &Side) {
        for side in self.0.iter_mut().flat_map(|(pair, _)| pair).filter(|side| side.stamp == map) {
            if side.still_mapped {
                *side = unmap.clone();
            }
        }
    }

    /// Gives the reports that are certain now that `order` has `event` set.
    pub fn after_set(&mut self, order: &Order, event: UserEvent) -> Vec<T> {
        let cleared = |first: &Side, second: &Side| first.is_over(order) && second.blockers.include(event);
        self.0.retain(|([a, b], _)| !cleared(a, b) && !cleared(b, a));
        let certain =
            |(pair, _): &mut ([Side; 2], T)| !pair.iter().any(|side| order.is_blocked(&side.blockers));
        self.0.extract_if(.., certain).map(|(_, report)| report).collect()
    }
}
