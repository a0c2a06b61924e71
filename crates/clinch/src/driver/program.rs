//! Building programs, and what the driver knows about their kernels.

use super::{Api, Context, DeviceId, Handle, process, program_copies};
use crate::{Error, Result, error::status, sync::Mutex};
use clinch_sys::*;
use serde::{Deserialize, Serialize};
use std::{
    collections::hash_map::{Entry, HashMap},
    ffi::CString,
    ptr,
};

owned!(Reference, clReleaseProgram);
owned!(Kernel, clReleaseKernel);

pub(crate) struct Program {
    reference: Reference,
    device: DeviceId,
    is_from_binary: bool,
    /// By their [numbers](program_copies).
    copies: Mutex<HashMap<usize, Program>>,
}

/// Where a kernel parameter points, or what else it is.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Space {
    Global,
    Constant,
    Local,
    Value,
    ReadImage,
    WriteImage,
    ReadWriteImage,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ArgumentInfo {
    pub(crate) name: String,
    /// Without the star of a pointer.
    pub(crate) type_name: String,
    pub(crate) space: Space,
    pub(crate) constant: bool,
    pub(crate) restrict: bool,
    /// What the compiler says about a type that is not built in. The driver does not give this.
    pub(crate) measured: Option<Measured>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Measured {
    Void,
    /// Another name for the built-in type at this position in `ElementType::built_in`.
    BuiltIn(usize),
    Sized(usize),
}

#[derive(Clone, Copy)]
pub(crate) struct KernelLimits {
    pub(crate) arguments: usize,
    pub(crate) largest_group: usize,
    pub(crate) preferred_multiple: usize,
    pub(crate) required_group: Option<[usize; 3]>,
    pub(crate) local_memory: u64,
}

/// A type's name without the star of a pointer, or the access qualifier that some drivers give an image.
fn bare(type_name: &str) -> &str {
    let qualifiers = ["__read_only ", "__write_only ", "__read_write "];
    let name = qualifiers.iter().find_map(|qualifier| type_name.strip_prefix(qualifier)).unwrap_or(type_name);
    name.strip_suffix('*').unwrap_or(name).trim_end()
}

fn c_string(what: &str, text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::invalid(format!("there is a NUL byte in the {what}; remove it")))
}

fn build_error(error: Error, log: impl FnOnce() -> Result<String>) -> Error {
    let Error::Driver { code, .. } = error else { return error };
    // NVIDIA's compiler writes an empty list of arguments in a way that its own assembler refuses.
    let log = || {
        log().map(|log| match log.contains("Parsing error near '}'") {
            true => log + "\nIf a kernel has no parameters, give it an unused one: this driver cannot describe it otherwise.",
            false => log,
        })
    };
    let explained = |log: String, hint: &str| Error::Build {
        log: if log.is_empty() { status(code) + hint } else { log },
    };
    match code {
        CL_LINK_PROGRAM_FAILURE => log().map_or_else(
            |error| error,
            |log| explained(log, "; each function that is called must be defined once"),
        ),
        CL_BUILD_PROGRAM_FAILURE
        | CL_COMPILE_PROGRAM_FAILURE
        | CL_INVALID_BUILD_OPTIONS
        | CL_INVALID_COMPILER_OPTIONS
        | CL_INVALID_LINKER_OPTIONS => log().map_or_else(|error| error, |log| explained(log, "")),
        CL_COMPILER_NOT_AVAILABLE => Error::unsupported("compiling source"),
        CL_LINKER_NOT_AVAILABLE => Error::unsupported("linking"),
        _ => error,
    }
}

impl Program {
    fn own(context: &Context, raw: cl_program) -> Self {
        let reference = Reference { api: context.api(), raw: Handle(raw) };
        Self { reference, device: context.device, is_from_binary: false, copies: Mutex::default() }
    }

    pub(crate) fn raw(&self) -> cl_program {
        self.reference.raw()
    }

    fn unbuilt(context: &Context, source: &str) -> Result<Self> {
        let source = c_string("program's source", source)?;
        // SAFETY: one string, which ends in NUL.
        let raw = unsafe {
            create!(context.api(), clCreateProgramWithSource(context.raw(), 1, &source.as_ptr(), ptr::null()))
        }?;
        Ok(Self::own(context, raw))
    }

