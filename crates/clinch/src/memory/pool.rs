//! Device memory: allocating it within a limit, and reusing it.

use super::size_class::{Shelves, size_class};
use crate::{
    Error, Result,
    driver::{Charge, Context, Memory, Operation, Queue, process},
    schedule::{Budget, Command, History, Lane, Ledger, OutOfReach},
    sync::Mutex,
};
use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

pub(crate) struct Block {
    pub(super) memory: Arc<Memory>,
    pub(super) history: History,
}

impl Block {
    fn is_idle(&self) -> bool {
        self.history.unfinished().next().is_none()
    }

    /// A lane runs in order, so its next command may have a block that only its earlier ones still use.
    fn is_free_for(&self, lane: &Arc<Lane>) -> bool {
        self.history
            .unfinished()
            .all(|command| command.place().is_some_and(|place| Arc::ptr_eq(&place.lane, lane)))
    }
}

pub(crate) struct Pool {
    context: Arc<Context>,
    ledger: Arc<Ledger>,
    /// For drivers that allocate at first use.
    commit_queue: Option<Queue>,
    held: Arc<AtomicU64>,
    limits: Limits,
    state: Mutex<State>,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) memory: u64,
    pub(crate) largest: usize,
    pub(crate) pooled: usize,
}

#[derive(Default)]
struct State {
    shelves: Shelves<Block>,
    draining: VecDeque<Draining>,
    draining_bytes: usize,
}

/// A block that was given up while in use, and is freed only after these commands.
struct Draining {
    size: usize,
    commands: Vec<Arc<Command>>,
}

impl State {
    fn drain(&mut self, block: &Block, size: usize) {
        if !block.is_idle() {
            self.draining
                .push_back(Draining { size, commands: block.history.unfinished().cloned().collect() });
            self.draining_bytes += size;
        }
        self.forget_drained();
    }

    fn forget_drained(&mut self) {
        while let Some(Draining { size, commands }) = self.draining.front()
            && commands.iter().all(|command| command.is_done() || command.is_gated())
        {
            self.draining_bytes -= size;
            self.draining.pop_front();
        }
    }
}

impl Pool {
    pub(crate) fn new(
        context: &Arc<Context>,
        ledger: &Arc<Ledger>,
        limits: Limits,
        commit: bool,
    ) -> Result<Self> {
        let commit_queue = commit.then(|| Queue::new(context, false)).transpose()?;
        let (context, ledger) = (context.clone(), ledger.clone());
        Ok(Self { context, ledger, commit_queue, held: Arc::default(), limits, state: Mutex::default() })
    }

    pub(crate) fn held_bytes(&self) -> u64 {
        self.held.load(Relaxed)
    }

    pub(crate) fn pooled_bytes(&self) -> u64 {
        self.state.lock().shelves.bytes() as u64
    }

    /// A block and its size. It is idle, unless `lane` says where the kernels that use it will run. Its history keeps
    /// any other lane right too.
    pub(super) fn take(&self, bytes: usize, lane: Option<&Arc<Lane>>) -> Result<(Block, usize)> {
        let size = size_class(bytes).min(self.limits.largest).max(bytes);
        let mut state = self.state.lock();
        let reused = state.shelves.take(size, Block::is_idle);
        let reused = reused
            .or_else(|| lane.and_then(|lane| state.shelves.take(size, |block| block.is_free_for(lane))));
        drop(state);
        if let Some(Block { memory, history }) = reused {
            self.ledger.meter.pool_hits.add(1);
            return Ok((Block { memory, history: history.handed_on() }, size));
        }
        self.ledger.meter.pool_misses.add(1);
        let fresh =
            |size| Ok((Block { memory: self.buffer(size, false)?, history: History::default() }, size));
        match fresh(size) {
            Err(Error::DeviceFull { .. }) if size > bytes => fresh(bytes),
            made => made,
        }
    }

    pub(super) fn give_back(&self, block: Block, size: usize) {
        self.state.lock().shelves.put(size, block);
        self.trim_to(self.limits.pooled);
    }

    /// For memory that cannot be reused.
    pub(super) fn give_up(&self, block: Block, size: usize) {
        self.state.lock().drain(&block, size);
    }

    pub(crate) fn trim_to(&self, limit: usize) {
        let mut state = self.state.lock();
        let evicted = state.shelves.evict_to(limit);
        evicted.iter().for_each(|(size, block)| state.drain(block, *size));
        state.forget_drained();
        drop(state);
    }

    pub(super) fn buffer(&self, bytes: usize, host_visible: bool) -> Result<Arc<Memory>> {
        self.allocate(bytes, |context| Memory::buffer(context, bytes, host_visible))
    }

    pub(crate) fn allocate(
        &self,
        bytes: usize,
        create: impl Fn(&Context) -> Result<Memory>,
    ) -> Result<Arc<Memory>> {
        process::ensure_usable()?;
        if bytes > self.limits.largest {
            let detail =
                format!("{bytes} bytes were asked for, and one buffer holds at most {}", self.limits.largest);
            return Err(Error::DeviceFull { detail });
        }
        if Budget::may_wait() {
            self.wait_for_draining(self.limits.pooled);
        }
        match self.claim(bytes, &create) {
            Err(Error::DeviceFull { .. }) => {
                self.trim_to(0);
                if Budget::may_wait() {
                    self.wait_for_draining(0);
                    self.ledger.wait_for_releases();
                }
                self.claim(bytes, &create)
            }
            claimed => claimed,
        }
    }

    /// Keeps a loop that drops busy buffers from running ahead of the device without bound.
    fn wait_for_draining(&self, limit: usize) {
        loop {
            let mut state = self.state.lock();
            state.forget_drained();
            let Some(Draining { commands, .. }) =
                state.draining.front().filter(|_| state.draining_bytes > limit)
            else {
                return;
            };
            let commands = commands.clone();
            drop(state);
            let mut out_of_reach = OutOfReach::new();
            let (stuck, ending): (Vec<_>, Vec<_>) =
                commands.into_iter().partition(|command| out_of_reach.contains(command));
            ending.iter().for_each(|command| command.sleep_until_done());
            // Those behind a gate are forgotten in the next round. Those behind a step would stay at the front.
            if stuck.iter().any(|command| !command.is_gated()) {
                return;
            }
        }
    }

    fn claim(&self, bytes: usize, create: &impl Fn(&Context) -> Result<Memory>) -> Result<Arc<Memory>> {
        let full = || Error::DeviceFull {
            detail: format!(
                "{bytes} bytes were asked for, with {} of {} in use",
                self.held_bytes(),
                self.limits.memory
            ),
        };
        let charge = Charge::within(&self.held, bytes, self.limits.memory).ok_or_else(full)?;
        let memory = Arc::new(create(&self.context)?.charged(charge));
        self.commit(&memory, false).map(|()| memory)
    }

    /// Has the memory placed on the device now. So a full device is reported by the call that asks for too much, and
    /// no sub-buffer is the first to be used, after which NVIDIA's driver can lose what that wrote.
    pub(crate) fn commit(&self, memory: &Arc<Memory>, keep_contents: bool) -> Result<()> {
        let Some(queue) = &self.commit_queue else { return Ok(()) };
        queue.run(&Operation::Commit { memory: memory.clone(), keep_contents })?.inspect_err(|error| {
            match error {
                Error::DeviceFull { .. } => {}
                _ => self.ledger.lose(error.clone()),
            }
        })
    }
}
