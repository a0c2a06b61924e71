//! The one path that every command takes: to the real driver behind a gate, and into the engine.

use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Instant;

use clinch_model::region::{Region, Span};
use clinch_model::stress::Freedom;
use clinch_model::{Rule, Site};
use clinch_sys::*;

use super::engine::{Command, Hook, State, state};
use super::enqueue_lock::exclusively;
use super::handles::{Event, Gate};
use super::limits::MOST_HELD;
use super::loans::{Claim, Loan};
use super::memory::{MEMORIES, Memory};
use super::order::{Fence, Id};
use super::queues::{Queue, RealQueue};
use super::registry::Object;
use super::{
    background, blocked, choices, commands_go_unseen, engine, host_memory, loans, may, queues, waits,
};
use crate::call;
use crate::cl::arrays::WaitList;
use crate::cl::driver::{DRIVER, give, status_of};
use crate::os::activity::Thread;

/// How a command is to be enqueued.
#[derive(Clone, Copy)]
pub struct Request {
    pub queue: cl_command_queue,
    pub waits: WaitList,
    pub event: *mut cl_event,
    pub blocking: bool,
    pub fence: Fence,
    /// Whether it must go to the program's own queue and to no stand-in.
    pub tied_to_queue: bool,
    /// Whether it runs inside the call, after all that is held back. That is for a launch that the driver may
    /// refuse, and for a command that hands objects to a graphics API, which then uses them with no wait.
    pub immediate: bool,
}

impl Request {
    /// Runs `work` with this request, which also waits for the `earlier` command, if there is one.
    ///
    /// # Safety
    /// If there is one, the driver has accepted the wait list for it.
    pub unsafe fn after<T>(self, earlier: Option<Event>, work: impl FnOnce(Request) -> T) -> T {
        // SAFETY: a wait list that the driver has accepted is well formed.
        let events =
            earlier.as_ref().map(|earlier| [unsafe { self.waits.events() }, &[earlier.handle()]].concat());
        work(Request { waits: events.as_deref().map_or(self.waits, WaitList::of), ..self })
    }
}

/// What a command touches. It is described only once the driver has found its arguments valid.
pub struct Effects {
    pub site: Site,
    /// Whether it may be waiting for the host, which can then still order its own work before it.
    pub behind_host: bool,
    blocking: bool,
    pub before: Option<Hook>,
    pub after: Option<Hook>,
    /// Whether it runs code of the program or frees memory.
    pub alone: bool,
    /// Whether it leaves host memory as it is. To be set before anything is borrowed.
    pub spares_host: bool,
    loans: Vec<Loan>,
    keeps: Vec<Arc<dyn Send + Sync>>,
}

impl Effects {
    fn claim(&self, rule: Rule) -> Claim {
        let lent = self.site.clone();
        if self.spares_host {
            Claim::Harmless { rule, lent, freed: None }
        } else {
            Claim::Command(rule, lent)
        }
    }

    pub fn keep(&mut self, object: Arc<dyn Send + Sync>) {
        self.keeps.push(object);
    }

    /// The command uses a memory object.
    pub fn uses(&mut self, handle: usize) {
        if let Some(memory) = MEMORIES.get(handle) {
            self.uses_memory(memory);
        }
    }

    pub fn uses_memory(&mut self, memory: Arc<Object<Memory>>) {
        if let Some(span) = memory.used_by(&self.site) {
            self.loans.push(Loan::new(span, self.claim(Rule::HostPtrFreed)));
        }
        self.keep(memory);
    }

    /// The command touches host or SVM memory.
    pub fn borrows(&mut self, span: Span) {
        if span.start != 0 {
            self.loans.push(Loan::new(span, self.claim(Rule::HostFreedInFlight)));
        }
    }

    /// The command may touch any memory.
    pub fn borrows_anything(&mut self) {
        self.loans.push(Loan::of_anything());
    }

    /// The command overwrites `region`, which holds junk until then unless something else may need it.
    ///
    /// # Safety
    /// The program has lent `region` for writing.
    pub unsafe fn fills(&mut self, region: Region) {
        let unneeded = |_: &u8| !self.blocking && !self.behind_host && loans::is_unclaimed(&region.span());
        if let Some(junk) = choices::junk_in_reads().filter(unneeded) {
            // SAFETY: the region may be written.
            unsafe { host_memory::fill_with_junk(region, junk) };
        }
        self.borrows(region.span());
    }
}

