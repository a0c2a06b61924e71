//! What a watched process tells the `clinch` program. Both ends come from one build, so this is no stored format.

use serde::{Deserialize, Serialize};

use crate::finding::{Finding, Notice, Site, StackId};

/// The environment variable that names the file to which processes append one [`Envelope`] a line, as JSON.
pub const CHANNEL_VARIABLE: &str = "CLINCH_CHANNEL";
/// The directory in which a test runner asks what each test has caused. It is set only when one does.
pub const QUESTIONS_VARIABLE: &str = "CLINCH_QUESTIONS";

/// The extension of a file beside that one, which each process maps. One that cannot append a record writes the
/// reason there, ended by a zero. That needs no descriptor, no permission and no room on the disk.
pub const LOSS_EXTENSION: &str = "lost";

/// The length of that file.
pub const LOSS_BYTES: usize = 256;

/// The environment variable that holds the path of the layer.
pub const LAYER_VARIABLE: &str = "CLINCH_LAYER";

/// The environment variable that lists the [`Mode`]s to run, separated by commas.
pub const MODES_VARIABLE: &str = "CLINCH_MODES";

/// How the variables begin that are put back when a process starts a child without them.
pub const VARIABLE_PREFIX: &str = "CLINCH_";

/// An item that a watched process needs in a variable that lists items between colons.
#[derive(Clone, Copy, Debug)]
pub struct Addition {
    /// The name of the variable.
    pub variable: &'static str,
    /// The item, if it is not the path of the layer.
    pub item: Option<&'static str>,
    /// Whether it goes before the user's own items.
    pub first: bool,
}

/// What brings the layer into a process.
pub const ADDITIONS: [Addition; 3] = [
    // First, so that the layer's `free` comes before that of a preloaded allocator.
    Addition { variable: "LD_PRELOAD", item: None, first: true },
    // Last, which is nearest the program.
    Addition { variable: "OPENCL_LAYERS", item: None, first: false },
    // AddressSanitizer otherwise refuses to start behind a preloaded library.
    Addition { variable: "ASAN_OPTIONS", item: Some("verify_asan_link_order=0"), first: false },
];

/// A job that the layer can do inside a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Judge the program's calls.
    Check,
    /// Act as the worst legal driver.
    Stress,
    /// Record calls and commands.
    Trace,
}

impl Mode {
    /// Its name in [`MODES_VARIABLE`].
    pub const fn name(self) -> &'static str {
        match self {
            Mode::Check => "check",
            Mode::Stress => "stress",
            Mode::Trace => "trace",
        }
    }
}

/// One run of one executable: a process gets a new identity at each `fork` and `exec`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Process {
    /// The process id.
    pub pid: u32,
    /// Tells apart the runs that had the same process id.
    pub birth: u64,
}

/// A record with its sender.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Envelope<R = Record> {
    /// Who sent it. Stack and module numbers mean something only within one process.
    pub process: Process,
    /// What it says.
    pub record: R,
}

/// An address of code, in a form that outlives the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RawFrame {
    /// The id of a [`Record::Module`], or 0 for code outside any file.
    pub module: u16,
    /// An address inside the instruction, as the module's own symbols count it.
    pub address: u64,
}

/// A line of Python that is running.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScriptFrame {
    /// Its file.
    pub file: String,
    /// Its function.
    pub function: String,
    /// Its number, or 0 if unknown.
    pub line: u32,
}

/// A fault, or a call of `abort`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Crash {
    /// The number of the signal.
    pub signal: i32,
    /// The address that could not be read or written.
    pub address: Option<u64>,
    /// Whether it ends the process. Otherwise a handler of the program gets it, and may recover.
    pub is_fatal: bool,
    /// Where it happened. The call is the OpenCL function that the thread was in, if any.
    pub site: Site,
    /// The latest OpenCL call of the process.
    pub last_call: Option<Site>,
}

/// One message. Modules and stacks arrive before the records that mention them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// The process has begun to use OpenCL, through the layer.
    Started {
        /// Its command line.
        command: Vec<String>,
    },
    /// The process reached the end of `exit`.
    Exited {
        /// How many OpenCL calls it made.
        calls: u64,
    },
    /// An executable or shared library.
    Module {
        /// What frames call it.
        id: u16,
        /// Its file.
        path: String,
    },
    /// A call stack.
    Stack {
        /// What sites call it.
        id: StackId,
        /// Innermost first.
        frames: Vec<RawFrame>,
        /// What the interpreter among those frames was running, innermost first.
        script: Vec<ScriptFrame>,
    },
    /// A breach of a rule.
    Finding(Box<Finding>),
    /// A finding that counts only if the process never withdraws it.
    Provisional {
        /// What the withdrawal will call it.
        id: u64,
        /// The finding.
        finding: Box<Finding>,
    },
    /// A provisional finding turned out not to hold.
    Withdrawn {
        /// Which one.
        id: u64,
    },
    /// A leak of objects that the program could still reach at exit. The report makes one finding of all these.
    Kept(Box<Finding>),
    /// The process has crashed.
    Crash(Box<Crash>),
    /// A remark.
    Notice(Notice),
    /// The process writes a [trace](crate::trace) log.
    TraceBegan {
        /// The log's name in the directory for them.
        file: String,
    },
    /// That log mentions a stack for the first time.
    TraceMentions(StackId),
    /// That log takes no more entries.
    TraceStopped {
        /// Why.
        reason: String,
    },
    /// The layer could not do its job.
    Failure {
        /// Why.
        reason: String,
    },
}

impl Record {
    /// The stacks that must be sent before it.
    pub fn stacks(&self) -> Vec<StackId> {
        match self {
            Record::Finding(finding) | Record::Provisional { finding, .. } | Record::Kept(finding) => {
                finding.stacks().collect()
            }
            Record::Crash(crash) => {
                crash.last_call.iter().chain([&crash.site]).map(|site| site.stack).collect()
            }
            Record::Notice(notice) => notice.site.iter().map(|site| site.stack).collect(),
            Record::TraceMentions(stack) => vec![*stack],
            _ => Vec::new(),
        }
    }
}
