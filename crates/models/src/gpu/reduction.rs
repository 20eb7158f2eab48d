//! A sum over the threads of a workgroup, in a fixed order.

use burn_cubecl::cubecl::{self, prelude::*};

use super::CUBE_SIZE;

const BRANCH_COUNT: usize = CUBE_SIZE.isqrt();

/// The sum of every thread's `value`, in thread 0. Every thread must call it. It overwrites
/// `CUBE_SIZE` values of `shared`, from `start`.
#[cube]
pub(super) fn sum_over_cube(value: f32, shared: &mut [f32], start: usize) -> f32 {
    let unit = UNIT_POS as usize;
    shared[start + unit] = value;
    sync_cube();
    let mut sum = value;
    if unit < BRANCH_COUNT {
        #[unroll]
        for branch in 1..BRANCH_COUNT {
            sum += shared[start + unit + branch * BRANCH_COUNT];
        }
        shared[start + unit] = sum;
    }
    sync_cube();
    if unit == 0 {
        #[unroll]
        for branch in 1..BRANCH_COUNT {
            sum += shared[start + branch];
        }
    }
    sum
}
