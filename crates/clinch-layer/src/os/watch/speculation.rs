//! Tells the loads that a compiler may have made ahead of need from those whose value is used.
//!
//! A compiler may load any variable early, as before a loop, and then pick another value with a conditional move, or
//! branch past the use. So the value is followed through the next instructions, in the registers that come to depend on
//! it. It counts as used only if a use is seen on every path.

use iced_x86::{
    ConditionCode, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use super::instruction;
use super::limits::{FOLLOWED_BRANCHES, FOLLOWED_INSTRUCTIONS};

/// Whether this is a conditional move that loads its operand and, with these flags, drops it.
pub fn is_discarded(load: &Instruction, flags: i64) -> bool {
    let [carry, parity, zero, sign, overflow] = [0, 2, 6, 7, 11].map(|bit| flags >> bit & 1 != 0);
    let holds = match load.condition_code() {
        ConditionCode::None => true,
        ConditionCode::o => overflow,
        ConditionCode::no => !overflow,
        ConditionCode::b => carry,
        ConditionCode::ae => !carry,
        ConditionCode::e => zero,
        ConditionCode::ne => !zero,
        ConditionCode::be => carry || zero,
        ConditionCode::a => !carry && !zero,
        ConditionCode::s => sign,
        ConditionCode::ns => !sign,
        ConditionCode::p => parity,
        ConditionCode::np => !parity,
        ConditionCode::l => sign != overflow,
        ConditionCode::ge => sign == overflow,
        ConditionCode::le => zero || sign != overflow,
        ConditionCode::g => !zero && sign == overflow,
    };
    !holds
}

/// What an instruction does with registers. Each set has a bit for each general and each vector register.
#[derive(Clone, Copy, Default)]
struct Effects {
    reads: u64,
    writes: u64,
    /// The registers of which nothing old is left.
    replaces: u64,
    stores: bool,
    /// The registers that make up an address.
    addresses: u64,
}

fn bit(register: Register) -> u64 {
    match register {
        _ if register.is_gpr() => 1 << register.full_register().number(),
        _ if register.is_vector_register() => 1 << (16 + register.number()),
        _ => 0,
    }
}

fn effects(instruction: &Instruction) -> Effects {
    let (mut factory, mut effects) = (InstructionInfoFactory::new(), Effects::default());
    let info = factory.info(instruction);
    for used in info.used_registers() {
        let (register, access) = (bit(used.register()), used.access());
        let only = |wanted: bool| if wanted { register } else { 0 };
        // A conditional write keeps the old value on one side.
        effects.reads |= only(access != OpAccess::Write);
        effects.writes |= only(!matches!(access, OpAccess::Read | OpAccess::CondRead));
        effects.replaces |= only(access == OpAccess::Write);
    }
    for memory in info.used_memory() {
        effects.stores |= !matches!(memory.access(), OpAccess::Read | OpAccess::CondRead);
        effects.addresses |= bit(memory.base()) | bit(memory.index());
    }
    effects
}

#[rustfmt::skip]
fn compares(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(instruction.mnemonic(),
        Cmp | Test | Bt | Ptest | Vptest
        | Comiss | Comisd | Ucomiss | Ucomisd | Vcomiss | Vcomisd | Vucomiss | Vucomisd
        | Cmpss | Cmpsd | Cmpps | Cmppd | Vcmpss | Vcmpsd | Vcmpps | Vcmppd
        | Pcmpeqd | Pcmpgtd | Vpcmpeqd | Vpcmpgtd)
}

/// Whether it picks one of two values, or some lanes of each. Without a blend, vector code does that with masks.
#[rustfmt::skip]
fn selects(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let is_conditional_move = instruction.condition_code() != ConditionCode::None && instruction.op_count() == 2;
    is_conditional_move || instruction.op_mask() != Register::None || matches!(instruction.mnemonic(),
        Blendvps | Blendvpd | Pblendvb | Vblendvps | Vblendvpd | Vpblendvb
        | Blendps | Blendpd | Pblendw | Vblendps | Vblendpd | Vpblendw | Vpblendd
        | Andps | Andpd | Pand | Vandps | Vandpd | Vpand | Andnps | Andnpd | Pandn | Vandnps | Vandnpd | Vpandn
        | Orps | Orpd | Por | Vorps | Vorpd | Vpor)
}

/// Whether the value that `load` reads may never be used.
pub fn may_be_unused(load: &Instruction) -> bool {
    let first = effects(load);
    if selects(load) {
        return load.condition_code() == ConditionCode::None;
    }
    if first.stores || compares(load) || load.flow_control() != FlowControl::Next {
        return false;
    }
    let flags_depend = load.rflags_modified() != 0;
    let is_idle = first.replaces == first.writes && !flags_depend;
    !Value { registers: first.writes, flags_depend, is_idle }.is_used(load.next_ip(), FOLLOWED_BRANCHES)
}

/// Where a loaded value has got to.
#[derive(Clone, Copy)]
struct Value {
    registers: u64,
    flags_depend: bool,
    /// It has only been moved, converted or spread over a vector, and not combined with anything else.
    is_idle: bool,
}

impl Value {
    /// Whether the code from `pc` on uses it, on both sides of up to this many `branches` that do not depend on it.
    fn is_used(mut self, mut pc: u64, branches: u32) -> bool {
        for _ in 0..FOLLOWED_INSTRUCTIONS {
            // SAFETY: the thread comes here from the load, unless a branch leads it elsewhere first.
            let Some(next) = (unsafe { instruction::at(pc as usize) }) else { return false };
            let effects = effects(&next);
            let takes_value = effects.reads & self.registers != 0;
            pc = next.next_ip();
            if (self.flags_depend && next.rflags_read() != 0)
                || (takes_value
                    && (effects.stores || compares(&next) || effects.addresses & self.registers != 0))
            {
                return true;
            }
            match next.flow_control() {
                FlowControl::Next if takes_value && selects(&next) => return false,
                FlowControl::Next if takes_value => {
                    self.is_idle &= effects.reads & !self.registers == 0;
                    self.registers |= effects.writes;
                }
                FlowControl::Next => self.registers &= !effects.replaces,
                FlowControl::UnconditionalBranch => pc = next.near_branch_target(),
                FlowControl::ConditionalBranch if self.is_idle && next.op0_kind() == OpKind::NearBranch64 => {
                    let paths = [pc, next.near_branch_target()];
                    return branches > 0 && paths.into_iter().all(|path| self.is_used(path, branches - 1));
                }
                // A compiler moves no load of such memory above a call, since the callee might change it.
                _ => return self.registers != 0 || !self.is_idle,
            }
            self.flags_depend = if next.rflags_modified() != 0 { takes_value } else { self.flags_depend };
        }
        !self.is_idle
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `code` begins with the load. A `ret` and some padding are added.
    fn verdict(code: &[u8]) -> bool {
        let code = [code, &[0xc3; 16]].concat();
        // SAFETY: the bytes are instructions that end in returns.
        may_be_unused(&unsafe { instruction::at(code.as_ptr() as usize) }.unwrap())
    }

    const LOAD_EAX: [u8; 2] = [0x8b, 0x07];
    const TEST_ESI: [u8; 2] = [0x85, 0xf6];
    const TEST_EAX: [u8; 2] = [0x85, 0xc0];
    const MOVE_EDX_TO_EAX_IF_NOT_ZERO: [u8; 3] = [0x0f, 0x45, 0xc2];
    const SKIP_TWO_BYTES_IF_ZERO: [u8; 2] = [0x74, 0x02];
    const MOVE_EDX_TO_EAX: [u8; 2] = [0x89, 0xd0];
    const STORE_EAX: [u8; 2] = [0x89, 0x01];
    const ADD_FROM_MEMORY_TO_EAX: [u8; 2] = [0x03, 0x07];

    #[test]
    fn a_value_that_another_condition_may_drop_is_in_doubt() {
        assert!(verdict(&[&LOAD_EAX[..], &TEST_ESI, &MOVE_EDX_TO_EAX_IF_NOT_ZERO].concat()));
        assert!(verdict(&[LOAD_EAX, TEST_ESI, SKIP_TWO_BYTES_IF_ZERO, MOVE_EDX_TO_EAX].concat()));
    }

    #[test]
    fn a_value_that_is_returned_stored_tested_or_summed_is_used() {
        assert!(!verdict(&LOAD_EAX));
        assert!(!verdict(&[&LOAD_EAX[..], &STORE_EAX, &TEST_ESI, &MOVE_EDX_TO_EAX_IF_NOT_ZERO].concat()));
        assert!(!verdict(&[&LOAD_EAX[..], &TEST_EAX, &MOVE_EDX_TO_EAX_IF_NOT_ZERO].concat()));
        assert!(!verdict(
            &[ADD_FROM_MEMORY_TO_EAX, TEST_ESI, SKIP_TWO_BYTES_IF_ZERO, MOVE_EDX_TO_EAX].concat()
        ));
    }
}
