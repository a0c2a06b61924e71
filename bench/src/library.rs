//! clinch's side of each row: ordinary safe code, with default settings.

use crate::{
    measure::{Side, ensure_all, timed},
    plain_c,
    work::{DEPTH, EDIT, FRAME, LARGE, USED_BUFFERS, WARP, ensure_frame, frame_element, sum_for_first},
};
use anyhow::Result;
use clinch::{Buffer, Context, HostTarget, In, InOut, Kernel, Out};
use std::{collections::VecDeque, ops::DerefMut, thread, time::Instant};

type Add = Kernel<(InOut<i32>, i32)>;

pub struct Library {
    pub gpu: Context,
    add: Add,
    set: Kernel<(Out<i32>, i32)>,
    copy: Kernel<(In<i32>, Out<i32>)>,
}

fn add_in_turn(add: &Add, buffers: &mut [Buffer<i32>], count: usize) -> Result<()> {
    let used = buffers.len();
    for i in 0..count - 1 {
        add.launch(WARP, (&mut buffers[i % used], i as i32))?;
    }
    Ok(add.launch(WARP, (&mut buffers[(count - 1) % used], count as i32 - 1))?.wait()?)
}

impl Library {
    pub fn open(share_host_memory: bool) -> Result<Self> {
        let gpu = Context::builder().share_host_memory(share_host_memory).open()?;
        let program = gpu.build(plain_c::kernels())?;
        // SAFETY: in each kernel, a work item uses its own element of each buffer.
        let (add, set, copy) =
            unsafe { (program.kernel("add")?, program.kernel("set")?, program.kernel("copy")?) };
        Ok(Self { gpu, add, set, copy })
    }

    fn warp(&self, value: i32) -> Result<Buffer<i32>> {
        let mut buffer = self.gpu.buffer(WARP)?;
        self.set.launch(WARP, (&mut buffer, value))?;
        Ok(buffer)
    }

