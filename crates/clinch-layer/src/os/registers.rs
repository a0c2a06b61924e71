//! The registers that unwinding needs.

use std::arch::asm;

/// The state of one frame. `pc` lies inside the instruction that it is running.
#[derive(Clone, Copy)]
pub struct Registers {
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
    /// The return address, in an innermost frame on a processor that keeps it in a register. Otherwise 0.
    pub link: usize,
}

#[cfg(target_arch = "x86_64")]
impl Registers {
    pub const SP: gimli::Register = gimli::X86_64::RSP;
    pub const FP: gimli::Register = gimli::X86_64::RBP;
    pub const RETURN: gimli::Register = gimli::X86_64::RA;

    #[inline(always)]
    pub fn current() -> Registers {
        let (pc, sp, fp);
        // SAFETY: this only copies registers.
        unsafe {
            asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", out("rax") pc, out("rcx") sp, out("rdx") fp,
                options(nostack, preserves_flags));
        }
        Registers { pc, sp, fp, link: 0 }
    }

    pub fn interrupted(context: &libc::ucontext_t) -> Registers {
        let get = |register: i32| context.uc_mcontext.gregs[register as usize] as usize;
        Registers { pc: get(libc::REG_RIP), sp: get(libc::REG_RSP), fp: get(libc::REG_RBP), link: 0 }
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    pub const SP: gimli::Register = gimli::AArch64::SP;
    pub const FP: gimli::Register = gimli::AArch64::X29;
    pub const RETURN: gimli::Register = gimli::AArch64::X30;

    #[inline(always)]
    pub fn current() -> Registers {
        let (pc, sp, fp, link);
        // SAFETY: this only copies registers.
        unsafe {
            asm!("adr x0, .", "mov x1, sp", "mov x2, x29", "mov x3, x30", out("x0") pc, out("x1") sp,
                out("x2") fp, out("x3") link, options(nostack, preserves_flags));
        }
        Registers { pc, sp, fp, link }
    }

    pub fn interrupted(context: &libc::ucontext_t) -> Registers {
        let state = &context.uc_mcontext;
        let (fp, link) = (state.regs[29] as usize, state.regs[30] as usize);
        Registers { pc: state.pc as usize, sp: state.sp as usize, fp, link }
    }
}

/// A return address without the signature that pointer authentication puts in its top bits.
#[inline(always)]
pub fn unsigned(address: usize) -> usize {
    if cfg!(target_arch = "aarch64") { address << 16 >> 16 } else { address }
}
