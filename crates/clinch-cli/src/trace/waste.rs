//! Finds the habits that cost OpenCL programs most, and the lines that have them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use clinch_model::region::intersect;
use clinch_model::trace::{Content, Kind};

use super::intervals::Intervals;
use super::timeline::{Call, Command, Fate, Node, Time, Timeline};
use super::units;
use crate::report::{Frame, Site, counted};

/// What is done fewer times than this from one place is set-up, and no habit.
const HABIT: u64 = 4;

/// A driver stages a smaller transfer just as quickly from pageable memory.
const LARGE_TRANSFER: u64 = 64 << 10;

/// A place is named if it costs at least this share of the time for which commands were running.
const NOTICEABLE_SHARE: Time = 1000;

/// How many of the latest downloads an upload is compared with, to see whether its source was ready.
const RECENT_DOWNLOADS: usize = 64;

/// The dearest calls of one place that the page can step through.
const MOST_EXAMPLES: usize = 10;

/// A call that costs this many times as much as its place's typical one is taken for warm-up, if a build can explain it.
const WARM_UP_FACTOR: Time = 10;

/// One habit.
pub struct Waste {
    pub name: &'static str,
    pub message: String,
    pub note: Option<String>,
    pub fix: &'static str,
    pub time: Time,
    /// The dearest first.
    pub places: Vec<Place>,
}

/// One line that has the habit.
pub struct Place {
    /// Its label says what it cost.
    pub site: Site,
    /// The dearest calls from there, in that order, and then one of typical cost.
    pub examples: Vec<Example>,
    pub count: u64,
    pub time: Time,
    pub bytes: u64,
}

/// A call that the page can lead to.
#[derive(Clone, Copy)]
pub struct Example {
    pub call: usize,
    pub time: Time,
    /// Whether it is far dearer than most, and comes just after a build or a kernel's first launch.
    pub is_warm_up: bool,
}

/// One call that had the habit.
#[derive(Clone, Copy)]
struct Instance {
    call: usize,
    time: Time,
    bytes: u64,
}

/// The habits of a run, the dearest first.
pub fn find(timeline: &Timeline) -> Vec<Waste> {
    let busy = Intervals::of(timeline.commands.iter().filter(|command| command.kind != Kind::Marker));
    let finder =
        Finder { timeline, noticeable: busy.total() / NOTICEABLE_SHARE, compiles: &compiles(timeline) };
    let found = [finder.stalls(), finder.pageable(), finder.repeats(), finder.churn()];
    let mut found: Vec<_> = found.into_iter().filter(|waste| !waste.places.is_empty()).collect();
    found.sort_by_key(|waste| Reverse(waste.time));
    found
}

/// The calls after which a driver may compile: builds, and the first launch of each kernel.
fn compiles(timeline: &Timeline) -> Vec<usize> {
    let mut launched = HashSet::new();
    let compiles = |(_, call): &(usize, &Call)| match call.command.map(|command| &timeline.commands[command])
    {
        Some(command) => {
            command.kind == Kind::Kernel
                && launched.insert((timeline.tracks[call.track].process, command.name))
        }
        None => matches!(call.function, "clBuildProgram" | "clLinkProgram"),
    };
    timeline.calls.iter().enumerate().filter(compiles).map(|(index, _)| index).collect()
}

struct Finder<'a> {
    timeline: &'a Timeline,
    compiles: &'a [usize],
    noticeable: Time,
}

