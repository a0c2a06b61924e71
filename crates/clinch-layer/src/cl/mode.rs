//! What a mode has to handle.

use std::sync::OnceLock;

use clinch_model::command::{Change, PointerKind, Setting};
use clinch_model::handles::Kind;
use clinch_sys::*;

use super::{Enqueue, Sent};

/// A job that the layer does: `check`, `stress` or `trace`.
///
/// A method that takes a closure must call it to have the driver do the work, and may change the arguments on the way.
/// None has a default, so a mode that forgets one does not compile. Each is `unsafe` because it takes the program's
/// arguments as they came.
pub trait Mode: Sync {
    /// Runs around every call of the program, outside all the other methods.
    unsafe fn call(&self, call: &Call, pass: &mut dyn FnMut() -> Outcome) -> Outcome;
    /// The program enqueues a command.
    unsafe fn enqueue(&self, command: Enqueue, send: &mut dyn FnMut(Enqueue) -> Sent) -> Sent;
    /// The program makes a buffer or an image that has its own bytes or the host's.
    unsafe fn create_memory(&self, request: NewMemory, make: &dyn Fn(NewMemory) -> cl_mem) -> cl_mem;
    /// The driver has made a kernel, perhaps as a copy of an `original`.
    unsafe fn kernel_created(&self, kernel: cl_kernel, original: Option<cl_kernel>);
    /// The program changes what a kernel's launches use.
    unsafe fn set(&self, kernel: cl_kernel, setting: Setting, pass: &mut dyn FnMut() -> cl_int) -> cl_int;
    /// The program allocates memory that it reaches by a pointer. The closure takes the size.
    unsafe fn allocate(&self, request: NewPointer, allocate: &dyn Fn(usize) -> usize) -> usize;
    /// The program frees such memory. The closure may be kept, and called later on any thread.
    unsafe fn free(&self, request: Free, free: Box<dyn FnOnce() -> cl_int + Send + Sync>) -> cl_int;
    /// The program makes, changes or lets go of a command buffer.
    unsafe fn change(&self, buffer: usize, change: Change, pass: &mut dyn FnMut() -> cl_int) -> cl_int;
    /// The program is about to call a function of an extension that the layer does not know.
    fn unknown(&self, what: Unknown);
}

static RUNNING: OnceLock<&'static dyn Mode> = OnceLock::new();

pub(super) fn start(mode: &'static dyn Mode) {
    RUNNING.get_or_init(|| mode);
}

/// The mode that is running.
#[inline]
pub fn mode() -> &'static dyn Mode {
    *RUNNING.get().expect("the mode starts before the first call")
}

/// Two modes as one. The first is nearer the program.
pub struct Both(pub &'static dyn Mode, pub &'static dyn Mode);

// In each method, the second mode gets what the first passes on, which meets the same contract.
#[allow(unsafe_op_in_unsafe_fn)]
impl Mode for Both {
    unsafe fn call(&self, call: &Call, pass: &mut dyn FnMut() -> Outcome) -> Outcome {
        self.0.call(call, &mut || self.1.call(call, pass))
    }

    unsafe fn enqueue(&self, command: Enqueue, send: &mut dyn FnMut(Enqueue) -> Sent) -> Sent {
        self.0.enqueue(command, &mut |command| self.1.enqueue(command, send))
    }

    unsafe fn create_memory(&self, request: NewMemory, make: &dyn Fn(NewMemory) -> cl_mem) -> cl_mem {
        self.0.create_memory(request, &|request| self.1.create_memory(request, make))
    }

    unsafe fn kernel_created(&self, kernel: cl_kernel, original: Option<cl_kernel>) {
        self.1.kernel_created(kernel, original);
        self.0.kernel_created(kernel, original);
    }

    unsafe fn set(&self, kernel: cl_kernel, setting: Setting, pass: &mut dyn FnMut() -> cl_int) -> cl_int {
        self.0.set(kernel, setting, &mut || self.1.set(kernel, setting, pass))
    }

    unsafe fn allocate(&self, request: NewPointer, allocate: &dyn Fn(usize) -> usize) -> usize {
        self.0.allocate(request, &|size| self.1.allocate(NewPointer { size, ..request }, allocate))
    }

