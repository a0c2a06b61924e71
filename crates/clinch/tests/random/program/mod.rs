//! A random program. Each step is chosen, logged, submitted, and then done at once to a model in plain vectors.

mod actor;
mod forms;
mod host_work;
mod interop;
mod launches;
mod mirrors;
mod rig;
mod shapes;
mod steps;
mod transfers;

pub use rig::{Rig, SEEDS_PER_RIG};

use actor::{Actor, Shared, Source, Target, note};
use clinch::{Buffer, Error};
use fastrand::Rng;
use std::{
    env, fmt, mem,
    ops::Range,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    thread,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Forgetting {
    Never,
    /// Futures, guards and parts are passed to `mem::forget`.
    Sometimes,
}

#[derive(Debug)]
pub enum Failure {
    Error(Error),
    Mismatch(String),
}

type Outcome = Result<(), Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error(error) => error.fmt(f),
            Self::Mismatch(mismatch) => mismatch.fmt(f),
        }
    }
}

/// The text of the program that is running, as far as it has got.
#[derive(Clone, Default)]
pub struct Log {
    lines: Arc<Mutex<Vec<String>>>,
    /// The number of the line at which the process exits, with its status.
    exit: Option<(usize, i32)>,
}

impl Log {
    pub fn exiting_at(line: usize, status: i32) -> Self {
        Self { exit: Some((line, status)), ..Self::default() }
    }

    /// Gives the line's number.
    fn add(&self, line: String) -> usize {
        let mut lines = self.lines.lock().unwrap();
        lines.push(line);
        let number = lines.len();
        drop(lines);
        match self.exit {
            Some((line, status)) if line == number => std::process::exit(status),
            _ => number,
        }
    }
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (1..)
            .zip(&*self.lines.lock().unwrap())
            .try_for_each(|(number, line)| writeln!(f, "{number:4}  {line}"))
    }
}

struct Variable {
    name: String,
    buffer: Buffer<u32>,
    model: Vec<u32>,
    /// It has met a command that may be behind a gate which is still closed.
    gated: bool,
}

impl Variable {
    fn source(&self) -> Source<'_> {
        Source { name: &self.name, device: &self.buffer, model: &self.model }
    }

    fn target(&mut self) -> Target<'_> {
        Target { name: &self.name, device: &mut self.buffer, model: &mut self.model }
    }
}

struct Program<'a> {
    actor: Actor<'a>,
    variables: Vec<Variable>,
    declared: usize,
}

/// One in `share` of the programs that `CLINCH_PROGRAMS` asks for, from `CLINCH_SEED` on.
pub fn seeds(share: u64) -> Range<u64> {
    let setting = |name: &str, default: u64| {
        env::var(name).map_or(default, |text| {
            text.trim().parse().unwrap_or_else(|_| panic!("{name} is {text:?}; set it to a whole number"))
        })
    };
    let first = setting("CLINCH_SEED", 0);
    first..first + setting("CLINCH_PROGRAMS", 800).div_ceil(share)
}

/// Runs the program of this seed. It stops at the first error, with its gates opened.
pub fn run(rig: &Rig, seed: u64, forgetting: Forgetting, log: &Log) -> Result<(), Failure> {
    log.lines.lock().unwrap().clear();
    for (index, station) in rig.stations.iter().enumerate() {
        log.add(format!("context {index}: {:?}", station.settings));
    }
    let shared = Shared { rig, log, forgetting, gates: Mutex::default(), kept: Mutex::default() };
    let mut seeds = Rng::with_seed(seed);
    let actor = Actor { rng: seeds.fork(), shared: &shared, gated: false, thread: None, line: 0 };
    let mut program = Program { actor, variables: Vec::new(), declared: 0 };

    let steps = (0..seeds.usize(4..48)).try_for_each(|_| {
        // What a step draws can depend on timing, which must not change the steps after it.
        program.actor.rng = seeds.fork();
        program.step()
    });
    if seeds.u8(..4) == 0 {
        log.add("drop all buffers".into());
        program.variables.clear();
    }
    steps.and(shared.open_gates())?;
    program.end()
}

