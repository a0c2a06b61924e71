//! Gives equal stacks one id, without locks or `malloc`.
//!
//! Stacks lie in one arena that only grows, each after a header, and an id is the header's index. Stacks with the
//! same hash form a chain, to whose front a new one is added by compare-and-swap.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use std::{ptr, slice};

use clinch_model::StackId;

use crate::os::memory;

/// 64 MiB of addresses: 160,000 stacks of the greatest depth. Only what is used takes memory.
const ARENA_WORDS: usize = 1 << 23;
const BUCKET_BITS: u32 = 15;

// The words of a header.
const NEXT: usize = 0;
const LENGTH: usize = 1;
const SENT_BY: usize = 2;
const HEADER: usize = 3;

static ARENA: AtomicPtr<AtomicU64> = AtomicPtr::new(ptr::null_mut());
/// Index 0 stays free, for [`StackId::NONE`], whose header says that it has no frames.
static USED: AtomicUsize = AtomicUsize::new(HEADER);
static BUCKETS: [AtomicU32; 1 << BUCKET_BITS] = [const { AtomicU32::new(0) }; 1 << BUCKET_BITS];

#[inline(always)]
fn arena() -> &'static [AtomicU64] {
    let start = ARENA.load(Acquire);
    // SAFETY: once set, it points at a mapping of this size that is never removed.
    if start.is_null() { map_arena() } else { unsafe { slice::from_raw_parts(start, ARENA_WORDS) } }
}

#[cold]
fn map_arena() -> &'static [AtomicU64] {
    let Some(start) = memory::reserve(ARENA_WORDS * 8) else { return &[] };
    // The loser of a race leaves its mapping, which is untouched and so takes no memory.
    let _ = ARENA.compare_exchange(ptr::null_mut(), start as _, AcqRel, Acquire);
    arena()
}

/// Whether half of the arena is used. The rest is to be spent on short stacks.
#[inline(always)]
pub fn is_crowded() -> bool {
    USED.load(Relaxed) > ARENA_WORDS / 2
}

fn reserve(words: usize) -> Option<(usize, &'static [AtomicU64])> {
    let start = USED.fetch_add(words, Relaxed);
    Some((start, arena().get(start..start + words)?))
}

#[inline(always)]
fn header(stack: StackId, field: usize) -> u64 {
    arena().get(stack.0 as usize + field).map_or(0, |word| word.load(Relaxed))
}

#[inline(always)]
pub fn words(stack: StackId) -> impl Iterator<Item = u64> {
    let start = stack.0 as usize + HEADER;
    let words = arena().get(start..start + header(stack, LENGTH) as usize).unwrap_or_default();
    words.iter().map(|word| word.load(Relaxed))
}

/// The id of a stack, or [`StackId::NONE`] if it is empty or the arena is full.
#[inline]
pub fn id(stack: &[u64]) -> StackId {
    if stack.is_empty() {
        return StackId::NONE;
    }
    let hash = stack
        .iter()
        .fold(0u64, |hash, word| (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let bucket = &BUCKETS[(hash >> (64 - BUCKET_BITS)) as usize];
    loop {
        let first = bucket.load(Acquire);
        let mut known = StackId(first);
        while known != StackId::NONE {
            if words(known).eq(stack.iter().copied()) {
                return known;
            }
            known = StackId(header(known, NEXT) as u32);
        }
        let Some((new, room)) = reserve(HEADER + stack.len()) else { return StackId::NONE };
        room[NEXT].store(first.into(), Relaxed);
        room[LENGTH].store(stack.len() as u64, Relaxed);
        room[HEADER..].iter().zip(stack).for_each(|(to, &from)| to.store(from, Relaxed));
        if bucket.compare_exchange(first, new as u32, AcqRel, Relaxed).is_ok() {
            return StackId(new as u32);
        }
    }
}

/// The last process that sent this stack's record.
pub fn sent_by(stack: StackId) -> u32 {
    header(stack, SENT_BY) as u32
}

pub fn mark_sent(stack: StackId, pid: u32) {
    if let Some(word) = arena().get(stack.0 as usize + SENT_BY) {
        word.store(pid.into(), Relaxed);
    }
}
