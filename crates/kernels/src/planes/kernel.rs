//! Computes one image's planes, with a cell in each lane.

use super::{InputPlanes, PlaneKind};
use crate::{
    InstructionSet, Real, ShapeError, Size,
    image::Channels,
    scratch::Scratch,
    simd::{Isa, LANES, Lanes, vectorised},
};

/// The index of each kind's first plane in the buffer that holds all kinds.
const ENERGY: usize = PlaneKind::Energy.get_range().start;
const BRIGHTNESS: usize = PlaneKind::Brightness.get_range().start;
const GREY: usize = PlaneKind::Grey.get_range().start;
const COLOUR: usize = PlaneKind::Colour.get_range().start;

/// [`InputPlanes`] that are checked against the size of the images.
#[derive(Debug, Clone, PartialEq)]
pub struct PlaneExtractor {
    planes: InputPlanes,
    size: Size,
    grid: Size,
}

impl PlaneExtractor {
    /// Fails unless `planes` is valid for images of `size`.
    pub fn new(planes: InputPlanes, size: Size) -> Result<Self, ShapeError> {
        Ok(Self { grid: planes.compute_grid(size)?, planes, size })
    }

    /// The planes that it computes.
    pub fn get_planes(&self) -> &InputPlanes {
        &self.planes
    }

    /// The size of an image.
    pub fn get_image_size(&self) -> Size {
        self.size
    }

    /// The size of a plane.
    pub fn get_grid(&self) -> Size {
        self.grid
    }

    /// The number of bytes in an image.
    pub fn count_image_bytes(&self) -> usize {
        self.size.area() * self.planes.get_channels().count()
    }

    /// The planes of one image, as `[planes, height, width]`. Panics if `pixels` has another length.
    pub fn extract<T: Real>(&self, instructions: InstructionSet, pixels: &[u8]) -> Vec<T> {
        let mut vectors = Scratch::new(self.get_image_stride());
        self.write_planes(instructions, pixels, &mut vectors);
        let mut values = Vec::new();
        for plane in vectors.chunks_exact(self.get_plane_stride()).take(self.planes.count_planes()) {
            for row in plane.chunks_exact(self.get_row_stride()).take(self.grid.height) {
                values.extend(&row.as_flattened()[..self.grid.width]);
            }
        }
        values
    }

    /// The vectors in a row of a plane.
    pub(crate) fn get_row_stride(&self) -> usize {
        self.grid.width.div_ceil(LANES)
    }

    /// Strides are odd, so that the same cell of several planes and images does not share a cache set.
    pub(crate) fn get_plane_stride(&self) -> usize {
        (self.grid.height * self.get_row_stride()) | 1
    }

    pub(crate) fn get_image_stride(&self) -> usize {
        (self.planes.count_planes() * self.get_plane_stride()) | 1
    }

    /// The lanes past the end of a row are unspecified.
    pub(crate) fn write_planes<T: Real>(&self, instructions: InstructionSet, pixels: &[u8], planes: &mut [Lanes<T>]) {
        assert_eq!(pixels.len(), self.count_image_bytes(), "wrong image size");
        write_planes(instructions, self, pixels, planes);
    }

    /// Appends the mean of each of one image's `planes`, and then the standard deviation of each.
    #[inline(always)]
    pub(crate) fn summarize<I: Isa>(&self, isa: I, planes: &[Lanes<I::T>], summary: &mut Vec<I::T>) {
        let (start, plane_count) = (summary.len(), self.planes.count_planes());
        summary.resize(start + 2 * plane_count, I::T::default());
        for plane in 0..plane_count {
            let moments = self.compute_moments(isa, &planes[plane * self.get_plane_stride()..]);
            (summary[start + plane], summary[start + plane_count + plane]) = moments;
        }
    }

    /// The mean and the standard deviation of a plane.
    #[inline(always)]
    fn compute_moments<I: Isa>(&self, isa: I, plane: &[Lanes<I::T>]) -> (I::T, I::T) {
        let (row_stride, cell_count) = (self.get_row_stride(), I::T::of(self.grid.area() as f64));
        let lane_indices: Lanes<I::T> = std::array::from_fn(|lane| I::T::of(lane as f64));
        // The second pass is centred on the mean, so that a flat plane has no deviation from cancellation.
        let mut moments = [I::T::default(); 2];
        for pass in 0..2 {
            let (centre, mut sum) = (isa.splat(moments[0]), isa.constant(0.0));
            for vector in 0..row_stride {
                let cells_left = isa.constant((self.grid.width - vector * LANES) as f64) - isa.load(&lane_indices);
                for row in 0..self.grid.height {
                    let value = isa.where_positive(cells_left, isa.load(&plane[row * row_stride + vector]) - centre);
                    sum = sum + if pass == 0 { value } else { value * value };
                }
            }
            moments[pass] = isa.sum(sum) / cell_count;
        }
        (moments[0], num_traits::Float::sqrt(moments[1]))
    }

