//! An image at each halving of its size, from which any rotated rectangle is sampled in constant time.

use super::pose::Pose;
use crate::{
    InstructionSet, Size,
    image::{Channels, ImageView, grey},
    simd::LANES,
};

/// Positions whose coordinates are computed before their pixels are read.
const RUN_LENGTH: usize = 256;
/// Adding this to an `f32` below [`MAX_COORDINATE`] rounds it to an integer, which is then in the low bits.
const ROUNDING_OFFSET: f32 = (3 << 22) as f32;
const MAX_COORDINATE: usize = (1 << 22) - 1;

#[derive(Debug, Clone)]
struct Level {
    size: Size,
    /// Each is followed by a row and two bytes, which interpolation at the edges reads with a weight of 0.
    planes: Vec<Vec<u8>>,
}

/// An image with its successive halvings. A colour image is stored as luma and two chroma planes.
#[derive(Debug, Clone)]
pub struct ImagePyramid {
    size: Size,
    /// The number of the largest levels that were discarded.
    discarded_count: usize,
    levels: Vec<Level>,
}

fn allocate_plane(size: Size) -> Vec<u8> {
    vec![0; size.area() + size.width + 2]
}

impl Level {
    fn halve(&self) -> Self {
        let size = Size::new(self.size.height / 2, self.size.width / 2);
        let halve_plane = |source: &Vec<u8>| {
            let mut plane = allocate_plane(size);
            let rows = plane.chunks_exact_mut(size.width).zip(source.chunks_exact(2 * self.size.width));
            InstructionSet::vectorise(
                #[inline(always)]
                || {
                    for (row, source_rows) in rows.take(size.height) {
                        let (upper, lower) = source_rows.split_at(self.size.width);
                        let pairs = upper.as_chunks().0.iter().zip(lower.as_chunks().0);
                        for (level, (&[a, b], &[c, d])) in row.iter_mut().zip(pairs) {
                            *level = ((u16::from(a) + u16::from(b) + u16::from(c) + u16::from(d) + 2) / 4) as u8;
                        }
                    }
                },
            );
            plane
        };
        Self { size, planes: self.planes.iter().map(halve_plane).collect() }
    }
}

impl ImagePyramid {
    /// The level of a chroma plane where there is no colour.
    pub const NEUTRAL_CHROMA: u8 = 128;

    /// The pyramid of `image`, converted to `channels`.
    pub fn new(image: ImageView<'_>, channels: Channels) -> Self {
        let (size, pixels) = (image.get_size(), image.get_pixels());
        let mut planes: Vec<_> = (0..channels.count()).map(|_| allocate_plane(size)).collect();
        match (image.get_channels(), &mut planes[..]) {
            (Channels::Rgb, [luma, blue, red]) => InstructionSet::vectorise(
                #[inline(always)]
                || {
                    let targets = luma.iter_mut().zip(blue.iter_mut().zip(red.iter_mut()));
                    for ((luma, (blue, red)), &colour) in targets.zip(pixels.as_chunks().0) {
                        *luma = grey(colour);
                        *blue = ((256 + u16::from(colour[2]) - u16::from(*luma)) / 2) as u8;
                        *red = ((256 + u16::from(colour[0]) - u16::from(*luma)) / 2) as u8;
                    }
                },
            ),
            (source_channels, planes) => {
                planes[0][..size.area()].copy_from_slice(&source_channels.convert(pixels, Channels::Grey));
                planes[1..].iter_mut().for_each(|plane| plane.fill(Self::NEUTRAL_CHROMA));
            }
        }
        Self::from_level(Level { size, planes })
    }

    /// The pyramid of an image whose planes are `values`, in the layout of [`Self::sample`].
    pub fn from_samples(values: &[f32], size: Size) -> Self {
        let convert_plane = |values: &[f32]| {
            let mut plane = allocate_plane(size);
            for (level, &value) in plane.iter_mut().zip(values) {
                *level = (clamp_coordinate(value, 255.0) + ROUNDING_OFFSET).to_bits() as u8;
            }
            plane
        };
        Self::from_level(Level { size, planes: values.chunks_exact(size.area()).map(convert_plane).collect() })
    }

