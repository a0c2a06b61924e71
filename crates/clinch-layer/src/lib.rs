//! The part of clinch that runs inside a watched process.
//!
//! The `clinch` program preloads this library and also names it as an OpenCL layer. However a call gets in
//! ([`ways`]), it is numbered ([`call`]), passes through the modes that were asked for, and reaches the driver.
//! What the modes learn leaves at once through the [`channel`].

#![cfg(target_os = "linux")]

pub mod call;
pub mod channel;
mod check;
pub mod exit;
pub mod guard;
mod modes;
mod os;
pub mod stack;
pub mod stress;
mod trace;
pub mod ways;
