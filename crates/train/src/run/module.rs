//! Training any Burn module through the same validation, splits and loop as the built-in networks.

use std::ops::ControlFlow;

use pyranet_data::Splits;
use pyranet_models::{ImageNetwork, Normalization, flat};

use super::{
    data::{ImageFormat, SplitSource},
    error::TrainingError,
    fitting::{LoopStart, check_outcome, run_training_loop},
    holdout::TrainingSplit,
    loading::check_copy,
    observer::WarningCollector,
    validation::{check_split_classes, validate_splits},
    warning::Warning,
};
use crate::{Generator, Outcome, Segment, State, config::TrainerConfig, objectives::ModuleObjective};

/// What [`train_module`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct ModuleResult<M> {
    /// The module with the kept epoch's parameters and running statistics.
    pub module: M,
    /// The scores of each epoch, and why the loop stopped.
    pub outcome: Outcome,
    /// The test split without the images that are also training images.
    pub test: Option<pyranet_data::Dataset>,
    /// Whatever makes the result doubtful.
    pub warnings: Vec<Warning>,
}

/// Validates `splits`, holds out validation images and trains the module that `create_module` makes on an autodiff
/// device. Its outputs stand for the classes of `splits.train`. Breaking from `on_epoch` interrupts the run.
pub fn train_module<M: ImageNetwork>(
    splits: Splits,
    normalization: Normalization,
    config: &TrainerConfig,
    create_module: impl FnOnce(&mut Generator) -> M,
    on_epoch: impl FnMut(&State) -> ControlFlow<()> + Send,
) -> Result<ModuleResult<M>, TrainingError> {
    let observer = &mut WarningCollector { observer: &mut (), warnings: Vec::new() };
    let (size, channels) = (splits.train.images.size(), splits.train.images.channels());
    let mut splits =
        SplitSource::Decoded(splits).load(ImageFormat { size, channels: channels.into() }, None, false, observer)?;
    check_split_classes(&splits, &splits.train.classes, false)?;
    validate_splits(&mut splits, observer)?;
    // The objective holds the images as `f32`.
    check_copy(&splits.train, size_of::<f32>() * splits.train.images.len())?;
    let classes = splits.train.classes.clone();
    let mut split = TrainingSplit::new(splits.train, splits.validation, config, observer)?;

    let module = create_module(&mut split.generator);
    let segments = flat::tensors(&module).into_iter().map(Segment::from).collect();
    let start = LoopStart::Initial { parameters: flat::parameters(&module), generator: split.generator.clone() };
    let (examples, validation) = split.take_examples(&classes, normalization, config)?;
    let mut objective = ModuleObjective::new(module, &examples, config.get_loss())?.with_images_per_pass(256);
    let mut validation = validation.map(|examples| objective.create_validation_objective(&examples)).transpose()?;
    let validation = validation.as_mut().map(|objective| objective as _);
    let outcome = run_training_loop(&mut objective, validation, segments, config, start, on_epoch)?;
    check_outcome(outcome.history[0].train, &outcome, config, observer);
    Ok(ModuleResult {
        module: objective.create_trained_module(&outcome.parameters),
        outcome,
        test: splits.test,
        warnings: std::mem::take(&mut observer.warnings),
    })
}
