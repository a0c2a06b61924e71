//! Host memory that pending commands use, and what happens when it is freed.

use clinch_model::handles::Kind;
use clinch_model::history::{Doubt, Effect, Means, View};
use clinch_model::order::{Gates, Progress, Stamp};
use clinch_model::region::{Region, Span, intersect};
use clinch_model::suspects::Party;
use clinch_model::{Finding, Notice, Object, Origin, Rule, Severity};

use super::commands::{Started, Use};
use super::objects::one;
use super::stores::{Sharing, StoreId};
use super::{Checker, host_bytes};
use crate::channel;
use crate::check::thread::{self, here};
use crate::check::watch::filter::Interest;
use crate::os::frees;

/// Past this many, the oldest loan is forgotten.
const MOST_LOANS: usize = 1024;
const MOST_POINTEES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Source,
    Destination,
    /// The memory that a map returned.
    Mapping,
    /// The host memory of a store that the command uses.
    Storage(Effect),
    /// A byte that the arguments of a native kernel seem to point to.
    Pointee,
}

impl Purpose {
    pub fn writes(self) -> bool {
        !matches!(self, Purpose::Source | Purpose::Storage(Effect::Read))
    }

    pub fn label(self) -> &'static str {
        match self {
            Purpose::Source => "this lends the memory to a command that reads it later",
            Purpose::Destination => "this lends the memory to a command that fills it later",
            Purpose::Mapping => "this returns the pointer before the mapping is ready",
            Purpose::Pointee => "the arguments of this native kernel point to the memory",
            Purpose::Storage(_) => "this command uses the memory later",
        }
    }
}

/// The store behind a loan. The loan may outlive it.
pub struct Lender {
    pub id: StoreId,
    pub sharing: Sharing,
    pub noun: &'static str,
    pub size: usize,
    pub created: Origin,
}

pub struct Loan {
    pub stamp: Stamp,
    pub gates: Gates,
    pub origin: Origin,
    pub region: Region,
    pub purpose: Purpose,
    pub store: Option<Lender>,
    /// The command has really completed, though the program does not know it.
    pub settled: bool,
    _interest: Interest,
}

pub const NOT_WAITED: &str = "nothing waited for the command in between, so it may not even have started";

impl Loan {
    pub fn party(&self) -> Party {
        Party { stamp: self.stamp, gates: self.gates.clone(), still_mapped: false }
    }

    /// The finding for memory that goes away under this loan. `how` completes "host memory ...".
    pub fn lost(&self, shared: &Span, how: &str, by: Origin, label: &'static str) -> Finding {
        let host_ptr = self.store.as_ref().filter(|store| store.sharing == Sharing::HostPtr);
        let (rule, what) = match (&self.store, host_ptr) {
            (_, Some(store)) => (Rule::HostPtrFreed, format!("the memory behind {}", one(store.noun))),
            (Some(store), _) => (Rule::HostFreedInFlight, one(store.noun)),
            _ => (Rule::HostFreedInFlight, "host memory".to_owned()),
        };
        let mut finding =
            Finding::new(rule, Severity::Error, format!("{what} {how} while a pending command uses it"));
        let guess = "that the kernel follows every pointer in its arguments";
        finding = finding.resting_on((self.purpose == Purpose::Pointee).then_some(guess));
        finding.sites.extend(host_ptr.map(|store| store.created.site("created", WRAPPED)));
        finding.object = self.store.as_ref().map(|store| Object {
            kind: store.noun.into(),
            name: None,
            size: Some(store.size as u64),
            created: Some(store.created.site("created", "created here")),
        });
        finding
            .site(self.origin.site("lent", self.purpose.label()))
            .site(by.site("freed", label))
            .bytes(host_bytes(shared))
            .why(NOT_WAITED)
            .fix(match host_ptr {
                Some(_) => "wait for the command and release the object first, or free in its destructor callback",
                None => "wait for the command first, with `clWaitForEvents` on its event or `clFinish` on its queue",
            })
    }
}

pub const WRAPPED: &str = "`CL_MEM_USE_HOST_PTR` makes the memory this object's storage";

