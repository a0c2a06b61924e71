//! Finding devices, also on machines that have none.

use crate::rig::assert_error;
use clinch::{Context, Device, Error, Result};
use std::{env, fs, process::Command};

/// The loader reads its settings once, so each setting needs a process of its own. In that, this gives `true`.
fn is_child_with(test: &str, settings: &[(&str, &std::ffi::OsStr)]) -> bool {
    if env::var_os("CLINCH_TEST_CHILD").is_some() {
        return true;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child
        .args(["--exact", &format!("devices::{test}")])
        .env("CLINCH_TEST_CHILD", "1")
        .env_remove("OCL_ICD_FILENAMES");
    let output = child.envs(settings.iter().copied()).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    false
}

#[test]
fn a_device_is_found_by_index_or_by_part_of_a_name() -> Result<()> {
    let devices = Device::all()?;
    assert_eq!(Device::find(&format!(" {} ", devices.len() - 1))?, devices[devices.len() - 1]);
    assert_eq!(Device::find(&devices[0].name()[1..].to_uppercase())?.name(), devices[0].name());
    assert_eq!(Device::find(devices[0].platform())?.platform(), devices[0].platform());
    assert_error!(Device::find(&devices.len().to_string()), Error::NoSuchDevice { .. }, devices[0].name());
    Ok(())
}

#[test]
fn the_environment_chooses_the_device() {
    if is_child_with("the_environment_chooses_the_device", &[("CLINCH_DEVICE", "abacus".as_ref())]) {
        assert_error!(Context::new(), Error::NoSuchDevice { .. }, "abacus", "0 = ");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn without_a_driver_the_error_says_what_to_install() {
    let empty = tempfile::tempdir().unwrap();
    if is_child_with(
        "without_a_driver_the_error_says_what_to_install",
        &[("OCL_ICD_VENDORS", empty.path().as_ref())],
    ) {
        assert_error!(Context::new(), Error::NoDevice, "pocl-opencl-icd");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn without_a_loader_the_error_says_what_to_install() {
    let broken = tempfile::tempdir().unwrap();
    fs::write(broken.path().join("libOpenCL.so.1"), "").unwrap();
    if is_child_with(
        "without_a_loader_the_error_says_what_to_install",
        &[("LD_LIBRARY_PATH", broken.path().as_ref())],
    ) {
        assert_error!(Context::new(), Error::NoLoader { .. }, "ocl-icd-libopencl1");
    }
}
