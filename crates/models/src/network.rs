use burn::{
    module::Module,
    tensor::{Device, Tensor},
};
use pyranet_core::{Architecture, Model};
use pyranet_kernels::ShapeError;

use crate::{
    GradientMode, ImageNetwork, Neocognitron, NeocognitronConfig, PyraNet, PyraNetConfig, faces::Faces, flat,
    layers::DropoutConfig,
};

/// A network of any family.
#[derive(Module, Debug)]
#[allow(clippy::large_enum_variant, reason = "Burn has no `Module` for a `Box`")]
pub enum Network {
    /// A PyraNet.
    PyraNet(PyraNet),
    /// A Neocognitron.
    Neocognitron(Neocognitron),
    /// The Neocognitron that recognises faces.
    Faces(Faces),
}

impl Network {
    /// The modules of `architecture`, with initial weights from Burn's generator.
    pub fn new(architecture: &Architecture, device: &Device) -> Result<Self, ShapeError> {
        match architecture.clone() {
            Architecture::PyraNet(architecture) => PyraNetConfig::from(architecture).init(device).map(Self::PyraNet),
            Architecture::Neocognitron(architecture) => {
                // `init` would add planes that `architecture` does not describe.
                architecture.geometry()?;
                NeocognitronConfig::from(architecture).init(device).map(Self::Neocognitron)
            }
            Architecture::Faces(architecture) => Faces::new(&architecture, device).map(Self::Faces),
        }
    }

    /// The modules of `model`, with its parameters.
    pub fn from_model(model: &Model, device: &Device) -> Result<Self, ShapeError> {
        Ok(flat::with_parameters(Self::new(model.get_architecture(), device)?, model.get_parameters()))
    }

    /// Applies the network.
    ///
    /// # Shapes
    ///
    /// - images: `[batch, channels, height, width]`, normalised
    /// - output: `[batch, outputs]`
    pub fn forward(&self, images: Tensor<4>) -> Tensor<2> {
        match self {
            Self::PyraNet(network) => network.forward(images),
            Self::Neocognitron(network) => network.forward(images),
            Self::Faces(network) => network.forward(images),
        }
    }

    /// The same network with a PyraNet's dropout at `rate`. Fails if that is not from 0 to below 1.
    pub fn with_dropout(self, rate: f64) -> Result<Self, ShapeError> {
        match self {
            Self::PyraNet(network) => {
                Ok(Self::PyraNet(PyraNet { dropout: DropoutConfig::new(rate).init()?, ..network }))
            }
            _ if rate == 0.0 => Ok(self),
            _ => Err(ShapeError("a Neocognitron has no dropout".into())),
        }
    }

    /// The same network with every layer in `mode`.
    pub fn with_mode(self, mode: GradientMode) -> Self {
        match self {
            Self::PyraNet(network) => Self::PyraNet(network.with_mode(mode)),
            Self::Faces(network) => Self::Faces(network.with_mode(mode)),
            Self::Neocognitron(network) => Self::Neocognitron(network.with_mode(mode)),
        }
    }
}

impl ImageNetwork for Network {
    fn forward(&self, images: Tensor<4>) -> Tensor<2> {
        Self::forward(self, images)
    }

    fn forward_with_keys(&self, images: Tensor<4>, dropout_keys: &[u32]) -> Tensor<2> {
        match self {
            Self::PyraNet(network) => network.forward_with_keys(images, dropout_keys),
            Self::Neocognitron(network) => network.forward(images),
            Self::Faces(network) => network.forward(images),
        }
    }

    fn forward_with_summary(&self, images: Tensor<4>) -> Tensor<2> {
        match self {
            Self::PyraNet(network) => network.forward_with_summary(images),
            Self::Neocognitron(network) => network.forward(images),
            Self::Faces(network) => network.forward(images),
        }
    }

    fn compute_jacobian(&self, images: Tensor<4>, directions: Tensor<2>) -> Option<Tensor<2>> {
        match self {
            Self::PyraNet(network) => network.compute_jacobian(images, directions),
            Self::Neocognitron(_) | Self::Faces(_) => None,
        }
    }
}
