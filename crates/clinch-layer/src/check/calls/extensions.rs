//! Extension functions. The checker cannot judge them, but must not be misled by what they do.

use std::ffi::CStr;
use std::sync::OnceLock;

use clinch_model::Notice;
use clinch_sys::*;

use super::enqueue::{Call, enqueue};
use super::every::checked;
use super::{driver, objects, query, stand_in};
use crate::check::judge::{Checker, Work};
use crate::check::thread::here;
use crate::check::with;
use crate::{call, channel};

/// More than any extension function has. All are integers or pointers, so passing on a few too many is harmless.
const ARGUMENTS: usize = 12;

#[rustfmt::skip]
type Function = unsafe extern "system" fn(
    usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize,
) -> usize;

/// What an extension function may do that matters here.
#[derive(Clone, Copy)]
enum Deed {
    /// Enqueues one ordinary command. It has this many parameters, and the second says whether it blocks.
    Enqueues { parameters: usize, may_block: bool },
    /// Enqueues something whose order is not known.
    Orders,
    /// Returns a new handle.
    Creates,
    /// Returns memory that the host may be unable to read.
    Allocates,
    /// Sets a kernel's argument.
    SetsArgument,
}

struct Extension {
    name: &'static str,
    function: Function,
    deed: Deed,
}

static EXTENSIONS: [OnceLock<Extension>; 128] = [const { OnceLock::new() }; 128];

pub fn fill(table: &mut Table) {
    stand_in!(table: clGetExtensionFunctionAddress clGetExtensionFunctionAddressForPlatform);
    macro_rules! wrap {
        ($($name:ident)*) => {$(
            // SAFETY: a thunk takes whatever arguments the function does.
            table.$name = table.$name.map(|function| unsafe {
                std::mem::transmute::<*mut c_void, Opaque>(thunk_for(stringify!($name), function as *mut c_void))
            });
        )*};
    }
    // These are old enough to have a slot, so a program may call them without looking them up.
    wrap!(clCreateEventFromGLsyncKHR clCreateEventFromEGLSyncKHR clCreateFromEGLImageKHR clCreateSubDevicesEXT);
    wrap!(clEnqueueAcquireEGLObjectsKHR clEnqueueReleaseEGLObjectsKHR);
}

fn deed(name: &str) -> Option<Deed> {
    let enqueues = |parameters| Deed::Enqueues { parameters, may_block: false };
    let is = |prefix| name.starts_with(prefix);
    Some(match name {
        "clEnqueueCommandBufferKHR" => enqueues(6),
        "clEnqueueMemcpyINTEL" => Deed::Enqueues { parameters: 8, may_block: true },
        "clEnqueueMemFillINTEL" => enqueues(8),
        "clEnqueueMemsetINTEL" | "clEnqueueMigrateMemINTEL" | "clEnqueueMemAdviseINTEL" => enqueues(7),
        "clEnqueueMigrateMemObjectEXT" => enqueues(7),
        _ if is("clEnqueueAcquire") || is("clEnqueueRelease") => enqueues(6),
        "clMemBlockingFreeINTEL" => Deed::Orders,
        _ if is("clEnqueue") || is("clCreateSubDevices") => Deed::Orders,
        _ if is("clCreate") || is("clImport") => Deed::Creates,
        _ if is("clSetKernelArg") => Deed::SetsArgument,
        _ if name.contains("Alloc") && !is("clGet") && !is("clHost") => Deed::Allocates,
        _ => return None,
    })
}

#[rustfmt::skip]
unsafe extern "system" fn thunk<const HIGH: usize, const LOW: usize>(
    a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, h: usize, i: usize, j: usize, k: usize, l: usize,
) -> usize {
    // SAFETY: the arguments are the program's.
    unsafe { called(HIGH * 16 + LOW, [a, b, c, d, e, f, g, h, i, j, k, l]) }
}

macro_rules! thunks {
    ($($high:literal)* ; $lows:tt) => { [$(thunks!($high $lows)),*] };
    ($high:literal [$($low:literal)*]) => { [$(thunk::<$high, $low>),*] };
}

static THUNKS: [[Function; 16]; 8] = thunks!(0 1 2 3 4 5 6 7; [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]);

impl Extension {
    unsafe fn call(&self, [a, b, c, d, e, f, g, h, i, j, k, l]: [usize; ARGUMENTS]) -> usize {
        // SAFETY: the caller vouches for the arguments.
        unsafe { (self.function)(a, b, c, d, e, f, g, h, i, j, k, l) }
    }

    fn went_unchecked(&self, what: &str) {
        channel::notice(
            Notice::unchecked(format!("`{}` is an extension, so {what}", self.name))
                .at(here().site("called", "")),
        );
    }

