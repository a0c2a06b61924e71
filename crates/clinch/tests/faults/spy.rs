//! A function table over the loader's that keeps the books, and does harm on request.

use crate::{
    books::{Books, Command},
    heap, termination,
};
use clinch_sys::*;
use std::{
    mem, ptr, slice,
    sync::{LazyLock, Mutex, MutexGuard},
    thread,
    time::Duration,
};

/// The status of every failure here, which no driver gives of itself.
pub const INJECTED: cl_int = -7777;

/// Stands for any call of the thread that stores programs in the cache.
pub const STORING: &str = "storing a program";

/// Calls and commands are counted from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fault {
    #[default]
    None,
    /// This call is refused.
    Call(usize),
    /// Commands are taken, but flushing them and asking about them is refused.
    Mute,
    /// This one of the commands with events is terminated through a user event.
    Terminate(usize),
    /// This one of the commands with events runs, but is reported as failed. The wait for it and later commands succeed.
    Lone(usize),
    /// This one of all commands on lanes runs, but it and all that follow it are reported as failed.
    Spreading(usize),
    /// Buffers fail to be made once they would hold more than this many bytes together.
    Capacity(usize),
    /// Likewise, but as with drivers that allocate late, it is commands that are refused.
    LateCapacity(usize),
}

#[derive(Default)]
pub struct Spy {
    pub fault: Fault,
    /// The call that the fault has struck.
    pub struck: Option<&'static str>,
    pub books: Books,
    /// The next command of this call is to wait for a user event, which is then added to `stalls`.
    pub stalls_next: Option<&'static str>,
    pub stalls: Vec<usize>,
    /// While this is set, a call that asks for a program's binary does not return.
    pub withholds_binaries: bool,
    /// The next call that asks for a command's times clears this, and then is slow to return.
    pub delays_times: bool,
    counted: usize,
}

pub fn spy() -> MutexGuard<'static, Spy> {
    static SPY: LazyLock<Mutex<Spy>> = LazyLock::new(Mutex::default);
    SPY.lock().unwrap()
}

pub fn loader() -> &'static Table {
    load().expect("there is an OpenCL loader")
}

/// One call, with each argument as a machine word.
struct Call<'a> {
    name: &'static str,
    parameters: &'static [&'static str],
    arguments: &'a mut [usize],
}

impl Call<'_> {
    fn index(&self, parameter: &str) -> Option<usize> {
        self.parameters.iter().position(|name| *name == parameter)
    }

    /// `None` also if it is zero or null.
    fn get(&self, parameter: &str) -> Option<usize> {
        self.index(parameter).map(|index| self.arguments[index]).filter(|word| *word != 0)
    }

    fn place<T>(&self, parameter: &str) -> Option<*mut T> {
        self.get(parameter).map(ptr::with_exposed_provenance_mut)
    }

    fn buffer_size(&self) -> Option<usize> {
        if self.name == "clCreateBuffer" { self.get("size") } else { None }
    }

    fn is_enqueue(&self) -> bool {
        self.name.starts_with("clEnqueue")
    }

    /// Whether it returns an object or an address, and not its status.
    fn makes(&self) -> bool {
        self.name.starts_with("clCreate") || self.name == "clEnqueueMapBuffer"
    }

    /// # Safety
    /// The arguments must be valid for the call, as for the other unsafe functions here.
    unsafe fn refuse(&self, status: cl_int) -> usize {
        if !self.makes() {
            return word(status);
        }
        // SAFETY: the place for the status is the caller's.
        self.place("status").into_iter().for_each(|place| unsafe { *place = status });
        0
    }
}

impl Spy {
    fn strikes(&mut self, call: &Call<'_>, turn: usize) -> bool {
        self.counted += 1;
        let name = if thread::current().name() == Some("clinch cache") { STORING } else { call.name };
        self.counted - 1 == turn && self.struck.replace(name).is_none()
    }

