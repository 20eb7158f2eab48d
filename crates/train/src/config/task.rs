use itertools::Itertools;
use pyranet_data::ChannelMode;
use pyranet_kernels::Size;
use pyranet_models::{Architecture, Channels, FineTuningMethod, Model, Normalization, PlaneKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    error::ConfigError,
    fine_tuning::FineTuningSettings,
    neocognitron::{NeocognitronPreset, NeocognitronSettings},
    options::TrainingOptions,
    pyranet::{PyraNetPreset, PyraNetSettings},
    resolved::ResolvedConfig,
    settings::{NumberRange, Settings, list_keys, take_settings},
    trainer::TrainerConfig,
};
use crate::{families::get_family, trainers::Trainer};

/// What [`train_model`](crate::train_model) is asked to do. The default is `pyranet train` with no flags.
///
/// ```
/// use pyranet_train::{PyraNetSettings, TrainingConfig, TrainingOptions};
///
/// let typed = TrainingConfig::PyraNet {
///     network: PyraNetSettings { hidden: vec![16, 8], ..Default::default() },
///     training: TrainingOptions { epochs: Some(5), ..Default::default() },
/// };
/// let settings = serde_json::from_str(r#"{"hidden": "16,8", "epochs": 5}"#)?;
/// assert_eq!(TrainingConfig::from_settings(settings)?, typed);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "task", rename_all = "lowercase", deny_unknown_fields)]
#[allow(missing_docs, reason = "each field's type documents it")]
pub enum TrainingConfig {
    /// Trains a new PyraNet.
    PyraNet {
        #[serde(default)]
        network: PyraNetSettings,
        #[serde(default)]
        training: TrainingOptions,
    },
    /// Self-organises a new Neocognitron, then trains it by gradient.
    Neocognitron {
        #[serde(default)]
        network: NeocognitronSettings,
        #[serde(default)]
        training: TrainingOptions,
    },
    /// Fine-tunes the model of [`TrainingData::with_source_model`](crate::TrainingData::with_source_model).
    #[serde(rename = "fine-tuning")]
    FineTuning {
        #[serde(default)]
        changes: FineTuningSettings,
        #[serde(default)]
        training: TrainingOptions,
    },
}

impl Default for TrainingConfig {
    fn default() -> Self {
        Self::PyraNet { network: PyraNetSettings::default(), training: TrainingOptions::default() }
    }
}

impl TrainingConfig {
    /// The training of a new network, from settings whose keys are the command line's flags. `model` chooses the task.
    pub fn from_settings(mut settings: Settings) -> Result<Self, ConfigError> {
        let preset = match settings.get("model") {
            Some(Value::String(name)) => name.clone(),
            Some(other) => other.to_string(),
            None => PyraNetPreset::default().to_string(),
        };
        let training = take_settings(&mut settings)?;
        let config = if preset.parse::<PyraNetPreset>().is_ok() {
            Self::PyraNet { network: take_settings(&mut settings)?, training }
        } else if preset.parse::<NeocognitronPreset>().is_ok() {
            Self::Neocognitron { network: take_settings(&mut settings)?, training }
        } else {
            let expected = "pyranet, pyranet-small, pyranet-grey, pyranet1 to pyranet9, neocognitron, neocognitron-wide or neocognitron-paper (or, for `train`, faces or detector)";
            return Err(ConfigError::invalid_value("model", expected, format!("`{preset}`")));
        };
        let known_settings = Self::list_keys();
        match settings.into_iter().next() {
            None => Ok(config),
            Some((setting, _)) if known_settings.contains(&setting) => {
                Err(ConfigError::not_applicable(&setting, preset))
            }
            Some((setting, _)) => Err(ConfigError::UnknownSetting { setting, known_settings }),
        }
    }

    /// Every key that [`Self::from_settings`] takes.
    pub fn list_keys() -> Vec<String> {
        let keys =
            [list_keys::<PyraNetSettings>(), list_keys::<NeocognitronSettings>(), list_keys::<TrainingOptions>()];
        keys.into_iter().flatten().sorted().dedup().collect()
    }

    /// The options of the training loop.
    pub fn get_options_mut(&mut self) -> &mut TrainingOptions {
        match self {
            Self::PyraNet { training, .. }
            | Self::Neocognitron { training, .. }
            | Self::FineTuning { training, .. } => training,
        }
    }

    /// The size that a new network's images are resized to. `get_median_size` is called only if that depends on the data.
    pub fn get_size<E: From<ConfigError>>(&self, get_median_size: impl FnOnce() -> Result<Size, E>) -> Result<Size, E> {
        match (self.get_fixed_size()?, self) {
            (Some(size), _) => Ok(size),
            (None, Self::PyraNet { network, training }) => Ok(network.choose_size(get_median_size()?, training)),
            (None, _) => get_median_size(),
        }
    }

    /// How a new network's training images are read: in colour if it has planes for that and they have any.
    pub fn get_channel_mode(&self) -> ChannelMode {
        let kinds =
            if let Self::PyraNet { network, training } = self { network.list_plane_kinds(training) } else { None };
        if kinds.is_some_and(|kinds| kinds.contains(&PlaneKind::Colour)) {
            ChannelMode::Auto
        } else {
            ChannelMode::Grey
        }
    }

