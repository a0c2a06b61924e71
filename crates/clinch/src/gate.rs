//! Events that the program completes itself.

use crate::{Context, Error, Pending, schedule::Completer};

/// Holds commands back until the program opens it, like an OpenCL user event.
///
/// The commands wait on the host, so unrelated work passes them and objects can be dropped meanwhile. A gate that
/// is dropped unopened fails them.
///
/// ```
/// # let gpu = clinch::Context::new()?;
/// let (gate, opened) = gpu.gate();
/// let mut buffer = gpu.buffer::<u8>(4)?;
/// buffer.hold_until(&opened)?;
/// let filled = buffer.fill(9)?;
/// assert!(!filled.is_done());
/// gate.open();
/// assert_eq!(buffer.to_vec()?, [9; 4]);
/// # Ok::<(), clinch::Error>(())
/// ```
#[must_use = "dropping a gate fails the commands behind it"]
pub struct Gate {
    completer: Option<Completer>,
    context: Context,
}

crate::debug!([] Gate, |gate| context: gate.context);

impl Context {
    /// A closed gate, and the future that ends when it is opened.
    pub fn gate(&self) -> (Gate, Pending<()>) {
        let completer = self.core.scheduler.gate();
        let opened = Pending::of(&self.core.scheduler, completer.command.clone());
        (Gate { completer: Some(completer), context: self.clone() }, opened)
    }
}

impl Gate {
    /// Lets the commands behind it go.
    pub fn open(mut self) {
        self.end(Ok(()));
    }

    /// Fails the commands behind it, with [`Error::Host`] and this reason as their first cause.
    pub fn fail(mut self, reason: impl Into<String>) {
        self.end(Err(Error::host(reason)));
    }

    fn end(&mut self, result: crate::Result<()>) {
        if let Some(completer) = self.completer.take() {
            completer.finish(result);
        }
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.end(Err(Error::host("a gate was dropped without being opened; call `open` on every path")));
    }
}
