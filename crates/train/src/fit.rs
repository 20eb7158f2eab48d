//! The one training loop.

use std::{ops::ControlFlow, time::Instant};

use burn::tensor::Device;
use pyranet_kernels::{Score, ensure_shape, image::AugmentedSample};

#[cfg(feature = "wgpu")]
use crate::device_epochs::DeviceEpochs;
use crate::{
    BatchSampler, Epoch, Error, Evaluations, Generator, Objective, Outcome, Segment, State, StopReason, Trainer,
    parameter_map::TrainableParameterMap,
    problem::{Point, Problem, Progress, evaluate_vector},
    trainers::EpochContext,
    vector::Vector,
};

/// A training job: what to minimise, what to validate on, and when to stop.
pub struct Fit<'a> {
    objective: &'a mut dyn Objective,
    validation: Option<&'a mut dyn Objective>,
    map: TrainableParameterMap,
    sampler: BatchSampler,
    epoch_count: usize,
    target_loss: Option<f64>,
    patience: Option<usize>,
    keeps_last_epoch: bool,
    /// The examples that give the first and the final training score; `None` for all of them.
    scored_samples: Option<Vec<AugmentedSample>>,
}

impl<'a> Fit<'a> {
    /// A loss this many times the initial loss (or than 1, if that is larger) counts as divergence.
    const DIVERGENCE_FACTOR: f64 = 100.0;

    /// A job of at most `epoch_count` epochs on a vector made of `segments`.
    pub fn new(
        objective: &'a mut dyn Objective,
        segments: impl IntoIterator<Item = impl Into<Segment>>,
        epoch_count: usize,
    ) -> Self {
        Self {
            objective,
            validation: None,
            map: TrainableParameterMap::new(segments.into_iter().map(Into::into)),
            sampler: BatchSampler::default(),
            epoch_count,
            target_loss: None,
            patience: None,
            keeps_last_epoch: false,
            scored_samples: None,
        }
    }

    /// Sets the batch size and the augmentation of a mini-batch trainer.
    pub fn with_sampler(self, sampler: BatchSampler) -> Self {
        Self { sampler, ..self }
    }

    /// Keeps the epoch with the lowest loss on `validation`.
    pub fn with_validation(self, validation: Option<&'a mut dyn Objective>) -> Self {
        Self { validation, ..self }
    }

    /// Keeps the last epoch even if there is validation, which then only records the scores.
    pub fn with_last_epoch_kept(self, keeps_last_epoch: bool) -> Self {
        Self { keeps_last_epoch, ..self }
    }

    /// Takes a mini-batch trainer's first and final training score on at most `count` evenly spaced examples, which
    /// saves a short run two passes over all of them.
    pub fn with_max_scored_count(self, count: usize) -> Self {
        let example_count = self.objective.get_example_count();
        let indices = (0..example_count).step_by(example_count.div_ceil(count.max(1)).max(1));
        let is_sampled = count < example_count && self.objective.supports_mini_batches();
        Self { scored_samples: is_sampled.then(|| indices.map(AugmentedSample::plain).collect()), ..self }
    }

    /// Stops as soon as the training loss is at or below `target_loss`.
    pub fn with_target_loss(self, target_loss: Option<f64>) -> Self {
        Self { target_loss, ..self }
    }

    /// Stops when the validation loss has not reached a new minimum for `patience` epochs.
    pub fn with_patience(self, patience: Option<usize>) -> Self {
        Self { patience, ..self }
    }

    /// Runs the whole job.
    pub fn train(&mut self, parameters: Vec<f32>, trainer: Trainer, generator: Generator) -> Result<Outcome, Error> {
        let state = self.start(parameters, trainer, generator)?;
        self.run(state, |_| ControlFlow::Continue(()))
    }

