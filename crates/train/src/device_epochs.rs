//! AdamW on the fused GPU kernels: several epochs, with their validation, for each readback.

use std::time::{Duration, Instant};

use burn::tensor::{Device, Tensor};
use pyranet_kernels::Score;
use pyranet_models::{MAX_TENSOR_LENGTH, gpu::AdamWLoop};

use crate::{
    BatchSampler, Error, Generator, Objective,
    objectives::read_scores,
    parameter_map::TrainableParameterMap,
    trainers::AdamW,
    vector::{Vector, sum_in_order},
};

/// A round has at least this many steps, unless the run ends sooner.
const MIN_ROUND_STEP_COUNT: usize = 32;
/// Rounds grow until they take this long, which makes the wait for a readback negligible and still
/// responds to an interrupt promptly. No result depends on their length.
const TARGET_ROUND_DURATION: Duration = Duration::from_millis(25);

/// What an epoch on the device produced.
pub(crate) struct FinishedEpoch {
    /// `None` for an epoch that the run can neither stop at nor keep.
    pub parameters: Option<Vector>,
    pub train: Score,
    pub validation: Option<Score>,
    /// Whether every parameter is finite. Known for the last epoch of a round.
    pub is_finite: Option<bool>,
}

pub(crate) struct DeviceEpochs {
    device_loop: AdamWLoop,
    device: Device,
    sampler: BatchSampler,
    example_count: usize,
    round_epoch_count: usize,
    max_round_epoch_count: usize,
    may_stop_early: bool,
}

impl DeviceEpochs {
    /// `None` unless `objective` is on the fused GPU kernels, and they can apply `map` and take a batch.
    pub fn new(
        objective: &mut dyn Objective,
        map: &TrainableParameterMap,
        sampler: BatchSampler,
        adam: &AdamW,
        parameters: &Vector,
        may_stop_early: bool,
    ) -> Result<Option<Self>, Error> {
        let example_count = objective.get_example_count();
        let Some(objective) = objective.as_device_objective() else { return Ok(None) };
        let Some(network) = objective.get_fused_network() else { return Ok(None) };
        let (config, device) = (network.get_config(), objective.get_device().clone());
        let updates = map.find_tensor_updates(&config.get_tensor_lengths()?);
        let fits_batch = sampler.batch_size.min(example_count) <= network.get_max_batch_size();
        let Some(updates) = updates.filter(|_| fits_batch) else { return Ok(None) };
        let moments = adam.join_moments(map.get_trainable_count(), &device);
        let device_loop =
            AdamWLoop::new(network, sampler.batch_size, &updates, parameters.to_tensor(&device), moments)?;
        // Each epoch of a round keeps a copy of the parameters, in case the run stops there.
        let max_round_epoch_count = device_loop.get_max_epoch_count().min(MAX_TENSOR_LENGTH / parameters.len()).max(1);
        let round_epoch_count = MIN_ROUND_STEP_COUNT.div_ceil(device_loop.get_steps_per_epoch());
        Ok(Some(Self {
            device_loop,
            device,
            sampler,
            example_count,
            round_epoch_count,
            max_round_epoch_count,
            may_stop_early,
        }))
    }

    /// Runs some epochs from `first_epoch`, of `total_epoch_count` in all, and leaves `adam` and
    /// `generator` as they are after the last.
    pub fn run_round(
        &mut self,
        adam: &mut AdamW,
        generator: &mut Generator,
        mut validation: Option<&mut (dyn Objective + '_)>,
        first_epoch: usize,
        total_epoch_count: usize,
    ) -> Result<Vec<FinishedEpoch>, Error> {
        let start = Instant::now();
        let epoch_count = self.round_epoch_count.min(self.max_round_epoch_count).min(total_epoch_count - first_epoch);
        let steps_per_epoch = self.device_loop.get_steps_per_epoch();
        let step_indices = first_epoch * steps_per_epoch..(first_epoch + epoch_count) * steps_per_epoch;
        let steps: Vec<_> = step_indices.map(|step| adam.get_step(step, total_epoch_count, steps_per_epoch)).collect();
        self.device_loop.set_steps(&steps);

        let (mut epochs, mut score_tensors) = (Vec::new(), Vec::new());
        for index in 0..epoch_count {
            let sampler = self.sampler.create_epoch_sampler(self.example_count, generator);
            self.device_loop.run_epoch(&sampler).map_err(|cause| Error::Device(cause.to_string()))?;
            let needs_parameters = self.may_stop_early || validation.is_some() || index + 1 == epoch_count;
            let parameters = needs_parameters.then(|| Vector::Device(self.device_loop.get_parameters()));
            let mut host_validation = None;
            if let (Some(objective), Some(parameters)) = (validation.as_deref_mut(), &parameters) {
                match objective.as_device_objective() {
                    Some(objective) => {
                        let tensor = parameters.to_tensor(objective.get_device());
                        score_tensors.push(objective.evaluate_on_device(tensor, None, false).0.to_device(&self.device));
                    }
                    None => host_validation = Some(objective.evaluate(&parameters.to_host(), None, None)),
                }
            }
            epochs.push(FinishedEpoch {
                parameters,
                train: Score::default(),
                validation: host_validation,
                is_finite: None,
            });
        }
        adam.split_moments(self.device_loop.get_moments());

        score_tensors.insert(0, self.device_loop.get_scores());
        // The parameters' sum, which is finite only if they all are, shares the readback as one more score.
        score_tensors.push(sum_in_order(self.device_loop.get_parameters()).expand([2]));
        let mut scores = read_scores(Tensor::cat(score_tensors, 0));
        epochs[epoch_count - 1].is_finite = scores.pop().map(|sum| sum.loss.is_finite());
        let (step_scores, validation_scores) = scores.split_at(steps.len());
        for (index, (epoch, step_scores)) in epochs.iter_mut().zip(step_scores.chunks(steps_per_epoch)).enumerate() {
            epoch.train = self.sampler.average_scores(step_scores, self.example_count);
            epoch.validation = epoch.validation.or(validation_scores.get(index).copied());
        }
        if start.elapsed() < TARGET_ROUND_DURATION {
            self.round_epoch_count = 2 * epoch_count;
        }
        Ok(epochs)
    }
}
