//! How to get from a frame to its caller's, cached for each instruction.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, Operation, Pointer, Register};
use gimli::{RegisterRule, UnwindContext, UnwindContextStorage, UnwindSection, UnwindTableRow};

use super::modules;
use super::objects::{self, Object};
use super::registers::{self, Registers};

/// A frame that seems larger comes from a register that does not hold what the tables say.
const LARGEST_FRAME: usize = 1 << 30;
const WORD: usize = size_of::<usize>();

/// Each slot holds a step and its address mixed with it, so that a torn update reads as a miss.
struct Cache<const SLOTS: usize>([[AtomicU64; 2]; SLOTS]);

static ALL: Cache<{ 1 << 14 }> = Cache::new();
/// The frames of a hot loop fit into this one page, where in the other each would need a page of its own.
static RECENT: Cache<256> = Cache::new();

impl<const SLOTS: usize> Cache<SLOTS> {
    const fn new() -> Self {
        Cache([const { [const { AtomicU64::new(0) }; 2] }; SLOTS])
    }

    #[inline(always)]
    fn get_or(&self, pc: usize, find: impl FnOnce() -> Step) -> Step {
        let key = pc as u64;
        let [mixed, step] =
            &self.0[(key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2())) as usize];
        let cached = step.load(Relaxed);
        if mixed.load(Relaxed) ^ cached == key {
            return Step(cached);
        }
        let found = find();
        mixed.store(key ^ found.0, Relaxed);
        step.store(found.0, Relaxed);
        found
    }
}

/// Where a frame ends, which is its canonical frame address.
#[derive(Clone, Copy)]
enum End {
    AboveSp = 1,
    AboveFp = 2,
    /// Stored below the frame pointer, by a function that realigns its stack.
    StoredBelowFp = 3,
}

/// A step in one word. From the lowest bit: the [`End`] or 0 (2 bits), whether the code is the layer's (1), the
/// module (11), the words from the end down to the saved frame pointer (13) and to the return address (13), each
/// 0 if it is not saved, and the distance of the end in words (24).
#[derive(Clone, Copy)]
pub struct Step(u64);

impl Step {
    /// For the code that a signal handler returns to, whose stack pointer is the address of the saved context.
    const AFTER_SIGNAL: Step = Step(1 << 14);

    fn new(end: End, distance: i64, fp_slot: i64, return_slot: i64) -> Option<Step> {
        let words = |bytes: i64, bits: u32| {
            let bytes = u64::try_from(bytes).ok()?;
            (bytes % WORD as u64 == 0 && (bytes / WORD as u64) >> bits == 0).then_some(bytes / WORD as u64)
        };
        Some(Step(
            end as u64
                | words(fp_slot, 13)? << 14
                | words(return_slot, 13)? << 27
                | words(distance, 24)? << 40,
        ))
    }

    #[inline(always)]
    fn field(self, shift: u32, bits: u32) -> usize {
        (self.0 >> shift & ((1 << bits) - 1)) as usize
    }

    #[inline(always)]
    pub fn in_layer(self) -> bool {
        self.field(2, 1) != 0
    }

    #[inline(always)]
    pub fn module(self) -> u16 {
        self.field(3, modules::ID_BITS) as u16
    }

    /// The caller's registers. At the outermost frame they are `None`, or have a `pc` of `usize::MAX`.
    ///
    /// # Safety
    /// `frame` is live, and this is the step for its `pc`.
    #[inline(always)]
    pub unsafe fn caller(self, frame: Registers) -> Option<Registers> {
        // SAFETY: the unwind tables place every address that is read here inside the frame.
        let read = |address: usize| unsafe { (address as *const usize).read_volatile() };
        let distance = self.field(40, 24) * WORD;
        let (end, stored_fp) = match self.field(0, 2) {
            kind if kind == End::AboveSp as usize => (frame.sp + distance, None),
            kind if kind == End::AboveFp as usize => (frame.fp.wrapping_add(distance), None),
            kind if kind == End::StoredBelowFp as usize && frame.fp >= frame.sp + distance => {
                (read(frame.fp - distance), Some(read(frame.fp)))
            }
            0 if self.field(14, 13) != 0 => {
                // SAFETY: the kernel saved the context there, and it stays while the handler runs.
                return Some(Registers::interrupted(unsafe { &*(frame.sp as *const libc::ucontext_t) }));
            }
            _ => return None,
        };
        // Only a function that still has its return address in a register can have an empty frame.
        let smallest = if frame.link == 0 { WORD } else { 0 };
        if !(smallest..LARGEST_FRAME).contains(&end.wrapping_sub(frame.sp)) || end % WORD != 0 {
            return None;
        }
        let saved = |slot: usize| (slot != 0).then(|| read(end - slot * WORD));
        let fp = stored_fp.or_else(|| saved(self.field(14, 13))).unwrap_or(frame.fp);
        let returns_to = registers::unsigned(saved(self.field(27, 13)).unwrap_or(frame.link));
        Some(Registers { pc: returns_to.wrapping_sub(1), sp: end, fp, link: 0 })
    }
}

