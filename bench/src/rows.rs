//! The rows, their targets, and who runs them.

use crate::{
    cpp,
    library::Library,
    measure::{Side, in_turns},
    peers::{self, Ocl, Opencl3},
    plain_c::{self as c, side},
    report::Row,
    work::FRAME,
};
use anyhow::Result;
use clinch::DeviceKind;

/// Each row's name, its operations in a round, and the speedup that it should reach on a GPU.
const ROWS: [(&str, usize, Option<f64>); 17] = [
    ("launch", 10_000, Some(0.97)),
    ("launch-stated", 10_000, Some(0.9)),
    ("round-trip", 1000, Some(0.9)),
    ("temporary", 1000, Some(8.0)),
    ("upload", 3, Some(3.0)),
    ("download", 3, Some(3.0)),
    ("frames-pinned", 24, Some(0.97)),
    ("frames-vec", 24, Some(4.0)),
    ("frames-vec-share", 24, Some(0.65)),
    ("mirror", 4, Some(20.0)),
    ("launch-1-thread", 16_000, None),
    ("launch-8-threads", 16_000, Some(0.97)),
    ("launch-10-buffers", 10_000, None),
    ("launch-100000-buffers", 10_000, None),
    ("launch-cpp", 10_000, Some(0.95)),
    ("frames-vec-cpp", 24, Some(0.95)),
    ("trip-64m-fresh", 8, Some(3.0)),
];
/// The trips that have a target on a GPU, by their size in bytes.
const TRIPS: [(usize, f64); 7] = [
    (4, 0.95),
    (4 << 10, 0.95),
    (64 << 10, 1.5),
    (1 << 20, 2.0),
    (4 << 20, 2.0),
    (16 << 20, 3.0),
    (64 << 20, 4.5),
];
const TARGET_ON_A_CPU: f64 = 0.9;

pub struct Plan {
    pub name: String,
    count: usize,
    target: Option<f64>,
    pub trip_bytes: Option<usize>,
}

impl Plan {
    pub fn rows() -> impl Iterator<Item = Self> {
        let row =
            |(name, count, target): (&str, _, _)| Self { name: name.into(), count, target, trip_bytes: None };
        ROWS.into_iter().map(row).chain(TRIPS.map(|(bytes, _)| Self::trip(bytes)))
    }

    /// The sizes between those of the rows, close enough to show a cliff where a transfer's route changes.
    pub fn rest_of_curve() -> impl Iterator<Item = Self> {
        let larger = (16..26).flat_map(|power| [1 << power, 5 << (power - 2)]);
        let sizes = [64, 1 << 10, 16 << 10].into_iter().chain(larger);
        sizes.map(Self::trip).filter(|trip| trip.target.is_none())
    }

    fn trip(bytes: usize) -> Self {
        let units = [(1 << 20, 'm'), (1 << 10, 'k')];
        let (unit, letter) =
            units.into_iter().find(|(unit, _)| bytes.is_multiple_of(*unit)).unwrap_or((1, 'b'));
        Self {
            name: format!("trip-{}{letter}", bytes / unit),
            count: ((128 << 20) / bytes).clamp(4, 500),
            target: TRIPS.iter().find(|trip| trip.0 == bytes).map(|trip| trip.1),
            trip_bytes: Some(bytes),
        }
    }
}

pub struct Contenders {
    pub library: Library,
    share_host_memory: bool,
    ocl: Ocl,
    opencl3: Opencl3,
}

impl Contenders {
    pub fn open(share_host_memory: bool) -> Result<Self> {
        let library = Library::open(share_host_memory)?;
        c::open(&library.gpu)?;
        Ok(Self {
            ocl: Ocl::open(&library.gpu)?,
            opencl3: Opencl3::open(&library.gpu)?,
            library,
            share_host_memory,
        })
    }

