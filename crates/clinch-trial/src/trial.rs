//! Decides which runs a launch needs, and draws the conclusions.
//!
//! Most launches need two runs, one with each kind of junk. Only if their results differ do more runs follow, which change
//! the junk of one place at a time to find the one that matters.

use std::time::Duration;

use clinch_model::region::Spans;
use clinch_model::trial::{Dependence, Form, Influence, Outcome, Overrun, Reply, SECONDS_VARIABLE, Verdict};
use xxhash_rust::xxh3::xxh3_64;

use crate::cl::Result;
use crate::compare::{changed, computed, holding_junk};
use crate::limits::{ALIGNMENT, HIGH_JUNK, LOW_JUNK, OPENED, REPEATS_FOR_ERROR, REPEATS_FOR_WARNING, SLACK};
use crate::run::{Ending, Junk, Placement, Run, Runner};

/// A place whose junk can be changed alone.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Inside(usize),
    Margin { block: usize, is_before: bool },
}

struct Trial<'a> {
    runner: &'a Runner<'a>,
    limit: Duration,
    verdict: Verdict,
    /// How a run ended that did not complete. None follows it.
    broken: Option<Ending>,
}

/// Tries a launch whose kernel may run for as long as `limit`.
pub fn conduct(runner: &Runner, limit: Duration) -> Result<Reply> {
    let blocks = &runner.launch.blocks;
    let saw_reads =
        blocks.iter().all(|block| runner.is_in_place(block) || matches!(block.form, Form::Image { .. }));
    let mut trial =
        Trial { runner, limit, verdict: Verdict { saw_reads, ..Verdict::default() }, broken: None };
    let has_junk = blocks.iter().any(|block| !block.junked.is_empty());
    let has_gap = blocks.iter().any(|block| runner.margins(block, Placement::End)[0] > 0);
    let needs_both = has_junk || !saw_reads || runner.launch.needs_alignment || has_gap;

    let low = needs_both.then(|| trial.run(&trial.all(LOW_JUNK), Placement::Start)).transpose()?;
    let may_be_misled = has_junk && low.as_ref().is_some_and(stays_inside);
    if may_be_misled && !saw_reads {
        // Where reads of the margins are not seen, a crash is due to the blocks only if nothing else has changed.
        if trial.run_again(&trial.junk(LOW_JUNK, Some(HIGH_JUNK)))?.is_none() {
            trial.blame_junk();
            return Ok(trial.conclude());
        }
    }
    let high =
        trial.broken.is_none().then(|| trial.run(&trial.all(HIGH_JUNK), Placement::End)).transpose()?;
    let is_misaligned = |block| !runner.margins(block, Placement::End)[0].is_multiple_of(ALIGNMENT);
    if high.as_ref().is_some_and(|high| high.ending == Ending::Crashed) && blocks.iter().any(is_misaligned) {
        return Ok(Reply::NeedsAlignment);
    }
    if may_be_misled && trial.broken.is_some() {
        if saw_reads {
            trial.blame_junk();
        }
    } else {
        low.iter().chain(&high).for_each(|run| trial.note_overruns(run));
    }
    if let Some(high) = high.filter(|_| trial.broken.is_none()) {
        trial.note_outcomes(low.as_ref(), &high);
        let differs = low.is_some_and(|low| (0..blocks.len()).any(|block| trial.differs(block, &low, &high)));
        drop(high);
        if has_junk && !trial.verdict.overruns.is_empty() {
            trial.confirm_overruns(may_be_misled)?;
        }
        if (differs || trial.may_have_moved_junk())
            && trial.verdict.overruns.is_empty()
            && trial.verdict.dependences.is_empty()
        {
            trial.find_dependences()?;
        }
    }
    Ok(trial.conclude())
}

fn stays_inside(run: &Run) -> bool {
    run.ending == Ending::Completed && run.overruns().next().is_none()
}

/// Whether an overrun lies where high junk points as an index. Beside another overrun it is only what came of that one.
fn follows_junk(overrun: &Overrun) -> bool {
    let index = i32::from_ne_bytes([HIGH_JUNK; 4]) as isize;
    overrun.bytes.as_ref().is_some_and(|bytes| bytes.start >= index && bytes.start % index < OPENED as isize)
}

