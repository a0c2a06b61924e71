//! The work items of a launch.

use crate::{Error, Result, buffer::padded, driver::Quirks};

/// The work items of a launch, in one to three dimensions. A `usize` or an array converts into one.
///
/// The global size is never rounded up, so a local size must divide it.
///
/// ```
/// let grid = clinch::Grid::new([640, 480]).with_local([16, 16]).with_offset([0, 8]);
/// assert_eq!((grid.items(), grid.groups()), (Some(640 * 480), Some(40 * 30)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    dimensions: usize,
    global: [usize; 3],
    local: Option<[usize; 3]>,
    offset: [usize; 3],
    /// Whether the local size and the offset have as many dimensions as the global size.
    consistent: bool,
}

impl From<usize> for Grid {
    fn from(items: usize) -> Self {
        Self::from([items])
    }
}

impl<const D: usize> From<[usize; D]> for Grid {
    fn from(size: [usize; D]) -> Self {
        Self { dimensions: D, global: padded(size, 1), local: None, offset: [0; 3], consistent: true }
    }
}

fn product(sides: [usize; 3]) -> Option<usize> {
    if sides.contains(&0) { Some(0) } else { sides[0].checked_mul(sides[1])?.checked_mul(sides[2]) }
}

impl Grid {
    /// This many work items, in groups of any size.
    pub fn new(size: impl Into<Self>) -> Self {
        size.into()
    }

    /// The same work items in groups of this size.
    #[must_use]
    pub fn with_local<const D: usize>(self, size: [usize; D]) -> Self {
        Self { local: Some(padded(size, 1)), consistent: self.consistent && D == self.dimensions, ..self }
    }

    /// As many work items, with ids that start at `offset`.
    #[must_use]
    pub fn with_offset<const D: usize>(self, offset: [usize; D]) -> Self {
        Self { offset: padded(offset, 0), consistent: self.consistent && D == self.dimensions, ..self }
    }

    /// The number of dimensions.
    pub fn dimensions(&self) -> usize {
        self.dimensions
    }

    /// The global size, with 1 for the dimensions that it does not have.
    pub fn global(&self) -> [usize; 3] {
        self.global
    }

    /// The local size, if the launch or the kernel states one.
    pub fn local(&self) -> Option<[usize; 3]> {
        self.local
    }

    /// The first work item's id.
    pub fn offset(&self) -> [usize; 3] {
        self.offset
    }

    /// The number of work items, or `None` if that overflows.
    pub fn items(&self) -> Option<usize> {
        product(self.global)
    }

    /// The number of work groups, or `None` if no local size is stated.
    pub fn groups(&self) -> Option<usize> {
        self.items()?.checked_div(product(self.local?)?)
    }

    /// One past the largest id in each dimension.
    pub(super) fn ends(&self) -> Option<[usize; 3]> {
        let end = |axis: usize| self.offset[axis].checked_add(self.global[axis]);
        Some([end(0)?, end(1)?, end(2)?])
    }

    /// The default extent: an element for every id up to the largest.
    pub(super) fn span(&self) -> Option<usize> {
        product(self.ends()?)
    }

    pub(super) fn group_items(&self) -> Option<usize> {
        product(self.local?)
    }

    /// Whether an id, or the number of work items, needs more than 31 bits.
    #[inline]
    pub(super) fn is_huge(&self) -> bool {
        self.span().is_none_or(|span| span > i32::MAX as usize)
    }

    /// Refuses a huge grid unless the driver is known to run it right, and states a local size for one that it is.
    #[cold]
    pub(super) fn fitted_if_huge(self, quirks: &Quirks, largest: usize, sides: [usize; 3]) -> Result<Self> {
        let global = &self.global[..self.dimensions];
        let (Some(ends), Some(items), Some(_)) = (self.ends(), self.items(), self.span()) else {
            return Err(Error::invalid(format!(
                "the ids of {:?} work items overflow; launch fewer",
                self.global
            )));
        };
        let is_wide = |number: usize| u32::try_from(number).is_err();
        if ends.into_iter().any(is_wide) && !quirks.has_wide_ids
            || is_wide(items) && quirks.counts_items_in_32_bits
        {
            return Err(Error::invalid(format!(
                "the grid {global:?} reaches 2^32 work items, which this driver is not known to count correctly; \
                 launch on parts of the data"
            )));
        }
        if quirks.has_narrow_offsets && self.offset.iter().any(|offset| i32::try_from(*offset).is_err()) {
            return Err(Error::invalid(format!(
                "the offset {:?} reaches 2^31, which this driver gets wrong; pass a range of the data instead",
                &self.offset[..self.dimensions]
            )));
        }
        // Drivers count groups in 32 bits, and one that chooses their size may choose 1.
        let grid =
            if is_wide(items) && self.local.is_none() { self.in_large_groups(largest, sides) } else { self };
        if grid.groups().is_some_and(is_wide) {
            return Err(Error::invalid(format!(
                "the grid {global:?} has 2^32 work groups or more; use larger groups, or launch on parts of the data"
            )));
        }
        Ok(grid)
    }

    fn in_large_groups(self, largest: usize, sides: [usize; 3]) -> Self {
        let mut room = largest;
        let local = std::array::from_fn(|axis| {
            let fits = |side: &usize| self.global[axis].is_multiple_of(*side);
            let side = (1..=room.min(sides[axis])).rev().find(fits).unwrap_or(1);
            room /= side;
            side
        });
        Self { local: Some(local), ..self }
    }

    /// Checks the grid against what a kernel and its device allow, and fills in a local size that the kernel requires.
    #[inline]
    pub(super) fn fit(
        &mut self,
        required: Option<[usize; 3]>,
        largest: usize,
        sides: [usize; 3],
    ) -> Result<()> {
        if self.local.is_none() && required.is_some() {
            self.local = required;
        }
        if self.consistent && self.local.is_none() { Ok(()) } else { self.check(required, largest, sides) }
    }

    fn check(&self, required: Option<[usize; 3]>, largest: usize, sides: [usize; 3]) -> Result<()> {
        let global = &self.global[..self.dimensions];
        if !self.consistent {
            return Err(Error::invalid(format!(
                "the grid {global:?} has a local size or offset of other dimensions"
            )));
        }
        let Some(local) = self.local else { return Ok(()) };
        let problem = if let Some(required) = required.filter(|required| *required != local) {
            format!("is not the {required:?} that the kernel requires; leave it out")
        } else if (0..3).any(|axis| self.global[axis].checked_rem(local[axis]) != Some(0)) {
            format!("does not divide the global size {global:?}; choose one that does, or pad the data")
        } else if product(local).is_none_or(|items| items > largest)
            || (0..3).any(|axis| local[axis] > sides[axis])
        {
            format!(
                "is too large; this kernel allows {largest} work items in a group, and sides up to {sides:?}"
            )
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("the local size {:?} {problem}", &local[..self.dimensions])))
    }
}
