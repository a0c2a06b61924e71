//! The handler of `SIGSEGV` and `SIGTRAP`. What is not the checker's goes to the action that the program chose.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::{mem, process, ptr};

use clinch_model::Origin;
use clinch_model::region::Span;
use libc::{SIGSEGV, SIGTRAP, sigaction, siginfo_t, ucontext_t};

use super::{allocator, library, pages, stepping, watchpoints};
use crate::check::interpose::signals::real_sigaction;
use crate::check::{self, Touch, thread};
use crate::{call, stack};

/// The program's actions for the two signals, once ours stands in front of them.
static ACTIONS: [Mutex<Option<sigaction>>; 2] = [const { Mutex::new(None) }; 2];
/// The process that they belong to. The child of a `vfork` shares this memory, but not the actions.
static OWNER: AtomicU32 = AtomicU32::new(0);

fn with_action<T>(signal: c_int, work: impl FnOnce(&mut Option<sigaction>) -> T) -> T {
    work(&mut ACTIONS[usize::from(signal == SIGTRAP)].lock().unwrap_or_else(PoisonError::into_inner))
}

/// Puts our handler in front of the program's action. `false` if the signal cannot be used.
pub fn take_over(signal: c_int) -> bool {
    with_action(signal, |action| {
        if action.is_none() && check::can_use_signals() {
            library::prepare();
            stepping::prepare();
            OWNER.store(process::id(), Relaxed);
            let program = real_sigaction(signal, None);
            *action = program.filter(|program| install(signal, program));
        }
        action.is_some()
    })
}

/// Does the program's `sigaction` if we have taken over that signal, and gives its old action.
pub fn exchange(signal: c_int, new: Option<sigaction>) -> Option<sigaction> {
    if !matches!(signal, SIGSEGV | SIGTRAP) || OWNER.load(Relaxed) != process::id() {
        return None;
    }
    with_action(signal, |action| {
        let old = (*action)?;
        *action = new.filter(|new| install(signal, new)).or(Some(old));
        Some(old)
    })
}

/// For the child of a fork: gives the signals back to the program.
pub fn hand_back() {
    for (signal, action) in [SIGSEGV, SIGTRAP].into_iter().zip(&ACTIONS) {
        if let Some(program) = action.try_lock().ok().and_then(|mut action| action.take()) {
            real_sigaction(signal, Some(&program));
        }
    }
}

fn install(signal: c_int, program: &sigaction) -> bool {
    let mut ours = *program;
    // A handler for stack overflows needs its own stack. Traps never do, and stepping wants the room.
    let kept = if signal == SIGSEGV { libc::SA_RESTART | libc::SA_ONSTACK } else { libc::SA_RESTART };
    ours.sa_flags = libc::SA_SIGINFO | libc::SA_NODEFER | (program.sa_flags & kept);
    ours.sa_sigaction = handle as *const () as usize;
    // SAFETY: the set is ours.
    unsafe {
        libc::sigfillset(&mut ours.sa_mask);
        libc::sigdelset(&mut ours.sa_mask, SIGSEGV);
        libc::sigdelset(&mut ours.sa_mask, SIGTRAP);
    }
    real_sigaction(signal, Some(&ours)).is_some()
}

/// The program's handler may throw or jump out of here, so this frame owns nothing.
unsafe extern "C-unwind" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: these are what the kernel gives a handler.
    let (details, state) = unsafe { (&*info, &mut *context.cast::<ucontext_t>()) };
    let examine = || if signal == SIGSEGV { fault(details, state) } else { trap(details, state) };
    let ours = thread::keeping_errno(|| allocator::without_malloc(examine));
    if !ours {
        // SAFETY: as above.
        unsafe { forward(signal, info, state) };
    }
}

fn fault(info: &siginfo_t, context: &ucontext_t) -> bool {
    thread_local!(static RETRIED_AT: Cell<usize> = const { Cell::new(0) });
    const ACCESS_DENIED: c_int = 2;
    if info.si_code != ACCESS_DENIED {
        return false;
    }
    // SAFETY: a fault has an address.
    let address = unsafe { info.si_addr() } as usize;
    let readable = !pages::hides(&(address..address + 1));
    if !pages::lift_at(address) {
        return RETRIED_AT.replace(pages::lifted()) != pages::lifted();
    }
    if !thread::is_busy() {
        let writes = readable || machine::fault_is_write(context);
        on_roomy_stack(&mut || touched(address..address + 1, writes, context));
    }
    true
}

fn trap(info: &siginfo_t, context: &mut ucontext_t) -> bool {
    let word = watchpoints::hit(info);
    if let Some(word) = word.clone().filter(|word| !word.is_empty() && thread::runs_program()) {
        let writes = stepping::has_just_written(&word, context);
        if writes || !library::may_overread(machine::pc(context)) {
            touched(word.clone(), writes, &machine::one_back(context, &word));
        }
    }
    let raised_on_purpose = info.si_code <= 0 || info.si_code == libc::SI_KERNEL;
    (!raised_on_purpose && stepping::step(context)) || word.is_some()
}

