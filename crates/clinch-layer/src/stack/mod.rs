//! Call stacks, cheap enough to take at every OpenCL call.
//!
//! How to unwind from each return address is read from `.eh_frame` once and cached, so a frame costs a few loads.
//! Stacks are interned, and leave the process only when a record mentions them. Capturing never calls `malloc` or
//! blocks on a lock of ours, so it works in `free` and in a fault handler.

mod intern;
mod python;
mod words;

use std::collections::BTreeSet;
use std::mem::MaybeUninit;

use clinch_model::record::RawFrame;
use clinch_model::{Record, StackId};

use crate::os::registers::Registers;
use crate::os::{modules, unwind};
pub use intern::is_crowded;
pub use python::{detect as detect_python, is_present as has_python};
pub use words::native_frames as frames;

/// Frames kept for one stack, from the innermost.
const MAX_FRAMES: usize = 48;
const MAX_PYTHON_FRAMES: usize = 12;
/// Frames of either kind that are kept once the table of stacks [`is_crowded`]. Few stacks differ in so few.
const FEW_FRAMES: usize = 4;

/// One active call of the program.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// An address inside the instruction that it is running, which for a caller is the call.
    pub pc: usize,
    /// Its lowest stack address.
    pub sp: usize,
    /// The end of its part of the stack, or `sp` if that is unknown. Its variables lie in `sp..cfa`.
    pub cfa: usize,
    raw: RawFrame,
}

/// The calling thread's stack, without the layer's own frames.
#[inline(never)]
pub fn capture() -> StackId {
    // SAFETY: the registers are those of this frame, which is live.
    unsafe { capture_from(Registers::current(), false) }
}

/// Whether a driver's code is among the frames of a stack.
pub fn passes_through_driver(stack: StackId) -> bool {
    frames(stack).any(|frame| modules::is_driver(frame.module))
}

/// Shows `visit` the program's frames on this thread, innermost first, until it returns `false`.
#[inline(never)]
pub fn walk(visit: impl FnMut(Frame) -> bool) {
    // SAFETY: the registers are those of this frame, which is live.
    unsafe { walk_from(Registers::current(), false, visit) }
}

/// The stack from the frame with these registers, with the layer's own frames if `with_layer`.
///
/// # Safety
/// `registers` describe a live frame of this thread.
#[inline(always)]
pub unsafe fn capture_from(registers: Registers, with_layer: bool) -> StackId {
    let mut words = [MaybeUninit::<u64>::uninit(); MAX_FRAMES + 2 * MAX_PYTHON_FRAMES];
    let (most, most_python) =
        if is_crowded() { (FEW_FRAMES, FEW_FRAMES) } else { (MAX_FRAMES, MAX_PYTHON_FRAMES) };
    let mut length = 0;
    let keep_native = |frame: Frame| {
        words[length].write(words::native(frame.raw));
        length += 1;
        length < most
    };
    // SAFETY: by the contract the frame is live.
    unsafe { walk_from(registers, with_layer, keep_native) };
    let end = length + 2 * most_python;
    python::walk(|file, function, line| {
        words[length..length + 2].copy_from_slice(&words::script(file, function, line).map(MaybeUninit::new));
        length += 2;
        length < end
    });
    // SAFETY: the first `length` words were written above.
    intern::id(unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), length) })
}

/// # Safety
/// `registers` describe a live frame of this thread.
#[inline(always)]
unsafe fn walk_from(mut registers: Registers, with_layer: bool, mut visit: impl FnMut(Frame) -> bool) {
    loop {
        let Registers { pc, sp, .. } = registers;
        let step = unwind::at(pc);
        // SAFETY: the frame is live, and the step is the one for its instruction.
        let caller = unsafe { step.caller(registers) };
        if with_layer || !step.in_layer() {
            let raw = RawFrame { module: step.module(), address: (pc - modules::base(step.module())) as u64 };
            if !visit(Frame { pc, sp, cfa: caller.map_or(sp, |caller| caller.sp), raw }) {
                return;
            }
        }
        match caller {
            Some(caller) if caller.pc != usize::MAX => registers = caller,
            _ => return,
        }
    }
}

/// The stacks and modules that the `clinch` program has not yet heard of from one process.
pub struct Unsent {
    pid: u32,
    stacks: BTreeSet<StackId>,
    modules: BTreeSet<u16>,
}

impl Unsent {
    pub fn for_process(pid: u32, wanted: impl Iterator<Item = StackId>) -> Unsent {
        let stacks: BTreeSet<_> =
            wanted.filter(|&stack| stack != StackId::NONE && intern::sent_by(stack) != pid).collect();
        let modules = stacks.iter().flat_map(|&stack| frames(stack)).map(|frame| frame.module);
        let modules = modules.filter(|&id| id != 0 && modules::sent_by(id) != pid).collect();
        Unsent { pid, stacks, modules }
    }

    pub fn records(&self) -> Vec<Record> {
        let modules = self.modules.iter().map(|&id| Record::Module { id, path: modules::path(id) });
        modules
            .chain(self.stacks.iter().map(|&id| Record::Stack {
                id,
                frames: frames(id).collect(),
                script: words::script_frames(id),
            }))
            .collect()
    }

    /// Only now may other threads count on them. Until then they send their own copies.
    pub fn delivered(self) {
        self.modules.iter().for_each(|&id| modules::mark_sent(id, self.pid));
        self.stacks.iter().for_each(|&id| intern::mark_sent(id, self.pid));
    }
}
