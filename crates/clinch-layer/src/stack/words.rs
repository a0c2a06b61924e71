//! Frames as the words that are interned.
//!
//! A native frame is one word: its module in the top 16 bits, then its address. A Python frame is two words that
//! have [`SCRIPT`] for their module: one with its file, and one with its function and line. Those two names are
//! interned as if they were stacks.

use clinch_model::StackId;
use clinch_model::record::{RawFrame, ScriptFrame};

use super::intern;
use super::python::Text;

const SCRIPT: u64 = 0xffff;
const LINE_BITS: u32 = 24;

/// The last this many bytes of a name are kept.
const LONGEST_NAME: usize = 512;

#[inline(always)]
fn low(word: u64) -> u64 {
    word << 16 >> 16
}

#[inline(always)]
pub fn native(frame: RawFrame) -> u64 {
    u64::from(frame.module) << 48 | low(frame.address)
}

pub fn script(file: Text<'_>, function: Text<'_>, line: u32) -> [u64; 2] {
    let line = u64::from(line).min((1 << LINE_BITS) - 1);
    [SCRIPT << 48 | intern_name(file), SCRIPT << 48 | intern_name(function) << LINE_BITS | line]
}

/// The native frames of a stack, innermost first.
pub fn native_frames(stack: StackId) -> impl Iterator<Item = RawFrame> {
    let words = intern::words(stack).take_while(|word| word >> 48 != SCRIPT);
    words.map(|word| RawFrame { module: (word >> 48) as u16, address: low(word) })
}

/// The Python frames of a stack, innermost first.
pub fn script_frames(stack: StackId) -> Vec<ScriptFrame> {
    let words: Vec<_> = intern::words(stack).filter(|word| word >> 48 == SCRIPT).map(low).collect();
    let frame = |pair: &[u64]| ScriptFrame {
        file: name(pair[0]),
        function: name(pair[1] >> LINE_BITS),
        line: (pair[1] % (1 << LINE_BITS)) as u32,
    };
    words.chunks_exact(2).map(frame).collect()
}

/// The first word is the width of a character, and the rest are the characters, padded with zeros.
fn intern_name(text: Text<'_>) -> u64 {
    let bytes = &text.bytes[text.bytes.len().saturating_sub(LONGEST_NAME)..];
    let mut words = [0; 1 + LONGEST_NAME / 8];
    words[0] = text.width as u64;
    words[1..].iter_mut().zip(bytes.chunks(8)).for_each(|(word, chunk)| *word = little_endian(chunk));
    intern::id(&words[..1 + bytes.len().div_ceil(8)]).0.into()
}

fn name(id: u64) -> String {
    let mut words = intern::words(StackId(id as u32));
    let width = words.next().unwrap_or(1) as usize;
    let bytes: Vec<_> = words.flat_map(u64::to_le_bytes).collect();
    let characters =
        bytes.chunks(width).map(|character| little_endian(character) as u32).take_while(|&code| code != 0);
    characters.map(|code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

#[inline(always)]
fn little_endian(bytes: &[u8]) -> u64 {
    bytes
        .try_into()
        .map_or_else(|_| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)), u64::from_le_bytes)
}
