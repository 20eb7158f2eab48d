use pyranet_kernels::{ShapeError, ensure_shape, image::Examples};
use pyranet_models::{Augmentation, FineTuningMethod, Model, PyraNetArchitecture, loss::TrainingLoss};

use super::family::{Family, find_last_settings, inherit_settings};
use crate::{
    Generator, Objective,
    config::{ConfigError, FineTuningSettings, TrainerDefaults, TrainingOptions},
    fine_tuning::{ReplayObjective, create_replay_trainer},
    memory::Allocation,
    objectives::fused,
    trainers::Optimizer,
};

/// At the rate of a new network, a few images undo what the model has learnt.
const FINE_TUNING_RATE: f32 = 0.001;

impl Family for PyraNetArchitecture {
    fn create_initial_parameters(&self, generator: &mut Generator) -> Result<Vec<f32>, ShapeError> {
        self.initial_parameters(generator)
    }

    fn create_fused_objective(
        &self,
        examples: Examples,
        loss: TrainingLoss,
        uses_mini_batches: bool,
    ) -> Result<Box<dyn Objective>, ShapeError> {
        let network = self.geometry()?;
        if self.input_planes.is_some() {
            return Ok(Box::new(fused::FusedPlanesObjective { network, examples, loss }));
        }
        ensure_shape!(loss == loss.loss.into(), "on the CPU kernels, dropout and label smoothing need input planes");
        Ok(Box::new(fused::FusedPyraNetObjective::new(network, examples, loss.loss, uses_mini_batches)))
    }

    #[cfg(feature = "wgpu")]
    fn create_gpu_config(&self, loss: TrainingLoss) -> Option<pyranet_models::gpu::FusedConfig> {
        Some(pyranet_models::gpu::FusedConfig::new(self.clone(), loss))
    }

    fn get_allocation(&self) -> Allocation {
        Allocation::PyraNet
    }

    fn estimate_fused_pass_bytes(&self, image_count: usize, _: bool) -> Result<usize, ShapeError> {
        let network = self.geometry()?;
        Ok(match network.as_block_network() {
            Some(network) => network.estimate_pass_bytes(image_count),
            None => network.estimate_pass_bytes(image_count),
        })
    }

    /// The record can be several times the size of a small network.
    fn records_training_images(&self, rejects: bool) -> bool {
        rejects
    }

    fn get_fine_tuning_defaults(
        &self,
        source: &Model,
        changes: &FineTuningSettings,
        options: &TrainingOptions,
    ) -> Result<TrainerDefaults, ConfigError> {
        let defaults = if self.input_planes.is_some() {
            if changes.method != FineTuningMethod::FeatureReplay && options.optimizer == Some(Optimizer::Lm.into()) {
                return Err(ConfigError::lm_with_input_planes());
            }
            TrainerDefaults::for_input_planes(self.input, self.sums_input_planes).into_single_phase()
        } else {
            TrainerDefaults::standard(self.input)
        };
        let mut defaults = inherit_settings(defaults, source);
        match changes.method {
            // The earlier images protect the old classes, and the full rate lets the features adapt to the new ones.
            FineTuningMethod::ImageReplay => {}
            FineTuningMethod::NoReplay | FineTuningMethod::ReplaceClasses => defaults.adam.rate = FINE_TUNING_RATE,
            FineTuningMethod::FeatureReplay => {
                check_feature_replay(source, options)?;
                defaults.optimizer = Optimizer::Adam;
                defaults.adam = create_replay_trainer(source);
                defaults.adam_epoch_count = ReplayObjective::MIN_EPOCH_COUNT;
                defaults.adam_step_count = ReplayObjective::MIN_STEP_COUNT;
                defaults.sampler.batch_size = ReplayObjective::BATCH_SIZE;
                (defaults.dropout, defaults.label_smoothing) = (0.0, 0.0);
                // Fixed features tolerate only the shifts that they were trained with.
                if find_last_settings(source).and_then(|settings| settings.shift).unwrap_or(0) == 0 {
                    defaults.sampler.augmentation =
                        Augmentation::with_shift(0, defaults.sampler.augmentation.shifted_share);
                }
            }
        }
        Ok(defaults)
    }

    fn describe_feature_replay(&self) -> &'static str {
        "the dense layers train on the CPU, beside replayed features of the old classes"
    }

    fn describe_added_outputs(&self) -> &'static str {
        "extended"
    }
}

fn check_feature_replay(source: &Model, options: &TrainingOptions) -> Result<(), ConfigError> {
    if options.optimizer == Some(Optimizer::Lm.into()) {
        return Err(ConfigError::NeedsOtherMethod { setting: "optimizer", value: Optimizer::Lm.to_string() });
    }
    match options.loss.filter(|&loss| loss != source.get_loss()) {
        Some(loss) => Err(ConfigError::NeedsOtherMethod { setting: "loss", value: loss.to_string() }),
        None => Ok(()),
    }
}
