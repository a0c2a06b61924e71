//! Which bytes an x86-64 instruction touches.

use std::ffi::CStr;
use std::sync::OnceLock;

use clinch_model::judge::{Certainty, Touch};
use clinch_model::region::{Span, intersect};
use iced_x86::{
    Decoder, Instruction, InstructionInfoFactory, InstructionInfoOptions, Mnemonic, OpAccess, Register,
};
use libc::ucontext_t;

use super::{c_library, speculation};
use crate::os::{machine, maps, objects, unwind};

const LONGEST: usize = 15;
const PAGE: usize = 4096;
/// A function is decoded from its start for no more bytes than this.
const LONGEST_FUNCTION: usize = 1 << 16;

/// Functions of the C library whose own reads are too wide to trust, with how many strings or blocks each takes
/// and whether its third argument is their length.
const READERS: [(&CStr, usize, bool); 5] = [
    (c"memcmp", 2, true),
    (c"strcmp", 2, false),
    (c"strlen", 1, false),
    (c"strchr", 1, false),
    (c"strchrnul", 1, false),
];

/// Where each of them begins.
static READER_ENTRIES: OnceLock<[Option<usize>; READERS.len()]> = OnceLock::new();

pub struct Access {
    pub span: Span,
    pub writes: bool,
    /// Whether the program asked for just these bytes, as with a system call or a copy.
    exact: bool,
}

type Accesses = [Option<Access>; 2];

/// The instruction that is about to run, and what it will touch.
pub struct Step {
    instruction: Instruction,
    pub accesses: Accesses,
}

impl Step {
    pub fn returns(&self) -> bool {
        self.instruction.mnemonic() == Mnemonic::Ret
    }

    /// One of its accesses as a touch, unless the program cannot be said to make it.
    pub fn touch(&self, access: &Access, context: &ucontext_t) -> Option<Touch> {
        let (span, pc) = (access.span.clone(), self.instruction.ip() as usize);
        if self.instruction.mnemonic() == Mnemonic::Syscall {
            return Some(Touch::by_transfer(span, access.writes));
        }
        if access.writes || access.exact || c_library::copies(pc) {
            return Some(Touch::exact(span, access.writes));
        }
        let flags = context.uc_mcontext.gregs[libc::REG_EFL as usize];
        if (span.len() >= 8 && c_library::has(pc)) || speculation::is_discarded(&self.instruction, flags) {
            return None;
        }
        let certainty = if speculation::may_be_unused(&self.instruction) {
            Certainty::Doubtful
        } else {
            Certainty::Loaded
        };
        Some(Touch { span, writes: false, certainty })
    }
}

/// Does now what could not be done in a signal handler.
pub fn prepare() {
    READER_ENTRIES.get_or_init(|| {
        decode(&[0x90], 0);
        c_library::prepare();
        READERS.map(|(name, ..)| objects::in_c_library(name))
    });
}

/// The instruction at `pc`.
///
/// # Safety
/// A thread is about to run it, or may do so after a few more.
pub unsafe fn at(pc: usize) -> Option<Instruction> {
    // SAFETY: these bytes are code. The next page is read only if the instruction runs into it.
    let code = |length: usize| unsafe { std::slice::from_raw_parts(pc as *const u8, length) };
    decode(code(LONGEST.min(PAGE - pc % PAGE)), pc).or_else(|| decode(code(LONGEST), pc))
}

/// What the thread does next. `None` if that must not run with the trap flag set.
pub fn next(context: &ucontext_t) -> Option<Step> {
    let value = |register| value(context, register).unwrap_or(0) as usize;
    // A program that jumps to nowhere must crash by itself.
    let pc = Some(machine::pc(context))
        .filter(|&pc| pc <= isize::MAX as usize && !maps::is_unmapped(&(pc..pc + 1)))?;
    // SAFETY: the thread runs it next.
    let instruction = unsafe { at(pc) }?;
    if let Some(reader) = READER_ENTRIES.get()?.iter().position(|&entry| entry == Some(pc)) {
        let (_, blocks, sized) = READERS[reader];
        let length = if sized { value(Register::RDX) } else { 1 };
        let read = |register| Access { span: span(value(register), length), writes: false, exact: true };
        return Some(Step {
            instruction,
            accesses: [Some(read(Register::RDI)), (blocks > 1).then(|| read(Register::RSI))],
        });
    }
    let accesses = match instruction.mnemonic() {
        Mnemonic::Syscall => {
            system_call(value(Register::RAX), span(value(Register::RSI), value(Register::RDX)))?
        }
        Mnemonic::Int | Mnemonic::Int3 | Mnemonic::Sysenter | Mnemonic::Xbegin => return None,
        // The program would see the trap flag, and might restore it at any time.
        Mnemonic::Pushf | Mnemonic::Pushfq | Mnemonic::Popf | Mnemonic::Popfq | Mnemonic::Iretq => {
            return None;
        }
        _ => accesses(&instruction, context),
    };
    Some(Step { instruction, accesses })
}

