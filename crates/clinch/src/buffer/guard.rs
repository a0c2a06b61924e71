//! The host's view of device data, for as long as a guard lives.

use super::DeviceSlice;
use crate::{
    Element, Error, Result,
    driver::{Handle, MapMode},
    memory::{Mapping, Object, Operand, Region, Use},
    schedule::{Command, Listener},
};
use std::{
    future::poll_fn,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    ptr::NonNull,
    slice,
    sync::Arc,
};

/// Unmaps when it is dropped.
struct Unmapper<'a>(Option<(&'a Object, Arc<Mapping>)>);

impl Drop for Unmapper<'_> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|(object, mapping)| mapping.close(object));
    }
}

/// Host access that begins when some commands have succeeded.
pub(crate) struct Opening<'a> {
    commands: Vec<Arc<Command>>,
    /// Where the bytes are, unless a map is to tell.
    start: Handle,
    bytes: usize,
    unmapper: Unmapper<'a>,
}

impl<'a> Opening<'a> {
    pub(crate) fn map(region: &Region<'a>, mode: MapMode) -> Result<Self> {
        let mapping = Mapping::open(region, mode)?;
        let commands = mapping.iter().map(|mapping| mapping.command.clone()).collect();
        let unmapper = Unmapper(mapping.map(|mapping| (region.object, mapping)));
        Ok(Self { commands, start: Handle(std::ptr::null_mut()), bytes: region.bytes.len(), unmapper })
    }

    /// # Safety
    /// Once the commands have succeeded, and for `'a`, the bytes must be initialised and nothing may change them.
    /// If this is to become an `EditGuard`, nothing else may read them either.
    pub(crate) unsafe fn after(commands: Vec<Arc<Command>>, start: *mut u8, bytes: usize) -> Self {
        Self { commands, start: Handle(start.cast()), bytes, unmapper: Unmapper(None) }
    }

    pub(crate) fn wait<T: Element>(self) -> Result<ReadGuard<'a, T>> {
        self.commands.iter().for_each(|command| command.wait());
        self.enter()
    }

    /// Calls `start` now if there is room among the work in flight, and otherwise when the future has waited for
    /// some. So it never blocks, and futures that are dropped cannot pile commands up. The future's borrow keeps the
    /// region as it is meanwhile.
    pub(crate) fn when_there_is_room<T: Element>(
        region: Region<'a>,
        mode: MapMode,
        start: impl Fn(&Region<'a>, MapMode) -> Result<Self> + Send,
    ) -> impl Future<Output = Result<ReadGuard<'a, T>>> + Send {
        let (context, bytes) = (&region.object.context, Mapping::host_bytes(&region));
        let started = context.core.ledger.budget.has_room(bytes).then(|| start(&region, mode));
        async move {
            let earlier =
                || Use::waits_for(&[if mode == MapMode::Read { region.read() } else { region.updated() }]);
            if started.is_none() && context.room_for(bytes, Some(earlier())).await.is_err() {
                // Work behind a gate fills the limit. This access may pass it, once it would not join that work.
                all_done(earlier().iter().map(|earlier| &earlier.command).collect()).await;
            }
            let opening = started.unwrap_or_else(|| start(&region, mode))?;
            all_done(opening.commands.iter().collect()).await;
            opening.enter()
        }
    }

    fn enter<T: Element>(self) -> Result<ReadGuard<'a, T>> {
        self.commands.iter().try_for_each(|command| command.report())?;
        let start: *mut T = match &self.unmapper.0 {
            _ if self.bytes == 0 => NonNull::dangling().as_ptr(),
            Some((_, mapping)) => mapping.address().cast(),
            None => self.start.0.cast(),
        };
        // Some drivers would map this to an aligned copy, but the program would then fail on the others.
        if let Some((_, mapping)) = &self.unmapper.0
            && !mapping.offset.is_multiple_of(align_of::<T>())
        {
            return Err(Error::invalid(format!(
                "a range that starts at byte {} cannot be mapped as elements that are aligned to {} bytes; start it \
                 at a multiple of that, or download it",
                mapping.offset,
                align_of::<T>()
            )));
        }
        if !start.is_aligned() {
            return Err(Error::unsupported(format!("mappings aligned to {} bytes", align_of::<T>())));
        }
        let (start, len) = (Handle(start.cast()), self.bytes / size_of::<T>());
        Ok(ReadGuard { start, len, _unmapper: self.unmapper, element: PhantomData })
    }
}

