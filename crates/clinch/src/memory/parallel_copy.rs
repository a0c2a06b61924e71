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

/// Copying this much takes about as long as waking a thread.
const BYTES_PER_THREAD: usize = 256 << 10;
/// A transfer is large if it has more bytes than this.
const LARGE_TRANSFER: usize = 8 << 20;

#[derive(Clone, Copy)]
struct Tuning {
    /// What a thread takes at a time. It is small, so that nobody waits long for another thread's last piece.
    piece: usize,
    /// How long a helper with no work goes on looking for some.
    linger: Duration,
}

const FOR_SMALL: Tuning = Tuning { piece: 64 << 10, linger: Duration::from_micros(300) };
/// Larger pieces are copied faster. Between the copies of an upload and those of the next download, the device moves
/// several large chunks, and the helpers stay for that long.
const FOR_LARGE: Tuning = Tuning { piece: 128 << 10, linger: Duration::from_millis(1) };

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
    tuning: Tuning,
}

impl Pieces {
    fn are_taken(&self) -> bool {
        self.taken.load(SeqCst) >= self.source.len()
    }

    /// A thread that comes too late touches neither span.
    fn take_all(&self) {
        loop {
            let start = self.taken.fetch_add(self.tuning.piece, SeqCst);
            if start >= self.source.len() {
                return;
            }
            let piece = start..self.source.len().min(start + self.tuning.piece);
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
        let tuning = if whole > LARGE_TRANSFER { FOR_LARGE } else { FOR_SMALL };
        let (taken, copied) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let pieces = Arc::new(Pieces { target, source, taken, copied, tuning });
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
    let (mut idle_since, mut linger) = (Instant::now(), FOR_SMALL.linger);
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
            (idle_since, linger) = (Instant::now(), copy.tuning.linger);
        }
    }
}
