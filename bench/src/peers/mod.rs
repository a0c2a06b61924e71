//! The rows that `ocl` and `opencl3` run too, each written as well as its docs allow.
//!
//! Their frames are overlapped by hand on three queues, also from pageable memory: neither crate stages that.

mod ocl_crate;
mod opencl3_crate;

use crate::{
    measure::{Side, ensure_all, timed},
    work::{DEPTH, FRAME, ensure_frame, frame_element, new_frame, sum_for_first},
};
use anyhow::Result;
pub use ocl_crate::Ocl;
pub use opencl3_crate::Opencl3;
use std::collections::VecDeque;

pub trait Peer {
    type Buffer;
    type Event;

    fn buffer(&self, data: &[i32]) -> Result<Self::Buffer>;
    fn read(&self, buffer: &Self::Buffer, data: &mut [i32]) -> Result<()>;
    /// Launch `i` adds `i` to a warp. It returns when all are done.
    fn add_in_turn(&self, buffer: &Self::Buffer, count: usize) -> Result<()>;
    /// A frame of pinned memory, which stays mapped for the rest of the run.
    fn pinned_frame(&self) -> Result<&'static mut [i32]>;
    fn wait(event: Self::Event) -> Result<()>;

    /// Starts a frame's upload, kernel and download.
    ///
    /// # Safety
    /// `source` and `target` must be left alone until the event has been waited for.
    unsafe fn start_frame(
        &self,
        buffer: &mut Self::Buffer,
        source: &[i32],
        target: &mut [i32],
        amount: i32,
    ) -> Result<Self::Event>;
}

pub fn launch(peer: &impl Peer, count: usize) -> Side<'_> {
    Box::new(move |round| {
        let mut data = [round; crate::work::WARP];
        let buffer = peer.buffer(&data)?;
        peer.add_in_turn(&buffer, 1)?;
        let time = timed(|| peer.add_in_turn(&buffer, count))?;
        peer.read(&buffer, &mut data)?;
        ensure_all(&data, round + sum_for_first(1, count)).map(|()| time)
    })
}

pub fn frames<P: Peer>(peer: &P, count: usize, pinned: bool) -> Result<Side<'_>> {
    let host_frame = || if pinned { peer.pinned_frame() } else { Ok(vec![0; FRAME].leak()) };
    let mut slots = Vec::new();
    for _ in 0..DEPTH {
        let source = host_frame()?;
        source.iter_mut().enumerate().for_each(|(index, element)| *element = frame_element(index));
        slots.push((peer.buffer(&new_frame())?, source, host_frame()?));
    }
    Ok(Box::new(move |round| {
        let time = timed(|| {
            let mut flying = VecDeque::new();
            for step in 0..count {
                flying.drain(..usize::from(step >= DEPTH)).try_for_each(P::wait)?;
                let (buffer, source, target) = &mut slots[step % DEPTH];
                // SAFETY: the frames are never freed, and a slot's event is waited for before its next use.
                flying.push_back(unsafe { peer.start_frame(buffer, source, target, round) }?);
            }
            flying.into_iter().try_for_each(P::wait)
        })?;
        slots.iter().try_for_each(|(_, _, target)| ensure_frame(target, round)).map(|()| time)
    }))
}
