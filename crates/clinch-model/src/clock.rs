//! Sparse vector clocks.

use smallvec::SmallVec;

/// Numbers commands, and also names queues, strands and gates. It only rises.
pub(crate) type Tick = u64;

/// For each lane, the latest tick that is known to come first. A lane that is not listed has tick 0.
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
    pub fn get(&self, lane: Tick) -> Tick {
        self.0.binary_search_by_key(&lane, |entry| entry.0).map_or(0, |index| self.0[index].1)
    }

    #[inline]
    pub fn raise(&mut self, lane: Tick, tick: Tick) {
        match self.0.binary_search_by_key(&lane, |entry| entry.0) {
            Ok(index) => self.0[index].1 = self.0[index].1.max(tick),
            Err(index) => self.0.insert(index, (lane, tick)),
        }
    }

    pub fn join(&mut self, other: &Clock) {
        for (lane, tick) in other.entries() {
            self.raise(lane, tick);
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = (Tick, Tick)> {
        self.0.iter().copied()
    }
}
