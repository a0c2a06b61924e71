//! Chooses what a page shows of a timeline that is too long for a browser.

use crate::trace::timeline::Timeline;

const MOST_COMMANDS: usize = 100_000;
const MOST_CALLS: usize = 500_000;

/// Which calls are kept. A command is kept with its call.
pub struct Excerpt {
    pub kept: Vec<bool>,
}

impl Excerpt {
    /// Keeps the calls nearest to `anchors` in the order of calls, or with no anchors, the first.
    pub fn around(timeline: &Timeline, anchors: impl Iterator<Item = usize>) -> Excerpt {
        let count = timeline.calls.len();
        let mut distances = vec![count; count];
        anchors.for_each(|anchor| distances[anchor] = 0);
        (1..count).for_each(|index| distances[index] = distances[index].min(distances[index - 1] + 1));
        (1..count)
            .rev()
            .for_each(|index| distances[index - 1] = distances[index - 1].min(distances[index] + 1));

        let mut nearest_first: Vec<_> = (0..count).collect();
        nearest_first.sort_by_key(|&call| distances[call]);
        let (mut kept, mut commands) = (vec![false; count], 0);
        for call in nearest_first.into_iter().take(MOST_CALLS) {
            commands += usize::from(timeline.calls[call].command.is_some());
            if commands > MOST_COMMANDS {
                break;
            }
            kept[call] = true;
        }
        Excerpt { kept }
    }

    /// Says what was left out, if anything was. `which` describes the rest.
    pub fn remark(&self, timeline: &Timeline, which: &str) -> Option<String> {
        let commands = timeline.commands.iter().filter(|command| self.kept[command.call]).count();
        self.kept.contains(&false).then(|| {
            format!(
                "a page holds at most {MOST_COMMANDS} commands and {MOST_CALLS} calls, so this one shows \
                 {commands} of {} commands: {which}; hatching marks what is left out",
                timeline.commands.len()
            )
        })
    }
}
