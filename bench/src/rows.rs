//! The rows, their targets, and who runs them.

use crate::{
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
pub const ROWS: [(&str, usize, Option<f64>); 12] = [
    ("launch", 10_000, Some(0.97)),
    ("round-trip", 1000, Some(0.8)),
    ("temporary", 1000, Some(8.0)),
    ("upload", 3, Some(3.0)),
    ("download", 3, Some(3.0)),
    ("frames-pinned", 24, Some(0.97)),
    ("frames-vec", 24, Some(4.0)),
    ("mirror", 4, Some(20.0)),
    ("launch-1-thread", 16_000, None),
    ("launch-8-threads", 16_000, None),
    ("launch-10-buffers", 10_000, None),
    ("launch-100000-buffers", 10_000, None),
];
const TARGET_ON_A_CPU: f64 = 0.9;

pub struct Contenders {
    pub library: Library,
    ocl: Ocl,
    opencl3: Opencl3,
}

impl Contenders {
    pub fn open() -> Result<Self> {
        let library = Library::open()?;
        c::open(&library.gpu)?;
        Ok(Self { ocl: Ocl::open(&library.gpu)?, opencl3: Opencl3::open(&library.gpu)?, library })
    }

    pub fn run(
        &self,
        (name, count, target): (&'static str, usize, Option<f64>),
        rounds: usize,
    ) -> Result<Row> {
        let (plain, ours) = self.sides(name, count)?;
        let mut sides = vec![("C", plain), ("clinch", ours)];
        match name {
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
        Ok(Row { name, target: target.map(|target| if on_gpu { target } else { TARGET_ON_A_CPU }), times })
    }

    fn sides(&self, name: &str, count: usize) -> Result<(Side<'_>, Side<'_>)> {
        let ours = &self.library;
        let plain = |row: extern "C" fn(i32, i32) -> f64| side(count, move |count, round| row(count, round));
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
            "round-trip" => Ok((plain(c::c_round_trip), ours.round_trip(count))),
            "temporary" => Ok((plain(c::c_temporary), ours.temporary(count))),
            "upload" => Ok((plain(c::c_upload), ours.upload(count)?)),
            "download" => Ok((plain(c::c_download), ours.download(count)?)),
            "frames-pinned" => {
                Ok((plain(c::c_frames_pinned), ours.frames(count, || ours.gpu.pinned(FRAME))?))
            }
            "frames-vec" => Ok((plain(c::c_frames_pageable), ours.frames(count, || Ok(vec![0; FRAME]))?)),
            "mirror" => Ok((plain(c::c_mirror), ours.mirror(count)?)),
            "launch-1-thread" => threads(1),
            "launch-8-threads" => threads(8),
            "launch-10-buffers" => buffers(10),
            "launch-100000-buffers" => buffers(100_000),
            _ => anyhow::bail!("there is no row {name}"),
        }
    }
}
