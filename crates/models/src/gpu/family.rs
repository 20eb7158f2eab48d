//! What the fused GPU kernels cover of each model family.

use burn_cubecl::CubeDevice;
use pyranet_core::{
    Architecture, FacesArchitecture, Loss, NeocognitronArchitecture, Predictor, PyraNetArchitecture, ShapeError,
};

use super::{fused::FusedConfig, neocognitron::NeocognitronPredictor};

/// Work that a family's kernels do not cover runs on the Burn modules.
pub(crate) trait GpuFamily {
    /// Fails, with the reason, unless the fused step can train this architecture.
    fn check_training(&self) -> Result<(), ShapeError> {
        Err(ShapeError("the fused GPU step covers only PyraNet".into()))
    }

    /// Fused inference, if the family has it.
    fn create_predictor(
        &self,
        _parameters: &[f32],
        _device: &CubeDevice,
    ) -> Result<Option<Box<dyn Predictor>>, ShapeError> {
        Ok(None)
    }
}

impl GpuFamily for PyraNetArchitecture {
    fn check_training(&self) -> Result<(), ShapeError> {
        FusedConfig::new(self.clone(), Loss::CrossEntropy).check_coverage()
    }
}

impl GpuFamily for NeocognitronArchitecture {
    fn create_predictor(
        &self,
        parameters: &[f32],
        device: &CubeDevice,
    ) -> Result<Option<Box<dyn Predictor>>, ShapeError> {
        // The fused pass ends with an S-layer.
        if self.ends_with_c_layer() {
            return Ok(None);
        }
        Ok(Some(Box::new(NeocognitronPredictor::new(&self.geometry()?, parameters, device))))
    }
}

impl GpuFamily for FacesArchitecture {}

pub(crate) fn get_family(architecture: &Architecture) -> &dyn GpuFamily {
    match architecture {
        Architecture::PyraNet(architecture) => architecture,
        Architecture::Neocognitron(architecture) => architecture,
        Architecture::Faces(architecture) => architecture,
    }
}
