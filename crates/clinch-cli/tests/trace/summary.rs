//! The habits that the summary names, and their near misses.

use std::collections::BTreeSet;

use crate::support::Run;
use crate::{line_of, list, traced};

/// The line and the count of each place that has a habit.
fn places(run: &Run, habit: &str) -> BTreeSet<(usize, u64)> {
    let habits = list(&run.report["otherData"]["clinch"]["slow"]).iter();
    let places = habits.filter(|found| found["name"] == habit).flat_map(|found| list(&found["places"]));
    places
        .map(|place| (place["stack"][0]["line"].as_u64().unwrap() as usize, place["count"].as_u64().unwrap()))
        .collect()
}

fn lines(run: &Run, habit: &str) -> Vec<usize> {
    places(run, habit).into_iter().map(|(line, _)| line).collect()
}

#[test]
fn blocking_pageable_frames_have_both_faults() {
    let run = traced("blocking_frames");
    let transfers = ["blocking upload", "blocking download"].map(line_of);
    assert_eq!(lines(&run, "idle-while-blocked"), transfers);
    assert_eq!(places(&run, "pageable-transfer"), transfers.map(|line| (line, 12)).into());
    run.says("slow[idle-while-blocked]").says("slow[pageable-transfer]").says("// blocking upload");
    run.says("12 x upload, 12.0 MiB at");
    // The frames differ in one word, which no sample covers.
    assert_eq!(lines(&run, "repeated-upload"), [0; 0]);
}

#[test]
fn a_pinned_pipeline_has_none() {
    let run = traced("good_frames");
    assert!(!run.stderr.contains("slow["), "{}", run.stderr);
}

#[test]
fn a_table_copied_into_a_new_buffer_each_turn_has_two() {
    let run = traced("tables");
    // The buffers of the first loop are all kept, so they are not named.
    assert_eq!(places(&run, "buffer-in-loop"), [(line_of("table"), 12)].into());
    assert_eq!(places(&run, "repeated-upload"), [(line_of("table"), 11)].into());
}

#[test]
fn a_source_that_a_download_has_yet_to_fill_is_no_repeat() {
    assert_eq!(lines(&traced("relay"), "repeated-upload"), [0; 0]);
}
