//! Transfers that a thread carries out, once nothing stands in their way.
//!
//! A driver moves pageable memory slowly, and holds the calling thread while it does. Here the bytes go through pinned
//! memory in chunks. One thread talks to the driver, and [others](super::parallel_copy) help it to copy a chunk while the
//! device moves another.

use super::{
    PinnedPool,
    link::{Link, Turn},
    parallel_copy::Copying,
    pinned::PinnedBlock,
};
use crate::{
    Error, Result,
    driver::{Context, Direction, HostSpan, Operation, Queue, Shape, Transfer},
    schedule::{Command, Completer, Ledger, Payload, STAGING, Sent, catch},
    sync::Mutex,
};
use std::{collections::VecDeque, mem, sync::Arc};

/// A smaller chunk would cost more as a command than as a copy.
const SMALLEST_CHUNK: usize = 512 << 10;
/// The device moves this much in about 80 µs, beside which a command's cost is small.
const LARGEST_CHUNK: usize = 4 << 20;
/// The chunks of one transfer that the driver has at a time, so that the device goes on if the host is briefly late.
const CHUNKS_AHEAD: usize = 4;

/// It is a power of two, so that few sizes of block are pinned.
fn chunk_size(bytes: usize) -> usize {
    (bytes / CHUNKS_AHEAD).next_power_of_two().clamp(SMALLEST_CHUNK, LARGEST_CHUNK)
}

/// A caller that carries out its transfer itself, if the transfer starts before the caller has looked.
#[derive(Default)]
pub(super) struct Volunteer(Mutex<Offer>);

#[derive(Default)]
enum Offer {
    #[default]
    Open,
    Accepted(Box<Job>),
    Withdrawn,
}

impl Volunteer {
    /// Gives the job back if it is too late.
    fn accept(&self, job: Box<Job>) -> Option<Box<Job>> {
        let mut offer = self.0.lock();
        let Offer::Open = *offer else { return Some(job) };
        *offer = Offer::Accepted(job);
        None
    }

    pub(super) fn carry_out(&self) {
        let offer = mem::replace(&mut *self.0.lock(), Offer::Withdrawn);
        if let Offer::Accepted(job) = offer {
            job.carry_out(true);
        }
    }
}

pub(crate) struct Staging {
    up: Link,
    down: Link,
    pinned: Arc<PinnedPool>,
    ledger: Arc<Ledger>,
}

impl Staging {
    pub(crate) fn new(
        context: &Arc<Context>,
        pinned: &Arc<PinnedPool>,
        ledger: &Arc<Ledger>,
    ) -> Result<Self> {
        let link = || Queue::new(context, ledger.meter.is_profiling()).map(Link::new);
        Ok(Self { up: link()?, down: link()?, pinned: pinned.clone(), ledger: ledger.clone() })
    }

    /// When the command is done, whether it failed or not, the driver has let go of the host memory.
    pub(super) fn start(
        self: Arc<Self>,
        transfer: Transfer,
        direct: bool,
        payload: Payload,
        completer: Completer,
        volunteer: Option<&Volunteer>,
    ) {
        let command = completer.command.clone();
        let ending = Ending { error: None, rest: Some((payload, completer)) };
        let job = Box::new(Job { mover: Mover { staging: self, transfer, command }, direct, ending });
        let unclaimed = match volunteer {
            Some(volunteer) => volunteer.accept(job),
            None => Some(job),
        };
        unclaimed.into_iter().for_each(|job| STAGING.run(move || job.carry_out(false)));
    }
}

/// The fields drop in this order, so the command ends after everything else is released.
struct Job {
    mover: Mover,
    /// Whether the device reaches the host memory itself.
    direct: bool,
    ending: Ending,
}

impl Job {
    fn carry_out(mut self, by_caller: bool) {
        let Self { mover, direct, ending } = &mut self;
        ending.attempt(|| match mover.transfer {
            Transfer { direction: Direction::Up, shape: Shape::Linear(offset), .. } if !*direct => {
                mover.upload(offset)
            }
            Transfer { shape: Shape::Linear(offset), .. } if !*direct => mover.download(offset),
            _ => {
                let sent = mover.send(mover.transfer.clone())?;
                if by_caller {
                    sent.spin();
                }
                mover.wait_for(sent)
            }
        });
    }
}

struct Mover {
    staging: Arc<Staging>,
    transfer: Transfer,
    command: Arc<Command>,
}

/// A part of the host memory, with the pinned block through which it goes.
struct Chunk {
    /// Its place in the transfer.
    start: usize,
    host: HostSpan,
    pinned: HostSpan,
    block: PinnedBlock,
}

// A tuple drops its first value first, so in `(Sent, Chunk)` and `(Copying, Chunk)` the block outlives its use.
impl Mover {
    fn link(&self) -> &Link {
        if self.transfer.direction == Direction::Up { &self.staging.up } else { &self.staging.down }
    }

