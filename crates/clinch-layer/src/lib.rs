//! The part of clinch that runs inside a watched process.
//!
//! The `clinch` program preloads this library and also names it as an OpenCL layer. A call gets in through `entry`, is
//! numbered (`call`), is described in plain terms (`cl`), passes through the modes that were asked for (`check`,
//! `stress`, `trace`), and reaches the driver. What the modes learn leaves at once through `channel`.
//!
//! Imports run one way: `entry`, then the modes, `trial`, `cl`, the files beside this one, `stack`, and last `os`.

#![cfg(target_os = "linux")]

mod call;
mod channel;
mod check;
mod cl;
mod crash;
mod entry;
mod exit;
mod os;
mod stack;
mod stress;
mod trace;
mod trial;
