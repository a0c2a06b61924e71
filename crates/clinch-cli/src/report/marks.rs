//! Which line the terminal quotes for each site of a finding, and how it tells of the rest of the stack.

use std::collections::BTreeSet;

use super::{Finding, Frame, Site};
use crate::symbols::plain_name;

/// Lines of one stack.
const MOST_FRAMES: usize = 8;

/// A site as it is shown.
pub struct Mark<'a> {
    site: &'a Site,
    /// The place in the stack of the frame to quote.
    depth: usize,
    /// How notes refer to it: by its number, which tells the order of events from the order of lines.
    name: Option<String>,
    pub text: String,
    pub primary: bool,
    /// Whether every frame of its stack is to be shown.
    is_full: bool,
}

impl<'a> Mark<'a> {
    pub fn frame(&self) -> Option<&'a Frame> {
        self.site.stack.get(self.depth)
    }

    /// The function that the quoted line calls.
    pub fn call(&self) -> String {
        let Some(inner) = self.depth.checked_sub(1) else { return self.site.call.clone() };
        if Some(self.depth) == self.site.focus() && !self.site.call.is_empty() {
            return self.site.call.clone();
        }
        function(&self.site.stack[inner])
            .and_then(|name| name.rsplit("::").next().map(String::from))
            .unwrap_or_default()
    }

    /// What happened and its whole stack, for a site with no source to quote.
    pub fn in_full(&self) -> String {
        listed(&self.text, self.site, 0, self.is_full)
    }
}

/// The sites of a finding, and then the place that made its object.
pub fn of(finding: &Finding, is_full: bool) -> Vec<Mark<'_>> {
    let sites = &finding.sites;
    let threads: BTreeSet<_> = sites.iter().map(|site| site.thread).filter(|&thread| thread != 0).collect();
    let numbered = sites.iter().enumerate().map(|(index, site)| {
        let (name, mut text) = match sites.len() {
            1 => ("this".into(), site.description()),
            _ => (format!("({})", index + 1), format!("({}) {}", index + 1, site.description())),
        };
        if threads.len() > 1 && site.thread != 0 {
            text += &format!(", on thread {}", site.thread);
        }
        let depth = sites.iter().filter_map(|other| parting(site, other)).max().or(site.focus()).unwrap_or(0);
        Mark { site, depth, name: Some(name), text, primary: Some(index) == finding.primary(), is_full }
    });
    let created = finding.object.as_ref().and_then(|object| {
        let site =
            object.created.as_ref().filter(|made| sites.iter().all(|other| other.stack != made.stack))?;
        let depth = site.focus()?;
        // Objects are often made by one helper, whose line alone would not say which object this is.
        let caller = site.stack[depth + 1..].iter().find(|frame| !frame.is_foreign() && frame.line.is_some());
        let caller =
            caller.and_then(|frame| Some(format!(", for `{}` at {}", function(frame)?, frame.place())));
        let text = format!("the {} was made here{}", object.kind, caller.unwrap_or_default());
        Some(Mark { site, depth, name: None, text, primary: false, is_full })
    });
    numbered.chain(created).collect()
}

/// For two sites on one line of a helper: how far out the stack of the first is when it parts from the second.
fn parting(site: &Site, other: &Site) -> Option<usize> {
    let (start, other_start) = (site.focus()?, other.focus()?);
    let mut pairs = site.stack[start..].iter().zip(&other.stack[other_start..]);
    let depth = start + pairs.position(|(a, b)| (&a.file, a.line) != (&b.file, b.line))?;
    (site.stack[depth].line.is_some() && !site.stack[depth].is_foreign()).then_some(depth)
}

/// Notes on how the quoted lines were reached. Sites that were reached in the same way share one.
pub fn callers(quoted: &[&Mark<'_>]) -> Vec<String> {
    let mut left: Vec<_> = quoted.iter().filter(|mark| mark.name.is_some()).collect();
    let mut notes = Vec::new();
    while let Some(&first) = left.first() {
        let (stack, name) = (&first.site.stack, first.name.as_deref().unwrap_or_default());
        let Some(function) = stack.first().and_then(function).filter(|_| first.depth == 0) else {
            left.remove(0);
            notes.extend(
                (stack.len() > 1)
                    .then(|| listed(&format!("the stack of {name}:"), first.site, 0, first.is_full)),
            );
            continue;
        };
        let alike = |mark: &Mark<'_>| {
            let other = &mark.site.stack;
            mark.depth == 0
                && other[0].function == stack[0].function
                && other[1..].iter().map(Frame::place).eq(stack[1..].iter().map(Frame::place))
        };
        let names: Vec<_> =
            left.extract_if(.., |mark| alike(mark)).filter_map(|mark| mark.name.as_deref()).collect();
        if stack[1..].iter().any(|frame| first.is_full || !frame.is_foreign()) {
            let verb = if names.len() == 1 { "is" } else { "are" };
            notes.push(listed(
                &format!("{} {verb} in `{function}`, called from:", names.join(" and ")),
                first.site,
                1,
                first.is_full,
            ));
        }
    }
    notes
}

fn function(frame: &Frame) -> Option<String> {
    frame.function.as_deref().map(plain_name)
}

/// A heading over the stack from `start` outwards. Unless it `is_full`, it has only some of the frames that are
/// not the user's own: the one that made the call, the first with a name beyond any wrappers, and the one by which the user's code left.
pub fn listed(heading: &str, site: &Site, start: usize, is_full: bool) -> String {
    if is_full {
        return under(heading, site.stack.iter().skip(start), usize::MAX);
    }
    let caller = site.stack.iter().position(|frame| frame.function.is_some() && !frame.is_wrapper());
    let focus = site.focus().unwrap_or(0);
    let all_foreign = site.frame().is_none_or(Frame::is_foreign);
    let wanted = |&(index, frame): &(usize, &Frame)| {
        all_foreign || !frame.is_foreign() || index + 1 == focus || index == 0 || Some(index) == caller
    };
    let frames = site.stack.iter().enumerate().skip(start).filter(wanted).map(|(_, frame)| frame);
    under(heading, frames, MOST_FRAMES)
}

/// A heading over a stack with the frames of libraries too, since a crash is often in one of them.
pub fn whole_stack(heading: &str, site: &Site) -> String {
    under(heading, site.stack.iter(), site.focus().unwrap_or(0) + 2 * MOST_FRAMES)
}

fn under<'a>(heading: &str, frames: impl Iterator<Item = &'a Frame>, most: usize) -> String {
    let line = |frame: &Frame| match function(frame) {
        Some(function) => format!("{function} at {}", frame.place()),
        None => frame.place(),
    };
    let mut lines: Vec<_> = frames.map(line).collect();
    if lines.len() > most {
        let rest = lines.split_off(most - 1).len();
        lines.push(format!("and {rest} more"));
    }
    lines.iter().fold(heading.into(), |text, line| text + "\n  " + line)
}
