//! A tiled matrix product whose operands are views of tensors, so that a convolution needs no copy of
//! its patches.
#![allow(unsafe_code, reason = "bounds checks and loop guards slow the inner loop")]

use burn::backend::TensorMetadata;
use burn_cubecl::{
    cubecl::{self, calculate_cube_count_elemwise, prelude::*},
    tensor::CubeTensor,
};

use super::{
    CUBE_SIZE, MAX_ITERATION_COUNT,
    buffer::{allocate, launch},
    lanes::{LANE_COUNT, Lanes},
    window::{Grid, Tap, find_reader, find_source, get_tap_root, load_or_zero},
};
use crate::MAX_TENSOR_LENGTH;

/// The threads of a workgroup form a square of this side, and it loads this much depth at a time.
const SIDE: usize = 16;
/// The rows or columns that one vector in each thread covers.
const SPAN: usize = SIDE * LANE_COUNT;
/// The depth is split until there are about this many workgroups.
const TARGET_CUBE_COUNT: usize = 512;
const MIN_PART_DEPTH: usize = 128;

/// A tensor as a matrix, indexed by `outer` and `inner`. Neighbours in `inner` are neighbours in memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum View {
    /// `[outer, inner]`
    Rows { width: usize },
    /// `[image, plane, cell]`, where `outer` is the plane and `inner` the image and cell.
    Planes { plane_count: usize, cell_count: usize },
    /// The same tensor, where `outer` is a tap and a plane: √c times what each cell reads through the
    /// tap or, if `is_transposed`, what reads it.
    Patches { plane_count: usize, grid: Grid, is_transposed: bool },
    /// `[plane, tap, input]`, where `outer` is the tap and plane and `inner` the input.
    Templates { plane_count: usize, tap_count: usize, input_count: usize },
}

impl View {
    /// The values that a view of this size reads from its tensor.
    fn get_length(self, outer_count: usize, inner_count: usize) -> usize {
        match self {
            Self::Patches { grid, .. } => outer_count / grid.tap_count * inner_count,
            _ => outer_count * inner_count,
        }
    }
}

/// Which index of a view the product sums over.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum SumAxis {
    Outer,
    Inner,
}

pub(super) struct Operand<'a> {
    pub tensor: &'a CubeTensor,
    pub view: View,
    pub sum_axis: SumAxis,
    /// The length of the other axis.
    pub length: usize,
}

/// What the kernel is compiled for, about one operand.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Tiling {
    view: View,
    sum_axis: SumAxis,
    /// Vectors that each thread keeps along this operand's axis.
    vector_count: usize,
}

/// A product as the sums over consecutive parts of its depth.
pub(super) struct Parts {
    /// `[part_count, length]`
    pub sums: CubeTensor,
    pub part_count: usize,
    pub length: usize,
}

impl Parts {
    /// The whole product.
    pub fn sum(self) -> CubeTensor {
        if self.part_count == 1 {
            return self.sums;
        }
        let total = allocate(&self.sums.device, [self.length]);
        launch!(add_parts[self.length](total, self.sums; self.part_count));
        total
    }
}

#[cube(launch)]
fn add_parts(length: usize, total: &mut [f32], parts: &[f32], part_count: usize) {
    if ABSOLUTE_POS < length {
        total[ABSOLUTE_POS] = sum_parts(parts, ABSOLUTE_POS, length, part_count);
    }
}

#[cube]
pub(super) fn sum_parts(parts: &[f32], index: usize, length: usize, part_count: usize) -> f32 {
    let mut sum = parts[index];
    for part in 1..part_count {
        sum += parts[part * length + index];
    }
    sum
}

