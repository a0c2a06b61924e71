//! A kernel's signature, compared with what the driver says about it.

use super::{ElementType, Grid, argument::Key, value::Value};
use crate::{
    Error, Program, Result,
    driver::{ArgumentInfo, Instances, KernelLimits, Measured, Space},
    dynamic::Role,
};
use std::sync::Arc;

pub(super) type Rule = Arc<dyn Fn(&Grid, &[Value<'_>]) -> Option<usize> + Send + Sync>;

pub(super) type Condition = Arc<dyn Fn(&Grid, &[Value<'_>]) -> bool + Send + Sync>;

/// What is known of one parameter, beside its role.
#[derive(Clone, Default)]
pub(super) struct Facts {
    /// Its name in the kernel, if the driver kept that.
    name: Option<String>,
    /// Its name in the signature, if that is a struct.
    field: Option<&'static str>,
    pub(super) is_restrict: bool,
    pub(super) is_in_constant_space: bool,
    /// `None` stands for the default extent.
    pub(super) rule: Option<Rule>,
    pub(super) is_optional: bool,
    /// The parameters with which it may share a buffer.
    pub(super) may_alias: Vec<usize>,
}

#[derive(Clone)]
#[allow(missing_docs, reason = "it is public only to appear in sealed traits")]
pub struct Declaration {
    pub(super) instances: Arc<Instances>,
    pub(crate) roles: Vec<Role>,
    pub(super) parameters: Vec<Facts>,
    /// What a launch must meet, each with the words for it.
    pub(super) conditions: Vec<(String, Condition)>,
    pub(super) limits: KernelLimits,
    /// A local size that spares the driver choosing one, for launches in one dimension.
    pub(super) favourite_group: Option<usize>,
    pub(super) program: Program,
}

impl Declaration {
    /// `fields` are the names that the signature gives to the parameters, if it gives any.
    pub(crate) fn new(
        program: &Program,
        name: &str,
        roles: Vec<Role>,
        fields: &[&'static str],
    ) -> Result<Self> {
        let arguments = program.arguments(name)?.unwrap_or_default();
        let limits = program.raw().limits(name)?;
        let facts = |index: usize| Facts {
            name: arguments.get(index).map(|argument| argument.name.clone()),
            field: fields.get(index).map(|field| field.trim_start_matches("r#")),
            is_restrict: arguments.get(index).is_some_and(|argument| argument.restrict),
            is_in_constant_space: arguments
                .get(index)
                .is_some_and(|argument| argument.space == Space::Constant),
            ..Facts::default()
        };
        let quirks = &program.context().device().info.quirks;
        let declaration = Self {
            instances: Arc::new(Instances::new(program.raw().clone(), name)),
            parameters: (0..limits.arguments).map(facts).collect(),
            conditions: Vec::new(),
            favourite_group: quirks.favourite_group.filter(|size| *size <= limits.largest_group),
            program: program.clone(),
            roles,
            limits,
        };
        declaration.ensure_count(limits.arguments, declaration.roles.len(), "signature")?;
        declaration.ensure_fields_in_order()?;
        for (index, (argument, role)) in arguments.iter().zip(&declaration.roles).enumerate() {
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

    /// Two fields of one type that are swapped would pass every other check.
    fn ensure_fields_in_order(&self) -> Result<()> {
        for (index, Facts { field, .. }) in self.parameters.iter().enumerate() {
            let Some(field) = field else { continue };
            if let Some(other) = self.named_in_kernel(field).filter(|other| *other != index) {
                let problem = format!(
                    "the signature has `{field}` here, which is the kernel's argument {other}; put the fields in the \
                     kernel's order"
                );
                return Err(self.mismatch(index, problem));
            }
        }
        Ok(())
    }

    fn named_in_kernel(&self, name: &str) -> Option<usize> {
        self.parameters.iter().position(|facts| facts.name.as_deref() == Some(name))
    }

    /// The index of a parameter.
    pub(super) fn find(&self, key: Key<'_>) -> Result<usize> {
        let name = match key {
            Key::Index(index) if index < self.roles.len() => return Ok(index),
            Key::Index(index) => {
                let count = self.roles.len();
                return Err(
                    self.mismatch(index, format!("there are only {count} parameters; count them from 0"))
                );
            }
            Key::Name(name) => name,
        };
        let as_field = self.parameters.iter().position(|facts| facts.field == Some(name));
        as_field.or_else(|| self.named_in_kernel(name)).ok_or_else(|| {
            let names: Vec<_> =
                self.parameters.iter().flat_map(|each| each.field.or(each.name.as_deref())).collect();
            let problem = match names.is_empty() {
                true => "the driver kept no names of parameters; give an index, or use `signature!`".into(),
                false => format!("there is no such parameter; choose one of {names:?}"),
            };
            Error::Signature { kernel: self.instances.name().into(), argument: format!("`{name}`"), problem }
        })
    }

    /// The index of a parameter that takes a buffer, as it must to do `what`.
    pub(super) fn find_buffer(&self, key: Key<'_>, what: &str) -> Result<usize> {
        let index = self.find(key)?;
        match self.roles[index].is_buffer() {
            true => Ok(index),
            false => Err(self.mismatch(index, format!("only a buffer can {what}; name one"))),
        }
    }

    pub(crate) fn mismatch(&self, index: usize, problem: impl Into<String>) -> Error {
        let (kernel, problem) = (self.instances.name().into(), problem.into());
        Error::Signature { kernel, argument: self.label(index), problem }
    }

    pub(super) fn label(&self, index: usize) -> String {
        label(index, self.parameters.get(index).and_then(|facts| facts.name.as_deref().or(facts.field)))
    }
}

fn label(index: usize, name: Option<&str>) -> String {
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
    // An array's layers count as a dimension.
    let image = |single: fn(usize) -> Role, array: fn(usize) -> Role| match argument.type_name.as_str() {
        "image1d_t" => Some(single(1)),
        "image2d_t" => Some(single(2)),
        "image3d_t" => Some(single(3)),
        "image1d_array_t" => Some(array(2)),
        "image2d_array_t" => Some(array(3)),
        _ => None,
    };
    match argument.space {
        Space::Global | Space::Constant if argument.constant => Some(Role::In(element)),
        Space::Global | Space::Constant => Some(Role::InOut(element)),
        Space::Local => Some(Role::Local(element)),
        Space::Value if argument.type_name == "sampler_t" => Some(Role::Sampler),
        Space::Value if argument.type_name == "queue_t" => None,
        Space::Value => Some(Role::Scalar(element)),
        Space::ReadImage => image(Role::InImage, Role::InImageArray),
        Space::WriteImage => image(Role::OutImage, Role::OutImageArray),
        Space::ReadWriteImage => image(Role::InOutImage, Role::InOutImageArray),
    }
}

fn cannot_pass(argument: &ArgumentInfo) -> String {
    format!(
        "clinch cannot pass a `{}`, on any device; change the parameter's type, or launch through `Kernel::lend`",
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
        (In(_), InOut(_)) => Some(
            "`In` needs a pointer to `const`; declare `AssumeIn` to vouch that the kernel only reads it, or else `InOut`"
                .into(),
        ),
        (Out(_), In(_)) => {
            Some("the kernel cannot write through this pointer to `const`; declare `In`".into())
        }
        (In(ours) | AssumeIn(ours) | Out(ours) | InOut(ours), In(theirs) | InOut(theirs))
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
