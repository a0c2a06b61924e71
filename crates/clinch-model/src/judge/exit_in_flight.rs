//! The rule `exit-in-flight`, and all else that is judged when the process exits.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::Judge;
use crate::limits::MOST_PENDING;
use crate::order::{Order, Progress, QueueId, Stamp};
use crate::{Finding, Origin, Record, Rule, Severity};

/// The latest commands of each queue, which the host may not have waited for.
#[derive(Default)]
pub struct PendingCommands {
    queues: FxHashMap<QueueId, VecDeque<(Stamp, Origin)>>,
    /// For each queue, its latest command whose host memory is gone, and where it went.
    lost: FxHashMap<QueueId, (Stamp, Origin, Origin)>,
    /// What was pending when `exit` began. A destructor may still wait for it, or the driver may crash first.
    said: Option<Vec<u64>>,
}

impl PendingCommands {
    #[inline]
    pub fn add(&mut self, order: &Order, stamp: Stamp, origin: Origin) {
        let commands = match self.queues.get_mut(&stamp.queue()) {
            Some(commands) => commands,
            None => self.add_queue(order, stamp.queue()),
        };
        if order.is_in_order(stamp.queue()) {
            commands.clear();
        } else if commands.len() == MOST_PENDING {
            commands.retain(|command| order.progress(command.0) == Progress::Pending);
            commands.truncate(MOST_PENDING / 2);
        }
        commands.push_back((stamp, origin));
    }

    pub(super) fn add_queue(&mut self, order: &Order, queue: QueueId) -> &mut VecDeque<(Stamp, Origin)> {
        if self.queues.len() == self.queues.capacity() {
            self.queues
                .retain(|_, commands| commands.iter().any(|it| order.progress(it.0) == Progress::Pending));
        }
        self.queues.entry(queue).or_default()
    }

    pub fn lost_memory(&mut self, stamp: Stamp, lent: Origin, gone: Origin) {
        self.lost.insert(stamp.queue(), (stamp, lent, gone));
    }

    pub(super) fn findings(&self, order: &Order) -> Vec<Finding> {
        let is_pending = |stamp| order.progress(stamp) == Progress::Pending;
        let finding = |(queue, commands): (&QueueId, &VecDeque<(Stamp, Origin)>)| {
            let &(_, last) = commands.iter().rfind(|command| is_pending(command.0))?;
            let lost = self.lost.get(queue).filter(|lost| is_pending(lost.0));
            let severity = if lost.is_some() { Severity::Error } else { Severity::Warning };
            let mut finding =
                Finding::new(Rule::ExitInFlight, severity, "the program exits with commands pending")
                    .why("nothing drains a queue at exit, and releasing one does not wait")
                    .fix("call `clFinish` on the queue before it is released");
            if let Some(&(_, lent, gone)) = lost {
                finding
                    .sites
                    .extend((lent != last).then(|| lent.site("lent", "this command uses host memory")));
                finding = finding.site(gone.site("freed", "host memory that is in use is gone from here on"));
            }
            finding = finding.site(last.site("pending", "nothing waits for this command"));
            finding.sites.sort_by_key(|site| site.number);
            Some(finding)
        };
        let mut findings: Vec<_> = self.queues.iter().filter_map(finding).collect();
        findings.sort_by_key(|finding| finding.sites[0].number);
        findings
    }
}

impl Judge {
    /// The process begins to exit. No destructor has run yet.
    pub fn exit_begins(&mut self) {
        if self.pending.said.is_none() {
            let host = self.host;
            self.check_frames(|| Origin { call: "exit", ..host.call() });
            self.stop_guarding();
            self.report_deferred_flushes();
            self.report_unrecovered();
            self.report_unseen_results();
            self.pending.said = Some(
                self.pending.findings(&self.order).into_iter().map(|it| host.send_provisional(it)).collect(),
            );
            self.find_pointers();
        }
    }

    /// Every destructor has run.
    pub fn exit_ends(&mut self) {
        self.exit_begins();
        self.pending
            .said
            .take()
            .into_iter()
            .flatten()
            .for_each(|id| self.host.send(Record::Withdrawn { id }));
        self.pending.findings(&self.order).into_iter().for_each(|finding| self.report(finding));
        self.report_leaks();
    }
}
