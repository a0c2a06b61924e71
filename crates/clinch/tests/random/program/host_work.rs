//! Gates, host steps, and data that crosses between contexts.

use super::{
    Failure, Outcome,
    actor::{Actor, Source, Target, note},
};
use clinch::Error;
use std::{thread, time::Duration};

impl Actor<'_> {
    pub(super) fn hold(&mut self, target: &mut Target<'_>, source: Source<'_>) -> Outcome {
        let (gpu, name) = (source.device.context(), target.name);
        let event = match self.rng.u8(..8) {
            0 => {
                note!(self, "{name}.hold_until({}.download)", source.name);
                return Ok(target.device.hold_until(&source.device.download()?)?);
            }
            // A gate made on one thread could stop another that believes it is free to block.
            choice if choice == 1 || self.thread.is_some() => {
                note!(self, "{name}.hold_until(a host step)");
                let nap = Duration::from_micros(self.rng.u64(..300));
                gpu.host_step(move || thread::sleep(nap))
            }
            2 => {
                note!(self, "{name}.hold_until(an adopted user event)");
                self.gated = true;
                self.foreign_gate(gpu)?
            }
            _ => {
                note!(self, "{name}.hold_until(a gate)");
                let (gate, opened) = gpu.gate();
                self.gated = true;
                self.shared.gates.lock().unwrap().push(Box::new(|| {
                    gate.open();
                    Ok(())
                }));
                opened
            }
        };
        target.device.hold_until(&event)?;
        self.abandon(event)
    }

    pub(super) fn write_when(&mut self, target: &mut Target<'_>, source: Source<'_>) -> Outcome {
        let count = self.up_to(target.model.len().min(source.model.len()));
        let (to, from) = (self.place(count, target.model.len()), self.place(count, source.model.len()));
        note!(self, "{}[{to:?}].write_when({}[{from:?}].download, reversed)", target.name, source.name);
        let reversed = source.device.slice(from.clone())?.download()?.then(|mut values| {
            values.reverse();
            values
        });
        let reversed = if self.one_in(3) { reversed.then(Ok::<_, Error>).or_fail() } else { reversed };
        let pending = target.device.slice_mut(to.clone())?.write_when(reversed)?;
        target.model[to.clone()].copy_from_slice(&source.model[from]);
        target.model[to].reverse();
        self.dispose(pending)
    }

    pub(super) fn import(&mut self, target: &mut Target<'_>, source: Source<'_>) -> Outcome {
        let from = self.range(source.model.len());
        note!(self, "imported = import({}[{from:?}])", source.name);
        let imported = target.device.context().import(&source.device.slice(from.clone())?)?;
        self.write(target, Source { name: "imported", device: &imported, model: &source.model[from] })
    }

    /// A failed gate must fail what is behind it and nothing else, and overwriting must make the buffer good again.
    pub(super) fn fail_on_the_host(&mut self, target: &mut Target<'_>, source: Source<'_>) -> Outcome {
        const REASON: &str = "on purpose";
        if source.model.is_empty() || self.thread.is_some() {
            return Ok(());
        }
        self.shared.open_gates()?;
        let gpu = source.device.context();
        note!(self, "doomed.copy_from({}) behind a gate that fails; then again", source.name);
        let mut doomed = gpu.buffer(source.model.len())?;
        let (gate, opened) = gpu.gate();
        let copied = doomed
            .hold_until(&opened)
            .and_then(|()| doomed.slice_mut(1..)?.copy_from(&source.device.slice(1..)?));
        gate.fail(REASON);
        let is_doomed = |error: &Error| error.first_cause().to_string() == REASON;
        match copied {
            Ok(_) | Err(Error::WouldDeadlock) => {}
            Err(error) => return Err(error.into()),
        }
        match doomed.to_vec() {
            Err(error) if is_doomed(&error) => {}
            Err(error) => return Err(error.into()),
            Ok(_) => return Err(Failure::Mismatch(format!("line {} gave data, not an error", self.line))),
        }
        doomed.copy_from(source.device)?;
        self.stir(target, Source { name: "doomed", device: &doomed, ..source })
    }
}
