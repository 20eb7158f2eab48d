//! The custom operations on the GPU backends.

use burn::{
    backend::{TensorMetadata, ops::FloatTensorOps, tensor::FloatTensor},
    tensor::Shape,
};
use burn_cubecl::{CubeBackend, kernel::into_contiguous, tensor::CubeTensor};
use pyranet_kernels::{neocognitron::SCells, pyranet::Layer};

use super::{LayerOps, Op, SharedCells};
use crate::gpu::{allocate, c_layer, dense, pyramidal, s_layer::SLayerKernels};

fn prepare_s_layer(cells: &SharedCells<SCells>, weights: CubeTensor, gains: CubeTensor) -> SLayerKernels {
    SLayerKernels::new(cells, cells.device_windows.get_or_upload(&cells.window, &weights.device), weights, gains)
}

impl LayerOps for CubeBackend {
    fn layer_forward(
        input: FloatTensor<Self>,
        weights: FloatTensor<Self>,
        extra: FloatTensor<Self>,
        op: Op,
    ) -> FloatTensor<Self> {
        let shape = op.compute_output_shape(&input.shape(), &weights.shape());
        let [input, weights, extra] = [input, weights, extra].map(into_contiguous);
        let output = match &op {
            Op::PyraNet(Layer::Pyramidal(layer)) => pyramidal::run_forward(layer, &input, &weights, &extra),
            Op::PyraNet(Layer::Dense(layer)) => dense::run_forward(layer, &input, &weights, &extra),
            Op::Dropout => Self::float_mul(input, weights),
            Op::S(cells) => prepare_s_layer(cells, weights, extra).run_forward(&input),
            Op::C(cells) => {
                let window = cells.device_windows.get_or_upload(&cells.window, &input.device);
                c_layer::run_forward(&window, cells.pooling, &input)
            }
        };
        Self::float_reshape(output, shape)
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
        let [input, weights, extra, output, gradient] = [input, weights, extra, output, gradient].map(into_contiguous);
        let shapes = [input.shape(), weights.shape(), extra.shape()];
        let (input_gradient, weight_gradient, bias_gradient) = match &op {
            Op::PyraNet(layer) => {
                let sensitivities = dense::compute_sensitivities(&output, &gradient, layer.activation());
                let (input_gradient, weight_gradient) = match layer {
                    Layer::Pyramidal(layer) => (
                        needs_input_gradient
                            .then(|| pyramidal::compute_input_gradient(layer, &weights, &sensitivities)),
                        pyramidal::compute_weight_gradient(layer, &input, &sensitivities),
                    ),
                    Layer::Dense(layer) => (
                        needs_input_gradient.then(|| dense::compute_input_gradient(layer, &weights, &sensitivities)),
                        dense::compute_weight_gradient(layer, &input, &sensitivities),
                    ),
                };
                (input_gradient, Some(weight_gradient), Some(dense::compute_bias_gradient(&sensitivities)))
            }
            Op::Dropout => (needs_input_gradient.then(|| Self::float_mul(gradient, weights)), None, None),
            Op::S(cells) => {
                let (weight_gradient, input_gradient) = prepare_s_layer(cells, weights, extra).run_backward(
                    &input,
                    &output,
                    &gradient,
                    needs_input_gradient,
                );
                (input_gradient, Some(weight_gradient), None)
            }
            Op::C(cells) => {
                let window = cells.device_windows.get_or_upload(&cells.window, &input.device);
                let compute = || c_layer::compute_input_gradient(&window, cells.pooling, &input, &output, &gradient);
                (needs_input_gradient.then(compute), None, None)
            }
        };
        let reshape = |gradient: Option<CubeTensor>, shape: &Shape| match gradient {
            Some(gradient) => Self::float_reshape(gradient, shape.clone()),
            None => allocate(&input.device, [1]),
        };
        (reshape(input_gradient, &shapes[0]), reshape(weight_gradient, &shapes[1]), reshape(bias_gradient, &shapes[2]))
    }
}
