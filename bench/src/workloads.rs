//! What `clinch check --kernels` costs on real programs, beside Oclgrind. `make bench-kernels` installs them.

use crate::measure::Samples;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

/// The most that `--kernels` may cost, in time and in memory, over the plain run.
const TARGET: f64 = 2.0;
/// Oclgrind is stopped when it has taken this many times the plain run.
const PATIENCE: f64 = 20.0;
/// Reading a process's memory map slows that process, so it is done rarely.
const SAMPLE_EVERY: Duration = Duration::from_millis(200);

const TRAIN: &str = "
import lightgbm, numpy
x = numpy.random.default_rng(1).random((200_000, 28), 'f4')
y = x[:, 0] + x[:, 1] * x[:, 2] > 0.7
settings = dict(objective='binary', device='gpu', max_bin=63, verbose=-1)
lightgbm.train(settings, lightgbm.Dataset(x, y), 20)
";

#[rustfmt::skip]
const WORKLOADS: [(&str, &[&str]); 3] = [
    ("ffmpeg-unsharp", &[
        "ffmpeg", "-v", "error", "-init_hw_device", "opencl=cl:0.0", "-filter_hw_device", "cl",
        "-f", "lavfi", "-i", "testsrc2=size=640x360", "-frames:v", "100",
        "-vf", "format=yuv420p,hwupload,unsharp_opencl,hwdownload,format=yuv420p", "-f", "null", "-",
    ]),
    ("clblast-tune-xdot", &["clblast_tuner_xdot"]),
    ("lightgbm-train", &["python3", "-c", TRAIN]),
];

/// The memory of a process and of all below it, in KiB. A page that they share counts once.
fn memory(process: &str) -> u64 {
    let read = |path: String| fs::read_to_string(path).unwrap_or_default();
    let own = read(format!("/proc/{process}/smaps_rollup"));
    let own = own.lines().find_map(|line| line.strip_prefix("Pss:")?.split_whitespace().next()?.parse().ok());
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.map(|thread| read(format!("{}/children", thread.path().display()))).collect();
    own.unwrap_or(0) + children.split_whitespace().map(memory).sum::<u64>()
}

/// The seconds and the peak MiB of a command, or `None` if it ran past the limit.
fn run(words: &[&str], statuses: &[i32], limit: f64) -> Result<Option<[f64; 2]>> {
    let start = Instant::now();
    let mut child = Command::new(words[0])
        .args(&words[1..])
        // The tuner leaves files where it runs.
        .current_dir(env::current_exe()?.with_file_name(""))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .with_context(|| format!("cannot start {}; `make bench-kernels` installs it", words[0]))?;
    let (mut peak, mut sampled) = (0, start);
    while start.elapsed().as_secs_f64() < limit {
        if let Some(status) = child.try_wait()? {
            ensure!(
                status.code().is_some_and(|code| statuses.contains(&code)),
                "{words:?} ended with {status}"
            );
            return Ok(Some([start.elapsed().as_secs_f64(), peak as f64 / 1024.0]));
        }
        if sampled.elapsed() >= SAMPLE_EVERY {
            (peak, sampled) = (peak.max(memory(&child.id().to_string())), Instant::now());
        }
        thread::sleep(Duration::from_millis(5));
    }
    child.kill()?;
    child.wait()?;
    Ok(None)
}

pub fn measure(rounds: usize) -> Result<Vec<Value>> {
    let clinch = env::current_exe()?.with_file_name("clinch").display().to_string();
    // A program may have findings, which give the status 1.
    let ways: [(&[&str], &[i32]); 3] = [
        (&[], &[0]),
        (&[&clinch, "check", "--"], &[0, 1]),
        (&[&clinch, "check", "--kernels", "--"], &[0, 1]),
    ];
    println!("workload              plain   check  --kernels  its memory  target    Oclgrind");
    let mut rows = Vec::new();
    for (name, program) in WORKLOADS {
        let mut runs = [const { Vec::new() }; 3];
        // The first round fills the driver's cache of kernels.
        for round in 0..=rounds {
            for ((tool, statuses), runs) in ways.iter().zip(&mut runs) {
                runs.extend(run(&[tool, program].concat(), statuses, f64::INFINITY)?.filter(|_| round > 0));
            }
        }
        let [plain, check, kernels] = runs.map(|runs| {
            [0, 1].map(|index| Samples::new(runs.iter().map(|run| run[index]).collect()).median())
        });
        let (time, memory) = (kernels[0] / plain[0], kernels[1] / plain[1]);
        let simulated = run(&[&["oclgrind"], program].concat(), &[0], PATIENCE * plain[0]);
        let oclgrind = match simulated {
            Ok(Some([seconds, _])) => format!("{:.1}x", seconds / plain[0]),
            Ok(None) => format!("over {PATIENCE}x"),
            Err(error) => {
                eprintln!("{error:#}");
                "failed".into()
            }
        };
        let verdict = if time <= TARGET && memory <= TARGET { "met" } else { "MISSED" };
        println!(
            "{name:<18}{:>7.2} s{:>7.2}x{time:>10.2}x{memory:>11.2}x  {TARGET} {verdict:<8}{oclgrind}",
            plain[0],
            check[0] / plain[0]
        );
        let figures = |[seconds, mib]: [f64; 2]| json!({"seconds": seconds, "peak_mib": mib});
        rows.push(json!({
            "name": name, "plain": figures(plain), "check": figures(check), "kernels": figures(kernels),
            "oclgrind": oclgrind, "at_most": TARGET,
        }));
    }
    Ok(rows)
}