/// Enqueues a command behind a gate. `enqueue` makes the real call with the queue, wait list and event that it is given.
/// `before_early_start` is for the case that the command has to start before `describe` has run.
///
/// # Safety
/// `request` holds the program's arguments, and `enqueue` is sound for any queue of the same device.
pub unsafe fn submit(
    request: Request,
    before_early_start: Option<Hook>,
    enqueue: impl FnOnce(Request) -> cl_int,
    describe: impl FnOnce(&mut Effects),
) -> cl_int {
    // SAFETY: the arguments are the program's.
    let Some(queue) = (unsafe { queues::find(request.queue as usize) }) else {
        return CL_INVALID_COMMAND_QUEUE;
    };
    if (request.waits.count == 0) != request.waits.events.is_null() {
        return CL_INVALID_EVENT_WAIT_LIST;
    }
    if request.immediate {
        waits::run_now(State::plan_everything);
    }
    // SAFETY: the arguments are the program's.
    let admit = || unsafe { admit(request, &queue, before_early_start, enqueue, describe) };
    let (id, event, start) = match exclusively(admit) {
        Ok(admitted) => admitted,
        Err(status) => return status,
    };
    background::wake();
    blocked::wake();
    if start == Start::Detached {
        engine::detach(&[id]);
    }
    if start != Start::Gated || request.immediate {
        waits::run_now(State::plan_everything);
    }
    schedule(request, id);
    if request.blocking && event.status() < 0 {
        return CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
    }
    if !request.event.is_null() {
        // SAFETY: `event` holds a reference, and the program gave a place for another.
        unsafe {
            DRIVER.clRetainEvent(event.handle() as _);
            give(request.event, event.handle() as cl_event);
        }
    }
    CL_SUCCESS
}

fn schedule(request: Request, id: Id) {
    let early = choices::starts_early();
    let flushes = request.blocking || early || !may(Freedom::LazyFlush);
    let mut guard = state();
    if flushes {
        guard.flush(request.queue as usize);
    }
    let held = guard.order.unplanned();
    let overflow =
        held.len().is_multiple_of(MOST_HELD).then(|| held.iter().nth(held.len() / 2).copied()).flatten();
    drop(guard);
    if flushes {
        waits::unblocked();
    }
    if request.blocking {
        waits::wait_for(vec![id]);
    } else if early {
        waits::run_now(|state| state.plan(&[id]));
    }
    if let Some(middle) = overflow {
        waits::run_now(|state| state.plan_through(middle));
    }
}

/// What a new command waits for.
#[derive(Default)]
struct Needs {
    commands: Vec<Id>,
    outside: Vec<usize>,
    /// Whether one of its events has failed. Some drivers then destroy the command at once, and would trip over
    /// it when its gate opens.
    failed: bool,
    /// The events of commands that its queue puts first, where the real queue will not.
    implied_events: Vec<Arc<Event>>,
}

impl Needs {
    /// # Safety
    /// `listed` is the program's wait list.
    unsafe fn find(queue: &Object<Queue>, fence: Fence, listed: &[usize]) -> Result<Needs, cl_int> {
        let guard = state();
        let mut needs = Needs { commands: guard.order.implied(queue.handle, fence), ..Needs::default() };
        if queue.is_out_of_order() {
            needs.implied_events = needs.commands.iter().map(|id| guard.commands[id].event.clone()).collect();
        }
        let mut others = Vec::new();
        for event in listed {
            match guard.by_event.get(event) {
                Some(&id) => needs.commands.push(id),
                None => others.push(*event),
            }
        }
        // A detached command may have failed without being retired yet.
        let detached = needs.commands.iter().filter(|id| guard.detached.contains(id));
        let detached: Vec<_> = detached.map(|id| guard.commands[id].event.clone()).collect();
        drop(guard);
        needs.failed = detached.iter().any(|event| event.status() < 0);
        for event in others {
            // SAFETY: the arguments are the program's.
            match unsafe { status_of(event) }.ok_or(CL_INVALID_EVENT_WAIT_LIST)? {
                CL_COMPLETE => {}
                ..0 => needs.failed = true,
                _ => needs.outside.push(event),
            }
        }
        Ok(needs)
    }
}

/// How a command that the driver has accepted starts.
#[derive(PartialEq)]
enum Start {
    /// When its gate opens.
    Gated,
    /// It has no gate, and is next in the plan.
    Next,
    /// It has no gate, and may run or fail ahead of the plan.
    Detached,
}

