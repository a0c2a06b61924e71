//! What `clinch stress` tells the layer: a seed, and the freedoms that the driver may use.

/// The environment variable that holds a [`Settings`].
pub const SETTINGS_VARIABLE: &str = "CLINCH_STRESS";

/// Something that the specification lets a driver do, and that most drivers do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freedom {
    /// Start nothing before a flush.
    LazyFlush,
    /// Put off flushed commands.
    LateStart,
    /// Run a command inside the call that enqueues it.
    EarlyStart,
    /// Run unordered commands in any order.
    Reorder,
    /// Fill the destination of a read with junk.
    JunkReads,
    /// Give junk where contents are undefined.
    JunkBuffers,
    /// Keep a copy of `CL_MEM_USE_HOST_PTR` memory.
    HostPtrCopy,
    /// Map into fresh memory and revoke it.
    FreshMaps,
    /// Hide coarse-grained SVM that is not mapped.
    HiddenSvm,
    /// Run callbacks late, shuffled or inline.
    LateCallbacks,
    /// Crash on memory or objects that a command needs and that are gone.
    Faults,
    /// Touch `CL_MEM_USE_HOST_PTR` memory when its object is released.
    WriteBack,
    /// Leave junk in `CL_MEM_USE_HOST_PTR` memory when its object is deleted.
    Scribble,
    /// Run pending commands while the process exits.
    RunAtExit,
}

impl Freedom {
    /// Every freedom.
    pub const ALL: [Freedom; 14] = [
        Freedom::LazyFlush,
        Freedom::LateStart,
        Freedom::EarlyStart,
        Freedom::Reorder,
        Freedom::JunkReads,
        Freedom::JunkBuffers,
        Freedom::HostPtrCopy,
        Freedom::FreshMaps,
        Freedom::HiddenSvm,
        Freedom::LateCallbacks,
        Freedom::Faults,
        Freedom::WriteBack,
        Freedom::Scribble,
        Freedom::RunAtExit,
    ];

    /// Its name on the command line.
    pub const fn name(self) -> &'static str {
        self.words().0
    }

    /// What the driver does, to follow "a driver may".
    pub const fn meaning(self) -> &'static str {
        self.words().1
    }

    const fn words(self) -> (&'static str, &'static str) {
        match self {
            Freedom::LazyFlush => ("lazy-flush", "start nothing until its own queue is flushed"),
            Freedom::LateStart => ("late-start", "put off a command until the host waits for it"),
            Freedom::EarlyStart => ("early-start", "run a command before the call that enqueues it returns"),
            Freedom::Reorder => ("reorder", "run commands that nothing orders in any order"),
            Freedom::JunkReads => ("junk-reads", "keep junk in the destination of a read until it completes"),
            Freedom::JunkBuffers => ("junk-buffers", "give junk in a buffer or image that was never written"),
            Freedom::HostPtrCopy => ("host-ptr-copy", "work on its own copy of CL_MEM_USE_HOST_PTR memory"),
            Freedom::FreshMaps => ("fresh-maps", "map into fresh memory, and take it away at the unmap"),
            Freedom::HiddenSvm => ("hidden-svm", "keep coarse-grained SVM from the host unless it is mapped"),
            Freedom::LateCallbacks => {
                ("late-callbacks", "run callbacks in any order, after a wait has returned")
            }
            Freedom::Faults => ("faults", "crash when a command's memory is freed, released or still mapped"),
            Freedom::WriteBack => {
                ("write-back", "use CL_MEM_USE_HOST_PTR memory until its object is released")
            }
            Freedom::Scribble => {
                ("scribble", "leave junk in CL_MEM_USE_HOST_PTR memory when its object dies")
            }
            Freedom::RunAtExit => ("run-at-exit", "go on running commands while the process exits"),
        }
    }
}

/// A set of freedoms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Freedoms(u16);

impl Freedoms {
    /// The kindest driver: it runs each command, in order, before its enqueue returns.
    pub const NONE: Freedoms = Freedoms(0);

    /// Those in use unless the user says otherwise. Two are left out because so many programs that work on every
    /// real driver free their array just before releasing the buffer over it, or read it afterwards.
    pub fn usual() -> Freedoms {
        let all = Freedom::ALL.into_iter().fold(Freedoms::NONE, Freedoms::with);
        all.without(Freedom::WriteBack).without(Freedom::Scribble)
    }

    /// Whether `freedom` is in the set.
    pub const fn has(self, freedom: Freedom) -> bool {
        self.0 & 1 << freedom as u16 != 0
    }

    /// The set with `freedom` added.
    pub const fn with(self, freedom: Freedom) -> Freedoms {
        Freedoms(self.0 | 1 << freedom as u16)
    }

    /// The set with `freedom` taken out.
    pub const fn without(self, freedom: Freedom) -> Freedoms {
        Freedoms(self.0 & !(1 << freedom as u16))
    }

    /// Its members.
    pub fn iter(self) -> impl Iterator<Item = Freedom> {
        Freedom::ALL.into_iter().filter(move |&freedom| self.has(freedom))
    }
}

/// How the driver behaves in one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Decides every choice.
    pub seed: u64,
    /// What it may do.
    pub freedoms: Freedoms,
}

impl Settings {
    /// The value for [`SETTINGS_VARIABLE`].
    pub fn encode(self) -> String {
        format!("{}:{}", self.seed, self.freedoms.0)
    }

    /// Reads what [`Settings::encode`] wrote.
    pub fn decode(text: &str) -> Option<Settings> {
        let (seed, freedoms) = text.split_once(':')?;
        Some(Settings { seed: seed.parse().ok()?, freedoms: Freedoms(freedoms.parse().ok()?) })
    }
}
