//! The buffers of a step, and the launch of its three kernels.
#![allow(unsafe_code, reason = "bounds checks and loop guards would keep the drivers from unrolling")]

use burn::backend::TensorMetadata;
use burn_cubecl::{
    CubeDevice,
    cubecl::{CubeCount, CubeDim},
    tensor::CubeTensor,
};

use super::{
    backward::run_backward,
    forward::run_forward,
    layout::Layout,
    update::run_update,
    update_plan::{UpdateMode, UpdatePlan},
};
use crate::gpu::{CUBE_SIZE, buffer::allocate, lanes::LANE_COUNT};

pub(super) struct Workspace {
    pub layout: Layout,
    pub plan: UpdatePlan,
    /// Steps whose inputs are gathered at once.
    pub slot_count: usize,
    /// The images from which input planes are computed.
    pub images: CubeTensor,
    pub inputs: CubeTensor,
    activations: CubeTensor,
    sensitivities: CubeTensor,
    transposed_weights: CubeTensor,
}

/// What a step reads and writes outside its workspace. See `run_update`.
pub(super) struct StepBuffers {
    pub parameters: CubeTensor,
    pub state: CubeTensor,
    pub steps: CubeTensor,
    pub scores: CubeTensor,
}

impl Workspace {
    pub const DISPATCHES_PER_STEP: usize = 3;

    pub fn new(layout: Layout, plan: UpdatePlan, slot_count: usize, device: &CubeDevice) -> Self {
        let dimensions = layout.dimensions;
        let allocate_groups = |stride: usize| allocate(device, [dimensions.group_count * stride * LANE_COUNT]);
        Self {
            images: allocate_groups(if dimensions.has_input_planes { slot_count * dimensions.image_stride } else { 1 }),
            inputs: allocate_groups(slot_count * dimensions.input_stride),
            activations: allocate_groups(dimensions.neuron_stride),
            sensitivities: allocate_groups(if plan.tasks.is_empty() { 1 } else { dimensions.neuron_stride }),
            transposed_weights: allocate(device, [layout.dense[0].input_count * layout.dense[0].output_count]),
            layout,
            plan,
            slot_count,
        }
    }

    /// Runs a step on the inputs in `slot`.
    ///
    /// # Safety
    ///
    /// `slot` must have been gathered. `buffers.steps` and `buffers.scores` must have a row for its step
    /// index or, when accumulating, one row.
    pub unsafe fn run_step(&self, slot: usize, buffers: &StepBuffers) {
        let (dimensions, client) = (self.layout.dimensions, &self.inputs.client);
        let moment_count = if self.plan.mode == UpdateMode::AdamW { 2 } else { 1 };
        assert!(slot < self.slot_count, "slot {slot} is not below {}", self.slot_count);
        assert_eq!(buffers.parameters.shape().num_elements(), dimensions.parameter_count, "wrong parameter count");
        assert!(
            buffers.state.shape().num_elements() >= moment_count * self.plan.trainable_count,
            "the state needs {moment_count} values for each of {} parameters",
            self.plan.trainable_count
        );

        let requires_gradient = !self.plan.tasks.is_empty();
        let bind = |buffer: &CubeTensor| buffer.clone().into_buffer_arg();
        let cube_dim = CubeDim::new_1d(CUBE_SIZE as u32);
        let get_grid =
            |cubes_per_group: usize| CubeCount::Static(dimensions.group_count as u32, cubes_per_group as u32, 1);
        // SAFETY: every other index comes from `layout` and `plan`, for which the buffers were allocated
        // or checked above, and every loop has constant bounds.
        unsafe {
            run_forward::launch_unchecked(
                client,
                get_grid(dimensions.cubes_per_group),
                cube_dim,
                bind(&self.inputs),
                bind(&buffers.parameters),
                bind(&self.activations),
                bind(&self.transposed_weights),
                slot,
                self.layout.clone(),
            );
            run_backward::launch_unchecked(
                client,
                get_grid(if requires_gradient { dimensions.cubes_per_group } else { 1 }),
                cube_dim,
                bind(&self.inputs),
                bind(&buffers.parameters),
                bind(&self.transposed_weights),
                bind(&self.activations),
                bind(&self.sensitivities),
                slot,
                self.layout.clone(),
                requires_gradient,
            );
            run_update::launch_unchecked(
                client,
                CubeCount::Static(self.plan.cube_count as u32, 1, 1),
                cube_dim,
                bind(&self.inputs),
                bind(&self.activations),
                bind(&self.sensitivities),
                bind(&buffers.steps),
                bind(&buffers.parameters),
                bind(&buffers.state),
                bind(&buffers.scores),
                slot,
                self.layout.clone(),
                self.plan.clone(),
            );
        }
    }
}
