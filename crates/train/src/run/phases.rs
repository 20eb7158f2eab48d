//! The phases that make a model of split data: initialisation, self-organisation and the training loop.

use pyranet_data::Dataset;
use pyranet_models::{Engine, FineTuningMethod, ImageHashes, ModelParts};
use serde_json::Value;

use super::{
    checkpoint::{Phase, ProcedureState, Progress, TrainingPhase},
    error::TrainingError,
    event::Event,
    fitting::{LoopStart, run_training_loop},
    holdout::TrainingSplit,
    observer::TrainingObserver,
    warning::Warning,
};
use crate::{
    Error, Generator, Objective, Outcome, Segment, State, Trainer,
    calibration::standardize_planes,
    config::{ResolvedConfig, TrainerConfig},
    families::get_family,
    fine_tuning::{FineTuning, FineTuningRun, ImageSample},
    memory::{check_gauss_newton, check_training},
    objectives,
    self_organisation::SelfOrganizer,
    trainers::LevenbergMarquardt,
};

/// A run whose data is ready.
pub(super) struct Phases<'a> {
    pub config: &'a ResolvedConfig,
    pub engine: &'a Engine,
    pub split: TrainingSplit,
    /// What a checkpoint must match.
    pub identity: &'a Value,
    pub observer: &'a mut dyn TrainingObserver,
    pub model: ModelParts,
    pub fine_tuning: Option<FineTuningRun<'a>>,
    /// Whether a new model gets what a later fine-tuning needs.
    pub stores_statistics: bool,
    /// Some of the images of the last phase, from when that starts.
    pub sample: Option<ImageSample>,
}

/// The model that a run starts from: a new one, or the source of `plan` with the plan's classes.
pub(super) fn initialize_model<'a>(
    config: &ResolvedConfig,
    plan: Option<&'a FineTuning>,
    split: &mut TrainingSplit,
) -> Result<(ModelParts, Option<FineTuningRun<'a>>), TrainingError> {
    let TrainingSplit { train, generator, .. } = split;
    let loss = config.training.settings.loss;
    let Some(plan) = plan else {
        let parameters = get_family(&config.architecture)?.create_initial_parameters(generator)?;
        let mut model =
            ModelParts::new(config.architecture.clone(), parameters, train.classes.clone(), config.normalization, loss);
        train.value_ranges.record_in(&mut model.value_ranges);
        return Ok((ModelParts { source_size: train.median_size(), ..model }, None));
    };
    let labels = list_labels(train, &plan.classes);
    let run = FineTuningRun::new(plan, &train.images, &labels, loss, config.training.has_epochs(), generator)?;
    let mut model = run.initial_model.clone();
    train.value_ranges.record_in(&mut model.value_ranges);
    if plan.method == FineTuningMethod::ReplaceClasses {
        model.source_size = train.median_size();
        model.temperature = None;
    }
    Ok((model, Some(run)))
}

fn list_labels(data: &Dataset, classes: &[String]) -> Vec<usize> {
    data.labels_among(classes).into_iter().flatten().collect()
}

