//! CPU kernels for PyraNet and the Neocognitron, on plain slices.
//!
//! Each kernel is written once. It is compiled for every [`InstructionSet`] and for `f32` and
//! `f64`, and the fastest form is chosen at run time. No result depends on the number of threads.
//!
//! | Feature, off by default | Effect |
//! |---|---|
//! | `rayon` | Spreads work over rayon's current pool. Without it, everything runs on the calling thread |
//! | `faer` | Adds `Gram` and `pyranet::Network::gauss_newton`, for Levenberg-Marquardt |
//!
//! Most programs want `pyranet-models`, which wraps these kernels in Burn modules.

mod activation;
mod batch;
pub mod detection;
mod encoding;
mod error;
pub mod image;
mod layout;
#[cfg(feature = "faer")]
mod linear;
mod loss;
pub mod neocognitron;
mod parallel;
pub mod planes;
mod prefetch;
mod product;
pub mod pyranet;
mod scratch;
mod simd;
mod size;

pub use activation::ActivationFunction;
pub use batch::{BatchLayer, Gradients, Operands};
pub use encoding::{OutputEncoding, strongest_class};
pub use error::ShapeError;
#[cfg(feature = "faer")]
pub use linear::Gram;
pub use loss::{Loss, Score};
pub use parallel::map as map_in_parallel;
pub use simd::{InstructionSet, Real};
pub use size::Size;
