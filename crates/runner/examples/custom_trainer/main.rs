//! A trainer of your own in an experiment, beside the paper's. The program is `pyranet` with one more `optimizer`:
//!
//! `cargo run --release --example custom_trainer -- experiment crates/runner/examples/custom_trainer/plan.toml`

use std::process::ExitCode;

use pyranet_train::{
    Error, Trainer,
    trainers::{FullBatchProblem, FullBatchTrainer, Progress},
};
use serde::{Deserialize, Serialize};

/// Below this rate, no step changes an `f32` weight.
const MIN_RATE: f32 = 1e-9;

/// Gradient descent whose rate is the inverse of the curvature along the last step (Barzilai and Borwein, 1988).
/// A step that raises the loss is discarded, and halves the rate.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct BarzilaiBorwein {
    rate: f32,
}

impl FullBatchTrainer for BarzilaiBorwein {
    fn step(&mut self, problem: &mut FullBatchProblem<'_>) -> Result<Progress, Error> {
        let step: Vec<f32> = problem.get_gradient().iter().map(|gradient| -self.rate * gradient).collect();
        let position = problem.get_position().iter().zip(&step).map(|(value, step)| value + step).collect();
        let trial = problem.evaluate(position)?;
        if trial.get_loss() < problem.get_loss() {
            let curvature = compute_dot(&step, trial.get_gradient()) - compute_dot(&step, problem.get_gradient());
            self.rate = if curvature > 0.0 { compute_dot(&step, &step) / curvature } else { 2.0 * self.rate };
            problem.accept(trial);
        } else {
            self.rate /= 2.0;
        }
        Ok(if self.rate < MIN_RATE { Progress::Converged } else { Progress::Continue })
    }

    fn rate_mut(&mut self) -> Option<&mut f32> {
        Some(&mut self.rate)
    }
}

fn compute_dot(first: &[f32], second: &[f32]) -> f32 {
    first.iter().zip(second).map(|(first, second)| first * second).sum()
}

fn main() -> ExitCode {
    pyranet::run_command_line(&[Trainer::custom("barzilai-borwein", BarzilaiBorwein { rate: 0.1 })])
}
