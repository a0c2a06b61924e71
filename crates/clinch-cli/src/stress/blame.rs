//! Finds the freedoms that a failure needs, by running its seed again with fewer and fewer of them.

use std::time::Duration;

use anyhow::Result;
use clinch_model::stress::{Freedom, Freedoms, Settings};

use super::runner::{Run, Runner};
use crate::launch::Ending;

/// A failure that comes back in none of this many runs is put down to chance.
const REPEATS: usize = 3;

/// After a hang, a run counts as hung once it has taken this much longer than one that passed.
const HUNG_FACTOR: u32 = 10;
const SHORTEST_HANG: Duration = Duration::from_secs(5);

pub enum Blame {
    /// It fails with these alone, and passes without any one of them. The most telling comes first.
    Freedoms(Vec<Freedom>),
    /// It fails however commands are timed.
    Program,
    /// It did not fail again.
    Chance,
    Interrupted,
}

struct Trials<'a> {
    runner: &'a mut Runner,
    seed: u64,
    hung: bool,
    interrupted: bool,
}

impl Trials<'_> {
    fn fails(&mut self, freedoms: Freedoms) -> Result<bool> {
        if self.interrupted {
            return Ok(false);
        }
        let run = self.runner.run(Settings { seed: self.seed, freedoms })?;
        self.interrupted = matches!(run.outcome.ending, Ending::Interrupted(_));
        if self.hung && !run.failed() {
            self.runner.hurry(SHORTEST_HANG.max(run.outcome.elapsed * HUNG_FACTOR));
        }
        Ok(run.failed())
    }

    fn repeats(&mut self, freedoms: Freedoms) -> Result<bool> {
        for _ in 0..REPEATS {
            if self.fails(freedoms)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn search(&mut self, all: Freedoms, stalled: bool) -> Result<Blame> {
        // Each run that stalls takes seconds, so the obvious suspect is tried first.
        if stalled && !self.fails(all.without(Freedom::LazyFlush))? {
            return Ok(Blame::Freedoms(vec![Freedom::LazyFlush]));
        }
        if self.fails(Freedoms::NONE)? {
            // With no freedom every command starts early, so the opposite must be tried too.
            let early = !self.hung && !self.fails(Freedoms::NONE.with(Freedom::LateStart))?;
            return Ok(if early { Blame::Freedoms(vec![Freedom::EarlyStart]) } else { Blame::Program });
        }
        if !self.repeats(all)? {
            return Ok(Blame::Chance);
        }
        // Most failures need a late command, which either of two freedoms gives. `late-start` says more.
        let mut suspects: Vec<Freedom> = all.iter().collect();
        suspects.reverse();
        suspects.sort_by_key(|&freedom| freedom == Freedom::LateStart);
        let mut needed = all;
        for &suspect in &suspects {
            let fewer = needed.without(suspect);
            if fewer != Freedoms::NONE && self.fails(fewer)? {
                needed = fewer;
            }
        }
        suspects.retain(|&freedom| needed.has(freedom));
        Ok(if suspects.is_empty() { Blame::Chance } else { Blame::Freedoms(suspects) })
    }
}

pub fn find(runner: &mut Runner, settings: Settings, failure: &Run) -> Result<Blame> {
    runner.silence();
    let hung = failure.outcome.ending == Ending::TimedOut;
    let mut trials = Trials { runner, seed: settings.seed, hung, interrupted: false };
    let blame = trials.search(settings.freedoms, failure.stalled())?;
    Ok(if trials.interrupted { Blame::Interrupted } else { blame })
}
