use pyranet_models::Engine;

use super::checkpoint::Checkpoint;
use crate::trainers::Trainer;

/// Where and how a run computes, as opposed to what it computes.
#[derive(Debug, Clone, Default)]
pub struct RunOptions {
    /// The fused CPU kernels by default.
    pub engine: Engine,
    /// An interrupted run's checkpoint, to resume from. It must be of the same data, configuration and engine.
    pub checkpoint: Option<Checkpoint>,
    /// Trainers from [`Trainer::custom`], which the `optimizer` setting may name.
    pub custom_trainers: Vec<Trainer>,
    /// Omits what a later fine-tuning needs from a new model, for a model that is only measured.
    pub omits_statistics: bool,
}
