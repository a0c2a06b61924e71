//! The layer's folders import each other one way, and only `os` knows the system.

use std::fs;
use std::path::{Path, PathBuf};

/// A folder may import only those on earlier lines. The empty name stands for the files beside `lib.rs`.
const LAYERS: [&[&str]; 8] = [
    &["os"],
    &["os/interpose", "os/watch"],
    &["stack"],
    &[""],
    &["cl"],
    &["trial"],
    &["check", "stress", "trace"],
    &["entry"],
];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// Each file's folder, and its text without comments.
fn files() -> Vec<(PathBuf, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let open = |path: PathBuf| {
        let folder = path.parent().unwrap().strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
        let text = fs::read_to_string(&path).unwrap();
        (path, folder, text.lines().map(|line| line.split("//").next().unwrap()).collect())
    };
    sources(&root).into_iter().map(open).collect()
}

fn level(folder: &str) -> usize {
    LAYERS
        .iter()
        .position(|line| line.contains(&folder))
        .unwrap_or_else(|| panic!("`{folder}` has no place in LAYERS"))
}

/// The folders that the paths after `crate::` lead to.
fn imported(text: &str) -> Vec<&'static str> {
    let heads = text.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split([';', '}']).next().unwrap().split(',').map(str::trim).collect(),
        None => vec![rest],
    });
    let folder = |head: &str| {
        let is_start = |folder: &&&str| {
            head.strip_prefix(&folder.replace('/', "::"))
                .is_some_and(|rest| !rest.starts_with(char::is_alphabetic))
        };
        LAYERS
            .iter()
            .copied()
            .flatten()
            .filter(is_start)
            .max_by_key(|folder| folder.len())
            .copied()
            .unwrap_or("")
    };
    heads.map(folder).collect()
}

#[test]
fn no_mode_imports_another_and_no_cycle_crosses_folders() {
    for (path, folder, text) in files() {
        for other in imported(&text) {
            assert!(other == folder || level(other) < level(&folder), "{} imports `{other}`", path.display());
        }
        assert!(!text.contains("super::super"), "{} leaves its folder by `super`", path.display());
    }
    assert_eq!(
        imported("use crate::{call, os}; crate::os::watch::pages; crate::check::with"),
        ["", "os", "os/watch", "check"]
    );
}

#[test]
fn only_os_depends_on_the_system_or_the_processor() {
    for (path, _, text) in files().into_iter().filter(|(_, folder, _)| !folder.starts_with("os")) {
        for word in ["libc::", "rustix::", "target_arch", "asm!", "/proc/"] {
            assert!(!text.contains(word), "{} has `{word}`", path.display());
        }
    }
}
