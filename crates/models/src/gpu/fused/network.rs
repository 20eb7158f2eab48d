//! A PyraNet with its examples on a GPU.
#![allow(unsafe_code, reason = "the step's kernels run without bounds checks")]

use burn::tensor::{DType, Device, Tensor};
use burn_cubecl::{CubeDevice, tensor::CubeTensor};
use pyranet_kernels::{
    ShapeError, ensure_shape,
    image::{AugmentedSample, Examples},
    planes::InputPlanes,
    pyranet::Network,
};

use super::{
    draws::upload_draws,
    gather::{Block, DeviceExamples},
    layout::{FusedConfig, Layout},
    update_plan::{TensorUpdate, UpdateMode, UpdatePlan},
    workspace::{StepBuffers, Workspace},
};
use crate::gpu::{
    buffer::{allocate, get_cube_device, to_buffer, to_tensor},
    lanes::LANE_COUNT,
};

/// The loss of a PyraNet on examples that stay on a GPU, a byte a pixel.
#[derive(Clone)]
pub struct FusedPyraNet {
    pub(super) config: FusedConfig,
    pub(super) geometry: Network,
    pub(super) examples: DeviceExamples,
    pub(super) image_count: usize,
    max_batch_size: usize,
    pub(super) device: CubeDevice,
    /// Every example in order, unmoved.
    all_draws: CubeTensor,
}

impl FusedPyraNet {
    /// Uploads `examples`. Fails if `device` is not a GPU backend's, or the kernels do not cover `config`.
    pub fn new(config: FusedConfig, examples: &Examples, device: &Device) -> Result<Self, ShapeError> {
        config.check_coverage()?;
        config.loss.loss.check_outputs(config.network.outputs, examples.classes())?;
        let device = get_cube_device(device)
            .ok_or_else(|| ShapeError(format!("the fused GPU kernels cannot run on {device:?}")))?;
        let (size, expected_size, image_count) =
            (examples.images().size(), config.network.input, examples.labels().len());
        ensure_shape!(size == expected_size, "the images are {size}, but the network takes {expected_size}");
        let channels = examples.images().channels();
        let expected_channels = config.network.input_planes.as_ref().map(InputPlanes::get_channels).unwrap_or_default();
        ensure_shape!(
            channels == expected_channels,
            "the images are {channels}, but the network takes {expected_channels}"
        );
        ensure_shape!(
            image_count <= DeviceExamples::MAX_IMAGE_COUNT,
            "there are {image_count} images, and the limit on a GPU is {}",
            DeviceExamples::MAX_IMAGE_COUNT
        );
        let geometry = config.network.geometry()?;
        Ok(Self {
            examples: DeviceExamples::new(examples, geometry.get_extractor(), &device),
            all_draws: upload_draws(&device, (0..image_count).map(AugmentedSample::plain)),
            max_batch_size: Layout::get_max_image_count(&config, &geometry),
            config,
            geometry,
            image_count,
            device,
        })
    }

    /// The network and its loss.
    pub fn get_config(&self) -> &FusedConfig {
        &self.config
    }

    /// The most images that one pass, and so one step of [`AdamWLoop`](super::AdamWLoop), can take.
    pub fn get_max_batch_size(&self) -> usize {
        self.max_batch_size
    }

    /// The mean loss and the misclassification rate on `batch`, or on all examples, and the loss's gradient
    /// if it is required. Dropout applies only to the gradient of a batch. Nothing is read back.
    ///
    /// Panics if `parameters` has the wrong length or is on another device.
    ///
    /// # Shapes
    ///
    /// - parameters, gradient: `[parameter count]`
    /// - score: `[2]`
    pub fn evaluate(
        &self,
        parameters: Tensor<1>,
        batch: Option<&[AugmentedSample]>,
        requires_gradient: bool,
    ) -> (Tensor<1>, Option<Tensor<1>>) {
        let draw_count = batch.map_or(self.image_count, <[AugmentedSample]>::len);
        if draw_count == 0 {
            let zeros = parameters.zeros_like();
            return (Tensor::zeros([2], (&zeros.device(), DType::F32)), requires_gradient.then_some(zeros));
        }
        // Passes of equal size share one compilation of the kernels.
        let pass_count = draw_count.div_ceil(self.max_batch_size);
        let batch_size = draw_count.div_ceil(pass_count);
        let layout = Layout::new(&self.config, &self.geometry, batch_size, requires_gradient && batch.is_some());
        let update =
            if requires_gradient { TensorUpdate::Trainable { has_weight_decay: false } } else { TensorUpdate::Frozen };
        let plan = UpdatePlan::new(&layout, UpdateMode::Accumulate, |_| update);
        let buffers = StepBuffers {
            parameters: to_buffer(parameters),
            state: allocate(&self.device, [plan.trainable_count.max(1)]),
            steps: allocate(&self.device, [LANE_COUNT]),
            scores: allocate(&self.device, [2]),
        };
        let workspace = Workspace::new(layout, plan, 1, &self.device);
        let draws = match batch {
            Some(draws) => upload_draws(&self.device, draws.iter().copied()),
            None => self.all_draws.clone(),
        };
        for (pass, start) in (0..draw_count).step_by(batch_size).enumerate() {
            let positions = start..draw_count.min(start + batch_size);
            let block = Block { draws: &draws, positions, batch_size, min_divisor: draw_count, first_step: pass };
            self.examples.gather(&block, &workspace.images, &workspace.inputs, workspace.layout.dimensions);
            // SAFETY: slot 0 has just been gathered, and both tables have one row.
            unsafe { workspace.run_step(0, &buffers) };
        }
        (to_tensor(buffers.scores), requires_gradient.then(|| to_tensor(buffers.state)))
    }
}
