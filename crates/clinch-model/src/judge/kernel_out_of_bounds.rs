//! The rule `kernel-out-of-bounds`: a kernel writes or reads outside its memory.

use super::Judge;
use super::explanations::bytes;
use super::trials::Plan;
use crate::trial::{Overrun, Verdict};
use crate::{Bytes, Finding, Rule, Severity};

impl Judge {
    pub(super) fn report_overruns(&mut self, plan: &Plan, verdict: &Verdict) {
        verdict.overruns.iter().for_each(|(block, overrun)| self.report(finding(plan, *block, overrun)));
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
