//! The wheel and the Debian package, made of the program that was built for the tests.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::case::Case;
use crate::support::{CLINCH, tool};
use crate::surrounding::PROGRAMS;

const PACKAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/package");

/// Installs both into a directory: the wheel into `venv`, and the Debian package into `deb`.
const INSTALL: &str = r#"set -e
    mkdir -p prefix/bin prefix/share/doc/clinch/third-party && touch prefix/share/doc/clinch/LICENSE-MIT
    install -s "$0" prefix/bin/clinch
    "$1" prefix .
    dpkg-deb --extract clinch_*.deb deb
    /usr/bin/python3 -m venv --system-site-packages venv
    venv/bin/pip install --quiet --no-index clinch-*.whl"#;

#[test]
fn each_package_finds_a_bug_and_pytest_fails_the_test_that_has_one() {
    let directory = tempfile::tempdir().unwrap();
    let here = directory.path();
    tool(Command::new("sh").current_dir(here).args(["-c", INSTALL, CLINCH, PACKAGE]));
    let case = Case::open("converted-pixels-freed-after-image-upload.c");
    for installed in ["venv/bin/clinch", "deb/usr/bin/clinch"] {
        let output = Command::new(here.join(installed)).arg("check").arg(case.build(false)).output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("error[host-freed-in-flight]"),
            "{installed}"
        );
    }

    fs::copy(Path::new(PROGRAMS).join("test_uploads.py"), here.join("test_uploads.py")).unwrap();
    let pytest = |options: &[&str]| {
        let mut python = Command::new(here.join("venv/bin/python"));
        let output = python
            .current_dir(here)
            .env("PYOPENCL_CTX", "portable")
            .args(["-m", "pytest", "-v"])
            .args(options)
            .output()
            .unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    assert_eq!(pytest(&["test_uploads.py::test_upload"]).0, 0);
    assert_eq!(pytest(&["--clinch", "-k", "before"]).0, 0);
    assert_eq!(pytest(&["--clinch", "test_uploads.py::test_bystander[0]"]).0, 125);
    let (_, said) = pytest(&["--clinch", "--junitxml=all.xml", "-k", "repeat or expected"]);
    assert!(fs::read_to_string(here.join("all.xml")).unwrap().contains("failures=\"21\""), "{said}");
    let (_, said) = pytest(&["--clinch", "-n2", "-k", "child or bystander"]);
    assert!(
        said.contains("FAILED test_uploads.py::test_child") && said.contains("1 failed, 20 passed"),
        "{said}"
    );
    let (status, said) = pytest(&["--clinch", "test_uploads.py::test_upload"]);
    assert!(
        status == 1 && said.contains("[careless] FAILED") && said.contains("1 failed, 2 passed"),
        "{said}"
    );
    assert!(said.contains("error[host-write-in-flight]") && said.contains("test_uploads.py:"), "{said}");
}
