//! Starting on a program that already has findings, and where a report goes.

use std::fs;

use crate::support::*;

/// A program with one bug for each turn of `BUGS`, all in one function.
const SOURCE: &str = r#"#include "scene.h"
#define BUG { int *data = new_ints(s.count, 1); upload(&s, CL_FALSE, data, NULL); free(data); OK(clFinish(s.queue)); }
int main(void) {
    Scene s = scene_open(4096, 0);
    BUGS
    scene_close(&s);
}
"#;

/// Each version has the same file name, in a directory of its own.
fn version(name: &str, bugs: &str) -> String {
    let source = built(&format!("versions/{name}/buggy.c"));
    fs::write(&source, SOURCE.replace("BUGS", bugs)).unwrap();
    compile(source, &format!("versions/{name}/buggy"), &["-lOpenCL"])
}

#[test]
fn only_findings_beyond_the_baseline_fail_a_run_though_lines_have_moved() {
    let baseline = check().run(&[&version("first", "BUG")]).has(1, &[BUG]).report.to_string();
    let against = |program: String| {
        check()
            .file("old.json", &baseline)
            .flags(&["--baseline", "old.json", "--sarif", "s"])
            .run(&[&program])
    };

    let moved = against(version("moved", "\n\n\nBUG"));
    moved.has(0, &[BUG]).says("no new findings").says("1 known from the baseline");
    assert!(!moved.stderr.contains("error[") && !moved.stderr.contains("has gone"), "{}", moved.stderr);
    assert_eq!(moved.json("s")["runs"][0]["results"][0]["baselineState"], "unchanged");

    let more = against(version("more", "\nBUG\nBUG"));
    more.has(1, &[BUG, BUG]).says("clinch: 1 error");
    assert_eq!([0, 1].map(|index| more.report["findings"][index]["known"].clone()), [true, false]);

    against(version("mended", ""))
        .has(0, &[])
        .says("a finding of the baseline has gone: `host-freed-in-flight` at");
}

#[test]
fn written_suppressions_cover_their_findings() {
    let first = check().flags(&["--write-suppressions", "known.toml"]).run(&[app(), "bug"]);
    let written = fs::read_to_string(first.has(1, &[BUG]).directory.path().join("known.toml")).unwrap();
    assert!(written.contains("file = \"app.c\"") && written.contains("function = "), "{written}");
    check()
        .file("known.toml", written)
        .flags(&["--suppressions", "known.toml"])
        .run(&[app(), "bug"])
        .has(0, &[])
        .says("1 suppressed");
}

#[test]
fn an_output_never_replaces_the_program_or_an_input() {
    let script = "echo ran";
    for (flags, command) in [
        (["--sarif", "./app"], &["./app"][..]),
        (["--html", "app"], &["sh", "./app"]),
        (["--write-suppressions", "app"], &["./app"]),
    ] {
        let run = check().file("app", script).flags(&flags).run(command);
        run.has(125, &[]).says("is the program itself");
        assert_eq!(fs::read_to_string(run.directory.path().join("app")).unwrap(), script);
    }
    check().flags(&["--sarif", "./report.json"]).run(&[app()]).has(125, &[]).says("named twice");
}

#[test]
fn a_dash_is_standard_output() {
    let run = check().flags(&["--sarif", "-"]).run(&["sh", "-c", &format!("{} bug > /dev/null", app())]);
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&run.stdout).unwrap()["runs"][0]["results"][0]["ruleId"],
        BUG
    );
    assert!(!run.directory.path().join("-").exists());
}
