//! Training each kind of [`Learner`], and scoring it.

use std::{ops::ControlFlow, time::Instant};

use anyhow::{Context, Result};
use burn::module::Module;
use pyranet_data::{Dataset, Splits, split::hold_out};
use pyranet_models::{
    Architecture, Engine, Images, Model, ModulePredictor, Prediction, Predictor as _, Size, strongest_class,
};
use pyranet_train::{
    ConfigError, Generator, Outcome, Progress, RunOptions, ScoredDataset, Trainer, TrainerConfig, TrainingConfig,
    TrainingObserver, TrainingOptions, Warning, check_copy, train_model, train_module,
};
use rand::SeedableRng;
use serde_json::{Value, json};

use super::learner::{CnnSettings, KnnSettings, Learner, SvmSettings};
use crate::{
    backend::Compute,
    baselines::{
        cnn::CnnConfig,
        knn::Neighbours,
        svm::{self, SvmSummary},
    },
    interrupt,
};

const CNN_IMAGES_PER_PASS: usize = 256;

/// What one run has besides its row's settings and its data.
pub struct RunContext<'a> {
    pub compute: &'a Compute,
    pub custom_trainers: &'a [Trainer],
    pub seed: u64,
    /// The epochs of a row that does not set fewer.
    pub epoch_limit: Option<usize>,
}

impl RunContext<'_> {
    fn complete_options(&self, options: &mut TrainingOptions) {
        options.seed = self.seed;
        if let Some(limit) = self.epoch_limit {
            options.epochs = Some(options.epochs.map_or(limit, |count| count.min(limit)));
        }
    }

    fn complete_config(&self, config: &TrainingConfig) -> TrainingConfig {
        let mut config = config.clone();
        self.complete_options(config.get_options_mut());
        config
    }

    fn resolve_cnn_trainer(&self, options: &TrainingOptions, size: Size) -> Result<TrainerConfig, ConfigError> {
        let mut options = options.clone();
        self.complete_options(&mut options);
        TrainerConfig::with_paper_defaults(&options, size, self.custom_trainers)
    }

    pub fn select_engine(&self, learner: &Learner) -> Engine {
        match learner {
            Learner::Network { settings, .. } => self.compute.select_engine(settings.engine, settings.gradients),
            _ => self.compute.engine.clone(),
        }
    }

    /// The settings of `learner` with every default filled in.
    pub fn resolve(&self, learner: &Learner, size: Size, class_count: usize) -> Result<Value, ConfigError> {
        Ok(match learner {
            Learner::Network { config, settings } => {
                let mut resolved =
                    json!(self.complete_config(config).resolve(size, class_count, self.custom_trainers)?);
                resolved["test-thresholds"] = json!(settings.test_thresholds);
                resolved
            }
            Learner::Cnn { architecture, settings, training } => {
                json!({ "cnn": format!("{architecture:?}"), "settings": settings, "training": self.resolve_cnn_trainer(training, size)? })
            }
            Learner::Knn(settings) => json!({ "knn": settings, "size": size }),
            Learner::Svm(settings) => json!({ "svm": settings, "size": size }),
        })
    }
}

/// Gives the outputs, image after image.
type Predictor = Box<dyn Fn(&Images) -> Result<Vec<f32>>>;

/// A trained classifier, with its scores on the test split.
pub struct FittedModel {
    pub predict: Predictor,
    pub scores: ScoredDataset,
    /// The numbers that it stores.
    pub parameter_count: usize,
    pub plane_counts: Option<Vec<usize>>,
    pub svm: Option<SvmSummary>,
    pub outcome: Option<Outcome>,
    /// The time of learning, with validation and any self-organisation or tuning.
    pub seconds: f64,
    pub warnings: Vec<Warning>,
}

impl FittedModel {
    /// `splits` must have a test split.
    pub fn train(learner: &Learner, splits: Splits, context: &RunContext<'_>) -> Result<Self> {
        match learner {
            Learner::Network { config, settings } => {
                train_network(config, &settings.test_thresholds, &context.select_engine(learner), splits, context)
            }
            Learner::Cnn { architecture, settings, training } => {
                train_cnn(architecture, settings, training, splits, context)
            }
            Learner::Knn(settings) => train_knn(settings, splits, context),
            Learner::Svm(settings) => train_svm(settings, splits, context),
        }
    }

    /// Scores a baseline whose training began at `start_time` and has just ended.
    fn score_baseline(
        predict: impl Fn(&Images) -> Vec<f32> + 'static,
        parameter_count: usize,
        classes: &[String],
        test: Option<Dataset>,
        start_time: Instant,
    ) -> Result<Self> {
        let seconds = start_time.elapsed().as_secs_f64();
        let classify = |images: &Images| {
            let outputs = predict(images);
            let decide = |outputs: &[f32]| {
                let (nearest, _) = strongest_class(outputs);
                Prediction {
                    face_found: None,
                    label: Some(&*classes[nearest]),
                    nearest,
                    confidence: 1.0,
                    out_of_distribution: false,
                    outputs: outputs.to_vec(),
                }
            };
            anyhow::Ok(outputs.chunks(outputs.len() / images.len()).map(decide).collect())
        };
        Ok(Self {
            scores: ScoredDataset::compute(classes, test.context("the run has no test split")?, classify)?,
            predict: Box::new(move |images| Ok(predict(images))),
            parameter_count,
            plane_counts: None,
            svm: None,
            outcome: None,
            seconds,
            warnings: Vec::new(),
        })
    }
}

