//! Verdicts on the program's own reads and writes of guarded memory.

use clinch_model::history::Effect;
use clinch_model::order::{Gate, Progress};
use clinch_model::region::{Region, Span};
use clinch_model::{Finding, Origin, Rule, Severity, Site};

use super::commands::Started;
use super::guards::{Cause, Guard};
use super::loans::{Loan, NOT_WAITED, Purpose, WRAPPED};
use super::objects::one;
use super::races::ASSUMED_WRITE;
use super::stores::{Sharing, StoreId};
use super::{Checker, host_bytes};
use crate::check::thread;
use crate::{call, stack};

const MAP_FIRST: &str = "map the object, and use the memory only between the map's completion and the unmap";
const FOUND_BY_COMPARING: &str = "the write was found by comparing contents, so its place is not known";

const UNUSED_LOAD: &str = "that the program uses what is loaded here; a compiler may load a variable that it \
    then does not need, or more bytes than it needs";
/// After this many such loads a guard is given up, since each costs a signal.
const MOST_DOUBTS: u32 = 32;

/// A read or write of host memory.
pub struct Touch {
    pub span: Span,
    pub writes: bool,
    pub certainty: Certainty,
}

/// How sure it is that the program, and not only its compiler, wants the bytes of a [`Touch`].
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only x86-64 instructions are decoded"))]
pub enum Certainty {
    /// It asked for them all.
    Asked,
    /// It uses the value of a load, but perhaps not every part of it.
    Loaded,
    /// It may drop the value.
    Doubtful,
}

impl Touch {
    pub fn exact(span: Span, writes: bool) -> Touch {
        Touch { span, writes, certainty: Certainty::Asked }
    }

    /// Whether the program surely wants some bytes of `region`, which the touch overlaps.
    pub fn is_certain_of(&self, region: &Region) -> bool {
        match self.certainty {
            Certainty::Asked => true,
            Certainty::Loaded => region.first_in(&self.span).as_ref() == Some(&self.span),
            Certainty::Doubtful => false,
        }
    }
}

/// A touch of guarded memory, and who made it.
struct Breach {
    span: Span,
    writes: bool,
    /// `None` for a write that only a comparison showed.
    by: Option<Origin>,
}

impl Breach {
    fn verb(&self) -> &'static str {
        if self.writes { "writes" } else { "reads" }
    }

    /// Completes a finding whose earlier sites are in place.
    fn conclude(&self, finding: Finding) -> Finding {
        let finding = finding.bytes(host_bytes(&self.span));
        let (role, label) = if self.writes { ("written", "written here") } else { ("read", "read here") };
        match self.by {
            Some(by) => finding.site(by.site(role, label)),
            None => finding
                .site(Site { role: role.into(), number: call::number(), ..Site::default() })
                .note(FOUND_BY_COMPARING),
        }
    }
}

impl Checker {
    /// The program touches host memory.
    pub fn touched(&mut self, touch: &Touch, by: impl FnOnce() -> Origin) {
        let forbids = |guard: &Guard| {
            (touch.writes || guard.watch.reads) && guard.watch.region.first_in(&touch.span).is_some()
        };
        let Some(index) = self.guards.iter().rposition(forbids) else { return };
        let by = by();
        if self.may_be_drivers(touch, &by) {
            return self.yield_to_driver(&touch.span);
        }
        let mut guard = self.guards.remove(index);
        guard.watch.unprotect();
        let is_certain = touch.is_certain_of(&guard.watch.region);
        if is_certain {
            self.doubts.retain(|(origin, _)| *origin != guard.origin);
            self.remove_guards(false, forbids);
            self.rearm();
        }
        let span = guard.watch.region.first_in(&touch.span).unwrap_or_default();
        // Where the program may write, what it reads may be its own data.
        let may_be_own = match guard.cause {
            Cause::Polled { .. } | Cause::Abandoned { .. } | Cause::Backing { .. } => !touch.writes,
            _ => false,
        };
        let is_new = is_certain || guard.doubts == 0;
        let finding = (is_new && !(may_be_own && guard.watch.has_changed()))
            .then(|| self.judge_breach(&guard, Breach { span, writes: touch.writes, by: Some(by) }))
            .flatten();
        if is_certain {
            return finding.into_iter().for_each(|finding| self.report(finding));
        }
        // What is a warning already is not worth one that rests on a guess as well.
        let errors = finding.filter(|finding| finding.severity == Severity::Error);
        self.doubts.extend(errors.map(|finding| (guard.origin, finding.resting_on(Some(UNUSED_LOAD)))));
        guard.doubts += 1;
        if guard.doubts < MOST_DOUBTS {
            self.guards.insert(index, guard);
        } else {
            self.rearm();
        }
    }

