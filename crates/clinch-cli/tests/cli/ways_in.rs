//! However a program reaches OpenCL, each of its calls is seen exactly once, and no other call is.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use crate::support::*;

const SCENE: [&str; 2] = ["bug", "callback"];

/// The path of a `libOpenCL.so.1` that ignores layers.
fn plain_loader() -> &'static str {
    static LOADER: LazyLock<String> = LazyLock::new(|| build_plain_loader("plain/libOpenCL.so.1"));
    &LOADER
}

fn build_plain_loader(name: &str) -> String {
    macro_rules! slots {
        ($($slot:literal $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => { [$(($slot, stringify!($name))),*] };
    }
    let special = ["clGetPlatformIDs", "clCreateContext", "clWaitForEvents"];
    let functions =
        clinch_sys::for_each_function!(slots).into_iter().filter(|(_, name)| !special.contains(name));
    let functions: String = functions.map(|(slot, name)| format!("FUNCTION({slot},{name})")).collect();
    let vendors = std::env::var("OCL_ICD_VENDORS").unwrap_or("/etc/OpenCL/vendors".into());
    let driver = fs::read_to_string(Path::new(&vendors).join("pocl.icd")).expect("PoCL is installed");
    let soname = format!("-Wl,-soname,{}", name.rsplit('/').next().unwrap());
    let (functions, driver) = (format!("-DFUNCTIONS={functions}"), format!("-DDRIVER=\"{}\"", driver.trim()));
    let flags = ["-O0", "-shared", "-fPIC", &soname, &functions, &driver, "-ldl"];
    compile(format!("{PROGRAMS}/plain-loader.c"), name, &flags)
}

fn directory_of(path: &str) -> &str {
    path.rsplit_once('/').unwrap().0
}

#[track_caller]
fn sees_each_call_once(check: Check, program: &[&str]) -> Run {
    let run = check.run(&[program, &SCENE].concat());
    run.has(1, &[BUG]);
    assert_eq!(run.stdout, format!("{} calls\n", run.report["run"]["calls"]), "{}", run.stderr);
    assert_eq!(run.stack(0)[0], ("upload", line_of("lent")));
    run
}

#[test]
fn linked_to_a_loader_with_layers() {
    sees_each_call_once(check(), &[app()]);
}

#[test]
fn opening_a_loader_with_layers() {
    sees_each_call_once(check().env("LOADER", "libOpenCL.so.1"), &[opening_app()]);
}

#[test]
fn linked_to_a_loader_without_layers_by_rpath() {
    let rpath = format!("-Wl,--disable-new-dtags,-rpath,{}", directory_of(plain_loader()));
    sees_each_call_once(check(), &[&build_app("rpath-app", &[plain_loader(), &rpath])]);
}

#[test]
fn opening_a_loader_without_layers_by_name() {
    let check = check().env("LD_LIBRARY_PATH", directory_of(plain_loader())).env("LOADER", "libOpenCL.so.1");
    sees_each_call_once(check, &[opening_app()]);
}

#[test]
fn opening_a_loader_without_layers_by_path() {
    sees_each_call_once(check().env("LOADER", plain_loader()), &[opening_app()]);
}

/// Runs `app.c` as a private library, the way that Python runs an extension.
fn as_plugin(name: &str, link: &[&str], mode: &str) -> String {
    let plugin = build_app(&format!("{name}.so"), &[&["-shared", "-fPIC", "-Dmain=run"], link].concat());
    let host = built(&format!("{name}.c"));
    let call =
        format!(r#"((int (*)(int, char **))dlsym(dlopen("{plugin}", RTLD_NOW | {mode}), "run"))(n, words)"#);
    fs::write(&host, format!("#include <dlfcn.h>\nint main(int n, char **words) {{ return {call}; }}"))
        .unwrap();
    compile(host, name, &["-D_GNU_SOURCE", "-ldl"])
}

#[test]
fn a_plugin_with_a_renamed_private_loader() {
    let loader = build_plain_loader("bundled/libOpenCL-1a2b3c.so");
    let rpath = format!("-Wl,-rpath,{}", directory_of(&loader));
    sees_each_call_once(check(), &[&as_plugin("bundling", &[&loader, &rpath], "RTLD_LOCAL")]);
}

#[test]
fn a_plugin_that_binds_past_preloaded_libraries() {
    // Its `free` is not the layer's either, so only the calls are compared.
    let run = check().run(&[&as_plugin("deep", &["-lOpenCL"], "RTLD_DEEPBIND"), "callback"]);
    assert_eq!(run.has(0, &[]).stdout, format!("{} calls\n", run.report["run"]["calls"]));
}

#[test]
fn a_program_without_opencl_does_not_find_the_layers_exports() {
    assert_eq!(check().run(&[opening_app(), "probe"]).stdout, "absent\n");
    assert_eq!(check().run(&[app(), "probe"]).stdout, "found\n");
}

#[test]
fn under_address_sanitizer() {
    // The sanitizer fails when a driver throws, unless the C++ runtime is there from the start.
    let program =
        build_app("asan-app", &["-fsanitize=address", "-Wl,--no-as-needed", "-lstdc++", "-lOpenCL"]);
    let check = || check().env("ASAN_OPTIONS", "detect_leaks=0:halt_on_error=0:replace_intrin=0");
    check().run(&[&program, "callback"]).has(0, &[]);
    sees_each_call_once(check(), &[&program]);
}

#[test]
fn a_library_that_the_user_preloads_stays_and_finds_its_next() {
    let source = built("wrapper.c");
    let wrapper = r#"#include <dlfcn.h>
        #include <stdio.h>
        int clFinish(void *q) { fputs("wrapped\n", stderr); return ((int (*)(void *))dlsym(RTLD_NEXT, "clFinish"))(q); }"#;
    fs::write(&source, wrapper).unwrap();
    let wrapper = compile(source, "wrapper.so", &["-shared", "-fPIC", "-D_GNU_SOURCE", "-ldl"]);
    sees_each_call_once(check().env("LD_PRELOAD", wrapper), &[app()]).says("wrapped\n");
}

#[test]
fn from_a_temporary_directory_that_cannot_be_preloaded_from() {
    let directory = built("two words:and a colon");
    fs::create_dir_all(&directory).unwrap();
    sees_each_call_once(check().env("TMPDIR", &directory), &[app()]);
    assert_eq!(fs::read_dir(directory).unwrap().count(), 0, "nothing is left behind");
}

#[test]
fn inside_another_clinch() {
    let outer = check().flags(&["--allow-no-opencl"]).run(&[
        CLINCH,
        "check",
        "--json",
        "inner.json",
        "--",
        app(),
        "bug",
    ]);
    outer.has(1, &[]);
    assert_eq!(outer.json("inner.json")["findings"][0]["rule"], BUG);
}

#[test]
fn a_python_program_is_reported_by_its_own_lines() {
    let script = "\
from ctypes import CDLL, byref, c_size_t, c_void_p as handle
cl, libc = CDLL('libOpenCL.so.1'), CDLL(None)
for function in cl.clCreateContextFromType, cl.clCreateBuffer, libc.malloc:
    function.restype = handle
def reléase(buffer):
    cl.clReleaseMemObject(buffer)
platforms = (handle * 8)()
cl.clGetPlatformIDs(8, platforms, None)
made = (cl.clCreateContextFromType((handle * 3)(0x1084, p, 0), c_size_t(0xffffffff), None, None, None) for p in platforms)
context = handle(next(filter(None, made)))
buffer = handle(cl.clCreateBuffer(context, c_size_t(1), c_size_t(64), None, None))
reléase(buffer)
reléase(buffer)
cl.clReleaseContext(context)
";
    let run = check().file("脚本.py", script).run(&["python3", "脚本.py"]);
    // Both releases are on one line of a helper, so the calls of that helper are what is quoted.
    run.says("error[use-after-release]").says("--> 脚本.py:13:1").says("reléase at 脚本.py:6");
    assert!(run.stack(0).ends_with(&[("reléase", 6), ("<module>", 12)]));
}

#[test]
fn calls_through_a_second_loader_are_seen_once() {
    let script = "\
import sys
from ctypes import CDLL, c_size_t, c_void_p as handle
cl = CDLL(sys.argv[1])
cl.clCreateContext.restype = handle
platforms, device = (handle * 8)(), (handle * 1)()
cl.clGetPlatformIDs(8, platforms, None)
any(cl.clGetDeviceIDs(handle(p), c_size_t(0xffffffff), 1, device, None) == 0 for p in platforms)
context = handle(cl.clCreateContext(None, 1, device, None, None, None))
CDLL(sys.argv[2]).clCreateBuffer(context, c_size_t(1), c_size_t(0), None, None)
cl.clReleaseContext(context)
";
    let run =
        |loaders: [&str; 2]| check().file("two.py", script).run(&[["python3", "two.py"], loaders].concat());
    let plain = build_plain_loader("second/libOpenCL-second.so");
    for loaders in [["libOpenCL.so.1", &plain], [&plain, "libOpenCL.so.1"]] {
        let run = run(loaders);
        assert_eq!(run.says("CL_INVALID_BUFFER_SIZE").report["findings"][0]["count"], 1, "{}", run.stderr);
    }
    let unknown = build_plain_loader("second/libvendor.so");
    run(["libOpenCL.so.1", &unknown]).says("unchecked: the program opened a second OpenCL library");
}

#[test]
fn the_layer_alone_changes_nothing() {
    let bare = Command::new(app()).args(["fine", "callback"]).output().unwrap();
    let run = check().flags(&["--strict"]).run(&[app(), "fine", "callback"]);
    assert_eq!(run.has(0, &[]).stdout.as_bytes(), bare.stdout);
    assert_eq!(run.stderr, format!("clinch: no findings in {} OpenCL calls\n", run.report["run"]["calls"]));
}
