//! What training needs to know of each model family.

mod family;
mod neocognitron;
mod pyranet;

use pyranet_kernels::ShapeError;
use pyranet_models::Architecture;

use crate::{Segment, error::create_untrainable_error};
pub(crate) use family::Family;

pub(crate) fn get_family(architecture: &Architecture) -> Result<&dyn Family, ShapeError> {
    match architecture {
        Architecture::PyraNet(architecture) => Ok(architecture),
        Architecture::Neocognitron(architecture) => Ok(architecture),
        Architecture::Faces(_) => Err(create_untrainable_error()),
    }
}

impl Segment {
    /// The segments of a network of any family, with the rate scales and bounds that its tensors need.
    pub fn for_network(architecture: &Architecture) -> Result<Vec<Self>, ShapeError> {
        let family = get_family(architecture)?;
        Ok(architecture.tensors()?.into_iter().map(|tensor| family.create_segment(tensor)).collect())
    }
}
