//! The rule `use-after-release`: a handle is used after the program has given up its last reference.

use super::Judge;
use super::kernels::{Given, NO_INDEX};
use super::objects::{Detail, describe, noun, one, releaser};
use crate::handles::{Handle, Kind};
use crate::{Finding, Origin, Rule, Severity};

impl Judge {
    /// A call begins, with these handles among its arguments.
    #[inline]
    pub fn entered(&mut self, handles: impl IntoIterator<Item = (Kind, usize)>) {
        let host = self.host;
        self.check_frames(|| host.call());
        handles.into_iter().for_each(|(kind, address)| self.passed(kind, address));
    }

    /// The program passes a handle to the current call.
    #[inline]
    pub(super) fn passed(&mut self, kind: Kind, address: usize) {
        self.passed_if(kind, address, None);
    }

    /// The same, if a `guess` holds.
    #[inline]
    pub(super) fn passed_if(&mut self, kind: Kind, address: usize, guess: Option<&str>) {
        if let Some(handle) = self.handles.get(kind, address).filter(|handle| !handle.is_usable())
            && self.host.callback().is_none_or(|callback| callback.handle != address)
        {
            let finding = after_release(handle, self.host.call(), false);
            self.report(finding.resting_on(guess));
        }
    }

    /// Whether the address of a freed allocation may since have been given to ordinary memory.
    pub(super) fn may_be_reused(&self, address: usize) -> bool {
        !self.host.is_quarantined(address) && !self.host.is_unmapped(&(address..address + 1))
    }

    /// The program gives a transfer this address, which may be that of any memory.
    pub(super) fn pointer_passed(&mut self, address: usize) {
        let is_freed = self.handles.get(Kind::Pointer, address).is_some_and(|handle| !handle.is_usable());
        if is_freed && self.host.is_quarantined(address) {
            self.passed(Kind::Pointer, address);
        }
    }

    pub(super) fn stale_argument(&mut self, launched: Origin, &Given { named, index, set, .. }: &Given) {
        let handle = self.handles.get(named.kind, named.address).filter(|it| it.created.number == named.made);
        let what = one(handle.map_or(named.kind.noun(), noun));
        let label = if index == NO_INDEX {
            "declared here".to_owned()
        } else {
            format!("set as argument {index} here")
        };
        let mut finding = Finding::new(
            Rule::UseAfterRelease,
            Severity::Error,
            format!("a kernel is launched with {what} that was released"),
        )
        .site(set.site("set", label))
        .why("a kernel holds no reference to its arguments; only a launch does")
        .fix("release it after the last launch, or set the argument again");
        finding.sites.extend(
            handle
                .and_then(|it| it.released)
                .map(|it| it.site("released", "its last reference is released here")),
        );
        finding.object = handle.map(describe);
        self.report(finding.site(launched.site("used", "launched here")));
    }
}

/// The finding for the call `at`, which uses a dead handle or, if `is_release`, releases it again.
pub(super) fn after_release(handle: &Handle<Detail>, at: Origin, is_release: bool) -> Finding {
    let (released, object) = (handle.released.unwrap_or_default(), one(noun(handle)));
    let finding =
        |message| Finding::new(Rule::UseAfterRelease, Severity::Error, message).object(describe(handle));
    if handle.kind == Kind::Pointer {
        let (what, label) = if is_release {
            ("freed twice", "freed again here")
        } else {
            ("used after it was freed", "used here")
        };
        return finding(format!("{object} is {what}"))
            .site(released.site("released", "freed here"))
            .site(at.site("used", label))
            .fix(format!("call `{}` once, after the last use", releaser(handle)));
    }
    let (verb, label, fix) = if is_release {
        let fix = "release each reference once, and retain a handle that a query gave before releasing it";
        ("released", "released again here", fix.to_owned())
    } else {
        (
            "used",
            "used here",
            format!("move the `{}` after the last use, or retain the handle first", releaser(handle)),
        )
    };
    finding(format!("{object} is {verb} after its last release"))
        .site(released.site("released", "the program's last reference is released here"))
        .site(at.site("used", label))
        .why(
            "once its releases match its creation and retains, a handle is dead, even if the object lives on",
        )
        .fix(fix)
}
