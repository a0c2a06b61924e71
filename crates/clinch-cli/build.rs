//! Builds the layer for the program to embed, because `cargo install` installs no shared library.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The layer is always optimized, since it runs at every OpenCL call of a watched program.
const PROFILE: &[(&str, &str)] =
    &[("OPT_LEVEL", "3"), ("INCREMENTAL", "true"), ("CODEGEN_UNITS", "16"), ("PANIC", "unwind")];

fn main() {
    for input in ["../clinch-layer", "../clinch-model/src", "../clinch-sys/src"] {
        println!("cargo::rerun-if-changed={input}");
    }
    println!("cargo::rustc-check-cfg=cfg(supported)");
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let target = variable("TARGET");
    if !matches!(&*target, "x86_64-unknown-linux-gnu" | "aarch64-unknown-linux-gnu") {
        return;
    }
    println!("cargo::rustc-cfg=supported");

    let out = PathBuf::from(variable("OUT_DIR"));
    let directory = build_directory(&out);
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args([
        "build",
        "--release",
        "--quiet",
        "--package",
        "clinch-layer",
        "--target",
        &target,
        "--target-dir",
    ]);
    cargo.arg(&directory).env("CARGO_BUILD_BUILD_DIR", &directory);
    cargo.envs(PROFILE.iter().map(|(key, value)| (format!("CARGO_PROFILE_RELEASE_{key}"), value)));
    // Under `cargo clippy` this would lint the layer a second time, and have it rebuilt afterwards.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    assert!(cargo.status().expect("cargo can be run").success(), "the layer did not build");
    let built = directory.join(target).join("release/libclinch_layer.so");
    std::fs::copy(built, out.join("layer.so")).expect("the layer was built");
}

/// One directory beside `debug` and `release`, so that all profiles share one build of the layer.
fn build_directory(out: &Path) -> PathBuf {
    let profile = out.ancestors().find(|directory| directory.ends_with("build")).and_then(Path::parent);
    profile.and_then(Path::parent).unwrap_or(out).join("layer")
}