/// How memory went, and the words under that line.
fn loss(by: Origin) -> (&'static str, &'static str) {
    match by.call {
        "realloc" | "mremap" => ("is reallocated", "reallocated here"),
        "munmap" => ("is unmapped", "unmapped here"),
        "clReleaseMemObject" => ("loses its mapped object", "the object is released here"),
        "free" | "delete" | "clSVMFree" => ("is freed", "freed here"),
        _ => ("goes out of scope", "by this point the function that owns it has returned"),
    }
}

impl Checker {
    /// A command takes host memory as its source or destination.
    pub(super) fn lend(&mut self, command: &mut Started, region: Region, purpose: Purpose) {
        self.lent_while_guarded(command, region, purpose);
        let effect = if purpose.writes() { Effect::Write } else { Effect::Read };
        self.race_in_host_memory(command, region, View::Pointer, effect, Means::Transfer);
        if purpose.writes() {
            self.download_into_mapping(command, &region);
            for id in self.stores_behind(&region.span()) {
                let backing = self.stores.get_mut(&id).and_then(|store| store.backing.as_mut());
                backing.into_iter().for_each(|backing| backing.stale.remove(&region.span()));
            }
        }
        self.add_loan(command, region, purpose, None);
        if !command.blocking {
            command.leaves_guards = true;
            self.watch_for_loss(&region.span());
        }
    }

    /// Sees to it that the checker learns when this memory goes away, or says that it will not.
    pub(super) fn watch_for_loss(&mut self, span: &Span) {
        self.lend_frame(span);
        frees::redirect_new_libraries();
        if !std::mem::replace(&mut self.attention.has_lent, true) {
            let unseen = if !frees::are_seen() {
                "the program has its own allocator, so memory that it frees while a command uses it is not seen"
            } else if frees::delete_is_replaced() {
                "the program has its own `operator delete`, which is seen only if it ends in `free`"
            } else {
                return;
            };
            channel::notice(Notice::unchecked(unseen));
        }
    }

    /// A native kernel gets a copy of these words, so what they point to must last.
    pub(super) fn lend_pointees(&mut self, command: &Started, words: &[usize]) {
        for &word in words.iter().filter(|&&word| word > usize::from(u16::MAX)).take(MOST_POINTEES) {
            self.add_loan(command, Region::linear(word, 1), Purpose::Pointee, None);
        }
    }

    fn race_in_host_memory(
        &mut self,
        command: &mut Started,
        region: Region,
        view: View,
        effect: Effect,
        means: Means,
    ) {
        let access = command.access(region, view, effect, means);
        for conflict in self.host_history.record(&self.order, &command.point, access) {
            // Since a poll the program may have put other data there. Only a guard can tell.
            if conflict.doubt != Some(Doubt::Polled) || conflict.earlier.means == Means::Kernel {
                super::races::accuse(command, &conflict, effect, means, None);
            }
        }
    }

    pub(super) fn add_loan(
        &mut self,
        command: &Started,
        region: Region,
        purpose: Purpose,
        store: Option<Lender>,
    ) {
        let Started { stamp, origin, .. } = *command;
        let repeats = |last: &Loan| {
            let same_store = last.store.as_ref().map(|it| it.id) == store.as_ref().map(|it| it.id);
            last.region == region
                && last.purpose == purpose
                && same_store
                && command.point.follows(last.stamp)
        };
        if let Some(index) = self.loans.iter().rev().take(8).position(repeats).filter(|_| !command.blocking) {
            self.loans.remove(self.loans.len() - 1 - index);
        } else if self.loans.len() == MOST_LOANS {
            self.loans.pop_front();
            channel::notice(Notice::unchecked(format!(
                "more than {MOST_LOANS} commands use host memory at once, and the oldest of them are forgotten"
            )));
        }
        let (gates, _interest) = (command.point.gates().clone(), Interest::new(region.span()));
        self.loans.push_back(Loan {
            stamp,
            gates,
            origin,
            region,
            purpose,
            store,
            settled: false,
            _interest,
        });
    }

