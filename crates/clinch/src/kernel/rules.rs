//! Saying which launches of a kernel are admitted.

use super::{Grid, Kernel, Position, Signature, Value, declaration::Condition};
use crate::{Result, dynamic::Role};
use std::sync::Arc;

impl<S: Signature, E> Kernel<S, E> {
    /// Replaces the extents of these arguments, given by name or by index, by a rule. The rule gets the grid and a
    /// [summary](crate::Parameter::Summary) of each argument, and gives the number of elements that the kernel uses of
    /// each of them. `None`, as from `checked_mul`, refuses the launch.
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
    ///     kernel.dimensions(1).extents(["sums"], |grid, _| grid.groups())?
    /// };
    /// let mut out = gpu.buffer(2)?;
    /// sums.launch(Grid::new(4).with_local([2]), (&gpu.upload(vec![1, 2, 3, 4])?, &mut out, 2))?;
    /// assert_eq!(out.to_vec()?, [3, 7]);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    ///
    /// # Safety
    /// What you vouched for in [`Program::kernel`](crate::Program::kernel) must hold with these extents.
    pub unsafe fn extents<N: Into<Option<usize>>>(
        mut self,
        arguments: impl IntoIterator<Item = impl Position>,
        rule: impl Fn(&Grid, S::Summary) -> N + Send + Sync + 'static,
    ) -> Result<Self> {
        let declaration = Arc::make_mut(&mut self.declaration);
        let roles = declaration.roles.clone();
        let rule =
            Arc::new(move |grid: &Grid, values: &[Value<'_>]| rule(grid, S::summary(values, &roles)).into());
        for argument in arguments {
            let index = declaration.find(argument.key())?;
            if let Role::Scalar(_) | Role::Sampler = declaration.roles[index] {
                let problem = "only a buffer, an image or local memory has an extent; count arguments from 0";
                return Err(declaration.mismatch(index, problem));
            }
            declaration.parameters[index].rule = Some(rule.clone());
        }
        Ok(self)
    }

    /// [`extents`](Self::extents) for the one argument at `index`.
    ///
    /// # Safety
    /// As for `extents`.
    pub unsafe fn extent<N: Into<Option<usize>>>(
        self,
        index: usize,
        rule: impl Fn(&Grid, S::Summary) -> N + Send + Sync + 'static,
    ) -> Result<Self> {
        // SAFETY: this function asks the same of its caller: that the kernel keeps to the extent.
        unsafe { self.extents([index], rule) }
    }

    /// Admits `None` for this buffer, which the kernel then gets as a null pointer. Rules see its length as 0.
    ///
    /// ```
    /// # use clinch::{Buffer, Context, In, InOut};
    /// # let gpu = Context::new()?;
    /// let program = gpu.build(
    ///     "kernel void bias(global int *x, global const int *by) { x[get_global_id(0)] += by ? *by : 1; }",
    /// )?;
    /// // SAFETY: a work item changes its own element, and reads the first of `by` unless that is null.
    /// let bias = unsafe {
    ///     let kernel = program.kernel::<(InOut<i32>, In<i32>)>("bias")?;
    ///     kernel.dimensions(1).extents(["by"], |_, _| 1)?.optional("by")?
    /// };
    /// let mut x = gpu.buffer(2)?;
    /// bias.launch(2, (&mut x, Some(&gpu.upload(vec![10])?)))?;
    /// bias.launch(2, (&mut x, None::<&Buffer<i32>>))?;
    /// assert_eq!(x.to_vec()?, [11, 11]);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    ///
    /// # Safety
    /// What you vouched for in [`Program::kernel`](crate::Program::kernel) must also hold when the pointer is null.
    pub unsafe fn optional(mut self, argument: impl Position) -> Result<Self> {
        let declaration = Arc::make_mut(&mut self.declaration);
        let index = declaration.find_buffer(argument.key(), "be optional")?;
        declaration.parameters[index].is_optional = true;
        Ok(self)
    }

    /// Admits one buffer for both of these parameters. The launch passes it for one of them, which must be one that is
    /// written if either is, and [`SameAs`](crate::SameAs) for the other.
    ///
    /// ```
    /// # use clinch::{Context, In, Out, SameAs};
    /// # let gpu = Context::new()?;
    /// let program = gpu.build(
    ///     "kernel void add(global const int *x, global const int *y, global int *sum) {
    ///          sum[get_global_id(0)] = x[get_global_id(0)] + y[get_global_id(0)];
    ///      }",
    /// )?;
    /// // SAFETY: a work item reads its own elements before it writes its own, so `x` may be `sum`.
    /// let add = unsafe { program.kernel::<(In<i32>, In<i32>, Out<i32>)>("add")?.dimensions(1).may_alias("x", "sum")? };
    /// let (mut a, c) = (gpu.upload(vec![1, 2])?, gpu.upload(vec![10, 20])?);
    /// add.launch(2, (SameAs("sum"), &c, &mut a))?; // a = a + c
    /// assert_eq!(a.to_vec()?, [11, 22]);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    ///
    /// # Safety
    /// The kernel must have no data race when the two are the same memory, alone or together with the other pairs that
    /// are admitted.
    pub unsafe fn may_alias(mut self, first: impl Position, second: impl Position) -> Result<Self> {
        let declaration = Arc::make_mut(&mut self.declaration);
        let find = |key| declaration.find_buffer(key, "be the same as another");
        let pair = [find(first.key())?, find(second.key())?];
        if pair[0] == pair[1] {
            return Err(declaration.mismatch(pair[0], "it was named twice; name two parameters"));
        }
        if let Some(index) = pair.into_iter().find(|index| declaration.parameters[*index].is_restrict) {
            let problem =
                "the pointer is `restrict`, so it must not alias another; remove that, or use two buffers";
            return Err(declaration.mismatch(index, problem));
        }
        declaration.parameters[pair[0]].may_alias.push(pair[1]);
        declaration.parameters[pair[1]].may_alias.push(pair[0]);
        Ok(self)
    }

    /// Admits only launches in this many dimensions, and with no offset.
    #[must_use]
    pub fn dimensions(self, dimensions: usize) -> Self {
        let fits =
            move |grid: &Grid, _: &[Value<'_>]| grid.dimensions() == dimensions && grid.offset() == [0; 3];
        self.with_condition(format!("a {dimensions}D grid with no offset"), Arc::new(fits))
    }

    /// Admits only launches for which `holds` is true. It gets what a rule for [`extents`](Self::extents) gets, and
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

    fn with_condition(mut self, wanted: String, holds: Condition) -> Self {
        Arc::make_mut(&mut self.declaration).conditions.push((wanted, holds));
        self
    }
}
