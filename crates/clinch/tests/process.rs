//! The process exits or forks while the library is at work. Each case runs in a child process of its own.
//!
//! This has its own `main`, because the cases need the main thread, and a process in which nothing else runs.

use clinch::{Context, Error, InOut, Kernel, Result};
use std::{
    env,
    process::{self, Command, ExitCode},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

/// No crash gives this status.
const INTENDED: u8 = 42;
const PATIENCE: Duration = Duration::from_secs(60);
const LEN: usize = 1 << 20;

type Case = fn() -> Result<()>;

/// Each with how often it runs: a race at exit shows only in some runs.
const CASES: &[(&str, Case, usize)] = &[
    ("returning after a close that is not awaited", return_after_close, 4),
    ("exiting with work in flight", exit_with_work_in_flight, 4),
    ("exiting while another thread submits", exit_beside_a_busy_thread, 3),
    ("exiting from a host step", exit_from_a_step, 6),
    ("exiting while large transfers are staged", exit_while_staging, 4),
    #[cfg(unix)]
    ("using the library in an exit handler", use_in_an_exit_handler, 1),
    #[cfg(unix)]
    ("dropping a context in an exit handler, while its program is stored", drop_at_exit_while_storing, 2),
    #[cfg(unix)]
    ("forking", fork, 1),
];

fn add_kernel(gpu: &Context) -> Result<Kernel<(InOut<u32>,)>> {
    // SAFETY: a work item changes its own element.
    unsafe { gpu.build("kernel void add(global uint *x) { x[get_global_id(0)] += 1; }")?.kernel("add") }
}

/// Leaves staged transfers and launches in flight.
fn start_work(gpu: &Context) -> Result<()> {
    let add = add_kernel(gpu)?;
    for _ in 0..4 {
        let mut buffer = gpu.upload(vec![0; LEN])?;
        (0..4).try_for_each(|_| add.launch(LEN, (&mut buffer,)).map(drop))?;
        buffer.download()?;
    }
    Ok(())
}

fn open() -> Result<Context> {
    Context::builder().share_host_memory(process::id().is_multiple_of(2)).open()
}

fn return_after_close() -> Result<()> {
    let gpu = open()?;
    start_work(&gpu)?;
    gpu.close();
    Ok(())
}

fn exit_with_work_in_flight() -> Result<()> {
    let gpu = open()?;
    start_work(&gpu)?;
    process::exit(INTENDED.into())
}

fn exit_beside_a_busy_thread() -> Result<()> {
    let gpu = open()?;
    start_work(&gpu)?;
    thread::spawn(move || {
        loop {
            start_work(&gpu).unwrap();
        }
    });
    thread::sleep(Duration::from_millis(20));
    Ok(())
}

fn exit_from_a_step() -> Result<()> {
    let gpu = open()?;
    start_work(&gpu)?;
    gpu.host_step(|| process::exit(INTENDED.into())).wait()
}

/// The library's threads are then nearly sure to be copying into pinned memory, which a driver may free at exit.
fn exit_while_staging() -> Result<()> {
    let gpu = Context::builder().share_host_memory(false).open()?;
    let data: Arc<[u32]> = vec![1; 16 * LEN].into();
    let first = gpu.upload_returning(data.clone())?.1;
    (0..3).try_for_each(|_| gpu.upload(data.clone()).map(drop))?;
    first.wait()?;
    process::exit(INTENDED.into())
}

#[cfg(unix)]
fn use_in_an_exit_handler() -> Result<()> {
    static GPU: std::sync::OnceLock<Context> = std::sync::OnceLock::new();
    extern "C" fn handler() {
        let round_trip = GPU.get().map(|gpu| gpu.upload(vec![7_u32; LEN])?.to_vec());
        let is_right = matches!(round_trip, Some(Ok(values)) if values == vec![7; LEN]);
        // SAFETY: this ends the process at once, so no later handler of the driver's meets our threads.
        unsafe { libc::_exit(if is_right { INTENDED.into() } else { 1 }) };
    }
    let gpu = Context::builder().share_host_memory(false).open()?;
    GPU.get_or_init(|| gpu).upload(vec![0_u32; LEN])?.to_vec()?;
    // SAFETY: the handler takes no argument, and does not unwind.
    unsafe { libc::atexit(handler) };
    process::exit(2)
}

/// This is what a static context of C++ does. Its destructor runs after those of the driver's compiler.
#[cfg(unix)]
fn drop_at_exit_while_storing() -> Result<()> {
    use std::cell::Cell;
    thread_local!(static KEPT: Cell<Option<&'static mut dyn FnMut()>> = const { Cell::new(None) });
    extern "C" fn handler() {
        KEPT.take().into_iter().for_each(|drop_all| drop_all());
    }
    let folder = tempfile::tempdir().unwrap();
    let gpu = Context::builder().cache_dir(folder.path()).open()?;
    // SAFETY: the handler takes no argument, and does not unwind.
    unsafe { libc::atexit(handler) };
    // No cache of the driver's has this source.
    gpu.build(&format!("kernel void k(global float *x) {{ *x = sin(*x) + {}; }}", process::id()))?;
    let mut kept = Some((gpu, folder));
    KEPT.set(Some(Box::leak(Box::new(move || drop(kept.take())))));
    Ok(())
}

#[cfg(unix)]
fn fork() -> Result<()> {
    let gpu = open()?;
    let (add, (gate, opened)) = (add_kernel(&gpu)?, gpu.gate());
    let (mut buffer, mirror) = (gpu.upload(vec![0; LEN])?, gpu.mirror(vec![0_u32; LEN])?);
    buffer.hold_until(&opened)?;
    let (awaited, waited) = (add.launch(LEN, (&mut buffer,))?, buffer.download()?);
    start_work(&gpu)?;

    // SAFETY: the child only allocates, which the C library allows, and calls clinch, which is what is tested.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let results = [
            pollster::block_on(awaited),
            waited.wait().map(drop),
            add.launch(LEN, (&mut buffer,)).map(drop),
            buffer.to_vec().map(drop),
            buffer.map().map(drop),
            mirror.to_vec().map(drop),
            gpu.buffer::<u8>(1).map(drop),
            gpu.pinned::<u8>(1).map(drop),
            gpu.build("kernel void k() {}").map(drop),
            gpu.host_step(|| ()).wait(),
            gpu.finish(),
            gpu.finish_async().wait(),
            gpu.clone().close().wait(),
            Context::new().map(drop),
        ];
        drop((add, gate, buffer, mirror, gpu));
        let wrong = results.iter().position(|result| !matches!(result, Err(Error::Forked)));
        // SAFETY: this ends the child without running the driver's destructors.
        unsafe { libc::_exit(wrong.map_or(0, |position| position as i32 + 1)) };
    }
    let mut status = -1;
    // SAFETY: the place for the status is writable.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 0, "call {} in the child did not give `Forked`", libc::WEXITSTATUS(status));
    gate.open();
    waited.wait().map(|sums| assert!(sums == vec![1; LEN]))
}

fn run_in_child(name: &str) -> Result<(), String> {
    let mut child = Command::new(env::current_exe().unwrap()).env("CLINCH_TEST_CASE", name).spawn().unwrap();
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        match child.try_wait().unwrap() {
            Some(status) if status.code() == Some(INTENDED.into()) => return Ok(()),
            Some(status) => return Err(status.to_string()),
            None => thread::sleep(Duration::from_millis(5)),
        }
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    Err("it hangs".into())
}

fn main() -> Result<ExitCode> {
    if let Ok(wanted) = env::var("CLINCH_TEST_CASE") {
        let (_, case, _) = CASES.iter().find(|(name, ..)| *name == wanted).expect("there is such a case");
        return case().map(|()| INTENDED.into());
    }
    let mut status = ExitCode::SUCCESS;
    for (name, _, runs) in CASES {
        let failures: Vec<_> = (0..*runs).filter_map(|_| run_in_child(name).err()).collect();
        println!("{name}: {} of {runs} runs passed {failures:?}", runs - failures.len());
        if !failures.is_empty() {
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}
