//! Says why a call failed, in terms of the values that it was given.

use clinch_sys::*;

use super::Judge;
use super::kernels::{ArgumentValue, Passing};
use super::objects::one;
use crate::command::{Grid, Target, Work};
use crate::region::{Region, Span};

/// As in `bytes 80 to 95`.
pub(super) fn bytes(first: impl std::fmt::Display, last: impl std::fmt::Display) -> String {
    let (first, last) = (first.to_string(), last.to_string());
    if first == last { format!("byte {first}") } else { format!("bytes {first} to {last}") }
}

pub(super) fn bytes_of(span: &Span) -> String {
    bytes(span.start, span.end - 1)
}

impl Judge {
    /// The current call has failed for this reason, which is a whole statement.
    pub fn explain(&mut self, why: String) {
        self.failures.explanation = Some((self.host.call_without_stack().number, why));
    }

    pub(super) fn explain_argument(
        &mut self,
        kernel: usize,
        index: usize,
        value: ArgumentValue,
        status: cl_int,
    ) {
        let Some(signature) = self.kernel(kernel).map(|kernel| kernel.signature.clone()) else { return };
        let (name, count, declared) =
            (&signature.name, signature.parameters.len(), signature.declaration(index));
        let takes = match signature.parameters.get(index).map(|parameter| parameter.passing) {
            None => {
                return self.explain(format!(
                    "the index is {index}, and `{name}` has {count} parameters, counted from 0"
                ));
            }
            Some(Passing::Memory | Passing::Sampler) => Some(size_of::<usize>()),
            Some(_) => signature.value_size(index),
        };
        let why = match (status, value) {
            (CL_INVALID_ARG_SIZE, ArgumentValue::Bytes { size, .. }) => {
                let takes = takes.map_or(String::new(), |takes| format!(", which takes {takes}"));
                format!("{size} bytes were given for {declared}{takes}")
            }
            (CL_INVALID_MEM_OBJECT, _) => {
                format!("the value for {declared} is not the handle of such a memory object")
            }
            (CL_INVALID_ARG_VALUE, _)
                if signature.declarations[index].type_name.ends_with('*') && takes.is_none() =>
            {
                format!("{declared} is local memory, which takes a size and a null pointer")
            }
            _ => format!("the value does not suit {declared} of `{name}`"),
        };
        self.explain(why);
    }

    /// The driver has refused a command.
    pub(super) fn explain_refusal(&mut self, work: Work, status: cl_int) {
        let why = match (status, work) {
            (CL_INVALID_KERNEL_ARGS, Work::Launch { kernel, .. }) => self.kernel(kernel).and_then(|kernel| {
                let unset = kernel.arguments.iter().position(|argument| !argument.is_set)?;
                Some(format!(
                    "{} of `{}` was never set",
                    kernel.signature.declaration(unset),
                    kernel.signature.name
                ))
            }),
            (CL_INVALID_WORK_GROUP_SIZE, Work::Launch { grid, .. }) => uneven_groups(grid),
            (CL_MEM_COPY_OVERLAP, Work::Copy { from, to }) => {
                self.resolve(from).zip(self.resolve(to)).and_then(|(from, to)| {
                    Some(format!(
                        "the source and the destination share {}",
                        bytes_of(&from.1.overlap(&to.1)?)
                    ))
                })
            }
            (CL_INVALID_VALUE, Work::Copy { from, to }) => {
                self.bad_target(from).or_else(|| self.bad_target(to))
            }
            (CL_INVALID_VALUE, Work::Fill { target, pattern }) => {
                self.bad_target(target).or_else(|| bad_pattern(target, pattern))
            }
            (CL_INVALID_VALUE, Work::Map { target, .. }) => self.bad_target(target),
            _ => None,
        };
        why.into_iter().for_each(|why| self.explain(why));
    }

    /// What is wrong with the bytes that a command names.
    pub(super) fn bad_target(&self, target: Target) -> Option<String> {
        if target.is_empty() {
            return Some("the size is 0".into());
        } else if let Target::Host(region) = target {
            return (region.span().start == 0).then(|| "the host pointer is null".into());
        }
        let (memory, region) = self.resolve(target)?;
        if let (Target::Pixels { origin, size, .. }, Some(image)) = (target, memory.image) {
            let axis = (0..3).find(|&axis| origin[axis].saturating_add(size[axis]) > image.size[axis])?;
            let (last, has) = (origin[axis].saturating_add(size[axis] - 1), image.size[axis]);
            return Some(format!(
                "the command names pixels {} to {last} along axis {axis}, and the image has {has}",
                origin[axis]
            ));
        }
        let (span, extent) = (region.span(), &memory.extent);
        let named = (span.end > extent.end)
            .then(|| bytes_of(&(span.start - extent.start..span.end - extent.start)))?;
        Some(format!("the command names {named} of {} that has {}", one(memory.noun), extent.len()))
    }
}

fn uneven_groups(grid: Grid) -> Option<String> {
    let local = grid.local?;
    let axis = (0..3).find(|&axis| !grid.global[axis].is_multiple_of(local[axis]))?;
    let along = if grid.dimensions > 1 { format!(" along axis {axis}") } else { String::new() };
    Some(format!(
        "the global size {}{along} is not a multiple of the local size {}",
        grid.global[axis], local[axis]
    ))
}

fn bad_pattern(target: Target, pattern: Region) -> Option<String> {
    let (Target::Buffer(_, region), length) = (target, pattern.len()) else { return None };
    if !length.is_power_of_two() || length > 128 {
        return Some(format!("the pattern has {length} bytes, which is not a power of two up to 128"));
    }
    let parts = [("offset", region.span().start), ("size", region.len())];
    let (what, value) = parts.into_iter().find(|(_, value)| !value.is_multiple_of(length))?;
    Some(format!("the {what} {value} is not a multiple of the pattern's {length} bytes"))
}
