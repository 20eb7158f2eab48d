//! The Neocognitron's fine-tuning operations.

use pyranet_kernels::{Loss, ShapeError, image::Normalization};
use pyranet_models::{Model, NeocognitronArchitecture};

use super::{
    extractor::LowerStages,
    guard::{attenuate_new_planes, remove_unused_planes},
    last_stage::{LastStage, count_source_planes, list_last_tensors, retain_planes},
};
use crate::{
    Generator, Segment,
    fine_tuning::{
        family::{Family, GuardInput},
        features::FeatureExtractor,
        guard::{Guard, GuardReport},
        sample::ImageSample,
    },
};

impl Family for NeocognitronArchitecture {
    fn enrols_classes(&self) -> bool {
        true
    }

    fn choose_statistics_layer(&self, _: usize) -> Result<usize, ShapeError> {
        Ok(self.stages.len().saturating_sub(1))
    }

    fn create_extractor(
        &self,
        parameters: &[f32],
        _: Normalization,
        layer_index: usize,
    ) -> Result<Box<dyn FeatureExtractor>, ShapeError> {
        Ok(Box::new(LowerStages::new(self, parameters, layer_index)?))
    }

    /// The new classes have no planes until they are enrolled.
    fn extend_classes(&mut self, _: &mut Vec<f32>, class_count: usize) -> Result<(), ShapeError> {
        self.classes = class_count;
        Ok(())
    }

    fn retain_classes(&mut self, parameters: &mut Vec<f32>, is_kept: &[bool]) -> Result<(), ShapeError> {
        let is_plane_kept: Vec<_> = self.labels.iter().map(|&label| is_kept[label]).collect();
        retain_planes(self, parameters, &is_plane_kept)?;
        let kept_classes: Vec<_> = (0..is_kept.len()).filter(|&class| is_kept[class]).collect();
        for label in &mut self.labels {
            *label = kept_classes.partition_point(|class| class < label);
        }
        self.classes = kept_classes.len();
        Ok(())
    }

    /// The last stage has no planes until the classes are enrolled.
    fn replace_classes(
        &mut self,
        parameters: &mut Vec<f32>,
        class_count: usize,
        _: Loss,
        _: &mut Generator,
    ) -> Result<(), ShapeError> {
        retain_planes(self, parameters, &vec![false; self.labels.len()])?;
        self.classes = class_count;
        Ok(())
    }

    /// Splits the last stage's templates into a frozen segment of the old planes and a segment of the new ones.
    fn freeze_old_outputs(&self, segments: &mut Vec<Segment>) -> Result<bool, ShapeError> {
        let [name, _] = list_last_tensors(self);
        let index = segments.iter().position(|segment| segment.tensor.name == name && !segment.tensor.shape.is_empty());
        let index = index.ok_or_else(|| ShapeError(format!("there is no segment for the tensor `{name}`")))?;
        let (old_plane_count, plane_count) = (self.labels.len(), segments[index].tensor.shape[0]);
        if plane_count <= old_plane_count {
            return Ok(false);
        }
        let mut old_templates = Segment { frozen: true, ..segments[index].clone() };
        old_templates.tensor.shape[0] = old_plane_count;
        segments[index].tensor.shape[0] = plane_count - old_plane_count;
        segments.insert(index, old_templates);
        Ok(true)
    }

    /// Those that have a new plane.
    fn list_trained_classes(&self, source: &Model, sample: &ImageSample, _: bool) -> Vec<usize> {
        let new_labels = self.labels.get(count_source_planes(self, source)..).unwrap_or_default();
        sample.list_classes().into_iter().filter(|class| new_labels.contains(class)).collect()
    }

    fn reconstruct_means(&self, parameters: &[f32], class_count: usize, norm: f32) -> Result<Vec<f32>, ShapeError> {
        Ok(LastStage::new(self)?.reconstruct_inputs(parameters, class_count, norm))
    }

    fn apply_guard(
        &mut self,
        parameters: &mut Vec<f32>,
        guard: &Guard<'_>,
        input: &GuardInput<'_>,
    ) -> Result<GuardReport, ShapeError> {
        let report = attenuate_new_planes(self, parameters, guard, count_source_planes(self, input.source))?;
        remove_unused_planes(self, parameters, input)?;
        Ok(report)
    }
}
