//! Telling results that depend on junk from results that just vary, as those of atomic operations may.

use super::guarded::{Guarded, Junk};
use crate::Result;

/// For each buffer, the bytes that the kernel may write, as a run left them.
pub(super) type Outcome = Vec<Vec<u8>>;

/// A kernel is accused only if its results follow the junk in this many runs. For results that vary by chance, that
/// has odds of at most one in 2^30.
const RUNS_TO_ACCUSE: u32 = 32;

/// Runs the kernel as often as it takes to know that junk has no part in its results, and gives the last of them.
pub(super) fn agreed(
    copies: &mut [Guarded<'_>],
    may_print: bool,
    mut run: impl FnMut(&mut [Guarded<'_>], Junk) -> Result<Outcome>,
) -> Result<Outcome> {
    let first = run(copies, Junk::First)?;
    // A second run would repeat what the kernel prints, so that needs a reason.
    if first.iter().all(Vec::is_empty) || may_print && !looks_unwritten(copies, &first) {
        return Ok(first);
    }
    let second = run(copies, Junk::Second)?;
    if second == first {
        return Ok(second);
    }

    let mut unwritten = Unwritten::all_of(copies, &first);
    unwritten.keep(copies, Junk::First, &first);
    unwritten.keep(copies, Junk::Second, &second);
    let mut follows_junk = true;
    for number in 2..RUNS_TO_ACCUSE {
        // This order has no period, so state that a driver keeps from run to run cannot pass for junk.
        let (junk, earlier) =
            if number.count_ones() % 2 == 0 { (Junk::First, &first) } else { (Junk::Second, &second) };
        let outcome = run(copies, junk)?;
        unwritten.keep(copies, junk, &outcome);
        follows_junk &= outcome == *earlier;
        if !follows_junk && unwritten.first().is_none() {
            return Ok(outcome);
        }
    }
    let is_computed =
        |index: usize, byte: usize| first[index][byte] != second[index][byte] && !unwritten.has(index, byte);
    let mut bytes =
        first.iter().enumerate().flat_map(|(index, bytes)| (0..bytes.len()).map(move |byte| (index, byte)));
    if let Some((index, byte)) = bytes.find(|(index, byte)| follows_junk && is_computed(*index, *byte)) {
        let problem = "depends on memory that the kernel must not read; if it reads an `Out` before writing it, declare \
                       `InOut`, and otherwise look for a read outside an argument";
        return Err(copies[index].breach(byte as isize, problem));
    }
    let (index, byte) = unwritten.first().expect("the outcomes differ in a byte, and that was not computed");
    let size = copies[index].buffer.element_size;
    let what = match byte % size == 0 && (byte..byte + size).all(|byte| unwritten.has(index, byte)) {
        true => "was not written".into(),
        false => format!("was not written at its byte {}", byte % size),
    };
    let problem =
        format!("{what}, though it is within the extent of an `Out`; declare `InOut`, or the true extent");
    Err(copies[index].breach(byte as isize, problem))
}

/// Whether a whole number in an `Out` still equals the first junk.
fn looks_unwritten(copies: &[Guarded<'_>], outcome: &Outcome) -> bool {
    copies.iter().zip(outcome).filter(|(copy, _)| copy.buffer.overwrites).any(|(copy, bytes)| {
        let size = copy.buffer.element_size.min(4);
        let is_junk = |(byte, value): (usize, &u8)| *value == copy.junk_at(Junk::First, byte);
        bytes.chunks(size).enumerate().any(|(number, bytes)| (number * size..).zip(bytes).all(is_junk))
    })
}

/// For each buffer, whether each byte of an `Out` has equalled the junk after every run so far.
struct Unwritten(Vec<Vec<bool>>);

impl Unwritten {
    fn all_of(copies: &[Guarded<'_>], outcome: &Outcome) -> Self {
        let len =
            |(copy, bytes): (&Guarded<'_>, &Vec<u8>)| if copy.buffer.overwrites { bytes.len() } else { 0 };
        Self(copies.iter().zip(outcome).map(|each| vec![true; len(each)]).collect())
    }

    fn keep(&mut self, copies: &[Guarded<'_>], junk: Junk, outcome: &Outcome) {
        for ((flags, copy), bytes) in self.0.iter_mut().zip(copies).zip(outcome) {
            for (byte, (unwritten, value)) in flags.iter_mut().zip(bytes).enumerate() {
                *unwritten = *unwritten && *value == copy.junk_at(junk, byte);
            }
        }
    }

    fn has(&self, index: usize, byte: usize) -> bool {
        self.0[index].get(byte) == Some(&true)
    }

    /// The position of a buffer, and a byte of it.
    fn first(&self) -> Option<(usize, usize)> {
        self.0
            .iter()
            .enumerate()
            .find_map(|(index, flags)| Some((index, flags.iter().position(|flag| *flag)?)))
    }
}
