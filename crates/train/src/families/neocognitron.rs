use pyranet_kernels::{Loss, ShapeError, ensure_shape, image::Examples};
use pyranet_models::{Model, NeocognitronArchitecture, TensorInfo, loss::TrainingLoss};

use super::family::{Family, inherit_settings};
use crate::{
    Error, Generator, Objective, Segment,
    config::{ConfigError, FineTuningSettings, NeocognitronPreset, TrainerDefaults, TrainingOptions},
    fine_tuning::FineTuningRun,
    memory::Allocation,
    objectives::fused,
    self_organisation::{Organised, SelfOrganizer},
};

impl Family for NeocognitronArchitecture {
    fn create_initial_parameters(&self, _: &mut Generator) -> Result<Vec<f32>, ShapeError> {
        Ok(Vec::new())
    }

    fn self_organize(
        &self,
        mut organizer: SelfOrganizer<'_>,
        fine_tuning: Option<&FineTuningRun<'_>>,
    ) -> Result<Option<Organised>, Error> {
        match fine_tuning {
            Some(fine_tuning) => fine_tuning.enrol_classes(organizer).map(Some),
            None => organizer.organise(self.clone()).map(Some),
        }
    }

    /// Templates have unit length and are never negative, so their rate scale is 1/√(weights of a template).
    fn create_segment(&self, tensor: TensorInfo) -> Segment {
        let [_, tap_count, input_count] = tensor.shape[..] else { return tensor.into() };
        Segment { rate_scale: ((tap_count * input_count) as f32).sqrt().recip(), lower_bound: 0.0, ..tensor.into() }
    }

    fn get_logit_scale(&self, loss: Loss) -> Result<f64, ShapeError> {
        ensure_shape!(loss == Loss::CrossEntropy, "a Neocognitron is fine-tuned on cross-entropy only");
        Ok(self.logit_scale)
    }

    fn create_fused_objective(
        &self,
        examples: Examples,
        _: TrainingLoss,
        _: bool,
    ) -> Result<Box<dyn Objective>, ShapeError> {
        Ok(Box::new(fused::FusedNeocognitronObjective {
            layout: self.geometry()?,
            examples,
            logit_scale: self.logit_scale,
        }))
    }

    fn get_allocation(&self) -> Allocation {
        Allocation::Neocognitron
    }

    fn estimate_fused_pass_bytes(&self, image_count: usize, is_training: bool) -> Result<usize, ShapeError> {
        Ok(self.geometry()?.estimate_pass_bytes(image_count, is_training))
    }

    fn records_training_images(&self, _: bool) -> bool {
        true
    }

    fn get_fine_tuning_defaults(
        &self,
        source: &Model,
        _: &FineTuningSettings,
        options: &TrainingOptions,
    ) -> Result<TrainerDefaults, ConfigError> {
        Ok(inherit_settings(NeocognitronPreset::find_nearest(self).get_trainer_defaults(options)?, source))
    }

    fn describe_feature_replay(&self) -> &'static str {
        "only new planes of the last stage train"
    }

    fn describe_added_outputs(&self) -> &'static str {
        "enrolled"
    }
}
