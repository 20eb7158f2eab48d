use std::sync::Arc;

use burn::{
    config::Config,
    module::{Content, DisplaySettings, Module, ModuleDisplay},
    tensor::{Slice, Tensor, activation::relu, ops::PadMode},
};
use pyranet_core::DEFAULT_RIM;
use pyranet_kernels::{
    ShapeError, Size,
    neocognitron::{CCells, Pooling, Window},
};

use super::functions::{assert_planes, filter_planes, get_display_settings};
use crate::{
    GradientMode,
    ops::{Op, SharedCells},
};

/// Settings of a [`CLayer`].
#[derive(Config, Debug, PartialEq)]
pub struct CLayerConfig {
    /// The size of an input plane.
    pub input: Size,
    /// The size of an output plane. The two grids share their centre.
    pub output: Size,
    /// The radius of a cell's disc.
    pub radius: f64,
    /// Input positions between neighbouring cells.
    #[config(default = 2)]
    pub stride: usize,
    /// The cell's function.
    #[config(default = "Pooling::Saturate { alpha: 0.25 }")]
    pub pooling: Pooling,
    /// The weights d sum to 1, and at the disc's rim are this share of the centre's.
    #[config(default = "DEFAULT_RIM")]
    pub rim: f64,
    /// How the gradient is computed.
    #[config(default = "GradientMode::Manual")]
    pub mode: GradientMode,
}

impl CLayerConfig {
    /// The validated geometry.
    pub fn geometry(&self) -> Result<CCells, ShapeError> {
        CCells::new(
            Window::disc(self.input, self.output, self.stride, self.radius, self.rim)?.summing_to(1.0),
            self.pooling,
        )
    }

    /// The layer. It has no parameters.
    pub fn init(&self) -> Result<CLayer, ShapeError> {
        Ok(CLayer::new(self.geometry()?, self.mode))
    }
}

/// The Neocognitron's C-layer, which makes each plane tolerant of shifts: ψ(Σ d·u) over a disc
/// (equations 4 and 5), or the maximum there.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct CLayer {
    /// How the gradient is computed.
    #[module(skip)]
    pub mode: GradientMode,
    #[module(skip)]
    geometry: Arc<SharedCells<CCells>>,
}

impl CLayer {
    pub(crate) fn new(geometry: CCells, mode: GradientMode) -> Self {
        Self { mode, geometry: SharedCells::new(geometry) }
    }

    /// # Shapes
    ///
    /// - input: `[batch, planes, input height, input width]`
    /// - output: `[batch, planes, output height, output width]`
    pub fn forward(&self, input: Tensor<4>) -> Tensor<4> {
        let window = &self.geometry.window;
        assert_planes("C-layer", &input, window.input, &[]);
        if self.mode.select_path(&input) == GradientMode::Manual {
            let unused = Tensor::<1>::empty([1], (&input.device(), input.dtype()));
            return Op::C(self.geometry.clone()).apply(input, unused.clone(), unused);
        }
        match self.geometry.pooling {
            Pooling::Blur => filter_planes(window, window.padding, input),
            Pooling::Saturate { alpha } => {
                let sum = relu(filter_planes(window, window.padding, input));
                sum.clone() / (sum + alpha)
            }
            Pooling::Maximum => {
                let [top, left] = window.padding;
                let padded = input.pad((left, left, top, top), PadMode::Constant(0.0));
                let create_slice = |first: usize, count: usize| {
                    Slice::new(
                        first as isize,
                        Some((first + (count - 1) * window.stride + 1) as isize),
                        window.stride as isize,
                    )
                };
                let taps = window.taps.iter().map(|tap| {
                    padded
                        .clone()
                        .slice_dim(2, create_slice(tap.row, window.output.height))
                        .slice_dim(3, create_slice(tap.column, window.output.width))
                });
                relu(Tensor::stack::<5>(taps.collect(), 4).max_dim(4).squeeze_dim(4))
            }
        }
    }
}

impl ModuleDisplay for CLayer {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        get_display_settings()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        content
            .add("input", &self.geometry.window.input.to_string())
            .add("output", &self.geometry.window.output.to_string())
            .add("window", &self.geometry.window.side.to_string())
            .add("stride", &self.geometry.window.stride)
            .add_debug_attribute("pooling", &self.geometry.pooling)
            .add("mode", &self.mode.to_string())
            .optional()
    }
}

/// Settings of a [`Thinning`] layer.
#[derive(Config, Debug, PartialEq)]
pub struct ThinningConfig {
    /// The size of an input plane.
    pub input: Size,
    /// The size of an output plane. The two grids share their centre.
    pub output: Size,
    /// The radius of the blur.
    #[config(default = 3.4)]
    pub radius: f64,
    /// Input positions between the cells that are kept.
    #[config(default = 3)]
    pub stride: usize,
}

impl ThinningConfig {
    /// The layer. It has no parameters.
    pub fn init(&self) -> Result<Thinning, ShapeError> {
        let config = CLayerConfig::new(self.input, self.output, self.radius)
            .with_stride(self.stride)
            .with_pooling(Pooling::Blur);
        Ok(Thinning { blur: config.init()? })
    }
}

/// Thinning-out: a blur of which only some cells are kept. It is a [`CLayer`] without equation 5.
#[derive(Module, Debug)]
pub struct Thinning {
    /// The blur.
    pub blur: CLayer,
}

impl Thinning {
    /// The shapes are those of [`CLayer::forward`].
    pub fn forward(&self, input: Tensor<4>) -> Tensor<4> {
        self.blur.forward(input)
    }
}
