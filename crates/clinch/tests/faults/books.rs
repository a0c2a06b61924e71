//! What the library holds of the driver's, and which of OpenCL's rules it has broken.

use crate::heap;
use std::collections::HashMap;

#[derive(Default)]
pub struct Books {
    /// By handle.
    objects: HashMap<usize, Object>,
    /// The size of each mapping, by address.
    maps: HashMap<usize, usize>,
    pub buffer_bytes: usize,
    pub most_objects: usize,
    /// All but markers, which a lane adds whenever its thread finds it quiet.
    pub commands: usize,
    pub launches: usize,
    pub launches_with_events: usize,
    /// Entries of wait lists.
    pub waits: usize,
    pub broken_rules: Vec<String>,
}

#[derive(Default)]
struct Object {
    made_by: &'static str,
    references: usize,
    bytes: usize,
    /// For a queue, how many commands it has been given, and how many of them are flushed.
    enqueued: usize,
    flushed: usize,
    /// For an event, its queue and its number there.
    place: Option<(usize, usize)>,
    /// For an event, it is to be reported as failed. For a queue, so is every later one.
    failed: bool,
}

/// A command that the driver has taken.
pub struct Command<'a> {
    pub call: &'static str,
    pub queue: usize,
    pub waits: &'a [usize],
    pub event: Option<usize>,
    pub host_memory: Option<usize>,
}

impl Books {
    /// The calls that made the objects which are still held.
    pub fn held(&self) -> Vec<&'static str> {
        self.objects.values().map(|object| object.made_by).collect()
    }

    pub fn retain(&mut self, made_by: &'static str, handle: usize, bytes: usize) {
        self.objects.entry(handle).or_insert(Object { made_by, bytes, ..Object::default() }).references += 1;
        self.buffer_bytes += bytes;
        self.most_objects = self.most_objects.max(self.objects.len());
    }

    pub fn release(&mut self, call: &str, handle: usize) {
        let Some(object) = self.objects.get_mut(&handle) else {
            return self.broken_rules.push(format!("{call} on a handle that is not held"));
        };
        object.references -= 1;
        if object.references == 0 {
            self.buffer_bytes -= object.bytes;
            self.objects.remove(&handle);
        }
    }

    /// `fails` says whether a failure starts with this command, and `spreads` whether one is passed on.
    pub fn enqueue(&mut self, command: &Command<'_>, fails: bool, spreads: bool) {
        let Command { call, queue: handle, waits, event, host_memory } = *command;
        for &earlier in waits {
            self.ensure_flushed(call, earlier);
            if self.place(earlier).is_some_and(|(theirs, _)| theirs == handle) {
                self.broken_rules.push(format!("{call} waits for an event of its own queue"));
            }
        }
        self.commands += usize::from(!call.contains("Marker"));
        self.waits += waits.len();
        if call == "clEnqueueNDRangeKernel" {
            self.launches += 1;
            self.launches_with_events += usize::from(event.is_some());
        }
        let failed =
            fails || spreads && waits.iter().chain([&handle]).any(|earlier| self.has_failed(*earlier));
        let Some(queue) = self.objects.get_mut(&handle) else {
            return self.broken_rules.push(format!("{call} on a queue that is not held"));
        };
        queue.enqueued += 1;
        queue.failed |= failed;
        let place = Some((handle, queue.enqueued));
        match (event, host_memory) {
            (Some(event), Some(address)) => heap::lend(address, event),
            (None, Some(_)) => self.broken_rules.push(format!("{call} borrows host memory and has no event")),
            (_, None) => {}
        }
        if let Some(event) = event {
            self.retain(call, event, 0);
            self.objects.entry(event).and_modify(|object| (object.place, object.failed) = (place, failed));
        }
    }

    pub fn flush(&mut self, queue: usize) {
        self.objects.entry(queue).and_modify(|queue| queue.flushed = queue.enqueued);
    }

    /// Waiting for an event flushes its queue.
    pub fn wait(&mut self, event: usize) {
        self.place(event).into_iter().for_each(|(queue, _)| self.flush(queue));
    }

    /// Nothing promises that a command which was not flushed ever runs.
    pub fn ensure_flushed(&mut self, call: &str, event: usize) {
        let flushed = |(queue, number)| self.objects.get(&queue).is_none_or(|queue| queue.flushed >= number);
        if !self.place(event).is_none_or(flushed) {
            self.broken_rules.push(format!("{call} relies on a command that was not flushed"));
        }
    }

    fn place(&self, event: usize) -> Option<(usize, usize)> {
        self.objects.get(&event)?.place
    }

    pub fn has_failed(&self, handle: usize) -> bool {
        self.objects.get(&handle).is_some_and(|object| object.failed)
    }

    pub fn map(&mut self, address: usize, bytes: usize) {
        self.maps.insert(address, bytes);
    }

    pub fn unmap(&mut self, address: usize) {
        self.maps.remove(&address).into_iter().for_each(|bytes| heap::note_freed(address..address + bytes));
    }

    pub fn open_maps(&self) -> usize {
        self.maps.len()
    }
}
