//! Kernels with signatures.

mod copies;
mod declaration;
mod element_type;
mod grid;
mod launch;
mod signature;
mod value;

pub(crate) use declaration::{Declaration, natural_role};
pub use element_type::ElementType;
pub use grid::Grid;
pub(crate) use signature::sealed;
pub use signature::{Argument, Arguments, In, InImage, InOut, Local, Out, OutImage, Parameter, Signature};
pub(crate) use value::Value;

use crate::{Attempt, Context, Error, Lane, Pending, Program, Result, dynamic::Role};
use std::{marker::PhantomData, sync::Arc};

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
    /// Declares a kernel with the signature `S`, a tuple of [`Parameter`]s. The signature is compared with the
    /// driver's information about the kernel, and each launch with the extents.
    ///
    /// # Safety
    /// Device code can write anywhere, so this is the one place where you vouch for it. In every launch that the
    /// declaration admits, whatever the scalars and buffers hold, the kernel must:
    ///
    /// - touch no memory outside its arguments, and have no data race or other undefined behaviour;
    /// - not write to an [`In`];
    /// - write every element of an [`Out`]'s extent and no other, and read none before writing it.
    ///
    /// A launch is admitted if each argument has at least its extent: by default one element for each work item,
    /// offset included, or else what [`Kernel::extent`] says. Most kernels are also right for one kind of grid only,
    /// which [`Kernel::dimensions`] and [`Kernel::require`] state. Without those, you vouch for the grids too.
    pub unsafe fn kernel<S: Signature>(&self, name: &str) -> Result<Kernel<S>> {
        Kernel::declare(self, name, S::roles())
    }

    /// Declares a kernel that indexes by its data, such as a sparse gather. It has no extents, so it is each launch
    /// that is `unsafe`. An [`Out`] is treated as an [`InOut`].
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
    /// let (index, from) = (gpu.upload(vec![1_u32, 1, 0])?, gpu.upload(vec![10, 20])?);
    /// let mut to = gpu.buffer(3)?;
    /// // SAFETY: `index` and `to` have three elements, and every index is within `from`.
    /// unsafe { gather.launch(3, (&index, &from, &mut to))? };
    /// assert_eq!(to.to_vec()?, [20, 20, 10]);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn unchecked_kernel<S: Signature>(&self, name: &str) -> Result<Kernel<S, Unchecked>> {
        Kernel::declare(self, name, S::roles())
    }
}

impl<S, E> Kernel<S, E> {
    /// Without `roles`, they are what the driver's information allows.
    pub(crate) fn declare(program: &Program, name: &str, roles: Option<Vec<Role>>) -> Result<Self> {
        let roles = roles.map_or_else(|| program.roles(name), Ok)?;
        Ok(Self {
            declaration: Arc::new(Declaration::new(program, name, roles)?),
            lane: None,
            signature: PhantomData,
        })
    }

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

    /// The same kernel, launched on another lane.
    pub fn on(&self, lane: &Lane) -> Result<Self> {
        if lane.context() != self.context() {
            return Err(Error::WrongContext { what: format!("the lane for kernel `{}`", self.name()) });
        }
        Ok(Self { lane: Some(lane.clone()), ..self.clone() })
    }

    fn submit(&self, grid: Grid, arguments: &impl Arguments<S>, check_extents: bool) -> Result<Pending<()>> {
        arguments.check(&self.declaration)?;
        let lane = self.lane.as_ref().map_or(&self.context().core.compute, Lane::inner);
        self.declaration.launch(lane, grid, arguments.values().as_ref(), check_extents)
    }
}

