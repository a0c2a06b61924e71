//! One thread's part in a program: its random choices, and what it does with futures and gates.

use super::{Failure, Forgetting, Log, Outcome, Rig};
use clinch::{DeviceSlice, Error, HostSource, Pending, first_done};
use fastrand::Rng;
use std::{mem, ops::Range, sync::Mutex, time::Duration};

/// Memory to read, with what it should hold. It starts where it can be lent.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub(super) name: &'a str,
    pub(super) device: &'a DeviceSlice<u32>,
    pub(super) model: &'a [u32],
}

/// Memory to write, likewise. The model changes only once a call has succeeded.
pub(super) struct Target<'a> {
    pub(super) name: &'a str,
    pub(super) device: &'a mut DeviceSlice<u32>,
    pub(super) model: &'a mut [u32],
}

impl Target<'_> {
    pub(super) fn as_source(&self) -> Source<'_> {
        Source { name: self.name, device: self.device, model: self.model }
    }
}

type Deferred = Box<dyn FnOnce() -> Outcome + Send>;

/// What the threads of one program share.
pub(super) struct Shared<'a> {
    pub(super) rig: &'a Rig,
    pub(super) log: &'a Log,
    pub(super) forgetting: Forgetting,
    /// Each opens a gate that is still closed.
    pub(super) gates: Mutex<Vec<Deferred>>,
    /// Each waits for a future that was kept, and compares its result.
    pub(super) kept: Mutex<Vec<Deferred>>,
}

impl Shared<'_> {
    pub(super) fn has_closed_gates(&self) -> bool {
        !self.gates.lock().unwrap().is_empty()
    }

    /// The latest opens first, so that commands are let go against their program order.
    pub(super) fn open_gates(&self) -> Outcome {
        let mut gates = self.gates.lock().unwrap();
        if !gates.is_empty() {
            self.log.add("open all gates".into());
        }
        let opened: Vec<_> = gates.drain(..).rev().map(|open| open()).collect();
        opened.into_iter().collect()
    }
}

pub(super) struct Actor<'a> {
    pub(super) rng: Rng,
    pub(super) shared: &'a Shared<'a>,
    /// Whether its memory may be behind a closed gate. If not, it blocks with the gates closed, and must get through.
    pub(super) gated: bool,
    /// `None` for the main thread.
    pub(super) thread: Option<usize>,
    /// The line that it logged last.
    pub(super) line: usize,
}

/// Logs the call that is about to be made.
macro_rules! note {
    ($actor:expr, $($text:tt)*) => { $actor.note(format!($($text)*)) };
}
pub(super) use note;

pub(super) fn compare(line: usize, found: &[u32], expected: &[u32]) -> Outcome {
    if found == expected {
        return Ok(());
    }
    Err(Failure::Mismatch(match found.iter().zip(expected).position(|(a, b)| a != b) {
        Some(at) => format!("line {line} gave {:#x} at element {at}, not {:#x}", found[at], expected[at]),
        None => format!("line {line} gave {} elements, not {}", found.len(), expected.len()),
    }))
}

