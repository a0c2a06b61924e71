//! Findings and notices, as they leave a checked process: stacks are still raw.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::rule::{Rule, Severity};

/// Text that is usually a literal.
pub type Text = Cow<'static, str>;

/// Names a call stack inside one process. Equal stacks have equal ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StackId(pub u32);

impl StackId {
    /// No stack is known.
    pub const NONE: StackId = StackId(0);
}

/// One thing that the program did, and where.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    /// Its part in the finding, in one lower-case word: `lent`, `freed`, `created`.
    pub role: Text,
    /// The function called, such as `clEnqueueWriteBuffer` or `free`. Empty for a plain load or store.
    pub call: Text,
    /// Where it happened.
    pub stack: StackId,
    /// The place of the call among the OpenCL calls of its process, from 1. For anything else, the number of
    /// the latest call before it.
    pub number: u64,
    /// The thread, numbered from 1 as threads are first seen. 0 if unknown.
    pub thread: u32,
    /// The words under the source line. If empty, they are made from `role` and `call`.
    pub label: Text,
}

impl Site {
    /// The same site with words to show under its source line.
    pub fn labelled(self, label: impl Into<Text>) -> Site {
        Site { label: label.into(), ..self }
    }
}

/// The bytes that a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "space", rename_all = "lowercase")]
pub enum Bytes {
    /// Bytes of the process's own memory.
    Host {
        /// Where they start.
        address: u64,
        /// How many there are.
        length: u64,
    },
    /// Bytes of the finding's [`Object`].
    Object {
        /// Where they start.
        offset: u64,
        /// How many there are.
        length: u64,
    },
}

/// The OpenCL object that a finding is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    /// What it is, as a noun: `buffer`, `sub-buffer`, `image`, `event`, `SVM allocation`.
    pub kind: Text,
    /// Its name, if it has one, as a kernel does.
    pub name: Option<String>,
    /// Its size in bytes, if it is memory.
    pub size: Option<u64>,
    /// The call that made it.
    pub created: Option<Site>,
}

/// One breach of a rule. Findings with the same rule, severity and source lines are grouped in the report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// The rule that was broken.
    pub rule: Rule,
    /// How sure this is.
    pub severity: Severity,
    /// Whether it shows only under `--strict`.
    pub pedantic: bool,
    /// Whether the process is stuck here. The report then shows it at once, and an error ends that process.
    pub stalled: bool,
    /// How many times it happened.
    pub count: u64,
    /// The headline: lower case, no full stop.
    pub message: String,
    /// What the program did, earliest first. The last site with a stack is where it went wrong.
    pub sites: Vec<Site>,
    /// The bytes concerned.
    pub bytes: Option<Bytes>,
    /// The object concerned.
    pub object: Option<Object>,
    /// Why nothing orders the sites, or what else makes this a mistake.
    pub why: Option<String>,
    /// Further remarks, such as the guess that a warning rests on.
    pub notes: Vec<String>,
    /// What to change.
    pub fix: Option<String>,
}

impl Finding {
    /// A finding that happened once and has no details yet.
    pub fn new(rule: Rule, severity: Severity, message: impl Into<String>) -> Finding {
        Finding {
            rule,
            severity,
            pedantic: false,
            stalled: false,
            count: 1,
            message: message.into(),
            sites: Vec::new(),
            bytes: None,
            object: None,
            why: None,
            notes: Vec::new(),
            fix: None,
        }
    }

    /// Adds a site.
    pub fn site(mut self, site: Site) -> Finding {
        self.sites.push(site);
        self
    }

    /// Sets the bytes concerned.
    pub fn bytes(self, bytes: Bytes) -> Finding {
        Finding { bytes: Some(bytes), ..self }
    }

    /// Sets the object concerned.
    pub fn object(self, object: Object) -> Finding {
        Finding { object: Some(object), ..self }
    }

    /// Says why this is a mistake.
    pub fn why(self, why: impl Into<String>) -> Finding {
        Finding { why: Some(why.into()), ..self }
    }

    /// Adds a remark.
    pub fn note(mut self, note: impl Into<String>) -> Finding {
        self.notes.push(note.into());
        self
    }

    /// If it rests on a guess, which completes "a guess: ...", makes it a warning that names the guess.
    pub fn resting_on(self, guess: Option<&str>) -> Finding {
        match guess {
            Some(guess) => Finding {
                severity: Severity::Warning,
                ..self.note(format!("this rests on a guess: {guess}"))
            },
            None => self,
        }
    }

    /// Says what to change.
    pub fn fix(self, fix: impl Into<String>) -> Finding {
        Finding { fix: Some(fix.into()), ..self }
    }

    /// Every stack that it mentions.
    pub fn stacks(&self) -> impl Iterator<Item = StackId> {
        let created = self.object.as_ref().and_then(|object| object.created.as_ref());
        self.sites.iter().chain(created).map(|site| site.stack)
    }
}

/// What a [`Notice`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NoticeKind {
    /// Something went unchecked, so a bug there would be missed.
    Unchecked,
    /// Anything else that the user should know.
    Note,
}

/// A remark that is no finding and never fails a run. Equal messages are shown once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    /// What it is about.
    pub kind: NoticeKind,
    /// A whole statement: lower case, no full stop.
    pub message: String,
    /// The call that led to it.
    pub site: Option<Site>,
}

impl Notice {
    /// Says that something went unchecked.
    pub fn unchecked(message: impl Into<String>) -> Notice {
        Notice { kind: NoticeKind::Unchecked, message: message.into(), site: None }
    }

    /// Says something else.
    pub fn note(message: impl Into<String>) -> Notice {
        Notice { kind: NoticeKind::Note, message: message.into(), site: None }
    }

    /// Names the call that led to it.
    pub fn at(self, site: Site) -> Notice {
        Notice { site: Some(site), ..self }
    }
}
