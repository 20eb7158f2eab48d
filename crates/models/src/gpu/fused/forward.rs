//! The first dispatch of a step: the pyramidal layers, and partial sums of the first dense layer.

use burn_cubecl::cubecl::{self, prelude::*};

use super::{
    gather::{get_input_start, load_dropout_keys},
    layout::{DenseLayout, Dimensions, Layout, PyramidalLayout},
};
use crate::{
    gpu::{
        CUBE_SIZE, MAX_UNROLL_COUNT,
        activation::activate,
        fields::{Fields, get_field_position},
        lanes::{LANE_COUNT, Lanes},
    },
    sampling::keeps_neuron,
};

/// The most threads that share the sum of one dense neuron.
const MAX_SLICE_COUNT: usize = 32;

/// A workgroup for each group of images (x) and each run of `planes_per_cube` pyramids (y).
#[cube(launch_unchecked)]
pub(super) fn run_forward(
    inputs: &[Lanes],
    parameters: &[f32],
    activations: &mut [Lanes],
    transposed_weights: &mut [f32],
    slot: usize,
    #[comptime] layout: Layout,
) {
    let dimensions = comptime!(layout.dimensions);
    let first_layer = comptime!(layout.pyramid[0]);
    let first_dense = comptime!(layout.dense[0]);
    let depth_count = comptime!(layout.pyramid.len());
    let sums_planes = comptime!(dimensions.input_plane_count > 1);
    let product_count = comptime!(dimensions.planes_per_cube * first_layer.fields.position_count);
    let mut shared =
        Shared::<[Lanes]>::new_slice(comptime!(CUBE_SIZE.max(if sums_planes { product_count } else { 0 })));

    let group = CUBE_POS_X as usize;
    let first_plane = CUBE_POS_Y as usize * dimensions.planes_per_cube;
    let input_start = get_input_start(slot, group, dimensions);
    let neuron_start = group * dimensions.neuron_stride;
    let dropout_keys = load_dropout_keys(inputs, input_start, dimensions);
    if sums_planes {
        sum_input_planes(inputs, parameters, &mut shared, input_start, first_plane, first_layer, dimensions);
        sync_cube();
    }

    #[unroll]
    for depth in 0..depth_count {
        let layer = comptime!(layout.pyramid[depth]);
        let fields = comptime!(layer.fields);
        for index in range_stepped(UNIT_POS as usize, dimensions.planes_per_cube * fields.neuron_count, CUBE_SIZE) {
            let (local_plane, neuron) = (index / fields.neuron_count, index % fields.neuron_count);
            let plane_start = (first_plane + local_plane) * fields.position_count;
            let weight_start = layer.offsets.weight + plane_start;
            let layer_neuron = first_plane * fields.neuron_count + index;
            let mut sum = Lanes::new(parameters[layer.offsets.bias + layer_neuron]);
            if comptime!(depth > 0) {
                let start = neuron_start + layer.offsets.input + plane_start;
                sum += sum_field(&*activations, start, parameters, weight_start, neuron, fields, true);
            } else if sums_planes {
                let start = local_plane * fields.position_count;
                sum += sum_field(&shared, start, parameters, weight_start, neuron, fields, false);
            } else {
                let input_plane = (first_plane + local_plane) % dimensions.cycled_plane_count;
                let start = input_start + input_plane * fields.position_count;
                sum += sum_field(inputs, start, parameters, weight_start, neuron, fields, true);
            }
            let mut output = activate(sum, layer.activation);
            if comptime!(depth + 1 == depth_count && dimensions.dropout_threshold > 0) {
                output *= get_dropout_factors(dropout_keys, layer_neuron, dimensions);
            }
            activations[neuron_start + layer.offsets.output + layer_neuron] = output;
        }
        sync_storage();
    }

    sum_dense_part(parameters, activations, &mut shared, neuron_start, first_dense, dimensions);
    transpose_weights(parameters, transposed_weights, first_dense, dimensions);
}

/// The share of neurons that dropout keeps.
pub(super) fn get_keep_probability(dimensions: Dimensions) -> f32 {
    1.0 - dimensions.dropout_threshold as f32 / (1 << 24) as f32
}

/// 0 where dropout zeroes `neuron`, and otherwise the factor that preserves its mean.
#[cube]
pub(super) fn get_dropout_factors(keys: Lanes, neuron: usize, #[comptime] dimensions: Dimensions) -> Lanes {
    let mut factors = Lanes::new(0.0f32);
    #[unroll]
    for lane in 0..LANE_COUNT {
        let is_kept = keeps_neuron(keys.extract(lane) as u32, neuron as u32, dimensions.dropout_threshold);
        factors.insert(lane, select(is_kept, comptime!(get_keep_probability(dimensions).recip()), 0.0f32));
    }
    factors
}

