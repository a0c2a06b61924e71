//! Finds the bytes in which runs differ.

use clinch_model::limits::MOST_SPANS;
use clinch_model::region::{Span, Spans};

use crate::limits::{HIGH_JUNK, LOW_JUNK};

/// Bytes are first compared this many at a time, since most stretches are all alike.
const STRETCH: usize = 4096;

/// Whether every byte is `value`.
pub fn is_all(bytes: &[u8], value: u8) -> bool {
    bytes.split_last().is_none_or(|(&last, rest)| last == value && rest == &bytes[1..])
}

/// The pieces of `step` bytes inside `within` that are `wanted`, up to [`MOST_SPANS`] separate spans. `answer` may
/// give that for a longer stretch as a whole.
fn select(
    within: &[Span],
    step: usize,
    answer: impl Fn(Span) -> Option<bool>,
    wanted: impl Fn(Span) -> bool,
) -> Spans {
    let pieces = |span: Span, step: usize| {
        span.clone().step_by(step).map(move |start| start..span.end.min(start + step))
    };
    let mut found = Spans::default();
    for stretch in within.iter().flat_map(|span| pieces(span.clone(), STRETCH.next_multiple_of(step))) {
        match answer(stretch.clone()) {
            _ if found.as_slice().len() >= MOST_SPANS => break,
            Some(true) => found.push(stretch),
            Some(false) => {}
            None => pieces(stretch, step)
                .filter(|piece| wanted(piece.clone()))
                .for_each(|piece| found.push(piece)),
        }
    }
    found
}

/// The elements of `after` that differ from `before`, in which the `junked` bytes were `junk`.
pub fn changed(before: &[u8], junked: &Spans, junk: u8, after: &[u8], element: usize) -> Spans {
    let kept = Spans::from(0..before.len()).without(junked);
    let differs = |span: Span| before[span.clone()].iter().zip(&after[span]).any(|(a, b)| a != b);
    let is_equal = |span: Span| (before[span.clone()] == after[span]).then_some(false);
    let is_junk = |span: Span| is_all(&after[span], junk).then_some(false);
    let overwritten =
        select(junked.as_slice(), element, is_junk, |span| after[span].iter().any(|&byte| byte != junk));
    select(kept.as_slice(), element, is_equal, differs).with(&overwritten)
}

/// The bytes inside `within` that hold the junk of each of two runs: they were left alone, or copied from junk.
pub fn holding_junk(low: &[u8], high: &[u8], within: &[Span]) -> Spans {
    let answer = |span: Span| match (&low[span.clone()], &high[span]) {
        (low, high) if low == high => Some(false),
        (low, high) => (is_all(low, LOW_JUNK) && is_all(high, HIGH_JUNK)).then_some(true),
    };
    select(within, 1, answer, |byte| (low[byte.start], high[byte.start]) == (LOW_JUNK, HIGH_JUNK))
}

/// The bytes in which two runs differ in any other way.
pub fn computed(low: &[u8], high: &[u8]) -> Spans {
    let answer = |span: Span| {
        let (low, high) = (&low[span.clone()], &high[span]);
        (low == high || (is_all(low, LOW_JUNK) && is_all(high, HIGH_JUNK))).then_some(false)
    };
    let wanted = |byte: Span| {
        low[byte.start] != high[byte.start] && (low[byte.start], high[byte.start]) != (LOW_JUNK, HIGH_JUNK)
    };
    select(Spans::from(0..low.len()).as_slice(), 1, answer, wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_counts_for_its_whole_element() {
        let (before, mut after) = (vec![1; 3 * STRETCH], vec![1; 3 * STRETCH]);
        after[..8].fill(HIGH_JUNK);
        (after[5], after[STRETCH - 1], after[STRETCH]) = (9, 9, 9);
        let found = changed(&before, &Spans::from(0..8), HIGH_JUNK, &after, 4);
        assert_eq!(found.as_slice(), [4..8, STRETCH - 4..STRETCH + 4]);
    }

    #[test]
    fn junk_that_was_moved_is_told_from_junk_that_was_computed_with() {
        let (low, high) = ([LOW_JUNK, 5, 1, LOW_JUNK, LOW_JUNK], [HIGH_JUNK, 5, HIGH_JUNK + 1, 3, HIGH_JUNK]);
        assert_eq!(holding_junk(&low, &high, Spans::from(0..5).as_slice()).as_slice(), [0..1, 4..5]);
        assert_eq!(computed(&low, &high), Spans::from(2..4));
    }
}
