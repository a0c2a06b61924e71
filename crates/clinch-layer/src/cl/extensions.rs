//! The functions of extensions. They have no slot in the table, so the program gets them by their names.
//!
//! Each driver has its own function of a name. So for each one that matters the program gets a *thunk*: a function
//! that knows the driver's address. It enters the modes as any other call does, and then calls the layer's function for
//! that name, which gets the driver's from [`extension!`].

use std::cell::Cell;
use std::ffi::CStr;
use std::mem::transmute;
use std::sync::OnceLock;

use clinch_model::command::Setting;
use clinch_sys::*;

use super::driver::DRIVER;
use super::{
    Call, Function, Outcome, Role, Unknown, command_buffers, commands, kernels, mode, pointers, stand_in,
};
use crate::{call, channel};

/// As many arguments as any extension's function has. All are integers or pointers, so passing on a few too many is
/// harmless.
pub type Arguments = [usize; 16];

macro_rules! untyped {
    ($($name:ident)*) => {
        type Untyped = unsafe extern "system" fn($($name: usize),*) -> usize;

        /// # Safety
        /// `function` is the address of an extension's function, and the arguments meet its contract.
        pub unsafe fn call_with(function: usize, [$($name),*]: Arguments) -> usize {
            // SAFETY: a function ignores the arguments that it has no parameters for.
            unsafe { transmute::<usize, Untyped>(function)($($name),*) }
        }

        unsafe extern "system" fn thunk<const HIGH: usize, const LOW: usize>($($name: usize),*) -> usize {
            // SAFETY: the arguments are the program's, for the function in this slot.
            unsafe { called(HIGH * 16 + LOW, [$($name),*]) }
        }
    };
}
untyped!(a b c d e f g h i j k l m n o p);

macro_rules! thunks {
    ($($high:literal)* ; $lows:tt) => { [$(thunks!($high $lows)),*] };
    ($high:literal [$($low:literal)*]) => { [$(thunk::<$high, $low>),*] };
}

static THUNKS: [[Untyped; 16]; 16] =
    thunks!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15; [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]);
static EXTENSIONS: [OnceLock<Extension>; 256] = [const { OnceLock::new() }; 256];

/// One driver's function.
struct Extension {
    function: Function,
    address: usize,
    handling: Handling,
}

#[derive(Clone, Copy)]
enum Handling {
    /// The layer has a function for it, at this address.
    Known(usize),
    /// It does something that the modes must be warned of.
    Unknown(Unknown),
    SetsArgument,
    /// It records a command in a command buffer.
    Records,
    /// It returns a new handle, which the modes learn from its outcome.
    Creates,
}

thread_local!(static REAL: Cell<usize> = const { Cell::new(0) });

/// The address of the driver's function whose thunk this thread has just entered.
pub fn real() -> usize {
    REAL.get()
}

/// The same as a function, whose type the place of use must give. It is to be taken before any other OpenCL call.
macro_rules! extension {
    ($name:ident) => {
        std::mem::transmute_copy(&$crate::cl::extensions::real())
    };
}
pub(super) use extension;

/// The address of the function that is called `$name`, if it is among those listed.
macro_rules! by_name {
    ($name:ident: $($function:ident)*) => {
        match $name {
            $(stringify!($function) => Some($function as *const () as usize),)*
            _ => None,
        }
    };
}
pub(super) use by_name;

pub fn install(table: &mut Table) {
    stand_in!(table: clGetExtensionFunctionAddress clGetExtensionFunctionAddressForPlatform);
    macro_rules! wrap {
        ($($name:ident)*) => {$(
            // SAFETY: a thunk takes whatever arguments the function does.
            table.$name = table.$name.map(|real| unsafe { transmute::<usize, Opaque>(thunk_for(stringify!($name), real as usize)) });
        )*};
    }
    // These are old enough to have a slot, so a program may call them without looking them up.
    wrap!(clCreateEventFromGLsyncKHR clCreateEventFromEGLSyncKHR clCreateFromEGLImageKHR clCreateSubDevicesEXT);
    wrap!(clEnqueueAcquireEGLObjectsKHR clEnqueueReleaseEGLObjectsKHR);
}

