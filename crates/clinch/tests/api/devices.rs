//! Finding devices, also on machines that have none.

use crate::rig::{assert_error, output_of_child};
use clinch::{Context, Device, Error, Result};
use std::collections::HashSet;

/// The loader reads its settings once, so each setting needs a process of its own. In that, this gives `true`.
fn is_child_with(test: &str, settings: &[(&str, &std::ffi::OsStr)]) -> bool {
    output_of_child(&format!("devices::{test}"), settings).is_none()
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
    std::fs::write(broken.path().join("libOpenCL.so.1"), "").unwrap();
    if is_child_with(
        "without_a_loader_the_error_says_what_to_install",
        &[("LD_LIBRARY_PATH", broken.path().as_ref())],
    ) {
        assert_error!(Context::new(), Error::NoLoader { .. }, "ocl-icd-libopencl1");
    }
}

#[test]
fn a_device_describes_itself() -> Result<()> {
    let device = Device::best()?;
    let text = |query| device.info(query).map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!device.vendor().is_empty() && text(clinch_sys::CL_DEVICE_VENDOR)?.contains(device.vendor()));
    let (major, minor) = device.opencl_version();
    assert!(text(clinch_sys::CL_DEVICE_VERSION)?.starts_with(&format!("OpenCL {major}.{minor}")));
    assert!(device.extensions().any(|name| name == "cl_khr_byte_addressable_store"));
    assert_eq!(
        device.info(clinch_sys::CL_DEVICE_MAX_WORK_GROUP_SIZE)?,
        device.max_group_size().to_ne_bytes()
    );
    assert_eq!(device.uuid().is_some(), device.has_extension("cl_khr_device_uuid"));
    assert!(device.pci_address().is_some() || !device.has_extension("cl_khr_pci_bus_info"));
    assert_error!(device.info(0x7fff_0000), Error::Unsupported { .. }, "0x7fff0000");
    println!("{device}: {:?}, {:02x?}", device.pci_address(), device.uuid());
    Ok(())
}

#[test]
fn two_devices_of_one_model_are_told_apart() -> Result<()> {
    let best = Device::best()?;
    let twins = if best.name().starts_with("pthread") { "pthread pthread" } else { "cpu cpu" };
    if is_child_with(
        "two_devices_of_one_model_are_told_apart",
        &[("POCL_DEVICES", twins.as_ref()), ("CLINCH_DEVICE", "".as_ref())],
    ) {
        let devices = Device::all()?;
        assert!(devices.len() > 1 || best.platform() != "Portable Computing Language");
        assert_eq!(devices.iter().chain(&Device::all()?).collect::<HashSet<_>>().len(), devices.len());
        for device in &devices {
            assert_eq!(&Device::find(&device.to_string())?, device);
            let gpu = Context::on(device)?;
            let context = gpu.lend([], |handles, []| handles.context)?;
            // SAFETY: `gpu` keeps both handles alive.
            let adopted = unsafe { Context::builder().adopt(context, device.as_raw()) }?;
            assert_eq!(adopted.device().to_string(), device.to_string());
        }
    }
    Ok(())
}
