//! The one run behind `train`, `finetune` and `experiment`.

use std::time::Instant;

use pyranet_data::{Dataset, Overlap, Splits};
use pyranet_models::{Engine, HistoryEntry, Model, ModelParts, TrainingRecord, TrainingSettings};
use serde_json::{Value, json};

use super::{
    adaptation::Adaptation,
    checksum::{compute_checksum, compute_data_checksum},
    data::TrainingData,
    error::TrainingError,
    evaluation::{ScoredDataset, create_classifier},
    event::{DataRole, Event},
    fitting::check_outcome,
    holdout::TrainingSplit,
    loading::copy_dataset,
    observer::{TrainingObserver, WarningCollector},
    options::RunOptions,
    phases::{Phases, initialize_model},
    preparation::{PlannedFineTuning, PreparedRun, prepare_run},
    procedure::LoopResult,
    recalibration::split_for_recalibration,
    validation::{check_class_counts, validate_splits},
    warning::Warning,
};
use crate::{
    Epoch, Outcome, Trainer,
    config::{ResolvedConfig, TrainingConfig},
    fine_tuning::estimate_statistics,
    memory::check_inference,
    metrics::Evaluation,
};

/// The phase after which the held-out images were scored, in a run whose last phase then trained on them too.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ValidatedPhase {
    /// The held-out images' scores at its end.
    pub evaluation: Evaluation,
    /// The scores of each of its epochs.
    pub history: Vec<Epoch>,
}

/// What [`train_model`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct TrainingResult {
    /// The trained model.
    pub model: Model,
    /// The configuration with its defaults filled in.
    pub config: ResolvedConfig,
    /// The scores of each epoch of the last phase, and why the loop stopped. Its parameters have moved to `model`.
    pub outcome: Outcome,
    /// The model's scores on the test images, or else on the held-out ones, or else on the training images.
    /// Held-out images are scored before any phase trains on them.
    pub scores: ScoredDataset,
    /// The phase before the last, if the last trained on the held-out images.
    pub validation: Option<ValidatedPhase>,
    /// Which of those the scores are on.
    pub scored_role: DataRole,
    /// The validation and test images that were excluded because they are also in another split.
    pub excluded: Overlap,
    /// What a fine-tuning did to the classes.
    pub adaptation: Option<Adaptation>,
    /// The [overall accuracy](ScoredDataset::compute_overall_accuracy) of a fine-tuning's source on the images of
    /// `scores`, unless those are training images.
    pub accuracy_before: Option<f64>,
    /// `fused` or `burn`: the engine that computed the gradients.
    pub engine_name: &'static str,
    /// The time in self-organisation and the training loop.
    pub seconds: f64,
    /// Whatever makes the result doubtful.
    pub warnings: Vec<Warning>,
}

