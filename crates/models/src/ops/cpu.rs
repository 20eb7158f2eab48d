//! The custom operations on the CPU backends, which pass their buffers to `pyranet-kernels`.

use std::borrow::Cow;

use burn::{
    backend::{TensorMetadata, tensor::FloatTensor},
    tensor::{DType, Element, TensorData},
};
use pyranet_kernels::{BatchLayer, Gradients, Operands, Real};

use super::{LayerOps, Op};

trait Number: Real + Element + bytemuck::Pod {}
impl Number for f32 {}
impl Number for f64 {}

/// A tensor in main memory.
trait HostTensor: TensorMetadata {
    /// The values in row-major order. `T` must be the tensor's number type.
    fn get_values<T: Number>(&self) -> Cow<'_, [T]>;
    fn new(data: TensorData) -> Self;
}

fn multiply_values<T: Number>(values: &[T], factors: &[T]) -> Vec<T> {
    values.iter().zip(factors).map(|(&value, &factor)| value * factor).collect()
}

fn run_forward<H: HostTensor, T: Number>(operands: &[H; 3], op: &Op) -> H {
    let shape = op.compute_output_shape(&operands[0].shape(), &operands[1].shape());
    let [input, weights, extra] = operands.each_ref().map(H::get_values::<T>);
    let operands = Operands { input: &input, weights: &weights, extra: &extra };
    let output = match op {
        Op::PyraNet(layer) => layer.forward(operands),
        Op::S(cells) => cells.forward(operands),
        Op::C(cells) => cells.forward(operands),
        Op::Dropout => multiply_values(&input, &weights),
    };
    H::new(TensorData::new(output, shape))
}

fn run_backward<H: HostTensor, T: Number>(tensors: &[H; 5], op: &Op, needs_input_gradient: bool) -> (H, H, H) {
    let shapes = op
        .compute_gradient_shapes([&tensors[0].shape(), &tensors[1].shape(), &tensors[2].shape()], needs_input_gradient);
    let [input, weights, extra, output, gradient] = tensors.each_ref().map(H::get_values::<T>);
    let operands = Operands { input: &input, weights: &weights, extra: &extra };
    let mut gradients = match op {
        Op::PyraNet(layer) => layer.backward(operands, &output, &gradient, needs_input_gradient),
        Op::S(cells) => cells.backward(operands, &output, &gradient, needs_input_gradient),
        Op::C(cells) => cells.backward(operands, &output, &gradient, needs_input_gradient),
        Op::Dropout => Gradients { input: multiply_values(&gradient, &weights), parameters: Vec::new() },
    };
    let extra_gradient = gradients.parameters.split_off(weights.len().min(gradients.parameters.len()));
    let create_tensor = |mut values: Vec<T>, operand: usize| {
        values.resize(shapes[operand].num_elements(), T::default());
        H::new(TensorData::new(values, shapes[operand].clone()))
    };
    (create_tensor(gradients.input, 0), create_tensor(gradients.parameters, 1), create_tensor(extra_gradient, 2))
}

macro_rules! impl_layer_ops {
    ($backend:ty) => {
        impl LayerOps for $backend {
            fn layer_forward(
                input: FloatTensor<Self>,
                weights: FloatTensor<Self>,
                extra: FloatTensor<Self>,
                op: Op,
            ) -> FloatTensor<Self> {
                let run = if input.dtype() == DType::F64 { run_forward::<_, f64> } else { run_forward::<_, f32> };
                run(&[input, weights, extra], &op)
            }

            fn layer_backward(
                input: FloatTensor<Self>,
                weights: FloatTensor<Self>,
                extra: FloatTensor<Self>,
                output: FloatTensor<Self>,
                gradient: FloatTensor<Self>,
                op: Op,
                needs_input_gradient: bool,
            ) -> (FloatTensor<Self>, FloatTensor<Self>, FloatTensor<Self>) {
                let run = if input.dtype() == DType::F64 { run_backward::<_, f64> } else { run_backward::<_, f32> };
                run(&[input, weights, extra, output, gradient], &op, needs_input_gradient)
            }
        }
    };
}

#[cfg(feature = "flex")]
mod flex {
    use burn::backend::{Flex, flex::FlexTensor};

    use super::*;

    impl HostTensor for FlexTensor {
        fn get_values<T: Number>(&self) -> Cow<'_, [T]> {
            self.as_slice().map_or_else(|| self.to_contiguous().storage().to_vec().into(), Cow::Borrowed)
        }

        fn new(data: TensorData) -> Self {
            Self::from_data(data)
        }
    }

    impl_layer_ops!(Flex);
}

#[cfg(feature = "ndarray")]
mod ndarray {
    use burn::backend::{NdArray, ndarray::NdArrayTensor};

    use super::*;

    impl HostTensor for NdArrayTensor {
        fn get_values<T: Number>(&self) -> Cow<'_, [T]> {
            macro_rules! get_storage_values {
                ($storage:expr) => {
                    match $storage.view().to_slice() {
                        Some(values) => Cow::Borrowed(bytemuck::cast_slice(values)),
                        None => $storage.view().iter().map(|&value| T::of(value.into())).collect(),
                    }
                };
            }
            match self {
                Self::F32(storage) => get_storage_values!(storage),
                Self::F64(storage) => get_storage_values!(storage),
                _ => unreachable!("other number types use autodiff"),
            }
        }

        fn new(data: TensorData) -> Self {
            Self::from_data(data)
        }
    }

    impl_layer_ops!(NdArray);
}
