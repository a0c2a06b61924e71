//! The known faults and habits of drivers. `ARCHITECTURE.md` says what is done about each.

use super::DeviceInfo;
use crate::DeviceKind;

/// How well a driver handles sub-buffers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum SubBuffers {
    #[default]
    Sound,
    /// They give wrong results, so none is made.
    Broken,
    /// It crashes unless they are made and deleted as [`Family`](super::family::Family) does it.
    Fragile,
    /// Like `Fragile`, and it also makes sub-buffers of its own, which it frees while they are in use.
    FragileWithHiddenOnes,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Quirks {
    pub(crate) sub_buffers: SubBuffers,
    /// It crashes when a box or an image is copied to or from a sub-buffer.
    pub(crate) copies_shapes_only_whole: bool,
    /// It can abort when one kernel runs on two queues at once.
    pub(super) needs_a_program_for_each_queue: bool,
    /// It mixes up mappings that start at one address and differ in length.
    pub(super) maps_only_whole_buffers: bool,
    /// A fill that is asked for no event gives wrong data.
    pub(super) fills_need_events: bool,
    /// It keeps some offsets in 32 bits with a sign: that of a grid, of a fill, and of a copy to or from an image.
    pub(crate) has_narrow_offsets: bool,
    /// It refuses a copy between a buffer and any layer but the first of an array of 1D images.
    pub(crate) copies_1d_arrays_only_to_images: bool,
    /// Its own cache of programs notices every change in an included file.
    pub(crate) tracks_includes: bool,
    /// It compiles every kernel for any grid when it is asked for a program's binary, and locks the program meanwhile.
    pub(crate) makes_binaries_slowly: bool,
    /// A linked program has no information about arguments unless the linker is asked too, which is not standard.
    pub(crate) links_without_argument_info: bool,
    /// It is known to compute work-item ids beyond 32 bits correctly.
    pub(crate) has_wide_ids: bool,
    /// It aborts on a grid of 2^32 work items, however they are spread over the dimensions.
    pub(crate) counts_items_in_32_bits: bool,
    /// A local size that makes a launch quicker than leaving the choice to the driver.
    pub(crate) favourite_group: Option<usize>,
}

impl Quirks {
    pub(super) fn of(device: &DeviceInfo) -> Self {
        let platform = device.platform_name.as_str();
        let major = device.driver_version.split('.').next().and_then(|major| major.parse::<u32>().ok());
        let pocl = major.filter(|_| platform == "Portable Computing Language");
        let (nvidia, rusticl) = (platform.starts_with("NVIDIA"), platform == "rusticl");
        let on_cpu = device.kind == DeviceKind::Cpu;
        let intel_cpu = platform.starts_with("Intel") && on_cpu;
        Self {
            sub_buffers: match pocl {
                Some(7..) => SubBuffers::FragileWithHiddenOnes,
                _ if nvidia => SubBuffers::Fragile,
                _ if rusticl && major == Some(22) => SubBuffers::Broken,
                _ => SubBuffers::Sound,
            },
            copies_shapes_only_whole: matches!(pocl, Some(..7)),
            needs_a_program_for_each_queue: matches!(pocl, Some(4 | 5)),
            maps_only_whole_buffers: intel_cpu,
            fills_need_events: platform.starts_with("Apple"),
            has_narrow_offsets: nvidia,
            copies_1d_arrays_only_to_images: nvidia,
            tracks_includes: pocl.is_some(),
            makes_binaries_slowly: pocl.is_some(),
            links_without_argument_info: pocl.is_some(),
            has_wide_ids: device.address_bits == 64 && (nvidia || intel_cpu || pocl.is_some() && on_cpu),
            counts_items_in_32_bits: rusticl,
            favourite_group: nvidia.then_some(256),
        }
    }
}
