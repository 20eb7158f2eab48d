//! A PyraNet layer on row-major tensors: the tile kernels between two transpositions.

use super::{Layer, PARTS, StoredTile, TILE, Tile, blocks::SummingLayer, input::Tensor, sink::GradientSink};
use crate::{
    BatchLayer, Gradients, InstructionSet, Operands, Real, Score,
    layout::{lanes_to_rows, rows_to_lanes},
    parallel::{self, Chunks},
    scratch::Scratch,
    simd::{Isa, Lanes, vectorised},
};

fn read_tile<T: Real>(rows: &[T], columns: usize, tile: usize) -> Scratch<T> {
    let mut lanes = Scratch::new(columns * PARTS);
    let rows = &rows[tile * TILE * columns..rows.len().min((tile + 1) * TILE * columns)];
    rows_to_lanes(InstructionSet::best(), rows, columns, &mut lanes);
    lanes
}

pub(super) fn as_tiles<T>(lanes: &mut [Lanes<T>]) -> &mut [StoredTile<T>] {
    lanes.as_chunks_mut().0
}

impl Layer {
    /// The `output` for one tile of `input`, from the weights and the biases.
    pub(crate) fn forward_values(
        &self,
        set: InstructionSet,
        (weights, biases): (&[f32], &[f32]),
        input: &mut [Lanes<f32>],
        output: &mut [Lanes<f32>],
    ) {
        let input = Tensor { values: as_tiles(input), gradient: &mut [] };
        forward(set, self, Operands { input: &[], weights, extra: biases }, input, as_tiles(output));
    }

    fn as_summing_layer(&self) -> Option<SummingLayer> {
        match *self {
            Self::Pyramidal(layer) if layer.summed_planes > 1 => Some(SummingLayer(layer)),
            _ => None,
        }
    }
}

impl BatchLayer for Layer {
    fn forward<T: Real>(&self, operands: Operands<'_, T>) -> Vec<T> {
        if let Some(layer) = self.as_summing_layer() {
            return layer.forward(operands);
        }
        let set = InstructionSet::best();
        let mut output = vec![T::default(); operands.input.len() / self.inputs() * self.outputs()];
        parallel::for_each(output.chunks_mut(TILE * self.outputs()).enumerate(), |(tile, output)| {
            let mut input = read_tile(operands.input, self.inputs(), tile);
            let mut values = Scratch::new(self.outputs() * PARTS);
            let input = Tensor { values: as_tiles(&mut input), gradient: &mut [] };
            forward(set, self, operands, input, as_tiles(&mut values));
            lanes_to_rows(set, &values, self.outputs(), output);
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
        if let Some(layer) = self.as_summing_layer() {
            return layer.backward(operands, output, gradient, needs_input_gradient);
        }
        let set = InstructionSet::best();
        let mut input = vec![T::default(); if needs_input_gradient { operands.input.len() } else { 0 }];
        let mut parameters = vec![T::default(); self.parameters()];
        let chunks = Chunks::new((output.len() / self.outputs()).div_ceil(TILE), 1, parameters.len());
        chunks.sum_and_fill(&mut parameters, &mut input, TILE * self.inputs(), |tiles, parameters, input_gradient| {
            let mut input_gradient = input_gradient.chunks_mut(TILE * self.inputs());
            for tile in tiles {
                let mut values = read_tile(operands.input, self.inputs(), tile);
                let mut value_gradients = Scratch::zeros(if needs_input_gradient { values.len() } else { 0 });
                let (mut output, mut gradient) =
                    (read_tile(output, self.outputs(), tile), read_tile(gradient, self.outputs(), tile));
                let input = Tensor { values: as_tiles(&mut values), gradient: as_tiles(&mut value_gradients) };
                backward(
                    set,
                    self,
                    operands.weights,
                    input,
                    as_tiles(&mut output),
                    as_tiles(&mut gradient),
                    parameters,
                );
                if let Some(rows) = input_gradient.next() {
                    lanes_to_rows(set, &value_gradients, self.inputs(), rows);
                }
            }
            Score::default()
        });
        Gradients { input, parameters }
    }
}

vectorised!(fn forward(layer: &Layer, operands: Operands<'_, T>, input: Tensor<'_, T>, output: &mut [StoredTile<T>]) = forward_with);
vectorised!(pub(super) fn backward(
    layer: &Layer,
    weights: &[T],
    input: Tensor<'_, T>,
    output: &[StoredTile<T>],
    gradient: &mut [StoredTile<T>],
    parameters: &mut [T],
) = backward_with);

#[inline(always)]
fn forward_with<I: Isa>(
    isa: I,
    layer: &Layer,
    operands: Operands<'_, I::T>,
    input: Tensor<'_, I::T>,
    output: &mut [StoredTile<I::T>],
) {
    let mut scratch = Scratch::new(layer.scratch_len() * PARTS);
    layer.forward_tile(isa, (operands.weights, operands.extra), input, output, as_tiles(&mut scratch));
}

#[inline(always)]
fn backward_with<I: Isa>(
    isa: I,
    layer: &Layer,
    weights: &[I::T],
    input: Tensor<'_, I::T>,
    output: &[StoredTile<I::T>],
    gradient: &mut [StoredTile<I::T>],
    parameters: &mut [I::T],
) {
    for (gradient, output) in gradient.iter_mut().zip(output) {
        layer.activation().chain(Tile::load(isa, output), Tile::load(isa, gradient)).store(gradient);
    }
    let mut scratch = Scratch::new(layer.scratch_len() * PARTS);
    let mut ring = Scratch::new(GradientSink::<I::T>::ring_len(layer.pending_derivatives()));
    let mut sink = GradientSink::new(parameters, &mut ring);
    layer.backward_tile(isa, (weights, 0), input, gradient, &mut sink, as_tiles(&mut scratch));
}
