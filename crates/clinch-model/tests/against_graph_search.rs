//! The model against a naive judge, which keeps every edge of the specification and searches the whole graph.

use std::collections::BTreeSet;

use clinch_model::Origin;
use clinch_model::history::{Access, AccessKind, Caveat, Effect, History, View};
use clinch_model::order::{Order, Point, Progress, QueueId, Role, Stamp, UserEvent};
use clinch_model::region::{Region, Span, intersect};
use clinch_model::undecided::{Side, Undecided};
use fastrand::Rng;

/// A command, a user event, or a moment of the host.
#[derive(Default)]
struct Node {
    before: Vec<usize>,
    access: Option<(Span, Effect)>,
    stamp: Option<Stamp>,
    point: Point,
}

struct Queue {
    id: QueueId,
    in_order: bool,
    commands: Vec<usize>,
    barriers: Vec<usize>,
}

/// A random program, told to the model and to the graph at once.
#[derive(Default)]
struct Run {
    order: Order,
    history: History,
    undecided: Undecided<(usize, usize)>,
    reported: BTreeSet<(usize, usize)>,
    nodes: Vec<Node>,
    queues: Vec<Queue>,
    events: Vec<usize>,
    shut: Vec<(UserEvent, usize)>,
    host: usize,
    polled: Vec<usize>,
}

impl Run {
    fn new(rng: &mut Rng) -> Run {
        let mut run = Run { nodes: vec![Node::default()], ..Run::default() };
        for in_order in (0..rng.usize(1..5)).map(|_| rng.bool()) {
            let id = run.order.add_queue(in_order);
            run.queues.push(Queue { id, in_order, commands: Vec::new(), barriers: Vec::new() });
        }
        run
    }

    fn ancestors(&self, from: &[usize]) -> Vec<bool> {
        let (mut seen, mut stack) = (vec![false; self.nodes.len()], from.to_vec());
        while let Some(node) = stack.pop() {
            if !std::mem::replace(&mut seen[node], true) {
                stack.extend(&self.nodes[node].before);
            }
        }
        seen
    }

    fn is_blocked(&self, nodes: &[usize]) -> bool {
        let ancestors = self.ancestors(nodes);
        self.shut.iter().any(|&(_, node)| ancestors[node])
    }

