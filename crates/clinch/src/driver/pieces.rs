//! Cutting very large commands into pieces.
//!
//! Drivers keep some sizes in 32 bits. NVIDIA's reports success for a fill of 2 GiB or more, and then leaves wrong
//! bytes or hangs. So no fill, copy or transfer that reaches a driver moves more than [`LARGEST`] bytes. That
//! driver also fails on a smaller fill or image copy that lies far into a buffer, so plain copies take the bytes there.

use super::{Context, Layout, Memory, Operation, Pixels, Shape, Transfer};
use crate::Result;
use std::{ops::Range, sync::Arc};

const LARGEST: usize = 1 << 30;

impl Operation {
    /// Fills `bytes`, which start and end at multiples of the pattern's length.
    pub(crate) fn fill(
        context: &Context,
        memory: &Arc<Memory>,
        bytes: Range<usize>,
        pattern: &[u8],
    ) -> Result<Self> {
        const SEED_BYTES: usize = 1 << 20;
        let memory = memory.clone();
        if !context.quirks.has_narrow_offsets || memory.origin() + bytes.end <= LARGEST {
            return Ok(Self::Fill { memory, bytes, pattern: pattern.into() });
        }
        let seed = Memory::copy_of(context, &pattern.repeat(bytes.len().min(SEED_BYTES) / pattern.len()))?;
        Ok(Self::Repeat { seed_bytes: seed.size(), seed: Arc::new(seed), memory, bytes })
    }

    /// The commands that together do this one, in order. `None` if the driver can take it as it is.
    #[inline]
    pub(super) fn pieces(&self, context: &Context) -> Result<Option<Vec<Self>>> {
        let pieces = self.cut_if_too_large();
        match self {
            Self::BufferToImage { buffer, offset, pixels, .. }
            | Self::ImageToBuffer { buffer, offset, pixels, .. }
                if context.quirks.has_narrow_offsets
                    && buffer.origin() + offset + pixels.bytes() > LARGEST =>
            {
                let via = Arc::new(Memory::buffer(context, pixels.bytes().min(LARGEST), false)?);
                let pieces = pieces.as_deref().unwrap_or(std::slice::from_ref(self));
                Ok(Some(pieces.iter().flat_map(|piece| piece.through(&via)).flatten().collect()))
            }
            _ => Ok(pieces),
        }
    }

    /// A copy between a buffer and an image, as two that go through the start of `via`.
    fn through(&self, via: &Arc<Memory>) -> Option<[Self; 2]> {
        match *self {
            Self::BufferToImage { ref buffer, offset, ref image, pixels } => Some([
                Self::Copy {
                    memory: [buffer.clone(), via.clone()],
                    offsets: [offset, 0],
                    bytes: pixels.bytes(),
                },
                Self::BufferToImage { buffer: via.clone(), offset: 0, image: image.clone(), pixels },
            ]),
            Self::ImageToBuffer { ref image, pixels, ref buffer, offset } => Some([
                Self::ImageToBuffer { image: image.clone(), pixels, buffer: via.clone(), offset: 0 },
                Self::Copy {
                    memory: [via.clone(), buffer.clone()],
                    offsets: [0, offset],
                    bytes: pixels.bytes(),
                },
            ]),
            _ => None,
        }
    }

    #[inline]
    fn cut_if_too_large(&self) -> Option<Vec<Self>> {
        let too_large = match self {
            Self::Repeat { .. } | Self::CopyRows { .. } => true,
            Self::Fill { bytes, .. } => bytes.len() > LARGEST,
            Self::Copy { bytes, .. } => *bytes > LARGEST,
            Self::CopyRect { layouts, size, .. } => is_too_large(*size, layouts),
            Self::Transfer(Transfer { shape: Shape::Rect { device, host, size }, .. }) => {
                is_too_large(*size, &[*device, *host])
            }
            Self::Transfer(transfer) => transfer.bytes() > LARGEST,
            Self::ClearImage { pixels, .. }
            | Self::CopyImage { pixels, .. }
            | Self::BufferToImage { pixels, .. }
            | Self::ImageToBuffer { pixels, .. } => pixels.bytes() > LARGEST,
            Self::Marker(_)
            | Self::Launch(_)
            | Self::Map { .. }
            | Self::Unmap { .. }
            | Self::Commit { .. } => false,
        };
        too_large.then(|| self.cut()).flatten()
    }

