//! Short programs that between them make every driver call of the library. Each may fail, but never gives wrong data.

use clinch::{
    Channels, Context, Edge, Error, Filter, Grid, HostSource, In, InOut, Pending, Rect, Result, raw::Loan,
};
use std::{
    pin::pin,
    ptr::null_mut,
    task::{self, Poll, Waker},
    thread::{self, JoinHandle},
};

/// Elements of a transfer that is copied on the spot, and of one that is staged in three chunks.
const SMALL: usize = 16 << 10;
const LARGE: usize = 600 << 10;

pub type Scenario = fn(&Context, &mut Awaited) -> Result<()>;

pub const ALL: [(&str, Scenario); 8] = [
    ("transfers", transfers),
    ("staging", staging),
    ("short uploads", short_uploads),
    ("kernels", kernels),
    ("shapes", shapes),
    ("mirror", mirror),
    ("host work", host_work),
    ("interop", interop),
];

/// Futures that sleep on threads of their own, so that each has to be woken whatever becomes of the scenario.
#[derive(Default)]
pub struct Awaited(Vec<JoinHandle<Result<()>>>);

impl Awaited {
    fn all<H: HostSource<Item = u32>>(&mut self, pending: Pending<H>, value: u32) {
        self.0.push(thread::spawn(move || {
            pollster::block_on(pending).map(|data| expect(data.as_slice(), value))
        }));
    }

    fn done(&mut self, pending: Pending<()>) {
        self.0.push(thread::spawn(move || pollster::block_on(pending)));
    }

    pub fn results(self) -> Vec<Result<()>> {
        self.0.into_iter().map(|thread| thread.join().unwrap()).collect()
    }
}

fn expect(found: &[u32], value: u32) {
    assert!(!found.is_empty() && *found == vec![value; found.len()], "not all of the data is {value}");
}

/// Drops a future after one poll, which gives the error if it could not even start.
fn give_up<T>(future: impl Future<Output = Result<T>>) -> Result<()> {
    match pin!(future).poll(&mut task::Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result.map(drop),
        Poll::Pending => Ok(()),
    }
}

fn transfers(gpu: &Context, awaited: &mut Awaited) -> Result<()> {
    let (mut first, returned) = gpu.upload_returning(vec![1; SMALL])?;
    awaited.all(returned, 1);
    let mut second = gpu.buffer(SMALL)?;
    awaited.all(second.download()?, 0);
    second.copy_from(&first)?;
    awaited.done(first.fill(2)?);
    awaited.all(second.download_into(gpu.pinned(SMALL)?)?, 1);
    drop(first.download()?);
    first.map_mut()?.iter_mut().for_each(|element| *element += 1);
    expect(&first.map()?, 3);
    Ok(())
}

fn staging(gpu: &Context, awaited: &mut Awaited) -> Result<()> {
    let mut buffer = gpu.upload(vec![1; LARGE])?;
    awaited.all(buffer.download()?, 1);
    let (twos, mut found) = (vec![2; LARGE], vec![0; LARGE]);
    gpu.scope(|scope| {
        scope.write(&mut buffer, &twos)?;
        scope.read(&buffer, &mut found)
    })?;
    expect(&found, 2);
    Ok(())
}

/// It has more chunks than there are at a time, so their pinned blocks are used again.
pub fn many_chunks(gpu: &Context, _: &mut Awaited) -> Result<()> {
    expect(&gpu.upload(vec![1; 6 << 20])?.to_vec()?, 1);
    Ok(())
}

/// These are not flushed at once, and the context may be lost before they are.
fn short_uploads(gpu: &Context, _: &mut Awaited) -> Result<()> {
    let (mut short, mut large) = (gpu.buffer(SMALL)?, gpu.buffer(LARGE)?);
    let data = vec![2; LARGE];
    short.write(vec![1; SMALL])?;
    gpu.scope(|scope| scope.write(&mut large, &data))?;
    expect(&short.to_vec()?, 1);
    Ok(())
}

fn kernels(gpu: &Context, awaited: &mut Awaited) -> Result<()> {
    let program = gpu.build(
        "kernel void add(global const uint *from, global uint *to) { to[get_global_id(0)] += from[get_global_id(0)]; }",
    )?;
    // SAFETY: a work item uses its own element of each buffer.
    let add = unsafe { program.kernel::<(In<u32>, InOut<u32>)>("add") }?;
    let (aside, grid) = (add.on(&gpu.lane()?)?, Grid::new(SMALL).with_local([1]));
    let (ones, mut sum) = (gpu.upload(vec![1; SMALL])?, gpu.buffer(SMALL)?);
    add.launch(grid, (&ones, &mut sum))?;
    add.launch(grid, (&ones, &mut sum))?;
    awaited.done(aside.launch(grid, (&ones, &mut sum))?);
    expect(&sum.to_vec()?, 3);
    Ok(())
}

