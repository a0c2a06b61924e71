//! Handles: who made them, who holds them, and their use after release.

use std::sync::Arc;

use clinch_model::handles::{Handle, Kind};
use clinch_model::order::{Gate, Point, QueueId};
use clinch_model::{Finding, Object, Origin, Rule, Severity};
use rustc_hash::FxHashMap;

use super::Checker;
use super::arguments::{Kernel, Signature};
use super::stores::Memory;
use crate::check::thread::{self, here};
use crate::os::interpose::memory::quarantine;

/// What the checker keeps for each kind of handle.
#[derive(Default)]
pub enum Detail {
    #[default]
    Nothing,
    Queue(Queue),
    Memory(Box<Memory>),
    Program(Box<Program>),
    Kernel(Box<Kernel>),
    Event(Event),
}

#[derive(Clone, Copy)]
pub struct Queue {
    pub id: QueueId,
    pub device: usize,
    pub on_cpu: bool,
}

#[derive(Default)]
pub struct Program {
    /// The checker added an option to its build.
    pub padded: bool,
    /// The build options that the program gave.
    pub options: String,
    /// It gave a null pointer for them, which some drivers tell from an empty string.
    pub has_no_options: bool,
    pub signatures: FxHashMap<String, Arc<Signature>>,
}

pub struct Event {
    pub point: Point,
    /// For a user event.
    pub gate: Option<Gate>,
    /// How often it was polled while unflushed.
    pub idle_polls: u32,
}

impl Checker {
    pub fn created(&mut self, kind: Kind, address: usize, detail: Detail) {
        self.handles.create(kind, address, here(), detail);
    }

    pub fn queue_created(&mut self, address: usize, in_order: bool, device: usize, on_cpu: bool) {
        // Asking for the default device queue again gives another reference to it.
        if self.handles.get(Kind::Queue, address).is_some_and(|known| known.held() > 0) {
            return self.retained(Kind::Queue, address);
        }
        let id = self.order.add_queue(in_order);
        self.created(Kind::Queue, address, Detail::Queue(Queue { id, device, on_cpu }));
    }

    /// An extension made an object at this address, or at one that is not known.
    pub fn created_unseen(&mut self, address: Option<usize>) {
        match address {
            Some(address) => self.handles.forget_released_at(address),
            None => self.handles.forget_released(),
        }
    }

    /// `clLinkProgram`, called at `link`, has made this program. Its callback may have it before the call returns.
    pub fn program_linked(&mut self, address: usize, link: Origin, padded: bool) {
        if self.handles.get(Kind::Program, address).is_none_or(|known| known.created.number != link.number) {
            let program = Program { padded, ..Program::default() };
            self.handles.create(Kind::Program, address, link, Detail::Program(Box::new(program)));
        }
    }

    pub(super) fn queue(&self, address: usize) -> Option<Queue> {
        match self.handles.get(Kind::Queue, address)?.detail {
            Detail::Queue(queue) => Some(queue),
            _ => None,
        }
    }

    pub(super) fn event(&self, address: usize) -> Option<(&Event, Origin)> {
        match self.handles.get(Kind::Event, address)? {
            Handle { detail: Detail::Event(event), created, .. } => Some((event, *created)),
            _ => None,
        }
    }

    pub fn program(&mut self, address: usize) -> Option<&mut Program> {
        match &mut self.handles.get_mut(Kind::Program, address)?.detail {
            Detail::Program(program) => Some(program),
            _ => None,
        }
    }

    /// A call begins, with these handles among its arguments.
    #[inline]
    pub fn entered(&mut self, handles: impl IntoIterator<Item = (Kind, usize)>) {
        self.check_frames(here);
        handles.into_iter().for_each(|(kind, address)| self.passed(kind, address));
    }

    /// The program passes a handle to the current call.
    #[inline]
    pub fn passed(&mut self, kind: Kind, address: usize) {
        self.passed_if(kind, address, None);
    }

