//! The rule `api-error`: calls that fail through misuse, or that the specification forbids.

use clinch_sys::*;
use rustc_hash::FxHashMap;

use super::allocations::{Allocation, AllocationId, Sharing};
use super::commands::NewCommand;
use super::loans::WRAPPED;
use super::objects::{Detail, describe, noun, one};
use super::{Judge, host_bytes};
use crate::command::{Command, Grid, Work};
use crate::handles::Kind;
use crate::history::Effect;
use crate::limits::{MOST_BLOCKED, MOST_UNRECOVERED};
use crate::order::{Order, UserEvents};
use crate::region::Region;
use crate::{Finding, Origin, Rule, Severity};

/// A command that waits for a user event.
struct Blocked {
    origin: Origin,
    blockers: UserEvents,
    queue: usize,
    kernel: Option<usize>,
    allocations: Vec<u64>,
}

impl Grid {
    /// Whether this does the work of a launch that `failed`: it has the same size, or that size rounded up to whole
    /// groups. If no command came between the two, any other size of group will do.
    fn makes_up_for(&self, failed: &Grid, is_next: bool) -> bool {
        let group = self.local.unwrap_or([1; 3]);
        let rounded = |axis: usize| failed.global[axis].checked_next_multiple_of(group[axis].max(1));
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
pub struct Failures {
    blocked: Vec<Blocked>,
    /// By handle: a launch, or a query of times. With the argument's index too: a value of the wrong size.
    unrecovered: FxHashMap<(usize, Option<usize>), Unrecovered>,
    /// What is wrong with the call of this number, in terms of its values.
    pub explanation: Option<(u64, String)>,
    /// The latest failure that may have made the program give up: its call's number, and the commands before it.
    latest: Option<(u64, u64)>,
}

impl Failures {
    pub fn forget_refused(&mut self, command: Origin) {
        self.blocked.retain(|blocked| blocked.origin != command);
    }

    pub fn forget_unblocked(&mut self, order: &Order) {
        self.blocked.retain(|blocked| order.is_blocked(&blocked.blockers));
    }
}

/// Whether a correct program may get this code, when it asks what a driver can do.
pub(super) fn is_an_answer(call: &str, code: cl_int) -> bool {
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
pub(super) fn is_plain_misuse(call: &str, code: cl_int) -> bool {
    match code {
        // Clean-up code often passes a handle that was never made, and nothing comes of it.
        _ if is_clean_up(call) => false,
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

fn is_clean_up(call: &str) -> bool {
    ["clRelease", "clRetain", "clGet", "clFlush"].iter().any(|start| call.starts_with(start))
}

fn failure(origin: Origin, code: cl_int) -> Finding {
    let name = status_name(code).unwrap_or("an error");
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

impl Judge {
    /// The finding for the current call, which fails with `code`.
    fn failure(&mut self, code: cl_int) -> Finding {
        let origin = self.host.call();
        if !is_clean_up(origin.call) {
            self.failures.latest = Some((origin.number, self.commands));
        }
        match self.failures.explanation.take().filter(|(call, _)| *call == origin.number) {
            Some((_, why)) => {
                failure(origin, code).why(why).fix("correct that, and check the status of the call")
            }
            None => failure(origin, code),
        }
    }

    /// Whether the program has given up at a failure: it has made and enqueued nothing since.
    pub(super) fn gave_up(&self) -> bool {
        self.failures
            .latest
            .is_some_and(|(call, commands)| commands == self.commands && self.handles.made_last() <= call)
    }

    /// The current call fails with `code`.
    pub fn failed(&mut self, code: cl_int) {
        self.confirm_crash(code);
        if self.last_reported != self.host.call_without_stack().number
            && !is_an_answer(self.host.call().call, code)
        {
            let finding = self.failure(code);
            let finding = self.failed_after_fork(code).unwrap_or(finding);
            self.report(finding);
        }
    }

    /// The driver has accepted the current call, for which the specification gives `code`.
    pub fn should_have_failed(&mut self, code: cl_int, why: String) {
        let (origin, name) = (self.host.call(), status_name(code).unwrap_or("an error"));
        let message = format!("`{}` should fail with `{name}`, though this driver accepts it", origin.call);
        let finding = Finding::new(Rule::ApiError, Severity::Warning, message)
            .site(origin.site("called", "other drivers refuse this"))
            .why(why)
            .fix("correct that, so that the call works on every driver");
        self.report(finding);
    }

    /// A buffer of no bytes is a mistake, where one that is too large is an answer.
    pub fn empty_buffer(&mut self) {
        self.explain("the size is 0".into());
        let finding = self.failure(CL_INVALID_BUFFER_SIZE);
        self.report(finding);
    }

    /// The current call fails, but had nothing to do.
    pub fn failed_harmlessly(&mut self, code: cl_int) {
        if !is_an_answer(self.host.call().call, code) {
            let finding = self.failure(code);
            self.report(Finding { severity: Severity::Warning, ..finding });
        }
    }

    /// The current call fails for this handle or one of its arguments, in a way that trying again may mend.
    pub fn failed_for_now(&mut self, handle: usize, argument: Option<usize>, code: cl_int) {
        self.hold_failure((handle, argument), code, None);
    }

    pub(super) fn hold_failure(
        &mut self,
        key: (usize, Option<usize>),
        code: cl_int,
        launch: Option<(Grid, u64)>,
    ) {
        self.last_reported = self.host.call_without_stack().number;
        if self.failures.unrecovered.len() == MOST_UNRECOVERED {
            self.report_unrecovered();
        }
        let new = Unrecovered { finding: Finding { count: 0, ..self.failure(code) }, launch };
        let known = self.failures.unrecovered.entry(key).or_insert(new);
        (known.finding.count, known.launch) = (known.finding.count + 1, launch);
    }

    /// Such a call succeeds.
    #[inline]
    pub(super) fn recovered(&mut self, handle: usize, argument: Option<usize>) {
        if !self.failures.unrecovered.is_empty()
            && self.failures.unrecovered.remove(&(handle, argument)).is_some()
        {
            self.failures.latest = None;
        }
    }

    pub(super) fn launch_failed(&mut self, kernel: usize, grid: Grid, code: cl_int) {
        if matches!(code, CL_INVALID_WORK_GROUP_SIZE | CL_INVALID_WORK_ITEM_SIZE) {
            self.hold_failure((kernel, None), code, Some((grid, self.commands)));
        }
    }

    #[inline]
    pub(super) fn launch_succeeded(&mut self, kernel: usize, grid: Grid) {
        if !self.failures.unrecovered.is_empty()
            && let Some(Unrecovered { finding, launch: Some((failed, before)) }) =
                self.failures.unrecovered.remove(&(kernel, None))
            && !grid.makes_up_for(&failed, before == self.commands)
        {
            self.report(finding);
        }
    }

    pub(super) fn report_unrecovered(&mut self) {
        std::mem::take(&mut self.failures.unrecovered).into_values().for_each(|it| self.report(it.finding));
    }

    /// The current call stores its event into its own wait list.
    pub fn event_in_wait_list(&mut self) {
        let finding =
            Finding::new(Rule::ApiError, Severity::Error, "a command's event points into its own wait list")
                .site(self.host.call().site("called", "one variable is both waited for and overwritten"))
                .why("a driver may store the new event first, and the command then waits for itself")
                .fix("copy the old handle, pass the copy as the wait list, and release it after the call");
        self.report(finding);
    }

    /// A command waits for a user event that is not set.
    pub(super) fn command_blocked(&mut self, command: &NewCommand, request: &Command) {
        self.note_blocked_command(request.waits, command.origin);
        let kernel = match request.work {
            Work::Launch { kernel, .. } => Some(kernel),
            _ => None,
        };
        if self.failures.blocked.len() < MOST_BLOCKED {
            let (blockers, allocations) = (command.point.blockers().clone(), command.allocations.to_vec());
            self.failures.blocked.push(Blocked {
                origin: command.origin,
                blockers,
                queue: request.queue,
                kernel,
                allocations,
            });
        }
    }

    /// While a command waits for an unset user event, no object but an event may be released.
    pub(super) fn released_while_blocked(&mut self, kind: Kind, address: usize) {
        let Some(first) = self.failures.blocked.first().filter(|_| kind != Kind::Pointer) else {
            return;
        };
        let Some(handle) = self.handles.get(kind, address) else { return };
        let user = self.failures.blocked.iter().find(|blocked| match &handle.detail {
            Detail::Memory(memory) => blocked.allocations.contains(&memory.allocation),
            _ => address == blocked.queue || Some(address) == blocked.kernel,
        });
        let message =
            format!("{} is released while a command waits for an unset user event", one(noun(handle)));
        let finding = Finding::new(Rule::ApiError, Severity::Warning, message)
            .site(user.unwrap_or(first).origin.site("waits", "this command is held back"))
            .site(self.host.call().site("released", "released here"))
            .object(describe(handle))
            .why(
                "the specification leaves every release but an event's undefined until the user event is set",
            )
            .fix("set the user event first");
        self.report(Finding { pedantic: user.is_none(), ..finding });
    }

    /// Not every driver refuses the unmap of a pointer that is not mapped.
    pub(super) fn unmapped_without_map(
        &mut self,
        command: &mut NewCommand,
        object: Option<usize>,
        pointer: usize,
    ) {
        let memory = object
            .map_or_else(|| self.allocation_at(pointer).map(|found| found.0), |address| self.memory(address));
        let Some(allocation) = memory.and_then(|memory| self.allocations.get(&memory.allocation)) else {
            return;
        };
        if !allocation.is_open() && allocation.mappings.is_empty() {
            let finding =
                Finding::new(Rule::ApiError, Severity::Warning, "a pointer that is not mapped is unmapped")
                    .site(command.origin.site("called", "no map of this object is left to end"))
                    .object(allocation.describe())
                    .fix("unmap each pointer that a map returned, once");
            command.findings.push((finding, None));
        }
    }

    pub(super) fn used_with_alias(&mut self, command: &mut NewCommand, id: AllocationId, region: Region) {
        let others = self.allocations_behind(&region.span()).into_iter().filter(|&other| other != id);
        for other in others.filter_map(|other| self.allocations.get(&other)) {
            let wrapped = other.storage.as_ref().filter(|it| it.sharing == Sharing::HostPtr && other.used);
            let Some(shared) = wrapped.and_then(|storage| storage.region.overlap(&region)) else { continue };
            let allocation = &self.allocations[&id];
            let sure = |allocation: &Allocation| {
                allocation.written
                    && allocation
                        .storage
                        .as_ref()
                        .and_then(|it| it.staled_by)
                        .is_some_and(|by| by.1 == Effect::Write)
            };
            let severity = if sure(allocation) || sure(other) { Severity::Error } else { Severity::Warning };
            let finding =
                Finding::new(Rule::ApiError, severity, "commands use two objects over the same host memory")
                    .site(other.created.site("created", WRAPPED))
                    .site(allocation.created.site("aliased", "this object has some of the same memory"))
                    .site(command.origin.site("used", "used here, after a command on the other"))
                    .bytes(host_bytes(&shared))
                    .why("each object may keep its own copy of the bytes, so the results are undefined")
                    .fix("make one object over the memory, and sub-buffers of it");
            return command.findings.push((finding, None));
        }
    }
}
