//! The rule `use-after-release`: a handle is used after the program has given up its last reference.

use super::Judge;
use super::commands::NewCommand;
use super::kernels::Named;
use super::objects::{Detail, describe, noun, one};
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
            let finding = after_release(handle, self.host.call(), "used", "used here").fix(format!(
                "move the `{}` after the last use, or retain the handle first",
                kind.releaser()
            ));
            self.report(finding.resting_on(guess));
        }
    }

    pub(super) fn stale_argument(&mut self, command: &NewCommand, named: Named, index: usize, set: Origin) {
        let handle = self.handles.get(named.kind, named.address).filter(|it| it.created.number == named.made);
        let what = one(handle.map_or(named.kind.noun(), noun));
        let label = if index == usize::MAX {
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
        self.report(finding.site(command.origin.site("used", "launched here")));
    }
}

pub(super) fn after_release(
    handle: &Handle<Detail>,
    at: Origin,
    verb: &'static str,
    label: &'static str,
) -> Finding {
    let message = format!("{} is {verb} after its last release", one(noun(handle)));
    Finding::new(Rule::UseAfterRelease, Severity::Error, message)
        .site(
            handle
                .released
                .unwrap_or_default()
                .site("released", "the program's last reference is released here"),
        )
        .site(at.site("used", label))
        .object(describe(handle))
        .why(
            "once its releases match its creation and retains, a handle is dead, even if the object lives on",
        )
}
