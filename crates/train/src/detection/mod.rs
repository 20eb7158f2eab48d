//! Training and scoring a [`Detector`](pyranet_models::Detector). `docs/detection.md` describes the recipe.
//!
//! ```no_run
//! use pyranet_data::Options;
//! use pyranet_train::detection::{DetectionData, DetectorConfig, train_detector};
//!
//! let data = DetectionData::open(&["cells"], Options::default())?;
//! let result = train_detector(data, &DetectorConfig::default(), None, &mut ())?;
//! println!("{:?}", result.scores.evaluation.average_precision);
//! result.detector.save("cells.safetensors")?;
//! # Ok::<(), pyranet_train::TrainingError>(())
//! ```

mod augmentation;
mod calibration;
mod composition;
mod config;
mod data;
mod evaluation;
mod loading;
mod loss;
mod matching;
mod mining;
mod plan;
mod run;
mod sampler;
mod scene;
mod stage_trainer;
mod state;

pub use config::DetectorConfig;
pub use data::DetectionData;
pub use evaluation::evaluate_detector;
pub use matching::{BoxMistake, DetectionEvaluation, DetectionScores};
pub use run::{DetectorResult, train_detector};
pub use state::DetectorState;