    pub(crate) fn from_source(context: &Context, source: &str, options: &str) -> Result<Self> {
        Self::unbuilt(context, source)?.build(options)
    }

    /// # Safety
    /// The driver must have made `binary`: drivers do not guard against others.
    pub(crate) unsafe fn from_binary(context: &Context, binary: &[u8], options: &str) -> Result<Self> {
        let (device, len, start) = (&context.device.raw.0, &binary.len(), &binary.as_ptr());
        // SAFETY: one device and one binary, for which the caller vouches.
        let raw = unsafe {
            create!(
                context.api(),
                clCreateProgramWithBinary(context.raw(), 1, device, len, start, ptr::null_mut())
            )
        }?;
        Self { is_from_binary: true, ..Self::own(context, raw) }.build(options)
    }

    /// `by_extension` is the platform of a device that has SPIR-V only through `cl_khr_il_program`.
    ///
    /// # Safety
    /// `module` must be valid SPIR-V for OpenCL: drivers do not guard against other bytes.
    pub(crate) unsafe fn from_spirv(
        context: &Context,
        module: &[u32],
        by_extension: Option<Handle>,
        options: &str,
    ) -> Result<Self> {
        let mut api = *context.api();
        if let Some(Handle(platform)) = by_extension {
            let name = c"clCreateProgramWithILKHR".as_ptr();
            // SAFETY: the platform is the device's, and the name ends in NUL.
            let found = unsafe { raw_call!(api, clGetExtensionFunctionAddressForPlatform(platform, name)) }?;
            // SAFETY: the extension's function has the type of the later core one, and null is `None`.
            api.clCreateProgramWithIL = unsafe {
                std::mem::transmute::<*mut c_void, Option<signature::clCreateProgramWithIL>>(found)
            };
        }
        let (start, len) = (module.as_ptr().cast(), size_of_val(module));
        // SAFETY: the module has that many bytes, and the caller vouches for them.
        let raw = unsafe { create!(api, clCreateProgramWithIL(context.raw(), start, len)) }?;
        Self { is_from_binary: true, ..Self::own(context, raw) }.build(options)
    }

    fn build(self, options: &str) -> Result<Self> {
        let (api, device, options) =
            (self.reference.api, &self.device.raw.0, c_string("build options", options)?);
        // SAFETY: one device of the program's context, and a string that ends in NUL.
        let built = unsafe {
            call!(api, clBuildProgram(self.raw(), 1, device, options.as_ptr(), None, ptr::null_mut()))
        };
        self.judge(built)
    }

    /// Compiles without linking. Each header is a name and its text.
    pub(crate) fn compile(
        context: &Context,
        source: &str,
        headers: &[(&str, &str)],
        options: &str,
    ) -> Result<Self> {
        let (program, options) = (Self::unbuilt(context, source)?, c_string("build options", options)?);
        let (mut names, mut texts) = (Vec::new(), Vec::new());
        for (name, text) in headers {
            names.push(c_string("name of a header", name)?);
            texts.push(Self::unbuilt(context, text)?);
        }
        let names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        let handles: Vec<_> = texts.iter().map(Self::raw).collect();
        let (count, device) = (headers.len() as cl_uint, &context.device.raw.0);
        let (list, names) =
            if count == 0 { (ptr::null(), ptr::null()) } else { (handles.as_ptr(), names.as_ptr()) };
        // SAFETY: one device, and `count` live programs with as many names. Every string ends in NUL.
        let compiled = unsafe {
            call!(
                context.api(),
                clCompileProgram(
                    program.raw(),
                    1,
                    device,
                    options.as_ptr(),
                    count,
                    list,
                    names,
                    None,
                    ptr::null_mut()
                )
            )
        };
        program.judge(compiled)
    }

