//! The rule `kernel-out-of-bounds`: a kernel writes or reads outside its memory.

use clinch_sys::*;

use super::Judge;
use super::explanations::bytes;
use super::trials::Plan;
use crate::trial::{Overrun, Verdict};
use crate::{Bytes, Finding, Rule, Severity};

impl Judge {
    pub(super) fn report_overruns(&mut self, plan: &Plan, verdict: &Verdict) {
        verdict.overruns.iter().for_each(|(block, overrun)| self.report(finding(plan, *block, overrun)));
    }

    /// The kernel crashed on the copies. That alone is no finding, since a correct one does if it follows stored pointers.
    pub fn trial_crashed(&mut self, plan: &Plan) {
        let reason = "it crashed on the copies, as it would if it follows pointers that it finds in memory";
        self.trial_failed(plan, Some(reason), true);
        let finding = Finding::new(
            Rule::KernelOutOfBounds,
            Severity::Warning,
            format!("`{}` crashes the device", plan.launch.kernel),
        )
        .site(plan.origin.site("launched", format!("launched here with {}", plan.launch.grid)))
        .why("it also crashed on copies of its memory, as a kernel does that reaches far outside that memory")
        .note("this rests on a guess: that no other command made the device fail")
        .fix("look for an index that wraps below zero, or that comes from the data");
        self.trials.iter_mut().for_each(|trials| trials.crash = Some(finding.clone()));
    }

    /// Reports such a crash if the current call fails as calls do after a fault on the device.
    pub(super) fn confirm_crash(&mut self, code: cl_int) {
        /// What NVIDIA's driver gives for an illegal access, where it does not give one of the standard's codes.
        const ILLEGAL_ACCESS: cl_int = -9999;
        let is_fault = matches!(
            code,
            CL_OUT_OF_RESOURCES
                | CL_INVALID_COMMAND_QUEUE
                | CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
                | ILLEGAL_ACCESS
        );
        if let Some(crash) = self.trials.as_mut().and_then(|trials| trials.crash.take_if(|_| is_fault)) {
            let label = format!("this fails with `{}`", status_name(code).unwrap_or("an error"));
            self.report(crash.site(self.host.call().site("called", label)));
        }
    }
}

fn finding(plan: &Plan, block: usize, overrun: &Overrun) -> Finding {
    let ((given, memory, _), size) = (&plan.given[block], plan.launch.blocks[block].size);
    let verb = if overrun.writes { "writes" } else { "reads" };
    let place = match &overrun.bytes {
        Some(range) => format!("{} of", bytes(range.start, range.end - 1)),
        None if overrun.is_before => "before the start of".to_owned(),
        None => "past the end of".to_owned(),
    };
    let unit = if overrun.bytes.is_some() { "" } else { " bytes" };
    let deed = format!("{verb} {place} {}, which has {size}{unit}", plan.parameter(block));
    let mut finding = plan
        .finding(Rule::KernelOutOfBounds, Severity::Error, block, deed)
        .why("no driver checks a kernel's indices: it uses whatever lies there, or crashes")
        .fix("compare the index with the count in the kernel, or size the memory for the whole grid");
    let after =
        overrun.bytes.as_ref().and_then(|range| Some((u64::try_from(range.start).ok()?, range.len() as u64)));
    finding.bytes = after.map(|(offset, length)| Bytes::Object { offset, length });
    if let Some(offset @ 1..) = given.pointer.map(|pointer| pointer - given.named.address) {
        finding = finding.note(format!(
            "bytes are counted from the start of the {}, and the pointer is at byte {offset}",
            memory.noun
        ));
    }
    let declared = &plan.signature.declarations[given.index];
    if let Some(element) = declared.size.filter(|&element| element > 1) {
        let packed = declared.packed_size().filter(|&packed| size.is_multiple_of(packed));
        let unlike = packed.map_or(String::new(), |packed| format!(" and not {packed}"));
        finding = finding.note(format!(
            "each element of `{}` takes {element} bytes{unlike}, so there is room for {}",
            declared.type_name,
            size / element
        ));
    }
    finding
}
