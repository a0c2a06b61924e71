//! Sparse vector clocks.

use smallvec::SmallVec;

/// Numbers commands, and also names queues, strands and user events. It only rises.
pub(crate) type Tick = u64;

/// For each sequence, the latest tick that is known to come first. A sequence that is not listed has tick 0.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Clock(SmallVec<[(Tick, Tick); 2]>);

impl Clone for Clock {
    /// One copy of the bytes, where the derived method would push each entry.
    #[inline]
    fn clone(&self) -> Clock {
        Clock(SmallVec::from_slice(&self.0))
    }
}

impl Clock {
    #[inline]
    pub fn get(&self, sequence: Tick) -> Tick {
        self.0.binary_search_by_key(&sequence, |entry| entry.0).map_or(0, |index| self.0[index].1)
    }

    #[inline]
    pub fn raise(&mut self, sequence: Tick, tick: Tick) {
        match self.0.binary_search_by_key(&sequence, |entry| entry.0) {
            Ok(index) => self.0[index].1 = self.0[index].1.max(tick),
            Err(index) => self.0.insert(index, (sequence, tick)),
        }
    }

    pub fn join(&mut self, other: &Clock) {
        for (sequence, tick) in other.entries() {
            self.raise(sequence, tick);
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = (Tick, Tick)> {
        self.0.iter().copied()
    }
}
