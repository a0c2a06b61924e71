//! Checked mode catches each kind of false declaration, and accuses no true one.
//!
//! The declarations here are false on purpose. That is harmless, because these kernels stay within the margins of the
//! copies that checked mode gives them.

use crate::rig::*;
use clinch::{
    AssumeIn, Context, Error, Grid, In, InOut, Kernel, Out, Pending, Program, Result, SameAs, Signature,
    dynamic::{Args, Dynamic},
};

const SOURCE: &str = "
    #define ID get_global_id(0)
    typedef struct { char tag; int value; } Padded;

    kernel void scribble(global int *x, global int *y) { y[ID] = x[ID]; if (ID == 5) x[ID] = -1; }
    kernel void cast_away(global const int *x, global int *y) { y[ID] = 1; if (ID == 2) ((global int *)x)[ID] = -1; }
    kernel void first_n(global int *y, uint n) { if (ID < n) y[ID] = 7; }
    kernel void bytes(global uchar *y, uint skipped) { if (ID != skipped) y[ID] = ID; }
    kernel void fields(global Padded *y) { y[ID].tag = 1; y[ID].value = 2; }
    kernel void shifted(global float *y, int by) { y[(int)ID + by] += 1.0f; }
    kernel void copy_one_more(global const int *x, global int *y) { y[ID] = x[ID]; if (ID == 0) y[8] = x[8]; }
    kernel void accumulate(global const int *x, global int *y) { y[ID] += x[ID]; }
    kernel void next(global const int *x, global int *y) { y[ID] = x[ID + 1]; }
    kernel void tickets(global uint *taken, global uchar *y, uint skipped) {
        uint ticket = atomic_inc(taken);
        if (ticket != skipped) y[ticket] = ID * 37;
    }";

fn program() -> Result<Program> {
    Context::builder().checked(true).open()?.build(SOURCE)
}

fn declare<S: Signature>(program: &Program, name: &str) -> Result<Kernel<S>> {
    // SAFETY: see the top of this file.
    unsafe { program.kernel(name) }
}

#[track_caller]
fn assert_breach(launched: Result<Pending<()>>, expected: (&str, &str, isize), words: &str) {
    match launched.unwrap().wait() {
        Err(ref error @ Error::Breach { ref kernel, ref argument, element, .. }) => {
            assert!(
                kernel == expected.0 && argument.contains(expected.1) && element == expected.2,
                "{error}"
            );
            assert!(error.to_string().contains(words), "{words:?} is not in: {error}");
        }
        other => panic!("expected a breach, got {other:?}"),
    }
}

#[test]
fn a_write_to_an_input_is_caught_and_does_no_harm() -> Result<()> {
    let program = program()?;
    let (x, mut y) = (program.context().upload(ramp(8))?, program.context().buffer(8)?);
    let scribble = declare::<(AssumeIn<i32>, Out<i32>)>(&program, "scribble")?;
    assert_breach(scribble.launch(8, (&x, &mut y)), ("scribble", "`x`", 5), "only to read");
    assert_error!(y.to_vec(), Error::DependencyFailed { .. }, "`scribble`", "element 5");
    let cast_away = declare::<Dynamic>(&program, "cast_away")?;
    y.fill(0)?;
    assert_breach(
        cast_away.launch(4, Args::new().buffer(&x.slice(3..)?).buffer_mut(&mut y)),
        ("cast_away", "`x`", 2),
        "read",
    );

    // The context goes on, and a launch that keeps its promise mends the output.
    scribble.launch(4, (&x, &mut program.context().buffer(4)?))?.wait()?;
    y.copy_from(&x)?;
    y.to_vec().map(|y| assert_eq!(y, ramp(8)))
}

