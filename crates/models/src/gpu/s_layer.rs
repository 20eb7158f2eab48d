//! The S-layer. The symbols are those of `docs/neocognitron.md`, and its three large sums are tiled products.

use burn::backend::TensorMetadata;
use burn_cubecl::{
    cubecl::{self, prelude::*},
    tensor::CubeTensor,
};
use pyranet_kernels::neocognitron::SCells;

use super::{
    CUBE_SIZE, MAX_UNROLL_COUNT,
    buffer::{allocate, launch},
    product::{Operand, Parts, SumAxis, View, multiply_matrices, sum_parts},
    reduction::sum_over_cube,
    window::{DeviceWindow, Grid, Tap, find_reader, find_source, get_tap_weight, load_or_zero},
};

const EPSILON: f32 = SCells::EPSILON as f32;

/// An S-layer with its parameters on the device.
pub(crate) struct SLayerKernels {
    window: DeviceWindow,
    input_count: usize,
    plane_count: usize,
    /// `Response::terms`
    terms: [f32; 4],
    weights: CubeTensor,
    gains: CubeTensor,
    /// ‖w‖, for each plane.
    norms: CubeTensor,
}

impl SLayerKernels {
    pub fn new(cells: &SCells, window: DeviceWindow, weights: CubeTensor, gains: CubeTensor) -> Self {
        let plane_count = gains.shape().num_elements();
        let norms = allocate(&weights.device, [plane_count]);
        launch!(compute_norms[plane_count * CUBE_SIZE](norms, weights; cells.template_len()));
        let terms = cells.response.terms().map(|term| term as f32);
        Self { window, input_count: cells.input_planes, plane_count, terms, weights, gains, norms }
    }

    /// The cells of one plane, over the whole batch.
    fn count_cells(&self, input: &CubeTensor) -> usize {
        input.shape().num_elements() / self.input_count
    }

    fn get_template_length(&self) -> usize {
        self.window.grid.tap_count * self.input_count
    }

    fn view_planes(&self, plane_count: usize) -> View {
        View::Planes { plane_count, cell_count: self.window.grid.cell_count }
    }

    fn view_patches(&self, plane_count: usize, is_transposed: bool) -> View {
        View::Patches { plane_count, grid: self.window.grid, is_transposed }
    }

    /// v, for each image and cell.
    fn compute_inhibition(&self, input: &CubeTensor) -> CubeTensor {
        let (DeviceWindow { grid, taps }, cell_count) = (&self.window, self.count_cells(input));
        let [energies, inhibition] = [(); 2].map(|()| allocate(&input.device, [cell_count]));
        launch!(sum_energies[cell_count](energies, input; self.input_count, *grid));
        launch!(pool_energies[cell_count](inhibition, energies, taps; *grid));
        inhibition
    }

    pub fn run_forward(&self, input: &CubeTensor) -> CubeTensor {
        let template_length = self.get_template_length();
        let patches = self.view_patches(self.input_count, false);
        let templates = View::Rows { width: template_length };
        let Parts { sums, part_count, length } = multiply_matrices(
            Operand { tensor: input, view: patches, sum_axis: SumAxis::Outer, length: self.count_cells(input) },
            Operand { tensor: &self.weights, view: templates, sum_axis: SumAxis::Inner, length: self.plane_count },
            template_length,
            self.view_planes(self.plane_count),
            Some(&self.window.taps),
        );
        let (inhibition, output) = (self.compute_inhibition(input), allocate(&input.device, [length]));
        let [rise, cut, floor, slope] = self.terms;
        launch!(compute_responses[length](
            output, sums, inhibition, self.norms, self.gains;
            part_count, rise, cut, floor, slope, self.plane_count, self.window.grid
        ));
        output
    }