    unsafe fn free(&self, request: Free, free: Box<dyn FnOnce() -> cl_int + Send + Sync>) -> cl_int {
        let second = self.1;
        self.0.free(request, Box::new(move || second.free(request, free)))
    }

    unsafe fn change(&self, buffer: usize, change: Change, pass: &mut dyn FnMut() -> cl_int) -> cl_int {
        self.0.change(buffer, change, &mut || self.1.change(buffer, change, pass))
    }

    fn unknown(&self, what: Unknown) {
        self.0.unknown(what);
        self.1.unknown(what);
    }
}

/// A function of OpenCL or of an extension.
pub struct Function {
    pub name: &'static str,
    /// Tells it from the other functions of this process.
    pub number: u16,
    pub role: Role,
}

/// What kind of function a name stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Create,
    Enqueue,
    Release,
    SetArgument,
    Other,
}

impl Function {
    pub const fn new(name: &'static str, number: u16) -> Function {
        Function { name, number, role: Role::of(name) }
    }
}

impl Role {
    pub const fn of(name: &str) -> Role {
        match name.as_bytes() {
            [_, _, b'C', b'r', b'e', b'a', b't', b'e', ..]
            | [_, _, b'I', b'm', b'p', b'o', b'r', b't', ..] => Role::Create,
            [_, _, b'E', b'n', b'q', b'u', b'e', b'u', b'e', ..] => Role::Enqueue,
            [_, _, b'R', b'e', b'l', b'e', b'a', b's', b'e', ..] => Role::Release,
            [_, _, b'S', b'e', b't', b'K', b'e', b'r', b'n', b'e', b'l', b'A', b'r', b'g', ..] => {
                Role::SetArgument
            }
            _ => Role::Other,
        }
    }
}

/// Any call of the program.
pub struct Call<'a> {
    pub function: &'static Function,
    /// Its first argument.
    pub first: usize,
    /// The handles among its arguments.
    pub handles: &'a [Option<(Kind, usize)>],
}

/// How a call ended.
#[derive(Clone, Copy)]
pub struct Outcome {
    pub status: cl_int,
    /// The handle or pointer, if the function returns one.
    pub address: Option<usize>,
}

/// A type that OpenCL's functions return.
pub trait Returned: Copy {
    /// What a function returns if the loader lacks it.
    const REFUSAL: Self;

    /// `status` is what the function stored through its parameter of that name, if it has one.
    fn outcome(self, status: cl_int) -> Outcome;
}

impl Returned for () {
    const REFUSAL: Self = ();

    fn outcome(self, status: cl_int) -> Outcome {
        Outcome { status, address: None }
    }
}

impl Returned for cl_int {
    const REFUSAL: Self = CL_INVALID_OPERATION;

    fn outcome(self, _: cl_int) -> Outcome {
        Outcome { status: self, address: None }
    }
}

impl Returned for *mut c_void {
    const REFUSAL: Self = std::ptr::null_mut();

    fn outcome(self, status: cl_int) -> Outcome {
        Outcome { status, address: Some(self as usize) }
    }
}

/// The arguments of a call that makes a buffer or an image.
#[derive(Clone, Copy)]
pub struct NewMemory {
    pub flags: cl_mem_flags,
    pub host: *mut c_void,
    /// Never null.
    pub status: *mut cl_int,
    /// The size of a buffer. An image has none yet.
    pub size: Option<usize>,
    /// An image's pitches of rows and slices in `host`.
    pub pitches: [usize; 2],
    /// Whether it has properties, mipmap levels or samples, with which it may be anything at all.
    pub is_special: bool,
}

/// The arguments of a call that allocates memory which is reached by a pointer.
#[derive(Clone, Copy)]
pub struct NewPointer {
    pub context: usize,
    pub size: usize,
    pub kind: PointerKind,
    pub flags: cl_svm_mem_flags,
}

/// The arguments of a call that frees such memory.
#[derive(Clone, Copy)]
pub struct Free {
    pub pointer: usize,
    /// Whether it first waits for the commands that use the memory.
    pub blocking: bool,
}

/// What a function that is not known seems to do, by its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unknown {
    /// It enqueues something, or otherwise orders commands.
    Command,
    /// It returns memory that the host may be unable to read.
    Allocation,
}
