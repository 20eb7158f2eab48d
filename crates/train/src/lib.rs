//! Training for PyraNet, the Neocognitron and any other Burn module that classifies images.
//!
//! [`train_model`] is the run behind the command line: it takes [`TrainingData`] and a [`TrainingConfig`], and gives a
//! model, its scores and its warnings. [`train_module`] gives a Burn module of your own the same validation, splits and loop.
//!
//! Its parts are public too. A [`Trainer`] takes one step on a flat parameter vector. An [`Objective`] gives it the loss and
//! the gradient. [`Fit`] is the one loop around them: it validates, stops, counts evaluations and keeps
//! a [`State`] that can be saved and resumed exactly.
//!
//! ```
//! use pyranet_models::{Engine, Images, Loss, Model, Normalization, PyraNetArchitecture, Size, Architecture};
//! use pyranet_train::{Examples, Fit, Generator, Optimizer, Segment, Trainer, objectives};
//! use rand::SeedableRng;
//!
//! let mut generator = Generator::seed_from_u64(0);
//! let config = PyraNetArchitecture::standard(Size::new(2, 2), 2);
//! let parameters = config.initial_parameters(&mut generator)?;
//! let architecture = Architecture::PyraNet(config);
//!
//! let images = Images::new(Size::new(2, 2), vec![255, 255, 0, 0, 0, 0, 255, 255])?;
//! let examples = Examples::new(images, vec![0, 1], 2, Normalization::None)?;
//! let mut objective = objectives::for_network(&architecture, &Engine::Fused, examples, Loss::CrossEntropy, false)?;
//!
//! let mut fit = Fit::new(&mut *objective, Segment::for_network(&architecture)?, 50);
//! let outcome = fit.train(parameters, Trainer::new(Optimizer::Rprop), generator)?;
//! assert!(outcome.train.loss < 0.01);
//! # Ok::<(), pyranet_train::Error>(())
//! ```

pub mod audit;
mod calibration;
mod config;
pub mod detection;
#[cfg(feature = "wgpu")]
mod device_epochs;
mod error;
pub mod faces;
mod families;
pub mod fine_tuning;
mod fit;
mod generator;
pub mod memory;
mod messages;
pub mod metrics;
pub mod objectives;
mod parameter_map;
mod problem;
mod run;
mod sampler;
mod segment;
pub mod self_organisation;
mod state;
pub mod trainers;
mod vector;
mod whole_images;

pub use config::*;
pub use error::Error;
pub use fit::Fit;
pub use generator::Generator;
pub use messages::{Describe, SettingNames, join_truncated, quote_setting};
pub use objectives::{DeviceObjective, GaussNewton, Objective};
pub use problem::Evaluations;
pub use pyranet_kernels::{
    Gram, Score,
    image::{AugmentedSample, Examples},
};
pub use run::*;
pub use sampler::BatchSampler;
pub use segment::Segment;
pub use state::{Epoch, Outcome, State, StopReason};
pub use trainers::{Optimizer, Trainer};
pub use whole_images::{MappedImages, map_whole_images};
