//! Batched inference through a Burn module.

use std::sync::{Mutex, PoisonError};

use burn::tensor::Device;
use pyranet_core::{Channels, Normalization, Predictor, Size};

use crate::{ImageNetwork, flat, upload_images};

/// Runs any [`ImageNetwork`] on images, one batch at a time.
#[derive(Debug)]
pub struct ModulePredictor<M> {
    /// A module is `Send` but need not be `Sync`. Each call works on a clone, which shares the tensors.
    module: Mutex<M>,
    input_size: Size,
    channels: Channels,
    normalization: Normalization,
    device: Device,
    batch_size: usize,
}

impl<M: ImageNetwork> ModulePredictor<M> {
    /// A predictor for grey images of `input_size`. `module` must be on `device`.
    pub fn new(module: M, input_size: Size, normalization: Normalization, device: Device) -> Self {
        Self {
            module: Mutex::new(module),
            input_size,
            channels: Channels::Grey,
            normalization,
            device,
            batch_size: 1024,
        }
    }

    /// For images with other `channels`.
    pub fn with_channels(self, channels: Channels) -> Self {
        Self { channels, ..self }
    }

    /// Passes at most `batch_size` images to the module at once; 1,024 by default.
    pub fn with_batch_size(self, batch_size: usize) -> Self {
        Self { batch_size: batch_size.max(1), ..self }
    }
}

impl<M: ImageNetwork> Predictor for ModulePredictor<M> {
    fn predict_batch(&self, pixels: &[u8]) -> Vec<f32> {
        let module = self.module.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let (mut outputs, image_length) = (Vec::new(), self.input_size.area() * self.channels.count());
        for batch in pixels.chunks(self.batch_size.saturating_mul(image_length).max(1)) {
            let values = batch.chunks_exact(image_length).flat_map(|image| self.normalization.values(image)).collect();
            let images = upload_images(values, self.input_size, self.channels, &self.device);
            outputs.extend(flat::to_vec::<f32, 2>(module.forward_with_summary(images)));
        }
        outputs
    }
}
