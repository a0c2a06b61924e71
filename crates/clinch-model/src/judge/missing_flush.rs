//! The rule `missing-flush`: the program waits for a command that the driver need never start.

use super::Judge;
use super::objects::Detail;
use crate::flushes::Link;
use crate::handles::Kind;
use crate::limits::{MOST_DEFERRED_FLUSHES, STALL};
use crate::order::{QueueId, Stamp};
use crate::{Finding, Origin, Record, Rule, Severity};

impl Judge {
    /// The current call flushes a queue.
    pub fn flush(&mut self, queue: usize) {
        self.queue(queue).into_iter().for_each(|queue| self.flushed(queue.id));
    }

    pub(super) fn flushed(&mut self, id: QueueId) {
        self.flushes.flush(id);
        self.stop_polling();
        for (_, waiter, finding) in
            self.waits.deferred_flushes.extract_if(.., |it| it.0 == id).collect::<Vec<_>>()
        {
            if waiter == self.host.call_without_stack().thread {
                self.report(finding);
            }
        }
    }

    pub(super) fn missing_flush(&mut self, unflushed: Stamp, finding: Finding) {
        if !self.host.has_threads() || self.host.is_only_thread() {
            self.report(finding);
        } else if self.waits.deferred_flushes.len() < MOST_DEFERRED_FLUSHES {
            self.waits.deferred_flushes.push((
                unflushed.queue(),
                self.host.call_without_stack().thread,
                finding,
            ));
        }
    }

    pub(super) fn count_idle_poll(&mut self, address: usize) -> u32 {
        let Some(Detail::Event(event)) = self.handles.get_mut(Kind::Event, address).map(|it| &mut it.detail)
        else {
            return u32::MAX;
        };
        event.idle_polls = event.idle_polls.saturating_add(1);
        event.idle_polls
    }

    pub(super) fn polls_without_progress(&mut self, finding: impl FnOnce(&Judge) -> Finding) {
        let (since, said) = self.waits.polling.take().unwrap_or_else(|| (self.host.age(), None));
        let said = said
            .or_else(|| (self.host.age() - since > STALL).then(|| self.host.send_provisional(finding(self))));
        self.waits.polling = Some((since, said));
    }

    pub(super) fn stop_polling(&mut self) {
        if let Some((_, Some(id))) = self.waits.polling.take() {
            self.host.send(Record::Withdrawn { id });
        }
    }

    /// Reports the missing flushes that no other thread made up for.
    pub(super) fn report_deferred_flushes(&mut self) {
        self.stop_polling();
        std::mem::take(&mut self.waits.deferred_flushes)
            .into_iter()
            .for_each(|(.., finding)| self.report(finding));
    }
}

pub(super) fn unflushed_dependency(link: Link, waits: Origin, severity: Severity) -> Finding {
    let mut finding = Finding::new(
        Rule::MissingFlush,
        severity,
        "the host waits, across queues, for a command that was never flushed",
    )
    .site(link.producer.1.site("unflushed", "nothing flushes this command's queue"))
    .site(link.consumer.1.site("waits", "this command, on another queue, waits for it"))
    .why("a wait flushes only its own queue, and a driver need never start an unflushed command")
    .fix("call `clFlush` on the first queue before the wait");
    finding.sites.extend((waits != link.consumer.1).then(|| waits.site("blocked", "so this may never end")));
    finding
}

pub(super) fn unflushed_poll(enqueued: Origin, polled: Origin, severity: Severity) -> Finding {
    Finding::new(Rule::MissingFlush, severity, "the host polls a command that was never flushed")
        .site(enqueued.site("unflushed", "nothing flushes this command's queue"))
        .site(polled.site("polled", "so this may never see it complete"))
        .why("`clGetEventInfo` does not flush, and a driver need never start an unflushed command")
        .fix("call `clFlush` on the queue before the loop")
}
