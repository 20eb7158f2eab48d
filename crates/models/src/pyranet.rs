use std::ops::{Deref, DerefMut};

use burn::{
    config::Config,
    module::{Module, Param},
    nn::Initializer,
    tensor::{Device, Tensor},
};
use pyranet_core::{FieldConfig, InputPlanes, PyraNetArchitecture};
use pyranet_kernels::{
    ActivationFunction, ShapeError, Size,
    pyranet::{self as kernels, Layer},
};
use serde::{Deserialize, Serialize};

use crate::{
    GradientMode, ImageNetwork,
    layers::{DEFAULT_WEIGHT_INITIALIZER, Dense, Dropout, DropoutConfig, InputPlanesLayer, Pyramidal, compute_moments},
};

/// Settings of a [`PyraNet`]. It dereferences to its architecture, and so has that type's fields and methods.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PyraNetConfig {
    /// The layers and their sizes.
    #[serde(flatten)]
    pub architecture: PyraNetArchitecture,
    /// The initial weights of every layer; [`DEFAULT_WEIGHT_INITIALIZER`] by default.
    #[serde(default = "get_default_initializer")]
    pub initializer: Initializer,
    /// The share of the last pyramidal layer's outputs that is zeroed during training; 0 by default.
    #[serde(default)]
    pub dropout: f64,
}

fn get_default_initializer() -> Initializer {
    DEFAULT_WEIGHT_INITIALIZER
}

impl Config for PyraNetConfig {}

impl From<PyraNetArchitecture> for PyraNetConfig {
    fn from(architecture: PyraNetArchitecture) -> Self {
        Self { architecture, initializer: get_default_initializer(), dropout: 0.0 }
    }
}

impl From<PyraNetConfig> for PyraNetArchitecture {
    fn from(config: PyraNetConfig) -> Self {
        config.architecture
    }
}

impl Deref for PyraNetConfig {
    type Target = PyraNetArchitecture;

    fn deref(&self) -> &Self::Target {
        &self.architecture
    }
}

impl DerefMut for PyraNetConfig {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.architecture
    }
}

impl PyraNetConfig {
    /// See [`PyraNetArchitecture::new`].
    pub fn new(input: Size, layers: Vec<FieldConfig>, outputs: usize) -> Self {
        PyraNetArchitecture::new(input, layers, outputs).into()
    }

    /// See [`PyraNetArchitecture::paper`].
    pub fn paper(number: usize) -> Option<Self> {
        PyraNetArchitecture::paper(number).map(Self::from)
    }

    /// See [`PyraNetArchitecture::standard`].
    pub fn standard(input: Size, outputs: usize) -> Self {
        PyraNetArchitecture::standard(input, outputs).into()
    }

    /// See [`PyraNetArchitecture::for_input_planes`].
    pub fn for_input_planes(input: Size, input_planes: InputPlanes, outputs: usize) -> Self {
        PyraNetArchitecture::for_input_planes(input, input_planes, outputs).into()
    }

    /// Sets [`Self::dropout`].
    pub fn with_dropout(self, dropout: f64) -> Self {
        Self { dropout, ..self }
    }

    /// Sets [`PyraNetArchitecture::planes`].
    pub fn with_planes(mut self, planes: usize) -> Self {
        self.planes = planes;
        self
    }

    /// Sets [`PyraNetArchitecture::hidden`].
    pub fn with_hidden(mut self, hidden: Vec<usize>) -> Self {
        self.hidden = hidden;
        self
    }

    /// Sets [`PyraNetArchitecture::activation`].
    pub fn with_activation(mut self, activation: ActivationFunction) -> Self {
        self.activation = activation;
        self
    }

    /// Sets [`PyraNetArchitecture::output_activation`].
    pub fn with_output_activation(mut self, output_activation: ActivationFunction) -> Self {
        self.output_activation = output_activation;
        self
    }

    /// Sets [`Self::initializer`].
    pub fn with_initializer(self, initializer: Initializer) -> Self {
        Self { initializer, ..self }
    }

    /// Creates the network, with initial weights from Burn's generator.
    pub fn init(&self, device: &Device) -> Result<PyraNet, ShapeError> {
        let (geometry, mode) = (self.geometry()?, GradientMode::default());
        let mut network = PyraNet {
            input_planes: geometry.get_extractor().cloned().map(InputPlanesLayer::new),
            pyramid: Vec::new(),
            dropout: DropoutConfig::new(self.dropout).init()?,
            dense: Vec::new(),
        };
        for &layer in geometry.layers() {
            match layer {
                Layer::Pyramidal(layer) => network.pyramid.push(Pyramidal::new(layer, &self.initializer, mode, device)),
                Layer::Dense(layer) => network.dense.push(Dense::new(layer, &self.initializer, mode, device)),
            }
        }
        Ok(network)
    }
}

/// The pyramidal network of Phung and Bouzerdoum (2007).
#[derive(Module, Debug)]
pub struct PyraNet {
    /// What the first layer reads, unless that is the image itself.
    pub input_planes: Option<InputPlanesLayer>,
    /// The 2-D layers.
    pub pyramid: Vec<Pyramidal>,
    /// Between the 2-D and the 1-D layers.
    pub dropout: Dropout,
    /// The 1-D layers; the last gives the outputs.
    pub dense: Vec<Dense>,
}

impl PyraNet {
    /// Applies the pyramidal layers, then the dense layers.
    ///
    /// # Shapes
    ///
    /// - images: `[batch, channels, height, width]`, normalised; from 0 to 1 for a network with input planes
    /// - output: `[batch, outputs]`
    pub fn forward(&self, images: Tensor<4>) -> Tensor<2> {
        self.forward_planes(self.compute_input_planes(images))
    }

