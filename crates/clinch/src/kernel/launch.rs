//! Turning the arguments of a launch into a command, and submitting it.

use super::{Declaration, Grid, admission::Alias, copies::Steps, value::Value};
use crate::{
    Error, Pending, Result,
    driver::{Launch, Operation, Setting},
    dynamic::Role,
    memory::{Region, Use},
    schedule::{Command, Lane},
};
use smallvec::SmallVec;
use std::sync::Arc;

/// A buffer or an image among the arguments of a launch.
pub(super) struct Operand<'a> {
    pub(super) index: usize,
    pub(super) region: &'a Region<'a>,
    /// How many bytes from its start the kernel may write. `None` if it only reads.
    pub(super) writes: Option<usize>,
    /// Whether the kernel is vouched to set all of those bytes, and to read none first.
    pub(super) overwrites: bool,
    /// Whether the kernel gets a [copy](super::copies) of it.
    pub(super) is_copied: bool,
}

impl Operand<'_> {
    /// How the launch uses `region`, which is this operand or a copy of it.
    #[inline]
    pub(super) fn access<'a>(&self, region: &Region<'a>) -> Use<'a> {
        match self.writes {
            None => region.read(),
            Some(bytes) if self.overwrites => region.overwritten_up_to(bytes),
            Some(_) => region.updated(),
        }
    }
}

type Operands<'a> = SmallVec<[Operand<'a>; 4]>;

/// Gives each alias the memory of the parameter that it is the same as.
#[inline]
pub(super) fn set_aliases(launch: &mut Launch, aliases: &[Alias]) {
    for Alias { index, of } in aliases {
        launch.settings[*index] = launch.settings[*of].clone();
    }
}

/// Leaves one operand for each buffer, which stands for all that the kernel does to it.
#[cold]
fn merge_aliases(operands: &mut Operands<'_>, aliases: &[Alias]) {
    for Alias { index, of } in aliases {
        let alias = operands.iter().position(|operand| operand.index == *index);
        let writes = alias.and_then(|position| operands.remove(position).writes);
        for operand in operands.iter_mut().filter(|operand| operand.index == *of) {
            (operand.writes, operand.overwrites) = (operand.writes.max(writes), false);
        }
    }
}

