//! Buffers, mirrors and images as one kind of object, and ranges of them.

use crate::{
    foreign::{SIZE_MAX, result},
    image::AnyImage,
    registry::{self, Kind},
    status::{CLINCH_ERROR_SIZE, Failure, Result, call, clinch_status},
    turns::{Borrow, Holder, Turns},
};
use clinch::{Buffer, Mirror, View, ViewMut};
use std::{mem::MaybeUninit, ops::Range};

/// As the `count` of a range: all the elements from its start on.
pub const CLINCH_REST: usize = SIZE_MAX;

/// Elements of a buffer, a mirror or an image. It owns nothing, and is checked whenever it is used. Commands take all of
/// a mirror or an image, and any range of a buffer.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct clinch_range {
    /// The `id` of the memory's handle.
    pub id: u64,
    /// The index of its first element.
    pub start: usize,
    /// The number of its elements, or `CLINCH_REST`.
    pub count: usize,
}

impl clinch_range {
    pub(crate) fn all(id: u64) -> Self {
        Self { id, start: 0, count: CLINCH_REST }
    }

    #[inline]
    pub(crate) fn borrow(self, holder: Holder, writes: bool) -> Result<Borrow<Memory>> {
        registry::get::<Turns<Memory>>(self.id, &[Kind::Buffer, Kind::Mirror, Kind::Image])?
            .borrow(holder, writes)
    }

    pub(crate) fn for_reading(self) -> Result<Borrow<Memory>> {
        self.borrow(Holder::Call, false)
    }

    pub(crate) fn for_writing(self) -> Result<Borrow<Memory>> {
        self.borrow(Holder::Call, true)
    }
}

/// The library sees bytes, and this layer knows the size of the elements.
pub(crate) struct Memory {
    pub(crate) element_size: usize,
    pub(crate) storage: Storage,
}

pub(crate) enum Storage {
    Buffer(Buffer<u8>),
    Mirror(Mirror<u8>),
    Image(Box<dyn AnyImage>),
}

