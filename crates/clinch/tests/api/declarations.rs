//! Declaring kernels that were not written for this library.

use crate::rig::*;
use clinch::{
    AssumeIn, Attempt, Buffer, Context, Error, Grid, In, InOut, Kernel, Out, Program, Result, SameAs,
    dynamic::{Args, Dynamic, ElementType, Role, Table},
};
use std::{collections::HashMap, rc::Rc, sync::Arc};

const SOURCE: &str = "
    kernel void add(global int *x, global int *y, global int *sum) {
        size_t i = get_global_id(0);
        sum[i] = x[i] + (y ? y[i] : 100);
    }
    kernel void apart(global const int *restrict x, global int *y, int n) { y[get_global_id(0)] = x[get_global_id(0)]; }
    kernel void twice(global int *x, global int *y) { x[get_global_id(0)] += 1; y[get_global_id(0)] *= 2; }
    kernel void turn(global const float4 *x, global float4 *y) { y[get_global_id(0)] = x[get_global_id(0)].wxyz; }
    kernel void first(global const uchar *keys, global uchar *out) { out[get_global_id(0)] = keys[32 * get_global_id(0)]; }
    kernel void gather(global const uint *index, global const int *from, global int *to) {
        to[get_global_id(0)] = from[index[get_global_id(0)]];
    }
    kernel void any_odd(global const int *x, global int *flag) { if (x[get_global_id(0)] & 1) *flag = 1; }
    kernel void many(global int *x, global int *y, int Count, int a, int b, int c, int d, int e, int f, int g, int h,
                     int i, int j, int k, int l, int m, int n, int o, char p, float in) {
        for (int at = 0; at < Count; at++)
            y[at] = x[at] + a + 2 * b + c + d + e + f + g + h + i + j + k + l + m + n + 3 * o + 5 * p + (int)in;
    }";

type Add = (AssumeIn<i32>, AssumeIn<i32>, Out<i32>);

/// In checked mode a launch takes another way, on which all of this must work too.
fn in_both_modes(test: impl Fn(&Context, &Program) -> Result<()>) -> Result<()> {
    for checked in [false, true] {
        let gpu = Context::builder().checked(checked).share_host_memory(checked).open()?;
        test(&gpu, &gpu.build(SOURCE)?)?;
        gpu.finish()?;
    }
    Ok(())
}

fn add(program: &Program) -> Result<Kernel<Add>> {
    // SAFETY: a work item reads its own elements of `x` and `y`, and writes its own of `sum`.
    Ok(unsafe { program.kernel("add") }?.dimensions(1))
}

#[test]
fn a_pointer_without_const_is_shared_once_that_is_vouched_for() -> Result<()> {
    in_both_modes(|gpu, program| {
        let (a, mut sum) = (Arc::new(gpu.upload(vec![1, 2])?), gpu.buffer(2)?);
        add(program)?.launch(2, (&a, &a, &mut sum))?;
        assert_eq!(sum.to_vec()?, [2, 4]);

        let int = ElementType::of::<i32>();
        // SAFETY: as for the typed kernel.
        let add = unsafe {
            program.dynamic_kernel("add", &[Role::AssumeIn(int), Role::AssumeIn(int), Role::Out(int)])
        }?;
        add.launch(
            2,
            Args::new().buffer(&a).buffer(&Rc::new(gpu.mirror(vec![10, 20])?)).buffer_mut(&mut sum),
        )?;
        sum.to_vec().map(|sum| assert_eq!(sum, [11, 22]))
    })
}

#[test]
fn one_buffer_serves_two_parameters_where_that_is_declared() -> Result<()> {
    in_both_modes(|gpu, program| {
        let (plain, mut a, c) = (add(program)?, gpu.upload(vec![1, 2, 3])?, gpu.upload(vec![10, 20, 30])?);
        // SAFETY: a work item reads its own elements before it writes its own.
        let add = unsafe { plain.clone().may_alias("x", "sum")?.may_alias(2, 1)? };
        add.launch(3, (SameAs("sum"), &c, &mut a))?;
        add.launch(2, (SameAs(2), SameAs(2), &mut a.slice_mut(1..)?))?;
        assert_eq!(a.to_vec()?, [11, 44, 66]);

        // An `Out` that is also read must be zeroed, and a mirror's edits must reach it.
        gpu.upload(vec![9; 3])?.to_vec()?;
        let (mut new, mut mirror) = (gpu.buffer(3)?, gpu.mirror(vec![1; 3])?);
        add.launch(3, (SameAs(2), &c, &mut new))?;
        add.launch(3, (SameAs(2), &c, &mut mirror))?;
        assert_eq!((new.to_vec()?, mirror.to_vec()?), (vec![10, 20, 30], vec![11, 21, 31]));

        assert_error!(
            plain.launch(3, (SameAs(2), &c, &mut a)),
            Error::Signature { .. },
            "`x`",
            "`sum`",
            "may_alias"
        );
        assert_error!(
            add.launch(3, (&c, &c, SameAs("x"))),
            Error::Signature { .. },
            "`sum`",
            "writes this one"
        );
        assert_error!(
            add.launch(3, (SameAs(2), &c, SameAs(0))),
            Error::Signature { .. },
            "no buffer was passed"
        );
        assert_error!(add.launch(3, (SameAs("z"), &c, &mut a)), Error::Signature { .. }, "`z`", "\"sum\"");
        assert_error!(add.launch(3, (SameAs(7), &c, &mut a)), Error::Signature { .. }, "only 3 parameters");
        a.to_vec().map(|a| assert_eq!(a, [11, 44, 66]))
    })
}

