//! Races that a user event may still rule out.
//!
//! A command behind an unset user event follows whatever the host waits for before it sets that event. So a pair
//! with such a command can be judged only when its last gate opens.

use crate::order::{Gate, Gates, Order, Progress, Stamp};

const MOST_SUSPECTS: usize = 1024;

/// One side of a suspected race.
#[derive(Clone, Debug)]
pub struct Party {
    /// The command.
    pub stamp: Stamp,
    /// The user events that hold it back.
    pub gates: Gates,
    /// Whether it is a map that has no unmap yet, and so is not over when its command is.
    pub still_mapped: bool,
}

impl Party {
    /// Whether the host knows that it has ended.
    pub fn is_over(&self, order: &Order) -> bool {
        !self.still_mapped && order.progress(self.stamp) != Progress::Pending
    }
}

/// Pairs that await a verdict, each with what to report if it is guilty.
#[derive(Debug)]
pub struct Suspects<T>(Vec<([Party; 2], T)>);

impl<T> Default for Suspects<T> {
    fn default() -> Self {
        Suspects(Vec::new())
    }
}

impl<T> Suspects<T> {
    /// Gives `report` back if no gate can clear the pair. Otherwise keeps it.
    pub fn accuse(&mut self, order: &Order, pair: [Party; 2], report: T) -> Option<T> {
        if !pair.iter().any(|party| order.is_held(&party.gates)) {
            return Some(report);
        }
        if self.0.len() < MOST_SUSPECTS {
            self.0.push((pair, report));
        }
        None
    }

    /// Says which command ends the mapping that `map` began.
    pub fn unmapped(&mut self, map: Stamp, unmap: &Party) {
        for party in self.0.iter_mut().flat_map(|(pair, _)| pair).filter(|party| party.stamp == map) {
            if party.still_mapped {
                *party = unmap.clone();
            }
        }
    }

    /// Gives the reports that are certain now that `order` has `gate` open.
    pub fn opened(&mut self, order: &Order, gate: Gate) -> Vec<T> {
        let cleared = |first: &Party, second: &Party| first.is_over(order) && second.gates.include(gate);
        self.0.retain(|([a, b], _)| !cleared(a, b) && !cleared(b, a));
        let certain = |(pair, _): &mut ([Party; 2], T)| !pair.iter().any(|party| order.is_held(&party.gates));
        self.0.extract_if(.., certain).map(|(_, report)| report).collect()
    }
}
