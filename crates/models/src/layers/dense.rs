use burn::{
    config::Config,
    module::{Content, DisplaySettings, Module, ModuleDisplay, Param},
    nn::Initializer,
    tensor::{Device, Tensor},
};
use pyranet_kernels::{
    ActivationFunction, ShapeError, ensure_shape,
    pyranet::{self as kernels, Layer},
};

use super::{
    functions::{activate, get_display_settings},
    initializer::DEFAULT_WEIGHT_INITIALIZER,
};
use crate::{GradientMode, ops::Op};

/// Settings of a [`Dense`] layer.
#[derive(Config, Debug, PartialEq)]
pub struct DenseConfig {
    /// Neurons in the layer below.
    pub inputs: usize,
    /// Neurons in this layer.
    pub outputs: usize,
    /// The function f.
    #[config(default = "ActivationFunction::Tanh")]
    pub activation: ActivationFunction,
    /// The initial weights. Biases start at zero.
    #[config(default = "DEFAULT_WEIGHT_INITIALIZER")]
    pub initializer: Initializer,
    /// How the gradient is computed.
    #[config(default = "GradientMode::Manual")]
    pub mode: GradientMode,
}

impl DenseConfig {
    /// Creates the layer.
    pub fn init(&self, device: &Device) -> Result<Dense, ShapeError> {
        let Self { inputs, outputs, activation, mode, .. } = *self;
        ensure_shape!(inputs > 0 && outputs > 0, "a dense layer cannot have {inputs} inputs and {outputs} outputs");
        Ok(Dense::new(kernels::Dense { inputs, outputs, activation }, &self.initializer, mode, device))
    }
}

/// PyraNet's 1-D layer: y = f(x·w + b) (equation 6).
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct Dense {
    /// `[inputs, outputs]`
    pub weight: Param<Tensor<2>>,
    /// `[outputs]`
    pub bias: Param<Tensor<1>>,
    /// How the gradient is computed.
    #[module(skip)]
    pub mode: GradientMode,
    #[module(skip)]
    geometry: kernels::Dense,
}

impl Dense {
    pub(crate) fn new(
        geometry: kernels::Dense,
        initializer: &Initializer,
        mode: GradientMode,
        device: &Device,
    ) -> Self {
        let kernels::Dense { inputs, outputs, .. } = geometry;
        let weight = initializer.init_with([inputs, outputs], Some(inputs), Some(outputs), device);
        Self { weight, bias: Initializer::Zeros.init([outputs], device), mode, geometry }
    }

    /// # Shapes
    ///
    /// - input: `[batch, inputs]`
    /// - output: `[batch, outputs]`
    pub fn forward(&self, input: Tensor<2>) -> Tensor<2> {
        assert_eq!(input.dims()[1], self.geometry.inputs, "the dense layer's input has the wrong width");
        if self.mode.select_path(&input) == GradientMode::Manual {
            Op::PyraNet(Layer::Dense(self.geometry)).apply(input, self.weight.val(), self.bias.val())
        } else {
            self.compute_reference(input, self.weight.val(), self.bias.val().unsqueeze())
        }
    }

    /// Equation 6. With three axes, each image may have its own copy of the parameters.
    pub(crate) fn compute_reference<const D: usize>(
        &self,
        input: Tensor<D>,
        weight: Tensor<D>,
        bias: Tensor<D>,
    ) -> Tensor<D> {
        activate(self.geometry.activation, input.matmul(weight) + bias)
    }
}

impl ModuleDisplay for Dense {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        get_display_settings()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        content
            .add("inputs", &self.geometry.inputs)
            .add("outputs", &self.geometry.outputs)
            .add("activation", &self.geometry.activation.to_string())
            .add("mode", &self.mode.to_string())
            .optional()
    }
}
