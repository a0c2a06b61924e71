//! Sets of bytes: the rows of a rectangle, and unions of ranges.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Consecutive bytes, as addresses or as offsets into an object.
pub type Span = Range<usize>;

/// The bytes that two spans share, if any.
#[inline]
pub fn intersect(a: &Span, b: &Span) -> Option<Span> {
    let shared = a.start.max(b.start)..a.end.min(b.end);
    (!shared.is_empty()).then_some(shared)
}

/// Rows of equal width in up to three dimensions. The gaps between the rows are no part of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Region {
    start: usize,
    width: usize,
    rows: usize,
    row_pitch: usize,
    slices: usize,
    slice_pitch: usize,
}

impl Region {
    /// Rows past this many are not compared, so that a nonsensical size cannot stall the checker.
    const MOST_ROWS: usize = 1 << 20;

    /// No bytes.
    pub const EMPTY: Region = Region { start: 0, width: 0, rows: 0, row_pitch: 0, slices: 0, slice_pitch: 0 };

    /// `length` consecutive bytes.
    #[inline]
    pub fn linear(start: usize, length: usize) -> Region {
        if length == 0 || start.checked_add(length).is_none() {
            return Region::default();
        }
        Region { start, width: length, rows: 1, row_pitch: length, slices: 1, slice_pitch: length }
    }

    /// The box of `size` at `origin`, counted in bytes, rows and slices from `base`. A pitch of 0 means no gap.
    /// The region is empty if it does not fit the address space.
    pub fn rectangle(base: usize, origin: [usize; 3], size: [usize; 3], pitches: [usize; 2]) -> Region {
        let [width, rows, slices] = size;
        let build = || {
            let row_pitch = pitches[0].max(width);
            let slice_pitch = pitches[1].max(rows.checked_mul(row_pitch)?);
            let start = base
                .checked_add(origin[0])?
                .checked_add(origin[1].checked_mul(row_pitch)?)?
                .checked_add(origin[2].checked_mul(slice_pitch)?)?;
            start.checked_add(slices.checked_mul(slice_pitch)?)?;
            let (mut width, mut rows, mut row_pitch, mut slices) = (width, rows, row_pitch, slices);
            if width == row_pitch {
                (width, rows, row_pitch, slices) = (width * rows, slices, slice_pitch, 1);
            }
            Some(match (width, rows, slices) {
                (0, ..) | (_, 0, _) | (.., 0) => Region::default(),
                (_, _, 1) if width == row_pitch || rows == 1 => Region::linear(start, width * rows),
                (_, _, 1) => Region { start, width, rows, row_pitch, slices, slice_pitch: rows * row_pitch },
                _ => Region { start, width, rows, row_pitch, slices, slice_pitch },
            })
        };
        build().unwrap_or_default()
    }

    /// The same shape, `by` bytes further on.
    pub fn shifted(self, by: usize) -> Region {
        match self.span().end.checked_add(by) {
            Some(_) => Region { start: self.start + by, ..self },
            None => Region::default(),
        }
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.width == 0
    }

    /// How many bytes it has.
    #[inline]
    pub fn len(&self) -> usize {
        self.width * self.row_count()
    }

    /// From its first byte to its last, gaps included.
    #[inline]
    pub fn span(&self) -> Span {
        if self.is_empty() {
            return self.start..self.start;
        }
        let last_row = (self.slices - 1) * self.slice_pitch + (self.rows - 1) * self.row_pitch;
        self.start..self.start + last_row + self.width
    }

    /// Its rows, in rising order.
    pub fn rows(&self) -> impl Iterator<Item = Span> + use<> {
        let region = *self;
        (0..self.row_count().min(Self::MOST_ROWS))
            .map(move |row| region.row(row / region.rows, row % region.rows))
    }

    /// The first consecutive bytes that it has inside `span`.
    pub fn first_in(&self, span: &Span) -> Option<Span> {
        let offset = intersect(&self.span(), span)?.start - self.start;
        let slice = offset / self.slice_pitch;
        let row = (offset % self.slice_pitch / self.row_pitch).min(self.rows - 1);
        let next = if row + 1 < self.rows { (slice, row + 1) } else { (slice + 1, 0) };
        [(slice, row), next]
            .into_iter()
            .filter(|&(slice, _)| slice < self.slices)
            .find_map(|(slice, row)| intersect(&self.row(slice, row), span))
    }

