//! Answers the requests of one checked process.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use clinch_model::trial::{Code, DeviceName, Launch, Reply, Request, Spares, decode, encode};

use crate::cl::{self, Result};
use crate::device::Device;
use crate::limits::{LONGEST_BUILD, LONGEST_RUN};
use crate::run::Runner;
use crate::{deadline, pages, trial};

struct Server {
    loaded: Result<()>,
    may_protect: bool,
    limit: Duration,
    devices: HashMap<DeviceName, Device>,
    chosen: Option<DeviceName>,
    spares: Spares,
}

/// Serves the process at the other end of `stream` until it hangs up, and then ends this one.
///
/// `loader` and `may_protect` are those of its [`Hello`](clinch_model::trial::Hello). `limit` is how long a kernel may run.
pub fn serve(mut stream: UnixStream, loader: &OsStr, may_protect: bool, limit: Option<Duration>) -> ! {
    let (loaded, limit) = (cl::load(loader), limit.unwrap_or(LONGEST_RUN));
    let mut server =
        Server { loaded, may_protect, limit, devices: HashMap::new(), chosen: None, spares: Spares::EMPTY };
    while let Ok(reply) = server.answer(&mut stream) {
        if stream.write_all(&encode(&reply)).is_err() || reply.is_last() {
            break;
        }
    }
    // SAFETY: this only ends the process. A driver's exit handlers would wait for a kernel that never ends.
    unsafe { libc::_exit(0) }
}

impl Server {
    fn answer(&mut self, stream: &mut UnixStream) -> io::Result<Reply> {
        deadline::set(None);
        let request = decode(stream)?;
        deadline::set(Some(LONGEST_BUILD));
        let reply = match request {
            Request::Choose { device, build, code } => self.choose(device, build, code.as_ref()),
            Request::Try(launch) => {
                let mut room = |size| self.spares.take(size).unwrap_or_else(|| pages::zeros(size));
                let mut contents: Vec<_> = launch.blocks.iter().map(|block| room(block.size)).collect();
                contents.iter_mut().try_for_each(|bytes| stream.read_exact(bytes))?;
                let reply = self.try_launch(&launch, &contents);
                self.spares.keep(contents);
                reply
            }
        };
        Ok(reply.unwrap_or_else(|reason| Reply::Failed { reason, ends: false }))
    }

    fn choose(&mut self, name: DeviceName, build: u64, code: Option<&Code>) -> Result<Reply> {
        self.loaded.clone()?;
        let device = match self.devices.entry(name.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Device::open(&name, self.may_protect)?),
        };
        self.chosen = Some(name);
        Ok(if device.choose(build, code)? { Reply::Ready } else { Reply::NeedsCode })
    }

    fn try_launch(&mut self, launch: &Launch, contents: &[Vec<u8>]) -> Result<Reply> {
        let device =
            self.chosen.as_ref().and_then(|name| self.devices.get_mut(name)).ok_or("no device was chosen")?;
        let kernel = device.chosen()?.kernel(&launch.kernel)?;
        trial::conduct(&Runner { device, kernel, launch, contents }, self.limit)
    }
}
