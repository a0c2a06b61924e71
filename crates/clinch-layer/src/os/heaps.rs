//! The blocks of glibc's `malloc`, found by reading their headers.
//!
//! A block has a header of two words, whose second is its size with three flags in the low bits. Small blocks lie
//! one after the other in *heaps*: the one that `brk` extends, and those of other threads, which are aligned to
//! their greatest size. A large block is a mapping of its own.

use clinch_model::region::Span;

use super::maps::{self, Kind, Mapping};
use super::reachability::Reader;
use super::{objects, page_size};

const HEADER: usize = 16;
const PREVIOUS_IS_IN_USE: usize = 1;
const IS_A_MAPPING: usize = 2;
const FLAGS: usize = 7;
pub const THREAD_HEAP_ALIGNMENT: usize = 64 << 20;
/// A heap's first block comes after its own records, whose size depends on the version of glibc.
const LONGEST_RECORDS: usize = 4096;
/// By default, only a block of this size or more gets a mapping of its own.
const LEAST_MAPPED: usize = 128 << 10;
/// The pages before an address that are searched for the header of a large block: a quarter of a gigabyte.
const MOST_PAGES: usize = 1 << 16;

/// The block that starts at `pointer`, if the word before that is a header. It may be data that only looks like one.
pub fn likely_block(pointer: usize) -> Option<Span> {
    let word = Reader::one_word(pointer.checked_sub(8).filter(|_| pointer.is_multiple_of(HEADER))?)?;
    let size = Some(word & !FLAGS)
        .filter(|&size| (2 * HEADER..1 << 40).contains(&size) && size.is_multiple_of(HEADER))?;
    if word & IS_A_MAPPING != 0 {
        return Some(pointer..pointer + size - HEADER).filter(|block| block.end.is_multiple_of(page_size()));
    }
    let next = Reader::one_word(pointer + size - 8)?;
    (next & (PREVIOUS_IS_IN_USE | IS_A_MAPPING | 8) == PREVIOUS_IS_IN_USE)
        .then_some(pointer..pointer + size - 8)
}

/// The block in use that has this address.
pub fn block_around(address: usize) -> Option<Span> {
    let (mapping, mut reader) = (maps::around(address)?, Reader::default());
    if let Some(blocks) = blocks_in(&mapping, &mut reader) {
        // Another thread may have changed the heap meanwhile, so the block's own header must still agree.
        return blocks
            .into_iter()
            .find(|block| block.contains(&address))
            .filter(|it| likely_block(it.start).as_ref() == Some(it));
    }
    // Linux joins neighbouring mappings. Going forward, the contents of each block are skipped and never taken for a header.
    objects::at(address, |_| ()).is_none().then_some(())?;
    let mut page = mapping.span.start;
    for _ in (0..MOST_PAGES).filter(|_| mapping.kind == Kind::Other) {
        match mapped_block(page, &mapping, &mut reader) {
            Some(block) if block.end > address => {
                return Some(block).filter(|block| block.contains(&address));
            }
            Some(block) => page = block.end,
            None if page > address => break,
            None => page += page_size(),
        }
    }
    None
}

/// The block whose mapping begins at `page`. The program's own data must not pass for one, so this asks for more than
/// [`large_block`] does: the usual least size, and that the next page does not begin in the same way, as a regular array would.
fn mapped_block(page: usize, mapping: &Mapping, reader: &mut Reader) -> Option<Span> {
    let mut begins_so = |page| {
        reader.word(page) == Some(0) && reader.word(page + 8).is_some_and(|word| word & FLAGS == IS_A_MAPPING)
    };
    (begins_so(page) && !begins_so(page + page_size())).then_some(())?;
    large_block(page + HEADER, mapping, reader).filter(|block| block.len() >= LEAST_MAPPED)
}

/// The contents of the blocks in use, in the order of their addresses. `None` if this is no heap, or if another
/// thread changed it meanwhile.
pub fn blocks_in(mapping: &Mapping, reader: &mut Reader) -> Option<Vec<Span>> {
    let start = mapping.span.start;
    let end = match mapping.kind {
        Kind::Heap => mapping.span.end,
        // The third word of a thread's heap is the size that is in use.
        _ if start.is_multiple_of(THREAD_HEAP_ALIGNMENT) => start.checked_add(reader.word(start + 16)?)?,
        _ => return None,
    };
    (start + LONGEST_RECORDS..=mapping.span.end).contains(&end).then_some(())?;
    (start..start + LONGEST_RECORDS).step_by(HEADER).find_map(|first| chain(first..end, reader))
}

/// The blocks in use, if headers lead from the start of `heap` to its very end.
fn chain(heap: Span, reader: &mut Reader) -> Option<Vec<Span>> {
    let (mut blocks, mut header, mut previous) = (Vec::new(), heap.start, None);
    // The last block is the room that is left, and a full heap ends in a header or two of no size.
    while header + 2 * HEADER < heap.end {
        let word = reader.word(header + 8)?;
        blocks.extend(previous.filter(|_| word & PREVIOUS_IS_IN_USE != 0));
        let size = Some(word & !FLAGS).filter(|&size| size >= HEADER && size.is_multiple_of(HEADER))?;
        let next = header.checked_add(size).filter(|&next| next <= heap.end)?;
        // A block in use has the first word of the next header too.
        (previous, header) = (Some(header + HEADER..next + 8), next);
    }
    Some(blocks)
}

/// The contents of the large block that `pointer` is the start of, if it is one.
pub fn large_block(pointer: usize, mapping: &Mapping, reader: &mut Reader) -> Option<Span> {
    let header = pointer.checked_sub(HEADER).filter(|&header| header >= mapping.span.start)?;
    pointer.is_multiple_of(HEADER).then_some(())?;
    // An aligned block begins some way into its mapping, and its first word says how far.
    let (padding, word) = (reader.word(header)?, reader.word(header + 8)?);
    let end = header.checked_add(word & !FLAGS).filter(|&end| end > pointer && end <= mapping.span.end)?;
    let is_whole_pages =
        header.checked_sub(padding)?.is_multiple_of(page_size()) && end.is_multiple_of(page_size());
    (word & FLAGS == IS_A_MAPPING && is_whole_pages).then_some(pointer..end)
}
