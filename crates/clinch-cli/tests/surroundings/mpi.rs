//! Four ranks of Open MPI, whose reports and traces are merged.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{CASES, CLINCH, read_json, tool};
use crate::surrounding::PROGRAMS;

const SETTINGS: &str = "--allow-run-as-root --oversubscribe --bind-to none --timeout 120 -n 4 --mca orte_abort_on_non_zero_status 0 \
                        --mca pml ob1 --mca btl self,tcp --mca mpi_yield_when_idle 1";

#[test]
fn four_ranks_on_two_hosts_give_one_report_and_one_timeline() {
    let directory = tempfile::tempdir().unwrap();
    let here = directory.path();
    tool(Command::new("mpicc").current_dir(here).args([
        "-g",
        "-w",
        "-I",
        CASES,
        &format!("{PROGRAMS}/halo.c"),
        "-lOpenCL",
        "-o",
        "halo",
    ]));
    let each_rank = |words: &str| {
        let mut mpirun = Command::new(format!("{PROGRAMS}/two-hosts"));
        let output = mpirun
            .current_dir(here)
            .args(SETTINGS.split_whitespace())
            .arg(CLINCH)
            .args(words.split(' '))
            .output();
        String::from_utf8_lossy(&output.unwrap().stderr).into_owned()
    };
    let merge = |words: &str| {
        Command::new("sh")
            .current_dir(here)
            .args(["-c", &format!("\"$0\" report {words}"), CLINCH])
            .output()
            .unwrap()
    };

    let said = each_rank("check --quiet --json bug-%h-%q{OMPI_COMM_WORLD_RANK}.json ./halo");
    assert!(here.join("bug-first-0.json").exists() && here.join("bug-second-3.json").exists(), "{said}");
    assert_eq!(merge("--json all.json bug-*.json").status.code(), Some(1));
    let findings = &read_json(here.join("all.json"))["findings"];
    let is_the_bug =
        |finding: &Value| finding["rule"] == "host-read-in-flight" && finding["ranks"] == json!([1, 3]);
    assert!(findings.as_array().unwrap().iter().all(is_the_bug), "{findings}");

    each_rank("trace --output trace-%p.json ./halo waits");
    assert!(merge("--output all.json trace-*.json").status.success());
    let trace = read_json(here.join("all.json"));
    let named =
        trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["name"] == "process_name");
    let names: BTreeSet<_> = named.map(|event| event["args"]["name"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        [
            "rank 0 on first: halo",
            "rank 1 on first: halo",
            "rank 2 on second: halo",
            "rank 3 on second: halo"
        ]
        .into()
    );
}
