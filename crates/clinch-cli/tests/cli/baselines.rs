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

    let more = against(version("more", "BUG\nBUG"));
    more.has(1, &[BUG, BUG]).says("clinch: 1 error");
    assert_eq!([0, 1].map(|index| more.report["findings"][index]["known"].clone()), [true, false]);

    more.says("this run has 2 of this kind").says("buggy.c:5").says("buggy.c:6");
    against(version("moved-and-more", "\nBUG\nBUG")).has(1, &[BUG, BUG]).says("clinch: 2 errors");
    assert!(!against("false".into()).stderr.contains("has gone"));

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
fn a_written_suppression_does_not_cover_the_functions_that_its_own_calls() {
    let first = check().flags(&["--write-suppressions", "known.toml"]).run(&[&version("suppressed", "BUG")]);
    let written = fs::read_to_string(first.directory.path().join("known.toml")).unwrap();
    let later = version("called", "void fresh(void) BUG\nBUG\nfresh();");
    let run = check().file("known.toml", written).flags(&["--suppressions", "known.toml"]).run(&[&later]);
    assert_eq!(run.has(1, &[BUG]).says("1 suppressed").stack(1)[0].0, "fresh");
}

#[test]
fn releasing_one_of_many_kept_objects_makes_no_new_finding() {
    let keeping = |count| {
        let keep = |index| {
            format!(
                "static void *volatile kept{index}; kept{index} = clCreateUserEvent(s.rig.context, NULL);\n"
            )
        };
        version(&format!("kept{count}"), &(0..count).map(keep).collect::<String>())
    };
    let first = check().run(&[&keeping(11)]);
    let baseline = first.has(0, &["leak"]).says("not shown: 3 places").report.to_string();
    let against = |count| {
        check()
            .file("old.json", &baseline)
            .flags(&["--strict", "--baseline", "old.json"])
            .run(&[&keeping(count)])
    };
    assert_eq!(against(10).has(0, &["leak"]).stderr.matches("has gone").count(), 1);
    against(1).has(0, &["leak"]);
    against(12).has(1, &["leak"]);
}

#[test]
fn an_output_never_replaces_the_program_or_an_input() {
    let script = "echo ran";
    for (flags, command) in [
        (["--sarif", "./app"], &["./app"][..]),
        (["--html", "app"], &["sh", "./app"]),
        (["--write-suppressions", "app"], &["./app"]),
        (["--sarif", "app"], &["timeout", "5", "./app"]),
        (["--sarif", "app"], &["true", "-v", "--input=app"]),
    ] {
        let run = check().file("app", script).flags(&flags).run(command);
        run.has(125, &[]).says("is the program itself");
        assert_eq!(fs::read_to_string(run.directory.path().join("app")).unwrap(), script);
    }
    check().flags(&["--sarif", "./report.json"]).run(&[app()]).has(125, &[]).says("named twice");
}

#[test]
fn a_dash_is_standard_output() {
    let run = check().flags(&["--sarif", "-"]).run(&["sh", "-c", &format!("echo chatter; {} bug", app())]);
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&run.stdout).unwrap()["runs"][0]["results"][0]["ruleId"],
        BUG
    );
    assert!(!run.says("chatter").directory.path().join("-").exists());
}
