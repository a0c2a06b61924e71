//! Files of suppressions, good and bad.

use crate::support::*;

fn with(file: impl AsRef<[u8]>) -> Check {
    check().file("s.toml", file).flags(&["--suppressions", "s.toml"])
}

fn entry(keys: &str) -> String {
    format!("version = 1\n\n[[suppress]]\n{keys}\n")
}

#[test]
fn by_rule_function_file_or_module() {
    let entries = [
        "rule = 'host-freed-in-flight'",
        "rule = ['leak', 'HOST_FREED_IN_FLIGHT']\nreason = 'known'",
        "function = 'upload'",
        "function = 'free_*'\nfile = 'programs/app.c'",
        "file = './cli/*.c'",
        "module = 'app'",
    ];
    let run =
        with(entries.map(|keys| format!("[[suppress]]\n{keys}\n")).concat()).run(&[app(), "bug", "bug"]);
    assert_eq!(run.has(0, &[]).says(", 2 suppressed").report["suppressed"], 2);
    assert!(!run.stderr.contains("matched nothing"), "{}", run.stderr);
}

#[test]
fn every_key_of_an_entry_has_to_match() {
    let entries = [
        "rule = 'leak'\nfunction = 'upload'",
        "function = 'upload'\nmodule = 'libc.so'",
        "file = 'pp.c'",
        "function = 'load'",
    ];
    let run = with(entries.map(|keys| format!("[[suppress]]\n{keys}\n")).concat()).run(&[app(), "bug"]);
    run.has(1, &[BUG]).says("the suppression at s.toml:4 matched nothing");
}

#[test]
fn a_finding_is_suppressed_by_its_own_stack_and_not_its_groups() {
    let run = with(entry("function = 'on_thread'")).run(&[app(), "thread", "bug"]);
    assert_eq!(run.has(1, &[BUG]).report["suppressed"], 1);
}

#[test]
fn as_saved_on_windows() {
    with(format!("\u{feff}{}", entry("function = 'upload'").replace('\n', "\r\n")))
        .run(&[app(), "bug"])
        .has(0, &[]);
}

#[test]
fn a_bad_file_gets_its_line_and_the_cause_before_anything_runs() {
    for (file, message) in [
        (entry("rule = 'leeak'"), "s.toml:4: there is no rule `leeak`; did you mean `leak`?"),
        (entry("rule = 3"), "s.toml:4: `rule` takes the name of a rule"),
        (entry("rule = []"), "s.toml:4: the list of rules is empty"),
        (entry("fuction = 'f'"), "s.toml:4: unknown field `fuction`, expected one of `rule`, `function`"),
        (entry("file = ''"), "s.toml:4: an empty pattern matches nothing"),
        (entry("rule = leak"), "s.toml:4: string values must be quoted"),
        (entry("reason = 'all'"), "s.toml:3: this would suppress everything"),
        ("[suppress]\nrule = 'leak'".into(), "s.toml:1: write `[[suppress]]`"),
        ("\nversion = 2\nnew = true".into(), "s.toml:2: this clinch reads suppressions of version 1, not 2"),
        ("#".repeat(2 << 20), "larger than 1 MiB"),
    ] {
        assert_eq!(with(file).run(&["echo", "ran"]).has(125, &[]).says(message).stdout, "");
    }
    with(b"\xff\xfev\0").run(&["true"]).has(125, &[]).says("must be saved as UTF-8");
    check()
        .flags(&["--suppressions", "absent"])
        .run(&["true"])
        .has(125, &[])
        .says("cannot read suppressions from absent");
}
