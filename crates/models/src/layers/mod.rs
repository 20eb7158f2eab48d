//! The layers of both networks, as Burn modules on `[batch, planes, height, width]` tensors.
//!
//! Each passes a gradient to its input, so it can sit anywhere in another model. Like Burn's own
//! layers, `forward` panics on an input of the wrong shape; `init` checks the settings.

mod c_layer;
mod constant;
mod contrast;
mod dense;
mod dropout;
mod functions;
mod initializer;
mod input_planes;
mod pyramidal;
mod s_layer;

pub use c_layer::{CLayer, CLayerConfig, Thinning, ThinningConfig};
pub(crate) use constant::{ConstantCache, upload_constant};
pub use contrast::{Contrast, ContrastConfig};
pub use dense::{Dense, DenseConfig};
pub use dropout::{Dropout, DropoutConfig};
#[cfg(feature = "wgpu")]
pub(crate) use functions::MAX_TANH_ARGUMENT;
pub use initializer::{DEFAULT_TEMPLATE_INITIALIZER, DEFAULT_WEIGHT_INITIALIZER};
pub(crate) use input_planes::compute_moments;
pub use input_planes::{InputPlanesLayer, InputPlanesLayerConfig};
pub use pyramidal::{Pyramidal, PyramidalConfig};
pub use s_layer::{SLayer, SLayerConfig};
