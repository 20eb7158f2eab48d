//! A dense layer on a block, with an image in each lane: equation 6 forward, and equations 16, 21 and 22 backward.

use crate::product::{Matrix, multiply, store_sum};
use crate::{
    layout::transpose_group,
    pyranet::Dense,
    scratch::Scratch,
    simd::{Isa, LANES, Lanes, Wide},
};

/// The inputs that stay in the first-level cache, with their weights, while every neuron reads them.
const INPUTS_PER_CHUNK: usize = 64;

type ValuesAndGradient<'a, T> = (&'a [Lanes<T>], &'a mut [Lanes<T>]);

impl Dense {
    #[inline(always)]
    pub(super) fn forward_block<I: Isa>(
        &self,
        isa: I,
        (weights, biases): (&[I::T], &[I::T]),
        inputs: &[Lanes<I::T>],
        outputs: &mut [Lanes<I::T>],
    ) {
        for (output, &bias) in outputs.iter_mut().zip(biases) {
            *output = [bias; LANES];
        }
        for (inputs, weights) in inputs.chunks(INPUTS_PER_CHUNK).zip(weights.chunks(INPUTS_PER_CHUNK * self.outputs)) {
            multiply(
                isa,
                Matrix { values: weights, row_stride: 1, column_stride: self.outputs },
                inputs,
                outputs,
                true,
            );
        }
        for output in outputs.as_chunks_mut::<1>().0 {
            self.activation.apply(Wide::load(isa, output)).store(output);
        }
    }

    /// `gradient` has, for each 16 neurons, a vector for each input and one for the biases.
    #[inline(always)]
    pub(super) fn backward_block<I: Isa>(
        &self,
        isa: I,
        weights: &[I::T],
        (inputs, input_gradient): ValuesAndGradient<'_, I::T>,
        sensitivities: &[Lanes<I::T>],
        (gradient, accumulates): (&mut [Lanes<I::T>], bool),
    ) {
        let mut by_image = Scratch::new(LANES);
        let inputs = Matrix { values: inputs.as_flattened(), row_stride: LANES, column_stride: 1 };
        for (neurons, gradient) in sensitivities.chunks(LANES).zip(gradient.chunks_exact_mut(self.inputs + 1)) {
            transpose_group(isa, (neurons.as_flattened(), LANES), LANES, (&mut by_image, 1));
            multiply(isa, inputs, &by_image, &mut gradient[..self.inputs], accumulates);
            let mut sum = isa.constant(0.0);
            for vector in by_image.iter() {
                sum = sum + isa.load(vector);
            }
            store_sum(isa, sum, &mut gradient[self.inputs], accumulates);
        }
        let weights = Matrix { values: weights, row_stride: self.outputs, column_stride: 1 };
        multiply(isa, weights, sensitivities, input_gradient, false);
    }
}
