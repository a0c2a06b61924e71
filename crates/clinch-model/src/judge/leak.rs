//! The rule `leak`: objects that the program has lost, and those that it keeps to the end.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Judge;
use super::objects::{Detail, noun, one, releaser};
use crate::handles::{Handle, Kind};
use crate::limits::{LARGEST_TABLE, MOST_HARMLESS_LEAKS};
use crate::{Finding, Notice, Record, Rule, Severity};

/// How many pointers to each handle the program had when it began to exit.
pub type Pointers = FxHashMap<usize, u64>;

/// The references that are left to the objects of one kind from one stack.
struct Place<'a> {
    first: &'a Handle<Detail>,
    held: u64,
    /// Those for which the program is known to have no pointer.
    lost: u64,
    /// Those for which it has one.
    kept: u64,
    /// Whether they came about at different points of the program's work, and not all at once as a table does.
    recurs: bool,
}

impl Judge {
    /// Looks for the program's pointers now, before its destructors free the tables that hold them.
    pub(super) fn find_pointers(&mut self) {
        let mut pointers: Pointers = self.handles.held().map(|(address, _)| (address, 0)).collect();
        if pointers.is_empty() {
            return;
        }
        let objects = self.handles.held().filter(|(_, handle)| handle.kind != Kind::Pointer);
        // One of each kind from each stack is enough to tell which drivers there are.
        let samples: BTreeMap<_, _> =
            objects.map(|(address, it)| ((it.created.stack, it.kind), address)).collect();
        let others = self
            .callers
            .iter()
            .filter(|(thread, _)| **thread != self.host.call_without_stack().thread)
            .map(|(_, stack)| stack.clone());
        let stacks: Vec<_> = others.collect();
        if self.host.count_pointers(&mut pointers, &Vec::from_iter(samples.into_values()), &stacks) {
            self.pointers = pointers;
        }
    }

    /// One finding for each place whose objects the program still holds.
    pub(super) fn report_leaks(&mut self) {
        let mut places = BTreeMap::new();
        for (address, handle) in self.handles.held() {
            let new = Place { first: handle, held: 0, lost: 0, kept: 0, recurs: false };
            let place = places.entry((handle.created.stack, handle.kind)).or_insert(new);
            place.held += handle.held();
            place.recurs |= handle.held() > 1 || handle.commands_before != place.first.commands_before;
            if let Some(&pointers) = self.pointers.get(&address) {
                place.kept += handle.held().min(pointers);
                place.lost += handle.held().saturating_sub(pointers);
            }
            if handle.created.number < place.first.created.number {
                place.first = handle;
            }
        }
        let mut places = Vec::from_iter(places.into_values());
        places.sort_by_key(|place| place.first.created.number);
        // The objects of a loop are lost whether or not the program gives up later.
        if self.gave_up() && places.extract_if(.., |place| place.severity() == Severity::Warning).count() > 0
        {
            let what =
                "leaks of a few objects, because the program seems to have given up at a call that failed";
            self.host.send(Record::Notice(Notice::unchecked(what)));
        }
        places.iter().for_each(|place| self.host.send(place.record()));
    }
}

impl Place<'_> {
    fn severity(&self) -> Severity {
        let harmless = if self.recurs { MOST_HARMLESS_LEAKS } else { LARGEST_TABLE };
        if self.lost > harmless { Severity::Error } else { Severity::Warning }
    }

    pub(super) fn record(&self) -> Record {
        let finding = leak(self.first, self.held, self.severity());
        if self.kept == self.held {
            Record::Kept(Box::new(finding))
        } else if self.kept + self.lost < self.held {
            Record::Finding(Box::new(
                finding.note("it is not known whether the program could still reach them all"),
            ))
        } else {
            Record::Finding(Box::new(finding))
        }
    }
}

pub(super) fn leak(first: &Handle<Detail>, count: u64, severity: Severity) -> Finding {
    let noun = noun(first);
    let message = match count {
        1 => format!("{} is never released", one(noun)),
        _ if first.retained.is_empty() => format!("{count} {noun}s made in one place are never released"),
        _ => format!("{count} references to {noun}s made in one place are never released"),
    };
    let mut finding = Finding { count, ..Finding::new(Rule::Leak, severity, message) }
        .site(first.created.site("created", format!("this gives the program a reference to the {noun}")))
        .fix(format!("call `{}` once for each reference", releaser(first)));
    finding
        .sites
        .extend(first.retained.iter().map(|origin| origin.site("retained", "this gives it another")));
    if first.kind == Kind::Event && noun == "event" {
        finding = finding.note("a command needs no event: pass NULL if nothing waits for it");
    }
    finding
}