    /// Whether the driver may be doing a command's work here, on a thread that it shares with the program.
    fn may_be_drivers(&self, touch: &Touch, by: &Origin) -> bool {
        let runs = |loan: &Loan| {
            !loan.settled
                && (loan.purpose.writes() || !touch.writes)
                && loan.region.first_in(&touch.span).is_some()
        };
        // A kernel's code has no unwind tables, so its stack does not show the driver.
        let is_generated = stack::frames(by.stack).any(|frame| frame.module == 0) && !thread::has_called();
        (thread::works_for_driver(by) || is_generated) && self.loans.iter().any(runs)
    }

    /// Reports the doubtful reads of guards that have ended.
    pub(super) fn report_doubts(&mut self) {
        let is_over =
            |(origin, _): &mut (Origin, Finding)| self.guards.iter().all(|guard| guard.origin != *origin);
        for (_, finding) in self.doubts.extract_if(.., is_over).collect::<Vec<_>>() {
            self.report(finding);
        }
    }

    /// The contents of a guard have changed, and no means saw it happen.
    pub(super) fn changed_unseen(&mut self, guard: &Guard) {
        // A driver may write stale memory back whenever it likes.
        if !(matches!(guard.cause, Cause::Backing { .. }) && guard.watch.reads) {
            let breach = Breach { span: guard.watch.region.span(), writes: true, by: None };
            self.judge_breach(guard, breach).into_iter().for_each(|finding| self.report(finding));
        }
    }

    fn judge_breach(&mut self, guard: &Guard, breach: Breach) -> Option<Finding> {
        let finding = match &guard.cause {
            Cause::Lent { gates, purpose, .. } => Some(
                in_flight(guard.origin, *purpose, self.order.is_held(gates), &breach)
                    .resting_on(self.atomics_guess()),
            ),
            Cause::Polled { .. } | Cause::Abandoned { .. } if breach.writes => None,
            Cause::Polled { purpose, polled, .. } => Some(only_polled(guard.origin, *purpose, *polled)),
            Cause::ReadMapping { .. } => Some(
                Finding::new(
                    Rule::UseWhileMapped,
                    Severity::Warning,
                    "the host writes through a mapping for reading",
                )
                .site(guard.origin.site("mapped", "mapped with `CL_MAP_READ` alone"))
                .why("the driver need not carry the change back to the object")
                .fix("add `CL_MAP_WRITE` to the map's flags"),
            ),
            Cause::Returned { mapped, .. } => {
                Some(after_unmap(*mapped, guard.origin, &format!("the host {}", breach.verb())))
            }
            Cause::Backing { store } => self.unmapped_access(*store, &breach),
            Cause::Abandoned { created, written } => Some(
                stale_read(
                    "the host reads an object's results after its release, without a map",
                    *created,
                    Some(*written),
                )
                .site(guard.origin.site("released", "this promises no write-back")),
            ),
        };
        let mut finding = finding?;
        if let Cause::ReadMapping { store } | Cause::Returned { store, .. } | Cause::Backing { store } =
            guard.cause
        {
            finding.object = self.stores.get(&store).map(|store| store.describe());
        }
        Some(breach.conclude(finding))
    }

    fn unmapped_access(&mut self, id: StoreId, breach: &Breach) -> Option<Finding> {
        let store = self.stores.get_mut(&id)?;
        let object = store.describe();
        let backing = store.backing.as_mut()?;
        let is_svm = backing.sharing == Sharing::CoarseSvm;
        let what = if is_svm {
            "coarse-grained SVM".to_owned()
        } else {
            format!("the memory behind {}", one(store.noun))
        };
        let created = store.created.site("created", if is_svm { "allocated here" } else { WRAPPED });
        let users = self.loans.iter().filter(|loan| {
            loan.store.as_ref().is_some_and(|lender| lender.id == id)
                && loan.region.first_in(&breach.span).is_some()
                && (breach.writes || loan.purpose.writes())
                // After a comparison, the loans that have only just ended count too.
                && (breach.by.is_none() || self.order.progress(loan.stamp) == Progress::Pending)
        });
        if let Some(loan) = users.max_by_key(|loan| loan.purpose == Purpose::Storage(Effect::Write)) {
            let sure = breach.writes || is_svm || loan.purpose == Purpose::Storage(Effect::Write);
            let message = format!("the host {} {what} while a pending command uses it", breach.verb());
            let severity = if sure { Severity::Error } else { Severity::Warning };
            let mut finding = Finding::new(Rule::HostPtrUnmappedAccess, severity, message)
                .site(created)
                .site(loan.origin.site("lent", loan.purpose.label()))
                .why(NOT_WAITED)
                .fix(MAP_FIRST);
            finding.notes.extend((!sure).then(|| ASSUMED_WRITE.to_owned()));
            return Some(finding);
        }
        let message = format!("the host {} {what} without a map", breach.verb());
        if !is_svm && !breach.writes {
            return Some(stale_read(&message, store.created, backing.staled_by));
        }
        let finding = Finding::new(Rule::HostPtrUnmappedAccess, Severity::Warning, message)
            .site(created)
            .why("the device may work on its own copy, which only a map or an unmap brings in step with the host's")
            .fix(MAP_FIRST);
        if is_svm {
            return Some(finding);
        }
        // It is in order if the program goes on to write the object from this very memory, or never uses it again.
        backing.stale = Default::default();
        backing.dirty = Some(Box::new(breach.conclude(finding.object(object))));
        None
    }