    #[cold]
    fn cut(&self) -> Option<Vec<Self>> {
        Some(match self {
            Self::Repeat { seed, seed_bytes, memory, bytes } => repeat(seed, *seed_bytes, memory, bytes),
            Self::Fill { memory, bytes, pattern } => {
                let fill = |bytes| Self::Fill { memory: memory.clone(), bytes, pattern: pattern.clone() };
                runs(bytes.clone(), LARGEST).map(fill).collect()
            }
            Self::Copy { memory, offsets, bytes } => copies(memory, *offsets, *bytes).collect(),
            Self::CopyRect { memory, layouts, size } => {
                let copy = |(corner, size): Piece| match (layouts.map(|layout| layout.from(corner)), size) {
                    (layouts, [bytes, 1, 1]) => {
                        Self::Copy { memory: memory.clone(), offsets: layouts.map(Layout::offset), bytes }
                    }
                    (layouts, size) => Self::CopyRect { memory: memory.clone(), layouts, size },
                };
                cut_rect(*size, layouts).map(copy).collect()
            }
            Self::Transfer(transfer) => transfer.cut().into_iter().map(Self::Transfer).collect(),
            Self::ClearImage { image, pixels } => {
                pixels.cut().map(|(pixels, _)| Self::ClearImage { image: image.clone(), pixels }).collect()
            }
            Self::CopyRows { images, pixels } => {
                let row = |y| Pixels { origin: [0, y, 0], size: [pixels.size[0], 1, 1], ..*pixels };
                (0..pixels.size[1])
                    .map(|y| Self::CopyImage { images: images.clone(), pixels: row(y) })
                    .collect()
            }
            Self::CopyImage { images, pixels } => {
                pixels.cut().map(|(pixels, _)| Self::CopyImage { images: images.clone(), pixels }).collect()
            }
            Self::BufferToImage { buffer, offset, image, pixels } => {
                let copy = |(pixels, before)| {
                    let (buffer, image) = (buffer.clone(), image.clone());
                    Self::BufferToImage { buffer, offset: offset + before, image, pixels }
                };
                pixels.cut().map(copy).collect()
            }
            Self::ImageToBuffer { image, pixels, buffer, offset } => {
                let copy = |(pixels, before)| {
                    let (buffer, image) = (buffer.clone(), image.clone());
                    Self::ImageToBuffer { image, pixels, buffer, offset: offset + before }
                };
                pixels.cut().map(copy).collect()
            }
            Self::Marker(_)
            | Self::Launch(_)
            | Self::Map { .. }
            | Self::Unmap { .. }
            | Self::Commit { .. } => {
                return None;
            }
        })
    }
}

impl Transfer {
    fn cut(&self) -> Vec<Self> {
        let piece = |shape, host| Self { shape, host: self.host.part(host), ..self.clone() };
        match self.shape {
            Shape::Linear(offset) => runs(0..self.host.len(), LARGEST)
                .map(|run| piece(Shape::Linear(offset + run.start), run))
                .collect(),
            Shape::Rect { device, host, size } => cut_rect(size, &[device, host])
                .map(|(corner, size)| match (device.from(corner), host.from(corner).offset(), size) {
                    (device, start, [bytes, 1, 1]) => {
                        piece(Shape::Linear(device.offset()), start..start + bytes)
                    }
                    (device, start, size) => {
                        let host = Layout { origin: [0; 3], ..host };
                        piece(Shape::Rect { device, host, size }, start..self.host.len())
                    }
                })
                .collect(),
            Shape::Image(pixels) => pixels
                .cut()
                .map(|(pixels, before)| piece(Shape::Image(pixels), before..before + pixels.bytes()))
                .collect(),
        }
    }
}

