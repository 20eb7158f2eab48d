//! A Neocognitron that recognises enrolled people. Its first stage is fixed, and its second has a plane for each patch
//! of each enrolled photograph.

mod architecture;
mod family;
#[cfg(feature = "onnx")]
mod onnx;
mod search;

pub use architecture::{FacesArchitecture, Framing};
pub use family::compute_identity_confidence;
#[cfg(feature = "onnx")]
pub(crate) use onnx::build_identity_confidence;
pub(crate) use search::find_all_faces;
pub use search::{MainFace, find_main_face};
