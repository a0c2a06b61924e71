//! Storing programs in the cache on another thread, for drivers that take long to give a binary.

use crate::{driver::process::Errand, sync::ProcessMutex};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    thread::{self, JoinHandle},
};

/// The driver's compiler runs on the thread, so it gets the stack that a main thread has.
const STACK: usize = 8 << 20;

/// The entries that any context of the process has yet to store.
static COMING: ProcessMutex<BTreeMap<PathBuf, Arc<OnceLock<()>>>> = ProcessMutex::new(BTreeMap::new());

/// Lists an entry as coming, until it is dropped.
struct Announcement(PathBuf);

impl Drop for Announcement {
    fn drop(&mut self) {
        let ended = COMING.lock().remove(&self.0);
        let _ = ended.map(|ended| ended.set(()));
    }
}

/// One context's stores, which run one after another.
pub(crate) struct Stores {
    latest: ProcessMutex<Option<JoinHandle<()>>>,
}

impl Stores {
    pub(super) fn new() -> Self {
        Self { latest: ProcessMutex::new(None) }
    }

    /// Does nothing if the entry is coming already, there is no thread to be had, or the process exits first.
    pub(super) fn start(&self, entry: PathBuf, store: impl FnOnce() + Send + 'static) {
        let mut coming = COMING.lock();
        if coming.contains_key(&entry) {
            return;
        }
        coming.insert(entry.clone(), Arc::default());
        drop(coming);
        let (announcement, mut latest) = (Announcement(entry), self.latest.lock());
        let earlier = Arc::new(ProcessMutex::new(latest.take()));
        let handed_over = earlier.clone();
        let work = move || {
            let earlier = handed_over.lock().take();
            let _ = earlier.map(JoinHandle::join);
            if let Some(_errand) = Errand::begin() {
                store();
            }
            drop(announcement);
        };
        let started = thread::Builder::new().name("clinch cache".into()).stack_size(STACK).spawn(work);
        *latest = started.ok().or_else(|| earlier.lock().take());
    }

    /// Waits for all of them.
    pub(crate) fn finish(&self) {
        let latest = self.latest.lock().take();
        let _ = latest.map(JoinHandle::join);
    }
}

/// Waits if the entry is about to be stored.
pub(super) fn wait_for(entry: &Path) {
    let coming = COMING.lock().get(entry).cloned();
    coming.into_iter().for_each(|ended| *ended.wait());
}
