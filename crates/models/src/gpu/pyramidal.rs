//! The pyramidal layer as a custom operation. A thread takes four images, which share its loads of weights.

use burn::backend::TensorMetadata;
use burn_cubecl::{
    cubecl::{self, prelude::*},
    tensor::CubeTensor,
};
use pyranet_kernels::{ActivationFunction, pyranet::Pyramidal};

use super::{
    MAX_UNROLL_COUNT,
    activation::activate,
    buffer::{allocate, launch},
    dense::allocate_batch_parts,
    fields::{Fields, find_covering_neuron, get_field_position},
    lanes::{LANE_COUNT, Lanes, load_lanes, store_lanes},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Geometry {
    fields: Fields,
    plane_count: usize,
    /// 1 or `plane_count`, without the factor `summed_count`.
    input_plane_count: usize,
    /// The input planes that one pyramid sums.
    summed_count: usize,
    /// The values of one image.
    input_length: usize,
    output_length: usize,
}

impl From<&Pyramidal> for Geometry {
    fn from(layer: &Pyramidal) -> Self {
        let input_plane_count = if layer.shared_input { 1 } else { layer.planes };
        Self {
            fields: layer.into(),
            plane_count: layer.planes,
            input_plane_count,
            summed_count: layer.summed_planes,
            input_length: input_plane_count * layer.count_plane_weights(),
            output_length: layer.planes * layer.output.area(),
        }
    }
}

/// Equation 3.
pub(crate) fn run_forward(
    layer: &Pyramidal,
    input: &CubeTensor,
    weights: &CubeTensor,
    biases: &CubeTensor,
) -> CubeTensor {
    let (geometry, image_count) = (Geometry::from(layer), input.shape()[0]);
    let output = allocate(&input.device, [image_count * geometry.output_length]);
    let thread_count = image_count.div_ceil(LANE_COUNT) * geometry.output_length;
    launch!(compute_outputs[thread_count](output, input, weights, biases; image_count, geometry, layer.activation));
    output
}

/// Equation 23.
pub(crate) fn compute_weight_gradient(layer: &Pyramidal, input: &CubeTensor, sensitivities: &CubeTensor) -> CubeTensor {
    let (geometry, image_count) = (Geometry::from(layer), input.shape()[0]);
    let weight_count = layer.planes * layer.count_plane_weights();
    let (parts, part_size) = allocate_batch_parts(input, weight_count, geometry.fields.cover_count);
    let thread_count = parts.part_count * weight_count;
    launch!(sum_weight_terms[thread_count](parts.sums, input, sensitivities; image_count, part_size, geometry));
    parts.sum()
}

/// Equation 18 without its f′, which belongs to the layer below.
pub(crate) fn compute_input_gradient(
    layer: &Pyramidal,
    weights: &CubeTensor,
    sensitivities: &CubeTensor,
) -> CubeTensor {
    let (geometry, image_count) = (Geometry::from(layer), sensitivities.shape()[0]);
    let gradient = allocate(&weights.device, [image_count * geometry.input_length]);
    let thread_count = image_count.div_ceil(LANE_COUNT) * geometry.input_length;
    launch!(sum_input_terms[thread_count](gradient, weights, sensitivities; image_count, geometry));
    gradient
}

#[cube(launch)]
fn compute_outputs(
    thread_count: usize,
    output: &mut [f32],
    input: &[f32],
    weights: &[f32],
    biases: &[f32],
    image_count: usize,
    #[comptime] geometry: Geometry,
    #[comptime] activation: ActivationFunction,
) {
    if ABSOLUTE_POS < thread_count {
        let fields = comptime!(geometry.fields);
        let first_image = ABSOLUTE_POS / geometry.output_length * LANE_COUNT;
        let layer_neuron = ABSOLUTE_POS % geometry.output_length;
        let (plane, neuron) = (layer_neuron / fields.neuron_count, layer_neuron % fields.neuron_count);
        let input_start = plane % geometry.input_plane_count * fields.position_count;
        let mut sum = Lanes::new(biases[layer_neuron]);
        let weight_start = plane * geometry.summed_count * fields.position_count;
        #[unroll(geometry.summed_count == 1)]
        for summed in 0..geometry.summed_count {
            #[unroll(fields.field_area <= MAX_UNROLL_COUNT)]
            for index in 0..fields.field_area {
                let offset = get_field_position(neuron, index, fields) + summed * fields.position_count;
                let values = load_lanes(input, first_image, image_count, input_start + offset, geometry.input_length);
                sum += Lanes::new(weights[weight_start + offset]) * values;
            }
        }
        store_lanes(output, first_image, image_count, layer_neuron, activate(sum, activation), geometry.output_length);
    }
}

/// The sum of the sensitivities of the neurons of `plane` whose fields cover `position`.
#[cube]
fn sum_covering(
    sensitivities: &[f32],
    first_image: usize,
    image_count: usize,
    plane: usize,
    position: usize,
    #[comptime] geometry: Geometry,
) -> Lanes {
    let fields = comptime!(geometry.fields);
    let mut sum = Lanes::new(0.0f32);
    #[unroll(fields.cover_count <= MAX_UNROLL_COUNT)]
    for index in 0..fields.cover_count {
        let neuron = find_covering_neuron(position, index, fields);
        let layer_neuron = plane * fields.neuron_count + neuron.min(comptime!(fields.neuron_count - 1));
        let values = load_lanes(sensitivities, first_image, image_count, layer_neuron, geometry.output_length);
        sum += select(neuron < fields.neuron_count, values, Lanes::new(0.0f32));
    }
    sum
}

#[cube(launch)]
fn sum_weight_terms(
    thread_count: usize,
    parts: &mut [f32],
    input: &[f32],
    sensitivities: &[f32],
    image_count: usize,
    part_size: usize,
    #[comptime] geometry: Geometry,
) {
    if ABSOLUTE_POS < thread_count {
        let position_count = comptime!(geometry.fields.position_count);
        let plane_weight_count = comptime!(geometry.summed_count * position_count);
        let part = ABSOLUTE_POS / plane_weight_count / geometry.plane_count;
        let (plane, position) =
            (ABSOLUTE_POS / plane_weight_count % geometry.plane_count, ABSOLUTE_POS % position_count);
        let input_index = plane % geometry.input_plane_count * plane_weight_count + ABSOLUTE_POS % plane_weight_count;
        let end_image = ((part + 1) * part_size).min(image_count);
        let mut sum = 0.0f32;
        for first_image in range_stepped(part * part_size, end_image, LANE_COUNT) {
            let terms = load_lanes(input, first_image, end_image, input_index, geometry.input_length)
                * sum_covering(sensitivities, first_image, end_image, plane, position, geometry);
            #[unroll]
            for lane in 0..LANE_COUNT {
                sum += select(first_image + lane < end_image, terms.extract(lane), 0.0f32);
            }
        }
        parts[ABSOLUTE_POS] = sum;
    }
}

#[cube(launch)]
fn sum_input_terms(
    thread_count: usize,
    gradient: &mut [f32],
    weights: &[f32],
    sensitivities: &[f32],
    image_count: usize,
    #[comptime] geometry: Geometry,
) {
    if ABSOLUTE_POS < thread_count {
        let position_count = comptime!(geometry.fields.position_count);
        let first_image = ABSOLUTE_POS / geometry.input_length * LANE_COUNT;
        let index = ABSOLUTE_POS % geometry.input_length;
        let plane_weight_count = comptime!(geometry.summed_count * position_count);
        let (first_plane, position) = (index / plane_weight_count, index % position_count);
        let mut sum = Lanes::new(0.0f32);
        for plane in first_plane..first_plane + geometry.plane_count / geometry.input_plane_count {
            sum += Lanes::new(weights[plane * plane_weight_count + index % plane_weight_count])
                * sum_covering(sensitivities, first_image, image_count, plane, position, geometry);
        }
        store_lanes(gradient, first_image, image_count, index, sum, geometry.input_length);
    }
}
