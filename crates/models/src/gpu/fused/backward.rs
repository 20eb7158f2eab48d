//! The second dispatch of a step: the dense layers, and every neuron's sensitivity.
//!
//! Each workgroup of a group repeats the dense layers, which costs less than another dispatch.

use burn_cubecl::cubecl::{self, prelude::*};

use super::{
    forward::{get_dropout_factors, get_keep_probability},
    gather::{get_input_start, load_dropout_keys, load_labels, load_loss_weights},
    layout::{DenseLayout, Dimensions, Layout},
    loss::{differentiate_loss, find_maximum},
};
use crate::gpu::{
    CUBE_SIZE, MAX_UNROLL_COUNT,
    activation::{activate, apply_derivative},
    fields::{Fields, find_covering_neuron},
    lanes::Lanes,
};

/// The workgroups are those of `run_forward`. Without `requires_gradient`, one for each group is
/// enough, and it only finishes the outputs.
#[cube(launch_unchecked)]
pub(super) fn run_backward(
    inputs: &[Lanes],
    parameters: &[f32],
    transposed_weights: &[f32],
    activations: &mut [Lanes],
    sensitivities: &mut [Lanes],
    slot: usize,
    #[comptime] layout: Layout,
    #[comptime] requires_gradient: bool,
) {
    let dimensions = comptime!(layout.dimensions);
    let dense_count = comptime!(layout.dense.len());
    let dense_neuron_count = comptime!(dimensions.neuron_count - dimensions.dense_offset);
    let mut dense_outputs = Shared::<[Lanes]>::new_slice(dense_neuron_count);
    let mut dense_sensitivities = Shared::<[Lanes]>::new_slice(dense_neuron_count);

    let (group, unit) = (CUBE_POS_X as usize, UNIT_POS as usize);
    let input_start = get_input_start(slot, group, dimensions);
    let neuron_start = group * dimensions.neuron_stride;
    let labels = load_labels(inputs, input_start, dimensions);
    let loss_weights = load_loss_weights(inputs, input_start, dimensions);
    let dropout_keys = load_dropout_keys(inputs, input_start, dimensions);

    let first_dense = comptime!(layout.dense[0]);
    finish_first_dense(parameters, &*activations, &mut dense_outputs, neuron_start, first_dense, dimensions);
    sync_cube();
    #[unroll]
    for depth in 1..dense_count {
        run_dense(parameters, &mut dense_outputs, comptime!(layout.dense[depth]), dimensions);
        sync_cube();
    }

    if requires_gradient {
        let output_layer = comptime!(layout.get_output_layer());
        start_backward(&dense_outputs, &mut dense_sensitivities, labels, loss_weights, output_layer, dimensions);
        sync_cube();
        #[unroll]
        for step in 1..dense_count {
            let layer = comptime!(layout.dense[dense_count - step]);
            let below = comptime!(layout.dense[dense_count - step - 1]);
            propagate_dense(parameters, &dense_outputs, &mut dense_sensitivities, layer, below, dimensions);
            sync_cube();
        }
    }
    if CUBE_POS_Y == 0 {
        for neuron in range_stepped(unit, dense_neuron_count, CUBE_SIZE) {
            activations[neuron_start + dimensions.dense_offset + neuron] = dense_outputs[neuron];
            if requires_gradient {
                sensitivities[neuron_start + dimensions.dense_offset + neuron] = dense_sensitivities[neuron];
            }
        }
    }

    if requires_gradient {
        let depth_count = comptime!(layout.pyramid.len());
        let top_activation = comptime!(layout.pyramid[depth_count - 1].activation);
        let row_count = comptime!(first_dense.input_count / dimensions.cubes_per_group);
        // Equation 16, into the last pyramidal layer.
        for row in range_stepped(unit, row_count, CUBE_SIZE) {
            let input = CUBE_POS_Y as usize * row_count + row;
            let index = neuron_start + first_dense.offsets.input + input;
            let mut output = activations[index];
            let mut gradient = Lanes::new(0.0f32);
            #[unroll(first_dense.output_count <= 2 * MAX_UNROLL_COUNT)]
            for neuron in 0..first_dense.output_count {
                let weight = transposed_weights[neuron * first_dense.input_count + input];
                gradient += Lanes::new(weight) * dense_sensitivities[neuron];
            }
            if comptime!(dimensions.dropout_threshold > 0) {
                gradient *= get_dropout_factors(dropout_keys, input, dimensions);
                output *= Lanes::new(comptime!(get_keep_probability(dimensions)));
            }
            sensitivities[index] = apply_derivative(output, gradient, top_activation);
        }

        // Equation 18.
        let first_plane = CUBE_POS_Y as usize * dimensions.planes_per_cube;
        #[unroll]
        for step in 1..depth_count {
            sync_storage();
            let layer = comptime!(layout.pyramid[depth_count - step]);
            let activation = comptime!(layout.pyramid[depth_count - step - 1].activation);
            let fields = comptime!(layer.fields);
            for local in range_stepped(unit, dimensions.planes_per_cube * fields.position_count, CUBE_SIZE) {
                let input = first_plane * fields.position_count + local;
                let (plane, position) = (input / fields.position_count, input % fields.position_count);
                let plane_start = neuron_start + layer.offsets.output + plane * fields.neuron_count;
                let weight = Lanes::new(parameters[layer.offsets.weight + input]);
                let gradient = weight * sum_covering(&*sensitivities, plane_start, position, fields);
                let index = neuron_start + layer.offsets.input + input;
                sensitivities[index] = apply_derivative(activations[index], gradient, activation);
            }
        }
    }
}

