use serde::{Deserialize, Serialize};

use crate::{
    problem::{Point, Problem, Progress},
    vector::Vector,
};

/// Resilient backpropagation (Riedmiller and Braun, 1993), as in Table III: each weight moves against
/// the sign of its derivative by a step of its own, which grows while that sign holds and shrinks when
/// it changes.
///
/// One safeguard goes beyond the paper: an epoch that more than doubles the lowest loss so far is
/// undone, and every step shrinks. With unbounded activations the steps otherwise grow until the loss
/// diverges.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rprop {
    /// Every weight's first step; 0.01 by default.
    pub first_step: f32,
    /// η_inc; 1.2 by default.
    pub increase: f32,
    /// η_dec; 0.5 by default.
    pub decrease: f32,
    /// The maximum step; 50 by default.
    pub max_step: f32,
    steps: Vector,
    /// The sign of each weight's last derivative.
    last_signs: Vector,
    lowest_loss: Option<f64>,
}

impl Default for Rprop {
    fn default() -> Self {
        Self {
            first_step: 0.01,
            increase: 1.2,
            decrease: 0.5,
            max_step: 50.0,
            steps: Vector::default(),
            last_signs: Vector::default(),
            lowest_loss: None,
        }
    }
}

impl Rprop {
    /// A step that reached zero could never grow again.
    const MIN_STEP: f32 = 1e-9;

    pub(super) fn step(&mut self, point: &mut Point, problem: &mut Problem<'_>) -> Progress {
        let before = point.clone();
        self.update_position(point);
        problem.project_and_evaluate(point);

        let lowest_loss = self.lowest_loss.map_or(before.score.loss, |lowest| lowest.min(before.score.loss));
        self.lowest_loss = Some(lowest_loss);
        if point.score.loss > 2.0 * lowest_loss {
            *point = before;
            self.steps.scale(self.decrease);
            self.last_signs = Vector::default();
        }
        // At zero loss, steps that depend only on signs would keep increasing the weights.
        if point.score.loss == 0.0 { Progress::Converged } else { Progress::Continue }
    }

    fn update_position(&mut self, point: &mut Point) {
        self.steps.prepare_like(&point.position, self.first_step);
        self.last_signs.prepare_like(&point.position, 0.0);
        let Self { increase, decrease, max_step, .. } = *self;
        match (&mut point.position, &point.gradient, &mut self.steps, &mut self.last_signs) {
            (Vector::Host(weights), Vector::Host(gradient), Vector::Host(steps), Vector::Host(last_signs)) => {
                for ((weight, &derivative), (step, last_sign)) in
                    weights.iter_mut().zip(gradient).zip(steps.iter_mut().zip(last_signs))
                {
                    let sign = if derivative == 0.0 { 0.0 } else { derivative.signum() };
                    let factor = if sign * *last_sign > 0.0 {
                        increase
                    } else if sign * *last_sign < 0.0 {
                        decrease
                    } else {
                        1.0
                    };
                    *step = (*step * factor).min(max_step).max(Self::MIN_STEP);
                    *weight -= sign * *step;
                    *last_sign = sign;
                }
            }
            (Vector::Device(weights), Vector::Device(gradient), Vector::Device(steps), Vector::Device(last_signs)) => {
                let signs = gradient.clone().sign();
                let agreement = signs.clone() * last_signs.clone();
                let grown = steps.clone().mask_where(agreement.clone().greater_elem(0.0), steps.clone() * increase);
                let adapted = grown.mask_where(agreement.lower_elem(0.0), steps.clone() * decrease);
                *steps = adapted.clamp_max(max_step).clamp_min(Self::MIN_STEP);
                *weights = weights.clone() - signs.clone() * steps.clone();
                *last_signs = signs;
            }
            _ => unreachable!("a point's vectors are all in main memory or all on a device"),
        }
    }
}
