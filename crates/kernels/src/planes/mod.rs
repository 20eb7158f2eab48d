//! Input planes: fixed, local measurements of an image, which a PyraNet reads in place of its pixels.

mod config;
mod kernel;

pub use config::{InputPlanes, PlaneKind};
pub use kernel::PlaneExtractor;
