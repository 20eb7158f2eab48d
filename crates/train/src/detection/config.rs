use pyranet_kernels::Size;
use pyranet_models::detector::Stage;
use serde::{Deserialize, Serialize};

use crate::config::{ConfigError, NumberRange, Settings, check_counts, take_settings};

/// What [`train_detector`](super::train_detector) is asked to do. The default is `train --model detector` with no flags.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct DetectorConfig {
    /// The samples of the last stage's window. By default there are about 400, in the shape of the boxes.
    pub size: Option<Size>,
    /// The planes of the last stage.
    pub planes: usize,
    /// The size of the last stage's one hidden layer.
    pub hidden: Vec<usize>,
    /// The length of the run. Each stage's steps and mining are in proportion to it.
    pub epochs: usize,
    /// Whether half of the objects are mirrored. By default they are, unless two classes have similar boxes.
    pub flip: Option<bool>,
    /// The largest rotation of a training object, in degrees.
    pub max_roll: f64,
    /// The share of the images that is held out to calibrate the confidence, if the data has no validation split.
    pub validation: f64,
    /// Seeds the split, the initial weights and the samples.
    pub seed: u64,
}

impl Default for DetectorConfig {
    fn default() -> Self {
        Self {
            size: None,
            planes: 16,
            hidden: vec![30],
            epochs: 10,
            flip: None,
            max_roll: 15.0,
            validation: 0.15,
            seed: 0,
        }
    }
}

impl DetectorConfig {
    /// The value of the setting `model` that selects a detector.
    pub const MODEL_NAME: &str = "detector";
    const MAX_EPOCH_COUNT: usize = 10_000;
    const MAX_LAYER_WIDTH: usize = 256;
    const MAX_ROLL: f64 = 60.0;
    const MIN_WINDOW_SIDE: usize = 8;

    /// A validated configuration, from settings whose keys are the command line's flags.
    pub fn from_settings(mut settings: Settings) -> Result<Self, ConfigError> {
        settings.remove("model");
        let config: Self = take_settings(&mut settings)?;
        if let Some(setting) = settings.keys().next() {
            return Err(ConfigError::not_applicable(setting, "a detector"));
        }
        config.check().map(|()| config)
    }

    /// Validates all that does not depend on the data.
    pub fn check(&self) -> Result<(), ConfigError> {
        NumberRange::Fraction.check("validation", [self.validation])?;
        check_counts("planes", [self.planes])?;
        check_counts("hidden", self.hidden.iter().copied())?;
        if self.hidden.len() != 1 {
            return Err(ConfigError::invalid_value(
                "hidden",
                "one number for a detector",
                format!("{:?}", self.hidden),
            ));
        }
        for (setting, count) in [("planes", self.planes), ("hidden", self.hidden[0])] {
            if count > Self::MAX_LAYER_WIDTH {
                return Err(ConfigError::invalid_value(setting, format!("at most {}", Self::MAX_LAYER_WIDTH), count));
            }
        }
        if !(1..=Self::MAX_EPOCH_COUNT).contains(&self.epochs) {
            return Err(ConfigError::invalid_value(
                "epochs",
                format!("from 1 to {}", Self::MAX_EPOCH_COUNT),
                self.epochs,
            ));
        }
        if !(0.0..=Self::MAX_ROLL).contains(&self.max_roll) {
            return Err(ConfigError::invalid_value("max-roll", format!("from 0 to {}", Self::MAX_ROLL), self.max_roll));
        }
        let sides = Self::MIN_WINDOW_SIDE..=Stage::MAX_WINDOW_SIDE;
        match self.size.filter(|size| !sides.contains(&size.height) || !sides.contains(&size.width)) {
            Some(size) => {
                let expected = format!("from {} to {} on each side for a detector", sides.start(), sides.end());
                Err(ConfigError::invalid_value("size", expected, size))
            }
            None => Ok(()),
        }
    }
}