#[test]
fn an_output_that_is_not_wholly_written_is_caught() -> Result<()> {
    let program = program()?;
    let gpu = program.context();
    let first_n = declare::<(Out<i32>, u32)>(&program, "first_n")?;
    assert_breach(first_n.launch(64, (&mut gpu.buffer(64)?, 50)), ("first_n", "`y`", 50), "was not written,");

    // Among all 256 values, some equal the junk that they replace.
    let (bytes, mut y) = (declare::<(Out<u8>, u32)>(&program, "bytes")?, gpu.buffer(4096)?);
    assert_breach(bytes.launch(4096, (&mut y, 4000)), ("bytes", "`y`", 4000), "was not written,");
    bytes.launch(4096, (&mut y, u32::MAX))?;
    assert!(y.to_vec()?.into_iter().eq((0..4096).map(|index| index as u8)));

    let fields = declare::<(Out<[u32; 2]>,)>(&program, "fields")?;
    assert_breach(fields.launch(3, (&mut gpu.buffer(3)?,)), ("fields", "`y`", 0), "at its byte 1");
    Ok(())
}

#[test]
fn a_length_that_a_condition_ensures_may_be_written() -> Result<()> {
    let program = program()?;
    let shifted = declare::<(InOut<f32>, i32)>(&program, "shifted")?;
    let mut y = program.context().buffer(4)?;
    let bounded = shifted.clone().require("room for the shift", |grid, (len, by)| {
        by >= 0 && grid.items().is_some_and(|items| items + by as usize <= len)
    });
    bounded.launch(2, (&mut y, 1))?;
    assert_eq!(y.to_vec()?, [0.0, 1.0, 1.0, 0.0]);

    let unbounded = shifted.require("no negative shift", |_, (_, by)| by >= 0);
    assert_breach(unbounded.launch(2, (&mut y, 1)), ("shifted", "`y`", 2), "the extent is 2");
    Ok(())
}

#[test]
fn a_write_beyond_an_extent_is_caught() -> Result<()> {
    let program = program()?;
    let gpu = program.context();
    let shifted = declare::<(InOut<f32>, i32)>(&program, "shifted")?;
    assert_breach(shifted.launch(8, (&mut gpu.buffer(20)?, 1)), ("shifted", "`y`", 8), "the extent is 8");
    assert_breach(shifted.launch(8, (&mut gpu.buffer(8)?, 1)), ("shifted", "`y`", 8), "the extent is 8");
    assert_breach(shifted.launch(1, (&mut gpu.mirror(vec![0.0])?, 1000)), ("shifted", "`y`", 1000), "extent");
    // There is a margin before the start only where the driver has sub-buffers.
    if gpu.buffer::<u8>(4096)?.split_at_mut(0).is_ok() {
        assert_breach(
            shifted.launch(8, (&mut gpu.buffer(8)?, -1)),
            ("shifted", "`y`", -1),
            "before the first",
        );
    }
    let copy = declare::<(In<i32>, Out<i32>)>(&program, "copy_one_more")?;
    assert_breach(
        copy.launch(8, (&gpu.buffer(8)?, &mut gpu.buffer(8)?)),
        ("copy_one_more", "`y`", 8),
        "extent",
    );

    let unchecked = program.unchecked_kernel::<(InOut<f32>, i32)>("shifted")?;
    // SAFETY: see the top of this file.
    unsafe {
        unchecked.launch(8, (&mut gpu.buffer(20)?, 12))?.wait()?;
        assert_breach(
            unchecked.launch(8, (&mut gpu.buffer(20)?, 13)),
            ("shifted", "`y`", 20),
            "the extent is 20",
        );
    }
    Ok(())
}

#[test]
fn a_result_that_depends_on_forbidden_memory_is_caught() -> Result<()> {
    let program = program()?;
    let (mut x, mut y) = (program.context().upload(vec![1; 8])?, program.context().buffer(8)?);
    let accumulate = declare::<(In<i32>, Out<i32>)>(&program, "accumulate")?;
    assert_breach(accumulate.launch(8, (&x, &mut y)), ("accumulate", "`y`", 0), "declare `InOut`");
    let next = declare::<(In<i32>, Out<i32>)>(&program, "next")?;
    assert_breach(next.launch(8, (&x, &mut y)), ("next", "`y`", 7), "a read outside");

    // SAFETY: a work item reads its own elements before it writes its own.
    unsafe { accumulate.may_alias(0, 1) }?.launch(8, (SameAs(1), &mut x))?;
    x.to_vec().map(|x| assert_all(&x, 2))
}

