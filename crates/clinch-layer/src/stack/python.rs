//! The Python stack of this thread, without which a report on a Python program would name only the interpreter.
//!
//! OpenCL calls are often made without the interpreter's lock, and taking it could deadlock. It is not needed:
//! a thread's frames change only when that thread runs, and they keep their code and its names alive. So they are
//! read in place, by the layout of each known version of CPython. Other versions get native frames only.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;
use std::{mem, slice};

use crate::os::linker::global_symbol;

/// An address in the interpreter's memory.
type Address = usize;

/// The offsets that differ between versions.
struct Layout {
    /// The pointers to follow from a thread's state to its innermost frame.
    to_frame: &'static [usize],
    frame_caller: usize,
    frame_code: usize,
    /// Of the file name in a code object. The function's name follows it.
    code_file: usize,
    /// Of the bytecode in a code object, where a frame has an instruction pointer and no line.
    code_bytecode: Option<usize>,
    /// Of the characters in an ASCII string, and in any other.
    characters: [usize; 2],
}

const OBJECT_TYPE: usize = 8;
const STRING_LENGTH: usize = 16;
const STRING_STATE: usize = 32;
const FRAME_INSTRUCTION: usize = 56;

const V3_8: Layout = Layout {
    to_frame: &[24],
    frame_caller: 24,
    frame_code: 32,
    code_file: 104,
    code_bytecode: None,
    characters: [48, 72],
};
const V3_11: Layout =
    Layout { to_frame: &[56, 8], frame_caller: 48, code_file: 112, code_bytecode: Some(184), ..V3_8 };
const V3_12: Layout = Layout {
    to_frame: &[56, 0],
    frame_caller: 8,
    frame_code: 0,
    code_bytecode: Some(192),
    characters: [40, 56],
    ..V3_11
};
const V3_13: Layout = Layout { to_frame: &[72], code_bytecode: Some(200), ..V3_12 };
const V3_14: Layout = Layout { code_bytecode: Some(208), ..V3_13 };

struct Interpreter {
    layout: Layout,
    code_type: Address,
    string_type: Address,
    is_running: unsafe extern "C" fn() -> c_int,
    thread_state: unsafe extern "C" fn() -> Address,
    line_of_frame: unsafe extern "C" fn(Address) -> c_int,
    line_at: unsafe extern "C" fn(Address, c_int) -> c_int,
}

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();

/// The characters of a Python string.
pub struct Text<'a> {
    pub bytes: &'a [u8],
    /// Bytes for each character: 1, 2 or 4.
    pub width: usize,
}

/// Looks for an interpreter in this process.
pub fn detect() {
    if let Some(interpreter) = find() {
        let _ = INTERPRETER.set(interpreter);
    }
}

pub fn is_present() -> bool {
    INTERPRETER.get().is_some()
}

/// # Safety
/// `T` is the type of a pointer to that symbol.
unsafe fn symbol<T>(name: &CStr) -> Option<T> {
    let address = global_symbol(name);
    // SAFETY: `F` is a pointer to this function, and so one word.
    (!address.is_null()).then(|| unsafe { mem::transmute_copy(&address) })
}

fn find() -> Option<Interpreter> {
    // SAFETY: these are the types of CPython's stable interface, and the version is a static C string.
    unsafe {
        let version = symbol::<unsafe extern "C" fn() -> *const c_char>(c"Py_GetVersion")?;
        let version = CStr::from_ptr(version()).to_str().ok()?;
        // Builds without the lock, and those that trace references, have larger objects.
        if symbol::<Address>(c"_Py_MergeZeroLocalRefcount").or(symbol(c"PyModule_Create2TraceRefs")).is_some()
        {
            return None;
        }
        let layout = match version.strip_prefix("3.")?.split('.').next()? {
            "8" | "9" | "10" => V3_8,
            "11" => V3_11,
            "12" => V3_12,
            "13" => V3_13,
            "14" => V3_14,
            _ => return None,
        };
        Some(Interpreter {
            layout,
            code_type: symbol(c"PyCode_Type")?,
            string_type: symbol(c"PyUnicode_Type")?,
            is_running: symbol(c"Py_IsInitialized")?,
            thread_state: symbol(c"PyGILState_GetThisThreadState")?,
            line_of_frame: symbol(c"PyFrame_GetLineNumber")?,
            line_at: symbol(c"PyCode_Addr2Line")?,
        })
    }
}

/// Shows `visit` the file, function and line of each Python frame, innermost first, until it returns `false`.
#[inline(always)]
pub fn walk(mut visit: impl FnMut(Text<'_>, Text<'_>, u32) -> bool) {
    if let Some(interpreter) = INTERPRETER.get() {
        interpreter.walk(&mut visit);
    }
}

/// # Safety
/// `object` is live and has a word at `offset`.
unsafe fn field(object: Address, offset: usize) -> Address {
    // SAFETY: by the contract the object is alive.
    unsafe { ((object + offset) as *const Address).read_volatile() }
}

impl Interpreter {
    fn walk(&self, visit: &mut dyn FnMut(Text<'_>, Text<'_>, u32) -> bool) {
        let layout = &self.layout;
        // SAFETY: none of the functions needs the lock, the offsets are this version's, and all that is read
        // belongs to a live frame of this thread. The type of each object is checked before its fields are read.
        unsafe {
            let state = if (self.is_running)() != 0 { (self.thread_state)() } else { 0 };
            let mut frame =
                layout.to_frame.iter().fold(state, |at, &offset| if at == 0 { 0 } else { field(at, offset) });
            while frame != 0 {
                // The low bits are tags. Frames that only mark a call from C have no code, or a stand-in.
                let code = field(frame, layout.frame_code) & !3;
                if code != 0
                    && field(code, OBJECT_TYPE) == self.code_type
                    && let Some(file) =
                        self.text(field(code, layout.code_file)).filter(|file| file.bytes != b"<shim>")
                    && let Some(function) = self.text(field(code, layout.code_file + size_of::<Address>()))
                {
                    let line = match layout.code_bytecode {
                        Some(start) => (self.line_at)(
                            code,
                            field(frame, FRAME_INSTRUCTION).wrapping_sub(code + start) as c_int,
                        ),
                        None => (self.line_of_frame)(frame),
                    };
                    if !visit(file, function, line.max(0) as u32) {
                        return;
                    }
                }
                frame = field(frame, layout.frame_caller);
            }
        }
    }

    /// # Safety
    /// `string` is a live object.
    unsafe fn text(&self, string: Address) -> Option<Text<'_>> {
        // SAFETY: a compact string is immutable, and has its characters straight after its header.
        unsafe {
            if field(string, OBJECT_TYPE) != self.string_type {
                return None;
            }
            let state = field(string, STRING_STATE);
            let (width, compact, ascii) = (state >> 2 & 7, state >> 5 & 1 == 1, state >> 6 & 1 == 1);
            let start = string + self.layout.characters[usize::from(!ascii)];
            (compact && matches!(width, 1 | 2 | 4)).then(|| Text {
                bytes: slice::from_raw_parts(start as *const u8, field(string, STRING_LENGTH) * width),
                width,
            })
        }
    }
}
