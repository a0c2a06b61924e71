//! Counts the program's pointers to some objects, to tell those that it keeps from those that it has lost.
//!
//! The search starts from the program's variables and stacks, and follows each word that points into memory. It
//! leaves out the driver's memory and the layer's, which point to every object. Where the bounds of a block are not
//! known, its whole mapping stands for it, so an object may seem kept that is lost, but not the other way round.

use std::os::fd::OwnedFd;

use clinch_model::region::{Span, Spans, intersect};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::OFlags;

use super::maps::{self, Mapping};
use super::{allocator, files, frees, heaps, objects, page_size};

const WORD: usize = size_of::<usize>();
/// How much is read at a time.
const WINDOW: usize = 64 << 10;
/// A larger mapping is a sanitizer's shadow memory.
const LARGEST_MAPPING: usize = 256 << 30;
/// The C library's record of a thread, which has the values of its first keys, is no longer than this.
const THREAD_RECORD: usize = 2304;

/// Reads this process's memory through the kernel, so that nothing faults when another thread unmaps it.
#[derive(Default)]
pub struct Reader {
    start: usize,
    words: Vec<usize>,
}

impl Reader {
    /// The words of an aligned span, up to the first that cannot be read.
    fn read(&mut self, span: Span) -> &[usize] {
        self.start = span.start;
        self.words.resize(span.len() / WORD, 0);
        let local = libc::iovec { iov_base: self.words.as_mut_ptr().cast(), iov_len: span.len() };
        let remote = libc::iovec { iov_base: span.start as _, iov_len: span.len() };
        // SAFETY: the kernel writes only to `words`, which has the room, and checks the other range.
        let length = unsafe {
            libc::syscall(
                libc::SYS_process_vm_readv,
                std::process::id(),
                &local,
                1usize,
                &remote,
                1usize,
                0usize,
            )
        };
        self.words.truncate(length.max(0) as usize / WORD);
        &self.words
    }

    /// The word at an aligned address, without the cost of reading ahead.
    pub fn one_word(address: usize) -> Option<usize> {
        Reader::default().read(address..address + WORD).first().copied()
    }

    /// The word at an aligned address. Those that follow it in its page are kept for the next calls.
    pub fn word(&mut self, address: usize) -> Option<usize> {
        let kept = self.words.get(address.wrapping_sub(self.start) / WORD).copied();
        kept.or_else(|| self.read(address..(address + 1).next_multiple_of(page_size())).first().copied())
    }
}

struct Search<'a> {
    pointers: &'a mut FxHashMap<usize, u64>,
    mappings: Vec<Mapping>,
    /// The blocks of each mapping that has been pointed into, if it is a heap.
    heaps: FxHashMap<usize, Option<Vec<Span>>>,
    /// The code and data of the drivers.
    drivers: Vec<Span>,
    /// What is searched already or not at all, apart from the blocks in `seen`.
    excluded: Vec<Span>,
    /// The starts of the blocks and mappings that have been reached.
    seen: FxHashSet<usize>,
    waiting: Vec<Span>,
    reader: Reader,
    page_table: Option<OwnedFd>,
}

/// Counts the words that the program can reach and that equal each key of `pointers`. `handles` are the keys that
/// are objects of a driver, and `stacks` the parts of stacks that are in use. `false` if memory cannot be searched.
pub fn count(pointers: &mut FxHashMap<usize, u64>, handles: &[usize], stacks: &[Span]) -> bool {
    let mut reader = Reader::default();
    let (Some(mappings), Some(_)) = (maps::plain_memory(), reader.word(&raw const reader as usize)) else {
        return false;
    };
    // An object begins with the address of its driver's table of functions.
    let tables: FxHashSet<_> =
        handles.iter().filter_map(|&handle| reader.word(handle / WORD * WORD)).collect();
    // SAFETY: this cannot fail.
    let thread = unsafe { libc::pthread_self() } as usize;
    let (mut roots, mut drivers, mut excluded) =
        (stacks.to_vec(), Vec::new(), Vec::from_iter(allocator::slabs()));
    roots.push(thread..thread + THREAD_RECORD);
    objects::for_each(|object| {
        if object.is_driver()
            || tables.iter().any(|&table| object.contains(table) && !object.name().is_empty())
        {
            drivers.push(object.extent());
        } else if !object.is_layer() && !object.is_c_library() {
            roots.extend(object.variables());
        }
        excluded.extend(object.variables().chain([object.extent()]));
    });
    for main in mappings.iter().filter(|it| it.kind == maps::Kind::Stack).map(|it| &it.span) {
        roots.extend(stacks.iter().all(|stack| intersect(stack, main).is_none()).then(|| main.clone()));
        excluded.push(main.clone());
    }
    excluded.extend_from_slice(stacks);
    let waiting =
        roots.iter().flat_map(|root| mappings.iter().filter_map(|it| intersect(root, &it.span))).collect();
    let page_table = files::open("/proc/self/pagemap", OFlags::RDONLY).ok();
    let (heaps, seen) = Default::default();
    Search { pointers, mappings, heaps, drivers, excluded, seen, waiting, reader, page_table }.run();
    true
}