    /// Checks that `trainer` can run the job, and evaluates the initial `parameters`.
    pub fn start(&mut self, parameters: Vec<f32>, trainer: Trainer, generator: Generator) -> Result<State, Error> {
        let parameter_count = self.map.get_parameter_count();
        ensure_shape!(
            parameters.len() == parameter_count,
            "parameters has {} values, expected the segments' {parameter_count}",
            parameters.len()
        );
        ensure_shape!(self.map.get_trainable_count() > 0, "every parameter is frozen, so there is nothing to train");
        trainer.check_job(self.objective, self.map.get_trainable_count(), &self.sampler)?;

        let mut parameters = Vector::Host(parameters);
        parameters.move_to(self.get_device().as_ref());
        let point = self.evaluate_initial_point(&parameters, &trainer);
        let mut state =
            State { parameters, point, trainer, generator, best: None, history: Vec::new(), converged: false };
        let validation = self.evaluate_validation(&state.parameters);
        state.record_epoch(validation, Evaluations::default(), 0.0);
        Ok(state)
    }

    /// This evaluation is not counted, and does not change the running statistics.
    fn evaluate_initial_point(&mut self, parameters: &Vector, trainer: &Trainer) -> Point {
        let mut point = Point::new(self.map.extract_position(parameters));
        let mut parameters = parameters.clone();
        if trainer.uses_mini_batches() {
            self.map.write_parameters(&point.position, &mut parameters);
            point.score = evaluate_vector(self.objective, &parameters, self.scored_samples.as_deref(), None).read();
            return point;
        }
        let mut problem = Problem {
            objective: self.objective,
            map: &self.map,
            parameter_gradient: &mut parameters.create_filled(parameters.len(), 0.0),
            parameters: &mut parameters,
            evaluations: &mut Evaluations::default(),
        };
        problem.evaluate(&mut point);
        Point { updated_parameters: None, ..point }
    }

    /// Continues from `state`, which [`Self::start`] made for the same job, and passes it to `observer`
    /// after each epoch or, for AdamW on the fused GPU engine, after each round of short epochs. If the
    /// observer breaks, the result is [`Error::Interrupted`].
    pub fn run(
        &mut self,
        mut state: State,
        mut observer: impl FnMut(&State) -> ControlFlow<()> + Send,
    ) -> Result<Outcome, Error> {
        let (parameter_count, trainable_count) = (self.map.get_parameter_count(), self.map.get_trainable_count());
        ensure_shape!(
            (state.parameters.len(), state.point.position.len()) == (parameter_count, trainable_count),
            "the state has {} parameters of which {} are trainable, expected {parameter_count} and {trainable_count}",
            state.parameters.len(),
            state.point.position.len()
        );
        state.trainer.check_job(self.objective, trainable_count, &self.sampler)?;
        let device = self.get_device();
        for vector in [&mut state.parameters, &mut state.point.position, &mut state.point.gradient] {
            vector.move_to(device.as_ref());
        }
        let mut parameter_gradient = state.parameters.create_filled(parameter_count, 0.0);
        // Inside the thread pool, a step's parallel parts start at once instead of waiting for a wake-up.
        let stop_reason = rayon::scope(|_| {
            #[cfg(feature = "wgpu")]
            if let Some(reason) = self.run_on_device(&mut state, &mut observer)? {
                return Ok(reason);
            }
            loop {
                if let Some(reason) = self.find_stop_reason(&state) {
                    return Ok(reason);
                }
                self.run_epoch(&mut state, &mut parameter_gradient)?;
                if observer(&state).is_break() {
                    return Err(Error::Interrupted);
                }
            }
        })?;
        let last_epoch = state.get_epoch_count();
        let (kept_epoch, mut parameters) =
            state.best.filter(|_| !self.keeps_last_epoch).unwrap_or((last_epoch, state.parameters));
        let train = evaluate_vector(self.objective, &parameters, self.scored_samples.as_deref(), None).read();
        parameters.move_to(None);
        check_divergence(last_epoch, &state.history, train, parameters.is_finite())?;
        let parameters = parameters.into_host();
        Ok(Outcome { parameters, kept_epoch, train, stop_reason, history: state.history })
    }