impl Finder<'_> {
    /// Gathers instances by their line and the function that called that line's, and labels each place.
    fn places(
        &self,
        instances: Vec<Instance>,
        least: u64,
        label: impl Fn(&Place) -> String,
    ) -> (Vec<Place>, Time) {
        let (mut keys, mut groups) = (HashMap::new(), BTreeMap::<_, Vec<_>>::new());
        let mut group_of_stack = HashMap::new();
        for instance in instances {
            let call = &self.timeline.calls[instance.call];
            let group = *group_of_stack.entry((call.stack, call.function)).or_insert_with(|| {
                let site = self.timeline.site(instance.call);
                let caller = site.focus().and_then(|focus| site.stack.get(focus + 1)?.function.clone());
                let next = keys.len();
                *keys.entry((site.frame().map(Frame::place), caller, call.function)).or_insert(next)
            });
            groups.entry(group).or_default().push(instance);
        }
        let places = groups.into_values().map(|mut group| {
            let (examples, warm_up) = self.examples(&mut group);
            let mut place = Place {
                site: self.timeline.site(examples[0].call),
                examples,
                count: group.len() as u64,
                time: group.iter().map(|instance| instance.time).sum(),
                bytes: group.iter().fold(0, |sum, instance| sum.saturating_add(instance.bytes)),
            };
            place.site.label = label(&place) + &warm_up;
            place
        });
        let mut places: Vec<_> =
            places.filter(|place| place.count >= least && place.time >= self.noticeable).collect();
        places.sort_by_key(|place| Reverse(place.time));
        let time = places.iter().map(|place| place.time).sum();
        (places, time)
    }

    /// The examples of one place, and what its label should add about warm-up.
    fn examples(&self, group: &mut [Instance]) -> (Vec<Example>, String) {
        group.sort_by_key(|instance| instance.time);
        let typical = group[group.len() / 2];
        group.sort_by_key(|instance| instance.call);
        let compiles_up_to = |call| self.compiles.partition_point(|&compile| compile <= call);
        let earlier = [0].into_iter().chain(group.iter().map(|instance| compiles_up_to(instance.call)));
        let example = |(&Instance { call, time, .. }, earlier): (&Instance, usize)| Example {
            call,
            time,
            is_warm_up: time > typical.time.saturating_mul(WARM_UP_FACTOR) && compiles_up_to(call) > earlier,
        };
        let mut all: Vec<_> = group.iter().zip(earlier).map(example).collect();
        let warm: Vec<_> = all.iter().filter(|it| it.is_warm_up).map(|it| it.time).collect();
        let (spent, calls, usual) =
            (units::time(warm.iter().sum()), counted(warm.len() as u64, "call"), units::time(typical.time));
        let remark = format!(
            "; {spent} of that is warm-up, in {calls} just after a build or a first launch, and a typical one takes {usual}"
        );
        all.sort_by_key(|example| Reverse(example.time));
        all.truncate(MOST_EXAMPLES);
        if all.iter().all(|example| example.call != typical.call) {
            all.push(Example { call: typical.call, time: typical.time, is_warm_up: false });
        }
        (all, if warm.is_empty() { String::new() } else { remark })
    }

    /// Blocking calls that let the device run dry. What counts is the time in them during which it ran no kernel.
    /// A wait in a pipeline that has more work queued is how the host keeps pace, and does not count.
    fn stalls(&self) -> Waste {
        let Timeline { calls, commands, devices, edges, .. } = self.timeline;
        let mut waits = vec![Vec::new(); devices.len()];
        for edge in edges {
            if let (Node::Command(command), Node::Call(call)) = (edge.from, edge.to) {
                waits[self.timeline.device_of(&commands[command])].push(call);
            }
        }
        let mut instances = Vec::new();
        for (device, mut waits) in waits.into_iter().enumerate() {
            let work = || self.timeline.timed_on(device).filter(|command| command.kind != Kind::Marker);
            let kernels = Intervals::of(work().filter(|command| command.kind == Kind::Kernel));
            // When each command was enqueued, and when it and all before it had ended.
            let mut backlog: Vec<_> =
                work().map(|command| (calls[command.call].start, command.end)).collect();
            backlog.sort_unstable();
            (1..backlog.len())
                .for_each(|index| backlog[index].1 = backlog[index].1.max(backlog[index - 1].1));
            waits.dedup();
            for index in waits {
                let call = &calls[index];
                let enqueued = backlog.partition_point(|&(time, _)| time < call.end);
                let waited = call.start..=call.end;
                if (1..backlog.len()).contains(&enqueued) && waited.contains(&backlog[enqueued - 1].1) {
                    let time = call.end - call.start - kernels.within(call.start, call.end);
                    instances.push(Instance { call: index, time, bytes: 0 });
                }
            }
        }
        let (places, time) = self.places(instances, HABIT, |place| {
            format!("{} with no kernel running, in {}", units::time(place.time), counted(place.count, "wait"))
        });
        Waste {
            name: "idle-while-blocked",
            message: format!("the device ran no kernel for {} while the host blocked", units::time(time)),
            note: Some("each of these calls returned with nothing left in any queue of the device".into()),
            fix: "enqueue the next piece of work before waiting for this one: use non-blocking transfers on queues \
                  of their own, order them with events, and keep two or three pieces in flight",
            time,
            places,
        }
    }

    fn pageable(&self) -> Waste {
        let Timeline { commands, devices, .. } = self.timeline;
        let large = || commands.iter().filter(|command| command.pageable && command.bytes >= LARGE_TRANSFER);
        let instances = large().map(|command| Instance {
            call: command.call,
            time: self.timeline.cost(command.call),
            bytes: command.bytes,
        });
        let (places, time) = self.places(instances.collect(), HABIT, |place| {
            let (moved, transfers) =
                (units::moved(place.bytes, place.time), counted(place.count, "transfer"));
            format!("{} for {moved}, in {transfers}", units::time(place.time))
        });
        let shared = large().all(|command| devices[self.timeline.device_of(command)].shares_memory);
        let note = if shared {
            "this device shares the host's memory, so mapping a buffer would need no copy at all"
        } else {
            "the driver copies such memory through a pinned buffer of its own, which is several times slower, and \
             holds up even a non-blocking call"
        };
        Waste {
            name: "pageable-transfer",
            message: format!("transfers from and to pageable memory took {}", units::time(time)),
            note: Some(note.into()),
            fix: "keep the data in pinned memory: make a buffer with `CL_MEM_ALLOC_HOST_PTR`, map it once, and \
                  use the mapped pointer as the host's side of each transfer",
            time,
            places,
        }
    }

    /// Uploads of bytes that the process has uploaded before.
    fn repeats(&self) -> Waste {
        let Timeline { calls, tracks, .. } = self.timeline;
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (index, content) in self.ready_uploads() {
            let call = &calls[index];
            let time = self.timeline.cost(index);
            let instance = Instance { call: index, time, bytes: content.bytes as u64 };
            alike
                .entry((tracks[call.track].process, content.sample))
                .or_default()
                .push((instance, content.whole));
        }
        let (mut instances, mut only_sampled) = (Vec::new(), 0);
        for uploads in alike.into_values() {
            let mut seen = HashSet::new();
            let proven: Vec<_> =
                uploads.iter().filter(|(_, whole)| whole.is_some() && !seen.insert(*whole)).collect();
            // Samples are believed only where every full comparison bore them out.
            if seen.len() == 1 && !proven.is_empty() {
                only_sampled += uploads.len() - 1 - proven.len();
                instances.extend(uploads[1..].iter().map(|(instance, _)| *instance));
            } else {
                instances.extend(proven.into_iter().map(|(instance, _)| *instance));
            }
        }
        let (places, time) = self.places(instances, HABIT - 1, |place| {
            let (bytes, uploads) = (units::bytes(place.bytes), counted(place.count, "upload"));
            format!("{} for {bytes} sent before, in {uploads}", units::time(place.time))
        });
        let note = "to keep the trace true to time, some were compared by samples, and only others like them in full";
        Waste {
            name: "repeated-upload",
            message: format!("uploading the same bytes again took {}", units::time(time)),
            note: (only_sampled > 0).then(|| note.into()),
            fix: "upload them once and keep that buffer; if a kernel overwrites it, restore it from a second \
                  buffer with `clEnqueueCopyBuffer`",
            time,
            places,
        }
    }

    /// The uploads whose source no download was still due to fill when it was hashed.
    fn ready_uploads(&self) -> impl Iterator<Item = (usize, Content)> {
        let Timeline { calls, commands, uploads, .. } = self.timeline;
        let (mut downloads, mut looked_at) = (VecDeque::<&Command>::new(), 0);
        uploads.iter().copied().filter(move |&(call, _)| {
            let Some(index) = calls[call].command else { return true };
            let earlier = commands.get(looked_at..index).unwrap_or_default();
            downloads.extend(earlier.iter().filter(|command| command.kind == Kind::Download));
            downloads.drain(..downloads.len().saturating_sub(RECENT_DOWNLOADS));
            looked_at = looked_at.max(index);
            let span = |command: &Command| command.host..command.host.saturating_add(command.bytes as usize);
            !downloads.iter().any(|download| {
                (download.fate != Fate::Timed || download.end > calls[call].end)
                    && !calls[download.call].blocks
                    && intersect(&span(download), &span(&commands[index])).is_some()
            })
        })
    }

    /// Memory objects made where an earlier one from the very same stack has already been released.
    fn churn(&self) -> Waste {
        let Timeline { calls, allocations, .. } = self.timeline;
        let mut by_stack = BTreeMap::<_, Vec<_>>::new();
        allocations.iter().for_each(|made| by_stack.entry(calls[made.made].stack).or_default().push(made));
        let loops = by_stack.into_values().filter(|made| {
            let first_release = made.iter().filter_map(|allocation| allocation.released).min();
            let later =
                made.iter().filter(|allocation| first_release.is_some_and(|call| call < allocation.made));
            later.count() as u64 >= HABIT
        });
        let instances = loops.flatten().map(|allocation| Instance {
            call: allocation.made,
            time: allocation
                .released
                .iter()
                .chain([&allocation.made])
                .map(|&call| calls[call].duration())
                .sum(),
            bytes: allocation.bytes,
        });
        // Most of this cost shows elsewhere, so a low figure here is no reason to keep quiet.
        let (places, time) = Finder { noticeable: 0, ..*self }.places(instances.collect(), HABIT, |place| {
            let (made, bytes) = (counted(place.count, "buffer"), units::bytes(place.bytes));
            format!("{} to make and release {made}, {bytes} in all", units::time(place.time))
        });
        let count = places.iter().map(|place| place.count).sum();
        Waste {
            name: "buffer-in-loop",
            message: format!("{} were made and released in loops", counted(count, "buffer")),
            note: Some(
                "most drivers allocate at a buffer's first use, which makes that command slower too".into(),
            ),
            fix: "make the buffer once before the loop, or keep a pool of them",
            time,
            places,
        }
    }
}
