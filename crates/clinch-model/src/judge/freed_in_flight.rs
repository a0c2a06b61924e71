//! The rules `host-freed-in-flight` and `host-ptr-freed`: memory goes away while OpenCL still needs it.

use super::allocations::{Allocation, AllocationId, Sharing};
use super::commands::NewCommand;
use super::loans::{Loan, NOT_WAITED, Purpose, WRAPPED};
use super::objects::one;
use super::usm::WAIT_OR_BLOCK;
use super::{Judge, host_bytes};
use crate::handles::Kind;
use crate::order::{Progress, Stamp};
use crate::region::{Region, Span, intersect};
use crate::{Finding, Object, Origin, Rule, Severity};

impl Loan {
    /// The finding for memory that goes away under this loan. `how` completes "host memory ...".
    pub fn lost(&self, shared: &Span, how: &str, by: Origin, label: &'static str) -> Finding {
        let host_ptr = self.allocation.as_ref().filter(|allocation| allocation.sharing == Sharing::HostPtr);
        let (rule, what) = match (&self.allocation, host_ptr) {
            (_, Some(allocation)) => {
                (Rule::HostPtrFreed, format!("the memory behind {}", one(allocation.noun)))
            }
            (Some(allocation), _) => (Rule::HostFreedInFlight, one(allocation.noun)),
            _ => (Rule::HostFreedInFlight, "host memory".to_owned()),
        };
        let mut finding =
            Finding::new(rule, Severity::Error, format!("{what} {how} while a pending command uses it"));
        let guess = "that the kernel follows every pointer in its arguments";
        finding = finding.resting_on((self.purpose == Purpose::Pointee).then_some(guess));
        finding.sites.extend(host_ptr.map(|allocation| allocation.created.site("created", WRAPPED)));
        finding.object = self.allocation.as_ref().map(|allocation| Object {
            kind: allocation.noun.into(),
            name: None,
            size: Some(allocation.size as u64),
            created: Some(allocation.created.site("created", "created here")),
        });
        let fix = match host_ptr {
            Some(_) => {
                "wait for the command and release the object first, or free in its destructor callback"
            }
            None if by.call == "clMemFreeINTEL" => WAIT_OR_BLOCK,
            None => {
                "wait for the command first, with `clWaitForEvents` on its event or `clFinish` on its queue"
            }
        };
        finding
            .site(self.origin.site("lent", self.purpose.label(self.origin)))
            .site(by.site("freed", label))
            .bytes(host_bytes(shared))
            .why(NOT_WAITED)
            .fix(fix)
    }
}

/// How memory went, and the words under that line.
pub(super) fn loss(by: Origin) -> (&'static str, &'static str) {
    match by.call {
        "realloc" | "mremap" => ("is reallocated", "reallocated here"),
        "munmap" | "shmdt" => ("is unmapped", "unmapped here"),
        "clReleaseMemObject" => ("loses its mapped object", "the object is released here"),
        "free" | "delete" | "clSVMFree" | "clMemFreeINTEL" => ("is freed", "freed here"),
        _ => ("goes out of scope", "by this point the function that owns it has returned"),
    }
}

pub fn used_after_storage_freed(allocation: &Allocation, freed: Origin, used: Origin) -> Finding {
    let message = format!("{} is used after the memory behind it is gone", one(allocation.noun));
    Finding::new(Rule::HostPtrFreed, Severity::Error, message)
        .site(allocation.created.site("created", WRAPPED))
        .site(freed.site("freed", loss(freed).1))
        .site(used.site("used", "used here"))
        .object(allocation.describe())
        .fix("keep the memory until the object is released and its commands have finished")
}

impl Judge {
    /// Sees to it that the checker learns when this memory goes away.
    pub(super) fn watch_for_loss(&mut self, span: &Span) {
        self.lend_frame(span);
        self.host.expect_frees();
    }

    /// Host memory goes away. `by` gives the place, unless it is the driver that frees its own.
    pub fn freed(&mut self, span: &Span, by: impl FnOnce() -> Option<Origin>) {
        let lent = self.loans.iter().any(|loan| loan.region.first_in(span).is_some());
        let allocations =
            if self.storage_index.is_empty() { Vec::new() } else { self.allocations_behind(span) };
        self.discard_guards(span);
        if !lent && allocations.is_empty() {
            return;
        }
        let by = by();
        // A native kernel may free what it was given, and a pending map keeps its object.
        let excused = |loan: &Loan| match loan.purpose {
            Purpose::Pointee => {
                self.host.callback().is_some_and(|it| it.registered.call == "clEnqueueNativeKernel")
            }
            Purpose::Mapping => self.host.is_in_call(),
            _ => false,
        };
        let pending = |loan: &&Loan| self.order.progress(loan.stamp) == Progress::Pending && !excused(loan);
        let user =
            self.loans.iter().filter(pending).find_map(|loan| Some((loan, loan.region.first_in(span)?)));
        let in_flight = user.is_some();
        if let (Some((loan, shared)), Some(by)) = (user, by) {
            self.pending.lost_memory(loan.stamp, loan.origin, by);
            let guess = self.atomics_guess().filter(|_| loan.allocation.is_none());
            self.report(loan.lost(&shared, loss(by).0, by, loss(by).1).resting_on(guess));
        }
        self.loans.retain(|loan| loan.region.first_in(span).is_none());
        self.host_history.forget(|access| access.region.first_in(span).is_some());
        for id in allocations {
            self.storage_freed(id, span, by, in_flight);
        }
    }

