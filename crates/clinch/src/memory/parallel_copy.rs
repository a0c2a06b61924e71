//! A copy between two spans of host memory, in which idle staging threads help the caller.

use crate::{
    driver::HostSpan,
    schedule::{STAGING, staging_threads},
    sync::{
        atomic::{AtomicUsize, Ordering::SeqCst},
        thread,
    },
};
use std::sync::Arc;

/// What a thread takes at a time. It is small, so that the caller never waits long for a helper's last piece.
const PIECE: usize = 64 << 10;
/// Copying this much takes about as long as waking a thread.
const BYTES_PER_THREAD: usize = 256 << 10;

struct Copy {
    target: HostSpan,
    source: HostSpan,
    taken: AtomicUsize,
    copied: AtomicUsize,
}

impl Copy {
    fn take_pieces(&self) {
        loop {
            let start = self.taken.fetch_add(PIECE, SeqCst);
            if start >= self.source.len() {
                return;
            }
            let piece = start..self.source.len().min(start + PIECE);
            self.target.part(piece.clone()).copy_from(self.source.part(piece.clone()));
            self.copied.fetch_add(piece.len(), SeqCst);
        }
    }
}

/// The caller starts at once, and does it all if no thread is free. A helper that comes too late touches neither span.
pub(super) fn copy(target: HostSpan, source: HostSpan) {
    assert_eq!(target.len(), source.len());
    let threads = (source.len() / BYTES_PER_THREAD).min(staging_threads());
    if threads < 2 {
        return target.copy_from(source);
    }
    let copy = Arc::new(Copy { target, source, taken: AtomicUsize::new(0), copied: AtomicUsize::new(0) });
    for helper in std::iter::repeat_n(copy.clone(), threads - 1) {
        STAGING.run(move || helper.take_pieces());
    }
    copy.take_pieces();
    while copy.copied.load(SeqCst) < source.len() {
        thread::yield_now();
    }
}
