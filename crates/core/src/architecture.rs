//! The architecture of a model of any family.

use std::fmt;

use pyranet_kernels::{ShapeError, Size, image::Channels, planes::InputPlanes};
use serde::{Deserialize, Serialize};

use crate::{
    faces::FacesArchitecture,
    family::Family,
    neocognitron::NeocognitronArchitecture,
    pyranet::PyraNetArchitecture,
    tensor::{ParameterLayout, TensorInfo},
};

/// The most values in one tensor: 64 MiB, half the smallest buffer limit that a wgpu device may have.
pub const MAX_TENSOR_LENGTH: usize = 16 << 20;

/// The architecture of a model of any family.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Architecture {
    /// A PyraNet.
    PyraNet(PyraNetArchitecture),
    /// A Neocognitron.
    Neocognitron(NeocognitronArchitecture),
    /// The Neocognitron that recognises enrolled people.
    Faces(FacesArchitecture),
}

impl Architecture {
    pub(crate) fn get_family(&self) -> &dyn Family {
        match self {
            Self::PyraNet(architecture) => architecture,
            Self::Neocognitron(architecture) => architecture,
            Self::Faces(architecture) => architecture,
        }
    }

    /// The architecture of a model that recognises faces; `None` for any other.
    pub fn as_faces(&self) -> Option<&FacesArchitecture> {
        if let Self::Faces(architecture) = self { Some(architecture) } else { None }
    }

    /// The size of an image.
    pub fn input(&self) -> Size {
        self.get_family().get_input_size()
    }

    /// The channels of an image.
    pub fn get_channels(&self) -> Channels {
        self.get_input_planes().map_or(Channels::Grey, InputPlanes::get_channels)
    }

    /// What the first layer reads, unless that is the normalised grey image.
    pub fn get_input_planes(&self) -> Option<&InputPlanes> {
        self.get_family().get_input_planes()
    }

    /// As [`Self::get_input_planes`], to change them.
    pub fn get_input_planes_mut(&mut self) -> Option<&mut InputPlanes> {
        if let Self::PyraNet(architecture) = self { architecture.input_planes.as_mut() } else { None }
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        self.get_family().get_output_count()
    }

    /// The planes of each self-organised stage; `None` for a family that has no such stages.
    pub fn list_stage_planes(&self) -> Option<Vec<usize>> {
        self.get_family().list_stage_planes()
    }

    /// The tensors that make up the flat parameter vector, in order. Fails if the architecture is invalid.
    pub fn tensors(&self) -> Result<Vec<TensorInfo>, ShapeError> {
        Ok(self.create_layout()?.iter().map(|(tensor, _)| tensor.clone()).collect())
    }

    /// The range of each tensor in the flat parameter vector.
    pub fn create_layout(&self) -> Result<ParameterLayout, ShapeError> {
        self.get_family().create_layout()
    }

    /// The largest batch for which no tensor of the Burn modules exceeds [`MAX_TENSOR_LENGTH`].
    pub fn images_per_pass(&self) -> usize {
        (MAX_TENSOR_LENGTH / self.get_family().count_max_activations().max(1)).max(1)
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameter_count = self.create_layout().map_or(0, |layout| layout.count_parameters());
        write!(f, "{}; {parameter_count} parameters", self.get_family().describe())
    }
}

impl From<PyraNetArchitecture> for Architecture {
    fn from(architecture: PyraNetArchitecture) -> Self {
        Self::PyraNet(architecture)
    }
}

impl From<NeocognitronArchitecture> for Architecture {
    fn from(architecture: NeocognitronArchitecture) -> Self {
        Self::Neocognitron(architecture)
    }
}
