//! Command buffers: what a replay uses is what its commands used when they were recorded.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use clinch_model::command::{Change, Target, Work};
use clinch_model::region::Span;

use super::kernels::{self, Launch};
use super::lock;
use super::memory::{MEMORIES, Memory};
use super::queues::{QUEUES, Queue};
use super::registry::Object;
use super::submit::Effects;

/// Something that a recorded command uses. A command buffer keeps its objects alive.
#[derive(Clone)]
enum Used {
    Memory(Arc<Object<Memory>>),
    Bytes(Span),
    Kernel(Arc<Launch>),
    Queue(Arc<Object<Queue>>),
    Anything,
}

struct Recorded {
    references: usize,
    used: Vec<Used>,
}

static RECORDED: Mutex<BTreeMap<usize, Recorded>> = Mutex::new(BTreeMap::new());

/// The driver has made this change, or is about to release the command buffer.
pub fn changed(buffer: usize, change: Change) {
    let used = match change {
        Change::Recorded { work, .. } => used_by(work),
        Change::Created { queue } => {
            Vec::from_iter(queue.and_then(|queue| QUEUES.get(queue)).map(Used::Queue))
        }
        Change::Unknown => vec![Used::Anything],
        _ => Vec::new(),
    };
    let mut all = lock(&RECORDED);
    let gone = match (change, all.get_mut(&buffer)) {
        (Change::Created { .. }, _) => all.insert(buffer, Recorded { references: 1, used }),
        (Change::Release, Some(Recorded { references: 1, .. })) => all.remove(&buffer),
        (_, Some(recorded)) => {
            recorded.references += usize::from(matches!(change, Change::Retain));
            recorded.references -= usize::from(matches!(change, Change::Release));
            if !matches!(recorded.used.last(), Some(Used::Anything)) {
                recorded.used.extend(used.iter().cloned());
            }
            None
        }
        (_, None) => None,
    };
    // Letting go of an object may run a callback of the program.
    drop(all);
    drop(gone);
}

fn used_by(work: Work) -> Vec<Used> {
    let of_target = |target: Target| match target {
        Target::Host(region) => Some(Used::Bytes(region.span())),
        _ => MEMORIES.get(target.object()?).map(Used::Memory),
    };
    match work {
        Work::Copy { from, to } => [from, to].into_iter().filter_map(of_target).collect(),
        Work::Fill { target, .. } => Vec::from_iter(of_target(target)),
        Work::Launch { kernel, .. } => {
            vec![kernels::record(kernel).map_or(Used::Anything, |it| Used::Kernel(Arc::new(it)))]
        }
        _ => Vec::new(),
    }
}

/// The driver has accepted a replay.
pub fn replayed(effects: &mut Effects, buffer: usize) {
    effects.alone = true;
    let used = lock(&RECORDED).get(&buffer).map_or(vec![Used::Anything], |recorded| recorded.used.clone());
    for used in used {
        match used {
            Used::Memory(memory) => effects.uses_memory(memory),
            Used::Bytes(span) => effects.borrows(span),
            Used::Kernel(launch) => launch.describe(effects),
            Used::Queue(queue) => effects.keep(queue),
            Used::Anything => effects.borrows_anything(),
        }
    }
}
