//! Functions that several layers use.

use burn::{
    module::DisplaySettings,
    tensor::{DType, Tensor, TensorData, activation, module::conv2d, ops::ConvOptions},
};
use pyranet_kernels::{ActivationFunction, Size, neocognitron::Window};

use super::constant::upload_constant;

/// Past this, tanh is ±1 in `f32`, and some GPU drivers' tanh overflows to NaN.
pub(crate) const MAX_TANH_ARGUMENT: f32 = 10.0;

pub(super) fn activate<const D: usize>(function: ActivationFunction, sum: Tensor<D>) -> Tensor<D> {
    let limit = if sum.dtype() == DType::F64 { f64::MAX } else { MAX_TANH_ARGUMENT.into() };
    match function {
        ActivationFunction::Tanh => sum.clamp(-limit, limit).tanh(),
        // Burn's own sigmoid works in f32 on some backends, whatever the tensor's type.
        ActivationFunction::Sigmoid => (sum * 0.5).clamp(-limit, limit).tanh() * 0.5 + 0.5,
        ActivationFunction::Relu => activation::relu(sum),
        ActivationFunction::Identity => sum,
    }
}

/// The window's weights as a convolution mask.
pub(super) fn create_mask(window: &Window) -> TensorData {
    TensorData::new(window.rectangle(), [1, 1, window.side.height, window.side.width])
}

/// Applies the window's weights to each plane alone, after `padding` rows and columns of zeros.
pub(super) fn filter_planes(window: &Window, padding: [usize; 2], input: Tensor<4>) -> Tensor<4> {
    apply_mask(window, upload_constant(create_mask(window), &input), padding, input)
}

/// As [`filter_planes`], with the window's `mask` already on the device.
pub(super) fn apply_mask(window: &Window, mask: Tensor<4>, padding: [usize; 2], input: Tensor<4>) -> Tensor<4> {
    let [batch, planes, height, width] = input.dims();
    let options = ConvOptions::new([window.stride; 2], padding, [1, 1], 1);
    let filtered = conv2d(input.reshape([batch * planes, 1, height, width]), mask, None, options);
    filtered.reshape([batch, planes, window.output.height, window.output.width])
}

/// Panics unless the planes of `input` have `size`, and their number is one of `plane_counts`, if any are given.
#[track_caller]
pub(super) fn assert_planes(layer_name: &str, input: &Tensor<4>, size: Size, plane_counts: &[usize]) {
    let [_, plane_count, height, width] = input.dims();
    assert!(Size::new(height, width) == size, "the {layer_name}'s input planes are {height}x{width}, expected {size}");
    assert!(
        plane_counts.is_empty() || plane_counts.contains(&plane_count),
        "the {layer_name}'s input has {plane_count} planes, expected one of {plane_counts:?}"
    );
}

/// Prints a layer on one line, as Burn does.
pub(super) fn get_display_settings() -> Option<DisplaySettings> {
    DisplaySettings::new().with_new_line_after_attribute(false).optional()
}
