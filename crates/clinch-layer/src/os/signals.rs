//! The layer's handler for faults, and the program's own actions behind it.
//!
//! The handler stands in front of an action only where it has a job: the signal is about to end the process, or a
//! mode has [claimed](claim) it. The program's `sigaction` then sets and reads a stored action, as if it were in force.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{mem, process, ptr};

use libc::{
    SIG_DFL, SIG_IGN, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, sigaction, siginfo_t, ucontext_t,
};

use super::elf::Next;
use super::registers::Registers;
use super::threads::{self, Signals};
use super::{HOOKS, catch, keeping_errno, objects, signal_stack};

/// The signals of a crash.
const FAULTS: [c_int; 6] = [SIGSEGV, SIGTRAP, SIGBUS, SIGFPE, SIGILL, SIGABRT];
/// Other signals that only a running thread brings on itself.
const SYNCHRONOUS: [c_int; 3] = [libc::SIGPIPE, libc::SIGXFSZ, libc::SIGSYS];

/// Looks at a fault before the program does, and gives `true` if it was the mode's own.
pub type Examine = fn(c_int, &siginfo_t, &mut ucontext_t) -> bool;

#[derive(Clone, Copy)]
struct State {
    /// The program's action, while ours stands in front of it.
    program: Option<sigaction>,
    is_claimed: bool,
}

static STATES: Mutex<[State; FAULTS.len()]> =
    Mutex::new([State { program: None, is_claimed: false }; FAULTS.len()]);
static EXAMINE: OnceLock<Examine> = OnceLock::new();
/// The process that the states belong to. The child of a `vfork` shares this memory, but not the actions.
static OWNER: AtomicU32 = AtomicU32::new(0);
/// The signals for which the program has a handler.
static HANDLED: AtomicU64 = AtomicU64::new(0);

/// A crash of the calling thread.
#[derive(Clone, Copy)]
pub struct Fault {
    pub signal: c_int,
    /// The address that could not be read or written.
    pub address: Option<usize>,
    /// Whether an instruction caused it. Otherwise the signal was sent, as by `abort`.
    pub by_instruction: bool,
    /// Whether it ends the process. Otherwise a handler of the program gets the signal next.
    pub is_fatal: bool,
    /// Those of the frame that crashed, which stays live while this is reported.
    pub registers: Registers,
}

pub(super) static SIGACTION: Next = Next::new(c"sigaction");

pub(super) type Sigaction =
    unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;

/// Sets the action that the kernel takes, if `new` is given, and gives the old one.
fn real_sigaction(signal: c_int, new: Option<&libc::sigaction>) -> Option<libc::sigaction> {
    // SAFETY: an action is plain data, and both outlive the call.
    unsafe {
        let mut old = mem::zeroed();
        (SIGACTION.get::<Sigaction>()(signal, new.map_or(ptr::null(), ptr::from_ref), &mut old) == 0)
            .then_some(old)
    }
}

/// Signals are blocked meanwhile, because a handler may call `sigaction`. `None` if the signal is not ours to keep.
fn with_state<T>(signal: c_int, work: impl FnOnce(&mut State) -> T) -> Option<T> {
    let index =
        FAULTS.iter().position(|&fault| fault == signal).filter(|_| OWNER.load(Relaxed) == process::id())?;
    let before = Signals::ALL.apply(libc::SIG_BLOCK);
    let result = work(&mut STATES.lock().unwrap_or_else(PoisonError::into_inner)[index]);
    before.apply(libc::SIG_SETMASK);
    Some(result)
}

fn is_function(action: &sigaction) -> bool {
    !matches!(action.sa_sigaction, SIG_DFL | SIG_IGN)
}

fn is_ours(action: &sigaction) -> bool {
    action.sa_sigaction == handle as *const () as usize
}

/// Whether this is likely the last that the process does with the signal. A handler that is reset as it runs is one
/// for crashes, and `abort` resets any handler that returns.
fn is_final(signal: c_int, action: &sigaction) -> bool {
    action.sa_sigaction == SIG_DFL
        || (is_function(action) && (signal == SIGABRT || action.sa_flags & libc::SA_RESETHAND != 0))
}