/// A range that a command reads.
pub(crate) enum Source<'a> {
    Buffer(View<'a, u8>),
    Mirror(&'a Mirror<u8>),
    Image(&'a dyn AnyImage),
}

/// A range that a command may write.
pub(crate) enum Target<'a> {
    Buffer(ViewMut<'a, u8>),
    Mirror(&'a mut Mirror<u8>),
    Image(&'a mut dyn AnyImage),
}

/// The size of `count` elements.
pub(crate) fn byte_len(count: usize, element_size: usize) -> Result<usize> {
    let too_many = || format!("{count} elements of {element_size} bytes fit nowhere; ask for fewer");
    match element_size {
        0 => Err(Failure::invalid("the size of an element is 0; pass its sizeof")),
        _ => count.checked_mul(element_size).ok_or_else(|| Failure::new(CLINCH_ERROR_SIZE, too_many())),
    }
}

pub(crate) fn ensure_whole(bytes: usize, element_size: usize) -> Result<()> {
    if bytes.is_multiple_of(byte_len(1, element_size)?) {
        return Ok(());
    }
    let problem = format!("{bytes} bytes are no whole number of {element_size}-byte elements; pad them");
    Err(Failure::new(CLINCH_ERROR_SIZE, problem))
}

impl Memory {
    /// Gives the new handle's `id`.
    pub(crate) fn register(element_size: usize, storage: Storage) -> u64 {
        let kind = match storage {
            Storage::Buffer(_) => Kind::Buffer,
            Storage::Mirror(_) => Kind::Mirror,
            Storage::Image(_) => Kind::Image,
        };
        registry::add(kind, Turns::new(Self { element_size, storage }))
    }

    fn size(&self) -> usize {
        match &self.storage {
            Storage::Buffer(buffer) => buffer.len(),
            Storage::Mirror(mirror) => mirror.len(),
            Storage::Image(image) => image.size(),
        }
    }

    #[inline]
    pub(crate) fn bytes_of(&self, range: clinch_range) -> Result<Range<usize>> {
        let (size, start) = (self.size(), range.start.saturating_mul(self.element_size));
        let end = match range.count {
            CLINCH_REST => size.max(start),
            count => start.saturating_add(count.saturating_mul(self.element_size)),
        };
        if end <= size {
            return Ok(start..end);
        }
        let count = if range.count == CLINCH_REST { 0 } else { range.count };
        let (elements, len) = (range.start..range.start.saturating_add(count), size / self.element_size);
        let problem = format!("the range {elements:?} is outside 0..{len}; keep it within the length");
        Err(Failure::new(CLINCH_ERROR_SIZE, problem))
    }

    /// Checks that the other side of a transfer or a copy, which has `bytes`, is as large as the range.
    pub(crate) fn ensure_size(&self, range: clinch_range, bytes: usize) -> Result<()> {
        let ours = self.bytes_of(range)?.len();
        if ours == bytes {
            return Ok(());
        }
        let count = ours / self.element_size;
        let problem = format!(
            "the range has {count} elements, or {ours} bytes, and the other side has {bytes} bytes; make them agree"
        );
        Err(Failure::new(CLINCH_ERROR_SIZE, problem))
    }

    #[inline]
    fn operand_bytes(&self, range: clinch_range) -> Result<Range<usize>> {
        let bytes = self.bytes_of(range)?;
        if matches!(self.storage, Storage::Buffer(_)) || bytes.len() == self.size() {
            return Ok(bytes);
        }
        Err(Failure::invalid("a command takes all of a mirror or an image; pass all of it, or use a buffer"))
    }

    #[inline]
    pub(crate) fn source(&self, range: clinch_range) -> Result<Source<'_>> {
        let bytes = self.operand_bytes(range)?;
        Ok(match &self.storage {
            Storage::Buffer(buffer) => Source::Buffer(buffer.slice(bytes)?),
            Storage::Mirror(mirror) => Source::Mirror(mirror),
            Storage::Image(image) => Source::Image(&**image),
        })
    }

    #[inline]
    pub(crate) fn target(&mut self, range: clinch_range) -> Result<Target<'_>> {
        let bytes = self.operand_bytes(range)?;
        Ok(match &mut self.storage {
            Storage::Buffer(buffer) => Target::Buffer(buffer.slice_mut(bytes)?),
            Storage::Mirror(mirror) => Target::Mirror(mirror),
            Storage::Image(image) => Target::Image(&mut **image),
        })
    }
}

/// A range that one call uses, among others.
pub(crate) struct Claim {
    pub(crate) range: clinch_range,
    pub(crate) writes: bool,
    borrow: Option<Borrow<Memory>>,
}

pub(crate) enum Operand<'a> {
    Read(Source<'a>),
    Written(Target<'a>),
}

impl Claim {
    pub(crate) fn new(range: clinch_range, writes: bool) -> Self {
        Self { range, writes, borrow: None }
    }

    /// Takes all their turns, in the order of the handles, so that two threads never wait for each other.
    #[inline]
    pub(crate) fn take_turns(claims: &mut [Self]) -> Result<()> {
        let mut previous = None;
        while let Some(next) =
            claims.iter_mut().filter(|claim| claim.borrow.is_none()).min_by_key(|claim| claim.range.id)
        {
            if previous.is_some_and(|(id, writes)| id == next.range.id && (writes || next.writes)) {
                return Err(Failure::invalid(
                    "one memory object is passed twice, once for writing; use two of them",
                ));
            }
            next.borrow = Some(next.range.borrow(Holder::Call, next.writes)?);
            previous = Some((next.range.id, next.writes));
        }
        Ok(())
    }

    pub(crate) fn memory(&self) -> &Memory {
        self.borrow.as_ref().expect("it has taken its turn")
    }

    pub(crate) fn memory_mut(&mut self) -> &mut Memory {
        self.borrow.as_mut().expect("it has taken its turn").get_mut()
    }

    #[inline]
    pub(crate) fn operand(&mut self) -> Result<Operand<'_>> {
        let range = self.range;
        match self.writes {
            true => self.memory_mut().target(range).map(Operand::Written),
            false => self.memory().source(range).map(Operand::Read),
        }
    }
}

/// The number of elements or pixels in a range.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_range_count(
    range: clinch_range,
    count: Option<&mut MaybeUninit<usize>>,
) -> clinch_status {
    call(|| {
        let (count, memory) = (result("count", count)?, range.for_reading()?);
        *count = memory.bytes_of(range)?.len() / memory.element_size;
        Ok(())
    })
}
