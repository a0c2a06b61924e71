//! Kernels with signatures.

mod admission;
mod argument;
mod checked;
mod copies;
mod declaration;
mod element_type;
mod grid;
mod launch;
mod named;
mod rules;
mod signature;
mod value;

pub(crate) use argument::Key;
pub use argument::{Argument, Arguments, Position, SameAs};
pub(crate) use checked::Checker;
pub(crate) use declaration::{Declaration, natural_role};
pub use element_type::ElementType;
pub use grid::Grid;
pub use signature::{
    AssumeIn, In, InImage, InOut, InOutImage, Local, Out, OutImage, Parameter, Signature, sealed,
};
pub use value::Value;

use crate::{Attempt, Context, Error, Lane, Pending, Program, Result, dynamic::Role};
use bytemuck::TransparentWrapper;
use std::{marker::PhantomData, ops::Deref, sync::Arc};

/// Marks a [`Kernel`] whose extents are checked at each launch, which is therefore safe.
#[derive(Debug)]
pub enum Checked {}

/// Marks a [`Kernel`] that indexes by its data, so that each launch is `unsafe`.
#[derive(Debug)]
pub enum Unchecked {}

/// A kernel with the signature `S`, from [`Program::kernel`]. Any number of threads can launch it at once.
pub struct Kernel<S, Extents = Checked> {
    declaration: Arc<Declaration>,
    lane: Option<Lane>,
    signature: PhantomData<fn() -> (S, Extents)>,
}

crate::debug!([S, E] Kernel<S, E>, |kernel| name: kernel.name());

impl<S, E> Clone for Kernel<S, E> {
    fn clone(&self) -> Self {
        Self { declaration: self.declaration.clone(), lane: self.lane.clone(), signature: PhantomData }
    }
}

impl Program {
    /// Declares a kernel with the signature `S`: a tuple of [`Parameter`]s, or a struct from
    /// [`signature!`](crate::signature). The signature is compared with the driver's information about the kernel, and
    /// each launch with the extents.
    ///
    /// # Safety
    /// Device code can write anywhere, so this is the one place where you vouch for it. In every launch that the
    /// declaration admits, whatever the scalars and buffers hold, the kernel must:
    ///
    /// - touch no memory outside its arguments' extents, and have no data race or other undefined behaviour;
    /// - not write to an [`In`] or an [`AssumeIn`];
    /// - write every byte of an [`Out`]'s extent, and read none before writing it.
    ///
    /// Atomic operations are no data race. One race is allowed: any number of work items may store the same value in
    /// one scalar of up to four bytes, such as a flag, if no other work item of that launch reads it.
    ///
    /// A launch is admitted if each argument has at least its extent: by default one element for each work item,
    /// offset included, or else what [`Kernel::extents`] says. Most kernels are also right for one kind of grid only,
    /// which [`Kernel::dimensions`] and [`Kernel::require`] state. Without those, you vouch for the grids too.
    /// Beyond the extent of an argument that is no `Out`, the kernel may use what a condition on its length ensures.
    ///
    /// [Checked mode](crate::ContextBuilder::checked) tests each launch against this promise.
    pub unsafe fn kernel<S: Signature>(&self, name: &str) -> Result<Kernel<S>> {
        Kernel::declare(self, name, S::roles())
    }

    /// Declares a kernel that indexes by its data, such as a sparse gather. Its arguments have no extents by
    /// default, so it is each launch that is `unsafe`. Give [extents](Kernel::extents) to those that can have one, and
    /// they are checked as for any kernel. An [`Out`] without one is treated as an [`InOut`].
    ///
    /// ```
    /// # use clinch::{Context, In, Out};
    /// # let gpu = Context::new()?;
    /// let program = gpu.build(
    ///     "kernel void gather(global const uint *index, global const int *from, global int *to) {
    ///          to[get_global_id(0)] = from[index[get_global_id(0)]];
    ///      }",
    /// )?;
    /// let gather = program.unchecked_kernel::<(In<u32>, In<i32>, Out<i32>)>("gather")?;
    /// // SAFETY: a work item reads its own index, and writes its own element of `to`.
    /// let gather = unsafe { gather.dimensions(1).extents(["index", "to"], |grid, _| grid.items())? };
    /// let (index, from) = (gpu.upload(vec![1_u32, 1, 0])?, gpu.upload(vec![10, 20])?);
    /// let mut to = gpu.buffer(3)?;
    /// // SAFETY: every index is within `from`.
    /// unsafe { gather.launch(3, (&index, &from, &mut to))? };
    /// assert_eq!(to.to_vec()?, [20, 20, 10]);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn unchecked_kernel<S: Signature>(&self, name: &str) -> Result<Kernel<S, Unchecked>> {
        Kernel::declare(self, name, S::roles())
    }
}

