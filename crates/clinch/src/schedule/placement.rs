//! Choosing a lane for a command whose lane the program has not chosen: a transfer, a map, a fill or a copy.
//!
//! A lane runs in order, so a command that waits for a kernel holds up everything behind it. A command therefore
//! joins a lane only if it would have to wait for all that the lane waits for anyway. A pipeline passes that test at
//! every step and keeps to one lane for each direction, while unrelated work gets a lane of its own.

use super::{Command, Dependency, Lane, Scheduler, command::Place, lane::Submission};
use crate::{
    Result,
    driver::{Context, Queue},
    sync::Mutex,
};
use smallvec::SmallVec;
use std::sync::Arc;

/// Each lane has a thread, so there are only so many of a kind. The last takes only commands that wait for nothing.
const MOST_SIDE_LANES: usize = 8;

#[derive(Clone)]
pub(crate) enum Placement {
    On(Arc<Lane>),
    /// On any of these lanes.
    Beside(Arc<SideLanes>),
    /// On the compute lane that uses its memory, if nothing else is in the way there, since a wait across lanes costs
    /// more than a short command. Otherwise on a side lane.
    Near {
        likely: Arc<Lane>,
        otherwise: Arc<SideLanes>,
    },
}

/// The lanes for one kind of command, beside the compute lanes. They are opened as they are needed.
pub(crate) struct SideLanes {
    name: &'static str,
    context: Arc<Context>,
    /// Locked from choosing a lane until the command is in it, so that the choice stays right.
    lanes: Mutex<Vec<Arc<Lane>>>,
}

impl SideLanes {
    pub(crate) fn new(name: &'static str, context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { name, context: context.clone(), lanes: Mutex::default() })
    }

    fn open(&self, scheduler: &Scheduler) -> Result<Arc<Lane>> {
        scheduler.add_lane(
            self.name,
            false,
            Queue::new(&self.context, scheduler.ledger.meter.is_profiling())?,
        )
    }
}

impl Scheduler {
    /// Enqueues a command whose dependencies are all in lanes or done. `None` if every lane waits for something that
    /// the command need not wait for. That cannot happen once its dependencies are done.
    pub(super) fn place(
        &self,
        placement: &Placement,
        new: &mut Submission<'_>,
        after: &[Dependency],
    ) -> Result<Option<(Arc<Command>, Place)>> {
        let push = |lane: &Arc<Lane>, new: &mut Submission<'_>, behind: Option<u64>| {
            let pushed = self.reclaiming(|| lane.push(new, after, behind))?;
            Ok(pushed.map(|(command, number)| (command, Place { lane: lane.clone(), number })))
        };
        let unfinished = after.iter().filter(|earlier| !earlier.command.is_done());
        let needed: SmallVec<[&Place; 4]> =
            unfinished.filter_map(|earlier| earlier.command.place()).collect();
        new.is_guest = !matches!(placement, Placement::On(_));
        let side = match placement {
            Placement::On(lane) => return push(lane, new, None),
            Placement::Beside(side) => side,
            Placement::Near { likely, otherwise } => {
                let lane = needed.first().map_or(likely, |place| &place.lane);
                if lane.is_compute
                    && needed.iter().all(|place| place.lane.index == lane.index)
                    && let Some(pushed) = push(lane, new, Some(latest_on(lane, &needed)))?
                {
                    return Ok(Some(pushed));
                }
                otherwise
            }
        };
        let most = if needed.is_empty() { MOST_SIDE_LANES } else { MOST_SIDE_LANES - 1 };
        let mut lanes = side.lanes.lock();
        if let Some(lane) = lanes.iter().take(most).find(|lane| waits_only_for(lane, &needed)) {
            return push(lane, new, None);
        }
        if lanes.len() >= most {
            return Ok(None);
        }
        let lane = side.open(self)?;
        lanes.push(lane.clone());
        push(&lane, new, None)
    }
}

/// The number of the latest of the places that is on this lane, or 0.
fn latest_on(lane: &Lane, places: &[&Place]) -> u64 {
    places.iter().filter(|place| place.lane.index == lane.index).map(|place| place.number).max().unwrap_or(0)
}

/// Whether a command that needs these places would wait anyway for all that `lane` still waits for elsewhere.
fn waits_only_for(lane: &Lane, needed: &[&Place]) -> bool {
    let crossings = lane.state.lock().timeline.latest_crossings.clone();
    crossings.iter().all(|(waiter, awaited)| {
        *waiter <= latest_on(lane, needed)
            || awaited.lane.state.lock().timeline.implies(latest_on(&awaited.lane, needed), awaited.number)
    })
}
