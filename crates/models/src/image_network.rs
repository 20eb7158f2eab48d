//! The interface between a Burn module and this workspace's trainers and predictors.

use burn::{
    module::Module,
    tensor::{Device, Tensor, TensorData},
};
use pyranet_kernels::{
    Size,
    image::{Channels, Normalization},
};

use crate::counters;

/// A Burn module that classifies images. Implement it to train your own with `pyranet-train`.
pub trait ImageNetwork: Module {
    /// # Shapes
    ///
    /// - images: `[batch, channels, height, width]`, normalised
    /// - output: `[batch, outputs]`
    fn forward(&self, images: Tensor<4>) -> Tensor<2>;

    /// As [`Self::forward`], in a mini-batch step. Random choices about image `i` that derive from `dropout_keys[i]`
    /// alone are the same in a resumed run.
    fn forward_with_keys(&self, images: Tensor<4>, _dropout_keys: &[u32]) -> Tensor<2> {
        self.forward(images)
    }

    /// The rows of a [`Predictor`](crate::Predictor): the outputs, followed by any summary of the image.
    fn forward_with_summary(&self, images: Tensor<4>) -> Tensor<2> {
        self.forward(images)
    }

    /// For each image, the gradient of its outputs' dot product with its row of `directions`, by the
    /// flat parameters. Levenberg-Marquardt needs it, and `None` means that it cannot be used.
    ///
    /// # Shapes
    ///
    /// - directions: `[batch, outputs]`
    /// - result: `[batch, parameters]`
    fn compute_jacobian(&self, _images: Tensor<4>, _directions: Tensor<2>) -> Option<Tensor<2>> {
        None
    }
}

/// Normalises whole grey images of `size` into a `[batch, 1, height, width]` tensor.
pub fn image_tensor(pixels: &[u8], size: Size, normalization: Normalization, device: &Device) -> Tensor<4> {
    let values = pixels.chunks_exact(size.area()).flat_map(|image| normalization.values(image)).collect();
    upload_images(values, size, Channels::Grey, device)
}

/// The `values` of whole images with interleaved `channels`, as a `[batch, channels, height, width]` tensor.
pub fn upload_images(mut values: Vec<f32>, size: Size, channels: Channels, device: &Device) -> Tensor<4> {
    let image_length = size.area() * channels.count();
    if channels == Channels::Rgb {
        for image in values.chunks_exact_mut(image_length) {
            let planar: Vec<_> = (0..3).flat_map(|channel| image[channel..].iter().copied().step_by(3)).collect();
            image.copy_from_slice(&planar);
        }
    }
    let shape = [values.len() / image_length, channels.count(), size.height, size.width];
    counters::record_upload();
    Tensor::from_data(TensorData::new(values, shape), device)
}
