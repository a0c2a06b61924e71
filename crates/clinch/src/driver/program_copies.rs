//! A copy of each program for each queue, on PoCL 4 and 5.
//!
//! Those versions count the running launches of a kernel in a table that is keyed by the program's hash. They look
//! the count up in one way when a launch starts and in another when it ends, and abort if two launches with
//! different grids overlap. One queue runs one launch at a time, so each queue in the process launches from a copy
//! with a hash of its own. The copy is made from the program's binary, so no source or header is read again.

use crate::sync::ProcessMutex;
use sha2::{Digest, Sha256};
use std::ops::Range;

/// Which numbers a queue has.
static TAKEN: ProcessMutex<Vec<bool>> = ProcessMutex::new(Vec::new());

/// The copy that one queue launches from. Number 0 is the program itself. The lowest free number is taken, so that
/// PoCL finds the kernels that it compiled for that copy in earlier runs.
pub(super) struct CopyNumber(usize);

impl CopyNumber {
    pub(super) fn take() -> Self {
        let mut taken = TAKEN.lock();
        let number = taken.iter().position(|taken| !taken).unwrap_or(taken.len());
        let len = taken.len().max(number + 1);
        taken.resize(len, true);
        taken[number] = true;
        Self(number)
    }

    pub(super) fn get(&self) -> usize {
        self.0
    }
}

impl Drop for CopyNumber {
    fn drop(&mut self) {
        if !super::process::is_forked() {
            TAKEN.lock()[self.0] = false;
        }
    }
}

/// The binary of copy `number`. `None` unless the binary has the format of those versions.
pub(super) fn renamed(mut binary: Vec<u8>, number: usize) -> Option<Vec<u8>> {
    // The fields of the header, as `pocl_binary.c` writes them. The hash is text, and names a folder in PoCL's cache.
    const VERSION: Range<usize> = 16..20;
    const HASH: Range<usize> = 36..77;
    // These letters of it are random both with and without that cache.
    const LETTERS: Range<usize> = 10..16;
    if !binary.starts_with(b"poclbin\0") || *binary.get(VERSION)? != 11_u32.to_le_bytes() {
        return None;
    }
    let hash = binary.get_mut(HASH)?;
    let digest = Sha256::new().chain_update(&*hash).chain_update(number.to_le_bytes()).finalize();
    hash[LETTERS].iter_mut().zip(digest).for_each(|(letter, byte)| *letter = b'a' + byte % 26);
    Some(binary)
}