impl State {
    /// Makes `program` the program's action, with ours in front of it if that is needed.
    fn set(&mut self, signal: c_int, program: sigaction) -> bool {
        let in_front = self.is_claimed || is_final(signal, &program);
        let mut action = program;
        if in_front {
            // A handler of the program runs on the stack that it asked for. Only traps come to code with no room.
            let own_stack = if signal == SIGTRAP || !is_function(&program) { libc::SA_ONSTACK } else { 0 };
            let kept = program.sa_flags & (libc::SA_RESTART | libc::SA_ONSTACK);
            action.sa_flags = libc::SA_SIGINFO | libc::SA_NODEFER | own_stack | kept;
            action.sa_sigaction = handle as *const () as usize;
            action.sa_mask = all_but_faults();
        }
        let is_set = real_sigaction(signal, Some(&action)).is_some();
        if is_set {
            self.program = in_front.then_some(program);
        }
        is_set
    }

    /// The action that the program believes to be in force.
    fn get(&self, signal: c_int) -> Option<sigaction> {
        let real = real_sigaction(signal, None)?;
        if is_ours(&real) { self.program } else { Some(real) }
    }
}

/// What the layer's own code blocks. A fault with its signal blocked would end the process before any handler ran.
fn all_but_faults() -> libc::sigset_t {
    /// By these the C library cancels a thread, and makes all threads change their user.
    const RESERVED: [c_int; 2] = [32, 33];
    // SAFETY: a set is plain data, which begins with the kernel's.
    unsafe {
        let mut set: libc::sigset_t = mem::zeroed();
        let faults = FAULTS.iter().chain(&RESERVED).fold(0, |all, &signal| all | Signals::only(signal).0);
        (&raw mut set).cast::<u64>().write(!faults);
        set
    }
}

pub(super) fn start() {
    /// The child of a fork is not watched, so it gets the actions back.
    extern "C" fn forked() {
        for (signal, state) in FAULTS.into_iter().zip(STATES.try_lock().iter().flat_map(|states| **states)) {
            real_sigaction(signal, state.get(signal).as_ref());
        }
    }
    OWNER.store(process::id(), Relaxed);
    for signal in FAULTS {
        with_state(signal, |state| state.get(signal).map(|program| state.set(signal, program)));
    }
    for signal in 1..=libc::SIGRTMAX() {
        let is_programs =
            |action: &sigaction| objects::at(action.sa_sigaction, objects::Object::is_driver) != Some(true);
        if let Some(action) = real_sigaction(signal, None).filter(is_function).filter(is_programs) {
            note_action(signal, &action);
        }
    }
    super::process::in_forked_child(forked);
}

/// Runs `work` with all but the faults blocked. A thread that it starts then takes no signal meant for the program.
pub fn while_blocked<T>(work: impl FnOnce() -> T) -> T {
    let before = Signals::of(&all_but_faults()).apply(libc::SIG_SETMASK);
    let result = work();
    before.apply(libc::SIG_SETMASK);
    result
}

/// Has `examine` see each such signal first. `false` if that cannot be done.
pub fn claim(signal: c_int, examine: Examine) -> bool {
    EXAMINE.get_or_init(|| examine);
    let claim = |state: &mut State| {
        let real = real_sigaction(signal, None)?;
        let program = match state.program {
            // It was replaced by a way that is not interposed, and the new handler may pass signals on to ours.
            Some(_) if !is_ours(&real) => return None,
            Some(_) if state.is_claimed => return Some(true),
            Some(program) => program,
            None => real,
        };
        state.is_claimed = true;
        Some(state.set(signal, program))
    };
    with_state(signal, claim).flatten() == Some(true)
}

/// Does the program's `sigaction` if the signal is a fault, and gives its old action.
pub(super) fn exchange(signal: c_int, new: Option<sigaction>) -> Option<sigaction> {
    let exchange = |state: &mut State| {
        let old = state.get(signal)?;
        // The program may put back ours, which it has read by a way that is not interposed.
        let new = new.and_then(|new| if is_ours(&new) { state.program } else { Some(new) });
        new.is_none_or(|new| state.set(signal, new)).then_some(old)
    };
    with_state(signal, exchange).flatten()
}