/// The sum of the sensitivities of the neurons whose fields cover `position`.
#[cube]
pub(super) fn sum_covering(
    sensitivities: &[Lanes],
    plane_start: usize,
    position: usize,
    #[comptime] fields: Fields,
) -> Lanes {
    let mut sum = Lanes::new(0.0f32);
    #[unroll(fields.cover_count <= MAX_UNROLL_COUNT)]
    for index in 0..fields.cover_count {
        let neuron = find_covering_neuron(position, index, fields);
        // Loading without a branch lets the loads overlap.
        let value = sensitivities[plane_start + neuron.min(comptime!(fields.neuron_count - 1))];
        sum += select(neuron < fields.neuron_count, value, Lanes::new(0.0f32));
    }
    sum
}

/// Equation 6, from the partial sums.
#[cube]
fn finish_first_dense(
    parameters: &[f32],
    activations: &[Lanes],
    outputs: &mut [Lanes],
    neuron_start: usize,
    #[comptime] layer: DenseLayout,
    #[comptime] dimensions: Dimensions,
) {
    for neuron in range_stepped(UNIT_POS as usize, layer.output_count, CUBE_SIZE) {
        let mut sum = Lanes::new(parameters[layer.offsets.bias + neuron]);
        #[unroll(dimensions.cubes_per_group <= MAX_UNROLL_COUNT)]
        for cube in 0..dimensions.cubes_per_group {
            sum += activations[neuron_start + dimensions.neuron_count + cube * layer.output_count + neuron];
        }
        outputs[neuron] = activate(sum, layer.activation);
    }
}

/// Equation 6.
#[cube]
fn run_dense(
    parameters: &[f32],
    outputs: &mut [Lanes],
    #[comptime] layer: DenseLayout,
    #[comptime] dimensions: Dimensions,
) {
    let input_start = comptime!(layer.offsets.input - dimensions.dense_offset);
    for neuron in range_stepped(UNIT_POS as usize, layer.output_count, CUBE_SIZE) {
        let mut sum = Lanes::new(parameters[layer.offsets.bias + neuron]);
        for input in 0..layer.input_count {
            let weight = parameters[layer.offsets.weight + input * layer.output_count + neuron];
            sum += Lanes::new(weight) * outputs[input_start + input];
        }
        outputs[comptime!(layer.offsets.output - dimensions.dense_offset) + neuron] = activate(sum, layer.activation);
    }
}

/// The output layer's sensitivities (equations 14 and 15).
#[cube]
fn start_backward(
    outputs: &[Lanes],
    sensitivities: &mut [Lanes],
    labels: Lanes,
    loss_weights: Lanes,
    #[comptime] layer: DenseLayout,
    #[comptime] dimensions: Dimensions,
) {
    let unit = UNIT_POS as usize;
    let start = comptime!(layer.offsets.output - dimensions.dense_offset);
    let mut exponential_sum = Lanes::new(0.0f32);
    if dimensions.is_cross_entropy {
        // The exponentials of equation 11 pass through `sensitivities`.
        for output in range_stepped(unit, layer.output_count, CUBE_SIZE) {
            let maximum = find_maximum(outputs, start, layer.output_count);
            sensitivities[start + output] = (outputs[start + output] - maximum).exp();
        }
        sync_cube();
        if unit < layer.output_count {
            #[unroll(layer.output_count <= 2 * MAX_UNROLL_COUNT)]
            for output in 0..layer.output_count {
                exponential_sum += sensitivities[start + output];
            }
        }
        sync_cube();
    }
    for output in range_stepped(unit, layer.output_count, CUBE_SIZE) {
        let mut value = outputs[start + output];
        if dimensions.is_cross_entropy {
            value = sensitivities[start + output] / exponential_sum;
        }
        let gradient = loss_weights * differentiate_loss(value, labels, output, layer.output_count, dimensions);
        sensitivities[start + output] = apply_derivative(outputs[start + output], gradient, layer.activation);
    }
}

/// Equation 16: from the sensitivities of `layer` to those of the layer `below`.
#[cube]
fn propagate_dense(
    parameters: &[f32],
    outputs: &[Lanes],
    sensitivities: &mut [Lanes],
    #[comptime] layer: DenseLayout,
    #[comptime] below: DenseLayout,
    #[comptime] dimensions: Dimensions,
) {
    let output_start = comptime!(layer.offsets.output - dimensions.dense_offset);
    for input in range_stepped(UNIT_POS as usize, layer.input_count, CUBE_SIZE) {
        let mut gradient = Lanes::new(0.0f32);
        for neuron in 0..layer.output_count {
            let weight = parameters[layer.offsets.weight + input * layer.output_count + neuron];
            gradient += Lanes::new(weight) * sensitivities[output_start + neuron];
        }
        let index = comptime!(layer.offsets.input - dimensions.dense_offset) + input;
        sensitivities[index] = apply_derivative(outputs[index], gradient, below.activation);
    }
}
