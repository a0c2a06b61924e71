//! The judge's verdicts on whole programs that are played against it, with no driver and no real memory.

mod commands;
mod host_memory;
mod objects;
mod process;
mod program;
mod threads;
mod trials;
mod usm;
