//! The dense layer as a custom operation, and what the pyramidal layer shares with it.

use burn::backend::TensorMetadata;
use burn_cubecl::{
    cubecl::{self, prelude::*},
    tensor::CubeTensor,
};
use pyranet_kernels::{ActivationFunction, pyranet::Dense};

use super::{
    MAX_ITERATION_COUNT,
    activation::{activate, apply_derivative},
    buffer::{allocate, launch},
    lanes::Lanes,
    product::{Operand, Parts, SumAxis, View, multiply_matrices, sum_parts},
};
use crate::MAX_TENSOR_LENGTH;

/// A `[row_count, width]` tensor as an operand.
fn create_matrix_operand(tensor: &CubeTensor, width: usize, sum_axis: SumAxis) -> Operand<'_> {
    let length = if sum_axis == SumAxis::Outer { width } else { tensor.shape().num_elements() / width };
    Operand { tensor, view: View::Rows { width }, sum_axis, length }
}

/// Equation 6.
pub(crate) fn run_forward(layer: &Dense, input: &CubeTensor, weights: &CubeTensor, biases: &CubeTensor) -> CubeTensor {
    let Parts { sums, part_count, length } = multiply_matrices(
        create_matrix_operand(weights, layer.outputs, SumAxis::Outer),
        create_matrix_operand(input, layer.inputs, SumAxis::Inner),
        layer.inputs,
        View::Rows { width: layer.outputs },
        None,
    );
    let output = allocate(&input.device, [length]);
    launch!(activate_sums[length](output, sums, biases; part_count, layer.outputs, layer.activation));
    output
}

/// Equation 21.
pub(crate) fn compute_weight_gradient(layer: &Dense, input: &CubeTensor, sensitivities: &CubeTensor) -> CubeTensor {
    let parts = multiply_matrices(
        create_matrix_operand(sensitivities, layer.outputs, SumAxis::Outer),
        create_matrix_operand(input, layer.inputs, SumAxis::Outer),
        input.shape()[0],
        View::Rows { width: layer.outputs },
        None,
    );
    parts.sum()
}

/// Equation 16 without its f′, which belongs to the layer below.
pub(crate) fn compute_input_gradient(layer: &Dense, weights: &CubeTensor, sensitivities: &CubeTensor) -> CubeTensor {
    let parts = multiply_matrices(
        create_matrix_operand(weights, layer.outputs, SumAxis::Inner),
        create_matrix_operand(sensitivities, layer.outputs, SumAxis::Inner),
        layer.outputs,
        View::Rows { width: layer.inputs },
        None,
    );
    parts.sum()
}

/// The gradient by the sums, from the gradient by the outputs.
pub(crate) fn compute_sensitivities(
    output: &CubeTensor,
    gradient: &CubeTensor,
    activation: ActivationFunction,
) -> CubeTensor {
    let sensitivities = allocate(&output.device, output.shape());
    launch!(multiply_by_derivative[output.shape().num_elements()](sensitivities, output, gradient; activation));
    sensitivities
}

/// Space for a sum of `length` values over the batch, and the images that each part takes. An image
/// costs a thread `iteration_count` iterations.
pub(super) fn allocate_batch_parts(batch: &CubeTensor, length: usize, iteration_count: usize) -> (Parts, usize) {
    let image_count = batch.shape()[0];
    // The square root balances the sum within a part against the sum of the parts.
    let part_size = image_count.isqrt().max(image_count.div_ceil((MAX_TENSOR_LENGTH / length).max(1)));
    let part_size = part_size.min(MAX_ITERATION_COUNT / iteration_count).max(1);
    let part_count = image_count.div_ceil(part_size);
    (Parts { sums: allocate(&batch.device, [part_count * length]), part_count, length }, part_size)
}

/// Equations 22 and 26.
pub(crate) fn compute_bias_gradient(sensitivities: &CubeTensor) -> CubeTensor {
    let image_count = sensitivities.shape()[0];
    let neuron_count = sensitivities.shape().num_elements() / image_count;
    let (parts, part_size) = allocate_batch_parts(sensitivities, neuron_count, 1);
    launch!(sum_images[parts.part_count * neuron_count](parts.sums, sensitivities; image_count, part_size, neuron_count));
    parts.sum()
}

#[cube(launch)]
fn activate_sums(
    length: usize,
    output: &mut [f32],
    parts: &[f32],
    biases: &[f32],
    part_count: usize,
    neuron_count: usize,
    #[comptime] activation: ActivationFunction,
) {
    if ABSOLUTE_POS < length {
        let sum = sum_parts(parts, ABSOLUTE_POS, length, part_count) + biases[ABSOLUTE_POS % neuron_count];
        output[ABSOLUTE_POS] = activate(Lanes::new(sum), activation).extract(0usize);
    }
}

#[cube(launch)]
fn multiply_by_derivative(
    length: usize,
    sensitivities: &mut [f32],
    output: &[f32],
    gradient: &[f32],
    #[comptime] activation: ActivationFunction,
) {
    if ABSOLUTE_POS < length {
        let product =
            apply_derivative(Lanes::new(output[ABSOLUTE_POS]), Lanes::new(gradient[ABSOLUTE_POS]), activation);
        sensitivities[ABSOLUTE_POS] = product.extract(0usize);
    }
}

#[cube(launch)]
fn sum_images(
    thread_count: usize,
    parts: &mut [f32],
    values: &[f32],
    image_count: usize,
    part_size: usize,
    neuron_count: usize,
) {
    if ABSOLUTE_POS < thread_count {
        let (part, neuron) = (ABSOLUTE_POS / neuron_count, ABSOLUTE_POS % neuron_count);
        let mut sum = 0.0f32;
        for image in part * part_size..((part + 1) * part_size).min(image_count) {
            sum += values[image * neuron_count + neuron];
        }
        parts[ABSOLUTE_POS] = sum;
    }
}
