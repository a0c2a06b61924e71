//! Who touched which bytes, and which pairs of them nothing orders.

use std::collections::VecDeque;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::limits::MOST_ACCESSES;
use crate::order::{Order, Point, Progress, QueueId, Stamp, UserEvents};
use crate::region::{Region, Span, Spans, intersect};
use crate::{Origin, Rule, Severity};

/// What a command does to some bytes. The greater includes the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// It only reads them.
    Read,
    /// A kernel has a pointer through which it could write them.
    MayWrite,
    /// It writes them or, for a kernel, some of them.
    Write,
}

/// The kind of command behind an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    /// A read, write, copy, fill or migration: its bytes are known.
    Transfer,
    /// A kernel, which counts as using the whole object.
    Kernel,
    /// A map.
    Map,
    /// An unmap.
    Unmap,
}

/// What the bytes are reached through.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum View {
    /// A memory object: the specification shares these whole. `extent` is its place in the outermost buffer.
    Object {
        /// Tells a buffer from its sub-buffers and images.
        id: u64,
        /// All of its bytes.
        extent: Span,
    },
    /// A pointer.
    Pointer,
    /// A kernel's pointer into unified shared memory. Programs divide such an allocation as they like, so of its bytes
    /// only the one that is pointed to is likely to be used.
    Argument {
        /// The address of that byte, unless the launch has an offset or the kernel only finds the pointer in memory.
        first: Option<usize>,
    },
    /// The host memory behind the object with this number, whose own history covers races inside it.
    Storage(u64),
}

/// One command's use of some bytes.
#[derive(Clone, Debug)]
pub struct Access {
    /// The command.
    pub stamp: Stamp,
    /// The user events that blocked it.
    pub blockers: UserEvents,
    /// The call that enqueued it.
    pub origin: Origin,
    /// The name of its kernel, if it is a launch.
    pub kernel: Option<&'static str>,
    /// Tells devices apart.
    pub device: usize,
    /// The bytes.
    pub region: Region,
    /// What they are reached through.
    pub view: View,
    /// What it does to them.
    pub effect: Effect,
    /// The kind of command.
    pub kind: AccessKind,
    /// For a kernel that was seen to write in a trial: which bytes, counted from the first of `region`.
    pub written: Option<Arc<Spans>>,
}

/// Why a conflict is less than an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caveat {
    /// The earlier command was seen complete, but only by a poll.
    Polled,
    /// No write is certain to hit the bytes that the other command uses.
    AssumedWrite,
    /// The commands use different bytes of one object.
    Disjoint,
}

/// An earlier access that clashes with a new one, and that nothing orders before it.
#[derive(Clone, Debug)]
pub struct Conflict {
    /// The earlier access.
    pub earlier: Access,
    /// The first bytes that both use.
    pub shared: Option<Span>,
    /// The rule that the pair breaks.
    pub rule: Rule,
    /// Why it is only a warning.
    pub caveat: Option<Caveat>,
}

impl Conflict {
    /// How sure it is.
    pub fn severity(&self) -> Severity {
        if self.caveat.is_some() { Severity::Warning } else { Severity::Error }
    }
}

/// The unfinished accesses to one outermost buffer or image, or to host memory.
#[derive(Debug, Default)]
pub struct History {
    queues: SmallVec<[(QueueId, VecDeque<Access>); 1]>,
    /// How many of them may write. A read need not be compared with reads.
    writes: usize,
}

impl History {
    /// Remembers `access`, which the command at `point` makes. Gives its gravest conflict with each queue.
    #[inline]
    pub fn record(&mut self, order: &Order, point: &Point, access: Access) -> Vec<Conflict> {
        let mut conflicts = Vec::new();
        self.forget_finished(order, access.stamp.queue());
        for (_, accesses) in self.queues.iter().filter(|_| self.writes > 0 || access.effect > Effect::Read) {
            let unordered = accesses
                .iter()
                .rev()
                .take_while(|earlier| !point.follows_all_up_to(earlier.stamp))
                .filter(|earlier| !point.follows(earlier.stamp));
            let found = unordered.filter_map(|earlier| conflict(order, earlier, &access));
            conflicts
                .extend(found.min_by_key(|conflict| (conflict.caveat.is_some(), conflict.shared.is_none())));
        }
        self.add(point, access);
        conflicts
    }

