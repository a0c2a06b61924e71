//! Random programs over the whole safe API, each compared with running it one step at a time on the host.
//!
//! `CLINCH_PROGRAMS` sets how many run, and `CLINCH_SEED` the first seed.

mod program;

use clinch::Device;
use program::{Forgetting, Log, Rig, SEEDS_PER_RIG, seeds};
use std::{
    ops::Range,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

/// Long enough for a driver to compile every kernel on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(120);

fn run_all(seeds: Range<u64>, forgetting: Forgetting) {
    let (device, log) = (Device::best().unwrap(), Log::default());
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
    run_all(seeds(1), Forgetting::Never);
}

/// These leak on purpose.
#[test]
fn so_do_programs_with_forgotten_futures_and_guards() {
    run_all(seeds(8), Forgetting::Sometimes);
}
