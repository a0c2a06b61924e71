//! Judges what `clinch check` says about a case.
//!
//! A buggy build must be reported as its first line says, and as its snapshot in `tests/cases/reports` shows. A
//! correct build must get no finding, or only warnings. `CLINCH_BLESS=1` rewrites the snapshots.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use serde_json::Value;

use super::{CASES, Case};

const LENIENT: &str = ", a warning will do";
/// The status with which a case says that the device lacks a feature.
const SKIP: i32 = 77;

pub struct Run {
    pub status: i32,
    pub findings: Vec<Value>,
    pub notices: Value,
    output: Vec<u8>,
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

impl Case {
    fn expectation(&self) -> &str {
        self.setting("expect").expect("line 1 names a rule")
    }

    pub fn run(&self, fixed: bool, variables: &[(&str, &str)]) -> Run {
        let (program, report) = (self.build(fixed), self.scratch.path().join("report.json"));
        let mut clinch = self.command(env!("CARGO_BIN_EXE_clinch"));
        // Cases set an alarm against hangs, which a busy machine could trip. clinch has its own limit.
        let mut shell = clinch.args(["check", "--timeout", "100", "--json"]).arg(&report);
        shell = shell.args(self.setting("flags").unwrap_or("").split_whitespace());
        shell = shell.args(["--", "sh", "-c", "trap '' ALRM; exec \"$0\""]).arg(&program);
        let output = shell.envs(variables.iter().copied()).output().unwrap();
        let report: Value = serde_json::from_slice(&fs::read(report).unwrap()).unwrap();
        Run {
            status: output.status.code().unwrap(),
            output: output.stdout,
            findings: list(&report["findings"]).to_vec(),
            notices: report["notices"].clone(),
        }
    }

    /// The lines of the case itself in a site's stack, innermost first.
    fn lines(&self, site: &Value) -> Vec<u64> {
        let own = list(&site["stack"]).iter().filter(|frame| text(&frame["file"]).ends_with(self.name()));
        own.filter_map(|frame| frame["line"].as_u64()).collect()
    }

    pub fn is_reported(&self, run: &Run) -> bool {
        let marked = self.source.lines().position(|line| line.ends_with("// <- here")).unwrap() as u64 + 1;
        let rules: Vec<_> = self.expectation().trim_end_matches(LENIENT).split(" or ").collect();
        run.findings.iter().any(|finding| {
            let is_error = finding["severity"] == "error" && run.status == 1;
            rules.contains(&text(&finding["rule"]))
                && (is_error || self.expectation().ends_with(LENIENT))
                && list(&finding["sites"]).iter().any(|site| self.lines(site).contains(&marked))
        })
    }

    /// The report without what varies: addresses, counts, the callers of a callback, and the line of a plain access.
    fn scrubbed(&self, run: &Run) -> String {
        let mut findings: Vec<String> = Vec::new();
        for finding in &run.findings {
            let (severity, rule) = (text(&finding["severity"]), text(&finding["rule"]));
            let mut out = format!("{severity}[{rule}]: {}\n", text(&finding["message"]));
            for site in list(&finding["sites"]) {
                let place = match text(&site["call"]) {
                    "" => String::new(),
                    call => format!(
                        " by {call} at line {}: {}",
                        self.lines(site).first().unwrap_or(&0),
                        text(&site["label"])
                    ),
                };
                writeln!(out, "  {}{place}", text(&site["role"])).unwrap();
            }
            for (field, value) in
                [("object", &finding["object"]["kind"]), ("why", &finding["why"]), ("fix", &finding["fix"])]
            {
                value.as_str().into_iter().for_each(|value| writeln!(out, "  {field}: {value}").unwrap());
            }
            findings.push(out);
        }
        findings.sort();
        findings.dedup();
        findings.join("\n")
    }

    /// What is wrong with the checker's verdicts on this case.
    pub fn faults(&self) -> Option<String> {
        self.faults_with(&[])
    }

    /// The same with some settings in the environment. The snapshot is compared unless they turn a method off.
    pub fn faults_with(&self, variables: &[(&str, &str)]) -> Option<String> {
        let without =
            variables.iter().find(|(name, _)| *name == "CLINCH_CHECK_WITHOUT").map(|(_, methods)| *methods);
        let correct = self.run(true, variables);
        if correct.status == SKIP {
            return Some("the device lacks a feature that this case needs".into());
        }
        // With status 0, there is no error.
        if correct.status != 0 || !correct.findings.is_empty() && self.expectation() != "no error" {
            return Some(format!(
                "the correct build gave status {}\n{}",
                correct.status,
                self.scrubbed(&correct)
            ));
        }
        if let Some(words) =
            self.setting("unchecked").filter(|words| !correct.notices.to_string().contains(words))
        {
            return Some(format!("no notice says `{words}`: {}", correct.notices));
        }
        let alone = || self.command(self.build(true)).output().unwrap().stdout;
        if self.setting("output").is_some() && correct.output != alone() {
            return Some(format!("the output changed to\n{}", String::from_utf8_lossy(&correct.output)));
        }
        let can_be_seen = without.is_none() || without != self.setting("needs");
        let buggy = (can_be_seen && !matches!(self.expectation(), "clean" | "no error"))
            .then(|| self.run(false, variables))?;
        if self.setting("buggy status").is_some_and(|status| status != buggy.status.to_string()) {
            return Some(format!("the buggy build gave status {}", buggy.status));
        }
        let (report, snapshot) =
            (self.scrubbed(&buggy), Path::new(CASES).join("reports").join(self.name()).with_extension("txt"));
        if !self.is_reported(&buggy) {
            return Some(format!("the bug was missed, with status {}\n{report}", buggy.status));
        }
        // What else a bug leads to depends on the driver, and the snapshots are of Debian's PoCL.
        if env::var_os("CLINCH_NO_SNAPSHOTS").is_some() || without.is_some() {
            return None;
        }
        if env::var_os("CLINCH_BLESS").is_some() {
            fs::write(&snapshot, &report).unwrap();
        }
        let Some(expected) = fs::read_to_string(&snapshot).ok().filter(|text| !text.trim().is_empty()) else {
            return Some(format!("{} is missing; `CLINCH_BLESS=1` writes it", snapshot.display()));
        };
        // Which of the racing arguments are caught is up to the scheduler.
        let same = if self.expectation() == "kernel-arg-race" {
            report.contains(expected.split("\n\n").next()?)
        } else {
            report == expected
        };
        (!same).then(|| format!("the report is\n{report}\nand the snapshot is\n{expected}"))
    }
}