impl Phases<'_> {
    /// Grows the planes that a Neocognitron lacks.
    pub fn self_organize(&mut self) -> Result<(), TrainingError> {
        let (model, identity) = (&mut self.model, self.identity);
        let labels = list_labels(&self.split.train, &model.classes);
        let organizer = SelfOrganizer {
            images: &self.split.train.images,
            labels: &labels,
            engine: self.engine,
            observer: &mut |growth| {
                let phase = Phase::SelfOrganization { growth, image_count: labels.len() };
                self.observer.on_progress(&Progress { phase, identity, procedure: None })
            },
        };
        let organized = match get_family(&model.architecture)?.self_organize(organizer, self.fine_tuning.as_ref()) {
            Ok(Some(organized)) => organized,
            Ok(None) => return Ok(()),
            Err(Error::BlankClass { class }) => return Err(TrainingError::BlankClass(model.classes[class].clone())),
            Err(cause) => return Err(cause.into()),
        };
        for &stage in &organized.capped {
            self.observer.on_warning(&Warning::StageCapped { stage, cap: organized.config.stages[stage].cap });
        }
        model.architecture = organized.config.into();
        model.parameters = organized.parameters;
        Ok(())
    }

    /// The name of the engine that trains. If it is not the selected one, the observer is told why.
    pub fn select_engine(&mut self) -> &'static str {
        if self.fine_tuning.as_ref().is_some_and(FineTuningRun::has_objective) {
            if !matches!(self.engine, Engine::Fused) {
                self.observer.on_event(&Event::EngineIgnored);
            }
            return Engine::Fused.name();
        }
        let (engine, reason) = self.engine.resolve_for_training(&self.model.architecture);
        if let Some(reason) = &reason {
            self.observer.on_event(&Event::EngineReplaced(reason));
        }
        engine.name()
    }

    /// Gives a new network's input planes their means and deviations.
    pub fn standardize_input_planes(&mut self) -> Result<(), TrainingError> {
        match self.model.architecture.get_input_planes_mut().filter(|_| self.fine_tuning.is_none()) {
            Some(planes) => Ok(standardize_planes(planes, &self.split.train.images)?),
            None => Ok(()),
        }
    }

    /// The loop takes the training images, so what later phases and fine-tunings need of them is kept first.
    pub fn keep_sample(&mut self) -> Result<(), TrainingError> {
        let (train, model) = (&self.split.train, &mut self.model);
        if self.stores_statistics || model.architecture.get_input_planes().is_some() {
            self.sample = Some(ImageSample::new(&train.images, &train.labels, &train.classes)?);
        }
        let rejects = self.config.training.settings.reject_rate.is_some();
        if self.stores_statistics && get_family(&model.architecture)?.records_training_images(rejects) {
            model.training_images = Some(ImageHashes::new(&train.images));
        }
        Ok(())
    }

    /// Runs the training loop once, from `saved_state` if there is one and otherwise from the model's parameters.
    pub fn run_phase(
        &mut self,
        mut config: TrainerConfig,
        procedure: &ProcedureState,
        generator: Generator,
        saved_state: Option<State>,
    ) -> Result<Outcome, TrainingError> {
        let mut segments = Segment::for_network(&self.model.architecture)?;
        for segment in &mut segments {
            segment.frozen |= config.settings.freeze.iter().any(|layer| layer == segment.tensor.layer());
        }
        if let Some(fine_tuning) = &self.fine_tuning
            && !fine_tuning.freeze_segments(&mut segments)?
        {
            self.observer.on_event(&Event::NothingToTrain);
            config.settings.epoch_limit = Some(0);
        }
        self.check_resources(&segments)?;
        let (architecture, image_count) = (&self.model.architecture, self.split.train.labels.len());
        let (phase, epoch_count) = (procedure.phase, config.count_epochs(image_count));
        self.observer.on_event(&Event::PhaseStarted { phase, image_count, epoch_count });

        let finished_step_count =
            saved_state.as_ref().map_or(0, State::get_epoch_count) * config.count_steps_per_epoch(image_count);
        let create_objective = |examples, uses_mini_batches| -> Result<Box<dyn Objective>, Error> {
            match self.fine_tuning.as_ref().filter(|run| run.has_objective()) {
                Some(run) => {
                    Ok(Box::new(run.create_objective(examples, config.settings.seed, finished_step_count as u64)?))
                }
                None => {
                    objectives::for_network(architecture, self.engine, examples, config.get_loss(), uses_mini_batches)
                }
            }
        };
        let (examples, validation) =
            self.split.take_examples(&self.model.classes, self.model.normalization, &config)?;
        // Input planes leave the pixels unchanged, and a later phase needs them back.
        let shared_examples = config.has_phases.then(|| examples.clone());
        let mut objective = create_objective(examples, config.trainer.uses_mini_batches())?;
        let validation = validation.filter(|_| phase != TrainingPhase::Probe);
        let mut validation = validation.map(|examples| create_objective(examples, false)).transpose()?;
        let start = match saved_state {
            Some(state) => LoopStart::Saved(state.into()),
            None => LoopStart::Initial { parameters: self.model.parameters.clone(), generator },
        };
        let (observer, identity) = (&mut *self.observer, self.identity);
        let on_epoch = |state: &State| {
            observer.on_progress(&Progress {
                phase: Phase::Training { architecture, state },
                identity,
                procedure: Some(procedure),
            })
        };
        let validation = validation.as_mut().map(|objective| &mut **objective as _);
        let outcome = run_training_loop(&mut *objective, validation, segments, &config, start, on_epoch)?;
        drop(objective);
        if let Some(examples) = shared_examples {
            self.split.train.images = examples.into_images();
        }
        Ok(outcome)
    }

    fn check_resources(&self, segments: &[Segment]) -> Result<(), Error> {
        let (architecture, image_count) = (&self.model.architecture, self.split.train.labels.len());
        if matches!(self.config.training.trainer, Trainer::Lm(_)) {
            let free_count =
                segments.iter().filter(|segment| !segment.frozen).map(|segment| segment.tensor.count()).sum();
            LevenbergMarquardt::check_size(free_count, image_count, architecture.outputs())?;
            check_gauss_newton(free_count)?;
        }
        check_training(architecture, self.engine, image_count)
    }

    /// Limits a fine-tuning's loss on the old classes, and updates the statistics.
    pub fn finish_fine_tuning(&mut self) -> Result<(), TrainingError> {
        let Some(fine_tuning) = self.fine_tuning.take() else { return Ok(()) };
        let report = fine_tuning.finish(&mut self.model)?;
        if let Some(guard) = report.guard.filter(|guard| guard.update_scale < 1.0) {
            self.observer.on_event(&Event::UpdateScaled(guard.update_scale));
        }
        if let Some(guard) = report.guard.filter(|guard| guard.score_offset > 0.0) {
            self.observer.on_event(&Event::ScoresLowered(guard.score_offset));
        }
        if !report.unlearnt_classes.is_empty() {
            self.observer.on_warning(&Warning::ClassesNotLearnt(report.unlearnt_classes));
        }
        Ok(())
    }
}
