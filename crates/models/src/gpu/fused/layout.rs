//! What the kernels are compiled for: the layers, and the offset of each value in the buffers.

use pyranet_kernels::{
    ActivationFunction, Loss, ShapeError, ensure_shape,
    pyranet::{Layer, Network},
};

use super::{draws::METADATA_COUNT, planes::DevicePlanes};
use crate::{
    MAX_TENSOR_LENGTH, PyraNetArchitecture,
    gpu::{CUBE_SIZE, MAX_ITERATION_COUNT, fields::Fields, lanes::LANE_COUNT},
    loss::TrainingLoss,
    sampling::to_threshold,
};

/// Vectors that fit in 16 KiB of shared memory.
const SHARED_VECTOR_COUNT: usize = 1024;
/// With fewer workgroups than this, a large GPU is partly idle.
const MIN_CUBE_COUNT: usize = 256;
/// One thread loops over the pixels of a cell.
const MAX_CELL_SIDE: usize = 64;
const MAX_GROUP_COUNT: usize = 4096;

/// A PyraNet and its loss, for [`FusedPyraNet`](super::FusedPyraNet).
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct FusedConfig {
    /// The layers.
    pub network: PyraNetArchitecture,
    /// What training minimises.
    pub loss: TrainingLoss,
}

impl FusedConfig {
    /// The network as its Burn module computes it.
    pub fn new(network: PyraNetArchitecture, loss: impl Into<TrainingLoss>) -> Self {
        Self { network, loss: loss.into() }
    }

    /// The number of values in each tensor of the flat vector: each layer's weights, then its biases.
    pub fn get_tensor_lengths(&self) -> Result<Vec<usize>, ShapeError> {
        Ok(self.network.geometry()?.layers().iter().flat_map(|layer| [layer.weights(), layer.outputs()]).collect())
    }

    /// Checks that the kernels cover this network. The error names the limit that it exceeds.
    pub fn check_coverage(&self) -> Result<(), ShapeError> {
        let geometry = self.network.geometry()?;
        let TrainingLoss { dropout, label_smoothing, .. } = self.loss;
        ensure_shape!((0.0..1.0).contains(&dropout), "dropout must be at least 0 and below 1, not {dropout}");
        ensure_shape!(
            (0.0..=1.0).contains(&label_smoothing),
            "label_smoothing must be from 0 to 1, not {label_smoothing}"
        );
        let position_count = self.network.get_grid()?.area();
        ensure_shape!(
            !self.network.sums_input_planes || position_count <= SHARED_VECTOR_COUNT,
            "summed input planes have {position_count} cells each, and the limit is {SHARED_VECTOR_COUNT}"
        );
        let cell = self.network.input_planes.as_ref().map_or(1, |planes| planes.cell);
        ensure_shape!(
            cell <= MAX_CELL_SIDE,
            "the input planes' cells have the side {cell}, and the limit is {MAX_CELL_SIDE}"
        );
        let dense_neuron_count = self.network.hidden.iter().sum::<usize>() + self.network.outputs;
        ensure_shape!(
            dense_neuron_count <= SHARED_VECTOR_COUNT / 2,
            "the dense layers have {dense_neuron_count} neurons, and the limit is {}",
            SHARED_VECTOR_COUNT / 2
        );
        let parameter_count: usize = self.get_tensor_lengths()?.iter().sum();
        ensure_shape!(
            parameter_count <= MAX_TENSOR_LENGTH / 2,
            "the network has {parameter_count} parameters, and the limit is {}",
            MAX_TENSOR_LENGTH / 2
        );
        let iteration_count = count_iterations(&geometry, 1);
        ensure_shape!(
            iteration_count <= MAX_ITERATION_COUNT,
            "a thread would loop {iteration_count} times for one pyramid, and the limit is {MAX_ITERATION_COUNT}"
        );
        Ok(())
    }
}

/// An upper bound on the loop iterations of a thread whose workgroup takes `plane_count` pyramids.
fn count_iterations(geometry: &Network, plane_count: usize) -> usize {
    let mut input_count = 0;
    let count_for_layer = |layer: &Layer| match layer {
        Layer::Pyramidal(layer) => {
            let fields = Fields::from(layer);
            input_count = plane_count * fields.neuron_count;
            let forward_count = input_count.div_ceil(CUBE_SIZE) * fields.field_area;
            forward_count.max((plane_count * fields.position_count).div_ceil(CUBE_SIZE) * fields.cover_count)
        }
        Layer::Dense(layer) => {
            let row_count = std::mem::replace(&mut input_count, layer.outputs);
            (row_count * layer.outputs.max(8)).div_ceil(CUBE_SIZE / 2) + layer.outputs
        }
    };
    geometry.layers().iter().map(count_for_layer).sum()
}

