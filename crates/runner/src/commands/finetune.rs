//! `finetune`: a saved model with more images, or with other classes.

use anyhow::Result;
use pyranet_models::{FineTuningMethod, Model};
use pyranet_train::{
    FineTuningSettings, TrainingConfig, TrainingError, faces::FacesConfig, fine_tuning::drop_classes, join_truncated,
    take_settings,
};
use serde_json::json;

use super::{
    faces,
    session::{RunInputs, claim_output, run_session},
};
use crate::{
    cli::{Finetune, Global},
    console,
    flags::{TrainingFlags, to_settings},
    usage::ensure_usage,
};

const OUTPUT_STEM: &str = "finetuned";

pub fn run(command: &Finetune, global: &Global) -> Result<()> {
    let flags = &command.run;
    let model = Model::load(&command.model)?;
    if model.get_architecture().as_faces().is_some() {
        ensure_usage!(
            choose_method(command) == FineTuningMethod::FeatureReplay && command.freeze.is_empty(),
            "--replay, --no-replay, --replace-classes and --freeze do not apply to a model of faces, which forgets nobody"
        );
        let config =
            FacesConfig { drop: command.drop.clone(), ..FacesConfig::from_settings(to_settings(&flags.training))? };
        return faces::enrol(flags, config, Some((model, &command.model)), global);
    }
    faces::reject_flags(flags.cropped || flags.false_accept_rate.is_some())?;
    if flags.data.is_empty() {
        return save_without_training(model, command, global);
    }
    let changes = FineTuningSettings {
        method: choose_method(command),
        freeze: command.freeze.clone(),
        drop: command.drop.clone(),
        reject_rate: flags.training.reject_rate,
    };
    let config = TrainingConfig::FineTuning { changes, training: take_settings(&mut to_settings(&flags.training))? };
    config.resolve_fine_tuning(&model, &[])?;

    let kept_classes = if command.replace_classes { &[] } else { model.get_classes() };
    let mut inputs = RunInputs::open(flags, kept_classes)?;
    inputs.files.push(command.model.clone());
    inputs.data = inputs.data.with_source_model(model);
    if let Some(path) = &command.replay {
        let replay = inputs.open_source(path, flags)?;
        inputs.data = inputs.data.with_replay(replay);
    }
    run_session(inputs, &config, OUTPUT_STEM, flags, global)
}

fn choose_method(command: &Finetune) -> FineTuningMethod {
    if command.replace_classes {
        FineTuningMethod::ReplaceClasses
    } else if command.no_replay {
        FineTuningMethod::NoReplay
    } else if command.replay.is_some() {
        FineTuningMethod::ImageReplay
    } else {
        FineTuningMethod::FeatureReplay
    }
}

/// `--drop` with no data.
fn save_without_training(mut model: Model, command: &Finetune, global: &Global) -> Result<()> {
    let flags = &command.run;
    let has_other_flags = flags.training != TrainingFlags::default()
        || choose_method(command) != FineTuningMethod::FeatureReplay
        || !command.freeze.is_empty()
        || flags.test.is_some()
        || flags.report.is_some()
        || flags.resume;
    ensure_usage!(
        !has_other_flags,
        "without DATA, `finetune` only removes classes, and takes --drop, --out and --force"
    );
    drop_classes(&mut model, &command.drop).map_err(TrainingError::from)?;
    let output = claim_output(flags, OUTPUT_STEM, &[&command.model])?;
    output.write(&model.to_bytes()?)?;
    let path = output.path().display().to_string();
    if global.json {
        let adaptation = json!({ "classes": model.get_classes(), "dropped": command.drop });
        return console::print_json(&json!({ "model": path, "adaptation": adaptation }));
    }
    Ok(console::print(format!("Saved {path}, without {}", join_truncated(&command.drop, 100)))?)
}
