//! A memory object with what clinch knows about it: its history, which bytes were never set, and its maps.

use super::{Mapping, pool::Block};
use crate::{
    Context, Error, Result,
    driver::{Memory, Operation, Pixels, SubBuffers, process},
    schedule::{Budget, Command, Dependencies, Dependency, History, Lane},
    sync::Mutex,
};
use rangemap::RangeSet;
use std::{mem, ops::Range, sync::Arc};

/// How a command uses an object.
pub(crate) struct Use<'a> {
    pub(crate) object: &'a Object,
    pub(crate) writes: bool,
    /// Bytes whose present contents matter. Those that were never set are zeroed first.
    pub(crate) needs: Range<usize>,
    /// Bytes that the command is sure to set.
    pub(crate) covers: Range<usize>,
}

pub(crate) struct Object {
    /// `None` if there are no bytes, for which OpenCL has no object.
    memory: Option<Arc<Memory>>,
    size: usize,
    kind: Kind,
    state: Mutex<State>,
    pub(crate) context: Context,
}

enum Kind {
    Buffer,
    /// Goes back to the pool as a block of this size.
    Pooled(usize),
    Image(Pixels),
}

#[derive(Default)]
struct State {
    history: History,
    unset: RangeSet<usize>,
    /// Parts that were split off, and where each starts. They borrow this object, so at its next use they are
    /// over, even if they were forgotten.
    parts: Vec<(usize, Arc<Object>)>,
    maps: Vec<Arc<Mapping>>,
    /// The latest map or unmap, or that of each part which has been joined since.
    last_mappings: Vec<Arc<Command>>,
}

impl Object {
    fn new(
        context: &Context,
        memory: Option<Arc<Memory>>,
        size: usize,
        kind: Kind,
        history: History,
    ) -> Arc<Self> {
        let unset = Some(0..size).filter(|all| !all.is_empty()).into_iter().collect();
        let state = Mutex::new(State { history, unset, ..State::default() });
        Arc::new(Self { memory, size, kind, state, context: context.clone() })
    }

    pub(crate) fn pooled(context: &Context, size: usize, lane: Option<&Arc<Lane>>) -> Result<Arc<Self>> {
        context.core.ledger.ensure_usable()?;
        if size == 0 {
            return Ok(Self::new(context, None, 0, Kind::Buffer, History::default()));
        }
        let (Block { memory, history }, block_size) = context.core.pool.take(size, lane)?;
        Ok(Self::new(context, Some(memory), size, Kind::Pooled(block_size), history))
    }

    /// A buffer that maps without a copy where the device shares the host's memory.
    pub(crate) fn host_visible(context: &Context, size: usize) -> Result<Arc<Self>> {
        let memory = (size > 0).then(|| context.core.pool.buffer(size, true)).transpose()?;
        Ok(Self::new(context, memory, size, Kind::Buffer, History::default()))
    }

    pub(crate) fn image(context: &Context, memory: Option<Arc<Memory>>, all: Pixels) -> Arc<Self> {
        Self::new(context, memory, all.bytes(), Kind::Image(all), History::default())
    }

    /// A buffer whose contents somebody else has set.
    pub(crate) fn adopted(context: &Context, memory: Arc<Memory>) -> Arc<Self> {
        let (size, memory, state) = (memory.size(), Some(memory), Mutex::default());
        Arc::new(Self { memory, size, kind: Kind::Buffer, state, context: context.clone() })
    }

