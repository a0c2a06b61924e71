//! Which commands must precede which, and the choice of one order among the legal ones.
//!
//! A command is *planned* once its place in the order is fixed. Planning looks only at the program's calls and
//! the seed, never at what has really finished, which is why a seed repeats.
#![forbid(unsafe_code)]

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use fastrand::Rng;

/// Numbers commands from 1 as they are enqueued, so a command needs only lower numbers.
pub type Id = u64;

/// How a command binds the others of an out-of-order queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fence {
    /// It waits for all earlier commands.
    pub after_earlier: bool,
    /// All later commands wait for it.
    pub before_later: bool,
}

impl Fence {
    /// A barrier with no wait list, and every command of an in-order queue.
    pub const FULL: Fence = Fence { after_earlier: true, before_later: true };
}

/// A way to choose among the legal orders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Flushed commands in the order of their enqueues.
    Oldest,
    /// Only what the wait needs, newest first: a consumer overtakes its producer.
    Needed,
    /// First all that the wait does not need: a later writer overtakes a reader.
    OthersFirst { unflushed: bool },
    /// Flushed commands at random, until the wait is served.
    Shuffled,
}

struct Node {
    queue: usize,
    needs: Vec<Id>,
    /// Unfinished events in its wait list that belong to no command known here.
    outside: usize,
    /// Whether it, or something before it, had such an event when it was enqueued.
    behind_host: bool,
}

#[derive(Default)]
struct QueueState {
    pending: BTreeSet<Id>,
    /// Commands that no later one of the queue is known to wait for.
    frontier: BTreeSet<Id>,
    barrier: Option<Id>,
    flushed_to: Id,
}

/// The unfinished commands of all queues.
#[derive(Default)]
pub struct Order {
    nodes: BTreeMap<Id, Node>,
    queues: HashMap<usize, QueueState>,
    unplanned: BTreeSet<Id>,
    latest: Id,
}

impl Order {
    /// The commands that `queue` itself puts before a new one.
    pub fn implied(&self, queue: usize, fence: Fence) -> Vec<Id> {
        match self.queues.get(&queue) {
            Some(state) if fence.after_earlier => state.frontier.iter().copied().collect(),
            Some(state) => state.barrier.into_iter().collect(),
            None => Vec::new(),
        }
    }

    /// Whether one of `ids` may be waiting for the host to set an event.
    pub fn behind_host(&self, ids: &[Id]) -> bool {
        ids.iter().filter_map(|id| self.nodes.get(id)).any(|node| node.behind_host)
    }

    /// Adds a command. `needs` includes what [`Order::implied`] gave.
    pub fn add(&mut self, queue: usize, fence: Fence, needs: Vec<Id>, outside: usize) -> Id {
        self.latest += 1;
        let id = self.latest;
        let state = self.queues.entry(queue).or_default();
        if fence.after_earlier {
            state.frontier.clear();
        }
        if fence.before_later {
            state.barrier = Some(id);
        }
        state.frontier.insert(id);
        state.pending.insert(id);
        let behind_host = outside > 0 || self.behind_host(&needs);
        self.nodes.insert(id, Node { queue, needs, outside, behind_host });
        self.unplanned.insert(id);
        id
    }

    /// Forgets a finished command.
    pub fn remove(&mut self, id: Id) {
        let Some(node) = self.nodes.remove(&id) else { return };
        self.unplanned.remove(&id);
        let Some(state) = self.queues.get_mut(&node.queue) else { return };
        state.pending.remove(&id);
        state.frontier.remove(&id);
        state.barrier.take_if(|barrier| *barrier == id);
        if state.pending.is_empty() {
            self.queues.remove(&node.queue);
        }
    }

    /// Notes that one outside event of `id` has finished.
    pub fn resolve_outside(&mut self, id: Id) {
        if let Some(node) = self.nodes.get_mut(&id) {
            node.outside = node.outside.saturating_sub(1);
        }
    }

    /// Flushes `queue`, and tells whether that changed anything.
    pub fn flush(&mut self, queue: usize) -> bool {
        let Some(state) = self.queues.get_mut(&queue) else { return false };
        let last = state.pending.last().copied().unwrap_or(0);
        let changed = last > state.flushed_to;
        state.flushed_to = self.latest;
        changed
    }

    /// Flushes every queue as far as `id`.
    pub fn flush_all_to(&mut self, id: Id) {
        self.queues.values_mut().for_each(|state| state.flushed_to = state.flushed_to.max(id));
    }

    /// The queue of an unfinished command.
    pub fn queue_of(&self, id: Id) -> Option<usize> {
        self.nodes.get(&id).map(|node| node.queue)
    }

    /// The unfinished commands of `queue`.
    pub fn pending(&self, queue: usize) -> Vec<Id> {
        self.queues.get(&queue).map_or(Vec::new(), |state| state.pending.iter().copied().collect())
    }

