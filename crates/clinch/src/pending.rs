//! The results of commands that are still in flight.

use crate::{
    Context, Error, Result,
    driver::process,
    schedule::{
        self, Command, Dependencies, Dependency, Listener, Scheduler, Step, Ticket, Work, block_on,
        block_until,
    },
    sync::{Instant, Mutex, thread},
};
use smallvec::smallvec;
use std::{
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{self, Poll},
    time::Duration,
};

/// A short command ends sooner than another thread could be told to watch it, so a poll looks for this long.
const SPIN: Duration = Duration::from_micros(18);
/// So many polls do that, with the executor's other tasks in between, before the future goes to sleep.
const SPINNING_POLLS: u8 = 6;

/// Where a command and its future both keep a value.
pub(crate) type Slot<T> = Arc<Mutex<Option<T>>>;

enum Value<T> {
    Known(Option<T>),
    Shared(Slot<T>),
    /// It is read off the command, once that has succeeded.
    Measured(fn(&Scheduler, &Command) -> Result<T>),
}

/// The result of a command that has been submitted: await it on any executor, or [`wait`](Self::wait) for it.
///
/// The command runs whether or not this is ever polled, and owns its host memory. Dropping or forgetting a
/// `Pending` is harmless: it does not block, cancel or free anything early. If the command then fails, the next use
/// of its output reports that, or else [`Context::finish`].
pub struct Pending<T> {
    command: Arc<Command>,
    value: Value<T>,
    scheduler: Arc<Scheduler>,
    listener: Listener,
    spins: u8,
}

impl<T> Unpin for Pending<T> {}

crate::debug!([T] Pending<T>, |pending| done: pending.command.is_done());

impl Pending<()> {
    pub(crate) fn of(scheduler: &Arc<Scheduler>, command: Arc<Command>) -> Self {
        Self::new(scheduler, command, Value::Known(Some(())))
    }

    /// The same future, whose result is how long the device worked on this launch, fill or copy. The context must have
    /// been opened with [`profiling`](crate::ContextBuilder::profiling). A gate or a host step takes no time there.
    ///
    /// ```
    /// let gpu = clinch::Context::builder().profiling(true).open()?;
    /// let time = gpu.buffer::<u8>(1 << 20)?.fill(7)?.device_time().wait()?;
    /// assert_eq!(time, gpu.take_timings()[0].duration);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn device_time(self) -> Pending<Duration> {
        let measure = |scheduler: &Scheduler, command: &Command| match scheduler.ledger.meter.is_profiling() {
            true => Ok(command.device_time()),
            false => {
                Err(Error::invalid("device times are not recorded; open the context with `profiling(true)`"))
            }
        };
        Pending::new(&self.scheduler, self.command, Value::Measured(measure))
    }

    /// Work that only the program can be sure to end, on a thread that may block in any way.
    pub(crate) fn on_thread(
        scheduler: &Arc<Scheduler>,
        role: &str,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Self {
        let completer = scheduler.gate();
        let pending = Self::of(scheduler, completer.command.clone());
        if !process::is_forked() {
            // Without a thread the completer is dropped, which fails the command.
            let _ = schedule::spawn(role, move || completer.finish(work()));
        }
        pending
    }
}

impl<T> Pending<T> {
    fn new(scheduler: &Arc<Scheduler>, command: Arc<Command>, value: Value<T>) -> Self {
        Self { command, value, scheduler: scheduler.clone(), listener: Listener::default(), spins: 0 }
    }

    pub(crate) fn with(scheduler: &Arc<Scheduler>, command: Arc<Command>, slot: Slot<T>) -> Self {
        Self::new(scheduler, command, Value::Shared(slot))
    }

    pub(crate) fn command(&self) -> &Arc<Command> {
        &self.command
    }

    /// Another future for the same command, without its result. So one thread can wait while another keeps the result.
    ///
    /// ```
    /// # let gpu = clinch::Context::new()?;
    /// let download = gpu.upload(vec![1, 2])?.download()?;
    /// download.completion().wait()?;
    /// assert!(download.is_done());
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn completion(&self) -> Pending<()> {
        Pending::of(&self.scheduler, self.command.clone())
    }

