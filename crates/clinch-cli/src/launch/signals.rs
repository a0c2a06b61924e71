//! Signals that reach clinch while a program runs.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};
use std::{io, mem, ptr};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::{Ending, GRACE};

pub struct Signals {
    delivery: SignalDelivery<UnixStream, WithRawSiginfo>,
    /// The last signal that the terminal sent, to clinch and the program alike, and when.
    typed: Option<(i32, Instant)>,
}

impl Signals {
    pub fn catch() -> io::Result<Signals> {
        // What is ignored, as under `nohup`, stays ignored, and the program inherits that.
        let stops = [SIGINT, SIGTERM, SIGHUP, SIGQUIT].into_iter().filter(|&signal| !is_ignored(signal));
        let (read, write) = UnixStream::pair()?;
        let delivery = SignalDelivery::with_pipe(read, write, WithRawSiginfo, stops.chain([SIGCHLD]))?;
        Ok(Signals { delivery, typed: None })
    }

    /// Sleeps until a child ends, a signal comes or the time is up. Gives a signal that should stop the run.
    ///
    /// Ctrl-C is the program's to handle, since it gets it too and may be a debugger. Two in a row stop the run.
    pub fn wait(&mut self, limit: Duration, program_has_ended: bool) -> Option<i32> {
        let mut wake =
            libc::pollfd { fd: self.delivery.get_read().as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: there is one valid entry.
        unsafe { libc::poll(&mut wake, 1, limit.as_millis() as i32) };
        let mut stop = None;
        for signal in self.delivery.pending().filter(|signal| signal.si_signo != SIGCHLD) {
            let typed = signal.si_code == libc::SI_KERNEL && signal.si_signo != SIGHUP;
            if !typed
                || self
                    .typed
                    .replace((signal.si_signo, Instant::now()))
                    .is_some_and(|(_, before)| before.elapsed() < GRACE)
                || program_has_ended
            {
                stop = Some(signal.si_signo);
            }
        }
        stop
    }

    /// Tells a program that was interrupted along with clinch from one that failed by itself.
    pub fn explain(&mut self, ending: Ending) -> Ending {
        match (self.wait(Duration::ZERO, true).or(self.typed.take().map(|(signal, _)| signal)), ending) {
            (None, _) | (_, Ending::Exited(0)) => ending,
            (Some(signal), _) => Ending::Interrupted(signal),
        }
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: the result is plain data, and the action is only read.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