    /// A command uses a store that has host memory.
    pub(super) fn use_backing(&mut self, command: &mut Started, usage: &Use) {
        let id = usage.memory.store;
        let Some(store) = self.stores.get_mut(&id) else { return };
        let Some(backing) = &mut store.backing else { return };
        let (whole, sharing, aliased) = (backing.region, backing.sharing, backing.aliased);
        let lender = Lender { id, sharing, noun: store.noun, size: store.size, created: store.created };
        let base = whole.span().start;
        let region = if usage.means == Means::Kernel && usage.memory.id == id {
            whole
        } else {
            usage.region.shifted(base)
        };
        let overwrites = usage.means == Means::Transfer && usage.stales;
        if let Some(finding) = backing.dirty.take().filter(|_| !overwrites) {
            let label = "this command may never see the change";
            command.findings.push((finding.site(command.origin.site("used", label)), None));
        }
        if let Some(freed) = backing.freed.take() {
            let message = format!("{} is used after the memory behind it is gone", one(store.noun));
            let finding = Finding::new(Rule::HostPtrFreed, Severity::Error, message)
                .site(store.created.site("created", WRAPPED))
                .site(freed.site("freed", loss(freed).1))
                .site(command.origin.site("used", "used here"))
                .fix("keep the memory until the object is released and its commands have finished");
            command.findings.push((Finding { object: Some(store.describe()), ..finding }, None));
            store.backing = None;
            return;
        }
        if usage.stales {
            backing.make_stale(region.span(), command.origin, usage.effect);
        } else if usage.means != Means::Unmap {
            backing.unfetched = false;
        }
        if aliased && sharing == Sharing::HostPtr {
            self.used_with_alias(command, id, whole);
        }
        // A driver may copy more of an object than a command names.
        self.yield_region(&whole, usage.stales);
        match sharing {
            Sharing::HostPtr => {
                self.race_in_host_memory(command, region, View::Backing(id), usage.effect, usage.means)
            }
            Sharing::FineSvm if usage.means != Means::Transfer => {}
            _ => self.race_in_host_memory(command, region, View::Pointer, usage.effect, usage.means),
        }
        let effect = if usage.stales { usage.effect } else { Effect::Read };
        self.add_loan(command, region, Purpose::Storage(effect), Some(lender));
        command.leaves_guards |= sharing != Sharing::FineSvm;
    }

    fn used_with_alias(&mut self, command: &mut Started, id: StoreId, region: Region) {
        let others = self.stores_behind(&region.span()).into_iter().filter(|&other| other != id);
        for other in others.filter_map(|other| self.stores.get(&other)) {
            let wrapped = other.backing.as_ref().filter(|it| it.sharing == Sharing::HostPtr && other.used);
            let Some(shared) = wrapped.and_then(|backing| backing.region.overlap(&region)) else { continue };
            let store = &self.stores[&id];
            let sure = |store: &super::stores::Store| {
                store.written
                    && store
                        .backing
                        .as_ref()
                        .and_then(|it| it.staled_by)
                        .is_some_and(|by| by.1 == Effect::Write)
            };
            let severity = if sure(store) || sure(other) { Severity::Error } else { Severity::Warning };
            let finding =
                Finding::new(Rule::ApiError, severity, "commands use two objects over the same host memory")
                    .site(other.created.site("created", WRAPPED))
                    .site(store.created.site("aliased", "this object has some of the same memory"))
                    .site(command.origin.site("used", "used here, after a command on the other"))
                    .bytes(host_bytes(&shared))
                    .why("each object may keep its own copy of the bytes, so the results are undefined")
                    .fix("make one object over the memory, and sub-buffers of it");
            return command.findings.push((finding, None));
        }
    }

    /// Ends the loans and guards of the commands that the host now knows to be complete.
    pub(super) fn end_loans(&mut self) {
        self.wild.retain(|&stamp| self.order.progress(stamp) == Progress::Pending);
        self.end_guards();
        self.report_doubts();
        self.loans.retain(|loan| self.order.progress(loan.stamp) == Progress::Pending);
    }

