//! The contexts and kernels that programs run on.

use super::forms::Blend;
use clinch::{
    Channels, Context, ContextBuilder, Device, Error, In, InImage, InOut, Kernel, Lane, Local, Out, OutImage,
    Program, Result, Sampler, Unchecked, dynamic::Dynamic,
};
use fastrand::Rng;
use std::sync::atomic::AtomicUsize;

/// Opening contexts is slow, so this many programs in a row share theirs, and find each other's data in the pools.
pub const SEEDS_PER_RIG: u64 = 100;

type Stir = (In<u32>, InOut<u32>, u32, u32);
type SwapPairs = (In<[u32; 2]>, Out<[u32; 2]>);

pub struct Rig {
    pub(super) stations: [Station; 2],
    pub(super) has_parts: bool,
    /// In elements. It is the same on most devices, so that a seed gives the same program on them.
    pub(super) alignment: usize,
}

/// A context with its kernels.
pub(super) struct Station {
    pub(super) gpu: Context,
    /// The addresses of its `cl_context` and its `cl_device_id`.
    handles: [usize; 2],
    pub(super) settings: Settings,
    pub(super) lanes: [Lane; 2],
    pub(super) program: Program,
    pub(super) count: Kernel<(Out<u32>, u32, u32)>,
    pub(super) stir: Kernel<Stir>,
    pub(super) dynamic_stir: Kernel<Dynamic>,
    pub(super) unchecked_stir: Kernel<Stir, Unchecked>,
    pub(super) blend: Kernel<Blend>,
    pub(super) swap_pairs: Kernel<SwapPairs>,
    pub(super) flip: Kernel<(In<u32>, Out<u32>, Local<u32>)>,
    pub(super) images: Option<ImageKernels>,
    /// Launches of `count` that the profile is to show.
    pub(super) counts_launched: AtomicUsize,
}

pub(super) struct ImageKernels {
    pub(super) paint: Kernel<(In<u32>, OutImage<2>)>,
    pub(super) shift: Kernel<(InImage<2>, Sampler, Out<u32>)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    share_host_memory: bool,
    checked: bool,
    pub(super) profiling: bool,
    commands_in_flight: usize,
    bytes_in_flight: usize,
    pool_limit: usize,
}

impl Settings {
    /// The first few rigs go through the settings that matter most, so that a short run has them all.
    fn choose(rng: &mut Rng, turn: u64) -> Self {
        let tight = turn % 4 >= 2;
        Self {
            share_host_memory: turn % 2 == 1,
            checked: rng.u8(..4) == 0,
            profiling: turn % 5 == 4,
            commands_in_flight: if tight { rng.usize(1..8) } else { 4096 },
            bytes_in_flight: if tight { 1 << rng.u32(6..20) } else { 1 << 30 },
            pool_limit: [32 << 20, 32 << 20, 0, 32 << 20, 8 << 10, 32 << 20, 32 << 20][turn as usize % 7],
        }
    }

    fn builder(self, device: &Device) -> ContextBuilder {
        Context::builder()
            .device(device)
            .cache_dir(std::env::temp_dir().join("clinch-test-programs"))
            .share_host_memory(self.share_host_memory)
            .checked(self.checked)
            .profiling(self.profiling)
            .max_commands_in_flight(self.commands_in_flight)
            .max_bytes_in_flight(self.bytes_in_flight)
            .pool_limit(self.pool_limit)
    }
}

impl Rig {
    pub fn open(device: &Device, seed: u64) -> Result<Self> {
        let turn = seed / SEEDS_PER_RIG;
        let mut rng = Rng::with_seed(!turn);
        let settings = [turn, turn + 1].map(|turn| Settings::choose(&mut rng, turn));
        let first = settings[0].builder(device).open()?;
        let second = if turn % 3 == 2 {
            let handles = first.lend([], |handles, []| handles)?;
            // SAFETY: `first` keeps both handles alive.
            unsafe { settings[1].builder(device).adopt(handles.context, handles.device) }?
        } else {
            settings[1].builder(device).open()?
        };
        let alignment = device.alignment().max(512) / size_of::<u32>();
        let has_parts = is_supported(first.buffer::<u32>(2 * alignment)?.split_at_mut(alignment))?;
        let stations = [Station::on(first, settings[0])?, Station::on(second, settings[1])?];
        Ok(Self { stations, has_parts, alignment })
    }

    pub(super) fn station(&self, gpu: &Context) -> &Station {
        &self.stations[usize::from(self.stations[0].gpu != *gpu)]
    }
}

fn is_supported<T>(attempt: Result<T>) -> Result<bool> {
    match attempt {
        Err(Error::Unsupported { .. }) => Ok(false),
        other => other.map(|_| true),
    }
}

impl Station {
    /// Another context with the default limits. It shares the driver's, because NVIDIA's is slow to open.
    pub(super) fn open_another(&self) -> Result<Context> {
        let handles = self.handles.map(std::ptr::with_exposed_provenance_mut);
        let settings = Context::builder().share_host_memory(self.settings.share_host_memory);
        // SAFETY: `self.gpu` keeps both handles alive.
        unsafe { settings.adopt(handles[0], handles[1]) }
    }

    fn on(gpu: Context, settings: Settings) -> Result<Self> {
        let has_images = is_supported(gpu.image::<u32, 2>([1, 1], Channels::Plain))?;
        let program =
            gpu.build_with(include_str!("kernels.cl"), if has_images { "-D IMAGES" } else { "" })?;
        // SAFETY: a work item uses its own element or pixel of each argument, or its group's, or reads by a sampler.
        // It reads before it writes.
        unsafe {
            let images =
                || Ok(ImageKernels { paint: program.kernel("paint")?, shift: program.kernel("shift")? });
            let images: Result<_> = has_images.then(images).transpose();
            Ok(Self {
                handles: gpu
                    .lend([], |lent, []| [lent.context, lent.device].map(|raw| raw.expose_provenance()))?,
                lanes: [gpu.lane()?, gpu.lane()?],
                count: program.kernel("count")?,
                stir: program.kernel("stir")?,
                dynamic_stir: program.kernel("stir")?,
                unchecked_stir: program
                    .unchecked_kernel("stir")?
                    .extents(["from", "to"], |grid, _| grid.offset()[0] + grid.global()[0])?,
                blend: program
                    .kernel("blend")?
                    .dimensions(1)
                    .optional("b")?
                    .may_alias("a", "to")?
                    .may_alias("b", "to")?,
                swap_pairs: program.kernel("swap_pairs")?,
                flip: program.kernel("flip")?,
                images: images?,
                counts_launched: AtomicUsize::new(0),
                program,
                settings,
                gpu,
            })
        }
    }
}
