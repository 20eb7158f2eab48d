//! The C-layer (equations 4 and 5). A thread takes one cell of four planes.

use burn::backend::TensorMetadata;
use burn_cubecl::{
    cubecl::{self, prelude::*},
    tensor::CubeTensor,
};
use pyranet_kernels::neocognitron::Pooling;

use super::{
    MAX_UNROLL_COUNT,
    buffer::{allocate, launch},
    lanes::{LANE_COUNT, Lanes, load_lanes, load_lanes_or_zero, store_lanes},
    window::{DeviceWindow, Grid, Tap, find_reader, find_source, get_tap_weight},
};

/// Equation 5's α, or 0 where there is no equation 5.
fn get_alpha(pooling: Pooling) -> f32 {
    match pooling {
        Pooling::Saturate { alpha } => alpha as f32,
        Pooling::Blur | Pooling::Maximum => 0.0,
    }
}

pub(crate) fn run_forward(window: &DeviceWindow, pooling: Pooling, input: &CubeTensor) -> CubeTensor {
    let DeviceWindow { grid, taps } = window;
    let plane_count = input.shape().num_elements() / grid.position_count;
    let output = allocate(&input.device, [plane_count * grid.cell_count]);
    let thread_count = plane_count.div_ceil(LANE_COUNT) * grid.cell_count;
    let is_maximum = pooling == Pooling::Maximum;
    launch!(pool_cells[thread_count](output, input, taps; plane_count, get_alpha(pooling), *grid, is_maximum));
    output
}

pub(crate) fn compute_input_gradient(
    window: &DeviceWindow,
    pooling: Pooling,
    input: &CubeTensor,
    output: &CubeTensor,
    output_gradient: &CubeTensor,
) -> CubeTensor {
    let DeviceWindow { grid, taps } = window;
    let plane_count = input.shape().num_elements() / grid.position_count;
    let gradient = allocate(&input.device, input.shape());
    let tile_count = plane_count.div_ceil(LANE_COUNT);
    let thread_count = tile_count * grid.position_count;
    if pooling == Pooling::Maximum {
        let argmax_taps = allocate(&input.device, output.shape());
        launch!(find_argmax_taps[tile_count * grid.cell_count](argmax_taps, input, output, taps; plane_count, *grid));
        launch!(propagate_maximum[thread_count](gradient, output_gradient, argmax_taps, taps; plane_count, *grid));
    } else {
        let alpha = get_alpha(pooling);
        launch!(propagate_sum[thread_count](gradient, output_gradient, output, taps; plane_count, alpha, *grid));
    }
    gradient
}

#[cube(launch)]
fn pool_cells(
    thread_count: usize,
    output: &mut [f32],
    input: &[f32],
    taps: &[Tap],
    plane_count: usize,
    alpha: f32,
    #[comptime] grid: Grid,
    #[comptime] is_maximum: bool,
) {
    if ABSOLUTE_POS < thread_count {
        let (first_plane, cell) = (ABSOLUTE_POS / grid.cell_count * LANE_COUNT, ABSOLUTE_POS % grid.cell_count);
        let mut pooled = Lanes::new(0.0f32);
        #[unroll(grid.tap_count <= MAX_UNROLL_COUNT)]
        for tap_index in 0..grid.tap_count {
            let tap = taps[tap_index];
            let position = find_source(cell, tap, grid);
            let values = load_lanes_or_zero(input, first_plane, plane_count, position, grid.position_count);
            if is_maximum {
                pooled = pooled.max(values);
            } else {
                pooled += Lanes::new(get_tap_weight(tap)) * values;
            }
        }
        if alpha > 0.0 {
            let positive = pooled.max(Lanes::new(0.0f32));
            pooled = positive / (Lanes::new(alpha) + positive);
        }
        store_lanes(output, first_plane, plane_count, cell, pooled, grid.cell_count);
    }
}

#[cube(launch)]
fn propagate_sum(
    thread_count: usize,
    gradient: &mut [f32],
    output_gradient: &[f32],
    output: &[f32],
    taps: &[Tap],
    plane_count: usize,
    alpha: f32,
    #[comptime] grid: Grid,
) {
    if ABSOLUTE_POS < thread_count {
        let first_plane = ABSOLUTE_POS / grid.position_count * LANE_COUNT;
        let position = ABSOLUTE_POS % grid.position_count;
        let zero = Lanes::new(0.0f32);
        let mut sum = Lanes::new(0.0f32);
        for tap_index in 0..grid.tap_count {
            let tap = taps[tap_index];
            let cell = find_reader(position, tap, grid);
            if cell < grid.cell_count {
                let mut sum_gradient = load_lanes(output_gradient, first_plane, plane_count, cell, grid.cell_count);
                if alpha > 0.0 {
                    let y = load_lanes(output, first_plane, plane_count, cell, grid.cell_count);
                    let complement = Lanes::new(1.0f32) - y;
                    sum_gradient *=
                        select_many(y.greater_than(&zero), complement * complement / Lanes::new(alpha), zero);
                }
                sum += Lanes::new(get_tap_weight(tap)) * sum_gradient;
            }
        }
        store_lanes(gradient, first_plane, plane_count, position, sum, grid.position_count);
    }
}

/// The first tap that has each cell's value, or the number of taps for a silent cell.
#[cube(launch)]
fn find_argmax_taps(
    thread_count: usize,
    argmax_taps: &mut [f32],
    input: &[f32],
    output: &[f32],
    taps: &[Tap],
    plane_count: usize,
    #[comptime] grid: Grid,
) {
    if ABSOLUTE_POS < thread_count {
        let (first_plane, cell) = (ABSOLUTE_POS / grid.cell_count * LANE_COUNT, ABSOLUTE_POS % grid.cell_count);
        let maximum = load_lanes(output, first_plane, plane_count, cell, grid.cell_count);
        let mut argmax_tap = Lanes::new(comptime!(grid.tap_count as f32));
        for tap_index in 0..grid.tap_count {
            let position = find_source(cell, taps[tap_index], grid);
            let values = load_lanes_or_zero(input, first_plane, plane_count, position, grid.position_count);
            let is_maximum = values.greater_than(&Lanes::new(0.0f32)).vec_and(values.greater_equal(&maximum));
            argmax_tap = select_many(is_maximum, argmax_tap.min(Lanes::new(tap_index as f32)), argmax_tap);
        }
        store_lanes(argmax_taps, first_plane, plane_count, cell, argmax_tap, grid.cell_count);
    }
}

#[cube(launch)]
fn propagate_maximum(
    thread_count: usize,
    gradient: &mut [f32],
    output_gradient: &[f32],
    argmax_taps: &[f32],
    taps: &[Tap],
    plane_count: usize,
    #[comptime] grid: Grid,
) {
    if ABSOLUTE_POS < thread_count {
        let first_plane = ABSOLUTE_POS / grid.position_count * LANE_COUNT;
        let position = ABSOLUTE_POS % grid.position_count;
        let mut sum = Lanes::new(0.0f32);
        for tap_index in 0..grid.tap_count {
            let cell = find_reader(position, taps[tap_index], grid);
            if cell < grid.cell_count {
                let argmax_tap = load_lanes(argmax_taps, first_plane, plane_count, cell, grid.cell_count);
                let values = load_lanes(output_gradient, first_plane, plane_count, cell, grid.cell_count);
                sum += select_many(argmax_tap.equal(&Lanes::new(tap_index as f32)), values, Lanes::new(0.0f32));
            }
        }
        store_lanes(gradient, first_plane, plane_count, position, sum, grid.position_count);
    }
}