    /// Forgets the oldest accesses of each queue as far as they have finished. Queue `own` is about to add one.
    #[inline]
    pub fn forget_finished(&mut self, order: &Order, own: QueueId) {
        self.queues.retain(|(queue, accesses)| {
            while accesses.front().is_some_and(|first| order.progress(first.stamp) == Progress::Finished) {
                self.writes -= writes(accesses.pop_front().as_ref());
            }
            !accesses.is_empty() || *queue == own
        });
    }

    /// Remembers an access without looking for conflicts.
    #[inline]
    pub fn add(&mut self, point: &Point, access: Access) {
        let own = access.stamp.queue();
        let index = self.queues.iter().position(|(queue, _)| *queue == own).unwrap_or_else(|| {
            self.queues.push((own, VecDeque::new()));
            self.queues.len() - 1
        });
        let accesses = &mut self.queues[index].1;
        if accesses.back().is_some_and(|last| supersedes(&access, last) && point.follows(last.stamp)) {
            self.writes -= writes(accesses.pop_back().as_ref());
        } else if accesses.len() == MOST_ACCESSES {
            self.writes -= writes(accesses.pop_front().as_ref());
        }
        self.writes += writes(Some(&access));
        accesses.push_back(access);
    }

    /// Forgets the accesses that `gone` picks.
    pub fn forget(&mut self, gone: impl Fn(&Access) -> bool) {
        for (_, accesses) in &mut self.queues {
            accesses.retain(|access| !gone(access));
        }
        self.writes = self.accesses().map(|access| writes(Some(access))).sum();
    }

    /// Every access that is remembered. Some may have finished.
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.queues.iter().flat_map(|(_, accesses)| accesses)
    }
}

/// 1 for an access that may write, and otherwise 0.
fn writes(access: Option<&Access>) -> usize {
    usize::from(access.is_some_and(|access| access.effect > Effect::Read))
}

/// Whether everything that would clash with `old` also clashes with `new`.
fn supersedes(new: &Access, old: &Access) -> bool {
    new.region == old.region
        && new.view == old.view
        && new.kind == old.kind
        && new.effect >= old.effect
        && new.written == old.written
}

/// The verdict on two accesses that no event or queue orders.
fn conflict(order: &Order, earlier: &Access, later: &Access) -> Option<Conflict> {
    let both = |kind: &[AccessKind]| kind.contains(&earlier.kind) && kind.contains(&later.kind);
    let unmapping = earlier.kind == AccessKind::Unmap && later.kind != AccessKind::Map;
    if earlier.effect.max(later.effect) == Effect::Read {
        return None;
    }
    let seen = seen_clash(earlier, later).or_else(|| seen_clash(later, earlier));
    let same_object = match (&earlier.view, &later.view) {
        (View::Object { id: a, extent: first }, View::Object { id: b, extent: second }) => {
            intersect(first, second)?;
            Some(a == b)
        }
        (View::Storage(a), View::Storage(b)) if a == b => return None,
        _ if seen.is_some() => None,
        // Kernels on one device may share an SVM allocation.
        (View::Pointer, View::Pointer) if both(&[AccessKind::Kernel]) && earlier.device == later.device => {
            return None;
        }
        (View::Argument { .. }, _) if !likely_meets(earlier, later) => return None,
        (_, View::Argument { .. }) if !likely_meets(later, earlier) => return None,
        _ => None,
    };
    let shared = seen.clone().or_else(|| earlier.region.overlap(&later.region));
    if shared.is_none() && (same_object.is_none() || both(&[AccessKind::Map, AccessKind::Unmap])) {
        return None;
    }
    let caveat = match order.progress(earlier.stamp) {
        Progress::Finished => return None,
        // A poll does end the loan of a pointer, so only reading a result is questionable.
        Progress::Polled
            if same_object.is_none() && (earlier.effect == Effect::Read || later.effect == Effect::Write) =>
        {
            return None;
        }
        Progress::Polled => Some(Caveat::Polled),
        Progress::Pending if seen.is_some() => None,
        Progress::Pending if same_object.is_some() && (misses(earlier, later) || misses(later, earlier)) => {
            Some(Caveat::Disjoint)
        }
        Progress::Pending if !certainly_writes(earlier, later) && !certainly_writes(later, earlier) => {
            Some(Caveat::AssumedWrite)
        }
        Progress::Pending => {
            let excused = same_object == Some(true) && earlier.device == later.device && !unmapping;
            (shared.is_none() && excused).then_some(Caveat::Disjoint)
        }
    };
    let rule = match caveat {
        Some(Caveat::Polled) => Rule::PollAsSync,
        _ if unmapping => Rule::UseWhileMapped,
        _ => Rule::DeviceRace,
    };
    Some(Conflict { earlier: earlier.clone(), shared, rule, caveat })
}

