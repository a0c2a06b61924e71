//! Rectangles, boxes and images.

use super::{
    Outcome,
    actor::{Actor, Source, Target, note},
};
use clinch::{Channels, Edge, Filter, Grid, Image, Layering, Rect};
use std::{array, ops::Range};

/// A box in a row-major array.
#[derive(Clone, Copy, Debug)]
struct Area {
    array: [usize; 3],
    origin: [usize; 3],
    size: [usize; 3],
}

impl Area {
    fn rect(self) -> Rect {
        Rect::new(self.array, self.origin, self.size)
    }

    fn indices(self) -> impl Iterator<Item = usize> {
        let Self { array: [width, height, _], origin, size } = self;
        let along = move |axis: usize| origin[axis]..origin[axis] + size[axis];
        along(2).flat_map(move |z| {
            along(1).flat_map(move |y| along(0).map(move |x| x + width * (y + height * z)))
        })
    }

    fn gather(self, from: &[u32]) -> Vec<u32> {
        self.indices().map(|index| from[index]).collect()
    }

    fn scatter(self, values: &[u32], to: &mut [u32]) {
        self.indices().zip(values).for_each(|(index, value)| to[index] = *value);
    }
}

fn volume(sides: [usize; 3]) -> usize {
    sides.iter().product()
}

fn first<const D: usize>(sides: [usize; 3]) -> [usize; D] {
    array::from_fn(|axis| sides[axis])
}

