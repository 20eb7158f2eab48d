//! Full-batch trainers that are defined outside this crate.

use std::fmt::Debug;

use pyranet_kernels::{Score, ensure_shape};
use serde::{Deserialize, Serialize, Serializer, de::DeserializeOwned, ser::Error as _};

use crate::{
    Error,
    problem::{Point, Problem, Progress},
    vector::Vector,
};

/// A trainer that evaluates the whole training set at each step. [`Trainer::custom`](crate::Trainer::custom)
/// runs one in the same loop as the built-in trainers.
///
/// The value holds both settings and state. It is serialised into each checkpoint, so a resumed run is
/// exact if the step depends on nothing else.
///
/// ```
/// use pyranet_train::{Error, Trainer, trainers::{FullBatchProblem, FullBatchTrainer, Progress}};
///
/// /// Gradient descent that halves its rate when a step fails to lower the loss.
/// #[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
/// struct Backtracking {
///     rate: f32,
/// }
///
/// impl FullBatchTrainer for Backtracking {
///     fn step(&mut self, problem: &mut FullBatchProblem<'_>) -> Result<Progress, Error> {
///         let pairs = problem.get_position().iter().zip(problem.get_gradient());
///         let trial = problem.evaluate(pairs.map(|(value, gradient)| value - self.rate * gradient).collect())?;
///         if trial.get_loss() < problem.get_loss() {
///             problem.accept(trial);
///         } else {
///             self.rate /= 2.0;
///         }
///         Ok(if self.rate < 1e-9 { Progress::Converged } else { Progress::Continue })
///     }
/// }
///
/// let trainer = Trainer::custom("backtracking", Backtracking { rate: 1.0 });
/// assert_eq!(trainer.get_name(), "backtracking");
/// ```
pub trait FullBatchTrainer: Clone + Debug + Send + Sync + Serialize + DeserializeOwned + 'static {
    /// Takes one step, which is an epoch. The position changes only through [`FullBatchProblem::accept`].
    fn step(&mut self, problem: &mut FullBatchProblem<'_>) -> Result<Progress, Error>;

    /// The learning rate, if the trainer has one.
    fn rate_mut(&mut self) -> Option<&mut f32> {
        None
    }
}

/// A position with its loss and gradient.
#[derive(Debug, Clone)]
pub struct EvaluatedPoint {
    position: Vec<f32>,
    gradient: Vec<f32>,
    score: Score,
    updated_parameters: Option<Vector>,
}

impl EvaluatedPoint {
    fn from_point(point: Point) -> Self {
        let Point { position, score, gradient, updated_parameters } = point;
        Self { position: position.into_host(), gradient: gradient.into_host(), score, updated_parameters }
    }

    /// The position, clamped to the lower bounds.
    pub fn get_position(&self) -> &[f32] {
        &self.position
    }

    /// The gradient of the loss by the position.
    pub fn get_gradient(&self) -> &[f32] {
        &self.gradient
    }

    /// The mean loss on the training set.
    pub fn get_loss(&self) -> f64 {
        self.score.loss
    }
}

/// The loss as a function of a position, and the run's current position.
///
/// A position holds the trainable parameters only, each divided by its
/// [`rate_scale`](crate::Segment::rate_scale). Every evaluation is counted in the run's
/// [`Evaluations`](crate::Evaluations). On a GPU, it also copies the position and the gradient.
pub struct FullBatchProblem<'a> {
    problem: Problem<'a>,
    current: EvaluatedPoint,
}

impl FullBatchProblem<'_> {
    /// The current position.
    pub fn get_position(&self) -> &[f32] {
        self.current.get_position()
    }

    /// The gradient at the current position.
    pub fn get_gradient(&self) -> &[f32] {
        self.current.get_gradient()
    }

    /// The loss at the current position.
    pub fn get_loss(&self) -> f64 {
        self.current.get_loss()
    }

    /// Computes the loss and the gradient at `position`. Fails if its length is wrong.
    pub fn evaluate(&mut self, position: Vec<f32>) -> Result<EvaluatedPoint, Error> {
        let mut point = Point::new(create_vector(position, &self.problem)?);
        self.problem.project_and_evaluate(&mut point);
        Ok(EvaluatedPoint::from_point(point))
    }

    /// Computes only the loss at `position`. Fails if its length is wrong.
    pub fn evaluate_loss(&mut self, position: Vec<f32>) -> Result<f64, Error> {
        let position = create_vector(position, &self.problem)?;
        Ok(self.problem.evaluate_loss(&position))
    }

    /// Makes `point` the current one.
    pub fn accept(&mut self, point: EvaluatedPoint) {
        self.current = point;
    }
}

