//! Calls that fail through misuse, or that the specification forbids.

use clinch_model::handles::Kind;
use clinch_model::order::{Gates, Order};
use clinch_model::{Finding, Origin, Rule, Severity};
use clinch_sys::*;
use rustc_hash::FxHashMap;

use super::commands::{Request, Started, Work};
use super::objects::{describe, noun, one};
use super::{Checker, Detail};
use crate::call;
use crate::check::thread::here;

/// How many commands behind user events are remembered.
const MOST_BLOCKED: usize = 256;
const MOST_UNRECOVERED: usize = 1024;

/// A command that waits for a user event.
struct Blocked {
    origin: Origin,
    gates: Gates,
    queue: usize,
    kernel: Option<usize>,
    stores: Vec<u64>,
}

/// The sizes of a launch. Those that it does not give are 1 for the whole, and 0 for a group.
#[derive(Clone, Copy, Default)]
pub struct Grid {
    pub global: [usize; 3],
    pub local: [usize; 3],
}

impl Grid {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.global.contains(&0)
    }

    /// Whether this does the work of a launch that `failed`: it has the same size, or that size rounded up to whole
    /// groups. If no command came between the two, any other size of group will do.
    fn makes_up_for(&self, failed: &Grid, is_next: bool) -> bool {
        let rounded = |axis: usize| failed.global[axis].checked_next_multiple_of(self.local[axis].max(1));
        self.global == failed.global
            || (is_next
                && (self.local != failed.local
                    || (0..3).all(|axis| rounded(axis) == Some(self.global[axis]))))
    }
}

/// A call that failed and might be tried again. That is no mistake if the retry succeeds.
struct Unrecovered {
    finding: Finding,
    /// For a launch: its sizes, and how many commands had been accepted before it.
    launch: Option<(Grid, u64)>,
}

#[derive(Default)]
pub struct Misuse {
    blocked: Vec<Blocked>,
    /// By handle: a launch, or a query of times. With the argument's index too: a value of the wrong size.
    unrecovered: FxHashMap<(usize, Option<usize>), Unrecovered>,
    /// How many commands the driver has accepted.
    pub commands: u64,
}

impl Misuse {
    pub fn forget_refused(&mut self, command: Origin) {
        self.blocked.retain(|blocked| blocked.origin != command);
    }

    pub fn forget_unblocked(&mut self, order: &Order) {
        self.blocked.retain(|blocked| order.is_held(&blocked.gates));
    }
}

/// Whether a correct program may get this code, when it asks what a driver can do.
fn is_an_answer(call: &str, code: cl_int) -> bool {
    match code {
        CL_MEM_COPY_OVERLAP | CL_IMAGE_FORMAT_MISMATCH | CL_MISALIGNED_SUB_BUFFER_OFFSET => false,
        CL_INVALID_QUEUE_PROPERTIES
        | CL_INVALID_BINARY
        | CL_INVALID_BUILD_OPTIONS
        | CL_INVALID_COMPILER_OPTIONS => true,
        CL_INVALID_LINKER_OPTIONS
        | CL_INVALID_BUFFER_SIZE
        | CL_INVALID_IMAGE_SIZE
        | CL_INVALID_DEVICE_TYPE => true,
        CL_INVALID_DEVICE_PARTITION_COUNT | CL_INVALID_PROPERTY | CL_INVALID_KERNEL_NAME => true,
        CL_INVALID_VALUE | CL_INVALID_OPERATION => {
            let optional =
                ["Queue", "SubDevices", "Pipe", "WithIL", "Callback", "Clone", "Unload", "Specialization"];
            call.starts_with("clGet") || optional.iter().any(|part| call.contains(part))
        }
        _ => !(CL_MAX_SIZE_RESTRICTION_EXCEEDED + 1..=CL_INVALID_VALUE).contains(&code),
    }
}

/// Whether work is lost, and no program could get this code by trying what a device allows.
fn is_plain_misuse(call: &str, code: cl_int) -> bool {
    match code {
        // Clean-up code often passes a handle that was never made, and nothing comes of it.
        _ if ["clRelease", "clRetain", "clGet", "clFlush"].iter().any(|start| call.starts_with(start)) => {
            false
        }
        CL_INVALID_COMMAND_QUEUE if call == "clFinish" => false,
        CL_INVALID_CONTEXT | CL_INVALID_COMMAND_QUEUE | CL_INVALID_MEM_OBJECT | CL_INVALID_HOST_PTR => true,
        CL_INVALID_KERNEL | CL_INVALID_KERNEL_ARGS | CL_INVALID_EVENT | CL_INVALID_EVENT_WAIT_LIST => true,
        CL_INVALID_ARG_SIZE | CL_MEM_COPY_OVERLAP => true,
        CL_INVALID_VALUE | CL_INVALID_OPERATION => {
            let moves_bytes =
                call.starts_with("clEnqueue") && (call.contains("Buffer") || call.contains("Unmap"));
            moves_bytes || call == "clSetUserEventStatus"
        }
        _ => false,
    }
}

