//! Device memory, and the launch of kernels with a thread for each element.

use burn::{
    backend::{DispatchDevice, ops::FloatTensorOps},
    tensor::{DType, Device, Shape, Tensor, TensorData},
};
use burn_cubecl::{
    CubeBackend, CubeDevice,
    cubecl::{self, prelude::*},
    ops::numeric::empty_device_contiguous_dtype,
    tensor::CubeTensor,
};

use crate::counters;

/// Runs a kernel whose first argument is its thread count. The buffers come before the semicolon.
macro_rules! launch {
    ($kernel:ident[$thread_count:expr]($first:expr $(, $buffer:expr)*; $($constant:expr),*)) => {{
        use burn_cubecl::cubecl::{CubeDim, calculate_cube_count_elemwise};
        let (client, thread_count): (_, usize) = (&$first.client, $thread_count);
        let cube_dim = CubeDim::new_1d($crate::gpu::CUBE_SIZE as u32);
        $kernel::launch(
            client,
            calculate_cube_count_elemwise(client, thread_count, cube_dim),
            cube_dim,
            thread_count,
            $first.clone().into_buffer_arg(),
            $($buffer.clone().into_buffer_arg(),)*
            $($constant),*
        )
    }};
}
pub(super) use launch;

/// The CubeCL device behind `device`, if it is a GPU backend's.
pub(crate) fn get_cube_device(device: &Device) -> Option<CubeDevice> {
    match device.clone().without_autodiff().as_dispatch() {
        DispatchDevice::Cube(device) => Some(device.clone()),
        #[allow(unreachable_patterns, reason = "a build may have no other backend")]
        _ => None,
    }
}

/// A contiguous tensor of uninitialised 32-bit values.
pub(crate) fn allocate(device: &CubeDevice, shape: impl Into<Shape>) -> CubeTensor {
    empty_device_contiguous_dtype(device.client(), device.clone(), shape.into(), DType::F32)
}

/// Uploads the bytes of `values` as 32-bit words, padded with zeros.
pub(super) fn upload<T: bytemuck::Pod>(device: &CubeDevice, values: &[T]) -> CubeTensor {
    counters::record_upload();
    let words: Vec<f32> = bytemuck::pod_collect_to_vec(values);
    let shape = [words.len()];
    CubeBackend::float_from_data(TensorData::new(words, shape), device)
}

/// Byte `index` of uploaded bytes.
#[cube]
pub(super) fn load_byte(words: &[u32], index: usize) -> f32 {
    ((words[index / 4] >> (index % 4 * 8) as u32) & 255) as f32
}

#[cfg(not(feature = "fusion"))]
mod conversion {
    use super::*;

    /// The values as contiguous `f32`. Panics unless `tensor` is on a GPU backend, without autodiff.
    pub fn to_buffer(tensor: Tensor<1>) -> CubeTensor {
        let buffer = tensor
            .cast(DType::F32)
            .try_into_primitive::<CubeBackend>()
            .expect("the tensor must be on the network's device");
        burn_cubecl::kernel::into_contiguous(buffer)
    }

    pub fn to_tensor(buffer: CubeTensor) -> Tensor<1> {
        Tensor::from_primitive::<CubeBackend>(buffer)
    }
}

/// Burn's fusion layer has no public constructor for a tensor over an existing buffer, so these copy
/// through the host.
#[cfg(feature = "fusion")]
mod conversion {
    use super::*;

    /// Panics unless `tensor` is on a GPU backend.
    pub fn to_buffer(tensor: Tensor<1>) -> CubeTensor {
        let device = get_cube_device(&tensor.device()).expect("the tensor must be on the network's device");
        upload(&device, &crate::flat::to_vec::<f32, 1>(tensor))
    }

    pub fn to_tensor(buffer: CubeTensor) -> Tensor<1> {
        let device = Device::new(DispatchDevice::Cube(buffer.device.clone()));
        counters::record_readback();
        crate::flat::upload(burn_cubecl::ops::into_data_sync(buffer), &device)
    }
}

pub(super) use conversion::{to_buffer, to_tensor};
