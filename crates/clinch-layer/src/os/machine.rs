//! What is done differently on each processor.

use std::mem::MaybeUninit;

use libc::ucontext_t;

/// The address of the instruction that runs when the handler returns.
pub fn pc(context: &ucontext_t) -> usize {
    #[cfg(target_arch = "x86_64")]
    return context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize;
    #[cfg(target_arch = "aarch64")]
    return context.uc_mcontext.pc as usize;
}

#[cfg(target_arch = "x86_64")]
pub fn fault_is_write(context: &ucontext_t) -> bool {
    context.uc_mcontext.gregs[libc::REG_ERR as usize] & 2 != 0
}

/// Reads the syndrome register, which is one of the records that follow the general registers.
#[cfg(target_arch = "aarch64")]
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

/// Runs `work`, which must not unwind, with `stack` for its stack.
pub fn on_stack(stack: &mut [MaybeUninit<u128>], mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    let top = stack.as_mut_ptr_range().end;
    // SAFETY: the stack is ours alone and aligned, and the old pointer waits in a register that `run` preserves.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("xchg r12, rsp", "call {}", "mov rsp, r12", sym run,
            inout("r12") top => _, in("rdi") &raw mut work, clobber_abi("C"));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mov x20, sp", "mov sp, x1", "bl {}", "mov sp, x20", sym run,
            out("x20") _, in("x1") top, in("x0") &raw mut work, clobber_abi("C"));
    }
}

/// The body of a naked function with two parameters. It calls `$choose` with them, and jumps to the function that this
/// gives, which then seems to have been called directly.
macro_rules! jump_to_chosen {
    ($choose:ident) => {
        #[cfg(target_arch = "x86_64")]
        std::arch::naked_asm!("endbr64", "push rdi", "push rsi", "push rax", "call {}", "pop rcx", "pop rsi", "pop rdi",
            "jmp rax", sym $choose);
        #[cfg(target_arch = "aarch64")]
        std::arch::naked_asm!("hint 34", "stp x0, x1, [sp, -32]!", "str x30, [sp, 16]", "bl {}", "mov x16, x0",
            "ldr x30, [sp, 16]", "ldp x0, x1, [sp], 32", "br x16", sym $choose);
    };
}
pub(crate) use jump_to_chosen;