    /// The input planes of `images`, or `images` itself for a network without any.
    pub fn compute_input_planes(&self, images: Tensor<4>) -> Tensor<4> {
        match &self.input_planes {
            Some(layer) => layer.forward(images),
            None => images,
        }
    }

    /// The rest of [`Self::forward`], on the result of [`Self::compute_input_planes`].
    pub fn forward_planes(&self, planes: Tensor<4>) -> Tensor<2> {
        self.apply_dense(self.dropout.forward(self.apply_pyramid(planes).flatten(1, 3)))
    }

    /// If the pyramids do not sum the input planes, pyramid p reads plane p modulo their number.
    fn assign_planes(&self, planes: Tensor<4>) -> Tensor<4> {
        match self.pyramid.first().filter(|layer| self.input_planes.is_some() && !layer.has_shared_input()) {
            Some(layer) => {
                let pyramid_count = layer.bias.dims()[0];
                let copy_count = pyramid_count.div_ceil(planes.dims()[1]);
                Tensor::cat(vec![planes; copy_count], 1).narrow(1, 0, pyramid_count)
            }
            None => planes,
        }
    }

    fn apply_pyramid(&self, planes: Tensor<4>) -> Tensor<4> {
        self.pyramid.iter().fold(self.assign_planes(planes), |planes, layer| layer.forward(planes))
    }

    fn apply_dense(&self, values: Tensor<2>) -> Tensor<2> {
        self.dense.iter().fold(values, |values, layer| layer.forward(values))
    }

    /// The same network with every layer in `mode`.
    pub fn with_mode(mut self, mode: GradientMode) -> Self {
        self.pyramid.iter_mut().for_each(|layer| layer.mode = mode);
        self.dropout.mode = mode;
        self.dense.iter_mut().for_each(|layer| layer.mode = mode);
        self
    }

    /// Any input planes, and then each pyramidal layer's output.
    pub fn compute_responses(&self, images: Tensor<4>) -> Vec<Tensor<4>> {
        let input_planes = self.compute_input_planes(images);
        let mut responses = if self.input_planes.is_some() { vec![input_planes.clone()] } else { Vec::new() };
        let mut planes = self.assign_planes(input_planes);
        for layer in &self.pyramid {
            planes = layer.forward(planes);
            responses.push(planes.clone());
        }
        responses
    }
}

impl ImageNetwork for PyraNet {
    fn forward(&self, images: Tensor<4>) -> Tensor<2> {
        Self::forward(self, images)
    }

    fn forward_with_keys(&self, images: Tensor<4>, dropout_keys: &[u32]) -> Tensor<2> {
        let features = self.apply_pyramid(self.compute_input_planes(images)).flatten(1, 3);
        self.apply_dense(self.dropout.forward_with_keys(features, dropout_keys))
    }

    fn forward_with_summary(&self, images: Tensor<4>) -> Tensor<2> {
        let Some(layer) = &self.input_planes else { return self.forward(images) };
        let planes = layer.forward(images);
        let top_planes = self.apply_pyramid(planes.clone());
        let outputs = self.apply_dense(top_planes.clone().flatten(1, 3));
        let summarized_count = top_planes.dims()[1].min(kernels::Pyramidal::MAX_SUMMARIZED_PLANE_COUNT);
        let top_means = top_planes.narrow(1, 0, summarized_count).mean_dim(3).mean_dim(2);
        let (means, deviations) = compute_moments(planes);
        Tensor::cat(vec![outputs, Tensor::cat(vec![means, deviations, top_means], 1).flatten(1, 3)], 1)
    }

    /// Gives each image its own copy of the parameters, so that one backward pass gives a
    /// gradient for each image. A network with input planes has no Jacobian.
    fn compute_jacobian(&self, images: Tensor<4>, directions: Tensor<2>) -> Option<Tensor<2>> {
        if self.input_planes.is_some() {
            return None;
        }
        let batch = images.dims()[0];
        let mut copies = Vec::new();
        let mut copy_per_image = |parameter: Tensor<2>| {
            let leaf = parameter.detach().repeat_dim(0, batch).detach().require_grad();
            copies.push(leaf.clone());
            leaf
        };
        fn flatten_to_row<const D: usize>(parameter: &Param<Tensor<D>>) -> Tensor<2> {
            parameter.val().reshape([1, -1])
        }

        let mut planes = images;
        for layer in &self.pyramid {
            let [weight, bias] = [&layer.weight, &layer.bias].map(|parameter| {
                let [planes, height, width] = parameter.dims();
                copy_per_image(flatten_to_row(parameter)).reshape([batch, planes, height, width])
            });
            planes = layer.compute_reference(planes, weight, bias);
        }
        let mut values: Tensor<3> = planes.reshape([batch as i64, 1, -1]);
        for layer in &self.dense {
            let [inputs, outputs] = layer.weight.dims();
            let weight = copy_per_image(flatten_to_row(&layer.weight)).reshape([batch, inputs, outputs]);
            values = layer.compute_reference(
                values,
                weight,
                copy_per_image(flatten_to_row(&layer.bias)).reshape([batch, 1, outputs]),
            );
        }
        let gradients = (values.squeeze_dim(1) * directions).sum().backward();
        Some(Tensor::cat(copies.iter().map(|leaf| leaf.grad(&gradients)).collect::<Option<_>>()?, 1))
    }
}
