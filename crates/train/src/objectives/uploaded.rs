//! Examples on a device: all of them, uploaded once, or an augmented mini-batch.

use burn::tensor::{Device, Tensor, TensorData};
use pyranet_kernels::image::{AugmentedSample, Examples};
use pyranet_models::{MAX_TENSOR_LENGTH, flat, upload_images};

/// Some examples on the device.
#[derive(Clone)]
pub(super) struct Pass {
    /// `[batch, channels, height, width]`
    pub images: Tensor<4>,
    /// `[batch, 2]`: each image's label and its class's weight.
    pub targets: Tensor<2>,
    /// `None` unless the examples are a mini-batch.
    pub dropout_keys: Option<Vec<u32>>,
}

impl Pass {
    fn split(self, size: usize) -> impl Iterator<Item = Self> {
        self.images.split(size, 0).into_iter().zip(self.targets.split(size, 0)).map(|(images, targets)| Self {
            images,
            targets,
            dropout_keys: None,
        })
    }
}

pub(super) struct UploadedExamples {
    examples: Examples,
    chunks: Vec<Pass>,
    images_per_chunk: usize,
    device: Device,
}

impl UploadedExamples {
    pub fn new(examples: &Examples, device: &Device) -> Self {
        let images_per_chunk = (MAX_TENSOR_LENGTH / examples.images().count_image_bytes()).max(1);
        let samples: Vec<_> = (0..examples.labels().len()).map(AugmentedSample::plain).collect();
        let chunks = samples.chunks(images_per_chunk).map(|samples| upload_samples(examples, samples, device));
        Self { examples: examples.clone(), chunks: chunks.collect(), images_per_chunk, device: device.clone() }
    }

    pub fn get_device(&self) -> &Device {
        &self.device
    }

    /// The examples of `batch`, or all of them, at most `images_per_pass` at a time.
    pub fn iterate_passes<'a>(
        &'a self,
        batch: Option<&'a [AugmentedSample]>,
        images_per_pass: usize,
    ) -> Box<dyn Iterator<Item = Pass> + 'a> {
        match batch {
            None => Box::new(self.chunks.iter().flat_map(move |chunk| chunk.clone().split(images_per_pass))),
            Some(samples) => Box::new(
                samples
                    .chunks(images_per_pass.min(self.images_per_chunk))
                    .map(|samples| upload_samples(&self.examples, samples, &self.device)),
            ),
        }
    }
}

/// Augments `samples` in main memory, and uploads them.
fn upload_samples(examples: &Examples, samples: &[AugmentedSample], device: &Device) -> Pass {
    let images = examples.images();
    let (mut values, mut pixels) = (Vec::new(), vec![0; images.count_image_bytes()]);
    for &sample in samples {
        examples.write_sample(sample, &mut pixels);
        let affine = examples.affine(sample.index);
        values.extend(pixels.iter().map(|&byte| affine.of(byte) as f32));
    }
    let get_target =
        |sample: &AugmentedSample| [examples.labels()[sample.index] as f32, examples.weight(sample.index) as f32];
    Pass {
        images: upload_images(values, images.size(), images.channels(), device),
        targets: flat::upload(
            TensorData::new(samples.iter().flat_map(get_target).collect(), [samples.len(), 2]),
            device,
        ),
        dropout_keys: Some(samples.iter().map(|sample| sample.dropout_key).collect()),
    }
}