/// Bytes that a trial saw a kernel write, and that the other command uses.
fn seen_clash(writer: &Access, other: &Access) -> Option<Span> {
    let (written, whole) = (writer.written.as_ref()?, writer.region.span());
    let mut spans = written.as_slice().iter().map(|span| whole.start + span.start..whole.start + span.end);
    let start = other.region.span().start;
    match (&other.written, other.kind, &other.view) {
        (Some(theirs), ..) => spans.find_map(|span| {
            let shared =
                theirs.within(&(span.start.saturating_sub(start)..span.end.saturating_sub(start))).next()?;
            Some(start + shared.start..start + shared.end)
        }),
        // Kernels may divide memory that they reach by pointers, so the other is not taken to use all of it.
        (None, AccessKind::Kernel, View::Argument { first }) => {
            spans.find(|span| first.is_some_and(|first| span.contains(&first)))
        }
        (None, AccessKind::Kernel, View::Pointer) => spans.find(|span| *span == other.region.span()),
        (None, ..) => spans.find_map(|span| other.region.first_in(&span)),
    }
}

/// For a pair with no [`seen_clash`]: whether the kernel's writes are known, and the other command cannot change what it reads.
fn misses(kernel: &Access, other: &Access) -> bool {
    kernel.written.is_some()
        && (other.written.is_some() || (other.effect == Effect::Read && other.kind != AccessKind::Unmap))
}

/// Whether a kernel that has a pointer into some allocation is likely to clash there with another command.
fn likely_meets(kernel: &Access, other: &Access) -> bool {
    let View::Argument { first } = kernel.view else { return true };
    if other.kind == AccessKind::Kernel {
        return first.is_some()
            && other.view == kernel.view
            && kernel.effect.max(other.effect) == Effect::Write;
    }
    other.region == kernel.region
        || first.is_some_and(|first| other.region.first_in(&(first..first + 1)).is_some())
}

/// Which bytes a kernel uses is unknown, so a write is certain to matter only if one side has the whole object.
fn certainly_writes(writer: &Access, other: &Access) -> bool {
    let same_bytes = other.region == writer.region;
    let hits = match (writer.kind, &writer.view, &other.view) {
        (AccessKind::Kernel, View::Argument { .. }, _) => other.kind != AccessKind::Kernel && same_bytes,
        (AccessKind::Kernel, ..) => {
            (other.kind != AccessKind::Kernel && same_bytes)
                || other.kind == AccessKind::Unmap
                || other.device != writer.device
        }
        (_, _, View::Argument { .. }) => same_bytes,
        _ => true,
    };
    writer.effect == Effect::Write && hits
}
