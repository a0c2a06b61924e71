//! Fills and copies on the device.

use super::{DeviceSlice, detour::copy_bytes};
use crate::{
    Element, Error, Pending, Readable, Result,
    driver::{Memory, Operation},
    memory::{Operand, Region, Use},
    schedule::{Command, Work},
};
use std::{ops::RangeBounds, sync::Arc};

/// The longest pattern that OpenCL fills with.
const LONGEST_PATTERN: usize = 128;
/// Other patterns are uploaded up to this size, and then doubled on the device.
const SEED_BYTES: usize = 64 << 10;

impl<T: Element> DeviceSlice<T> {
    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) -> Result<Pending<()>> {
        let (region, element) = (self.region(), bytemuck::bytes_of(&value));
        let Some(memory) = region.object.memory().filter(|_| !self.is_empty()).cloned() else {
            return Ok(self.pending(Command::done()));
        };
        let repeats = |len: &usize| element.chunks(*len).all(|chunk| chunk == &element[..*len]);
        // The driver wants a pattern whose length is a power of two that divides the range's start and length.
        let longest = (element.len() | region.bytes.start | LONGEST_PATTERN).trailing_zeros();
        let Some(len) = (0..=longest).rev().map(|power| 1 << power).find(repeats) else {
            return self.fill_by_copying(value, memory);
        };
        let fill = Operation::fill(&self.context().core.raw, &memory, region.bytes.clone(), &element[..len])?;
        self.compute(&[region.overwritten()], fill)
    }

    /// For elements such as `[f32; 3]`, which OpenCL cannot fill with.
    fn fill_by_copying(&self, value: T, memory: Arc<Memory>) -> Result<Pending<()>> {
        let seed = self.context().upload(vec![value; self.len().min(SEED_BYTES.div_ceil(size_of::<T>()))])?;
        let (from, to) = (seed.region(), self.region());
        let repeat = Operation::Repeat {
            seed: from.object.memory().expect("the seed has elements").clone(),
            seed_bytes: from.bytes.len(),
            memory,
            bytes: to.bytes.clone(),
        };
        self.compute(&[from.read(), to.overwritten()], repeat)
    }

    /// Copies from a buffer, view or mirror of this length in the same context.
    pub fn copy_from<S: Readable<Item = T> + ?Sized>(&mut self, source: &S) -> Result<Pending<()>> {
        let source = source.region();
        source.ensure_in(self.context(), || "the source of the copy".into())?;
        Error::unless_equal(source.bytes.len() / size_of::<T>(), self.len())?;
        source.prepare()?;
        copy_bytes(&source, &self.region())
    }

    /// Copies a range of the elements to the position `to`, like [`slice::copy_within`]. The two may overlap.
    pub fn copy_within(&mut self, from: impl RangeBounds<usize>, to: usize) -> Result<Pending<()>> {
        let source = Region::new(&self.window.object, self.locate(from)?);
        let len = source.bytes.len() / size_of::<T>();
        let target = Region::new(&self.window.object, self.locate(to..to.saturating_add(len))?);
        let (offsets, bytes) = ([source.bytes.start, target.bytes.start], source.bytes.len());
        let Some(memory) = source.object.memory().filter(|_| bytes > 0) else {
            return Ok(self.pending(Command::done()));
        };
        if offsets[0].abs_diff(offsets[1]) >= bytes {
            let copy = Operation::Copy { memory: [memory.clone(), memory.clone()], offsets, bytes };
            return self.compute(&[Use { needs: source.bytes.clone(), ..target.overwritten() }], copy);
        }
        let detour = self.context().buffer::<T>(len)?;
        copy_bytes(&source, &detour.region())?;
        copy_bytes(&detour.region(), &target)
    }

    fn compute(&self, uses: &[Use<'_>], operation: Operation) -> Result<Pending<()>> {
        let core = &self.context().core;
        Ok(self.pending(core.submit(uses, 0, Work::placed(core.for_copy(&self.window.object), operation))?))
    }
}
