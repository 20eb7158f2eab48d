//! The GPU kernels, in CubeCL and `f32`: the custom operations, and whole networks with no tensor
//! operations in between.
//!
//! They keep within WebGPU's default limits: 256 threads and 16 KiB of shared memory in a workgroup,
//! 8 storage bindings, and 128 MiB in a binding.
#![allow(clippy::needless_range_loop, reason = "CubeCL unrolls only loops over ranges")]

mod activation;
mod buffer;
pub(crate) mod c_layer;
pub(crate) mod dense;
mod family;
mod fields;
mod fused;
mod lanes;
mod neocognitron;
mod product;
pub(crate) mod pyramidal;
mod reduction;
pub(crate) mod s_layer;
mod window;

pub(crate) use buffer::{allocate, get_cube_device};
pub(crate) use family::get_family;
pub use fused::{AdamWLoop, FusedConfig, FusedPyraNet, TensorUpdate};
pub(crate) use window::WindowCache;

/// The value to give `WgpuOptions::tasks_max`. Burn's default of 32 submits every ten training steps.
pub const DISPATCHES_PER_SUBMISSION: usize = 256;

/// Threads in a workgroup.
const CUBE_SIZE: usize = 256;

/// The most loop iterations to plan for one thread. Some drivers silently end a thread after 65,535.
const MAX_ITERATION_COUNT: usize = 16_384;

/// Longer loops are left to the driver, so that shaders compile quickly.
const MAX_UNROLL_COUNT: usize = 40;