/// The read of `address` that the next instruction could not make.
pub fn read_that_faulted(address: usize, context: &ucontext_t) -> Option<Touch> {
    // SAFETY: the thread runs it next.
    let instruction = unsafe { at(machine::pc(context)) }?;
    read_of(&(address..address + 1), instruction, context).map_or(
        Some(Touch::exact(address..address + 1, false)),
        |(step, access)| {
            // A string function reads ahead only within a page, so a fault of its own is a true read too.
            let is_own = c_library::has(machine::pc(context));
            if is_own {
                Some(Touch::exact(address..address + 1, false))
            } else {
                step.touch(&access, context)
            }
        },
    )
}

/// The touch of `word` by the instruction that just ended, and a context from inside that instruction.
pub fn touch_that_trapped(word: &Span, context: &ucontext_t) -> Option<(Touch, ucontext_t)> {
    let (pc, mut earlier) = (machine::pc(context), *context);
    let registers = &mut earlier.uc_mcontext.gregs;
    // Not if the instruction may have moved the stack pointer.
    registers[libc::REG_RIP as usize] -=
        i64::from(word.start.abs_diff(registers[libc::REG_RSP as usize] as usize) > 8);
    let writes = has_just_written(word, context);
    let touch = match ended_at(pc)
        .filter(|_| !writes && !c_library::has(pc))
        .and_then(|it| read_of(word, it, context))
    {
        Some((step, access)) => step.touch(&access, context)?,
        None if !writes && c_library::has(pc) && !c_library::copies(pc) => return None,
        None => Touch::exact(word.clone(), writes),
    };
    Some((touch, earlier))
}

/// The read by which `instruction` reaches `bytes`. `None` if it has no plain operand in memory.
fn read_of(bytes: &Span, instruction: Instruction, context: &ucontext_t) -> Option<(Step, Access)> {
    instruction.op_kinds().any(|kind| kind == iced_x86::OpKind::Memory).then_some(())?;
    // Once it has run, it may have overwritten the register that held the address.
    let known =
        accesses(&instruction, context).into_iter().flatten().find(|it| intersect(&it.span, bytes).is_some());
    let span = known.map_or(bytes.clone(), |access| access.span);
    Some((Step { instruction, accesses: [None, None] }, Access { span, writes: false, exact: false }))
}

/// The instruction before `pc`. Lengths vary, so it is found by decoding from the start of the function.
fn ended_at(pc: usize) -> Option<Instruction> {
    let start = unwind::function_at(pc - 1).filter(|&start| pc - start <= LONGEST_FUNCTION)?;
    // SAFETY: these bytes are the code of a function that is running.
    let code = unsafe { std::slice::from_raw_parts(start as *const u8, pc - start) };
    Decoder::with_ip(64, code, start as u64, 0).into_iter().last().filter(|last| !last.is_invalid())
}

