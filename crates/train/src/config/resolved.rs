use pyranet_models::{Architecture, FineTuningMethod, Normalization};
use serde::Serialize;

use super::trainer::TrainerConfig;

/// A validated configuration with every default filled in. With the data and the engine, it decides the model.
///
/// A model records it, a resumed run compares it, and an experiment's cache key covers it.
#[derive(Debug, Clone, Serialize)]
pub struct ResolvedConfig {
    #[serde(rename = "model")]
    pub(crate) architecture: Architecture,
    #[serde(rename = "normalize")]
    pub(crate) normalization: Normalization,
    pub(crate) training: TrainerConfig,
    /// `None` unless the task is a fine-tuning.
    pub(crate) method: Option<FineTuningMethod>,
}

impl ResolvedConfig {
    /// The network before training. A new Neocognitron has no planes.
    pub fn get_architecture(&self) -> &Architecture {
        &self.architecture
    }

    /// How resized images become the network's input.
    pub fn get_normalization(&self) -> Normalization {
        self.normalization
    }

    /// How it is trained.
    pub fn get_training(&self) -> &TrainerConfig {
        &self.training
    }
}
