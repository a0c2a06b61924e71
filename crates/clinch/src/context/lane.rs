//! Compute lanes that the program asks for.

use super::Context;
use crate::{
    Result,
    driver::{Queue, process},
    schedule,
};
use std::sync::{Arc, atomic::Ordering::Relaxed};

/// A dropped lane may still have work, which its next user would wait for. It is reused only if this many are spare.
const MOST_BUSY_SPARES: usize = 16;

/// A compute lane of its own. Kernels on different lanes can run side by side, if their buffers allow it.
///
/// Results are still those of program order: a lane only adds freedom.
///
/// ```
/// # use clinch::{Context, Out};
/// # let gpu = Context::new()?;
/// # let program = gpu.build("kernel void set(global int *x, int v) { x[get_global_id(0)] = v; }")?;
/// # // SAFETY: a work item writes its own element.
/// # let set = unsafe { program.kernel::<(Out<i32>, i32)>("set")? };
/// let set_aside = set.on(&gpu.lane()?)?;
/// let (mut a, mut b) = (gpu.buffer(4)?, gpu.buffer(4)?);
/// set.launch(4, (&mut a, 1))?;
/// set_aside.launch(4, (&mut b, 2))?; // need not wait for the first
/// assert_eq!((a.to_vec()?, b.to_vec()?), (vec![1; 4], vec![2; 4]));
/// # Ok::<(), clinch::Error>(())
/// ```
#[derive(Clone)]
pub struct Lane(Arc<Lease>);

crate::debug!([] Lane, |lane| name: lane.0.lane.name);

struct Lease {
    lane: Arc<schedule::Lane>,
    context: Context,
}

impl Lane {
    pub(crate) fn context(&self) -> &Context {
        &self.0.context
    }

    pub(crate) fn inner(&self) -> &Arc<schedule::Lane> {
        &self.0.lane
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.context.core.spare_lanes.lock().push(self.lane.clone());
    }
}

impl Context {
    /// Another compute lane, for [`Kernel::on`](crate::Kernel::on).
    pub fn lane(&self) -> Result<Lane> {
        process::ensure_usable()?;
        let core = &self.core;
        let mut spares = core.spare_lanes.lock();
        let idle = spares.iter().rposition(|lane| lane.is_idle());
        let spare =
            idle.or((spares.len() >= MOST_BUSY_SPARES).then_some(0)).map(|index| spares.remove(index));
        drop(spares);
        let new = || {
            let queue = Queue::new(&core.raw, core.ledger.meter.is_profiling())?;
            core.scheduler.add_lane(
                &format!("compute {}", core.extra_lanes.fetch_add(1, Relaxed) + 2),
                true,
                queue,
            )
        };
        Ok(Lane(Arc::new(Lease { lane: spare.map_or_else(new, Ok)?, context: self.clone() })))
    }
}