#[test]
fn two_written_parameters_can_be_one_buffer_in_a_dynamic_list() -> Result<()> {
    in_both_modes(|gpu, program| {
        // SAFETY: a work item changes only its own elements.
        let twice =
            unsafe { program.kernel::<Dynamic>("twice")?.dimensions(1).may_alias(String::from("x"), "y")? };
        let mut a = gpu.upload(vec![1, 2])?;
        twice.launch(2, Args::new().buffer_mut(&mut a).same_as("x"))?;
        twice.launch(1, Args::new().same_as(1).buffer_mut(&mut a))?;
        a.to_vec().map(|a| assert_eq!(a, [10, 6]))
    })
}

#[test]
fn a_declaration_that_cannot_hold_is_refused() -> Result<()> {
    let apart = Context::new()?.build(SOURCE)?.unchecked_kernel::<(In<i32>, Out<i32>, i32)>("apart")?;
    // SAFETY: nothing is launched.
    unsafe {
        assert_error!(apart.clone().may_alias("y", "x"), Error::Signature { .. }, "`x`", "restrict");
        assert_error!(apart.clone().may_alias("y", 1), Error::Signature { .. }, "twice");
        assert_error!(apart.clone().may_alias("y", "n"), Error::Signature { .. }, "`n`", "only a buffer");
        assert_error!(apart.clone().optional("n"), Error::Signature { .. }, "`n`", "only a buffer");
        assert_error!(apart.clone().extents(["x", "n"], |_, _| 1), Error::Signature { .. }, "`n`", "extent");
        assert_error!(apart.extents(["w"], |_, _| 1), Error::Signature { .. }, "`apart`", "`w`", "no such");
    }
    Ok(())
}

#[test]
fn none_is_a_null_pointer_where_that_is_declared() -> Result<()> {
    in_both_modes(|gpu, program| {
        let (a, mut sum, none) = (gpu.upload(vec![1, 2])?, gpu.buffer(2)?, None::<&Buffer<i32>>);
        assert_error!(
            add(program)?.launch(2, (&a, none, &mut sum)),
            Error::Signature { .. },
            "`y`",
            "optional"
        );
        // SAFETY: the kernel does not read `y` if it is null.
        let (add, dynamic) =
            unsafe { (add(program)?.optional("y")?, program.kernel::<Dynamic>("add")?.optional(1)?) };
        add.launch(2, (&a, none, &mut sum))?;
        assert_eq!(sum.to_vec()?, [101, 102]);
        add.launch(2, (&a, Some(&a), Some(&mut sum)))?;
        assert_eq!(sum.to_vec()?, [2, 4]);
        assert_error!(
            add.launch(2, (&a, Some(&a.slice(..0)?), &mut sum)),
            Error::Extent { len: 0, .. },
            "`y`"
        );
        dynamic.launch(1, Args::new().buffer_mut(&mut gpu.upload(vec![5])?).null().buffer_mut(&mut sum))?;
        sum.to_vec().map(|sum| assert_eq!(sum, [105, 4]))
    })
}

#[test]
fn borrowed_memory_is_seen_as_another_type() -> Result<()> {
    in_both_modes(|gpu, program| {
        // SAFETY: a work item uses its own vector, or its own key of 32 bytes and its own byte of `out`.
        let (turn, first) = unsafe {
            let first = program.kernel::<(In<u8>, Out<u8>)>("first")?;
            let first = first.extents(["keys"], |grid, _| grid.items()?.checked_mul(32))?;
            (program.kernel::<(In<[f32; 4]>, Out<[f32; 4]>)>("turn")?, first)
        };
        let (mut floats, mut mirror) =
            (gpu.upload(vec![0.0, 1.0, 2.0, 3.0, 4.0_f32])?, gpu.mirror(vec![0.0_f32; 4])?);
        turn.launch(1, (&floats.slice(1..)?.cast_ref()?, &mut mirror.cast_mut()?))?;
        mirror.edit(..1)?[0] += 5.0;
        turn.launch(1, (&mirror.cast_ref()?, &mut floats.slice_mut(..4)?.cast_mut()?))?;
        assert_eq!(floats.to_vec()?, [3.0, 9.0, 1.0, 2.0, 4.0]);
        assert_error!(floats.cast_ref::<[f32; 4]>(), Error::Invalid { .. }, "20 bytes", "16-byte");
        assert_error!(mirror.cast_mut::<[f32; 3]>(), Error::Invalid { .. }, "16 bytes", "12-byte");

        let (keys, mut out) = (gpu.upload(vec![[7_u8; 32], [8; 32]])?, gpu.buffer(2)?);
        first.launch(2, (&keys.cast_ref()?, &mut out))?;
        out.to_vec().map(|out| assert_eq!(out, [7, 8]))
    })
}