    /// The first consecutive bytes that it shares with `other`.
    pub fn overlap(&self, other: &Region) -> Option<Span> {
        intersect(&self.span(), &other.span())?;
        let (few, many) = if self.row_count() <= other.row_count() { (self, other) } else { (other, self) };
        few.rows().find_map(|row| many.first_in(&row))
    }

    #[inline]
    fn row_count(&self) -> usize {
        self.rows * self.slices
    }

    fn row(&self, slice: usize, row: usize) -> Span {
        let start = self.start + slice * self.slice_pitch + row * self.row_pitch;
        start..start + self.width
    }
}

impl From<Span> for Region {
    #[inline]
    fn from(span: Span) -> Region {
        Region::linear(span.start, span.len())
    }
}

/// A union of spans, kept sorted and apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spans(Vec<Span>);

impl Spans {
    /// Adds bytes.
    pub fn insert(&mut self, span: Span) {
        if span.is_empty() {
            return;
        }
        let first = self.0.partition_point(|known| known.end < span.start);
        let end = self.0.partition_point(|known| known.start <= span.end);
        let joined = self.0[first..end].iter().fold(span, |a, b| a.start.min(b.start)..a.end.max(b.end));
        self.0.splice(first..end, [joined]);
    }

    /// Takes bytes away.
    pub fn remove(&mut self, span: &Span) {
        let first = self.0.partition_point(|known| known.end <= span.start);
        let end = self.0.partition_point(|known| known.start < span.end);
        if first < end && !span.is_empty() {
            let rest = [self.0[first].start..span.start, span.end..self.0[end - 1].end];
            self.0.splice(first..end, rest.into_iter().filter(|part| !part.is_empty()));
        }
    }

    /// Adds bytes that start no earlier than any that it has. This is quicker than [`insert`](Self::insert).
    #[inline]
    pub fn push(&mut self, span: Span) {
        match self.0.last_mut() {
            _ if span.is_empty() => {}
            Some(last) if span.start <= last.end => last.end = last.end.max(span.end),
            _ => self.0.push(span),
        }
    }

    /// The bytes that either has.
    pub fn with(&self, other: &Spans) -> Spans {
        let mut all = [self.as_slice(), other.as_slice()].concat();
        all.sort_by_key(|span| span.start);
        all.into_iter().collect()
    }

    /// Its bytes that `other` does not have.
    pub fn without(&self, other: &Spans) -> Spans {
        let mut rest = Spans::default();
        for span in &self.0 {
            let mut start = span.start;
            for hole in other.within(span) {
                rest.push(start..hole.start);
                start = hole.end;
            }
            rest.push(start..span.end);
        }
        rest
    }

    /// Its parts that lie inside `span`.
    pub fn within(&self, span: &Span) -> impl Iterator<Item = Span> {
        self.0[self.0.partition_point(|known| known.end <= span.start)..]
            .iter()
            .map_while(|known| intersect(known, span))
    }

    /// Its parts that lie inside `span`, moved as they would be if `span` started at `start`.
    pub fn moved(&self, span: &Span, start: usize) -> Spans {
        self.within(span).map(|part| part.start - span.start + start..part.end - span.start + start).collect()
    }

    /// The first consecutive bytes that it shares with `other`.
    pub fn overlap(&self, other: &Spans) -> Option<Span> {
        self.0.iter().find_map(|span| other.within(span).next())
    }

    /// Keeps only its first `count` spans.
    pub fn truncate(&mut self, count: usize) {
        self.0.truncate(count);
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The spans, in rising order.
    pub fn as_slice(&self) -> &[Span] {
        &self.0
    }
}

/// The spans must come in the order of their starts.
impl FromIterator<Span> for Spans {
    fn from_iter<I: IntoIterator<Item = Span>>(sorted: I) -> Spans {
        let mut spans = Spans::default();
        sorted.into_iter().for_each(|span| spans.push(span));
        spans
    }
}

impl From<Span> for Spans {
    #[inline]
    fn from(span: Span) -> Spans {
        let mut spans = Spans::default();
        spans.insert(span);
        spans
    }
}
