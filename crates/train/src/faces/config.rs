use serde::{Deserialize, Serialize};

use crate::config::{ConfigError, Settings, take_settings};

/// How people are enrolled and recognised. The default is `train --model faces` with no flags.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct FacesConfig {
    /// The share of impostors that the threshold is set to accept. By default it is the earlier model's, or 0.01.
    pub false_accept_rate: Option<f64>,
    /// Whether the images are crops of faces. They always are for a model that was enrolled from crops.
    pub cropped: bool,
    /// The people to remove from the earlier model.
    pub drop: Vec<String>,
    /// Whether unreadable images are left out with a warning. By default they are an error.
    pub skip_unreadable: bool,
}

impl FacesConfig {
    /// The value of the setting `model` that selects it.
    pub const MODEL_NAME: &str = "faces";
    pub(super) const DEFAULT_FALSE_ACCEPT_RATE: f64 = 0.01;
    /// The normal distribution that sets the threshold says nothing of rarer impostors.
    const MIN_FALSE_ACCEPT_RATE: f64 = 1e-6;

    /// A validated configuration, from settings whose keys are the command line's flags.
    pub fn from_settings(mut settings: Settings) -> Result<Self, ConfigError> {
        // Enrolment makes no random choice, so any seed gives the same model.
        settings.retain(|key, _| key != "model" && key != "seed");
        let config: Self = take_settings(&mut settings)?;
        if let Some(setting) = settings.keys().next() {
            return Err(ConfigError::not_applicable(setting, "faces, which are enrolled without training"));
        }
        config.check().map(|()| config)
    }

    /// Validates all that does not depend on the data.
    pub fn check(&self) -> Result<(), ConfigError> {
        match self.false_accept_rate.filter(|rate| !(Self::MIN_FALSE_ACCEPT_RATE..1.0).contains(rate)) {
            Some(rate) => {
                let expected = format!("from {} to below 1", Self::MIN_FALSE_ACCEPT_RATE);
                Err(ConfigError::invalid_value("false-accept-rate", expected, rate))
            }
            None => Ok(()),
        }
    }
}