    /// The same, if a `guess` holds.
    #[inline]
    pub(super) fn passed_if(&mut self, kind: Kind, address: usize, guess: Option<&str>) {
        if let Some(handle) = self.handles.get(kind, address).filter(|handle| !handle.is_usable())
            && thread::callback().is_none_or(|callback| callback.handle != address)
        {
            let finding = after_release(handle, "used", "used here").fix(format!(
                "move the `{}` after the last use, or retain the handle first",
                kind.releaser()
            ));
            self.report(finding.resting_on(guess));
        }
    }

    /// A query gave the program this handle.
    pub fn handed_out(&mut self, kind: Kind, address: usize) {
        if let Some(handle) = self.handles.get_mut(kind, address) {
            handle.borrow();
        }
    }

    pub fn retained(&mut self, kind: Kind, address: usize) {
        let Some(handle) = self.handles.get_mut(kind, address) else { return };
        handle.retain(here());
        if let (1, Detail::Memory(memory)) = (handle.held(), &handle.detail) {
            self.stores.entry(memory.store).and_modify(|store| store.views += 1);
        }
    }

    /// Whether the driver should be told. A release too many is not passed on, so that the program gets further.
    pub fn released(&mut self, kind: Kind, address: usize) -> bool {
        self.entered([]);
        let Some(handle) = self.handles.get_mut(kind, address) else { return true };
        if handle.held() == 0 {
            let finding = after_release(handle, "released", "released again here").fix(
                "release each reference once, and retain a handle that a query gave before releasing it",
            );
            self.report(finding);
            return false;
        }
        let is_routine = kind == Kind::Event && self.attention.release_is_routine(handle.created.stack);
        let last = handle.release(if is_routine { thread::here_without_stack } else { here });
        match &mut handle.detail {
            Detail::Queue(queue) => {
                let id = queue.id;
                self.flushed(id);
                if last {
                    self.order.release_queue(id);
                }
            }
            Detail::Memory(memory) if last => {
                let (store, view) = (memory.store, memory.id);
                self.view_released(store, view);
            }
            Detail::Event(Event { gate: Some(gate), .. }) if last => {
                let gate = *gate;
                self.gate_released(gate);
            }
            Detail::Program(program) if last => program.signatures.clear(),
            _ => {}
        }
        if last {
            quarantine(address);
            if kind != Kind::Event {
                self.released_while_held_back(kind, address);
            }
        }
        true
    }
}

pub(super) fn noun(handle: &Handle<Detail>) -> &'static str {
    match &handle.detail {
        Detail::Memory(memory) => memory.noun,
        Detail::Event(Event { gate: Some(_), .. }) => "user event",
        _ => handle.kind.noun(),
    }
}

/// The noun with its indefinite article.
pub(super) fn one(noun: &str) -> String {
    format!("{} {noun}", if noun.starts_with(['e', 'i', 'S']) { "an" } else { "a" })
}

pub(super) fn describe(handle: &Handle<Detail>) -> Object {
    let (name, size) = match &handle.detail {
        Detail::Kernel(kernel) => (Some(kernel.signature.name.clone()), None),
        Detail::Memory(memory) => (None, Some(memory.extent.len() as u64)),
        _ => (None, None),
    };
    Object {
        kind: noun(handle).into(),
        name,
        size,
        created: Some(handle.created.site("created", "created here")),
    }
}

fn after_release(handle: &Handle<Detail>, verb: &'static str, label: &'static str) -> Finding {
    let message = format!("{} is {verb} after its last release", one(noun(handle)));
    Finding::new(Rule::UseAfterRelease, Severity::Error, message)
        .site(
            handle
                .released
                .unwrap_or_default()
                .site("released", "the program's last reference is released here"),
        )
        .site(here().site("used", label))
        .object(describe(handle))
        .why(
            "once its releases match its creation and retains, a handle is dead, even if the object lives on",
        )
}
