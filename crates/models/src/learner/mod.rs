//! What Burn's `Learner` and data loaders need.
//!
//! [`ImageDataset`] and [`ImageBatcher`] give [`ImageBatch`]es, on which [`PyraNet`](crate::PyraNet),
//! [`Neocognitron`](crate::Neocognitron) and [`Network`](crate::Network) implement `TrainStep` and
//! `InferenceStep`. For a module of your own, [`ImageBatch::score_outputs`] gives a step's output.
//!
//! The crate's `learner` example trains a network this way.

mod batch;
mod dataset;
mod steps;

pub use batch::{ImageBatch, ImageBatcher};
pub use dataset::{ImageDataset, ImageItem};
pub use pyranet_kernels::image::Examples;
