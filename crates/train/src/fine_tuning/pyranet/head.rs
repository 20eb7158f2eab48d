//! A PyraNet's dense layers from the one that the statistics describe, applied to feature vectors.

use std::ops::Range;

use pyranet_kernels::{ActivationFunction, BatchLayer, Operands, ShapeError, pyranet::Layer};
use pyranet_models::PyraNetArchitecture;

/// A layer, with the ranges of its tensors in the network's flat parameter vector.
struct HeadLayer {
    layer: Layer,
    weights: Range<usize>,
    biases: Range<usize>,
}

impl HeadLayer {
    fn create_operands<'a>(&self, parameters: &'a [f32], input: &'a [f32]) -> Operands<'a, f32> {
        Operands { input, weights: &parameters[self.weights.clone()], extra: &parameters[self.biases.clone()] }
    }
}

/// The output layer's activation is left out: it is monotonic, and a saturated one hides margins and gradients.
pub(super) struct DenseHead {
    layers: Vec<HeadLayer>,
    pub output_count: usize,
}

impl DenseHead {
    /// The layers from `first_layer_index` on.
    pub fn new(architecture: &PyraNetArchitecture, first_layer_index: usize) -> Result<Self, ShapeError> {
        let architecture = architecture.clone().with_output_activation(ActivationFunction::Identity);
        let layout = architecture.create_layout()?;
        let mut layers = Vec::new();
        for (layer_index, &layer) in architecture.geometry()?.layers().iter().enumerate().skip(first_layer_index) {
            let [weights, biases] = architecture.format_tensor_names(layer_index);
            layers.push(HeadLayer { layer, weights: layout.get_range(&weights)?, biases: layout.get_range(&biases)? });
        }
        Ok(Self { layers, output_count: architecture.outputs })
    }

    /// The logits of `[rows, features]`.
    pub fn compute_logits(&self, parameters: &[f32], features: &[f32]) -> Vec<f32> {
        self.forward(parameters, features).pop().unwrap_or_default()
    }

    /// Each layer's output. The last is the logits.
    pub fn forward(&self, parameters: &[f32], features: &[f32]) -> Vec<Vec<f32>> {
        let mut outputs: Vec<Vec<f32>> = Vec::new();
        for entry in &self.layers {
            let input = outputs.last().map_or(features, Vec::as_slice);
            outputs.push(entry.layer.forward(entry.create_operands(parameters, input)));
        }
        outputs
    }

    /// Adds the gradient by the parameters to `gradient`, given [`Self::forward`]'s `outputs` and the gradient by the logits.
    pub fn backward(
        &self,
        parameters: &[f32],
        features: &[f32],
        outputs: &[Vec<f32>],
        mut output_gradient: Vec<f32>,
        gradient: &mut [f32],
    ) {
        for (index, entry) in self.layers.iter().enumerate().rev() {
            let input = if index == 0 { features } else { &outputs[index - 1] };
            let operands = entry.create_operands(parameters, input);
            let gradients = entry.layer.backward(operands, &outputs[index], &output_gradient, index > 0);
            let (weight_terms, bias_terms) = gradients.parameters.split_at(entry.weights.len());
            for (range, terms) in [(&entry.weights, weight_terms), (&entry.biases, bias_terms)] {
                gradient[range.clone()].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            }
            output_gradient = gradients.input;
        }
    }
}
