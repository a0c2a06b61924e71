//! Which bytes an x86-64 instruction touches.

use std::ffi::CStr;
use std::sync::{Mutex, OnceLock};

use clinch_model::region::{Span, intersect};
use iced_x86::{
    Decoder, Instruction, InstructionInfoFactory, InstructionInfoOptions, Mnemonic, OpAccess, Register,
};
use libc::ucontext_t;

use crate::ways::next_symbol;

const LONGEST: usize = 15;
const PAGE: usize = 4096;

/// Functions of the C library whose own reads are too wide to trust, with how many strings or blocks each takes
/// and whether its third argument is their length.
const READERS: [(&CStr, usize, bool); 5] = [
    (c"memcmp", 2, true),
    (c"strcmp", 2, false),
    (c"strlen", 1, false),
    (c"strchr", 1, false),
    (c"strchrnul", 1, false),
];

struct Tools {
    /// It allocates when it is made, which a signal handler must not.
    factory: Mutex<InstructionInfoFactory>,
    readers: [usize; READERS.len()],
}

static TOOLS: OnceLock<Tools> = OnceLock::new();

pub struct Access {
    pub span: Span,
    pub writes: bool,
    /// Whether the program surely asked for these bytes, wherever the instruction is.
    pub exact: bool,
}

type Accesses = [Option<Access>; 2];

/// Does now what could not be done in a signal handler.
pub fn prepare() {
    TOOLS.get_or_init(|| {
        decode(&[0x90], 0);
        let readers = READERS.map(|(name, ..)| next_symbol(name) as usize);
        Tools { factory: Mutex::new(InstructionInfoFactory::new()), readers }
    });
}

/// What the next instruction will touch. `None` if it must not run with the trap flag set.
pub fn next(context: &ucontext_t) -> Option<Accesses> {
    let value = |register| value(context, register).unwrap_or(0) as usize;
    let pc = value(Register::RIP);
    if pc > isize::MAX as usize {
        return None;
    }
    if let Some(reader) = TOOLS.get()?.readers.iter().position(|&entry| entry == pc) {
        let (_, blocks, sized) = READERS[reader];
        let length = if sized { value(Register::RDX) } else { 1 };
        let read = |register| Access { span: span(value(register), length), writes: false, exact: true };
        return Some([Some(read(Register::RDI)), (blocks > 1).then(|| read(Register::RSI))]);
    }
    // SAFETY: these bytes are about to be run. The next page is read only if the instruction runs into it.
    let code = |length: usize| unsafe { std::slice::from_raw_parts(pc as *const u8, length) };
    let instruction =
        decode(code(LONGEST.min(PAGE - pc % PAGE)), pc).or_else(|| decode(code(LONGEST), pc))?;
    match instruction.mnemonic() {
        Mnemonic::Syscall => {
            system_call(value(Register::RAX), span(value(Register::RSI), value(Register::RDX)))
        }
        Mnemonic::Int | Mnemonic::Int3 | Mnemonic::Sysenter | Mnemonic::Xbegin => None,
        _ => Some(accesses(&instruction, context)),
    }
}

/// Whether the instruction that just ended wrote `word`. Its start is unknown, so every length is tried.
pub fn has_just_written(word: &Span, context: &ucontext_t) -> bool {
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
        SYS_rt_sigaction | SYS_rt_sigprocmask | SYS_rt_sigreturn | SYS_prctl | SYS_seccomp | SYS_ptrace => {
            None
        }
        _ => Some([None, None]),
    }
}

fn accesses(instruction: &Instruction, context: &ucontext_t) -> Accesses {
    use Mnemonic::{Vmaskmovpd, Vmaskmovps, Vpmaskmovd, Vpmaskmovq};
    let masked = instruction.op_mask() != Register::None
        || matches!(instruction.mnemonic(), Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq);
    let Some(mut factory) = TOOLS.get().filter(|_| !masked).and_then(|tools| tools.factory.lock().ok())
    else {
        return [None, None];
    };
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
            Some(Access { span: span(start as usize, length), writes, exact: length < 8 || copies })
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
