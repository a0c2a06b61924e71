//! Objects that a program has lost, and objects that it keeps until it exits.

use crate::support::*;

#[test]
fn all_kept_objects_are_one_warning() {
    let run = check().run(&[app(), "keep"]);
    run.has(0, &["leak"]).says("warning[leak]: 13 references made in 2 places are never released");
    assert_eq!(run.stack(0)[0].1, line_of("kept"));
}

#[test]
fn lost_objects_are_an_error_beside_it() {
    check().run(&[app(), "keep", "lose"]).has(1, &["leak", "leak"]).says("error[leak]: 9 events");
}

#[test]
fn a_suppression_takes_one_place_out_of_the_warning() {
    let suppressions =
        "version = 1\n[[suppress]]\nrule = \"leak\"\nfunction = \"new_buffer\"\nreason = \"a cache\"\n";
    let run =
        check().file("kept.toml", suppressions).flags(&["--suppressions", "kept.toml"]).run(&[app(), "keep"]);
    run.has(0, &["leak"]).says("12 user events made in one place").says("1 suppressed");
}
