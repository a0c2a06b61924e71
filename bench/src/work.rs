//! The sizes and right answers that the Rust sides share. Sizes are in `i32`s, as in `baseline/rows.c`.

use anyhow::{Result, ensure};

pub const WARP: usize = 32;
pub const FRAME: usize = (32 << 20) / 4;
pub const LARGE: usize = (256 << 20) / 4;
pub const EDIT: usize = LARGE / 100;
/// Frames in flight.
pub const DEPTH: usize = 3;
pub const USED_BUFFERS: usize = 10;

/// What the first of `used` buffers gains when launch `i` adds `i` to them in turn.
pub fn sum_for_first(used: usize, count: usize) -> i32 {
    (0..count as i32).step_by(used).sum()
}

pub fn frame_element(index: usize) -> i32 {
    index as i32 * 31
}

pub fn new_frame() -> Vec<i32> {
    (0..FRAME).map(frame_element).collect()
}

pub fn ensure_frame(frame: &[i32], added: i32) -> Result<()> {
    let wrong = frame
        .iter()
        .enumerate()
        .fold(false, |wrong, (index, value)| wrong | (*value != frame_element(index) + added));
    ensure!(!wrong && frame.len() == FRAME, "a frame is wrong");
    Ok(())
}
