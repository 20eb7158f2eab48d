//! A whole network on one tile of real-valued inputs, for a loss that the caller computes.

use super::{
    Network, PARTS, StoredTile, TILE,
    batch::{as_tiles, backward},
    input::Tensor,
};
use crate::{layout::rows_to_lanes, scratch::Scratch};

/// A network with its parameters, and the memory for one tile of inputs to pass through it.
pub struct TilePass<'a> {
    network: &'a Network,
    parameters: &'a [f32],
    /// The input of each layer, and the output of the last.
    values: Vec<Scratch<f32>>,
}

impl<'a> TilePass<'a> {
    /// The number of inputs in a tile.
    pub const LANE_COUNT: usize = TILE;

    /// Panics if `network` has input planes, or `parameters` has another length than it needs.
    pub fn new(network: &'a Network, parameters: &'a [f32]) -> Self {
        assert_eq!(parameters.len(), network.parameters(), "wrong number of parameters");
        assert!(network.extractor.is_none(), "a network with input planes runs as a BlockNetwork");
        let lengths = network.layers.iter().map(|layer| layer.inputs()).chain([network.outputs()]);
        Self { network, parameters, values: lengths.map(|length| Scratch::new(length * PARTS)).collect() }
    }

    /// The number of outputs for one input.
    pub fn count_outputs(&self) -> usize {
        self.network.outputs()
    }

    pub(crate) fn get_inputs_mut(&mut self) -> &mut [StoredTile<f32>] {
        as_tiles(&mut self.values[0])
    }

    /// Sets the inputs to up to [`Self::LANE_COUNT`] row-major `images`, and the other lanes to zeros.
    pub fn set_inputs(&mut self, images: &[f32]) {
        rows_to_lanes(self.network.instructions, images, self.network.input().area(), &mut self.values[0]);
    }

    /// Runs the network, and returns its outputs as `[output][lane]`.
    pub fn forward(&mut self) -> &[[f32; TILE]] {
        for (depth, (layer, parameters)) in self.network.split(self.parameters).enumerate() {
            let (below, above) = self.values.split_at_mut(depth + 1);
            layer.forward_values(self.network.instructions, parameters, &mut below[depth], &mut above[0]);
        }
        self.values[self.network.layers.len()].as_flattened().as_chunks().0
    }

    /// Backpropagates `output_gradient` through the last [`Self::forward`], and adds the result to `gradient`.
    pub fn backward(&mut self, output_gradient: &[[f32; TILE]], mut gradient: &mut [f32]) {
        let mut upper_gradient = Scratch::new(output_gradient.len() * PARTS);
        upper_gradient.as_flattened_mut().copy_from_slice(output_gradient.as_flattened());
        for (depth, layer) in self.network.layers.iter().enumerate().rev() {
            let (rest, layer_gradient) = gradient.split_at_mut(gradient.len() - layer.parameters());
            gradient = rest;
            let weights = &self.parameters[gradient.len()..][..layer.weights()];
            let (below, above) = self.values.split_at_mut(depth + 1);
            let mut input_gradient = Scratch::zeros(if depth > 0 { layer.inputs() * PARTS } else { 0 });
            let input = Tensor { values: as_tiles(&mut below[depth]), gradient: as_tiles(&mut input_gradient) };
            let (output, sensitivities) = (as_tiles(&mut above[0]), as_tiles(&mut upper_gradient));
            backward(self.network.instructions, layer, weights, input, output, sensitivities, layer_gradient);
            upper_gradient = input_gradient;
        }
    }
}
