//! Compiles the plain C side and the C++ side into the benchmark.

fn main() {
    let c = || {
        let mut build = cc::Build::new();
        build.include("../tests/cases").opt_level(2).debug(true).warnings(false);
        build
    };
    let headers = "../crates/clinch-c/include";
    cc::Build::new().cpp(true).std("c++17").include(headers).opt_level(2).file("src/cpp.cpp").compile("cpp");
    println!("cargo::rerun-if-changed=src/cpp.cpp");
    println!("cargo::rerun-if-changed={headers}");
    c().file("baseline/rows.c").compile("rows");
    c().file("baseline/launches.c").define("main", "launches_main").compile("launches");
    c().file("baseline/downloads.c").define("main", "downloads_main").compile("downloads");
    c().file("baseline/unit_test.c").define("main", "unit_test_main").compile("unit_test");
    println!("cargo::rustc-link-lib=OpenCL");
    println!("cargo::rerun-if-changed=baseline");
    println!("cargo::rerun-if-changed=../tests/cases/case.h");
    println!("cargo::rerun-if-changed=../tests/cases/scene.h");
}
