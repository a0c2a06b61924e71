//! A kernel's signature, compared with what the driver says about it.

use super::{ElementType, Grid, value::Value};
use crate::{
    Error, Program, Result,
    driver::{ArgumentInfo, Instances, KernelLimits, Space},
    dynamic::Role,
};
use std::sync::{Arc, OnceLock};

pub(super) type Rule = Arc<dyn Fn(&Grid, &[Value<'_>]) -> Option<usize> + Send + Sync>;

pub(super) type Condition = Arc<dyn Fn(&Grid, &[Value<'_>]) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct Declaration {
    pub(super) instances: Arc<Instances>,
    /// For launches with an offset, a very wide grid, or both, if the driver needs those kept apart.
    variants: Option<Arc<[OnceLock<Arc<Instances>>; 3]>>,
    pub(crate) roles: Vec<Role>,
    /// `None` stands for the default extent.
    pub(super) rules: Vec<Option<Rule>>,
    /// What a launch must meet, each with the words for it.
    pub(super) conditions: Vec<(String, Condition)>,
    names: Option<Vec<String>>,
    pub(super) limits: KernelLimits,
    /// A local size that spares the driver choosing one, for launches in one dimension.
    pub(super) favourite_group: Option<usize>,
    pub(super) program: Program,
}

impl Declaration {
    pub(crate) fn new(program: &Program, name: &str, roles: Vec<Role>) -> Result<Self> {
        let arguments = program.arguments(name)?;
        let limits = program.raw().limits(name)?;
        let declaration = Self {
            instances: Arc::new(Instances::new(program.raw().clone(), name)),
            variants: program.context().device().needs_a_build_for_each_kind_of_grid().then(Arc::default),
            rules: vec![None; roles.len()],
            conditions: Vec::new(),
            names: arguments
                .map(|arguments| arguments.iter().map(|argument| argument.name.clone()).collect()),
            favourite_group: program
                .context()
                .device()
                .favourite_group()
                .filter(|size| *size <= limits.largest_group),
            program: program.clone(),
            roles,
            limits,
        };
        declaration.ensure_count(limits.arguments, declaration.roles.len(), "signature")?;
        for (index, (argument, role)) in arguments.into_iter().flatten().zip(&declaration.roles).enumerate() {
            if let Some(problem) = conflict(program, argument, *role)? {
                return Err(declaration.mismatch(index, problem));
            }
        }
        Ok(declaration)
    }

    #[inline]
    pub(super) fn instances_for(&self, grid: &Grid) -> Result<Arc<Instances>> {
        let Some(variants) = &self.variants else { return Ok(self.instances.clone()) };
        let wide = grid.global().iter().any(|side| *side >= usize::from(u16::MAX));
        let Some(kind) = (2 * usize::from(wide) + usize::from(grid.offset() != [0; 3])).checked_sub(1) else {
            return Ok(self.instances.clone());
        };
        if let Some(built) = variants[kind].get() {
            return Ok(built.clone());
        }
        let built = Instances::new(self.program.variant(kind)?.raw().clone(), self.instances.name());
        Ok(variants[kind].get_or_init(|| Arc::new(built)).clone())
    }

    pub(crate) fn ensure_count(&self, expected: usize, given: usize, list: &str) -> Result<()> {
        if expected == given {
            return Ok(());
        }
        let problem =
            format!("the kernel has {expected} parameters and the {list} has {given}; make them agree");
        Err(self.mismatch(expected.min(given), problem))
    }

    pub(crate) fn mismatch(&self, index: usize, problem: String) -> Error {
        Error::Signature { kernel: self.instances.name().into(), argument: self.label(index), problem }
    }

    pub(super) fn label(&self, index: usize) -> String {
        match self.names.as_ref().and_then(|names| names.get(index)) {
            Some(name) => format!("argument {index} (`{name}`)"),
            None => format!("argument {index}"),
        }
    }
}

/// The role that the driver's information allows for certain. `None` for what clinch cannot pass.
pub(crate) fn natural_role(program: &Program, argument: &ArgumentInfo) -> Result<Option<Role>> {
    let dimensions =
        || match argument.type_name.trim_start_matches("__read_only ").trim_start_matches("__write_only ") {
            "image2d_t" => Some(2),
            "image3d_t" => Some(3),
            _ => None,
        };
    let element =
        || Ok::<_, Error>(program.element_type(&argument.type_name)?.unwrap_or(ElementType::sized(1)));
    Ok(match argument.space {
        Space::Global if argument.constant => Some(Role::In(element()?)),
        Space::Global => Some(Role::InOut(element()?)),
        Space::Local => Some(Role::Local(element()?)),
        Space::Value if argument.type_name == "sampler_t" => Some(Role::Sampler),
        Space::Value if argument.type_name == "queue_t" => None,
        Space::Value => Some(Role::Scalar(element()?)),
        Space::ReadImage => dimensions().map(Role::InImage),
        Space::WriteImage => dimensions().map(Role::OutImage),
        Space::ReadWriteImage => None,
    })
}

/// Why `declared` cannot stand for this parameter, if it cannot.
fn conflict(program: &Program, argument: &ArgumentInfo, declared: Role) -> Result<Option<String>> {
    use Role::*;
    let type_name = &argument.type_name;
    let Some(natural) = natural_role(program, argument)? else {
        return Ok(Some(format!(
            "clinch cannot pass this `{type_name}`; use a buffer, or a read_only or write_only image"
        )));
    };
    Ok(match (declared, natural) {
        (In(_), InOut(_)) => {
            Some("`In` needs a pointer to `const`; add that to the kernel, or declare `InOut`".into())
        }
        (Out(_), In(_)) => {
            Some("the kernel cannot write through this pointer to `const`; declare `In`".into())
        }
        (In(ours) | Out(ours) | InOut(ours), In(theirs) | InOut(theirs))
        | (Local(ours), Local(theirs))
        | (Scalar(ours), Scalar(theirs)) => {
            let known = program.element_type(type_name)?.is_some();
            let spelled =
                if theirs.to_string() == *type_name { String::new() } else { format!(", which is {theirs}") };
            (known && !ours.fits(theirs)).then(|| {
                format!(
                    "the kernel has `{type_name}`{spelled}, and the signature has {ours}; change one of them"
                )
            })
        }
        _ if declared == natural => None,
        _ => Some(format!("the kernel has {natural}, and the signature has {declared}; change one of them")),
    })
}
