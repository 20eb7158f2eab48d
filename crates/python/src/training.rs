//! Training, fine-tuning and auditing. Settings arrive as a JSON object whose keys are the flags' names.

use pyo3::prelude::*;
use pyranet_train::{
    ConfigError, DataRole, FineTuningSettings, RunOptions, Settings, TrainingConfig, TrainingData, TrainingResult,
    audit::{AuditConfig, audit_source},
    list_keys, take_settings, train_model,
};
use serde_json::{Value, json};

use crate::{
    classifier::NativeClassifier,
    error::{Error, Result},
    input::ImageInput,
    runtime::{ThreadCount, run_job, run_parallel},
};

pub fn parse_settings(json: &str) -> Result<Settings> {
    serde_json::from_str(json).map_err(|cause| Error::create_value_error(format!("invalid keyword value: {cause}")))
}

/// The keys of `train`'s settings, and of `finetune`'s.
#[pyfunction]
pub fn list_settings() -> (Vec<String>, Vec<String>) {
    (TrainingConfig::list_keys(), list_fine_tuning_keys())
}

fn list_fine_tuning_keys() -> Vec<String> {
    [list_keys::<FineTuningSettings>(), list_keys::<pyranet_train::TrainingOptions>()].concat()
}

/// Trains a classifier, and returns it with a JSON summary of the run.
#[pyfunction]
pub fn train_classifier(
    py: Python<'_>,
    data: &ImageInput,
    settings: &str,
    threads: ThreadCount,
    progress: &Bound<'_, PyAny>,
) -> Result<(NativeClassifier, String)> {
    let config = TrainingConfig::from_settings(parse_settings(settings)?)?;
    config.check(&[])?;
    let source = run_parallel(py, threads, |_| data.open_source(&[]))?;
    run_training(py, TrainingData::from(source).with_skip_unreadable(data.skips_unreadable), config, threads, progress)
}

/// As [`train_classifier`], starting from `classifier`.
#[pyfunction]
pub fn finetune_classifier(
    py: Python<'_>,
    classifier: &NativeClassifier,
    data: &ImageInput,
    replay: Option<&ImageInput>,
    settings: &str,
    threads: ThreadCount,
    progress: &Bound<'_, PyAny>,
) -> Result<(NativeClassifier, String)> {
    let (model, mut settings) = (classifier.get_model(), parse_settings(settings)?);
    let (changes, training): (FineTuningSettings, _) = (take_settings(&mut settings)?, take_settings(&mut settings)?);
    if let Some((setting, _)) = settings.into_iter().next() {
        return Err(ConfigError::UnknownSetting { setting, known_settings: list_fine_tuning_keys() }.into());
    }
    let replaces_classes = changes.method == pyranet_models::FineTuningMethod::ReplaceClasses;
    let kept_classes = if replaces_classes { &[] } else { model.get_classes() };
    let config = TrainingConfig::FineTuning { changes, training };
    config.resolve_fine_tuning(model, &[])?;
    let training_data = run_parallel(py, threads, |_| {
        let training_data = TrainingData::from(data.open_source(kept_classes)?)
            .with_skip_unreadable(data.skips_unreadable)
            .with_source_model(model.clone());
        Ok(match replay {
            Some(replay) => training_data.with_replay(replay.open_source(kept_classes)?),
            None => training_data,
        })
    })?;
    run_training(py, training_data, config, threads, progress)
}

fn run_training(
    py: Python<'_>,
    data: TrainingData,
    config: TrainingConfig,
    threads: ThreadCount,
    progress: &Bound<'_, PyAny>,
) -> Result<(NativeClassifier, String)> {
    run_job(py, threads, progress, move |observer| {
        let result = train_model(data, &config, RunOptions::default(), observer)?;
        let summary = summarize_run(&result).to_string();
        Ok((NativeClassifier::from_model(result.model)?, summary))
    })
}

fn summarize_run(result: &TrainingResult) -> Value {
    let get_accuracy = |role| (result.scored_role == role).then_some(result.scores.evaluation.accuracy);
    let validated_accuracy = result.validation.as_ref().map(|phase| phase.evaluation.accuracy);
    json!({
        "loss_curve": result.outcome.history.iter().map(|epoch| epoch.train.loss).collect::<Vec<_>>(),
        "validation_score": validated_accuracy.or(get_accuracy(DataRole::Validation)),
        "test_score": get_accuracy(DataRole::Test),
    })
}

/// The findings as JSON: the lines of `pyranet audit --json`, each with its image's `index` among those that were read.
#[pyfunction]
pub fn audit_data(
    py: Python<'_>,
    data: &ImageInput,
    settings: &str,
    fold_count: usize,
    threads: ThreadCount,
    progress: &Bound<'_, PyAny>,
) -> Result<String> {
    let training = TrainingConfig::from_settings(parse_settings(settings)?)?;
    let config =
        AuditConfig { training, fold_count, skips_unreadable: data.skips_unreadable, ..AuditConfig::default() };
    config.check()?;
    let source = run_parallel(py, threads, |_| data.open_source(&[]))?;
    run_job(py, threads, progress, move |observer| {
        let mut rows = Vec::new();
        for finding in audit_source(source, &config, observer)?.findings {
            let mut row = json!(finding);
            row["index"] = finding.index.into();
            rows.push(row);
        }
        Ok(Value::Array(rows).to_string())
    })
}
