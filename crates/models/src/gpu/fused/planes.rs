//! The input planes of gathered images. `layers::InputPlanesLayer` is the reference.

use burn_cubecl::{
    CubeDevice,
    cubecl::{self, prelude::*},
    tensor::CubeTensor,
};
use pyranet_kernels::{
    Size,
    image::Channels,
    planes::{InputPlanes, PlaneExtractor, PlaneKind},
};
use strum::VariantArray;

use super::draws::METADATA_COUNT;
use crate::gpu::{
    CUBE_SIZE,
    buffer::upload,
    lanes::{LANE_COUNT, Lanes},
    reduction::sum_over_cube,
};

/// Indices among the planes of all kinds. Those before `ENERGY` are divided by the local contrast.
const ENERGY: usize = PlaneKind::Energy.get_range().start;
const BRIGHTNESS: usize = PlaneKind::Brightness.get_range().start;
const GREY: usize = PlaneKind::Grey.get_range().start;
const SPOTS: usize = PlaneKind::Spots.get_range().start;
const COLOUR: usize = PlaneKind::Colour.get_range().start;
const ALL_PLANE_COUNT: usize = PlaneKind::PLANE_COUNT;
const CONTRAST_SIDE: usize = InputPlanes::CONTRAST_SIDE;
const RED_WEIGHT: f32 = InputPlanes::GREY_WEIGHTS[0] as f32;
const BLUE_WEIGHT: f32 = InputPlanes::GREY_WEIGHTS[2] as f32;

/// A group's gathered images are followed by its metadata, then by each cell's energy and each cell's brightness.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct PlanesLayout {
    image: Size,
    grid: Size,
    cell: usize,
    is_colour: bool,
    /// The network's index for each of the planes of all kinds, if it reads that plane.
    indices: [Option<usize>; ALL_PLANE_COUNT],
    plane_count: usize,
    metadata_offset: usize,
    energy_offset: usize,
    brightness_offset: usize,
    stride: usize,
}

/// Computes a network's input planes on the device.
#[derive(Clone)]
pub(super) struct DevicePlanes {
    layout: PlanesLayout,
    /// The planes' means, then their deviations.
    constants: CubeTensor,
}

impl DevicePlanes {
    pub fn new(extractor: &PlaneExtractor, device: &CubeDevice) -> Self {
        let planes = extractor.get_planes();
        let mut indices = [None; ALL_PLANE_COUNT];
        for &kind in PlaneKind::VARIANTS {
            kind.get_range().zip(planes.find_planes(kind)).for_each(|(all, own)| indices[all] = Some(own));
        }
        let (image, grid) = (extractor.get_image_size(), extractor.get_grid());
        let metadata_offset = planes.get_channels().count() * image.area();
        let layout = PlanesLayout {
            image,
            grid,
            cell: planes.cell,
            is_colour: planes.get_channels() == Channels::Rgb,
            indices,
            plane_count: planes.count_planes(),
            metadata_offset,
            energy_offset: metadata_offset + METADATA_COUNT,
            brightness_offset: metadata_offset + METADATA_COUNT + grid.area(),
            stride: Self::get_image_stride(extractor),
        };
        Self { layout, constants: upload(device, &[&planes.means[..], &planes.deviations].concat()) }
    }

    /// Vectors of one group in the buffer of gathered images.
    pub fn get_image_stride(extractor: &PlaneExtractor) -> usize {
        let value_count = extractor.get_planes().get_channels().count() * extractor.get_image_size().area();
        value_count + METADATA_COUNT + 2 * extractor.get_grid().area()
    }

    /// Writes the planes and the metadata of each group of `images` to `inputs`.
    pub fn compute(&self, groups: CubeCount, images: &CubeTensor, inputs: &CubeTensor) {
        compute_planes::launch(
            &inputs.client,
            groups,
            CubeDim::new_1d(CUBE_SIZE as u32),
            inputs.clone().into_buffer_arg(),
            images.clone().into_buffer_arg(),
            self.constants.clone().into_buffer_arg(),
            self.layout,
        );
    }
}

/// A workgroup for each group and step, and a thread for each cell.
#[cube(launch)]
fn compute_planes(inputs: &mut [Lanes], images: &mut [Lanes], constants: &[f32], #[comptime] layout: PlanesLayout) {
    let cell_count = comptime!(layout.grid.area());
    let value_count = comptime!(layout.plane_count * cell_count);
    let (group, unit) = ((CUBE_POS_Y * CUBE_COUNT_X + CUBE_POS_X) as usize, UNIT_POS as usize);
    let (start, input_start) = (group * layout.stride, group * comptime!(value_count + METADATA_COUNT));
    let mut shared = Shared::<[f32]>::new_slice(comptime!(LANE_COUNT * CUBE_SIZE));

    let mut brightness_sum = Lanes::new(0.0f32);
    for cell in range_stepped(unit, cell_count, CUBE_SIZE) {
        let means = average_cell(&*images, start, cell, layout);
        images[start + layout.energy_offset + cell] = means[ENERGY];
        images[start + layout.brightness_offset + cell] = means[BRIGHTNESS];
        brightness_sum += means[BRIGHTNESS];
    }
    sync_storage();
    let mean = sum_lanes(brightness_sum, &mut shared) / Lanes::new(comptime!(cell_count as f32));
    let mut square_sum = Lanes::new(0.0f32);
    for cell in range_stepped(unit, cell_count, CUBE_SIZE) {
        let difference = images[start + layout.brightness_offset + cell] - mean;
        square_sum += difference * difference;
    }
    let deviation = (sum_lanes(square_sum, &mut shared) / Lanes::new(comptime!(cell_count as f32))).sqrt();

    for cell in range_stepped(unit, cell_count, CUBE_SIZE) {
        let mut values = average_cell(&*images, start, cell, layout);
        let contrast = compute_contrast(&*images, start + layout.energy_offset, cell, layout.grid);
        #[unroll]
        for plane in 0..ENERGY {
            values[plane] /= contrast;
        }
        values[ENERGY] = values[ENERGY].sqrt().sqrt();
        values[GREY] = (values[BRIGHTNESS] - mean) / (deviation + Lanes::new(1.0f32));
        #[unroll]
        for plane in 0..ALL_PLANE_COUNT {
            if comptime!(layout.indices[plane].is_some()) {
                let index = comptime!(layout.indices[plane].unwrap_or(0));
                inputs[input_start + comptime!(index * cell_count) + cell] = (values[plane]
                    - Lanes::new(constants[index]))
                    / Lanes::new(constants[comptime!(layout.plane_count + index)]);
            }
        }
    }
    if unit < METADATA_COUNT {
        inputs[input_start + value_count + unit] = images[start + layout.metadata_offset + unit];
    }
}