    /// The vectors in one phase of a row of pixels: the pixels that have one position within their cells.
    /// A spare vector holds the repeated edges.
    fn get_phase_stride(&self) -> usize {
        self.get_row_stride() + 1
    }

    /// Where the phase `column` of the pixels of `row` starts in the buffer of grey levels.
    #[inline(always)]
    fn get_phase_start(&self, row: usize, column: usize) -> usize {
        1 + (row * self.planes.cell + column) * self.get_phase_stride()
    }

    /// Reorders the bytes as `[row][position in the cell][channel][cell]`.
    #[inline(always)]
    fn split_phases(&self, pixels: &[u8]) -> Vec<Lanes<u8>> {
        let (channel_count, row_stride) = (self.planes.get_channels().count(), self.get_row_stride());
        let cell_length = self.planes.cell * channel_count;
        let mut phases = vec![Lanes::default(); self.grid.height * self.planes.cell * cell_length * row_stride];
        let rows = pixels.chunks_exact(self.size.width * channel_count);
        for (row, phases) in rows.zip(phases.chunks_exact_mut(cell_length * row_stride)) {
            let row = &row[..self.grid.width * cell_length];
            match cell_length {
                2 => split_row::<2>(row, phases),
                3 => split_row::<3>(row, phases),
                4 => split_row::<4>(row, phases),
                6 => split_row::<6>(row, phases),
                9 => split_row::<9>(row, phases),
                12 => split_row::<12>(row, phases),
                _ => split_cells(row.chunks_exact(cell_length), row_stride, phases),
            }
        }
        phases
    }

    /// Fills `levels` with the phases of g, and adds each cell's blue and red to `sums`.
    #[inline(always)]
    fn convert_to_levels<I: Isa>(&self, isa: I, pixels: &[u8], levels: &mut [Lanes<I::T>], sums: &mut [Lanes<I::T>]) {
        let (cell, row_stride, plane_stride) = (self.planes.cell, self.get_row_stride(), self.get_plane_stride());
        let (phases, channels) = (self.split_phases(pixels), self.planes.get_channels());
        let [red_weight, _, blue_weight] = InputPlanes::GREY_WEIGHTS;
        let (red_weight, blue_weight) = (isa.constant(red_weight), isa.constant(blue_weight));
        for row in 0..self.grid.height * cell {
            let sum_start = COLOUR * plane_stride + row / cell * row_stride;
            for column in 0..cell {
                let bytes = &phases[(row * cell + column) * channels.count() * row_stride..];
                let start = self.get_phase_start(row, column);
                for vector in 0..row_stride {
                    let mut level = isa.load_bytes(&bytes[vector]);
                    if channels == Channels::Rgb {
                        let (red, green) = (level, isa.load_bytes(&bytes[row_stride + vector]));
                        let blue = isa.load_bytes(&bytes[2 * row_stride + vector]);
                        // This form is exact for a grey pixel.
                        level = isa.mul_add(red - green, red_weight, isa.mul_add(blue - green, blue_weight, green));
                        for (index, channel) in [(sum_start, blue), (sum_start + plane_stride, red)] {
                            sums[index + vector] = isa.lanes(isa.load(&sums[index + vector]) + (channel - level));
                        }
                    }
                    levels[start + vector] = isa.lanes(level);
                }
            }
            let (first, last) = (self.get_phase_start(row, 0) * LANES, self.get_phase_start(row, cell - 1) * LANES);
            let levels = levels.as_flattened_mut();
            levels[last - 1] = levels[first];
            levels[first + self.grid.width] = levels[last + self.grid.width - 1];
        }
    }

