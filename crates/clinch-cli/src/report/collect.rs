//! Gathers records into groups of findings, and notices.

use std::collections::{BTreeMap, HashMap};

use clinch_model::record::{self, Envelope, Process};
use clinch_model::{self as model, NoticeKind, Record, Rule, Severity};

use super::{Crash, Finding, Group, Notice, Object, Report, Site, counted, drop_outranked, kept};
use crate::job;
use crate::launch::Ending;
use crate::suppress::Suppressions;
use crate::symbols::{PerfMaps, Symbolizer};

/// What the processes of one run have said so far.
#[derive(Default)]
pub struct Collector {
    /// In the order in which each first happened.
    pub findings: Vec<Finding>,
    pub notices: Vec<Notice>,
    pub symbols: Symbolizer,
    pedantic: bool,
    suppressions: Suppressions,
    suppressed: u64,
    groups: HashMap<Group, usize>,
    /// The leaks of objects that could still be reached at exit, one for each place.
    kept: Vec<Finding>,
    kept_groups: HashMap<Group, usize>,
    /// The last that each process reported.
    crashes: BTreeMap<Process, record::Crash>,
    provisional: BTreeMap<(Process, u64), model::Finding>,
    /// Each process that used OpenCL, with its number of calls once it has exited.
    processes: HashMap<Process, Option<u64>>,
}

impl Collector {
    /// A collector that drops suppressed findings, and pedantic ones unless they are wanted.
    pub fn new(pedantic: bool, suppressions: Suppressions) -> Collector {
        Collector { pedantic, suppressions, ..Collector::default() }
    }

    pub fn absorb(&mut self, envelope: Envelope) {
        self.symbols.absorb(&envelope);
        let process = envelope.process;
        match envelope.record {
            Record::Started { .. } => drop(self.processes.insert(process, None)),
            Record::Exited { calls } => drop(self.processes.insert(process, Some(calls))),
            Record::Finding(finding) => self.add(process, &finding),
            Record::Kept(finding) => {
                if let Some(finding) = self.admit(process, &finding) {
                    count_in(&mut self.kept, &mut self.kept_groups, finding);
                }
            }
            Record::Crash(crash) => match self.crashes.get_mut(&process) {
                // Walking the stack crashed too, so the earlier record says more.
                Some(earlier) if crash.site.stack == model::StackId::NONE => {
                    earlier.is_fatal |= crash.is_fatal
                }
                _ => drop(self.crashes.insert(process, *crash)),
            },
            Record::Provisional { id, finding } => drop(self.provisional.insert((process, id), *finding)),
            Record::Withdrawn { id } => drop(self.provisional.remove(&(process, id))),
            Record::Notice(notice) => {
                let site = notice.site.map(|site| self.symbols.site(process, &site));
                self.remark(notice.kind, notice.message, site);
            }
            _ => {}
        }
    }

    /// A finding with its source lines, unless it is one that the user does not want to see.
    pub fn resolve(&mut self, process: Process, raw: &model::Finding) -> Option<Finding> {
        self.resolve_any(process, raw).filter(|finding| !self.suppressions.apply(finding))
    }

    fn resolve_any(&mut self, process: Process, raw: &model::Finding) -> Option<Finding> {
        let model::Finding { rule, severity, count, message, pedantic, bytes, why, notes, fix, .. } =
            raw.clone();
        if pedantic && !self.pedantic {
            return None;
        }
        let sites = raw.sites.iter().map(|site| self.symbols.site(process, site)).collect();
        let object = raw.object.clone().map(|object| Object {
            kind: object.kind.into(),
            name: object.name,
            size: object.size,
            created: object.created.map(|site| self.symbols.site(process, &site)),
        });
        let mut finding = Finding {
            rule,
            severity,
            count,
            message,
            pedantic,
            sites,
            bytes,
            object,
            why,
            notes,
            fix,
            process,
            known: None,
            ranks: Vec::new(),
            reports: Vec::new(),
        };
        finding.allow_for_wrappers();
        Some(finding)
    }

    /// Like [`Collector::resolve`], and counts what is suppressed.
    fn admit(&mut self, process: Process, raw: &model::Finding) -> Option<Finding> {
        let finding = self.resolve_any(process, raw)?;
        if self.suppressions.apply(&finding) {
            self.suppressed += finding.count;
            return None;
        }
        Some(finding)
    }

    fn add(&mut self, process: Process, raw: &model::Finding) {
        if let Some(finding) = self.admit(process, raw) {
            count_in(&mut self.findings, &mut self.groups, finding);
        }
    }

    fn remark(&mut self, kind: NoticeKind, message: String, site: Option<Site>) {
        if self.notices.iter().all(|notice| notice.message != message) {
            self.notices.push(Notice { kind, message, site });
        }
    }

    /// The report of a run that is over. Provisional findings that still stand now count.
    pub fn finish(mut self, command: Vec<String>, ending: Option<Ending>) -> Report {
        // A handler of the program may have recovered from the signal.
        let has_exited = |process| self.processes.get(process).is_some_and(Option::is_some);
        let crashes: Vec<_> = (self.crashes.iter())
            .filter(|(process, crash)| {
                crash.is_fatal || !(has_exited(process) || ending == Some(Ending::Exited(0)))
            })
            .map(|(&process, crash)| Crash::new(&mut self.symbols, process, crash))
            .collect();
        for ((process, _), mut finding) in std::mem::take(&mut self.provisional) {
            if finding.rule == Rule::ExitInFlight && crashes.iter().any(|crash| crash.process == process) {
                finding.severity = Severity::Error;
                finding.notes.push("the process then crashed while it was exiting".into());
            }
            self.add(process, &finding);
        }
        drop_outranked(&mut self.findings);
        self.findings.extend(kept::merge(std::mem::take(&mut self.kept)));
        let cut_short = self.processes.values().filter(|calls| calls.is_none()).count() as u64;
        if cut_short > 0 {
            let message = format!("leaks in {} that did not end by `exit`", counted(cut_short, "process"));
            self.remark(NoticeKind::Unchecked, message, None);
        }
        self.notices.extend(self.suppressions.unused());
        // A runtime may write its map only when it exits.
        let mut maps = PerfMaps::default();
        for finding in &mut self.findings {
            let sites = finding
                .sites
                .iter_mut()
                .chain(finding.object.iter_mut().flat_map(|object| &mut object.created));
            sites.flat_map(|site| &mut site.stack).for_each(|frame| maps.name(finding.process.pid, frame));
        }
        Report {
            command,
            ending,
            failure: None,
            findings: self.findings,
            notices: self.notices,
            crashes,
            suppressed: self.suppressed,
            processes: self.processes.len(),
            calls: self.processes.into_values().sum(),
            host: job::host(),
            rank: job::rank(),
            job_size: job::size(),
        }
    }
}

/// Adds a finding, or only its count if `findings` has one like it. `groups` has the place of each.
fn count_in(findings: &mut Vec<Finding>, groups: &mut HashMap<Group, usize>, finding: Finding) {
    let index = *groups.entry(finding.group()).or_insert(findings.len());
    match findings.get_mut(index) {
        Some(known) => known.count += finding.count,
        None => findings.push(finding),
    }
}