/// The program sets this action.
pub(super) fn note_action(signal: c_int, action: &sigaction) {
    match is_function(action) {
        true => HANDLED.fetch_or(Signals::only(signal).0, Relaxed),
        false => HANDLED.fetch_and(!Signals::only(signal).0, Relaxed),
    };
}

/// Whether a signal could run code of the program while all its threads sleep. A handler for Ctrl-C counts only if
/// `with_interrupt`.
pub fn may_wake_program(with_interrupt: bool) -> bool {
    let handled = Signals(HANDLED.load(Relaxed));
    let wakes = |signal: &c_int| !FAULTS.contains(signal) && !SYNCHRONOUS.contains(signal);
    (1..=64).filter(wakes).any(|signal| handled.has(signal) && (with_interrupt || signal != libc::SIGINT))
}

/// The program's handler may throw or jump out of here, so this frame owns nothing.
unsafe extern "C-unwind" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: these are what the kernel gives a handler.
    let (details, state) = unsafe { (&*info, &mut *context.cast::<ucontext_t>()) };
    let mut next = None;
    keeping_errno(|| {
        signal_stack::with_room(|| {
            let examine = || EXAMINE.get().is_some_and(|examine| examine(signal, details, state));
            if catch(examine) != Some(true) {
                next = catch(|| pass_on(signal, details, state)).flatten();
            }
        })
    });
    if let Some(handler) = next {
        type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);
        handler.mask.apply(libc::SIG_SETMASK);
        // SAFETY: it is the program's own for this signal, and gets the mask and arguments that it would have.
        unsafe { mem::transmute::<usize, Handler>(handler.address)(signal, info, context) };
    }
}

/// A handler of the program, and the signals to block while it runs.
#[derive(Clone, Copy)]
struct Handler {
    address: usize,
    mask: Signals,
}

/// Does what the kernel would have done with a signal that is not the layer's, up to calling the handler.
fn pass_on(signal: c_int, info: &siginfo_t, context: &ucontext_t) -> Option<Handler> {
    // SAFETY: all zeros is the default action.
    let default: sigaction = unsafe { mem::zeroed() };
    let in_child = || STATES.try_lock().ok()?[FAULTS.iter().position(|&fault| fault == signal)?].program;
    let program = with_state(signal, |state| state.program).unwrap_or_else(in_child).unwrap_or(default);
    let was_sent = info.si_code <= 0;
    if program.sa_sigaction == SIG_IGN && was_sent {
        return None;
    }
    if OWNER.load(Relaxed) == process::id() && (!is_function(&program) || is_final(signal, &program)) {
        let has_address = matches!(signal, SIGSEGV | SIGBUS) && !was_sent && info.si_code != libc::SI_KERNEL;
        // SAFETY: these faults have an address.
        let address = has_address.then(|| unsafe { info.si_addr() } as usize);
        let (is_fatal, registers) = (!is_function(&program), Registers::interrupted(context));
        (HOOKS.get()?.crashed)(&Fault { signal, address, by_instruction: !was_sent, is_fatal, registers });
    }
    if !is_function(&program) {
        real_sigaction(signal, Some(&default));
        // A fault comes again by itself, at the instruction that a core dump should show.
        if was_sent || signal == SIGTRAP {
            // SAFETY: this only sends a signal to this thread.
            unsafe { libc::syscall(libc::SYS_tgkill, process::id(), threads::own_id(), signal) };
        }
        return None;
    }
    if program.sa_flags & libc::SA_RESETHAND != 0 {
        exchange(signal, Some(default));
    }
    let own = if program.sa_flags & libc::SA_NODEFER == 0 { Signals::only(signal).0 } else { 0 };
    let mask = Signals(Signals::of(&context.uc_sigmask).0 | Signals::of(&program.sa_mask).0 | own);
    Some(Handler { address: program.sa_sigaction, mask })
}
