//! Checking a launch against its kernel's declaration, and submitting it.

use super::{Declaration, Grid, copies::Steps, value::Value};
use crate::{
    Error, Pending, Result,
    driver::{Launch, Operation, Setting},
    dynamic::Role,
    memory::{Region, Use},
    schedule::{Command, Lane, Work},
};
use smallvec::SmallVec;
use std::sync::Arc;

/// A buffer or an image among the arguments of a launch.
pub(super) struct Operand<'a> {
    pub(super) index: usize,
    pub(super) region: &'a Region<'a>,
    pub(super) role: Role,
    /// For an `Out`, how many bytes the kernel is vouched to set.
    pub(super) sets: Option<usize>,
    /// Whether the kernel gets a [copy](super::copies) of it.
    pub(super) is_copied: bool,
}

impl Operand<'_> {
    /// How the launch uses `region`, which is this operand or a copy of it.
    #[inline]
    pub(super) fn access<'a>(&self, region: &Region<'a>) -> Use<'a> {
        match (self.role, self.sets) {
            (Role::In(_) | Role::InImage(_), _) => region.read(),
            (_, Some(bytes)) => region.overwritten_up_to(bytes),
            (_, None) => region.updated(),
        }
    }
}

impl Declaration {
    /// Without `check_extents`, the caller vouches that the kernel stays inside its arguments.
    pub(super) fn launch(
        &self,
        lane: &Arc<Lane>,
        grid: Grid,
        values: &[Value<'_>],
        check_extents: bool,
    ) -> Result<Pending<()>> {
        let context = self.program.context();
        let (core, device) = (&context.core, &context.device().info);
        let grid =
            grid.fitted(self.limits.required_group, self.limits.largest_group, device.largest_group)?;
        self.ensure_context(values)?;
        if grid.items() == Some(0) {
            return Ok(Pending::of(&core.scheduler, Command::done()));
        }

        if let Some((wanted, _)) = self.conditions.iter().find(|(_, holds)| !holds(&grid, values)) {
            return Err(Error::invalid(format!(
                "kernel `{}` was declared to need {wanted}; launch it so",
                self.instances.name()
            )));
        }

        let mut operands = SmallVec::<[Operand<'_>; 4]>::new();
        let mut settings = SmallVec::new();
        let mut local_memory = self.limits.local_memory;
        for (index, (value, role)) in values.iter().zip(&self.roles).enumerate() {
            let extent = if check_extents && !matches!(value, Value::Scalar(_) | Value::Sampler(_)) {
                Some(self.extent(index, &grid, values)?)
            } else {
                None
            };
            settings.push(match value {
                Value::Buffer(region) | Value::Image(region, _) => {
                    let is_vouched_for = matches!(role, Role::Out(_)) && grid.offset() == [0; 3];
                    let sets = extent.filter(|_| is_vouched_for).map(|len| len * role.element_size());
                    let is_copied = !region.has_memory_at_start();
                    operands.push(Operand { index, region, role: *role, sets, is_copied });
                    Setting::Memory(if is_copied { None } else { region.memory_at_start()? })
                }
                Value::Sampler(sampler) => Setting::Sampler(sampler.raw.clone()),
                Value::Scalar(bytes) => Setting::value(bytes),
                Value::Local(len) => {
                    let bytes = role.element_size().saturating_mul(*len.max(&1));
                    local_memory = local_memory.saturating_add(bytes as u64);
                    Setting::Local(bytes)
                }
            });
        }
        if local_memory > device.local_memory {
            let (name, limit) = (self.instances.name(), device.local_memory);
            let problem =
                format!("kernel `{name}` needs {local_memory} bytes of local memory; keep it within {limit}");
            return Err(Error::invalid(problem));
        }
        let grid = match grid.is_huge() {
            true => grid.fitted_if_huge(&device.quirks, self.limits.largest_group, device.largest_group)?,
            false => grid,
        };

        let uses: SmallVec<[Use<'_>; 4]> =
            operands.iter().map(|operand| operand.access(operand.region)).collect();
        operands.iter().zip(&uses).try_for_each(|(operand, access)| operand.region.prepare_for(access))?;
        let launch = Launch {
            kernel: self.instances.clone(),
            lane: lane.index,
            settings,
            dimensions: grid.dimensions(),
            global: grid.global(),
            offset: grid.offset(),
            local: grid.local().or_else(|| self.choose_group(&grid)),
        };
        let command = match operands.iter().any(|operand| operand.is_copied) {
            true => core.submit_several(|| Steps { context, lane }.launch_on_copies(launch, &operands)),
            false => core.submit(&uses, 0, Work::device(lane, Operation::Launch(launch))),
        }?;
        operands.iter().zip(&uses).for_each(|(operand, access)| operand.region.note(access));
        Ok(Pending::of(&core.scheduler, command))
    }

    #[inline]
    fn ensure_context(&self, values: &[Value<'_>]) -> Result<()> {
        let foreign = values.iter().position(|value| match value {
            Value::Sampler(sampler) => sampler.context != *self.program.context(),
            _ => value.region().is_some_and(|region| region.object.context != *self.program.context()),
        });
        let what = |index| format!("{} of kernel `{}`", self.label(index), self.instances.name());
        foreign.map_or(Ok(()), |index| Err(Error::WrongContext { what: what(index) }))
    }

    #[inline]
    fn choose_group(&self, grid: &Grid) -> Option<[usize; 3]> {
        let items = grid.global()[0];
        let group = self.favourite_group?.min(items);
        (grid.dimensions() == 1 && items.is_multiple_of(group)).then_some([group, 1, 1])
    }

    /// The number of elements that the kernel uses of this argument, if it has that many.
    #[inline]
    fn extent(&self, index: usize, grid: &Grid, values: &[Value<'_>]) -> Result<usize> {
        let value = &values[index];
        let (mut needed, mut len) = (None, value.len(self.roles[index].element_size()));
        match (value, &self.rules[index]) {
            (_, Some(rule)) => needed = rule(grid, values),

            (Value::Local(_), None) => {
                needed = grid.group_items().or(grid.items().map(|items| items.min(self.limits.largest_group)))
            }
            (Value::Image(_, size), None) => {
                if let Some(ends) = grid.ends() {
                    let short = (0..3).find(|&axis| ends[axis] > size[axis]);
                    (needed, len) = short.map_or((grid.span(), len), |axis| (Some(ends[axis]), size[axis]));
                }
            }
            (_, None) => needed = grid.span(),
        }
        // An image with no pixels has no handle, and a kernel cannot take a null one.
        let least = usize::from(matches!(value, Value::Image(..)));
        needed.filter(|needed| *needed.max(&least) <= len).ok_or_else(|| Error::Extent {
            kernel: self.instances.name().into(),
            argument: self.label(index),
            needed: needed.unwrap_or(usize::MAX).max(least),
            len,
        })
    }
}
