//! The training loop of a run, for any objective.

use std::ops::ControlFlow;

use super::{error::TrainingError, observer::TrainingObserver, warning::Warning};
use crate::{Error, Fit, Generator, Objective, Outcome, Score, Segment, State, StopReason, config::TrainerConfig};

/// The training images that score the start and the end of each phase of a run that has several.
const MAX_SCORED_COUNT: usize = 512;

/// Where the loop starts.
pub(super) enum LoopStart {
    Initial { parameters: Vec<f32>, generator: Generator },
    Saved(Box<State>),
}

pub(super) fn run_training_loop<'a>(
    objective: &'a mut dyn Objective,
    validation: Option<&'a mut dyn Objective>,
    segments: Vec<Segment>,
    config: &TrainerConfig,
    start: LoopStart,
    on_epoch: impl FnMut(&State) -> ControlFlow<()> + Send,
) -> Result<Outcome, TrainingError> {
    let settings = config.get_settings();
    let epoch_count = config.count_epochs(objective.get_example_count());
    let mut fit = Fit::new(objective, segments, epoch_count)
        .with_sampler(config.sampler)
        .with_validation(validation)
        .with_last_epoch_kept(config.has_phases && settings.patience.is_none())
        .with_max_scored_count(if config.has_phases { MAX_SCORED_COUNT } else { usize::MAX })
        .with_target_loss(settings.target_loss)
        .with_patience(settings.patience);
    let state = match start {
        LoopStart::Initial { parameters, generator } => fit.start(parameters, config.trainer.clone(), generator)?,
        LoopStart::Saved(mut state) => {
            state.attach_trainer(&config.trainer)?;
            *state
        }
    };
    fit.run(state, on_epoch).map_err(|cause| match cause {
        Error::Diverged { .. } => TrainingError::Diverged { cause, settings: settings.clone().into() },
        cause => cause.into(),
    })
}

/// Warns if training made the network worse than its `first` score, or missed its target.
pub(super) fn check_outcome(
    first: Score,
    outcome: &Outcome,
    config: &TrainerConfig,
    observer: &mut dyn TrainingObserver,
) {
    let settings = config.get_settings();
    let last = outcome.history[outcome.history.len() - 1].train;
    let (first_loss, last_loss) = (first.loss, last.loss);
    // The first score is on unshifted images and the later ones are not, so a small rise means nothing.
    if last_loss > 1.1 * first_loss && last.misclassified > (2.0 * first.misclassified).clamp(0.05, 0.25) {
        observer.on_warning(&Warning::LossIncreased { first_loss, last_loss, settings: settings.clone().into() });
    }
    if let Some(target_loss) = settings.target_loss.filter(|_| outcome.stop_reason != StopReason::TargetLoss) {
        observer.on_warning(&Warning::TargetLossMissed { target_loss, last_loss });
    }
}
