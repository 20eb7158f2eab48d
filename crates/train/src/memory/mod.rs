//! Refusing work that does not fit in memory, since a failed allocation aborts the process.

mod allocation;
mod network;

pub(crate) use allocation::GrowthGuard;
pub use allocation::{check_allocation, check_gauss_newton};

pub use network::{check_inference, check_training};

pub use crate::error::Allocation;
