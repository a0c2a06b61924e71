//! The report as text, in the manner of a compiler.

use std::collections::{BTreeSet, HashMap, HashSet};

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};
use clinch_model::{NoticeKind, Rule, Severity};

use super::marks::{self, Mark};
use super::source::{Sources, short_path};
use super::{Finding, Frame, Notice, Options, Report, Site, counted};
use crate::launch::Ending;
use crate::output::{diagnose, printable, say};

/// The terminal gets this many findings, errors first. The files get all.
const MOST_FINDINGS: usize = 50;

/// The terminal gets this many crashes.
const MOST_CRASHES: usize = 5;

/// The width at which notes are wrapped.
const NOTE_WIDTH: usize = 100;

/// Shows findings, each once, whether during the run or after it.
#[derive(Default)]
pub struct Terminal {
    sources: Sources,
    /// The count that each was shown with.
    shown: HashMap<super::Group, u64>,
    /// The releases and frees that have been shown as the cause of a finding.
    culprits: HashSet<(Rule, Severity, Vec<Frame>)>,
    without_lines: BTreeSet<String>,
    full_stacks: bool,
    quiet: bool,
}

impl Terminal {
    pub fn new(options: &Options) -> Terminal {
        Terminal { full_stacks: options.full_stacks, quiet: options.quiet, ..Terminal::default() }
    }

    /// Shows a finding, unless it has been shown or too many have.
    pub fn show(&mut self, finding: &Finding) {
        let group = finding.group();
        if self.quiet || self.shown.len() >= MOST_FINDINGS || self.shown.contains_key(&group) {
            return;
        }
        self.shown.insert(group, finding.count);
        if let Some(culprit) = finding
            .culprit()
            .filter(|it| !self.culprits.insert((finding.rule, finding.severity, it.identity())))
        {
            let place = |site: &Site| site.frame().map(Frame::place).unwrap_or_default();
            let others = finding
                .sites
                .iter()
                .filter(|site| !std::ptr::eq(*site, culprit))
                .map(|site| format!("`{}` at {}", site.call, place(site)));
            let (cause, others) = (place(culprit), others.collect::<Vec<_>>().join(" and "));
            remark(
                Level::NOTE,
                &format!("what is {} at {cause} also gives `{}` with {others}", culprit.role, finding.rule),
            );
            return say("");
        }
        say(&self.render(finding, &Renderer::styled()));
        say("");
    }

    /// A finding in full.
    pub fn render(&mut self, finding: &Finding, renderer: &Renderer) -> String {
        let finding = &*super::kept::shortened(finding);
        let marks = marks::of(finding, self.full_stacks);
        for frame in marks.iter().filter_map(|mark| mark.frame()) {
            match (&frame.file, frame.line) {
                (Some(file), Some(_)) => self.sources.load(file),
                _ => self.without_lines.extend(frame.module_name().map(String::from)),
            }
        }
        let level = match finding.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let title = level.primary_title(printable(&finding.message)).id(finding.rule.name());
        renderer.render(&[title.elements(self.snippets(&marks)).elements(self.notes(finding, &marks))])
    }

    /// Shows what is left of the report, and sums it up.
    pub fn conclude(mut self, report: &Report) {
        if self.quiet {
            return remark(Level::INFO.with_name("clinch"), &summary(report));
        }
        let mut findings: Vec<_> = report.new_findings().collect();
        if findings.len() > MOST_FINDINGS {
            findings.sort_by_key(|finding| finding.severity != Severity::Error);
        }
        findings.iter().for_each(|finding| self.show(finding));
        for finding in &findings {
            if self.shown.get(&finding.group()).is_some_and(|&count| count != finding.count) {
                let frame = finding.primary().and_then(|index| finding.sites[index].frame());
                let place = frame.map(|frame| format!(" at {}", frame.place())).unwrap_or_default();
                remark(
                    Level::NOTE,
                    &format!("`{}`{place} happened {} times in all", finding.rule, finding.count),
                );
            }
        }
        let hidden = findings.iter().filter(|finding| !self.shown.contains_key(&finding.group())).count();
        if hidden > 0 {
            remark(Level::NOTE, &format!("{hidden} more not shown; `--json FILE` gives them all"));
        }
        show_crashes(report);
        report.notices.iter().for_each(show_notice);
        if !self.without_lines.is_empty() {
            let modules = Vec::from_iter(self.without_lines).join(", ");
            remark(Level::HELP, &format!("for source lines, build with `-g`: {modules}"));
        }
        if let Some(finding) = findings.first() {
            remark(
                Level::HELP,
                &format!("for a wrong and a right example, run `clinch explain {}`", finding.rule),
            );
        }
        if report.failure.is_none() || !findings.is_empty() {
            remark(Level::INFO.with_name("clinch"), &summary(report));
        }
    }

    fn span(&self, mark: &Mark<'_>) -> Option<std::ops::Range<usize>> {
        let frame = mark.frame()?;
        self.sources.get(frame.file.as_ref()?)?.span(frame.line?, frame.column, &mark.call())
    }

