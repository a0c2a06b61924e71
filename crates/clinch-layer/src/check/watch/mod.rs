//! The means of seeing the program touch host memory. None is enough alone, so a [`Watch`] combines them.
//!
//! | Means | Sees | Where | For how long |
//! |---|---|---|---|
//! | [`fingerprint`] | writes, but not who made them | anywhere | always |
//! | [`pages`] | any thread | whole pages, off the stack | while any touch is an error |
//! | [`watchpoints`] | a few threads | the first and last word | always |
//! | [`stepping`] | the calling thread | anywhere | for some thousand instructions |
//! | interposed I/O, by way of [`filter`] | any thread | anywhere | always |

pub mod filter;
mod fingerprint;
#[cfg(target_arch = "x86_64")]
mod instruction;
#[cfg(target_arch = "x86_64")]
mod library;
pub mod pages;
pub mod signals;
#[cfg(target_arch = "x86_64")]
mod speculation;
#[cfg_attr(not(target_arch = "x86_64"), path = "no_stepping.rs")]
pub mod stepping;
pub mod watchpoints;

use clinch_model::region::Region;

use filter::Interest;
use fingerprint::Fingerprint;
pub use fingerprint::{Coverage, is_comparing};
use pages::Protection;

/// Rows of a rectangle past this many get no page protection.
const MOST_PROTECTED_ROWS: usize = 16;

/// Some host memory that is being watched. Dropping it gives the memory back as it was.
pub struct Watch {
    pub region: Region,
    /// Whether reads are of interest, and not only writes.
    pub reads: bool,
    /// Whether it gets the dear means: watchpoints and stepping.
    pub close: bool,
    /// Whether a correct program never makes a touch that is of interest.
    pub strict: bool,
    protections: Vec<Protection>,
    fingerprint: Option<Fingerprint>,
    _interest: Interest,
}

impl Watch {
    pub fn new(region: Region, reads: bool, close: bool) -> Watch {
        let interest = Interest::new(region.span());
        Watch {
            region,
            reads,
            close,
            strict: false,
            protections: Vec::new(),
            fingerprint: None,
            _interest: interest,
        }
    }

    /// Remembers the contents. No command may still be writing them.
    pub fn remember(&mut self, coverage: Coverage) {
        self.fingerprint = Fingerprint::take(&self.region, coverage);
    }

    /// Remembers the contents anew, as thoroughly as before.
    pub fn remember_again(&mut self) {
        self.fingerprint =
            self.fingerprint.and_then(|before| Fingerprint::take(&self.region, before.coverage));
    }

    /// Whether the contents differ from those remembered. This ends the protection of its pages.
    pub fn has_changed(&mut self) -> bool {
        self.unprotect();
        self.fingerprint.is_some_and(|before| before.differs(&self.region))
    }

    /// Protects its whole pages. The driver must have no more use for them, and the watch must be strict: a system
    /// call fails on such a page.
    pub fn protect(&mut self) {
        if self.protections.is_empty() {
            self.protections = pages::protect(self.region.rows().take(MOST_PROTECTED_ROWS), self.reads);
        }
    }

    pub fn unprotect(&mut self) {
        self.protections.clear();
    }
}