/// `None` for a function that no mode needs to see.
fn handling(name: &str) -> Option<Handling> {
    if let Some(known) = [commands::find, command_buffers::find, kernels::find, pointers::find]
        .iter()
        .find_map(|find| find(name))
    {
        return Some(Handling::Known(known));
    }
    Some(match Role::of(name) {
        Role::Create if !name.starts_with("clCreateSubDevices") => Handling::Creates,
        Role::Enqueue | Role::Create => Handling::Unknown(Unknown::Command),
        _ if command_buffers::records(name) => Handling::Records,
        Role::SetArgument => Handling::SetsArgument,
        _ if name.contains("Alloc") && !name.starts_with("clGet") => Handling::Unknown(Unknown::Allocation),
        _ => return None,
    })
}

/// What the program gets for the function `name`, which is really at `address`.
fn thunk_for(name: &str, address: usize) -> usize {
    let is_this = |extension: &Extension| extension.address == address && extension.function.name == name;
    let known = EXTENSIONS.iter().map_while(OnceLock::get).position(is_this);
    let add = || {
        let function = |slot| Function::new(String::leak(name.to_owned()), (Table::LEN + slot) as u16);
        let handling = handling(name)?;
        let claim = |(slot, place): &(usize, &OnceLock<Extension>)| {
            is_this(place.get_or_init(|| Extension { function: function(*slot), address, handling }))
        };
        let slot = EXTENSIONS.iter().enumerate().find(claim).map(|(slot, _)| slot);
        if slot.is_none() {
            channel::unchecked("the program looks up more functions of extensions than clinch has room for");
            mode().unknown(Unknown::Command);
        }
        slot
    };
    known.or_else(add).map_or(address, |slot| THUNKS[slot / 16][slot % 16] as usize)
}

/// # Safety
/// The arguments are the program's, for the function in this slot.
#[inline(never)]
unsafe fn called(slot: usize, arguments: Arguments) -> usize {
    let Extension { function, address, handling } =
        EXTENSIONS[slot].get().expect("a thunk's slot is filled first");
    // SAFETY: the arguments meet the contract of the driver's function, which the layer's function shares.
    unsafe {
        let real = || call_with(*address, arguments);
        if call::skips_modes() {
            return real();
        }
        let mut result = 0;
        let mut pass = || {
            REAL.set(*address);
            result = match *handling {
                Handling::Known(own) => call_with(own, arguments),
                Handling::Creates => real(),
                Handling::Records => command_buffers::record(function.name, arguments) as usize,
                Handling::SetsArgument => {
                    let setting = Setting::Unknown(Some(arguments[1] as cl_uint as usize));
                    mode().set(arguments[0] as _, setting, &mut || real() as cl_int) as usize
                }
                Handling::Unknown(what) => {
                    mode().unknown(what);
                    real()
                }
            };
            match (handling, function.role) {
                (Handling::Known(_) | Handling::Creates, Role::Create) => {
                    Outcome { status: CL_SUCCESS, address: Some(result) }
                }
                (Handling::Known(_), _)
                    if function.name.contains("Alloc") || function.name.contains("Remap") =>
                {
                    Outcome { status: CL_SUCCESS, address: Some(result) }
                }
                (Handling::Known(_) | Handling::Records, _) => {
                    Outcome { status: result as cl_int, address: None }
                }
                _ => Outcome { status: CL_SUCCESS, address: None },
            }
        };
        call::enter(&function.name, || {
            mode().call(&Call { function, first: arguments[0], handles: &[] }, &mut pass)
        });
        result
    }
}

/// # Safety
/// If `address` is not null, `name` is a C string.
unsafe fn looked_up(name: *const c_char, address: *mut c_void) -> *mut c_void {
    // SAFETY: the driver found a function of this name, so it is a C string.
    let name = (!address.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_str().ok()).flatten();
    name.map_or(address, |name| thunk_for(name, address as usize) as _)
}

unsafe extern "system" fn clGetExtensionFunctionAddress(name: *const c_char) -> *mut c_void {
    // SAFETY: the argument is the program's.
    unsafe { looked_up(name, DRIVER.clGetExtensionFunctionAddress(name)) }
}

unsafe extern "system" fn clGetExtensionFunctionAddressForPlatform(
    platform: cl_platform_id,
    name: *const c_char,
) -> *mut c_void {
    // SAFETY: the arguments are the program's.
    unsafe { looked_up(name, DRIVER.clGetExtensionFunctionAddressForPlatform(platform, name)) }
}
