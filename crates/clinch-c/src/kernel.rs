//! Building programs, and declaring their kernels.

use crate::{
    foreign::{Owned, SIZE_MAX, array, c_string, clinch_free, null, optional_text, result, text},
    handles::{clinch_context, clinch_kernel, clinch_lane, clinch_program},
    launch::clinch_grid,
    registry::{self, Kind, lock},
    status::{Failure, Result, call, clinch_status},
    turns::calling_back,
};
use clinch::{
    Grid, Kernel, Program,
    dynamic::{Dynamic, ElementType, Role, Summary},
};
use smallvec::SmallVec;
use std::{
    ffi::{CString, c_char, c_void},
    mem::MaybeUninit,
    ptr,
    sync::{Arc, Mutex},
};

/// The role of a kernel's parameter: a pointer to `const`.
pub const CLINCH_ROLE_IN: u32 = 1;
/// A pointer through which the kernel writes all of its extent, and reads nothing first.
pub const CLINCH_ROLE_OUT: u32 = 2;
/// A pointer through which the kernel reads and writes.
pub const CLINCH_ROLE_IN_OUT: u32 = 3;
/// A pointer that lacks `const`, through which the kernel only reads.
pub const CLINCH_ROLE_ASSUME_IN: u32 = 4;
/// A pointer to local memory.
pub const CLINCH_ROLE_LOCAL: u32 = 5;
/// A scalar, vector or struct.
pub const CLINCH_ROLE_VALUE: u32 = 6;
/// A `sampler_t`.
pub const CLINCH_ROLE_SAMPLER: u32 = 7;
/// A `read_only` image.
pub const CLINCH_ROLE_IN_IMAGE: u32 = 8;
/// A `write_only` image.
pub const CLINCH_ROLE_OUT_IMAGE: u32 = 9;
/// A `read_write` image.
pub const CLINCH_ROLE_IN_OUT_IMAGE: u32 = 10;
/// A `read_only` array of images.
pub const CLINCH_ROLE_IN_IMAGE_ARRAY: u32 = 11;
/// A `write_only` array of images.
pub const CLINCH_ROLE_OUT_IMAGE_ARRAY: u32 = 12;
/// A `read_write` array of images.
pub const CLINCH_ROLE_IN_OUT_IMAGE_ARRAY: u32 = 13;

/// From a rule: the launch is refused.
pub const CLINCH_REFUSE: usize = SIZE_MAX;

/// What a kernel does with one parameter.
#[repr(C)]
pub struct clinch_parameter {
    /// One of the `CLINCH_ROLE_` constants.
    pub role: u32,
    /// The bytes of one element or of the value. For an image it is the number of dimensions, layers included.
    pub size: usize,
    /// The built-in type of OpenCL C, such as "float4". With NULL, only the size is compared with the kernel's.
    pub type_name: *const c_char,
}

/// What a rule learns of one argument.
#[repr(C)]
pub struct clinch_summary {
    /// The number of its elements or pixels.
    pub count: usize,
    /// The bytes of a value, or NULL. They may be misaligned, so read them with `memcpy`.
    pub value: *const c_void,
}

/// Judges a launch by its grid and a summary of each argument. Any thread that launches the kernel calls it.
pub type clinch_rule = Option<
    unsafe extern "C" fn(
        data: *mut c_void,
        grid: *const clinch_grid,
        arguments: *const clinch_summary,
    ) -> usize,
>;

struct Built {
    program: Program,
    log: CString,
}

pub(crate) struct Declared {
    pub(crate) kernel: Kernel<Dynamic>,
    pub(crate) roles: Vec<Role>,
}

impl clinch_parameter {
    /// # Safety
    /// The type's name must be null or a text.
    unsafe fn to_role(&self) -> Result<Role> {
        // SAFETY: this function asks that of the name.
        let (name, size) = (unsafe { optional_text("type_name", self.type_name) }?, self.size);
        let element = || match ElementType::named(name).filter(|named| named.size() == size) {
            Some(named) => Ok(named),
            None if name.is_empty() && size > 0 => Ok(ElementType::sized(size)),
            None => Err(Failure::invalid(format!(
                "{name:?} is no built-in type of {size} bytes; correct the parameter's size, or pass NULL for a struct"
            ))),
        };
        Ok(match self.role {
            CLINCH_ROLE_IN => Role::In(element()?),
            CLINCH_ROLE_OUT => Role::Out(element()?),
            CLINCH_ROLE_IN_OUT => Role::InOut(element()?),
            CLINCH_ROLE_ASSUME_IN => Role::AssumeIn(element()?),
            CLINCH_ROLE_LOCAL => Role::Local(element()?),
            CLINCH_ROLE_VALUE => Role::Scalar(element()?),
            CLINCH_ROLE_SAMPLER => Role::Sampler,
            CLINCH_ROLE_IN_IMAGE => Role::InImage(size),
            CLINCH_ROLE_OUT_IMAGE => Role::OutImage(size),
            CLINCH_ROLE_IN_OUT_IMAGE => Role::InOutImage(size),
            CLINCH_ROLE_IN_IMAGE_ARRAY => Role::InImageArray(size),
            CLINCH_ROLE_OUT_IMAGE_ARRAY => Role::OutImageArray(size),
            CLINCH_ROLE_IN_OUT_IMAGE_ARRAY => Role::InOutImageArray(size),
            other => return Err(Failure::unknown("CLINCH_ROLE_", other)),
        })
    }
}

