//! The life of one mirror, among the program's buffers.

use super::{
    Outcome,
    actor::{Actor, Source, Target, note},
};
use clinch::Mirror;
use std::thread;

impl Actor<'_> {
    pub(super) fn mirror(&mut self, target: &mut Target<'_>, source: Source<'_>) -> Outcome {
        let len = self.length();
        let mut model = self.data(len);
        note!(self, "m = mirror({len})");
        let mut mirror = source.device.context().mirror(model.clone())?;
        for _ in 0..self.rng.u8(2..16) {
            match self.rng.u8(..12) {
                0..4 => self.mirror_on_device(&mut mirror, &mut model, target, source),
                4..6 => self.resize_mirror(&mut mirror, &mut model),
                6..8 => self.edit_mirror(&mut mirror, &mut model),
                8 => self.share_mirror(&mirror, &model),
                _ => self.read_mirror(&mirror, &model),
            }?;
        }
        if self.rng.bool() {
            self.unblock()?;
            note!(self, "m.to_vec");
            self.expect(&mirror.to_vec()?, &model)?;
        }
        note!(self, "drop m");
        Ok(())
    }

    fn mirror_on_device(
        &mut self,
        mirror: &mut Mirror<u32>,
        model: &mut [u32],
        target: &mut Target<'_>,
        source: Source<'_>,
    ) -> Outcome {
        let station = self.station(mirror.context());
        match self.rng.u8(..3) {
            0 => {
                let items = self.up_to(model.len());
                note!(self, "count({items}, m)");
                self.count_into(station, items, mirror, model)
            }
            1 => {
                let items = self.up_to(model.len().min(source.model.len()));
                note!(self, "stir({items}, {}, m)", source.name);
                self.stir_into(station, items, (source.device, source.model), (mirror, model))
            }
            _ => {
                let items = self.up_to(model.len().min(target.model.len()));
                note!(self, "stir({items}, m, {})", target.name);
                self.stir_into(station, items, (mirror, model), (target.device, target.model))
            }
        }
    }

    fn resize_mirror(&mut self, mirror: &mut Mirror<u32>, model: &mut Vec<u32>) -> Outcome {
        let (choice, value) = (self.rng.u8(..7), self.rng.u32(..));
        if choice > 0 {
            self.unblock()?;
        }
        match choice {
            0 => {
                let len = self.rng.usize(..=model.len());
                note!(self, "m.truncate({len})");
                mirror.truncate(len);
                model.truncate(len);
            }
            1 => {
                let len = self.length();
                note!(self, "m.resize({len})");
                mirror.resize(len, value)?;
                model.resize(len, value);
            }
            2 => {
                let more = self.length();
                note!(self, "m.reserve({more})");
                mirror.reserve(more)?;
            }
            3 => {
                let len = self.length();
                let data = self.data(len);
                note!(self, "m.extend_from_slice({len})");
                if self.rng.bool() { mirror.extend_from_slice(&data) } else { mirror.extend(data.clone()) }?;
                model.extend(data);
            }
            4 => {
                note!(self, "m.pop");
                self.expect(mirror.pop()?.as_slice(), model.pop().as_slice())?;
            }
            _ => {
                note!(self, "m.push");
                mirror.push(value)?;
                model.push(value);
            }
        }
        self.expect(&[mirror.len() as u32], &[model.len() as u32])
    }

    fn edit_mirror(&mut self, mirror: &mut Mirror<u32>, model: &mut [u32]) -> Outcome {
        // Short edits are the ones that travel together with what lies between them.
        let longest = if self.rng.bool() { model.len() } else { model.len().min(8) };
        let count = self.up_to(longest);
        let range = self.place(count, model.len());
        if self.one_in(5) {
            note!(self, "m.edit_async({range:?}), dropped");
            drop(mirror.edit_async(range));
            return Ok(());
        }
        self.unblock()?;
        note!(self, "m.edit({range:?})");
        let mut guard = match self.rng.bool() {
            true => mirror.edit(range.clone()),
            false => pollster::block_on(mirror.edit_async(range.clone())),
        }?;
        self.edit(&mut guard, &mut model[range])
    }

    fn read_mirror(&mut self, mirror: &Mirror<u32>, model: &[u32]) -> Outcome {
        let range = self.range(model.len());
        match self.rng.u8(..6) {
            0 | 1 => {
                note!(self, "m.read_async({range:?}), dropped");
                drop(mirror.read_async(range));
                Ok(())
            }
            2 => {
                let index = self.rng.usize(..2);
                note!(self, "context {index}: import(m).download");
                self.receive(self.shared.rig.stations[index].gpu.import(mirror)?.download()?, model)
            }
            choice => {
                self.unblock()?;
                note!(self, "m.read({range:?})");
                let guard = match choice {
                    3 => pollster::block_on(mirror.read_async(range.clone())),
                    _ => mirror.read(range.clone()),
                }?;
                self.expect(&guard, &model[range])
            }
        }
    }

    /// Reading a mirror can start transfers, so two threads do it at once.
    fn share_mirror(&mut self, mirror: &Mirror<u32>, model: &[u32]) -> Outcome {
        self.shared.open_gates()?;
        let mut other = Actor { rng: self.rng.fork(), thread: Some(9), ..*self };
        let read = |actor: &mut Actor<'_>| (0..2).try_for_each(|_| actor.read_mirror(mirror, model));
        thread::scope(|scope| {
            let other = scope.spawn(|| read(&mut other));
            read(self).and(other.join().unwrap())
        })
    }
}