/// Whether the handle that `words` begin with is in the table in which Intel's driver keeps its objects. A stale pointer
/// can lead the search there. Each handle is followed by a C++ object of the driver's that points just before the handle.
fn is_drivers_entry(words: &[usize], drivers: &[Span]) -> bool {
    matches!(*words, [handle, class, object, ..] if (1..=64).contains(&handle.wrapping_sub(object)) && drivers.iter().any(|driver| driver.contains(&class)))
}

impl Search<'_> {
    fn run(mut self) {
        let mut contents = Reader::default();
        let all = self.mappings.iter().map(|it| it.span.clone()).reduce(|first, last| first.start..last.end);
        let all = all.unwrap_or_default();
        while let Some(span) = self.waiting.pop() {
            for part in self.parts_in_use(span.start.next_multiple_of(WORD)..span.end / WORD * WORD) {
                let words = contents.read(part);
                for (index, &word) in words.iter().enumerate() {
                    if let Some(count) = self.pointers.get_mut(&word) {
                        *count += u64::from(!is_drivers_entry(&words[index..], &self.drivers));
                    } else if all.contains(&word) {
                        self.follow(word);
                    }
                }
            }
        }
    }

    /// `span` in pieces, without those whose pages were never touched. Most of a stack or an arena is like that.
    fn parts_in_use(&self, span: Span) -> Vec<Span> {
        const PRESENT_OR_SWAPPED: u64 = 3 << 62;
        let parts = span.clone().step_by(WINDOW).map(|start| start..span.end.min(start + WINDOW));
        let Some(table) = self.page_table.as_ref().filter(|_| span.len() > 16 * WINDOW) else {
            return parts.collect();
        };
        let is_in_use = |part: &Span| {
            let pages = part.start / page_size()..part.end.div_ceil(page_size());
            let mut entries = vec![0xff; pages.len() * 8];
            let _ = rustix::io::pread(table, &mut entries[..], pages.start as u64 * 8);
            entries.as_chunks().0.iter().any(|&entry| u64::from_ne_bytes(entry) & PRESENT_OR_SWAPPED != 0)
        };
        parts.filter(is_in_use).collect()
    }

    fn follow(&mut self, pointer: usize) {
        let index = self.mappings.partition_point(|mapping| mapping.span.end <= pointer);
        let Some(mapping) = self.mappings.get(index).filter(|it| it.span.contains(&pointer)) else { return };
        let has_headers = frees::heap_is_c_librarys();
        let blocks = || heaps::blocks_in(mapping, &mut self.reader).filter(|_| has_headers);
        let block = match self.heaps.entry(index).or_insert_with(blocks) {
            Some(blocks) => {
                let block = blocks.get(blocks.partition_point(|block| block.end <= pointer));
                let Some(block) = block.filter(|block| block.contains(&pointer)) else { return };
                block.clone()
            }
            None if self.seen.contains(&mapping.span.start) || self.seen.contains(&pointer) => return,
            None if self.excluded.iter().any(|span| span.contains(&pointer)) => return,
            None => match heaps::large_block(pointer, mapping, &mut self.reader).filter(|_| has_headers) {
                Some(block) => block,
                None => return self.take_whole(mapping.span.clone()),
            },
        };
        // A platform, a device or a released object is the driver's too.
        let is_drivers = |first: usize| self.drivers.iter().any(|driver| driver.contains(&first));
        if self.seen.insert(block.start) && !self.reader.word(block.start).is_some_and(is_drivers) {
            self.waiting.push(block);
        }
    }

    fn take_whole(&mut self, mapping: Span) {
        self.seen.insert(mapping.start);
        if mapping.len() <= LARGEST_MAPPING {
            // Linux joins neighbouring mappings, and the layer's memory grows during the search.
            let mut rest = Spans::from(mapping);
            self.excluded.iter().cloned().chain(allocator::slabs()).for_each(|span| rest.remove(&span));
            self.waiting.extend_from_slice(rest.as_slice());
        }
    }
}
