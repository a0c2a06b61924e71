//! Regions and unions of spans, compared with plain sets of bytes.

use std::collections::BTreeSet;

use clinch_model::region::{Region, Spans};
use fastrand::Rng;

fn random_region(rng: &mut Rng) -> (Region, BTreeSet<usize>) {
    let (base, origin) = (rng.usize(..40), [rng.usize(..3), rng.usize(..3), rng.usize(..2)]);
    let size = [rng.usize(..5), rng.usize(1..4), rng.usize(1..4)];
    let row = size[0] + rng.usize(..3);
    let slice = row * (size[1] + rng.usize(..2));
    let mut bytes = BTreeSet::new();
    for (y, z) in (0..size[1]).flat_map(|y| (0..size[2]).map(move |z| (y, z))) {
        let start = base + origin[0] + (origin[1] + y) * row + (origin[2] + z) * slice;
        bytes.extend(start..start + size[0]);
    }
    (Region::rectangle(base, origin, size, [row, slice]), bytes)
}

#[test]
fn regions_overlap_where_their_bytes_do() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..20_000 {
        let ((a, a_bytes), (b, b_bytes)) = (random_region(&mut rng), random_region(&mut rng));
        assert_eq!(a.rows().flatten().collect::<BTreeSet<_>>(), a_bytes, "{a:?}");
        assert_eq!(a.len(), a_bytes.len());
        let shared = a.overlap(&b);
        assert_eq!(shared.clone().map(|span| span.start), a_bytes.intersection(&b_bytes).next().copied());
        assert!(shared.into_iter().flatten().all(|byte| a_bytes.contains(&byte) && b_bytes.contains(&byte)));
    }
}

#[test]
fn a_region_past_the_address_space_is_empty() {
    assert!(Region::linear(usize::MAX, 2).is_empty());
    assert!(Region::linear(2, 2).shifted(usize::MAX).is_empty());
    assert!(Region::rectangle(0, [0, usize::MAX, 0], [4, 1, 1], [0, 0]).is_empty());
    assert!(Region::rectangle(0, [0; 3], [usize::MAX; 3], [0, 0]).is_empty());
}

#[test]
fn spans_hold_what_was_put_in_and_not_taken_out() {
    let mut rng = Rng::with_seed(2);
    let (mut spans, mut bytes) = (Spans::default(), BTreeSet::new());
    for _ in 0..5_000 {
        let start = rng.usize(..100);
        let span = start..start + rng.usize(..12);
        if rng.bool() {
            bytes.extend(span.clone());
            spans.insert(span);
        } else {
            bytes.retain(|byte| !span.contains(byte));
            spans.remove(&span);
        }
        assert!(spans.as_slice().iter().cloned().flatten().eq(bytes.iter().copied()));
        assert!(spans.as_slice().windows(2).all(|pair| pair[0].end < pair[1].start));
    }
}
