//! A trained PyraNet or Neocognitron: its architecture, its model file, and a classifier or detector on the CPU kernels.
//!
//! This crate has no deep learning framework and no image codec, so it builds quickly and for WebAssembly.
//! `pyranet-models` re-exports it and adds the Burn modules.
//!
//! ```no_run
//! use pyranet_core::{Classifier, Size};
//!
//! let classifier = Classifier::load("faces.safetensors")?;
//! let prediction = classifier.classify(&[128; 112 * 92], Size::new(112, 92))?;
//! println!("{:?} ({:.2})", prediction.label, prediction.confidence);
//! # Ok::<(), pyranet_core::Error>(())
//! ```
//!
//! Without a file system, use [`Model::from_bytes`] and [`Classifier::new`]. The feature `onnx` adds `Model::to_onnx`.

mod architecture;
mod atomic;
mod builtin;
mod classifier;
mod container;
pub mod detector;
mod distribution;
mod error;
mod explanation;
mod faces;
mod family;
mod file;
mod history;
mod image_hashes;
mod model;
mod neocognitron;
#[cfg(feature = "onnx")]
mod onnx;
mod predictor;
mod pyranet;
mod saved_model;
mod statistics;
mod tensor;

pub use architecture::{Architecture, MAX_TENSOR_LENGTH};
pub use atomic::{FileAccess, create_atomically, write_atomically};
pub use classifier::{Classifier, Prediction, RecognizedFace, expand_outputs};
pub use container::FORMAT_VERSION;
pub use detector::{Detection, DetectionOptions, Detector};
pub use distribution::DistributionRegion;
pub use error::{Corruption, Error, ParseError};
pub use explanation::{ClassAttribution, Explanation};
pub use faces::{FacesArchitecture, Framing, MainFace, compute_identity_confidence, find_main_face};
pub use history::{FineTuningMethod, HistoryEntry, TrainingRecord, TrainingSettings};
pub use image_hashes::ImageHashes;
pub use model::{Model, ModelParts, Rejection};
pub use neocognitron::{BlurConfig, DEFAULT_RIM, NeocognitronArchitecture, StageConfig};
pub use predictor::Predictor;
pub use pyranet::{FieldConfig, INITIAL_WEIGHT_SCALE, PyraNetArchitecture, count_fan_in};
pub use pyranet_kernels::{
    ActivationFunction, Loss, OutputEncoding, ShapeError, Size,
    image::{Channels, ImageView, Images, Normalization, SampleType, ValueRange},
    neocognitron::Pooling,
    planes::{InputPlanes, PlaneKind},
    strongest_class,
};
pub use saved_model::SavedModel;
pub use statistics::FeatureStatistics;
pub use tensor::{ParameterLayout, TensorInfo};
