//! The trial process of `clinch check --kernels`: it runs copies of a program's launches, and says what each kernel did.
//!
//! [`clinch_model::trial`] defines the terms. A kernel may crash here, spin, or print, and the program never notices.
//!
//! | Module | Job |
//! |---|---|
//! | `serve` | Answers the program's requests |
//! | `trial` | Decides which runs a launch needs, and draws the conclusions |
//! | `compare` | Finds the bytes in which runs differ |
//! | `run` | Runs a kernel once, on fresh copies |
//! | `device`, `binding` | A device with its programs, and the ways to give it a block |
//! | `pages` | A block between inaccessible pages, and the handler of their faults |
//! | `reservation` | The addresses for a block, which are used again |
//! | `deadline` | Ends the process if it gets stuck |
//! | `cl` | The calls to OpenCL |

#![cfg(target_os = "linux")]

mod binding;
mod cl;
mod compare;
mod deadline;
mod device;
mod limits;
mod pages;
mod reservation;
mod run;
mod serve;
mod trial;

pub use serve::serve;
