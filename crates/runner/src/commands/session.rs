//! What surrounds a run at the command line: its output files, its checkpoint and its summary.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use itertools::Itertools;
use pyranet_data::Source;
use pyranet_train::{
    Checkpoint, DataRole, RunOptions, StopReason, TrainingConfig, TrainingData, TrainingError, TrainingResult,
    train_model,
};
use serde_json::{Value, json};

use crate::{
    backend::Compute,
    checkpoint_file::CheckpointFile,
    cli::{Global, RunFlags},
    console::{self, format_percent},
    failure::DetailedMessage,
    observer::RunObserver,
    output::Output,
    report::render_model_report,
    summary,
};

/// What a run reads.
pub struct RunInputs {
    pub data: TrainingData,
    /// Every file of the given sources, read or not. No output may replace one.
    pub files: Vec<PathBuf>,
    /// The classes of the source model and of the training data.
    known_classes: Vec<String>,
}

impl RunInputs {
    /// Lists DATA and `--test`, for a run that starts from a model with `model_classes`, or from none.
    pub fn open(flags: &RunFlags, model_classes: &[String]) -> Result<Self> {
        let source = Source::open_all(&flags.data, &flags.reading.to_reader_options_for(model_classes))?;
        let files = source.list_files().map(Path::to_owned).collect();
        let known_classes = [model_classes, source.train.classes()].concat();
        let data = TrainingData::from(source).with_skip_unreadable(flags.reading.skip_unreadable);
        let mut inputs = Self { data, files, known_classes };
        if let Some(test_path) = &flags.test {
            let test = inputs.open_source(test_path, flags)?;
            inputs.data = inputs.data.with_test(test);
        }
        Ok(inputs)
    }

    /// Lists another source, and adds its files.
    pub fn open_source(&mut self, path: &Path, flags: &RunFlags) -> Result<Source> {
        let source = Source::open(path, &flags.reading.to_reader_options_for(&self.known_classes))?;
        self.files.extend(source.list_files().map(Path::to_owned));
        Ok(source)
    }
}

/// `stem` names the output if `--out` does not.
pub fn claim_output(flags: &RunFlags, stem: &str, inputs: &[&Path]) -> Result<Output> {
    flags.out.as_ref().map_or_else(|| Output::claim_new(stem), |path| Output::claim(path, flags.force, inputs))
}

/// The files that a run writes.
pub struct RunOutputs {
    pub model: Output,
    pub page: Option<Output>,
    checkpoint_file: CheckpointFile,
}

impl RunOutputs {
    /// None may be one of `inputs`. `stem` names the model if `--out` does not.
    pub fn claim(flags: &RunFlags, stem: &str, inputs: Vec<PathBuf>) -> Result<Self> {
        let inputs: Vec<_> = inputs.iter().map(PathBuf::as_path).collect();
        let model = claim_output(flags, stem, &inputs)?;
        let page = Output::claim_if(flags.report.as_ref(), flags.force, &inputs)?;
        let checkpoint_file = CheckpointFile::claim(model.path(), flags.resume, flags.force, &inputs)?;
        Ok(Self { model, page, checkpoint_file })
    }

    pub fn load_checkpoint(&self, flags: &RunFlags) -> Result<Option<Checkpoint>> {
        flags.resume.then(|| self.checkpoint_file.load()).transpose()
    }

    /// Shows the progress of `train`, and saves its checkpoints.
    pub fn observe_run<R>(
        &self,
        flags: &RunFlags,
        train: impl FnOnce(&mut RunObserver<'_>) -> Result<R, TrainingError>,
    ) -> Result<R> {
        let mut observer = RunObserver::new(&self.checkpoint_file, Duration::from_secs(flags.checkpoint_every));
        let result = train(&mut observer);
        observer.clear_bar();
        match result {
            Ok(result) => Ok(result),
            Err(error) if error.is_interruption() => {
                observer.final_save.context("interrupted, and the training state could not be saved")?;
                let summary = format!("The state is in {}. To resume, run:", self.checkpoint_file.get_path().display());
                let details = vec![format_resume_command(flags, self.model.path())];
                Err(DetailedMessage { summary, details }.into_interruption())
            }
            Err(error) => {
                // A run that diverged would do so again from its state. One that lacked memory might not.
                if observer.has_started && !error.is_out_of_memory() {
                    self.checkpoint_file.remove();
                }
                Err(error.into())
            }
        }
    }

    /// Writes the model, which makes the checkpoint obsolete.
    pub fn save_model(&self, bytes: &[u8]) -> Result<()> {
        self.model.write(bytes)?;
        self.checkpoint_file.remove();
        Ok(())
    }
}

/// What a summary calls the images of `role`.
pub fn name_scored_images(role: DataRole) -> &'static str {
    match role {
        DataRole::Test => "Test",
        DataRole::Validation => "Validation",
        DataRole::Training | DataRole::Replay => "Training",
    }
}

