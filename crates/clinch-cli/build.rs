//! Builds the layer for the program to embed, because `cargo install` installs no shared library.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The layer is always optimized, since it runs at every OpenCL call of a watched program.
const PROFILE: &[(&str, &str)] = &[("OPT_LEVEL", "3"), ("PANIC", "unwind")];
/// For a debug build of the program, the layer is quick to rebuild.
const QUICK: &[(&str, &str)] = &[("INCREMENTAL", "true"), ("CODEGEN_UNITS", "16"), ("LTO", "false")];
/// For a release, calls from the layer into the judge are inlined too.
const THOROUGH: &[(&str, &str)] = &[("INCREMENTAL", "false"), ("CODEGEN_UNITS", "1"), ("LTO", "fat")];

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
    let (name, settings) =
        if variable("PROFILE") == "release" { ("release-layer", THOROUGH) } else { ("layer", QUICK) };
    let directory = target_directory(&out).join(name);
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
    cargo.envs(
        PROFILE.iter().chain(settings).map(|(key, value)| (format!("CARGO_PROFILE_RELEASE_{key}"), value)),
    );
    // Under `cargo clippy` this would lint the layer a second time, and have it rebuilt afterwards.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    assert!(cargo.status().expect("cargo can be run").success(), "the layer did not build");
    let built = directory.join(target).join("release/libclinch_layer.so");
    std::fs::copy(built, out.join("layer.so")).expect("the layer was built");
}

/// The directory that has `debug` and `release`. A layer that is built there serves `cargo test` and `cargo clippy` alike.
fn target_directory(out: &Path) -> &Path {
    let profile = out.ancestors().find(|directory| directory.ends_with("build")).and_then(Path::parent);
    profile.and_then(Path::parent).unwrap_or(out)
}
