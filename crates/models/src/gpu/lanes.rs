//! A thread's tile of four slices of a tensor, such as four images, which share its index arithmetic.

use burn_cubecl::cubecl::{self, prelude::*};

/// One value from each slice of a tile.
pub(super) type Lanes = Vector<f32, Const<LANE_COUNT>>;
pub(super) const LANE_COUNT: usize = 4;

/// The value at `index` of the slices from `first_slice`. Lanes from `slice_count` on repeat the last slice.
#[cube]
pub(super) fn load_lanes(
    values: &[f32],
    first_slice: usize,
    slice_count: usize,
    index: usize,
    #[comptime] slice_length: usize,
) -> Lanes {
    let mut lanes = Lanes::new(0.0f32);
    #[unroll]
    for lane in 0..LANE_COUNT {
        lanes.insert(lane, values[(first_slice + lane).min(slice_count - 1) * slice_length + index]);
    }
    lanes
}

/// As [`load_lanes`], but zeros if `index` is past the slice. It has no branch, so loads overlap.
#[cube]
pub(super) fn load_lanes_or_zero(
    values: &[f32],
    first_slice: usize,
    slice_count: usize,
    index: usize,
    #[comptime] slice_length: usize,
) -> Lanes {
    let lanes = load_lanes(values, first_slice, slice_count, index.min(comptime!(slice_length - 1)), slice_length);
    select(index < slice_length, lanes, Lanes::new(0.0f32))
}

#[cube]
pub(super) fn store_lanes(
    values: &mut [f32],
    first_slice: usize,
    slice_count: usize,
    index: usize,
    lanes: Lanes,
    #[comptime] slice_length: usize,
) {
    #[unroll]
    for lane in 0..LANE_COUNT {
        if first_slice + lane < slice_count {
            values[(first_slice + lane) * slice_length + index] = lanes.extract(lane);
        }
    }
}