/// Where a layer's values start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Offsets {
    /// In the flat vector.
    pub weight: usize,
    pub bias: usize,
    /// Among a group's neurons: the layer below, and this layer.
    pub input: usize,
    pub output: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct PyramidalLayout {
    pub fields: Fields,
    pub activation: ActivationFunction,
    pub offsets: Offsets,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct DenseLayout {
    pub input_count: usize,
    pub output_count: usize,
    pub activation: ActivationFunction,
    pub offsets: Offsets,
}

/// The sizes that do not belong to one layer. Floats are stored as bits, to be hashable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Dimensions {
    /// Groups of [`LANE_COUNT`] images in a step.
    pub group_count: usize,
    pub has_input_planes: bool,
    /// Input planes that each pyramid sums.
    pub input_plane_count: usize,
    /// If they are not summed, pyramid p reads input plane p modulo this.
    pub cycled_plane_count: usize,
    pub plane_count: usize,
    /// Pyramids that one workgroup takes. It divides `plane_count`.
    pub planes_per_cube: usize,
    pub cubes_per_group: usize,
    /// The values that the first layer reads of one example.
    pub pixel_count: usize,
    /// Vectors of one group in the buffer that images are gathered into.
    pub image_stride: usize,
    /// Vectors of one group in the input buffer.
    pub input_stride: usize,
    /// Where the dense layers' neurons start.
    pub dense_offset: usize,
    /// After a group's neurons come each workgroup's part of the first dense layer's sums.
    pub neuron_count: usize,
    /// Vectors of one group in the activation and sensitivity buffers.
    pub neuron_stride: usize,
    pub parameter_count: usize,
    pub dropout_threshold: u32,
    pub is_cross_entropy: bool,
    pub label_smoothing_bits: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    pub pyramid: Vec<PyramidalLayout>,
    pub dense: Vec<DenseLayout>,
    pub dimensions: Dimensions,
}

impl Layout {
    /// The layout for steps of `image_count` images. `config` has passed `check_coverage`.
    pub fn new(config: &FusedConfig, geometry: &Network, image_count: usize, uses_dropout: bool) -> Self {
        let (mut pyramid, mut dense) = (Vec::new(), Vec::new());
        let (mut parameter_count, mut input_offset, mut neuron_count) = (0, 0, 0);
        for layer in geometry.layers() {
            let weight_count = layer.weights();
            let offsets = Offsets {
                weight: parameter_count,
                bias: parameter_count + weight_count,
                input: input_offset,
                output: neuron_count,
            };
            let activation = layer.activation();
            match layer {
                Layer::Pyramidal(layer) => pyramid.push(PyramidalLayout { fields: layer.into(), activation, offsets }),
                Layer::Dense(layer) => dense.push(DenseLayout {
                    input_count: layer.inputs,
                    output_count: layer.outputs,
                    activation,
                    offsets,
                }),
            }
            parameter_count += weight_count + layer.outputs();
            input_offset = neuron_count;
            neuron_count += layer.outputs();
        }

        let group_count = image_count.div_ceil(LANE_COUNT);
        let position_count = pyramid[0].fields.position_count;
        let planes_per_cube = choose_planes_per_cube(config, geometry, position_count, group_count);
        let cubes_per_group = config.network.planes / planes_per_cube;
        let all_plane_count = config.network.input_planes.as_ref().map_or(1, |planes| planes.count_planes());
        let input_plane_count = if config.network.sums_input_planes { all_plane_count } else { 1 };
        let pixel_count = all_plane_count * position_count;
        let dimensions = Dimensions {
            group_count,
            has_input_planes: config.network.input_planes.is_some(),
            input_plane_count,
            cycled_plane_count: all_plane_count / input_plane_count,
            plane_count: config.network.planes,
            planes_per_cube,
            cubes_per_group,
            pixel_count,
            image_stride: geometry.get_extractor().map_or(pixel_count + METADATA_COUNT, DevicePlanes::get_image_stride),
            input_stride: pixel_count + METADATA_COUNT,
            dense_offset: dense[0].offsets.output,
            neuron_count,
            neuron_stride: neuron_count + cubes_per_group * dense[0].output_count,
            parameter_count,
            dropout_threshold: if uses_dropout { to_threshold(config.loss.dropout) } else { 0 },
            is_cross_entropy: config.loss.loss == Loss::CrossEntropy,
            label_smoothing_bits: (config.loss.label_smoothing as f32).to_bits(),
        };
        Self { pyramid, dense, dimensions }
    }

    /// The most images in one step: no buffer passes 128 MiB, and no loop over the groups is too long.
    pub fn get_max_image_count(config: &FusedConfig, geometry: &Network) -> usize {
        // A single group has the most workgroups, and so the longest stride.
        let Self { pyramid, dimensions, .. } = Self::new(config, geometry, 1, false);
        let stride = dimensions.input_stride.max(dimensions.image_stride).max(dimensions.neuron_stride);
        let cover_count = pyramid.iter().map(|layer| layer.fields.cover_count).max().unwrap_or(1);
        let group_count = (2 * MAX_TENSOR_LENGTH / LANE_COUNT / stride).min(MAX_ITERATION_COUNT / cover_count);
        group_count.clamp(1, MAX_GROUP_COUNT) * LANE_COUNT
    }

    pub fn get_output_layer(&self) -> DenseLayout {
        self.dense[self.dense.len() - 1]
    }
}

/// More pyramids in a workgroup share more loads of the input, and fewer give more workgroups.
fn choose_planes_per_cube(
    config: &FusedConfig,
    geometry: &Network,
    position_count: usize,
    group_count: usize,
) -> usize {
    let plane_count = config.network.planes;
    let max_count = if config.network.sums_input_planes { (SHARED_VECTOR_COUNT / position_count).min(8) } else { 8 };
    let is_suitable = |&count: &usize| {
        plane_count.is_multiple_of(count)
            && group_count * plane_count / count >= MIN_CUBE_COUNT
            && count_iterations(geometry, count) <= MAX_ITERATION_COUNT
    };
    (1..=max_count).rev().find(is_suitable).unwrap_or(1)
}
