//! The rule `uninitialized-read`: a kernel's result depends on bytes that nothing has set.
//!
//! Kernels often compute on padding that nobody looks at. So unless the whole object is unset, the finding waits until the
//! host fetches one of those results.

use super::Judge;
use super::explanations::bytes_of;
use super::trials::Plan;
use crate::limits::MOST_UNDECIDED;
use crate::trial::Dependence;
use crate::{Bytes, Finding, Origin, Rule, Severity};

fn finding(plan: &Plan, dependence: &Dependence) -> Finding {
    let (source, block) = (dependence.source, &plan.launch.blocks[dependence.source]);
    let (first, name) = (block.junked.as_slice()[0].clone(), plan.parameter(source));
    let deed = match block.junked.as_slice() {
        [all] if all.len() == block.size => {
            format!("depends on {name}, none of whose {} bytes has been set", block.size)
        }
        [one] => format!("depends on {} of {name}, which nothing has set", bytes_of(one)),
        _ => format!("depends on parts of {name} that nothing has set, such as {}", bytes_of(&first)),
    };
    let effect = match dependence.results.first() {
        Some(result) => format!("what it leaves in {} changes", plan.parameter(result.block)),
        None => "it crashes, runs on, or leaves the bounds of its memory".to_owned(),
    };
    plan.finding(Rule::UninitializedRead, Severity::Warning, source, deed)
        .bytes(Bytes::Object { offset: first.start as u64, length: first.len() as u64 })
        .why(format!("with other values in those bytes, {effect}; new memory holds zeros on some drivers, and old data on others"))
        .note("this rests on a guess: that the program makes use of that result")
        .fix("fill or write the bytes first, as with `clEnqueueFillBuffer`")
}

impl Judge {
    /// A trial has shown that unset bytes matter. Gives the number under which a finding waits for the host to fetch the
    /// results, unless it was reported at once.
    pub(super) fn used_unset(
        &mut self,
        plan: &Plan,
        dependence: &Dependence,
        is_all_unset: bool,
    ) -> Option<u64> {
        let (finding, computes) =
            (finding(plan, dependence), dependence.results.iter().any(|it| !it.computed.is_empty()));
        if dependence.misleads || (is_all_unset && computes) {
            self.report(finding);
            return None;
        }
        if self.trials.as_ref()?.unseen_results.len() == MOST_UNDECIDED {
            self.report_unseen_results();
        }
        // A copy of bytes that nobody looks at is no mistake even for a pedant.
        let finding = Finding { count: u64::from(computes), ..finding };
        self.trials.as_mut()?.unseen_results.entry(plan.origin.number).or_insert(finding);
        Some(plan.origin.number)
    }

    /// The call `by` takes results that depend on unset bytes to the host, or to where they cannot be followed.
    pub(super) fn result_seen(&mut self, cause: u64, by: Origin) {
        if let Some(finding) = self.trials.as_mut().and_then(|trials| trials.unseen_results.remove(&cause)) {
            self.report(
                Finding { count: 1, ..finding }.site(by.site("used", "this takes what came of them")),
            );
        }
    }

    /// Such results that the host never fetched are of interest only to a pedant.
    pub(super) fn report_unseen_results(&mut self) {
        let unseen =
            self.trials.as_mut().map(|trials| std::mem::take(&mut trials.unseen_results)).unwrap_or_default();
        for finding in unseen.into_values().filter(|finding| finding.count > 0) {
            self.report(Finding {
                pedantic: true,
                ..finding.note("the host was not seen to fetch that result")
            });
        }
    }
}