    fn turn(&self) -> Turn<'_> {
        self.link().turn_for(self.transfer.host.len())
    }

    fn send(&self, transfer: Transfer) -> Result<Sent<'_>> {
        let sent = Sent::start(&self.staging.ledger, &self.link().queue, Operation::Transfer(transfer))?;
        self.staging.ledger.meter.count(&sent.operation);
        Ok(sent)
    }

    fn wait_for(&self, mut sent: Sent<'_>) -> Result<()> {
        sent.wait()?;
        let lane = if self.transfer.direction == Direction::Up { "staged upload" } else { "staged download" };
        sent.time(lane, &self.command)
    }

    fn starts(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.transfer.host.len()).step_by(chunk_size(self.transfer.host.len()))
    }

    fn chunk(&self, start: usize, spare: Option<PinnedBlock>) -> Result<Chunk> {
        let (all, size) = (self.transfer.host, chunk_size(self.transfer.host.len()));
        let host = all.part(start..all.len().min(start + size));
        let block = spare.map_or_else(|| self.staging.pinned.take(size), Ok)?;
        // SAFETY: the chunk keeps the block, and is kept until its copy and its transfer are over.
        Ok(Chunk { start, host, pinned: unsafe { block.span(host.len()) }, block })
    }

    fn send_chunk(&self, offset: usize, chunk: Chunk) -> Result<(Sent<'_>, Chunk)> {
        let shape = Shape::Linear(offset + chunk.start);
        Ok((self.send(Transfer { shape, host: chunk.pinned, ..self.transfer.clone() })?, chunk))
    }

    fn land(&self, (sent, chunk): (Sent<'_>, Chunk)) -> Result<Chunk> {
        self.wait_for(sent).map(|()| chunk)
    }

    /// The next chunk's copy starts before this one's ends, so the helpers have work while the driver is called.
    fn upload(&self, offset: usize) -> Result<()> {
        let (mut flying, mut copying, turn) = (VecDeque::new(), None, self.turn());
        for start in self.starts() {
            let oldest = if flying.len() == CHUNKS_AHEAD { flying.pop_front() } else { None };
            let spare = oldest.map(|oldest| self.land(oldest)).transpose()?;
            let chunk = self.chunk(start, spare.map(|spare| spare.block))?;
            let next = (Copying::start(chunk.pinned, chunk.host, self.transfer.host.len()), chunk);
            if let Some(copied) = copying.replace(next).map(finish) {
                flying.push_back(self.send_chunk(offset, copied)?);
            }
        }
        flying.extend(copying.map(|last| self.send_chunk(offset, finish(last))).transpose()?);
        drop(turn);
        flying.into_iter().try_for_each(|chunk| self.land(chunk).map(drop))
    }

    fn download(&self, offset: usize) -> Result<()> {
        let (mut starts, mut turn) = (self.starts(), Some(self.turn()));
        let send = |start, spare| self.send_chunk(offset, self.chunk(start, spare)?);
        let first = starts.by_ref().take(CHUNKS_AHEAD).map(|start| send(start, None));
        let (mut flying, mut copying) = (first.collect::<Result<VecDeque<_>>>()?, None);
        while let Some(oldest) = flying.pop_front() {
            let chunk = self.land(oldest)?;
            let next = (Copying::start(chunk.host, chunk.pinned, self.transfer.host.len()), chunk);
            let spare = copying.replace(next).map(|earlier| finish(earlier).block);
            match starts.next() {
                Some(start) => flying.push_back(send(start, spare)?),
                None => drop(turn.take()),
            }
        }
        Ok(())
    }
}

fn finish((copying, chunk): (Copying, Chunk)) -> Chunk {
    drop(copying);
    chunk
}

/// Completes the command when it is dropped.
struct Ending {
    error: Option<Error>,
    rest: Option<(Payload, Completer)>,
}

impl Ending {
    /// An error or a panic fails the command.
    fn attempt(&mut self, work: impl FnOnce() -> Result<()>) {
        let panicked = |_| Error::host("a thread that moves data panicked; see the message that it printed");
        self.error = catch(work).map_err(panicked).and_then(|moved| moved).err();
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        let Some((payload, completer)) = self.rest.take() else { return };
        let error = self.error.take();
        let succeeded = error.is_none();
        let released = catch(move || succeeded.then(payload));
        completer.finish(error.map_or(released.map(drop), Err));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_while_moving_data_fails_the_transfer() {
        let completer = crate::Context::new().unwrap().core.scheduler.gate();
        let command = completer.command.clone();
        let payload: Payload = Box::new(|| unreachable!("the bytes did not arrive"));
        let mut ending = Ending { error: None, rest: Some((payload, completer)) };
        ending.attempt(|| std::panic::resume_unwind(Box::new(())));
        drop(ending);
        assert!(command.report().unwrap_err().to_string().contains("moves data panicked"));
    }
}