    /// The commands that have no place in the order yet.
    pub fn unplanned(&self) -> &BTreeSet<Id> {
        &self.unplanned
    }

    /// Those of them that were flushed.
    pub fn flushed_unplanned(&self) -> Vec<Id> {
        self.unplanned.iter().copied().filter(|&id| self.is_flushed(id)).collect()
    }

    /// Those of them that wait for no user event, oldest first.
    pub fn startable_if_flushed(&self) -> Vec<Id> {
        self.startable(self.unplanned.iter().copied(), true).into_iter().collect()
    }

    /// The unfinished commands that `id` waits for directly.
    pub fn needs(&self, id: Id) -> impl Iterator<Item = Id> {
        let needs = self.nodes.get(&id).map_or(&[][..], |node| &node.needs);
        needs.iter().copied().filter(|need| self.nodes.contains_key(need))
    }

    /// `roots` and all that waits for them, oldest first.
    pub fn downstream(&self, roots: &[Id]) -> Vec<Id> {
        let mut found: BTreeSet<Id> =
            roots.iter().copied().filter(|id| self.nodes.contains_key(id)).collect();
        for (&id, node) in &self.nodes {
            if node.needs.iter().any(|need| found.contains(need)) {
                found.insert(id);
            }
        }
        found.into_iter().collect()
    }

    /// A command that `targets` need and that nobody has flushed.
    pub fn unflushed_need(&self, targets: &[Id]) -> Option<Id> {
        self.upstream(targets).into_iter().rev().find(|&id| !self.is_flushed(id))
    }

    /// Takes `id` out of planning, because it was started some other way.
    pub fn withdraw(&mut self, id: Id) {
        self.unplanned.remove(&id);
    }

    /// Plans as much of what `targets` need as may start, and returns the commands in their new order.
    /// `choose` is asked only if there is something to plan.
    pub fn plan(
        &mut self,
        targets: &[Id],
        rng: &mut Rng,
        choose: impl FnOnce(&mut Rng) -> Policy,
    ) -> Vec<Id> {
        let needed = self.upstream(targets);
        let mut wanted = self.startable(needed.iter().copied(), false);
        let Some(&newest) = wanted.last() else { return Vec::new() };
        let policy = match choose(rng) {
            // Running other commands now could start the one whose flush is missing.
            Policy::OthersFirst { .. } if wanted.len() < needed.len() => Policy::Needed,
            policy => policy,
        };
        let all = |unflushed| self.startable(self.unplanned.iter().copied(), unflushed);
        let roots: Vec<Id> = match policy {
            Policy::Oldest => all(false).range(..=newest).copied().collect(),
            Policy::Needed => wanted.iter().rev().copied().collect(),
            Policy::OthersFirst { unflushed } => {
                let later: HashSet<Id> = self.downstream(targets).into_iter().collect();
                let mut roots: Vec<Id> = all(unflushed).into_iter().collect();
                roots.sort_by_key(|id| (later.contains(id), Reverse(*id)));
                roots
            }
            Policy::Shuffled => {
                let mut roots: Vec<Id> = all(false).into_iter().collect();
                rng.shuffle(&mut roots);
                roots
            }
        };
        let mut planned = Vec::new();
        for root in roots {
            let from = planned.len();
            self.plan_with_needs(root, &mut planned, |needs| match policy {
                Policy::Shuffled => rng.shuffle(needs),
                _ => needs.sort_unstable(),
            });
            for id in &planned[from..] {
                wanted.remove(id);
            }
            if wanted.is_empty() {
                break;
            }
        }
        planned
    }

    /// A depth-first walk without recursion, as a queue can be a million commands long. The need that `arrange`
    /// puts last goes first.
    fn plan_with_needs(&mut self, root: Id, planned: &mut Vec<Id>, mut arrange: impl FnMut(&mut [Id])) {
        let mut stack = vec![root];
        while let Some(&id) = stack.last() {
            let from = stack.len();
            if self.unplanned.contains(&id) {
                stack.extend(self.needs(id).filter(|need| self.unplanned.contains(need)));
                arrange(&mut stack[from..]);
            }
            if stack.len() == from {
                stack.pop();
                if self.unplanned.remove(&id) {
                    planned.push(id);
                }
            }
        }
    }

    fn is_flushed(&self, id: Id) -> bool {
        self.queue_of(id).is_none_or(|queue| id <= self.queues[&queue].flushed_to)
    }

    /// The unplanned commands among `targets` and all that they need.
    pub fn upstream(&self, targets: &[Id]) -> BTreeSet<Id> {
        let mut found = BTreeSet::new();
        let mut stack = targets.to_vec();
        while let Some(id) = stack.pop() {
            if self.unplanned.contains(&id) && found.insert(id) {
                stack.extend(self.needs(id));
            }
        }
        found
    }