    fn refusal(&mut self, call: &Call<'_>) -> Option<cl_int> {
        let full = match self.fault {
            Fault::Call(turn) => return self.strikes(call, turn).then_some(INJECTED),
            Fault::Mute => {
                return (call.name == "clFlush" || call.name.contains("Event")).then_some(INJECTED);
            }
            Fault::Capacity(bytes) => {
                call.buffer_size().is_some_and(|size| self.books.buffer_bytes + size > bytes)
            }
            Fault::LateCapacity(bytes) => {
                call.is_enqueue() && !call.name.contains("Marker") && self.books.buffer_bytes > bytes
            }
            _ => false,
        };
        self.struck = self.struck.or(full.then_some(call.name));
        full.then_some(CL_MEM_OBJECT_ALLOCATION_FAILURE)
    }

    fn fails_later(&mut self, call: &Call<'_>) -> bool {
        match self.fault {
            Fault::Terminate(turn) | Fault::Lone(turn) => {
                call.get("event").is_some() && self.strikes(call, turn)
            }
            Fault::Spreading(turn) => self.strikes(call, turn),
            _ => false,
        }
    }
}

type Forward<'a> = &'a dyn Fn(&[usize]) -> usize;

unsafe fn intercept(mut call: Call<'_>, forward: Forward<'_>) -> usize {
    let (refusal, subject) = (spy().refusal(&call), call.arguments[0]);
    if call.name == "clGetProgramInfo" && call.arguments[1] == CL_PROGRAM_BINARY_SIZES as usize {
        while spy().withholds_binaries {
            thread::sleep(Duration::from_millis(1));
        }
    }
    if call.name == "clGetEventProfilingInfo" && mem::take(&mut spy().delays_times) {
        thread::sleep(Duration::from_millis(200));
    }
    if call.name.starts_with("clRelease") {
        // Booked first, because the driver may hand the same address to another thread at once.
        spy().books.release(call.name, subject);
        let status = forward(call.arguments);
        return refusal.map_or(status, word);
    }
    // SAFETY: the caller vouches for the arguments.
    unsafe {
        match (refusal, call.name) {
            (Some(status), _) => return call.refuse(status),
            (_, "clWaitForEvents") => return wait(&call, forward),
            (_, "clGetEventInfo") => return poll(&call, forward),
            (_, "clFlush" | "clFinish") => spy().books.flush(subject),
            _ if call.is_enqueue() => return enqueue(&mut call, forward),
            _ => {}
        }
    }
    let result = forward(call.arguments);
    if call.makes() && result != 0 {
        spy().books.retain(call.name, result, call.buffer_size().unwrap_or(0));
    } else if call.name.starts_with("clRetain") {
        spy().books.retain(call.name, subject, 0);
    }
    result
}

unsafe fn enqueue(call: &mut Call<'_>, forward: Forward<'_>) -> usize {
    let (queue, count) = (call.arguments[0], call.get("waits").unwrap_or(0));
    // SAFETY: the wait list has that many events.
    let waits = call.place("wait_list").map_or(&[][..], |list| unsafe { slice::from_raw_parts(list, count) });
    let (fails, fault, stalls) = {
        let mut spy = spy();
        let stalls = spy.stalls_next.take_if(|name| *name == call.name).is_some();
        (spy.fails_later(call), spy.fault, stalls)
    };
    let terminated = fails && matches!(fault, Fault::Terminate(_));
    // SAFETY: the queue is alive.
    let doom = (terminated || stalls).then(|| unsafe { termination::user_event(queue) });
    let longer: Vec<_> = doom.iter().flat_map(|doom| waits.iter().chain([doom])).copied().collect();
    if let (Some(_), Some(index)) = (doom, call.index("waits")) {
        call.arguments[index..][..2].copy_from_slice(&[longer.len(), longer.as_ptr().expose_provenance()]);
    }

    let result = forward(call.arguments);
    let mut spy = spy();
    match stalls {
        true => spy.stalls.extend(doom),
        false => doom.into_iter().for_each(termination::fail_soon),
    }
    let taken = if call.makes() { result != 0 } else { value::<cl_int>(result) == CL_SUCCESS };
    if taken {
        // SAFETY: the driver has put the event there.
        let event = call.place("event").map(|place| unsafe { *place });
        if let (Fault::Terminate(_), Some(event)) = (fault, event) {
            // SAFETY: the event is alive.
            unsafe { termination::keep(event) };
        }
        let command = Command { call: call.name, queue, waits, event, host_memory: call.get("ptr") };
        spy.books.enqueue(&command, fails && !terminated, matches!(fault, Fault::Spreading(_)));
        match call.name {
            "clEnqueueMapBuffer" => spy.books.map(result, call.get("size").unwrap_or(0)),
            "clEnqueueUnmapMemObject" => spy.books.unmap(call.get("mapped_ptr").unwrap_or(0)),
            _ => {}
        }
    }
    result
}

