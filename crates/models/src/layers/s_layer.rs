use std::sync::Arc;

use burn::{
    config::Config,
    module::{Content, DisplaySettings, Module, ModuleDisplay, Param},
    nn::Initializer,
    tensor::{DType, Device, Tensor, TensorData, activation::relu, module::conv2d, ops::ConvOptions},
};
use pyranet_core::DEFAULT_RIM;
use pyranet_kernels::{
    ShapeError, Size, ensure_shape,
    neocognitron::{Response, SCells},
};

use super::{
    constant::upload_constant,
    functions::{assert_planes, filter_planes, get_display_settings},
    initializer::DEFAULT_TEMPLATE_INITIALIZER,
};
use crate::{
    GradientMode,
    ops::{Op, SharedCells},
};

/// Settings of an [`SLayer`].
#[derive(Config, Debug, PartialEq)]
pub struct SLayerConfig {
    /// The size of an input plane, and of an output plane.
    pub size: Size,
    /// Planes in the layer below.
    pub input_planes: usize,
    /// Planes in this layer.
    pub planes: usize,
    /// The radius of a cell's disc.
    #[config(default = 1.5)]
    pub radius: f64,
    /// θ: a cell fires when its cosine exceeds this. With `None`, it gives the cosine itself.
    #[config(default = "Some(0.5)")]
    pub threshold: Option<f64>,
    /// The fixed weights c are 1 at the disc's centre and this at its rim.
    #[config(default = "DEFAULT_RIM")]
    pub rim: f64,
    /// The initial templates, each of which is then scaled to unit length.
    #[config(default = "DEFAULT_TEMPLATE_INITIALIZER")]
    pub initializer: Initializer,
    /// How the gradient is computed.
    #[config(default = "GradientMode::Manual")]
    pub mode: GradientMode,
}

impl SLayerConfig {
    /// The validated geometry.
    pub fn geometry(&self) -> Result<SCells, ShapeError> {
        ensure_shape!(
            self.planes <= SCells::MAX_PLANE_COUNT,
            "an S-layer has at most {} planes, not {}",
            SCells::MAX_PLANE_COUNT,
            self.planes
        );
        let response = self.threshold.map_or(Response::Cosine, |threshold| Response::Firing { threshold });
        SCells::new(self.size, self.input_planes, self.radius, self.rim, response)
    }

    /// Creates the layer.
    pub fn init(&self, device: &Device) -> Result<SLayer, ShapeError> {
        ensure_shape!(self.planes > 0, "an S-layer needs at least one plane");
        Ok(SLayer::new(self.geometry()?, self.planes, &self.initializer, self.mode, device))
    }
}

/// The Neocognitron's S-layer (equations 1 to 3): each plane fires where the input resembles its
/// template, whatever the contrast.
///
/// The paper's weights are a = gain·√c·weight and b = gain·‖weight‖, so b stays tied to a.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct SLayer {
    /// The templates: `[planes, taps, input planes]`, with the disc's taps in row-major order.
    pub weight: Param<Tensor<3>>,
    /// `[planes]`. Set by self-organisation, and not trained.
    pub gain: Param<Tensor<1>>,
    /// How the gradient is computed.
    #[module(skip)]
    pub mode: GradientMode,
    #[module(skip)]
    geometry: Arc<SharedCells<SCells>>,
}

impl SLayer {
    /// Large enough that equation 1's "1 +" matters only for faint input.
    const INITIAL_GAIN: f64 = 100.0;

    pub(crate) fn new(
        geometry: SCells,
        planes: usize,
        initializer: &Initializer,
        mode: GradientMode,
        device: &Device,
    ) -> Self {
        let tap_count = geometry.window.taps.len();
        let (fan_in, fan_out) = (tap_count * geometry.input_planes, tap_count * planes);
        let templates =
            initializer.init_with([planes, tap_count, geometry.input_planes], Some(fan_in), Some(fan_out), device);
        Self {
            weight: templates.init_mapper(normalize_templates),
            gain: Initializer::Constant { value: Self::INITIAL_GAIN }.init([planes], device).set_require_grad(false),
            mode,
            geometry: SharedCells::new(geometry),
        }
    }

