//! Puts commands on the host's clock.
//!
//! A device counts from its own origin, at its own rate. What ties the two is that a command is stamped as queued
//! no earlier than its call began. Each command thus gives a lower bound on the offset between the clocks, and the
//! offset used is the lowest curve over all bounds that drifts no faster than a crystal does.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use clinch_model::trace::DeviceTimes;

use super::timeline::{Fate, Time, Timeline};

/// The clocks differ by at most one nanosecond in this many.
const DRIFT: Time = 10_000;

/// The offset from a device's clock to the host's, at rising device times.
struct Clock(Vec<(Time, Time)>);

impl Clock {
    /// Takes pairs of a device time and a host time that is no later.
    fn fit(pairs: impl Iterator<Item = (Time, Time)>) -> Clock {
        let mut points: Vec<_> = pairs.map(|(device, host)| (device, host - device)).collect();
        points.sort_unstable();
        let lift = |from: &mut Option<(Time, Time)>, (time, offset): &mut (Time, Time)| {
            match from.map(|(at, bound)| bound - (*time - at).abs() / DRIFT) {
                Some(reach) if reach > *offset => *offset = reach,
                _ => *from = Some((*time, *offset)),
            };
        };
        let (mut before, mut after) = (None, None);
        points.iter_mut().for_each(|point| lift(&mut before, point));
        points.iter_mut().rev().for_each(|point| lift(&mut after, point));
        Clock(points)
    }

    fn host_time(&self, device: Time) -> Time {
        let next = self.0.partition_point(|&(time, _)| time <= device);
        let (from, low) = self.0[next.saturating_sub(1)];
        let (to, high) = self.0[next.min(self.0.len() - 1)];
        let share = if from < to { (device - from) as f64 / (to - from) as f64 } else { 0.0 };
        device + low + ((high - low) as f64 * share) as Time
    }
}

/// A driver with no clock answers with zeros. For a migration that moves nothing, NVIDIA's gives no time of
/// queueing, and the start and end of some earlier command.
fn are_sound(times: &DeviceTimes) -> bool {
    0 < times.queued && times.queued <= times.start && times.start <= times.end
}

/// Gives one process's commands their times and rows.
pub fn place(timeline: &mut Timeline, commands: Range<usize>, timed: Vec<(usize, DeviceTimes)>) {
    let mut by_device = BTreeMap::<_, Vec<_>>::new();
    for (command, times) in timed.into_iter().filter(|(_, times)| are_sound(times)) {
        by_device.entry(timeline.device_of(&timeline.commands[command])).or_default().push((command, times));
    }
    for timed in by_device.into_values() {
        let origin = timed[0].1.start;
        let since = |time: u64| time.wrapping_sub(origin) as Time;
        let clock = Clock::fit(timed.iter().map(|&(command, times)| {
            (since(times.queued), timeline.calls[timeline.commands[command].call].start)
        }));
        for (command, times) in timed {
            let command = &mut timeline.commands[command];
            command.start = clock.host_time(since(times.start));
            command.end = clock.host_time(since(times.end)).max(command.start);
            command.fate = Fate::Timed;
        }
    }

    // The others go where they could first have run.
    let mut track_ends = HashMap::new();
    for command in &mut timeline.commands[commands.clone()] {
        let track_end = track_ends.entry(command.track).or_insert(Time::MIN);
        if command.fate != Fate::Timed {
            let call = &timeline.calls[command.call];
            let earliest = if call.blocks { call.start } else { call.end };
            let in_order = timeline.tracks[command.track].queue.is_some_and(|queue| !queue.out_of_order);
            command.start = if in_order { earliest.max(*track_end) } else { earliest };
            command.end = command.start;
        }
        *track_end = command.end.max(*track_end);
    }

    let mut by_time: Vec<_> = timeline.commands[commands].iter_mut().collect();
    by_time.sort_by_key(|command| (command.start, command.end));
    let mut row_ends = HashMap::<_, Vec<Time>>::new();
    for command in by_time {
        let ends = row_ends.entry(command.track).or_default();
        let row = ends.iter().position(|&end| end <= command.start).unwrap_or(ends.len());
        ends.resize(ends.len().max(row + 1), 0);
        (ends[row], command.row) = (command.end, row as u32);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_a_drifting_clock_through_slow_calls() {
        let host_of = |device: Time| 5_000_000_000 + device + device / 25_000;
        // Most calls take 300 us to stamp their command, and every tenth only 1 us.
        let pairs = (0..100_000).map(|index| {
            let device = index * 100_000;
            (device, host_of(device) - if index % 10 == 0 { 1_000 } else { 300_000 })
        });
        let clock = Clock::fit(pairs);
        for device in (0..10_000_000_000).step_by(77_777_777) {
            assert!((0..1_200).contains(&(host_of(device) - clock.host_time(device))), "at {device}");
        }
    }

    #[test]
    fn borrowed_or_missing_times_are_not_believed() {
        let sound = |queued, start, end| are_sound(&DeviceTimes { queued, start, end });
        assert!(sound(5, 5, 5) && !sound(0, 0, 0) && !sound(0, 8, 9) && !sound(10, 8, 9));
    }

    #[test]
    fn one_command_is_enough() {
        assert_eq!(Clock::fit([(10, 500)].into_iter()).host_time(40), 530);
    }
}