    /// The size that the preset or `size` fixes; `None` if it follows from the data.
    pub(crate) fn get_fixed_size(&self) -> Result<Option<Size>, ConfigError> {
        match self {
            Self::PyraNet { network, .. } => Ok(network.get_size()),
            Self::Neocognitron { network, .. } => Ok(Some(network.get_size())),
            Self::FineTuning { .. } => Err(ConfigError::SourceModelMismatch),
        }
    }

    /// The rate for which a rejection threshold is to be calibrated.
    pub fn get_reject_rate(&self) -> Option<f64> {
        match self {
            Self::PyraNet { network, .. } => network.reject_rate,
            Self::Neocognitron { network, .. } => network.reject_rate,
            Self::FineTuning { changes, .. } => changes.reject_rate,
        }
    }

    /// Validates all that does not depend on the data, or on the model that a fine-tuning starts from.
    pub fn check(&self, custom_trainers: &[Trainer]) -> Result<(), ConfigError> {
        if let Self::FineTuning { changes, training } = self {
            NumberRange::ProperFraction.check("reject-rate", changes.reject_rate)?;
            return training.check_ranges();
        }
        let largest_size = Size::new(Size::MAX_INPUT_SIDE, Size::MAX_INPUT_SIDE);
        self.resolve_trainer(largest_size, custom_trainers).map(drop)
    }

    fn resolve_trainer(&self, size: Size, custom_trainers: &[Trainer]) -> Result<TrainerConfig, ConfigError> {
        let (options, defaults) = match self {
            Self::PyraNet { network, training } => {
                network.check_ranges(training)?;
                (training, network.get_trainer_defaults(size, training))
            }
            Self::Neocognitron { network, training } => {
                network.check_ranges()?;
                (training, network.model.get_trainer_defaults(training)?)
            }
            Self::FineTuning { .. } => return Err(ConfigError::SourceModelMismatch),
        };
        let mut trainer = TrainerConfig::from_defaults(options, defaults, size, custom_trainers)?;
        trainer.settings.reject_rate = self.get_reject_rate();
        Ok(trainer)
    }

    /// Validates the training of a new network on `class_count` classes of grey images of the `size` of [`Self::get_size`].
    pub fn resolve(
        &self,
        size: Size,
        class_count: usize,
        custom_trainers: &[Trainer],
    ) -> Result<ResolvedConfig, ConfigError> {
        self.resolve_for_channels(size, Channels::Grey, class_count, custom_trainers)
    }

    /// As [`Self::resolve`], for images that have `channels`.
    pub fn resolve_for_channels(
        &self,
        size: Size,
        channels: Channels,
        class_count: usize,
        custom_trainers: &[Trainer],
    ) -> Result<ResolvedConfig, ConfigError> {
        let training = self.resolve_trainer(size, custom_trainers)?;
        let (architecture, normalization) = match self {
            Self::PyraNet { network, training: options } => {
                let planes = network.create_input_planes(size, channels, options)?;
                let architecture = network.create_architecture(size, planes, class_count, training.settings.loss)?;
                (Architecture::PyraNet(architecture), network.get_normalization(options))
            }
            Self::Neocognitron { network, .. } => {
                (Architecture::Neocognitron(network.create_architecture(class_count)?), Normalization::Unit)
            }
            Self::FineTuning { .. } => return Err(ConfigError::SourceModelMismatch),
        };
        Ok(ResolvedConfig { architecture, normalization, training, method: None })
    }

    /// Validates the fine-tuning of `source`. The trainer, loss and balance default to those of its last full training.
    pub fn resolve_fine_tuning(
        &self,
        source: &Model,
        custom_trainers: &[Trainer],
    ) -> Result<ResolvedConfig, ConfigError> {
        let Self::FineTuning { changes, training: options } = self else {
            return Err(ConfigError::SourceModelMismatch);
        };
        self.check(custom_trainers)?;
        let architecture = source.get_architecture().clone();
        // The guard of feature replay compares the last S-layer's cosines, which such a network does not output.
        if let Architecture::Neocognitron(network) = &architecture
            && network.ends_with_c_layer()
            && changes.method == FineTuningMethod::FeatureReplay
        {
            let value = NeocognitronPreset::NeocognitronPaper.to_string();
            return Err(ConfigError::NeedsOtherMethod { setting: "model", value });
        }
        let defaults = get_family(&architecture)?.get_fine_tuning_defaults(source, changes, options)?;
        let mut training = TrainerConfig::from_defaults(options, defaults, architecture.input(), custom_trainers)?;
        training.settings.reject_rate = changes.reject_rate;
        training.settings.freeze = changes.freeze.iter().map(|layer| layer.trim().to_owned()).collect();
        Ok(ResolvedConfig {
            architecture,
            normalization: source.get_normalization(),
            training,
            method: Some(changes.method),
        })
    }
}
