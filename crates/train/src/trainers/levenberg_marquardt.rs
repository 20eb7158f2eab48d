use serde::{Deserialize, Serialize};

use crate::{
    Error,
    problem::{Point, Problem, Progress},
    vector::Vector,
};

/// Levenberg-Marquardt (LM): solves (H + μ·I)·Δw = −∇E, where H is the Gauss-Newton matrix of the
/// mean loss.
///
/// μ falls tenfold after a step that lowers the loss. Until one does, or while the matrix cannot be
/// factorised, it rises tenfold.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LevenbergMarquardt {
    /// μ now; 0.1 at first by default.
    pub damping: f64,
}

impl Default for LevenbergMarquardt {
    fn default() -> Self {
        Self { damping: 0.1 }
    }
}

impl LevenbergMarquardt {
    /// The maximum number P of trainable parameters. The matrices then take about 0.6 GB.
    pub const MAX_PARAMETER_COUNT: usize = 5000;
    /// The maximum number of multiplications for JᵀJ in one epoch: images × outputs × P² / 2.
    pub const MAX_MULTIPLICATION_COUNT: f64 = 1e12;
    const DAMPING_RANGE: (f64, f64) = (1e-12, 1e10);

    /// Rejects a job that would take too much memory or time.
    pub fn check_size(parameter_count: usize, image_count: usize, output_count: usize) -> Result<(), Error> {
        let square = (parameter_count as f64).powi(2);
        let multiplication_count = (image_count * output_count) as f64 * square / 2.0;
        let reason = if parameter_count > Self::MAX_PARAMETER_COUNT {
            format!(
                "too large for Levenberg-Marquardt: {parameter_count} free parameters need about {:.1} GB, and the limit is {}",
                24.0 * square / 1e9,
                Self::MAX_PARAMETER_COUNT
            )
        } else if multiplication_count > Self::MAX_MULTIPLICATION_COUNT {
            format!(
                "too slow for Levenberg-Marquardt: {parameter_count} free parameters, {image_count} images and {output_count} outputs need {multiplication_count:.1e} multiplications an epoch, and the limit is {:.0e}",
                Self::MAX_MULTIPLICATION_COUNT
            )
        } else {
            return Ok(());
        };
        Err(Error::Unsuitable(format!("the network is {reason}; use adam, rprop or cg, which fit")))
    }

    pub(super) fn step(&mut self, point: &mut Point, problem: &mut Problem<'_>) -> Progress {
        let Some(matrix) = problem.compute_gauss_newton(&point.position) else { return Progress::Converged };
        let negative_gradient: Vec<_> = point.gradient.to_host().iter().map(|&value| -f64::from(value)).collect();
        let (min_damping, max_damping) = Self::DAMPING_RANGE;
        self.damping = self.damping.max(min_damping);
        while self.damping <= max_damping {
            if let Some(change) = matrix.solve(self.damping, &negative_gradient) {
                let mut trial = point.position.clone();
                trial.add_scaled(1.0, &Vector::Host(change.into_iter().map(|change| change as f32).collect()));
                if problem.evaluate_loss(&trial) < point.score.loss {
                    point.position = trial;
                    problem.project_and_evaluate(point);
                    self.damping /= 10.0;
                    return Progress::Continue;
                }
            }
            self.damping *= 10.0;
        }
        Progress::Converged
    }
}
