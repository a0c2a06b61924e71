//! The rule `blocking-in-callback`.

use super::Judge;
use super::host::Callback;
use crate::{Finding, Rule, Severity};

impl Judge {
    /// The current call is one that the callback of an event or a memory object may not make.
    pub fn blocks(&mut self) {
        // The specification sets no such limit for the other kinds of callback.
        let is_limited = |callback: &Callback| {
            matches!(callback.registered.call, "clSetEventCallback" | "clSetMemObjectDestructorCallback")
        };
        let Some(callback) = self.host.callback().filter(is_limited) else { return };
        let finding = Finding::new(
            Rule::BlockingInCallback,
            Severity::Error,
            format!("a callback calls `{}`, which blocks", self.host.call().call),
        )
        .site(callback.registered.site("registered", "the callback is registered here"))
        .site(self.host.call().site("blocked", "this blocks inside it"))
        .why("a callback may run on the very thread that the driver needs to make progress")
        .fix("use the non-blocking form and flush, or hand the work to another thread");
        self.report(finding);
    }
}
