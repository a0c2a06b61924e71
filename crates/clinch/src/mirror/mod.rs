//! A growable vector that lives on the host and on the device.

mod cast;
mod copied;

pub use cast::Cast;

use crate::{
    Buffer, Context, EditGuard, Element, Error, ReadGuard, Readable, Result, Writable,
    buffer::{Opening, byte_range},
    driver::{MapMode, process},
    memory::{Mapping, Object, Operand, Region, byte_len},
    schedule::SubmitLock,
};
use copied::HostCopy;
use std::{
    mem::MaybeUninit,
    ops::{Range, RangeBounds},
    sync::Arc,
};

/// `extend` gathers this much at a time, because appending has a cost for each call.
const BATCH_BYTES: usize = 16 << 10;

/// A vector that both the host and kernels use. It can grow, be edited or be dropped at any time.
///
/// Kernels take it like a buffer, and the host reads and edits ranges through guards. Only what the host changed is
/// uploaded, only what the host looks at is downloaded, and growth copies on the device. Where the device shares
/// the host's memory there is one copy of the data, in memory that the driver owns, and nothing is transferred.
///
/// A call that needs elements which earlier commands still use waits for those. So may a `push`, where memory is
/// shared.
///
/// ```
/// # use clinch::{Context, InOut};
/// # let gpu = Context::new()?;
/// # let program = gpu.build("kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }")?;
/// # // SAFETY: a work item changes its own element.
/// # let twice = unsafe { program.kernel::<(InOut<i32>,)>("twice")? };
/// let mut numbers = gpu.mirror(vec![1, 2])?;
/// twice.launch(numbers.len(), (&mut numbers,))?;
/// numbers.push(5)?;
/// numbers.edit(..1)?[0] += 1;
/// twice.launch(numbers.len(), (&mut numbers,))?;
/// assert_eq!(*numbers.read(..)?, [6, 8, 10]);
/// # Ok::<(), clinch::Error>(())
/// ```
pub struct Mirror<T> {
    host: HostSide,
    /// As long as the capacity.
    device: Buffer<T>,
    len: usize,
}

crate::debug!([T] Mirror<T>, |mirror| len: mirror.len);

pub(crate) enum HostSide {
    /// The host maps the device's buffer. Between pushes the spare capacity stays mapped, from the given byte on.
    Shared(SubmitLock<Option<(usize, Arc<Mapping>)>>),
    Copied(SubmitLock<HostCopy>),
}

impl HostSide {
    pub(crate) fn hand_to_device(&self, object: &Object) -> Result<()> {
        match self {
            Self::Copied(copy) => return copy.lock().upload_changes(object),
            Self::Shared(spare) => {
                // Under the lock, or a second reader could overtake the unmap.
                spare.lock().take().into_iter().for_each(|(_, mapping)| mapping.close(object));
            }
        }
        Ok(())
    }

    pub(crate) fn device_wrote(&self, object: &Object, bytes: &Range<usize>) {
        if let Self::Copied(copy) = self {
            copy.lock().device_wrote(object, bytes);
        }
    }
}

impl Context {
    /// A mirror that starts with these elements. Nothing is uploaded until a command uses it.
    pub fn mirror<T: Element>(&self, mut elements: Vec<T>) -> Result<Mirror<T>> {
        if self.core.shares_memory {
            let device = Buffer::of(Object::host_visible(self, byte_len::<T>(elements.len())?)?);
            let mut mirror = Mirror { host: HostSide::Shared(SubmitLock::default()), device, len: 0 };
            return mirror.extend_from_slice(&elements).map(|()| mirror);
        }
        elements.shrink_to(self.device().max_buffer_size() as usize / byte_len::<T>(1)?);
        let (device, len) = (self.buffer(elements.capacity())?, elements.len());
        Ok(Mirror { host: HostSide::Copied(SubmitLock::new(HostCopy::of(elements))), device, len })
    }
}