    fn from_level(level: Level) -> Self {
        let size = level.size;
        let halve = |level: &Level| (level.size.height.min(level.size.width) >= 8).then(|| level.halve());
        Self { size, discarded_count: 0, levels: std::iter::successors(Some(level), halve).collect() }
    }

    /// The size of the image.
    pub fn get_size(&self) -> Size {
        self.size
    }

    /// The rectangle of the whole image.
    pub fn get_bounds(&self) -> Pose {
        Pose::from_corner(0.0, 0.0, self.size.width as f32, self.size.height as f32)
    }

    /// Whether it has one plane or three.
    pub fn get_channels(&self) -> Channels {
        if self.levels[0].planes.len() == 1 { Channels::Grey } else { Channels::Rgb }
    }

    /// The planes of the smallest level, whose bytes depend on every pixel that any level has.
    pub fn list_smallest_planes(&self) -> &[Vec<u8>] {
        &self.levels[self.levels.len() - 1].planes
    }

    /// Frees the levels that samples at least `spacing` pixels apart do not read.
    pub fn discard_detail(&mut self, spacing: f32) {
        let count = self.choose_level(spacing);
        self.levels.drain(..count);
        self.discarded_count += count;
    }

    /// The index of the level whose pixels are nearest to `spacing` apart.
    fn choose_level(&self, spacing: f32) -> usize {
        let halving_count = ((spacing * std::f32::consts::SQRT_2) as u64).max(1).ilog2() as usize;
        halving_count.saturating_sub(self.discarded_count).min(self.levels.len() - 1)
    }

    /// Writes the rectangle `pose` as `size` bilinear samples of each plane, plane by plane. Edge pixels are repeated.
    ///
    /// Panics if `values` is too short.
    pub fn sample(&self, pose: &Pose, size: Size, values: &mut [f32]) {
        let spacing = [pose.width / size.width as f32, pose.height / size.height as f32];
        let level_index = self.choose_level((spacing[0] * spacing[1]).abs().sqrt());
        let (level, scale) = (&self.levels[level_index], 1.0 / (1_u64 << (level_index + self.discarded_count)) as f32);
        let (sin, cos) = pose.roll.sin_cos();
        let column_step = [cos, sin].map(|factor| factor * spacing[0] * scale);
        let row_step = [-sin, cos].map(|factor| factor * spacing[1] * scale);
        let centre = [pose.x, pose.y].map(|coordinate| coordinate * scale - 0.5);
        let [first_column, first_row] = [size.width, size.height].map(|side| (1.0 - side as f32) / 2.0);

        InstructionSet::vectorise(
            #[inline(always)]
            || {
                let (mut run, mut run_start) = (Run::new(), 0);
                for row in 0..size.height {
                    for column in (0..size.width).step_by(LANES) {
                        let (across, down) = (first_column + column as f32, first_row + row as f32);
                        let start = [
                            centre[0] + across * column_step[0] + down * row_step[0],
                            centre[1] + across * column_step[1] + down * row_step[1],
                        ];
                        run.push_positions(level.size, start, column_step, LANES.min(size.width - column));
                        if run.length > RUN_LENGTH - LANES || run_start + run.length == size.area() {
                            for (index, plane) in level.planes.iter().enumerate() {
                                let values = &mut values[index * size.area() + run_start..][..run.length];
                                run.interpolate(plane, level.size.width, values);
                            }
                            run_start += std::mem::take(&mut run.length);
                        }
                    }
                }
            },
        );
    }
}

/// Unlike `clamp`, this gives 0 for NaN, and is two vector instructions.
#[inline(always)]
fn clamp_coordinate(value: f32, max: f32) -> f32 {
    let value = if value > 0.0 { value } else { 0.0 };
    if value < max { value } else { max }
}

/// The pixel before `coordinate`, and the weight of the next.
#[inline(always)]
fn split_coordinate(coordinate: f32, max: f32) -> (u32, f32) {
    let coordinate = clamp_coordinate(coordinate, max);
    let rounded = coordinate - 0.5 + ROUNDING_OFFSET;
    (rounded.to_bits().wrapping_sub(ROUNDING_OFFSET.to_bits()), coordinate - (rounded - ROUNDING_OFFSET))
}