    /// A host step that also runs after a failure: it is told how the command has ended. The future that this gives ends
    /// after the step, and fails if the command has, or else if the step does.
    ///
    /// ```
    /// # let gpu = clinch::Context::new()?;
    /// let ((gate, opened), (sender, receiver)) = (gpu.gate(), std::sync::mpsc::channel());
    /// let told = opened.finally(move |outcome| sender.send(outcome.is_ok()))?;
    /// gate.fail("no input");
    /// assert!(told.wait().is_err());
    /// assert_eq!(receiver.try_recv(), Ok(false));
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn finally<E: Into<Box<dyn std::error::Error>>>(
        &self,
        step: impl FnOnce(Result<()>) -> Result<(), E> + Send + 'static,
    ) -> Result<Pending<()>> {
        process::ensure_usable()?;
        let command = self.command.clone();
        let step = Step::new(move || step(command.report()).map_err(|error| Error::of_step(error.into())));
        let after = smallvec![Dependency { command: self.command.clone(), needs_result: false }];
        let work = Work::Step(step.failing_with(&self.command));
        Ok(Pending::of(&self.scheduler, self.scheduler.hold(work, after, Ticket::default())))
    }

    /// Blocks until the command is done, and gives its result.
    pub fn wait(mut self) -> Result<T> {
        self.command.wait();
        self.take()
    }

    /// Blocks until the command is done or the time is up, and says whether it is done. If it is not, the command
    /// goes on, and this can be waited for again or dropped.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let gpu = clinch::Context::new()?;
    /// let (gate, opened) = gpu.gate();
    /// assert!(!opened.wait_timeout(Duration::from_millis(5)));
    /// gate.open();
    /// assert!(opened.wait_timeout(Duration::from_millis(5)));
    /// # Ok::<(), clinch::Error>(())
    /// ```
    #[must_use]
    pub fn wait_timeout(&self, limit: Duration) -> bool {
        let (deadline, mut listener) = (Instant::now().checked_add(limit), Listener::default());
        let done = poll_fn(|context| self.command.poll(&mut listener, context.waker()));
        self.is_done() || block_until(done, deadline).is_some()
    }

    /// Whether the command is done, without blocking. Unlike polling an OpenCL event, this is safe to act on: after
    /// `true`, [`wait`](Self::wait) returns at once. It can stay `false` for a moment after a later command's result has
    /// arrived, while another thread lets go of this one's host memory.
    #[must_use]
    pub fn is_done(&self) -> bool {
        self.command.check()
    }

    fn take(&mut self) -> Result<T> {
        self.command.report()?;
        let value = match &mut self.value {
            Value::Known(value) => value.take(),
            Value::Shared(slot) => slot.lock().take(),
            Value::Measured(measure) => Some(measure(&self.scheduler, &self.command)?),
        };
        value.ok_or_else(|| Error::invalid("this future has already given its result; await it only once"))
    }
}

impl<T: Send + 'static> Pending<T> {
    /// A host step: runs `step` on another thread once this is done, and gives its result. If this fails, or the
    /// step panics, so does whatever depends on the step.
    ///
    /// ```
    /// # let gpu = clinch::Context::new()?;
    /// let mut numbers = gpu.upload(vec![3, 1, 2])?;
    /// let sorted = numbers.download()?.then(|mut values| {
    ///     values.sort();
    ///     values
    /// });
    /// numbers.write_when(sorted)?; // nothing has blocked so far
    /// assert_eq!(numbers.to_vec()?, [1, 2, 3]);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn then<U: Send + 'static>(self, step: impl FnOnce(T) -> U + Send + 'static) -> Pending<U> {
        self.and_then(|value| Ok(step(value)))
    }

    fn and_then<U: Send + 'static>(self, step: impl FnOnce(T) -> Result<U> + Send + 'static) -> Pending<U> {
        let after = smallvec![Dependency { command: self.command.clone(), needs_result: true }];
        Pending::step(&self.scheduler.clone(), after, move || self.wait().and_then(step))
    }

    pub(crate) fn step(
        scheduler: &Arc<Scheduler>,
        after: Dependencies,
        step: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Self {
        let slot = Slot::default();
        let filled = slot.clone();
        let run = move || {
            let value = step()?;
            *filled.lock() = Some(value);
            Ok(())
        };
        Self::with(scheduler, scheduler.hold(Work::Step(Step::new(run)), after, Ticket::default()), slot)
    }
}