    /// A command is lent memory that may be guarded for another reason.
    pub(super) fn lent_while_guarded(&mut self, command: &mut Started, region: Region, purpose: Purpose) {
        for guard in &mut self.guards {
            let Some(shared) = guard.watch.region.overlap(&region) else { continue };
            let finding = match guard.cause {
                Cause::Returned { mapped, .. } => after_unmap(mapped, guard.origin, "a command is lent"),
                Cause::Polled { stamp, purpose: earlier, polled }
                    if !purpose.writes() && !command.point.follows(stamp) && !guard.watch.has_changed() =>
                {
                    only_polled(guard.origin, earlier, polled)
                }
                Cause::Lent { stamp, purpose: Purpose::Mapping, ref gates }
                    if !command.point.follows(stamp)
                        && !self.order.is_held(gates)
                        && !self.order.is_held(command.point.gates()) =>
                {
                    in_flight(
                        guard.origin,
                        Purpose::Mapping,
                        false,
                        &Breach { span: shared.clone(), writes: purpose.writes(), by: None },
                    )
                }
                _ => continue,
            };
            let finding =
                finding.site(command.origin.site("used", purpose.label())).bytes(host_bytes(&shared));
            command.findings.push((finding, None));
        }
        self.yield_region(&region, purpose.writes());
    }

    /// A user event is about to be set. What was written before that is less grave than what is written after.
    pub(super) fn verify_before_opening(&mut self, gate: Gate) {
        for index in 0..self.guards.len() {
            let guard = &mut self.guards[index];
            if let Cause::Lent { gates, purpose, .. } = &guard.cause
                && gates.include(gate)
                && guard.watch.has_changed()
            {
                let breach = Breach { span: guard.watch.region.span(), writes: true, by: None };
                let finding = breach.conclude(in_flight(guard.origin, *purpose, true, &breach));
                guard.watch.remember_again();
                self.report(finding);
            }
        }
    }
}

fn in_flight(lent: Origin, purpose: Purpose, held: bool, breach: &Breach) -> Finding {
    let rule = if breach.writes { Rule::HostWriteInFlight } else { Rule::HostReadInFlight };
    let what = match purpose {
        Purpose::Source => "the source of a pending transfer",
        Purpose::Mapping => "a mapping that is not ready",
        _ => "the destination of a pending transfer",
    };
    let severity = if held && purpose == Purpose::Source { Severity::Warning } else { Severity::Error };
    let finding = Finding::new(rule, severity, format!("the host {} {what}", breach.verb()))
        .site(lent.site("lent", purpose.label()))
        .fix("wait for the command first, with `clWaitForEvents` or `clFinish`, or make the call blocking");
    finding.why(if held {
        "the command waits for a user event, but the memory is the driver's from the moment of the call"
    } else {
        NOT_WAITED
    })
}

fn only_polled(lent: Origin, purpose: Purpose, polled: Origin) -> Finding {
    Finding::new(Rule::PollAsSync, Severity::Warning, "a result is used after its event was only polled")
        .site(lent.site("lent", purpose.label()))
        .site(polled.site("polled", "this only asks for the status"))
        .why("`clGetEventInfo` is no synchronisation point, so the result need not be visible yet")
        .fix("call `clWaitForEvents` once the poll succeeds; it returns at once")
}

fn after_unmap(mapped: Origin, unmapped: Origin, deed: &str) -> Finding {
    Finding::new(Rule::UseAfterUnmap, Severity::Error, format!("{deed} mapped memory after its unmap"))
        .site(mapped.site("mapped", "mapped here"))
        .site(unmapped.site("unmapped", "the pointer is the driver's again from this call on"))
        .fix("unmap after the last use, or copy the data out first")
}

fn stale_read(message: &str, created: Origin, written: Option<(Origin, Effect)>) -> Finding {
    let mut finding = Finding::new(Rule::HostPtrUnmappedAccess, Severity::Warning, message)
        .site(created.site("created", WRAPPED))
        .why("the device may work on its own copy, and `clFinish` does not bring that back")
        .fix(MAP_FIRST);
    if let Some((origin, effect)) = written {
        finding = finding.site(origin.site("changed", "this changes the object on the device"));
        finding.notes.extend((effect == Effect::MayWrite).then(|| ASSUMED_WRITE.to_owned()));
    }
    finding
}
