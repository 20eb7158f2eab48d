//! One layer on a batch of row-major tensors, as Burn's custom operations need it.

use crate::Real;

/// A layer's input, weights and second parameter tensor. A layer ignores those that it does not have.
#[derive(Debug, Clone, Copy)]
pub struct Operands<'a, T> {
    /// The input, image by image.
    pub input: &'a [T],
    /// The weights.
    pub weights: &'a [T],
    /// PyraNet's biases, or an S-layer's gains.
    pub extra: &'a [T],
}

/// The gradient of a scalar with respect to a layer's operands.
#[derive(Debug, Clone)]
pub struct Gradients<T> {
    /// With respect to the input; empty unless `needs_input_gradient` was true.
    pub input: Vec<T>,
    /// With respect to the weights and then the biases, if the layer has them.
    pub parameters: Vec<T>,
}

/// A layer with a hand-derived backward pass. Both passes panic on slices of the wrong length.
pub trait BatchLayer {
    /// The output, image by image.
    fn forward<T: Real>(&self, operands: Operands<'_, T>) -> Vec<T>;

    /// Backpropagates `gradient`, which is with respect to `output`, to the operands.
    fn backward<T: Real>(
        &self,
        operands: Operands<'_, T>,
        output: &[T],
        gradient: &[T],
        needs_input_gradient: bool,
    ) -> Gradients<T>;
}
