//! An objective as a function of a trainer's position.

use burn::tensor::Tensor;
use pyranet_kernels::{Gram, Score, image::AugmentedSample};
use serde::{Deserialize, Serialize};

use crate::{Objective, objectives::read_scores, parameter_map::TrainableParameterMap, vector::Vector};

/// Passes over the training set, counted as in the PyraNet paper's Table IV. A gradient counts as an
/// output evaluation too. Validation and the measurement before the first epoch do not count.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evaluations {
    /// Of the network's outputs.
    pub output: u64,
    /// Of the loss's gradient.
    pub gradient: u64,
    /// Of the Gauss-Newton matrix.
    pub hessian: u64,
}

impl Evaluations {
    pub(crate) fn count_gradient_pass(&mut self) {
        self.output += 1;
        self.gradient += 1;
    }
}

/// The result of a trainer's step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// Another step may lower the loss.
    Continue,
    /// No step lowers the loss, so the run ends.
    Converged,
}

/// A trainer's position. The full-batch trainers keep the score and the gradient consistent with it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Point {
    pub position: Vector,
    pub score: Score,
    pub gradient: Vector,
    /// The flat vector with the running statistics that this point's evaluation produced. They take
    /// effect in [`Problem::commit_running_statistics`], so a rejected point does not affect them.
    #[serde(skip)]
    pub updated_parameters: Option<Vector>,
}

impl Point {
    /// A point that is not evaluated yet.
    pub fn new(position: Vector) -> Self {
        let gradient = position.create_filled(position.len(), 0.0);
        Self { position, score: Score::default(), gradient, updated_parameters: None }
    }
}

/// A score that may still be on a device.
pub(crate) enum PendingScore {
    Host(Score),
    Device(Box<Tensor<1>>),
}

impl PendingScore {
    pub fn read(self) -> Score {
        match self {
            Self::Host(score) => score,
            Self::Device(tensor) => read_scores(*tensor)[0],
        }
    }

    /// Reads the scores of one objective, with at most one readback.
    pub fn read_all(pending: Vec<Self>) -> Vec<Score> {
        let (mut scores, mut tensors) = (Vec::new(), Vec::new());
        for score in pending {
            match score {
                Self::Host(score) => scores.push(score),
                Self::Device(tensor) => tensors.push(*tensor),
            }
        }
        if tensors.is_empty() { scores } else { read_scores(Tensor::cat(tensors, 0)) }
    }
}

/// Evaluates `objective` on its device or in main memory. `gradient`, if there is one, must be on the same device.
pub(crate) fn evaluate_vector(
    objective: &mut dyn Objective,
    parameters: &Vector,
    batch: Option<&[AugmentedSample]>,
    gradient: Option<&mut Vector>,
) -> PendingScore {
    if let Some(objective) = objective.as_device_objective() {
        let parameters = parameters.to_tensor(objective.get_device());
        let (score, tensor) = objective.evaluate_on_device(parameters, batch, gradient.is_some());
        if let (Some(gradient), Some(tensor)) = (gradient, tensor) {
            *gradient = Vector::Device(tensor);
        }
        return PendingScore::Device(score.into());
    }
    let gradient = gradient.map(|gradient| match gradient {
        Vector::Host(values) => &mut values[..],
        Vector::Device(_) => unreachable!("the gradient of an objective without a device is in main memory"),
    });
    PendingScore::Host(objective.evaluate(&parameters.to_host(), batch, gradient))
}

/// Evaluates positions, and counts the evaluations.
pub(crate) struct Problem<'a> {
    pub objective: &'a mut dyn Objective,
    pub map: &'a TrainableParameterMap,
    /// The flat vector, which has the frozen parameters and the running statistics.
    pub parameters: &'a mut Vector,
    pub parameter_gradient: &'a mut Vector,
    pub evaluations: &'a mut Evaluations,
}

impl Problem<'_> {
    pub fn reborrow(&mut self) -> Problem<'_> {
        Problem {
            objective: self.objective,
            map: self.map,
            parameters: self.parameters,
            parameter_gradient: self.parameter_gradient,
            evaluations: self.evaluations,
        }
    }

    /// Sets the score and the gradient of `point`, on the whole training set.
    pub fn evaluate(&mut self, point: &mut Point) {
        self.evaluations.count_gradient_pass();
        let score = self.evaluate_gradient(None, point);
        self.map.zero_infeasible_gradient(&point.position, &mut point.gradient);
        point.score = score.read();
    }

    /// As [`Self::evaluate`], after clamping the position to the lower bounds.
    pub fn project_and_evaluate(&mut self, point: &mut Point) {
        self.map.project(&mut point.position);
        self.evaluate(point);
    }

    /// The loss that [`Self::evaluate`] would give at `position`.
    pub fn evaluate_loss(&mut self, position: &Vector) -> f64 {
        self.evaluations.output += 1;
        self.map.write_parameters(position, self.parameters);
        // Only a gradient pass runs a module in training mode, where BatchNorm gives a different loss.
        let needs_training_mode =
            self.objective.as_device_objective().is_some_and(|objective| objective.has_running_statistics());
        let gradient = needs_training_mode.then_some(&mut *self.parameter_gradient);
        evaluate_vector(self.objective, self.parameters, None, gradient).read().loss
    }

    /// Sets the gradient of `point` on `batch`, or with `None` on the whole training set. It is not counted.
    pub fn evaluate_gradient(&mut self, batch: Option<&[AugmentedSample]>, point: &mut Point) -> PendingScore {
        // The two copies below would take a fifth of a large network's mini-batch step.
        if self.map.is_identity() && matches!(point.position, Vector::Host(_)) {
            return evaluate_vector(self.objective, &point.position, batch, Some(&mut point.gradient));
        }
        self.map.write_parameters(&point.position, self.parameters);
        let score = evaluate_vector(self.objective, self.parameters, batch, Some(self.parameter_gradient));
        self.map.write_gradient(self.parameter_gradient, &mut point.gradient);
        let updated = self.objective.as_device_objective().and_then(|objective| objective.take_updated_parameters());
        point.updated_parameters = updated.map(Vector::Device);
        score
    }

    /// Keeps the running statistics from the last evaluation of `point`.
    pub fn commit_running_statistics(&mut self, point: &mut Point) {
        if let Some(parameters) = point.updated_parameters.take() {
            *self.parameters = parameters;
        }
    }

    /// The Gauss-Newton matrix by the position, if the objective has one.
    pub fn compute_gauss_newton(&mut self, position: &Vector) -> Option<Gram> {
        self.evaluations.hessian += 1;
        self.map.write_parameters(position, self.parameters);
        let indices = self.map.list_parameter_indices();
        let matrix = self.objective.as_gauss_newton()?.compute_matrix(&self.parameters.to_host(), &indices);
        let scales = self.map.list_scales();
        if scales.iter().all(|&scale| scale == 1.0) {
            return Some(matrix);
        }
        Some(Gram::from_fn(indices.len(), |row, column| {
            matrix.get(row, column) * f64::from(scales[row]) * f64::from(scales[column])
        }))
    }
}
