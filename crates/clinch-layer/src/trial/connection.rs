//! The conversation with the trial process.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;
use std::sync::Mutex;

use clinch_model::judge::{Plan, Signature};
use clinch_model::trial::{DeviceName, Hello, Reply, Request, SOCKET, Verdict, decode, encode};
use clinch_sys::*;

use super::{DIRECTORY, ENVIRONMENT, Failure, code};
use crate::cl::driver::{DRIVER, query, query_text};
use crate::os::objects;
use crate::os::socket::Socket;
use crate::os::watch::methods::{self, Method};

/// Threads take turns with the one trial process. Under this lock the driver is only asked questions, which run no callback.
static CONNECTION: Mutex<Connection> = Mutex::new(Connection { socket: None, need_alignment: Vec::new() });

struct Connection {
    socket: Option<Socket>,
    /// The kernels, by build and name, that have crashed on a block which was not aligned.
    need_alignment: Vec<(u64, String)>,
}

/// Ends the trial process, which gives up all that it has on the device. The next trial starts another.
pub fn close() {
    if let Ok(mut connection) = CONNECTION.lock() {
        connection.socket.take().into_iter().for_each(Socket::close);
    }
}

pub enum Tried {
    Ran(Verdict),
    Crashed,
}

/// `None` if the launch is to be tried once more, in another way.
///
/// # Safety
/// `device` and `kernel` are alive.
pub unsafe fn try_launch(
    device: usize,
    kernel: usize,
    plan: &mut Plan,
    contents: &[Vec<u8>],
) -> Result<Option<Tried>, Failure> {
    let mut connection = CONNECTION.lock().map_err(|_| Failure::for_good("clinch has failed"))?;
    let identity = (plan.signature.build, plan.launch.kernel.clone());
    plan.launch.needs_alignment = connection.need_alignment.contains(&identity);
    // SAFETY: the objects are alive.
    unsafe { connection.choose(device, kernel, &plan.signature) }?;
    match connection.ask(&Request::Try(plan.launch.clone()), contents)? {
        Reply::Tried { verdict, .. } => Ok(Some(Tried::Ran(verdict))),
        Reply::Crashed => Ok(Some(Tried::Crashed)),
        Reply::NeedsAlignment if !plan.launch.needs_alignment => {
            connection.need_alignment.push(identity);
            Ok(None)
        }
        // The driver is about to refuse the program's own launch for the same reason.
        Reply::Refused => Err(Failure { reason: None, will_repeat: false }),
        reply => Err(failure(reply)),
    }
}

fn failure(reply: Reply) -> Failure {
    Failure::for_good(if let Reply::Failed { reason, .. } = reply {
        reason
    } else {
        "the driver does not give the code of its program".into()
    })
}

impl Connection {
    /// Sends a request, with the bytes that follow it, and waits for the reply.
    fn ask(&mut self, request: &Request, contents: &[Vec<u8>]) -> Result<Reply, Failure> {
        let mut socket = match self.socket.take().filter(Socket::is_open) {
            Some(socket) => socket,
            None => connect().map_err(|error| {
                Failure::for_good(format!("no process could be started for its trial: {error}"))
            })?,
        };
        let sent = [encode(request)].iter().chain(contents).try_for_each(|bytes| socket.send(bytes));
        let reply: Reply = sent
            .and_then(|()| decode(&mut socket))
            .map_err(|_| Failure::for_good("the process for its trial died"))?;
        if reply.is_last() {
            socket.close();
        } else {
            self.socket = Some(socket);
        }
        Ok(reply)
    }

    /// Has the trial process build the kernel's program, unless it has it already.
    ///
    /// # Safety
    /// `device` and `kernel` are alive.
    unsafe fn choose(&mut self, device: usize, kernel: usize, signature: &Signature) -> Result<(), Failure> {
        // SAFETY: the objects are alive, and the kernel keeps its program alive.
        unsafe {
            let name = name_of(device).ok_or(Failure::for_good("its device has no name"))?;
            let mut ask =
                |code| self.ask(&Request::Choose { device: name.clone(), build: signature.build, code }, &[]);
            let mut reply = ask(None)?;
            if matches!(reply, Reply::NeedsCode) {
                for code in code::ways_to_build(kernel, device, signature) {
                    reply = ask(Some(code))?;
                    if matches!(reply, Reply::Ready) {
                        break;
                    }
                }
            }
            if matches!(reply, Reply::Ready) { Ok(()) } else { Err(failure(reply)) }
        }
    }
}

fn connect() -> io::Result<Socket> {
    let socket = Socket::connect(DIRECTORY.get().ok_or(io::ErrorKind::NotFound)?, SOCKET)?;
    let own_loader = objects::find_map(|it| {
        it.is_named("libOpenCL").then(|| OsStr::from_bytes(it.name().to_bytes()).to_owned())
    });
    let loader = own_loader.unwrap_or(OsString::from("libOpenCL.so.1"));
    socket.send(&encode(&Hello {
        environment: ENVIRONMENT.get().cloned().unwrap_or_default(),
        loader,
        may_protect: methods::is_wanted(Method::Pages),
    }))?;
    Ok(socket)
}

/// The name of a device, or of the one that it is a part of.
///
/// # Safety
/// `device` is alive.
unsafe fn name_of(mut device: usize) -> Option<DeviceName> {
    // SAFETY: a device keeps its parent alive, and the array has the room that is passed.
    unsafe {
        while let Some(parent @ 1..) = query!(clGetDeviceInfo(device), CL_DEVICE_PARENT_DEVICE) {
            device = parent;
        }
        let (platform, mut all): (usize, _) =
            (query!(clGetDeviceInfo(device), CL_DEVICE_PLATFORM)?, [null_mut(); 256]);
        DRIVER.clGetDeviceIDs(
            platform as _,
            CL_DEVICE_TYPE_ALL,
            all.len() as _,
            all.as_mut_ptr(),
            null_mut(),
        );
        Some(DeviceName {
            platform: query_text!(clGetPlatformInfo(platform), CL_PLATFORM_NAME),
            device: query_text!(clGetDeviceInfo(device), CL_DEVICE_NAME),
            index: all.iter().position(|&other| other as usize == device)?,
        })
    }
}
