//! Building OpenCL C for a context's device.

mod background;
mod cache;
mod includes;
mod linking;
mod probe;

pub(crate) use cache::Cache;
pub use linking::Unit;

use crate::{
    Context, Device, Error, Result,
    driver::{self, ArgumentInfo, process},
};
use cache::{Entry, Kernels};
use includes::Includes;
use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

const ARGUMENT_INFO: &str = "-cl-kernel-arg-info";

/// A built program, from [`Context::build`]. [`kernel`](Self::kernel) takes kernels out of it.
#[derive(Clone)]
pub struct Program(Arc<Built>);

crate::debug!([] Program, |program| kernels: program.kernel_names().collect::<Vec<_>>());

struct Built {
    raw: Arc<driver::Program>,
    kernels: Kernels,
    log: String,
    /// Whether its source mentions `printf`.
    may_print: bool,
    context: Context,
}

impl Context {
    /// Builds OpenCL C source, or loads the result of an earlier build from the [disk
    /// cache](crate::ContextBuilder::cache_dir).
    pub fn build(&self, source: &str) -> Result<Program> {
        self.build_with(source, "")
    }

    /// Like [`build`](Self::build), with options for the compiler, such as `-D N=4 -I kernels`.
    ///
    /// The cache notices when an included file changes. A program whose includes only the compiler could tell, as
    /// with `#include MACRO`, is built from source every time.
    ///
    /// ```
    /// let folder = tempfile::tempdir()?;
    /// for compiled in [1, 0] {
    ///     let gpu = clinch::Context::builder().cache_dir(folder.path()).open()?;
    ///     gpu.build_with("kernel void set(global int *x) { *x = VALUE; }", "-D VALUE=7")?;
    ///     assert_eq!(gpu.counters().programs_compiled, compiled);
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn build_with(&self, source: &str, options: &str) -> Result<Program> {
        process::ensure_usable()?;
        let (core, source) = (&self.core, source.trim_start_matches('\u{feff}'));
        let includes = includes::scan(source, options);
        let all_options = self.options_for(options, &includes);
        let cache = core.cache.as_ref().filter(|_| includes != Includes::Unknown);
        let key = cache::key(self.device(), source, &(includes::forced_options() + &all_options));

        if let Some(Entry { kernels, log, binary }) = cache.and_then(|cache| cache.load(&key))
            // SAFETY: this driver made the binary, and its checksum is right.
            && let Ok(raw) = unsafe { driver::Program::from_binary(&core.raw, &binary, &all_options) }
        {
            core.ledger.meter.cached.add(1);
            return Ok(Program::new(self, raw, kernels, log, may_print(source)));
        }
        core.ledger.meter.compiled.add(1);
        let build = |more: &str, options: &str| {
            driver::Program::from_source(&core.raw, &[source, more].concat(), options)
        };
        let raw = build("", &all_options)?;
        let (mut kernels, log) = (describe(&raw)?, raw.log()?);
        probe::measure(&mut kernels, self.device(), (source, &all_options), build)?;
        if includes::scan(source, options) != includes {
            // The code, the sizes of its types and the key may each be of another version of the file.
            return Err(Error::invalid(
                "an included file changed while the program was built; build it again",
            ));
        }
        if let Some(cache) = cache {
            let entry = Entry { kernels: kernels.clone(), log: log.clone(), binary: Vec::new() };
            if self.device().info.quirks.makes_binaries_slowly {
                let (device, source, options) =
                    (self.device().clone(), source.to_owned(), options.to_owned());
                cache.store_later(key, move || {
                    let binary = binary_of_twin(&device, &source, &all_options).ok()?;
                    (includes::scan(&source, &options) == includes).then_some(Entry { binary, ..entry })
                });
            } else if let Ok(binary) = raw.binary() {
                let _ = cache.store(&key, &Entry { binary, ..entry });
            }
        }
        Ok(Program::new(self, raw, kernels, log, may_print(source)))
    }

    /// A driver's own cache may look only at the source and the options, so these change with the included files.
    fn options_for(&self, options: &str, includes: &Includes) -> String {
        let options = format!("{ARGUMENT_INFO} {}", options.replace(['\r', '\n', '\t'], " "));
        match includes {
            Includes::Known(hash) => format!("{options} -D CLINCH_INCLUDES_{}", cache::hex(hash)),
            Includes::Unknown if !self.device().info.quirks.tracks_includes => {
                format!("{options} -D CLINCH_BUILD_{:x}", RandomState::new().hash_one(()))
            }
            Includes::Unknown | Includes::None => options,
        }
    }

