//! What a model stores about its training images, so that fine-tuning can preserve their classes.

use std::collections::BTreeMap;

use half::f16;
use pyranet_kernels::{ShapeError, ensure_shape};
use serde::{Deserialize, Serialize};

use crate::architecture::Architecture;

/// A Gaussian for each class over the input of one layer. The classes share the covariance
/// DᵀD + diag(r²), where D is `directions` and r is `residual_deviations`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FeatureStatistics {
    /// The layer whose input is described, counted from 0 at the image: a PyraNet's dense layer, or a
    /// Neocognitron's last stage. The statistics are valid while the layers below it are unchanged.
    pub layer_index: usize,
    /// The number of rows in `directions`.
    pub rank: usize,
    /// The number of images behind each class's mean.
    pub image_counts: Vec<u32>,
    /// The checksum of each data set that is included, and the number of fine-tunings that have trained on it.
    pub fine_tuning_counts: BTreeMap<String, u32>,
    /// The accuracy on samples of these Gaussians that fine-tunings have cost so far, from 0 to 1.
    pub accuracy_loss: f64,
    /// `[classes, features]`
    #[serde(skip)]
    pub means: Vec<f16>,
    /// `[rank, features]`
    #[serde(skip)]
    pub directions: Vec<f16>,
    /// `[features]`
    #[serde(skip)]
    pub residual_deviations: Vec<f16>,
}

impl FeatureStatistics {
    /// The largest `rank`.
    pub const MAX_RANK: usize = 32;
    pub(crate) const TENSOR_NAMES: [&str; 3] =
        ["statistics.means", "statistics.directions", "statistics.residual_deviations"];

    /// The length of the input of layer `layer_index`, if statistics may describe that layer.
    pub fn count_features(architecture: &Architecture, layer_index: usize) -> Result<usize, ShapeError> {
        architecture.get_family().count_features(layer_index)?.ok_or_else(|| {
            ShapeError(format!("the statistics' layer_index {layer_index} is neither a dense layer nor the last stage"))
        })
    }

    /// The shapes of the tensors in [`Self::TENSOR_NAMES`].
    pub(crate) fn get_shapes(&self, architecture: &Architecture) -> Result<[Vec<usize>; 3], ShapeError> {
        let feature_count = Self::count_features(architecture, self.layer_index)?;
        ensure_shape!(self.rank <= Self::MAX_RANK, "the statistics' rank is {}, above {}", self.rank, Self::MAX_RANK);
        Ok([vec![self.image_counts.len(), feature_count], vec![self.rank, feature_count], vec![feature_count]])
    }

    pub(crate) fn get_tensors(&self) -> [&[f16]; 3] {
        [&self.means, &self.directions, &self.residual_deviations]
    }

    pub(crate) fn get_tensors_mut(&mut self) -> [&mut Vec<f16>; 3] {
        [&mut self.means, &mut self.directions, &mut self.residual_deviations]
    }

    pub(crate) fn validate(&self, architecture: &Architecture, class_count: usize) -> Result<(), ShapeError> {
        ensure_shape!(
            self.image_counts.len() == class_count,
            "the statistics describe {} classes, expected {class_count}",
            self.image_counts.len()
        );
        ensure_shape!(!self.image_counts.contains(&0), "the statistics have a class with an image count of 0");
        ensure_shape!(
            (0.0..=1.0).contains(&self.accuracy_loss),
            "the statistics' accuracy_loss is {}, expected 0 to 1",
            self.accuracy_loss
        );
        let shapes = self.get_shapes(architecture)?;
        for ((name, shape), values) in Self::TENSOR_NAMES.iter().zip(shapes).zip(self.get_tensors()) {
            let expected: usize = shape.iter().product();
            ensure_shape!(values.len() == expected, "`{name}` has {} values, expected {expected}", values.len());
            ensure_shape!(values.iter().all(|value| value.is_finite()), "`{name}` has values that are not finite");
        }
        Ok(())
    }
}
