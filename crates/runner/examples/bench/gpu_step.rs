//! The time of one AdamW step on the fused GPU engine.

use anyhow::{Result, bail};
use burn::tensor::Device;
use pyranet_data::Dataset;
use pyranet_models::{Architecture, Augmentation, Model, TensorInfo, gpu::FusedConfig};
use pyranet_train::{BatchSampler, Fit, Generator, Objective, Optimizer, Trainer, objectives::GpuObjective};
use rand::SeedableRng;

use crate::{
    check::{compute_check, create_examples},
    timing::{Times, create_times, sample_median},
};

/// The length of a timed run, which includes its readbacks and the recording of its dispatches.
const STEP_COUNT: usize = 4000;

/// Whole runs of the real training loop. The check is the starting loss, then its gradient.
pub fn measure_step(batch_size: usize, model: &Model, data: Dataset, device: &Device) -> Result<(Times, Vec<f32>)> {
    let Architecture::PyraNet(network) = model.get_architecture() else { bail!("the model must be a PyraNet") };
    let config = FusedConfig::new(network.clone(), model.get_loss());
    let sampler = BatchSampler { batch_size, augmentation: Augmentation::with_shift(1, 0.5) };
    let parameters = model.get_parameters().to_vec();

    let mut objective = GpuObjective::new(config, &create_examples(model, data)?, device)?;
    let check = compute_check(&mut objective, &parameters, None);

    let steps_per_epoch = objective.get_example_count().div_ceil(sampler.batch_size);
    let epoch_count = STEP_COUNT.div_ceil(steps_per_epoch);
    let segment = TensorInfo { name: "all".into(), shape: vec![parameters.len()], trainable: true };
    let mut fit = Fit::new(&mut objective, [segment], epoch_count).with_sampler(sampler);
    let seconds = sample_median(|| {
        let outcome = fit.train(parameters.clone(), Trainer::new(Optimizer::Adam), Generator::seed_from_u64(0));
        outcome.expect("training failed").history[epoch_count].seconds / (epoch_count * steps_per_epoch) as f64
    });
    Ok((create_times(seconds), check))
}