/// The sum of every thread's `values`, in every thread.
#[cube]
fn sum_lanes(values: Lanes, shared: &mut [f32]) -> Lanes {
    let mut sums = Lanes::new(0.0f32);
    #[unroll]
    for lane in 0..LANE_COUNT {
        let sum = sum_over_cube(values.extract(lane), shared, lane * CUBE_SIZE);
        if UNIT_POS == 0 {
            shared[lane * CUBE_SIZE] = sum;
        }
    }
    sync_cube();
    #[unroll]
    for lane in 0..LANE_COUNT {
        sums.insert(lane, shared[lane * CUBE_SIZE]);
    }
    sync_cube();
    sums
}

/// The means over `cell`, by the indices of the planes of all kinds, before any is divided or its root is taken.
#[cube]
fn average_cell(images: &[Lanes], start: usize, cell: usize, #[comptime] layout: PlanesLayout) -> Array<Lanes> {
    let (side, width) = (comptime!(layout.cell), comptime!(layout.image.width));
    let last_row = comptime!(layout.grid.height * side - 1);
    let last_column = comptime!(layout.grid.width * side - 1);
    let (zero, half) = (Lanes::new(0.0f32), Lanes::new(0.5f32));
    let mut sums = Array::<Lanes>::new(ALL_PLANE_COUNT);
    #[unroll]
    for plane in 0..ALL_PLANE_COUNT {
        sums[plane] = zero;
    }
    for pixel in 0..comptime!(side * side) {
        let row = cell / layout.grid.width * side + pixel / side;
        let column = cell % layout.grid.width * side + pixel % side;
        let centre = start + row * width + column;
        let grey = load_grey(images, centre, layout);
        let up = load_grey(images, centre - select(row > 0, width, 0usize), layout);
        let down = load_grey(images, centre + select(row < last_row, width, 0usize), layout);
        let left = load_grey(images, centre - (column > 0) as usize, layout);
        let right = load_grey(images, centre + (column < last_column) as usize, layout);
        let (dx, dy) = ((right - left) * half, (down - up) * half);
        let spot = grey - (left + right + up + down) * half * half;

        sums[0] += (dx - dy.abs()).max(zero);
        sums[1] += (-dx - dy.abs()).max(zero);
        sums[2] += (dy - dx.abs()).max(zero);
        sums[3] += (-dy - dx.abs()).max(zero);
        sums[4] += dx.min(dy).max(zero);
        sums[5] += dx.min(-dy).max(zero);
        sums[6] += dy.min(-dx).max(zero);
        sums[7] += (-dx).min(-dy).max(zero);
        sums[SPOTS] += spot.max(zero);
        sums[SPOTS + 1] += (-spot).max(zero);
        sums[ENERGY] += dx * dx + dy * dy;
        sums[BRIGHTNESS] += grey;
        if layout.is_colour {
            sums[COLOUR] += images[centre + comptime!(2 * layout.image.area())] - grey;
            sums[COLOUR + 1] += images[centre] - grey;
        }
    }
    #[unroll]
    for plane in 0..ALL_PLANE_COUNT {
        sums[plane] /= Lanes::new(comptime!((side * side) as f32));
    }
    sums[ENERGY] += Lanes::new(comptime!(InputPlanes::ENERGY_OFFSET as f32));
    sums
}

#[cube]
fn load_grey(images: &[Lanes], index: usize, #[comptime] layout: PlanesLayout) -> Lanes {
    let mut grey = images[index];
    if layout.is_colour {
        let area = comptime!(layout.image.area());
        let (red, green, blue) = (images[index], images[index + area], images[index + 2 * area]);
        grey = (red - green) * Lanes::new(RED_WEIGHT) + (blue - green) * Lanes::new(BLUE_WEIGHT) + green;
    }
    grey
}

#[cube]
fn compute_contrast(energies: &[Lanes], start: usize, cell: usize, #[comptime] grid: Size) -> Lanes {
    let radius = comptime!(CONTRAST_SIDE / 2);
    let mut sum = Lanes::new(0.0f32);
    for index in 0..comptime!(CONTRAST_SIDE * CONTRAST_SIDE) {
        let row = (cell / grid.width + index / CONTRAST_SIDE).clamp(radius, comptime!(grid.height - 1 + radius));
        let column = (cell % grid.width + index % CONTRAST_SIDE).clamp(radius, comptime!(grid.width - 1 + radius));
        sum += energies[start + (row - radius) * grid.width + column - radius];
    }
    (sum / Lanes::new(comptime!((CONTRAST_SIDE * CONTRAST_SIDE) as f32))).sqrt()
        + Lanes::new(comptime!(InputPlanes::CONTRAST_OFFSET as f32))
}
