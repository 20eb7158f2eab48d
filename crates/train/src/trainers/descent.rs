use serde::{Deserialize, Serialize};

use crate::{
    problem::{Point, Problem},
    vector::Vector,
};

/// Gradient descent (GD): Δw = −α·∇E.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GradientDescent {
    /// α; 0.2 by default.
    pub rate: f32,
}

impl Default for GradientDescent {
    fn default() -> Self {
        Self { rate: 0.2 }
    }
}

impl GradientDescent {
    pub(super) fn step(&self, point: &mut Point, problem: &mut Problem<'_>) {
        point.position.add_scaled(-self.rate, &point.gradient);
        problem.project_and_evaluate(point);
    }
}

/// Gradient descent with momentum and a variable learning rate (GDMV):
/// Δw(t) = λ·Δw(t − 1) − (1 − λ)·α(t)·∇E.
///
/// α grows by 5% after a step that lowers the loss. A step that raises it by over 4% is undone, the
/// momentum is reset, and α falls by 30%.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Momentum {
    /// α now; 0.1 at first by default.
    pub rate: f32,
    /// α does not grow past this; 2 by default.
    pub max_rate: f32,
    /// λ; 0.9 by default.
    pub momentum: f32,
    change: Vector,
}

impl Default for Momentum {
    fn default() -> Self {
        Self { rate: 0.1, max_rate: 2.0, momentum: 0.9, change: Vector::default() }
    }
}

impl Momentum {
    pub(super) fn step(&mut self, point: &mut Point, problem: &mut Problem<'_>) {
        self.change.prepare_like(&point.position, 0.0);
        self.change.scale(self.momentum);
        self.change.add_scaled(-(1.0 - self.momentum) * self.rate, &point.gradient);
        let mut trial = point.clone();
        trial.position.add_scaled(1.0, &self.change);
        problem.project_and_evaluate(&mut trial);

        if trial.score.loss <= 1.04 * point.score.loss {
            if trial.score.loss < point.score.loss {
                self.rate = (1.05 * self.rate).min(self.max_rate.max(self.rate));
            }
            *point = trial;
        } else {
            self.rate *= 0.7;
            self.change = Vector::default();
        }
    }
}
