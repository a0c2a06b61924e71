//! Gives the shared library the name under which it is installed. The number is `CLINCH_VERSION_MAJOR`.
//!
//! On Linux it also stays loaded after `dlclose`, since its idle threads and its exit handler outlive every context.

fn main() {
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux") => println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libclinch.so.1,-z,nodelete"),
        Ok("macos") => println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libclinch.1.dylib"),
        _ => {}
    }
    println!("cargo::rerun-if-changed=build.rs");
}
