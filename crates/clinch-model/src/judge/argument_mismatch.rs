//! The rule `argument-mismatch`: an argument's size does not suit its parameter's type.

use super::Judge;
use super::commands::NewCommand;
use super::kernels::{Declaration, Given, Reach, Signature};
use super::objects::{describe, one};
use crate::command::Grid;
use crate::{Finding, Rule, Severity};

impl Declaration {
    /// For a vector of three, or a pointer to one: its bytes without the fourth element that pads it.
    pub(super) fn packed_size(&self) -> Option<usize> {
        let name = self.type_name.trim_end_matches(['*', ' ']);
        crate::kernel_source::size_of_type(name).filter(|_| name.ends_with('3')).map(|size| size / 4 * 3)
    }
}

impl Signature {
    /// The bytes of a parameter that is no pointer.
    pub(super) fn value_size(&self, index: usize) -> Option<usize> {
        self.declarations.get(index).filter(|it| !it.type_name.ends_with('*'))?.size
    }

    /// Whether a value of this size may be right for a parameter that is passed by value.
    #[inline]
    pub(super) fn takes(&self, index: usize, size: usize) -> bool {
        self.value_size(index)
            .is_none_or(|takes| takes == size || self.declarations[index].packed_size() == Some(size))
    }
}

impl Judge {
    /// The driver has accepted a value of the wrong size.
    pub fn wrong_size_accepted(&mut self, kernel: usize, index: usize, size: usize) {
        let Some(signature) = self.kernel(kernel).map(|kernel| kernel.signature.clone()) else { return };
        let Some(takes) = signature.value_size(index) else { return };
        let (declared, name) = (signature.declaration(index), &signature.name);
        let message = format!("{size} bytes are given for {declared} of `{name}`, which takes {takes}");
        let finding = Finding::new(Rule::ArgumentMismatch, Severity::Error, message)
            .site(self.host.call().site("set", "this driver accepts the size, and others refuse it"))
            .why("the kernel reads the bytes as its own type, which the host's does not match")
            .fix("declare the host's value with the `cl_` types that match the kernel's, such as `cl_float3` for `float3`");
        self.report(finding);
    }

    /// Looks whether the host has laid out the elements of a launch's buffers in fewer bytes than the kernel does.
    pub(super) fn check_elements(
        &mut self,
        command: &mut NewCommand,
        kernel: usize,
        reach: &Reach,
        grid: Grid,
    ) {
        let Some(signature) = self.kernel(kernel).map(|kernel| kernel.signature.clone()) else { return };
        let padded = reach.given.iter().filter(|given| {
            given.parameter.has_padding && given.pointer.is_none_or(|it| it == given.named.address)
        });
        let findings = padded.filter_map(|given| self.short_elements(command, &signature, given, grid));
        let findings: Vec<_> = findings.map(|finding| (finding, None)).collect();
        command.findings.extend(findings);
    }

    fn short_elements(
        &self,
        command: &NewCommand,
        signature: &Signature,
        given: &Given,
        grid: Grid,
    ) -> Option<Finding> {
        let declared = signature.declarations.get(given.index).filter(|it| it.is_plain_array)?;
        let memory = self.use_of(given, grid)?.memory;
        let (size, element, items) = (memory.extent.len(), declared.size?, grid.items());
        let (is_ragged, packed) = (!size.is_multiple_of(element), declared.packed_size());
        let is_one_each = |short: usize| items.checked_mul(short) == Some(size);
        // A buffer may be longer than its elements need, or be a dummy, so it must look like an array of shorter ones.
        let (short, is_sure) = match packed {
            Some(packed) if is_one_each(packed) && (is_ragged || declared.is_always_used) => {
                (packed, declared.is_always_used && grid.global[0] == items)
            }
            Some(packed) if is_ragged && size.is_multiple_of(packed) => (packed, false),
            None if is_ragged => {
                let short = if size < element { size } else { size / items };
                (
                    Some(short).filter(|&it| {
                        (element / 2..element).contains(&it) && (it == size || is_one_each(it))
                    })?,
                    false,
                )
            }
            _ => return None,
        };
        let (parameter, name) = (signature.declaration(given.index), &signature.name);
        let message = format!(
            "{} of {size} bytes is given for {parameter} of `{name}`, whose elements take {element} each",
            one(memory.noun)
        );
        let fix = match packed {
            Some(_) => {
                "give each element a fourth part, as the `cl_` type has, or use `vload3` and `vstore3` on a pointer to scalars"
            }
            None => {
                "declare the host's struct with the `cl_` types that match the kernel's, and compare `sizeof` on both sides"
            }
        };
        let finding = Finding::new(Rule::ArgumentMismatch, Severity::Error, message)
            .site(given.set.site("set", format!("set as argument {} here", given.index)))
            .site(command.origin.site("launched", format!("launched here with {grid}")))
            .object(describe(self.handles.get(given.named.kind, given.named.address)?))
            .why(format!("its size fits elements of {short} bytes; a vector of three is as large, and as aligned, as one of four"))
            .fix(fix);
        Some(finding.resting_on((!is_sure).then_some("that the host's elements have that size")))
    }
}
