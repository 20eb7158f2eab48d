use std::f64::consts::PI;

use burn::tensor::{Bool, DType, Device, Tensor};
use pyranet_kernels::InstructionSet;
use pyranet_models::AdamWStep;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    BatchSampler, Generator,
    parameter_map::{DecayRange, TrainableParameterMap},
    problem::{PendingScore, Point, Problem},
    vector::{PARALLEL_CHUNK_LENGTH, Vector},
};

/// What a mini-batch trainer needs for one epoch.
pub(crate) struct EpochContext<'a> {
    pub epoch_index: usize,
    pub epoch_count: usize,
    pub sampler: BatchSampler,
    pub generator: &'a mut Generator,
}

/// How the learning rate falls to zero over a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Schedule {
    /// Along half a cosine wave.
    Cosine,
    /// Along a straight line.
    Linear,
}

/// Adam with decoupled weight decay (Loshchilov and Hutter, 2019) on the mini-batches of a
/// [`BatchSampler`], with β₁ = 0.9, β₂ = 0.999 and ε = 10⁻⁸.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AdamW {
    /// The first learning rate; 0.01 by default.
    pub rate: f32,
    /// How it falls; along a cosine by default.
    pub schedule: Schedule,
    /// The share of the run over which the rate first rises from zero; 0 by default.
    pub warmup_share: f64,
    /// 0.05 by default. It applies to the segments that have [`has_weight_decay`](crate::Segment::has_weight_decay).
    pub weight_decay: f32,
    means: Vector,
    mean_squares: Vector,
}

impl Default for AdamW {
    fn default() -> Self {
        Self {
            rate: 0.01,
            schedule: Schedule::Cosine,
            warmup_share: 0.0,
            weight_decay: 0.05,
            means: Vector::default(),
            mean_squares: Vector::default(),
        }
    }
}

impl AdamW {
    /// The settings for fine-tuning a Neocognitron. They are tuned for batches of 16 images, all shifted.
    pub fn for_neocognitron() -> Self {
        Self { rate: 0.1, schedule: Schedule::Linear, weight_decay: 0.0, ..Self::default() }
    }

    pub(super) fn step(&mut self, point: &mut Point, problem: &mut Problem<'_>, context: EpochContext<'_>) {
        let EpochContext { epoch_index, epoch_count, sampler, generator } = context;
        let example_count = problem.objective.get_example_count();
        let draws = sampler.create_epoch_sampler(example_count, generator).sample_all();
        self.means.prepare_like(&point.position, 0.0);
        self.mean_squares.prepare_like(&point.position, 0.0);
        let decay_device = point.position.get_device().filter(|_| self.weight_decay != 0.0);
        let decay_mask = decay_device.map(|device| create_decay_mask(problem.map, &device));

        let steps_per_epoch = example_count.div_ceil(sampler.batch_size);
        let mut scores = Vec::new();
        for (step_index, batch) in (epoch_index * steps_per_epoch..).zip(draws.chunks(sampler.batch_size)) {
            scores.push(problem.evaluate_gradient(Some(batch), point));
            problem.commit_running_statistics(point);
            let step = self.get_step(step_index, epoch_count, steps_per_epoch);
            self.update_position(point, step, problem.map.get_decay_ranges(), decay_mask.as_ref());
            problem.map.project(&mut point.position);
        }
        point.score = sampler.average_scores(&PendingScore::read_all(scores), example_count);
        problem.evaluations.count_gradient_pass();
    }

    /// The coefficients of step `step_index` of a run, counted from 0.
    pub(crate) fn get_step(&self, step_index: usize, epoch_count: usize, steps_per_epoch: usize) -> AdamWStep {
        let progress = step_index as f64 / (epoch_count as f64 * steps_per_epoch as f64);
        let warmup = if progress < self.warmup_share { progress / self.warmup_share } else { 1.0 };
        let decay = match self.schedule {
            Schedule::Cosine => 0.5 + 0.5 * (PI * progress).cos(),
            Schedule::Linear => 1.0 - progress,
        };
        AdamWStep::new(self.rate * warmup as f32 * decay as f32, self.weight_decay, step_index)
    }

