//! The windows of a photograph: where they are, their pixels, and a PyraNet's outputs for them.

mod pose;
mod pyramid;
mod scan;
mod window;

pub use pose::{Pose, PoseOffset};
pub use pyramid::ImagePyramid;
pub use scan::{WindowGrid, scan_grid};
pub use window::WindowFormat;
