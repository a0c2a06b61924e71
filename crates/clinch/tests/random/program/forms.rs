//! Launches with named, aliased, null and cast arguments, and with arguments from a table.

use super::{
    Outcome,
    actor::{Actor, Source, Target, note},
};
use clinch::{
    AssumeIn, Grid, Out, SameAs, View,
    dynamic::{Args, Table},
};
use std::sync::Arc;

clinch::signature! {
    pub struct Blend { a: AssumeIn<u32>, b: AssumeIn<u32>, to: Out<u32>, salt: u32, delay: u32 }
}

impl Actor<'_> {
    pub(super) fn blend(&mut self, target: &mut Target<'_>, source: Source<'_>) -> Outcome {
        let items = self.up_to(target.model.len().min(source.model.len()));
        let (read, written) =
            (self.for_kernel(items, source.model.len()), self.for_kernel(items, target.model.len()));
        let forms = [
            ["from", "from"],
            ["from", "null"],
            ["to", "from"],
            ["from", "to"],
            ["to", "to"],
            ["to", "null"],
        ];
        let form = forms[self.rng.usize(..forms.len())];
        note!(
            self,
            "blend({items}, {form:?}), from {}[{read:?}] to {}[{written:?}]",
            source.name,
            target.name
        );
        let (kernel, salt, delay) =
            (self.on_any_lane(&self.station(source.device.context()).blend)?, self.rng.u32(..), self.delay());
        let (grid, null) = (Grid::new(items).with_local([1]), None::<&View<'_, u32>>);
        let (from, to) =
            (&source.device.slice(read.clone())?, &mut target.device.slice_mut(written.clone())?);
        let pending = match form {
            ["from", "from"] if self.one_in(5) => pollster::block_on(
                kernel.launch_when_ready(grid, Blend { a: from, b: Some(from), to, salt, delay }),
            ),
            ["from", "from"] => {
                let shared = Arc::new(from.slice(..)?);
                kernel.launch(grid, Blend { a: &shared, b: from, to, salt, delay })
            }
            ["from", "null"] => kernel.launch(grid, Blend { a: from, b: null, to, salt, delay }),
            ["to", "from"] => kernel.launch(grid, Blend { a: SameAs("to"), b: from, to, salt, delay }),
            ["from", "to"] => kernel.launch(grid, Blend { a: from, b: SameAs(2), to, salt, delay }),
            ["to", "to"] => kernel.launch(grid, Blend { a: SameAs(2), b: SameAs("to"), to, salt, delay }),
            _ => kernel.launch(grid, Blend { a: SameAs("to"), b: null, to, salt, delay }),
        }?;
        for (to, from) in target.model[written].iter_mut().zip(&source.model[read]).take(items) {
            let [a, b] = form.map(|name| match name {
                "from" => *from,
                "to" => *to,
                _ => salt,
            });
            *to = a.wrapping_mul(5).wrapping_add(b);
        }
        self.dispose(pending)
    }

    /// Both buffers are seen as pairs. The source may first be copied to a mirror, or to a table beside its result.
    pub(super) fn swap_pairs(&mut self, target: &mut Target<'_>, source: Source<'_>) -> Outcome {
        let len = 2 * self.up_to(target.model.len().min(source.model.len()) / 2);
        let read = self.for_kernel(len, source.model.len()).start;
        let written = self.for_kernel(len, target.model.len()).start;
        let (read, written, form) = (read..read + len, written..written + len, self.rng.u8(..4));
        note!(self, "swap_pairs({}[{read:?}], {}[{written:?}]), in form {form}", source.name, target.name);
        let (gpu, station) = (source.device.context(), self.station(source.device.context()));
        let (kernel, grid) = (self.on_any_lane(&station.swap_pairs)?, Grid::new(len / 2).with_local([1]));
        let (from, mut to) = (source.device.slice(read.clone())?, target.device.slice_mut(written.clone())?);
        let pending = match form {
            0 => kernel.launch(
                grid,
                (&gpu.mirror(source.model[read.clone()].to_vec())?.cast_ref()?, &mut to.cast_mut()?),
            ),
            1 => {
                // Stirring into zeros, with no salt, is a copy.
                let mut buffers = [gpu.import(&from)?, gpu.buffer(len)?];
                let (mut table, mut args) = (Table::new(buffers.iter_mut().enumerate()), Args::new());
                args.buffer(table.read(0)?).buffer_mut(table.write(1)?).scalar(0_u32).scalar(self.delay());
                station.dynamic_stir.launch(Grid::new(len).with_local([1]), args)?;
                kernel.launch(grid, (&buffers[1].cast_ref()?, &mut to.cast_mut()?))
            }
            _ => kernel.launch(grid, (&from.cast_ref()?, &mut to.cast_mut()?)),
        }?;
        target.model[written.clone()].copy_from_slice(&source.model[read]);
        target.model[written].chunks_mut(2).for_each(<[u32]>::reverse);
        self.dispose(pending)
    }
}
