//! The layer's allocator, which never calls the program's `malloc`.
//!
//! It takes no lock, so it works in a signal handler, inside `malloc` itself, and in the child of a fork. Blocks
//! have sizes that are powers of two. New ones are cut from *slabs*, which are mappings that are never removed, and
//! freed ones wait in a list for their size.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::{self, null_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use clinch_model::region::Span;
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

const SMALLEST_BLOCK: usize = 16;
/// A block is aligned to its size, up to this.
const GREATEST_ALIGNMENT: usize = 1 << 16;
const SMALLEST_SLAB: usize = 4 << 20;
/// The pages of a freed block of this size or more go back to the system.
const LARGE_BLOCK: usize = 1 << 20;
/// The head of a list has a block's address, divided by [`SMALLEST_BLOCK`], in this many low bits. The rest count
/// changes, so that a block which was taken and put back meanwhile does not look like an unchanged list.
const ADDRESS_BITS: u32 = 44;

/// The start of a slab.
struct Slab {
    previous: *const Slab,
    end: usize,
    first_unused: AtomicUsize,
}

static NEWEST_SLAB: AtomicPtr<Slab> = AtomicPtr::new(null_mut());
/// The freed blocks of each size. The first word of each is the address of the next.
static FREED: [AtomicU64; usize::BITS as usize] = [const { AtomicU64::new(0) }; usize::BITS as usize];

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// All memory that this allocator has or has handed out.
pub fn slabs() -> impl Iterator<Item = Span> {
    // SAFETY: a slab is complete before it is published, and is never unmapped.
    let slab = |at: *const Slab| unsafe { at.as_ref() };
    std::iter::successors(slab(NEWEST_SLAB.load(Acquire)), move |newer| slab(newer.previous))
        .map(|slab| ptr::from_ref(slab) as usize..slab.end)
}

#[inline]
fn block_size(size: usize, alignment: usize) -> usize {
    size.max(alignment).max(SMALLEST_BLOCK).next_power_of_two()
}

#[inline]
fn first_of(head: u64) -> usize {
    (head % (1 << ADDRESS_BITS)) as usize * SMALLEST_BLOCK
}

#[inline]
fn with_first(head: u64, block: usize) -> u64 {
    ((head >> ADDRESS_BITS) + 1) << ADDRESS_BITS | (block / SMALLEST_BLOCK) as u64
}

/// # Safety
/// `block` is a block of some slab.
#[inline]
unsafe fn link(block: usize) -> &'static AtomicUsize {
    // SAFETY: slabs stay mapped, and every block is aligned for a word.
    unsafe { AtomicUsize::from_ptr(block as *mut usize) }
}

#[inline]
fn reuse(size: usize) -> Option<usize> {
    let without_first = |head| {
        // SAFETY: the block was in the list. If another thread has taken it, the head has changed and this is unused.
        (first_of(head) != 0).then(|| with_first(head, unsafe { link(first_of(head)) }.load(Relaxed)))
    };
    FREED[size.ilog2() as usize].fetch_update(Acquire, Acquire, without_first).ok().map(first_of)
}

#[cold]
fn cut(size: usize) -> Option<usize> {
    let aligned = |address: usize| address.next_multiple_of(size.min(GREATEST_ALIGNMENT));
    loop {
        let newest = NEWEST_SLAB.load(Acquire);
        // SAFETY: a slab is complete before it is published, and is never unmapped.
        if let Some(slab) = unsafe { newest.as_ref() } {
            let advance = |unused| Some(aligned(unused) + size).filter(|&end| end <= slab.end);
            if let Ok(unused) = slab.first_unused.fetch_update(Relaxed, Relaxed, advance) {
                return Some(aligned(unused));
            }
        }
        let length = size.checked_add(2 * GREATEST_ALIGNMENT)?.max(SMALLEST_SLAB);
        // SAFETY: the mapping is new, so it is ours to write, and to remove if another thread's came first.
        unsafe {
            let access = ProtFlags::READ | ProtFlags::WRITE;
            let start = mm::mmap_anonymous(null_mut(), length, access, MapFlags::PRIVATE).ok()?;
            let first_unused = AtomicUsize::new(start as usize + size_of::<Slab>());
            start.cast::<Slab>().write(Slab { previous: newest, end: start as usize + length, first_unused });
            if NEWEST_SLAB.compare_exchange(newest, start.cast(), AcqRel, Relaxed).is_err() {
                let _ = mm::munmap(start, length);
            }
        }
    }
}

// SAFETY: a block is either in one list or with one owner, and is as large and as aligned as its layout asks.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() > GREATEST_ALIGNMENT {
            return null_mut();
        }
        let size = block_size(layout.size(), layout.align());
        reuse(size).or_else(|| cut(size)).unwrap_or(0) as *mut u8
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let size = block_size(layout.size(), layout.align());
        if size >= LARGE_BLOCK {
            // SAFETY: the block is whole pages, and its owner has no more use for their contents.
            let _ = unsafe { mm::madvise(block.cast(), size, Advice::LinuxDontNeed) };
        }
        let _ = FREED[size.ilog2() as usize].fetch_update(Release, Relaxed, |head| {
            // SAFETY: the block came from `alloc`.
            unsafe { link(block as usize) }.store(first_of(head), Relaxed);
            Some(with_first(head, block as usize))
        });
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn threads_never_get_each_others_blocks() {
        let churn = |mark: u8| {
            let mut kept = std::collections::VecDeque::new();
            for turn in 0..20_000usize {
                kept.push_back(vec![mark; if turn % 5_000 == 0 { 5 << 20 } else { 1 + turn % 300 }]);
                if kept.len() > 8 {
                    assert!(kept.pop_front().unwrap().iter().all(|&byte| byte == mark));
                }
            }
            let last = kept.back().unwrap().as_ptr() as usize;
            assert!(super::slabs().any(|slab| slab.contains(&last)));
        };
        std::thread::scope(|scope| (1..=4).for_each(|mark| drop(scope.spawn(move || churn(mark)))));
    }
}
