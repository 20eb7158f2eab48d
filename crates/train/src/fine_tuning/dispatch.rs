//! Selects the [`Family`] of an architecture.

use pyranet_kernels::ShapeError;
use pyranet_models::Architecture;

use super::family::Family;
use crate::error::create_untrainable_error;

pub(super) fn get_family(architecture: &Architecture) -> Result<&dyn Family, ShapeError> {
    match architecture {
        Architecture::PyraNet(architecture) => Ok(architecture),
        Architecture::Neocognitron(architecture) => Ok(architecture),
        Architecture::Faces(_) => Err(create_untrainable_error()),
    }
}

pub(super) fn get_family_mut(architecture: &mut Architecture) -> Result<&mut dyn Family, ShapeError> {
    match architecture {
        Architecture::PyraNet(architecture) => Ok(architecture),
        Architecture::Neocognitron(architecture) => Ok(architecture),
        Architecture::Faces(_) => Err(create_untrainable_error()),
    }
}
