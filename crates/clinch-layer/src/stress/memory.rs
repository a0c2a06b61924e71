//! Buffers and images: junk in new ones, and a private copy behind those that use the program's memory.

use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use clinch_model::command::MemoryFacts;
use clinch_model::region::{Region, Span};
use clinch_model::stress::Freedom;
use clinch_model::{Finding, Notice, Rule, Severity, Site};
use clinch_sys::*;

use super::callbacks::Callback;
use super::engine::{State, state};
use super::limits::{LARGEST_JUNK, MOST_RELEASED_BYTES};
use super::loans::{Claim, Loan};
use super::maps::Mapping;
use super::registry::{Count, Kind, Object, Registry};
use super::{
    background, callbacks, choices, fault, hidden_svm, host_memory, leave_children_alone, loans, may, waits,
};
use crate::cl::NewMemory;
use crate::cl::driver::{DRIVER, Functions, amend};
use crate::cl::memory::facts;
use crate::os::memory::Pages;
use crate::{call, channel};

pub static MEMORIES: Registry<Memory> = Registry::new();
static RELEASED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The program's memory behind a `CL_MEM_USE_HOST_PTR` object.
struct HostMemory {
    span: Span,
    /// Where the driver's copy starts, if it was given one.
    copy: Option<usize>,
    loan: Option<Loan>,
    created: Site,
}

#[derive(Default)]
pub struct Memory {
    /// The buffer that a sub-buffer or image is a view of.
    parent: Option<Arc<Object<Memory>>>,
    pub is_buffer: bool,
    pub size: usize,
    host: Option<HostMemory>,
    /// Whether the driver was told `CL_MEM_COPY_HOST_PTR` only to bring junk in.
    junked: bool,
    /// How many commands were enqueued on it and its views.
    uses: AtomicU64,
    has_destructor: AtomicBool,
    released: AtomicBool,
    pub mappings: Mutex<Vec<Arc<Mapping>>>,
}

impl Memory {
    fn root(&self) -> &Memory {
        self.parent.as_ref().map_or(self, |parent| parent.root())
    }

    pub fn uses(&self) -> u64 {
        self.root().uses.load(Relaxed)
    }

    pub fn uses_host_memory(&self) -> bool {
        self.root().host.is_some()
    }

    /// The program's address for one in the driver's copy.
    pub fn host_address(&self, address: usize) -> Option<usize> {
        let host = self.root().host.as_ref()?;
        let offset = address.checked_sub(host.copy?).filter(|offset| *offset < host.span.len())?;
        Some(host.span.start + offset)
    }

    /// Notes a command, and gives the program's memory that it needs.
    pub fn used_by(&self, command: &Site) -> Option<Span> {
        let root = self.root();
        root.uses.fetch_add(1, Relaxed);
        let host = root.host.as_ref()?;
        if let Some(freed) = host.freed_by().filter(|_| may(Freedom::Faults)) {
            host.fault(freed, command.clone().labelled("it is used here"));
        }
        Some(host.span.clone())
    }
}

impl HostMemory {
    fn freed_by(&self) -> Option<Site> {
        self.loan.as_ref()?.freed_by()
    }

    fn fault(&self, freed: Site, user: Site) -> ! {
        let message = "the memory behind a CL_MEM_USE_HOST_PTR object was freed while the object lived";
        fault(
            Finding::new(Rule::HostPtrFreed, Severity::Error, message)
                .site(self.created.clone().labelled("the object is made here"))
                .site(freed.labelled("its memory is freed here"))
                .site(user)
                .fix("finish the object's commands and release it before freeing its memory"),
        )
    }

    fn released(&self) {
        let Some(freed) = self.freed_by() else { return };
        if may(Freedom::WriteBack) {
            self.fault(freed, call::site("released").labelled("it is released here"));
        }
        let message = "the memory behind a CL_MEM_USE_HOST_PTR object was freed before the object was released; \
                       that fails a run only under `--with write-back`";
        channel::notice(Notice::note(message).at(freed));
    }
}

impl Kind for Memory {
    const INVALID: cl_int = CL_INVALID_MEM_OBJECT;

    fn registry() -> &'static Registry<Memory> {
        &MEMORIES
    }

    const COUNTS: (Count, Count) = (Functions::clRetainMemObject, Functions::clReleaseMemObject);

    fn dying(&mut self) {
        if self.released.load(Relaxed) {
            RELEASED_BYTES.fetch_sub(self.size, Relaxed);
        }
        let Some(host) = self.host.take() else { return };
        if may(Freedom::Scribble) && host.loan.is_some_and(|loan| loan.freed_by().is_none()) {
            // SAFETY: the memory is the object's until it is deleted.
            unsafe { host_memory::fill_with_junk(host.span.into(), choices::junk()) };
        }
    }
}