    /// Those of `ascending` that can run without further help from the host.
    fn startable(&self, ascending: impl Iterator<Item = Id>, unflushed: bool) -> BTreeSet<Id> {
        let mut found = BTreeSet::new();
        for id in ascending {
            let free = self.nodes[&id].outside == 0 && (unflushed || self.is_flushed(id));
            if free && self.needs(id).all(|need| found.contains(&need) || !self.unplanned.contains(&need)) {
                found.insert(id);
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICIES: [Policy; 5] = [
        Policy::Oldest,
        Policy::Needed,
        Policy::OthersFirst { unflushed: false },
        Policy::OthersFirst { unflushed: true },
        Policy::Shuffled,
    ];

    fn add(order: &mut Order, queue: usize, fence: Fence, waits: &[Id]) -> Id {
        let needs = [&order.implied(queue, fence), waits].concat();
        order.add(queue, fence, needs, 0)
    }

    fn plan(order: &mut Order, targets: &[Id], policy: Policy) -> Vec<Id> {
        order.plan(targets, &mut Rng::with_seed(1), |_| policy)
    }

    #[test]
    fn a_wait_flushes_no_other_queue() {
        for policy in POLICIES {
            let mut order = Order::default();
            let producer = add(&mut order, 1, Fence::FULL, &[]);
            let first = add(&mut order, 2, Fence::FULL, &[]);
            let consumer = add(&mut order, 2, Fence::FULL, &[producer]);
            order.flush(2);
            assert_eq!(plan(&mut order, &[consumer], policy), [first]);
            assert_eq!(order.unflushed_need(&[consumer]), Some(producer));
            order.flush(1);
            assert_eq!(plan(&mut order, &[consumer], policy), [producer, consumer]);
        }
    }

    #[test]
    fn policies_differ_on_three_unordered_commands() {
        let expected: [&[Id]; 4] = [&[1, 2], &[2], &[1, 2], &[3, 1, 2]];
        for (policy, expected) in POLICIES.into_iter().zip(expected) {
            let mut order = Order::default();
            for queue in 1..=3 {
                add(&mut order, queue, Fence::FULL, &[]);
            }
            order.flush_all_to(2);
            assert_eq!(plan(&mut order, &[2], policy), expected, "{policy:?}");
        }
    }

    #[test]
    fn an_outside_event_holds_its_waiters_back() {
        let mut order = Order::default();
        let gated = order.add(1, Fence::FULL, Vec::new(), 1);
        let next = add(&mut order, 1, Fence::FULL, &[]);
        order.flush(1);
        assert!(order.behind_host(&[next]));
        assert!(plan(&mut order, &[next], Policy::Needed).is_empty());
        order.resolve_outside(gated);
        assert_eq!(plan(&mut order, &[next], Policy::Needed), [gated, next]);
    }

    /// Compares plans with the specification's rules, applied to every pair of commands.
    #[test]
    fn random_plans_keep_every_promised_order() {
        for seed in 0..500 {
            let mut rng = Rng::with_seed(seed);
            let mut order = Order::default();
            let mut commands: Vec<(usize, Fence, Vec<Id>)> = Vec::new();
            let mut ran: Vec<Id> = Vec::new();
            for id in 1..=40 {
                let queue = rng.usize(..3);
                let partial = Fence { after_earlier: rng.u8(..5) == 0, before_later: rng.u8(..5) == 0 };
                let fence = if queue == 0 { Fence::FULL } else { partial };
                let waits: Vec<Id> = (1..id).filter(|_| rng.u8(..20) == 0).collect();
                add(&mut order, queue, fence, &waits);
                commands.push((queue, fence, waits));
                order.flush(rng.usize(..6));
                let (target, policy) = (rng.u64(1..=3 * id), POLICIES[rng.usize(..5)]);
                ran.extend(order.plan(&[target], &mut rng, |_| policy));
                ran.iter().take(rng.usize(..=ran.len())).for_each(|&done| order.remove(done));
            }
            order.flush_all_to(40);
            ran.extend(order.plan(&order.flushed_unplanned(), &mut rng, |_| Policy::Shuffled));
            assert_eq!(ran.len(), 40);
            let place = |id: Id| ran.iter().position(|&other| other == id).unwrap();
            for (later, (queue, fence, waits)) in (1..).zip(&commands) {
                for (earlier, (other_queue, other, _)) in (1..later).zip(&commands) {
                    let fenced = queue == other_queue && (fence.after_earlier || other.before_later);
                    if fenced || waits.contains(&earlier) {
                        assert!(place(earlier) < place(later), "seed {seed}: {later} overtook {earlier}");
                    }
                }
            }
        }
    }
}
