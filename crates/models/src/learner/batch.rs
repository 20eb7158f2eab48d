use burn::{
    data::dataloader::batcher::Batcher,
    tensor::{Device, Int, Tensor},
    train::ClassificationOutput,
};
use pyranet_kernels::{Loss, Size, image::Channels};

use super::dataset::ImageItem;
use crate::{loss::compute_losses, upload_images};

/// The input of a training or inference step.
#[derive(Debug, Clone)]
pub struct ImageBatch {
    /// `[batch, channels, height, width]`, normalised.
    pub images: Tensor<4>,
    /// `[batch]`: each image's class.
    pub labels: Tensor<1, Int>,
    /// `[batch]`: each image's weight in the loss.
    pub weights: Tensor<1>,
}

impl ImageBatch {
    /// The weighted mean loss of a network's `outputs` on these images, in the form that Burn's metrics take.
    ///
    /// The loss is the cross-entropy. A single output y stands for two classes, as in the PyraNet paper: its
    /// loss is the mean square against ±1, and the metrics get the columns −y and y.
    pub fn score_outputs(&self, outputs: Tensor<2>) -> ClassificationOutput {
        let has_single_output = outputs.dims()[1] == 1;
        let loss = if has_single_output { Loss::MeanSquare } else { Loss::CrossEntropy };
        let losses = compute_losses(loss, outputs.clone(), self.labels.clone().float().unsqueeze_dim(1));
        let mean_loss = (losses * self.weights.clone().unsqueeze_dim(1)).mean();
        let class_scores = if has_single_output { Tensor::cat(vec![-outputs.clone(), outputs], 1) } else { outputs };
        ClassificationOutput::new(mean_loss, class_scores, self.labels.clone())
    }
}

/// Stacks [`ImageItem`]s, which must all have one size, into an [`ImageBatch`].
#[derive(Debug, Clone, Copy, Default)]
pub struct ImageBatcher;

impl Batcher<ImageItem, ImageBatch> for ImageBatcher {
    fn batch(&self, items: Vec<ImageItem>, device: &Device) -> ImageBatch {
        let (size, channels) =
            items.first().map_or((Size::new(1, 1), Channels::Grey), |item| (item.size, item.channels));
        assert!(
            items.iter().all(|item| (item.size, item.channels) == (size, channels)),
            "every item of a batch must be {size} in {channels}"
        );
        let values: Vec<f32> = items.iter().flat_map(|item| &item.values).copied().collect();
        let labels: Vec<i32> = items.iter().map(|item| item.label as i32).collect();
        let weights: Vec<f32> = items.iter().map(|item| item.weight).collect();
        ImageBatch {
            images: upload_images(values, size, channels, device),
            labels: Tensor::from_data(&labels[..], device),
            weights: Tensor::from_data(&weights[..], device),
        }
    }
}
