//! The third dispatch of a step: sums over the batch, for the score and for each parameter's gradient.

use burn_cubecl::cubecl::{self, prelude::*};

use super::{
    backward::sum_covering,
    gather::{get_input_start, load_labels, load_loss_weights, load_step_index},
    layout::{DenseLayout, Dimensions, Layout, PyramidalLayout},
    loss::score_outputs,
    update_plan::{Gradient, Task, UpdateMode, UpdatePlan},
};
use crate::{
    AdamWStep,
    gpu::{CUBE_SIZE, lanes::Lanes, reduction::sum_over_cube},
};

/// Sums of each thread that fit in shared memory at once.
const SUMS_PER_CHUNK: usize = 16;
/// The most loads that unrolling the loop over the groups may put in flight.
const MAX_UNROLLED_LOAD_COUNT: usize = 16;
const FIRST_BETA: f32 = AdamWStep::BETAS[0];
const SECOND_BETA: f32 = AdamWStep::BETAS[1];
const EPSILON: f32 = AdamWStep::EPSILON;

/// `steps` has an [`AdamWStep`] in each vector, and `scores` two values for each step. When accumulating,
/// both have one row, and the step index counts the passes.
#[cube(launch_unchecked)]
pub(super) fn run_update(
    inputs: &[Lanes],
    activations: &[Lanes],
    sensitivities: &[Lanes],
    steps: &[Lanes],
    parameters: &mut [f32],
    state: &mut [f32],
    scores: &mut [f32],
    slot: usize,
    #[comptime] layout: Layout,
    #[comptime] plan: UpdatePlan,
) {
    let dimensions = comptime!(layout.dimensions);
    let mode = comptime!(plan.mode);
    let trainable_count = comptime!(plan.trainable_count);
    let shared_sum_count = comptime!(plan.tasks.iter().fold(2, |count, task| task.sum_count.max(count)));
    let mut shared = Shared::<[f32]>::new_slice(comptime!(shared_sum_count.min(SUMS_PER_CHUNK) * CUBE_SIZE));
    let cube = CUBE_POS_X as usize;
    let step_index = load_step_index(inputs, get_input_start(slot, 0usize, dimensions), dimensions);
    let is_adamw = comptime!(mode == UpdateMode::AdamW);
    let row = step_index * comptime!(usize::from(is_adamw));
    let step = steps[row];
    let has_earlier_pass = row < step_index;

    if cube == 0 {
        let output_layer = comptime!(layout.get_output_layer());
        let (thread_loss, thread_misclassified) = sum_scores(inputs, activations, slot, output_layer, dimensions);
        let mut loss = sum_over_cube(thread_loss, &mut shared, 0usize);
        let mut misclassified = sum_over_cube(thread_misclassified, &mut shared, CUBE_SIZE);
        if UNIT_POS == 0 {
            if has_earlier_pass {
                loss += scores[2 * row];
                misclassified += scores[2 * row + 1];
            }
            scores[2 * row] = loss;
            scores[2 * row + 1] = misclassified;
        }
    }
    #[unroll]
    for task_index in 0..comptime!(plan.tasks.len()) {
        let task = comptime!(plan.tasks[task_index]);
        if cube >= task.first_cube && cube < task.first_cube + task.cube_count {
            let first_tile = (cube - task.first_cube) * task.tiles_per_cube;
            let sums = sum_slice(inputs, activations, sensitivities, slot, first_tile, task, dimensions);
            finish_tiles(
                &sums,
                &mut shared,
                parameters,
                state,
                step,
                has_earlier_pass,
                first_tile,
                task,
                mode,
                trainable_count,
            );
        }
    }
}

