//! `clinch check --kernels`: has a launch [tried](clinch_model::trial) in another process before the driver gets it.
//!
//! The program's own objects are only read, and its launch is made as it would be without this.

use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed};

use clinch_model::command::{Command, Work};
use clinch_model::judge::{Judge, Plan};
use clinch_sys::*;

use super::commands::complete;
use super::limits::{LONGEST_WAIT_FOR_TRIAL, QUARTERS_OF_DEVICE};
use super::{tell, with};
use crate::cl::driver::{QueueFacts, is_cpu, query};
use crate::os;
use crate::trial::connection::{self, Tried};
use crate::trial::{DIRECTORY, Failure, copies};

static ARE_ON: AtomicBool = AtomicBool::new(false);
/// The bytes that the program may still allocate before the trial process must give up its share of the device.
static ROOM: AtomicIsize = AtomicIsize::new(isize::MAX);

pub fn start() {
    if DIRECTORY.get().is_some() {
        ARE_ON.store(true, Relaxed);
        tell(Judge::start_trials);
    }
}

#[inline]
pub fn are_on() -> bool {
    ARE_ON.load(Relaxed)
}

/// The child of a fork must not speak on its parent's connection.
pub fn forget_parent() {
    ARE_ON.store(false, Relaxed);
}

/// Says so if this is such a child, which is about to use OpenCL.
pub fn admit_fork() {
    if DIRECTORY.get().is_some() && !are_on() {
        crate::channel::unchecked(
            "what kernels do to memory in a child that was forked after its parent had used OpenCL",
        );
    }
}

/// The program is about to allocate this many bytes.
#[inline]
pub fn make_room(size: usize) {
    let size = size.min(isize::MAX as usize / 4) as isize;
    if are_on() && ROOM.fetch_sub(size, Relaxed) < size {
        ROOM.store(isize::MAX, Relaxed);
        connection::close();
    }
}

/// Tries a command that is about to be enqueued, if it is a launch whose trial is due.
///
/// # Safety
/// `command` has the program's arguments.
pub unsafe fn before(command: &Command) {
    let (Some(mut plan), Work::Launch { kernel, .. }) =
        (with(|judge| judge.plan_trial(command)).flatten(), command.work)
    else {
        return;
    };
    // SAFETY: the judge plans a trial only if the queue, the kernel and all that it names are alive.
    match os::catch(|| os::keeping_errno(|| unsafe { conduct(command, kernel, &mut plan) })) {
        Some(Ok(Tried::Ran(verdict))) => tell(|judge| judge.tried(&plan, &verdict)),
        Some(Ok(Tried::Crashed)) => tell(|judge| judge.trial_crashed(&plan)),
        Some(Err(Failure { reason, will_repeat })) => {
            tell(|judge| judge.trial_failed(&plan, reason.as_deref(), will_repeat))
        }
        None => {}
    }
}

/// # Safety
/// The objects of `command` and `plan` are alive.
unsafe fn conduct(command: &Command, kernel: usize, plan: &mut Plan) -> Result<Tried, Failure> {
    // SAFETY: the objects are alive, and the queue keeps its device alive.
    unsafe {
        let queue = QueueFacts::of(command.queue).ok_or(Failure { reason: None, will_repeat: false })?;
        let memory: u64 =
            query!(clGetDeviceInfo(queue.device), CL_DEVICE_GLOBAL_MEM_SIZE).unwrap_or(u64::MAX);
        let room = ((memory as usize) / 4 * QUARTERS_OF_DEVICE).saturating_sub(plan.bytes_in_use);
        if plan.launch.blocks.iter().map(|block| block.size).sum::<usize>() > room {
            return Err(Failure::once(
                "copies of its memory might not fit on the device beside the program's own",
            ));
        } else if !is_cpu(queue.device) {
            ROOM.store(room as isize, Relaxed);
        }
        loop {
            let contents = copies::take(command, &queue, plan, |event| {
                complete(command.queue as _, event, LONGEST_WAIT_FOR_TRIAL)
            })?;
            tell(|judge| judge.trial_begins(plan));
            let tried = connection::try_launch(queue.device, kernel, plan, &contents);
            copies::recycle(contents);
            if let Some(tried) = tried? {
                return Ok(tried);
            }
        }
    }
}
