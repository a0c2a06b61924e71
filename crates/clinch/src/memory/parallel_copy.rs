//! Copies between spans of host memory, in which other threads help the one that wants them.
//!
//! Waking a thread takes as long as copying some hundred kilobytes. So a helper that has run out of work looks for more
//! for a moment, and is still there for the next chunk of a transfer, or for the download that follows a short kernel.

use crate::{
    driver::HostSpan,
    schedule::{COPYING, copy_helpers},
    sync::{
        Instant, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
        thread,
    },
};
use std::{collections::VecDeque, sync::Arc, time::Duration};

/// What a thread takes at a time. It is small, so that nobody waits long for another thread's last piece.
const PIECE: usize = 64 << 10;
/// Copying this much takes about as long as waking a thread.
const BYTES_PER_THREAD: usize = 256 << 10;
/// How long a helper with no work goes on looking for some, after a small transfer and after a large one.
const SHORTEST_LINGER: Duration = Duration::from_micros(300);
const LONGEST_LINGER: Duration = Duration::from_millis(1);
/// Between those it grows with the size, because the device still has an upload's last chunks to move when the copying
/// ends, and the next download's first.
const BYTES_PER_MICROSECOND_OF_LINGER: usize = 16 << 10;

static SHARED: Mutex<Shared> = Mutex::new(Shared { copies: VecDeque::new(), helpers: 0, wanted: 0 });
/// The length of [`Shared::copies`], which idle helpers watch without the lock.
static UNDER_WAY: AtomicUsize = AtomicUsize::new(0);

struct Shared {
    /// Those that may have pieces left, oldest first.
    copies: VecDeque<Arc<Pieces>>,
    helpers: usize,
    /// How many helpers the latest copy is worth.
    wanted: usize,
}

struct Pieces {
    target: HostSpan,
    source: HostSpan,
    taken: AtomicUsize,
    copied: AtomicUsize,
    linger: Duration,
}

impl Pieces {
    fn are_taken(&self) -> bool {
        self.taken.load(SeqCst) >= self.source.len()
    }

    /// A thread that comes too late touches neither span.
    fn take_all(&self) {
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

/// A copy that helpers may be working on. Dropping it does what they have left, and waits for their last pieces.
pub(super) struct Copying(Arc<Pieces>);

impl Copying {
    /// `whole` is the size of the transfer that this copy is a part of.
    pub(super) fn start(target: HostSpan, source: HostSpan, whole: usize) -> Self {
        assert_eq!(target.len(), source.len());
        let linger = Duration::from_micros((whole / BYTES_PER_MICROSECOND_OF_LINGER) as u64)
            .clamp(SHORTEST_LINGER, LONGEST_LINGER);
        let (taken, copied) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let pieces = Arc::new(Pieces { target, source, taken, copied, linger });
        let wanted = (whole / BYTES_PER_THREAD).saturating_sub(1).min(copy_helpers());
        if wanted > 0 {
            let mut shared = SHARED.lock();
            shared.copies.push_back(pieces.clone());
            shared.wanted = wanted;
            UNDER_WAY.store(shared.copies.len(), SeqCst);
            drop(shared);
            add_helper();
        }
        Self(pieces)
    }
}

impl Drop for Copying {
    fn drop(&mut self) {
        self.0.take_all();
        while self.0.copied.load(SeqCst) < self.0.source.len() {
            thread::yield_now();
        }
    }
}

pub(super) fn copy(target: HostSpan, source: HostSpan) {
    match source.len() < 2 * BYTES_PER_THREAD {
        true => target.copy_from(source),
        false => drop(Copying::start(target, source, source.len())),
    }
}

fn add_helper() {
    let mut shared = SHARED.lock();
    if shared.helpers < shared.wanted {
        shared.helpers += 1;
        drop(shared);
        COPYING.run(help);
    }
}

fn help() {
    // Helpers wake each other, so that the thread which wants the copy pays for only one.
    add_helper();
    add_helper();
    let (mut idle_since, mut linger) = (Instant::now(), SHORTEST_LINGER);
    loop {
        let is_tired = idle_since.elapsed() > linger;
        if !is_tired && UNDER_WAY.load(SeqCst) == 0 {
            thread::yield_now();
            continue;
        }
        let mut shared = SHARED.lock();
        shared.copies.retain(|copy| !copy.are_taken());
        UNDER_WAY.store(shared.copies.len(), SeqCst);
        let next = shared.copies.front().cloned();
        if next.is_none() && (is_tired || shared.helpers > shared.wanted) {
            shared.helpers -= 1;
            return;
        }
        drop(shared);
        if let Some(copy) = next {
            copy.take_all();
            (idle_since, linger) = (Instant::now(), copy.linger);
        }
    }
}