/// Whether the instruction that just ended wrote `word`. Its start is unknown, so every length is tried.
fn has_just_written(word: &Span, context: &ucontext_t) -> bool {
    let value = |register| value(context, register).unwrap_or(0) as usize;
    let pc = value(Register::RIP);
    // SAFETY: the bytes are in the page that is being run, or in the instruction that was.
    let code =
        |start: usize, length: usize| unsafe { std::slice::from_raw_parts(start as *const u8, length) };
    let room = LONGEST.min((pc - 1) % PAGE + 1);
    let ended = (1..=room).filter_map(|n| decode(code(pc - n, n), pc - n).filter(|found| found.len() == n));
    // A repeated string instruction may be stopped half way, with its pointers already past the word.
    let midway = decode(code(pc, 3.min(PAGE - pc % PAGE)), pc).filter(Instruction::has_rep_prefix);
    let past = |register| value(register).wrapping_sub(word.start);
    let by_string = |found: &Instruction| {
        let repeats = found.is_string_instruction() && found.has_rep_prefix();
        repeats && (found.op1_register() != Register::None || past(Register::RDI) < past(Register::RSI))
    };
    let by_store = |found: &Instruction| {
        let mut accesses = accesses(found, context).into_iter().flatten();
        accesses.any(|access| access.writes && intersect(&access.span, word).is_some())
    };
    let pushed = past(Register::RSP).wrapping_add(7) < 15;
    pushed
        || midway.as_ref().is_some_and(by_string)
        || ended.into_iter().any(|it| by_string(&it) || by_store(&it))
}

#[allow(non_upper_case_globals, reason = "the names are the C library's")]
fn system_call(number: usize, buffer: Span) -> Option<Accesses> {
    use libc::*;
    let access = |writes| Some([Some(Access { span: buffer.clone(), writes, exact: true }), None]);
    match number as c_long {
        SYS_read | SYS_pread64 | SYS_recvfrom => access(true),
        SYS_write | SYS_pwrite64 | SYS_sendto => access(false),
        // These would pass the flag on to other code, or take the trap away from us.
        SYS_clone | SYS_clone3 | SYS_fork | SYS_vfork | SYS_execve | SYS_execveat => None,
        SYS_rt_sigaction | SYS_rt_sigprocmask | SYS_sigaltstack | SYS_rt_sigreturn | SYS_prctl
        | SYS_seccomp | SYS_ptrace => None,
        _ => Some([None, None]),
    }
}

fn accesses(instruction: &Instruction, context: &ucontext_t) -> Accesses {
    use Mnemonic::{Vmaskmovpd, Vmaskmovps, Vpmaskmovd, Vpmaskmovq};
    let masked = instruction.op_mask() != Register::None
        || matches!(instruction.mnemonic(), Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq);
    if masked {
        return [None, None];
    }
    let mut factory = InstructionInfoFactory::new();
    let mut found = factory
        .info_options(instruction, InstructionInfoOptions::NO_REGISTER_USAGE)
        .used_memory()
        .iter()
        .filter_map(|memory| {
            let copies = instruction.is_string_instruction()
                && instruction.has_rep_prefix()
                && instruction.rflags_modified() == 0;
            let (writes, length) = match memory.access() {
                OpAccess::Read => (false, memory.memory_size().size()),
                OpAccess::Write | OpAccess::ReadWrite | OpAccess::ReadCondWrite => {
                    (true, memory.memory_size().size())
                }
                access @ (OpAccess::CondRead | OpAccess::CondWrite) if copies => {
                    let count = value(context, Register::RCX)? as usize;
                    (access == OpAccess::CondWrite, count.saturating_mul(instruction.memory_size().size()))
                }
                _ => return None,
            };
            let start = memory.virtual_address(0, |register, _, _| value(context, register))?;
            Some(Access { span: span(start as usize, length), writes, exact: copies })
        });
    [found.next(), found.next()]
}

fn decode(code: &[u8], pc: usize) -> Option<Instruction> {
    Some(Decoder::with_ip(64, code, pc as u64, 0).decode()).filter(|instruction| !instruction.is_invalid())
}

fn span(start: usize, length: usize) -> Span {
    start..start.saturating_add(length)
}

/// `None` for a vector register, so such accesses go unseen.
fn value(context: &ucontext_t, register: Register) -> Option<u64> {
    use libc::*;
    const NUMBERED: [c_int; 16] = [
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, //
        REG_R8, REG_R9, REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15,
    ];
    let name = match register {
        Register::ES | Register::CS | Register::SS | Register::DS => return Some(0),
        // SAFETY: this cannot fail. The C library keeps a thread's handle at the base of this segment.
        Register::FS => return Some(unsafe { pthread_self() }),
        Register::RIP => REG_RIP,
        _ if register.is_gpr64() => *NUMBERED.get(register.number())?,
        _ => return None,
    };
    Some(context.uc_mcontext.gregs[name as usize] as u64)
}