    /// `decay_ranges` selects the decayed values in main memory, and `decay_mask` those on a device.
    fn update_position(
        &mut self,
        point: &mut Point,
        step: AdamWStep,
        decay_ranges: &[DecayRange],
        decay_mask: Option<&Tensor<1, Bool>>,
    ) {
        match (&mut point.position, &point.gradient, &mut self.means, &mut self.mean_squares) {
            (Vector::Host(weights), Vector::Host(gradient), Vector::Host(means), Vector::Host(mean_squares)) => {
                let chunks = (
                    weights.par_chunks_mut(PARALLEL_CHUNK_LENGTH),
                    gradient.par_chunks(PARALLEL_CHUNK_LENGTH),
                    means.par_chunks_mut(PARALLEL_CHUNK_LENGTH),
                    mean_squares.par_chunks_mut(PARALLEL_CHUNK_LENGTH),
                );
                chunks.into_par_iter().enumerate().for_each(|(index, (weights, gradient, means, mean_squares))| {
                    let to_chunk_index =
                        |offset: usize| offset.saturating_sub(index * PARALLEL_CHUNK_LENGTH).min(gradient.len());
                    for DecayRange { range, has_weight_decay } in decay_ranges {
                        let (start, end) = (to_chunk_index(range.start), to_chunk_index(range.end));
                        update_slice(
                            &mut weights[start..end],
                            &gradient[start..end],
                            &mut means[start..end],
                            &mut mean_squares[start..end],
                            if *has_weight_decay { step } else { AdamWStep { decay_factor: 1.0, ..step } },
                        );
                    }
                });
            }
            (
                Vector::Device(weights),
                Vector::Device(gradient),
                Vector::Device(means),
                Vector::Device(mean_squares),
            ) => {
                let [first_beta, second_beta] = AdamWStep::BETAS;
                *means = means.clone() * first_beta + gradient.clone() * (1.0 - first_beta);
                *mean_squares = mean_squares.clone() * second_beta + gradient.clone().square() * (1.0 - second_beta);
                let divisors = (mean_squares.clone() * step.square_scale).sqrt() + AdamWStep::EPSILON;
                if let Some(mask) = decay_mask {
                    *weights = weights.clone().mask_where(mask.clone(), weights.clone() * step.decay_factor);
                }
                *weights = weights.clone() - means.clone() * step.step_size / divisors;
            }
            _ => unreachable!("a point's vectors are all in main memory or all on a device"),
        }
    }
}

#[cfg(feature = "wgpu")]
impl AdamW {
    /// The means, then the mean squares, of `length` parameters.
    pub(crate) fn join_moments(&self, length: usize, device: &Device) -> Tensor<1> {
        if self.means.len() == 0 {
            return Tensor::zeros([2 * length], (device, DType::F32));
        }
        Tensor::cat(vec![self.means.to_tensor(device), self.mean_squares.to_tensor(device)], 0)
    }

    /// The inverse of [`Self::join_moments`].
    pub(crate) fn split_moments(&mut self, moments: Tensor<1>) {
        let length = moments.dims()[0] / 2;
        self.means = Vector::Device(moments.clone().narrow(0, 0, length));
        self.mean_squares = Vector::Device(moments.narrow(0, length, length));
    }
}

/// True for each value of a position that has weight decay.
fn create_decay_mask(map: &TrainableParameterMap, device: &Device) -> Tensor<1, Bool> {
    let mut mask = Tensor::<1>::zeros([map.get_trainable_count()], (device, DType::F32));
    for decay in map.get_decay_ranges().iter().filter(|decay| decay.has_weight_decay) {
        mask = mask.slice_fill(decay.range.clone(), 1.0);
    }
    mask.greater_elem(0.0)
}

pub(crate) fn update_slice(
    weights: &mut [f32],
    gradient: &[f32],
    means: &mut [f32],
    mean_squares: &mut [f32],
    step: AdamWStep,
) {
    let [first_beta, second_beta] = AdamWStep::BETAS;
    // A dead neuron's weights and moments decay to subnormal numbers, where arithmetic is slow.
    let flush = |value: f32| if value.abs() < 1e-30 { 0.0 } else { value };
    InstructionSet::vectorise(
        #[inline(always)]
        move || {
            for ((weight, &derivative), (mean, mean_square)) in
                weights.iter_mut().zip(gradient).zip(means.iter_mut().zip(mean_squares))
            {
                *mean = flush(first_beta * *mean + (1.0 - first_beta) * derivative);
                *mean_square = flush(second_beta * *mean_square + (1.0 - second_beta) * derivative * derivative);
                let divisor = (*mean_square * step.square_scale).sqrt() + AdamWStep::EPSILON;
                *weight = flush(step.decay_factor * *weight - step.step_size * *mean / divisor);
            }
        },
    );
}
