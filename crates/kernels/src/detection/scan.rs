//! A network's outputs for every window of a grid. Neighbouring windows share their samples, and are the lanes of a tile.

use super::{pose::Pose, pyramid::ImagePyramid, window::WindowFormat};
use crate::{
    InstructionSet, Real, Size,
    pyranet::{PARTS, StoredTile, TilePass},
    simd::{Isa, LANES, vectorised},
};

/// Upright windows of one size, one sample apart.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct WindowGrid {
    /// The top left window.
    pub first: Pose,
    /// The number of rows and columns of windows.
    pub size: Size,
    /// The samples of a window.
    pub format: WindowFormat,
}

impl WindowGrid {
    /// The windows in a tile. A grid whose size is a multiple of this wastes no lane.
    pub const TILE_SIZE: Size = Size::new(PARTS, LANES);

    /// The window at `row` and `column`.
    pub fn get_pose(&self, row: usize, column: usize) -> Pose {
        let Size { height, width } = self.format.size;
        Pose {
            x: self.first.x + column as f32 * self.first.width / width as f32,
            y: self.first.y + row as f32 * self.first.height / height as f32,
            ..self.first
        }
    }

    /// The samples under whole tiles, and their size.
    fn sample_region(&self, pyramid: &ImagePyramid) -> (Vec<f32>, Size) {
        let (window, first) = (self.format.size, self.first);
        let size = Size::new(
            self.size.height.next_multiple_of(PARTS) + window.height - 1,
            self.size.width.next_multiple_of(LANES) + window.width - 1,
        );
        let region = Pose::from_corner(
            first.x - first.width / 2.0,
            first.y - first.height / 2.0,
            first.width * size.width as f32 / window.width as f32,
            first.height * size.height as f32 / window.height as f32,
        );
        let mut samples = vec![0.0; size.area() * self.format.channels.count()];
        pyramid.sample(&region, size, &mut samples);
        (samples, size)
    }
}

/// The outputs of `pass` for each window of `grid`, as `[output][row][column]`. They are those of
/// [`ImagePyramid::sample`] and [`WindowFormat::standardize`] on one window at a time.
pub fn scan_grid(pass: &mut TilePass<'_>, pyramid: &ImagePyramid, grid: &WindowGrid) -> Vec<f32> {
    let ((samples, region), Size { height, width }) = (grid.sample_region(pyramid), grid.size);
    let mut outputs = vec![0.0; pass.count_outputs() * grid.size.area()];
    for top in (0..height).step_by(PARTS) {
        for left in (0..width).step_by(LANES) {
            let samples = &samples[top * region.width + left..];
            fill_tile(InstructionSet::best(), grid.format, samples, region, pass.get_inputs_mut());
            let column_count = LANES.min(width - left);
            for (plane, tile) in outputs.chunks_exact_mut(grid.size.area()).zip(pass.forward()) {
                for (row, lanes) in (top..height).zip(tile.as_chunks::<LANES>().0) {
                    match plane[row * width + left..][..column_count].first_chunk_mut() {
                        Some(values) => *values = *lanes,
                        None => plane[row * width + left..][..column_count].copy_from_slice(&lanes[..column_count]),
                    }
                }
            }
        }
    }
    outputs
}

vectorised!(fn fill_tile(format: WindowFormat, samples: &[T], region: Size, inputs: &mut [StoredTile<T>]) = fill_tile_with);

#[inline(always)]
fn load_unaligned<I: Isa>(isa: I, values: &[I::T], start: usize) -> I::V {
    isa.load(&values[start..start + LANES].as_chunks().0[0])
}

/// `samples` starts at the tile's first window, in planes of the size `region`.
#[inline(always)]
fn fill_tile_with<I: Isa>(
    isa: I,
    format: WindowFormat,
    samples: &[I::T],
    region: Size,
    inputs: &mut [StoredTile<I::T>],
) {
    let (Size { height, width }, plane_count, zero) = (format.size, format.channels.count(), isa.constant(0.0));
    // The parts are one row apart, so they share the sums of most rows.
    let (mut sums, mut square_sums) = ([zero; PARTS], [zero; PARTS]);
    for row in 0..height + PARTS - 1 {
        let (mut sum, mut square_sum) = (zero, zero);
        for column in 0..width {
            let value = load_unaligned(isa, samples, row * region.width + column);
            sum = sum + value;
            square_sum = isa.mul_add(value, value, square_sum);
        }
        for part in 0..PARTS {
            if (part..part + height).contains(&row) {
                sums[part] = sums[part] + sum;
                square_sums[part] = square_sums[part] + square_sum;
            }
        }
    }
    let (mut scales, mut offsets) = ([zero; PARTS], [zero; PARTS]);
    let reciprocal_area = isa.constant(1.0 / format.size.area() as f64);
    for part in 0..PARTS {
        let mean = sums[part] * reciprocal_area;
        let variance = square_sums[part] * reciprocal_area - mean * mean;
        scales[part] = isa.constant(1.0) / isa.sqrt(variance + isa.constant(WindowFormat::VARIANCE_OFFSET.into()));
        offsets[part] = zero - mean * scales[part];
    }

    for plane in 0..plane_count {
        for row in 0..height {
            let start = plane * region.area() + row * region.width;
            let samples = &samples[start..][..(PARTS - 1) * region.width + width + LANES - 1];
            for (column, input) in inputs[(row * plane_count + plane) * width..][..width].iter_mut().enumerate() {
                for part in 0..PARTS {
                    let value = load_unaligned(isa, samples, part * region.width + column);
                    input[part] = isa.lanes(isa.mul_add(value, scales[part], offsets[part]));
                }
            }
        }
        scales = [isa.splat(I::T::of(WindowFormat::CHROMA_SCALE.into())); PARTS];
        offsets = [isa.splat(I::T::of(WindowFormat::CHROMA_OFFSET.into())); PARTS];
    }
}
