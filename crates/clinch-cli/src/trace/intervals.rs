//! The times during which at least one of several commands was running.

use super::timeline::{Command, Time};

/// Spans that are sorted and apart, each with the length of all before it.
pub struct Intervals(Vec<(Time, Time, Time)>);

impl Intervals {
    pub fn of<'a>(commands: impl Iterator<Item = &'a Command>) -> Intervals {
        let mut spans: Vec<_> = commands.map(|command| (command.start, command.end)).collect();
        spans.sort_unstable();
        let mut merged = Intervals(Vec::new());
        for (start, end) in spans {
            match merged.0.last_mut() {
                Some((_, last, _)) if start <= *last => *last = end.max(*last),
                _ => merged.0.push((start, end, merged.total())),
            }
        }
        merged
    }

    pub fn total(&self) -> Time {
        self.before(Time::MAX)
    }

    /// From the first start to the last end.
    pub fn extent(&self) -> Time {
        self.0.first().zip(self.0.last()).map_or(0, |(first, last)| last.1 - first.0)
    }

    /// How much of them lies between two times.
    pub fn within(&self, start: Time, end: Time) -> Time {
        self.before(end) - self.before(start)
    }

    /// How much of them `other` has too.
    pub fn shared_with(&self, other: &Intervals) -> Time {
        self.0.iter().map(|&(start, end, _)| other.within(start, end)).sum()
    }

    fn before(&self, time: Time) -> Time {
        let begun = &self.0[..self.0.partition_point(|&(start, ..)| start < time)];
        begun.last().map_or(0, |&(start, end, earlier)| earlier + end.min(time) - start)
    }
}
