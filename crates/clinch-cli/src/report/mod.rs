//! Findings with their source lines, grouped: the data behind every form of the report.

use std::collections::HashMap;
use std::path::Path;

use clinch_model::record::{Envelope, Process};
use clinch_model::{self as model, Bytes, NoticeKind, Record, Rule, Severity};
use serde::Serialize;

use crate::symbols::Symbolizer;

/// Directories whose code is not the user's own.
const SYSTEM_DIRECTORIES: &[&str] =
    &["/usr/include/", "/usr/lib", "/lib/", "/lib64/", "/usr/local/include/", "/rustc/"];
const PACKAGE_DIRECTORIES: &[&str] = &["/.cargo/registry/", "/.rustup/", "/include/c++/", "/include/CL/"];

/// One function of a stack, which may have been inlined into the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub inlined: bool,
    pub module: Option<String>,
    /// As the module's own symbols count it.
    pub address: u64,
}

impl Frame {
    /// Whether it belongs to the system, the language's library or a wrapper header.
    pub fn is_foreign(&self) -> bool {
        let foreign = |path: &str| {
            SYSTEM_DIRECTORIES.iter().any(|directory| path.starts_with(directory))
                || PACKAGE_DIRECTORIES.iter().any(|directory| path.contains(directory))
        };
        self.file.iter().chain(&self.module).any(|path| foreign(path))
    }

    /// The file name of its module.
    pub fn module_name(&self) -> Option<&str> {
        Path::new(self.module.as_ref()?).file_name()?.to_str()
    }
}

/// A [`model::Site`] with its stack resolved.
#[derive(Clone, Debug, Serialize)]
pub struct Site {
    pub role: String,
    pub call: String,
    pub label: String,
    pub call_number: u64,
    pub thread: u32,
    pub stack: Vec<Frame>,
}

impl Site {
    /// The place in the stack of the frame to show: the innermost that is the user's own, with source if any has.
    pub fn focus(&self) -> Option<usize> {
        let first = |wanted: fn(&Frame) -> bool| self.stack.iter().position(wanted);
        first(|frame| frame.line.is_some() && !frame.is_foreign())
            .or_else(|| first(|frame| !frame.is_foreign() && frame.function.as_deref() != Some("_start")))
            .or_else(|| first(|_| true))
    }

    /// The frame to show.
    pub fn frame(&self) -> Option<&Frame> {
        self.focus().map(|index| &self.stack[index])
    }

    /// What makes two sites the same place: the frames down to the one shown, by source line where there is one.
    fn place(&self) -> Vec<Frame> {
        let frames = self.focus().map_or(&[][..], |index| &self.stack[..=index]);
        let by_line =
            |frame: &Frame| Frame { file: frame.file.clone(), line: frame.line, ..Frame::default() };
        frames.iter().map(|frame| if frame.line.is_some() { by_line(frame) } else { frame.clone() }).collect()
    }
}

/// A [`model::Object`] with its site resolved.
#[derive(Clone, Debug, Serialize)]
pub struct Object {
    pub kind: String,
    pub name: Option<String>,
    pub size: Option<u64>,
    pub created: Option<Site>,
}

/// The first of a group of equal findings, with the count of them all.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    pub count: u64,
    pub message: String,
    pub pedantic: bool,
    pub sites: Vec<Site>,
    pub bytes: Option<Bytes>,
    pub object: Option<Object>,
    pub why: Option<String>,
    pub notes: Vec<String>,
    pub fix: Option<String>,
    #[serde(rename = "pid", serialize_with = "pid_of")]
    pub process: Process,
}

fn pid_of<S: serde::Serializer>(process: &Process, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u32(process.pid)
}

/// A [`model::Notice`] with its site resolved.
#[derive(Clone, Debug, Serialize)]
pub struct Notice {
    pub kind: NoticeKind,
    pub message: String,
    pub site: Option<Site>,
}

/// Gathers records into findings and notices.
#[derive(Default)]
pub struct Collector {
    pub findings: Vec<Finding>,
    pub notices: Vec<Notice>,
    pub symbols: Symbolizer,
    groups: HashMap<Group, usize>,
    provisional: std::collections::BTreeMap<(Process, u64), model::Finding>,
}

type Group = (Rule, Severity, bool, Vec<Vec<Frame>>);

impl Collector {
    pub fn absorb(&mut self, envelope: Envelope) {
        self.symbols.absorb(&envelope);
        let process = envelope.process;
        match envelope.record {
            Record::Finding(finding) => self.add(process, *finding),
            Record::Provisional { id, finding } => drop(self.provisional.insert((process, id), *finding)),
            Record::Withdrawn { id } => drop(self.provisional.remove(&(process, id))),
            Record::Notice(notice) => {
                let site = notice.site.map(|site| self.symbols.site(process, &site));
                self.notices.push(Notice { kind: notice.kind, message: notice.message, site });
            }
            _ => {}
        }
    }

    pub fn finish(&mut self) {
        for ((process, _), finding) in std::mem::take(&mut self.provisional) {
            self.add(process, finding);
        }
    }

    fn add(&mut self, process: Process, raw: model::Finding) {
        let sites: Vec<_> = raw.sites.iter().map(|site| self.symbols.site(process, site)).collect();
        let key = (raw.rule, raw.severity, raw.pedantic, sites.iter().map(Site::place).collect());
        let index = *self.groups.entry(key).or_insert(self.findings.len());
        if let Some(known) = self.findings.get_mut(index) {
            known.count += raw.count;
            return;
        }
        let object = raw.object.map(|object| Object {
            kind: object.kind.into(),
            name: object.name,
            size: object.size,
            created: object.created.map(|site| self.symbols.site(process, &site)),
        });
        let model::Finding { rule, severity, count, message, pedantic, bytes, why, notes, fix, .. } = raw;
        self.findings.push(Finding {
            rule,
            severity,
            count,
            message,
            pedantic,
            sites,
            bytes,
            object,
            why,
            notes,
            fix,
            process,
        });
    }
}
