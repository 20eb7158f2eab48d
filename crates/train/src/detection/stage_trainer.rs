//! The training of one stage: AdamW steps, with a search for negatives before each part of them.

use std::ops::RangeInclusive;

use itertools::Itertools;
use pyranet_kernels::{ShapeError, pyranet::TilePass};
use pyranet_models::detector::{Candidate, Stage, StageNetwork};
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde_json::Value;

use super::{
    loss::add_tile_gradient,
    mining::Miner,
    plan::{StagePlan, find_quantile},
    sampler::{Positive, WindowSampler, create_generator},
    scene::SceneKind,
    state::{DetectorState, FinishedStage, Negative, NegativePool, StageState},
};
use crate::{
    Error,
    run::{Event, Progress, TrainingObserver},
    trainers::{AdamW, update_slice},
};

/// The share of the steps before each search for negatives.
const MINING_TIMES: [f32; 5] = [0.0, 0.12, 0.3, 0.5, 0.7];
const TILES_PER_STEP: usize = 2;
const STEPS_PER_REPORT: usize = 100;
const SCENES_PER_REPORT: usize = 16;
/// For each epoch, a search ends after this many windows, negatives or passes over the photographs of each kind.
const WINDOWS_PER_EPOCH: usize = 3_000_000;
const NEGATIVES_PER_EPOCH: usize = 6_000;
const LABELLED_PASSES_PER_EPOCH: f32 = 0.2;
const BACKGROUND_PASSES_PER_EPOCH: f32 = 20.0;
/// Bounds the memory of a long run.
const MAX_NEGATIVE_COUNT: usize = 300_000;
/// What the pass rate may bring a threshold to.
const THRESHOLD_BOUNDS: RangeInclusive<f32> = -4.0..=0.0;
const INHERITED_COUNT: usize = 5000;
/// A negative with a higher score is hard.
const HARD_SCORE: f32 = -2.0;
/// So is one above this quantile of the pool.
const HARD_QUANTILE: f32 = 0.9;
/// A negative above this quantile of the objects' scores is suspect.
const SUSPECT_QUANTILE: f32 = 0.4;
/// The windows of objects that a threshold is estimated from.
const POSITIVE_SAMPLE_COUNT: usize = 4096;

/// What a random choice is for.
#[derive(Clone, Copy)]
enum Stream {
    Initialization,
    Step,
    SceneOrder,
    Mining,
    Positives,
}

pub(super) struct StageTrainer<'a> {
    pub plan: &'a StagePlan,
    pub sampler: &'a WindowSampler<'a>,
    pub earlier_stages: &'a [StageNetwork],
    /// Its index among the stages of all cascades.
    pub index: usize,
    pub epoch_count: usize,
    pub seed: u64,
    pub identity: &'a Value,
}