/// Gives the command's number and event, and how it starts.
///
/// # Safety
/// As for [`submit`].
unsafe fn admit(
    request: Request,
    queue: &Arc<Object<Queue>>,
    before_early_start: Option<Hook>,
    enqueue: impl FnOnce(Request) -> cl_int,
    describe: impl FnOnce(&mut Effects),
) -> Result<(Id, Arc<Event>, Start), cl_int> {
    let fence = if queue.is_out_of_order() { request.fence } else { Fence::FULL };
    // SAFETY: the arguments are the program's.
    let mut events = unsafe { request.waits.events() }.to_vec();
    // SAFETY: the arguments are the program's.
    let needs = unsafe { Needs::find(queue, fence, &events)? };
    let plain = request.tied_to_queue || commands_go_unseen();
    let real_queue = if plain { RealQueue::own(queue) } else { RealQueue::choose(queue, &needs.commands) };
    let unseen = commands_go_unseen() && fence.after_earlier && queue.is_out_of_order();
    let marker = if unseen { real_queue.marker() } else { None };
    let at_once = needs.failed || request.immediate && needs.commands.is_empty() && needs.outside.is_empty();
    // SAFETY: the queue keeps its context alive.
    let gate = if at_once { None } else { unsafe { Gate::new(queue.context) } };
    events.extend(needs.implied_events.iter().map(|event| event.handle()));
    events.extend(marker.iter().map(Event::handle).chain(gate.iter().map(Gate::handle)));

    let mut event = null_mut();
    let (status, gate) = blocked::enqueue_behind(gate, &needs.commands, before_early_start, || {
        let status = enqueue(Request {
            queue: real_queue.handle() as _,
            waits: WaitList::of(&events),
            event: &raw mut event,
            ..request
        });
        if status == CL_SUCCESS {
            // Some drivers complete nothing of one flush until all of it has run, so each command gets its own.
            real_queue.flush();
        }
        status
    });
    match status {
        CL_SUCCESS if event.is_null() => return Err(CL_OUT_OF_RESOURCES),
        CL_SUCCESS => {}
        status => return Err(status),
    }
    // SAFETY: the driver has just given this reference.
    let event = Arc::new(unsafe { Event::adopt(event) });
    let (gate, open_svm, start) = match gate {
        Ok(gate) => (Some(gate), None, Start::Gated),
        Err(open_svm) => {
            (None, open_svm, if request.immediate && at_once { Start::Next } else { Start::Detached })
        }
    };
    let behind_host =
        gate.is_none() || !needs.outside.is_empty() || state().order.behind_host(&needs.commands);
    let mut effects = Effects {
        site: call::site("enqueued"),
        behind_host,
        blocking: request.blocking,
        before: None,
        after: None,
        alone: false,
        spares_host: false,
        loans: Vec::new(),
        keeps: open_svm.map(|open_svm| Arc::new(open_svm) as _).into_iter().collect(),
    };
    describe(&mut effects);
    let Effects { site, before, after, alone, loans, keeps, .. } = effects;
    let alone = alone || before.is_some() || after.is_some();
    let (callbacks, polls) = (Vec::new(), 0);
    let command = Command {
        site,
        event: event.clone(),
        real_queue,
        gate,
        before,
        after,
        alone,
        loans,
        keeps,
        callbacks,
        polls,
    };
    // SAFETY: the driver has just accepted these events.
    let outside: Vec<_> =
        needs.outside.iter().map(|&event| Arc::new(unsafe { Event::retain(event) })).collect();
    let id = enter(&mut state(), command, fence, needs.commands, &outside);
    Ok((id, event, start))
}

fn enter(state: &mut State, command: Command, fence: Fence, needs: Vec<Id>, outside: &[Arc<Event>]) -> Id {
    let id = state.order.add(command.real_queue.queue(), fence, needs, outside.len());
    for event in outside {
        state.outside.entry(event.handle()).or_insert_with(|| (event.clone(), Vec::new())).1.push(id);
    }
    command.real_queue.ends_with(id);
    state.by_event.insert(command.event.handle(), id);
    state.commands.insert(id, command);
    let me = Thread::current();
    if state.enqueuers[0].is_some_and(|(thread, _)| thread != me) {
        state.enqueuers.swap(0, 1);
    }
    state.active_at = Instant::now();
    state.enqueuers[0] = Some((me, state.active_at));
    id
}
