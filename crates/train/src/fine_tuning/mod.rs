//! Fine-tuning that keeps a model's old classes.
//!
//! [`estimate_statistics`] gives a trained model a Gaussian for each class's features. A [`FineTuning`] plans the
//! change of classes, and its [`FineTuningRun`] supplies what [`crate::Fit`] needs: the initial model, the frozen
//! segments and the objective. [`FineTuningRun::finish`] limits the loss on the old classes and updates the statistics.
//!
//! Each model family has a submodule that implements the private trait `Family`.

mod calibration;
mod classes;
mod dispatch;
mod family;
mod features;
mod gaussians;
mod guard;
mod low_rank;
mod neocognitron;
mod plan;
mod pyranet;
mod run;
mod sample;
mod statistics;

pub use calibration::CalibrationCandidates;
pub use guard::GuardReport;
pub use plan::{FineTuning, PlanError, drop_classes};
pub use pyranet::{ReplayObjective, create_replay_trainer};
pub use run::{FineTuningReport, FineTuningRun};
pub use sample::ImageSample;
pub use statistics::estimate_statistics;
