use std::fmt::{self, Display};

use pyranet_kernels::ShapeError;

use crate::messages::{Describe, SettingNames, quote_setting};

/// Why a configuration is not valid. Settings are named by their keys, such as `learning-rate`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum ConfigError {
    /// No task has this setting.
    UnknownSetting {
        /// The key that was given.
        setting: String,
        /// The keys that exist.
        known_settings: Vec<String>,
    },
    /// A value has the wrong type or syntax.
    Unparsable {
        /// The setting.
        setting: String,
        /// What it was given.
        actual: String,
        /// The parser's message.
        reason: String,
    },
    /// A value is out of range.
    InvalidValue {
        /// The setting.
        setting: String,
        /// What it takes, such as `a number above 0`.
        expected: String,
        /// What it was given.
        actual: String,
    },
    /// The network has no use for a setting, or for this value of it.
    NotApplicable {
        /// The setting.
        setting: String,
        /// The value, if others do apply.
        value: Option<String>,
        /// What it does not apply to, and why.
        subject: String,
    },
    /// A setting has no use with the value of another.
    Conflict {
        /// The setting.
        setting: &'static str,
        /// The other setting.
        other_setting: &'static str,
        /// The other setting's value.
        other_value: String,
        /// What that value means, such as `is full-batch`.
        reason: &'static str,
    },
    /// Feature replay cannot change this setting.
    NeedsOtherMethod {
        /// The setting.
        setting: &'static str,
        /// Its value.
        value: String,
    },
    /// A custom trainer has the name of a built-in one, or of another custom one.
    DuplicateTrainerName(String),
    /// `patience` is set, and no image is held out for validation.
    PatienceWithoutValidation,
    /// `freeze` leaves nothing to train.
    AllLayersFrozen {
        /// Whether another fine-tuning method would train the remaining layers.
        has_other_layers: bool,
    },
    /// `freeze` names the layer that must learn new classes.
    OutputLayerFrozen,
    /// A fine-tuning has no model to start from, or another task has one.
    SourceModelMismatch,
    /// The settings give a network whose layers do not fit together.
    Shape(ShapeError),
}

impl ConfigError {
    /// A value of `setting` that is not as `expected`.
    pub fn invalid_value(setting: &str, expected: impl Display, actual: impl Display) -> Self {
        Self::InvalidValue { setting: setting.into(), expected: expected.to_string(), actual: actual.to_string() }
    }

    /// A `setting` that `subject` has no use for.
    pub fn not_applicable(setting: &str, subject: impl Display) -> Self {
        Self::NotApplicable { setting: setting.into(), value: None, subject: subject.to_string() }
    }

    pub(crate) fn lm_with_input_planes() -> Self {
        let subject = "a network with input planes, which has no Jacobian".into();
        Self::NotApplicable { setting: "optimizer".into(), value: Some("lm".into()), subject }
    }
}

impl From<ShapeError> for ConfigError {
    fn from(cause: ShapeError) -> Self {
        Self::Shape(cause)
    }
}

impl Describe for ConfigError {
    fn describe(&self, name: SettingNames) -> String {
        match self {
            Self::UnknownSetting { setting, known_settings } => {
                format!("unknown key `{setting}`; the keys are {}", known_settings.join(", "))
            }
            Self::Unparsable { setting, actual, reason } => format!("{} cannot be `{actual}`: {reason}", name(setting)),
            Self::InvalidValue { setting, expected, actual } => {
                format!("{} must be {expected}, not {actual}", name(setting))
            }
            Self::NotApplicable { setting, value: None, subject } => {
                format!("{} does not apply to {subject}", name(setting))
            }
            Self::NotApplicable { setting, value: Some(value), subject } => {
                format!("{} {value} does not apply to {subject}", name(setting))
            }
            Self::Conflict { setting, other_setting, other_value, reason } => {
                format!("{} does not apply to {} {other_value}, which {reason}", name(setting), name(other_setting))
            }
            Self::NeedsOtherMethod { setting, value } => format!(
                "{} {value} does not apply to the default method; add {}, {} or {}",
                name(setting),
                name("replay"),
                name("no-replay"),
                name("replace-classes")
            ),
            Self::DuplicateTrainerName(trainer) => {
                format!("two trainers are named `{trainer}`; give `Trainer::custom` a name that no other trainer has")
            }
            Self::PatienceWithoutValidation => {
                format!("{} needs validation images; give {}", name("patience"), name("validation"))
            }
            Self::AllLayersFrozen { has_other_layers: false } => {
                format!("{} names every layer, so there is nothing to train", name("freeze"))
            }
            Self::AllLayersFrozen { has_other_layers: true } => format!(
                "{} names every layer that the default method trains, so there is nothing to train; add {} or {} to \
                 train the others",
                name("freeze"),
                name("replay"),
                name("no-replay")
            ),
            Self::OutputLayerFrozen => {
                format!("{}: the last layer cannot be frozen, since it must learn the new classes", name("freeze"))
            }
            Self::SourceModelMismatch => {
                "a fine-tuning needs `TrainingData::with_source_model`, and no other task takes it".into()
            }
            Self::Shape(cause) => cause.to_string(),
        }
    }
}

impl Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(quote_setting))
    }
}

impl std::error::Error for ConfigError {}
