//! Structs and typedefs, whose sizes clinch learns from the compiler.

use crate::rig::*;
use clinch::{
    Context, Error, InOut, Program, Result,
    dynamic::{Args, Dynamic, ElementType, Role},
};

const BIG: &str = "
    typedef struct { uchar bytes[256]; } Big;
    kernel void mark(global Big *all) { all[get_global_id(0)].bytes[255] = 1; }";

fn sizes(program: &Program, kernel: &str) -> Result<Vec<String>> {
    let element = |role| match role {
        Role::In(element) | Role::InOut(element) | Role::Local(element) | Role::Scalar(element) => element,
        other => panic!("{other} has no elements"),
    };
    Ok(program.roles(kernel)?.into_iter().map(|role| element(role).to_string()).collect())
}

#[test]
fn a_struct_in_a_binary_needs_its_size_stated() -> Result<()> {
    let gpu = Context::new()?;
    // SAFETY: this driver has just made it, for this device.
    let program = unsafe { gpu.load_binary(&gpu.build(BIG)?.binary()?) }?;
    // Some drivers keep no information in a binary at all.
    assert_error!(
        program.unchecked_kernel::<Dynamic>("mark"),
        Error::Signature { .. } | Error::Unsupported { .. }
    );
    // SAFETY: a work item changes its own element.
    let mark = unsafe { program.dynamic_kernel("mark", &[Role::InOut(ElementType::sized(256))]) }?;
    let mut bytes = gpu.buffer::<u8>(512)?;
    assert_error!(mark.launch(512, Args::new().buffer_mut(&mut bytes)), Error::Extent { len: 2, .. });
    mark.launch(2, Args::new().buffer_mut(&mut bytes))?;
    bytes.to_vec().map(|bytes| assert_eq!((bytes[255], bytes[511]), (1, 1)))
}

#[test]
fn a_struct_that_only_its_parameter_list_knows_is_refused() -> Result<()> {
    let kernel = "kernel void mark(global struct Tag { uchar bytes[256]; } *all) { all->bytes[255] = 1; }";
    let (other, sound) = ("struct Tag { uchar byte; };", "kernel void sound(global struct Tag *all) {}");
    for (source, options) in
        [(kernel.into(), ""), ([other, kernel].concat(), "-w"), ([kernel, other].concat(), "")]
    {
        let program = Context::new()?.build_with(&source, options)?;
        assert_error!(
            program.roles("mark"),
            Error::Signature { .. },
            "`all`",
            "`struct Tag`",
            "dynamic_kernel"
        );
        program.unchecked_kernel::<(InOut<[u8; 256]>,)>("mark")?;
    }
    let program = Context::new()?.build(&[other, kernel, sound].concat())?;
    sizes(&program, "sound").map(|sizes| assert_eq!(sizes, ["a type of 1 bytes"]))
}

#[test]
fn a_type_with_no_size_spoils_no_other() -> Result<()> {
    let program = Context::new()?.build(
        "struct Opaque; typedef void Any; typedef short2 Pair; union Either { long whole; char bytes[24]; };
         typedef struct { char bytes[70000]; } Huge;
         kernel void opaque(global struct Opaque *handle) {}
         kernel void rest(global Any *a, constant Pair *b, local union Either *c, Pair d, global Huge *e) {}",
    )?;
    assert_error!(program.roles("opaque"), Error::Signature { .. }, "not known");
    let expected = ["a type of 1 bytes", "short2", "a type of 24 bytes", "short2", "a type of 70000 bytes"];
    sizes(&program, "rest").map(|sizes| assert_eq!(sizes, expected))
}

#[test]
fn macros_at_the_end_of_the_source_change_no_answer() -> Result<()> {
    let endings = [
        "kernel void other(global uint2 *out) { *out = (uint2)(1, 0); }\n#define clinch_probe other",
        "#define float int\n#define Big char\n#define real char",
        "#define sizeof(x) 1\n#define __attribute__(x)\n#define __kernel\n#define enum struct",
        "// a comment that goes on \\",
    ];
    for ending in endings {
        let source = format!("typedef float real; kernel void scale(real by) {{}} {BIG}\n{ending}");
        let program = Context::new()?.build(&source)?;
        assert_eq!(sizes(&program, "mark")?, ["a type of 256 bytes"], "{ending}");
        assert_eq!(sizes(&program, "scale")?, ["float"], "{ending}");
    }
    Ok(())
}

#[test]
fn declaring_a_kernel_builds_and_runs_nothing() -> Result<()> {
    let gpu = Context::builder().profiling(true).no_cache().open()?;
    let program = gpu.build(BIG)?;
    let before = gpu.counters();
    program.unchecked_kernel::<Dynamic>("mark")?;
    gpu.finish()?;
    assert_eq!((gpu.counters(), gpu.take_timings()), (before, Vec::new()));
    Ok(())
}
