//! Programs on disk, and as binaries.

use clinch::{Context, ContextBuilder, Error, Grid, Out, Program, Result};
use std::{fs, path::Path, thread};

const SOURCE: &str =
    "typedef int number; kernel void value(global number *out) { out[get_global_id(0)] = VALUE; }";

fn run(program: &Program) -> Result<i32> {
    // SAFETY: a work item writes its own element.
    let kernel = unsafe { program.kernel::<(Out<i32>,)>("value")? };
    let mut out = program.context().buffer(1)?;
    kernel.launch(1, (&mut out,))?;
    Ok(out.to_vec()?[0])
}

/// Starts afresh, and gives the kernel's value and whether anything was compiled.
fn start(builder: &ContextBuilder, source: &str, options: &str) -> Result<(i32, bool)> {
    let gpu = builder.clone().open()?;
    Ok((run(&gpu.build_with(source, options)?)?, gpu.counters().programs_compiled > 0))
}

/// A folder for headers, and the option that names it. Under Wine the driver is one for Linux, whose root is drive Z.
fn include_folder() -> (tempfile::TempDir, String) {
    let folder =
        if cfg!(windows) { tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")) } else { tempfile::tempdir() };
    let folder = folder.unwrap();
    let option =
        format!("-I {}", folder.path().display().to_string().trim_start_matches("Z:").replace('\\', "/"));
    (folder, option)
}

fn entries(folder: &Path) -> Vec<std::path::PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_second_start_compiles_nothing_and_checks_as_much() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let builder = Context::builder().cache_dir(folder.path());
    assert_eq!(start(&builder, SOURCE, "-DVALUE=1")?, (1, true));
    assert_eq!(start(&builder, SOURCE, "-DVALUE=1")?, (1, false));
    let cached = builder.clone().open()?.build_with(SOURCE, "-DVALUE=1")?;
    crate::rig::assert_error!(
        cached.unchecked_kernel::<(Out<u64>,)>("value"),
        Error::Signature { .. },
        "`out`"
    );
    assert_eq!(start(&builder, SOURCE, "-DVALUE=2")?, (2, true));
    assert_eq!(start(&builder.no_cache(), SOURCE, "-DVALUE=1")?, (1, true));
    Ok(())
}

#[test]
fn a_damaged_entry_is_rebuilt() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let builder = Context::builder().cache_dir(folder.path());
    start(&builder, SOURCE, "-DVALUE=1")?;
    let damages: [fn(&mut Vec<u8>); 3] =
        [Vec::clear, |bytes| bytes.truncate(bytes.len() / 2), |bytes| bytes[200] ^= 1];
    for damage in damages {
        for path in entries(folder.path()) {
            let mut bytes = fs::read(&path).unwrap();
            damage(&mut bytes);
            fs::write(path, bytes).unwrap();
        }
        assert_eq!(start(&builder, SOURCE, "-DVALUE=1")?, (1, true));
        assert_eq!(start(&builder, SOURCE, "-DVALUE=1")?, (1, false));
    }
    Ok(())
}

#[test]
fn a_change_in_an_included_file_is_noticed() -> Result<()> {
    let (folder, (headers, options)) = (tempfile::tempdir().unwrap(), include_folder());
    let builder = Context::builder().cache_dir(folder.path());
    fs::create_dir(headers.path().join("deep")).unwrap();
    fs::write(headers.path().join("deep/outer.h"), "#include \"inner.h\"\r\n").unwrap();
    let source = format!("#include \"deep/outer.h\"\n{}", SOURCE.replace("global number", "global int"));
    for (value, compiled) in [(1, true), (1, false), (2, true), (1, false)] {
        fs::write(headers.path().join("deep/inner.h"), format!("#define VALUE {value}\n")).unwrap();
        assert_eq!(start(&builder, &source, &options)?, (value, compiled));
    }
    Ok(())
}

#[test]
fn a_header_is_noticed_however_it_is_named() -> Result<()> {
    let (folder, (headers, options)) = (tempfile::tempdir().unwrap(), include_folder());
    let builder = Context::builder().cache_dir(folder.path());
    for directive in ["#import \"a.h\"", "#inc\\ \nlude \"a.h\"", "#define NAME \"a.h\"\n#include NAME"] {
        for value in [1, 2] {
            fs::write(headers.path().join("a.h"), format!("#define VALUE {value}\n")).unwrap();
            assert_eq!(start(&builder, &format!("{directive}\n{SOURCE}"), &options)?.0, value, "{directive}");
        }
    }
    Ok(())
}

#[test]
fn a_header_that_changes_after_the_build_changes_nothing() -> Result<()> {
    let (gpu, (headers, options)) = (Context::new()?, include_folder());
    fs::write(headers.path().join("a.h"), "typedef int number;\n#define VALUE 1\n").unwrap();
    let source = "#include \"a.h\"\nkernel void value(global number *out) { out[get_global_id(0)] = VALUE; }";
    let program = gpu.build_with(source, &options)?;
    fs::write(headers.path().join("a.h"), "typedef char number;\n#define VALUE 2\n").unwrap();
    // SAFETY: a work item writes its own element.
    let kernel = unsafe { program.kernel::<(Out<i32>,)>("value")? };
    let (mut out, lanes) = (gpu.buffer(1 << 17)?, [gpu.lane()?, gpu.lane()?]);
    for (grid, lane) in
        [Grid::new(1 << 16).with_offset([1 << 16]), Grid::new(1 << 16)].into_iter().zip(&lanes)
    {
        kernel.on(lane)?.launch(grid, (&mut out,))?;
    }
    out.to_vec().map(|values| crate::rig::assert_all(&values, 1))
}

#[test]
fn the_cache_keeps_to_its_limit_and_to_its_own_files() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let builder = Context::builder().cache_dir(folder.path());
    builder.clone().open()?.build_with(SOURCE, "-DVALUE=1")?;
    let size = fs::metadata(&entries(folder.path())[0]).unwrap().len();
    fs::write(folder.path().join("notes.txt"), vec![0; 2 * size as usize]).unwrap();
    let gpu = builder.cache_limit(size * 3 / 2).open()?;
    for _ in 0..2 {
        gpu.build_with(SOURCE, "-DVALUE=2")?;
    }
    assert_eq!((entries(folder.path()).len(), gpu.counters().programs_cached), (2, 1));
    Ok(())
}

#[test]
fn builds_that_race_or_cannot_be_stored_still_work() -> Result<()> {
    let (folder, file) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    thread::scope(|scope| {
        for place in [folder.path(), folder.path(), folder.path(), file.path()] {
            scope.spawn(move || {
                assert_eq!(start(&Context::builder().cache_dir(place), SOURCE, "-DVALUE=1").unwrap().0, 1)
            });
        }
    });
    start(&Context::builder().cache_dir(folder.path()), SOURCE, "-DVALUE=1")
        .map(|warm| assert_eq!(warm, (1, false)))
}

#[test]
fn a_binary_runs_in_another_context() -> Result<()> {
    let binary = Context::new()?.build_with(SOURCE, "-DVALUE=1")?.binary()?;
    // SAFETY: this driver has just made it, for this device.
    run(&unsafe { Context::new()?.load_binary(&binary) }?).map(|value| assert_eq!(value, 1))
}
