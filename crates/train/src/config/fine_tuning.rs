//! The settings that only a fine-tuning has.

use pyranet_models::FineTuningMethod;
use serde::{Deserialize, Serialize};

/// How a saved model is changed. Its architecture and preprocessing stay as they are.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct FineTuningSettings {
    /// How its classes are kept; feature replay by default.
    pub method: FineTuningMethod,
    /// The layers that stay as they are, such as `pyramid.0`.
    pub freeze: Vec<String>,
    /// The classes to remove.
    pub drop: Vec<String>,
    /// Calibrates the rejection threshold for this rate.
    pub reject_rate: Option<f64>,
}

impl Default for FineTuningSettings {
    fn default() -> Self {
        Self { method: FineTuningMethod::FeatureReplay, freeze: Vec::new(), drop: Vec::new(), reject_rate: None }
    }
}
