//! `include/clinch.h` is what the source gives. `CLINCH_BLESS=1` rewrites it.

use std::{env, fs, path::Path};

#[test]
fn the_header_is_up_to_date() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (path, mut generated) = (root.join("include/clinch.h"), Vec::new());
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs"));
    builder.generate().unwrap().write(&mut generated);
    if env::var_os("CLINCH_BLESS").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    assert!(
        fs::read(&path).unwrap() == generated,
        "{} is out of date; run this with CLINCH_BLESS=1",
        path.display()
    );
}
