use burn::{
    config::Config,
    module::{Content, DisplaySettings, Module, ModuleDisplay},
    tensor::{Tensor, activation::relu, ops::PadMode},
};
use pyranet_kernels::{ShapeError, Size, neocognitron as kernels};

use super::{
    constant::ConstantCache,
    functions::{apply_mask, assert_planes, create_mask, get_display_settings},
};

/// Settings of a [`Contrast`] layer.
#[derive(Config, Debug, PartialEq)]
pub struct ContrastConfig {
    /// The size of an image.
    pub input: Size,
    /// The radius of the excitatory centre.
    #[config(default = 1.5)]
    pub centre_radius: f64,
    /// The radius of the inhibitory surround.
    #[config(default = 3.3)]
    pub surround_radius: f64,
}

impl ContrastConfig {
    /// The validated filter.
    pub fn geometry(&self) -> Result<kernels::Contrast, ShapeError> {
        kernels::Contrast::new(self.input, self.centre_radius, self.surround_radius)
    }

    /// The layer. It has no parameters.
    pub fn init(&self) -> Result<Contrast, ShapeError> {
        self.geometry().map(Contrast::new)
    }
}

/// The Neocognitron's contrast-extracting layer: a difference of Gaussians with the edge pixels
/// repeated, split into its positive and its negative part.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct Contrast {
    #[module(skip)]
    geometry: kernels::Contrast,
    #[module(skip)]
    mask: ConstantCache<4>,
}

impl Contrast {
    pub(crate) fn new(geometry: kernels::Contrast) -> Self {
        Self { geometry, mask: ConstantCache::default() }
    }

    /// # Shapes
    ///
    /// - input: `[batch, planes, height, width]`, with grey levels from 0 to 1
    /// - output: `[batch, 2·planes, height, width]`: the on-centre planes, then the off-centre ones
    pub fn forward(&self, input: Tensor<4>) -> Tensor<4> {
        let window = self.geometry.window();
        assert_planes("contrast layer", &input, window.input, &[]);
        let [top, left] = window.padding;
        let mask = self.mask.get_or_upload(&input, || create_mask(window));
        let contrast = apply_mask(window, mask, [0, 0], input.pad((left, left, top, top), PadMode::Edge));
        let contrast = contrast.clone().mask_fill(contrast.abs().lower_equal_elem(kernels::Contrast::DEAD_ZONE), 0.0);
        Tensor::cat(vec![relu(contrast.clone()), relu(-contrast)], 1)
    }
}

impl ModuleDisplay for Contrast {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        get_display_settings()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        content
            .add("size", &self.geometry.window().input.to_string())
            .add("window", &self.geometry.window().side.to_string())
            .optional()
    }
}