fn shapes(gpu: &Context, awaited: &mut Awaited) -> Result<()> {
    let (whole, corner) = (Rect::whole([128, 128]), Rect::new([128, 128], [1, 1], [8, 8]));
    let (mut first, mut second) = (gpu.buffer(SMALL)?, gpu.buffer(SMALL)?);
    first.write_rect(whole, vec![1; SMALL], whole)?;
    match second.split_at_mut(SMALL / 2) {
        Ok((mut part, _)) => part.copy_rect_from(Rect::new([128, 64], [1, 1], [8, 8]), &first, corner),
        Err(Error::Unsupported { .. }) => second.copy_rect_from(corner, &first, corner),
        Err(error) => Err(error),
    }?;
    awaited.all(second.download_rect(corner)?, 1);

    let mut image = gpu.image([128, 128], Channels::Plain)?;
    let mut copy = gpu.image([128, 128], Channels::Plain)?;
    awaited.all(image.download()?, 0);
    image.write(vec![2; SMALL])?;
    copy.copy_from(&image)?;
    copy.copy_to_buffer(&mut second)?;
    image.copy_from_buffer(&first)?;
    awaited.all(second.download()?, 2);
    gpu.sampler(Filter::Nearest, Edge::Clamp).map(drop)
}

fn mirror(gpu: &Context, awaited: &mut Awaited) -> Result<()> {
    let (mut mirror, mut buffer) = (gpu.mirror(vec![1; SMALL])?, gpu.buffer(2 * SMALL)?);
    buffer.slice_mut(..SMALL)?.copy_from(&mirror)?;
    awaited.all(buffer.slice(..SMALL)?.download()?, 1);
    // A borrower that may write makes the host's copy outdated.
    gpu.lend([Loan::write(&mut mirror)], |_, _| ())?;
    give_up(mirror.read_async(..))?;
    mirror.resize(2 * SMALL, 1)?;
    mirror.edit(..)?.iter_mut().for_each(|element| *element += 1);
    buffer.copy_from(&mirror)?;
    awaited.all(buffer.download()?, 2);
    Ok(())
}

fn host_work(gpu: &Context, awaited: &mut Awaited) -> Result<()> {
    let (gate, opened) = gpu.gate();
    let mut held = || {
        let (mut first, mut second) = (gpu.buffer(SMALL)?, gpu.buffer(SMALL)?);
        first.hold_until(&opened)?;
        first.write(vec![1; SMALL])?;
        second
            .write_when(first.download()?.then(|ones| ones.iter().map(|one| one + 1).collect::<Vec<_>>()))?;
        awaited.done(first.copy_from(&second)?);
        give_up(first.map_mut_async())?;
        awaited.all(first.download()?, 2);
        give_up(second.map_async())?;
        awaited.done(second.fill(3)?);
        awaited.done(gpu.finish_async());
        Ok(())
    };
    let submitted = held();
    gate.open();
    submitted
}

fn interop(gpu: &Context, awaited: &mut Awaited) -> Result<()> {
    let api = clinch_sys::load().expect("there is a device");
    let (ones, context) = (vec![1_u32; SMALL], gpu.lend([], |handles, []| handles.context)?);
    let flags = clinch_sys::CL_MEM_READ_WRITE | clinch_sys::CL_MEM_COPY_HOST_PTR;
    // SAFETY: the driver copies the data at once, only clinch uses the buffer, and each reference is released once.
    let (buffer, event) = unsafe {
        let memory = api.clCreateBuffer.unwrap()(
            context,
            flags,
            4 * SMALL,
            ones.as_ptr().cast_mut().cast(),
            null_mut(),
        );
        let event = api.clCreateUserEvent.unwrap()(context, null_mut());
        let adopted = (gpu.adopt_buffer::<u32>(memory), gpu.adopt_event(event));
        api.clSetUserEventStatus.unwrap()(event, clinch_sys::CL_COMPLETE);
        api.clReleaseEvent.unwrap()(event);
        api.clReleaseMemObject.unwrap()(memory);
        adopted
    };
    let (mut buffer, event) = (buffer?, event?);
    buffer.hold_until(&event)?;
    awaited.all(buffer.download()?, 1);
    Ok(())
}
