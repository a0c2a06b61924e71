//! Handles: who made them, and how many references the program holds.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Judge;
use super::allocations::Memory;
use super::command_buffers::CommandBuffer;
use super::kernels::{Kernel, Signature};
use super::use_after_release::after_release;
use crate::handles::{Handle, Kind};
use crate::order::{Point, QueueId, UserEvent};
use crate::{Object, Origin};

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
    CommandBuffer(Box<CommandBuffer>),
}

#[derive(Clone, Copy)]
pub struct Queue {
    pub id: QueueId,
    pub device: usize,
    pub on_cpu: bool,
}

/// What is known about a program object.
#[derive(Default)]
pub struct Program {
    /// The checker added an option to its build.
    pub has_added_option: bool,
    /// The number of the call that  last built or linked it.
    pub build: u64,
    /// The build options that the program gave, for it or for those that it was linked from.
    pub options: String,
    /// It gave a null pointer for them, which some drivers tell from an empty string.
    pub has_no_options: bool,
    /// Those of its kernels that have been made, by name.
    pub signatures: FxHashMap<String, Arc<Signature>>,
}

pub struct Event {
    pub point: Point,
    /// For a user event.
    pub user_event: Option<UserEvent>,
    /// How often it was polled while unflushed.
    pub idle_polls: u32,
}

impl Judge {
    /// The current call has made an object of which nothing more need be known.
    pub fn created(&mut self, kind: Kind, address: usize) {
        self.add_handle(
            kind,
            address,
            if kind == Kind::Program { Detail::Program(Box::default()) } else { Detail::Nothing },
        );
    }

    pub(super) fn add_handle(&mut self, kind: Kind, address: usize, detail: Detail) {
        self.handles.create(kind, address, self.host.call(), self.commands, detail);
    }

    /// The current call has made a queue.
    pub fn queue_created(&mut self, address: usize, in_order: bool, device: usize, on_cpu: bool) {
        // Asking for the default device queue again gives another reference to it.
        if self.handles.get(Kind::Queue, address).is_some_and(|known| known.held() > 0) {
            return self.retained(Kind::Queue, address);
        }
        let id = self.order.add_queue(in_order);
        self.add_handle(Kind::Queue, address, Detail::Queue(Queue { id, device, on_cpu }));
    }

    /// An extension made an object at this address, or at one that is not known.
    pub fn created_unseen(&mut self, address: Option<usize>) {
        match address {
            Some(address) => self.handles.forget_released_at(address),
            None => self.handles.forget_released(),
        }
    }

    /// `clLinkProgram`, called at `link`, has made this program. Its callback may have it before the call returns.
    pub fn program_linked(&mut self, address: usize, link: Origin, has_added_option: bool) {
        if self.handles.get(Kind::Program, address).is_none_or(|known| known.created.number != link.number) {
            let program = Program { has_added_option, build: link.number, ..Program::default() };
            self.handles.create(
                Kind::Program,
                address,
                link,
                self.commands,
                Detail::Program(Box::new(program)),
            );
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

    /// What is known about the program object with this handle.
    pub fn program(&mut self, address: usize) -> Option<&mut Program> {
        match &mut self.handles.get_mut(Kind::Program, address)?.detail {
            Detail::Program(program) => Some(program),
            _ => None,
        }
    }

    /// A query gave the program this handle.
    pub fn handed_out(&mut self, kind: Kind, address: usize) {
        if let Some(handle) = self.handles.get_mut(kind, address) {
            handle.borrow();
        }
    }

    /// The current call adds a reference.
    pub fn retained(&mut self, kind: Kind, address: usize) {
        let Some(handle) = self.handles.get_mut(kind, address) else { return };
        handle.retain(self.host.call());
        if let (1, Detail::Memory(memory)) = (handle.held(), &handle.detail) {
            self.allocations.entry(memory.allocation).and_modify(|allocation| allocation.views += 1);
        }
    }

    /// The current call gives up a reference. Gives whether the driver should be told.
    /// A release too many is not passed on, so that the program gets further.
    pub fn released(&mut self, kind: Kind, address: usize) -> bool {
        self.entered([]);
        let Some(handle) = self.handles.get_mut(kind, address) else { return true };
        if handle.held() == 0 {
            let finding = after_release(handle, self.host.call(), true);
            self.report(finding);
            return false;
        }
        let is_routine = kind == Kind::Event && self.sampling.release_is_routine(handle.created.stack);
        let last =
            handle.release(|| if is_routine { self.host.call_without_stack() } else { self.host.call() });
        match &mut handle.detail {
            Detail::Queue(queue) => {
                let id = queue.id;
                self.flushed(id);
                if last {
                    self.order.release_queue(id);
                }
            }
            Detail::Memory(memory) if last => {
                let (allocation, view) = (memory.allocation, memory.id);
                self.view_released(allocation, view);
            }
            Detail::Event(Event { user_event: Some(user_event), .. }) if last => {
                let user_event = *user_event;
                self.user_event_released(user_event);
            }
            Detail::Program(program) if last => program.signatures.clear(),
            Detail::CommandBuffer(_) if last => handle.detail = Detail::Nothing,
            _ => {}
        }
        if last {
            self.host.quarantine(address);
            if kind != Kind::Event {
                self.released_while_blocked(kind, address);
            }
        }
        true
    }
}

pub(super) fn noun(handle: &Handle<Detail>) -> &'static str {
    match &handle.detail {
        Detail::Memory(memory) => memory.noun,
        Detail::Event(Event { user_event: Some(_), .. }) => "user event",
        _ => handle.kind.noun(),
    }
}

/// The function that gives up a reference.
pub(super) fn releaser(handle: &Handle<Detail>) -> &'static str {
    match &handle.detail {
        Detail::Memory(memory) if memory.usm.is_some() => "clMemFreeINTEL",
        _ => handle.kind.releaser(),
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