/// The weighted sums of the loss and of the misclassified images over this thread's groups.
#[cube]
fn sum_scores(
    inputs: &[Lanes],
    activations: &[Lanes],
    slot: usize,
    #[comptime] layer: DenseLayout,
    #[comptime] dimensions: Dimensions,
) -> (f32, f32) {
    let unit = UNIT_POS as usize;
    let mut loss_sum = 0.0f32;
    let mut misclassified_sum = 0.0f32;
    for group in range_stepped(unit, dimensions.group_count, CUBE_SIZE) {
        let input_start = get_input_start(slot, group, dimensions);
        let labels = load_labels(inputs, input_start, dimensions);
        let weights = load_loss_weights(inputs, input_start, dimensions);
        let output_start = group * dimensions.neuron_stride + layer.offsets.output;
        let (losses, misclassified) = score_outputs(activations, output_start, labels, layer.output_count, dimensions);
        loss_sum += losses.dot(weights);
        misclassified_sum += misclassified.dot(weights);
    }
    (loss_sum, misclassified_sum)
}

/// The gradient of this thread's tile over its slice of the groups.
#[cube]
fn sum_slice(
    inputs: &[Lanes],
    activations: &[Lanes],
    sensitivities: &[Lanes],
    slot: usize,
    first_tile: usize,
    #[comptime] task: Task,
    #[comptime] dimensions: Dimensions,
) -> Array<f32> {
    let unit = UNIT_POS as usize;
    let tile = (first_tile + unit % task.tiles_per_cube).min(comptime!(task.tile_count - 1));
    let (first_row, column) = (tile / task.row_length * task.sum_count, tile % task.row_length);
    let mut sums = Array::<f32>::new(task.sum_count);
    #[unroll]
    for row in 0..task.sum_count {
        sums[row] = 0.0f32;
    }

    let groups_per_slice = comptime!(dimensions.group_count.div_ceil(task.slice_count));
    let unroll_count = comptime!((MAX_UNROLLED_LOAD_COUNT / (task.sum_count + 1)).clamp(1, groups_per_slice));
    let chunk_count = comptime!(groups_per_slice.div_ceil(unroll_count));
    let has_remainder = comptime!(chunk_count * unroll_count * task.slice_count > dimensions.group_count);
    for chunk in 0..chunk_count {
        #[unroll]
        for index in 0..unroll_count {
            let mut group = (chunk * unroll_count + index) * task.slice_count + unit / task.tiles_per_cube;
            let mut factor = Lanes::new(1.0f32);
            if has_remainder {
                factor = Lanes::new(select(group < dimensions.group_count, 1.0f32, 0.0f32));
                group = group.min(comptime!(dimensions.group_count - 1));
            }
            let neuron_start = group * dimensions.neuron_stride;
            match comptime!(task.gradient) {
                Gradient::PyramidalWeights { layer, is_first } => {
                    let output_start = neuron_start + layer.offsets.output;
                    if comptime!(is_first) {
                        let count = comptime!(dimensions.input_plane_count);
                        let first_plane = first_row / count;
                        let plane_start = first_plane % dimensions.cycled_plane_count * layer.fields.position_count;
                        let start = get_input_start(slot, group, dimensions) + plane_start + column;
                        add_pyramidal(
                            &mut sums,
                            inputs,
                            start,
                            sensitivities,
                            output_start,
                            first_plane,
                            column,
                            factor,
                            layer,
                            count,
                            task,
                        );
                    } else {
                        let start = neuron_start + layer.offsets.input + tile;
                        add_pyramidal(
                            &mut sums,
                            activations,
                            start,
                            sensitivities,
                            output_start,
                            first_row,
                            column,
                            factor,
                            layer,
                            1usize,
                            task,
                        );
                    }
                }
                Gradient::DenseWeights { layer } => {
                    let sensitivity = factor * sensitivities[neuron_start + layer.offsets.output + column];
                    #[unroll]
                    for row in 0..task.sum_count {
                        sums[row] += activations[neuron_start + layer.offsets.input + first_row + row].dot(sensitivity);
                    }
                }
                Gradient::Biases { neuron_offset } => {
                    sums[0] += sensitivities[neuron_start + neuron_offset + column].dot(factor);
                }
            }
        }
    }
    sums
}

