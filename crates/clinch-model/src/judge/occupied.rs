//! Tells quickly that some host memory is new to the judge, so that thousands of pending transfers need not each be
//! compared with all the others.

use super::Judge;
use crate::limits::INDEX_LIFE;
use crate::order::Progress;
use crate::region::Span;

/// Covers every guard and every unfinished access to host memory, and perhaps some that have ended.
#[derive(Default)]
pub struct Occupied {
    /// Sorted, and apart from each other.
    spans: Vec<Span>,
    /// How many were added since it was last made afresh.
    added: usize,
}

impl Occupied {
    pub fn add(&mut self, mut span: Span) {
        let first = self.spans.partition_point(|other| other.end < span.start);
        let end = first + self.spans[first..].partition_point(|other| other.start <= span.end);
        if first < end {
            span = span.start.min(self.spans[first].start)..span.end.max(self.spans[end - 1].end);
            self.spans.drain(first + 1..end);
            self.spans[first] = span;
        } else {
            self.spans.insert(first, span);
        }
        self.added += 1;
    }
}

impl Judge {
    /// Whether it is sure that no guard and no unfinished access has any of these bytes.
    pub(super) fn is_vacant(&mut self, span: &Span) -> bool {
        if self.occupied.added > INDEX_LIFE {
            self.occupied.spans.clear();
            let accesses = self.host_history.accesses();
            let unfinished =
                accesses.filter(|access| self.order.progress(access.stamp) != Progress::Finished);
            for region in unfinished.map(|it| it.region).chain(self.guards.iter().map(|it| it.watch.region)) {
                self.occupied.add(region.span());
            }
            self.occupied.added = 0;
        }
        let next = self.occupied.spans.partition_point(|other| other.end <= span.start);
        self.occupied.spans.get(next).is_none_or(|other| span.end <= other.start)
    }
}
