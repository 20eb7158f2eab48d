//! How the workgroups of the update kernel divide the parameters and the batch among themselves.

use super::layout::{DenseLayout, Layout, PyramidalLayout};
use crate::gpu::CUBE_SIZE;

/// A tensor is cut more finely until it has this many workgroups, or the batch has no more slices.
const MIN_CUBE_COUNT: usize = 128;
/// Eight threads still read a whole cache line.
const MAX_SLICE_COUNT: usize = CUBE_SIZE / 8;
/// The most sums that a thread keeps in registers.
const MAX_SUM_COUNT: usize = 64;

/// How a step changes one tensor of the flat vector.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TensorUpdate {
    /// It is unchanged, and has no moments.
    Frozen,
    /// It follows its gradient.
    Trainable {
        /// Whether the step's `decay_factor` applies.
        has_weight_decay: bool,
    },
}

/// Which gradient a task sums.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Gradient {
    /// Equation 23. The first layer reads the input buffer.
    PyramidalWeights { layer: PyramidalLayout, is_first: bool },
    /// Equation 21.
    DenseWeights { layer: DenseLayout },
    /// Equations 22 and 26, for the neurons from this offset.
    Biases { neuron_offset: usize },
}

/// The work on one tensor, seen as rows of `row_length` values.
///
/// A thread takes one tile, which is one column of `sum_count` consecutive rows, and one slice of the
/// batch's groups. The workgroup then adds up the slices.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Task {
    pub gradient: Gradient,
    pub has_weight_decay: bool,
    pub parameter_offset: usize,
    /// Among the trainable parameters.
    pub state_offset: usize,
    pub row_length: usize,
    pub sum_count: usize,
    pub tile_count: usize,
    pub slice_count: usize,
    pub tiles_per_cube: usize,
    pub first_cube: usize,
    pub cube_count: usize,
}

/// What the update kernel does with a gradient.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum UpdateMode {
    /// Sums it in the state buffer, and the score in the score buffer, over the passes of a batch.
    Accumulate,
    /// Takes an AdamW step, with the moments in the state buffer, and writes the step's score.
    AdamW,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct UpdatePlan {
    pub mode: UpdateMode,
    pub tasks: Vec<Task>,
    pub trainable_count: usize,
    /// Workgroup 0 takes the score.
    pub cube_count: usize,
}

impl UpdatePlan {
    /// `get_update` is called with the index of each tensor of the flat vector.
    pub fn new(layout: &Layout, mode: UpdateMode, get_update: impl Fn(usize) -> TensorUpdate) -> Self {
        let dimensions = layout.dimensions;
        let mut plan = Self { mode, tasks: Vec::new(), trainable_count: 0, cube_count: 1 };
        let mut tensor_index = 0;
        let mut add_task = |gradient, parameter_offset, row_count: usize, row_length: usize, sum_count: usize| {
            tensor_index += 1;
            let TensorUpdate::Trainable { has_weight_decay } = get_update(tensor_index - 1) else { return };
            let tile_count = row_count / sum_count * row_length;
            let slice_count = choose_slice_count(tile_count, dimensions.group_count);
            let tiles_per_cube = CUBE_SIZE / slice_count;
            let cube_count = tile_count.div_ceil(tiles_per_cube);
            plan.tasks.push(Task {
                gradient,
                has_weight_decay,
                parameter_offset,
                state_offset: plan.trainable_count,
                row_length,
                sum_count,
                tile_count,
                slice_count,
                tiles_per_cube,
                first_cube: plan.cube_count,
                cube_count,
            });
            plan.trainable_count += row_count * row_length;
            plan.cube_count += cube_count;
        };

        for (depth, &layer) in layout.pyramid.iter().enumerate() {
            let (plane_count, offsets) = (dimensions.plane_count, layer.offsets);
            let input_plane_count = if depth == 0 { dimensions.input_plane_count } else { 1 };
            // Several pyramids in a thread share the loads of many input planes.
            let max_planes_per_thread = (MAX_SUM_COUNT / input_plane_count).min(input_plane_count).min(4);
            add_task(
                Gradient::PyramidalWeights { layer, is_first: depth == 0 },
                offsets.weight,
                plane_count * input_plane_count,
                layer.fields.position_count,
                find_largest_divisor(plane_count, max_planes_per_thread) * input_plane_count,
            );
            let neuron_count = plane_count * layer.fields.neuron_count;
            add_task(Gradient::Biases { neuron_offset: offsets.output }, offsets.bias, 1, neuron_count, 1);
        }
        for &layer in &layout.dense {
            let DenseLayout { input_count, output_count, offsets, .. } = layer;
            let max_sum_count = (input_count * output_count / (MIN_CUBE_COUNT * 8)).clamp(1, 8);
            let sum_count = find_largest_divisor(input_count, max_sum_count);
            add_task(Gradient::DenseWeights { layer }, offsets.weight, input_count, output_count, sum_count);
            add_task(Gradient::Biases { neuron_offset: offsets.output }, offsets.bias, 1, output_count, 1);
        }
        plan
    }
}

fn find_largest_divisor(number: usize, limit: usize) -> usize {
    (1..=limit).rev().find(|&divisor| number.is_multiple_of(divisor)).unwrap_or(1)
}

fn choose_slice_count(tile_count: usize, group_count: usize) -> usize {
    let mut slice_count = 1;
    while 2 * slice_count <= group_count.min(MAX_SLICE_COUNT) && tile_count * slice_count < MIN_CUBE_COUNT * CUBE_SIZE {
        slice_count *= 2;
    }
    slice_count
}
