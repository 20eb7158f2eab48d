use pyranet_kernels::{Loss, ShapeError, image::Examples};
use pyranet_models::{FineTuningMethod, Model, TensorInfo, TrainingSettings, loss::TrainingLoss};

use crate::{
    Error, Generator, Objective, Segment,
    config::{ConfigError, FineTuningSettings, TrainerDefaults, TrainingOptions},
    fine_tuning::FineTuningRun,
    memory::Allocation,
    self_organisation::{Organised, SelfOrganizer},
};

/// Implemented by each family's architecture.
pub(crate) trait Family {
    /// The parameters of a new network, before any self-organisation.
    fn create_initial_parameters(&self, generator: &mut Generator) -> Result<Vec<f32>, ShapeError>;

    /// Grows the planes that a new network or `fine_tuning` lacks. `None` if the family does not self-organise.
    fn self_organize(
        &self,
        _organizer: SelfOrganizer<'_>,
        _fine_tuning: Option<&FineTuningRun<'_>>,
    ) -> Result<Option<Organised>, Error> {
        Ok(None)
    }

    /// How trainers may change `tensor`.
    fn create_segment(&self, tensor: TensorInfo) -> Segment {
        tensor.into()
    }

    /// What the outputs are multiplied by before `loss`. Fails if the family cannot train on `loss`.
    fn get_logit_scale(&self, _loss: Loss) -> Result<f64, ShapeError> {
        Ok(1.0)
    }

    /// The objective on the CPU kernels.
    fn create_fused_objective(
        &self,
        examples: Examples,
        loss: TrainingLoss,
        uses_mini_batches: bool,
    ) -> Result<Box<dyn Objective>, ShapeError>;

    /// The fused GPU step, if the family has one.
    #[cfg(feature = "wgpu")]
    fn create_gpu_config(&self, _loss: TrainingLoss) -> Option<pyranet_models::gpu::FusedConfig> {
        None
    }

    /// What a lack of memory for the network is reported as.
    fn get_allocation(&self) -> Allocation;

    /// The memory of a pass of the CPU kernels over `image_count` images.
    fn estimate_fused_pass_bytes(&self, image_count: usize, is_training: bool) -> Result<usize, ShapeError>;

    /// Whether a model records which images must not calibrate a rejection threshold, given whether it `rejects`.
    fn records_training_images(&self, rejects: bool) -> bool;

    /// Fails if `changes` or `options` has a setting that does not apply to `source`, which has this architecture.
    fn get_fine_tuning_defaults(
        &self,
        source: &Model,
        changes: &FineTuningSettings,
        options: &TrainingOptions,
    ) -> Result<TrainerDefaults, ConfigError>;

    /// What feature replay trains, as a clause.
    fn describe_feature_replay(&self) -> &'static str;

    /// The past participle for what happens to the outputs when classes are added.
    fn describe_added_outputs(&self) -> &'static str;
}

/// The settings of the last run that trained all of `model`.
pub(super) fn find_last_settings(model: &Model) -> Option<&TrainingSettings> {
    let record =
        model.iter_training_records().rfind(|record| record.method != Some(FineTuningMethod::FeatureReplay))?;
    Some(&record.settings)
}

/// Gives `defaults` the loss of `model`, and the trainer and balance of its last full training.
pub(super) fn inherit_settings(mut defaults: TrainerDefaults, model: &Model) -> TrainerDefaults {
    defaults.loss = model.get_loss();
    if let Some(settings) = find_last_settings(model) {
        defaults.optimizer = settings.optimizer.parse().unwrap_or(defaults.optimizer);
        defaults.balance = settings.balance;
    }
    defaults
}
