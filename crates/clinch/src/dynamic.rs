//! Kernels whose signatures are known only at run time, for compilers and array libraries.
//!
//! They get the same checks and the same ordering as typed ones. The kernel, its program and its arguments may all
//! be dropped as soon as `launch` returns.
//!
//! ```
//! use clinch::{Context, dynamic::{Args, Dynamic}};
//!
//! let gpu = Context::new()?;
//! let (kind, operator) = ("float", "+");
//! let program = gpu.build(&format!(
//!     "kernel void apply(global {kind} *x, {kind} y) {{ x[get_global_id(0)] {operator}= y; }}"
//! ))?;
//! // SAFETY: a work item changes its own element of `x`.
//! let apply = unsafe { program.kernel::<Dynamic>("apply")?.dimensions(1) };
//!
//! let mut x = gpu.upload(vec![1.0_f32, 2.0])?;
//! apply.launch(2, Args::new().buffer_mut(&mut x).scalar(0.5_f32))?;
//! assert_eq!(x.to_vec()?, [1.5, 2.5]);
//! # Ok::<(), clinch::Error>(())
//! ```

pub use crate::kernel::ElementType;
use crate::{
    Arguments, Element, Error, Image, Kernel, Pixel, Program, Readable, Result, Sampler, Signature, Writable,
    kernel::{Declaration, Value, natural_role, sealed},
};
use smallvec::SmallVec;
use std::fmt;

/// The signature of a kernel that takes [`Args`].
///
/// [`Program::kernel`] gives such a kernel the roles of [`Program::roles`], and [`Program::dynamic_kernel`] any others.
#[derive(Debug)]
pub enum Dynamic {}

/// What a kernel does with one parameter: the run-time form of a [`Parameter`](crate::Parameter).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// See [`In`](crate::In).
    In(ElementType),
    /// See [`Out`](crate::Out).
    Out(ElementType),
    /// See [`InOut`](crate::InOut).
    InOut(ElementType),
    /// See [`Local`](crate::Local).
    Local(ElementType),
    /// A scalar, vector or struct that is passed by value.
    Scalar(ElementType),
    /// A `read_only` image of this many dimensions.
    InImage(usize),
    /// A `write_only` image of this many dimensions.
    OutImage(usize),
    /// A `sampler_t`.
    Sampler,
}

impl Role {
    pub(crate) fn element_size(self) -> usize {
        match self {
            Self::In(element) | Self::Out(element) | Self::InOut(element) => element.size(),
            Self::Local(element) | Self::Scalar(element) => element.size(),
            Self::InImage(_) | Self::OutImage(_) | Self::Sampler => 1,
        }
    }

    /// Whether an argument that is good for `offered` can be passed.
    fn accepts(self, offered: Self, value: &Value<'_>) -> bool {
        use Role::*;
        let bytes = ElementType::of::<u8>();
        match (self, offered) {
            (In(wanted), In(given) | InOut(given)) | (Out(wanted) | InOut(wanted), InOut(given)) => {
                given == bytes || wanted.fits(given)
            }
            (Scalar(wanted), Scalar(given)) => wanted.fits(given) && value.bytes().len() == wanted.size(),
            (InImage(wanted), OutImage(given)) => wanted == given,
            (Local(_), Local(_)) => true,
            _ => self == offered,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::In(element) => write!(f, "a buffer of {element} to read"),
            Self::Out(element) | Self::InOut(element) => write!(f, "a buffer of {element} to write"),
            Self::Local(_) => write!(f, "local memory"),
            Self::Scalar(element) => write!(f, "{element} by value"),
            Self::InImage(dimensions) => write!(f, "a {dimensions}D image to read"),
            Self::OutImage(dimensions) => write!(f, "a {dimensions}D image to write"),
            Self::Sampler => write!(f, "a sampler"),
        }
    }
}

impl Program {
    /// What the driver's information says about a kernel's parameters. A pointer to `const` is [`Role::In`] and any
    /// other [`Role::InOut`]. A pointer to `void` points to bytes.
    ///
    /// It is an error if the size of a parameter's type cannot be learnt, as for a struct in a program from
    /// [`load_binary`](crate::Context::load_binary). [`dynamic_kernel`](Self::dynamic_kernel) lets you state it.
    pub fn roles(&self, kernel: &str) -> Result<Vec<Role>> {
        let unknown =
            || Error::unsupported("argument information for this program, so the roles must be given");
        let arguments = self.arguments(kernel)?.ok_or_else(unknown)?;
        arguments.iter().enumerate().map(|(index, argument)| natural_role(kernel, index, argument)).collect()
    }

    /// Declares a kernel whose parameters have these roles.
    ///
    /// # Safety
    /// As for [`kernel`](Self::kernel).
    pub unsafe fn dynamic_kernel(&self, name: &str, roles: &[Role]) -> Result<Kernel<Dynamic>> {
        Kernel::declare(self, name, Some(roles.to_vec()))
    }
}

/// The arguments for one launch of a [`Dynamic`] kernel, in order.
///
/// A buffer of `u8` fits a pointer to any type, for libraries that learn their element types late.
#[derive(Default)]
pub struct Args<'a> {
    entries: Vec<(Role, Entry<'a>)>,
}