/// What the interrupted code is doing, as a site.
pub fn origin(context: &ucontext_t) -> Origin {
    // SAFETY: the context is that of the running handler.
    let stack = unsafe { stack::capture_signal(context) };
    Origin { call: "", stack, thread: call::thread(), number: call::number() }
}

pub fn touched(span: Span, writes: bool, context: &ucontext_t) {
    check::touched(Touch { span, writes }, || origin(context));
}

/// # Safety
/// The arguments are those of the running handler.
unsafe fn forward(signal: c_int, info: *mut siginfo_t, context: &mut ucontext_t) {
    // SAFETY: all zeros is the default action.
    let default: sigaction = unsafe { mem::zeroed() };
    let program = with_action(signal, |action| *action).unwrap_or(default);
    // SAFETY: the handler is the program's own for this signal, and gets the mask and arguments that it would have.
    unsafe {
        let sent = (*info).si_code <= 0;
        if program.sa_sigaction == libc::SIG_IGN && sent {
            return;
        }
        if matches!(program.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN) {
            real_sigaction(signal, Some(&default));
            // A fault comes again by itself, at the instruction that a core dump should show.
            if sent || signal == SIGTRAP {
                libc::raise(signal);
            }
            return;
        }
        if program.sa_flags & libc::SA_RESETHAND != 0 {
            exchange(signal, Some(default));
        }
        let mut mask = program.sa_mask;
        if program.sa_flags & libc::SA_NODEFER == 0 {
            libc::sigaddset(&mut mask, signal);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &context.uc_sigmask, ptr::null_mut());
        libc::pthread_sigmask(libc::SIG_BLOCK, &mask, ptr::null_mut());
        type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut ucontext_t);
        mem::transmute::<usize, Handler>(program.sa_sigaction)(signal, info, context);
    }
}

/// Runs `work` on a fresh stack, because the program's alternate signal stack may be only a few pages.
fn on_roomy_stack(mut work: &mut dyn FnMut()) {
    const SIZE: usize = 1 << 18;
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is ours alone, and the old stack pointer waits in a register that `run` preserves.
    unsafe {
        let base = libc::mmap(ptr::null_mut(), SIZE, access, kind, -1, 0);
        if base == libc::MAP_FAILED {
            return;
        }
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("xchg r12, rsp", "call {}", "mov rsp, r12", sym run,
            inout("r12") base.byte_add(SIZE) => _, in("rdi") &raw mut work, clobber_abi("C"));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mov x20, sp", "mov sp, x1", "bl {}", "mov sp, x20", sym run,
            out("x20") _, in("x1") base.byte_add(SIZE), in("x0") &raw mut work, clobber_abi("C"));
        libc::syscall(libc::SYS_munmap, base, SIZE);
    }
}

#[cfg(target_arch = "x86_64")]
mod machine {
    use super::{Span, ucontext_t};

    pub fn pc(context: &ucontext_t) -> usize {
        context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize
    }

    pub fn fault_is_write(context: &ucontext_t) -> bool {
        context.uc_mcontext.gregs[libc::REG_ERR as usize] & 2 != 0
    }

    /// Moves back into the instruction that touched `word`, unless it may have moved the stack pointer.
    pub fn one_back(context: &ucontext_t, word: &Span) -> ucontext_t {
        let mut earlier = *context;
        let registers = &mut earlier.uc_mcontext.gregs;
        registers[libc::REG_RIP as usize] -=
            i64::from(word.start.abs_diff(registers[libc::REG_RSP as usize] as usize) > 8);
        earlier
    }
}

#[cfg(target_arch = "aarch64")]
mod machine {
    use super::{Span, ucontext_t};

    pub fn pc(context: &ucontext_t) -> usize {
        context.uc_mcontext.pc as usize
    }

    /// Reads the syndrome register, which is one of the records that follow the general registers.
    pub fn fault_is_write(context: &ucontext_t) -> bool {
        const SYNDROME: u32 = 0x4553_5201;
        let mut record = (&raw const context.uc_mcontext.pstate).wrapping_add(2).cast::<u32>();
        // SAFETY: each record starts with its tag and size, and the last has size 0.
        unsafe {
            while *record != SYNDROME && *record.add(1) != 0 {
                record = record.byte_add(*record.add(1) as usize);
            }
            *record == SYNDROME && *record.add(2) & 1 << 6 != 0
        }
    }

    pub fn one_back(context: &ucontext_t, _: &Span) -> ucontext_t {
        *context
    }
}
