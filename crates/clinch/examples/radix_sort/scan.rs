//! Prefix sums of any length.

use clinch::{Buffer, Context, Grid, In, InOut, Kernel, Local, Out, Result};

clinch::signature! {
    struct ScanGroups { values: InOut<u32>, totals: Out<u32>, sums: Local<u32>, len: u32 }
    struct AddEarlier { values: InOut<u32>, earlier: In<u32>, len: u32 }
}

pub struct Scan {
    scan_groups: Kernel<ScanGroups>,
    add_earlier: Kernel<AddEarlier>,
    group: usize,
}

impl Scan {
    pub fn new(gpu: &Context) -> Result<Self> {
        let program = gpu.build(include_str!("scan.cl"))?;
        // SAFETY: a work item changes its own value if that is among the first `len`. Each group writes its own total,
        // or reads its own entry of `earlier`, and barriers keep the uses of `sums` apart.
        let (scan_groups, add_earlier) = unsafe {
            let scan_groups = (program.kernel::<ScanGroups>("scan_groups")?.dimensions(1))
                .extents(["values"], |_, args| args.len as usize)?
                .extents(["totals"], |grid, _| grid.groups())?;
            let add_earlier = (program.kernel::<AddEarlier>("add_earlier")?.dimensions(1))
                .extents(["values"], |_, args| args.len as usize)?
                .extents(["earlier"], |grid, _| grid.groups())?;
            (scan_groups, add_earlier)
        };
        let group = scan_groups.max_group_size().min(add_earlier.max_group_size()).clamp(2, 128);
        Ok(Self { scan_groups, add_earlier, group })
    }

    /// Replaces each of up to 2^32 - 1 values by the sum of those before it.
    pub fn run(&self, values: &mut Buffer<u32>) -> Result<()> {
        let (len, groups) = (values.len() as u32, values.len().div_ceil(self.group));
        let grid = Grid::new(groups * self.group).with_local([self.group]);
        let mut totals = values.context().buffer(groups)?; // from the pool, and back to it while still in use
        self.scan_groups
            .launch(grid, ScanGroups { values: &mut *values, totals: &mut totals, sums: self.group, len })?;
        if groups > 1 {
            self.run(&mut totals)?;
            self.add_earlier.launch(grid, AddEarlier { values, earlier: &totals, len })?;
        }
        Ok(())
    }
}
