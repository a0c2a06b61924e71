//! Checked mode: testing each launch against what its declaration promises.
//!
//! The launch is held until its dependencies are done, and then carried out by a thread. The kernel gets a
//! [copy](guarded) of each buffer, with known bytes, called *junk*, on both sides and in the place of an `Out`. After
//! each run, what it may not write must be as it was.
//!
//! One run cannot show that all of an `Out` was written, because the kernel may have written bytes that equal the junk.
//! So it runs again with other junk, and the [results](outcomes) must be the same. Only then are they copied to the
//! real buffers.

mod guarded;
mod outcomes;

use super::{
    Declaration, Value,
    admission::Alias,
    launch::{Operand, set_aliases},
};
use crate::{
    Error, Result,
    driver::{self, Direction, HostSpan, Launch, Memory, Operation, Queue, Setting, Shape, Transfer},
    schedule::{CHECKING, Command, Completer, Lane, Ledger, Sent, Work, catch},
    sync::Mutex,
};
use guarded::{Buffer, Guarded, Junk, Margins};
use std::sync::Arc;

/// What the checked launches of one context share.
pub(crate) struct Checker {
    context: Arc<driver::Context>,
    ledger: Arc<Ledger>,
    /// Each launch has a queue to itself, so that it never stands behind one that fails.
    idle_queues: Mutex<Vec<Queue>>,
}

/// A launch, with all that its test needs. It holds no handle to the context, whose closing waits for it.
struct Job {
    checker: Arc<Checker>,
    launch: Launch,
    lane: Arc<str>,
    buffers: Vec<Buffer>,
    /// Those that the kernel writes. It gets the real ones, which are put back as they were before each further run.
    images: Vec<(Arc<Memory>, driver::Pixels)>,
    aliases: Vec<Alias>,
    may_print: bool,
}

impl Checker {
    pub(crate) fn new(context: &Arc<driver::Context>, ledger: &Arc<Ledger>) -> Self {
        Self { context: context.clone(), ledger: ledger.clone(), idle_queues: Mutex::default() }
    }

    /// The work that stands for `launch`, whose memory arguments are still to be set.
    #[cold]
    pub(super) fn work(
        self: &Arc<Self>,
        declaration: &Declaration,
        lane: &Lane,
        mut launch: Launch,
        values: &[Value<'_>],
        operands: &[Operand<'_>],
        aliases: &[Alias],
    ) -> Work {
        let (mut buffers, mut images) = (Vec::new(), Vec::new());
        for &Operand { index, region, writes, overwrites, .. } in operands {
            let Some(memory) = region.object.memory().filter(|_| !region.bytes.is_empty()).cloned() else {
                continue;
            };
            if let Value::Image(_, image) = values[index] {
                images.extend(writes.map(|_| (memory.clone(), image.all())));
                launch.settings[index] = Setting::Memory(Some(memory));
                continue;
            }
            // Nothing can write to `constant` memory, and a device has little of it.
            let is_constant = |index: usize| declaration.parameters[index].is_in_constant_space;
            let margins = match is_constant(index)
                || aliases.iter().any(|it| it.of == index && is_constant(it.index))
            {
                true => Margins::default(),
                false => Margins::around(region.bytes.len(), region.object.context.device()),
            };
            let (label, element_size) = (declaration.label(index), declaration.roles[index].element_size());
            let bytes = region.bytes.clone();
            buffers.push(Buffer { index, label, element_size, memory, bytes, writes, overwrites, margins });
        }
        let (checker, lane, may_print) = (self.clone(), lane.name.clone(), declaration.program.may_print());
        let job = Job { checker, launch, lane, buffers, images, aliases: aliases.to_vec(), may_print };
        Work::Host(Box::new(|completer: Completer| {
            CHECKING.run(|| {
                let panicked =
                    |_| Error::host("the test of a launch panicked; see the message that it printed");
                let result = catch(|| job.run(&completer.command)).map_err(panicked);
                completer.finish(result.and_then(|tested| tested));
            })
        }))
    }
}

/// A queue on which every command is waited for at once.
struct Blocking<'a> {
    checker: &'a Checker,
    queue: &'a Queue,
}

impl Blocking<'_> {
    fn run(&self, operation: Operation) -> Result<Sent<'_>> {
        let mut sent = Sent::start(&self.checker.ledger, self.queue, operation)?;
        sent.wait().map(|()| sent)
    }

    fn write(&self, memory: &Arc<Memory>, shape: Shape, bytes: &[u8]) -> Result<()> {
        // SAFETY: the transfer only reads, and is over before `run` returns.
        let host = unsafe { HostSpan::new(bytes.as_ptr().cast_mut(), bytes.len()) };
        self.transfer(Transfer { direction: Direction::Up, memory: memory.clone(), shape, host })
    }

    fn read(&self, memory: &Arc<Memory>, shape: Shape, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the bytes are borrowed exclusively, and the transfer is over before `run` returns.
        let host = unsafe { HostSpan::new(bytes.as_mut_ptr(), bytes.len()) };
        self.transfer(Transfer { direction: Direction::Down, memory: memory.clone(), shape, host })
    }

    fn transfer(&self, transfer: Transfer) -> Result<()> {
        if transfer.host.len() == 0 { Ok(()) } else { self.run(Operation::Transfer(transfer)).map(drop) }
    }
}

