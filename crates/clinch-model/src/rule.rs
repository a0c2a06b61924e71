//! The rules that a program can break.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! rules {
    ($($variant:ident $name:literal $summary:literal)*) => {
        /// A kind of mistake. Its name appears in reports and suppressions, and never changes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Rule {
            $(#[doc = $summary] #[serde(rename = $name)] $variant,)*
        }

        impl Rule {
            /// Every rule, in the order of the manual.
            pub const ALL: &[Rule] = &[$(Rule::$variant),*];

            /// The name, such as `device-race`.
            pub const fn name(self) -> &'static str {
                match self { $(Rule::$variant => $name,)* }
            }

            /// One sentence on what breaks the rule.
            pub const fn summary(self) -> &'static str {
                match self { $(Rule::$variant => $summary,)* }
            }
        }
    };
}

rules! {
    HostFreedInFlight "host-freed-in-flight" "Host memory goes away while a pending command uses it."
    HostWriteInFlight "host-write-in-flight" "The host changes the source or destination of a pending transfer."
    HostReadInFlight "host-read-in-flight" "The host reads memory that a pending command has yet to fill."
    HostPtrFreed "host-ptr-freed" "The memory behind a live `CL_MEM_USE_HOST_PTR` object is freed."
    HostPtrUnmappedAccess "host-ptr-unmapped-access" "The host touches an object's memory without mapping it."
    DeviceRace "device-race" "Two unordered commands use the same bytes, and one of them writes."
    PollAsSync "poll-as-sync" "A result is used after its event was only polled."
    MissingFlush "missing-flush" "Something waits for a command that was never flushed."
    UseWhileMapped "use-while-mapped" "An object is used in a way that its mapping forbids."
    UseAfterUnmap "use-after-unmap" "A mapped pointer is used after its unmap."
    Leak "leak" "An object is made or retained, and never released."
    UseAfterRelease "use-after-release" "A handle is used or released after its last release."
    Deadlock "deadlock" "The program waits on a user event that nothing will set."
    BlockingInCallback "blocking-in-callback" "A callback makes a call that blocks."
    KernelArgRace "kernel-arg-race" "Another thread overwrites a kernel's arguments between set and launch."
    ExitInFlight "exit-in-flight" "The program exits with commands pending."
    ApiError "api-error" "A call fails through misuse, or is one that the specification forbids."
    TransferOutOfBounds "transfer-out-of-bounds" "A transfer is given more host bytes than there are."
    UseAfterFork "use-after-fork" "A forked child calls OpenCL after its parent has."
    ArgumentMismatch "argument-mismatch" "An argument's size does not suit its parameter's type."
    KernelOutOfBounds "kernel-out-of-bounds" "A kernel writes or reads outside its memory."
    UninitializedRead "uninitialized-read" "A kernel's result depends on bytes that nothing has set."
    AccessFlags "access-flags" "A kernel writes a read-only object, or reads a write-only one."
}

impl Rule {
    /// The rule with this name, in any letter case and with `_` or `-`.
    pub fn from_name(name: &str) -> Option<Rule> {
        let name = name.trim().replace('_', "-");
        Rule::ALL.iter().copied().find(|rule| rule.name().eq_ignore_ascii_case(&name))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How sure a finding is. The greater is the graver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It rests on a guess, or the specification is unclear.
    Warning,
    /// The specification forbids it, and it certainly happened.
    Error,
}

impl Severity {
    /// `warning` or `error`.
    pub const fn name(self) -> &'static str {
        match self {
            Severity::Warning => "warning",
            Severity::Error => "error",
        }
    }
}