impl<S: Signature> Kernel<S> {
    /// Replaces the extent of the argument at `index` by a rule. The rule gets the grid and a
    /// [summary](Parameter::Summary) of each argument, and gives the number of elements needed. `None`, as from
    /// `checked_mul`, refuses the launch.
    ///
    /// ```
    /// use clinch::{Context, Grid, In, Local, Out};
    ///
    /// let gpu = Context::new()?;
    /// let program = gpu.build(
    ///     "kernel void sums(global const int *x, global int *sums, local int *shared) {
    ///          shared[get_local_id(0)] = x[get_global_id(0)];
    ///          barrier(CLK_LOCAL_MEM_FENCE);
    ///          if (get_local_id(0) != 0) return;
    ///          int sum = 0;
    ///          for (size_t i = 0; i < get_local_size(0); i++) sum += shared[i];
    ///          sums[get_group_id(0)] = sum;
    ///      }",
    /// )?;
    /// // SAFETY: a work item uses its own elements of `x` and `shared`, and each group writes its sum.
    /// let sums = unsafe {
    ///     let kernel = program.kernel::<(In<i32>, Out<i32>, Local<i32>)>("sums")?;
    ///     kernel.dimensions(1).extent(1, |grid, _| grid.groups())?
    /// };
    /// let mut out = gpu.buffer(2)?;
    /// sums.launch(Grid::new(4).with_local([2]), (&gpu.upload(vec![1, 2, 3, 4])?, &mut out, 2))?;
    /// assert_eq!(out.to_vec()?, [3, 7]);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    ///
    /// # Safety
    /// What you vouched for in [`Program::kernel`] must hold with this extent.
    pub unsafe fn extent<N: Into<Option<usize>>>(
        mut self,
        index: usize,
        rule: impl Fn(&Grid, S::Summary) -> N + Send + Sync + 'static,
    ) -> Result<Self> {
        if let None | Some(Role::Scalar(_) | Role::Sampler) = self.declaration.roles.get(index) {
            let problem = "only a buffer, an image or local memory has an extent; count arguments from 0";
            return Err(self.declaration.mismatch(index, problem.into()));
        }
        let declaration = Arc::make_mut(&mut self.declaration);
        let roles = declaration.roles.clone();
        declaration.rules[index] =
            Some(Arc::new(move |grid, values| rule(grid, S::summary(values, &roles)).into()));
        Ok(self)
    }

    /// Admits only launches in this many dimensions, and with no offset.
    #[must_use]
    pub fn dimensions(self, dimensions: usize) -> Self {
        let fits =
            move |grid: &Grid, _: &[Value<'_>]| grid.dimensions() == dimensions && grid.offset() == [0; 3];
        self.with_condition(format!("a {dimensions}D grid with no offset"), Arc::new(fits))
    }

    /// Admits only launches for which `holds` is true. It gets what a rule for an [`extent`](Self::extent) gets, and
    /// `wanted` is what the error for any other launch says that the kernel needs.
    ///
    /// ```
    /// # use clinch::{Context, Out};
    /// # let gpu = Context::new()?;
    /// let program = gpu.build("kernel void rest(global uint *x, uint n) { x[get_global_id(0)] = 7 % n; }")?;
    /// // SAFETY: a work item writes its own element.
    /// let rest = unsafe { program.kernel::<(Out<u32>, u32)>("rest")? };
    /// let rest = rest.dimensions(1).require("a divisor that is not 0", |_, (_, n)| n != 0);
    /// assert!(rest.launch(4, (&mut gpu.buffer(4)?, 0)).is_err());
    /// # Ok::<(), clinch::Error>(())
    /// ```
    #[must_use]
    pub fn require(
        self,
        wanted: &str,
        holds: impl Fn(&Grid, S::Summary) -> bool + Send + Sync + 'static,
    ) -> Self {
        let roles = self.declaration.roles.clone();
        self.with_condition(
            wanted.into(),
            Arc::new(move |grid, values| holds(grid, S::summary(values, &roles))),
        )
    }

    fn with_condition(mut self, wanted: String, holds: declaration::Condition) -> Self {
        Arc::make_mut(&mut self.declaration).conditions.push((wanted, holds));
        self
    }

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
}

impl<S: Signature> Kernel<S, Unchecked> {
    /// Runs the kernel on `grid`, with no check of extents.
    ///
    /// # Safety
    /// With this grid, these scalars and what the buffers hold at this point in program order, the kernel must touch
    /// no memory outside its arguments, not write to an [`In`], and have no data race or other undefined behaviour.
    pub unsafe fn launch(&self, grid: impl Into<Grid>, arguments: impl Arguments<S>) -> Result<Pending<()>> {
        self.submit(grid.into(), &arguments, false)
    }
}