    pub fn run(&self, plan: &Plan, rounds: usize) -> Result<Row> {
        let &Plan { ref name, count, target, trip_bytes } = plan;
        let (baseline, ours) = match trip_bytes {
            Some(bytes) => (plain_trip(bytes, count), self.library.trip(bytes / 4, count)?),
            None => self.sides(name, count)?,
        };
        let against = match name.as_str() {
            "frames-vec-share" => "frames-pinned",
            "launch-cpp" | "frames-vec-cpp" => "Rust",
            _ => "C",
        };
        let mut sides = vec![(against, baseline), ("clinch", ours)];
        match name.as_str() {
            "launch" => sides.extend([
                ("ocl", peers::launch(&self.ocl, count)),
                ("opencl3", peers::launch(&self.opencl3, count)),
            ]),
            "frames-pinned" | "frames-vec" => {
                let pinned = name == "frames-pinned";
                sides.push(("ocl", peers::frames(&self.ocl, count, pinned)?));
                sides.push(("opencl3", peers::frames(&self.opencl3, count, pinned)?));
            }
            _ => {}
        }
        let times = in_turns(sides, rounds, count)?;
        c::c_keep_buffers(0);
        self.library.gpu.trim();
        let on_gpu = self.library.gpu.device().kind() == DeviceKind::Gpu;
        let target = target.map(|target| if on_gpu || against == "Rust" { target } else { TARGET_ON_A_CPU });
        Ok(Row { name: name.clone(), target, trip_bytes, times })
    }

    fn sides(&self, name: &str, count: usize) -> Result<(Side<'_>, Side<'_>)> {
        let ours = &self.library;
        let plain = |row: extern "C" fn(i32, i32) -> f64| side(count, move |count, round| row(count, round));
        let in_cpp = |row| cpp::side(self.share_host_memory, count, row);
        let threads = |threads| {
            let plain = side(count, move |count, round| c::c_launch_on_threads(threads, count, round));
            Ok((plain, ours.launch_on_threads(threads as usize, count)?))
        };
        let buffers = |live| {
            c::c_keep_buffers(live);
            Ok((plain(c::c_launch_among_buffers), ours.launch(live as usize, count)?))
        };
        match name {
            "launch" => Ok((plain(c::c_launch), ours.launch(1, count)?)),
            "launch-stated" => Ok((plain(c::c_launch_stated), ours.launch(1, count)?)),
            "trip-64m-fresh" => Ok((plain_trip(64 << 20, count), ours.fresh_trip((64 << 20) / 4, count))),
            "round-trip" => Ok((plain(c::c_round_trip), ours.round_trip(count))),
            "temporary" => Ok((plain(c::c_temporary), ours.temporary(count))),
            "upload" => Ok((plain(c::c_upload), ours.upload(count)?)),
            "download" => Ok((plain(c::c_download), ours.download(count)?)),
            "frames-pinned" => {
                Ok((plain(c::c_frames_pinned), ours.frames(count, || ours.gpu.pinned(FRAME))?))
            }
            "frames-vec" => Ok((plain(c::c_frames_pageable), ours.frames(count, || Ok(vec![0; FRAME]))?)),
            "frames-vec-share" => Ok((
                ours.frames(count, || ours.gpu.pinned(FRAME))?,
                ours.frames(count, || Ok(vec![0; FRAME]))?,
            )),
            "launch-cpp" => Ok((ours.launch(1, count)?, in_cpp(cpp::cpp_launch)?)),
            "frames-vec-cpp" => Ok((ours.frames(count, || Ok(vec![0; FRAME]))?, in_cpp(cpp::cpp_frames)?)),
            "mirror" => Ok((plain(c::c_mirror), ours.mirror(count)?)),
            "launch-1-thread" => threads(1),
            "launch-8-threads" => threads(8),
            "launch-10-buffers" => buffers(10),
            "launch-100000-buffers" => buffers(100_000),
            _ => anyhow::bail!("there is no row {name}"),
        }
    }
}

fn plain_trip(bytes: usize, count: usize) -> Side<'static> {
    side(count, move |count, round| c::c_trip(bytes / 4, count, round))
}