#[test]
fn a_cast_range_that_is_misaligned_for_the_host_is_not_mapped() -> Result<()> {
    let mut bytes = Context::new()?.upload(vec![1_u8; 8])?;
    assert_error!(
        bytes.slice_mut(1..5)?.cast_mut::<u32>()?.map_mut(),
        Error::Invalid { .. },
        "byte 1",
        "4 bytes"
    );
    assert_eq!(bytes.slice(1..5)?.cast_ref::<u32>()?.to_vec()?, [0x0101_0101]);
    assert_eq!(*bytes.slice(4..)?.cast_ref::<u32>()?.map()?, [0x0101_0101]);
    Ok(())
}

clinch::signature! {
    /// `count` is spelt otherwise in the kernel, and `in` is a keyword in Rust.
    struct Many {
        x: AssumeIn<i32>, y: Out<i32>, count: i32, a: i32, b: i32, c: i32, d: i32, e: i32, f: i32, g: i32, h: i32,
        i: i32, j: i32, k: i32, l: i32, m: i32, n: i32, o: i32, p: i8, r#in: f32,
    }
    struct Swapped { y: AssumeIn<i32>, x: AssumeIn<i32>, sum: Out<i32> }
}

#[test]
fn twenty_parameters_have_names_and_one_rule_covers_two() -> Result<()> {
    in_both_modes(|gpu, program| {
        // SAFETY: the one work item reads and writes `count` elements.
        let many = unsafe {
            let kernel =
                program.kernel::<Many>("many")?.require("one work item", |grid, _| grid.items() == Some(1));
            kernel.extents(["x", "y"], |_, args| usize::try_from(args.count).ok())?
        };
        let (x, mut y) = (gpu.upload(vec![1000, 2000, 3000])?, gpu.buffer(2)?);
        let mut launch = |count| {
            let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o] = std::array::from_fn(|index| index as i32 + 1);
            many.launch(
                1,
                Many {
                    y: &mut y,
                    x: &x,
                    count,
                    a,
                    b,
                    c,
                    d,
                    e,
                    f,
                    g,
                    h,
                    i,
                    j,
                    k,
                    l,
                    m,
                    n,
                    o,
                    p: -1,
                    r#in: 3.0,
                },
            )
        };
        launch(2)?;
        assert_error!(launch(3), Error::Extent { needed: 3, len: 2, .. }, "`y`");
        assert_error!(launch(4), Error::Extent { needed: 4, len: 3, .. }, "`x`");
        let message = launch(-1).unwrap_err().to_string();
        assert!(message.contains("rule gave `None`") && !message.contains("1844"), "{message}");
        assert_eq!(y.to_vec()?, [1150, 2150]);
        assert_error!(
            program.unchecked_kernel::<Swapped>("add"),
            Error::Signature { .. },
            "`x`",
            "`y`",
            "order"
        );
        Ok(())
    })
}

#[test]
fn a_kernel_that_indexes_by_its_data_keeps_its_other_checks() -> Result<()> {
    in_both_modes(|gpu, program| {
        let gather = program.unchecked_kernel::<(In<u32>, In<i32>, Out<i32>)>("gather")?;
        let gather = gather.dimensions(1).require("something to gather", |_, (_, from, _)| from > 0);
        let (index, from, mut to) =
            (gpu.upload(vec![1_u32, 1, 0])?, gpu.upload(vec![10, 20])?, gpu.buffer(3)?);
        // SAFETY: a work item reads its own index and writes its own element, and every index is within `from`.
        unsafe {
            let gather = gather.extents(["index", "to"], |grid, _| grid.items())?;
            assert_error!(gather.launch(4, (&index, &from, &mut to)), Error::Extent { .. }, "`index`");
            assert_error!(gather.launch([3, 1], (&index, &from, &mut to)), Error::Invalid { .. }, "1D");
            assert_error!(
                gather.launch(3, (&index, &from.slice(..0)?, &mut to)),
                Error::Invalid { .. },
                "something"
            );
            assert!(matches!(gather.try_launch(2, (&index, &from, &mut to))?, Attempt::Accepted(_)));
            assert_eq!(to.to_vec()?, [20, 20, 0]);
            pollster::block_on(gather.launch_when_ready(3, (&index, &from, &mut to)))?;
        }
        to.to_vec().map(|to| assert_eq!(to, [20, 20, 10]))
    })
}

