//! The Neocognitron (Saito et al., 2005). Equation numbers are the paper's.
//!
//! The kernels work on one image, stored as a [`Map`] with the plane index innermost, so a vector
//! lane is a plane.

mod batch;
mod c_layer;
mod contrast;
mod excitation;
mod face_features;
mod gallery;
mod map;
mod network;
mod s_backward;
mod s_cells;
mod s_layer;
mod sparse;
mod window;

pub use c_layer::{CCells, Pooling};
pub use contrast::Contrast;
pub use face_features::{FaceFeatures, FaceLayout};
pub use gallery::Gallery;
pub use map::Map;
pub use network::{Layout, Network, Stage};
pub use s_cells::{Response, SCells};
pub use s_layer::{Stimulus, Templates};
pub use window::{Tap, Window};
