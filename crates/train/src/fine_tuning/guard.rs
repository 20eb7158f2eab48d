//! Limits what a fine-tuning without the earlier images may cost the old classes.
//!
//! The cost is measured on *probes*: samples of the stored Gaussians, moved towards the new data. Plain samples
//! would understate it, because training images lie farther from the decision boundaries than unseen ones.

use rand::{SeedableRng, seq::IndexedRandom};

use super::{features::choose_batch_size, gaussians::ClassGaussians};
use crate::Generator;

/// The accuracy on probes that all fine-tunings of a model may cost together.
const TOTAL_LOSS_BUDGET: f64 = 0.02;
/// The share of the remaining budget that one fine-tuning may use.
const BUDGET_SHARE: f64 = 0.5;

const SMALL_CLASS_SIZE: f32 = 6.0;

/// How probes are made. The values were chosen on held-out parts of training sets.
pub(super) struct ProbeConfig {
    pub count: usize,
    /// The factor on the Gaussians' standard deviations if the classes are far apart.
    pub min_noise_scale: f32,
    /// The factor's rise with [`ClassGaussians::compute_variance_ratio`]. A network separates overlapping classes by
    /// overfitting, and its scores then vary more on unseen images than the Gaussians predict.
    pub noise_slope: f32,
    /// With more noise than this, the old scores dominate and probes are no longer lost to a new class.
    pub max_noise_scale: f32,
    /// The share of the distance from a class's mean to the mean of all classes by which a probe moves.
    pub shrinkage: f32,
    /// The share of the distance to the mean of one class of the new data by which it moves.
    pub attraction: f32,
    /// Added to `attraction` for a class of up to [`SMALL_CLASS_SIZE`] images, and in inverse proportion for a
    /// larger one, since a network memorises a small class.
    pub small_class_attraction: f32,
}

/// What the guard changed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GuardReport {
    /// The fraction of the update to a PyraNet's existing weights that was kept.
    pub update_scale: f32,
    /// Subtracted from a PyraNet's new logits, or from the logarithm of the cosines of a Neocognitron's new planes.
    pub score_offset: f32,
    /// The share of the probes that was lost.
    pub accuracy_loss: f64,
}

pub(super) struct Guard<'a> {
    pub gaussians: &'a ClassGaussians,
    /// The classes that were trained on, in ascending order.
    pub data_classes: &'a [usize],
    /// The mean features of each of them in the data.
    pub data_means: Vec<&'a [f32]>,
    /// The part of [`TOTAL_LOSS_BUDGET`] that earlier fine-tunings have used.
    pub previous_loss: f64,
    /// The number of earlier fine-tunings on this data. A repetition gets none of the budget.
    pub repetition_count: u32,
}

/// A probe that the old outputs classify correctly.
pub(super) struct CorrectProbe {
    pub label: usize,
    /// The best new score minus the best old one. Above 0, the probe is lost.
    pub margin: f32,
}

impl Guard<'_> {
    /// The decrease in correct probes. A gain on the data's classes does not offset a loss on the others, or vice versa.
    pub fn count_lost(&self, before: &[CorrectProbe], after: &[CorrectProbe]) -> usize {
        let count = |probes: &[CorrectProbe], is_in_data: bool| {
            probes.iter().filter(|probe| self.data_classes.binary_search(&probe.label).is_ok() == is_in_data).count()
        };
        [false, true].map(|is_in_data| count(before, is_in_data).saturating_sub(count(after, is_in_data))).iter().sum()
    }

    pub fn compute_max_lost_count(&self, config: &ProbeConfig) -> usize {
        if self.repetition_count > 0 {
            return 0;
        }
        ((TOTAL_LOSS_BUDGET - self.previous_loss).max(0.0) * BUDGET_SHARE * config.count as f64) as usize
    }

    /// Passes the same probes and labels to `measure` on each call, in batches for `output_count` values a probe.
    pub fn classify_probes(
        &self,
        config: &ProbeConfig,
        output_count: usize,
        measure: impl Fn(&[f32], &[usize]) -> Vec<CorrectProbe>,
    ) -> Vec<CorrectProbe> {
        let feature_count = self.gaussians.count_features();
        let overall_mean = self.gaussians.compute_overall_mean();
        let added_noise = config.noise_slope * self.gaussians.compute_variance_ratio();
        let noise_scale = (config.min_noise_scale + added_noise).min(config.max_noise_scale);
        let (mut generator, mut correct) = (Generator::seed_from_u64(u64::MAX), Vec::new());
        let labels = self.gaussians.draw_labels(config.count, &mut generator);
        for labels in labels.chunks(choose_batch_size(feature_count.max(output_count))) {
            let mut features = self.gaussians.draw_features(labels, noise_scale, &mut generator);
            for (row, &label) in features.chunks_exact_mut(feature_count).zip(labels) {
                let class_mean = self.gaussians.get_mean(label);
                let data_mean = self.data_means.choose(&mut generator).copied().unwrap_or(class_mean);
                let smallness = (SMALL_CLASS_SIZE / self.gaussians.image_counts[label] as f32).min(1.0);
                let attraction = config.attraction + smallness * config.small_class_attraction;
                for (index, value) in row.iter_mut().enumerate() {
                    *value += config.shrinkage * (overall_mean[index] - class_mean[index])
                        + attraction * (data_mean[index] - class_mean[index]);
                }
            }
            correct.extend(measure(&features, labels));
        }
        correct
    }
}

/// The smallest offset, from 0, that the margins of at most `max_lost_count` of `probes` exceed.
pub(super) fn choose_offset(probes: &[CorrectProbe], max_lost_count: usize) -> f32 {
    let mut margins: Vec<_> = probes.iter().map(|probe| probe.margin).collect();
    margins.sort_by(|a, b| b.total_cmp(a));
    margins.get(max_lost_count).map_or(0.0, |margin| margin.max(0.0))
}
