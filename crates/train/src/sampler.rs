//! Which images a mini-batch trainer gets at each step.

use pyranet_kernels::Score;
use pyranet_models::{Augmentation, EpochSampler};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::Generator;

/// Divides each epoch into shuffled, augmented mini-batches. Full-batch trainers do not use it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct BatchSampler {
    /// The images of a step; 128 by default. An epoch's last batch may be smaller.
    pub batch_size: usize,
    /// None by default.
    pub augmentation: Augmentation,
}

impl Default for BatchSampler {
    fn default() -> Self {
        Self { batch_size: 128, augmentation: Augmentation::default() }
    }
}

impl BatchSampler {
    /// The sampler of the next epoch.
    pub(crate) fn create_epoch_sampler(&self, example_count: usize, generator: &mut Generator) -> EpochSampler {
        EpochSampler { key: generator.random(), image_count: example_count as u32, augmentation: self.augmentation }
    }

    /// The mean over an epoch's examples, from the mean of each batch.
    pub(crate) fn average_scores(&self, batch_scores: &[Score], example_count: usize) -> Score {
        let mut mean = Score::default();
        for (index, score) in batch_scores.iter().enumerate() {
            let share = self.batch_size.min(example_count - index * self.batch_size) as f64 / example_count as f64;
            mean = mean + Score { loss: score.loss * share, misclassified: score.misclassified * share };
        }
        mean
    }
}
