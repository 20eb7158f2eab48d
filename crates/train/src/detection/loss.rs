//! The gradient of a stage's loss on one tile of windows.

use pyranet_kernels::pyranet::TilePass;
use pyranet_models::detector::OFFSET_UNITS;
use rand::{RngExt, seq::IndexedRandom};

use super::{
    sampler::{Positive, WindowSampler},
    scene::SceneKind,
    state::NegativePool,
};
use crate::Generator;

const LANE_COUNT: usize = TilePass::LANE_COUNT;
const POSITIVE_COUNT: usize = 26;
/// The share of the negatives that are parts of objects.
const PART_SHARE: f64 = 0.05;
/// The share of the others that are drawn from the hard ones.
const HARD_SHARE: f64 = 0.5;
/// The assumed probability that an object in a labelled photograph has a label.
const LABEL_RATE: f32 = 0.9;
const OFFSET_WEIGHT: f32 = 0.2;

enum Target {
    Object(Positive),
    /// `label_rate` is the probability that an object there would have been labelled.
    Nothing {
        label_rate: f32,
    },
}

fn draw_window(
    sampler: &WindowSampler<'_>,
    pool: &NegativePool,
    lane: usize,
    generator: &mut Generator,
    samples: &mut [f32],
) -> Target {
    if lane < POSITIVE_COUNT {
        return Target::Object(sampler.write_positive(generator, samples));
    }
    let prefers_hard = generator.random_bool(HARD_SHARE) && !pool.hard_indices.is_empty();
    let index = if prefers_hard { &pool.hard_indices } else { &pool.usable_indices }.choose(generator);
    match index.filter(|_| !generator.random_bool(PART_SHARE)).map(|&index| &pool.negatives[index]) {
        Some(negative) => {
            sampler.write_negative(negative, generator, samples);
            let is_labelled = sampler.scenes[negative.scene_index].kind == SceneKind::Labelled;
            Target::Nothing { label_rate: if is_labelled { LABEL_RATE } else { 1.0 } }
        }
        None => {
            sampler.write_part(generator, samples);
            Target::Nothing { label_rate: 1.0 }
        }
    }
}

/// The derivative of −ln(1 − `label_rate`·p) by the logit of the `probability` p. Below a rate of 1 it falls to 0 for a
/// confident score, so that an object without a label does little harm.
fn differentiate_negative_loss(probability: f32, label_rate: f32) -> f32 {
    if label_rate >= 1.0 {
        return probability;
    }
    label_rate * probability * (1.0 - probability) / (1.0 - label_rate * probability)
}

/// Draws a tile of windows, and adds the gradient of their mean loss to `gradient`: the binary cross-entropy of each
/// class's score and, for an object, the Huber error of its offset.
pub(super) fn add_tile_gradient(
    pass: &mut TilePass<'_>,
    sampler: &WindowSampler<'_>,
    pool: &NegativePool,
    generator: &mut Generator,
    gradient: &mut [f32],
) {
    let length = sampler.format.count_values();
    let (mut samples, mut inputs, mut targets) = (vec![0.0; length], vec![0.0; length * LANE_COUNT], Vec::new());
    for (lane, inputs) in inputs.chunks_exact_mut(length).enumerate() {
        targets.push(draw_window(sampler, pool, lane, generator, &mut samples));
        sampler.format.standardize(&samples, inputs);
    }
    pass.set_inputs(&inputs);
    let mut derivatives = pass.forward().to_vec();
    let (scores, offsets) = derivatives.split_at_mut(sampler.plan.cascade.classes.len());
    for (lane, target) in targets.iter().enumerate() {
        for (class, score) in scores.iter_mut().enumerate() {
            let probability = 1.0 / (1.0 + (-score[lane].clamp(-30.0, 30.0)).exp());
            score[lane] = match target {
                Target::Object(positive) => probability - f32::from(positive.class == class),
                Target::Nothing { label_rate } => differentiate_negative_loss(probability, *label_rate),
            };
        }
        let Target::Object(Positive { window, target, .. }) = target else {
            offsets.iter_mut().for_each(|output| output[lane] = 0.0);
            continue;
        };
        for ((output, expected), unit) in offsets.iter_mut().zip(window.find_offset(target)).zip(OFFSET_UNITS) {
            output[lane] = OFFSET_WEIGHT * (output[lane] - expected / unit).clamp(-1.0, 1.0);
        }
    }
    derivatives.as_flattened_mut().iter_mut().for_each(|derivative| *derivative /= LANE_COUNT as f32);
    pass.backward(&derivatives, gradient);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_negative_loss_has_the_derivative_of_central_differences() {
        let sigmoid = |logit: f64| 1.0 / (1.0 + (-logit).exp());
        for (logit, label_rate) in [(-2.0, 0.9), (1.5, 0.9), (6.0, 0.9), (1.5, 1.0)] {
            let compute_loss = |logit| -(1.0 - label_rate * sigmoid(logit)).ln();
            let expected = (compute_loss(logit + 1e-4) - compute_loss(logit - 1e-4)) / 2e-4;
            let actual = differentiate_negative_loss(sigmoid(logit) as f32, label_rate as f32);
            assert!((f64::from(actual) - expected).abs() < 1e-4, "{logit} {label_rate}");
        }
    }
}
