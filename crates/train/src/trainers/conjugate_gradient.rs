use serde::{Deserialize, Serialize};

use super::line_search::search_line;
use crate::{
    problem::{Point, Problem, Progress},
    vector::Vector,
};

/// Conjugate gradient with the Polak-Ribière β, clipped at 0, and a line search for the strong Wolfe
/// conditions. It restarts from the gradient every P steps, as Table III has it, and whenever a
/// search fails.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ConjugateGradient {
    /// The next search direction s; empty before a restart.
    direction: Vector,
    steps_since_restart: usize,
    /// The last step's length times its directional derivative, which gives the next initial step length.
    last_decrease: Option<f64>,
}

impl ConjugateGradient {
    pub(super) fn step(&mut self, point: &mut Point, problem: &mut Problem<'_>) -> Progress {
        self.direction.prepare_like(&point.position, 0.0);
        let mut derivative = self.direction.dot(&point.gradient);
        let is_restart = self.steps_since_restart >= point.position.len() || derivative >= 0.0;
        let squared_norm = point.gradient.dot(&point.gradient);
        if is_restart {
            self.direction.assign_scaled(0..point.gradient.len(), -1.0, &point.gradient, 0);
            derivative = -squared_norm;
            self.steps_since_restart = 0;
        }
        let unit_step = self.direction.dot(&self.direction).sqrt().recip();
        let initial_length = match self.last_decrease {
            Some(decrease) => (decrease / derivative).min(10.0 * unit_step),
            None => unit_step.min(1.0),
        };
        let result = if derivative < 0.0 {
            search_line(point, &self.direction, derivative, initial_length, problem)
        } else {
            None
        };
        let Some((length, mut next)) = result else {
            let has_converged = is_restart && self.last_decrease.is_none();
            *self = Self::default();
            return if has_converged { Progress::Converged } else { Progress::Continue };
        };

        let beta = (next.gradient.dot(&next.gradient) - next.gradient.dot(&point.gradient)) / squared_norm;
        self.direction.scale(beta.max(0.0) as f32);
        self.direction.add_scaled(-1.0, &next.gradient);
        self.steps_since_restart += 1;
        self.last_decrease = Some(length * derivative);
        problem.map.project(&mut next.position);
        *point = next;
        Progress::Continue
    }
}
