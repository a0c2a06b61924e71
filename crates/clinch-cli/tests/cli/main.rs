//! The `clinch` program as its users meet it, on a real driver.

#![cfg(supported)]

mod bad_days;
mod baselines;
mod children;
mod commands;
mod crashes;
mod leaks;
mod ranks;
mod released;
mod reports;
mod support;
mod suppressions;
mod ways_in;
