//! A pyramidal layer that sums its input planes, on row-major tensors.

use super::{
    arrangement::collect_gradient,
    pass::{chain_group, flatten_group},
    pyramidal::{PlaneView, as_blocks, backward_biases},
};
use crate::{
    ActivationFunction, BatchLayer, Gradients, InstructionSet, Operands, Real,
    layout::{lanes_to_rows, rows_to_lanes},
    parallel::{self, Chunks},
    pyranet::{Layer, Pyramidal},
    scratch::Scratch,
    simd::{Isa, LANES, Lanes, vectorised},
};

pub(in crate::pyranet) struct SummingLayer(pub Pyramidal);

/// A block's input, with zeros for the images that it lacks, and the layer's arranged parameters.
struct BlockOperands<'a, T> {
    layer: &'a Pyramidal,
    parameters: &'a [Lanes<T>],
    input: Vec<T>,
}

impl<'a, T: Real> BlockOperands<'a, T> {
    fn new(layer: &'a Pyramidal, parameters: &'a [Lanes<T>], input: &[T], block: usize) -> Self {
        let length = LANES * layer.count_plane_weights();
        let mut input = input[block * length..input.len().min((block + 1) * length)].to_vec();
        input.resize(length, T::default());
        Self { layer, parameters, input }
    }

    fn view_planes(&self) -> PlaneView<'_, T> {
        let (image_stride, size) = (self.layer.count_plane_weights(), self.layer.input);
        PlaneView { values: &self.input, image_stride, plane_stride: size.area(), row_stride: size.width }
    }
}

impl BatchLayer for SummingLayer {
    fn forward<T: Real>(&self, operands: Operands<'_, T>) -> Vec<T> {
        let (set, layer) = (InstructionSet::best(), Layer::Pyramidal(self.0));
        let parameters = self.0.arrange(set, (operands.weights, operands.extra));
        let mut output = vec![T::default(); operands.input.len() / layer.inputs() * layer.outputs()];
        parallel::for_each(output.chunks_mut(LANES * layer.outputs()).enumerate(), |(block, rows)| {
            let mut neurons = Scratch::new(layer.outputs());
            forward(set, &BlockOperands::new(&self.0, &parameters, operands.input, block), &mut neurons);
            lanes_to_rows(set, &neurons, layer.outputs(), rows);
        });
        output
    }

    fn backward<T: Real>(
        &self,
        operands: Operands<'_, T>,
        output: &[T],
        gradient: &[T],
        needs_input_gradient: bool,
    ) -> Gradients<T> {
        let (set, layer) = (InstructionSet::best(), Layer::Pyramidal(self.0));
        let parameters = self.0.arrange(set, (operands.weights, operands.extra));
        let chunks = Chunks::new((output.len() / layer.outputs()).div_ceil(LANES), 1, layer.parameters());
        let read_block = |rows: &[T], block: usize| {
            let (mut neurons, length) = (Scratch::new(layer.outputs()), LANES * layer.outputs());
            rows_to_lanes(
                set,
                &rows[block * length..rows.len().min((block + 1) * length)],
                layer.outputs(),
                &mut neurons,
            );
            neurons
        };
        let mut partials: Vec<_> = chunks.iter().map(|_| Scratch::zeros(parameters.len())).collect();
        let input_parts = parallel::map(chunks.iter().zip(&mut partials), |(blocks, partial)| {
            let block_length = if needs_input_gradient { LANES * layer.inputs() } else { 0 };
            let mut input_gradient = vec![T::default(); blocks.len() * block_length];
            for (index, block) in blocks.enumerate() {
                let operands = BlockOperands::new(&self.0, &parameters, operands.input, block);
                let input_gradient = &mut input_gradient[index * block_length..][..block_length];
                backward(
                    set,
                    &operands,
                    &read_block(output, block),
                    &read_block(gradient, block),
                    partial,
                    input_gradient,
                );
            }
            input_gradient
        });
        let mut gradients =
            Gradients { input: input_parts.concat(), parameters: vec![T::default(); layer.parameters()] };
        gradients.input.truncate(operands.input.len());
        collect_gradient(set, &[layer], &partials, &mut gradients.parameters);
        gradients
    }
}

vectorised!(fn forward(operands: &BlockOperands<'_, T>, neurons: &mut [Lanes<T>]) = forward_with);
vectorised!(fn backward(
    operands: &BlockOperands<'_, T>,
    output: &[Lanes<T>],
    output_gradient: &[Lanes<T>],
    gradient: &mut [Lanes<T>],
    input_gradient: &mut [T],
) = backward_with);

#[inline(always)]
fn forward_with<I: Isa>(isa: I, operands: &BlockOperands<'_, I::T>, neurons: &mut [Lanes<I::T>]) {
    let layer = operands.layer;
    let mut outputs = Scratch::new(LANES * layer.output.area());
    for (group, neurons) in neurons.chunks_mut(outputs.len()).enumerate() {
        let parameters = layer.get_group_ranges(group).map(|range| &operands.parameters[range]);
        layer.forward_summing(isa, parameters, operands.view_planes(), as_blocks(&mut outputs));
        flatten_group(isa, as_blocks(&mut outputs), neurons);
    }
}

/// Adds to `gradient`, and to `input_gradient` unless that is empty.
#[inline(always)]
fn backward_with<I: Isa>(
    isa: I,
    operands: &BlockOperands<'_, I::T>,
    output: &[Lanes<I::T>],
    output_gradient: &[Lanes<I::T>],
    gradient: &mut [Lanes<I::T>],
    input_gradient: &mut [I::T],
) {
    let (layer, group_length) = (operands.layer, LANES * operands.layer.output.area());
    let mut sensitivities = Scratch::zeros(group_length);
    let sensitivities = as_blocks(&mut sensitivities);
    for (group, (output, output_gradient)) in
        output.chunks(group_length).zip(output_gradient.chunks(group_length)).enumerate()
    {
        // With the identity, this only rearranges the outputs.
        chain_group(isa, ActivationFunction::Identity, output, sensitivities);
        chain_group(isa, layer.activation, output_gradient, sensitivities);
        let [weights, biases] = layer.get_group_ranges(group);
        backward_biases(isa, sensitivities, (&mut gradient[biases], true));
        layer.backward_summing(isa, operands.view_planes(), sensitivities, (&mut gradient[weights.clone()], true));
        if input_gradient.is_empty() {
            continue;
        }
        let weights = &operands.parameters[weights];
        layer.spread_block(
            isa,
            sensitivities,
            #[inline(always)]
            |row, column, sums| {
                let position = row * layer.input.width + column;
                for (image, sum) in input_gradient.chunks_exact_mut(layer.count_plane_weights()).zip(sums) {
                    for plane in 0..layer.summed_planes {
                        let weight = isa.load(&weights[position * layer.summed_planes + plane]);
                        image[plane * layer.input.area() + position] += isa.sum(isa.load(sum) * weight);
                    }
                }
            },
        );
    }
}