    pub(crate) fn link(context: &Context, units: &[&Self], options: &str) -> Result<Self> {
        let (options, units): (_, Vec<_>) =
            (c_string("link options", options)?, units.iter().map(|unit| unit.raw()).collect());
        let (device, options, count, mut code) =
            (&context.device.raw.0, options.as_ptr(), units.len() as cl_uint, 0);
        // SAFETY: one device, `count` live programs, and a string that ends in NUL.
        let raw = unsafe {
            raw_call!(
                context.api(),
                clLinkProgram(
                    context.raw(),
                    1,
                    device,
                    options,
                    count,
                    units.as_ptr(),
                    None,
                    ptr::null_mut(),
                    &mut code
                )
            )
        }?;
        // A link that fails may still give a program, which has the log.
        match (super::check("clLinkProgram", code), raw.is_null()) {
            (linked, false) => Self::own(context, raw).judge(linked),
            (Err(error), true) => Err(build_error(error, || Ok(String::new()))),
            (Ok(()), true) => Err(Error::from_status("clLinkProgram", CL_INVALID_PROGRAM)),
        }
    }

    /// Takes the result of building, compiling or linking this program.
    fn judge(self, result: Result<()>) -> Result<Self> {
        process::exit_first();
        result.map_err(|error| build_error(error, || self.log())).map(|()| self)
    }

    pub(crate) fn log(&self) -> Result<String> {
        let Self { reference, device, .. } = self;
        Ok(query!(reference.api, clGetProgramBuildInfo(reference.raw(), device.raw.0, CL_PROGRAM_BUILD_LOG))?
            .text())
    }

    pub(crate) fn kernel_names(&self) -> Result<Vec<String>> {
        let ask = |name| query!(self.reference.api, clGetProgramInfo(self.reference.raw(), name));
        if ask(CL_PROGRAM_NUM_KERNELS)?.value::<usize>() == 0 {
            return Ok(Vec::new());
        }
        Ok(ask(CL_PROGRAM_KERNEL_NAMES)?.text().split_terminator(';').map(str::to_owned).collect())
    }

    pub(crate) fn binary(&self) -> Result<Vec<u8>> {
        let (api, raw) = (self.reference.api, self.reference.raw());
        let devices = query!(api, clGetProgramInfo(raw, CL_PROGRAM_DEVICES))?.list::<usize>();
        let sizes = query!(api, clGetProgramInfo(raw, CL_PROGRAM_BINARY_SIZES))?.list::<usize>();
        let mut binaries: Vec<Vec<u8>> = sizes.into_iter().map(|size| vec![0; size]).collect();
        let mut places: Vec<_> = binaries.iter_mut().map(|binary| binary.as_mut_ptr()).collect();
        let (size, list) = (size_of_val(&*places), places.as_mut_ptr().cast());
        // SAFETY: there is one place for each device, of the size that the driver asked for.
        unsafe { call!(api, clGetProgramInfo(raw, CL_PROGRAM_BINARIES, size, list, ptr::null_mut())) }?;
        let ours = devices.into_iter().zip(binaries).find(|(device, _)| *device == self.device.raw.0.addr());
        ours.map(|(_, binary)| binary)
            .filter(|binary| !binary.is_empty())
            .ok_or_else(|| Error::unsupported("program binaries"))
    }

    pub(super) fn kernel_of_copy(&self, context: &Context, number: usize, name: &str) -> Result<Kernel> {
        if number == 0 {
            return self.kernel(name);
        }
        match self.copies.lock().entry(number) {
            Entry::Occupied(copy) => copy.get().kernel(name),
            Entry::Vacant(place) => match program_copies::renamed(self.binary()?, number) {
                Some(binary) => {
                    // SAFETY: the driver has just made the binary, and only the name in its header differs.
                    place.insert(unsafe { Self::from_binary(context, &binary, "") }?).kernel(name)
                }
                None => self.kernel(name),
            },
        }
    }

    pub(crate) fn kernel(&self, name: &str) -> Result<Kernel> {
        let (api, name) = (self.reference.api, c_string("kernel's name", name)?);
        // SAFETY: the program is built, and the name ends in NUL.
        let raw = unsafe { create!(api, clCreateKernel(self.reference.raw(), name.as_ptr())) }?;
        Ok(Kernel { api, raw: Handle(raw) })
    }