impl Actor<'_> {
    /// The measures of an array of at most `len` elements.
    fn array(&mut self, len: usize, dimensions: usize) -> [usize; 3] {
        let depth = if dimensions == 3 { self.rng.usize(1..4) } else { 1 };
        let height = self.rng.usize(1..=len.isqrt().max(1));
        [len / (height * depth), height, depth]
    }

    fn area(&mut self, array: [usize; 3], size: [usize; 3]) -> Area {
        Area { array, origin: array::from_fn(|axis| self.rng.usize(..=array[axis] - size[axis])), size }
    }

    fn any_area(&mut self, array: [usize; 3]) -> Area {
        let size = array.map(|side| self.up_to(side).max(side.min(1)));
        self.area(array, size)
    }

    /// A range of `len` elements, and an array in it.
    fn array_within(&mut self, len: usize) -> (Range<usize>, [usize; 3]) {
        let (range, dimensions) = (self.range(len), self.rng.usize(2..=3));
        (range.clone(), self.array(range.len(), dimensions))
    }

    /// Host memory with a box of this size in it.
    fn host_area(&mut self, size: [usize; 3]) -> (Area, Vec<u32>) {
        let array = if self.rng.bool() { size } else { size.map(|side| side + self.rng.usize(..3)) };
        (self.area(array, size), self.data(volume(array)))
    }

    pub(super) fn write_rect(&mut self, target: &mut Target<'_>) -> Outcome {
        let (range, array) = self.array_within(target.model.len());
        let to = self.any_area(array);
        let (from, data) = self.host_area(to.size);
        note!(self, "{}[{range:?}].write_rect({to:?}, {from:?})", target.name);
        let pending =
            target.device.slice_mut(range.clone())?.write_rect(to.rect(), data.clone(), from.rect())?;
        to.scatter(&from.gather(&data), &mut target.model[range]);
        self.receive(pending, &data)
    }

    pub(super) fn read_rect(&mut self, source: Source<'_>) -> Outcome {
        let (range, array) = self.array_within(source.model.len());
        let from = self.any_area(array);
        let (view, values) = (source.device.slice(range.clone())?, from.gather(&source.model[range.clone()]));
        if self.rng.bool() {
            note!(self, "{}[{range:?}].download_rect({from:?})", source.name);
            return self.receive(view.download_rect(from.rect())?, &values);
        }
        let (to, mut expected) = self.host_area(from.size);
        note!(self, "{}[{range:?}].download_rect_into({from:?}, {to:?})", source.name);
        let pending = view.download_rect_into(from.rect(), expected.clone(), to.rect())?;
        to.scatter(&values, &mut expected);
        self.receive(pending, &expected)
    }

    pub(super) fn copy_rect(&mut self, target: &mut Target<'_>, source: Source<'_>) -> Outcome {
        let (written, ours) = self.array_within(target.model.len());
        let (read, theirs) = self.array_within(source.model.len());
        let size = self.any_area(array::from_fn(|axis| ours[axis].min(theirs[axis]))).size;
        let (to, from) = (self.area(ours, size), self.area(theirs, size));
        note!(
            self,
            "{}[{written:?}].copy_rect_from({to:?}, {}[{read:?}], {from:?})",
            target.name,
            source.name
        );
        let view = source.device.slice(read.clone())?;
        let pending =
            target.device.slice_mut(written.clone())?.copy_rect_from(to.rect(), &view, from.rect())?;
        to.scatter(&from.gather(&source.model[read]), &mut target.model[written]);
        self.dispose(pending)
    }

    /// The life of one image, which fits both buffers.
    pub(super) fn image(&mut self, target: &mut Target<'_>, source: Source<'_>) -> Outcome {
        let (gpu, len) = (source.device.context(), target.model.len().min(source.model.len()).min(2000));
        if self.station(gpu).images.is_none() {
            return Ok(());
        }
        let (dimensions, is_array) = (self.rng.usize(1..=3), self.one_in(3));
        let sides = if dimensions == 1 { [len, 1, 1] } else { self.array(len, dimensions) };
        let mut model = vec![0; volume(sides)];
        note!(self, "i = image({:?}), an array: {is_array}", &sides[..dimensions]);
        let plain = Channels::Plain;
        match (dimensions, is_array) {
            (1, _) => return self.only_move(|| gpu.image([len], plain), &mut model, target, source),
            (2, true) => {
                return self.only_move(
                    || gpu.image_array(first::<2>(sides), plain),
                    &mut model,
                    target,
                    source,
                );
            }
            (3, true) => return self.only_move(|| gpu.image_array(sides, plain), &mut model, target, source),
            (3, false) => return self.only_move(|| gpu.image(sides, plain), &mut model, target, source),
            _ => {}
        }
        let new = || gpu.image(first(sides), plain);
        let mut image = new()?;
        (0..4).try_for_each(|_| match self.one_in(3) && !model.is_empty() {
            true => self.compute_pixels(&mut image, &mut model, target, source),
            false => self.move_pixels(&mut image, new, &mut model, target, source),
        })
    }

    fn only_move<const D: usize, L: Layering>(
        &mut self,
        new: impl Fn() -> clinch::Result<Image<u32, D, L>>,
        model: &mut [u32],
        target: &mut Target<'_>,
        source: Source<'_>,
    ) -> Outcome {
        let mut image = new()?;
        (0..4).try_for_each(|_| self.move_pixels(&mut image, &new, model, target, source))
    }

    /// `new` makes another image like this one.
    fn move_pixels<const D: usize, L: Layering>(
        &mut self,
        image: &mut Image<u32, D, L>,
        new: impl Fn() -> clinch::Result<Image<u32, D, L>>,
        model: &mut [u32],
        target: &mut Target<'_>,
        source: Source<'_>,
    ) -> Outcome {
        let area = self.any_area(array::from_fn(|axis| image.size().get(axis).copied().unwrap_or(1)));
        let pending = match self.rng.u8(..9) {
            0 | 1 => {
                note!(self, "i.write_rect({area:?})");
                let data = self.data(volume(area.size));
                let pending = image.write_rect(first(area.origin), first(area.size), data.clone())?;
                area.scatter(&data, model);
                return self.receive(pending, &data);
            }
            2 | 3 => {
                note!(self, "i.download_rect({area:?})");
                return self.receive(
                    image.download_rect(first(area.origin), first(area.size))?,
                    &area.gather(model),
                );
            }
            4 => {
                let from = self.place(model.len(), source.model.len());
                note!(self, "i.copy_from_buffer({}[{from:?}])", source.name);
                model.copy_from_slice(&source.model[from.clone()]);
                image.copy_from_buffer(&*source.device.slice(from)?)?
            }
            5 => {
                let to = self.place(model.len(), target.model.len());
                note!(self, "i.copy_to_buffer({}[{to:?}])", target.name);
                let pending = image.copy_to_buffer(&mut *target.device.slice_mut(to.clone())?)?;
                target.model[to].copy_from_slice(model);
                pending
            }
            6 => {
                let value = self.rng.u32(..);
                note!(self, "i.fill({value:#x})");
                image.fill(value).inspect(|_| model.fill(value))?
            }
            7 => {
                note!(self, "i.download");
                return self.receive(image.download()?, model);
            }
            _ => {
                note!(self, "i = a copy of i");
                let old = std::mem::replace(image, new()?);
                image.copy_from(&old)?
            }
        };
        self.dispose(pending)
    }

    fn compute_pixels(
        &mut self,
        image: &mut Image<u32, 2>,
        model: &mut [u32],
        target: &mut Target<'_>,
        source: Source<'_>,
    ) -> Outcome {
        let (station, [width, height]) = (self.station(image.context()), image.size());
        let kernels = station.images.as_ref().expect("the device has images");
        let rows = self.up_to(height);
        let (grid, len) = (Grid::new([width, rows]).with_local([1, 1]), width * rows);
        if self.rng.bool() {
            note!(self, "paint({rows} rows, {}, i)", source.name);
            let pending = self.on_any_lane(&kernels.paint)?.launch(grid, (source.device, image))?;
            model[..len].copy_from_slice(&source.model[..len]);
            return self.dispose(pending);
        }
        let edge = if self.rng.bool() { Edge::Clamp } else { Edge::Border };
        note!(self, "shift({rows} rows, i, {edge:?}, {})", target.name);
        let sampler = station.gpu.sampler(Filter::Nearest, edge)?;
        let pending =
            self.on_any_lane(&kernels.shift)?.launch(grid, (&*image, &sampler, &mut *target.device))?;
        for (to, from) in target.model[..len].chunks_mut(width).zip(model.chunks(width)) {
            to[0] = if edge == Edge::Clamp { from[0] } else { 0 };
            to[1..].copy_from_slice(&from[..width - 1]);
        }
        self.dispose(pending)
    }
}
