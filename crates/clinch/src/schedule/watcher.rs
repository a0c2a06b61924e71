//! The thread behind each lane.
//!
//! While somebody waits, it blocks in the driver: callbacks are slower, and PoCL drops those of failed commands.
//! While work is in flight that nobody waits for, it looks every millisecond, or less often during a fast stream.
//! Otherwise it sleeps.

use super::{
    Caller, Lane, Payload, catch,
    lane::{CHECKPOINT_EVERY, Patience},
    spawn,
};
use crate::{
    Result,
    driver::{Event, Status},
    sync::{
        Instant, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
        thread::{self, JoinHandle},
    },
};
use std::{mem, sync::Arc, time::Duration};

const ROUND: Duration = Duration::from_millis(1);
/// With this many commands in a round, the next periodic event is not far off.
const STREAM: u64 = 8;
/// While commands keep coming that fast, or into a busy context, each round lasts twice as long as the one before, up to
/// this. Looking takes the lane's lock and the driver's, which the submitting threads then wait for.
const LONGEST_ROUND: Duration = Duration::from_millis(8);
/// Waking a thread costs more than a launch, so it stays up this long after the last command.
const LINGER: Duration = Duration::from_millis(20);
/// How long closing a lost context waits for the driver to let go of host memory, before it leaks that memory.
const QUARANTINE_LIMIT: Duration = Duration::from_secs(5);

/// A command of a lost context, which the driver may still be running.
pub(super) struct Quarantined {
    pub(super) event: Arc<Event>,
    pub(super) payload: Option<Payload>,
}

impl Quarantined {
    fn is_over(&self) -> bool {
        match self.event.status() {
            Ok(Status::Complete) => self.event.wait("").is_ok(),
            Ok(Status::Failed(_)) => true,
            Ok(Status::Unfinished) | Err(_) => false,
        }
    }
}

pub(super) struct Watcher {
    pub(super) lane: Arc<Lane>,
    stop: Arc<AtomicBool>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Watcher {
    pub(super) fn start(lane: Arc<Lane>) -> Result<Self> {
        let stop = Arc::new(AtomicBool::new(false));
        let (watched, stopped) = (lane.clone(), stop.clone());
        let thread = spawn(&lane.name, move || Caller::Library.run(|| watch(&watched, &stopped)))?;
        Ok(Self { lane, stop, thread: Mutex::new(Some(thread)) })
    }

    /// Call this once every command is done.
    pub(super) fn stop(&self) {
        {
            let _so_that_it_is_not_about_to_sleep = self.lane.state.lock();
            self.stop.store(true, SeqCst);
        }
        self.lane.changed.notify_one();
        let thread = self.thread.lock().take();
        let _ = thread.map(JoinHandle::join);
    }
}

fn watch(lane: &Lane, stop: &AtomicBool) {
    let (mut seen, mut last_busy, mut last_round) = (0, Instant::now(), Instant::now());
    let mut round = ROUND;
    loop {
        let mut state = lane.state.lock();
        if stop.load(SeqCst) {
            break;
        }
        let (wanted, tail) = (state.wanted, state.timeline.tail());
        if state.submitted != seen || !state.timeline.entries.is_empty() {
            last_busy = Instant::now();
        }
        if wanted > state.timeline.retired {
            drop(state);
            lane.advance(wanted, Patience::Block);
        } else if last_round.elapsed() >= round {
            // While commands keep coming, they bring their own events, and if they come fast their own flushes.
            let arrived = state.submitted - mem::replace(&mut seen, state.submitted);
            if arrived == 0 {
                lane.fence(&mut state, tail);
            } else if arrived < STREAM || round > ROUND {
                lane.flush(&mut state, tail);
            }
            let is_busy = arrived >= STREAM * round.div_duration_f32(ROUND) as u64
                || arrived > 0 && lane.ledger.budget.in_flight().0 as u64 > CHECKPOINT_EVERY;
            round = if is_busy { (2 * round).min(LONGEST_ROUND) } else { ROUND };
            let spent = mem::take(&mut state.spent);
            drop((state, spent));
            lane.advance(tail, Patience::None);
            sweep_quarantine(lane);
            last_round = Instant::now();
        } else if last_busy.elapsed() < LINGER {
            drop(lane.changed.wait_for(state, round));
        } else if state.quarantine.is_empty() {
            state.watcher_asleep = true;
            lane.changed.wait(state).watcher_asleep = false;
        } else {
            drop(lane.changed.wait_for(state, LINGER));
        }
    }
    close(lane);
}

/// Frees the host memory that the driver has let go, and says whether that was all.
fn sweep_quarantine(lane: &Lane) -> bool {
    let quarantine = mem::take(&mut lane.state.lock().quarantine);
    let (over, running): (Vec<_>, Vec<_>) = quarantine.into_iter().partition(Quarantined::is_over);
    over.into_iter().for_each(|command| drop(catch(|| drop(command))));
    let mut state = lane.state.lock();
    state.quarantine.extend(running);
    state.quarantine.is_empty()
}

fn close(lane: &Lane) {
    let deadline = Instant::now() + QUARANTINE_LIMIT;
    while !sweep_quarantine(lane) && Instant::now() < deadline {
        thread::sleep(ROUND);
    }
    let mut state = lane.state.lock();
    let (queue, stuck) = (state.close(), mem::take(&mut state.quarantine));
    drop(state);
    stuck.into_iter().for_each(|command| mem::forget(command.payload));
    drop(queue);
}