impl Trial<'_> {
    fn conclude(self) -> Reply {
        let Trial { mut verdict, broken, limit, .. } = self;
        if !verdict.overruns.iter().all(|(_, overrun)| follows_junk(overrun)) {
            verdict.overruns.retain(|(_, overrun)| !follows_junk(overrun));
        }
        let is_empty =
            verdict.blocks.is_empty() && verdict.overruns.is_empty() && verdict.dependences.is_empty();
        let reason = match broken.filter(|_| is_empty) {
            Some(Ending::Refused) => return Reply::Refused,
            Some(Ending::TimedOut) => {
                format!(
                    "it ran for more than {:.0?} on the copies; {SECONDS_VARIABLE} sets that limit",
                    limit
                )
            }
            Some(_) => return Reply::Crashed,
            None => {
                // Past an accessible margin, a kernel on a CPU overwrites this process's own memory.
                let ends = broken.is_some() || (!verdict.saw_reads && !verdict.overruns.is_empty());
                return Reply::Tried { verdict, ends };
            }
        };
        Reply::Failed { reason, ends: true }
    }

    /// The same junk for every block. With none `inside`, a block keeps the program's own bytes.
    fn junk(&self, margins: u8, inside: Option<u8>) -> Vec<Junk> {
        vec![Junk { margins: [margins; 2], inside }; self.runner.launch.blocks.len()]
    }

    fn all(&self, junk: u8) -> Vec<Junk> {
        self.junk(junk, Some(junk))
    }

    /// High junk everywhere but in these places.
    fn low_in(&self, sources: &[Source]) -> Vec<Junk> {
        let mut junk = self.all(HIGH_JUNK);
        for source in sources {
            match *source {
                Source::Inside(block) => junk[block].inside = Some(LOW_JUNK),
                Source::Margin { block, is_before } => {
                    junk[block].margins[usize::from(!is_before)] = LOW_JUNK
                }
            }
        }
        junk
    }

    fn run(&mut self, junk: &[Junk], placement: Placement) -> Result<Run> {
        let run = self.runner.run(junk, placement, self.limit)?;
        match run.ending {
            Ending::Completed => self.limit = self.limit.min(run.took * 10 + SLACK),
            ending => self.broken = Some(ending),
        }
        Ok(run)
    }

    /// A further run. `None` if it, or an earlier one, did not complete.
    fn run_again(&mut self, junk: &[Junk]) -> Result<Option<Run>> {
        let run = self.broken.is_none().then(|| self.run(junk, Placement::Start)).transpose()?;
        Ok(run.filter(|_| self.broken.is_none()))
    }

    /// A store of the junk's own value looks like a load, but only with one kind of junk.
    fn note_overruns(&mut self, run: &Run) {
        for (block, new) in run.overruns() {
            match self.verdict.overruns.iter_mut().find(|known| known.0 == block).map(|known| &mut known.1) {
                None => self.verdict.overruns.push((block, new)),
                Some(known) if known.writes && new.writes && known.is_before == new.is_before => {
                    known.bytes = known
                        .bytes
                        .take()
                        .zip(new.bytes)
                        .map(|(a, b)| a.start.min(b.start)..a.end.max(b.end));
                }
                Some(known) if !known.writes && (new.writes || !new.is_before) => *known = new,
                Some(_) => {}
            }
        }
    }

    fn note_outcomes(&mut self, low: Option<&Run>, high: &Run) {
        for (index, (block, before)) in self.runner.launch.blocks.iter().zip(self.runner.contents).enumerate()
        {
            let after = high.pages(index).bytes();
            let was_written =
                high.pages(index).was_written() || low.is_some_and(|low| low.pages(index).was_written());
            let saw_stores =
                self.runner.is_in_place(block) && self.verdict.overruns.iter().all(|it| it.0 != index);
            let changed = match saw_stores && !was_written {
                true => Spans::default(),
                false => changed(before, &block.junked, HIGH_JUNK, after, block.grain),
            };
            let still_junk = low.map(|low| match saw_stores && !was_written {
                true => block.junked.clone(),
                false => holding_junk(low.pages(index).bytes(), after, block.junked.as_slice()),
            });
            let wrote = (!changed.is_empty()).then_some(true).or(saw_stores.then_some(was_written));
            self.verdict.blocks.push(Outcome { wrote, changed, still_junk: still_junk.unwrap_or_default() });
        }
    }

    /// Whether a run certainly stored nothing to a block, which then need not be read.
    fn is_untouched(&self, block: usize, run: &Run) -> bool {
        self.runner.is_in_place(&self.runner.launch.blocks[block]) && !run.pages(block).was_written()
    }

    /// Whether two runs left a block different, apart from junk that is still where it was put.
    fn differs(&self, block: usize, low: &Run, high: &Run) -> bool {
        if self.is_untouched(block, low) && self.is_untouched(block, high) {
            return false;
        }
        let (low, high) = (low.pages(block).bytes(), high.pages(block).bytes());
        let kept = Spans::from(0..low.len()).without(&self.runner.launch.blocks[block].junked);
        kept.as_slice().iter().any(|span| low[span.clone()] != high[span.clone()])
            || !computed(low, high).is_empty()
    }

    /// Whether junk that seems untouched may have been copied from elsewhere, which looks the same while all junk is alike.
    fn may_have_moved_junk(&self) -> bool {
        let sources = self.runner.launch.blocks.iter().filter(|block| !block.junked.is_empty()).count();
        let has_margins = !self.verdict.saw_reads || self.runner.launch.needs_alignment;
        let is_suspect = |outcome: &Outcome| outcome.wrote != Some(false) && !outcome.still_junk.is_empty();
        (sources > 1 || has_margins) && self.verdict.blocks.iter().any(is_suspect)
    }

    /// The junk inside the blocks led the kernel astray, and no more runs can tell whose.
    fn blame_junk(&mut self) {
        let blocks = self.runner.launch.blocks.iter().enumerate();
        let junked = blocks.filter(|(_, block)| !block.junked.is_empty());
        // A block that is only to be written is the less likely one.
        let source =
            junked.min_by_key(|(_, block)| (block.is_write_only, block.size)).map(|(source, _)| source);
        self.verdict.dependences.extend(source.map(|source| Dependence {
            source,
            misleads: true,
            results: Vec::new(),
        }));
    }

    /// Keeps the overruns only if the kernel makes them on the program's own bytes too. Junk is blamed if it does not, or
    /// if zeros keep it in bounds: the program's unset bytes may be as wild as junk.
    fn confirm_overruns(&mut self, may_be_misled: bool) -> Result<()> {
        let with_junk = std::mem::take(&mut self.verdict.overruns);
        let is_misled =
            may_be_misled && stays_inside(&self.run(&self.junk(HIGH_JUNK, Some(LOW_JUNK)), Placement::End)?);
        let mut is_sure = self.broken.is_some();
        for (junk, placement) in [(LOW_JUNK, Placement::Start), (HIGH_JUNK, Placement::End)] {
            if self.broken.is_none() {
                let run = self.run(&self.junk(junk, None), placement)?;
                self.note_overruns(&run);
                is_sure |= run.ending != Ending::Completed;
            }
        }
        if self.verdict.overruns.is_empty() && is_sure && !is_misled {
            self.verdict.overruns = with_junk;
        }
        if !self.verdict.overruns.is_empty() && !is_misled {
            return Ok(());
        }
        for source in
            (0..self.verdict.blocks.len()).filter(|&it| !self.runner.launch.blocks[it].junked.is_empty())
        {
            for junk in [HIGH_JUNK, LOW_JUNK] {
                let mut only = self.junk(HIGH_JUNK, is_misled.then_some(LOW_JUNK));
                only[source].inside = Some(junk);
                if self.broken.is_none() && self.run(&only, Placement::End)?.overruns().next().is_some() {
                    self.verdict.dependences.push(Dependence { source, misleads: true, results: Vec::new() });
                    return Ok(());
                }
            }
        }
        self.blame_junk();
        Ok(())
    }

    fn fingerprints(&self, run: &Run) -> Vec<u64> {
        let of = |block| if self.is_untouched(block, run) { 0 } else { xxh3_64(run.pages(block).bytes()) };
        (0..self.runner.launch.blocks.len()).map(of).collect()
    }

    /// Runs again with this junk, and takes each block that does not come out as `expected` off the `steady` ones.
    fn repeat(&mut self, junk: &[Junk], expected: &[u64], steady: &mut Vec<usize>) -> Result<()> {
        let got = self.run_again(junk)?.map(|run| self.fingerprints(&run));
        let count = steady.len();
        steady.retain(|&block| got.as_ref().is_some_and(|got| got[block] == expected[block]));
        self.verdict.varies |= steady.len() < count;
        Ok(())
    }

    fn find_dependences(&mut self) -> Result<()> {
        let blocks = &self.runner.launch.blocks;
        let Some(base) = self.run_again(&self.all(HIGH_JUNK))? else { return Ok(()) };
        let mut steady = Vec::from_iter(0..blocks.len());
        self.repeat(&self.all(HIGH_JUNK), &self.fingerprints(&base), &mut steady)?;
        steady.retain(|&block| self.verdict.blocks[block].wrote != Some(false));

        for source in (0..blocks.len()).filter(|&block| !blocks[block].junked.is_empty()) {
            let results = self.influence(&[Source::Inside(source)], &base, &steady)?;
            if !results.is_empty() {
                self.verdict.dependences.push(Dependence { source, misleads: false, results });
            }
        }
        if self.verdict.saw_reads && !self.runner.launch.needs_alignment {
            return Ok(());
        }
        let with_margins =
            (0..blocks.len()).filter(|&block| !matches!(blocks[block].form, Form::Image { .. }));
        let sides = |block| [false, true].map(|is_before| Source::Margin { block, is_before });
        let margins: Vec<_> = with_margins.flat_map(sides).collect();
        // One run tells whether any margin matters.
        let Some(low) = self.run_again(&self.low_in(&margins))? else { return Ok(()) };
        steady.retain(|&block| low.pages(block).bytes() != base.pages(block).bytes());
        drop(low);
        for margin in margins {
            if let Source::Margin { block, is_before } = margin
                && !self.influence(&[margin], &base, &steady)?.is_empty()
            {
                self.verdict.overruns.push((block, Overrun { writes: false, is_before, bytes: None }));
            }
        }
        Ok(())
    }

    /// What the junk of some places does to the `steady` blocks, which came out twice as `base` has them.
    fn influence(&mut self, sources: &[Source], base: &Run, steady: &[usize]) -> Result<Vec<Influence>> {
        let (junk, blocks) = (self.low_in(sources), &self.runner.launch.blocks);
        let Some(low) = (!steady.is_empty()).then(|| self.run_again(&junk)).transpose()?.flatten() else {
            return Ok(Vec::new());
        };
        let influence = |&block: &usize| {
            let (low, high) = (low.pages(block).bytes(), base.pages(block).bytes());
            let mut others = Spans::from(0..low.len());
            if sources.contains(&Source::Inside(block)) {
                others = others.without(&blocks[block].junked);
            }
            Influence {
                block,
                copied: holding_junk(low, high, others.as_slice()),
                computed: computed(low, high),
            }
        };
        let mut results: Vec<_> = steady
            .iter()
            .map(influence)
            .filter(|it| !it.copied.is_empty() || !it.computed.is_empty())
            .collect();
        // A result may differ by chance, as the order of atomics does, so the difference must repeat.
        let repeats = match sources {
            &[Source::Inside(source)] if !blocks[source].is_write_only => {
                if results.iter().all(|it| it.computed.is_empty()) { 1 } else { REPEATS_FOR_WARNING }
            }
            _ => REPEATS_FOR_ERROR,
        };
        let (expected, mut affected) = (
            [&low, base].map(|run| self.fingerprints(run)),
            results.iter().map(|it| it.block).collect::<Vec<_>>(),
        );
        drop(low);
        for (junk, expected) in [junk, self.all(HIGH_JUNK)].iter().zip(&expected).cycle().take(2 * repeats) {
            if !affected.is_empty() {
                self.repeat(junk, expected, &mut affected)?;
            }
        }
        results.retain(|it| affected.contains(&it.block));
        Ok(results)
    }
}