    /// The sums over the pixels of 16 cells of the planes up to the brightness, from whole central differences.
    #[inline(always)]
    fn sum_cells<I: Isa>(&self, isa: I, levels: &[I::T], cell_row: usize, vector: usize) -> [I::V; BRIGHTNESS + 1] {
        let (cell, last_row, zero) = (self.planes.cell, self.grid.height * self.planes.cell - 1, isa.constant(0.0));
        let phase_length = self.get_phase_stride() * LANES;
        let mut sums = [zero; BRIGHTNESS + 1];
        for row in cell_row * cell..(cell_row + 1) * cell {
            let get_start = |row: usize| (self.get_phase_start(row, 0) + vector) * LANES;
            let (above, start, below) =
                (get_start(row.saturating_sub(1)), get_start(row), get_start(last_row.min(row + 1)));
            for column in 0..cell {
                let offset = column * phase_length;
                let left =
                    if column > 0 { start + offset - phase_length } else { start + (cell - 1) * phase_length - 1 };
                let right = if column + 1 < cell { start + offset + phase_length } else { start + 1 };
                let (left, right) = (load_at(isa, levels, left), load_at(isa, levels, right));
                let (up, down) = (load_at(isa, levels, above + offset), load_at(isa, levels, below + offset));
                let level = load_at(isa, levels, start + offset);

                let (dx, dy) = ([right - left, left - right], [down - up, up - down]);
                let (dx_size, dy_size) = (isa.max(dx[0], dx[1]), isa.max(dy[0], dy[1]));
                let spot = isa.mul_add((left + right) + (up + down), isa.constant(-0.25), level);
                let responses = [
                    dx[0] - dy_size,
                    dx[1] - dy_size,
                    dy[0] - dx_size,
                    dy[1] - dx_size,
                    isa.min(dx[0], dy[0]),
                    isa.min(dx[0], dy[1]),
                    isa.min(dx[1], dy[0]),
                    isa.min(dx[1], dy[1]),
                    spot,
                    zero - spot,
                ];
                for (sum, &response) in sums.iter_mut().zip(&responses) {
                    *sum = *sum + isa.max(response, zero);
                }
                sums[ENERGY] = isa.mul_add(dx[0], dx[0], isa.mul_add(dy[0], dy[0], sums[ENERGY]));
                sums[BRIGHTNESS] = sums[BRIGHTNESS] + level;
            }
        }
        sums
    }

    /// Divides the orientations and spots by the local contrast, and then replaces E with its fourth root.
    #[inline(always)]
    fn normalize_contrast<I: Isa>(&self, isa: I, planes: &mut [Lanes<I::T>]) {
        const SIDE: usize = InputPlanes::CONTRAST_SIDE;
        let (row_stride, plane_stride) = (self.get_row_stride(), self.get_plane_stride());
        let Size { height, width } = self.grid;
        let (responses, energies) = planes.split_at_mut(ENERGY * plane_stride);
        let mut column_sums = Scratch::<I::T>::zeros(height * (row_stride + 2));
        for (row, sums) in column_sums.chunks_exact_mut(row_stride + 2).enumerate() {
            for vector in 0..row_stride {
                let mut sum = isa.constant(0.0);
                for offset in 0..SIDE {
                    let source_row = (row + offset).saturating_sub(SIDE / 2).min(height - 1);
                    sum = sum + isa.load(&energies[source_row * row_stride + vector]);
                }
                sums[1 + vector] = isa.lanes(sum);
            }
            let sums = sums.as_flattened_mut();
            for offset in 0..SIDE / 2 {
                sums[LANES - 1 - offset] = sums[LANES];
                sums[LANES + width + offset] = sums[LANES + width - 1];
            }
        }
        for (row, sums) in column_sums.chunks_exact(row_stride + 2).enumerate() {
            for vector in 0..row_stride {
                let mut sum = isa.constant(0.0);
                for offset in 0..SIDE {
                    sum = sum + load_at(isa, sums.as_flattened(), (1 + vector) * LANES + offset - SIDE / 2);
                }
                let contrast = isa.sqrt(sum * isa.constant(1.0 / (SIDE * SIDE) as f64));
                let factor = isa.constant(1.0) / (contrast + isa.constant(InputPlanes::CONTRAST_OFFSET));
                let index = row * row_stride + vector;
                for plane in responses.chunks_exact_mut(plane_stride) {
                    plane[index] = isa.lanes(isa.load(&plane[index]) * factor);
                }
                energies[index] = isa.lanes(isa.sqrt(isa.sqrt(isa.load(&energies[index]))));
            }
        }
    }
}

