//! The table from handles to objects.
//!
//! A handle's low byte is its kind, and the rest is a serial number that is never used again. So a stale handle cannot
//! name a newer object. A call holds a reference to what it has looked up, so another thread may release that meanwhile.

use crate::status::{CLINCH_ERROR_HANDLE, Failure, Result};
use std::{
    any::Any,
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

type Objects = BTreeMap<u64, Arc<dyn Any + Send + Sync>>;

/// Has a cache line to itself, so that threads which use different objects seldom contend.
#[repr(align(128))]
struct Shard(Mutex<Objects>);

static SHARDS: [Shard; 64] = [const { Shard(Mutex::new(BTreeMap::new())) }; 64];
static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Device,
    Context,
    Lane,
    Buffer,
    Mirror,
    Image,
    Sampler,
    Host,
    Guard,
    Program,
    Kernel,
    Future,
    Gate,
}

/// In the order of `Kind`.
const NAMES: [&str; 13] = [
    "a device",
    "a context",
    "a lane",
    "a buffer",
    "a mirror",
    "an image",
    "a sampler",
    "host memory",
    "a guard",
    "a program",
    "a kernel",
    "a future",
    "a gate",
];

impl Kind {
    pub(crate) fn is_of(self, id: u64) -> bool {
        id as u8 == self as u8
    }
}

/// No code of the program's runs under these locks, so a panic leaves nothing half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn shard(id: u64) -> MutexGuard<'static, Objects> {
    lock(&SHARDS[(id >> 8) as usize % SHARDS.len()].0)
}

pub(crate) fn add(kind: Kind, object: impl Any + Send + Sync) -> u64 {
    let (id, object) = (NEXT_SERIAL.fetch_add(1, Relaxed) << 8 | kind as u64, Arc::new(object));
    shard(id).insert(id, object);
    id
}

#[inline]
pub(crate) fn get<T: Any + Send + Sync>(id: u64, kinds: &[Kind]) -> Result<Arc<T>> {
    let found = kinds.iter().any(|kind| kind.is_of(id)).then(|| shard(id).get(&id).cloned());
    found.flatten().and_then(|object| object.downcast().ok()).ok_or_else(|| refusal(id, kinds))
}

/// Like `get`, and the handle is released.
pub(crate) fn take<T: Any + Send + Sync>(id: u64, kind: Kind) -> Result<Arc<T>> {
    let found = kind.is_of(id).then(|| shard(id).remove(&id));
    found.flatten().and_then(|object| object.downcast().ok()).ok_or_else(|| refusal(id, &[kind]))
}

/// Gives a live handle another object.
pub(crate) fn replace(id: u64, object: impl Any + Send + Sync) -> Result<()> {
    let object: Arc<dyn Any + Send + Sync> = Arc::new(object);
    let old = shard(id).get_mut(&id).map(|place| std::mem::replace(place, object.clone()));
    old.map(drop).ok_or_else(|| refusal(id, &[]))
}

pub(crate) fn release(id: u64) -> Result<()> {
    // Dropping a context waits for its work, so the lock must be free by then.
    let object = shard(id).remove(&id);
    object.map(drop).ok_or_else(|| refusal(id, &[]))
}

pub(crate) fn count() -> usize {
    SHARDS.iter().map(|shard| lock(&shard.0).len()).sum()
}

#[cold]
fn refusal(id: u64, wanted: &[Kind]) -> Failure {
    let names: Vec<_> = wanted.iter().map(|kind| NAMES[*kind as usize]).collect();
    let needed = if names.is_empty() { "an object".into() } else { names.join(" or ") };
    let was_made = (1..NEXT_SERIAL.load(Relaxed)).contains(&(id >> 8));
    let message = match NAMES.get(id as u8 as usize).filter(|_| was_made) {
        _ if id == 0 => format!("the handle for {needed} is null; pass one that a call has given"),
        None => format!("{id:#x} is no handle of clinch's; initialise the handle for {needed}"),
        Some(name) if names.is_empty() || names.contains(name) => {
            format!("the handle for {name} was released or handed over; release it once, after its last use")
        }
        Some(name) => format!("the handle is that of {name}; pass {needed}"),
    };
    Failure::new(CLINCH_ERROR_HANDLE, message)
}