    /// Host memory goes away. `by` gives the place, unless it is the driver that frees its own.
    pub fn freed(&mut self, span: &Span, by: impl FnOnce() -> Option<Origin>) {
        let lent = self.loans.iter().any(|loan| loan.region.first_in(span).is_some());
        let stores = if self.backed.is_empty() { Vec::new() } else { self.stores_behind(span) };
        self.discard_guards(span);
        if !lent && stores.is_empty() {
            return;
        }
        let by = by();
        // A native kernel may free what it was given, and a pending map keeps its object.
        let excused = |loan: &Loan| match loan.purpose {
            Purpose::Pointee => thread::callback().is_some_and(thread::Callback::is_native_kernel),
            Purpose::Mapping => thread::is_in_call(),
            _ => false,
        };
        let pending = |loan: &&Loan| self.order.progress(loan.stamp) == Progress::Pending && !excused(loan);
        let user =
            self.loans.iter().filter(pending).find_map(|loan| Some((loan, loan.region.first_in(span)?)));
        let in_flight = user.is_some();
        if let (Some((loan, shared)), Some(by)) = (user, by) {
            self.unwaited.lost_memory(loan.stamp, loan.origin, by);
            let guess = self.atomics_guess().filter(|_| loan.store.is_none());
            self.report(loan.lost(&shared, loss(by).0, by, loss(by).1).resting_on(guess));
        }
        self.loans.retain(|loan| loan.region.first_in(span).is_none());
        self.host_history.forget(|access| access.region.first_in(span).is_some());
        for id in stores {
            self.backing_freed(id, span, by, in_flight);
        }
    }

    /// Memory that this command was lent has gone back to the system, by a way that is not seen.
    pub(super) fn lost_unseen(&mut self, stamp: Stamp, span: &Span) {
        let lent = self.loans.iter().find(|loan| loan.stamp == stamp && loan.region.first_in(span).is_some());
        let unknown = Origin { number: crate::call::number(), ..Origin::default() };
        if let Some(finding) = lent.map(|loan| loan.lost(span, "is freed", unknown, "")) {
            self.report(
                finding.note("the memory was found to be gone, so the place where it is freed is not known"),
            );
        }
    }

    fn backing_freed(&mut self, id: StoreId, span: &Span, by: Option<Origin>, reported: bool) {
        self.discard_guards_of(id);
        self.unback(id);
        let Some(store) = self.stores.get_mut(&id) else { return };
        let (Some(backing), Some(by)) =
            (store.backing.as_mut().filter(|it| it.sharing == Sharing::HostPtr), by)
        else {
            store.backing = None;
            return;
        };
        (backing.freed, backing.aliased) = (Some(by), true);
        let shared = intersect(&backing.region.span(), span).unwrap_or_default();
        let message =
            format!("the memory behind {} {} before the object is released", one(store.noun), loss(by).0);
        let finding = Finding::new(Rule::HostPtrFreed, Severity::Warning, message)
            .site(store.created.site("created", WRAPPED))
            .site(by.site("freed", loss(by).1))
            .bytes(host_bytes(&shared))
            .object(store.describe())
            .why("no command is pending, but until the object is deleted the driver may write to its storage")
            .fix("release the object and its sub-buffers first");
        if !reported {
            self.report(finding);
        }
    }

    /// The program calls `clSVMFree`. Gives whether the driver should be told.
    pub fn svm_freed(&mut self, pointer: usize) -> bool {
        if let Some((memory, start)) = self.svm_at(pointer).filter(|&(_, start)| start == pointer) {
            self.freed(&(start..start + memory.extent.len()), || Some(here()));
        }
        self.released(Kind::Svm, pointer)
    }

    /// A command frees an SVM allocation, or has a callback do it.
    pub(super) fn svm_freed_by(&mut self, command: &mut Started, pointer: usize, by_driver: bool) {
        if let Some((memory, start)) = self.svm_at(pointer) {
            let (span, id) = (start..start + memory.extent.len(), memory.store);
            self.taken_away_by(
                command,
                &span.clone().into(),
                "may be freed",
                "this command frees it, and may run first",
            );
            self.discard_guards(&span);
            self.stores
                .entry(id)
                .and_modify(|store| store.backing.iter_mut().for_each(|it| it.aliased = true));
            self.loans.retain(|loan| loan.region.first_in(&span).is_none());
            self.host_history.forget(|access| access.region.first_in(&span).is_some());
        }
        if by_driver {
            self.released(Kind::Svm, pointer);
        }
    }

    /// A command takes host memory away, so it must follow every command that has been lent some.
    pub(super) fn taken_away_by(
        &mut self,
        command: &mut Started,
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
            command.findings.push((finding, Some([loan.party(), command.party()])));
        }
    }
}
