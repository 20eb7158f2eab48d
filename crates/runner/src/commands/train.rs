//! `train`: a new network from a preset.

use anyhow::Result;
use pyranet_train::{TrainingConfig, detection::DetectorConfig, faces::FacesConfig};

use super::{
    detector, faces,
    session::{RunInputs, run_session},
};
use crate::{
    cli::{Global, Train},
    flags::to_settings,
    usage::ensure_usage,
};

pub fn run(command: &Train, global: &Global) -> Result<()> {
    let mut settings = to_settings(&command.network);
    settings.extend(to_settings(&command.run.training));
    settings.extend(command.max_roll.map(|degrees| ("max-roll".into(), degrees.into())));
    let model_name = command.network.model.as_deref().unwrap_or("pyranet");
    if model_name != FacesConfig::MODEL_NAME {
        faces::reject_flags(command.run.cropped || command.run.false_accept_rate.is_some())?;
    }
    if model_name == DetectorConfig::MODEL_NAME {
        return detector::train(command, &DetectorConfig::from_settings(settings)?, global);
    }
    ensure_usage!(
        command.background.is_none() && command.max_roll.is_none(),
        "--background and --max-roll apply only to --model detector"
    );
    if model_name == FacesConfig::MODEL_NAME {
        return faces::enrol(&command.run, FacesConfig::from_settings(settings)?, None, global);
    }
    let config = TrainingConfig::from_settings(settings)?;
    config.check(&[])?;
    let inputs = RunInputs::open(&command.run, &[])?;
    run_session(inputs, &config, model_name, &command.run, global)
}