async fn all_done(commands: Vec<&Arc<Command>>) {
    let mut listener = Listener::default();
    for command in commands {
        poll_fn(|context| command.poll(&mut listener, context.waker())).await;
    }
}

/// Elements of a buffer or a mirror that the host can read, as a slice.
pub struct ReadGuard<'a, T> {
    start: Handle,
    len: usize,
    _unmapper: Unmapper<'a>,
    element: PhantomData<&'a [T]>,
}

/// Elements of a buffer or a mirror that the host can read and change, as a slice.
pub struct EditGuard<'a, T>(ReadGuard<'a, T>);

crate::debug!([T] ReadGuard<'_, T>, |guard| len: guard.len);
crate::debug!([T] EditGuard<'_, T>, |guard| len: guard.0.len);

impl<'a, T> ReadGuard<'a, T> {
    /// # Safety
    /// The access must have been opened for editing, under an exclusive borrow.
    pub(crate) unsafe fn into_edit(self) -> EditGuard<'a, T> {
        EditGuard(self)
    }
}

impl<T: Element> Deref for ReadGuard<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the elements are aligned and the host's while the guard lives, and its borrow keeps writers out.
        unsafe { slice::from_raw_parts(self.start.0.cast(), self.len) }
    }
}

impl<T: Element> Deref for EditGuard<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Element> DerefMut for EditGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for reading, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.0.start.0.cast(), self.0.len) }
    }
}

impl<T: Element> DeviceSlice<T> {
    /// Waits for earlier writes, and lets the host read the elements in place. Where the device shares the host's
    /// memory, nothing is copied.
    ///
    /// A guard that is forgotten leaves the buffer giving [`Error::StillMapped`].
    ///
    /// ```
    /// # let gpu = clinch::Context::new()?;
    /// let mut buffer = gpu.upload(vec![1, 2, 3])?;
    /// buffer.map_mut()?.reverse();
    /// assert_eq!(*buffer.slice(1..)?.map()?, [2, 1]);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn map(&self) -> Result<ReadGuard<'_, T>> {
        Opening::map(&self.region(), MapMode::Read)?.wait()
    }

    /// Like [`map`](Self::map), for changing the elements too.
    pub fn map_mut(&mut self) -> Result<EditGuard<'_, T>> {
        let guard = Opening::map(&Self::region(self), MapMode::Edit)?.wait()?;
        // SAFETY: the map is for editing, and `self` is borrowed exclusively.
        Ok(unsafe { guard.into_edit() })
    }

    /// [`map`](Self::map) as a future. The map starts now, or at the limit on work in flight when there is room.
    pub fn map_async(&self) -> impl Future<Output = Result<ReadGuard<'_, T>>> + Send {
        Opening::when_there_is_room(self.region(), MapMode::Read, Opening::map)
    }

    /// [`map_mut`](Self::map_mut) as a future. It starts as [`map_async`](Self::map_async) does.
    pub fn map_mut_async(&mut self) -> impl Future<Output = Result<EditGuard<'_, T>>> + Send {
        let opening = Opening::when_there_is_room(Self::region(self), MapMode::Edit, Opening::map);
        // SAFETY: the map is for editing, and `self` is borrowed exclusively.
        async { opening.await.map(|guard| unsafe { guard.into_edit() }) }
    }
}
