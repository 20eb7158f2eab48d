//! One training run: [`train_model`], and the steps of it that other tools share.

mod adaptation;
mod calibration;
mod checkpoint;
mod checksum;
mod data;
mod error;
mod evaluation;
mod event;
mod fitting;
mod holdout;
mod inference;
mod loading;
mod model;
mod module;
mod observer;
mod options;
mod phases;
mod preparation;
mod procedure;
mod recalibration;
mod untrained;
mod validation;
mod warning;

pub use adaptation::Adaptation;
pub use checkpoint::{Checkpoint, CheckpointError, Difference, Phase, Progress, TrainingPhase};
pub use checksum::{compute_checksum, compute_data_checksum};
pub use data::{SplitListings, TrainingData, select_test_listing};
pub use error::TrainingError;
pub use evaluation::{ScoredDataset, create_classifier};
pub use event::{DataRole, Event};
pub use inference::{check_batch, classify_batch, compute_class_probabilities, load_model_inputs};
pub use loading::{
    check_copy, copy_dataset, decode_listing, find_median_size, load_listing, open_source, require_labels,
};
pub(crate) use loading::{check_unreadable, load_readable_images, report_notes};
pub use model::{TrainingResult, ValidatedPhase, train_model};
pub use module::{ModuleResult, train_module};
pub use observer::TrainingObserver;
pub(crate) use observer::WarningCollector;
pub use options::RunOptions;
pub use untrained::create_untrained_model;
pub use validation::{check_classes, check_resizing, check_split_classes, find_uncropped_image, validate_splits};
pub use warning::Warning;