pub fn install(table: &mut Table) {
    table.clCreateSubBuffer = Some(create_sub_buffer);
    table.clRetainMemObject = Some(retain);
    table.clReleaseMemObject = Some(release);
    table.clGetMemObjectInfo = Some(memory_info);
    table.clSetMemObjectDestructorCallback = Some(set_destructor);
}

/// Makes the object as asked, so that any error is the driver's own, and then again in the worst way.
///
/// # Safety
/// `request` holds the program's arguments.
pub unsafe fn create(request: NewMemory, make: &dyn Fn(NewMemory) -> cl_mem) -> cl_mem {
    leave_children_alone();
    let NewMemory { flags, host, .. } = request;
    if !host.is_null() {
        hidden_svm::reveal(|allocation, _| allocation.contains(&(host as usize)));
    }
    let plain = make(request);
    if plain.is_null() || request.is_special {
        return plain;
    }
    let make = |flags, host| make(NewMemory { flags, host, status: &mut 0, ..request });
    // SAFETY: the object was just made.
    let MemoryFacts { shape, parent, image, .. } = unsafe { facts(plain as usize, Some(&request)) };
    let mut memory = Memory { is_buffer: image.is_none(), size: shape.len(), ..Memory::default() };
    let mut remade = null_mut();
    match parent.map_or(0, |(parent, _)| parent) {
        0 if flags & CL_MEM_USE_HOST_PTR != 0 => {
            let span = shape.shifted(host as usize).span();
            let (lent, mut copy) = (!span.is_empty() && !loans::is_svm(&span), None);
            if lent && host_memory::is_copyable(shape) && choices::copies_host_memory() {
                // SAFETY: the driver has accepted `host` for an object of this shape.
                (remade, copy) = unsafe { over_copy(shape, host as usize, |copy| make(flags, copy)) };
            }
            let loan = lent.then(|| Loan::new(span.clone(), Claim::Object { freed: None }));
            memory.host = Some(HostMemory { span, copy, loan, created: call::site("created") });
        }
        0 if flags & CL_MEM_COPY_HOST_PTR == 0 => {
            if (1..=LARGEST_JUNK).contains(&shape.len()) {
                let junk = host_memory::first_contents(shape.span().end);
                remade = make(flags | CL_MEM_COPY_HOST_PTR, junk.as_ptr().cast_mut().cast());
                memory.junked = !remade.is_null();
            }
        }
        0 => {}
        parent => match MEMORIES.get(parent) {
            None => return plain,
            parent => (memory.parent, memory.size) = (parent, 0),
        },
    }
    let handle = if remade.is_null() { plain } else { remade };
    // SAFETY: both objects were just made, and the program gets only `handle`.
    unsafe {
        if handle != plain {
            DRIVER.clReleaseMemObject(plain);
        }
        MEMORIES.created(handle, || memory);
    }
    handle
}

/// Makes an object over a copy of `host`, which lasts as long as the driver keeps the object.
///
/// # Safety
/// `shape` may be read at `host`, and `make` makes an object of that shape over the memory that it is given.
unsafe fn over_copy(
    shape: Region,
    host: usize,
    make: impl Fn(*mut c_void) -> cl_mem,
) -> (cl_mem, Option<usize>) {
    unsafe extern "system" fn free_copy(_: cl_mem, pages: *mut c_void) {
        // SAFETY: `over_copy` made this box, and the driver calls once.
        call::as_layer(|| drop(unsafe { Box::from_raw(pages.cast::<Pages>()) }));
    }
    // A driver may take an image's last row and slice with their padding.
    let Some(pages) = Pages::like(host, shape.span().end + padding(shape)) else { return (null_mut(), None) };
    let start = pages.start();
    // SAFETY: the host's bytes may be read, and the pages are new and large enough.
    unsafe {
        host_memory::copy(shape, host, start);
        let handle = make(start as _);
        if handle.is_null() {
            return (handle, None);
        }
        DRIVER.clSetMemObjectDestructorCallback(
            handle,
            Some(free_copy),
            Box::into_raw(Box::new(pages)).cast(),
        );
        (handle, Some(start))
    }
}

