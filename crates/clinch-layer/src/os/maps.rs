//! Which addresses of this process are mapped, and how.

use clinch_model::region::Span;
use rustix::mm::{self, MsyncFlags};

use super::{files, page_size};

/// A range that is readable and writable, and is not a device's memory.
pub struct Mapping {
    pub span: Span,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The main thread's stack.
    Stack,
    /// What `brk` extends.
    Heap,
    Other,
}

/// The addresses in a line of `/proc/self/maps`, and its other fields: access, offset, device, inode and path.
fn fields(line: &str) -> Option<(Span, impl Iterator<Item = &str>)> {
    let mut fields = line.split_ascii_whitespace();
    let (start, end) = fields.next()?.split_once('-')?;
    Some((usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?, fields))
}

/// The System V segment that is attached at `start`. Protected pages split it into several mappings.
pub fn shared_segment(start: usize) -> Option<Span> {
    let text = files::read("/proc/self/maps")?;
    let mappings = text.lines().filter_map(fields).filter_map(|(span, mut fields)| {
        let offset = usize::from_str_radix(fields.nth(1)?, 16).ok()?;
        (fields.nth(2)?.starts_with("/SYSV") && span.start.checked_sub(offset) == Some(start)).then_some(span)
    });
    mappings.map(|part| part.end).max().map(|end| start..end)
}

/// In the order of their addresses. `None` without `/proc`.
pub fn plain_memory() -> Option<Vec<Mapping>> {
    let parse = |line: &str| {
        let (span, mut fields) = fields(line)?;
        fields.next()?.starts_with("rw-").then_some(())?;
        let kind = match fields.nth(3).unwrap_or("") {
            "[stack]" => Kind::Stack,
            "[heap]" => Kind::Heap,
            path if path.starts_with("/dev/") && path != "/dev/zero" => return None,
            _ => Kind::Other,
        };
        Some(Mapping { span, kind })
    };
    Some(files::read("/proc/self/maps")?.lines().filter_map(parse).collect())
}

/// The anonymous memory around an address, as it would be listed if none of its pages were protected.
pub fn around(address: usize) -> Option<Mapping> {
    let (text, mut found) = (files::read("/proc/self/maps")?, None::<Mapping>);
    for (span, mut fields) in text.lines().filter_map(fields) {
        let kind = match fields.nth(4) {
            Some("[heap]") => Kind::Heap,
            None => Kind::Other,
            Some(_) => continue,
        };
        // The heap of another thread begins at such an address, and nothing before it belongs to it.
        let begins_heap =
            kind == Kind::Other && span.start.is_multiple_of(super::heaps::THREAD_HEAP_ALIGNMENT);
        match &mut found {
            Some(known) if known.span.end == span.start && known.kind == kind && !begins_heap => {
                known.span.end = span.end
            }
            _ if span.start > address => break,
            _ => found = Some(Mapping { span, kind }),
        }
    }
    found.filter(|mapping| mapping.span.contains(&address))
}

/// Whether some of these addresses belong to no mapping at all.
pub fn is_unmapped(span: &Span) -> bool {
    let start = span.start / page_size() * page_size();
    // SAFETY: with this flag Linux only checks the range.
    unsafe { mm::msync(start as _, span.end - start, MsyncFlags::ASYNC) == Err(rustix::io::Errno::NOMEM) }
}
