//! Mapping a range of a buffer into the host's address space.

use super::{Object, Region, Use};
use crate::{
    Result,
    driver::{MapMode, Mapped, Memory, Operation, process},
    schedule::{Command, Dependencies, Dependency, Placement, Ticket, Work, without_waiting},
};
use smallvec::smallvec;
use std::sync::{Arc, OnceLock};

/// A map that has been asked for and not yet closed. Its object refuses conflicting commands until then.
pub(crate) struct Mapping {
    memory: Arc<Memory>,
    mode: MapMode,
    /// The byte of `memory` at which it starts.
    pub(crate) offset: usize,
    len: usize,
    address: Arc<OnceLock<Mapped>>,
    pub(crate) command: Arc<Command>,
}

impl Mapping {
    /// `None` if the region is empty. The address is good once the command has succeeded.
    pub(crate) fn open(region: &Region<'_>, mode: MapMode) -> Result<Option<Arc<Self>>> {
        let (object, bytes) = (region.object, region.bytes.clone());
        let Some(memory) = object.memory().filter(|_| !bytes.is_empty()).cloned() else { return Ok(None) };
        let access = match mode {
            // Other readers may go on meanwhile, and none of them must need the buffer zeroed while it is mapped.
            MapMode::Read => Region::new(object, 0..object.size()).read(),
            MapMode::Edit => region.updated(),
            MapMode::Overwrite => region.overwritten(),
        };
        let (core, len, address) = (&object.context.core, bytes.len(), Arc::new(OnceLock::new()));
        let map = Operation::Map { memory: memory.clone(), bytes, mode, address: address.clone() };
        // A caller either waits for the map, or has seen room for it.
        let bytes = Self::host_bytes(region);
        let work = Work::placed(Placement::Beside(core.downloads.clone()), map);
        let command = object
            .submit_mapping(|after| without_waiting(|| core.submit_after(&[access], after, bytes, work)))?;
        if !core.shares_memory && mode != MapMode::Overwrite {
            core.ledger.meter.downloaded.add(len);
        }
        let mapping = Arc::new(Self { memory, mode, offset: region.bytes.start, len, address, command });
        object.add_map(mapping.clone());
        Ok(Some(mapping))
    }

    /// The host memory that the driver may need to map the region.
    pub(crate) fn host_bytes(region: &Region<'_>) -> usize {
        if region.object.context.core.shares_memory { 0 } else { region.bytes.len() }
    }

    pub(super) fn writes(&self) -> bool {
        self.mode != MapMode::Read
    }

    pub(crate) fn address(&self) -> *mut u8 {
        self.address.get().map_or(std::ptr::null_mut(), |address| address.start.0.cast())
    }

    pub(crate) fn close(self: Arc<Self>, object: &Object) {
        if process::is_forked() {
            return;
        }
        object.remove_map(&self);
        let core = &object.context.core;
        let unmap = Operation::Unmap { memory: self.memory.clone(), address: self.address.clone() };
        let access = Use { object, writes: self.writes(), needs: 0..0, covers: 0..0 };
        let mut after = Dependency { command: self.command.clone(), needs_result: false };
        if !self.command.is_done() {
            // rusticl refuses to unmap an address whose map has not run yet, so the unmap waits on the host.
            after.command = core.scheduler.hold(Work::Join, smallvec![after.clone()], Ticket::default());
        }
        let work = Work::placed(Placement::Beside(core.downloads.clone()), unmap);
        let submit = |mut earlier: Dependencies| {
            earlier.push(after);
            without_waiting(|| core.submit_after(&[access], earlier, 0, work))
        };
        match object.submit_mapping(submit) {
            Ok(_) if !core.shares_memory && self.writes() => core.ledger.meter.uploaded.add(self.len),
            // A drop cannot return the error, and any later use of the still mapped buffer would be undefined.
            Err(error) if self.address.get().is_some() => core.ledger.lose(error),
            _ => {}
        }
    }
}