impl Pixels {
    /// Each piece, with the number of bytes that come before it when the pixels lie row after row.
    fn cut(self) -> impl Iterator<Item = (Self, usize)> {
        let [width, height, _] = self.size;
        cut_box(self.size, LARGEST / self.bytes_each).map(move |(corner, size)| {
            let origin = std::array::from_fn(|axis| self.origin[axis] + corner[axis]);
            let before = corner[0] + width * (corner[1] + height * corner[2]);
            (Self { origin, size, ..self }, before * self.bytes_each)
        })
    }
}

/// Where a piece starts in its box, and its size.
type Piece = ([usize; 3], [usize; 3]);

fn runs(whole: Range<usize>, longest: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    whole.clone().step_by(longest).map(move |start| start..whole.end.min(start.saturating_add(longest)))
}

fn copies(memory: &[Arc<Memory>; 2], offsets: [usize; 2], bytes: usize) -> impl Iterator<Item = Operation> {
    runs(0..bytes, LARGEST).map(move |run| Operation::Copy {
        memory: memory.clone(),
        offsets: offsets.map(|offset| offset + run.start),
        bytes: run.len(),
    })
}

/// Copies the seed in, and then doubles what is there until the range is full.
fn repeat(
    seed: &Arc<Memory>,
    seed_bytes: usize,
    memory: &Arc<Memory>,
    bytes: &Range<usize>,
) -> Vec<Operation> {
    let mut pieces: Vec<_> = copies(&[seed.clone(), memory.clone()], [0, bytes.start], seed_bytes).collect();
    let (within, mut filled) = ([memory.clone(), memory.clone()], seed_bytes);
    while filled < bytes.len() {
        let more = filled.min(bytes.len() - filled);
        pieces.extend(copies(&within, [bytes.start, bytes.start + filled], more));
        filled += more;
    }
    pieces
}

fn has_long_rows(layouts: &[Layout; 2]) -> bool {
    layouts.iter().any(|layout| layout.row_pitch > LARGEST)
}

fn is_too_large(size: [usize; 3], layouts: &[Layout; 2]) -> bool {
    size.iter().product::<usize>() > LARGEST || has_long_rows(layouts)
}

/// A row pitch is one of the sizes that drivers keep in 32 bits, so long rows go one by one.
fn cut_rect(size: [usize; 3], layouts: &[Layout; 2]) -> impl Iterator<Item = Piece> + use<> {
    cut_box(size, if has_long_rows(layouts) { size[0].min(LARGEST) } else { LARGEST })
}

/// Pieces of at most `largest` elements. Each is whole slices, whole rows of one slice, or a part of one row.
fn cut_box([width, height, depth]: [usize; 3], largest: usize) -> impl Iterator<Item = Piece> {
    let along = move |side: usize, elements_each: usize| runs(0..side, (largest / elements_each).max(1));
    along(depth, width * height).flat_map(move |z| {
        along(height, width).flat_map(move |y| {
            let z = z.clone();
            along(width, 1).map(move |x| ([x.start, y.start, z.start], [x.len(), y.len(), z.len()]))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_cover_a_box_once_in_row_order_and_keep_to_the_limit() {
        for size @ [width, height, depth] in [[7, 1, 1], [7, 5, 1], [1, 5, 3], [7, 5, 3]] {
            for largest in 1..120 {
                let mut covered = Vec::new();
                for ([left, top, front], [columns, rows, slices]) in cut_box(size, largest) {
                    assert!((1..=largest).contains(&(columns * rows * slices)));
                    for z in front..front + slices {
                        for y in top..top + rows {
                            covered.extend((left..left + columns).map(|x| x + width * (y + height * z)));
                        }
                    }
                }
                assert!(covered.into_iter().eq(0..width * height * depth), "{size:?} in pieces of {largest}");
            }
        }
    }
}