/// The step for the instruction at `pc`.
#[inline(always)]
pub fn at(pc: usize) -> Step {
    RECENT.get_or(pc, || ALL.get_or(pc, || find(pc)))
}

/// Empties the cache, because its addresses may come to hold other code.
pub fn forget() {
    for [mixed, step] in ALL.0.iter().chain(&RECENT.0).filter(|[mixed, _]| mixed.load(Relaxed) != 0) {
        mixed.store(0, Relaxed);
        step.store(0, Relaxed);
    }
}

#[cold]
fn find(pc: usize) -> Step {
    let find = |object: &Object| {
        let step = read_tables(object, pc).map_or(0, |step| step.0);
        Step(step | u64::from(object.is_layer()) << 2 | u64::from(modules::id(object)) << 3)
    };
    objects::at(pc, find).unwrap_or(Step(0))
}

/// The start of the function that has the instruction at `pc`, if the unwind tables know it.
pub fn function_at(pc: usize) -> Option<usize> {
    objects::at(pc, |object| Some(entry_for(object, pc)?.2.initial_address() as usize)).flatten()
}

/// Room for gimli's work that needs no allocation and fits a small signal stack.
struct OnStack;

impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); if cfg!(target_arch = "x86_64") { 8 } else { 32 }];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

type Bytes<'a> = gimli::EndianSlice<'a, NativeEndian>;

/// An object's unwind tables, and their entry for the function that has `pc`.
fn entry_for(
    object: &Object,
    pc: usize,
) -> Option<(EhFrame<Bytes<'_>>, BaseAddresses, gimli::FrameDescriptionEntry<Bytes<'_>>)> {
    let index = object.unwind_index()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index.as_ptr() as u64);
    let index = EhFrameHdr::new(index, NativeEndian).parse(&bases, WORD as u8).ok()?;
    let Pointer::Direct(start) = index.eh_frame_ptr() else { return None };
    let tables = EhFrame::new(object.bytes_from(start as usize)?, NativeEndian);
    let bases = bases.set_eh_frame(start);
    let entry = index.table()?.fde_for_address(&tables, &bases, pc as u64, EhFrame::cie_from_offset).ok()?;
    Some((tables, bases, entry))
}

fn read_tables(object: &Object, pc: usize) -> Option<Step> {
    let (tables, bases, entry) = entry_for(object, pc)?;
    if entry.is_signal_trampoline() {
        return cfg!(target_arch = "x86_64").then_some(Step::AFTER_SIGNAL);
    }
    let mut context = UnwindContext::<usize, OnStack>::new_in();
    let row = entry.unwind_info_for_address(&tables, &bases, &mut context, pc as u64).ok()?;
    let slot = |register| match row.register(register) {
        Some(RegisterRule::Offset(offset)) => Some(-offset),
        None | Some(RegisterRule::SameValue) => Some(0),
        Some(_) => None,
    };
    let return_slot = slot(Registers::RETURN)?;
    match *row.cfa() {
        CfaRule::RegisterAndOffset { register: Registers::SP, offset } => {
            Step::new(End::AboveSp, offset, slot(Registers::FP)?, return_slot)
        }
        CfaRule::RegisterAndOffset { register: Registers::FP, offset } => {
            Step::new(End::AboveFp, offset, slot(Registers::FP)?, return_slot)
        }
        CfaRule::RegisterAndOffset { .. } => None,
        CfaRule::Expression(expression) => {
            let encoding =
                gimli::Encoding { address_size: WORD as u8, format: gimli::Format::Dwarf32, version: 4 };
            let mut steps = expression.get(&tables).ok()?.operations(encoding);
            match (steps.next().ok()??, steps.next().ok()??, steps.next().ok()?) {
                (
                    Operation::RegisterOffset { register: Registers::FP, offset, .. },
                    Operation::Deref { .. },
                    None,
                ) => Step::new(End::StoredBelowFp, -offset, 0, return_slot),
                _ => None,
            }
        }
    }
}
