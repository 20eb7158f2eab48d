//! The loss and the gradient that the peers must reproduce.

use anyhow::{Context, Result};
use pyranet_data::Dataset;
use pyranet_models::Model;
use pyranet_train::{AugmentedSample, Examples, Objective};

/// Labels `data` with the class indices of `model`. The classes are not balanced.
pub fn create_examples(model: &Model, data: Dataset) -> Result<Examples> {
    let labels = data.labels_among(model.get_classes()).into_iter().collect::<Option<_>>().context("unknown class")?;
    Ok(Examples::new(data.images, labels, model.get_classes().len(), model.get_normalization())?)
}

/// The loss at `parameters`, then its gradient, on `samples` or else on all examples.
pub fn compute_check(
    objective: &mut dyn Objective,
    parameters: &[f32],
    samples: Option<&[AugmentedSample]>,
) -> Vec<f32> {
    let mut check = vec![0.0; parameters.len() + 1];
    check[0] = objective.evaluate(parameters, samples, Some(&mut check[1..])).loss as f32;
    check
}
