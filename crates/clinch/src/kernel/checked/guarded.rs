//! A copy of a buffer with junk around it, in which a forbidden write shows and does no harm.

use super::Blocking;
use crate::{
    Device, Error, Result,
    driver::{Memory, Shape, SubBuffers},
};
use std::{ops::Range, sync::Arc};

/// A buffer argument, and what the kernel may do with it.
pub(super) struct Buffer {
    pub(super) index: usize,
    pub(super) label: String,
    pub(super) element_size: usize,
    pub(super) memory: Arc<Memory>,
    pub(super) bytes: Range<usize>,
    /// As for an [`Operand`](crate::kernel::launch::Operand), and so is the next.
    pub(super) writes: Option<usize>,
    pub(super) overwrites: bool,
    pub(super) margins: Margins,
}

/// The bytes of junk before and after a copy.
#[derive(Clone, Copy, Default)]
pub(super) struct Margins {
    before: usize,
    after: usize,
}

impl Margins {
    pub(super) fn around(len: usize, device: &Device) -> Self {
        let room = usize::try_from(device.max_buffer_size()).unwrap_or(usize::MAX).saturating_sub(len);
        let after = len.clamp(16 << 10, 1 << 20).min(room);
        // To start after a margin, the kernel needs a sub-buffer.
        let before = (4_usize << 10).next_multiple_of(device.alignment());
        let fits = before <= room - after && device.info.quirks.sub_buffers != SubBuffers::Broken;
        Self { before: if fits { before } else { 0 }, after }
    }
}

/// One of two kinds of junk, which differ in every byte.
#[derive(Clone, Copy)]
pub(super) enum Junk {
    First,
    Second,
}

impl Junk {
    /// The pattern repeats after this many bytes. It is a prime, so that junk which a kernel moves by whole rows shows.
    const PERIOD: usize = 251;

    /// The byte at a position in the copy of an argument. It differs between arguments, so that copying one margin into
    /// another shows. It is never 0 or 255, which kernels often write, and as a float's top byte it gives a small
    /// number, which arithmetic changes.
    fn at(self, argument: usize, position: usize) -> u8 {
        let step = position % Self::PERIOD;
        let first = step * step / 7 + step + 5 * argument;
        // If the distance were fixed, two bytes that are equal by chance in one kind of junk would be so in both.
        let distance = 1 + (11 * step + 17 * argument) % 62;
        0x81 + ((first + distance * self as usize) % 63) as u8
    }
}

pub(super) struct Guarded<'a> {
    pub(super) buffer: &'a Buffer,
    kernel: &'a str,
    /// The part of `whole` from the argument's first element on, if there is a margin before that.
    part: Option<Arc<Memory>>,
    whole: Arc<Memory>,
    /// What `whole` holds before a run.
    expected: Vec<u8>,
}

fn zeros(len: usize) -> Result<Vec<u8>> {
    let refused =
        |()| Error::host(format!("checked mode found no host memory for {len} bytes; use smaller buffers"));
    bytemuck::try_zeroed_vec(len).map_err(refused)
}

fn first_difference(one: &[u8], other: &[u8]) -> Option<usize> {
    // Comparing whole slices is much quicker, and they are nearly always equal.
    (one != other).then(|| one.iter().zip(other).position(|(a, b)| a != b)).flatten()
}

impl<'a> Guarded<'a> {
    pub(super) fn copy_of(buffer: &'a Buffer, kernel: &'a str, queue: &Blocking<'_>) -> Result<Self> {
        let (context, Margins { before, after }) = (&queue.checker.context, buffer.margins);
        let mut expected = zeros(before + buffer.bytes.len() + after)?;
        if !buffer.overwrites {
            let contents = &mut expected[before..][..buffer.bytes.len()];
            queue.read(&buffer.memory, Shape::Linear(buffer.bytes.start), contents)?;
        }
        let whole = Arc::new(Memory::buffer(context, expected.len(), false)?);
        if before > 0 {
            // NVIDIA's driver can lose data if a sub-buffer is made before its buffer has been used.
            queue.write(&whole, Shape::Linear(0), &expected[..before])?;
        }
        let part = (before > 0).then(|| whole.sub_buffer(context, &(before..expected.len()))).transpose()?;
        Ok(Self { buffer, kernel, part, whole, expected })
    }

    pub(super) fn for_the_kernel(&self) -> Arc<Memory> {
        self.part.as_ref().unwrap_or(&self.whole).clone()
    }

    /// The junk at this byte of the argument.
    pub(super) fn junk_at(&self, junk: Junk, byte: usize) -> u8 {
        junk.at(self.buffer.index, self.buffer.margins.before + byte)
    }

    /// Makes the copy ready for a run.
    pub(super) fn reset(&mut self, junk: Junk, queue: &Blocking<'_>) -> Result<()> {
        let (buffer, start) = (self.buffer, self.buffer.margins.before);
        let end = if buffer.overwrites { start } else { start + buffer.bytes.len() };
        for range in [0..start, end..self.expected.len()] {
            let period: Vec<_> =
                range.clone().take(Junk::PERIOD).map(|at| junk.at(buffer.index, at)).collect();
            let chunks = self.expected[range].chunks_mut(Junk::PERIOD);
            chunks.for_each(|chunk| chunk.copy_from_slice(&period[..chunk.len()]));
        }
        queue.write(&self.whole, Shape::Linear(0), &self.expected)
    }

    /// After a run, gives the bytes that the kernel may write, if all others are as they were.
    pub(super) fn inspect(&self, queue: &Blocking<'_>) -> Result<Vec<u8>> {
        let mut found = zeros(self.expected.len())?;
        queue.read(&self.whole, Shape::Linear(0), &mut found)?;
        let start = self.buffer.margins.before;
        let end = start + self.buffer.writes.unwrap_or(0);
        let changed = |range: Range<usize>| {
            first_difference(&found[range.clone()], &self.expected[range.clone()]).map(|at| range.start + at)
        };
        let Some(at) = changed(0..start).or_else(|| changed(end..found.len())) else {
            found.truncate(end);
            found.drain(..start);
            return Ok(found);
        };
        let problem = match self.buffer.writes {
            _ if at < start => "was written, which is before the first; correct the kernel's indices".into(),
            None => "was written, though the kernel was declared only to read this argument; declare `InOut`"
                .into(),
            Some(bytes) => format!(
                "was written, though the extent is {} elements; correct the kernel or its grid, or declare the true extent",
                bytes / self.buffer.element_size
            ),
        };
        Err(self.breach(at as isize - start as isize, problem))
    }

    /// The error for a byte, counted from the argument's first.
    pub(super) fn breach(&self, byte: isize, problem: impl Into<String>) -> Error {
        Error::Breach {
            kernel: self.kernel.into(),
            argument: self.buffer.label.clone(),
            element: byte.div_euclid(self.buffer.element_size as isize),
            problem: problem.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn junk_differs_between_runs_and_between_arguments() {
        for position in 0..Junk::PERIOD {
            assert_ne!(Junk::First.at(3, position), Junk::Second.at(3, position));
            assert!((1..63).all(|other| Junk::First.at(0, position) != Junk::First.at(other, position)));
        }
    }
}