crate::debug!([] Args<'_>, |args| roles: args.entries.iter().map(|(role, _)| role).collect::<Vec<_>>());

enum Entry<'a> {
    Borrowed(Value<'a>),
    Scalar(SmallVec<[u8; 16]>),
}

impl Entry<'_> {
    fn value(&self) -> Value<'_> {
        match self {
            Self::Borrowed(value) => value.clone(),
            Self::Scalar(bytes) => Value::Scalar(bytes),
        }
    }
}

impl<'a> Args<'a> {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    fn add(&mut self, role: Role, entry: Entry<'a>) -> &mut Self {
        self.entries.push((role, entry));
        self
    }

    /// Adds a buffer, view or mirror that the kernel only reads.
    pub fn buffer<M: Readable + ?Sized>(&mut self, memory: &'a M) -> &mut Self {
        self.add(Role::In(ElementType::of::<M::Item>()), Entry::Borrowed(Value::Buffer(memory.region())))
    }

    /// Adds a buffer, view or mirror that the kernel may write.
    pub fn buffer_mut<M: Writable + ?Sized>(&mut self, memory: &'a mut M) -> &mut Self {
        self.add(Role::InOut(ElementType::of::<M::Item>()), Entry::Borrowed(Value::Buffer(M::region(memory))))
    }

    /// Adds a scalar, vector or struct.
    pub fn scalar<T: Element>(&mut self, value: T) -> &mut Self {
        self.add(Role::Scalar(ElementType::of::<T>()), Entry::Scalar(bytemuck::bytes_of(&value).into()))
    }

    /// Adds a value by its bytes, which fit any type of their size.
    pub fn scalar_bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.add(Role::Scalar(ElementType::sized(bytes.len())), Entry::Scalar(bytes.into()))
    }

    /// Adds local memory for `len` of the parameter's elements.
    pub fn local(&mut self, len: usize) -> &mut Self {
        self.add(Role::Local(ElementType::sized(1)), Entry::Borrowed(Value::Local(len)))
    }

    /// Adds an image that the kernel reads.
    pub fn image<P: Pixel, const D: usize>(&mut self, image: &'a Image<P, D>) -> &mut Self {
        self.add(Role::InImage(D), Entry::Borrowed(Value::image(image)))
    }

    /// Adds an image that the kernel may write.
    pub fn image_mut<P: Pixel, const D: usize>(&mut self, image: &'a mut Image<P, D>) -> &mut Self {
        self.add(Role::OutImage(D), Entry::Borrowed(Value::image(image)))
    }

    /// Adds a sampler.
    pub fn sampler(&mut self, sampler: &'a Sampler) -> &mut Self {
        self.add(Role::Sampler, Entry::Borrowed(Value::Sampler(sampler)))
    }
}

impl Arguments<Dynamic> for Args<'_> {}

impl Arguments<Dynamic> for &mut Args<'_> {}

impl sealed::Arguments<Dynamic> for &mut Args<'_> {
    fn values(&self) -> impl AsRef<[Value<'_>]> {
        Args::values(self)
    }

    fn check(&self, declaration: &Declaration) -> Result<()> {
        Args::check(self, declaration)
    }
}

impl sealed::Arguments<Dynamic> for Args<'_> {
    fn values(&self) -> impl AsRef<[Value<'_>]> {
        self.entries.iter().map(|(_, entry)| entry.value()).collect::<Vec<_>>()
    }

    fn check(&self, declaration: &Declaration) -> Result<()> {
        declaration.ensure_count(declaration.roles.len(), self.entries.len(), "argument list")?;
        for (index, (wanted, (offered, entry))) in declaration.roles.iter().zip(&self.entries).enumerate() {
            if !wanted.accepts(*offered, &entry.value()) {
                let problem =
                    format!("the kernel takes {wanted}, and was given {offered}; pass what it takes");
                return Err(declaration.mismatch(index, problem));
            }
        }
        Ok(())
    }
}

/// What a rule for an [extent](Kernel::extent) learns of a [`Dynamic`] kernel's arguments.
#[derive(Clone, Debug)]
pub struct Summary(Vec<(usize, SmallVec<[u8; 16]>)>);

impl Summary {
    /// The number of elements or pixels of the argument at `index`.
    pub fn len_of(&self, index: usize) -> Option<usize> {
        self.0.get(index).map(|(len, _)| *len)
    }

    /// The value of the argument at `index`, if it is a scalar of the size of `T`.
    pub fn scalar<T: Element>(&self, index: usize) -> Option<T> {
        bytemuck::try_pod_read_unaligned(&self.0.get(index)?.1).ok()
    }
}

impl Signature for Dynamic {
    type Summary = Summary;
}

impl sealed::Signature<Summary> for Dynamic {
    fn roles() -> Option<Vec<Role>> {
        None
    }

    fn summary(values: &[Value<'_>], roles: &[Role]) -> Summary {
        Summary(
            values
                .iter()
                .zip(roles)
                .map(|(value, role)| (value.len(role.element_size()), value.bytes().into()))
                .collect(),
        )
    }
}
