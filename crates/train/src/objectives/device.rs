//! Transfers between main memory and an objective on a device.

use burn::tensor::Tensor;
use pyranet_kernels::{Score, image::AugmentedSample};
use pyranet_models::flat;

use super::DeviceObjective;

/// Reads back a tensor of scores, two values each.
pub(crate) fn read_scores(scores: Tensor<1>) -> Vec<Score> {
    let values: Vec<f32> = flat::to_vec(scores);
    let to_score = |&[loss, misclassified]: &[f32; 2]| Score { loss: loss.into(), misclassified: misclassified.into() };
    values.as_chunks().0.iter().map(to_score).collect()
}

/// [`Objective::evaluate`](super::Objective::evaluate) for an objective on a device.
pub(super) fn evaluate_from_host(
    objective: &mut dyn DeviceObjective,
    parameters: &[f32],
    batch: Option<&[AugmentedSample]>,
    gradient: Option<&mut [f32]>,
) -> Score {
    let parameters = flat::upload(parameters, objective.get_device());
    let (score, gradient_tensor) = objective.evaluate_on_device(parameters, batch, gradient.is_some());
    if let (Some(gradient), Some(tensor)) = (gradient, gradient_tensor) {
        gradient.copy_from_slice(&flat::to_vec::<f32, 1>(tensor));
    }
    read_scores(score)[0]
}