impl StageTrainer<'_> {
    /// Continues `state.current` to its end, and moves it to `state.finished`.
    pub fn train(&self, state: &mut DetectorState, observer: &mut dyn TrainingObserver) -> Result<(), Error> {
        let architecture = self.plan.stage.create_architecture(self.sampler.format.channels, self.count_classes());
        let network = architecture.geometry()?;
        if state.current.parameters.is_empty() {
            let parameters =
                architecture.initial_parameters(&mut self.create_generator(Stream::Initialization, 0, 0))?;
            let zeros = vec![0.0; parameters.len()];
            state.current = StageState {
                parameters,
                means: zeros.clone(),
                mean_squares: zeros,
                ..std::mem::take(&mut state.current)
            };
        }
        let mut optimizer = AdamW::default();
        optimizer.rate = self.plan.learning_rate;
        optimizer.weight_decay = self.plan.weight_decay;
        optimizer.warmup_share = 0.02;

        let mut gradients = vec![vec![0.0; network.parameters()]; TILES_PER_STEP];
        while state.current.step < self.plan.step_count {
            let progress = state.current.step as f32 / self.plan.step_count as f32;
            if MINING_TIMES.get(state.current.mining_count).is_some_and(|&time| progress >= time) {
                self.mine_negatives(state, observer)?;
            }
            let StageState { step, parameters, means, mean_squares, pool, .. } = &mut state.current;
            gradients.par_iter_mut().enumerate().for_each(|(tile, gradient)| {
                gradient.fill(0.0);
                let mut generator = self.create_generator(Stream::Step, *step, tile);
                add_tile_gradient(
                    &mut TilePass::new(&network, parameters),
                    self.sampler,
                    pool,
                    &mut generator,
                    gradient,
                );
            });
            let (total, others) = gradients.split_at_mut(1);
            for other in others {
                total[0].iter_mut().zip(other).for_each(|(sum, term)| *sum += *term);
            }
            update_slice(
                parameters,
                &total[0],
                means,
                mean_squares,
                optimizer.get_step(*step, 1, self.plan.step_count),
            );
            *step += 1;
            if step.is_multiple_of(STEPS_PER_REPORT) {
                self.report_progress(state, observer)?;
            }
        }
        let StageState { parameters, pool, .. } = std::mem::take(&mut state.current);
        if self.earlier_stages.len() + 1 < self.sampler.plan.stages.len() {
            state.current.pool.negatives = self.select_inherited(&self.create_network(parameters.clone())?, &pool);
        }
        state.finished.push(self.finish_stage(parameters, &pool)?);
        Ok(())
    }

    fn count_classes(&self) -> usize {
        self.sampler.plan.cascade.classes.len()
    }

    fn create_generator(&self, stream: Stream, major: usize, minor: usize) -> crate::Generator {
        create_generator(self.seed, [self.index << 8 | stream as usize, major, minor])
    }

    fn create_network(&self, parameters: Vec<f32>) -> Result<StageNetwork, ShapeError> {
        let stage = Stage { parameters, ..self.plan.stage.clone() };
        StageNetwork::new(stage, self.sampler.format.channels, self.count_classes())
    }

    fn report_progress(&self, state: &DetectorState, observer: &mut dyn TrainingObserver) -> Result<(), Error> {
        observer.on_progress(&Progress::of_detector(state, self.identity)).continue_value().ok_or(Error::Interrupted)
    }

    /// The scenes that one search may visit, in order.
    fn list_searched_scenes(&self, mining_index: usize) -> Vec<usize> {
        let mut indices = Vec::new();
        for (index, scene) in self.sampler.scenes.iter().enumerate() {
            let passes_per_epoch = match scene.kind {
                // Another search would find the same windows, which are all in the pool.
                SceneKind::Labelled if mining_index > 0 && !self.earlier_stages.is_empty() => continue,
                SceneKind::Labelled => LABELLED_PASSES_PER_EPOCH,
                SceneKind::Background => BACKGROUND_PASSES_PER_EPOCH,
                SceneKind::Crop => continue,
            };
            let pass_count = (passes_per_epoch * self.epoch_count as f32).ceil().min(500.0) as usize;
            indices.extend(std::iter::repeat_n(index, pass_count));
        }
        indices.shuffle(&mut self.create_generator(Stream::SceneOrder, mining_index, 0));
        indices
    }

    /// The first search keeps any window that reaches the stage, and the later ones those that it scores highly.
    /// `state` changes only at the end, so an interrupted search starts again.
    fn mine_negatives(&self, state: &mut DetectorState, observer: &mut dyn TrainingObserver) -> Result<(), Error> {
        let mining_index = state.current.mining_count;
        let network = (mining_index > 0).then(|| self.create_network(state.current.parameters.clone())).transpose()?;
        let scene_indices = self.list_searched_scenes(mining_index);
        let max_examined_count = (NEGATIVES_PER_EPOCH * self.epoch_count).min(MAX_NEGATIVE_COUNT);
        let max_count_per_scene = max_examined_count.div_ceil(scene_indices.len().clamp(1, 100));
        let miner = Miner { sampler: self.sampler, earlier_stages: self.earlier_stages };
        let (mut mined, mut image_count, mut examined_count, mut window_count) = (Vec::new(), 0, 0, 0);
        for batch in scene_indices.chunks(SCENES_PER_REPORT) {
            let mine_scene = |(offset, &scene_index)| {
                let mut generator = self.create_generator(Stream::Mining, mining_index, image_count + offset);
                miner.mine_scene(scene_index, max_count_per_scene, &mut generator)
            };
            let (negatives, window_counts): (Vec<_>, Vec<usize>) = batch.par_iter().enumerate().map(mine_scene).unzip();
            let mut negatives = negatives.concat();
            image_count += batch.len();
            examined_count += negatives.len();
            window_count += window_counts.iter().sum::<usize>();
            if let Some(network) = &network {
                let mut scores = self.score_negatives(network, &negatives).into_iter();
                negatives.retain(|_| scores.next().is_some_and(|score| score > HARD_SCORE - 1.0));
            }
            mined.extend(negatives);
            self.report_progress(state, observer)?;
            if examined_count >= max_examined_count || window_count >= WINDOWS_PER_EPOCH * self.epoch_count {
                break;
            }
        }
        if image_count > 0 {
            observer.on_event(&Event::NegativesMined { image_count, negative_count: mined.len() });
        }
        if mining_index == 0 {
            let pool = &mut state.current.pool;
            pool.first_mined = pool.negatives.len()..pool.negatives.len() + mined.len();
            let crops = self.sampler.scenes.iter().enumerate();
            let crops = crops.filter(|(_, scene)| scene.kind == SceneKind::Crop && scene.objects.is_empty());
            mined.extend(crops.map(|(scene_index, scene)| Negative { scene_index, pose: scene.pyramid.get_bounds() }));
        }
        state.current.pool.negatives.extend(mined);
        state.current.mining_count += 1;
        self.select_negatives(&mut state.current, network.as_ref());
        Ok(())
    }

    /// A negative of a labelled photograph that scores as well as most objects is probably an object without a label,
    /// and is left out until a later network scores it lower.
    fn select_negatives(&self, state: &mut StageState, network: Option<&StageNetwork>) {
        let pool = &mut state.pool;
        let Some(judge) = network.or(self.earlier_stages.last()) else {
            pool.usable_indices = (0..pool.negatives.len()).collect();
            return;
        };
        let object_scores = self.evaluate_positives(judge).into_iter().map(|(_, candidate)| candidate.score);
        let suspect_score = find_quantile(object_scores, SUSPECT_QUANTILE);
        let scores = self.score_negatives(judge, &pool.negatives);
        let is_usable = |&index: &usize| {
            scores[index] < suspect_score
                || self.sampler.scenes[pool.negatives[index].scene_index].kind != SceneKind::Labelled
        };
        pool.usable_indices = (0..scores.len()).filter(is_usable).collect();
        // A few hard negatives would be memorised, so a share of the pool counts as hard in any case.
        let hard_score = HARD_SCORE.min(find_quantile(scores.iter().copied().chain([0.0]), HARD_QUANTILE));
        let is_hard = |&index: &usize| network.is_some() && scores[index] > hard_score;
        pool.hard_indices = pool.usable_indices.iter().copied().filter(is_hard).collect();
    }

    /// The hardest negatives, which the next stage starts with, since few windows of easy data reach it.
    fn select_inherited(&self, network: &StageNetwork, pool: &NegativePool) -> Vec<Negative> {
        let negatives = pool.usable_indices.iter().map(|&index| pool.negatives[index]).collect_vec();
        let scores = self.score_negatives(network, &negatives);
        let ranks = (0..scores.len()).sorted_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        ranks.take(INHERITED_COUNT).map(|index| negatives[index]).collect()
    }

    fn score_negatives(&self, network: &StageNetwork, negatives: &[Negative]) -> Vec<f32> {
        let score_chunk = |negatives: &[Negative]| {
            let candidates = network.evaluate_windows(negatives, |negative, samples| {
                self.sampler.scenes[negative.scene_index].pyramid.sample(
                    &negative.pose,
                    network.get_format().size,
                    samples,
                );
                negative.pose
            });
            candidates.into_iter().map(|candidate| candidate.score)
        };
        negatives.par_chunks(16 * TilePass::LANE_COUNT).flat_map_iter(score_chunk).collect()
    }

    /// Augmented windows of objects, with what `network` makes of each.
    fn evaluate_positives(&self, network: &StageNetwork) -> Vec<(Positive, Candidate)> {
        let WindowSampler { scenes, plan, offset_errors, .. } = *self.sampler;
        let sampler = WindowSampler::new(scenes, plan, network.get_format(), offset_errors);
        let mut positives = Vec::new();
        let candidates = network.evaluate_windows(&(0..POSITIVE_SAMPLE_COUNT).collect_vec(), |&index, samples| {
            let positive = sampler.write_positive(&mut self.create_generator(Stream::Positives, index, 0), samples);
            positives.push(positive);
            positive.window
        });
        positives.into_iter().zip(candidates).collect()
    }

    fn finish_stage(&self, parameters: Vec<f32>, pool: &NegativePool) -> Result<FinishedStage, ShapeError> {
        let network = self.create_network(parameters.clone())?;
        let results = self.evaluate_positives(&network);
        let negative_scores = self.score_negatives(&network, &pool.negatives[pool.first_mined.clone()]);
        let passing_score = find_quantile(negative_scores.into_iter().chain([0.0]), 1.0 - self.plan.min_pass_rate);
        let max_threshold = passing_score.clamp(*THRESHOLD_BOUNDS.start(), *THRESHOLD_BOUNDS.end());
        let scores = results.iter().map(|(_, candidate)| candidate.score);
        let threshold = find_quantile(scores, 1.0 - self.plan.min_recall).min(max_threshold);
        let passed = results.iter().filter(|(_, candidate)| candidate.score >= threshold);
        let find_errors = |(positive, candidate): &(Positive, Candidate)| {
            let [right, down, width, height, roll] = candidate.pose.find_offset(&positive.target);
            [right, down, (width + height) / 2.0, (width - height) / 2.0, roll]
        };
        let errors = passed.map(find_errors).collect_vec();
        let offset_errors = std::array::from_fn(|axis| {
            (errors.iter().map(|error| error[axis].powi(2)).sum::<f32>() / errors.len().max(1) as f32).sqrt()
        });
        Ok(FinishedStage { parameters, threshold, offset_errors })
    }
}
