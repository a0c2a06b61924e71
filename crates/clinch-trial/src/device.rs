//! A device of the trial process, with its programs.

use std::collections::{HashMap, VecDeque};
use std::ffi::CString;
use std::ptr::{null, null_mut};

use clinch_model::trial::{Code, DeviceName};
use clinch_sys::*;

use crate::binding::Method;
use crate::cl::{self, Object, Result, call, create, function};
use crate::limits::MOST_PROGRAMS;

pub struct Device {
    pub id: cl_device_id,
    pub is_cpu: bool,
    pub method: Method,
    /// By the number of its build. The chosen one is last.
    programs: VecDeque<(u64, Program)>,
    pub queue: Object,
    pub context: Object,
}

pub struct Program {
    kernels: HashMap<String, Object>,
    object: Object,
}

impl Program {
    /// The kernel of this name, which lives as long as the program does.
    pub fn kernel(&mut self, name: &str) -> Result<cl_kernel> {
        if !self.kernels.contains_key(name) {
            let text = CString::new(name).map_err(|error| error.to_string())?;
            // SAFETY: the program is alive, and the name is a C string.
            let kernel =
                unsafe { create!(clCreateKernel(self.object.handle(), text.as_ptr()), clReleaseKernel) }?;
            self.kernels.insert(name.to_owned(), kernel);
        }
        Ok(self.kernels[name].handle())
    }
}

fn find(name: &DeviceName) -> Result<cl_device_id> {
    let (platforms, devices) = (function!(clGetPlatformIDs), function!(clGetDeviceIDs));
    let (about_platform, about_device) = (function!(clGetPlatformInfo), function!(clGetDeviceInfo));
    // SAFETY: each handle comes from the loader, and `list` passes room for as many as it says.
    unsafe {
        cl::list(|room, ids, count| platforms(room, ids, count))
            .into_iter()
            .filter(|&platform| cl::name(about_platform, platform, CL_PLATFORM_NAME) == name.platform)
            .map(|platform| {
                cl::list(|room, ids, count| devices(platform, CL_DEVICE_TYPE_ALL, room, ids, count))
            })
            .filter_map(|devices| devices.get(name.index).copied())
            .find(|&device| cl::name(about_device, device, CL_DEVICE_NAME) == name.device)
            .ok_or_else(|| format!("a second process does not find the device {}", name.device))
    }
}

impl Device {
    pub fn open(name: &DeviceName, may_protect: bool) -> Result<Device> {
        let id = find(name)?;
        // SAFETY: the device comes from the loader, and the context is alive while the queue is made.
        let (context, queue, kind) = unsafe {
            let context = create!(clCreateContext(null(), 1, &id, None, null_mut()), clReleaseContext)?;
            let queue = create!(clCreateCommandQueue(context.handle(), id, 0), clReleaseCommandQueue)?;
            (context, queue, cl::value::<cl_device_type>(function!(clGetDeviceInfo), id, CL_DEVICE_TYPE))
        };
        let is_cpu = kind & CL_DEVICE_TYPE_CPU != 0;
        let mut device =
            Device { id, is_cpu, method: Method::Buffers, programs: VecDeque::new(), queue, context };
        device.method = Method::best_for(&device, may_protect);
        Ok(device)
    }

    pub fn build(&self, code: &Code) -> Result<Program> {
        // If the directory is gone, the build fails only if it needs it.
        let _ = std::env::set_current_dir(&code.directory);
        let options = CString::new(&*code.options).map_err(|error| error.to_string())?;
        let (context, start, length) = (self.context.handle(), code.bytes.as_ptr(), code.bytes.len());
        // SAFETY: the context is alive, and there is one piece of code with this length.
        unsafe {
            let object = match code.is_binary {
                true => create!(
                    clCreateProgramWithBinary(context, 1, &self.id, &length, &start, null_mut()),
                    clReleaseProgram
                ),
                false => {
                    create!(clCreateProgramWithSource(context, 1, &start.cast(), &length), clReleaseProgram)
                }
            }?;
            call!(clBuildProgram(object.handle(), 1, &self.id, options.as_ptr(), None, null_mut()))?;
            Ok(Program { kernels: HashMap::new(), object })
        }
    }

    /// Makes a program the chosen one. `false` if that needs its code.
    pub fn choose(&mut self, build: u64, code: Option<&Code>) -> Result<bool> {
        let known = self.programs.iter().position(|(number, _)| *number == build);
        let program = match (known.and_then(|index| self.programs.remove(index)), code) {
            (Some((_, program)), _) => program,
            (None, Some(code)) => self.build(code)?,
            (None, None) => return Ok(false),
        };
        if self.programs.len() == MOST_PROGRAMS {
            self.programs.pop_front();
        }
        self.programs.push_back((build, program));
        Ok(true)
    }

    pub fn chosen(&mut self) -> Result<&mut Program> {
        Ok(&mut self.programs.back_mut().ok_or("no program was chosen")?.1)
    }
}
