//! Every call and every command fails in turn.

use crate::{
    program::{self, Failure, Forgetting, Log, Rig},
    scenarios::{self, Awaited, Scenario},
    spy::{Fault, INJECTED, spy},
    trial::{Bench, describe, devices, eventually},
};
use clinch::{Context, ContextBuilder, Error};
use std::sync::Arc;

fn is_injected(error: &Error) -> bool {
    error.first_cause().to_string().contains(&INJECTED.to_string())
}

/// Calls whose failure harms nobody: clinch does without its cache, and can only go on after giving something back.
fn may_go_unreported(call: &str) -> bool {
    let cache = ["clCreateProgramWithBinary", "clBuildProgram", "clGetProgramInfo", crate::spy::STORING];
    call.starts_with("clRelease") || cache.contains(&call)
}

/// Gives the errors that the program was told of.
fn attempt(settings: ContextBuilder, scenario: Scenario) -> Vec<Error> {
    let gpu = match settings.cache_dir(std::env::temp_dir().join("clinch-test-programs")).open() {
        Ok(gpu) => gpu,
        Err(error) => return vec![error],
    };
    let mut awaited = Awaited::default();
    let direct = scenario(&gpu, &mut awaited);
    let results = [direct].into_iter().chain(awaited.results()).chain([gpu.finish()]);
    let mut errors: Vec<_> = results.filter_map(Result::err).collect();
    if errors.is_empty() && spy().struck.is_some_and(|call| !may_go_unreported(call)) {
        // It may have struck a second thread that was asking about a finished command, and has yet to say so.
        eventually(|| gpu.finish().map_err(|error| errors.push(error)).is_err());
        assert!(!errors.is_empty(), "{} loses the error", describe("this"));
    }
    errors
}

/// Moves the fault along each scenario until it no longer strikes.
fn sweep(fault: fn(usize) -> Fault, settings: fn(ContextBuilder) -> ContextBuilder) {
    sweep_over(&scenarios::ALL, fault, settings);
}

fn sweep_over(
    scenarios: &[(&str, Scenario)],
    fault: fn(usize) -> Fault,
    settings: fn(ContextBuilder) -> ContextBuilder,
) {
    let bench = Bench::take();
    for ((name, scenario), shares) in scenarios.iter().copied().flat_map(|each| [(each, false), (each, true)])
    {
        let name = format!("{name} (sharing memory: {shares})");
        for turn in 0.. {
            let errors = bench.run(&name, fault(turn), move |device| {
                attempt(settings(Context::builder().device(device).share_host_memory(shares)), scenario)
            });
            assert!(errors.iter().all(is_injected), "{} gives {errors:?}", describe(&name));
            if spy().struck.is_none() {
                assert!(turn > 0, "nothing failed in {name}");
                break;
            }
        }
    }
}

#[test]
fn a_refused_call_is_reported() {
    sweep(Fault::Call, |settings| settings);
}

#[test]
fn a_terminated_command_is_reported() {
    sweep(Fault::Terminate, |settings| settings.checked(true));
}

#[test]
fn a_failure_that_only_its_own_event_shows_is_reported() {
    sweep(Fault::Lone, |settings| settings.profiling(true));
}

#[test]
fn a_failure_that_only_later_events_show_is_reported() {
    sweep(Fault::Spreading, |settings| settings);
}

#[test]
fn a_chunk_can_fail_while_others_are_copied_and_moved() {
    sweep_over(&[("many chunks", scenarios::many_chunks)], Fault::Lone, |settings| settings);
}

#[test]
fn listing_devices_gives_them_or_the_error() {
    let bench = Bench::take();
    for turn in 0.. {
        match bench.run("listing", Fault::Call(turn), |_| devices().map(|devices| devices.len())) {
            Ok(count) => assert!(count > 0, "{} finds nothing, and does not say why", describe("listing")),
            Err(error) => assert!(is_injected(&error), "{error}"),
        }
        if spy().struck.is_none() {
            break;
        }
    }
}

/// With no answers there is no telling when the driver lets go, so the memory is never freed.
#[test]
fn a_driver_that_stops_answering_keeps_its_host_memory() {
    let data: Arc<[u32]> = vec![1; 1000].into();
    let lent = data.clone();
    let error = Bench::take().run_leaky("an upload", Fault::Mute, move |device| {
        let gpu = Context::on(device).unwrap();
        let mut buffer = gpu.buffer(1000).unwrap();
        let error = buffer.write(lent).and_then(|written| written.wait()).unwrap_err();
        assert!(gpu.finish().is_err() && gpu.buffer::<u8>(1).is_err());
        error
    });
    assert!(is_injected(&error), "{error}");
    assert_eq!(Arc::strong_count(&data), 2);
}

#[test]
fn random_programs_give_right_results_or_the_error() {
    let bench = Bench::take();
    for seed in program::seeds(32) {
        let (mut rng, log) = (fastrand::Rng::with_seed(seed), Log::default());
        let fault = match seed % 4 {
            0 => Fault::Lone(rng.usize(..30)),
            1 => Fault::Spreading(rng.usize(..40)),
            _ => Fault::Call(rng.usize(..200)),
        };
        let name = format!("the program of seed {seed}");
        bench.run(&name.clone(), Fault::None, move |device| {
            let rig = Rig::open(device, seed * program::SEEDS_PER_RIG).unwrap();
            spy().fault = fault;
            match program::run(&rig, seed, Forgetting::Never, &log) {
                Err(Failure::Error(error)) if is_injected(&error) => {}
                Err(failure) => panic!("{log}\n{}: {failure}", describe(&name)),
                Ok(()) => {}
            }
        });
    }
}
