//! What fine-tuning needs from a model family.

use pyranet_kernels::{Loss, ShapeError, image::Normalization};
use pyranet_models::Model;

use super::{
    features::FeatureExtractor,
    guard::{Guard, GuardReport},
    sample::ImageSample,
};
use crate::{Generator, Segment};

/// What a family's guard reads of a run of feature replay.
pub(super) struct GuardInput<'a> {
    pub source: &'a Model,
    /// The parameters with the plan's classes, before enrolment and training.
    pub initial_parameters: &'a [f32],
    pub sample: &'a ImageSample,
    /// The layer that the feature statistics describe.
    pub layer_index: usize,
}

/// The fine-tuning operations of one family's architecture.
///
/// `parameters` is the architecture's flat vector. A method that changes one keeps the other consistent with it.
pub(super) trait Family {
    /// Whether feature replay adds parameters and freezes all existing ones. If not, it trains the upper layers on
    /// replayed feature vectors.
    fn enrols_classes(&self) -> bool;

    /// The index of the layer whose input the feature statistics of a new model describe.
    fn choose_statistics_layer(&self, class_count: usize) -> Result<usize, ShapeError>;

    /// The layers below `layer_index`.
    fn create_extractor(
        &self,
        parameters: &[f32],
        normalization: Normalization,
        layer_index: usize,
    ) -> Result<Box<dyn FeatureExtractor>, ShapeError>;

    /// Replaces a single output z, which encodes two classes, with the outputs −z and z.
    fn split_single_output(&mut self, _parameters: &mut Vec<f32>) -> Result<(), ShapeError> {
        Ok(())
    }

    /// The inverse of [`Self::split_single_output`], if there are two outputs. It preserves every predicted label.
    fn join_two_outputs(&mut self, _parameters: &mut Vec<f32>) -> Result<(), ShapeError> {
        Ok(())
    }

    /// Appends classes until there are `class_count`, without changing any predicted label.
    fn extend_classes(&mut self, parameters: &mut Vec<f32>, class_count: usize) -> Result<(), ShapeError>;

    /// Removes each class whose entry in `is_kept` is false. The other classes' outputs are unchanged.
    fn retain_classes(&mut self, parameters: &mut Vec<f32>, is_kept: &[bool]) -> Result<(), ShapeError>;

    /// Replaces the last layer with an untrained one for `class_count` classes.
    fn replace_classes(
        &mut self,
        parameters: &mut Vec<f32>,
        class_count: usize,
        loss: Loss,
        generator: &mut Generator,
    ) -> Result<(), ShapeError>;

    /// Freezes the part of this architecture's last layer that feature replay must not change, among the `segments` of
    /// the network after enrolment. Returns false, and changes nothing, if no part of that layer would train.
    fn freeze_old_outputs(&self, _segments: &mut Vec<Segment>) -> Result<bool, ShapeError> {
        Ok(true)
    }

    /// The classes of `sample` that the run from `source` to this architecture has trained, in ascending order.
    fn list_trained_classes(&self, source: &Model, sample: &ImageSample, has_epochs: bool) -> Vec<usize>;

    /// A feature vector of length `norm` for each of the first `class_count` classes, derived from the parameters alone.
    /// The guard uses them as class means if the model has no statistics.
    fn reconstruct_means(&self, _parameters: &[f32], _class_count: usize, _norm: f32) -> Result<Vec<f32>, ShapeError> {
        Err(ShapeError("the model has no feature statistics".into()))
    }

    /// Changes the trained network until it loses no more of `guard`'s probes than the budget allows.
    fn apply_guard(
        &mut self,
        parameters: &mut Vec<f32>,
        guard: &Guard<'_>,
        input: &GuardInput<'_>,
    ) -> Result<GuardReport, ShapeError>;
}
