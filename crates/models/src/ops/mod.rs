//! The backend extension behind the manual mode: one forward and one backward operation, whose
//! `Op` argument selects the layer.
#![cfg_attr(feature = "ndarray", allow(deprecated, reason = "burn-ndarray is a supported backend"))]

mod autodiff;
#[cfg(any(feature = "flex", feature = "ndarray"))]
mod cpu;
#[cfg(feature = "wgpu")]
mod gpu;

use std::{ops::Deref, sync::Arc};

use burn::{
    backend::{Backend, Dispatch, backend_extension, tensor::FloatTensor},
    tensor::{Shape, Tensor},
};
use pyranet_kernels::{
    neocognitron::{CCells, SCells},
    pyranet::Layer,
};

/// The geometry of an S- or C-layer, which its clones share, with its tables on each device.
#[derive(Debug)]
pub(crate) struct SharedCells<T> {
    cells: T,
    #[cfg(feature = "wgpu")]
    device_windows: crate::gpu::WindowCache,
}

impl<T> SharedCells<T> {
    pub fn new(cells: T) -> Arc<Self> {
        Arc::new(Self {
            cells,
            #[cfg(feature = "wgpu")]
            device_windows: crate::gpu::WindowCache::default(),
        })
    }
}

impl<T> Deref for SharedCells<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.cells
    }
}

/// A layer's geometry.
#[derive(Debug, Clone)]
pub(crate) enum Op {
    /// `extra` is the biases.
    PyraNet(Layer),
    /// `extra` is the gains, which have no gradient.
    S(Arc<SharedCells<SCells>>),
    /// Has no parameters.
    C(Arc<SharedCells<CCells>>),
    /// `weights` is a factor for each value of the input, and has no gradient.
    Dropout,
}

impl Op {
    pub fn apply<const D: usize, const W: usize, const E: usize>(
        self,
        input: Tensor<D>,
        weights: Tensor<W>,
        extra: Tensor<E>,
    ) -> Tensor<D> {
        let (weights, extra) = (weights.cast(input.dtype()), extra.cast(input.dtype()));
        Tensor::from_dispatch(Dispatch::layer_forward(
            input.into_dispatch(),
            weights.into_dispatch(),
            extra.into_dispatch(),
            self,
        ))
    }

    fn compute_output_shape(&self, input: &Shape, weights: &Shape) -> Shape {
        let (planes, size) = match self {
            Self::PyraNet(Layer::Dense(layer)) => return Shape::from([input[0], layer.outputs]),
            Self::Dropout => return input.clone(),
            Self::PyraNet(Layer::Pyramidal(layer)) => (layer.planes, layer.output),
            Self::S(cells) => (weights[0], cells.window.output),
            Self::C(cells) => (input[1], cells.window.output),
        };
        Shape::from([input[0], planes, size.height, size.width])
    }

    /// Whether the weights, and `extra`, have a gradient.
    fn has_parameter_gradients(&self) -> [bool; 2] {
        [matches!(self, Self::PyraNet(_) | Self::S(_)), matches!(self, Self::PyraNet(_))]
    }

    /// A gradient that is not computed is one number, since not every backend has empty tensors.
    #[cfg(any(feature = "flex", feature = "ndarray", feature = "fusion"))]
    fn compute_gradient_shapes(&self, operands: [&Shape; 3], needs_input_gradient: bool) -> [Shape; 3] {
        let [has_weight_gradient, has_extra_gradient] = self.has_parameter_gradients();
        let requires_gradient = [needs_input_gradient, has_weight_gradient, has_extra_gradient];
        std::array::from_fn(
            |operand| if requires_gradient[operand] { operands[operand].clone() } else { Shape::from([1]) },
        )
    }
}

#[backend_extension(
    Autodiff,
    Flex: cfg(feature = "flex"),
    NdArray: cfg(feature = "ndarray"),
    Cube: cfg(feature = "wgpu"),
    Fusion: cfg(feature = "fusion")
)]
pub(crate) trait LayerOps: Backend {
    #[fusion(dtype = input, shape = op.compute_output_shape(input, weights))]
    fn layer_forward(
        input: FloatTensor<Self>,
        weights: FloatTensor<Self>,
        extra: FloatTensor<Self>,
        op: Op,
    ) -> FloatTensor<Self>;

    /// The gradients by the three operands.
    #[fusion(meta = compute_gradient_specs)]
    fn layer_backward(
        input: FloatTensor<Self>,
        weights: FloatTensor<Self>,
        extra: FloatTensor<Self>,
        output: FloatTensor<Self>,
        gradient: FloatTensor<Self>,
        op: Op,
        needs_input_gradient: bool,
    ) -> (FloatTensor<Self>, FloatTensor<Self>, FloatTensor<Self>);
}

#[cfg(feature = "fusion")]
use burn::backend::fusion::custom::TensorSpec as Spec;

#[cfg(feature = "fusion")]
fn compute_gradient_specs(
    input: &Spec,
    weights: &Spec,
    extra: &Spec,
    _: &Spec,
    _: &Spec,
    op: &Op,
    needs_input_gradient: &bool,
) -> (Spec, Spec, Spec) {
    let shapes = op.compute_gradient_shapes([&input.shape, &weights.shape, &extra.shape], *needs_input_gradient);
    shapes.map(|shape| Spec::new(shape, input.dtype)).into()
}