impl clinch_kernel {
    pub(crate) fn get(self) -> Result<Arc<Declared>> {
        registry::get(self.id, &[Kind::Kernel])
    }

    /// Launches on other threads keep the declaration that they have looked up.
    fn amend(self, amend: impl FnOnce(Kernel<Dynamic>) -> clinch::Result<Kernel<Dynamic>>) -> Result<()> {
        static AMENDING: Mutex<()> = Mutex::new(());
        // Declared first so that it is dropped last: as the last handle of a context, it would wait.
        let old;
        let _alone = lock(&AMENDING);
        old = self.get()?;
        registry::replace(self.id, Declared { kernel: amend(old.kernel.clone())?, roles: old.roles.clone() })
    }
}

/// # Safety
/// `rule` must be safe to call with `data` on any thread, until `free` is called with it.
unsafe fn closure(
    rule: clinch_rule,
    data: *mut c_void,
    free: clinch_free,
) -> Result<impl Fn(&Grid, Summary) -> usize + Send + Sync + 'static> {
    // SAFETY: the program gives `free` for this one call.
    let data = unsafe { Owned::new(data, free) };
    let rule = rule.ok_or_else(|| null("rule"))?;
    Ok(move |grid: &Grid, summary: Summary| {
        let one = |index| {
            let value = summary.scalar_bytes(index).map_or(ptr::null(), |bytes| bytes.as_ptr().cast());
            Some(clinch_summary { count: summary.len_of(index)?, value })
        };
        let arguments: SmallVec<[_; 8]> = (0..).map_while(one).collect();
        // SAFETY: the closure keeps `data`, and the grid and the summaries outlive the call.
        calling_back(|| unsafe { rule(data.data(), &clinch_grid::of(grid), arguments.as_ptr()) })
    })
}

/// Builds OpenCL C source, or loads an earlier build from the disk cache. `options` are the compiler's, or NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_program_build(
    context: clinch_context,
    source: *const c_char,
    options: *const c_char,
    program: Option<&mut MaybeUninit<clinch_program>>,
) -> clinch_status {
    call(|| {
        let handle = result("program", program)?;
        // SAFETY: each is null or a text.
        let (source, options) = unsafe { (text("source", source)?, optional_text("options", options)?) };
        let program = context.get()?.build_with(source, options)?;
        handle.id = registry::add(Kind::Program, Built { log: c_string(program.log()), program });
        Ok(())
    })
}

/// What the compiler said, such as warnings. The text is valid until the handle is released.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_program_log(
    program: clinch_program,
    log: Option<&mut MaybeUninit<*const c_char>>,
) -> clinch_status {
    call(|| {
        let log = log.ok_or_else(|| null("log"))?.write(c"".as_ptr());
        *log = registry::get::<Built>(program.id, &[Kind::Program])?.log.as_ptr();
        Ok(())
    })
}

/// Declares a kernel with `count` parameters, which are compared with the driver's information. With NULL they are taken
/// from there: a pointer to `const` is read, and any other is read and written.
///
/// Device code can write anywhere, so this is where you vouch for it. In every launch that the declaration admits, the
/// kernel must keep to its roles, have no data race, and stay within each argument's extent. That is one element for each
/// work item, unless `clinch_kernel_extent` says otherwise.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_kernel_declare(
    program: clinch_program,
    name: *const c_char,
    parameters: *const clinch_parameter,
    count: usize,
    kernel: Option<&mut MaybeUninit<clinch_kernel>>,
) -> clinch_status {
    call(|| {
        let handle = result("kernel", kernel)?;
        let program = &registry::get::<Built>(program.id, &[Kind::Program])?.program;
        // SAFETY: each is null, or a text or an array of that length.
        let (name, stated) = unsafe { (text("name", name)?, array("parameters", parameters, count)?) };
        let roles = match parameters.is_null() {
            true => program.roles(name)?,
            // SAFETY: each type's name is null or a text.
            false => stated.iter().map(|parameter| unsafe { parameter.to_role() }).collect::<Result<_>>()?,
        };
        // SAFETY: by this call the program vouches that the kernel keeps to its roles and extents.
        let kernel = unsafe { program.dynamic_kernel(name, &roles) }?;
        handle.id = registry::add(Kind::Kernel, Declared { kernel, roles });
        Ok(())
    })
}

