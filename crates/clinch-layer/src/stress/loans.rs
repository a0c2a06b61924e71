//! The host memory that the driver has a claim on, and what happens when the program frees it too soon.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use clinch_model::stress::Freedom;
use clinch_model::{Bytes, Finding, Notice, Rule, Severity, Site};

use super::{fault, lock, may};
use crate::channel;

/// Who has the claim.
pub enum Claim {
    /// A command that has not started. Freeing the memory breaks `Rule`.
    Command(Rule, Site),
    /// A write or an unmap that has not started, with the call that freed its memory, if one has. Neither
    /// changes that memory, and a device reports a fault only to those who wait, so programs get away with this.
    Harmless { rule: Rule, lent: Site, freed: Option<(Site, Option<Postponed>)> },
    /// A command that has started. The program may learn of its end before it is retired here.
    Started,
    /// A `CL_MEM_USE_HOST_PTR` object, with the call that freed the memory, if one has.
    Object { freed: Option<Site> },
    /// An SVM allocation.
    Svm,
    /// A command that may reach any memory through pointers that are not seen here.
    Anything,
}

/// Frees a block once the last command that needs it has dropped this.
pub type Postponed = Arc<dyn Send + Sync>;

/// Names a loan.
pub type Key = (usize, u64);

struct Claims {
    /// The end of each range, and its claim.
    claims: BTreeMap<Key, (usize, Claim)>,
    longest: usize,
    serial: u64,
}

static CLAIMS: Mutex<Claims> = Mutex::new(Claims { claims: BTreeMap::new(), longest: 0, serial: 0 });
static OPEN_LOANS: AtomicUsize = AtomicUsize::new(0);
static ANY_ORPHANED: AtomicBool = AtomicBool::new(false);

impl Claims {
    fn lends_anything(&self) -> bool {
        self.claims.values().next().is_some_and(|(_, claim)| matches!(claim, Claim::Anything))
    }

    fn overlapping(&self, range: &Range<usize>) -> impl Iterator<Item = &Claim> {
        let near = self.claims.range((range.start.saturating_sub(self.longest), 0)..(range.end, 0));
        near.filter(move |(_, (end, _))| *end > range.start).map(|(_, (_, claim))| claim)
    }
}

/// A claim, which lasts until this is dropped.
pub struct Loan(Key);

impl Loan {
    pub fn new(range: Range<usize>, claim: Claim) -> Loan {
        let mut all = lock(&CLAIMS);
        all.serial += 1;
        all.longest = all.longest.max(range.len());
        let key = (range.start, all.serial);
        all.claims.insert(key, (range.end, claim));
        OPEN_LOANS.fetch_add(1, Relaxed);
        Loan(key)
    }

    /// Kept at address 0, where no other claim is.
    pub fn of_anything() -> Loan {
        Loan::new(0..0, Claim::Anything)
    }

    pub fn key(&self) -> Key {
        self.0
    }

    /// Whether its command names some of the allocation with these addresses.
    pub fn is_in(&self, allocation: &Range<usize>) -> bool {
        allocation.contains(&self.0.0)
    }

    pub fn is_of_anything(&self) -> bool {
        self.0.0 == 0
    }

    /// Faults if its memory is gone. To be called when the program waits for its command.
    pub fn must_be_there(&self) {
        let all = lock(&CLAIMS);
        if let Some((end, Claim::Harmless { rule, lent, freed: Some((freed, _)) })) = all.claims.get(&self.0)
        {
            fault(freed_too_soon(*rule, lent.clone(), freed.clone(), self.0.0..*end));
        }
    }

    /// Whether the memory of this write or unmap was freed.
    pub fn is_orphaned(&self) -> bool {
        matches!(lock(&CLAIMS).claims.get(&self.0), Some((_, Claim::Harmless { freed: Some(_), .. })))
    }

    /// The call that freed an object's memory.
    pub fn freed_by(&self) -> Option<Site> {
        match lock(&CLAIMS).claims.get(&self.0) {
            Some((_, Claim::Object { freed })) => freed.clone(),
            _ => None,
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let claim = lock(&CLAIMS).claims.remove(&self.0);
        OPEN_LOANS.fetch_sub(1, Relaxed);
        drop(claim);
    }
}

/// Notes that the command of a loan starts.
pub fn start(loan: Key) {
    if let Some((_, claim @ (Claim::Command(..) | Claim::Harmless { freed: None, .. }))) =
        lock(&CLAIMS).claims.get_mut(&loan)
    {
        *claim = Claim::Started;
    }
}

pub fn any() -> bool {
    OPEN_LOANS.load(Relaxed) > 0
}

/// Whether no command and no object can touch `range`.
pub fn is_unclaimed(range: &Range<usize>) -> bool {
    let all = lock(&CLAIMS);
    !all.lends_anything() && all.overlapping(range).next().is_none()
}

/// Whether no command can touch `range`.
pub fn is_idle(range: &Range<usize>) -> bool {
    let all = lock(&CLAIMS);
    !all.lends_anything() && all.overlapping(range).all(|claim| matches!(claim, Claim::Object { .. }))
}

pub fn is_svm(range: &Range<usize>) -> bool {
    lock(&CLAIMS).overlapping(range).any(|claim| matches!(claim, Claim::Svm))
}

/// Whether the memory of a pending write or unmap has ever been freed.
pub fn any_orphaned() -> bool {
    ANY_ORPHANED.load(Relaxed)
}

/// The program gives `block` back. `site` says where, and is asked only if the driver has a claim on it.
pub fn freed(block: Range<usize>, postponed: Option<&Postponed>, site: impl Fn() -> Site) {
    let mut all = lock(&CLAIMS);
    let (mut broken, mut orphaned) = (None, false);
    for (&(start, _), (end, claim)) in all.claims.range_mut((block.start, 0)..(block.end, 0)) {
        match claim {
            Claim::Command(rule, lent) => broken = broken.or(Some((*rule, lent.clone(), start..*end))),
            Claim::Harmless { freed, .. } => {
                freed.get_or_insert_with(|| (site(), postponed.cloned()));
                orphaned = true;
            }
            Claim::Object { freed } => drop(freed.get_or_insert_with(&site)),
            Claim::Started | Claim::Svm | Claim::Anything => {}
        }
    }
    drop(all);
    if !may(Freedom::Faults) {
        return;
    }
    if let Some((rule, lent, range)) = broken {
        fault(freed_too_soon(rule, lent, site(), range));
    }
    if orphaned {
        ANY_ORPHANED.store(true, Relaxed);
        let message = "memory was freed before its write or unmap had run; that fails a run if the command is waited for";
        channel::notice(Notice::note(message).at(site()));
    }
}

fn freed_too_soon(rule: Rule, lent: Site, freed: Site, range: Range<usize>) -> Finding {
    let bytes = Bytes::Host { address: range.start as u64, length: range.len() as u64 };
    let finding =
        Finding::new(rule, Severity::Error, "memory was freed before the command that uses it had run");
    // A single byte stands for an allocation whose use is not known more closely.
    Finding { bytes: (range.len() > 1).then_some(bytes), ..finding }
        .site(lent.labelled("this command uses the memory"))
        .site(freed.labelled("freed here"))
        .fix("wait for the command, or for its queue, before freeing the memory")
}
