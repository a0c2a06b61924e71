//! Building OpenCL C for a context's device.

mod cache;
mod includes;
mod probe;

pub(crate) use cache::Cache;

use crate::{
    Context, Error, Result,
    driver::{self, ArgumentInfo},
    dynamic::ElementType,
    sync::Mutex,
};
use cache::{Entry, Kernels};
use includes::Includes;
use std::{collections::HashMap, sync::Arc};

const ARGUMENT_INFO: &str = "-cl-kernel-arg-info";

/// A built program, from [`Context::build`]. [`kernel`](Self::kernel) takes kernels out of it.
#[derive(Clone)]
pub struct Program(Arc<Built>);

crate::debug!([] Program, |program| kernels: program.kernel_names().collect::<Vec<_>>());

struct Built {
    raw: Arc<driver::Program>,
    kernels: Kernels,
    log: String,
    /// With the options, unless it was loaded as a binary.
    source: Option<(String, String)>,
    probed: Mutex<HashMap<String, Option<ElementType>>>,
    context: Context,
}

impl Context {
    /// Builds OpenCL C source, or loads the result of an earlier build from the [disk cache](crate::ContextBuilder::cache_dir).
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
        let (core, source) = (&self.core, source.trim_start_matches('\u{feff}'));
        let mut all_options = format!("{ARGUMENT_INFO} {}", options.replace(['\r', '\n', '\t'], " "));
        let includes = includes::scan(source, options);
        if let Includes::Known(hash) = &includes {
            // This also keeps a driver's own cache from missing the change.
            all_options += &format!(" -D CLINCH_INCLUDES_{}", cache::hex(hash));
        }
        let cache = core.cache.as_ref().filter(|_| !matches!(includes, Includes::Unknown));
        let key = cache::key(self.device(), source, &all_options);
        let origin = Some((source.to_owned(), options.to_owned()));

        if let Some(Entry { kernels, log, binary }) = cache.and_then(|cache| cache.load(&key))
            // SAFETY: this driver made the binary, and its checksum is right.
            && let Ok(raw) = unsafe { driver::Program::from_binary(&core.raw, &binary, &all_options) }
        {
            core.ledger.meter.cached.add(1);
            return Ok(Program::new(self, raw, kernels, log, origin));
        }
        core.ledger.meter.compiled.add(1);
        let program =
            Program::describe(self, driver::Program::from_source(&core.raw, source, &all_options)?, origin)?;
        if let Some((cache, Ok(binary))) = cache.map(|cache| (cache, program.binary())) {
            let _ = cache.store(
                &key,
                &Entry { kernels: program.0.kernels.clone(), log: program.0.log.clone(), binary },
            );
        }
        Ok(program)
    }

    /// Loads what [`Program::binary`] gave.
    ///
    /// Signatures are checked as far as the driver kept information about the arguments, which may be only their
    /// number.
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
        // SAFETY: the caller vouches for the binary.
        Program::describe(
            self,
            unsafe { driver::Program::from_binary(&self.core.raw, binary, ARGUMENT_INFO) }?,
            None,
        )
    }
}

impl Program {
    fn new(
        context: &Context,
        raw: driver::Program,
        kernels: Kernels,
        log: String,
        source: Option<(String, String)>,
    ) -> Self {
        Self(Arc::new(Built {
            raw: Arc::new(raw),
            kernels,
            log,
            source,
            probed: Mutex::default(),
            context: context.clone(),
        }))
    }

    fn describe(context: &Context, raw: driver::Program, source: Option<(String, String)>) -> Result<Self> {
        let describe = |name: String| raw.arguments(&name).map(|arguments| (name, arguments));
        let kernels = raw.kernel_names()?.into_iter().map(describe).collect::<Result<_>>()?;
        let log = raw.log()?;
        Ok(Self::new(context, raw, kernels, log, source))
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

    /// The same program, as one that the driver takes for another. A binary has to stay as it is.
    pub(crate) fn variant(&self, number: usize) -> Result<Self> {
        let Some((source, options)) = &self.0.source else { return Ok(self.clone()) };
        self.context().build_with(source, &format!("{options} -D CLINCH_VARIANT={number}"))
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
