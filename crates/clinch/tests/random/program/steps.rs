//! Using the library from inside a host step, and closing contexts.

use super::{
    Failure, Outcome,
    actor::{Actor, Source, Target, compare, note},
};
use clinch::{Context, Error, Pending};
use std::{mem, sync::mpsc};

/// Runs `step` as a host step and `meanwhile` on this thread, and returns when both are over.
fn beside_a_step<'a>(
    gpu: &Context,
    step: impl FnOnce() -> Outcome + Send + 'a,
    meanwhile: impl FnOnce(&Pending<Outcome>) -> Outcome,
) -> Outcome {
    /// Waits until the step's closure has run or been dropped, also after a panic.
    struct Over(mpsc::Receiver<()>);
    impl Drop for Over {
        fn drop(&mut self) {
            let _ = self.0.recv();
        }
    }
    type Borrowing<'a> = Box<dyn FnOnce() -> Outcome + Send + 'a>;
    let (alive, over) = mpsc::channel();
    let _over = Over(over);
    // SAFETY: `_over` keeps this function from returning before the closure is gone.
    let step = unsafe { mem::transmute::<Borrowing<'a>, Borrowing<'static>>(Box::new(step)) };
    let pending = gpu.host_step(move || {
        let _alive = alive;
        step()
    });
    meanwhile(&pending).and(pending.wait()?)
}

impl Actor<'_> {
    /// A step writes `target`, while this thread puts commands on `behind` that wait for the step.
    pub(super) fn inside_a_step(
        &mut self,
        target: &mut Target<'_>,
        source: Source<'_>,
        behind: Option<Target<'_>>,
    ) -> Outcome {
        let gpu = target.device.context().clone();
        let mut inside = Actor { rng: self.rng.fork(), thread: Some(8), ..*self };
        let step = || {
            (0..3).try_for_each(|_| match inside.rng.u8(..6) {
                0 => inside.finish_inside(&gpu),
                1 => inside.read(source),
                _ => inside.write(target, source),
            })
        };
        let had_closed_gates = self.shared.has_closed_gates();
        note!(self, "a host step, as thread 8");
        beside_a_step(&gpu, step, |step| {
            let Some(behind) = behind else { return Ok(()) };
            let value = self.rng.u32(..);
            note!(self, "{0}.hold_until(that step), {0}.fill({value:#x})", behind.name);
            let filled = behind.device.hold_until(step).and_then(|()| behind.device.fill(value));
            match filled {
                // The step may have opened them since.
                Err(Error::WouldDeadlock) if had_closed_gates => self.shared.open_gates(),
                filled => Ok(filled.map(|_| behind.model.fill(value))?),
            }
        })
    }

    fn finish_inside(&mut self, gpu: &Context) -> Outcome {
        note!(self, "finish");
        Ok(match self.rng.u8(..3) {
            0 => gpu.finish(),
            1 => gpu.finish_async().wait(),
            _ => gpu.clone().close().wait(),
        }?)
    }

    /// Opens a context, moves `source` through it, and closes it with that still in flight.
    pub(super) fn close_a_context(&mut self, source: Source<'_>) -> Outcome {
        if !self.one_in(4) {
            return self.read(source);
        }
        note!(self, "open a context, import {}, download it, and close the context", source.name);
        let gpu = self.station(source.device.context()).open_another()?;
        let download = match gpu.import(source.device).and_then(|imported| imported.download()) {
            Ok(download) => download,
            Err(error) => return self.get_past_gates(Err(error.into())),
        };
        let (line, expected) = (self.line, source.model.to_vec());
        let checked = gpu.close().then(move |()| match download.is_done() {
            true => compare(line, &download.wait()?, &expected),
            false => Err(Failure::Mismatch(format!("line {line} closed before its download was done"))),
        });
        self.shared.kept.lock().unwrap().push(Box::new(|| checked.wait()?));
        Ok(())
    }
}