unsafe fn wait(call: &Call<'_>, forward: Forward<'_>) -> usize {
    // SAFETY: the list has an event, and the library never waits for several.
    let event = unsafe { *value::<*const usize>(call.arguments[1]) };
    spy().books.wait(event);
    let status = forward(call.arguments);
    heap::end_loan(event);
    let spy = spy();
    let admits = spy.books.has_failed(event) && matches!(spy.fault, Fault::Spreading(_));
    if admits { word(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) } else { status }
}

unsafe fn poll(call: &Call<'_>, forward: Forward<'_>) -> usize {
    let (event, result) = (call.arguments[0], forward(call.arguments));
    // SAFETY: the library asks only for the status, which is one `cl_int`.
    let status = unsafe { &mut *call.place::<cl_int>("value").expect("there is a place for the answer") };
    let mut spy = spy();
    // A flush or a wait that is refused leaves its commands as they were.
    if !matches!(spy.struck, Some("clFlush" | "clWaitForEvents")) && !matches!(spy.fault, Fault::Mute) {
        spy.books.ensure_flushed(call.name, event);
    }
    if *status <= CL_COMPLETE {
        heap::end_loan(event);
    }
    if *status < CL_COMPLETE || *status == CL_COMPLETE && spy.books.has_failed(event) {
        *status = INJECTED;
    }
    result
}

fn word<T: Copy>(value: T) -> usize {
    const { assert!(size_of::<T>() <= size_of::<usize>() && cfg!(target_endian = "little")) };
    let mut word = 0;
    // SAFETY: the word has room, and OpenCL's integers and pointers have no padding.
    unsafe { (&raw mut word).cast::<T>().write(value) };
    word
}

/// Only for the types of OpenCL's parameters, of which any bits make a value.
fn value<T: Copy>(word: usize) -> T {
    // SAFETY: as stated, and none is larger than a word.
    unsafe { std::mem::transmute_copy(&word) }
}

macro_rules! wrap {
    ($($slot:literal $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case, reason = "OpenCL's names")]
        fn wrap_all() -> Table {
            let mut table = Table::default();
            $(
                unsafe extern "system" fn $name($($parameter: $type),*) -> $result {
                    let forward = |arguments: &[usize]| {
                        let mut _next = arguments.iter().copied();
                        // SAFETY: the arguments are the caller's, or as valid.
                        word(unsafe { loader().$name.unwrap()($(value::<$type>(_next.next().unwrap())),*) })
                    };
                    let arguments = &mut [$(word($parameter)),*];
                    let call = Call { name: stringify!($name), parameters: &[$(stringify!($parameter)),*], arguments };
                    // SAFETY: the caller vouches for the arguments.
                    value(unsafe { intercept(call, &forward) })
                }
                table.$name = loader().$name.and(Some($name));
            )*
            table
        }
    };
}
for_each_function!(wrap);

/// Callbacks are left out, which shows that no future depends on one: a driver may drop them when a command fails.
pub fn table() -> &'static Table {
    static TABLE: LazyLock<Table> = LazyLock::new(|| Table { clSetEventCallback: None, ..wrap_all() });
    &TABLE
}