impl<T: Send + 'static, E: Into<Box<dyn std::error::Error>> + Send + 'static> Pending<Result<T, E>> {
    /// For a host step that returns a `Result`: its error fails this future, and whatever depends on it. An error of
    /// clinch's stays as it is, and any other becomes an [`Error::Host`] with its message.
    ///
    /// ```
    /// # let gpu = clinch::Context::new()?;
    /// let mut bytes = gpu.buffer::<u8>(16)?;
    /// let loaded = gpu.host_step(|| std::fs::read("no such file")).or_fail();
    /// let error = bytes.write_when(loaded).and_then(|_| bytes.to_vec()).unwrap_err();
    /// assert!(matches!(error.first_cause(), clinch::Error::Host { .. }));
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn or_fail(self) -> Pending<T> {
        self.and_then(|result| result.map_err(|error| Error::of_step(error.into())))
    }
}

impl Context {
    /// A host step that waits for nothing: runs `step` on another thread now. Commands can depend on it through
    /// [`write_when`](crate::DeviceSlice::write_when) and [`hold_until`](crate::DeviceSlice::hold_until).
    pub fn host_step<T: Send + 'static>(&self, step: impl FnOnce() -> T + Send + 'static) -> Pending<T> {
        Pending::step(&self.core.scheduler, Dependencies::new(), move || Ok(step()))
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Result<T>> {
        let this = self.get_mut();
        if this.spins < SPINNING_POLLS && this.command.place().is_some() {
            this.spins += 1;
            let start = Instant::now();
            while !this.command.check() {
                if start.elapsed() >= SPIN {
                    context.waker().wake_by_ref();
                    return Poll::Pending;
                }
                if this.scheduler.on_host_cores {
                    thread::yield_now();
                }
            }
        }
        this.command.poll(&mut this.listener, context.waker()).map(|()| this.take())
    }
}

/// Waits for the first of several commands, which may be of different contexts, and gives its position, or `None`
/// if there are none. The result stays in its [`Pending`].
///
/// ```
/// # let gpu = clinch::Context::new()?;
/// let (gate, opened) = gpu.gate();
/// let mut running = vec![opened.then(|()| "slow"), gpu.host_step(|| "quick")];
/// let first = clinch::first_done(&running).wait().unwrap();
/// assert_eq!(running.swap_remove(first).wait()?, "quick");
/// # gate.open();
/// # Ok::<(), clinch::Error>(())
/// ```
pub fn first_done<'a, T: 'a>(candidates: impl IntoIterator<Item = &'a Pending<T>>) -> FirstDone {
    let commands = candidates.into_iter().map(|pending| pending.command.clone()).collect();
    FirstDone { commands, listener: Listener::default() }
}

/// The future of [`first_done`].
#[must_use]
pub struct FirstDone {
    commands: Vec<Arc<Command>>,
    listener: Listener,
}

crate::debug!([] FirstDone, |first| candidates: first.commands.len());

impl FirstDone {
    /// Blocks until one of the commands is done.
    pub fn wait(self) -> Option<usize> {
        block_on(self)
    }
}

impl Future for FirstDone {
    type Output = Option<usize>;

    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Option<usize>> {
        let Self { commands, listener } = self.get_mut();
        let subscription = listener.arm(context.waker());
        match commands.iter().position(|command| !command.subscribe(&subscription)) {
            None if !commands.is_empty() => Poll::Pending,
            first => Poll::Ready(first),
        }
    }
}