    pub(crate) fn limits(&self, name: &str) -> Result<KernelLimits> {
        let kernel = self.kernel(name)?;
        let ask = |name| query!(kernel.api, clGetKernelWorkGroupInfo(kernel.raw(), self.device.raw.0, name));
        let largest_group: usize = ask(CL_KERNEL_WORK_GROUP_SIZE)?.value();
        // PoCL 7 gives no usable answer for a program that was loaded from a binary, as from the cache.
        let preferred: usize = ask(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE)?.value();
        Ok(KernelLimits {
            arguments: kernel.argument_count()? as usize,
            largest_group,
            preferred_multiple: if (1..=largest_group).contains(&preferred) { preferred } else { 1 },
            required_group: Some(ask(CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?.value())
                .filter(|size| *size != [0; 3]),
            local_memory: ask(CL_KERNEL_LOCAL_MEM_SIZE)?.value(),
        })
    }

    /// `None` if the driver kept no argument information, as some do for binaries.
    pub(crate) fn arguments(&self, name: &str) -> Result<Option<Vec<ArgumentInfo>>> {
        let kernel = self.kernel(name)?;
        let describe = |index| match self.is_from_binary && kernel.is_invented(index)? {
            true => Ok(None),
            false => kernel.argument(index).map(Some),
        };
        match (0..kernel.argument_count()?).map(describe).collect() {
            Err(Error::Driver { code: CL_KERNEL_ARG_INFO_NOT_AVAILABLE, .. }) => Ok(None),
            arguments => arguments,
        }
    }
}

impl Kernel {
    pub(super) fn api(&self) -> Api {
        self.api
    }

    fn argument_count(&self) -> Result<cl_uint> {
        Ok(query!(self.api, clGetKernelInfo(self.raw(), CL_KERNEL_NUM_ARGS))?.value())
    }

    /// For a binary that has no information, Intel's GPU driver makes some up. Its types are like `__opaque_ptr;8`,
    /// and its pointers lose `const` and get an access qualifier, which only an image can have.
    fn is_invented(&self, index: cl_uint) -> Result<bool> {
        let ask = |name| query!(self.api, clGetKernelArgInfo(self.raw(), index, name));
        let type_name = ask(CL_KERNEL_ARG_TYPE_NAME)?.text();
        let has_access = ask(CL_KERNEL_ARG_ACCESS_QUALIFIER)?.value::<cl_uint>() != CL_KERNEL_ARG_ACCESS_NONE;
        Ok(type_name.starts_with("__opaque") || has_access && !type_name.contains("image"))
    }

    fn argument(&self, index: cl_uint) -> Result<ArgumentInfo> {
        let ask = |name| query!(self.api, clGetKernelArgInfo(self.raw(), index, name));
        let address = ask(CL_KERNEL_ARG_ADDRESS_QUALIFIER)?.value::<cl_uint>();
        let qualifiers = ask(CL_KERNEL_ARG_TYPE_QUALIFIER)?.value::<cl_bitfield>();
        let type_name = ask(CL_KERNEL_ARG_TYPE_NAME)?.text();
        // Only an image has an access qualifier, whatever the driver says about a pointer.
        let access = Some(ask(CL_KERNEL_ARG_ACCESS_QUALIFIER)?.value()).filter(|_| !type_name.ends_with('*'));
        let space = match (access.unwrap_or(CL_KERNEL_ARG_ACCESS_NONE), address) {
            (CL_KERNEL_ARG_ACCESS_READ_ONLY, _) => Space::ReadImage,
            (CL_KERNEL_ARG_ACCESS_WRITE_ONLY, _) => Space::WriteImage,
            (CL_KERNEL_ARG_ACCESS_READ_WRITE, _) => Space::ReadWriteImage,
            (_, CL_KERNEL_ARG_ADDRESS_GLOBAL) => Space::Global,
            (_, CL_KERNEL_ARG_ADDRESS_CONSTANT) => Space::Constant,
            (_, CL_KERNEL_ARG_ADDRESS_LOCAL) => Space::Local,
            _ => Space::Value,
        };
        Ok(ArgumentInfo {
            // PoCL renames whatever shares its name with a built-in function, such as `step` or `length`.
            name: ask(CL_KERNEL_ARG_NAME)?.text().trim_start_matches("_cl_").to_owned(),
            type_name: bare(&type_name).to_owned(),
            measured: None,
            space,
            restrict: qualifiers & cl_bitfield::from(CL_KERNEL_ARG_TYPE_RESTRICT) != 0,
            constant: qualifiers & cl_bitfield::from(CL_KERNEL_ARG_TYPE_CONST) != 0
                || address == CL_KERNEL_ARG_ADDRESS_CONSTANT,
        })
    }
}