/// Σ w·x over the input planes, for each of the workgroup's pyramids and each position.
#[cube]
fn sum_input_planes(
    inputs: &[Lanes],
    parameters: &[f32],
    products: &mut [Lanes],
    input_start: usize,
    first_plane: usize,
    #[comptime] layer: PyramidalLayout,
    #[comptime] dimensions: Dimensions,
) {
    let position_count = comptime!(layer.fields.position_count);
    for position in range_stepped(UNIT_POS as usize, position_count, CUBE_SIZE) {
        let weight_start = layer.offsets.weight + first_plane * dimensions.pixel_count + position;
        let mut sums = Array::<Lanes>::new(dimensions.planes_per_cube);
        #[unroll]
        for plane in 0..dimensions.planes_per_cube {
            sums[plane] = Lanes::new(0.0f32);
        }
        #[unroll]
        for input_plane in 0..dimensions.input_plane_count {
            let value = inputs[input_start + position + input_plane * position_count];
            #[unroll]
            for plane in 0..dimensions.planes_per_cube {
                let weight = parameters[weight_start + (plane * dimensions.pixel_count + input_plane * position_count)];
                sums[plane] += Lanes::new(weight) * value;
            }
        }
        #[unroll]
        for plane in 0..dimensions.planes_per_cube {
            products[plane * position_count + position] = sums[plane];
        }
    }
}

/// The sum of equation 3. Without `applies_weights`, `values` are already the products w·x.
#[cube]
fn sum_field(
    values: &[Lanes],
    value_start: usize,
    parameters: &[f32],
    weight_start: usize,
    neuron: usize,
    #[comptime] fields: Fields,
    #[comptime] applies_weights: bool,
) -> Lanes {
    let mut sum = Lanes::new(0.0f32);
    #[unroll(fields.field_area <= MAX_UNROLL_COUNT)]
    for index in 0..fields.field_area {
        let position = get_field_position(neuron, index, fields);
        if applies_weights {
            sum += Lanes::new(parameters[weight_start + position]) * values[value_start + position];
        } else {
            sum += values[value_start + position];
        }
    }
    sum
}

/// The workgroup's pyramids' part of equation 6's sums. Threads take a neuron and a slice of the inputs.
#[cube]
fn sum_dense_part(
    parameters: &[f32],
    activations: &mut [Lanes],
    slice_sums: &mut [Lanes],
    neuron_start: usize,
    #[comptime] layer: DenseLayout,
    #[comptime] dimensions: Dimensions,
) {
    let row_count = comptime!(layer.input_count / dimensions.cubes_per_group);
    let tile_width = comptime!(layer.output_count.min(CUBE_SIZE));
    let slice_count = comptime!((CUBE_SIZE / tile_width).min(MAX_SLICE_COUNT).min(row_count));
    let rows_per_slice = comptime!(row_count / slice_count);
    let (unit, cube) = (UNIT_POS as usize, CUBE_POS_Y as usize);
    let slice = unit / tile_width;

    #[unroll]
    for tile in 0..comptime!(layer.output_count.div_ceil(tile_width)) {
        let output = tile * tile_width + unit % tile_width;
        if slice < slice_count && output < layer.output_count {
            let first_row = cube * row_count + slice;
            let input_start = neuron_start + layer.offsets.input + first_row;
            let weight_start = layer.offsets.weight + first_row * layer.output_count + output;
            let mut sum = Lanes::new(0.0f32);
            #[unroll(rows_per_slice <= MAX_UNROLL_COUNT)]
            for index in 0..rows_per_slice {
                let row = index * slice_count;
                sum += Lanes::new(parameters[weight_start + row * layer.output_count]) * activations[input_start + row];
            }
            if slice < comptime!(row_count % slice_count) {
                let row = comptime!(rows_per_slice * slice_count);
                sum += Lanes::new(parameters[weight_start + row * layer.output_count]) * activations[input_start + row];
            }
            slice_sums[unit] = sum;
        }
        sync_cube();
        if slice == 0 && output < layer.output_count {
            let mut sum = Lanes::new(0.0f32);
            #[unroll]
            for other in 0..slice_count {
                sum += slice_sums[other * tile_width + unit];
            }
            activations[neuron_start + dimensions.neuron_count + cube * layer.output_count + output] = sum;
        }
        sync_cube();
    }
}

/// The backward pass has a thread for each input of the first dense layer, so it needs neighbouring
/// inputs' weights side by side.
#[cube]
fn transpose_weights(
    parameters: &[f32],
    transposed_weights: &mut [f32],
    #[comptime] layer: DenseLayout,
    #[comptime] dimensions: Dimensions,
) {
    let thread_count = comptime!(dimensions.group_count * dimensions.cubes_per_group * CUBE_SIZE);
    let thread = (CUBE_POS_Y as usize * dimensions.group_count + CUBE_POS_X as usize) * CUBE_SIZE + UNIT_POS as usize;
    for index in range_stepped(thread, layer.input_count * layer.output_count, thread_count) {
        let (output, input) = (index / layer.input_count, index % layer.input_count);
        transposed_weights[index] = parameters[layer.offsets.weight + input * layer.output_count + output];
    }
}
