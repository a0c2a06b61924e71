//! Asking the compiler what a struct or a typedef is. Drivers give only its name, and some accept any size for it.

use super::Program;
use crate::{Error, InOut, Result, dynamic::ElementType, schedule::without_waiting};
use std::fmt::Write;

impl Program {
    /// `None` if there is no telling: the type has no size, or the program has no source.
    pub(crate) fn element_type(&self, name: &str) -> Result<Option<ElementType>> {
        if let Some(built_in) = ElementType::named(name) {
            return Ok(Some(built_in));
        }
        if let Some(known) = self.0.probed.lock().get(name) {
            return Ok(*known);
        }
        let found = match &self.0.source {
            Some((source, options)) if name != "void" => self.probe(source, options, name)?,
            _ => None,
        };
        self.0.probed.lock().insert(name.into(), found);
        Ok(found)
    }

    fn probe(&self, source: &str, options: &str, name: &str) -> Result<Option<ElementType>> {
        let probe = match self.context().build_with(&format!("{source}\n\n{}", probe_source(name)), options) {
            Err(Error::Build { .. }) => return Ok(None),
            built => built?,
        };
        // SAFETY: a work item of the probe writes two elements, and only one is launched.
        let kernel = unsafe { probe.kernel::<(InOut<[u32; 2]>,)>("clinch_probe")? };
        let [size, built_in] = without_waiting(|| {
            let mut answer = self.context().buffer::<[u32; 2]>(1)?;
            kernel.launch(1, (&mut answer,))?;
            Ok::<_, Error>(answer.to_vec()?[0].map(|number| number as usize))
        })?;
        let named = built_in
            .checked_sub(1)
            .and_then(|index| ElementType::named(&ElementType::built_in().nth(index)?));
        Ok(named.or(Some(ElementType::sized(size))))
    }
}

/// Gives the size, and with a compiler that can compare types, which built-in one it is, counted from 1.
fn probe_source(name: &str) -> String {
    let mut source =
        String::from("kernel void clinch_probe(global uint2 *clinch_answer) {\nuint clinch_type = 0;\n");
    for (index, built_in) in ElementType::built_in().enumerate() {
        let needs = if built_in.starts_with("double") { " && defined(cl_khr_fp64)" } else { "" };
        let test =
            format!("if (__builtin_types_compatible_p({name}, {built_in})) clinch_type = {};", index + 1);
        let _ = writeln!(source, "#if defined(__clang__){needs}\n{test}\n#endif");
    }
    source + &format!("*clinch_answer = (uint2)((uint)sizeof({name}), clinch_type);\n}}\n")
}