impl Declaration {
    /// Without `default_extents`, the caller vouches that the kernel stays inside the arguments that have no rule.
    pub(super) fn launch(
        &self,
        lane: &Arc<Lane>,
        grid: &mut Grid,
        values: &[Value<'_>],
        default_extents: bool,
    ) -> Result<Pending<()>> {
        let context = self.program.context();
        let (core, device) = (&context.core, &context.device().info);
        grid.fit(self.limits.required_group, self.limits.largest_group, device.largest_group)?;
        self.ensure_context(values)?;
        if grid.items() == Some(0) {
            return Ok(Pending::of(&core.scheduler, Command::done()));
        }
        let has_aliases = values.iter().any(|value| matches!(value, Value::SameAs(_)));
        let resolved = has_aliases.then(|| self.resolve_aliases(values)).transpose()?;
        let (values, aliases) =
            resolved.as_ref().map_or((values, &[][..]), |(values, aliases)| (values, aliases));
        self.ensure_conditions(grid, values)?;

        let mut operation = Operation::Launch(Launch {
            kernel: self.instances.clone(),
            lane: lane.index,
            settings: SmallVec::new(),
            dimensions: grid.dimensions(),
            global: grid.global(),
            offset: grid.offset(),
            local: grid.local().or_else(|| self.choose_group(grid)),
        });
        // It is filled in where it stands, because moving it takes a tenth of the library's time for a launch.
        let Operation::Launch(launch) = &mut operation else { unreachable!("it has just been made") };
        let mut operands = Operands::new();
        self.take_arguments(grid, values, default_extents, launch, &mut operands)?;
        if grid.is_huge() {
            let huge =
                grid.fitted_if_huge(&device.quirks, self.limits.largest_group, device.largest_group)?;
            launch.local = huge.local().or(launch.local);
        }
        if core.checker.is_some() {
            self.allow_required_lengths(grid, values, default_extents, &mut operands);
        }
        if has_aliases {
            merge_aliases(&mut operands, aliases);
        }

        let mut uses = SmallVec::<[Use<'_>; 4]>::new();
        for operand in &operands {
            let access = operand.access(operand.region);
            operand.region.prepare_for(&access)?;
            uses.push(access);
            if !operand.is_copied && core.checker.is_none() {
                launch.settings[operand.index] = Setting::Memory(operand.region.memory_at_start()?);
            }
        }
        let command = if core.checker.is_some() || operands.iter().any(|operand| operand.is_copied) {
            self.submit_on_copies(lane, launch, &uses, values, &operands, aliases)
        } else {
            set_aliases(launch, aliases);
            core.submit_on(lane, &uses, &mut operation)
        }?;
        operands.iter().zip(&uses).for_each(|(operand, access)| operand.region.note(access));
        Ok(Pending::of(&core.scheduler, command))
    }

    /// For checked mode, and for ranges that can have no sub-buffer.
    #[cold]
    #[inline(never)]
    fn submit_on_copies(
        &self,
        lane: &Arc<Lane>,
        launch: &Launch,
        uses: &[Use<'_>],
        values: &[Value<'_>],
        operands: &[Operand<'_>],
        aliases: &[Alias],
    ) -> Result<Arc<Command>> {
        let context = self.program.context();
        match &context.core.checker {
            Some(checker) => context.core.submit(
                uses,
                0,
                checker.work(self, lane, launch.clone(), values, operands, aliases),
            ),
            None => context.core.submit_several(uses, || {
                Steps { context, lane }.launch_on_copies(launch.clone(), operands, aliases)
            }),
        }
    }

    /// Checks each argument, and adds it to the launch's settings. Those of `operands` are still null afterwards.
    #[inline]
    fn take_arguments<'a>(
        &self,
        grid: &Grid,
        values: &'a [Value<'a>],
        default_extents: bool,
        Launch { settings, .. }: &mut Launch,
        operands: &mut Operands<'a>,
    ) -> Result<()> {
        let mut local_memory = self.limits.local_memory;
        for (index, (value, role)) in values.iter().zip(&self.roles).enumerate() {
            settings.push(Setting::Memory(None));
            match value {
                Value::Buffer(region) | Value::Image(region, _) => {
                    let extent = self.extent(index, grid, values, default_extents)?;
                    if !role.is_buffer() {
                        self.ensure_image(index, value)?;
                    }
                    let bytes = extent.filter(|_| role.is_buffer()).map(|len| len * role.element_size());
                    operands.push(Operand {
                        index,
                        region,
                        writes: role.writes().then(|| bytes.unwrap_or(region.bytes.len())),
                        overwrites: matches!(role, Role::Out(_))
                            && bytes.is_some()
                            && grid.offset() == [0; 3],
                        is_copied: !region.has_memory_at_start(),
                    });
                }
                Value::Null | Value::SameAs(_) => self.ensure_optional(index)?,
                Value::Sampler(sampler) => settings[index] = Setting::Sampler(sampler.raw.clone()),
                Value::Scalar(bytes) => settings[index] = Setting::value(bytes),
                Value::Local(len) => {
                    self.extent(index, grid, values, default_extents)?;
                    let bytes = role.element_size().saturating_mul(*len.max(&1));
                    local_memory = local_memory.saturating_add(bytes as u64);
                    settings[index] = Setting::Local(bytes);
                }
            }
        }
        let (name, limit) = (self.instances.name(), self.program.context().device().local_memory());
        match local_memory <= limit {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "kernel `{name}` needs {local_memory} bytes of local memory; keep it within {limit}"
            ))),
        }
    }

    #[inline]
    fn choose_group(&self, grid: &Grid) -> Option<[usize; 3]> {
        let items = grid.global()[0];
        let group = self.favourite_group?.min(items);
        (grid.dimensions() == 1 && (items == group || items.is_multiple_of(group))).then_some([group, 1, 1])
    }
}
