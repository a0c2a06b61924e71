//! A kernel's signature, compared with what the driver says about it.

use super::{ElementType, Grid, value::Value};
use crate::{
    Error, Program, Result,
    driver::{ArgumentInfo, Instances, KernelLimits, Measured, Space},
    dynamic::Role,
};
use std::sync::Arc;

pub(super) type Rule = Arc<dyn Fn(&Grid, &[Value<'_>]) -> Option<usize> + Send + Sync>;

pub(super) type Condition = Arc<dyn Fn(&Grid, &[Value<'_>]) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct Declaration {
    pub(super) instances: Arc<Instances>,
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
            rules: vec![None; roles.len()],
            conditions: Vec::new(),
            names: arguments
                .map(|arguments| arguments.iter().map(|argument| argument.name.clone()).collect()),
            favourite_group: program
                .context()
                .device()
                .info
                .quirks
                .favourite_group
                .filter(|size| *size <= limits.largest_group),
            program: program.clone(),
            roles,
            limits,
        };
        declaration.ensure_count(limits.arguments, declaration.roles.len(), "signature")?;
        for (index, (argument, role)) in arguments.into_iter().flatten().zip(&declaration.roles).enumerate() {
            if let Some(problem) = conflict(argument, *role) {
                return Err(declaration.mismatch(index, problem));
            }
        }
        Ok(declaration)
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
        label(index, self.names.as_ref().and_then(|names| names.get(index)))
    }
}

fn label(index: usize, name: Option<&String>) -> String {
    name.map_or_else(|| format!("argument {index}"), |name| format!("argument {index} (`{name}`)"))
}

/// The role that the driver's information allows for certain, or why there is none.
pub(crate) fn natural_role(kernel: &str, index: usize, argument: &ArgumentInfo) -> Result<Role> {
    let type_name = &argument.type_name;
    let is_void = type_name == "void" || matches!(argument.measured, Some(Measured::Void));
    let element = ElementType::of_parameter(argument).or(is_void.then(|| ElementType::sized(1)));
    let problem = match role_with(argument, element.unwrap_or(ElementType::sized(1))) {
        None => cannot_pass(argument),
        Some(Role::In(_) | Role::InOut(_) | Role::Local(_) | Role::Scalar(_)) if element.is_none() => {
            format!(
                "the size of `{type_name}` is not known; state it in a typed signature, or with `dynamic_kernel`"
            )
        }
        Some(role) => return Ok(role),
    };
    Err(Error::Signature { kernel: kernel.into(), argument: label(index, Some(&argument.name)), problem })
}

/// The parameter's role if it has elements of this type. `None` for what clinch cannot pass.
fn role_with(argument: &ArgumentInfo, element: ElementType) -> Option<Role> {
    let dimensions = match argument.type_name.as_str() {
        "image2d_t" => Some(2),
        "image3d_t" => Some(3),
        _ => None,
    };
    match argument.space {
        Space::Global | Space::Constant if argument.constant => Some(Role::In(element)),
        Space::Global | Space::Constant => Some(Role::InOut(element)),
        Space::Local => Some(Role::Local(element)),
        Space::Value if argument.type_name == "sampler_t" => Some(Role::Sampler),
        Space::Value if argument.type_name == "queue_t" => None,
        Space::Value => Some(Role::Scalar(element)),
        Space::ReadImage => dimensions.map(Role::InImage),
        Space::WriteImage => dimensions.map(Role::OutImage),
        Space::ReadWriteImage => None,
    }
}

fn cannot_pass(argument: &ArgumentInfo) -> String {
    format!(
        "clinch cannot pass this `{}`; use a buffer, or a read_only or write_only image",
        argument.type_name
    )
}

/// Why `declared` cannot stand for this parameter, if it cannot.
fn conflict(argument: &ArgumentInfo, declared: Role) -> Option<String> {
    use Role::*;
    let (type_name, known) = (&argument.type_name, ElementType::of_parameter(argument));
    // Where the size is not known, the signature's is taken on trust.
    let Some(natural) = role_with(argument, known.unwrap_or(ElementType::sized(declared.element_size())))
    else {
        return Some(cannot_pass(argument));
    };
    match (declared, natural) {
        (In(_), InOut(_)) => {
            Some("`In` needs a pointer to `const`; add that to the kernel, or declare `InOut`".into())
        }
        (Out(_), In(_)) => {
            Some("the kernel cannot write through this pointer to `const`; declare `In`".into())
        }
        (In(ours) | Out(ours) | InOut(ours), In(theirs) | InOut(theirs))
        | (Local(ours), Local(theirs))
        | (Scalar(ours), Scalar(theirs)) => {
            let spelled =
                if theirs.to_string() == *type_name { String::new() } else { format!(", which is {theirs}") };
            (!ours.fits(theirs)).then(|| {
                format!(
                    "the kernel has `{type_name}`{spelled}, and the signature has {ours}; change one of them"
                )
            })
        }
        _ if declared == natural => None,
        _ => Some(format!("the kernel has {natural}, and the signature has {declared}; change one of them")),
    }
}
