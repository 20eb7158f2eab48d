use burn::{
    config::Config,
    module::{Content, DisplaySettings, Module, ModuleDisplay},
    tensor::{Distribution, Tensor, TensorData},
};
use pyranet_kernels::{ShapeError, ensure_shape};

use super::{constant::upload_constant, functions::get_display_settings};
use crate::{GradientMode, flat, ops::Op, sampling};

/// Settings of a [`Dropout`] layer.
#[derive(Config, Debug, PartialEq)]
pub struct DropoutConfig {
    /// The share of the values that is zeroed, from 0 to below 1.
    pub rate: f64,
    /// How the gradient is computed.
    #[config(default = "GradientMode::Manual")]
    pub mode: GradientMode,
}

impl DropoutConfig {
    /// Creates the layer.
    pub fn init(&self) -> Result<Dropout, ShapeError> {
        ensure_shape!((0.0..1.0).contains(&self.rate), "dropout must be at least 0 and below 1, not {}", self.rate);
        Ok(Dropout { rate: self.rate, mode: self.mode })
    }
}

/// Zeroes a random share of its input during training, and scales the rest to preserve the mean.
///
/// Unlike Burn's, it can derive its mask from a key for each image, so that every engine and every resumed run makes the
/// same choices.
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct Dropout {
    #[module(skip)]
    rate: f64,
    /// How the gradient is computed.
    #[module(skip)]
    pub mode: GradientMode,
}

impl Dropout {
    /// On an autodiff device the mask comes from Burn's generator. On any other, the input is unchanged.
    ///
    /// # Shapes
    ///
    /// - input, output: `[batch, neurons]`
    pub fn forward(&self, input: Tensor<2>) -> Tensor<2> {
        if self.rate == 0.0 || !input.device().is_autodiff() {
            return input;
        }
        let is_kept = input.clone().without_autodiff().random_like(Distribution::Bernoulli(1.0 - self.rate));
        self.apply_mask(flat::match_autodiff(is_kept, &input), input)
    }

    /// As [`Self::forward`], on any device, with the mask of each image's
    /// [`dropout_key`](pyranet_kernels::image::AugmentedSample::dropout_key). Panics unless there is a key for each.
    pub fn forward_with_keys(&self, input: Tensor<2>, keys: &[u32]) -> Tensor<2> {
        let [image_count, neuron_count] = input.dims();
        assert_eq!(keys.len(), image_count, "dropout needs a key for each image");
        if self.rate == 0.0 {
            return input;
        }
        let threshold = sampling::to_threshold(self.rate);
        let list_kept = |&key| {
            (0..neuron_count as u32).map(move |neuron| f32::from(sampling::keeps_neuron(key, neuron, threshold)))
        };
        let is_kept = TensorData::new(keys.iter().flat_map(list_kept).collect(), input.dims());
        self.apply_mask(upload_constant(is_kept, &input), input)
    }

    fn apply_mask(&self, is_kept: Tensor<2>, input: Tensor<2>) -> Tensor<2> {
        let factors = is_kept / (1.0 - self.rate);
        match self.mode.select_path(&input) {
            GradientMode::Manual => Op::Dropout.apply(input, factors.clone(), factors),
            GradientMode::Autodiff => input * factors,
        }
    }
}

impl ModuleDisplay for Dropout {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        get_display_settings()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        content.add("rate", &self.rate).add("mode", &self.mode.to_string()).optional()
    }
}
