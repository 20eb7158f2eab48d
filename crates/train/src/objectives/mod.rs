//! Losses as functions of a flat parameter vector.

mod device;
pub(crate) mod fused;
#[cfg(feature = "wgpu")]
mod gpu;
mod module;
mod network;
mod objective;
mod uploaded;

pub(crate) use device::read_scores;
#[cfg(feature = "wgpu")]
pub use gpu::GpuObjective;
pub use module::ModuleObjective;
pub use network::for_network;
pub use objective::{DeviceObjective, GaussNewton, Objective};
