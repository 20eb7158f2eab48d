//! What a run is asked to do ([`TrainingConfig`]), and the same with every default filled in ([`ResolvedConfig`]).

mod error;
mod fine_tuning;
mod neocognitron;
mod options;
mod pyranet;
mod resolved;
mod settings;
mod task;
mod trainer;

pub use error::ConfigError;
pub use fine_tuning::FineTuningSettings;
pub use neocognitron::{NeocognitronPreset, NeocognitronSettings};
pub use options::{OptimizerName, TrainingOptions};
pub use pyranet::{OutputLayout, PyraNetPreset, PyraNetSettings, get_default_size};
pub use resolved::ResolvedConfig;
pub use settings::{NumberRange, Settings, check_counts, list_keys, take_settings};
pub use task::TrainingConfig;
pub use trainer::TrainerConfig;
pub(crate) use trainer::TrainerDefaults;
