//! The rule `kernel-out-of-bounds`: a kernel writes or reads outside its memory.

use clinch_sys::*;

use super::Judge;
use super::commands::NewCommand;
use super::explanations::bytes;
use super::trials::Plan;
use crate::order::{Progress, Stamp};
use crate::trial::{Overrun, Verdict};
use crate::{Bytes, Finding, Rule, Severity};

/// The latest kernel that crashed in its trial, while the program's own launch may yet fail too.
pub struct Crash {
    finding: Finding,
    /// The number of the call that launches it, and the command once the driver has it.
    launch: (u64, Option<Stamp>),
    /// The number of the call that waited for it.
    waited: Option<u64>,
}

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
        if let Some(trials) = &mut self.trials {
            trials.crash = Some(Crash { finding, launch: (plan.origin.number, None), waited: None });
        }
    }

    fn crash(&mut self) -> Option<&mut Crash> {
        self.trials.as_mut()?.crash.as_mut()
    }

    pub(super) fn note_crashing_launch(&mut self, command: &NewCommand) {
        if let Some(crash) = self.crash().filter(|crash| crash.launch.0 == command.origin.number) {
            crash.launch.1 = Some(command.stamp);
        }
    }

    /// The host has learnt that some commands are over. If that call succeeds, so has the launch.
    pub(super) fn note_end_of_crashing_launch(&mut self) {
        let Some(stamp) = self.crash().and_then(|crash| crash.launch.1) else { return };
        let (call, is_over) =
            (self.host.call_without_stack().number, self.order.progress(stamp) != Progress::Pending);
        if let Some(crash) = self.crash().filter(|_| is_over) {
            crash.waited.get_or_insert(call);
        }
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
        let call = self.host.call_without_stack().number;
        let is_due = |crash: &mut Crash| {
            is_fault && crash.launch.1.is_some() && crash.waited.is_none_or(|waited| waited == call)
        };
        if let Some(crash) = self.trials.as_mut().and_then(|trials| trials.crash.take_if(is_due)) {
            let label = format!("this fails with `{}`", status_name(code).unwrap_or("an error"));
            self.report(crash.finding.site(self.host.call().site("called", label)));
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
