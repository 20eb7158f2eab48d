//! A PyraNet's layers below the one that the feature statistics describe.

use pyranet_kernels::{
    BatchLayer, Operands, ShapeError,
    image::{AugmentedSample, Examples, Normalization},
    pyranet::{Layer, Network},
};
use pyranet_models::PyraNetArchitecture;

use crate::fine_tuning::features::{FeatureExtractor, choose_batch_size};

pub(super) struct LowerLayers {
    network: Network,
    parameters: Vec<f32>,
    normalization: Normalization,
    layer_count: usize,
    pixel_count: usize,
    batch_size: usize,
}

impl LowerLayers {
    /// The first `layer_count` layers.
    pub fn new(
        architecture: &PyraNetArchitecture,
        parameters: &[f32],
        normalization: Normalization,
        layer_count: usize,
    ) -> Result<Self, ShapeError> {
        let network = architecture.geometry()?;
        let pixel_count = architecture.input.area();
        let batch_size = choose_batch_size(network.layers().iter().map(Layer::outputs).fold(pixel_count, usize::max));
        Ok(Self { network, parameters: parameters.to_vec(), normalization, layer_count, pixel_count, batch_size })
    }

    /// The features of `samples` of `examples`, as `[images, features]`.
    pub fn extract_from_samples(&self, examples: &Examples, samples: &[AugmentedSample]) -> Vec<f32> {
        let image_length = examples.images().count_image_bytes();
        let mut pixels = vec![0; samples.len() * image_length];
        for (&sample, image) in samples.iter().zip(pixels.chunks_exact_mut(image_length)) {
            examples.write_sample(sample, image);
        }
        if let Some(network) = self.network.as_block_network() {
            return network.compute_features(&self.parameters, &pixels, self.layer_count);
        }
        let mut values = Vec::with_capacity(pixels.len());
        for (sample, image) in samples.iter().zip(pixels.chunks_exact(image_length)) {
            let affine = examples.affine(sample.index);
            values.extend(image.iter().map(|&level| affine.of(level) as f32));
        }
        self.forward(values)
    }

    /// The features of whole normalised grey images.
    fn forward(&self, mut values: Vec<f32>) -> Vec<f32> {
        for (layer, (weights, biases)) in self.network.split(&self.parameters).take(self.layer_count) {
            values = layer.forward(Operands { input: &values, weights, extra: biases });
        }
        values
    }
}

impl FeatureExtractor for LowerLayers {
    fn get_batch_size(&self) -> usize {
        self.batch_size
    }

    fn extract_features(&self, pixels: &[u8]) -> Vec<f32> {
        if let Some(network) = self.network.as_block_network() {
            return network.compute_features(&self.parameters, pixels, self.layer_count);
        }
        self.forward(pixels.chunks_exact(self.pixel_count).flat_map(|image| self.normalization.values(image)).collect())
    }
}
