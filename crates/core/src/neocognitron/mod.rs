//! The Neocognitron of Saito et al. (2005).

mod architecture;
mod family;
#[cfg(feature = "onnx")]
pub(crate) mod onnx;

pub use architecture::{BlurConfig, DEFAULT_RIM, NeocognitronArchitecture, StageConfig};