    /// Loads what [`Program::binary`] gave.
    ///
    /// Signatures are checked as far as the driver kept information about the arguments, which may be only their
    /// number. The sizes of structs and typedefs are not known, so a [`Dynamic`](crate::dynamic::Dynamic) kernel that
    /// has any needs its [roles stated](Program::dynamic_kernel).
    ///
    /// ```
    /// # let gpu = clinch::Context::new()?;
    /// let binary = gpu.build("kernel void set(global int *x) { *x = 7; }")?.binary()?;
    /// // SAFETY: this driver has just made it, for this device.
    /// let program = unsafe { gpu.load_binary(&binary)? };
    /// assert!(program.kernel_names().eq(["set"]));
    /// # Ok::<(), clinch::Error>(())
    /// ```
    ///
    /// # Safety
    /// The same driver must have made the binary, for the same kind of device, and it must be unchanged. Drivers do
    /// not guard against anything else.
    pub unsafe fn load_binary(&self, binary: &[u8]) -> Result<Program> {
        // SAFETY: this function asks the same of its caller: that the driver made the binary.
        let raw = unsafe { driver::Program::from_binary(&self.core.raw, binary, ARGUMENT_INFO) }?;
        Program::unmeasured(self, raw, may_print(binary))
    }

    /// Builds a SPIR-V module, with options for the compiler. A device that takes none gives [`Error::Unsupported`].
    /// Signatures are checked as for [`load_binary`](Self::load_binary), and the result is not cached.
    ///
    /// # Safety
    /// The bytes must be a valid module for OpenCL and this device. Drivers do not guard against anything else.
    pub unsafe fn load_spirv(&self, module: &[u8], options: &str) -> Result<Program> {
        const MAGIC: u32 = 0x0723_0203;
        let (device, words) = (self.device(), bytemuck::pod_collect_to_vec::<u8, u32>(module));
        if !module.len().is_multiple_of(4) || words.len() < 5 || words[0] != MAGIC {
            return Err(Error::invalid(
                "the bytes are not a SPIR-V module in this host's byte order; pass a whole .spv file",
            ));
        }
        let by_extension = (device.opencl_version() < (2, 1)).then_some(device.info.platform);
        if by_extension.is_some() && !device.has_extension("cl_khr_il_program")
            || !device.info(clinch_sys::CL_DEVICE_IL_VERSION)?.windows(6).any(|name| name == b"SPIR-V")
        {
            return Err(Error::unsupported("SPIR-V"));
        }
        let options = self.options_for(options, &Includes::None);
        // SAFETY: this function asks the same of its caller: that the module is valid.
        let raw = unsafe { driver::Program::from_spirv(&self.core.raw, &words, by_extension, &options) }?;
        Program::unmeasured(self, raw, may_print(module))
    }
}

/// Builds the program once more, and gives that binary. A context of its own keeps the driver's locks apart from those
/// of the program in use, and one more option does the same for its files in the driver's cache.
fn binary_of_twin(device: &Device, source: &str, options: &str) -> Result<Vec<u8>> {
    let context = driver::Context::new(device.id, &device.info)?;
    driver::Program::from_source(&context, source, &format!("{options} -D CLINCH_FOR_THE_CACHE"))?.binary()
}

fn may_print(code: impl AsRef<[u8]>) -> bool {
    String::from_utf8_lossy(code.as_ref()).contains("printf")
}

fn describe(raw: &driver::Program) -> Result<Kernels> {
    raw.kernel_names()?.into_iter().map(|name| raw.arguments(&name).map(|all| (name, all))).collect()
}

impl Program {
    fn new(context: &Context, raw: driver::Program, kernels: Kernels, log: String, may_print: bool) -> Self {
        Self(Arc::new(Built { raw: Arc::new(raw), kernels, log, may_print, context: context.clone() }))
    }

    /// A program that has no one source from which to learn the sizes of its types.
    fn unmeasured(context: &Context, raw: driver::Program, may_print: bool) -> Result<Self> {
        let (kernels, log) = (describe(&raw)?, raw.log()?);
        Ok(Self::new(context, raw, kernels, log, may_print))
    }

    pub(crate) fn may_print(&self) -> bool {
        self.0.may_print
    }

    /// The context that it belongs to.
    pub fn context(&self) -> &Context {
        &self.0.context
    }

    /// The names of its kernels, in alphabetical order.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.0.kernels.keys().map(String::as_str)
    }

    /// What the compiler said, such as warnings.
    pub fn log(&self) -> &str {
        &self.0.log
    }

    /// The driver's binary, for [`Context::load_binary`].
    pub fn binary(&self) -> Result<Vec<u8>> {
        self.0.raw.binary()
    }

    pub(crate) fn raw(&self) -> &Arc<driver::Program> {
        &self.0.raw
    }

    /// `None` if the driver kept no information about them.
    pub(crate) fn arguments(&self, kernel: &str) -> Result<Option<&[ArgumentInfo]>> {
        let missing = || Error::NoSuchKernel {
            name: kernel.into(),
            available: self.0.kernels.keys().cloned().collect(),
        };
        self.0.kernels.get(kernel).map(Option::as_deref).ok_or_else(missing)
    }
}
