//! Comparing Rust's types with OpenCL C's.

use crate::{
    Element,
    driver::{ArgumentInfo, Measured},
};
use std::{any::TypeId, fmt};

/// OpenCL C's scalar types and their sizes, in the order of the list in `ElementType::of`.
const SCALARS: [(&str, usize); 10] = [
    ("char", 1),
    ("uchar", 1),
    ("short", 2),
    ("ushort", 2),
    ("int", 4),
    ("uint", 4),
    ("long", 8),
    ("ulong", 8),
    ("float", 4),
    ("double", 8),
];
const WIDTHS: [usize; 5] = [1, 2, 4, 8, 16];

/// The type of a kernel's scalar, or of what one of its pointers points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ElementType {
    size: usize,
    /// The position in `SCALARS`, for a built-in scalar or vector.
    scalar: Option<u8>,
}

impl ElementType {
    /// The type that `T` stands for: `f32` is `float`, `[u8; 4]` is `uchar4`, and a struct is known by its size.
    #[inline]
    pub fn of<T: Element>() -> Self {
        macro_rules! position {
            ($($scalar:ty),*) => {
                [$([TypeId::of::<$scalar>(), TypeId::of::<[$scalar; 2]>(), TypeId::of::<[$scalar; 4]>(),
                    TypeId::of::<[$scalar; 8]>(), TypeId::of::<[$scalar; 16]>()].contains(&TypeId::of::<T>())),*]
                    .iter().position(|found| *found)
            };
        }
        let scalar = position!(i8, u8, i16, u16, i32, u32, i64, u64, f32, f64).map(|index| index as u8);
        Self { size: size_of::<T>(), scalar }
    }

    /// A built-in type of OpenCL C, such as `uint` or `float4`. A vector of three is the same as one of four, and
    /// `half` is known by its size.
    pub fn named(name: &str) -> Option<Self> {
        let base = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let width = match &name[base.len()..] {
            "" => 1,
            "3" => 4,
            digits => *WIDTHS[1..].iter().find(|width| width.to_string() == digits)?,
        };
        if base == "half" {
            return Some(Self::sized(2 * width));
        }
        let index = SCALARS.iter().position(|(scalar, _)| *scalar == base)?;
        Some(Self { size: SCALARS[index].1 * width, scalar: Some(index as u8) })
    }

    /// A struct of this many bytes.
    pub fn sized(size: usize) -> Self {
        Self { size: size.max(1), scalar: None }
    }

    /// Its size in bytes.
    pub fn size(self) -> usize {
        self.size
    }

    /// The type of a parameter, or of what it points to. `None` for `void`, and where there is no telling.
    pub(crate) fn of_parameter(argument: &ArgumentInfo) -> Option<Self> {
        match argument.measured {
            None | Some(Measured::Void) => Self::named(&argument.type_name),
            Some(Measured::BuiltIn(position)) => Self::named(&Self::built_in().nth(position)?),
            Some(Measured::Sized(size)) => Some(Self::sized(size)),
        }
    }

    /// Two built-in types must be the same. Of any other only the size is known.
    pub(crate) fn fits(self, other: Self) -> bool {
        self.size == other.size && self.scalar.zip(other.scalar).is_none_or(|(a, b)| a == b)
    }

    /// Every built-in type's name.
    pub(crate) fn built_in() -> impl Iterator<Item = String> {
        let suffixes = ["", "2", "3", "4", "8", "16"];
        SCALARS.iter().flat_map(move |(scalar, _)| suffixes.map(|suffix| format!("{scalar}{suffix}")))
    }
}

/// The name in OpenCL C, or the size.
impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scalar.map(|index| SCALARS[index as usize]) {
            Some((name, size)) if size == self.size => write!(f, "{name}"),
            Some((name, size)) => write!(f, "{name}{}", self.size / size),
            None => write!(f, "a type of {} bytes", self.size),
        }
    }
}