fn check_interrupt() -> ControlFlow<()> {
    if interrupt::is_requested() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

struct InterruptObserver;

impl TrainingObserver for InterruptObserver {
    fn on_progress(&mut self, _: &Progress<'_>) -> ControlFlow<()> {
        check_interrupt()
    }
}

/// Changes a Neocognitron's recognition thresholds, and none of its planes.
fn replace_thresholds(model: Model, thresholds: &[f64]) -> Result<Model> {
    let mut parts = model.into_parts();
    if let Architecture::Neocognitron(architecture) = &mut parts.architecture {
        for (stage, &threshold) in architecture.stages.iter_mut().zip(thresholds) {
            stage.recognise_threshold = threshold;
        }
    }
    Ok(Model::from_parts(parts)?)
}

fn train_network(
    config: &TrainingConfig,
    test_thresholds: &[f64],
    engine: &Engine,
    splits: Splits,
    context: &RunContext<'_>,
) -> Result<FittedModel> {
    let custom_trainers = context.custom_trainers.to_vec();
    let options = RunOptions { engine: engine.clone(), checkpoint: None, custom_trainers, omits_statistics: true };
    let result = train_model(splits.into(), &context.complete_config(config), options, &mut InterruptObserver)?;
    let parameter_count = result.model.get_parameters().len();
    let plane_counts = result.model.get_architecture().list_stage_planes();
    let classifier = engine.create_classifier(replace_thresholds(result.model, test_thresholds)?)?;
    let scores =
        if test_thresholds.is_empty() { result.scores } else { ScoredDataset::new(&classifier, result.scores.data)? };
    Ok(FittedModel {
        predict: Box::new(move |images| Ok(classifier.outputs(images)?)),
        scores,
        parameter_count,
        plane_counts,
        svm: None,
        outcome: Some(result.outcome),
        seconds: result.seconds,
        warnings: result.warnings,
    })
}

fn train_cnn(
    architecture: &CnnConfig,
    settings: &CnnSettings,
    options: &TrainingOptions,
    splits: Splits,
    context: &RunContext<'_>,
) -> Result<FittedModel> {
    let (classes, normalization, device) =
        (splits.train.classes.clone(), settings.normalize, context.compute.device.clone());
    let config = context.resolve_cnn_trainer(options, architecture.input)?;
    let output_count = config.get_settings().loss.count_min_outputs(classes.len());
    let create_module =
        |generator: &mut Generator| architecture.init(output_count, generator, &device.clone().autodiff());
    let start_time = Instant::now();
    let result = train_module(splits, normalization, &config, create_module, |_| check_interrupt())?;
    let predictor = ModulePredictor::new(result.module.valid(), architecture.input, normalization, device)
        .with_batch_size(CNN_IMAGES_PER_PASS);
    let predict = move |images: &Images| predictor.predict_batch(images.pixels());
    let fitted =
        FittedModel::score_baseline(predict, result.outcome.parameters.len(), &classes, result.test, start_time)?;
    Ok(FittedModel { outcome: Some(result.outcome), warnings: result.warnings, ..fitted })
}

fn train_knn(settings: &KnnSettings, splits: Splits, context: &RunContext<'_>) -> Result<FittedModel> {
    let (train, start_time) = (&splits.train, Instant::now());
    // The prototypes and the test images become `f32` rows.
    check_copy(train, 2 * size_of::<f32>() * train.images.len())?;
    let select_prototypes = || {
        train.select(&hold_out(&train.labels, &[], settings.prototypes, &mut Generator::seed_from_u64(context.seed)))
    };
    let prototypes = (settings.prototypes < 1.0).then(select_prototypes).filter(|data| !data.labels.is_empty());
    let knn = Neighbours::new(prototypes.as_ref().unwrap_or(train), settings.neighbours, settings.normalize);
    let parameter_count = knn.stored();
    FittedModel::score_baseline(
        move |images| knn.outputs(images),
        parameter_count,
        &train.classes,
        splits.test,
        start_time,
    )
}

fn train_svm(settings: &SvmSettings, splits: Splits, context: &RunContext<'_>) -> Result<FittedModel> {
    let (train, start_time) = (&splits.train, Instant::now());
    let settings =
        svm::Settings { penalty: settings.penalty, gamma: settings.gamma, normalization: settings.normalize };
    let svm =
        svm::Machines::train(train, splits.validation.as_ref(), settings, &mut Generator::seed_from_u64(context.seed))?;
    let (parameter_count, summary) = (svm.stored(), svm.summary);
    let predict = move |images: &Images| svm.outputs(images);
    let fitted = FittedModel::score_baseline(predict, parameter_count, &train.classes, splits.test, start_time)?;
    Ok(FittedModel { svm: Some(summary), ..fitted })
}