    /// # Shapes
    ///
    /// - input: `[batch, input planes, height, width]`
    /// - output: `[batch, planes, height, width]`
    pub fn forward(&self, input: Tensor<4>) -> Tensor<4> {
        let window = &self.geometry.window;
        assert_planes("S-layer", &input, window.input, &[self.geometry.input_planes]);
        let (weight, gain) = (self.weight.val(), self.gain.val().detach());
        if self.mode.select_path(&input) == GradientMode::Manual {
            return Op::S(self.geometry.clone()).apply(input, weight, gain);
        }

        if input.dtype() == DType::F16 {
            // ε is 0 in f16, and the gains of a self-organised layer exceed its range.
            let output = self.compute_reference(input.cast(DType::F32), weight.cast(DType::F32), gain.cast(DType::F32));
            return output.cast(DType::F16);
        }
        self.compute_reference(input, weight, gain)
    }

    /// Equations 1 to 3 as tensor operations.
    fn compute_reference(&self, input: Tensor<4>, weight: Tensor<3>, gain: Tensor<1>) -> Tensor<4> {
        let ([planes, ..], window) = (weight.dims(), &self.geometry.window);
        let a = self.expand_to_masks(weight.clone()) * gain.clone().reshape([planes, 1, 1, 1]);
        let b =
            (weight.square().reshape([planes as i64, -1]).sum_dim(1) + SCells::EPSILON).sqrt().reshape([planes]) * gain;
        let v = (filter_planes(window, window.padding, input.clone().square().sum_dim(1)) + SCells::EPSILON).sqrt();
        let excitation = conv2d(input, a, None, ConvOptions::new([1, 1], window.padding, [1, 1], 1));
        let inhibition = b.reshape([1, planes, 1, 1]) * v;
        match self.geometry.response {
            // Equation 1 over a common denominator, which avoids subtracting 1 from nearly 1.
            Response::Firing { threshold: theta } => {
                relu(excitation - inhibition.clone() * theta) / (inhibition * theta + 1.0) * (theta / (1.0 - theta))
            }
            Response::Cosine => relu(excitation) / inhibition,
        }
    }

    /// √c·weight as convolution masks: `[planes, input planes, window height, window width]`.
    fn expand_to_masks(&self, weight: Tensor<3>) -> Tensor<4> {
        let ([planes, taps, inputs], window) = (weight.dims(), &self.geometry.window);
        // The expansion is linear, so a product with the expansion of diag(√c) performs it differentiably.
        let mut diagonal = vec![0.0; taps * taps];
        for (index, tap) in window.taps.iter().enumerate() {
            diagonal[index * taps + index] = tap.weight.sqrt();
        }
        let placement = window.expand_templates(&diagonal, 1);
        let placement = upload_constant(TensorData::new(placement, [taps, window.side.area()]), &weight);
        let placed = weight.swap_dims(1, 2).reshape([planes * inputs, taps]).matmul(placement);
        placed.reshape([planes, inputs, window.side.height, window.side.width])
    }
}

fn normalize_templates(templates: Tensor<3>) -> Tensor<3> {
    let lengths = (templates.clone().square().sum_dim(2).sum_dim(1) + SCells::EPSILON).sqrt();
    templates / lengths
}

impl ModuleDisplay for SLayer {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        get_display_settings()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        content
            .add("size", &self.geometry.window.input.to_string())
            .add("input_planes", &self.geometry.input_planes)
            .add("planes", &self.gain.lazy_shape()[0])
            .add("window", &self.geometry.window.side.to_string())
            .add_debug_attribute("response", &self.geometry.response)
            .add("mode", &self.mode.to_string())
            .optional()
    }
}
