//! Comparing the arguments of a launch with the kernel's declaration.

use super::{Declaration, Grid, Value, launch::Operand};
use crate::{Error, Result, driver::Memory, dynamic::Role, memory::Region, schedule::catch};

/// A parameter that gets the buffer which was passed for another.
#[derive(Clone, Copy)]
pub(super) struct Alias {
    pub(super) index: usize,
    pub(super) of: usize,
}

impl Declaration {
    #[inline]
    pub(super) fn ensure_context(&self, values: &[Value<'_>]) -> Result<()> {
        let foreign = values.iter().position(|value| match value {
            Value::Sampler(sampler) => sampler.context != *self.program.context(),
            _ => value.region().is_some_and(|region| region.object.context != *self.program.context()),
        });
        let what = |index| format!("{} of kernel `{}`", self.label(index), self.instances.name());
        foreign.map_or(Ok(()), |index| Err(Error::WrongContext { what: what(index) }))
    }

    /// The values with each `SameAs` replaced by the buffer that it stands for.
    #[cold]
    pub(super) fn resolve_aliases<'a>(&self, values: &[Value<'a>]) -> Result<(Vec<Value<'a>>, Vec<Alias>)> {
        let (mut resolved, mut aliases) = (values.to_vec(), Vec::new());
        for (index, value) in values.iter().enumerate() {
            let Value::SameAs(key) = value else { continue };
            let of = self.find(*key)?;
            let problem = if !self.parameters[index].may_alias.contains(&of) {
                "the declaration does not allow that; add `may_alias`, or pass another buffer"
            } else if !matches!(values[of], Value::Buffer(_)) {
                "no buffer was passed for that one; pass it there"
            } else if self.roles[index].writes() && !self.roles[of].writes() {
                "the kernel writes this one; pass the buffer here, and `SameAs` there"
            } else {
                resolved[index] = values[of].clone();
                aliases.push(Alias { index, of });
                continue;
            };
            return Err(
                self.mismatch(index, format!("it is to be the same as {}, but {problem}", self.label(of)))
            );
        }
        Ok((resolved, aliases))
    }

    #[inline]
    pub(super) fn ensure_conditions(&self, grid: &Grid, values: &[Value<'_>]) -> Result<()> {
        let Some((wanted, _)) = self.conditions.iter().find(|(_, holds)| !holds(grid, values)) else {
            return Ok(());
        };
        Err(Error::invalid(format!(
            "kernel `{}` was declared to need {wanted}; launch it so",
            self.instances.name()
        )))
    }

    pub(super) fn ensure_optional(&self, index: usize) -> Result<()> {
        match self.parameters[index].is_optional {
            true => Ok(()),
            false => {
                Err(self.mismatch(index, "it is `None`; pass a buffer, or add `optional` to the declaration"))
            }
        }
    }

    /// A kernel cannot take an image with no pixels, which has no handle. And a device may have fewer formats for
    /// `read_write` images than for others.
    pub(super) fn ensure_image(&self, index: usize, value: &Value<'_>) -> Result<()> {
        let Value::Image(region, image) = value else { return Ok(()) };
        if region.bytes.is_empty() {
            return Err(self.too_short(index, Some(1), 0));
        }
        if matches!(self.roles[index], Role::InOutImage(_) | Role::InOutImageArray(_))
            && !Memory::supports_image(&region.object.context.core.raw, image, true)?
        {
            let (argument, kernel) = (self.label(index), self.instances.name());
            return Err(Error::unsupported(format!(
                "`read_write` images with the pixels of {argument} of `{kernel}`"
            )));
        }
        Ok(())
    }

    /// The number of elements that the kernel uses of this argument, if it has that many. `None` if it has no rule and
    /// is not to get the default one.
    #[inline(always)]
    pub(super) fn extent(
        &self,
        index: usize,
        grid: &Grid,
        values: &[Value<'_>],
        default_extents: bool,
    ) -> Result<Option<usize>> {
        let (value, size) = (&values[index], self.roles[index].element_size());
        let mut needed = None;
        match (value, &self.parameters[index].rule) {
            (_, Some(rule)) => needed = rule(grid, values),
            _ if !default_extents => return Ok(None),
            (Value::Local(_), None) => {
                needed = grid.group_items().or(grid.items().map(|items| items.min(self.limits.largest_group)))
            }
            (Value::Image(_, image), None) => {
                if let Some(ends) = grid.ends() {
                    if let Some(axis) = (0..3).find(|&axis| ends[axis] > image.size[axis]) {
                        return Err(self.too_short(index, Some(ends[axis]), image.size[axis]));
                    }
                    needed = grid.span();
                }
            }
            (_, None) => needed = grid.span(),
        }
        // Multiplying is quicker than dividing.
        let fits = |needed: &usize| match value {
            Value::Buffer(region) => {
                needed.checked_mul(size).is_some_and(|bytes| bytes <= region.bytes.len())
            }
            _ => *needed <= value.len(size),
        };
        needed.filter(fits).map(Some).ok_or_else(|| self.too_short(index, needed, value.len(size)))
    }

    /// A condition or a rule that looks at an `InOut`'s length can demand more of it than its extent. The kernel may then
    /// count on that, so checked mode lets it write all of the argument.
    #[cold]
    pub(super) fn allow_required_lengths(
        &self,
        grid: &Grid,
        values: &[Value<'_>],
        default_extents: bool,
        operands: &mut [Operand<'_>],
    ) {
        for Operand { index, region, writes, .. } in operands {
            let (Role::InOut(_), Some(bytes)) = (self.roles[*index], writes) else { continue };
            if *bytes == region.bytes.len() {
                continue;
            }
            let mut cut = values.to_vec();
            cut[*index] = Value::Buffer(Region::new(region.object, 0..*bytes));
            let fits = |index: usize| {
                cut[index].region().is_none() || self.extent(index, grid, &cut, default_extents).is_ok()
            };
            // The program never passed this length, so a rule that panics on it must not fail the launch.
            let is_admitted =
                catch(|| self.ensure_conditions(grid, &cut).is_ok() && (0..cut.len()).all(fits));
            if !matches!(is_admitted, Ok(true)) {
                *bytes = region.bytes.len();
            }
        }
    }

    #[cold]
    fn too_short(&self, index: usize, needed: Option<usize>, len: usize) -> Error {
        let (kernel, needed) = (self.instances.name().into(), needed.unwrap_or(usize::MAX));
        Error::Extent { kernel, argument: self.label(index), needed, len }
    }
}