    /// Runs the rest of the job in rounds on the fused GPU kernels. Gives `None` if they do not cover it.
    #[cfg(feature = "wgpu")]
    fn run_on_device(
        &mut self,
        state: &mut State,
        observer: &mut impl FnMut(&State) -> ControlFlow<()>,
    ) -> Result<Option<StopReason>, Error> {
        let Trainer::Adam(mut adam) = state.trainer.clone() else { return Ok(None) };
        let may_stop_early = self.target_loss.is_some();
        let Some(mut device_epochs) =
            DeviceEpochs::new(self.objective, &self.map, self.sampler, &adam, &state.parameters, may_stop_early)?
        else {
            return Ok(None);
        };
        while self.find_stop_reason(state).is_none() {
            let (start, first_epoch, validation) =
                (Instant::now(), state.get_epoch_count(), self.validation.as_deref_mut());
            let epochs =
                device_epochs.run_round(&mut adam, &mut state.generator, validation, first_epoch, self.epoch_count)?;
            let epoch_seconds = start.elapsed().as_secs_f64() / epochs.len() as f64;
            for epoch in epochs {
                let Epoch { mut evaluations, seconds, .. } = *state.get_latest_epoch();
                evaluations.count_gradient_pass();
                state.point.score = epoch.train;
                if let Some(parameters) = epoch.parameters {
                    state.parameters = parameters;
                }
                state.record_epoch(epoch.validation, evaluations, seconds + epoch_seconds);
                let is_stopped = self.find_stop_reason(state).is_some();
                let is_finite = epoch.is_finite.unwrap_or_else(|| !is_stopped || state.parameters.is_finite());
                check_divergence(state.get_epoch_count(), &state.history, epoch.train, is_finite)?;
                // The round's later epochs are discarded. A stopped run never uses its moments again.
                if is_stopped {
                    break;
                }
            }
            state.point.position = self.map.extract_position(&state.parameters);
            state.trainer = Trainer::Adam(adam.clone());
            if observer(state).is_break() {
                return Err(Error::Interrupted);
            }
        }
        Ok(self.find_stop_reason(state))
    }

    fn get_device(&mut self) -> Option<Device> {
        self.objective.as_device_objective().map(|objective| objective.get_device().clone())
    }

    fn find_stop_reason(&self, state: &State) -> Option<StopReason> {
        if self.target_loss.is_some_and(|target| state.get_latest_epoch().train.loss <= target) {
            Some(StopReason::TargetLoss)
        } else if let (Some(patience), Some((best_epoch, _))) = (self.patience, &state.best)
            && state.get_epoch_count() - best_epoch >= patience
        {
            Some(StopReason::Patience)
        } else if state.converged {
            Some(StopReason::Converged)
        } else {
            (state.get_epoch_count() >= self.epoch_count).then_some(StopReason::Epochs)
        }
    }

    fn run_epoch(&mut self, state: &mut State, parameter_gradient: &mut Vector) -> Result<(), Error> {
        let start = Instant::now();
        let Epoch { mut evaluations, seconds, .. } = *state.get_latest_epoch();
        let context = EpochContext {
            epoch_index: state.get_epoch_count(),
            epoch_count: self.epoch_count,
            sampler: self.sampler,
            generator: &mut state.generator,
        };
        let mut problem = Problem {
            objective: self.objective,
            map: &self.map,
            parameters: &mut state.parameters,
            parameter_gradient,
            evaluations: &mut evaluations,
        };
        state.converged = state.trainer.step(&mut state.point, &mut problem, context)? == Progress::Converged;
        problem.commit_running_statistics(&mut state.point);
        self.map.write_parameters(&state.point.position, &mut state.parameters);
        let seconds = seconds + start.elapsed().as_secs_f64();
        let validation = self.evaluate_validation(&state.parameters);
        state.record_epoch(validation, evaluations, seconds);
        // A parameter that is not finite stays so, and on a device the test costs a readback.
        let is_test_due = matches!(state.parameters, Vector::Host(_))
            || state.get_epoch_count().is_power_of_two()
            || self.find_stop_reason(state).is_some();
        let is_finite = !is_test_due || state.parameters.is_finite();
        check_divergence(state.get_epoch_count(), &state.history, state.point.score, is_finite)
    }

    fn evaluate_validation(&mut self, parameters: &Vector) -> Option<Score> {
        self.validation.as_mut().map(|objective| evaluate_vector(*objective, parameters, None, None).read())
    }
}

fn check_divergence(epoch: usize, history: &[Epoch], score: Score, is_finite: bool) -> Result<(), Error> {
    let first = history[0].train.loss;
    if is_finite && score.loss <= Fit::DIVERGENCE_FACTOR * first.max(1.0) {
        return Ok(());
    }
    Err(Error::Diverged { epoch, first, last: if is_finite { score.loss } else { f64::NAN } })
}
