//! Random programs over the whole safe API, each compared with running it one step at a time on the host.
//!
//! `CLINCH_PROGRAMS` sets how many run, and `CLINCH_SEED` the first seed.

#![allow(clippy::disallowed_types, reason = "only the library takes its locks from one module")]

mod program;

use clinch::Device;
use program::{Forgetting, Log, Rig, SEEDS_PER_RIG, seeds};
use std::{
    env,
    ops::Range,
    process::{Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

/// Long enough for a driver to compile every kernel on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(120);

fn run_all(seeds: Range<u64>, forgetting: Forgetting, log: Log) {
    let device = Device::best().unwrap();
    let (started, progress) = mpsc::channel();
    let runner = thread::spawn({
        let (device, log, seeds) = (device.clone(), log.clone(), seeds.clone());
        move || {
            let mut rig = None;
            for seed in seeds {
                let _ = started.send(seed);
                if seed % SEEDS_PER_RIG == 0 {
                    rig = None;
                }
                let rig = match &mut rig {
                    Some(rig) => rig,
                    none => none.insert(Rig::open(&device, seed)?),
                };
                program::run(rig, seed, forgetting, &log)?;
            }
            Ok::<(), program::Failure>(())
        }
    });

    let mut seed = seeds.start;
    let failure = loop {
        match progress.recv_timeout(PATIENCE) {
            Ok(next) => {
                seed = next;
                if seed > seeds.start && (seed - seeds.start).is_multiple_of(1000) {
                    println!("{} programs have passed", seed - seeds.start);
                }
            }
            Err(RecvTimeoutError::Timeout) => break "it hangs".to_owned(),
            Err(RecvTimeoutError::Disconnected) => match runner.join() {
                Ok(Ok(())) => return println!("seeds {seeds:?} gave no mismatch on {device}"),
                Ok(Err(failure)) => break failure.to_string(),
                Err(_) => break "it panicked".to_owned(),
            },
        }
    };
    panic!(
        "{log}\nThe program of seed {seed} failed on {device}: {failure}\n\
         Run it alone with CLINCH_SEED={seed} CLINCH_PROGRAMS=1"
    );
}

#[test]
fn programs_give_the_results_of_running_in_order() {
    run_all(seeds(1), Forgetting::Never, Log::default());
}

/// These leak on purpose.
#[test]
fn so_do_programs_with_forgotten_futures_and_guards() {
    run_all(seeds(8), Forgetting::Sometimes, Log::default());
}

/// Each runs in a child process, which exits at a random line, on whichever thread gets there. It leaks all it has.
#[test]
fn a_program_can_exit_at_any_line_with_its_work_forgotten() {
    const INTENDED: i32 = 42;
    if let Ok(seed) = env::var("CLINCH_EXITING_SEED") {
        let seed = seed.parse().unwrap();
        let line = fastrand::Rng::with_seed(seed).usize(4..50);
        // If the first program has fewer lines, a later one has enough.
        return run_all(seed..seed + 100, Forgetting::Never, Log::exiting_at(line, INTENDED));
    }
    let (name, all) = ("a_program_can_exit_at_any_line_with_its_work_forgotten", seeds(1));
    for seed in all.clone().step_by(2 * SEEDS_PER_RIG as usize - 1) {
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", name]).env("CLINCH_EXITING_SEED", seed.to_string()).stdout(Stdio::null());
        let (mut child, start) = (child.spawn().unwrap(), Instant::now());
        while child.try_wait().unwrap().is_none() && start.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(5));
        }
        child.kill().unwrap();
        let status = child.wait().unwrap();
        assert_eq!(status.code(), Some(INTENDED), "with CLINCH_EXITING_SEED={seed}, it ended with {status}");
    }
    println!("{} programs exited early", all.step_by(2 * SEEDS_PER_RIG as usize - 1).count());
}
