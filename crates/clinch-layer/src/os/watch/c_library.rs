//! The code of the C library and the dynamic linker. They read past the ends of strings on purpose, so not every
//! read that they make is the program's.

use std::sync::OnceLock;

use clinch_model::region::Span;

use crate::os::registers::Registers;
use crate::os::{elf, objects, unwind};

struct Known {
    library: Span,
    linker: Span,
    /// The functions that hold the code of `memcpy` and `memmove`.
    copiers: [Option<usize>; 2],
}

static KNOWN: OnceLock<Known> = OnceLock::new();

/// Does now what could not be done in a signal handler.
pub fn prepare() {
    let extent =
        |name| objects::find_map(|object| object.defines(name).then(|| object.extent())).unwrap_or_default();
    KNOWN.get_or_init(|| Known {
        library: extent(c"gnu_get_libc_version"),
        linker: extent(c"_dl_allocate_tls"),
        copiers: [c"memcpy", c"memmove"].map(|name| unwind::function_at(objects::in_c_library(name)?)),
    });
}

/// Whether the instruction at `pc` is theirs.
pub fn has(pc: usize) -> bool {
    KNOWN.get().is_some_and(|known| known.library.contains(&pc) || known.linker.contains(&pc))
}

/// Whether it is in a function of theirs that reads exactly what it is asked to.
pub fn copies(pc: usize) -> bool {
    has(pc)
        && unwind::function_at(pc)
            .is_some_and(|start| KNOWN.get().is_some_and(|it| it.copiers.contains(&Some(start))))
}

/// Whether a thread that has just come from other code is making its first call of an OpenCL function.
pub fn binds_opencl_function(context: &libc::ucontext_t) -> bool {
    let Registers { pc, sp, .. } = Registers::interrupted(context);
    if !KNOWN.get().is_some_and(|known| known.linker.contains(&pc)) {
        return false;
    }
    // SAFETY: the thread was called or jumped here, so two words lie on its stack.
    let [file, number] = unsafe { (sp as *const [usize; 2]).read() };
    elf::lazy_name(file, number, |name| matches!(name.to_bytes(), [b'c', b'l', b'A'..=b'Z', ..]))
        == Some(true)
}