    pub(crate) fn memory(&self) -> Option<&Arc<Memory>> {
        self.memory.as_ref()
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn sub_buffer(&self, bytes: &Range<usize>) -> Result<Option<Arc<Memory>>> {
        let Some(memory) = self.memory().filter(|_| !bytes.is_empty()) else { return Ok(None) };
        let device = self.context.device();
        let (offset, alignment) = (memory.origin() + bytes.start, device.alignment());
        if offset % alignment != 0 {
            return Err(Error::Misaligned { offset, alignment });
        }
        if device.info.quirks.sub_buffers == SubBuffers::Broken {
            return Err(Error::unsupported("parts of buffers, which this version of its driver gets wrong"));
        }
        memory.sub_buffer(&self.context.core.raw, bytes).map(Some)
    }

    /// Whether [`sub_buffer`](Self::sub_buffer) can give one for these bytes, at little cost.
    pub(crate) fn offers_sub_buffer(&self, bytes: &Range<usize>) -> bool {
        let (device, origin) = (self.context.device(), self.memory().map_or(0, |memory| memory.origin()));
        (origin + bytes.start).is_multiple_of(device.alignment())
            && device.info.quirks.sub_buffers != SubBuffers::Broken
            && !self.is_crowded(bytes)
    }

    /// Whether the driver keeps so many sub-buffers of this buffer that one for these bytes is better avoided.
    fn is_crowded(&self, bytes: &Range<usize>) -> bool {
        self.memory().is_some_and(|memory| memory.is_crowded(&self.context.core.raw, bytes))
    }

    /// If it is crowded, waits for the commands on it, after which its sub-buffers are deleted.
    pub(crate) fn make_room_for(&self, bytes: &Range<usize>) {
        if self.is_crowded(bytes) && Budget::may_wait() {
            let mut state = self.state.lock();
            state.join_parts();
            let commands: Vec<_> = state.history.unfinished().cloned().collect();
            drop(state);
            // A held command may be waiting for a step, and that for the caller.
            commands.iter().filter(|command| command.place().is_some()).for_each(|command| command.wait());
        }
    }

    /// Makes disjoint ranges into objects of their own. The caller must hold this one exclusively while they live.
    pub(crate) fn split(&self, ranges: impl Iterator<Item = Range<usize>>) -> Result<Vec<Arc<Self>>> {
        process::ensure_usable()?;
        let ranges: Vec<_> = ranges.collect();
        ranges
            .iter()
            .find(|bytes| self.is_crowded(bytes))
            .into_iter()
            .for_each(|new| self.make_room_for(new));
        let mut state = self.state.lock();
        state.join_parts();
        if !state.maps.is_empty() {
            return Err(Error::StillMapped);
        }
        let part = |bytes: Range<usize>| {
            let unset =
                state.unset_in(&bytes).map(|gap| gap.start - bytes.start..gap.end - bytes.start).collect();
            let (history, last_mappings) = (state.history.clone(), state.last_mappings.clone());
            let inherited = Mutex::new(State { history, unset, last_mappings, ..State::default() });
            let (memory, context) = (self.sub_buffer(&bytes)?, self.context.clone());
            Ok((
                bytes.start,
                Arc::new(Self { memory, size: bytes.len(), kind: Kind::Buffer, state: inherited, context }),
            ))
        };
        state.parts = ranges.into_iter().map(part).collect::<Result<_>>()?;
        Ok(state.parts.iter().map(|(_, part)| part.clone()).collect())
    }

    pub(crate) fn recent_compute_lane(&self) -> Option<Arc<Lane>> {
        self.state.lock().history.recent_compute_lane().cloned()
    }

    /// Submits a map or an unmap behind the earlier ones, though reading needs no order and they may be on other lanes.
    /// Drivers tell mappings apart by their address alone, so an unmap could end one whose map has yet to run.
    pub(super) fn submit_mapping(
        &self,
        submit: impl FnOnce(Dependencies) -> Result<Arc<Command>>,
    ) -> Result<Arc<Command>> {
        let _turn = self.context.core.mapping.lock();
        let mut state = self.state.lock();
        state.join_parts();
        let earlier = state.last_mappings.iter().filter(|command| !command.is_done());
        let after =
            earlier.map(|command| Dependency { command: command.clone(), needs_result: false }).collect();
        drop(state);
        let command = submit(after)?;
        self.state.lock().last_mappings = vec![command.clone()];
        Ok(command)
    }

    pub(super) fn add_map(&self, mapping: Arc<Mapping>) {
        self.state.lock().maps.push(mapping);
    }

    pub(super) fn remove_map(&self, mapping: &Arc<Mapping>) {
        self.state.lock().maps.retain(|other| !Arc::ptr_eq(other, mapping));
    }

    pub(crate) fn record_hold(&self, event: &Arc<Command>, hold: &Arc<Command>) {
        self.state.lock().history.record_hold(event, hold);
    }

    /// Makes a command fail if the last write does, even one that overwrites everything.
    pub(crate) fn inherit_failure(&self, after: &mut Dependencies) {
        self.state.lock().history.before_read(after);
    }

    /// The commands that would zero what `access` needs, each with the bytes that it sets.
    pub(crate) fn zeroing_for(&self, access: &Use<'_>) -> Result<Vec<(Operation, Range<usize>)>> {
        let Some(memory) = self.memory() else { return Ok(Vec::new()) };
        let zero = |bytes: Range<usize>| match self.kind {
            Kind::Image(pixels) => {
                Ok((Operation::ClearImage { image: memory.clone(), pixels }, 0..self.size))
            }
            _ => {
                let widest = &[0; 16][..1 << (bytes.start | bytes.len() | 16).trailing_zeros()];
                Ok((Operation::fill(&self.context.core.raw, memory, bytes.clone(), widest)?, bytes))
            }
        };
        let unset: Vec<_> = self.state.lock().unset_in(&access.needs).collect();
        unset.into_iter().map(zero).collect()
    }
}

impl Use<'_> {
    /// What a command with these uses would have to wait for. If one is refused, submitting the command says why.
    pub(crate) fn waits_for(uses: &[Self]) -> Dependencies {
        let mut after = Dependencies::new();
        uses.iter().for_each(|access| drop(access.gather(&mut after)));
        after
    }