    /// The gradient by the weights and, if it is needed, by the input.
    pub fn run_backward(
        &self,
        input: &CubeTensor,
        output: &CubeTensor,
        output_gradient: &CubeTensor,
        needs_input_gradient: bool,
    ) -> (CubeTensor, Option<CubeTensor>) {
        let inhibition = self.compute_inhibition(input);
        let [alphas, betas] = [(); 2].map(|()| allocate(&input.device, output.shape()));
        let [rise, cut, floor, slope] = self.terms;
        launch!(compute_cell_factors[output.shape().num_elements()](
            alphas, betas, output, output_gradient, inhibition, self.norms, self.gains;
            rise, cut, floor, slope, self.plane_count, self.window.grid
        ));
        let factors = CellFactors { alphas, betas, inhibition };
        let input_gradient = needs_input_gradient.then(|| self.compute_input_gradient(input, &factors));
        (self.compute_weight_gradient(input, &factors), input_gradient)
    }

    /// √c·Σ α·u + w/‖w‖·Σ β·v
    fn compute_weight_gradient(&self, input: &CubeTensor, factors: &CellFactors) -> CubeTensor {
        let (template_length, cell_count) = (self.get_template_length(), self.count_cells(input));
        let (patches, planes) = (self.view_patches(self.input_count, false), self.view_planes(self.plane_count));
        let Parts { sums, part_count, length } = multiply_matrices(
            Operand { tensor: input, view: patches, sum_axis: SumAxis::Inner, length: template_length },
            Operand { tensor: &factors.alphas, view: planes, sum_axis: SumAxis::Inner, length: self.plane_count },
            cell_count,
            View::Rows { width: template_length },
            Some(&self.window.taps),
        );
        let norm_factors = allocate(&input.device, [self.plane_count]);
        launch!(sum_norm_terms[self.plane_count * CUBE_SIZE](
            norm_factors, factors.betas, factors.inhibition, self.norms;
            cell_count, self.plane_count, self.window.grid
        ));
        let gradient = allocate(&input.device, [length]);
        launch!(finish_weight_gradient[length](gradient, sums, self.weights, norm_factors; part_count, template_length));
        gradient
    }

    /// Σ α·√c·w + u·Σ c·Σ β·‖w‖/v
    fn compute_input_gradient(&self, input: &CubeTensor, factors: &CellFactors) -> CubeTensor {
        let (DeviceWindow { grid, taps }, cell_count) = (&self.window, self.count_cells(input));
        let Self { plane_count, input_count, .. } = *self;
        let patches = self.view_patches(plane_count, true);
        let templates = View::Templates { plane_count, tap_count: grid.tap_count, input_count };
        let Parts { sums, part_count, length } = multiply_matrices(
            Operand { tensor: &factors.alphas, view: patches, sum_axis: SumAxis::Outer, length: cell_count },
            Operand { tensor: &self.weights, view: templates, sum_axis: SumAxis::Outer, length: input_count },
            grid.tap_count * plane_count,
            self.view_planes(input_count),
            Some(taps),
        );
        let energy_factors = allocate(&input.device, [cell_count]);
        launch!(sum_inhibition_terms[cell_count](
            energy_factors, factors.betas, factors.inhibition, self.norms; plane_count, *grid
        ));
        let gradient = allocate(&input.device, [length]);
        launch!(finish_input_gradient[length](gradient, sums, input, energy_factors, taps; part_count, input_count, *grid));
        gradient
    }
}

/// What both gradients need.
struct CellFactors {
    /// The gradient by each cell's d.
    alphas: CubeTensor,
    /// The gradient by each cell's m.
    betas: CubeTensor,
    inhibition: CubeTensor,
}

/// A workgroup for each plane.
#[cube(launch)]
fn compute_norms(thread_count: usize, norms: &mut [f32], weights: &[f32], template_length: usize) {
    let (plane, unit) = (ABSOLUTE_POS / CUBE_SIZE, ABSOLUTE_POS % CUBE_SIZE);
    let mut sum = 0.0f32;
    for index in range_stepped(unit, template_length, CUBE_SIZE) {
        let weight = weights[plane * template_length + index];
        sum += weight * weight;
    }
    let mut shared = Shared::<[f32]>::new_slice(CUBE_SIZE);
    let total = sum_over_cube(sum, &mut shared, 0usize);
    if unit == 0 && ABSOLUTE_POS < thread_count {
        norms[plane] = (total + EPSILON).sqrt();
    }
}