pub fn run_session(
    inputs: RunInputs,
    config: &TrainingConfig,
    stem: &str,
    flags: &RunFlags,
    global: &Global,
) -> Result<()> {
    let compute = Compute::open(global.compute)?;
    let outputs = RunOutputs::claim(flags, stem, inputs.files)?;
    let checkpoint = outputs.load_checkpoint(flags)?;
    let resumed_from = checkpoint.as_ref().map(|checkpoint| checkpoint.get_epoch());

    console::print_status("Backend", compute.describe());
    let options = RunOptions { engine: compute.engine.clone(), checkpoint, ..RunOptions::default() };
    let result = outputs.observe_run(flags, |observer| train_model(inputs.data, config, options, observer))?;
    outputs.save_model(&result.model.to_bytes()?)?;

    let (output, subject) = (&outputs.model, name_scored_images(result.scored_role));
    if let Some(page) = &outputs.page {
        let history = result.validation.as_ref().map_or(&result.outcome.history, |phase| &phase.history);
        let html = render_model_report(output.path(), &result.model, subject, &result.scores, history)?;
        page.write(html.as_bytes())?;
    }
    if global.json {
        return console::print_json(&create_json(&result, output.path(), &compute, resumed_from));
    }
    summary::print(&format!("{subject} accuracy"), &result.scores.evaluation)?;
    if let Some(accuracy_before) = result.accuracy_before {
        console::print(format!(
            "Before fine-tuning {}, after {}, with unknown classes counted as wrong",
            format_percent(accuracy_before),
            format_percent(result.scores.compute_overall_accuracy())
        ))?;
    }
    console::print(describe_training(&result))?;
    Ok(console::print(format!("Saved {}", output.path().display()))?)
}

fn format_resume_command(flags: &RunFlags, output: &Path) -> String {
    let mut added_arguments = Vec::new();
    if flags.out.is_none() {
        added_arguments.extend(["--out".into(), output.into()]);
    }
    if !flags.resume {
        added_arguments.push("--resume".into());
    }
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let flags_end = arguments.iter().position(|argument| argument == "--").unwrap_or(arguments.len());
    arguments.splice(flags_end..flags_end, added_arguments);
    let quote = |argument: &OsString| match argument.to_str().filter(|text| !text.contains(console::needs_escaping)) {
        Some(text) => shlex::try_quote(text).unwrap_or_default().into_owned(),
        None => format!("$'{}'", argument.as_encoded_bytes().escape_ascii()),
    };
    arguments.iter().map(quote).join(" ")
}

fn describe_training(result: &TrainingResult) -> String {
    let TrainingResult { outcome, seconds, .. } = result;
    let settings = result.config.get_training().get_settings();
    let stop_reason = match outcome.stop_reason {
        StopReason::Epochs => "",
        StopReason::TargetLoss => ", to the target loss",
        StopReason::Converged => ", until no step lowered the loss",
        StopReason::Patience => ", until validation stopped improving",
    };
    format!(
        "Ran {}{} epochs of {} in {seconds:.2} s{stop_reason}; kept epoch {}, with training loss {:.4} ({})",
        result.validation.as_ref().map_or(String::new(), |phase| format!("{} + ", phase.history.len() - 1)),
        outcome.history.len() - 1,
        settings.optimizer,
        outcome.kept_epoch,
        outcome.train.loss,
        settings.loss
    )
}

fn create_json(result: &TrainingResult, path: &Path, compute: &Compute, resumed_from: Option<usize>) -> Value {
    let TrainingResult { model, outcome, .. } = result;
    let epoch_count = outcome.history.len() - 1;
    let evaluations = outcome.history[epoch_count].evaluations;
    let mut json = json!({
        "model": path.display().to_string(),
        "backend": compute.backend.to_string(),
        "adapter": compute.adapter,
        "engine": result.engine_name,
        "parameters": model.get_parameters().len(),
        "planes": model.get_architecture().list_stage_planes(),
        "rejection": model.get_rejection(),
        "flip": model.iter_training_records().next_back().map(|record| record.settings.flip),
        "epochs": epoch_count,
        "kept_epoch": outcome.kept_epoch,
        "resumed_from": resumed_from,
        "stop_reason": outcome.stop_reason,
        "train_loss": outcome.history[epoch_count].train.loss,
        "kept_train_loss": outcome.train.loss,
        "seconds": result.seconds,
        "output_evaluations": evaluations.output,
        "gradient_evaluations": evaluations.gradient,
        "hessian_evaluations": evaluations.hessian,
        "excluded": summary::count_excluded(&result.excluded),
    });
    if let Some(phase) = &result.validation {
        json["validation"] = json!(phase.evaluation);
    }
    json[result.scored_role.to_string()] = json!(result.scores.evaluation);
    if let Some(counter) = &compute.counter {
        json["device"] = json!(counter.get_counts());
    }
    if let Some(adaptation) = &result.adaptation {
        json["adaptation"] = json!(adaptation);
        json["accuracy_before"] = json!(result.accuracy_before);
        json["accuracy_after"] = json!(result.accuracy_before.map(|_| result.scores.compute_overall_accuracy()));
    }
    json
}
