//! Compiling sources one by one, and linking them.

use super::{ARGUMENT_INFO, Program, cache, includes, may_print};
use crate::{Context, Error, Result, driver};
use sha2::{Digest, Sha256};
use std::sync::Arc;

/// Source that has been compiled and not yet linked, from [`Context::compile`]. It can go into any number of programs.
#[derive(Clone)]
pub struct Unit {
    raw: Arc<driver::Program>,
    log: String,
    may_print: bool,
    context: Context,
}

crate::debug!([] Unit, |unit| context: unit.context);

impl Unit {
    /// What the compiler said, such as warnings.
    pub fn log(&self) -> &str {
        &self.log
    }
}

impl Context {
    /// Compiles source that may call functions of other units. Each of `headers` is a name that it can `#include`, with
    /// the text for it.
    ///
    /// ```
    /// # use clinch::{Context, InOut};
    /// # let gpu = Context::new()?;
    /// let library = gpu.compile("int twice(int x) { return 2 * x; }", &[], "")?;
    /// let kernels = gpu.compile(
    ///     "#include \"library.h\"
    ///      kernel void apply(global int *x) { x[get_global_id(0)] = twice(x[get_global_id(0)]); }",
    ///     &[("library.h", "int twice(int x);")],
    ///     "",
    /// )?;
    /// let program = gpu.link([&library, &kernels], "")?;
    /// // SAFETY: a work item changes its own element.
    /// let apply = unsafe { program.kernel::<(InOut<i32>,)>("apply")?.dimensions(1) };
    /// let mut x = gpu.upload(vec![1, 2])?;
    /// apply.launch(2, (&mut x,))?;
    /// assert_eq!(x.to_vec()?, [2, 4]);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn compile(&self, source: &str, headers: &[(&str, &str)], options: &str) -> Result<Unit> {
        let source = source.trim_start_matches('\u{feff}');
        let headers: Vec<_> =
            headers.iter().map(|(name, text)| (*name, text.trim_start_matches('\u{feff}'))).collect();
        let texts = headers.iter().flat_map(|(name, text)| [*name, *text]);
        let all = headers.iter().fold(source.to_owned(), |all, (_, text)| all + "\n\n" + text);
        // A driver's own cache may not look at the headers' texts either.
        let hash = texts.fold(Sha256::new(), |hash, text| hash.chain_update(Sha256::digest(text))).finalize();
        let options = self.options_for(options, &includes::scan(&all, options));
        let options = format!("{options} -D CLINCH_HEADERS_{}", cache::hex(&hash));
        self.core.ledger.meter.compiled.add(1);
        let raw = driver::Program::compile(&self.core.raw, source, &headers, &options)?;
        Ok(Unit { log: raw.log()?, raw: Arc::new(raw), may_print: may_print(&all), context: self.clone() })
    }

    /// Links units into a program, with options for the linker.
    ///
    /// Neither step uses the disk cache. One name may mean a different type in each unit, so the sizes of structs and
    /// typedefs are not learnt: state them, as after [`load_binary`](Self::load_binary).
    pub fn link<'a>(&self, units: impl IntoIterator<Item = &'a Unit>, options: &str) -> Result<Program> {
        let units: Vec<_> = units.into_iter().collect();
        if let Some(index) = units.iter().position(|unit| unit.context != *self) {
            return Err(Error::WrongContext { what: format!("unit {index}") });
        }
        if units.is_empty() {
            return Err(Error::invalid("there is nothing to link; pass at least one unit"));
        }
        if options.contains("-create-library") {
            return Err(Error::invalid(
                "a library is not a program; keep its units, and pass them to each link",
            ));
        }
        let raw: Vec<_> = units.iter().map(|unit| &*unit.raw).collect();
        let mut options = options.replace(['\r', '\n', '\t'], " ");
        if self.device().info.quirks.links_without_argument_info {
            options = format!("{ARGUMENT_INFO} {options}");
        }
        let raw = driver::Program::link(&self.core.raw, &raw, &options)?;
        Program::unmeasured(self, raw, units.iter().any(|unit| unit.may_print))
    }
}
