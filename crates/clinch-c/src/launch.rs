//! Grids, arguments, and launching a kernel.

use crate::{
    foreign::{array, optional_result},
    future::Future,
    handles::{clinch_future, clinch_kernel, clinch_sampler},
    kernel::Declared,
    memory::{Claim, Operand, Source, Storage, Target, clinch_range},
    registry::{self, Kind},
    status::{CLINCH_ERROR_SIGNATURE, Failure, Result, call, clinch_status},
};
use clinch::{
    Grid, Pending, Sampler,
    dynamic::{Args, Role},
};
use smallvec::SmallVec;
use std::{array::from_fn, ffi::c_void, mem::MaybeUninit, ptr, sync::Arc};

/// The work items of a launch. The global size is never rounded up, so a local size must divide it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct clinch_grid {
    /// From 1 to 3. Only so many entries of each array count.
    pub dimensions: usize,
    /// The number of work items along each dimension.
    pub global: [usize; 3],
    /// The size of a work group. With zeros, any size will do.
    pub local: [usize; 3],
    /// The first work item's id.
    pub offset: [usize; 3],
}

impl clinch_grid {
    fn new(dimensions: usize, global: [usize; 3]) -> Self {
        Self { dimensions, global, local: [0; 3], offset: [0; 3] }
    }

    pub(crate) fn of(grid: &Grid) -> Self {
        let local = grid.local().unwrap_or_default();
        Self { local, offset: grid.offset(), ..Self::new(grid.dimensions(), grid.global()) }
    }

    fn in_dimensions<const D: usize>(&self) -> Grid {
        let first = |sides: [usize; 3]| -> [usize; D] { from_fn(|axis| sides[axis]) };
        let grid = Grid::new(first(self.global)).with_offset(first(self.offset));
        if first(self.local) == [0; D] { grid } else { grid.with_local(first(self.local)) }
    }

    fn checked(&self) -> Result<Grid> {
        match self.dimensions {
            1 => Ok(self.in_dimensions::<1>()),
            2 => Ok(self.in_dimensions::<2>()),
            3 => Ok(self.in_dimensions::<3>()),
            other => {
                Err(Failure::invalid(format!("a grid cannot have {other} dimensions; give it 1, 2 or 3")))
            }
        }
    }
}

/// A grid of `x` work items.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_grid_1d(x: usize) -> clinch_grid {
    clinch_grid::new(1, [x, 1, 1])
}

/// A grid of `x` by `y` work items.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_grid_2d(x: usize, y: usize) -> clinch_grid {
    clinch_grid::new(2, [x, y, 1])
}

/// A grid of `x` by `y` by `z` work items.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_grid_3d(x: usize, y: usize, z: usize) -> clinch_grid {
    clinch_grid::new(3, [x, y, z])
}

/// The kind of a `clinch_arg`: a range of a buffer, or all of a mirror or an image.
pub const CLINCH_ARG_MEMORY: u32 = 1;
/// A value.
pub const CLINCH_ARG_VALUE: u32 = 2;
/// Local memory.
pub const CLINCH_ARG_LOCAL: u32 = 3;
/// A sampler.
pub const CLINCH_ARG_SAMPLER: u32 = 4;
/// A null pointer.
pub const CLINCH_ARG_NULL: u32 = 5;

/// One argument of a launch, from one of the `clinch_arg_` functions.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct clinch_arg {
    /// One of the `CLINCH_ARG_` constants.
    pub kind: u32,
    /// The memory. For a sampler, only its `id` counts.
    pub range: clinch_range,
    /// The value, which is copied by the launch.
    pub value: *const c_void,
    /// The bytes of the value, or the number of elements of local memory.
    pub size: usize,
}

impl clinch_arg {
    fn of(kind: u32) -> Self {
        Self { kind, range: clinch_range::default(), value: ptr::null(), size: 0 }
    }
}

/// Passes memory. Whether it is read or written follows from the parameter's role. A buffer's or a mirror's elements
/// must have the size of the parameter's, unless either are single bytes.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_arg_memory(range: clinch_range) -> clinch_arg {
    clinch_arg { range, ..clinch_arg::of(CLINCH_ARG_MEMORY) }
}

/// Passes the scalar, vector or struct in `size` bytes at `value`.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_arg_value(value: *const c_void, size: usize) -> clinch_arg {
    clinch_arg { value, size, ..clinch_arg::of(CLINCH_ARG_VALUE) }
}

/// Passes local memory for `count` of the parameter's elements.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_arg_local(count: usize) -> clinch_arg {
    clinch_arg { size: count, ..clinch_arg::of(CLINCH_ARG_LOCAL) }
}

/// Passes a sampler.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_arg_sampler(sampler: clinch_sampler) -> clinch_arg {
    clinch_arg { range: clinch_range::all(sampler.id), ..clinch_arg::of(CLINCH_ARG_SAMPLER) }
}

/// Passes a null pointer, for a parameter that is optional.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_arg_null() -> clinch_arg {
    clinch_arg::of(CLINCH_ARG_NULL)
}

/// An argument whose pointers and handles, but for those of memory, have been looked at.
enum Argument<'a> {
    /// The next of the claims.
    Memory,
    /// The range of the argument at this index, which the kernel writes.
    SameAs(usize),
    Value(&'a [u8]),
    Local(usize),
    Sampler(Arc<Sampler>),
    Null,
}

fn is_written(role: Option<&Role>) -> bool {
    use Role::*;
    matches!(
        role,
        Some(Out(_) | InOut(_) | OutImage(_) | InOutImage(_) | OutImageArray(_) | InOutImageArray(_))
    )
}