/// Σ left·right over `depth`, laid out as `output`, whose `inner` index is `left`'s and `outer` index is
/// `right`'s. `taps` is the table of an operand that has `View::Patches`.
pub(super) fn multiply_matrices(
    left: Operand<'_>,
    right: Operand<'_>,
    depth: usize,
    output: View,
    taps: Option<&CubeTensor>,
) -> Parts {
    for operand in [&left, &right] {
        let length = match operand.sum_axis {
            SumAxis::Outer => operand.view.get_length(depth, operand.length),
            SumAxis::Inner => operand.view.get_length(operand.length, depth),
        };
        assert_eq!(operand.tensor.shape().num_elements(), length, "the tensor does not match {:?}", operand.view);
    }
    let length = left.length * right.length;
    let get_tiling = |operand: &Operand<'_>| {
        // A double tile loads less for each multiplication, unless much of it is padding.
        let is_double = 8 * operand.length.next_multiple_of(2 * SPAN) <= 9 * operand.length.next_multiple_of(SPAN);
        Tiling { view: operand.view, sum_axis: operand.sum_axis, vector_count: if is_double { 2 } else { 1 } }
    };
    let [left_tiling, right_tiling] = [&left, &right].map(get_tiling);
    let tile_count =
        left.length.div_ceil(left_tiling.vector_count * SPAN) * right.length.div_ceil(right_tiling.vector_count * SPAN);
    let parallel_count = (TARGET_CUBE_COUNT / tile_count).min(depth / MIN_PART_DEPTH).min(MAX_TENSOR_LENGTH / length);
    let part_depth = depth.div_ceil(parallel_count.max(1)).next_multiple_of(SIDE).min(MAX_ITERATION_COUNT * SIDE);
    let part_count = depth.div_ceil(part_depth);

    let sums = allocate(&left.tensor.device, [part_count * length]);
    // An unused binding must still hold one element.
    let taps = taps.cloned().unwrap_or_else(|| allocate(&sums.device, [LANE_COUNT]));
    let cube_dim = CubeDim::new_1d(CUBE_SIZE as u32);
    // SAFETY: the kernel clamps its indices to the lengths and the depth, which were checked against the
    // tensors above, and stores only within `part_count * length`.
    unsafe {
        multiply_tiles::launch_unchecked(
            &sums.client,
            calculate_cube_count_elemwise(&sums.client, part_count * tile_count * CUBE_SIZE, cube_dim),
            cube_dim,
            sums.clone().into_buffer_arg(),
            left.tensor.clone().into_buffer_arg(),
            right.tensor.clone().into_buffer_arg(),
            taps.into_buffer_arg(),
            left.length,
            right.length,
            depth,
            part_depth,
            left_tiling,
            right_tiling,
            output,
        );
    }
    Parts { sums, part_count, length }
}

/// The index of an element of a view that is stored as it is read.
#[cube]
fn get_index(outer: usize, inner: usize, #[comptime] view: View) -> usize {
    match view {
        View::Rows { width } => outer * width + inner,
        View::Planes { plane_count, cell_count } => {
            outer * cell_count + (inner / cell_count * plane_count * cell_count + inner % cell_count)
        }
        View::Patches { plane_count, grid, is_transposed: _ } => {
            outer % plane_count * grid.cell_count + inner / grid.cell_count * plane_count * grid.cell_count
        }
        View::Templates { plane_count, tap_count, input_count } => {
            (outer % plane_count * tap_count + outer / plane_count) * input_count + inner
        }
    }
}

#[cube]
fn load_element(values: &[f32], taps: &[Tap], outer: usize, inner: usize, #[comptime] view: View) -> f32 {
    let index = get_index(outer, inner, view);
    match view {
        View::Patches { plane_count, grid, is_transposed } => {
            let (tap, cell) = (taps[outer / plane_count], inner % grid.cell_count);
            let mut other = find_source(cell, tap, grid);
            if is_transposed {
                other = find_reader(cell, tap, grid);
            }
            get_tap_root(tap) * load_or_zero(values, index, other, grid.cell_count)
        }
        _ => values[index],
    }
}

/// This thread's depth and offset in the tile when loading. Neighbouring threads read neighbouring values.
#[cube]
fn get_load_position(#[comptime] tiling: Tiling) -> (usize, usize) {
    let unit = UNIT_POS as usize;
    let is_inner = comptime!(tiling.sum_axis == SumAxis::Inner);
    let depth_divisor = comptime!(if is_inner { 1 } else { SIDE });
    (unit / depth_divisor % SIDE, unit / comptime!(SIDE / depth_divisor) % SIDE)
}

/// Loads this thread's share of a tile. A vector's lanes are `SIDE` rows apart.
#[cube]
#[allow(clippy::too_many_arguments)]
fn load_tile(
    loaded: &mut Array<Lanes>,
    values: &[f32],
    taps: &[Tap],
    first_index: usize,
    length: usize,
    first_depth: usize,
    end_depth: usize,
    #[comptime] tiling: Tiling,
) {
    let (depth_offset, offset) = get_load_position(tiling);
    let depth = (first_depth + depth_offset).min(end_depth - 1);
    #[unroll]
    for vector in 0..tiling.vector_count {
        let mut lanes = Lanes::new(0.0f32);
        #[unroll]
        for lane in 0..LANE_COUNT {
            let index = (first_index + offset + (vector * SPAN + lane * SIDE)).min(length - 1);
            if comptime!(tiling.sum_axis == SumAxis::Inner) {
                lanes.insert(lane, load_element(values, taps, index, depth, tiling.view));
            } else {
                lanes.insert(lane, load_element(values, taps, depth, index, tiling.view));
            }
        }
        loaded[vector] = select(first_depth + depth_offset < end_depth, lanes, Lanes::new(0.0f32));
    }
}