    /// Adds what the command must wait for, and says whether lazy zeroing may come into it: for a reader even
    /// that of other bytes, because another thread may be about to start it.
    #[inline]
    pub(crate) fn gather(&self, after: &mut Dependencies) -> Result<bool> {
        let mut state = self.object.state.lock();
        if !state.parts.is_empty() {
            state.join_parts();
        }
        if state.maps.iter().any(|mapping| self.writes || mapping.writes()) {
            return Err(Error::StillMapped);
        }
        if self.writes {
            state.history.before_write(self.covers != (0..self.object.size), after);
            Ok(!state.unset.is_empty() && state.unset_in(&self.needs).next().is_some())
        } else {
            state.history.before_read(after);
            Ok(!state.unset.is_empty())
        }
    }

    #[inline]
    pub(crate) fn record(&self, command: &Arc<Command>) {
        let mut state = self.object.state.lock();
        match self.writes {
            true => state.history.record_write(command),
            false => state.history.record_read(command),
        }
        if !self.covers.is_empty() && !state.unset.is_empty() {
            state.unset.remove(self.covers.clone());
        }
    }
}

impl State {
    fn unset_in<'a>(&'a self, bytes: &'a Range<usize>) -> impl Iterator<Item = Range<usize>> + 'a {
        let gaps =
            self.unset.overlapping(bytes).map(|gap| gap.start.max(bytes.start)..gap.end.min(bytes.end));
        gaps.filter(|gap| !gap.is_empty())
    }

    #[inline(never)]
    fn join_parts(&mut self) {
        for (start, part) in mem::take(&mut self.parts).into_iter().filter(|(_, part)| part.size > 0) {
            let mut theirs = mem::take(&mut *part.state.lock());
            theirs.join_parts();
            self.history.join(theirs.history);
            self.unset.remove(start..start + part.size);
            self.unset.extend(theirs.unset.into_iter().map(|gap| start + gap.start..start + gap.end));
            self.maps.append(&mut theirs.maps);
            self.last_mappings.append(&mut theirs.last_mappings);
        }
        self.last_mappings.retain(|command| !command.is_done());
        self.last_mappings.sort_by_key(Arc::as_ptr);
        self.last_mappings.dedup_by(|a, b| Arc::ptr_eq(a, b));
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        if process::is_forked() {
            return;
        }
        let state = self.state.get_mut();
        state.join_parts();
        for forgotten in mem::take(&mut state.maps) {
            forgotten.close(self);
        }

        let Some(memory) = self.memory.take() else { return };
        let block = Block { memory, history: mem::take(&mut self.state.get_mut().history) };
        match self.kind {
            Kind::Pooled(size) => self.context.core.pool.give_back(block, size),
            _ => self.context.core.pool.give_up(block, self.size),
        }
    }
}