    fn add(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn enqueue(&mut self, rng: &mut Rng) {
        let index = rng.usize(..self.queues.len());
        let role = [Role::Marker, Role::Barrier].get(rng.usize(..12)).copied().unwrap_or(Role::Work);
        let recent = &self.events[self.events.len().saturating_sub(8)..];
        let waits: Vec<usize> = (0..rng.usize(..3)).filter_map(|_| rng.choice(recent).copied()).collect();
        let queue = &self.queues[index];
        let after_all = queue.in_order || (role != Role::Work && waits.is_empty());
        let before =
            [&[self.host][..], &waits[..], if after_all { &queue.commands } else { &queue.barriers }]
                .concat();
        let points: Vec<&Point> = waits.iter().map(|&wait| &self.nodes[wait].point).collect();
        let (point, undo) = self.order.submit(queue.id, role, &points).expect("the queue is held");
        let stamp = point.stamp().expect("it is a command");
        // A command that the driver refuses must leave no gate behind.
        if queue.in_order && rng.usize(..20) == 0 {
            return self.order.withdraw(stamp, undo);
        }
        let start = rng.usize(..40);
        let effect = if rng.bool() { Effect::Read } else { Effect::Write };
        let access = (role == Role::Work).then(|| (start..start + rng.usize(1..8), effect));
        let node =
            self.add(Node { before, access: access.clone(), stamp: Some(stamp), point: point.clone() });
        assert_eq!(self.order.is_blocked(point.blockers()), self.is_blocked(&[node]));
        self.events.push(node);
        self.queues[index].commands.push(node);
        self.queues[index].barriers.extend((role == Role::Barrier).then_some(node));
        let Some((span, effect)) = access else { return };
        let access = Access {
            written: None,
            kernel: None,
            stamp,
            blockers: point.blockers().clone(),
            origin: Origin { number: node as u64, ..Origin::default() },
            device: 0,
            region: Region::from(span),
            view: View::Pointer,
            effect,
            kind: AccessKind::Transfer,
        };
        let side = |of: &Access| Side { stamp: of.stamp, blockers: of.blockers.clone(), still_mapped: false };
        for conflict in self.history.record(&self.order, &point, access.clone()) {
            if conflict.caveat != Some(Caveat::Polled) {
                let (pair, nodes) = (
                    [side(&conflict.earlier), side(&access)],
                    (conflict.earlier.origin.number as usize, node),
                );
                self.reported.extend(self.undecided.decide(&self.order, pair, nodes));
            }
        }
    }

    fn wait(&mut self, nodes: Vec<usize>, point: &Point, progress: Progress) {
        if self.is_blocked(&nodes) {
            return;
        }
        self.order.reach(point, progress);
        match progress {
            Progress::Polled => self.polled.extend(nodes),
            _ => self.host = self.add(Node { before: [nodes, vec![self.host]].concat(), ..Node::default() }),
        }
    }

    fn open(&mut self, index: usize) {
        let (gate, node) = self.shut.swap_remove(index);
        self.nodes[node].before.push(self.host);
        self.order.set(gate);
        self.reported.extend(self.undecided.after_set(&self.order, gate));
    }

    fn step(&mut self, rng: &mut Rng, blockers: bool, polls: bool) {
        match (rng.usize(..30), rng.choice(&self.events).copied()) {
            (0, _) => {
                let queue = &self.queues[rng.usize(..self.queues.len())];
                self.wait(queue.commands.clone(), &self.order.end_of(queue.id), Progress::Finished);
            }
            (1 | 2, Some(event)) => {
                self.wait(vec![event], &self.nodes[event].point.clone(), Progress::Finished)
            }
            (3, Some(event)) if polls => {
                self.wait(vec![event], &self.nodes[event].point.clone(), Progress::Polled)
            }
            (4 | 5, _) if blockers => {
                let (gate, point) = self.order.add_user_event();
                let node = self.add(Node { point, ..Node::default() });
                self.events.push(node);
                self.shut.push((gate, node));
            }
            (6, _) if !self.shut.is_empty() => self.open(rng.usize(..self.shut.len())),
            _ => self.enqueue(rng),
        }
    }

    /// Every pair that clashes and has no path between its commands, earlier first.
    fn races(&self) -> BTreeSet<(usize, usize)> {
        let ancestors: Vec<_> = (0..self.nodes.len()).map(|node| self.ancestors(&[node])).collect();
        let clash = |a: usize, b: usize| match (&self.nodes[a].access, &self.nodes[b].access) {
            (Some(x), Some(y)) => intersect(&x.0, &y.0).is_some() && x.1.max(y.1) == Effect::Write,
            _ => false,
        };
        let pairs = (0..self.nodes.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
        pairs.filter(|&(a, b)| clash(a, b) && !ancestors[b][a] && !ancestors[a][b]).collect()
    }
}

fn play(seed: u64, steps: usize, blockers: bool, polls: bool, mut after_step: impl FnMut(&Run)) -> Run {
    let mut rng = Rng::with_seed(seed);
    let mut run = Run::new(&mut rng);
    for _ in 0..steps {
        run.step(&mut rng, blockers, polls);
        after_step(&run);
    }
    while !run.shut.is_empty() {
        run.open(0);
    }
    run
}

#[test]
fn the_host_knows_exactly_what_has_a_path_to_it() {
    for seed in 0..500 {
        play(seed, 80, true, true, |run| {
            let (finished, polled) = (run.ancestors(&[run.host]), run.ancestors(&run.polled));
            for (node, stamp) in run.nodes.iter().enumerate().filter_map(|(node, it)| Some((node, it.stamp?)))
            {
                let expected = match (finished[node], polled[node]) {
                    (true, _) => Progress::Finished,
                    (_, true) => Progress::Polled,
                    _ => Progress::Pending,
                };
                assert_eq!(run.order.progress(stamp), expected, "seed {seed}, node {node}");
            }
        });
    }
}

#[test]
fn without_gates_exactly_the_commands_that_race_are_reported() {
    let mut racing = 0;
    for seed in 0..1500 {
        let run = play(seed, 60, false, false, |_| {});
        let races = run.races();
        let later =
            |pairs: &BTreeSet<(usize, usize)>| pairs.iter().map(|pair| pair.1).collect::<BTreeSet<_>>();
        assert!(run.reported.is_subset(&races), "seed {seed}");
        assert_eq!(later(&run.reported), later(&races), "seed {seed}");
        racing += usize::from(!races.is_empty());
    }
    assert!((300..1400).contains(&racing), "{racing} programs race: both kinds must be common");
}

#[test]
fn with_gates_no_race_is_invented_and_few_programs_escape() {
    let (mut racing, mut caught) = (0, 0);
    for seed in 0..1500 {
        let run = play(seed, 40, true, false, |_| {});
        let races = run.races();
        assert!(run.reported.is_subset(&races), "seed {seed}");
        racing += usize::from(!races.is_empty());
        caught += usize::from(!run.reported.is_empty());
    }
    assert!(caught * 100 >= racing * 99, "{caught} of {racing}");
}

#[test]
fn long_programs_past_the_limits_get_no_invented_race() {
    for seed in 0..4 {
        let mut rng = Rng::with_seed(seed);
        let mut run = Run::new(&mut rng);
        for step in 0..1200 {
            if step % 10 == 0 { run.step(&mut rng, true, false) } else { run.enqueue(&mut rng) }
        }
        assert!(run.reported.is_subset(&run.races()), "seed {seed}");
    }
}

#[test]
fn finished_commands_leave_nothing_behind() {
    let mut order = Order::default();
    let queue = order.add_queue(false);
    for round in 0..10_000 {
        let short_lived = order.add_queue(true);
        let (first, _) = order.submit(short_lived, Role::Work, &[]).expect("the queue is held");
        order.release_queue(short_lived);
        let (second, _) = order.submit(queue, Role::Work, &[&first]).expect("the queue is held");
        order.reach(&if round % 2 == 0 { second } else { order.end_of(queue) }, Progress::Finished);
        assert_eq!(order.sequences(), 1);
    }
}
