//! AdamW steps that run on the device one after another, with nothing from the host in between.
#![allow(unsafe_code, reason = "the step's kernels run without bounds checks, and are replayed")]

use std::{collections::HashMap, marker::PhantomData};

use burn::tensor::{Bytes, Tensor};
use burn_cubecl::cubecl::{client::Graph, server::ServerError};
use pyranet_kernels::{ShapeError, ensure_shape};

use super::{
    FusedPyraNet,
    draws::sample_draws,
    gather::Block,
    layout::Layout,
    update_plan::{TensorUpdate, UpdateMode, UpdatePlan},
    workspace::{StepBuffers, Workspace},
};
use crate::{
    AdamWStep, EpochSampler, counters,
    gpu::{
        buffer::{allocate, to_buffer, to_tensor},
        lanes::LANE_COUNT,
    },
};

/// The inputs of a block of steps should still be in the GPU's cache when they are used.
const MAX_BLOCK_BYTE_COUNT: usize = 16 << 20;
const MAX_BLOCK_STEP_COUNT: usize = 64;
const MIN_STEP_CAPACITY: usize = 4096;

/// A PyraNet's parameters and AdamW moments on a GPU.
///
/// Give it the coefficients of some epochs with [`Self::set_steps`], call [`Self::run_epoch`] for each,
/// and read [`Self::get_scores`]. Only reading a tensor waits for the GPU.
pub struct AdamWLoop {
    network: FusedPyraNet,
    batch_size: usize,
    /// The recorded dispatches of a block, by its number of steps. `None` where the stream could not record.
    graphs: HashMap<usize, Option<Graph>>,
    workspace: Workspace,
    buffers: StepBuffers,
    step_count: usize,
    next_step: usize,
    /// A graph is replayed on the stream of the thread that recorded it.
    not_send: PhantomData<*const ()>,
}

impl AdamWLoop {
    /// `updates` has an entry for each tensor of `parameters`. `moments` has the means of the
    /// trainable parameters, then their mean squares. Fails if a batch does not fit in the buffers.
    pub fn new(
        network: &FusedPyraNet,
        batch_size: usize,
        updates: &[TensorUpdate],
        parameters: Tensor<1>,
        moments: Tensor<1>,
    ) -> Result<Self, ShapeError> {
        let batch_size = batch_size.min(network.image_count);
        ensure_shape!(
            (1..=network.get_max_batch_size()).contains(&batch_size),
            "batch_size must be from 1 to {}, not {batch_size}",
            network.get_max_batch_size()
        );
        let layout = Layout::new(&network.config, &network.geometry, batch_size, true);
        let plan = UpdatePlan::new(&layout, UpdateMode::AdamW, |index| {
            updates.get(index).copied().unwrap_or(TensorUpdate::Frozen)
        });
        let expected_lengths = [layout.dimensions.parameter_count, 2 * plan.trainable_count];
        let lengths = [parameters.dims()[0], moments.dims()[0]];
        ensure_shape!(
            lengths == expected_lengths,
            "the parameters and moments have the lengths {lengths:?}, expected {expected_lengths:?}"
        );

        let steps_per_epoch = network.image_count.div_ceil(batch_size);
        let stride = layout.dimensions.input_stride.max(layout.dimensions.image_stride);
        let step_byte_count = layout.dimensions.group_count * stride * size_of::<[f32; 4]>();
        let slot_count = (MAX_BLOCK_BYTE_COUNT / step_byte_count).clamp(1, MAX_BLOCK_STEP_COUNT.min(steps_per_epoch));
        let step_capacity = steps_per_epoch.max(MIN_STEP_CAPACITY);
        Ok(Self {
            network: network.clone(),
            batch_size,
            graphs: HashMap::new(),
            workspace: Workspace::new(layout, plan, slot_count, &network.device),
            // Copies, because steps change them in place.
            buffers: StepBuffers {
                parameters: to_buffer(parameters).copy(),
                state: to_buffer(moments).copy(),
                steps: allocate(&network.device, [step_capacity * LANE_COUNT]),
                scores: allocate(&network.device, [step_capacity * 2]),
            },
            step_count: 0,
            next_step: 0,
            not_send: PhantomData,
        })
    }

