//! The examples on the device: augmenting them, and normalising them or computing their input planes.

use std::ops::Range;

use burn_cubecl::{
    CubeDevice,
    cubecl::{self, prelude::*},
    tensor::CubeTensor,
};
use pyranet_kernels::{
    Size,
    image::{Examples, GREY_FACTORS},
    planes::PlaneExtractor,
};

use super::{
    draws::{DRAW_WORD_COUNT, Draw, find_source, get_image_index, is_greyed, unpack_dropout_key},
    layout::Dimensions,
    planes::DevicePlanes,
};
use crate::{
    MAX_TENSOR_LENGTH,
    gpu::{
        CUBE_SIZE,
        buffer::{load_byte, upload},
        lanes::{LANE_COUNT, Lanes},
    },
};

/// The examples, a byte a pixel.
#[derive(Clone)]
pub(super) struct DeviceExamples {
    /// The pixels of `images_per_chunk` images each.
    chunks: Vec<CubeTensor>,
    images_per_chunk: usize,
    /// Each image's scale, offset, label and weight.
    properties: CubeTensor,
    size: Size,
    channel_count: usize,
    planes: Option<DevicePlanes>,
}

/// Consecutive steps whose inputs one dispatch prepares.
pub(super) struct Block<'a> {
    pub draws: &'a CubeTensor,
    /// The positions in `draws`. The last step may have fewer images than the others.
    pub positions: Range<usize>,
    pub batch_size: usize,
    /// An image's weight is divided by the size of its step, or by this if it is larger.
    pub min_divisor: usize,
    /// The first step's row in the tables of update coefficients and scores.
    pub first_step: usize,
}

impl DeviceExamples {
    /// So that a draw for each image fits in one binding.
    pub const MAX_IMAGE_COUNT: usize = 2 * MAX_TENSOR_LENGTH / DRAW_WORD_COUNT;

    pub fn new(examples: &Examples, extractor: Option<&PlaneExtractor>, device: &CubeDevice) -> Self {
        let (size, channel_count) = (examples.images().size(), examples.images().channels().count());
        let byte_count = channel_count * size.area();
        let images_per_chunk = (size_of::<f32>() * MAX_TENSOR_LENGTH / byte_count).max(1);
        let chunks = examples.images().pixels().chunks(images_per_chunk * byte_count);
        let get_properties = |(index, &label): (usize, &usize)| {
            let affine = examples.affine(index);
            // Input planes are computed from the levels themselves.
            let (scale, offset) = if extractor.is_some() { (1.0, 0.0) } else { (affine.scale, affine.offset) };
            [scale, offset, label as f32, examples.weight(index) as f32]
        };
        let properties: Vec<_> = examples.labels().iter().enumerate().map(get_properties).collect();
        Self {
            chunks: chunks.map(|pixels| upload(device, pixels)).collect(),
            images_per_chunk,
            properties: upload(device, &properties),
            size,
            channel_count,
            planes: extractor.map(|extractor| DevicePlanes::new(extractor, device)),
        }
    }

    /// Writes the groups of each step of `block` to `inputs`, by way of `images` if there are input planes.
    /// Both must have space for them.
    pub fn gather(&self, block: &Block<'_>, images: &CubeTensor, inputs: &CubeTensor, dimensions: Dimensions) {
        let step_count = block.positions.len().div_ceil(block.batch_size);
        let groups = CubeCount::Static(dimensions.group_count as u32, step_count as u32, 1);
        for (chunk_index, pixels) in self.chunks.iter().enumerate() {
            gather_inputs::launch(
                &inputs.client,
                groups.clone(),
                CubeDim::new_1d(CUBE_SIZE as u32),
                if self.planes.is_some() { images } else { inputs }.clone().into_buffer_arg(),
                pixels.clone().into_buffer_arg(),
                self.properties.clone().into_buffer_arg(),
                block.draws.clone().into_buffer_arg(),
                chunk_index * self.images_per_chunk,
                self.images_per_chunk,
                block.positions.start,
                block.positions.end,
                block.batch_size,
                block.min_divisor,
                block.first_step,
                self.size,
                self.channel_count,
                dimensions.image_stride,
            );
        }
        if let Some(planes) = &self.planes {
            planes.compute(groups, images, inputs);
        }
    }
}

