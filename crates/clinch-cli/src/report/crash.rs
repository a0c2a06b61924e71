//! Where a process crashed.

use clinch_model::record::{self, Process};
use serde::{Deserialize, Serialize};

use super::{Site, marks, pid};
use crate::launch::signal_name;
use crate::symbols::Symbolizer;

/// A [`record::Crash`] with its stacks resolved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Crash {
    #[serde(rename = "pid", with = "pid")]
    pub process: Process,
    pub signal: String,
    /// The address that could not be read or written.
    pub address: Option<u64>,
    /// Its call is the OpenCL function that the thread was in, if any.
    pub site: Site,
    pub last_call: Option<Site>,
}

impl Crash {
    pub(super) fn new(symbols: &mut Symbolizer, process: Process, raw: &record::Crash) -> Crash {
        Crash {
            process,
            signal: signal_name(raw.signal),
            address: raw.address,
            site: symbols.site(process, &raw.site),
            last_call: raw.last_call.as_ref().map(|site| symbols.site(process, site)),
        }
    }

    /// The signal, and what brought it on.
    pub fn headline(&self) -> String {
        let mut text = format!("process {} got {}", self.process.pid, self.signal);
        text.extend(self.address.map(|address| format!(" for address {address:#x}")));
        if !self.site.call.is_empty() {
            text += &format!(" inside `{}`", self.site.call);
        }
        text
    }

    /// The stack of the crash, and that of the last OpenCL call, each under a heading.
    pub fn stacks(&self) -> Vec<String> {
        let own = match self.site.stack.is_empty() {
            true => "its stack could not be read".into(),
            false => marks::whole_stack("it crashed in:", &self.site),
        };
        let last = self.last_call.iter().map(|site| {
            let heading = format!("the last OpenCL call was `{}`, number {}", site.call, site.call_number);
            marks::listed(&(heading + if site.stack.is_empty() { "" } else { ", from:" }), site, 0, false)
        });
        [own].into_iter().chain(last).collect()
    }

    /// All of it as one text.
    pub fn in_full(&self) -> String {
        [vec![self.headline()], self.stacks()].concat().join("\n")
    }
}