/// Consecutive sample positions. Only reading their pixels is scalar.
struct Run {
    length: usize,
    /// The index of the top left of each position's four pixels.
    indices: [u32; RUN_LENGTH],
    right_weights: [f32; RUN_LENGTH],
    lower_weights: [f32; RUN_LENGTH],
    pixels: [u32; RUN_LENGTH],
}

impl Run {
    #[inline(always)]
    fn new() -> Self {
        Self { length: 0, indices: [0; _], right_weights: [0.0; _], lower_weights: [0.0; _], pixels: [0; _] }
    }

    /// Computes a whole vector of positions, and keeps `count`.
    #[inline(always)]
    fn push_positions(&mut self, size: Size, start: [f32; 2], step: [f32; 2], count: usize) {
        let [max_x, max_y] = [size.width, size.height].map(|side| (side - 1).min(MAX_COORDINATE) as f32);
        let indices = &mut self.indices[self.length..][..LANES];
        let right_weights = &mut self.right_weights[self.length..][..LANES];
        let lower_weights = &mut self.lower_weights[self.length..][..LANES];
        for lane in 0..LANES {
            let (column, right_weight) = split_coordinate(start[0] + lane as f32 * step[0], max_x);
            let (row, lower_weight) = split_coordinate(start[1] + lane as f32 * step[1], max_y);
            indices[lane] = row.wrapping_mul(size.width as u32).wrapping_add(column);
            right_weights[lane] = right_weight;
            lower_weights[lane] = lower_weight;
        }
        self.length += count;
    }

    #[inline(always)]
    fn interpolate(&mut self, plane: &[u8], width: usize, values: &mut [f32]) {
        let lower = &plane[width..];
        let upper = &plane[..lower.len()];
        for (pixels, &index) in self.pixels.iter_mut().zip(&self.indices[..self.length]) {
            let range = index as usize..index as usize + 2;
            let (upper, lower) = (&upper[range.clone()], &lower[range]);
            *pixels = u32::from(u16::from_le_bytes([upper[0], upper[1]]))
                | u32::from(u16::from_le_bytes([lower[0], lower[1]])) << 16;
        }
        let weights = self.right_weights.iter().zip(&self.lower_weights);
        for ((value, &pixels), (&right_weight, &lower_weight)) in values.iter_mut().zip(&self.pixels).zip(weights) {
            let get_level = |shift: u32| (pixels >> shift & 0xff) as i32 as f32;
            let upper = get_level(0) + (get_level(8) - get_level(0)) * right_weight;
            let lower = get_level(16) + (get_level(24) - get_level(16)) * right_weight;
            *value = upper + (lower - upper) * lower_weight;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The level at (x, y) is 2x + y − 1.5, which interpolation and halving both preserve.
    fn create_ramp() -> ImagePyramid {
        let pixels: Vec<_> = (0..64 * 80).map(|index| (index % 80 * 2 + index / 80) as u8).collect();
        ImagePyramid::new(ImageView::grey(&pixels, Size::new(64, 80)).unwrap(), Channels::Grey)
    }

    #[test]
    fn samples_lie_on_the_rotated_rectangle_at_every_level() {
        let (pyramid, size) = (create_ramp(), Size::new(17, 19));
        for (width, roll) in [(9.0, 0.0), (20.0, 0.7), (-38.0, -2.0)] {
            let pose = Pose { x: 41.3, y: 31.0, width, height: width.abs() * 0.9, roll };
            let mut values = vec![0.0; size.area()];
            pyramid.sample(&pose, size, &mut values);
            for (index, value) in values.into_iter().enumerate() {
                let (right, down) = (((index % 19) as f32 - 9.0) / 19.0, ((index / 19) as f32 - 8.0) / 17.0);
                let position = pose.apply_offset([right, down, 0.0, 0.0, 0.0]);
                assert!((value - (2.0 * position.x + position.y - 1.5)).abs() < 0.51, "{pose:?} {index}");
            }
        }
    }

    #[test]
    fn positions_outside_the_image_repeat_its_edges() {
        let mut values = [0.0];
        for (x, y, expected) in [(-9.0, -9.0, 0.0), (1e30, 1e30, 221.0), (f32::NAN, 99.0, 63.0)] {
            create_ramp().sample(&Pose { x, y, width: 1.0, height: 1.0, roll: 0.0 }, Size::square(1), &mut values);
            assert_eq!(values, [expected]);
        }
    }
}