/// A position or a gradient, on the device of `problem`.
fn create_vector(values: Vec<f32>, problem: &Problem<'_>) -> Result<Vector, Error> {
    let expected = problem.map.get_trainable_count();
    ensure_shape!(values.len() == expected, "position has {} values, expected {expected}", values.len());
    let mut vector = Vector::Host(values);
    vector.move_to(problem.parameters.get_device().as_ref());
    Ok(vector)
}

/// The dyn-compatible form of [`FullBatchTrainer`].
trait ErasedTrainer: Debug + Send + Sync {
    fn step(&mut self, problem: &mut FullBatchProblem<'_>) -> Result<Progress, Error>;
    fn rate_mut(&mut self) -> Option<&mut f32>;
    fn clone_box(&self) -> Box<dyn ErasedTrainer>;
    fn encode(&self) -> Result<Vec<u8>, String>;
    /// Decodes another trainer of the same type.
    fn decode(&self, bytes: &[u8]) -> Result<Box<dyn ErasedTrainer>, String>;
}

impl<T: FullBatchTrainer> ErasedTrainer for T {
    fn step(&mut self, problem: &mut FullBatchProblem<'_>) -> Result<Progress, Error> {
        FullBatchTrainer::step(self, problem)
    }

    fn rate_mut(&mut self) -> Option<&mut f32> {
        FullBatchTrainer::rate_mut(self)
    }

    fn clone_box(&self) -> Box<dyn ErasedTrainer> {
        Box::new(self.clone())
    }

    // CBOR, unlike JSON, preserves infinities and NaN.
    fn encode(&self) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        ciborium::into_writer(self, &mut bytes).map_err(|cause| cause.to_string())?;
        Ok(bytes)
    }

    fn decode(&self, bytes: &[u8]) -> Result<Box<dyn ErasedTrainer>, String> {
        let trainer: T = ciborium::from_reader(bytes).map_err(|cause| cause.to_string())?;
        Ok(Box::new(trainer))
    }
}

#[derive(Debug, Deserialize)]
#[serde(from = "Vec<u8>")]
enum TrainerState {
    Attached(Box<dyn ErasedTrainer>),
    /// Deserialised, which cannot restore the trainer's type.
    Encoded(Vec<u8>),
}

impl TrainerState {
    fn encode(&self) -> Result<Vec<u8>, String> {
        match self {
            Self::Attached(trainer) => trainer.encode(),
            Self::Encoded(bytes) => Ok(bytes.clone()),
        }
    }
}

impl From<Vec<u8>> for TrainerState {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Encoded(bytes)
    }
}

impl Clone for TrainerState {
    fn clone(&self) -> Self {
        match self {
            Self::Attached(trainer) => Self::Attached(trainer.clone_box()),
            Self::Encoded(bytes) => Self::Encoded(bytes.clone()),
        }
    }
}

impl PartialEq for TrainerState {
    fn eq(&self, other: &Self) -> bool {
        self.encode() == other.encode()
    }
}

impl Serialize for TrainerState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.encode().map_err(S::Error::custom)?.serialize(serializer)
    }
}

/// A named [`FullBatchTrainer`] of any type.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CustomTrainer {
    name: String,
    state: TrainerState,
}

impl CustomTrainer {
    pub(super) fn new(name: &str, trainer: impl FullBatchTrainer) -> Self {
        Self { name: name.to_owned(), state: TrainerState::Attached(Box::new(trainer)) }
    }

    pub(super) fn get_name(&self) -> &str {
        &self.name
    }

    pub(super) fn rate_mut(&mut self) -> Option<&mut f32> {
        match &mut self.state {
            TrainerState::Attached(trainer) => trainer.rate_mut(),
            TrainerState::Encoded(_) => None,
        }
    }

    /// Decodes a deserialised state as the type of `template`.
    pub(super) fn attach(&mut self, template: &Self) -> Result<(), Error> {
        let TrainerState::Encoded(bytes) = &self.state else { return Ok(()) };
        let TrainerState::Attached(template) = &template.state else {
            return Err(Error::DetachedTrainer { name: self.name.clone() });
        };
        let trainer =
            template.decode(bytes).map_err(|cause| Error::InvalidTrainerState { name: self.name.clone(), cause })?;
        self.state = TrainerState::Attached(trainer);
        Ok(())
    }

    pub(super) fn step(&mut self, point: &mut Point, problem: &mut Problem<'_>) -> Result<Progress, Error> {
        let TrainerState::Attached(trainer) = &mut self.state else {
            return Err(Error::DetachedTrainer { name: self.name.clone() });
        };
        let mut view =
            FullBatchProblem { problem: problem.reborrow(), current: EvaluatedPoint::from_point(point.clone()) };
        let progress = trainer.step(&mut view)?;
        let EvaluatedPoint { position, gradient, score, updated_parameters } = view.current;
        *point = Point {
            position: create_vector(position, problem)?,
            score,
            gradient: create_vector(gradient, problem)?,
            updated_parameters,
        };
        Ok(progress)
    }
}