    /// Launches go round the first few of `live` buffers, each of which has been used.
    pub fn launch(&self, live: usize, count: usize) -> Result<Side<'_>> {
        let mut buffers = (0..live).map(|_| self.warp(0)).collect::<Result<Vec<_>>>()?;
        let used = live.min(USED_BUFFERS);
        Ok(Box::new(move |round| {
            self.set.launch(WARP, (&mut buffers[0], round))?.wait()?;
            let time = timed(|| add_in_turn(&self.add, &mut buffers[..used], count))?;
            ensure_all(&buffers[0].to_vec()?, round + sum_for_first(used, count)).map(|()| time)
        }))
    }

    pub fn launch_on_threads(&self, threads: usize, count: usize) -> Result<Side<'_>> {
        let adders = (0..threads).map(|_| self.add.on(&self.gpu.lane()?)).collect::<Result<Vec<_>, _>>()?;
        Ok(Box::new(move |round| {
            let mut buffers = (0..threads).map(|_| self.warp(round)).collect::<Result<Vec<_>>>()?;
            self.gpu.finish()?;
            let time = timed(|| {
                thread::scope(|scope| {
                    let jobs = adders.iter().zip(buffers.chunks_mut(1));
                    let running: Vec<_> = jobs
                        .map(|(add, own)| scope.spawn(move || add_in_turn(add, own, count / threads)))
                        .collect();
                    running.into_iter().try_for_each(|thread| thread.join().expect("a launch does not panic"))
                })
            })?;
            let expected = round + sum_for_first(1, count / threads);
            buffers.iter().try_for_each(|buffer| ensure_all(&buffer.to_vec()?, expected)).map(|()| time)
        }))
    }

    pub fn round_trip(&self, count: usize) -> Side<'_> {
        Box::new(move |round| {
            let mut buffer = self.warp(round)?;
            self.gpu.finish()?;
            let trips = async {
                for _ in 0..count {
                    self.add.launch(WARP, (&mut buffer, 1))?.await?;
                }
                Ok(())
            };
            let time = timed(|| pollster::block_on(trips))?;
            ensure_all(&buffer.to_vec()?, round + count as i32).map(|()| time)
        })
    }

    /// Each trip writes `len` elements of ordinary memory, adds 1 to each, and reads them back.
    pub fn trip(&self, len: usize, count: usize) -> Result<Side<'_>> {
        let (mut buffer, mut data) = (self.gpu.buffer(len)?, vec![0; len]);
        Ok(Box::new(move |round| {
            data.fill(round);
            let time = timed(|| {
                for _ in 0..count {
                    buffer.write_from(&data)?;
                    self.add.launch(len, (&mut buffer, 1))?;
                    buffer.read_into(&mut data)?;
                }
                Ok(())
            })?;
            ensure_all(&data, round + count as i32).map(|()| time)
        }))
    }

    /// Like `trip`, but each one gives its vector away, and gets a new buffer and a new vector.
    pub fn fresh_trip(&self, len: usize, count: usize) -> Side<'_> {
        Box::new(move |round| {
            let mut data = vec![round; len];
            let time = timed(|| {
                for _ in 0..count {
                    let mut buffer = self.gpu.upload(std::mem::take(&mut data))?;
                    self.add.launch(len, (&mut buffer, 1))?;
                    data = buffer.to_vec()?;
                }
                Ok(())
            })?;
            ensure_all(&data, round + count as i32).map(|()| time)
        })
    }

    pub fn temporary(&self, count: usize) -> Side<'_> {
        Box::new(move |round| {
            let mut scratch = None;
            let time = timed(|| {
                for i in 0..count as i32 {
                    drop(scratch.take());
                    self.set.launch(WARP, (scratch.insert(self.gpu.buffer(1 << 20)?), round + i))?;
                }
                Ok(self.gpu.finish()?)
            })?;
            let last = scratch.expect("the row has operations").slice(..WARP)?.to_vec()?;
            ensure_all(&last, round + count as i32 - 1).map(|()| time)
        })
    }

    pub fn upload(&self, count: usize) -> Result<Side<'_>> {
        let (mut buffer, mut data) = (self.gpu.buffer(LARGE)?, vec![0; LARGE]);
        Ok(Box::new(move |round| {
            data.fill(round);
            buffer.fill(-1)?.wait()?;
            let time = timed(|| {
                for _ in 0..count {
                    data = buffer.write(std::mem::take(&mut data))?.wait()?;
                }
                Ok(())
            })?;
            buffer.read_into(&mut data)?;
            ensure_all(&data, round).map(|()| time)
        }))
    }

    pub fn download(&self, count: usize) -> Result<Side<'_>> {
        let (mut buffer, mut data) = (self.gpu.buffer(LARGE)?, vec![0; LARGE]);
        Ok(Box::new(move |round| {
            data.fill(-1);
            buffer.fill(round)?.wait()?;
            let time = timed(|| {
                for _ in 0..count {
                    data = buffer.download_into(std::mem::take(&mut data))?.wait()?;
                }
                Ok(())
            })?;
            ensure_all(&data, round).map(|()| time)
        }))
    }

    /// The share of a large upload for which the call holds its thread, in each of some uploads.
    pub fn upload_shares(&self, count: usize) -> Result<Vec<f64>> {
        let (mut buffer, mut data, mut shares) = (self.gpu.buffer(LARGE)?, vec![1; LARGE], Vec::new());
        for _ in 0..count {
            let start = Instant::now();
            let upload = buffer.write(data)?;
            let held = start.elapsed();
            data = upload.wait()?;
            shares.push(held.div_duration_f64(start.elapsed()));
        }
        Ok(shares)
    }

    /// `new_frame` gives pinned memory or ordinary vectors; the loop is the same.
    pub fn frames<H>(&self, count: usize, new_frame: impl Fn() -> clinch::Result<H>) -> Result<Side<'_>>
    where
        H: HostTarget<Item = i32> + DerefMut<Target = [i32]>,
    {
        let mut spare = Vec::new();
        for _ in 0..DEPTH {
            let mut source = new_frame()?;
            source.iter_mut().enumerate().for_each(|(index, element)| *element = frame_element(index));
            spare.push((source, new_frame()?));
        }
        Ok(Box::new(move |round| {
            let time = timed(|| {
                let mut flying = VecDeque::new();
                for step in 0..count + DEPTH {
                    if step >= DEPTH {
                        let (source, target): (clinch::Pending<H>, clinch::Pending<H>) =
                            flying.pop_front().expect("a frame is in flight");
                        spare.push((source.wait()?, target.wait()?));
                    }
                    if step < count {
                        let (source, target) = spare.pop().expect("a frame has landed");
                        let (mut frame, source) = self.gpu.upload_returning(source)?;
                        self.add.launch(FRAME, (&mut frame, round))?;
                        flying.push_back((source, frame.download_into(target)?));
                    }
                }
                Ok(())
            })?;
            spare.iter().try_for_each(|(_, target)| ensure_frame(target, round)).map(|()| time)
        }))
    }

    pub fn mirror(&self, count: usize) -> Result<Side<'_>> {
        let (mut mirror, mut first) = (self.gpu.mirror(vec![0; LARGE])?, self.gpu.buffer(WARP)?);
        Ok(Box::new(move |round| {
            let time = timed(|| {
                for step in 0..count {
                    mirror.edit(step * EDIT..(step + 1) * EDIT)?.fill(round);
                    self.copy.launch(WARP, (&mirror, &mut first))?.wait()?;
                }
                Ok(())
            })?;
            ensure_all(&first.to_vec()?, round)?;
            ensure_all(&self.gpu.import(&mirror)?.slice(..count * EDIT)?.to_vec()?, round).map(|()| time)
        }))
    }
}
