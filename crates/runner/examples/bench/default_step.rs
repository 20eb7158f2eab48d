//! The time of one AdamW step of the default network, with the library's default recipe.

use anyhow::Result;
use pyranet_data::{Dataset, Splits};
use pyranet_models::{Engine, Model, loss::TrainingLoss};
use pyranet_train::{AugmentedSample, RunOptions, TrainingConfig, objectives, train_model};

use crate::{
    check::{compute_check, create_examples},
    timing::{Times, create_times, sample_median},
};

/// The length of a timed run.
const EPOCH_COUNT: usize = 4;

/// Times the epochs of [`train_model`]. The check is the loss of `model` on the first `batch_size` images, with label
/// smoothing but no dropout or augmentation, then its gradient.
pub fn measure_step(batch_size: usize, model: &Model, data: Dataset, engine: &Engine) -> Result<(Times, Vec<f32>)> {
    let mut config = TrainingConfig::default();
    let options = config.get_options_mut();
    options.epochs = Some(EPOCH_COUNT);
    options.batch_size = Some(batch_size);
    // Without a validation split, a run has one phase.
    options.validation = Some(0.0);

    let architecture = model.get_architecture();
    let resolved =
        config.resolve_for_channels(architecture.input(), architecture.get_channels(), data.classes.len(), &[])?;
    let training = resolved.get_training();

    let loss = TrainingLoss { dropout: 0.0, ..training.get_loss() };
    let mut objective =
        objectives::for_network(architecture, engine, create_examples(model, data.clone())?, loss, true)?;
    let samples: Vec<_> = (0..batch_size).map(AugmentedSample::plain).collect();
    let check = compute_check(&mut *objective, model.get_parameters(), Some(&samples));
    drop(objective);

    let step_count = EPOCH_COUNT * data.labels.len().div_ceil(batch_size);
    let seconds = sample_median(|| {
        let splits = Splits { train: data.clone(), validation: None, test: None };
        let options = RunOptions { engine: engine.clone(), omits_statistics: true, ..RunOptions::default() };
        let result = train_model(splits.into(), &config, options, &mut ()).expect("training failed");
        assert_eq!(result.model.get_parameters().len(), model.get_parameters().len(), "the model is not the default");
        result.outcome.history[EPOCH_COUNT].seconds / step_count as f64
    });
    Ok((create_times(seconds), check))
}