/// The library would call any buffer, and a null pointer too, a buffer of bytes.
#[inline]
fn ensure_takes_pointer(declared: &Declared, index: usize, kind: u32, range: clinch_range) -> Result<()> {
    let given = match kind {
        CLINCH_ARG_NULL => "a null pointer",
        CLINCH_ARG_MEMORY if Kind::Buffer.is_of(range.id) => "a buffer",
        CLINCH_ARG_MEMORY if Kind::Mirror.is_of(range.id) => "a mirror",
        _ => return Ok(()),
    };
    match declared.roles.get(index) {
        None | Some(Role::In(_) | Role::AssumeIn(_) | Role::Out(_) | Role::InOut(_)) => Ok(()),
        Some(wanted) => Err(mismatch(declared, index, format!("{wanted}, and was given {given}"))),
    }
}

#[cold]
fn mismatch(declared: &Declared, index: usize, takes: String) -> Failure {
    let name = declared.kernel.name();
    let problem = format!("kernel `{name}`, argument {index}: the kernel takes {takes}; pass what it takes");
    Failure::new(CLINCH_ERROR_SIGNATURE, problem)
}

/// The library sees only bytes, which fit any pointer.
fn ensure_element_size(declared: &Declared, index: usize, claim: &Claim) -> Result<()> {
    let Some(Role::In(wanted) | Role::AssumeIn(wanted) | Role::Out(wanted) | Role::InOut(wanted)) =
        declared.roles.get(index)
    else {
        return Ok(());
    };
    let given = claim.memory().element_size;
    if given == wanted.size()
        || given == 1
        || wanted.size() == 1
        || matches!(claim.memory().storage, Storage::Image(_))
    {
        return Ok(());
    }
    Err(mismatch(declared, index, format!("{wanted}, and was given elements of {given} bytes")))
}

fn pass<'a>(operand: &'a mut Operand<'_>, args: &mut Args<'a>) {
    match operand {
        Operand::Read(Source::Buffer(view)) => _ = args.buffer(view),
        Operand::Read(Source::Mirror(mirror)) => _ = args.buffer(*mirror),
        Operand::Read(Source::Image(image)) => image.pass(args),
        Operand::Written(Target::Buffer(view)) => _ = args.buffer_mut(view),
        Operand::Written(Target::Mirror(mirror)) => _ = args.buffer_mut(*mirror),
        Operand::Written(Target::Image(image)) => image.pass_mut(args),
    }
}

/// # Safety
/// Each value must be null, or have as many bytes as its argument says.
unsafe fn launch(declared: &Declared, grid: Grid, given: &[clinch_arg]) -> Result<Pending<()>> {
    let (mut arguments, mut claims) = (SmallVec::<[Argument<'_>; 8]>::new(), SmallVec::<[Claim; 4]>::new());
    let writes =
        |index: usize| given[index].kind == CLINCH_ARG_MEMORY && is_written(declared.roles.get(index));
    for (index, &clinch_arg { kind, range, value, size }) in given.iter().enumerate() {
        ensure_takes_pointer(declared, index, kind, range)?;
        arguments.push(match kind {
            CLINCH_ARG_MEMORY => {
                match (0..given.len()).find(|other| given[*other].range == range && writes(*other)) {
                    Some(writer) if writer != index => Argument::SameAs(writer),
                    _ => {
                        claims.push(Claim::new(range, writes(index)));
                        Argument::Memory
                    }
                }
            }
            // SAFETY: this function asks that of each value.
            CLINCH_ARG_VALUE => Argument::Value(unsafe { array("value", value.cast(), size) }?),
            CLINCH_ARG_LOCAL => Argument::Local(size),
            CLINCH_ARG_SAMPLER => Argument::Sampler(registry::get(range.id, &[Kind::Sampler])?),
            CLINCH_ARG_NULL => Argument::Null,
            _ => return Err(Failure::unknown("CLINCH_ARG_", kind)),
        });
    }
    Claim::take_turns(&mut claims)?;
    let mut operands = SmallVec::<[Operand<'_>; 4]>::new();
    let indices = (0..given.len()).filter(|index| matches!(arguments[*index], Argument::Memory));
    for (claim, index) in claims.iter_mut().zip(indices) {
        ensure_element_size(declared, index, claim)?;
        operands.push(claim.operand()?);
    }

    let (mut unpassed, mut args) = (operands.iter_mut(), Args::new());
    for argument in &arguments {
        match argument {
            Argument::Memory => pass(unpassed.next().expect("each has a claim"), &mut args),
            Argument::SameAs(writer) => _ = args.same_as(*writer),
            Argument::Value(bytes) => _ = args.scalar_bytes(bytes),
            Argument::Local(count) => _ = args.local(*count),
            Argument::Sampler(sampler) => _ = args.sampler(sampler),
            Argument::Null => _ = args.null(),
        }
    }
    Ok(declared.kernel.launch(grid, &mut args)?)
}

/// Runs a kernel with `count` arguments, after the earlier commands that conflict with them. It returns at once, and the
/// kernel and the arguments may then be released.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_launch(
    kernel: clinch_kernel,
    grid: clinch_grid,
    arguments: *const clinch_arg,
    count: usize,
    future: Option<&mut MaybeUninit<clinch_future>>,
) -> clinch_status {
    call(|| {
        let (future, declared) = (optional_result(future), kernel.get()?);
        // SAFETY: `arguments` is null or has that many, and each value is null or has its size.
        let launched = unsafe { launch(&declared, grid.checked()?, array("arguments", arguments, count)?) }?;
        Future::of(launched).hand_out(future);
        Ok(())
    })
}
