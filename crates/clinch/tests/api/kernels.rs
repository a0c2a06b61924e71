//! Signatures, and the values that they pass.

use crate::rig::*;
use clinch::{
    Context, Error, Grid, In, InOut, Local, Out, Program, Result, Signature,
    bytemuck::{Pod, Zeroable},
    dynamic::{Args, Dynamic, ElementType, Role},
};

const SOURCE: &str = "
    typedef float real;
    typedef struct { float scale; int shift; float2 unused; } Line;
    struct Pair { int a, b; };

    kernel void apply(global const real *x, global float *y, Line line, float4 extra, char factor) {
        size_t i = get_global_id(0);
        y[i] = factor * (x[i] * line.scale + line.shift + extra.w);
    }
    kernel void swap(global struct Pair *pairs) {
        struct Pair pair = pairs[get_global_id(0)];
        pairs[get_global_id(0)] = (struct Pair){pair.b, pair.a};
    }
    kernel void ids(global uint4 *out, uint width, uint height) {
        size_t x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
        out[(z * height + y) * width + x] = (uint4)((uint)x, (uint)y, (uint)z, (uint)get_local_size(0));
    }
    __attribute__((reqd_work_group_size(4, 1, 1)))
    kernel void reverse(constant int *from, global int *to, local int *shared) {
        shared[get_local_id(0)] = from[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        to[get_global_id(0)] = shared[3 - get_local_id(0)];
    }
    kernel void prefix(global const int *from, global int *to, uint count) {
        to[get_global_id(0)] = get_global_id(0) < count ? from[get_global_id(0)] : -1;
    }";

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
#[bytemuck(crate = "clinch::bytemuck")]
struct Line {
    scale: f32,
    shift: i32,
    unused: [f32; 2],
}

fn program() -> Result<Program> {
    Context::new()?.build(SOURCE)
}

#[test]
fn scalars_vectors_and_structs_arrive() -> Result<()> {
    let program = program()?;
    // SAFETY: a work item uses its own element of each buffer.
    let (apply, swap) = unsafe {
        let apply = program.kernel::<(In<f32>, Out<f32>, Line, [f32; 4], i8)>("apply")?;
        (apply, program.kernel::<(InOut<[i32; 2]>,)>("swap")?)
    };
    let gpu = program.context();
    let (x, mut y, mut pairs) =
        (gpu.upload(vec![1.0_f32, 2.0])?, gpu.buffer(2)?, gpu.upload(vec![[1, 2], [3, 4]])?);
    for (shift, sign, expected) in [(1, 1, [111.0, 121.0]), (2, -1, [-112.0, -122.0])] {
        let line = Line { scale: 10.0, shift, unused: [0.0; 2] };
        apply.launch(2, (&x, &mut y, line, [0.0, 0.0, 0.0, 100.0], sign))?;
        assert_eq!(y.to_vec()?, expected);
    }
    swap.launch(2, (&mut pairs,))?;
    pairs.to_vec().map(|pairs| assert_eq!(pairs, [[2, 1], [4, 3]]))
}

#[test]
fn a_signature_that_differs_names_the_argument() -> Result<()> {
    #[track_caller]
    fn refused<S: Signature>(program: &Program, kernel: &str, words: [&str; 2]) {
        assert_error!(program.unchecked_kernel::<S>(kernel), Error::Signature { .. }, words[0], words[1]);
    }
    let program = &program()?;
    refused::<(In<f32>, Out<f32>)>(program, "apply", ["`line`", "5 parameters"]);
    refused::<(In<f32>, Out<i32>, Line, [f32; 4], i8)>(program, "apply", ["`y`", "has int"]);
    refused::<(In<f32>, In<f32>, Line, [f32; 4], i8)>(program, "apply", ["`y`", "`AssumeIn`"]);
    refused::<(Out<f32>, Out<f32>, Line, [f32; 4], i8)>(program, "apply", ["`x`", "const"]);
    refused::<(In<f64>, Out<f32>, Line, [f32; 4], i8)>(program, "apply", ["`x`", "double"]);
    refused::<(In<i32>, Out<f32>, Line, [f32; 4], i8)>(program, "apply", ["`x`", "has int"]);
    refused::<(In<f32>, Out<f32>, [f32; 2], [f32; 4], i8)>(program, "apply", ["`line`", "16 bytes"]);
    refused::<(In<f32>, Out<f32>, Line, [f32; 3], i8)>(program, "apply", ["`extra`", "12 bytes"]);
    refused::<(In<f32>, Out<f32>, Line, [f32; 4], u8)>(program, "apply", ["`factor`", "uchar"]);
    refused::<(InOut<i32>,)>(program, "swap", ["`pairs`", "8 bytes"]);
    refused::<(u64,)>(program, "swap", ["`pairs`", "by value"]);
    refused::<(In<i32>, Out<i32>, InOut<i32>)>(program, "reverse", ["`shared`", "local memory"]);
    Ok(())
}

#[test]
fn three_dimensions_take_a_local_size_and_an_offset() -> Result<()> {
    let program = program()?;
    // SAFETY: the only launch below has ids within the width and the height.
    let ids = unsafe { program.kernel::<(Out<[u32; 4]>, u32, u32)>("ids")? };
    program.context().buffer(6 * 3 * 2)?.fill([9_u32; 4])?.wait()?;
    let mut out = program.context().buffer(6 * 3 * 2)?;
    ids.launch(Grid::new([4, 2, 2]).with_local([2, 1, 1]).with_offset([2, 1, 0]), (&mut out, 6, 3))?;
    let expected = (0..36)
        .map(|i| [i % 6, i / 6 % 3, i / 18, 2])
        .map(|id| if id[0] >= 2 && id[1] >= 1 { id } else { [0; 4] });
    out.to_vec().map(|out| assert_eq!(out, expected.collect::<Vec<_>>()))
}

#[test]
fn local_memory_and_a_required_group_size_are_checked() -> Result<()> {
    let program = program()?;
    // SAFETY: a work item uses its own elements, and local memory only after the barrier.
    let reverse = unsafe { program.kernel::<(In<i32>, Out<i32>, Local<i32>)>("reverse")?.dimensions(1) };
    let (from, mut to) = (program.context().upload(ramp(8))?, program.context().buffer(8)?);
    assert_error!(reverse.launch(8, (&from, &mut to, 3)), Error::Extent { needed: 4, .. }, "`shared`");
    assert_error!(reverse.launch(8, (&from, &mut to, usize::MAX)), Error::Invalid { .. }, "local memory");
    assert_error!(
        reverse.launch(Grid::new(8).with_local([2]), (&from, &mut to, 4)),
        Error::Invalid { .. },
        "requires"
    );
    reverse.launch(8, (&from, &mut to, 4))?;
    to.to_vec().map(|to| assert_eq!(to, [3, 2, 1, 0, 7, 6, 5, 4]))
}

#[test]
fn a_rule_over_the_scalars_replaces_the_default_extent() -> Result<()> {
    let program = program()?;
    // SAFETY: a work item writes its own element, and reads its own if that is among the first `count`.
    let prefix = unsafe {
        program.kernel::<(In<i32>, Out<i32>, u32)>("prefix")?.extent(0, |_, (_, _, count)| count as usize)?
    };
    let (from, mut to) = (program.context().upload(vec![7, 8])?, program.context().buffer(3)?);
    assert_error!(prefix.launch(3, (&from, &mut to, 3)), Error::Extent { needed: 3, len: 2, .. }, "`from`");
    prefix.launch(3, (&from, &mut to, 2))?;
    assert_eq!(to.to_vec()?, [7, 8, -1]);
    prefix.launch(3, (&from.slice(..0)?, &mut to, 0))?;
    to.to_vec().map(|to| assert_all(&to, -1))
}

#[test]
fn a_view_is_passed_from_its_first_element() -> Result<()> {
    on_both_paths(|rig| {
        for start in [rig.gpu.device().alignment() / 4, 1, 7] {
            let mut buffer = rig.gpu.buffer(start + 3)?;
            rig.set.launch(2, (&mut buffer.slice_mut(start..)?, 5))?;
            assert_eq!(buffer.slice(start - 1..)?.to_vec()?, [0, 5, 5, 0]);
            rig.add.launch(1, (&mut buffer.slice_mut(start + 1..)?, 1))?;
            let mut copy = rig.gpu.upload(vec![9; 5])?;
            rig.slow_copy.launch(3, (&buffer.slice(start..)?, &mut copy.slice_mut(1..)?))?;
            assert_eq!(copy.to_vec()?, [9, 5, 6, 0, 9]);
        }
        Ok(())
    })
}

#[test]
fn dynamic_arguments_get_the_same_checks() -> Result<()> {
    let program = program()?;
    let (int, uint) = (ElementType::of::<i32>(), ElementType::named("uint").unwrap());
    assert_eq!(program.roles("prefix")?, [Role::In(int), Role::InOut(int), Role::Scalar(uint)]);
    // SAFETY: a work item writes its own element, and reads its own if that is among the first `count`.
    let prefix = unsafe {
        program
            .kernel::<Dynamic>("prefix")?
            .extent(0, |_, summary| summary.scalar::<u32>(2).map(|count| count as usize))?
    };
    let gpu = program.context().clone();
    let (from, floats, mut to) = (gpu.upload(vec![7, 8])?, gpu.buffer::<f32>(2)?, gpu.buffer::<u8>(12)?);
    let refused = |args: &mut Args<'_>, words: &str| {
        assert_error!(prefix.launch(3, args), Error::Signature { .. }, words)
    };
    refused(Args::new().buffer(&from), "3 parameters");
    refused(Args::new().buffer(&floats).buffer_mut(&mut to).scalar(2_u32), "`from`");
    refused(Args::new().buffer(&from).buffer(&to).scalar(2_u32), "`to`");
    refused(Args::new().buffer(&from).buffer_mut(&mut to).scalar(2_u64), "`count`");
    refused(Args::new().buffer(&from).buffer_mut(&mut to).scalar_bytes(&[]), "`count`");
    assert_error!(
        prefix.launch(4, Args::new().buffer(&from).buffer_mut(&mut to).scalar(2_u32)),
        Error::Extent { len: 3, .. }
    );
    prefix.launch(3, Args::new().buffer(&from).buffer_mut(&mut to).scalar_bytes(&2_u32.to_ne_bytes()))?;
    drop((prefix, program, from));
    to.cast::<i32>()?.to_vec().map(|to| assert_eq!(to, [7, 8, -1]))
}
