//! The rule `device-race`: two commands that nothing orders use the same bytes.

use super::allocations::Allocation;
use super::commands::NewCommand;
use super::objects::one;
use super::{Judge, host_bytes};
use crate::history::{Access, AccessKind, Caveat, Conflict, Effect};

use crate::undecided::Side;
use crate::{Bytes, Finding, Rule};

pub const ASSUMED_WRITE: &str = "this rests on a guess: which bytes a kernel writes is not known, and a pointer \
    without `const` counts as written; declare the parameter `const` if it is only read";

pub(super) fn verb(effect: Effect, kind: AccessKind) -> &'static str {
    match (kind, effect) {
        (AccessKind::Map, _) => "maps",
        (AccessKind::Unmap, _) => "hands back",
        (_, Effect::Read) => "reads",
        (_, Effect::MayWrite) => "may write",
        (_, Effect::Write) => "writes",
    }
}

/// What reports call a command: its kernel, or else its kind.
pub(super) fn command_name(call: &str, kernel: Option<&str>) -> String {
    const KINDS: [(&str, &str); 11] = [
        ("Unmap", "unmap"),
        ("Map", "map"),
        ("Read", "download"),
        ("Write", "upload"),
        ("Fill", "fill"),
        ("Memset", "fill"),
        ("Copy", "copy"),
        ("Memcpy", "copy"),
        ("Migrate", "migration"),
        ("CommandBuffer", "replay"),
        ("Kernel", "kernel"),
    ];
    let kind = || KINDS.iter().find(|(part, _)| call.contains(part)).map_or("command", |(_, kind)| kind);
    kernel.map_or_else(|| format!("the {}", kind()), |name| format!("`{name}`"))
}

/// Adds the finding for a conflict in `allocation`, or in host memory, to those of the later command.
pub fn add_race(
    command: &mut NewCommand,
    conflict: &Conflict,
    effect: Effect,
    kind: AccessKind,
    allocation: Option<&Allocation>,
) {
    let earlier = &conflict.earlier;
    let thing =
        allocation.map_or("the same host memory".to_owned(), |allocation| format!("one {}", allocation.noun));
    let it = allocation.map_or("the memory".to_owned(), |allocation| format!("the {}", allocation.noun));
    let first = command_name(earlier.origin.call, earlier.kernel);
    let second = command_name(command.origin.call, command.kernel.filter(|_| kind == AccessKind::Kernel));
    let must_wait = format!("{second} (2) must wait for {first} (1)");
    let message = match (conflict.rule, conflict.caveat) {
        (Rule::PollAsSync, _) => format!("a command uses {thing} after an earlier one that was only polled"),
        (Rule::UseWhileMapped, _) => {
            format!(
                "a command may start while {} is still mapped",
                one(allocation.map_or("SVM allocation", |it| it.noun))
            )
        }
        (_, Some(Caveat::Disjoint)) => format!("two unordered commands use different parts of {thing}"),
        _ => format!("two unordered commands use {thing}"),
    };
    let (why, fix) = if conflict.rule == Rule::PollAsSync {
        (
            "`clGetEventInfo` is no synchronisation point: it makes no result visible to other commands",
            "call `clWaitForEvents` after the poll, or put the event in the second command's wait list"
                .to_owned(),
        )
    } else if command.origin.call.starts_with("clCommand") {
        (
            "the command buffer's queue is out of order, and no sync point or barrier puts the first before the second",
            format!("{must_wait}: put the sync point of (1) in the wait list of (2)"),
        )
    } else if earlier.stamp.queue() == command.stamp.queue() {
        (
            "the queue is out of order, and no event, barrier or wait of the host puts the first before the second",
            format!("{must_wait}: put the event of (1) in the wait list of (2), or a barrier between them"),
        )
    } else {
        (
            "they are on different queues, and no event or wait of the host puts the first before the second",
            format!("{must_wait}: put the event of (1) in the wait list of (2), and flush the first queue"),
        )
    };
    let mut finding = Finding::new(conflict.rule, conflict.severity(), message)
        .site(earlier.origin.site("first", format!("{first} {} {it}", verb(earlier.effect, earlier.kind))))
        .site(command.origin.site("second", format!("{second} {} it, and may run first", verb(effect, kind))))
        .why(why)
        .fix(fix);
    finding.object = allocation.map(Allocation::describe);
    finding.bytes =
        conflict.shared.as_ref().filter(|_| conflict.caveat != Some(Caveat::Disjoint)).map(|shared| {
            match allocation {
                Some(_) => Bytes::Object { offset: shared.start as u64, length: shared.len() as u64 },
                None => host_bytes(shared),
            }
        });
    if conflict.caveat == Some(Caveat::AssumedWrite) {
        finding = finding.note(ASSUMED_WRITE);
    } else if conflict.shared.is_none() || conflict.caveat == Some(Caveat::Disjoint) {
        finding = finding.note(
            "their bytes differ, but a driver may move an object as a whole; \
             only disjoint sub-buffers can be written side by side",
        );
    }
    let side = Side { stamp: earlier.stamp, blockers: earlier.blockers.clone(), still_mapped: false };
    let pair = (conflict.rule != Rule::PollAsSync).then(|| [side, command.side()]);
    command.findings.push((finding, pair));
}

impl Judge {
    pub(super) fn race_in_host_memory(&mut self, command: &mut NewCommand, access: Access) {
        let Access { region, effect, kind, .. } = access;
        let is_vacant = self.is_vacant(&region.span());
        self.occupied.add(region.span());
        if is_vacant {
            self.host_history.forget_finished(&self.order, command.stamp.queue());
            return self.host_history.add(&command.point, access);
        }
        for mut conflict in self.host_history.record(&self.order, &command.point, access) {
            // Since a poll the program may have put other data there. Only a guard can tell.
            if conflict.caveat != Some(Caveat::Polled) || conflict.earlier.kind == AccessKind::Kernel {
                let usm = self.allocation_at(region.span().start).filter(|(memory, _)| memory.usm.is_some());
                let allocation = usm.and_then(|(memory, _)| self.allocations.get(&memory.allocation));
                let start = usm.map_or(0, |(_, start)| start);
                conflict.shared =
                    conflict.shared.map(|shared| shared.start.saturating_sub(start)..shared.end - start);
                add_race(command, &conflict, effect, kind, allocation);
            }
        }
    }
}