#[test]
fn results_that_vary_from_run_to_run_are_no_breach() -> Result<()> {
    const ITEMS: usize = 1 << 16;
    let program = program()?;
    let (gpu, grid) = (program.context(), Grid::new(ITEMS).with_local([16]));
    // SAFETY: `taken` starts at 0, so each work item gets an element of its own.
    let tickets = unsafe { declare::<(InOut<u32>, Out<u8>, u32)>(&program, "tickets")?.extent(0, |_, _| 1)? };
    for _ in 0..3 {
        let (mut taken, mut y) = (gpu.buffer(1)?, gpu.buffer(ITEMS)?);
        tickets.launch(grid, (&mut taken, &mut y, u32::MAX))?;
        let mut counts = [0; 256];
        y.to_vec()?.into_iter().for_each(|value| counts[usize::from(value)] += 1);
        assert_eq!((taken.to_vec()?, counts), (vec![ITEMS as u32], [ITEMS / 256; 256]));
    }
    assert_breach(
        tickets.launch(grid, (&mut gpu.buffer(1)?, &mut gpu.buffer(ITEMS)?, 999)),
        ("tickets", "`y`", 999),
        "not written",
    );
    Ok(())
}

#[test]
fn a_breach_that_nobody_waits_for_comes_out_of_finish() -> Result<()> {
    let program = program()?;
    let (gpu, (gate, opened)) = (program.context(), program.context().gate());
    let mut y = gpu.buffer(4)?;
    y.hold_until(&opened)?;
    declare::<(Out<i32>, u32)>(&program, "first_n")?.launch(4, (&mut y, 3))?;
    drop(y);
    gate.open();
    assert_error!(gpu.finish(), Error::Breach { element: 3, .. }, "`first_n`", "argument 0 (`y`)");
    gpu.finish()
}

#[test]
fn checking_shows_in_no_counter_and_needs_no_room_within_the_limit() -> Result<()> {
    let rig = Rig::with(Context::builder().checked(true).profiling(true).memory_limit(512))?;
    let mut buffer = rig.gpu.buffer(128)?;
    let time = rig.set.launch(128, (&mut buffer, 1))?.device_time().wait()?;
    let (counters, timings) = (rig.gpu.counters(), rig.gpu.take_timings());
    assert_eq!((counters.bytes_uploaded, counters.bytes_downloaded, counters.device_bytes), (0, 0, 512));
    assert!(matches!(&timings[..], [only] if only.name == "set" && only.duration == time), "{timings:?}");
    buffer.to_vec().map(|values| assert_all(&values, 1))
}

#[test]
fn a_kernel_that_prints_does_so_once_and_is_still_checked() -> Result<()> {
    let test = "checked::a_kernel_that_prints_does_so_once_and_is_still_checked";
    // NVIDIA's loader edits the environment, after which a child may not find the device that was asked for.
    if let Some(output) = output_of_child(test, &[("CLINCH_DEVICE", "".as_ref())]) {
        // rusticl 22 prints nothing.
        let expected = usize::from(clinch::Device::best()?.platform() != "rusticl");
        assert!((expected..=1).contains(&output.matches("item 3 of 4").count()), "{output}");
        return Ok(());
    }
    let gpu = Context::builder().checked(true).open()?;
    let source = r#"kernel void say(global int *y, uint n) {
        if (get_global_id(0) < n) y[get_global_id(0)] = 1;
        if (get_global_id(0) == 3 && n == 4) printf("item 3 of %d\n", n);
    }"#;
    let say = declare::<(Out<i32>, u32)>(&gpu.build(source)?, "say")?;
    say.launch(4, (&mut gpu.buffer(4)?, 4))?.wait()?;
    assert_breach(say.launch(4, (&mut gpu.buffer(4)?, 2)), ("say", "`y`", 2), "not written");
    Ok(())
}
