//! Gathers records into groups of findings, and notices.

use std::collections::{BTreeMap, HashMap};

use clinch_model::record::{Envelope, Process};
use clinch_model::{self as model, NoticeKind, Record};

use super::{Finding, Group, Notice, Object, Report, Site, counted};
use crate::suppress::Suppressions;
use crate::symbols::Symbolizer;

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
        Some(Finding {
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
        })
    }

    fn add(&mut self, process: Process, raw: &model::Finding) {
        let Some(finding) = self.resolve_any(process, raw) else { return };
        if self.suppressions.apply(&finding) {
            self.suppressed += finding.count;
            return;
        }
        let index = *self.groups.entry(finding.group()).or_insert(self.findings.len());
        match self.findings.get_mut(index) {
            Some(known) => known.count += finding.count,
            None => self.findings.push(finding),
        }
    }

    fn remark(&mut self, kind: NoticeKind, message: String, site: Option<Site>) {
        if self.notices.iter().all(|notice| notice.message != message) {
            self.notices.push(Notice { kind, message, site });
        }
    }

    /// The report of a run that is over. Provisional findings that still stand now count.
    pub fn finish(mut self, command: Vec<String>) -> Report {
        for ((process, _), finding) in std::mem::take(&mut self.provisional) {
            self.add(process, &finding);
        }
        let cut_short = self.processes.values().filter(|calls| calls.is_none()).count() as u64;
        if cut_short > 0 {
            let message = format!("leaks in {} that did not end by `exit`", counted(cut_short, "process"));
            self.remark(NoticeKind::Unchecked, message, None);
        }
        for place in self.suppressions.unused() {
            self.remark(NoticeKind::Note, format!("the suppression at {place} matched nothing"), None);
        }
        Report {
            command,
            ending: None,
            failure: None,
            findings: self.findings,
            notices: self.notices,
            suppressed: self.suppressed,
            processes: self.processes.len(),
            calls: self.processes.into_values().sum(),
        }
    }
}
