//! PyraNet and the Neocognitron as [Burn](https://burn.dev) modules, with their model file.
//!
//! - [`Classifier`] loads a trained model and classifies images. It and [`Model`] come from `pyranet-core`,
//!   which has no Burn and is re-exported whole.
//! - [`layers`] has the layers of both networks, to use in your own modules.
//! - [`PyraNet`] and [`Neocognitron`] are the whole networks.
//! - [`gradcheck`] tests a backward pass, ours or yours.
//!
//! ```no_run
//! use pyranet_models::{Classifier, Size};
//!
//! let classifier = Classifier::load("faces.safetensors")?;
//! let prediction = classifier.classify(&[128; 112 * 92], Size::new(112, 92))?;
//! println!("{:?} ({:.2})", prediction.label, prediction.confidence);
//! # Ok::<(), pyranet_models::Error>(())
//! ```
//!
//! The features `flex` (the default), `ndarray` and `wgpu` choose the backends that get the
//! hand-derived passes. Add `fusion` if your program has Burn's `fusion` on, as its defaults do.
//! `learner` adds the module of that name, for Burn's `Learner` and data loaders.

mod adamw;
mod counters;
mod engine;
pub mod faces;
pub mod flat;
#[cfg(feature = "wgpu")]
pub mod gpu;
pub mod gradcheck;
mod gradient_mode;
mod image_network;
pub mod layers;
#[cfg(feature = "learner")]
pub mod learner;
pub mod loss;
mod neocognitron;
mod network;
mod ops;
mod predictor;
mod pyranet;
mod sampling;

pub use adamw::AdamWStep;
pub use counters::{DeviceCounter, DeviceCounts};
pub use engine::Engine;
pub use gradient_mode::{GradientMode, GradientPathCounts};
pub use image_network::{ImageNetwork, image_tensor, upload_images};
pub use neocognitron::{Neocognitron, NeocognitronConfig};
pub use network::Network;
pub use predictor::ModulePredictor;
pub use pyranet::{PyraNet, PyraNetConfig};
pub use pyranet_core::*;
pub use sampling::{Augmentation, EpochSampler, create_kernel_dropout};

/// The name of [`ActivationFunction`] in release 0.1.0.
#[deprecated(note = "use `ActivationFunction`, which does not clash with Burn's `Activation`")]
#[doc(hidden)]
pub type Activation = ActivationFunction;
