//! Makes the library's `sync` module take its primitives from shuttle.

fn main() {
    println!("cargo::rustc-cfg=clinch_shuttle");
    println!("cargo::rerun-if-changed=build.rs");
}
