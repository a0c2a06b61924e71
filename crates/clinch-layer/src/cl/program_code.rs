//! The two commands that call a function of the program, and how a mode gets to run code around that call.
//!
//! Each function here takes the command's own parameters, and a closure that gives them, or others, to the driver.

use clinch_model::Origin;
use clinch_sys::*;

use super::arrays::words;
use crate::call;

pub type NativeKernel = unsafe extern "system" fn(*mut c_void);
pub type SvmFree = unsafe extern "system" fn(cl_command_queue, cl_uint, *mut *mut c_void, *mut c_void);

/// Runs a function of the program that the call at this origin enqueued, and that is given this handle.
pub type Around = fn(Origin, usize, &mut dyn FnMut());

/// What the driver hands back to the layer's function, which then calls the program's.
#[derive(Clone, Copy)]
struct Wrapped<F> {
    function: F,
    data: *mut c_void,
    around: Around,
    enqueued: Origin,
}

/// For all other commands.
#[inline(always)]
pub fn as_given<P>(_: Option<Around>, parameters: P, send: impl FnOnce(P) -> cl_int) -> cl_int {
    send(parameters)
}

type FreeParameters = (cl_uint, *mut *mut c_void, Option<SvmFree>, *mut c_void);

pub fn svm_free(
    around: Option<Around>,
    given: FreeParameters,
    send: impl FnOnce(FreeParameters) -> cl_int,
) -> cl_int {
    unsafe extern "system" fn free(
        queue: cl_command_queue,
        length: cl_uint,
        list: *mut *mut c_void,
        own: *mut c_void,
    ) {
        // SAFETY: the driver calls this once, with the box that was made for it.
        let own = *unsafe { Box::from_raw(own.cast::<Wrapped<SvmFree>>()) };
        // SAFETY: these are the arguments that the program's function expects.
        (own.around)(own.enqueued, queue as usize, &mut || unsafe {
            (own.function)(queue, length, list, own.data)
        });
    }
    let (Some(around), (length, list, Some(function), data)) = (around, given) else { return send(given) };
    let own = Box::into_raw(Box::new(Wrapped { function, data, around, enqueued: call::origin() }));
    let status = send((length, list, Some(free), own.cast()));
    if status != CL_SUCCESS {
        // SAFETY: the driver refused the command, and so never uses the box.
        drop(unsafe { Box::from_raw(own) });
    }
    status
}

type NativeParameters =
    (Option<NativeKernel>, *mut c_void, usize, cl_uint, *const cl_mem, *const *const c_void);

/// A native kernel has no user data, so the layer's goes in front of the block of arguments, which the driver copies.
///
/// # Safety
/// `given` holds the program's arguments.
pub unsafe fn native_kernel(
    around: Option<Around>,
    given: NativeParameters,
    send: impl FnOnce(NativeParameters) -> cl_int,
) -> cl_int {
    /// The program's block follows at this distance, so that it stays aligned as the driver's copy is.
    const HEADER: usize = 128;
    const { assert!(size_of::<Wrapped<NativeKernel>>() <= HEADER) };
    unsafe extern "system" fn run(copy: *mut c_void) {
        // SAFETY: this is the driver's copy of the longer block, which starts with the header.
        let own = unsafe { copy.cast::<Wrapped<NativeKernel>>().read_unaligned() };
        let block = if own.data.is_null() { own.data } else { copy.wrapping_byte_add(HEADER) };
        // SAFETY: the program's function gets a copy of its own block.
        (own.around)(own.enqueued, 0, &mut || unsafe { (own.function)(block) });
    }
    let (function, block, size, length, objects, places) = given;
    // What the driver has to refuse, it gets as it is.
    let is_valid =
        block.is_null() == (size == 0) && places.is_null() == (length == 0) && (size > 0 || length == 0);
    let (Some(around), Some(function), true) = (around, function, is_valid) else { return send(given) };
    let mut longer = vec![0u8; HEADER + size];
    let start = longer.as_mut_ptr();
    let moved = |&place: &usize| (start as usize + HEADER).wrapping_add(place.wrapping_sub(block as usize));
    // SAFETY: there is room for the header and the program's `size` bytes, and `places` has `length` pointers.
    let moved: Vec<_> = unsafe {
        start.cast::<Wrapped<NativeKernel>>().write_unaligned(Wrapped {
            function,
            data: block,
            around,
            enqueued: call::origin(),
        });
        start.add(HEADER).copy_from(block.cast(), size);
        words(places, length).iter().map(moved).collect()
    };
    send((
        Some(run),
        start.cast(),
        HEADER + size,
        length,
        objects,
        if length == 0 { places } else { moved.as_ptr().cast() },
    ))
}