/// A workgroup for each group and step. The first chunk overwrites, and the others add their images.
#[cube(launch)]
fn gather_inputs(
    inputs: &mut [Lanes],
    pixels: &[u32],
    properties: &[Lanes],
    draws: &[Draw],
    first_image: usize,
    images_per_chunk: usize,
    first_position: usize,
    end_position: usize,
    batch_size: usize,
    min_divisor: usize,
    first_step: usize,
    #[comptime] size: Size,
    #[comptime] channel_count: usize,
    #[comptime] stride: usize,
) {
    let area = comptime!(size.area());
    let pixel_count = comptime!(channel_count * area);
    let (group, step, unit) = (CUBE_POS_X as usize, CUBE_POS_Y as usize, UNIT_POS as usize);
    let step_position = first_position + step * batch_size;
    let image_count = batch_size.min(end_position - step_position);
    let start = (step * CUBE_COUNT_X as usize + group) * stride;

    let mut lane_draws = Array::<Draw>::new(LANE_COUNT);
    let mut first_bytes = Array::<usize>::new(LANE_COUNT);
    let mut scales = Lanes::new(0.0f32);
    let mut offsets = Lanes::new(0.0f32);
    let mut labels = Lanes::new(0.0f32);
    let mut weights = Lanes::new(0.0f32);
    let mut dropout_keys = Lanes::new(0.0f32);
    #[unroll]
    for lane in 0..LANE_COUNT {
        // Unused lanes repeat the last image, with a weight of zero.
        let index_in_step = group * LANE_COUNT + lane;
        let draw = draws[step_position + index_in_step.min(image_count - 1)];
        let image = get_image_index(draw);
        let image_properties = properties[image];
        let is_in_chunk = image - first_image < images_per_chunk;
        lane_draws[lane] = draw;
        first_bytes[lane] = select(is_in_chunk, (image - first_image) * pixel_count, 0usize);
        scales.insert(lane, select(is_in_chunk, image_properties.extract(0usize), 0.0f32));
        offsets.insert(lane, select(is_in_chunk, image_properties.extract(1usize), 0.0f32));
        labels.insert(lane, image_properties.extract(2usize));
        let weight = image_properties.extract(3usize) / image_count.max(min_divisor) as f32;
        weights.insert(lane, select(index_in_step < image_count, weight, 0.0f32));
        dropout_keys.insert(lane, unpack_dropout_key(draw) as f32);
    }

    for index in range_stepped(unit, pixel_count, CUBE_SIZE) {
        let mut levels = Lanes::new(0.0f32);
        #[unroll]
        for lane in 0..LANE_COUNT {
            let draw = lane_draws[lane];
            let first_byte = first_bytes[lane] + find_source(draw, index % area, size) * channel_count;
            let mut level = load_byte(pixels, first_byte + index / area);
            if comptime!(channel_count > 1) {
                level = select(is_greyed(draw), compute_grey(pixels, first_byte), level);
            }
            levels.insert(lane, level);
        }
        let mut values = levels * scales + offsets;
        if first_image > 0 {
            values += inputs[start + index];
        }
        inputs[start + index] = values;
    }
    if unit == 0 {
        inputs[start + pixel_count] = labels;
        inputs[start + pixel_count + 1] = weights;
        inputs[start + pixel_count + 2] = dropout_keys;
        inputs[start + pixel_count + 3] = Lanes::new((first_step + step) as f32);
    }
}

/// As `pyranet_kernels::image::grey`. The sum is below 2²⁴, and so exact.
#[cube]
fn compute_grey(pixels: &[u32], first_byte: usize) -> f32 {
    let mut sum = 32768.0f32;
    #[unroll]
    for channel in 0..3usize {
        sum += load_byte(pixels, first_byte + channel) * comptime!(GREY_FACTORS[channel] as f32);
    }
    (sum as u32 >> 16) as f32
}

/// Where `group` of the `slot`th step of a block starts in the input buffer.
#[cube]
pub(super) fn get_input_start(slot: usize, group: usize, #[comptime] dimensions: Dimensions) -> usize {
    (slot * dimensions.group_count + group) * dimensions.input_stride
}

#[cube]
pub(super) fn load_labels(inputs: &[Lanes], input_start: usize, #[comptime] dimensions: Dimensions) -> Lanes {
    inputs[input_start + dimensions.pixel_count]
}

#[cube]
pub(super) fn load_loss_weights(inputs: &[Lanes], input_start: usize, #[comptime] dimensions: Dimensions) -> Lanes {
    inputs[input_start + dimensions.pixel_count + 1]
}

#[cube]
pub(super) fn load_dropout_keys(inputs: &[Lanes], input_start: usize, #[comptime] dimensions: Dimensions) -> Lanes {
    inputs[input_start + dimensions.pixel_count + 2]
}

#[cube]
pub(super) fn load_step_index(inputs: &[Lanes], input_start: usize, #[comptime] dimensions: Dimensions) -> usize {
    inputs[input_start + dimensions.pixel_count + 3].extract(0usize) as usize
}
