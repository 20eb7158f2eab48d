//! What a model stores about its training images, so that it can flag images that are unlike them.

use pyranet_kernels::{
    InstructionSet, ShapeError, ensure_shape,
    planes::{InputPlanes, PlaneKind},
};
use serde::{Deserialize, Serialize};

use crate::architecture::Architecture;

/// An ellipsoid around the [descriptors](crate::Classifier::compute_descriptors) of some training images: a Gaussian, cut at one
/// Mahalanobis distance. An image that is outside all of a model's regions is out of distribution.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DistributionRegion {
    /// Whether it describes grey copies of colour images, which the model was found to classify well.
    pub is_greyed: bool,
    /// `[descriptor length]`
    #[serde(skip)]
    pub mean: Vec<f32>,
    /// A square matrix W. A descriptor x is inside if the squared length of (x − mean)·W is at most 1.
    #[serde(skip)]
    pub whitening: Vec<f32>,
}

impl DistributionRegion {
    /// An image has no colour if the means and deviations of its colour planes add up to fewer levels than this.
    /// Scanners and cameras in night mode tint grey by about that much.
    pub(crate) const MIN_COLOUR_LEVEL: f32 = 3.0;
    /// The confidence in an image outside every region is multiplied by this, and divided by its distance.
    pub(crate) const OUTSIDE_CONFIDENCE_FACTOR: f32 = 0.5;

    /// The squared distance of `descriptor`, which is 1 on the boundary.
    pub fn compute_distance(&self, descriptor: &[f32]) -> f32 {
        let mut whitened = vec![0.0; self.mean.len()];
        InstructionSet::vectorise(
            #[inline(always)]
            || {
                let rows = self.whitening.chunks_exact(self.mean.len().max(1));
                for ((value, mean), row) in descriptor.iter().zip(&self.mean).zip(rows) {
                    whitened.iter_mut().zip(row).for_each(|(sum, weight)| *sum += (value - mean) * weight);
                }
            },
        );
        whitened.iter().map(|value| value * value).sum()
    }

    /// The names of the mean and the matrix of the region at `index` in a model file.
    pub(crate) fn format_tensor_names(index: usize) -> [String; 2] {
        ["mean", "whitening"].map(|tensor| format!("distribution.{index}.{tensor}"))
    }

    pub(crate) fn validate(&self, architecture: &Architecture) -> Result<(), ShapeError> {
        let length = count_descriptor_values(architecture)?;
        let (actual, expected) = ([self.mean.len(), self.whitening.len()], [length, length * length]);
        ensure_shape!(
            actual == expected,
            "a distribution's tensors have the lengths {actual:?}, expected {expected:?}"
        );
        ensure_shape!(
            self.mean.iter().chain(&self.whitening).all(|value| value.is_finite()),
            "a distribution has values that are not finite"
        );
        Ok(())
    }
}

pub(crate) fn count_descriptor_values(architecture: &Architecture) -> Result<usize, ShapeError> {
    let planes = architecture.get_input_planes();
    let planes = planes.ok_or_else(|| ShapeError("only a network with input planes has a distribution".into()))?;
    Ok(architecture.get_family().count_summary_values()? + usize::from(planes.kinds.contains(&PlaneKind::Colour)))
}

/// An image's `summary` and, if `planes` has colour, 1 for an image without any and otherwise 0. Grey is in the middle
/// of the colour planes' range, so the summary alone would not set it apart.
pub(crate) fn create_descriptor(planes: &InputPlanes, summary: &[f32]) -> Vec<f32> {
    let colour_planes = planes.find_planes(PlaneKind::Colour);
    if colour_planes.is_empty() {
        return summary.to_vec();
    }
    let compute_level = |plane: usize| {
        let (mean, deviation) = (summary[plane], summary[planes.count_planes() + plane]);
        (mean * planes.deviations[plane] + planes.means[plane]).abs() + deviation * planes.deviations[plane]
    };
    let is_grey = colour_planes.map(compute_level).sum::<f32>() < DistributionRegion::MIN_COLOUR_LEVEL;
    [summary, &[f32::from(is_grey)]].concat()
}

/// The distance of `descriptor` from the nearest of `regions`, if it is outside them all and there are any.
pub(crate) fn find_outside_distance(regions: &[DistributionRegion], descriptor: &[f32]) -> Option<f32> {
    let mut nearest: Option<f32> = None;
    for region in regions {
        let distance = region.compute_distance(descriptor);
        if distance <= 1.0 {
            return None;
        }
        nearest = Some(distance.min(nearest.unwrap_or(f32::MAX)));
    }
    nearest
}
