//! What a report says, in each of its forms.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::*;

#[test]
fn a_stack_has_inlined_frames_and_ends_at_main() {
    let run = check().run(&[app(), "bug"]);
    let lent =
        [("upload", line_of("lent")), ("free_too_early", line_of("inlined")), ("main", line_of("called"))];
    assert_eq!(run.has(1, &[BUG]).stack(0), lent);
    assert_eq!(run.stack(1), [("free_too_early", line_of("freed")), lent[2]]);
    let finding = &run.report["findings"][0];
    assert_eq!(
        (&run.report["version"], &finding["severity"], &finding["count"]),
        (&json!(1), &json!("error"), &json!(1))
    );
    let sites = &finding["sites"];
    assert_eq!(
        [&sites[0]["role"], &sites[0]["call"], &sites[1]["call"]],
        ["lent", "clEnqueueWriteBuffer", "free"]
    );
    assert_eq!([&sites[0]["stack"][0]["inlined"], &sites[0]["stack"][1]["inlined"]], [true, false]);
}

#[test]
fn stacks_survive_any_frame_layout() {
    for (name, flags) in [("app-O0", ["-O0", "-no-pie"]), ("app-O3", ["-O3", "-fno-omit-frame-pointer"])] {
        let run = check().run(&[&build_app(name, &[flags[0], flags[1], "-lOpenCL"]), "realigned"]);
        let functions: Vec<_> = run.stack(0).iter().map(|frame| frame.0).collect();
        assert_eq!(functions, ["upload", "free_too_early", "realigned", "main"]);
    }
}

#[test]
fn the_terminal_shows_the_source_of_each_site() {
    let run = check().run(&[app(), "bug"]);
    run.says("error[host-freed-in-flight]: ").says(&format!("app.c:{}:5\n", line_of("freed")));
    run.says("SIZE, bytes, 0, NULL, NULL)); // lent\n").says("-------------------- (1) ");
    run.says("free(bytes); // freed\n").says("^^^^ (2) ").says("64 bytes of host memory").says("= help: ");
    run.says("(2) is in `free_too_early`, called from:");
    run.says("clinch: 1 error in ");
}

#[test]
fn an_object_from_a_helper_is_named_by_the_helpers_caller() {
    let program = compile(format!("{CASES}/argument-released-before-launch.c"), "helper", &["-lOpenCL"]);
    check().run(&[&program]).says("case.h:").says("the buffer was made here, for `");
}

#[test]
fn repeats_are_counted() {
    let run = check().run(&[app(), "bugs"]);
    assert_eq!(run.has(1, &[BUG]).report["findings"][0]["count"], 1000);
    assert_eq!(run.says("1000 times").stderr.matches("error[").count(), 1);
}

#[test]
fn without_debug_information() {
    let run = check().run(&[&build_app("app-g0", &["-g0", "-lOpenCL"]), "bug"]);
    run.has(1, &[BUG]).says("free_too_early at app-g0+0x").says("build with `-g`: app-g0");
    let run = check().run(&[&build_app("app-stripped", &["-s", "-lOpenCL"]), "bug"]);
    run.has(1, &[BUG]).says("  app-stripped+0x");
}

#[test]
fn with_debug_information_in_a_separate_file() {
    let program = build_app("app-split", &["-lOpenCL"]);
    let debug = format!("{program}.debug");
    tool(Command::new("objcopy").args(["--only-keep-debug", "--compress-debug-sections", &program, &debug]));
    tool(Command::new("objcopy").args(["--strip-all", "--add-gnu-debuglink", &debug, &program]));
    assert_eq!(check().run(&[&program, "bug"]).stack(0)[0], ("upload", line_of("lent")));
}

#[test]
fn with_the_source_gone() {
    let source = built("gone.c");
    fs::copy(format!("{PROGRAMS}/app.c"), &source).unwrap();
    let program = compile(&source, "gone", &["-lOpenCL"]);
    fs::remove_file(source).unwrap();
    let run = check().run(&[&program, "bug"]);
    run.says(&format!("gone.c:{}\n", line_of("lent"))).says(&format!("gone.c:{}\n", line_of("freed")));
    assert!(!run.stderr.contains("`-g`"));
}

