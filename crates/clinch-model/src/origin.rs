//! Where something happened, in a form that is cheap to keep.

use crate::finding::{Site, StackId, Text};

/// A call or an access of the program. It becomes a [`Site`] if it turns out to be part of a finding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The function called. Empty for a plain load or store.
    pub call: &'static str,
    /// Where it happened.
    pub stack: StackId,
    /// The thread that did it.
    pub thread: u32,
    /// Its place among the OpenCL calls of the process.
    pub number: u64,
}

impl Origin {
    /// This as a site, with its part in the finding and the words under its source line.
    pub fn site(self, role: &'static str, label: impl Into<Text>) -> Site {
        let Origin { call, stack, thread, number } = self;
        Site { role: role.into(), call: call.into(), stack, number, thread, label: label.into() }
    }
}
