//! Uploads, downloads, fills, copies and maps of ranges.

use super::{
    Failure, Outcome,
    actor::{Actor, Source, Target, note},
};
use clinch::{Attempt, Buffer, Context, DeviceSlice, Error, HostSource, Pinned, bytemuck};
use std::{mem, sync::Arc};

impl Actor<'_> {
    /// Now and then it is another context's, which the device cannot reach directly.
    fn pinned(&mut self, gpu: &Context, data: &[u32]) -> clinch::Result<Pinned<u32>> {
        let owner = if self.one_in(8) { &self.shared.rig.stations[1].gpu } else { gpu };
        let mut pinned = owner.pinned(data.len())?;
        pinned.copy_from_slice(data);
        Ok(pinned)
    }

    pub(super) fn upload(&mut self, target: &mut Target<'_>) -> Outcome {
        let range = self.range(target.model.len());
        let (data, model) = (self.data(range.len()), &mut target.model[range.clone()]);
        let mut view = target.device.slice_mut(range.clone())?;
        let form = ["Vec", "Vec", "Box", "Arc", "Pinned", "Pinned", "slice"][self.rng.usize(..7)];
        if form == "slice" {
            self.unblock()?;
        }
        note!(self, "{}[{range:?}].write({form})", target.name);
        match form {
            "Vec" => self.write_owned(&mut view, model, data),
            "Box" => self.write_owned(&mut view, model, data.into_boxed_slice()),
            "Arc" => self.write_owned(&mut view, model, Arc::<[u32]>::from(data)),
            "Pinned" => {
                let pinned = self.pinned(view.context(), &data)?;
                self.write_owned(&mut view, model, pinned)
            }
            _ => Ok(view.write_from(&data).map(|()| model.copy_from_slice(&data))?),
        }
    }

    fn write_owned<H: HostSource<Item = u32>>(
        &mut self,
        view: &mut DeviceSlice<u32>,
        model: &mut [u32],
        data: H,
    ) -> Outcome {
        let written = data.as_slice().to_vec();
        let pending = match if self.one_in(4) { view.try_write(data)? } else { Attempt::Full(data) } {
            Attempt::Accepted(pending) => pending,
            Attempt::Full(data) if self.one_in(5) => pollster::block_on(view.write_when_ready(data))?,
            Attempt::Full(data) => view.write(data)?,
        };
        model.copy_from_slice(&written);
        if self.one_in(3) { self.receive(pending, &written) } else { self.abandon(pending) }
    }

    pub(super) fn download(&mut self, source: Source<'_>) -> Outcome {
        let range = self.range(source.model.len());
        let (view, expected) = (source.device.slice(range.clone())?, &source.model[range.clone()]);
        let form = ["new", "new", "try", "Box", "Pinned", "Pinned", "slice"][self.rng.usize(..7)];
        if form == "slice" {
            self.unblock()?;
        }
        note!(self, "{}[{range:?}].download({form})", source.name);
        let junk = || vec![0xdead_beef; range.len()];
        match form {
            "new" if self.one_in(5) => {
                self.receive(pollster::block_on(view.download_when_ready())?, expected)
            }
            "new" => self.receive(view.download()?, expected),
            "try" => match view.try_download()? {
                Attempt::Accepted(pending) => self.receive(pending, expected),
                Attempt::Full(()) => Ok(()),
            },
            "Box" => self.receive(view.download_into(junk().into_boxed_slice())?, expected),
            "Pinned" => {
                let pinned = self.pinned(view.context(), &junk())?;
                self.receive(view.download_into(pinned)?, expected)
            }
            _ => {
                let mut found = junk();
                view.read_into(&mut found)?;
                self.expect(&found, expected)
            }
        }
    }

    pub(super) fn scope(&mut self, target: &mut Target<'_>, source: Source<'_>) -> Outcome {
        self.unblock()?;
        let (to, from) = (self.range(target.model.len()), self.range(source.model.len()));
        note!(self, "scope: write {0}[{to:?}], read {1}[{from:?}], read {0}", target.name, source.name);
        let (data, mut theirs, mut ours) =
            (self.data(to.len()), vec![1; from.len()], vec![1; target.model.len()]);
        target.device.context().clone().scope(|scope| {
            scope.write(&mut *target.device.slice_mut(to.clone())?, &data)?;
            target.model[to].copy_from_slice(&data);
            scope.read(&*source.device.slice(from.clone())?, &mut theirs)?;
            scope.read(target.device, &mut ours)
        })?;
        self.expect(&theirs, &source.model[from])?;
        self.expect(&ours, target.model)
    }

    pub(super) fn fill(&mut self, target: &mut Target<'_>) -> Outcome {
        let (range, value) = (self.range(target.model.len()), self.rng.u32(..));
        note!(self, "{}[{range:?}].fill({value:#x})", target.name);
        let pending = target.device.slice_mut(range.clone())?.fill(value)?;
        target.model[range].fill(value);
        self.dispose(pending)
    }

    /// Triples are no pattern that OpenCL fills with, and bytes leave ragged edges to be zeroed.
    pub(super) fn fill_as_other_type(
        &mut self,
        name: &str,
        buffer: Buffer<u32>,
        model: &mut [u32],
    ) -> Result<Buffer<u32>, Failure> {
        // This takes several commands, so a refusal could leave it half done.
        self.shared.open_gates()?;
        if model.len().is_multiple_of(3) && self.rng.bool() {
            let value = [self.rng.u32(..), 1, 2];
            self.fill_as(name, buffer, model, value)
        } else {
            let value = self.rng.u8(..);
            self.fill_as(name, buffer, model, value)
        }
    }

    fn fill_as<T: clinch::Element + std::fmt::Debug>(
        &mut self,
        name: &str,
        buffer: Buffer<u32>,
        model: &mut [u32],
        value: T,
    ) -> Result<Buffer<u32>, Failure> {
        let mut buffer = buffer.cast::<T>()?;
        let range = self.range(buffer.len());
        note!(self, "{name}.cast()[{range:?}].fill({value:?})");
        buffer.slice_mut(range.clone())?.fill(value)?;
        bytemuck::cast_slice_mut(model)[range].fill(value);
        Ok(buffer.cast()?)
    }

    pub(super) fn copy(&mut self, target: &mut Target<'_>, source: Source<'_>) -> Outcome {
        let count = self.up_to(target.model.len().min(source.model.len()));
        let (to, from) = (self.place(count, target.model.len()), self.place(count, source.model.len()));
        note!(self, "{}[{to:?}].copy_from({}[{from:?}])", target.name, source.name);
        let pending = target.device.slice_mut(to.clone())?.copy_from(&source.device.slice(from.clone())?)?;
        target.model[to].copy_from_slice(&source.model[from]);
        self.dispose(pending)
    }

    pub(super) fn copy_within(&mut self, target: &mut Target<'_>) -> Outcome {
        let len = target.model.len();
        let count = self.rng.usize(..=len);
        let (from, to) = (self.place(count, len), self.place(count, len).start);
        note!(self, "{}.copy_within({from:?}, {to})", target.name);
        let pending = target.device.copy_within(from.clone(), to)?;
        target.model.copy_within(from, to);
        self.dispose(pending)
    }

    pub(super) fn read_in_place(&mut self, source: Source<'_>) -> Outcome {
        let range = self.range(source.model.len());
        let view = source.device.slice(range.clone())?;
        if self.one_in(3) {
            note!(self, "{}[{range:?}].map_async, dropped", source.name);
            drop(view.map_async());
            return Ok(());
        }
        self.unblock()?;
        note!(self, "{}[{range:?}].map", source.name);
        let guard = if self.rng.bool() { view.map() } else { pollster::block_on(view.map_async()) }?;
        let line = self.line;
        self.download(source)?;
        super::actor::compare(line, &guard, &source.model[range])
    }

    pub(super) fn edit_in_place(&mut self, target: &mut Target<'_>) -> Outcome {
        let range = self.range(target.model.len());
        let mut view = target.device.slice_mut(range.clone())?;
        if self.one_in(3) {
            note!(self, "{}[{range:?}].map_mut_async, dropped", target.name);
            drop(view.map_mut_async());
            return Ok(());
        }
        self.unblock()?;
        note!(self, "{}[{range:?}].map_mut", target.name);
        let mut guard =
            if self.rng.bool() { view.map_mut() } else { pollster::block_on(view.map_mut_async()) }?;
        self.edit(&mut guard, &mut target.model[range])
    }

    /// Compares what a guard shows, and changes some of it.
    pub(super) fn edit(&mut self, guard: &mut [u32], model: &mut [u32]) -> Outcome {
        self.expect(guard, model)?;
        let range = self.range(model.len());
        let data = self.data(range.len());
        guard[range.clone()].copy_from_slice(&data);
        model[range].copy_from_slice(&data);
        Ok(())
    }

    /// The buffer must refuse writes from then on, and its block must still be good for its next owner.
    pub(super) fn forget_guard(&mut self, name: &str, mut buffer: Buffer<u32>) -> Outcome {
        self.unblock()?;
        note!(self, "forget a guard of {name}, and drop {name}");
        if self.rng.bool() {
            mem::forget(buffer.map()?)
        } else {
            mem::forget(buffer.map_mut()?)
        }
        self.shared.open_gates()?;
        match buffer.fill(1) {
            Err(Error::StillMapped) => Ok(()),
            Ok(_) if buffer.is_empty() => Ok(()),
            other => Err(Failure::Mismatch(format!("filling the mapped buffer gave {other:?}"))),
        }
    }
}
