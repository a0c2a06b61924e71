//! The rule `access-flags`: a kernel writes a `CL_MEM_READ_ONLY` object, or depends on a `CL_MEM_WRITE_ONLY` one.

use super::Judge;
use super::explanations::bytes_of;
use super::trials::Plan;
use crate::trial::Verdict;
use crate::{Bytes, Rule, Severity};

const FIX: &str = "make it with `CL_MEM_READ_WRITE`; the flags say what kernels do, not what the host does";

impl Judge {
    pub(super) fn report_access_flags(&mut self, plan: &Plan, verdict: &Verdict) {
        for (block, outcome) in verdict.blocks.iter().enumerate() {
            if outcome.wrote == Some(true) && plan.given[block].1.kernels_only_read {
                let first = outcome.changed.as_slice().first();
                let part = first.map_or(String::new(), |span| format!("{} of ", bytes_of(span)));
                let deed = format!("writes {part}{}, which is `CL_MEM_READ_ONLY`", plan.parameter(block));
                let mut finding = plan.finding(Rule::AccessFlags, Severity::Error, block, deed);
                finding.bytes =
                    first.map(|span| Bytes::Object { offset: span.start as u64, length: span.len() as u64 });
                self.report(
                    finding
                        .why("a driver may keep such an object where stores are lost, or never copy it back")
                        .fix(FIX),
                );
            }
        }
        for dependence in verdict.dependences.iter().filter(|it| plan.launch.blocks[it.source].is_write_only)
        {
            let deed = format!(
                "depends on the contents of {}, which is `CL_MEM_WRITE_ONLY`",
                plan.parameter(dependence.source)
            );
            let finding = plan
                .finding(Rule::AccessFlags, Severity::Error, dependence.source, deed)
                .why("a driver need not bring the contents of such an object to the device")
                .fix(FIX);
            self.report(
                finding.resting_on(
                    dependence
                        .misleads
                        .then_some("that this object's junk, and no other's, led the kernel astray"),
                ),
            );
        }
    }
}