/// Σ u² over the input planes, at each position.
#[cube(launch)]
fn sum_energies(
    cell_count: usize,
    energies: &mut [f32],
    input: &[f32],
    #[comptime] input_count: usize,
    #[comptime] grid: Grid,
) {
    if ABSOLUTE_POS < cell_count {
        let start = ABSOLUTE_POS / grid.cell_count * input_count * grid.cell_count + ABSOLUTE_POS % grid.cell_count;
        let unroll_count = comptime!(input_count.min(MAX_UNROLL_COUNT));
        let mut sum = 0.0f32;
        for first_plane in range_stepped(0usize, input_count, unroll_count) {
            #[unroll]
            for offset in 0..unroll_count {
                let plane = first_plane + offset;
                let value = load_or_zero(
                    input,
                    start,
                    plane * grid.cell_count,
                    comptime!((input_count - 1) * grid.cell_count + 1),
                );
                sum += value * value;
            }
        }
        energies[ABSOLUTE_POS] = sum;
    }
}

/// Equation 3.
#[cube(launch)]
fn pool_energies(cell_count: usize, inhibition: &mut [f32], energies: &[f32], taps: &[Tap], #[comptime] grid: Grid) {
    if ABSOLUTE_POS < cell_count {
        let cell = ABSOLUTE_POS % grid.cell_count;
        let mut sum = 0.0f32;
        #[unroll(grid.tap_count <= MAX_UNROLL_COUNT)]
        for tap_index in 0..grid.tap_count {
            let tap = taps[tap_index];
            let energy = load_or_zero(energies, ABSOLUTE_POS - cell, find_source(cell, tap, grid), grid.cell_count);
            sum += get_tap_weight(tap) * energy;
        }
        inhibition[ABSOLUTE_POS] = (sum + EPSILON).sqrt();
    }
}

/// The plane of `index` in `[image, plane, cell]`, and its index in `[image, cell]`.
#[cube]
fn split_index(index: usize, #[comptime] plane_count: usize, #[comptime] grid: Grid) -> (usize, usize) {
    let (image, plane) = (index / grid.cell_count / plane_count, index / grid.cell_count % plane_count);
    (plane, image * grid.cell_count + index % grid.cell_count)
}

/// Equation 1, from the parts of d.
#[cube(launch)]
fn compute_responses(
    length: usize,
    output: &mut [f32],
    excitation_parts: &[f32],
    inhibition: &[f32],
    norms: &[f32],
    gains: &[f32],
    part_count: usize,
    rise: f32,
    cut: f32,
    floor: f32,
    slope: f32,
    #[comptime] plane_count: usize,
    #[comptime] grid: Grid,
) {
    if ABSOLUTE_POS < length {
        let (plane, cell) = split_index(ABSOLUTE_POS, plane_count, grid);
        let (gain, m) = (gains[plane], norms[plane] * inhibition[cell]);
        let d = sum_parts(excitation_parts, ABSOLUTE_POS, length, part_count);
        output[ABSOLUTE_POS] = gain * (rise * d - cut * m).max(0.0) / (floor + slope * gain * m);
    }
}

#[cube(launch)]
fn compute_cell_factors(
    length: usize,
    alphas: &mut [f32],
    betas: &mut [f32],
    output: &[f32],
    output_gradient: &[f32],
    inhibition: &[f32],
    norms: &[f32],
    gains: &[f32],
    rise: f32,
    cut: f32,
    floor: f32,
    slope: f32,
    #[comptime] plane_count: usize,
    #[comptime] grid: Grid,
) {
    if ABSOLUTE_POS < length {
        let (plane, cell) = split_index(ABSOLUTE_POS, plane_count, grid);
        let (gain, y) = (gains[plane], output[ABSOLUTE_POS]);
        let denominator = floor + slope * gain * norms[plane] * inhibition[cell];
        let factor = select(y > 0.0, output_gradient[ABSOLUTE_POS] * gain / denominator, 0.0f32);
        alphas[ABSOLUTE_POS] = factor * rise;
        betas[ABSOLUTE_POS] = -factor * (cut + slope * y);
    }
}