    /// One quotation for each file, the primary site's first.
    fn snippets<'a>(&'a self, marks: &'a [Mark<'a>]) -> Vec<Element<'a>> {
        let file_of = |mark: &Mark<'a>| mark.frame()?.file.as_deref();
        let mut quoted: Vec<_> =
            marks.iter().filter_map(|mark| Some((file_of(mark)?, self.span(mark)?, mark))).collect();
        quoted.sort_by_key(|(_, _, mark)| !mark.primary);
        let mut elements = Vec::new();
        if let Some(frame) =
            marks.iter().find(|mark| mark.primary && self.span(mark).is_none()).and_then(|mark| mark.frame())
        {
            // Code that a runtime has compiled lies in no file, and has only its name.
            let name = frame.function.clone().filter(|_| frame.module.is_none() && frame.file.is_none());
            elements.push(Origin::path(printable(&name.unwrap_or_else(|| frame.place()))).into());
        }
        while let Some(&(file, ..)) = quoted.first() {
            let annotations = quoted.extract_if(.., |(other, ..)| *other == file).map(|(_, span, mark)| {
                let kind = if mark.primary { AnnotationKind::Primary } else { AnnotationKind::Context };
                kind.span(span).label(printable(&mark.text))
            });
            let text = self.sources.get(file).map_or("", |source| &source.text);
            elements.push(
                Snippet::source(text).path(printable(short_path(file))).annotations(annotations).into(),
            );
        }
        elements
    }

    fn notes(&self, finding: &Finding, marks: &[Mark<'_>]) -> Vec<Element<'static>> {
        let note = |text: &str| Level::NOTE.message(printable(text)).into();
        let (quoted, unquoted): (Vec<_>, Vec<_>) = marks.iter().partition(|mark| self.span(mark).is_some());
        let stacks = unquoted.into_iter().map(Mark::in_full).chain(marks::callers(&quoted));
        let mut notes: Vec<_> = stacks.map(|text| note(&text)).collect();
        let subject = finding.subject().map(|subject| format!("this concerns {subject}"));
        let repeats = (finding.count > 1).then(|| format!("this happened {} times", finding.count));
        let spread = finding.spread();
        let remarks = subject.iter().chain(&finding.why).chain(&finding.notes).chain(&repeats).chain(&spread);
        notes.extend(remarks.map(|text| note(&wrap(text))));
        notes.extend(finding.fix.iter().map(|fix| Level::HELP.message(printable(&wrap(fix))).into()));
        notes
    }
}

pub fn wrap(text: &str) -> String {
    textwrap::fill(
        text,
        textwrap::Options::new(NOTE_WIDTH)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation),
    )
}

pub fn remark(level: Level<'_>, text: &str) {
    diagnose(&[Group::with_title(level.secondary_title(printable(text)))]);
}

/// Shows where each process crashed, or says that this is not known.
pub fn show_crashes(report: &Report) {
    for crash in report.crashes.iter().take(MOST_CRASHES) {
        let title = Level::ERROR.with_name("crash").primary_title(printable(&crash.headline()));
        let notes = crash.stacks().into_iter().map(|stack| Level::NOTE.message(printable(&stack)));
        diagnose(&[title.elements(notes)]);
        say("");
    }
    if report.crashes.is_empty() && report.processes > 0 && report.ending.is_some_and(Ending::is_crash) {
        let text = "the crash left no stack: the thread had run out of stack or had blocked the signal, or a \
                    handler of the program dealt with it";
        remark(Level::NOTE, text);
    }
}

/// Shows a notice on one line.
pub fn show_notice(notice: &Notice) {
    let level = match notice.kind {
        NoticeKind::Unchecked => Level::WARNING.with_name("unchecked"),
        NoticeKind::Note => Level::NOTE,
    };
    let place = notice.site.as_ref().and_then(Site::frame).map(|frame| format!(" ({})", frame.place()));
    remark(level, &format!("{}{}", notice.message, place.unwrap_or_default()));
}

pub fn summary(report: &Report) -> String {
    let tally = [Severity::Error, Severity::Warning].into_iter().filter_map(|severity| {
        let count = report.new_findings().filter(|finding| finding.severity == severity).count();
        (count > 0).then(|| counted(count as u64, severity.name()))
    });
    let crashes = report.crashes.len().max(report.ending.is_some_and(Ending::is_crash).into());
    let tally = tally.chain((crashes > 0).then(|| counted(crashes as u64, "crash")));
    let known = report.findings.len() - report.new_findings().count();
    let mut text = match tally.collect::<Vec<_>>() {
        _ if report.processes == 0 => {
            "nothing was checked, because no process was seen calling OpenCL".into()
        }
        tally if tally.is_empty() && known > 0 => "no new findings".into(),
        tally if tally.is_empty() => "no findings".into(),
        tally => tally.join(" and "),
    };
    if let Some(calls) = report.calls.filter(|_| report.processes > 0) {
        text += &format!(" in {}", counted(calls, "OpenCL call"));
    }
    if report.processes > 1 {
        text += &format!(" from {} processes", report.processes);
    }
    if known > 0 {
        text += &format!(", {known} known from the baseline");
    }
    if report.suppressed > 0 {
        text += &format!(", {} suppressed", report.suppressed);
    }
    match report.ending {
        None | Some(Ending::Exited(0)) => text,
        Some(ending) => format!("{text}; the program {ending}"),
    }
}