#[test]
fn text_from_the_program_cannot_drive_the_terminal() {
    let source = built("\x1b[2J \"odd\".c");
    fs::write(&source, include_str!("programs/app.c").replace("// freed", "// \x1b]0;title\x07 \u{9b}2J"))
        .unwrap();
    let run = check()
        .env("NO_COLOR", "")
        .env("CLICOLOR_FORCE", "1")
        .run(&[&compile(&source, "odd", &["-lOpenCL"]), "bug"]);
    run.says("\x1b[1m").says("]0;title");
    assert!(
        ["\x1b[2J", "\x1b]0;", "\x07", "\u{9b}"].iter().all(|code| !run.stderr.contains(code)),
        "{:?}",
        run.stderr
    );
    assert_eq!(run.report["findings"][0]["sites"][0]["stack"][0]["file"], source.to_str().unwrap());
}

#[test]
fn strict_fails_on_a_warning() {
    let program = compile(format!("{CASES}/cross-queue-wait-without-flush.c"), "warned", &["-lOpenCL"]);
    check().run(&[&program]).has(0, &["missing-flush"]).says("warning[missing-flush]");
    check().flags(&["--strict"]).run(&[&program]).has(1, &["missing-flush"]);
}

#[test]
fn sarif_names_lines_from_the_root_of_the_repository() {
    let mut check = check().flags(&["--sarif", "../out.sarif"]);
    let root = check.directory.path().canonicalize().unwrap();
    for directory in [".git", "my src", "build"] {
        fs::create_dir(root.join(directory)).unwrap();
    }
    fs::copy(format!("{PROGRAMS}/app.c"), root.join("my src/app.c")).unwrap();
    let program = compile(root.join("build/../my src/app.c"), "sarif-app", &["-lOpenCL"]);
    check.command.current_dir(root.join("build"));
    let log = check.run(&[&program, "bug", "bug"]).json("out.sarif");

    let (run, result) = (&log["runs"][0], &log["runs"][0]["results"][0]);
    assert_eq!([&log["version"], &result["ruleId"], &result["level"]], ["2.1.0", BUG, "error"]);
    assert_eq!(run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"], BUG);
    assert_eq!(run["originalUriBaseIds"]["%SRCROOT%"]["uri"], format!("file://{}/", root.display()));
    assert_eq!(
        (&run["invocations"][0]["executionSuccessful"], &result["occurrenceCount"]),
        (&json!(true), &json!(2))
    );
    let place = |comment| json!({"artifactLocation": {"uri": "my%20src/app.c", "uriBaseId": "%SRCROOT%"}, "region": {"startLine": line_of(comment)}});
    assert_eq!(result["locations"][0]["physicalLocation"], place("freed"));
    assert_eq!(result["relatedLocations"][0]["physicalLocation"], place("lent"));
    assert_eq!(result["stacks"][0]["frames"][2]["location"]["physicalLocation"], place("called"));
}

#[test]
fn a_folder_whose_name_is_not_utf_8_keeps_its_source_lines() {
    use std::os::unix::ffi::OsStrExt;
    let setup = check();
    let folder = setup.directory.path().join(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    std::fs::create_dir(&folder).unwrap();
    std::fs::copy(format!("{PROGRAMS}/app.c"), folder.join("app.c")).unwrap();
    tool(
        std::process::Command::new("cc")
            .current_dir(&folder)
            .args(["-g", "-w", "-pthread", "-I", CASES, "app.c", "-lOpenCL", "-o", "app"]),
    );
    setup.run(&["sh", "-c", "caf*/app bug"]).has(1, &[BUG]).says("free_too_early").says("// freed");
}

#[test]
fn a_wrapper_that_adopts_a_handle_is_one_mistake_with_advice_of_its_own() {
    let program = built("adopting");
    tool(
        std::process::Command::new("c++")
            .args(["-g", "-w", "-I", CASES, &format!("{PROGRAMS}/adopting.cpp"), "-lOpenCL", "-o"])
            .arg(&program),
    );
    let program = program.to_str().unwrap();
    let run = check().run(&[program]);
    run.says("`cl::Buffer(handle, true)`")
        .says("also gives `use-after-release` with `clReleaseMemObject` at");
    assert_eq!(run.stderr.matches("error[").count(), 1, "{}", run.stderr);
    let full = check().flags(&["--full-stacks"]).run(&[program]);
    assert!(
        full.stderr.matches("opencl.hpp:").count() > run.stderr.matches("opencl.hpp:").count(),
        "{}",
        full.stderr
    );
    assert!(run.stderr.contains("cl::detail::ReferenceHandler"), "{}", run.stderr);
}