impl<S: Signature, E> Kernel<S, E> {
    /// Without `roles`, they are what the driver's information allows.
    pub(crate) fn declare(program: &Program, name: &str, roles: Option<Vec<Role>>) -> Result<Self> {
        let roles = roles.map_or_else(|| program.roles(name), Ok)?;
        Ok(Self {
            declaration: Arc::new(Declaration::new(program, name, roles, S::FIELDS)?),
            lane: None,
            signature: PhantomData,
        })
    }
}

impl<S, E> Kernel<S, E> {
    /// The kernel's name.
    pub fn name(&self) -> &str {
        self.declaration.instances.name()
    }

    /// The context that it belongs to.
    pub fn context(&self) -> &Context {
        self.declaration.program.context()
    }

    /// The most work items that one of its groups can have on this device.
    pub fn max_group_size(&self) -> usize {
        self.declaration.limits.largest_group
    }

    /// The number that the size of its groups should be a multiple of, for speed on this device.
    pub fn preferred_group_multiple(&self) -> usize {
        self.declaration.limits.preferred_multiple
    }

    /// The local memory that one of its groups uses, in bytes, beside that of its [`Local`] arguments.
    pub fn local_memory(&self) -> u64 {
        self.declaration.limits.local_memory
    }

    pub(crate) fn program(&self) -> &Program {
        &self.declaration.program
    }

    /// The same kernel, launched on another lane.
    pub fn on(&self, lane: &Lane) -> Result<Self> {
        if lane.context() != self.context() {
            return Err(Error::WrongContext { what: format!("the lane for kernel `{}`", self.name()) });
        }
        Ok(Self { lane: Some(lane.clone()), ..self.clone() })
    }

    fn submit(
        &self,
        mut grid: Grid,
        arguments: &impl Arguments<S>,
        default_extents: bool,
    ) -> Result<Pending<()>> {
        arguments.check(&self.declaration)?;
        let lane = self.lane.as_ref().map_or(&self.context().core.compute, Lane::inner);
        self.declaration.launch(lane, &mut grid, arguments.values().as_ref(), default_extents)
    }
}

impl<S: Signature> Kernel<S> {
    /// Runs the kernel on `grid`, after the earlier commands that conflict with its arguments. It returns at once,
    /// and the future may simply be dropped.
    pub fn launch(&self, grid: impl Into<Grid>, arguments: impl Arguments<S>) -> Result<Pending<()>> {
        self.submit(grid.into(), &arguments, true)
    }

    /// Like [`launch`](Self::launch), but does nothing instead of waiting for room.
    pub fn try_launch(
        &self,
        grid: impl Into<Grid>,
        arguments: impl Arguments<S>,
    ) -> Result<Attempt<Pending<()>>> {
        self.context().attempt(0, (), |()| self.launch(grid, arguments))
    }

    /// Awaits [room](Context::ready), and then does what [`launch`](Self::launch) does.
    pub async fn launch_when_ready(
        &self,
        grid: impl Into<Grid>,
        arguments: impl Arguments<S>,
    ) -> Result<Pending<()>> {
        self.context().when_ready(0, || self.launch(grid, arguments)).await
    }
}

impl<S: Signature> Kernel<S, Unchecked> {
    /// Runs the kernel on `grid`. Only the extents that were given to the declaration are checked.
    ///
    /// # Safety
    /// With this grid, these scalars and what the buffers hold at this point in program order, the kernel must do what
    /// [`Program::kernel`] asks. The extent of an argument that was given none is all of it.
    pub unsafe fn launch(&self, grid: impl Into<Grid>, arguments: impl Arguments<S>) -> Result<Pending<()>> {
        self.submit(grid.into(), &arguments, false)
    }

    /// Awaits [room](Context::ready), and then does what `launch` does.
    ///
    /// # Safety
    /// As for `launch`.
    pub async unsafe fn launch_when_ready(
        &self,
        grid: impl Into<Grid>,
        arguments: impl Arguments<S>,
    ) -> Result<Pending<()>> {
        self.context().when_ready(0, || self.submit(grid.into(), &arguments, false)).await
    }
}

/// Gives an [`Unchecked`] kernel, which dereferences to it, its `try_launch`.
// As a second method of that name on `Kernel`, it would make the path `Kernel::try_launch` ambiguous.
#[derive(TransparentWrapper)]
#[repr(transparent)]
pub struct UncheckedLauncher<S>(Kernel<S, Unchecked>);

crate::debug!([S] UncheckedLauncher<S>, |launcher| name: launcher.0.name());

impl<S> Deref for Kernel<S, Unchecked> {
    type Target = UncheckedLauncher<S>;

    fn deref(&self) -> &Self::Target {
        UncheckedLauncher::wrap_ref(self)
    }
}

impl<S: Signature> UncheckedLauncher<S> {
    /// Like the kernel's `launch`, but does nothing instead of waiting for room.
    ///
    /// # Safety
    /// As for `launch`.
    pub unsafe fn try_launch(
        &self,
        grid: impl Into<Grid>,
        arguments: impl Arguments<S>,
    ) -> Result<Attempt<Pending<()>>> {
        self.0.context().attempt(0, (), |()| self.0.submit(grid.into(), &arguments, false))
    }
}
