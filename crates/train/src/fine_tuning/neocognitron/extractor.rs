//! A Neocognitron's stages below the last.

use pyranet_kernels::{ShapeError, neocognitron::Network};
use pyranet_models::{FeatureStatistics, NeocognitronArchitecture};
use rayon::prelude::*;

use crate::fine_tuning::features::{FeatureExtractor, choose_batch_size};

pub(super) struct LowerStages {
    network: Network<f32>,
    pixel_count: usize,
    feature_count: usize,
}

impl LowerStages {
    /// The first `stage_count` stages, which must be all but the last.
    pub fn new(
        architecture: &NeocognitronArchitecture,
        parameters: &[f32],
        stage_count: usize,
    ) -> Result<Self, ShapeError> {
        let feature_count = FeatureStatistics::count_features(&architecture.clone().into(), stage_count)?;
        let mut layout = architecture.geometry()?;
        layout.stages.truncate(stage_count);
        Ok(Self { network: Network::new(&layout, parameters), pixel_count: architecture.input.area(), feature_count })
    }
}

impl FeatureExtractor for LowerStages {
    fn get_batch_size(&self) -> usize {
        choose_batch_size(self.feature_count)
    }

    fn extract_features(&self, pixels: &[u8]) -> Vec<f32> {
        let mut features = vec![0.0; pixels.len() / self.pixel_count * self.feature_count];
        features
            .par_chunks_mut(self.feature_count)
            .zip(pixels.par_chunks(self.pixel_count))
            .for_each(|(row, image)| self.network.last_layer(image).write_planes(row));
        features
    }
}