impl Job {
    fn run(mut self, command: &Command) -> Result<()> {
        let checker = self.checker.clone();
        let idle = checker.idle_queues.lock().pop();
        let queue =
            idle.map_or_else(|| Queue::new(&checker.context, checker.ledger.meter.is_profiling()), Ok)?;
        let tested = self.test(&Blocking { checker: &checker, queue: &queue }, command);
        checker.idle_queues.lock().push(queue);
        tested.map_err(|error| match error {
            Error::DeviceFull { detail } => Error::DeviceFull {
                detail: format!(
                    "checked mode copies the buffers of `{}`, and {detail}",
                    self.launch.kernel.name()
                ),
            },
            other => other,
        })
    }

    fn test(&mut self, queue: &Blocking<'_>, command: &Command) -> Result<()> {
        let kernel = self.launch.kernel.name().to_owned();
        let guard = |buffer| Guarded::copy_of(buffer, &kernel, queue);
        let mut copies: Vec<_> = self.buffers.iter().map(guard).collect::<Result<_>>()?;
        let mut launch = self.launch.clone();
        for copy in &copies {
            launch.settings[copy.buffer.index] = Setting::Memory(Some(copy.for_the_kernel()));
        }
        set_aliases(&mut launch, &self.aliases);
        let mut saved_images = Vec::new();
        for (image, pixels) in &self.images {
            let mut bytes = vec![0; pixels.bytes()];
            queue.read(image, Shape::Image(*pixels), &mut bytes)?;
            saved_images.push(bytes);
        }

        let mut is_first = true;
        let run = |copies: &mut [Guarded<'_>], junk: Junk| {
            for ((image, pixels), bytes) in self.images.iter().zip(&saved_images).filter(|_| !is_first) {
                queue.write(image, Shape::Image(*pixels), bytes)?;
            }
            copies.iter_mut().try_for_each(|copy| copy.reset(junk, queue))?;
            let ran = queue.run(Operation::Launch(launch.clone()))?;
            if std::mem::take(&mut is_first) {
                ran.time(&self.lane, command)?;
            }
            copies.iter().map(|copy| copy.inspect(queue)).collect()
        };
        let outcome = outcomes::agreed(&mut copies, self.may_print, run)?;
        // After a part of the results has been copied, a failure leaves a mix. It fails the buffers, so none sees that.
        (self.buffers.iter().zip(&outcome)).try_for_each(|(buffer, bytes)| {
            queue.write(&buffer.memory, Shape::Linear(buffer.bytes.start), bytes)
        })
    }
}