    unsafe fn run(&self, arguments: [usize; ARGUMENTS]) -> usize {
        match self.deed {
            Deed::Enqueues { parameters, may_block } => {
                // SAFETY: the arguments are the program's.
                return unsafe { self.enqueue(arguments, parameters, may_block) };
            }
            Deed::Orders => {
                self.went_unchecked(
                    "from there on the order of commands is not known, and races are not looked for",
                );
                with(Checker::lose_track);
            }
            Deed::Allocates => {
                self.went_unchecked("from there on host memory is not watched for early reads and writes");
                with(Checker::stop_guarding);
            }
            Deed::SetsArgument => {
                with(|checker| checker.forget_argument(arguments[0], arguments[1] as u32 as usize));
            }
            Deed::Creates => {}
        }
        // SAFETY: the arguments are the program's, and the result is the driver's.
        unsafe {
            let result = self.call(arguments);
            if matches!(self.deed, Deed::Creates) && result != 0 && !objects::created(self.name, result) {
                with(|checker| checker.created_unseen(Some(result)));
            }
            result
        }
    }

    /// The driver goes first, because only the command's event tells which queue it is on.
    unsafe fn enqueue(&self, mut arguments: [usize; ARGUMENTS], parameters: usize, may_block: bool) -> usize {
        self.went_unchecked("the memory that its commands use is not checked");
        with(Checker::drop_all_guards);
        let [count, waits, wanted] = [3, 2, 1].map(|back| arguments[parameters - back]);
        let mut made: cl_event = std::ptr::null_mut();
        arguments[parameters - 1] = &raw mut made as usize;
        // SAFETY: the arguments are the program's, but for the event, which is then handed over or released.
        unsafe {
            let status = self.call(arguments);
            if status as cl_int != CL_SUCCESS || made.is_null() {
                return status;
            }
            let queue: usize = query!(clGetEventInfo(made), CL_EVENT_COMMAND_QUEUE).unwrap_or(0);
            let (blocking, event) =
                (if may_block { arguments[1] as cl_bool } else { CL_FALSE }, wanted as *mut cl_event);
            let call =
                Call { queue: queue as _, blocking, count: count as cl_uint, waits: waits as _, event };
            enqueue(call, Work::Wild(&[], &[]), |_| {
                event.as_mut().into_iter().for_each(|event| *event = made);
                CL_SUCCESS
            });
            if event.is_null() {
                driver!(clReleaseEvent)(made);
            }
            status
        }
    }
}

#[inline(never)]
unsafe fn called(slot: usize, arguments: [usize; ARGUMENTS]) -> usize {
    let extension = EXTENSIONS[slot].get().expect("a thunk is handed out only once its slot is filled");
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe {
        if call::inside() {
            return extension.call(arguments);
        }
        call::enter_as(&extension.name, || {
            checked(extension.name, &[], || (extension.run(arguments), CL_SUCCESS))
        })
    }
}

/// What the program gets for the function `name`, which is really at `address`.
unsafe fn wrapped(name: *const c_char, address: *mut c_void) -> *mut c_void {
    // SAFETY: the driver found a function of this name, so it is a C string.
    let name = (!address.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_str().ok()).flatten();
    name.map_or(address, |name| thunk_for(name, address))
}

fn thunk_for(name: &str, address: *mut c_void) -> *mut c_void {
    let Some(deed) = deed(name) else { return address };
    // SAFETY: see `ARGUMENTS`.
    let function = unsafe { std::mem::transmute::<*mut c_void, Function>(address) };
    let claim = |slot: &OnceLock<Extension>| {
        let taken = slot.get_or_init(|| Extension { name: String::leak(name.to_owned()), function, deed });
        taken.function as *mut c_void == address && taken.name == name
    };
    let Some(slot) = EXTENSIONS.iter().position(claim) else {
        channel::notice(Notice::unchecked(
            "the program looks up too many extension functions, so races are not looked for",
        ));
        with(Checker::lose_track);
        return address;
    };
    THUNKS[slot / 16][slot % 16] as *mut c_void
}

unsafe extern "system" fn clGetExtensionFunctionAddress(name: *const c_char) -> *mut c_void {
    // SAFETY: the argument is the program's.
    unsafe { wrapped(name, driver!(clGetExtensionFunctionAddress)(name)) }
}

unsafe extern "system" fn clGetExtensionFunctionAddressForPlatform(
    platform: cl_platform_id,
    name: *const c_char,
) -> *mut c_void {
    // SAFETY: the arguments are the program's.
    unsafe { wrapped(name, driver!(clGetExtensionFunctionAddressForPlatform)(platform, name)) }
}