    /// Memory that this command was lent has gone back to the system, by a way that is not seen.
    pub(super) fn lost_unseen(&mut self, stamp: Stamp, span: &Span) {
        let lent = self.loans.iter().find(|loan| loan.stamp == stamp && loan.region.first_in(span).is_some());
        let unknown = Origin { number: self.host.call_without_stack().number, ..Origin::default() };
        if let Some(finding) = lent.map(|loan| loan.lost(span, "is freed", unknown, "")) {
            self.report(
                finding.note("the memory was found to be gone, so the place where it is freed is not known"),
            );
        }
    }

    pub(super) fn storage_freed(
        &mut self,
        id: AllocationId,
        span: &Span,
        by: Option<Origin>,
        reported: bool,
    ) {
        self.discard_guards_of(id);
        self.remove_storage(id);
        let Some(allocation) = self.allocations.get_mut(&id) else { return };
        let (Some(storage), Some(by)) =
            (allocation.storage.as_mut().filter(|it| it.sharing == Sharing::HostPtr), by)
        else {
            allocation.storage = None;
            return;
        };
        (storage.freed, storage.aliased) = (Some(by), true);
        let shared = intersect(&storage.region.span(), span).unwrap_or_default();
        let message = format!(
            "the memory behind {} {} before the object is released",
            one(allocation.noun),
            loss(by).0
        );
        let finding = Finding::new(Rule::HostPtrFreed, Severity::Warning, message)
            .site(allocation.created.site("created", WRAPPED))
            .site(by.site("freed", loss(by).1))
            .bytes(host_bytes(&shared))
            .object(allocation.describe())
            .why("no command is pending, but until the object is deleted the driver may write to its storage")
            .fix("release the object and its sub-buffers first");
        if !reported {
            self.report(finding);
        }
    }

    /// The program frees SVM or USM, with a function that does not wait. Gives whether the driver should be told.
    pub fn pointer_freed(&mut self, pointer: usize) -> bool {
        if let Some((memory, start)) = self.allocation_at(pointer).filter(|&(_, start)| start == pointer) {
            let (host, memory) = (self.host, memory.clone());
            self.freed(&(start..start + memory.extent.len()), || Some(host.call()));
            self.freed_under_indirect(&memory);
        }
        self.released(Kind::Pointer, pointer)
    }

    /// A command frees an SVM allocation, or has a callback do it.
    pub(super) fn svm_freed_by(&mut self, command: &mut NewCommand, pointer: usize, by_driver: bool) {
        if let Some((memory, start)) = self.allocation_at(pointer) {
            let (span, id) = (start..start + memory.extent.len(), memory.allocation);
            self.taken_away_by(
                command,
                &span.clone().into(),
                "may be freed",
                "this command frees it, and may run first",
            );
            self.discard_guards(&span);
            self.allocations
                .entry(id)
                .and_modify(|allocation| allocation.storage.iter_mut().for_each(|it| it.aliased = true));
            self.loans.retain(|loan| loan.region.first_in(&span).is_none());
            self.host_history.forget(|access| access.region.first_in(&span).is_some());
        }
        if by_driver {
            self.released(Kind::Pointer, pointer);
        }
    }

    /// A command takes host memory away, so it must follow every command that has been lent some.
    pub(super) fn taken_away_by(
        &mut self,
        command: &mut NewCommand,
        region: &Region,
        how: &str,
        label: &'static str,
    ) {
        let is_free = command.origin.call == "clEnqueueSVMFree";
        let unordered = self.loans.iter().filter(|loan| {
            (is_free || matches!(loan.purpose, Purpose::Source | Purpose::Destination))
                && !command.point.follows(loan.stamp)
                && self.order.progress(loan.stamp) == Progress::Pending
        });
        if let Some((loan, shared)) =
            unordered.into_iter().find_map(|loan| Some((loan, loan.region.overlap(region)?)))
        {
            let finding = loan
                .lost(&shared, how, command.origin, label)
                .why("no event, queue or wait of the host puts the first command before the second")
                .fix(format!(
                    "put the event of the `{}` in the wait list of the `{}`",
                    loan.origin.call, command.origin.call
                ));
            command.findings.push((finding, Some([loan.side(), command.side()])));
        }
    }
}