    /// The steps of one epoch. The last may have fewer images.
    pub fn get_steps_per_epoch(&self) -> usize {
        self.network.image_count.div_ceil(self.batch_size)
    }

    /// The most epochs that one call of [`Self::set_steps`] may cover; at least 1.
    pub fn get_max_epoch_count(&self) -> usize {
        (MIN_STEP_CAPACITY / self.get_steps_per_epoch()).max(1)
    }

    /// Uploads the coefficients of the next steps. Panics if they exceed [`Self::get_max_epoch_count`].
    pub fn set_steps(&mut self, steps: &[AdamWStep]) {
        let max_step_count = self.get_max_epoch_count() * self.get_steps_per_epoch();
        assert!(steps.len() <= max_step_count, "{} steps exceed the limit of {max_step_count}", steps.len());
        let rows: Vec<f32> =
            steps.iter().flat_map(|step| [step.decay_factor, step.step_size, step.square_scale, 0.0]).collect();
        counters::record_upload();
        self.buffers.steps.client.write(&self.buffers.steps.handle, Bytes::from_elems(rows));
        (self.step_count, self.next_step) = (steps.len(), 0);
    }

    /// Queues an epoch. Panics if [`Self::set_steps`] has not covered it, or `sampler` is for other data.
    pub fn run_epoch(&mut self, sampler: &EpochSampler) -> Result<(), ServerError> {
        let image_count = self.network.image_count;
        assert_eq!(sampler.image_count as usize, image_count, "the sampler has the wrong image count");
        assert!(
            self.next_step + self.get_steps_per_epoch() <= self.step_count,
            "set_steps gave {} steps, too few for another epoch",
            self.step_count
        );
        let draws = sample_draws(&self.network.device, sampler);
        let images_per_block = self.workspace.slot_count * self.batch_size;
        for start in (0..image_count).step_by(images_per_block) {
            let positions = start..image_count.min(start + images_per_block);
            let step_count = positions.len().div_ceil(self.batch_size);
            let block = Block {
                draws: &draws,
                positions,
                batch_size: self.batch_size,
                min_divisor: 1,
                first_step: self.next_step,
            };
            let Workspace { images, inputs, layout, .. } = &self.workspace;
            self.network.examples.gather(&block, images, inputs, layout.dimensions);
            self.run_block(step_count)?;
            self.next_step += step_count;
        }
        Ok(())
    }

    /// Runs the gathered steps. Replaying costs the host a fraction of what launching does.
    fn run_block(&mut self, step_count: usize) -> Result<(), ServerError> {
        let launch_steps = || {
            // SAFETY: `run_epoch` has gathered these slots, with step indices below `self.step_count`,
            // which `set_steps` keeps within both tables.
            (0..step_count).for_each(|slot| unsafe { self.workspace.run_step(slot, &self.buffers) });
        };
        match self.graphs.get(&step_count) {
            Some(Some(graph)) => {
                counters::record_replay(step_count * Workspace::DISPATCHES_PER_STEP);
                // SAFETY: as for `launch_steps`. `self` owns every recorded buffer, gives out only copies,
                // and stays on one thread.
                unsafe { graph.replay() }?;
            }
            Some(None) => launch_steps(),
            None => {
                // CubeCL records a second run, which is not executed, after a real one.
                let client = &self.workspace.inputs.client;
                let prepared = client.graph_prepare();
                launch_steps();
                let mut graph = None;
                if prepared.and_then(|()| client.start_capture()).is_ok() {
                    counters::run_uncounted(launch_steps);
                    graph = Some(client.stop_capture()?);
                }
                self.graphs.insert(step_count, graph);
            }
        }
        Ok(())
    }

    /// A copy of the parameters after the queued steps.
    pub fn get_parameters(&self) -> Tensor<1> {
        to_tensor(self.buffers.parameters.copy())
    }

    /// A copy of the moments after the queued steps, in the order that [`Self::new`] takes.
    pub fn get_moments(&self) -> Tensor<1> {
        to_tensor(self.buffers.state.copy())
    }

    /// The mean loss and the misclassification rate of each step since [`Self::set_steps`], before its update.
    pub fn get_scores(&self) -> Tensor<1> {
        to_tensor(self.buffers.scores.copy()).narrow(0, 0, 2 * self.next_step)
    }
}