impl Actor<'_> {
    pub(super) fn note(&mut self, text: String) {
        self.line = self.shared.log.add(match self.thread {
            Some(thread) => format!("thread {thread}: {text}"),
            None => text,
        });
    }

    pub(super) fn one_in(&mut self, chances: u32) -> bool {
        self.rng.u32(..chances) == 0
    }

    pub(super) fn forgets(&mut self) -> bool {
        self.shared.forgetting == Forgetting::Sometimes && self.one_in(4)
    }

    pub(super) fn expect(&self, found: &[u32], expected: &[u32]) -> Outcome {
        compare(self.line, found, expected)
    }

    /// Mostly a few sizes, so that the pool gets hits, and seldom one that is staged, in one chunk or in several.
    pub(super) fn length(&mut self) -> usize {
        match self.rng.u32(..600) {
            0 => self.rng.usize(1_100_000..1_400_000),
            1..16 => self.rng.usize(66_000..72_000),
            16..30 => 0,
            30..120 => self.rng.usize(1..40),
            120..400 => 384,
            _ => self.rng.usize(257..1200),
        }
    }

    pub(super) fn data(&mut self, len: usize) -> Vec<u32> {
        let period: Vec<_> = (0..len.min(1021)).map(|_| self.rng.u32(..)).collect();
        let mut data = period.repeat(len.div_ceil(period.len().max(1)));
        data.truncate(len);
        data
    }

    /// Often all of `len`.
    pub(super) fn up_to(&mut self, len: usize) -> usize {
        if self.rng.bool() { len } else { self.rng.usize(..=len) }
    }

    pub(super) fn range(&mut self, len: usize) -> Range<usize> {
        let count = self.up_to(len);
        self.place(count, len)
    }

    pub(super) fn place(&mut self, count: usize, len: usize) -> Range<usize> {
        let start = self.rng.usize(..=len - count);
        start..start + count
    }

    /// At least `count` elements for a kernel, which gets a copy of them unless they are aligned.
    pub(super) fn for_kernel(&mut self, count: usize, len: usize) -> Range<usize> {
        if self.one_in(3) { self.place(count, len) } else { self.aligned(count, len) }
    }

    /// At least `count` elements that can be lent.
    pub(super) fn aligned(&mut self, count: usize, len: usize) -> Range<usize> {
        let (start, rig) = (self.place(count, len).start, self.shared.rig);
        let start = if rig.has_parts { start - start % rig.alignment } else { 0 };
        start..if self.rng.bool() { start + count } else { len }
    }

    /// Call this before anything that waits for the device.
    pub(super) fn unblock(&mut self) -> Outcome {
        if mem::take(&mut self.gated) { self.shared.open_gates() } else { Ok(()) }
    }

    /// Most commands are left alone, because waiting for them would hide a missing dependency.
    pub(super) fn dispose(&mut self, pending: Pending<()>) -> Outcome {
        if self.one_in(6) { self.follow(pending, |()| &[], &[]) } else { self.abandon(pending) }
    }

    pub(super) fn receive<H: HostSource<Item = u32>>(
        &mut self,
        pending: Pending<H>,
        expected: &[u32],
    ) -> Outcome {
        if self.one_in(5) { self.abandon(pending) } else { self.follow(pending, H::as_slice, expected) }
    }

    pub(super) fn abandon<T>(&mut self, thing: T) -> Outcome {
        if self.forgets() {
            note!(self, "    forget it");
            mem::forget(thing);
        }
        Ok(())
    }

    fn follow<T: Send + 'static>(
        &mut self,
        pending: Pending<T>,
        view: fn(&T) -> &[u32],
        expected: &[u32],
    ) -> Outcome {
        let line = self.line;
        let finished = match self.rng.u8(..16) {
            0 => {
                note!(self, "    is_done, and drop it");
                if !pending.is_done() {
                    return Ok(());
                }
                pending.wait()
            }
            1 => {
                note!(self, "    wait_timeout, and drop it");
                if !pending.wait_timeout(Duration::from_micros(self.rng.u64(..100))) {
                    return Ok(());
                }
                pending.wait()
            }
            2 => {
                self.unblock()?;
                note!(self, "    wait");
                pending.wait()
            }
            3 => {
                self.unblock()?;
                note!(self, "    await");
                pollster::block_on(pending)
            }
            4 => {
                self.unblock()?;
                note!(self, "    first_done");
                if first_done([&pending]).wait() != Some(0) || !pending.is_done() {
                    return Err(Failure::Mismatch(format!("line {line} was first, but is not done")));
                }
                pending.wait()
            }
            _ => {
                let expected = expected.to_vec();
                let check = move || compare(line, view(&pending.wait()?), &expected);
                self.shared.kept.lock().unwrap().push(Box::new(check));
                return Ok(());
            }
        };
        compare(line, view(&finished?), expected)
    }

    /// One random command or episode that writes `target`, and may read `source`.
    pub(super) fn write(&mut self, target: &mut Target<'_>, source: Source<'_>) -> Outcome {
        let choice = self.rng.u8(..47);
        let done = match choice {
            0..6 => self.upload(target),
            6..8 => self.fill(target),
            8 => self.copy_within(target),
            9 => self.edit_in_place(target),
            10..13 => self.count(target),
            13 => self.write_rect(target),
            14 | 15 => self.hold(target, source),
            16 => self.write_when(target, source),
            17 => self.scope(target, source),
            _ if source.device.context() != target.device.context() => self.import(target, source),
            18..21 => self.copy(target, source),
            21..31 => self.stir(target, source),
            31 => self.flip(target, source),
            32 => self.copy_rect(target, source),
            33 | 34 => self.parts(target, source),
            35 => self.image(target, source),
            36 | 37 => self.mirror(target, source),
            38 => self.lend(target, source),
            39 => self.fail_on_the_host(target, source),
            40..45 => self.blend(target, source),
            _ => self.swap_pairs(target, source),
        };
        self.get_past_gates(done)
    }

    /// One random command that reads `source`.
    pub(super) fn read(&mut self, source: Source<'_>) -> Outcome {
        let done = match self.rng.u8(..10) {
            0 => self.read_in_place(source),
            1 => self.read_rect(source),
            _ => self.download(source),
        };
        self.get_past_gates(done)
    }

    /// A call may be refused because commands behind gates fill the limits. It must then have changed nothing.
    pub(super) fn get_past_gates(&mut self, done: Outcome) -> Outcome {
        match done {
            // Another thread may have opened them since.
            Err(Failure::Error(Error::WouldDeadlock))
                if self.thread.is_some() || self.shared.has_closed_gates() =>
            {
                note!(self, "    refused");
                self.shared.open_gates()
            }
            other => other,
        }
    }
}
