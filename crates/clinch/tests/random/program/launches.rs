//! Kernels, and parts of a buffer that run side by side.
//!
//! Every launch states one of a few local sizes, because PoCL compiles a kernel again for each.

use super::{
    Outcome,
    actor::{Actor, Source, Target, note},
    rig::Station,
};
use clinch::{Attempt, Context, Grid, Kernel, Readable, Result, Writable, dynamic::Args};
use std::sync::atomic::Ordering::Relaxed;

const GROUP: usize = 8;

impl<'a> Actor<'a> {
    pub(super) fn station(&self, gpu: &Context) -> &'a Station {
        self.shared.rig.station(gpu)
    }

    pub(super) fn on_any_lane<S>(&mut self, kernel: &Kernel<S>) -> Result<Kernel<S>> {
        let index = self.rng.usize(..4);
        let Some(lane) = self.station(kernel.context()).lanes.get(index) else { return Ok(kernel.clone()) };
        note!(self, "    on lane {index}");
        kernel.on(lane)
    }

    pub(super) fn delay(&mut self) -> u32 {
        if self.one_in(3) { self.rng.u32(..60_000) } else { 0 }
    }

    pub(super) fn count(&mut self, target: &mut Target<'_>) -> Outcome {
        let items = self.up_to(target.model.len());
        let to = self.for_kernel(items, target.model.len());
        note!(self, "count({items}, {}[{to:?}])", target.name);
        let station = self.station(target.device.context());
        self.count_into(station, items, &mut target.device.slice_mut(to.clone())?, &mut target.model[to])
    }

    pub(super) fn count_into(
        &mut self,
        station: &Station,
        items: usize,
        to: &mut impl Writable<Item = u32>,
        model: &mut [u32],
    ) -> Outcome {
        let (kernel, first, delay) =
            (self.on_any_lane(&station.count)?, self.rng.u32(..1 << 31), self.delay());
        let grid = Grid::new(items).with_local([1]);
        let attempt = if self.one_in(4) {
            kernel.try_launch(grid, (&mut *to, first, delay))?
        } else {
            Attempt::Full(())
        };
        let pending = match attempt {
            Attempt::Accepted(pending) => pending,
            Attempt::Full(()) => kernel.launch(grid, (to, first, delay))?,
        };
        station.counts_launched.fetch_add(usize::from(items > 0), Relaxed);
        model[..items].iter_mut().zip(first..).for_each(|(element, value)| *element = value);
        self.dispose(pending)
    }

    pub(super) fn stir(&mut self, target: &mut Target<'_>, source: Source<'_>) -> Outcome {
        let items = self.up_to(target.model.len().min(source.model.len()));
        let (from, to) =
            (self.for_kernel(items, source.model.len()), self.for_kernel(items, target.model.len()));
        note!(self, "stir({items}, {}[{from:?}], {}[{to:?}])", source.name, target.name);
        self.stir_into(
            self.station(source.device.context()),
            items,
            (&source.device.slice(from.clone())?, &source.model[from]),
            (&mut target.device.slice_mut(to.clone())?, &mut target.model[to]),
        )
    }

    pub(super) fn stir_into(
        &mut self,
        station: &Station,
        items: usize,
        (from, read): (&(impl Readable<Item = u32> + ?Sized), &[u32]),
        (to, written): (&mut (impl Writable<Item = u32> + ?Sized), &mut [u32]),
    ) -> Outcome {
        let offset = if self.one_in(6) { self.rng.usize(..=items) } else { 0 };
        let grid = Grid::new(items - offset).with_local([1]).with_offset([offset]);
        let (salt, delay) = (self.rng.u32(..), self.delay());
        let pending = match self.rng.u8(..16) {
            0 => {
                let kernel = station.program.unchecked_kernel::<clinch::dynamic::Dynamic>("stir")?;
                let mut args = Args::new();
                args.buffer(from).buffer_mut(to).scalar_bytes(&salt.to_ne_bytes()).scalar(delay);
                // SAFETY: both arguments have `items` elements.
                unsafe { kernel.launch(grid, args) }?
            }
            // SAFETY: the kernel keeps to the extents that it was given.
            5 => unsafe { station.unchecked_stir.launch(grid, (from, to, salt, delay)) }?,
            1..5 => {
                let mut args = Args::new();
                args.buffer(from).buffer_mut(to).scalar(salt).scalar(delay);
                self.on_any_lane(&station.dynamic_stir)?.launch(grid, args)?
            }
            _ => self.on_any_lane(&station.stir)?.launch(grid, (from, to, salt, delay))?,
        };
        for index in offset..items {
            written[index] = written[index].wrapping_mul(3) ^ read[index] ^ salt;
        }
        self.dispose(pending)
    }

    pub(super) fn flip(&mut self, target: &mut Target<'_>, source: Source<'_>) -> Outcome {
        let items = self.up_to(target.model.len().min(source.model.len()) / GROUP) * GROUP;
        note!(self, "flip({items}, {}, {})", source.name, target.name);
        let kernel = self.on_any_lane(&self.station(source.device.context()).flip)?;
        let pending = kernel
            .launch(Grid::new(items).with_local([GROUP]), (source.device, &mut *target.device, GROUP))?;
        target.model[..items].copy_from_slice(&source.model[..items]);
        target.model[..items].chunks_mut(GROUP).for_each(<[u32]>::reverse);
        self.dispose(pending)
    }

    /// Splits the target, and lets its parts be written from the source and from each other.
    pub(super) fn parts(&mut self, target: &mut Target<'_>, source: Source<'_>) -> Outcome {
        let (rig, len) = (self.shared.rig, target.model.len());
        if !rig.has_parts || len <= rig.alignment {
            return self.stir(target, source);
        }
        let blocks = (len - 1) / rig.alignment;
        let size = rig.alignment * self.rng.usize(blocks.div_ceil(4)..=blocks);
        note!(self, "split {} at multiples of {size}", target.name);
        let mut views = match 2 * size >= len {
            true => <[_; 2]>::from(target.device.split_at_mut(size)?).into(),
            false => target.device.chunks_mut(size)?,
        };
        let names: Vec<_> = (0..views.len()).map(|index| format!("{}.{index}", target.name)).collect();
        let mut parts: Vec<_> = (names.iter().zip(&mut views).zip(target.model.chunks_mut(size)))
            .map(|((name, device), model)| Target { name, device, model })
            .collect();
        for _ in 0..self.rng.u8(..6) {
            self.rng.shuffle(&mut parts);
            let [part, sibling, ..] = &mut parts[..] else { unreachable!("there are at least two parts") };
            match self.rng.u8(..4) {
                0 => self.read(part.as_source()),
                1 => self.write(part, sibling.as_source()),
                _ => self.write(part, source),
            }?;
        }
        note!(self, "join {}", target.name);
        self.abandon(views)
    }
}
