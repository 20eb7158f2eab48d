use std::fmt;

use burn::tensor::Device;
use pyranet_core::{Architecture, Classifier, Model};
use pyranet_kernels::ShapeError;

use crate::{GradientMode, ModulePredictor, Network};

/// What runs a network.
#[derive(Debug, Clone, Default)]
pub enum Engine {
    /// The CPU kernels, a whole network at a time and without Burn in between.
    #[default]
    Fused,
    /// The GPU kernels, a whole network at a time. Work that they do not cover runs on the modules.
    FusedGpu {
        /// A device of the `wgpu` backend.
        device: Device,
    },
    /// The Burn modules.
    Burn {
        /// Where they run.
        device: Device,
        /// How they get their gradients.
        mode: GradientMode,
    },
}

impl Engine {
    /// `fused` or `burn`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Fused | Self::FusedGpu { .. } => "fused",
            Self::Burn { .. } => "burn",
        }
    }

    /// The device, without autodiff, and the mode of the modules that this engine runs or falls back to.
    pub fn get_module_settings(&self) -> Option<(Device, GradientMode)> {
        match self {
            Self::Fused => None,
            Self::FusedGpu { device } => Some((device.clone().without_autodiff(), GradientMode::Manual)),
            Self::Burn { device, mode } => Some((device.clone().without_autodiff(), *mode)),
        }
    }

    /// Prepares `model` to run on this engine.
    pub fn create_classifier(&self, model: Model) -> Result<Classifier, ShapeError> {
        let Some((device, mode)) = self.get_module_settings() else { return Classifier::new(model) };
        let architecture = model.get_architecture();
        #[cfg(feature = "wgpu")]
        if matches!(self, Self::FusedGpu { .. })
            && let Some(device) = crate::gpu::get_cube_device(&device)
            && let Some(predictor) =
                crate::gpu::get_family(architecture).create_predictor(model.get_parameters(), &device)?
        {
            return Ok(Classifier::with_predictor(model, predictor));
        }
        let network = Network::from_model(&model, &device)?.with_mode(mode);
        let predictor = ModulePredictor::new(network, architecture.input(), model.get_normalization(), device)
            .with_channels(architecture.get_channels())
            .with_batch_size(architecture.images_per_pass());
        Ok(Classifier::with_predictor(model, Box::new(predictor)))
    }

    /// The engine that trains `architecture` when this one is requested and, if they differ, the reason.
    pub fn resolve_for_training(&self, architecture: &Architecture) -> (Self, Option<ShapeError>) {
        if let Self::FusedGpu { device } = self
            && let Err(reason) = check_gpu_training(architecture, device)
        {
            return (Self::Burn { device: device.clone(), mode: GradientMode::Manual }, Some(reason));
        }
        (self.clone(), None)
    }
}

/// Two engines that print alike compute the same bytes.
impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.get_module_settings() {
            None => f.write_str("fused on the CPU"),
            Some((device, mode)) => write!(f, "{} on {device:?} with {mode} gradients", self.name()),
        }
    }
}

#[cfg(feature = "wgpu")]
fn check_gpu_training(architecture: &Architecture, device: &Device) -> Result<(), ShapeError> {
    crate::gpu::get_cube_device(device)
        .ok_or_else(|| ShapeError(format!("the fused GPU kernels cannot run on {device:?}")))?;
    crate::gpu::get_family(architecture).check_training()
}

#[cfg(not(feature = "wgpu"))]
fn check_gpu_training(_: &Architecture, _: &Device) -> Result<(), ShapeError> {
    Err(ShapeError("the `wgpu` feature is off".into()))
}