fn padding(shape: Region) -> usize {
    if shape.len() == shape.span().len() { 0 } else { shape.span().len() }
}

unsafe extern "system" fn create_sub_buffer(
    buffer: cl_mem,
    flags: cl_mem_flags,
    kind: cl_buffer_create_type,
    region: *const c_void,
    status: *mut cl_int,
) -> cl_mem {
    // SAFETY: the program's arguments.
    unsafe {
        let handle = DRIVER.clCreateSubBuffer(buffer, flags, kind, region, status);
        if let Some(parent) = MEMORIES.get(buffer as usize) {
            MEMORIES.created(handle, || Memory {
                parent: Some(parent),
                is_buffer: true,
                ..Memory::default()
            });
        }
        handle
    }
}

unsafe extern "system" fn retain(memory: cl_mem) -> cl_int {
    // SAFETY: the program's argument.
    unsafe { MEMORIES.retain(memory) }
}

thread_local! {
    /// Whether this thread is in the program's own release, where a destructor callback may run at once.
    static RELEASING: Cell<bool> = const { Cell::new(false) };
}

unsafe extern "system" fn release(handle: cl_mem) -> cl_int {
    let last = |memory: Arc<Object<Memory>>| {
        memory.host.iter().for_each(HostMemory::released);
        if !memory.released.swap(true, Relaxed) {
            RELEASED_BYTES.fetch_add(memory.size, Relaxed);
        }
        let awaited = memory.has_destructor.load(Relaxed) || memory.root().has_destructor.load(Relaxed);
        let in_use = Arc::strong_count(&memory) > 1 || memory.parent.is_some();
        let outer = RELEASING.replace(true);
        drop(memory);
        RELEASING.set(outer);
        if in_use && RELEASED_BYTES.load(Relaxed) > MOST_RELEASED_BYTES {
            waits::run_now(State::plan_everything);
        } else if in_use && awaited {
            let mut guard = state();
            let pending = guard.order.unplanned().clone();
            guard.listened.extend(pending);
            drop(guard);
            background::interrupt();
        }
    };
    // SAFETY: the program's argument.
    unsafe { MEMORIES.release(handle, last) }
}

unsafe extern "system" fn memory_info(
    handle: cl_mem,
    name: cl_mem_info,
    size: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl_int {
    // SAFETY: the program's arguments, and after a success `value` holds the type that `name` calls for.
    unsafe {
        let status = DRIVER.clGetMemObjectInfo(handle, name, size, value, size_ret);
        match (name, MEMORIES.get(handle as usize).filter(|_| status == CL_SUCCESS)) {
            (CL_MEM_FLAGS, Some(memory)) if memory.root().junked => {
                amend(value, |flags: cl_mem_flags| flags & !CL_MEM_COPY_HOST_PTR);
            }
            (CL_MEM_HOST_PTR, Some(memory)) => amend(value, |real| memory.host_address(real).unwrap_or(real)),
            _ => {}
        }
        status
    }
}

type Destructor = unsafe extern "system" fn(cl_mem, *mut c_void);

/// An object may die inside any wait here, under locks of the program that its callback does not expect.
unsafe extern "system" fn set_destructor(
    handle: cl_mem,
    notify: Option<Destructor>,
    data: *mut c_void,
) -> cl_int {
    unsafe extern "system" fn relay(handle: cl_mem, call: *mut c_void) {
        // SAFETY: `set_destructor` made this box, and the driver calls once.
        let (notify, data) = *unsafe { Box::from_raw(call.cast::<(Destructor, usize)>()) };
        let handle = handle as usize;
        // SAFETY: this is the call that the program asked for.
        let run = Box::new(move |_| unsafe { notify(handle as _, data as _) });
        let callback = Callback { status: CL_COMPLETE, run };
        if RELEASING.get() { callback.call() } else { callbacks::post_at(Instant::now(), callback) }
    }
    let (Some(notify), Some(memory)) = (notify, MEMORIES.get(handle as usize)) else {
        // SAFETY: the program's arguments.
        return unsafe { DRIVER.clSetMemObjectDestructorCallback(handle, notify, data) };
    };
    memory.has_destructor.store(true, Relaxed);
    let call = Box::into_raw(Box::new((notify, data as usize)));
    // SAFETY: the object is held. A driver that refuses the box never uses it.
    unsafe {
        let status = DRIVER.clSetMemObjectDestructorCallback(handle, Some(relay), call.cast());
        if status != CL_SUCCESS {
            drop(Box::from_raw(call));
        }
        status
    }
}
