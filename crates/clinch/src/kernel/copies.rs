//! Launching on temporary copies of some arguments.
//!
//! A kernel takes a memory object and no offset, so a range that starts later needs a sub-buffer. Where there can be
//! none, as for a range that does not start at the device's alignment, the range is copied out before the launch, and
//! back after it.

use super::{
    admission::Alias,
    launch::{Operand, set_aliases},
};
use crate::{
    Context, Result,
    driver::{Launch, Operation, Setting},
    memory::{Object, Region, Use},
    schedule::{Command, Dependency, Lane, Work},
};
use std::sync::Arc;

/// Submits the commands of one launch, which the limit on work in flight counts as one.
pub(super) struct Steps<'a> {
    pub(super) context: &'a Context,
    pub(super) lane: &'a Arc<Lane>,
}

impl Steps<'_> {
    pub(super) fn submit(&self, uses: &[Use<'_>], operation: Operation) -> Result<Arc<Command>> {
        self.context.core.submit_uncounted(uses, Work::device(self.lane, operation))
    }

    pub(super) fn temporary(&self, bytes: usize) -> Result<Arc<Object>> {
        Object::pooled(self.context, bytes, Some(self.lane))
    }

    /// Copies the first `bytes` of one region to the start of another. `None` if there are none.
    pub(super) fn copy(
        &self,
        from: &Region<'_>,
        to: &Region<'_>,
        bytes: usize,
    ) -> Result<Option<Arc<Command>>> {
        let (Some(source), Some(target), 1..) = (from.object.memory(), to.object.memory(), bytes) else {
            return Ok(None);
        };
        let offsets = [from.bytes.start, to.bytes.start];
        let read = Region::new(from.object, offsets[0]..offsets[0] + bytes).read();
        let copy = Operation::Copy { memory: [source.clone(), target.clone()], offsets, bytes };
        self.submit(&[read, to.overwritten_up_to(bytes)], copy).map(Some)
    }

    /// Gives the commands that end the work. The first of them is the launch.
    pub(super) fn launch_on_copies(
        &self,
        mut launch: Launch,
        operands: &[Operand<'_>],
        aliases: &[Alias],
    ) -> Result<Vec<Dependency>> {
        let copy_of =
            |operand: &Operand<'_>| operand.is_copied.then(|| self.temporary(operand.region.bytes.len()));
        let copies: Vec<_> =
            operands.iter().map(|operand| copy_of(operand).transpose()).collect::<Result<_>>()?;
        let (mut uses, mut written) = (Vec::new(), Vec::new());
        for (operand, copy) in operands.iter().zip(&copies) {
            let Some(copy) = copy else {
                uses.push(operand.access(operand.region));
                continue;
            };
            let whole = Region::new(copy, 0..copy.size());
            let access = operand.access(&whole);
            self.copy(operand.region, &whole, access.needs.len())?;
            if access.writes {
                // Whatever would refuse the copy back must refuse the launch, which may write other arguments too.
                uses.push(operand.region.untouched());
                written.push((whole, operand.region, access.needs.len().max(access.covers.len())));
            }
            uses.push(access);
            launch.settings[operand.index] = Setting::Memory(copy.memory().cloned());
        }
        set_aliases(&mut launch, aliases);
        let mut commands = vec![self.submit(&uses, Operation::Launch(launch))?];
        for (copy, original, bytes) in written {
            commands.extend(self.copy(&copy, original, bytes)?);
        }
        Ok(commands.into_iter().map(|command| Dependency { command, needs_result: true }).collect())
    }
}
