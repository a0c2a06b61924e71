//! The commands that run no program.

use std::process::Command;
use std::{fs, thread};

use clinch_model::Rule;

use crate::support::*;

fn run(command: &mut Command) -> Run {
    check().finished(command.env("NO_COLOR", "1").output().unwrap())
}

fn clinch(words: &[&str]) -> Run {
    run(Command::new(CLINCH).args(words))
}

/// Builds and checks the indented code that follows `heading` on the rule's page.
fn check_example(rule: Rule, page: &str, heading: &str) -> Run {
    let lines = page.lines().skip_while(|line| *line != heading).skip(1);
    let code =
        lines.take_while(|line| line.is_empty() || line.starts_with("    ")).collect::<Vec<_>>().join("\n");
    let code = code.trim_start();
    let functions_end = if code.starts_with("static") { code.find("\n    }\n").unwrap() + 7 } else { 0 };
    let part = |name: &str, text: &str| {
        let path = built(&format!("examples/{rule}-{heading}-{name}.h"));
        fs::write(&path, text).unwrap();
        format!("-D{name}=\"{}\"", path.display())
    };
    let (functions, statements) =
        (part("FUNCTIONS", &code[..functions_end]), part("STATEMENTS", &code[functions_end..]));
    let flags = ["-O0", &functions, &statements, "-lOpenCL"];
    let program = compile(format!("{PROGRAMS}/example.c"), &format!("examples/{rule}-{heading}"), &flags);
    // A wrong example may hang. A right one has to be clean even for a pedant.
    let flags: &[_] = if heading == "Wrong" { &["--timeout", "60"] } else { &["--strict"] };
    check()
        .flags(flags)
        .flags(if page.contains("needs `--kernels`") { &["--kernels"] } else { &[] })
        .run(&[&program])
}

#[test]
fn each_rules_wrong_example_breaks_it_and_its_right_one_is_clean() {
    let verify = |rule: Rule| {
        let page = clinch(&["explain", rule.name()]).stdout;
        assert!(page.starts_with(&format!("{rule}\n\n{}\n", rule.summary())), "{page}");
        check_example(rule, &page, "Wrong").says(&format!("[{rule}]"));
        check_example(rule, &page, "Right").has(0, &[]);
    };
    thread::scope(|scope| {
        for rules in Rule::ALL.chunks(6) {
            scope.spawn(|| rules.iter().copied().for_each(verify));
        }
    });
}

#[test]
fn explain_lists_its_topics_and_forgives_a_spelling() {
    let list = clinch(&["explain"]).stdout;
    assert!(Rule::ALL.iter().all(|rule| list.contains(rule.name())));
    assert_eq!(clinch(&["explain", "Device_Race"]).stdout, clinch(&["explain", "device-race"]).stdout);
    clinch(&["explain", "device-rase"]).has(125, &[]).says("did you mean `device-race`?");
    let lifetimes = clinch(&["explain", "lifetimes"]).stdout;
    assert!(
        ["wait list", "clEnqueueWriteBuffer", "CL_MEM_USE_HOST_PTR", "user_data"]
            .iter()
            .all(|word| lifetimes.contains(word))
    );
}

#[test]
fn devices_lists_pocl() {
    let listing = clinch(&["devices"]);
    assert!(listing.has(0, &[]).stdout.contains("Portable Computing Language"));
    assert!(
        listing.stdout.contains("CPU, ") && listing.stdout.contains("out-of-order queues"),
        "{}",
        listing.stdout
    );
}

#[test]
fn devices_says_what_to_install() {
    let empty = tempfile::tempdir().unwrap();
    let listing = run(Command::new(CLINCH).arg("devices").env("OCL_ICD_VENDORS", empty.path()));
    listing.has(1, &[]).says("there is no OpenCL device").says("pocl-opencl-icd");
    fs::write(empty.path().join("libOpenCL.so.1"), "").unwrap();
    let listing = run(Command::new(CLINCH).arg("devices").env("LD_LIBRARY_PATH", empty.path()));
    listing.has(1, &[]).says("libOpenCL.so.1 could not be loaded").says("ocl-icd");
}

#[test]
fn completions_and_manual_pages_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(clinch(&["completions", shell]).stdout.contains("suppressions"));
    }
    let pages = tempfile::tempdir().unwrap();
    clinch(&["man-pages", pages.path().to_str().unwrap()]).has(0, &[]);
    assert!(fs::read_to_string(pages.path().join("clinch.1")).unwrap().contains("125"));
    assert!(fs::read_to_string(pages.path().join("clinch-check.1")).unwrap().contains("sarif"));
}
