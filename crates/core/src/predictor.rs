//! The interface between a classifier and the engine that runs its network.

use std::borrow::Cow;

/// Computes one model's outputs. An engine implements this to run a [`Classifier`](crate::Classifier).
///
/// `pixels` holds whole row-major images of the model's input size and channels, before normalisation. If the network
/// has input planes, each image's outputs are followed by its
/// [summary](pyranet_kernels::pyranet::Network::count_summary_values).
pub trait Predictor: Send + Sync {
    /// A row for each of any number of images.
    fn predict_batch(&self, pixels: &[u8]) -> Vec<f32>;

    /// The row of one image. Override it if the engine has a path with lower latency.
    fn predict_image(&self, pixels: Cow<'_, [u8]>) -> Vec<f32> {
        self.predict_batch(&pixels)
    }
}