/// One group's terms of equation 23, at `position` of each input plane, for pyramids from `first_plane`.
#[cube]
#[allow(clippy::too_many_arguments)]
fn add_pyramidal(
    sums: &mut Array<f32>,
    values: &[Lanes],
    value_start: usize,
    sensitivities: &[Lanes],
    output_start: usize,
    first_plane: usize,
    position: usize,
    factor: Lanes,
    #[comptime] layer: PyramidalLayout,
    #[comptime] input_plane_count: usize,
    #[comptime] task: Task,
) {
    let fields = comptime!(layer.fields);
    let plane_count = comptime!(task.sum_count / input_plane_count);
    let mut covering = Array::<Lanes>::new(plane_count);
    #[unroll]
    for plane in 0..plane_count {
        let plane_start = output_start + (first_plane + plane) * fields.neuron_count;
        covering[plane] = factor * sum_covering(sensitivities, plane_start, position, fields);
    }
    #[unroll]
    for input_plane in 0..input_plane_count {
        let value = values[value_start + input_plane * fields.position_count];
        #[unroll]
        for plane in 0..plane_count {
            sums[plane * input_plane_count + input_plane] += value.dot(covering[plane]);
        }
    }
}

/// Adds up the slices in a fixed order, and applies each gradient.
#[cube]
#[allow(clippy::too_many_arguments)]
fn finish_tiles(
    sums: &Array<f32>,
    shared: &mut [f32],
    parameters: &mut [f32],
    state: &mut [f32],
    step: Lanes,
    has_earlier_pass: bool,
    first_tile: usize,
    #[comptime] task: Task,
    #[comptime] mode: UpdateMode,
    #[comptime] trainable_count: usize,
) {
    let unit = UNIT_POS as usize;
    #[unroll]
    for chunk in 0..comptime!(task.sum_count.div_ceil(SUMS_PER_CHUNK)) {
        let first_row = comptime!(chunk * SUMS_PER_CHUNK);
        let row_count = comptime!((task.sum_count - first_row).min(SUMS_PER_CHUNK));
        if comptime!(chunk > 0) {
            sync_cube();
        }
        #[unroll]
        for row in 0..row_count {
            shared[row * CUBE_SIZE + unit] = sums[first_row + row];
        }
        sync_cube();
        for entry in range_stepped(unit, row_count * task.tiles_per_cube, CUBE_SIZE) {
            let (row, local_tile) = (entry / task.tiles_per_cube, entry % task.tiles_per_cube);
            let tile = first_tile + local_tile;
            if tile < task.tile_count {
                let mut gradient = 0.0f32;
                #[unroll]
                for slice in 0..task.slice_count {
                    gradient += shared[row * CUBE_SIZE + slice * task.tiles_per_cube + local_tile];
                }
                let tensor_row = tile / task.row_length * task.sum_count + first_row + row;
                let index = tensor_row * task.row_length + tile % task.row_length;
                if comptime!(mode == UpdateMode::Accumulate) {
                    if has_earlier_pass {
                        gradient += state[task.state_offset + index];
                    }
                    state[task.state_offset + index] = gradient;
                } else {
                    apply_adamw(parameters, state, index, gradient, step, task, trainable_count);
                }
            }
        }
    }
}

/// Updates value `index` of the task's tensor. `moments` has every mean, then every mean square.
#[cube]
fn apply_adamw(
    parameters: &mut [f32],
    moments: &mut [f32],
    index: usize,
    gradient: f32,
    step: Lanes,
    #[comptime] task: Task,
    #[comptime] trainable_count: usize,
) {
    let (decay_factor, step_size, square_scale) = (step.extract(0usize), step.extract(1usize), step.extract(2usize));
    let (parameter_index, moment_index) = (task.parameter_offset + index, task.state_offset + index);
    let mut parameter = parameters[parameter_index];
    if comptime!(task.has_weight_decay) {
        parameter *= decay_factor;
    }
    let mean = FIRST_BETA * moments[moment_index] + comptime!(1.0 - FIRST_BETA) * gradient;
    let mean_square =
        SECOND_BETA * moments[trainable_count + moment_index] + comptime!(1.0 - SECOND_BETA) * gradient * gradient;
    moments[moment_index] = mean;
    moments[trainable_count + moment_index] = mean_square;
    parameters[parameter_index] = parameter - step_size * mean / ((mean_square * square_scale).sqrt() + EPSILON);
}
