//! One correct program and one bug, under all three modes, among many allocators, runtimes and drivers.
//!
//! `make test-extended` installs what this needs and runs it. Plain `cargo test` does not.

#![cfg(supported)]

#[path = "../case/mod.rs"]
mod case;
mod mpi;
mod packages;
mod sarif;
#[allow(dead_code, reason = "the tests of `check` use the rest")]
#[path = "../cli/support.rs"]
mod support;
mod surrounding;

use std::fs;
use std::path::Path;
use std::process::Command;

use case::{CASES, WITH_DRIVER};
use support::{built, tool};
use surrounding::{PROGRAMS, Surrounding};

/// Drivers leak.
const ADDRESS_SANITIZER: &str = "detect_leaks=0";

fn gcc(flags: &[&str]) -> Surrounding {
    Surrounding::of_c("cc", flags)
}

/// The dynamic linker only warns of a library that it cannot preload, so this finds its path first.
fn preloaded(library: &str) {
    let found = Command::new("cc").arg(format!("-print-file-name={library}")).output().unwrap().stdout;
    let path = String::from_utf8(found).unwrap();
    assert!(Path::new(path.trim()).is_absolute(), "{library} is not installed");
    gcc(&[]).env("LD_PRELOAD", path.trim()).verify();
}

fn linked_in(libraries: &[&str]) {
    let surrounding = gcc(libraries);
    let symbols = Command::new("nm").arg(surrounding.path("host")).output().unwrap().stdout;
    let defines_malloc = |line: &str| line.ends_with(" T malloc") || line.ends_with(" W malloc");
    assert!(
        String::from_utf8_lossy(&symbols).lines().any(defines_malloc),
        "the program has no malloc of its own"
    );
    surrounding.verify();
}

#[test]
fn glibc() {
    gcc(&[]).verify();
}

#[test]
fn jemalloc_preloaded() {
    preloaded("libjemalloc.so");
}

#[test]
fn tcmalloc_preloaded() {
    preloaded("libtcmalloc_minimal.so");
}

#[test]
fn mimalloc_preloaded() {
    preloaded("libmimalloc.so");
}

#[test]
fn jemalloc_static() {
    linked_in(&["-l:libjemalloc_pic.a", "-lstdc++", "-lm"]);
}

#[test]
fn tcmalloc_static() {
    linked_in(&["-l:libtcmalloc_minimal.a", "-lstdc++", "-lm"]);
}

#[test]
fn mimalloc_static() {
    let target = built("mimalloc");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(format!("{PROGRAMS}/mimalloc")).args([
        "build",
        "--release",
        "--locked",
        "--target-dir",
    ]);
    tool(cargo.arg(&target));
    linked_in(&[target.join("release/libstatic_mimalloc.a").to_str().unwrap()]);
}

#[test]
fn address_sanitizer_of_gcc() {
    gcc(&["-fsanitize=address", "-Wl,--no-as-needed", "-lstdc++"])
        .env("ASAN_OPTIONS", ADDRESS_SANITIZER)
        .verify();
}

#[test]
fn address_sanitizer_of_gcc_static() {
    gcc(&["-fsanitize=address", "-static-libasan", "-Wl,--no-as-needed", "-lstdc++"])
        .env("ASAN_OPTIONS", ADDRESS_SANITIZER)
        .verify();
}

#[test]
fn address_sanitizer_of_clang() {
    Surrounding::of_c("clang", &["-fsanitize=address", "-lstdc++"])
        .env("ASAN_OPTIONS", ADDRESS_SANITIZER)
        .verify();
}

#[test]
fn thread_sanitizer_of_gcc() {
    gcc(&["-fsanitize=thread"]).verify();
}

#[test]
fn thread_sanitizer_of_clang() {
    Surrounding::of_c("clang", &["-fsanitize=thread"]).verify();
}

#[test]
fn go() {
    let surrounding = Surrounding::new();
    for file in ["host.go", "pipeline.c", "pipeline.h"] {
        fs::copy(format!("{PROGRAMS}/{file}"), surrounding.path(file)).unwrap();
    }
    fs::write(surrounding.path("go.mod"), "module host\n\ngo 1.17\n").unwrap();
    let mut go = Command::new("go");
    go.current_dir(surrounding.path("")).args(["build", "-o", "host"]).env("GOCACHE", built("go-cache"));
    tool(go.env("CGO_CFLAGS", format!("-g -O1 -w -I{CASES}")).env("CGO_LDFLAGS", "-lOpenCL"));
    surrounding.program(&["./host"]).verify();
}

#[test]
fn java() {
    let surrounding = Surrounding::new();
    let javac = Command::new("sh").args(["-c", "realpath \"$(command -v javac)\""]).output().unwrap().stdout;
    let headers = String::from_utf8(javac).unwrap().replace("bin/javac\n", "include");
    let flags = ["-shared", "-fPIC", "-I", &headers, "-I", &format!("{headers}/linux")];
    let library = surrounding.compile("cc", &["jni.c", "pipeline.c"], &flags, "libhost.so");
    tool(Command::new("javac").arg(format!("{PROGRAMS}/Host.java")).arg("-d").arg(surrounding.path("")));
    let surrounding = surrounding.program(&["java", "-cp", ".", "Host", &library]);
    surrounding.verify();

    // Only compiled methods have names in the map.
    let with_map = "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -Xcomp -XX:CompileOnly=Host::start";
    let run = surrounding.env("JAVA_TOOL_OPTIONS", with_map).check_bug();
    assert!(run.stack(0).iter().any(|(function, _)| function.contains("Host.start")), "{}", run.stderr);
}

#[test]
fn python_with_threads() {
    // Debian's PyOpenCL is for Debian's interpreter, which need not be the first on the path.
    Surrounding::new().program(&["/usr/bin/python3", &format!("{PROGRAMS}/host.py")]).verify();
}

#[test]
fn a_launch_from_pyopencl_is_shown_at_the_callers_line() {
    let run = support::check()
        .env("PYOPENCL_CTX", "portable")
        .run(&["/usr/bin/python3", &format!("{PROGRAMS}/race.py")]);
    run.says("device-race")
        .says("kernel(first, (COUNT,), None, buffer)")
        .says("`set` (2) must wait for `set` (1)");
    let place = run.stderr.lines().find(|line| line.contains("-->")).unwrap();
    assert!(place.contains("race.py:12"), "{}", run.stderr);
}

#[test]
fn fibres() {
    // Lazy binding needs more stack than the small fibre has.
    gcc(&["-Wl,-z,now"]).last_argument("fibre").verify();
}

#[test]
fn all_signals_blocked() {
    gcc(&[]).last_argument("masked").verify();
}

#[test]
fn ordinary_user_without_perf_events() {
    let surrounding = gcc(&[]);
    let launcher = surrounding.compile("cc", &["unprivileged.c"], &[], "unprivileged");
    let home = surrounding.path("");
    surrounding
        .started_by(&[&launcher])
        .open_to_all_users()
        .env("HOME", &home)
        .env("XDG_CACHE_HOME", &home)
        .verify();
}

#[test]
fn intels_cpu_runtime() {
    gcc(&[]).started_by(&[WITH_DRIVER, "intel"]).verify();
}

#[test]
fn pocl_7() {
    gcc(&[]).started_by(&[WITH_DRIVER, "pocl7"]).verify();
}

#[test]
fn cases_that_need_other_compilers_or_drivers() {
    case::assert_each("extended", |case| {
        case.faults()
            .or_else(|| case.harm_by(&["stress", "--runs", "4"]))
            .or_else(|| case.harm_by(&["trace"]))
    });
}
