//! Copies of boxes and images, which take a detour where a driver cannot do them on a part of a buffer.

use super::Buffer;
use crate::{
    Pending, Result,
    driver::{Memory, Operation},
    memory::{Operand, Region},
    schedule::{Command, Work},
};
use std::sync::Arc;

/// A memory object, and the byte of it at which a copy starts.
pub(crate) type End = (Arc<Memory>, usize);

/// Submits the copy that `operation` makes of its source and target. Unless it `covers` the target, the bytes that
/// it leaves out keep their contents.
pub(crate) fn copy_shaped(
    source: &Region<'_>,
    target: &Region<'_>,
    covers: bool,
    operation: impl FnOnce(End, End) -> Operation,
) -> Result<Pending<()>> {
    let (from, to) = (stand_in(source)?, stand_in(target)?);
    if let Some(from) = &from {
        copy_bytes(source, &from.region())?;
    }
    if let (Some(to), false) = (&to, covers) {
        copy_bytes(target, &to.region())?;
    }
    let source = from.as_ref().map_or(source.clone(), Buffer::region);
    let Some(to) = to else { return copy(&source, target, covers, operation) };
    copy(&source, &to.region(), covers, operation)?;
    copy_bytes(&to.region(), target)
}

fn stand_in(region: &Region<'_>) -> Result<Option<Buffer<u8>>> {
    let context = &region.object.context;
    let needed = region.object.memory().is_some_and(|memory| memory.is_part())
        && context.device().info.quirks.copies_shapes_only_whole;
    needed.then(|| context.buffer(region.bytes.len())).transpose()
}

pub(super) fn copy_bytes(source: &Region<'_>, target: &Region<'_>) -> Result<Pending<()>> {
    copy(source, target, true, |(from, read), (to, written)| Operation::Copy {
        memory: [from, to],
        offsets: [read, written],
        bytes: source.bytes.len(),
    })
}

fn copy(
    source: &Region<'_>,
    target: &Region<'_>,
    covers: bool,
    operation: impl FnOnce(End, End) -> Operation,
) -> Result<Pending<()>> {
    let core = &target.object.context.core;
    let command = match (source.object.memory(), target.object.memory()) {
        (Some(from), Some(to)) if !target.bytes.is_empty() => {
            let operation = operation((from.clone(), source.bytes.start), (to.clone(), target.bytes.start));
            let written = if covers { target.overwritten() } else { target.updated() };
            core.submit(&[source.read(), written], 0, Work::placed(core.for_copy(target.object), operation))?
        }
        _ => Command::done(),
    };
    Ok(Pending::of(&core.scheduler, command))
}
