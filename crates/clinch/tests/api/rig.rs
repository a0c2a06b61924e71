//! A context with a few kernels.

use clinch::{Context, ContextBuilder, Error, In, InOut, Kernel, Out, Result};
use std::{env, ffi::OsStr, process::Command};

/// Enough `i32`s for a transfer to be staged in several chunks, the last one short.
pub const LARGE: usize = (5 << 20) / 4 + 32;
pub const SMALL: usize = 64;
/// Long enough for anything but a hang, on a loaded machine.
pub const PATIENCE: std::time::Duration = std::time::Duration::from_secs(120);

const SOURCE: &str = "
    kernel void add(global int *data, int amount) { data[get_global_id(0)] += amount; }
    kernel void set(global int *out, int value) { out[get_global_id(0)] = value; }

    // Dawdles before it reads, so that a writer which does not wait gets there first.
    kernel void slow_copy(volatile global const int *from, global int *to) {
        volatile int counter = 0;
        while (counter < 20000) counter++;
        to[get_global_id(0)] = from[get_global_id(0)];
    }";

pub struct Rig {
    pub add: Kernel<(InOut<i32>, i32)>,
    pub set: Kernel<(Out<i32>, i32)>,
    pub slow_copy: Kernel<(In<i32>, Out<i32>)>,
    pub gpu: Context,
}

impl Rig {
    pub fn new() -> Result<Self> {
        Self::with(Context::builder())
    }

    pub fn with(builder: ContextBuilder) -> Result<Self> {
        let gpu = builder.open()?;
        let program = gpu.build(SOURCE)?;
        // SAFETY: in each kernel a work item uses its own element of each buffer.
        let (add, set, slow_copy) =
            unsafe { (program.kernel("add")?, program.kernel("set")?, program.kernel("slow_copy")?) };
        Ok(Self { add, set, slow_copy, gpu })
    }

    /// The paths of a device with memory of its own.
    pub fn discrete() -> Result<Self> {
        Self::with(Context::builder().share_host_memory(false))
    }
}

/// Runs a test on the device's own paths, and on those of a discrete GPU.
pub fn on_both_paths(test: impl Fn(&Rig) -> Result<()>) -> Result<()> {
    for rig in [Rig::new()?, Rig::discrete()?] {
        test(&rig)?;
        rig.gpu.finish()?;
    }
    Ok(())
}

/// Runs a test again in a process of its own, with these variables, and gives what that printed. In that process, this
/// gives `None`.
pub fn output_of_child(test: &str, settings: &[(&str, &OsStr)]) -> Option<String> {
    if env::var_os("CLINCH_TEST_CHILD").is_some() {
        return None;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", test]).env("CLINCH_TEST_CHILD", "1");
    // This variable adds drivers, whatever the others say.
    if settings.iter().any(|(name, _)| *name == "OCL_ICD_VENDORS") {
        child.env_remove("OCL_ICD_FILENAMES");
    }
    let output = child.envs(settings.iter().copied()).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    Some(text)
}

pub fn ramp(len: usize) -> Vec<i32> {
    (0..len as i32).collect()
}

#[track_caller]
pub fn assert_all(values: &[i32], expected: i32) {
    assert!(!values.is_empty());
    assert_eq!(values.iter().enumerate().find(|(_, value)| **value != expected), None, "expected {expected}");
}

/// Only the drivers that are known to lack features may answer a test by saying so.
pub fn unless_known_to_lack_it(result: Result<()>) -> Result<()> {
    let lacking = clinch::Device::best()?.platform() == "rusticl";
    match result {
        Err(Error::Unsupported { .. }) if lacking => Ok(()),
        result => result,
    }
}

/// Checks an error's variant and some words of its message.
macro_rules! assert_error {
    ($result:expr, $variant:pat $(, $words:expr)*) => {
        match $result {
            Err(error @ $variant) => {
                let _message = error.to_string();
                $(assert!(_message.contains($words), "{:?} is not in: {_message}", $words);)*
            }
            other => panic!("expected {}, got {:?}", stringify!($variant), other.map(drop)),
        }
    };
}
pub(crate) use assert_error;