/// Where neighbouring threads load neighbouring depths, the XOR spreads their writes over the memory banks.
#[cube]
fn get_shared_index(vector: usize, depth_offset: usize, offset: usize, #[comptime] tiling: Tiling) -> usize {
    let mask = comptime!(if tiling.sum_axis == SumAxis::Inner { 7usize } else { 0usize });
    (vector * SIDE + depth_offset) * SIDE + (offset ^ (depth_offset & mask))
}

#[cube]
fn share_tile(loaded: &Array<Lanes>, shared: &mut [Lanes], #[comptime] tiling: Tiling) {
    let (depth_offset, offset) = get_load_position(tiling);
    #[unroll]
    for vector in 0..tiling.vector_count {
        shared[get_shared_index(vector, depth_offset, offset, tiling)] = loaded[vector];
    }
}

/// A workgroup for each tile and part.
#[cube(launch_unchecked)]
fn multiply_tiles(
    output: &mut [f32],
    left: &[f32],
    right: &[f32],
    taps: &[Tap],
    row_count: usize,
    column_count: usize,
    depth: usize,
    part_depth: usize,
    #[comptime] left_tiling: Tiling,
    #[comptime] right_tiling: Tiling,
    #[comptime] output_view: View,
) {
    let row_vector_count = comptime!(left_tiling.vector_count);
    let column_vector_count = comptime!(right_tiling.vector_count);
    let tile_height = comptime!(row_vector_count * SPAN);
    let tile_width = comptime!(column_vector_count * SPAN);
    let row_tile_count = row_count.div_ceil(tile_height);
    let column_tile_count = column_count.div_ceil(tile_width);
    let first_column = CUBE_POS % column_tile_count * tile_width;
    let first_row = CUBE_POS / column_tile_count % row_tile_count * tile_height;
    let part = CUBE_POS / column_tile_count / row_tile_count;
    let first_depth = part * part_depth;
    if first_depth >= depth {
        terminate!();
    }
    let end_depth = depth.min(first_depth + part_depth);

    let mut left_shared = Shared::<[Lanes]>::new_slice(comptime!(row_vector_count * SIDE * SIDE));
    let mut right_shared = Shared::<[Lanes]>::new_slice(comptime!(column_vector_count * SIDE * SIDE));
    let mut left_loaded = Array::<Lanes>::new(row_vector_count);
    let mut right_loaded = Array::<Lanes>::new(column_vector_count);
    let sum_count = comptime!(row_vector_count * column_vector_count * LANE_COUNT);
    let mut sums = Array::<Lanes>::new(sum_count);
    #[unroll]
    for index in 0..sum_count {
        sums[index] = Lanes::new(0.0f32);
    }

    let (row_offset, column_offset) = (UNIT_POS as usize % SIDE, UNIT_POS as usize / SIDE);
    load_tile(&mut left_loaded, left, taps, first_row, row_count, first_depth, end_depth, left_tiling);
    load_tile(&mut right_loaded, right, taps, first_column, column_count, first_depth, end_depth, right_tiling);
    for tile_depth in range_stepped(first_depth, end_depth, SIDE) {
        share_tile(&left_loaded, &mut left_shared, left_tiling);
        share_tile(&right_loaded, &mut right_shared, right_tiling);
        sync_cube();
        // The next tile arrives while this one is multiplied.
        load_tile(&mut left_loaded, left, taps, first_row, row_count, tile_depth + SIDE, end_depth, left_tiling);
        load_tile(
            &mut right_loaded,
            right,
            taps,
            first_column,
            column_count,
            tile_depth + SIDE,
            end_depth,
            right_tiling,
        );
        #[unroll]
        for step in 0..SIDE {
            #[unroll]
            for column_vector in 0..column_vector_count {
                let columns = right_shared[get_shared_index(column_vector, step, column_offset, right_tiling)];
                #[unroll]
                for row_vector in 0..row_vector_count {
                    let rows = left_shared[get_shared_index(row_vector, step, row_offset, left_tiling)];
                    #[unroll]
                    for lane in 0..LANE_COUNT {
                        let index = comptime!((column_vector * LANE_COUNT + lane) * row_vector_count + row_vector);
                        sums[index] = fma(rows, Lanes::new(columns.extract(lane)), sums[index]);
                    }
                }
            }
        }
        sync_cube();
    }

    #[unroll]
    for index in 0..sum_count {
        let column = first_column + column_offset + comptime!(index / row_vector_count * SIDE);
        #[unroll]
        for lane in 0..LANE_COUNT {
            let row = first_row + row_offset + comptime!(index % row_vector_count * SPAN + lane * SIDE);
            if row < row_count && column < column_count {
                let start = part * row_count * column_count;
                output[start + get_index(column, row, output_view)] = sums[index].extract(lane);
            }
        }
    }
}