impl<T: Element> Mirror<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many elements it can hold before it has to move.
    pub fn capacity(&self) -> usize {
        self.device.len()
    }

    /// The context that it belongs to.
    pub fn context(&self) -> &Context {
        self.device.context()
    }

    fn object(&self) -> &Object {
        self.device.region().object
    }

    /// Waits for the commands that write the mirror, and lets the host read a range. Only the part of it that the
    /// device has changed is downloaded.
    pub fn read(&self, range: impl RangeBounds<usize>) -> Result<ReadGuard<'_, T>> {
        self.open(byte_range::<T>(range, self.len)?, MapMode::Read)?.wait()
    }

    /// [`read`](Self::read) as a future. The download starts now, or at the limit on work in flight when there is
    /// room.
    pub fn read_async<R: RangeBounds<usize>>(
        &self,
        range: R,
    ) -> impl Future<Output = Result<ReadGuard<'_, T>>> + Send {
        let opening = byte_range::<T>(range, self.len).map(|bytes| self.open_async(bytes, MapMode::Read));
        async { opening?.await }
    }

    /// Like [`read`](Self::read), for changing the elements too. The whole range counts as changed.
    pub fn edit(&mut self, range: impl RangeBounds<usize>) -> Result<EditGuard<'_, T>> {
        let bytes = byte_range::<T>(range, self.len)?;
        let this = &*self;
        this.open(bytes.clone(), MapMode::Edit)?.wait().map(|guard| this.begin_edit(guard, bytes))
    }

    /// [`edit`](Self::edit) as a future. It starts as [`read_async`](Self::read_async) does.
    pub fn edit_async<R: RangeBounds<usize>>(
        &mut self,
        range: R,
    ) -> impl Future<Output = Result<EditGuard<'_, T>>> + Send {
        let (bytes, this) = (byte_range::<T>(range, self.len), &*self);
        let opening = bytes.map(|bytes| (this.open_async(bytes.clone(), MapMode::Edit), bytes));
        async move {
            let (opening, bytes) = opening?;
            opening.await.map(|guard| this.begin_edit(guard, bytes))
        }
    }

    fn open_async(
        &self,
        bytes: Range<usize>,
        mode: MapMode,
    ) -> impl Future<Output = Result<ReadGuard<'_, T>>> + Send {
        let region = Region::new(self.object(), bytes);
        Opening::when_there_is_room(region, mode, |region, mode| self.open(region.bytes.clone(), mode))
    }

    /// Only callers that hold the mirror exclusively ask for an edit.
    fn open(&self, bytes: Range<usize>, mode: MapMode) -> Result<Opening<'_>> {
        process::ensure_usable()?;
        match &self.host {
            // SAFETY: the result borrows `self`.
            HostSide::Copied(copy) => unsafe {
                copy.lock().open(self.object(), bytes, mode == MapMode::Edit)
            },
            HostSide::Shared(_) => {
                self.host.hand_to_device(self.object())?;
                Opening::map(&Region::new(self.object(), bytes), mode)
            }
        }
    }

    /// The range is noted before the edit, so a guard that is forgotten loses nothing.
    fn begin_edit<'a>(&self, guard: ReadGuard<'a, T>, bytes: Range<usize>) -> EditGuard<'a, T> {
        if let HostSide::Copied(copy) = &self.host {
            copy.lock().host_writes(bytes);
        }
        // SAFETY: both callers opened the range for editing, and hold the mirror exclusively for `'a`.
        unsafe { guard.into_edit() }
    }

    /// A copy of all the elements.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.read(..).map(|elements| process::touching_driver_memory(|| elements.to_vec()))
    }

    /// Appends one element.
    pub fn push(&mut self, value: T) -> Result<()> {
        self.extend_from_slice(&[value])
    }

    /// Appends these elements.
    pub fn extend_from_slice(&mut self, values: &[T]) -> Result<()> {
        self.append(values.len(), |index| values[index])
    }

    /// Appends what `values` gives. After an error, some of them may have been appended.
    ///
    /// ```
    /// # let gpu = clinch::Context::new()?;
    /// let mut squares = gpu.mirror(Vec::new())?;
    /// squares.extend((1..4).map(|n| n * n))?;
    /// assert_eq!((squares.pop()?, squares.to_vec()?), (Some(9), vec![1, 4]));
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn extend(&mut self, values: impl IntoIterator<Item = T>) -> Result<()> {
        let (mut values, mut batch) = (values.into_iter(), Vec::new());
        self.reserve(values.size_hint().0)?;
        let batch_len = BATCH_BYTES.div_ceil(size_of::<T>());
        loop {
            batch.clear();
            batch.extend(values.by_ref().take(batch_len));
            self.extend_from_slice(&batch)?;
            if batch.len() < batch_len {
                return Ok(());
            }
        }
    }

    /// Removes the last element and gives it, after waiting for the commands that write the mirror.
    pub fn pop(&mut self) -> Result<Option<T>> {
        let Some(last) = self.len.checked_sub(1) else { return Ok(None) };
        let value = self.read(last..)?[0];
        self.truncate(last);
        Ok(Some(value))
    }

    /// Truncates to `len` elements, or appends copies of `value` until there are that many.
    pub fn resize(&mut self, len: usize, value: T) -> Result<()> {
        self.truncate(len);
        self.append(len - self.len, |_| value)
    }

    /// Keeps the first `len` elements.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
        if let HostSide::Copied(copy) = &mut self.host {
            copy.get_mut().truncate(self.len * size_of::<T>());
        }
    }

    /// Removes all the elements.
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    /// Makes room for at least `more` further elements.
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        let needed = self.len.saturating_add(more);
        if needed <= self.capacity() {
            return Ok(());
        }
        match self.move_to(needed.max(2 * self.capacity())) {
            Err(Error::DeviceFull { .. }) => self.move_to(needed),
            moved => moved,
        }
    }

    fn move_to(&mut self, capacity: usize) -> Result<()> {
        let mut device = match &self.host {
            HostSide::Copied(_) => self.context().buffer(capacity)?,
            HostSide::Shared(_) => {
                self.host.hand_to_device(self.object())?;
                Buffer::of(Object::host_visible(self.context(), byte_len::<T>(capacity)?)?)
            }
        };
        let kept = match &mut self.host {
            HostSide::Copied(copy) => copy.get_mut().on_device() / size_of::<T>(),
            HostSide::Shared(_) => self.len,
        };
        device.slice_mut(..kept)?.copy_from(&self.device.slice(..kept)?)?;
        if let HostSide::Copied(copy) = &mut self.host {
            copy.get_mut().grow::<T>(capacity)?;
        }
        self.device = device;
        Ok(())
    }

    fn append(&mut self, count: usize, value: impl Fn(usize) -> T) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        self.reserve(count)?;
        let end = self.len * size_of::<T>();
        let start = match &mut self.host {
            HostSide::Copied(copy) => copy.get_mut().append(count * size_of::<T>())?,
            HostSide::Shared(spare) => map_spare(spare.get_mut(), self.device.region().object, end)?,
        };
        if !start.cast::<T>().is_aligned() {
            return Err(Error::unsupported(format!("mappings aligned to {} bytes", align_of::<T>())));
        }
        // SAFETY: the capacity holds `count` more elements there, which no command and no guard uses.
        let places = unsafe { std::slice::from_raw_parts_mut(start.cast::<MaybeUninit<T>>(), count) };
        process::touching_driver_memory(|| {
            for (index, place) in places.iter_mut().enumerate() {
                place.write(value(index));
            }
        });
        self.len += count;
        Ok(())
    }
}

/// The host address of byte `end`, from which on the object is spare capacity.
fn map_spare(spare: &mut Option<(usize, Arc<Mapping>)>, object: &Object, end: usize) -> Result<*mut u8> {
    if let Some((_, mapping)) = spare.take_if(|(start, mapping)| *start > end || mapping.command.has_failed())
    {
        mapping.close(object);
    }
    if spare.is_none() {
        let mapping = Mapping::open(&Region::new(object, end..object.size()), MapMode::Overwrite)?;
        *spare = mapping.map(|mapping| (end, mapping));
    }
    let (start, mapping) = spare.as_ref().expect("there is spare capacity");
    mapping.command.wait();
    mapping.command.report().map(|()| mapping.address().wrapping_add(end - start))
}

impl<T: Element> Operand for Mirror<T> {
    fn region(&self) -> Region<'_> {
        Region { object: self.object(), bytes: 0..self.len * size_of::<T>(), mirror: Some(&self.host) }
    }
}

impl<T: Element> Readable for Mirror<T> {
    type Item = T;
}

impl<T: Element> Writable for Mirror<T> {}
