//! The five trainers of the PyraNet paper's Table III, AdamW, and the interface for others.
//!
//! Each holds its settings and its state, and takes one step, an epoch, at a time.

mod adam;
mod conjugate_gradient;
mod custom;
mod descent;
mod levenberg_marquardt;
mod line_search;
mod rprop;

pub use adam::{AdamW, Schedule};
pub(crate) use adam::{EpochContext, update_slice};
pub use conjugate_gradient::ConjugateGradient;
pub use custom::{CustomTrainer, EvaluatedPoint, FullBatchProblem, FullBatchTrainer};
pub use descent::{GradientDescent, Momentum};
pub use levenberg_marquardt::LevenbergMarquardt;
use pyranet_kernels::ensure_shape;
pub use pyranet_models::Augmentation;
pub use rprop::Rprop;
use serde::{Deserialize, Serialize};

pub use crate::problem::Progress;
use crate::{
    BatchSampler, Error, Objective,
    problem::{Point, Problem},
};

/// The name of a built-in trainer.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Optimizer {
    /// [`GradientDescent`]
    Gd,
    /// [`Momentum`]
    Gdmv,
    /// [`Rprop`]
    Rprop,
    /// [`ConjugateGradient`]
    Cg,
    /// [`LevenbergMarquardt`]
    Lm,
    /// [`AdamW`]
    Adam,
}

/// Any trainer, with its settings and state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Trainer {
    /// Gradient descent.
    Gd(GradientDescent),
    /// Gradient descent with momentum and a variable learning rate.
    Gdmv(Momentum),
    /// Resilient backpropagation.
    Rprop(Rprop),
    /// Conjugate gradient.
    Cg(ConjugateGradient),
    /// Levenberg-Marquardt.
    Lm(LevenbergMarquardt),
    /// Mini-batch AdamW.
    Adam(AdamW),
    /// A [`FullBatchTrainer`] from another crate; see [`Trainer::custom`].
    Custom(CustomTrainer),
}

impl Trainer {
    /// The trainer with its default settings.
    pub fn new(optimizer: Optimizer) -> Self {
        match optimizer {
            Optimizer::Gd => Self::Gd(GradientDescent::default()),
            Optimizer::Gdmv => Self::Gdmv(Momentum::default()),
            Optimizer::Rprop => Self::Rprop(Rprop::default()),
            Optimizer::Cg => Self::Cg(ConjugateGradient::default()),
            Optimizer::Lm => Self::Lm(LevenbergMarquardt::default()),
            Optimizer::Adam => Self::Adam(AdamW::default()),
        }
    }

    /// Wraps a trainer that is defined outside this crate. `name` identifies it in checkpoints and reports.
    pub fn custom<T: FullBatchTrainer>(name: &str, trainer: T) -> Self {
        Self::Custom(CustomTrainer::new(name, trainer))
    }

    /// The name of its [`Optimizer`], such as `adam`, or the name given to [`Self::custom`].
    pub fn get_name(&self) -> &str {
        match self {
            Self::Gd(_) => Optimizer::Gd.into(),
            Self::Gdmv(_) => Optimizer::Gdmv.into(),
            Self::Rprop(_) => Optimizer::Rprop.into(),
            Self::Cg(_) => Optimizer::Cg.into(),
            Self::Lm(_) => Optimizer::Lm.into(),
            Self::Adam(_) => Optimizer::Adam.into(),
            Self::Custom(trainer) => trainer.get_name(),
        }
    }

    /// The learning rate, or RPROP's first step. CG and LM have none.
    pub fn rate_mut(&mut self) -> Option<&mut f32> {
        match self {
            Self::Gd(GradientDescent { rate, .. })
            | Self::Gdmv(Momentum { rate, .. })
            | Self::Adam(AdamW { rate, .. }) => Some(rate),
            Self::Rprop(rprop) => Some(&mut rprop.first_step),
            Self::Custom(trainer) => trainer.rate_mut(),
            Self::Cg(_) | Self::Lm(_) => None,
        }
    }

    /// Whether it evaluates parts of the training set, rather than all of it at once.
    pub fn uses_mini_batches(&self) -> bool {
        matches!(self, Self::Adam(_))
    }

    /// Decodes a deserialised custom trainer as the type of `template`.
    pub(crate) fn attach(&mut self, template: &Self) -> Result<(), Error> {
        let mismatch = Error::TrainerMismatch { expected: template.get_name().into(), actual: self.get_name().into() };
        match (self, template) {
            (Self::Custom(trainer), Self::Custom(template)) if trainer.get_name() == template.get_name() => {
                trainer.attach(template)
            }
            (Self::Custom(_), _) | (_, Self::Custom(_)) => Err(mismatch),
            _ => Ok(()),
        }
    }

    pub(crate) fn check_job(
        &self,
        objective: &mut dyn Objective,
        trainable_count: usize,
        sampler: &BatchSampler,
    ) -> Result<(), Error> {
        match self {
            Self::Lm(_) => {
                let example_count = objective.get_example_count();
                let Some(gauss_newton) = objective.as_gauss_newton() else {
                    let message = "Levenberg-Marquardt needs a Jacobian, which only PyraNet has; use adam or rprop";
                    return Err(Error::Unsuitable(message.into()));
                };
                LevenbergMarquardt::check_size(trainable_count, example_count, gauss_newton.get_output_count())
            }
            Self::Adam(_) => {
                ensure_shape!(sampler.batch_size > 0, "batch_size must be at least 1, not 0");
                ensure_shape!(objective.supports_mini_batches(), "AdamW needs an objective that supports mini-batches");
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn step(
        &mut self,
        point: &mut Point,
        problem: &mut Problem<'_>,
        context: EpochContext<'_>,
    ) -> Result<Progress, Error> {
        match self {
            Self::Gd(trainer) => trainer.step(point, problem),
            Self::Gdmv(trainer) => trainer.step(point, problem),
            Self::Rprop(trainer) => return Ok(trainer.step(point, problem)),
            Self::Cg(trainer) => return Ok(trainer.step(point, problem)),
            Self::Lm(trainer) => return Ok(trainer.step(point, problem)),
            Self::Adam(trainer) => trainer.step(point, problem, context),
            Self::Custom(trainer) => return trainer.step(point, problem),
        }
        Ok(Progress::Continue)
    }
}
