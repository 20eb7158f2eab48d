//! Draws feature vectors from stored statistics.

use pyranet_models::FeatureStatistics;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::low_rank::{multiply, view_rows};
use crate::Generator;

/// [`FeatureStatistics`] in `f32`.
pub(super) struct ClassGaussians {
    /// `[classes, features]`
    pub means: Vec<f32>,
    pub image_counts: Vec<u32>,
    directions: Vec<f32>,
    residual_deviations: Vec<f32>,
}

impl ClassGaussians {
    pub fn new(statistics: &FeatureStatistics) -> Self {
        let convert = |values: &[half::f16]| values.iter().map(|value| value.to_f32()).collect();
        Self {
            means: convert(&statistics.means),
            image_counts: statistics.image_counts.clone(),
            directions: convert(&statistics.directions),
            residual_deviations: convert(&statistics.residual_deviations),
        }
    }

    /// Gaussians with no variance.
    pub fn from_means(means: Vec<f32>, feature_count: usize) -> Self {
        Self {
            image_counts: vec![1; means.len() / feature_count],
            means,
            directions: Vec::new(),
            residual_deviations: vec![0.0; feature_count],
        }
    }

    pub fn count_features(&self) -> usize {
        self.residual_deviations.len()
    }

    pub fn count_classes(&self) -> usize {
        self.means.len() / self.count_features()
    }

    pub fn get_mean(&self, class: usize) -> &[f32] {
        &self.means[class * self.count_features()..][..self.count_features()]
    }

    /// The mean of the class means.
    pub fn compute_overall_mean(&self) -> Vec<f32> {
        let mut overall_mean = vec![0.0; self.count_features()];
        for mean in self.means.chunks_exact(self.count_features()) {
            overall_mean.iter_mut().zip(mean).for_each(|(sum, value)| *sum += value / self.count_classes() as f32);
        }
        overall_mean
    }

    /// The variance within a class divided by the variance between the class means, each summed over the features.
    pub fn compute_variance_ratio(&self) -> f32 {
        let within_variance: f32 =
            self.directions.iter().chain(&self.residual_deviations).map(|value| value * value).sum();
        let overall_mean = self.compute_overall_mean();
        let deviations = self.means.iter().zip(overall_mean.iter().cycle()).map(|(mean, overall)| mean - overall);
        let between_variance = deviations.map(|value| value * value).sum::<f32>() / (self.count_classes() - 1) as f32;
        within_variance / between_variance.max(f32::MIN_POSITIVE)
    }

    /// Equally likely classes.
    pub fn draw_labels(&self, count: usize, generator: &mut Generator) -> Vec<usize> {
        (0..count).map(|_| generator.random_range(0..self.count_classes())).collect()
    }

    /// A row for each of `labels`, with the standard deviations multiplied by `noise_scale`.
    pub fn draw_features(&self, labels: &[usize], noise_scale: f32, generator: &mut Generator) -> Vec<f32> {
        let directions = view_rows(&self.directions, self.count_features());
        let coefficients: Vec<f32> =
            (0..labels.len() * directions.nrows()).map(|_| generator.sample(StandardNormal)).collect();
        let coefficients = faer::MatRef::from_row_major_slice(&coefficients, labels.len(), directions.nrows());
        let mut features = multiply(coefficients, directions);
        for (row, &label) in features.chunks_exact_mut(self.count_features()).zip(labels) {
            for ((value, mean), deviation) in row.iter_mut().zip(self.get_mean(label)).zip(&self.residual_deviations) {
                *value = mean + noise_scale * (*value + deviation * generator.sample::<f32, _>(StandardNormal));
            }
        }
        features
    }
}
