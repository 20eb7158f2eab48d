//! The phases of the training loop for a new PyraNet with input planes. Each continues from the weights of the last.

use pyranet_kernels::{Score, image::AugmentedSample};
use rand::{RngExt, SeedableRng};

use super::{
    checkpoint::{ProcedureState, TrainingPhase},
    error::TrainingError,
    event::Event,
    loading::check_copy,
    phases::Phases,
};
use crate::{Generator, Outcome, State, StopReason, calibration::measure_invariance, config::TrainerConfig};

/// The probe is this many times shorter than a full phase.
const PROBE_DIVISOR: usize = 8;
/// Mirroring is used if mirrored images get at least this share of the accuracy of plain ones.
const MIN_MIRRORED_RATIO: f64 = 0.9;

/// What the training loop gave, over all its phases.
pub(super) struct LoopResult {
    /// That of the last phase. Its parameters have moved to the model.
    pub outcome: Outcome,
    /// That of the phase before, if the last one trained on the held-out images.
    pub validated: Option<Outcome>,
    /// The score on the training images before the first phase.
    pub initial_score: Score,
    pub flip: bool,
}

impl Phases<'_> {
    /// Runs the training loop's phases, from `saved` if the run is resumed. The model gets the final parameters.
    pub fn train(&mut self, saved: Option<(ProcedureState, State)>) -> Result<LoopResult, TrainingError> {
        let config = &self.config.training;
        let has_held_out = config.has_phases && self.split.held_out.is_some();
        // A rejection threshold holds only for the weights that it was calibrated on.
        let retrains = has_held_out && !self.split.is_own_validation && config.settings.reject_rate.is_none();
        let first_phase = if has_held_out && config.probes_flip { TrainingPhase::Probe } else { TrainingPhase::Train };
        let (procedure, mut saved_state) = saved.unzip();
        let mut procedure = procedure.unwrap_or(ProcedureState {
            phase: first_phase,
            flip: config.settings.flip,
            initial_score: None,
            validated: None,
        });
        self.observer.on_event(&Event::TrainingStarted { architecture: &self.model.architecture });
        loop {
            if procedure.phase == TrainingPhase::Retrain {
                self.merge_held_out()?;
            }
            let config = self.configure_phase(&procedure, retrains);
            let is_last = procedure.phase == if retrains { TrainingPhase::Retrain } else { TrainingPhase::Train };
            if is_last {
                self.keep_sample()?;
            }
            let generator = derive_generator(&self.split.generator, procedure.phase);
            let mut outcome = self.run_phase(config, &procedure, generator, saved_state.take())?;
            let initial_score = *procedure.initial_score.get_or_insert(outcome.history[0].train);
            if is_last {
                // This phase has no validation images, so its length came from the patience of the one before.
                if procedure.validated.as_ref().is_some_and(|earlier| earlier.stop_reason == StopReason::Patience)
                    && outcome.stop_reason == StopReason::Epochs
                {
                    outcome.stop_reason = StopReason::Patience;
                }
                self.model.parameters = std::mem::take(&mut outcome.parameters);
                return Ok(LoopResult { outcome, validated: procedure.validated, initial_score, flip: procedure.flip });
            }
            self.model.parameters.clone_from(&outcome.parameters);
            if procedure.phase == TrainingPhase::Probe {
                procedure.flip = self.probe_mirroring()?;
                procedure.phase = TrainingPhase::Train;
            } else {
                procedure.validated = Some(outcome);
                procedure.phase = TrainingPhase::Retrain;
            }
        }
    }

    fn configure_phase(&self, procedure: &ProcedureState, retrains: bool) -> TrainerConfig {
        let mut config = self.config.training.clone();
        config.sampler.augmentation.flip = procedure.flip;
        let mut epoch_count = config.count_epochs(self.split.train.labels.len());
        if retrains && config.settings.epoch_limit.is_none() {
            // The two full phases share the default length.
            epoch_count = epoch_count.div_ceil(2);
        }
        let settings = &mut config.settings;
        if procedure.phase == TrainingPhase::Probe {
            epoch_count = epoch_count.div_ceil(PROBE_DIVISOR);
            (settings.patience, settings.target_loss) = (None, None);
        }
        if let Some(validated) = &procedure.validated
            && settings.patience.take().is_some()
        {
            epoch_count = validated.kept_epoch.max(1);
        }
        settings.epoch_limit = Some(epoch_count);
        config
    }

    /// Comparing runs with and without mirroring does not work: they can tie where mirroring merges two classes.
    fn probe_mirroring(&mut self) -> Result<bool, TrainingError> {
        let (images, labels) = self.select_calibration_images()?;
        let classifier = self.create_classifier(self.model.clone(), images.len())?;
        let mirroring = AugmentedSample { flip: true, ..AugmentedSample::default() };
        let invariance = measure_invariance(&classifier, &images, &labels, mirroring)?;
        let flip = invariance.retains_accuracy(MIN_MIRRORED_RATIO);
        self.observer.on_event(&Event::MirroringProbed {
            accuracy: invariance.accuracy,
            mirrored_accuracy: invariance.changed_accuracy,
            flip,
        });
        Ok(flip)
    }

    fn merge_held_out(&mut self) -> Result<(), TrainingError> {
        let held_out = self.split.held_out.as_ref().ok_or(TrainingError::NothingToHoldOut)?;
        check_copy(held_out, held_out.images.len())?;
        self.split.validates = false;
        Ok(self.split.train.append(held_out)?)
    }
}

/// Each phase makes its own random choices.
fn derive_generator(generator: &Generator, phase: TrainingPhase) -> Generator {
    let mut generator = generator.clone();
    match phase {
        TrainingPhase::Train => generator,
        _ => Generator::seed_from_u64(generator.random::<u64>() ^ phase as u64),
    }
}
