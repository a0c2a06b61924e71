//! SARIF files against the standard's own schema.

use std::process::Command;

use crate::support::{CASES, CLINCH, app, build_app, check, compile, tool};

/// The schema is OASIS's, and this crate carries a copy. Asking Cargo about the crate unpacks it.
const VALIDATE: &str = r#"set -e
    "$0" info --quiet serde-sarif@0.8.0
    for schema in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/serde-sarif-0.8.0/src/schema.json; do :; done
    for file in *.sarif; do /usr/bin/python3 -m jsonschema --instance "$file" "$schema"; done
    echo '{"version": "2.1.0", "runs": [{}]}' > wrong.json
    ! /usr/bin/python3 -m jsonschema --instance wrong.json "$schema""#;

#[test]
fn every_kind_of_report_is_valid_and_every_result_names_a_file() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name).into_os_string().into_string().unwrap();
    let stripped = build_app("sarif-stripped", &["-s", "-lOpenCL"]);
    let warned = compile(format!("{CASES}/cross-queue-wait-without-flush.c"), "sarif-warned", &["-lOpenCL"]);
    let released = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/released/report.json");
    let runs: [(&str, &[&str], &[&str], usize); 6] = [
        ("clean", &[], &[app()], 0),
        ("failed", &[], &["true"], 0),
        ("crashed", &[], &[app(), "bug", "crash"], 1),
        ("stripped", &[], &[&stripped, "bug"], 1),
        ("warned", &[], &[&warned], 1),
        ("compared", &["--baseline", released], &[app(), "bug"], 1),
    ];
    for (name, flags, program, count) in runs {
        let file = path(&format!("{name}.sarif"));
        let run = check().flags(&["--sarif", &file]).flags(flags).run(program);
        let log = run.json(&file);
        let results = log["runs"][0]["results"].as_array().unwrap();
        assert_eq!(results.len(), count, "{name}: {}", run.stderr);
        for result in results {
            assert!(
                result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].is_string(),
                "{name}"
            );
        }
    }
    let stored =
        Command::new(CLINCH).args(["report", released, "--sarif", &path("stored.sarif")]).output().unwrap();
    assert_eq!(stored.status.code(), Some(1));
    tool(Command::new("sh").current_dir(&directory).args(["-c", VALIDATE, env!("CARGO")]));
}
