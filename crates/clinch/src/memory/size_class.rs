//! Free blocks, sorted into sizes.

use std::collections::{BTreeMap, VecDeque};

const SMALLEST: usize = 512;

/// Rounds up to one of eight steps between powers of two, which wastes at most an eighth.
pub(super) fn size_class(bytes: usize) -> usize {
    bytes.next_multiple_of((1 << bytes.max(1).ilog2() >> 3).max(SMALLEST))
}

pub(super) struct Shelves<B> {
    /// By size, oldest first, each with the time at which it came in.
    shelves: BTreeMap<usize, VecDeque<(u64, B)>>,
    clock: u64,
    bytes: usize,
}

impl<B> Default for Shelves<B> {
    fn default() -> Self {
        Self { shelves: BTreeMap::new(), clock: 0, bytes: 0 }
    }
}

impl<B> Shelves<B> {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn put(&mut self, size: usize, block: B) {
        self.clock += 1;
        self.bytes += size;
        self.shelves.entry(size).or_default().push_back((self.clock, block));
    }

    /// Looks only at the newest few, which are warm, and the oldest few, which are likely to be idle.
    pub(super) fn take(&mut self, size: usize, suits: impl Fn(&B) -> bool) -> Option<B> {
        const LOOK_AT: usize = 4;
        let shelf = self.shelves.get_mut(&size)?;
        let mut candidates = (0..shelf.len()).rev().take(LOOK_AT).chain((0..shelf.len()).take(LOOK_AT));
        let (_, block) = shelf.remove(candidates.find(|&index| suits(&shelf[index].1))?)?;
        self.bytes -= size;
        Some(block)
    }

    /// Takes the oldest blocks out until at most `limit` bytes are left.
    pub(super) fn evict_to(&mut self, limit: usize) -> Vec<(usize, B)> {
        let mut evicted = Vec::new();
        while self.bytes > limit {
            let stocked = self.shelves.iter_mut().filter(|(_, shelf)| !shelf.is_empty());
            let Some((&size, shelf)) = stocked.min_by_key(|(_, shelf)| shelf[0].0) else { break };
            evicted.extend(shelf.pop_front().map(|(_, block)| (size, block)));
            self.bytes -= size;
        }
        evicted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_holds_its_size_and_wastes_little() {
        for bytes in (1..1 << 26).step_by(9973) {
            let class = size_class(bytes);
            assert!(class >= bytes && class - bytes < (bytes / 8).max(SMALLEST), "{bytes} -> {class}");
            assert_eq!(size_class(class), class);
        }
    }

    #[test]
    fn the_oldest_block_goes_first_whatever_its_size() {
        let mut shelves = Shelves::default();
        [(1024, 'a'), (512, 'b'), (1024, 'c')].into_iter().for_each(|(size, block)| shelves.put(size, block));
        assert_eq!(shelves.evict_to(1024), [(1024, 'a'), (512, 'b')]);
        assert_eq!(shelves.take(1024, |_| true), Some('c'));
        assert_eq!(shelves.bytes(), 0);
    }
}
