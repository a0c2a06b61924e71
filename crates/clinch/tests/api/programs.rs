//! Programs that are linked from several sources, or built from SPIR-V.

use crate::rig::*;
use clinch::{Context, Error, InOut, Program, Result, bytemuck};

const KERNEL: &str = r#"#include "step.h"
    kernel void apply(global int *x) { x[get_global_id(0)] = next(x[get_global_id(0)]) + EXTRA; }"#;

fn apply(program: &Program) -> Result<Vec<i32>> {
    // SAFETY: a work item changes its own element.
    let apply = unsafe { program.kernel::<(InOut<i32>,)>("apply")?.dimensions(1) };
    let mut x = program.context().upload(vec![1, 2])?;
    apply.launch(2, (&mut x,))?;
    apply.on(&program.context().lane()?)?.launch(2, (&mut x,))?;
    x.to_vec()
}

#[test]
fn units_are_linked_into_several_programs() -> Result<()> {
    let gpu = Context::new()?;
    let doubling = gpu.compile("int next(int x) { return FACTOR * x; }", &[], "-D FACTOR=2")?;
    let negating = gpu.compile("int next(int x) { return -x; }", &[], "")?;
    for (extra, library, expected) in
        [(0, &doubling, [4, 8]), (1, &doubling, [7, 11]), (1, &negating, [1, 2])]
    {
        let header = format!("int next(int x);\n#define EXTRA {extra}\n");
        let kernel = gpu.compile(KERNEL, &[("step.h", &header)], "")?;
        assert_eq!(apply(&gpu.link([library, &kernel], "")?)?, expected);
    }
    Ok(())
}

#[test]
fn a_linked_kernel_is_compared_with_its_signature() -> Result<()> {
    let gpu = Context::new()?;
    let program = gpu.link([&gpu.compile("kernel void set(global int *x) { *x = 1; }", &[], "")?], "")?;
    // Other drivers are free to keep no information about the arguments.
    if gpu.device().platform() == "Portable Computing Language" || program.roles("set").is_ok() {
        assert_error!(
            program.unchecked_kernel::<(InOut<f32>,)>("set"),
            Error::Signature { .. },
            "`x`",
            "int"
        );
    }
    Ok(())
}

#[test]
fn mistakes_in_compiling_and_linking_are_errors() -> Result<()> {
    let gpu = Context::new()?;
    assert_error!(
        gpu.compile("int f() { return no_such_name; }", &[], ""),
        Error::Build { .. },
        "no_such_name"
    );
    assert_error!(gpu.compile(KERNEL, &[], ""), Error::Build { .. }, "step.h");
    let kernel = gpu.compile(KERNEL, &[("step.h", "int next(int x);\n")], "-D EXTRA=0")?;
    assert_error!(gpu.link([&kernel], ""), Error::Build { .. });
    assert_error!(gpu.link([], ""), Error::Invalid { .. }, "nothing to link");
    assert_error!(gpu.link([&kernel], "-create-library"), Error::Invalid { .. }, "units");
    assert_error!(Context::new()?.link([&kernel], ""), Error::WrongContext { .. }, "unit 0");
    Ok(())
}

/// `kernel void apply(global int *x) { x[get_global_id(0)] *= 3; }`
fn spirv() -> Vec<u8> {
    let [void, int, long, ids_type, ids_pointer, pointer, function_type, three, ids, apply, x, label] =
        std::array::from_fn(|index| index as u32 + 1);
    let [all, id, element, old, new, bound] = std::array::from_fn(|index| index as u32 + 13);
    let name = [u32::from_le_bytes(*b"appl"), u32::from(b'y')];
    let instructions: &[(u32, &[u32])] = &[
        (17, &[4]),                               // Capability Addresses
        (17, &[6]),                               // Capability Kernel
        (17, &[11]),                              // Capability Int64
        (14, &[2, 2]),                            // MemoryModel Physical64 OpenCL
        (15, &[6, apply, name[0], name[1], ids]), // EntryPoint Kernel
        (3, &[3, 102_000]),                       // Source OpenCL_C 1.2
        (71, &[ids, 11, 28]),                     // Decorate BuiltIn GlobalInvocationId
        (71, &[ids, 22]),                         // Decorate Constant
        (19, &[void]),                            // TypeVoid
        (21, &[int, 32, 0]),                      // TypeInt
        (21, &[long, 64, 0]),                     // TypeInt
        (23, &[ids_type, long, 3]),               // TypeVector
        (32, &[ids_pointer, 1, ids_type]),        // TypePointer Input
        (32, &[pointer, 5, int]),                 // TypePointer CrossWorkgroup
        (33, &[function_type, void, pointer]),    // TypeFunction
        (43, &[int, three, 3]),                   // Constant
        (59, &[ids_pointer, ids, 1]),             // Variable Input
        (54, &[void, apply, 0, function_type]),   // Function
        (55, &[pointer, x]),                      // FunctionParameter
        (248, &[label]),                          // Label
        (61, &[ids_type, all, ids]),              // Load
        (81, &[long, id, all, 0]),                // CompositeExtract
        (70, &[pointer, element, x, id]),         // InBoundsPtrAccessChain
        (61, &[int, old, element, 2, 4]),         // Load Aligned
        (132, &[int, new, old, three]),           // IMul
        (62, &[element, new, 2, 4]),              // Store Aligned
        (253, &[]),                               // Return
        (56, &[]),                                // FunctionEnd
    ];
    let mut words = vec![0x0723_0203, 0x0001_0000, 0, bound, 0];
    for (code, operands) in instructions {
        words.push((operands.len() as u32 + 1) << 16 | code);
        words.extend(*operands);
    }
    bytemuck::cast_slice(&words).to_vec()
}

#[test]
fn a_spirv_module_runs_where_the_device_takes_one() -> Result<()> {
    let (gpu, module) = (Context::new()?, spirv());
    let takes_it = gpu.device().has_extension("cl_khr_il_program");
    // SAFETY: the whole module is valid, and the others never reach the driver.
    unsafe {
        assert_error!(gpu.load_spirv(b"kernel void apply() {}  ", ""), Error::Invalid { .. }, "SPIR-V");
        assert_error!(gpu.load_spirv(&module[..module.len() - 1], ""), Error::Invalid { .. });
        assert_error!(gpu.load_spirv(&[], ""), Error::Invalid { .. });
        match gpu.load_spirv(&module, "") {
            Err(Error::Unsupported { .. }) if !takes_it => println!("{} takes no SPIR-V", gpu.device()),
            program => assert_eq!(apply(&program?)?, [9, 18]),
        }
    }
    Ok(())
}
