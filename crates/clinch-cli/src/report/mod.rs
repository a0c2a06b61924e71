//! Findings with their source lines, grouped: the data behind every form of the report.

mod collect;
mod crash;
pub mod json;
mod kept;
mod marks;
pub mod sarif;
pub mod source;
pub mod terminal;

use std::path::Path;

use clinch_model::record::Process;
use clinch_model::{Bytes, NoticeKind, Rule, Severity};
use serde::Serialize;

pub use collect::Collector;
pub use crash::Crash;

use crate::launch::Ending;

/// Findings are the same if their stacks agree down to this many of the user's own functions.
const GROUPING_DEPTH: usize = 3;

/// How the paths begin, and what they contain, of code that is not the user's own.
const SYSTEM_DIRECTORIES: &[&str] = &[
    "/usr/include/",
    "/usr/lib",
    "/lib/",
    "/lib64/",
    "/usr/local/include/",
    "/rustc/",
    "<frozen ",
    "<pyopencl ",
];
const PACKAGE_DIRECTORIES: &[&str] = &[
    "/.cargo/registry/",
    "/.cargo/git/",
    "/.rustup/",
    "/include/c++/",
    "/include/CL/",
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
];

/// One function of a stack, which may have been inlined into the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub inlined: bool,
    pub module: Option<String>,
    /// As the module's own symbols count it. A line of a script has none.
    pub address: Option<u64>,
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

    /// Its source file and line, or else its module and address.
    pub fn place(&self) -> String {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => format!("{}:{line}", source::short_path(file)),
            _ => format!("{}+{:#x}", self.module_name().unwrap_or("?"), self.address.unwrap_or(0)),
        }
    }

    /// The file name of its module.
    pub fn module_name(&self) -> Option<&str> {
        Path::new(self.module.as_ref()?).file_name()?.to_str()
    }
}

/// A [`clinch_model::Site`] with its stack resolved.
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
            .or_else(|| first(|frame| !frame.is_foreign()))
            .or_else(|| first(|_| true))
    }

    /// The frame to show.
    pub fn frame(&self) -> Option<&Frame> {
        self.focus().map(|index| &self.stack[index])
    }

    /// What happened there, in words.
    pub fn description(&self) -> String {
        match (&*self.label, &*self.call) {
            ("", "") => format!("{} here", self.role),
            ("", call) => format!("{} by `{call}`", self.role),
            (label, _) => label.into(),
        }
    }

    /// What makes two sites the same: their innermost frames, by source line where there is one, since an
    /// optimizer copies code.
    fn identity(&self) -> Vec<Frame> {
        let depth = self.focus().map_or(0, |index| index + GROUPING_DEPTH);
        let by_line =
            |frame: &Frame| Frame { file: frame.file.clone(), line: frame.line, ..Frame::default() };
        let frames = self.stack.iter().take(depth);
        frames.map(|frame| if frame.line.is_some() { by_line(frame) } else { frame.clone() }).collect()
    }
}

/// A [`clinch_model::Object`] with its site resolved.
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

/// What the findings that are counted as one have in common.
type Group = (Rule, Severity, bool, Vec<Vec<Frame>>);

impl Finding {
    fn group(&self) -> Group {
        (self.rule, self.severity, self.pedantic, self.sites.iter().map(Site::identity).collect())
    }

    /// The place in `sites` of the one where it went wrong.
    pub fn primary(&self) -> Option<usize> {
        self.sites.iter().rposition(|site| !site.stack.is_empty())
    }

    /// The bytes and the object concerned, in words.
    pub fn subject(&self) -> Option<String> {
        let object = self.object.as_ref().map(|object| {
            let name = object.name.as_ref().map(|name| format!(" `{name}`")).unwrap_or_default();
            let size = object.size.map(|size| format!(" of {}", counted(size, "byte"))).unwrap_or_default();
            format!("the {}{name}{size}", object.kind)
        });
        let host = |address, length| format!("{} of host memory at {address:#x}", counted(length, "byte"));
        let whole = self.object.as_ref().and_then(|object| object.size);
        match (self.bytes, object) {
            (Some(Bytes::Host { address, length }), Some(object)) => {
                Some(format!("{}, and {object}", host(address, length)))
            }
            (Some(Bytes::Host { address, length }), None) => Some(host(address, length)),
            (Some(Bytes::Object { offset: 0, length }), object) if Some(length) == whole => object,
            (Some(Bytes::Object { offset, length }), object) => {
                let end = offset.saturating_add(length);
                Some(format!("bytes {offset}..{end} of {}", object.as_deref().unwrap_or("the object")))
            }
            (None, object) => object,
        }
    }
}

fn pid_of<S: serde::Serializer>(process: &Process, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u32(process.pid)
}

/// A [`clinch_model::Notice`] with its site resolved.
#[derive(Clone, Debug, Serialize)]
pub struct Notice {
    pub kind: NoticeKind,
    pub message: String,
    pub site: Option<Site>,
}

/// All that one run of `clinch check` learned.
pub struct Report {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// How the program ended, unless clinch itself failed.
    pub ending: Option<Ending>,
    /// Why clinch could not do its job, in which case the findings may be incomplete.
    pub failure: Option<String>,
    pub findings: Vec<Finding>,
    pub notices: Vec<Notice>,
    pub crashes: Vec<Crash>,
    /// How many times a suppressed finding happened.
    pub suppressed: u64,
    /// How many processes used OpenCL.
    pub processes: usize,
    /// How many OpenCL calls were checked, if every process lived to tell.
    pub calls: Option<u64>,
}

/// `1 byte`, `2 bytes`.
pub fn counted(count: u64, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with('s') || noun.ends_with("sh") => "es",
        _ => "s",
    };
    format!("{count} {noun}{ending}")
}
