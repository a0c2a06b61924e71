//! Transfers that other threads carry out, once nothing stands in their way.
//!
//! A driver moves pageable memory slowly, and holds the calling thread while it does. Here several threads each
//! copy one chunk through pinned memory while the device moves another.

use super::{PinnedPool, pinned::PinnedBlock};
use crate::{
    Error, Result,
    driver::{Context, Direction, HostSpan, Operation, Queue, Shape, Transfer},
    schedule::{Command, Completer, Ledger, Payload, STAGING, Sent, catch, staging_threads},
    sync::Mutex,
};
use std::{
    collections::VecDeque,
    mem,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

/// Large enough to hide a command's cost, small enough to stay in a core's cache between copy and transfer.
const LARGEST_CHUNK: usize = 2 << 20;
/// A smaller chunk would cost more as a command than as a copy.
const SMALLEST_CHUNK: usize = 256 << 10;
const CHUNKS_PER_THREAD: usize = 2;

/// A size that gives all of `threads` something to do. It is a power of two, so that few sizes of block are pinned.
fn chunk_size(bytes: usize, threads: usize) -> usize {
    (bytes / (threads * CHUNKS_PER_THREAD)).next_power_of_two().clamp(SMALLEST_CHUNK, LARGEST_CHUNK)
}

/// A caller that takes one thread's share of its transfer, if the transfer starts before the caller has looked.
#[derive(Default)]
pub(super) struct Helper(Mutex<Offer>);

#[derive(Default)]
enum Offer {
    #[default]
    Open,
    Accepted(Arc<Job>),
    Withdrawn,
}

impl Helper {
    /// Gives the job back if it is too late.
    fn accept(&self, job: Arc<Job>) -> Option<Arc<Job>> {
        let mut offer = self.0.lock();
        let Offer::Open = *offer else { return Some(job) };
        *offer = Offer::Accepted(job);
        None
    }

    pub(super) fn help(&self) {
        let offer = mem::replace(&mut *self.0.lock(), Offer::Withdrawn);
        if let Offer::Accepted(job) = offer {
            job.do_share();
        }
    }
}

pub(crate) struct Staging {
    up: Queue,
    down: Queue,
    pinned: Arc<PinnedPool>,
    ledger: Arc<Ledger>,
}

impl Staging {
    pub(crate) fn new(
        context: &Arc<Context>,
        pinned: &Arc<PinnedPool>,
        ledger: &Arc<Ledger>,
    ) -> Result<Self> {
        let queue = || Queue::new(context, ledger.meter.is_profiling());
        Ok(Self { up: queue()?, down: queue()?, pinned: pinned.clone(), ledger: ledger.clone() })
    }

    /// When the command is done, whether it failed or not, the driver has let go of the host memory.
    pub(super) fn start(
        self: Arc<Self>,
        transfer: Transfer,
        direct: bool,
        payload: Payload,
        completer: Completer,
        helper: Option<&Helper>,
    ) {
        let (bytes, chunked) = (transfer.host.len(), !direct && matches!(transfer.shape, Shape::Linear(_)));
        let chunk = chunked.then(|| chunk_size(bytes, staging_threads()));
        let threads =
            chunk.map_or(1, |chunk| bytes.div_ceil(chunk * CHUNKS_PER_THREAD).clamp(1, staging_threads()));
        let command = completer.command.clone();
        let ending = Ending { error: Mutex::default(), rest: Mutex::new(Some((payload, completer))) };
        let job =
            Arc::new(Job { staging: self, transfer, chunk, command, next: AtomicUsize::new(0), ending });
        for job in std::iter::repeat_n(job, threads) {
            let unclaimed = match helper {
                Some(helper) => helper.accept(job),
                None => Some(job),
            };
            unclaimed.into_iter().for_each(|job| STAGING.run(move || job.do_share()));
        }
    }

    fn send(&self, transfer: Transfer) -> Result<Sent<'_>> {
        let queue = if transfer.direction == Direction::Up { &self.up } else { &self.down };
        let sent = Sent::start(&self.ledger, queue, Operation::Transfer(transfer))?;
        self.ledger.meter.count(&sent.operation);
        Ok(sent)
    }
}

