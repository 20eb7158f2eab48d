//! What a fine-tuning does to a model's classes, in the form that a user is shown.

use std::fmt;

use pyranet_kernels::ShapeError;
use pyranet_models::FineTuningMethod;
use serde::Serialize;

use crate::{families::get_family, fine_tuning::FineTuning, messages::join_truncated};

/// The changes that a fine-tuning makes to a model's classes.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Adaptation {
    /// How the old classes are treated.
    pub method: FineTuningMethod,
    /// `kept`, `replaced` or, with new classes, `extended` for a PyraNet and `enrolled` for a Neocognitron.
    pub outputs: &'static str,
    /// The classes of the result.
    pub classes: Vec<String>,
    /// Those that the source model lacks.
    #[serde(rename = "new")]
    pub new_classes: Vec<String>,
    /// Those that are kept, and that the data has no images of.
    #[serde(rename = "absent")]
    pub absent_classes: Vec<String>,
    /// The source model's classes that the result lacks.
    #[serde(rename = "dropped")]
    pub dropped_classes: Vec<String>,
    #[serde(skip)]
    method_description: &'static str,
}

impl Adaptation {
    /// `dropped_classes` have already been removed from the source of `plan`.
    pub(super) fn new(plan: &FineTuning, dropped_classes: &[String]) -> Result<Self, ShapeError> {
        let family = get_family(plan.source.get_architecture())?;
        let mut adaptation = Self {
            method: plan.method,
            outputs: if plan.new_classes.is_empty() { "kept" } else { family.describe_added_outputs() },
            classes: plan.classes.clone(),
            new_classes: plan.new_classes.clone(),
            absent_classes: plan.absent_classes.clone(),
            dropped_classes: dropped_classes.to_vec(),
            method_description: match plan.method {
                FineTuningMethod::FeatureReplay => family.describe_feature_replay(),
                FineTuningMethod::ImageReplay => "the whole network trains, on earlier images too",
                FineTuningMethod::NoReplay => "the whole network trains on these images alone",
                FineTuningMethod::ReplaceClasses => "the whole network trains, with new outputs",
            },
        };
        if plan.method == FineTuningMethod::ReplaceClasses {
            adaptation.outputs = "replaced";
            adaptation.dropped_classes.append(&mut adaptation.absent_classes);
        }
        Ok(adaptation)
    }
}

impl fmt::Display for Adaptation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} classes; ", self.classes.len())?;
        for (change, classes) in [("added", &self.new_classes), ("dropped", &self.dropped_classes)] {
            if !classes.is_empty() {
                write!(f, "{change}: {}; ", join_truncated(classes, 100))?;
            }
        }
        f.write_str(self.method_description)
    }
}