#[test]
fn many_work_items_may_set_one_flag() -> Result<()> {
    in_both_modes(|gpu, program| {
        // SAFETY: a work item reads its own element, and all that store to the flag store 1.
        let any_odd =
            unsafe { program.kernel::<(In<i32>, InOut<i32>)>("any_odd")?.extents(["flag"], |_, _| 1)? };
        for (value, expected) in [(2, 0), (3, 1)] {
            let mut flag = gpu.buffer(1)?;
            any_odd.launch(Grid::new(4096).with_local([16]), (&gpu.upload(vec![value; 4096])?, &mut flag))?;
            assert_eq!(flag.to_vec()?, [expected]);
        }
        Ok(())
    })
}

#[test]
fn arguments_come_from_one_table() -> Result<()> {
    let gpu = Context::new()?;
    let int = ElementType::of::<i32>();
    // SAFETY: a work item reads its own elements of `x` and `y`, and writes its own of `sum`.
    let add = unsafe {
        gpu.build(SOURCE)?.dynamic_kernel("add", &[Role::AssumeIn(int), Role::AssumeIn(int), Role::Out(int)])
    }?;
    let mut buffers = HashMap::from([("a", gpu.upload(vec![1, 2])?), ("b", gpu.buffer(2)?)]);
    let mut run = |[x, y, sum]: [&'static str; 3]| {
        let mut table = Table::new(buffers.iter_mut().map(|(name, buffer)| (*name, buffer)));
        add.launch(2, Args::new().buffer(table.read(x)?).buffer(table.read(y)?).buffer_mut(table.write(sum)?))
    };
    run(["a", "a", "b"])?;
    run(["b", "b", "a"])?;
    assert_error!(run(["a", "b", "a"]), Error::Invalid { .. }, "\"a\"", "same_as");
    assert_error!(run(["a", "c", "b"]), Error::Invalid { .. }, "no entry \"c\"");
    assert_eq!(buffers["a"].to_vec()?, [4, 8]);

    let mut table = Table::new(buffers.values_mut().enumerate());
    table.write(0)?;
    assert_error!(table.read(0), Error::Invalid { .. }, "twice");
    assert_error!(table.write(0), Error::Invalid { .. }, "twice");
    Ok(())
}

#[test]
fn a_kernel_says_what_it_needs_of_the_device() -> Result<()> {
    let gpu = Context::new()?;
    let program = gpu.build(
        "kernel void turn(global int *x) {
             local int shared[1024];
             shared[get_local_id(0)] = x[get_global_id(0)];
             barrier(CLK_LOCAL_MEM_FENCE);
             x[get_global_id(0)] = shared[x[0] & 1023];
         }",
    )?;
    let kernel = program.unchecked_kernel::<(InOut<i32>,)>("turn")?;
    let (ask, mut used) = (clinch_sys::load().unwrap().clGetKernelWorkGroupInfo.unwrap(), u64::MAX);
    let (device, name) = (gpu.device().as_raw(), clinch_sys::CL_KERNEL_LOCAL_MEM_SIZE);
    // SAFETY: both handles are alive, and the answer has eight bytes.
    kernel.lend(|raw| unsafe { ask(raw, device, name, 8, (&raw mut used).cast(), std::ptr::null_mut()) })?;
    assert_eq!(kernel.local_memory(), used);
    // SAFETY: this driver has just made the binary.
    let loaded = unsafe { gpu.load_binary(&program.binary()?) }?.unchecked_kernel::<(InOut<i32>,)>("turn")?;
    for kernel in [kernel, loaded] {
        assert!((1..=kernel.max_group_size()).contains(&kernel.preferred_group_multiple()));
        assert!(kernel.max_group_size() <= gpu.device().max_group_size());
    }
    Ok(())
}

#[test]
fn methods_of_a_checked_kernel_can_be_named_by_their_paths() -> Result<()> {
    let rig = Rig::new()?;
    let (set, mut buffer) = (Kernel::dimensions(rig.set, 1), rig.gpu.buffer(2)?);
    assert!(matches!(Kernel::try_launch(&set, 2, (&mut buffer, 1))?, Attempt::Accepted(_)));
    let as_a_value = Kernel::try_launch;
    assert!(matches!(as_a_value(&set, 1, (&mut buffer, 2))?, Attempt::Accepted(_)));
    buffer.to_vec().map(|values| assert_eq!(values, [2, 1]))
}
