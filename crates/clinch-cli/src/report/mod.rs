//! Findings with their source lines, grouped: the data behind every form of the report.

pub mod baseline;
mod collect;
mod crash;
pub mod json;
mod kept;
mod marks;
pub mod merge;
mod options;
pub mod sarif;
pub mod source;
pub mod terminal;

use std::collections::HashSet;
use std::path::Path;

use clinch_model::record::Process;
use clinch_model::{Bytes, NoticeKind, Rule, Severity};
use serde::{Deserialize, Serialize};

pub use collect::Collector;
pub use crash::Crash;
pub use options::Options;

use crate::launch::Ending;
use crate::symbols::plain_name;

/// Findings are the same if their stacks agree down to this many of the user's own functions.
const GROUPING_DEPTH: usize = 3;

/// How the paths begin, and what they contain, of code that is not the user's own.
const SYSTEM_DIRECTORIES: &[&str] = &[
    "/usr/include/",
    "/usr/bin/",
    "/usr/lib",
    "/lib/",
    "/lib64/",
    "/usr/local/include/",
    "/rustc/",
    "<frozen ",
    "<generated",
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

/// How the names begin of the functions that only wrap OpenCL's.
const WRAPPERS: &[&str] = &[
    "cl::",
    "boost::compute::",
    "pyopencl::",
    "nanobind::",
    "pybind11::",
    "std::",
    "ocl::",
    "ocl_core::",
    "opencl3::",
    "cl3::",
];

/// Part of the path of a library that only wraps them, whose functions have no names.
const BINDING: &str = "/pyopencl/";

/// One function of a stack, which may have been inlined into the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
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

    /// Whether it only passes a call on to OpenCL, for a program in another language.
    fn is_wrapper(&self) -> bool {
        let name = self.function.as_deref().map(plain_name).unwrap_or_default();
        WRAPPERS.iter().any(|start| name.starts_with(start))
    }

    fn is_destructor(&self) -> bool {
        self.function.as_deref().is_some_and(|name| name.contains("::~"))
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
#[derive(Clone, Debug, Serialize, Deserialize)]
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

    /// The place in the stack of the function that made the call: the user's own, unless a library made it for its own work.
    pub fn caller(&self) -> Option<usize> {
        let (focus, module) = (self.focus()?, &self.stack[0].module);
        if *module == self.stack[focus].module || module.as_ref().is_some_and(|path| path.contains(BINDING)) {
            return Some(focus);
        }
        let mut library = self.stack.iter().take_while(|frame| frame.module == *module);
        Some(library.position(|frame| frame.function.is_some() && !frame.is_wrapper()).unwrap_or(0))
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

    /// Whether it is a call of OpenCL, and not a load, a store or a call of the C library.
    pub fn is_opencl_call(&self) -> bool {
        self.call.starts_with("cl")
    }

    /// The frames that tell it from other sites.
    fn innermost(&self) -> impl Iterator<Item = &Frame> {
        self.stack.iter().take(self.focus().map_or(0, |index| index + GROUPING_DEPTH))
    }

    /// What makes two sites the same: those frames, by source line where there is one, since an optimizer copies code.
    fn identity(&self) -> Vec<Frame> {
        let place = |frame: &Frame| match frame.line {
            Some(_) => Frame { file: frame.file.clone(), line: frame.line, ..Frame::default() },
            None => Frame { module: frame.module.clone(), address: frame.address, ..Frame::default() },
        };
        self.innermost().map(place).collect()
    }
}

/// A [`clinch_model::Object`] with its site resolved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Object {
    pub kind: String,
    pub name: Option<String>,
    pub size: Option<u64>,
    pub created: Option<Site>,
}

/// The first of a group of equal findings, with the count of them all.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    #[serde(rename = "pid", with = "pid")]
    pub process: Process,
    /// Whether the baseline has it, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known: Option<bool>,
    /// In a merged report: the ranks that had it, in rising order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<u32>,
    /// In a merged report: the files that had it, of those that name no rank.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reports: Vec<String>,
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

    /// The one release or free that it comes from. Several findings may have the same.
    pub fn culprit(&self) -> Option<&Site> {
        let role = match self.rule {
            Rule::UseAfterRelease => "released",
            Rule::HostFreedInFlight | Rule::HostPtrFreed => "freed",
            _ => return None,
        };
        self.sites.iter().find(|site| site.role == role && !site.stack.is_empty())
    }

    /// Replaces the advice to move a release that the user never wrote, since a wrapper's destructor made it.
    fn allow_for_wrappers(&mut self) {
        let by_wrapper =
            |site: &Site| site.stack.iter().take_while(|frame| frame.is_wrapper()).any(Frame::is_destructor);
        if self.rule == Rule::UseAfterRelease && self.sites.iter().any(by_wrapper) {
            let fix = "a wrapper releases its handle when it is destroyed, even one that it was only given: have it retain the \
                       handle, as `cl::Buffer(handle, true)` does, or keep the wrapper alive and leave the release to it";
            self.fix = Some(fix.into());
        }
    }

    /// Which of the merged reports had it, in words.
    pub fn spread(&self) -> Option<String> {
        const MOST_FILES: usize = 4;
        let ranks = (!self.ranks.is_empty()).then(|| format!("on {}", crate::job::spell_ranks(&self.ranks)));
        let files = match self.reports.split_at_checked(MOST_FILES) {
            Some((first, rest @ [_, ..])) => Some(format!("in {} and {} more", first.join(", "), rest.len())),
            _ => (!self.reports.is_empty()).then(|| format!("in {}", self.reports.join(", "))),
        };
        ranks
            .into_iter()
            .chain(files)
            .reduce(|a, b| format!("{a} and {b}"))
            .map(|places| format!("this was found {places}"))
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

/// Drops each warning whose lines also have an error, which says all that it does.
fn drop_outranked(findings: &mut Vec<Finding>) {
    let errors: HashSet<_> =
        findings.iter().filter(|it| it.severity == Severity::Error).map(Finding::group).collect();
    findings.retain(|finding| {
        let (rule, severity, pedantic, sites) = finding.group();
        severity == Severity::Error || !errors.contains(&(rule, Severity::Error, pedantic, sites))
    });
}

/// A process is stored as its id.
mod pid {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Process;

    pub fn serialize<S: Serializer>(process: &Process, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(process.pid)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Process, D::Error> {
        u32::deserialize(deserializer).map(|pid| Process { pid, birth: 0 })
    }
}

/// A [`clinch_model::Notice`] with its site resolved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    pub kind: NoticeKind,
    pub message: String,
    pub site: Option<Site>,
}

/// All that one run of `clinch check` learned.
#[derive(Default)]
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
    /// The machine that it ran on, unless this is made of several runs.
    pub host: Option<String>,
    /// Its rank in a job of many processes.
    pub rank: Option<u32>,
    /// How many ranks that job has.
    pub job_size: Option<u32>,
}

impl Report {
    /// The findings that no baseline has.
    pub fn new_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.known != Some(true))
    }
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
