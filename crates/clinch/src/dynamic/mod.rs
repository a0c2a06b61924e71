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

mod role;
mod table;

pub use crate::kernel::ElementType;
pub use role::Role;
pub use table::Table;

use crate::{
    Arguments, Element, Error, Image, Kernel, Layering, Pixel, Position, Program, Readable, Result, Sampler,
    Signature, Writable,
    kernel::{Declaration, Key, Value, natural_role, sealed},
};
use smallvec::SmallVec;

/// The signature of a kernel that takes [`Args`].
///
/// [`Program::kernel`] gives such a kernel the roles of [`Program::roles`], and [`Program::dynamic_kernel`] any others.
#[derive(Debug)]
pub enum Dynamic {}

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
    SameAs(Box<str>),
}

impl Entry<'_> {
    fn value(&self) -> Value<'_> {
        match self {
            Self::Borrowed(value) => value.clone(),
            Self::Scalar(bytes) => Value::Scalar(bytes),
            Self::SameAs(name) => Value::SameAs(Key::Name(name)),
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

    /// Adds a null pointer, for a parameter that is [optional](Kernel::optional).
    pub fn null(&mut self) -> &mut Self {
        self.add(Role::In(ElementType::of::<u8>()), Entry::Borrowed(Value::Null))
    }

    /// Adds the buffer that is passed for another parameter, as [`SameAs`](crate::SameAs) does.
    pub fn same_as(&mut self, other: impl Position) -> &mut Self {
        let entry = match other.key() {
            Key::Index(index) => Entry::Borrowed(Value::SameAs(Key::Index(index))),
            Key::Name(name) => Entry::SameAs(name.into()),
        };
        self.add(Role::In(ElementType::of::<u8>()), entry)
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
    pub fn image<P: Pixel, const D: usize>(&mut self, image: &'a Image<P, D, impl Layering>) -> &mut Self {
        self.add_image(Role::InImage(D), image)
    }

    /// Adds an image that the kernel may write.
    pub fn image_mut<P: Pixel, const D: usize>(
        &mut self,
        image: &'a mut Image<P, D, impl Layering>,
    ) -> &mut Self {
        self.add_image(Role::OutImage(D), image)
    }

    fn add_image<P: Pixel, const D: usize, L: Layering>(
        &mut self,
        role: Role,
        image: &'a Image<P, D, L>,
    ) -> &mut Self {
        self.add(role.layered::<L>(), Entry::Borrowed(Value::image(image)))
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

/// What a rule for an [extent](Kernel::extents) learns of a [`Dynamic`] kernel's arguments.
#[derive(Clone, Debug)]
pub struct Summary(Vec<(usize, SmallVec<[u8; 16]>)>);

impl Summary {
    /// The number of elements or pixels of the argument at `index`.
    pub fn len_of(&self, index: usize) -> Option<usize> {
        self.0.get(index).map(|(len, _)| *len)
    }

    /// The bytes of the argument at `index`, if it is a scalar.
    pub fn scalar_bytes(&self, index: usize) -> Option<&[u8]> {
        self.0.get(index).map(|(_, bytes)| &bytes[..]).filter(|bytes| !bytes.is_empty())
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
