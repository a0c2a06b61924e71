//! The rule `use-after-fork`: a child calls OpenCL, though it has only the forking thread of its parent's driver.

use clinch_sys::{CL_INVALID_DEVICE, cl_int};

use super::Judge;
use crate::{Finding, Origin, Record, Rule, Severity};

pub struct Fork {
    /// The parent's first call.
    parents_call: Origin,
    forked: Origin,
    /// The child's first call that needs the driver, and the provisional finding about it.
    first: Option<(Origin, u64)>,
}

impl Fork {
    fn finding(&self, first: Origin) -> Finding {
        Finding::new(Rule::UseAfterFork, Severity::Warning, "a forked child calls OpenCL after its parent has")
            .site(self.parents_call.site("started", "the parent starts the driver here"))
            .site(self.forked.site("forked", "the child gets the driver's memory, but none of its threads"))
            .site(first.site("called", "the child calls OpenCL here"))
            .why("the specification says nothing of `fork`; most drivers hang or fail in the child, even with a new context")
            .fix("fork before the first OpenCL call, or start the child with `exec`, as Python's `spawn` method does")
    }
}

impl Judge {
    /// This process is the child of the fork at `forked`, and its parent first called OpenCL at `parents_call`.
    pub fn forked(&mut self, parents_call: Origin, forked: Origin) {
        self.fork = Some(Fork { parents_call, forked, first: None });
    }

    /// Such a child makes a call. Gives whether the judge must hear of later ones.
    pub fn called_after_fork(&mut self) -> bool {
        let (call, host) = (self.host.call(), self.host);
        // Destructors release what the child has inherited, and a query needs no thread.
        let needs_driver =
            !["clRelease", "clRetain", "clGet", "clSVMFree"].iter().any(|start| call.call.starts_with(start));
        match &mut self.fork {
            // The call may hang, and a finding that names a later wait as well would then never come.
            Some(fork @ Fork { first: None, .. }) if needs_driver => {
                fork.first = Some((call, host.send_provisional(fork.finding(call))));
                false
            }
            fork => fork.as_ref().is_some_and(|fork| fork.first.is_none()),
        }
    }

    /// The finding, if the current call fails only because this is such a child. NVIDIA's driver then says that a device
    /// is invalid, in calls that are given none.
    pub(super) fn failed_after_fork(&self, code: cl_int) -> Option<Finding> {
        let call = self.host.call();
        let is_due_to_fork =
            code == CL_INVALID_DEVICE && matches!(call.call, "clGetPlatformInfo" | "clGetDeviceIDs");
        let fork = self.fork.as_ref().filter(|_| is_due_to_fork)?;
        Some(fork.finding(call).note("this driver refuses the child's call with `CL_INVALID_DEVICE`"))
    }

    /// The current call blocks, which is where such a child usually hangs.
    pub(super) fn waits_after_fork(&mut self) {
        let Some(fork) = self.fork.take() else { return };
        let (waits, Some((first, id))) = (self.host.call(), fork.first) else { return };
        let mut finding = Finding { stalled: true, ..fork.finding(first) };
        finding.sites.extend((waits != first).then(|| waits.site("waits", "this may never return")));
        self.report(finding);
        self.host.send(Record::Withdrawn { id });
    }
}
