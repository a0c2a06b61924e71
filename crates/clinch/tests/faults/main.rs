//! The library over a real driver whose calls are counted, and made to fail.

#![allow(clippy::disallowed_types, reason = "only the library takes its locks from one module")]

mod books;
mod bounds;
mod failures;
mod heap;
#[allow(dead_code, reason = "forgetting would spoil the search for leaks")]
#[path = "../random/program/mod.rs"]
mod program;
mod scenarios;
mod spy;
mod strangers;
mod termination;
mod timings;
mod trial;
mod vendors;