/// Reads and validates `data`, trains or fine-tunes a model as `config` says, and scores it. It prints nothing and
/// writes no file. The same inputs give the same model, at any number of threads.
///
/// ```
/// use pyranet_train::{RunOptions, TrainingConfig, TrainingData, train_model};
///
/// let mut config = TrainingConfig::default();
/// config.get_options_mut().epochs = Some(3);
/// let result = train_model(TrainingData::open("sample:digits")?, &config, RunOptions::default(), &mut ())?;
/// assert!(result.scores.evaluation.accuracy > 0.85);
/// # Ok::<(), pyranet_train::TrainingError>(())
/// ```
pub fn train_model(
    data: TrainingData,
    config: &TrainingConfig,
    options: RunOptions,
    observer: &mut dyn TrainingObserver,
) -> Result<TrainingResult, TrainingError> {
    let observer = &mut WarningCollector { observer, warnings: Vec::new() };
    let engine = &options.engine;
    let PreparedRun { config, mut splits, fine_tuning } =
        prepare_run(data, config, &options.custom_trainers, observer)?;
    let excluded = validate_splits(&mut splits, observer)?;
    let stores_statistics = fine_tuning.is_none() && !options.omits_statistics;
    if stores_statistics {
        check_class_counts(&splits.train)?;
    }
    let data_checksum = compute_data_checksum(&splits.train);
    let identity = create_identity(&splits, &data_checksum, &config, fine_tuning.as_ref(), engine)?;
    let mut saved = None;
    if let Some(checkpoint) = options.checkpoint {
        let epoch = checkpoint.get_epoch();
        saved = checkpoint.restore(&identity)?;
        observer.on_event(&Event::Resumed { epoch });
    }

    let mut split = match &fine_tuning {
        Some(PlannedFineTuning { plan, calibration_rate: Some(_), .. }) => {
            split_for_recalibration(splits.train, splits.validation, plan, config.training.get_settings(), observer)?
        }
        _ => TrainingSplit::new(splits.train, splits.validation, &config.training, observer)?,
    };
    let (scored_role, mut scored_data) = match (splits.test, &split.held_out) {
        (Some(test), _) => (DataRole::Test, test),
        (None, Some(held_out)) => (DataRole::Validation, copy_dataset(held_out)?),
        (None, None) => (DataRole::Training, copy_dataset(&split.train)?),
    };
    let mut accuracy_before = None;
    if let Some(PlannedFineTuning { plan, adaptation, .. }) = &fine_tuning {
        observer.on_event(&Event::FineTuningPlanned(adaptation));
        // On its own training images, a run shows a gain even when it has harmed the model.
        if scored_role != DataRole::Training {
            let scores = score_model(&plan.source, engine, scored_data)?;
            accuracy_before = Some(scores.compute_overall_accuracy());
            scored_data = scores.data;
        }
    }

    observer.on_event(&Event::LearningStarted);
    let (model, fine_tuning_run) = initialize_model(&config, fine_tuning.as_ref().map(|run| &run.plan), &mut split)?;
    let mut phases = Phases {
        config: &config,
        engine,
        split,
        identity: &identity,
        observer,
        model,
        fine_tuning: fine_tuning_run,
        stores_statistics,
        sample: None,
    };
    let start_time = Instant::now();
    match &saved {
        Some(saved) => phases.model.architecture = saved.architecture.clone(),
        None => {
            phases.standardize_input_planes()?;
            phases.self_organize()?;
        }
    }
    // A lack of memory for scoring must not cost a trained model.
    check_inference(&phases.model.architecture, engine, scored_data.images.len())?;
    let engine_name = phases.select_engine();
    let LoopResult { outcome, validated, initial_score, flip } =
        phases.train(saved.map(|saved| (saved.procedure, saved.state)))?;
    let seconds = start_time.elapsed().as_secs_f64();
    phases.finish_fine_tuning()?;
    phases.calibrate_confidence(validated.as_ref().map(|outcome| &outcome.parameters[..]))?;
    let settings = config.training.get_settings();
    if let Some(rate) = fine_tuning.as_ref().map_or(settings.reject_rate, |run| run.calibration_rate) {
        phases.calibrate_rejection(rate)?;
    }

    let Phases { model: mut parts, split, sample, .. } = phases;
    let mut validation = None;
    if let (Some(validated), Some(held_out)) = (validated, split.held_out) {
        let unexposed = ModelParts { parameters: validated.parameters, distribution: Vec::new(), ..parts.clone() };
        validation = Some((score_model(&Model::from_parts(unexposed)?, engine, held_out)?, validated.history));
    }
    if let Some(sample) = sample.filter(|_| stores_statistics) {
        parts.statistics = Some(estimate_statistics(&Model::from_parts(parts.clone())?, &sample)?);
    }
    parts.history.push(HistoryEntry::Run(Box::new(TrainingRecord {
        program_version: Some(env!("CARGO_PKG_VERSION").into()),
        data_checksum: Some(data_checksum),
        settings: TrainingSettings { flip, ..settings.clone() },
        method: config.method,
        image_count: split.train.labels.len(),
        epoch_count: outcome.history.len() - 1,
        kept_epoch: outcome.kept_epoch,
        train_loss: outcome.train.loss,
    })));
    let model = Model::from_parts(parts)?;
    let (validation_scores, history) = validation.unzip();
    let validation = validation_scores.as_ref().zip(history);
    let validation =
        validation.map(|(scores, history)| ValidatedPhase { evaluation: scores.evaluation.clone(), history });
    let scores = match validation_scores.filter(|_| scored_role == DataRole::Validation) {
        Some(scores) => scores,
        None => score_model(&model, engine, scored_data)?,
    };
    check_outcome(initial_score, &outcome, &config.training, observer);
    if let Some(warning) = scores.find_unpredicted_classes() {
        observer.on_warning(&warning);
    }
    Ok(TrainingResult {
        model,
        config,
        outcome,
        scores,
        validation,
        scored_role,
        excluded,
        adaptation: fine_tuning.map(|run| run.adaptation),
        accuracy_before,
        engine_name,
        seconds,
        warnings: std::mem::take(&mut observer.warnings),
    })
}

fn score_model(model: &Model, engine: &Engine, data: Dataset) -> Result<ScoredDataset, TrainingError> {
    Ok(ScoredDataset::new(&create_classifier(model.clone(), engine, data.images.len())?, data)?)
}

/// Everything that decides the weights. A refusal to resume shows the keys.
fn create_identity(
    splits: &Splits,
    data_checksum: &str,
    config: &ResolvedConfig,
    fine_tuning: Option<&PlannedFineTuning>,
    engine: &Engine,
) -> Result<Value, TrainingError> {
    let describe_data =
        |data: &Dataset, checksum: &str| format!("{} images with the checksum {checksum}", data.labels.len());
    let source_bytes = fine_tuning.map(|run| run.plan.source.to_bytes()).transpose()?;
    // A custom trainer's fields are settings that the configuration does not have.
    let custom_trainer_bytes = match &config.training.trainer {
        Trainer::Custom(trainer) => serde_json::to_vec(trainer).ok(),
        _ => None,
    };
    Ok(json!({
        "the training data": describe_data(&splits.train, data_checksum),
        "the validation data": splits.validation.as_ref().map(|data| describe_data(data, &compute_data_checksum(data))),
        "the starting model's checksum": source_bytes.map(|bytes| compute_checksum([bytes])),
        "the configuration": config,
        "the custom trainer's checksum": custom_trainer_bytes.map(|bytes| compute_checksum([bytes])),
        "the engine": engine.to_string(),
    }))
}
