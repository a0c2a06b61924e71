//! The page's list: findings, or habits that cost time, each with its places on the timeline.

use std::collections::HashMap;

use clinch_model::{Rule, Severity};
use serde::Serialize;

use super::stacks::Stacks;
use crate::report::{Finding, Site};
use crate::trace::timeline::{Time, Timeline};
use crate::trace::waste::Waste;

const MOST_PLACES: usize = 20;

#[derive(Serialize)]
pub struct Entry {
    level: &'static str,
    name: &'static str,
    message: String,
    count: u64,
    marks: Vec<Mark>,
    /// The place in `marks` of the one to name in the list.
    primary: usize,
    /// What should have come between the first of `marks` and the primary one.
    missing: Option<&'static str>,
    notes: Vec<String>,
    fix: Option<String>,
}

#[derive(Serialize)]
struct Mark {
    label: String,
    function: String,
    stack: usize,
    /// `None` if the timeline does not reach it.
    spot: Option<Spot>,
    /// For a habit: the calls to step through, each with its cost and whether it is warm-up. `spot` is the first.
    examples: Vec<(usize, Time, bool)>,
}

/// Where a site is on the timeline.
#[derive(Clone, Copy, Serialize)]
struct Spot {
    /// The site itself, or else the latest call before it.
    call: usize,
    /// For a site that is no OpenCL call, such as `free` or a store: the track of its thread, and about when.
    between: Option<(usize, Time)>,
}

impl Entry {
    /// The calls that the page must keep for it.
    pub fn calls(&self) -> impl Iterator<Item = usize> {
        self.marks.iter().flat_map(|mark| {
            mark.spot.map(|spot| spot.call).into_iter().chain(mark.examples.iter().map(|it| it.0))
        })
    }
}

impl Mark {
    fn new(site: &Site, spot: Option<Spot>, stacks: &mut Stacks) -> Mark {
        Mark {
            label: site.description(),
            function: site.call.clone(),
            stack: stacks.add(site),
            spot,
            examples: Vec::new(),
        }
    }
}

pub fn of_waste(waste: &Waste, stacks: &mut Stacks) -> Entry {
    let places = waste.places.iter().take(MOST_PLACES);
    Entry {
        level: "slow",
        name: waste.name,
        message: waste.message.clone(),
        count: 1,
        marks: places
            .map(|place| Mark {
                examples: place.examples.iter().map(|it| (it.call, it.time, it.is_warm_up)).collect(),
                ..Mark::new(&place.site, Some(Spot { call: place.examples[0].call, between: None }), stacks)
            })
            .collect(),
        primary: 0,
        missing: None,
        notes: waste.note.iter().cloned().collect(),
        fix: Some(waste.fix.into()),
    }
}

/// Errors come first.
pub fn of_findings(timeline: &Timeline, findings: &[Finding], stacks: &mut Stacks) -> Vec<Entry> {
    let mut findings: Vec<_> = findings.iter().collect();
    findings.sort_by_key(|finding| finding.severity != Severity::Error);
    // Threads number their calls a moment before they log them, so the log is not quite in order.
    let by_number = timeline.processes.iter().map(|process| {
        let mut calls: Vec<_> = process.calls.clone().collect();
        calls.sort_by_key(|&call| timeline.calls[call].number);
        (process.id, calls)
    });
    let by_number: HashMap<_, _> = by_number.collect();
    let entry = |finding: &Finding| {
        let calls = by_number.get(&finding.process).map_or(&[][..], Vec::as_slice);
        let marks = finding.sites.iter().map(|site| Mark::new(site, locate(timeline, calls, site), stacks));
        let known = (finding.known == Some(true)).then(|| "the baseline has this too".to_owned());
        let subject = finding.subject().map(|subject| format!("this concerns {subject}"));
        Entry {
            level: finding.severity.name(),
            name: finding.rule.name(),
            message: finding.message.clone(),
            count: finding.count,
            marks: marks.collect(),
            primary: finding.primary().unwrap_or(0),
            missing: missing(finding.rule),
            notes: subject
                .iter()
                .chain(&finding.why)
                .chain(&finding.notes)
                .cloned()
                .chain(finding.spread())
                .chain(known)
                .collect(),
            fix: finding.fix.clone(),
        }
    };
    findings.into_iter().map(entry).collect()
}

/// Finds a site among the `calls` of its process, which are in the order of their numbers.
fn locate(timeline: &Timeline, calls: &[usize], site: &Site) -> Option<Spot> {
    let (before, after) =
        calls.split_at(calls.partition_point(|&call| timeline.calls[call].number <= site.call_number));
    let is_ours = |index: &&usize| timeline.tracks[timeline.calls[**index].track].number == site.thread;
    let latest = *before.last()?;
    let own = before.iter().rev().find(is_ours).copied();
    // The calls of a loop that polls are one on the timeline, under the number of the first.
    let is_site = |&index: &usize| {
        let call = &timeline.calls[index];
        call.function == site.call && (call.number == site.call_number || call.count > 1)
    };
    if let Some(call) = [latest].into_iter().chain(own).find(is_site) {
        return Some(Spot { call, between: None });
    }
    let last = &timeline.calls[latest];
    if after.is_empty() && site.call_number >= last.number + u64::from(last.count) {
        return None;
    }
    let own = own.map(|call| &timeline.calls[call]);
    let earliest = own.map_or(last.start, |call| last.start.max(call.start + call.duration()));
    let next = after.first().map(|&call| timeline.calls[call].start).filter(|&next| next > earliest);
    let time = next.map_or(earliest + 1, |next| earliest.midpoint(next));
    Some(Spot { call: latest, between: Some((own.unwrap_or(last).track, time)) })
}

fn missing(rule: Rule) -> Option<&'static str> {
    match rule {
        Rule::DeviceRace => Some("missing dependency"),
        Rule::HostFreedInFlight
        | Rule::HostWriteInFlight
        | Rule::HostReadInFlight
        | Rule::PollAsSync
        | Rule::ExitInFlight => Some("missing wait"),
        Rule::HostPtrFreed => Some("missing release and wait"),
        Rule::HostPtrUnmappedAccess => Some("missing map"),
        Rule::MissingFlush => Some("missing flush"),
        Rule::UseWhileMapped => Some("missing unmap"),
        Rule::KernelArgRace => Some("missing lock"),
        _ => None,
    }
}
