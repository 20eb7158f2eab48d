//! The choice between a layer's custom operation and its tensor operations, and a record of which ran.
#![cfg_attr(feature = "ndarray", allow(deprecated, reason = "burn-ndarray is a supported backend"))]

use std::cell::Cell;

use burn::{
    backend::DispatchDevice,
    tensor::{DType, Device, Tensor},
};
use serde::{Deserialize, Serialize};

/// How a layer gets its gradient.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum GradientMode {
    /// A custom operation with the hand-derived backward pass. On a backend or number type that has
    /// no kernel, it falls back to `Autodiff`: see [`Self::resolve`] and [`GradientPathCounts`].
    #[default]
    Manual,
    /// Plain tensor operations, which Burn differentiates. The reference.
    Autodiff,
}

impl GradientMode {
    /// The mode that runs on `device` for tensors of `dtype`: `Autodiff` if there is no kernel for them.
    pub fn resolve(self, device: &Device, dtype: DType) -> Self {
        let kernel_dtypes: &[DType] = match device.clone().without_autodiff().as_dispatch() {
            #[cfg(feature = "flex")]
            DispatchDevice::Flex(_) => &[DType::F32, DType::F64],
            #[cfg(feature = "ndarray")]
            DispatchDevice::NdArray(_) => &[DType::F32, DType::F64],
            #[cfg(feature = "wgpu")]
            DispatchDevice::Cube(_) => &[DType::F32],
            _ => &[],
        };
        if kernel_dtypes.contains(&dtype) { self } else { Self::Autodiff }
    }

    /// The mode of one forward pass on `input`, which it adds to this thread's [`GradientPathCounts`].
    pub(crate) fn select_path<const D: usize>(self, input: &Tensor<D>) -> Self {
        let is_empty = input.shape().num_elements() == 0;
        let path = if is_empty { Self::Autodiff } else { self.resolve(&input.device(), input.dtype()) };
        let mut counts = THREAD_PATH_COUNTS.get();
        match (self, path) {
            (_, Self::Manual) => counts.manual_count += 1,
            (Self::Autodiff, Self::Autodiff) => counts.autodiff_count += 1,
            (Self::Manual, Self::Autodiff) => counts.fallback_count += 1,
        }
        THREAD_PATH_COUNTS.set(counts);
        path
    }
}

thread_local! {
    static THREAD_PATH_COUNTS: Cell<GradientPathCounts> = Cell::default();
}

/// How many forward passes of this crate's layers took each path. A backward pass takes the path of its
/// forward pass. The contrast layer has only tensor operations, and is not counted.
///
/// ```
/// use burn::tensor::{Device, Tensor};
/// use pyranet_models::{GradientPathCounts, layers::DenseConfig};
///
/// let device = Device::flex();
/// let layer = DenseConfig::new(3, 2).init(&device)?;
/// let (_, counts) = GradientPathCounts::record(|| layer.forward(Tensor::ones([1, 3], &device)));
/// assert_eq!((counts.manual_count, counts.fallback_count), (1, 0));
/// # Ok::<(), pyranet_models::ShapeError>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct GradientPathCounts {
    /// In the manual mode, through the custom operation.
    pub manual_count: u64,
    /// In the autodiff mode.
    pub autodiff_count: u64,
    /// In the manual mode, but through tensor operations, because no kernel covers the input.
    pub fallback_count: u64,
}

impl GradientPathCounts {
    /// Calls `run`, and counts the forward passes that it makes on this thread.
    pub fn record<R>(run: impl FnOnce() -> R) -> (R, Self) {
        let before = THREAD_PATH_COUNTS.get();
        let result = run();
        let after = THREAD_PATH_COUNTS.get();
        let counts = Self {
            manual_count: after.manual_count - before.manual_count,
            autodiff_count: after.autodiff_count - before.autodiff_count,
            fallback_count: after.fallback_count - before.fallback_count,
        };
        (result, counts)
    }

    /// Whether at least one layer ran, and all took the path of `mode`.
    pub fn is_only(&self, mode: GradientMode) -> bool {
        let (expected_count, other_count) = match mode {
            GradientMode::Manual => (self.manual_count, self.autodiff_count),
            GradientMode::Autodiff => (self.autodiff_count, self.manual_count),
        };
        expected_count > 0 && other_count == 0 && self.fallback_count == 0
    }
}