/// The fields drop in this order, so the command ends after everything else is released.
struct Job {
    staging: Arc<Staging>,
    transfer: Transfer,
    /// The size of its chunks, unless it goes in one piece.
    chunk: Option<usize>,
    command: Arc<Command>,
    /// The first byte that no thread has taken.
    next: AtomicUsize,
    ending: Ending,
}

/// `sent` comes first, so that the block outlives it.
struct Chunk<'a> {
    sent: Sent<'a>,
    host: HostSpan,
    pinned: HostSpan,
    block: PinnedBlock,
}

impl Job {
    fn do_share(&self) {
        if !self
            .ending
            .attempt(|| self.chunk.map_or_else(|| self.move_whole(), |size| self.move_chunks(size)))
        {
            self.next.store(self.transfer.host.len(), Relaxed);
        }
    }

    fn move_whole(&self) -> Result<()> {
        self.wait_for(self.staging.send(self.transfer.clone())?)
    }

    fn wait_for(&self, mut sent: Sent<'_>) -> Result<()> {
        sent.wait()?;
        let lane = if self.transfer.direction == Direction::Up { "staged upload" } else { "staged download" };
        sent.time(lane, &self.command)
    }

    fn move_chunks(&self, size: usize) -> Result<()> {
        let Transfer { direction, ref memory, shape: Shape::Linear(offset), host } = self.transfer else {
            return self.move_whole();
        };
        let mut flying = VecDeque::new();
        loop {
            let landed = if flying.len() == CHUNKS_PER_THREAD { flying.pop_front() } else { None };
            let spare = landed.map(|chunk| self.land(chunk)).transpose()?;
            let start = self.next.fetch_add(size, Relaxed);
            if start >= host.len() {
                return flying.into_iter().try_for_each(|chunk| self.land(chunk).map(drop));
            }
            let host = host.part(start..host.len().min(start + size));
            let block = spare.map_or_else(|| self.staging.pinned.take(size), Ok)?;
            // SAFETY: the chunk keeps the block until its transfer is over.
            let pinned = unsafe { block.span(host.len()) };
            if direction == Direction::Up {
                pinned.copy_from(host);
            }
            let shape = Shape::Linear(offset + start);
            let sent =
                self.staging.send(Transfer { direction, memory: memory.clone(), shape, host: pinned })?;
            flying.push_back(Chunk { sent, host, pinned, block });
        }
    }

    fn land(&self, chunk: Chunk<'_>) -> Result<PinnedBlock> {
        self.wait_for(chunk.sent)?;
        if self.transfer.direction == Direction::Down {
            chunk.host.copy_from(chunk.pinned);
        }
        Ok(chunk.block)
    }
}

/// Completes the command when the last thread leaves the job.
struct Ending {
    error: Mutex<Option<Error>>,
    rest: Mutex<Option<(Payload, Completer)>>,
}

impl Ending {
    /// Runs one thread's share of the job, and says whether it succeeded. An error or a panic fails the command.
    fn attempt(&self, share: impl FnOnce() -> Result<()>) -> bool {
        let panicked = |_| Error::host("a thread that moves data panicked; see the message that it printed");
        let Err(error) = catch(share).map_err(panicked).and_then(|moved| moved) else { return true };
        self.error.lock().get_or_insert(error);
        false
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        let Some((payload, completer)) = self.rest.get_mut().take() else { return };
        let error = self.error.get_mut().take();
        let succeeded = error.is_none();
        let released = catch(move || succeeded.then(payload));
        completer.finish(error.map_or(released.map(drop), Err));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_shrink_until_most_threads_have_some() {
        let sizes = [1, 4, 16, 32, 256].map(|mib| chunk_size(mib << 20, 12) >> 10);
        assert_eq!(sizes, [256, 256, 1024, 2048, 2048]);
    }

    #[test]
    fn a_panic_while_moving_data_fails_the_transfer() {
        let completer = crate::Context::new().unwrap().core.scheduler.gate();
        let command = completer.command.clone();
        let payload: Payload = Box::new(|| unreachable!("the bytes did not arrive"));
        let ending = Ending { error: Mutex::default(), rest: Mutex::new(Some((payload, completer))) };
        assert!(ending.attempt(|| Ok(())));
        assert!(!ending.attempt(|| std::panic::resume_unwind(Box::new(()))));
        drop(ending);
        assert!(command.report().unwrap_err().to_string().contains("moves data panicked"));
    }
}