impl Program<'_> {
    fn step(&mut self) -> Outcome {
        let Self { actor, variables, .. } = self;
        if !actor.shared.has_closed_gates() {
            variables.iter_mut().for_each(|variable| variable.gated = false);
        }
        actor.rng.shuffle(variables);
        let choice = actor.rng.u8(..42);
        let involved = match choice {
            _ if variables.len() < 2 => 0,
            0..20 => 2,
            20..28 => 1,
            28 | 40 => variables.len(),
            41 => 1,
            _ => 0,
        };
        actor.gated = variables[..involved].iter().any(|variable| variable.gated);
        match (choice, &mut variables[..involved]) {
            (0..20, [target, source]) => actor.write(&mut target.target(), source.source())?,
            (20..28, [source]) => actor.read(source.source())?,
            (28, [source, targets @ ..]) => on_threads(actor, targets, source.source())?,
            (40, [source, target, others @ ..]) => {
                let behind = others.first_mut().map(Variable::target);
                actor.inside_a_step(&mut target.target(), source.source(), behind)?
            }
            (41, [source]) => actor.close_a_context(source.source())?,
            _ => return self.manage(),
        }
        variables[..involved].iter_mut().for_each(|variable| variable.gated = actor.gated);
        Ok(())
    }

    /// A step that makes or drops a buffer, or concerns a whole context.
    fn manage(&mut self) -> Outcome {
        let Self { actor, variables, .. } = self;
        let (index, len, stations) =
            (usize::from(actor.one_in(6)), actor.length(), &actor.shared.rig.stations);
        let gpu = &stations[index].gpu;
        match actor.rng.u8(..24) {
            _ if variables.len() < 2 => self.declare(index, len),
            0 => {
                actor.shared.open_gates()?;
                note!(actor, "context {index}: finish");
                Ok(if actor.rng.bool() { gpu.finish() } else { pollster::block_on(gpu.finish_async()) }?)
            }
            1 => {
                note!(actor, "context {index}: trim");
                gpu.trim();
                Ok(())
            }
            2 => {
                note!(actor, "context {index}: ready");
                let ready = pollster::block_on(gpu.ready()).map_err(Failure::from);
                actor.get_past_gates(ready)
            }
            3 => actor.shared.open_gates(),
            4 | 5 => {
                let Variable { name, buffer, mut model, gated } = variables.swap_remove(0);
                let buffer = actor.fill_as_other_type(&name, buffer, &mut model)?;
                variables.push(Variable { name, buffer, model, gated });
                Ok(())
            }
            6 if actor.forgets() => {
                let variable = variables.swap_remove(0);
                actor.gated = variable.gated;
                actor.forget_guard(&variable.name, variable.buffer)
            }
            choice if choice < 18 || variables.len() > 5 => {
                let old = variables.swap_remove(0);
                note!(actor, "drop {}", old.name);
                // The same size in the same context asks the pool for the very block that may still be busy.
                let same = (usize::from(old.buffer.context() != &stations[0].gpu), old.model.len());
                drop(old);
                if choice < 13 { self.declare(same.0, same.1) } else { self.declare(index, len) }
            }
            _ => self.declare(index, len),
        }
    }

    fn declare(&mut self, index: usize, len: usize) -> Outcome {
        self.declared += 1;
        let (actor, name) = (&mut self.actor, format!("b{}", self.declared));
        let gpu = &actor.shared.rig.stations[index].gpu;
        let mut model = actor.data(len);
        let made = match actor.rng.u8(..8) {
            0..4 => {
                note!(actor, "{name} = context {index}: buffer({len})");
                model.fill(0);
                gpu.buffer(len)
            }
            4 if len > 0 => {
                note!(actor, "{name} = context {index}: adopt_buffer({len})");
                interop::adopt_buffer(gpu, &model)
            }
            _ => {
                note!(actor, "{name} = context {index}: upload({len})");
                match actor.one_in(5) {
                    true => pollster::block_on(gpu.upload_when_ready(model.clone())),
                    false => gpu.upload(model.clone()),
                }
            }
        };
        let made = made.map(|buffer| self.variables.push(Variable { name, buffer, model, gated: false }));
        actor.get_past_gates(made.map_err(Failure::from))
    }

    fn end(&mut self) -> Outcome {
        let actor = &mut self.actor;
        for variable in self.variables.drain(..) {
            note!(actor, "{}.to_vec", variable.name);
            actor.expect(&variable.buffer.to_vec()?, &variable.model)?;
        }
        note!(actor, "wait for the futures that were kept, and finish");
        let kept = mem::take(&mut *actor.shared.kept.lock().unwrap());
        kept.into_iter().rev().try_for_each(|check| check())?;
        for station in &actor.shared.rig.stations {
            station.gpu.finish()?;
            let (counters, launched) = (station.gpu.counters(), station.counts_launched.swap(0, Relaxed));
            let timed = station.gpu.take_timings().iter().filter(|timing| timing.name == "count").count();
            if (counters.commands_in_flight, counters.bytes_in_flight) != (0, 0) {
                return Err(Failure::Mismatch(format!("work is in flight after `finish`: {counters:?}")));
            }
            if timed != if station.settings.profiling { launched } else { 0 } {
                return Err(Failure::Mismatch(format!("{timed} of {launched} launches were timed")));
            }
        }
        Ok(())
    }
}

/// Each thread writes a buffer of its own, and all read one.
fn on_threads(actor: &mut Actor<'_>, targets: &mut [Variable], source: Source<'_>) -> Outcome {
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for (index, variable) in targets.iter_mut().take(3).enumerate() {
            let mut actor = Actor { rng: actor.rng.fork(), thread: Some(index), ..*actor };
            threads.push(scope.spawn(move || {
                (0..3).try_for_each(|_| match actor.one_in(3) {
                    true => actor.read(source),
                    false => actor.write(&mut variable.target(), source),
                })
            }));
        }
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })
}