fn failure(code: cl_int) -> Finding {
    let (origin, name) = (here(), status_name(code).unwrap_or("an error"));
    let severity = if is_plain_misuse(origin.call, code) { Severity::Error } else { Severity::Warning };
    Finding::new(Rule::ApiError, severity, format!("`{}` fails with `{name}`", origin.call))
        .site(origin.site("called", format!("this gives {code}, and does nothing")))
        .why(match code {
            CL_PROFILING_INFO_NOT_AVAILABLE => {
                "times exist only for a complete command of a queue that has profiling on"
            }
            _ => "the code means that the call itself is wrong, whatever the state of the device",
        })
        .fix(format!("see when the specification gives `{name}` for this function, and check the result"))
}

impl Checker {
    /// The current call fails with `code`.
    pub fn failed(&mut self, code: cl_int) {
        if self.last_reported != call::number() && !is_an_answer(here().call, code) {
            self.report(failure(code));
        }
    }

    /// A buffer of no bytes is a mistake, where one that is too large is an answer.
    pub fn empty_buffer(&mut self) {
        self.report(failure(CL_INVALID_BUFFER_SIZE));
    }

    /// The current call fails, but had nothing to do.
    pub(super) fn failed_harmlessly(&mut self, code: cl_int) {
        if !is_an_answer(here().call, code) {
            self.report(Finding { severity: Severity::Warning, ..failure(code) });
        }
    }

    /// The current call fails for this handle or one of its arguments, in a way that trying again may mend.
    pub fn failed_for_now(&mut self, handle: usize, argument: Option<usize>, code: cl_int) {
        self.hold_failure((handle, argument), code, None);
    }

    fn hold_failure(&mut self, key: (usize, Option<usize>), code: cl_int, launch: Option<(Grid, u64)>) {
        self.last_reported = call::number();
        if self.misuse.unrecovered.len() == MOST_UNRECOVERED {
            self.report_unrecovered();
        }
        let new = || Unrecovered { finding: Finding { count: 0, ..failure(code) }, launch };
        let known = self.misuse.unrecovered.entry(key).or_insert_with(new);
        (known.finding.count, known.launch) = (known.finding.count + 1, launch);
    }

    /// Such a call succeeds.
    #[inline]
    pub fn recovered(&mut self, handle: usize, argument: Option<usize>) {
        if !self.misuse.unrecovered.is_empty() {
            self.misuse.unrecovered.remove(&(handle, argument));
        }
    }

    pub(super) fn launch_failed(&mut self, kernel: usize, grid: Grid, code: cl_int) {
        if matches!(code, CL_INVALID_WORK_GROUP_SIZE | CL_INVALID_WORK_ITEM_SIZE) {
            self.hold_failure((kernel, None), code, Some((grid, self.misuse.commands)));
        }
    }

    #[inline]
    pub(super) fn launch_succeeded(&mut self, kernel: usize, grid: Grid) {
        if !self.misuse.unrecovered.is_empty()
            && let Some(Unrecovered { finding, launch: Some((failed, before)) }) =
                self.misuse.unrecovered.remove(&(kernel, None))
            && !grid.makes_up_for(&failed, before == self.misuse.commands)
        {
            self.report(finding);
        }
    }

    pub(super) fn report_unrecovered(&mut self) {
        std::mem::take(&mut self.misuse.unrecovered).into_values().for_each(|it| self.report(it.finding));
    }

    pub fn event_in_wait_list(&mut self) {
        let finding =
            Finding::new(Rule::ApiError, Severity::Error, "a command's event points into its own wait list")
                .site(here().site("called", "one variable is both waited for and overwritten"))
                .why("a driver may store the new event first, and the command then waits for itself")
                .fix("copy the old handle, pass the copy as the wait list, and release it after the call");
        self.report(finding);
    }

    /// A command waits for a user event that is not set.
    pub(super) fn held_back(&mut self, command: &Started, request: &Request) {
        self.gates_hold(request.waits, command.origin);
        let kernel = match request.work {
            Work::Launch { kernel, .. } => Some(kernel),
            _ => None,
        };
        if self.misuse.blocked.len() < MOST_BLOCKED {
            let (gates, stores) = (command.point.gates().clone(), command.stores.to_vec());
            self.misuse.blocked.push(Blocked {
                origin: command.origin,
                gates,
                queue: request.queue,
                kernel,
                stores,
            });
        }
    }

    /// While a command waits for an unset user event, no object but an event may be released.
    pub(super) fn released_while_held_back(&mut self, kind: Kind, address: usize) {
        let Some(first) = self.misuse.blocked.first().filter(|_| kind != Kind::Svm) else {
            return;
        };
        let Some(handle) = self.handles.get(kind, address) else { return };
        let user = self.misuse.blocked.iter().find(|blocked| match &handle.detail {
            Detail::Memory(memory) => blocked.stores.contains(&memory.store),
            _ => address == blocked.queue || Some(address) == blocked.kernel,
        });
        let message =
            format!("{} is released while a command waits for an unset user event", one(noun(handle)));
        let finding = Finding::new(Rule::ApiError, Severity::Warning, message)
            .site(user.unwrap_or(first).origin.site("waits", "this command is held back"))
            .site(here().site("released", "released here"))
            .object(describe(handle))
            .why(
                "the specification leaves every release but an event's undefined until the user event is set",
            )
            .fix("set the user event first");
        self.report(Finding { pedantic: user.is_none(), ..finding });
    }
}