/// With a constant cell length, the optimiser turns the copy into shuffles.
#[inline(always)]
fn split_row<const CELL_LENGTH: usize>(row: &[u8], phases: &mut [Lanes<u8>]) {
    let row_stride = phases.len() / CELL_LENGTH;
    for (vector, cells) in row.as_chunks::<CELL_LENGTH>().0.chunks(LANES).enumerate() {
        let mut padded = [[0; CELL_LENGTH]; LANES];
        let cells: &[_; LANES] = match cells.first_chunk() {
            Some(cells) => cells,
            None => {
                padded[..cells.len()].copy_from_slice(cells);
                &padded
            }
        };
        let mut block = [[0; LANES]; CELL_LENGTH];
        for (lane, cell) in cells.iter().enumerate() {
            for (lanes, &byte) in block.iter_mut().zip(cell) {
                lanes[lane] = byte;
            }
        }
        for (offset, &lanes) in block.iter().enumerate() {
            phases[offset * row_stride + vector] = lanes;
        }
    }
}

#[inline(always)]
fn split_cells<'a>(cells: impl Iterator<Item = &'a [u8]>, row_stride: usize, phases: &mut [Lanes<u8>]) {
    let phases = phases.as_flattened_mut();
    for (index, cell) in cells.enumerate() {
        for (offset, &byte) in cell.iter().enumerate() {
            phases[offset * row_stride * LANES + index] = byte;
        }
    }
}

/// The 16 values from `start`, which need not be a multiple of 16.
#[inline(always)]
fn load_at<I: Isa>(isa: I, values: &[I::T], start: usize) -> I::V {
    isa.load(&values[start..start + LANES].as_chunks().0[0])
}

/// Writes value·scale + offset for each of `values`.
#[inline(always)]
fn write_scaled<I: Isa>(isa: I, values: &[Lanes<I::T>], scale: f64, offset: f64, results: &mut [Lanes<I::T>]) {
    let (scale, offset) = (isa.constant(scale), isa.constant(offset));
    for (result, value) in results.iter_mut().zip(values) {
        *result = isa.lanes(isa.mul_add(isa.load(value), scale, offset));
    }
}

vectorised!(fn write_planes(extractor: &PlaneExtractor, pixels: &[u8], output: &mut [Lanes<T>]) = write_planes_with);

#[inline(always)]
fn write_planes_with<I: Isa>(isa: I, extractor: &PlaneExtractor, pixels: &[u8], output: &mut [Lanes<I::T>]) {
    let (row_stride, plane_stride) = (extractor.get_row_stride(), extractor.get_plane_stride());
    let (config, row_count) = (&extractor.planes, extractor.grid.height);
    let mut levels = Scratch::<I::T>::new(extractor.get_phase_start(row_count * config.cell, 0));
    let mut planes = Scratch::<I::T>::new(PlaneKind::PLANE_COUNT * plane_stride);
    planes[COLOUR * plane_stride..].fill(Lanes::default());
    extractor.convert_to_levels(isa, pixels, &mut levels, &mut planes);

    let pixel_share = 1.0 / (config.cell * config.cell) as f64;
    // The differences are halved here.
    let mut scales = [I::T::of(pixel_share); BRIGHTNESS + 1];
    scales[PlaneKind::Orientations.get_range()].fill(I::T::of(pixel_share / 2.0));
    scales[ENERGY] = I::T::of(pixel_share / 4.0);
    for row in 0..row_count {
        for vector in 0..row_stride {
            let mut sums = extractor.sum_cells(isa, levels.as_flattened(), row, vector);
            sums[ENERGY] = sums[ENERGY] + isa.constant(InputPlanes::ENERGY_OFFSET * 4.0 / pixel_share);
            for (plane, (&sum, &scale)) in sums.iter().zip(&scales).enumerate() {
                planes[plane * plane_stride + row * row_stride + vector] = isa.lanes(sum * isa.splat(scale));
            }
        }
    }
    extractor.normalize_contrast(isa, &mut planes);

    let get_plane = |plane: usize| &planes[plane * plane_stride..][..row_count * row_stride];
    let (brightness_mean, brightness_deviation) = extractor.compute_moments(isa, get_plane(BRIGHTNESS));
    let sources = config.kinds.iter().flat_map(|kind| kind.get_range());
    for (index, (source, results)) in sources.zip(output.chunks_mut(plane_stride)).enumerate() {
        let (values, scale, offset) = match source {
            GREY => {
                let scale = 1.0 / (brightness_deviation.wide() + 1.0);
                (get_plane(BRIGHTNESS), scale, -brightness_mean.wide() * scale)
            }
            COLOUR.. => (get_plane(source), pixel_share, 0.0),
            _ => (get_plane(source), 1.0, 0.0),
        };
        let (mean, inverse_deviation) = (f64::from(config.means[index]), 1.0 / f64::from(config.deviations[index]));
        write_scaled(isa, values, scale * inverse_deviation, (offset - mean) * inverse_deviation, results);
    }
}