/// Σ β·v/‖w‖, with a workgroup for each plane.
#[cube(launch)]
fn sum_norm_terms(
    thread_count: usize,
    norm_factors: &mut [f32],
    betas: &[f32],
    inhibition: &[f32],
    norms: &[f32],
    cell_count: usize,
    #[comptime] plane_count: usize,
    #[comptime] grid: Grid,
) {
    let (plane, unit) = (ABSOLUTE_POS / CUBE_SIZE, ABSOLUTE_POS % CUBE_SIZE);
    let mut sum = 0.0f32;
    for cell in range_stepped(unit, cell_count, CUBE_SIZE) {
        let plane_start = (cell / grid.cell_count * plane_count + plane) * grid.cell_count;
        sum += betas[plane_start + cell % grid.cell_count] * inhibition[cell];
    }
    let mut shared = Shared::<[f32]>::new_slice(CUBE_SIZE);
    let total = sum_over_cube(sum, &mut shared, 0usize);
    if unit == 0 && ABSOLUTE_POS < thread_count {
        norm_factors[plane] = total / norms[plane];
    }
}

#[cube(launch)]
fn finish_weight_gradient(
    length: usize,
    gradient: &mut [f32],
    parts: &[f32],
    weights: &[f32],
    norm_factors: &[f32],
    part_count: usize,
    template_length: usize,
) {
    if ABSOLUTE_POS < length {
        gradient[ABSOLUTE_POS] = sum_parts(parts, ABSOLUTE_POS, length, part_count)
            + weights[ABSOLUTE_POS] * norm_factors[ABSOLUTE_POS / template_length];
    }
}

/// Σ β·‖w‖/v over the planes, for each image and cell.
#[cube(launch)]
fn sum_inhibition_terms(
    cell_count: usize,
    energy_factors: &mut [f32],
    betas: &[f32],
    inhibition: &[f32],
    norms: &[f32],
    #[comptime] plane_count: usize,
    #[comptime] grid: Grid,
) {
    if ABSOLUTE_POS < cell_count {
        let start = ABSOLUTE_POS / grid.cell_count * plane_count * grid.cell_count + ABSOLUTE_POS % grid.cell_count;
        let unroll_count = comptime!(plane_count.min(MAX_UNROLL_COUNT));
        let mut sum = 0.0f32;
        for first_plane in range_stepped(0usize, plane_count, unroll_count) {
            #[unroll]
            for offset in 0..unroll_count {
                let plane = first_plane + offset;
                let beta = betas[start + plane.min(comptime!(plane_count - 1)) * grid.cell_count];
                sum += beta * load_or_zero(norms, 0usize, plane, plane_count);
            }
        }
        energy_factors[ABSOLUTE_POS] = sum / inhibition[ABSOLUTE_POS];
    }
}

#[cube(launch)]
fn finish_input_gradient(
    length: usize,
    gradient: &mut [f32],
    parts: &[f32],
    input: &[f32],
    energy_factors: &[f32],
    taps: &[Tap],
    part_count: usize,
    #[comptime] input_count: usize,
    #[comptime] grid: Grid,
) {
    if ABSOLUTE_POS < length {
        let position = ABSOLUTE_POS % grid.cell_count;
        let image_start = ABSOLUTE_POS / grid.cell_count / input_count * grid.cell_count;
        let mut factor = 0.0f32;
        #[unroll(grid.tap_count <= MAX_UNROLL_COUNT)]
        for tap_index in 0..grid.tap_count {
            let tap = taps[tap_index];
            let reader = find_reader(position, tap, grid);
            factor += get_tap_weight(tap) * load_or_zero(energy_factors, image_start, reader, grid.cell_count);
        }
        gradient[ABSOLUTE_POS] = sum_parts(parts, ABSOLUTE_POS, length, part_count) + input[ABSOLUTE_POS] * factor;
    }
}