/// Replaces the extent of the parameter with this name. `rule` gives the number of its elements that a launch uses, or
/// `CLINCH_REFUSE`. `free` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_kernel_extent(
    kernel: clinch_kernel,
    parameter: *const c_char,
    rule: clinch_rule,
    data: *mut c_void,
    free: clinch_free,
) -> clinch_status {
    call(|| {
        // SAFETY: the rule may be called with its data until that is freed, and `parameter` is null or a text.
        let (rule, parameter) = unsafe { (closure(rule, data, free)?, text("parameter", parameter)?) };
        let extent =
            move |grid: &Grid, summary| Some(rule(grid, summary)).filter(|count| *count != CLINCH_REFUSE);
        // SAFETY: by this call the program vouches that the kernel keeps to the extent.
        kernel.amend(|kernel| unsafe { kernel.extents([parameter], extent) })
    })
}

/// Admits only launches for which `rule` gives neither 0 nor `CLINCH_REFUSE`. The error for any other says that the kernel
/// needs `wanted`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_kernel_require(
    kernel: clinch_kernel,
    wanted: *const c_char,
    rule: clinch_rule,
    data: *mut c_void,
    free: clinch_free,
) -> clinch_status {
    call(|| {
        // SAFETY: the rule may be called with its data until that is freed, and `wanted` is null or a text.
        let (rule, wanted) = unsafe { (closure(rule, data, free)?, text("wanted", wanted)?) };
        let holds = move |grid: &Grid, summary| !matches!(rule(grid, summary), 0 | CLINCH_REFUSE);
        kernel.amend(|kernel| Ok(kernel.require(wanted, holds)))
    })
}

/// Admits only launches in this many dimensions, and with no offset.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_kernel_dimensions(kernel: clinch_kernel, dimensions: usize) -> clinch_status {
    call(|| kernel.amend(|kernel| Ok(kernel.dimensions(dimensions))))
}

/// Admits `clinch_arg_null` for this parameter. You vouch that the kernel copes with a null pointer there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_kernel_optional(
    kernel: clinch_kernel,
    parameter: *const c_char,
) -> clinch_status {
    call(|| {
        // SAFETY: it is null or a text.
        let parameter = unsafe { text("parameter", parameter) }?;
        // SAFETY: by this call the program vouches that the pointer may be null.
        kernel.amend(|kernel| unsafe { kernel.optional(parameter) })
    })
}

/// Admits the same range for both of these parameters, though one is written. You vouch that this is no data race.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_kernel_may_alias(
    kernel: clinch_kernel,
    first: *const c_char,
    second: *const c_char,
) -> clinch_status {
    call(|| {
        // SAFETY: each is null or a text.
        let (first, second) = unsafe { (text("first", first)?, text("second", second)?) };
        // SAFETY: by this call the program vouches that the two may be the same memory.
        kernel.amend(|kernel| unsafe { kernel.may_alias(first, second) })
    })
}

/// A new handle for the kernel as it is declared now, which launches on another lane.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_kernel_on(
    kernel: clinch_kernel,
    lane: clinch_lane,
    on_lane: Option<&mut MaybeUninit<clinch_kernel>>,
) -> clinch_status {
    call(|| {
        let (on_lane, declared) = (result("on_lane", on_lane)?, kernel.get()?);
        let kernel = declared.kernel.on(&*registry::get(lane.id, &[Kind::Lane])?)?;
        on_lane.id = registry::add(Kind::Kernel, Declared { kernel, roles: declared.roles.clone() });
        Ok(())
    })
}

/// The most work items that one of the kernel's groups can have.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_kernel_max_group_size(
    kernel: clinch_kernel,
    size: Option<&mut MaybeUninit<usize>>,
) -> clinch_status {
    call(|| {
        let size = result("size", size)?;
        *size = kernel.get()?.kernel.max_group_size();
        Ok(())
    })
}
