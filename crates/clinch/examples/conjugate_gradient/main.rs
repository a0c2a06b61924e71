//! A conjugate-gradient solver that mixes its own kernels with CLBlast's.
//!
//! It smooths noisy samples of a curve by Gaussian-process regression, which means solving a dense, positive
//! definite system. CLBlast computes the matrix and dot products on memory that `Context::lend` lends it, and our
//! kernels do the rest. The host waits only to see whether the method has converged, and at the end checks the
//! solution in double precision.
//!
//! ```text
//! apt install libclblast-dev
//! cargo run --release --example conjugate_gradient
//! ```

mod clblast;

use clblast::ClBlast;
use clinch::{Buffer, Context, In, InOut, Out, Program};
use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const POINTS: usize = 1024;
/// How far apart two points can be and still have similar values.
const REACH: f32 = 0.05;
/// The variance of the noise, relative to that of the curve.
const NOISE: f32 = 0.1;
/// The residual to reach, relative to the right-hand side.
const TOLERANCE: f32 = 1e-4;
const ITERATIONS_BETWEEN_LOOKS: usize = 10;

fn curve(point: f32) -> f32 {
    (12.0 * point).sin() + 0.5 * (31.0 * point).cos()
}

/// As in solver.cl, without the noise.
fn covariance(a: f32, b: f32) -> f64 {
    (-0.5 * f64::from((a - b) / REACH).powi(2)).exp()
}

fn covariance_matrix(program: &Program, points: &Buffer<f32>) -> Result<Buffer<f32>> {
    // SAFETY: a work item reads the points of its row and column, and writes its entry.
    let covariances = unsafe {
        let kernel = program.kernel::<(In<f32>, Out<f32>, f32, f32)>("covariances")?;
        kernel.dimensions(2).extent(0, |grid, _| grid.global().into_iter().max())?
    };
    let mut matrix = program.context().buffer(points.len().pow(2))?;
    covariances.launch([points.len(); 2], (points, &mut matrix, REACH, NOISE))?;
    Ok(matrix)
}

/// The solution of `matrix * solution = target`, and the number of iterations that it took.
fn solve(
    program: &Program,
    blas: &ClBlast,
    matrix: &Buffer<f32>,
    target: Vec<f32>,
) -> Result<(Vec<f32>, usize)> {
    // SAFETY: a work item uses its own element of each vector, and reads the one element of each scalar.
    let descend = unsafe {
        let kernel =
            program.kernel::<(InOut<f32>, InOut<f32>, In<f32>, In<f32>, In<f32>, In<f32>)>("descend")?;
        kernel.dimensions(1).extent(4, |_, _| 1)?.extent(5, |_, _| 1)?
    };
    // SAFETY: likewise.
    let turn = unsafe {
        let kernel = program.kernel::<(InOut<f32>, In<f32>, In<f32>, In<f32>)>("turn")?;
        kernel.dimensions(1).extent(2, |_, _| 1)?.extent(3, |_, _| 1)?
    };

    let (gpu, n) = (program.context(), target.len());
    let enough = TOLERANCE.powi(2) * target.iter().map(|value| value * value).sum::<f32>();
    let (mut residual, mut direction) = (gpu.upload(target.clone())?, gpu.upload(target)?);
    let (mut solution, mut error) = (gpu.buffer(n)?, blas.dot(&residual, &residual)?);
    for iteration in 1..=n {
        let image = blas.multiply(matrix, &direction)?;
        let curvature = blas.dot(&direction, &image)?;
        descend.launch(n, (&mut solution, &mut residual, &direction, &image, &error, &curvature))?;
        let earlier_error = std::mem::replace(&mut error, blas.dot(&residual, &residual)?);
        turn.launch(n, (&mut direction, &residual, &error, &earlier_error))?;

        if iteration % ITERATIONS_BETWEEN_LOOKS == 0 && error.to_vec()?[0] <= enough {
            return Ok((solution.to_vec()?, iteration));
        }
    }
    Err(format!("the method did not converge in {n} iterations").into())
}

fn root_mean_square(values: impl Iterator<Item = f64>) -> f64 {
    (values.map(|value| value * value).sum::<f64>() / POINTS as f64).sqrt()
}

fn run() -> Result<()> {
    let gpu = Context::new()?;
    println!("Device: {}", gpu.device());
    let blas = ClBlast::load(&gpu)?;
    let program = gpu.build(include_str!("solver.cl"))?;

    let mut random = fastrand::Rng::with_seed(1);
    let points: Vec<_> = (0..POINTS).map(|_| random.f32()).collect();
    let samples: Vec<_> = points.iter().map(|point| curve(*point) + random.f32() - 0.5).collect();
    let matrix = covariance_matrix(&program, &gpu.upload(points.clone())?)?;
    let (weights, iterations) = solve(&program, &blas, &matrix, samples.clone())?;

    let weighted = |at| {
        points.iter().zip(&weights).map(|(point, weight)| covariance(at, *point) * f64::from(*weight)).sum()
    };
    let smoothed: Vec<f64> = points.iter().copied().map(weighted).collect();
    let misses = (0..POINTS).map(|i| smoothed[i] + f64::from(NOISE * weights[i] - samples[i]));
    let residual =
        root_mean_square(misses) / root_mean_square(samples.iter().map(|sample| f64::from(*sample)));
    println!(
        "{POINTS} unknowns in {iterations} iterations; the host finds a relative residual of {residual:.1e}"
    );
    // Rounding lets the residual that the method tracks drift from the true one.
    if residual.is_nan() || residual > 10.0 * f64::from(TOLERANCE) {
        return Err("the solution is wrong".into());
    }

    let before = root_mean_square((0..POINTS).map(|i| f64::from(samples[i] - curve(points[i]))));
    let after = root_mean_square((0..POINTS).map(|i| smoothed[i] - f64::from(curve(points[i]))));
    println!("Smoothing took the samples' error from {before:.3} to {after:.3}");
    Ok(())
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
