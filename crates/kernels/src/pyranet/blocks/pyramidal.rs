//! One group of a pyramidal layer on a block: equation 3 forward, and equations 18, 23 and 26 backward.

use std::ops::Range;

use crate::product::{Matrix, multiply, store_sum};
use crate::{
    ActivationFunction,
    prefetch::prefetch_ahead,
    pyranet::{Pyramidal, StoredTile, Tile},
    scratch::Scratch,
    simd::{Isa, LANES, Lanes},
};

/// How many positions ahead the weights and their derivatives are prefetched.
const PREFETCH_DISTANCE: usize = 2;

/// One position of a group's planes: a vector for each image.
pub(super) type Block<T> = [Lanes<T>; LANES];

pub(super) fn as_blocks<T>(vectors: &mut [Lanes<T>]) -> &mut [Block<T>] {
    vectors.as_chunks_mut().0
}

/// The images of a block, as many at a time as fit in registers.
#[inline(always)]
fn get_part<T>(block: &Block<T>, part: usize) -> &StoredTile<T> {
    &block.as_chunks().0[part]
}

/// Sets `output` to `activation` of `bias` plus the blocks at `columns` of `rows`.
#[inline(always)]
fn sum_blocks<I: Isa>(
    isa: I,
    rows: &[&[Block<I::T>]],
    columns: Range<usize>,
    bias: &Lanes<I::T>,
    activation: ActivationFunction,
    output: &mut Block<I::T>,
) {
    #[inline(always)]
    fn sum_terms<'a, I: Isa>(
        isa: I,
        terms: impl Iterator<Item = &'a Block<I::T>> + Clone,
        bias: &Lanes<I::T>,
        activation: ActivationFunction,
        output: &mut Block<I::T>,
    ) {
        for (part, stored) in output.as_chunks_mut().0.iter_mut().enumerate() {
            let mut sum = Tile::repeat(isa, bias);
            for block in terms.clone() {
                sum = sum + Tile::load(isa, get_part(block, part));
            }
            activation.apply(sum).store(stored);
        }
    }
    // The default layers have at most two of each, and their loops would cost as much as their sums.
    let first = columns.start;
    match (rows, columns.len()) {
        ([a], 1) => sum_terms(isa, [&a[first]].iter().copied(), bias, activation, output),
        ([a], 2) => sum_terms(isa, [&a[first], &a[first + 1]].iter().copied(), bias, activation, output),
        ([a, b], 1) => sum_terms(isa, [&a[first], &b[first]].iter().copied(), bias, activation, output),
        ([a, b], 2) => {
            sum_terms(
                isa,
                [&a[first], &a[first + 1], &b[first], &b[first + 1]].iter().copied(),
                bias,
                activation,
                output,
            );
        }
        (_, count) => {
            let terms = rows.iter().flat_map(|row| row.iter().skip(first).take(count));
            sum_terms(isa, terms, bias, activation, output);
        }
    }
}

/// The input planes of a block's images.
#[derive(Clone, Copy)]
pub(super) struct PlaneView<'a, T> {
    pub values: &'a [T],
    pub image_stride: usize,
    pub plane_stride: usize,
    pub row_stride: usize,
}

impl<'a, T> PlaneView<'a, T> {
    /// One position's values, with a row for each image and a column for each plane.
    #[inline(always)]
    fn get_by_image(&self, row: usize, column: usize) -> Matrix<'a, T> {
        let values = &self.values[row * self.row_stride + column..];
        Matrix { values, row_stride: self.image_stride, column_stride: self.plane_stride }
    }

    /// The transpose of [`Self::get_by_image`].
    #[inline(always)]
    fn get_by_plane(&self, row: usize, column: usize) -> Matrix<'a, T> {
        Matrix { row_stride: self.plane_stride, column_stride: self.image_stride, ..self.get_by_image(row, column) }
    }
}

/// Along one axis of `neuron_count` neurons, those whose fields cover `position` (equations 19 and 20).
fn find_covering(position: usize, field: usize, gap: usize, neuron_count: usize) -> Range<usize> {
    (position + 1).saturating_sub(field).div_ceil(gap)..neuron_count.min(position / gap + 1)
}

impl Pyramidal {
    /// Equation 3 for a layer that reads one plane for each pyramid.
    #[inline(always)]
    pub(super) fn forward_block<I: Isa>(
        &self,
        isa: I,
        [weights, biases]: [&[Lanes<I::T>]; 2],
        input: &[Block<I::T>],
        outputs: &mut [Block<I::T>],
    ) {
        let (width, mut terms) = (self.input.width, Vec::new());
        for (neuron, (output, bias)) in outputs.iter_mut().zip(biases).enumerate() {
            terms.clear();
            for row in self.get_field_rows(neuron / self.output.width) {
                let positions = self.get_field_columns(neuron % self.output.width).map(|column| row * width + column);
                terms.extend(positions.map(|position| (&input[position], &weights[position])));
            }
            for (part, stored) in output.as_chunks_mut().0.iter_mut().enumerate() {
                let mut sum = Tile::repeat(isa, bias);
                for (block, weight) in &terms {
                    sum = Tile::load(isa, get_part(block, part)).mul_add(Tile::repeat(isa, weight), sum);
                }
                self.activation.apply(sum).store(stored);
            }
        }
    }

    /// Equation 3 for a layer that sums its input planes. `weights` is `[position][input plane]`.
    #[inline(always)]
    pub(super) fn forward_summing<I: Isa>(
        &self,
        isa: I,
        [weights, biases]: [&[Lanes<I::T>]; 2],
        input: PlaneView<'_, I::T>,
        outputs: &mut [Block<I::T>],
    ) {
        // The sums over the planes are kept only for the rows of the current fields, in a ring.
        let (width, plane_count, ring_mask) =
            (self.input.width, self.summed_planes, self.field.height.next_power_of_two() - 1);
        let mut ring = Scratch::new((ring_mask + 1) * width * LANES);
        let (ring, mut next_row) = (as_blocks(&mut ring), 0);
        for output_row in 0..self.output.height {
            let end_row = self.get_field_rows(output_row).end;
            for row in next_row..end_row {
                for column in 0..width {
                    let weights = &weights[(row * width + column) * plane_count..][..plane_count];
                    let sums = &mut ring[(row & ring_mask) * width + column];
                    prefetch_ahead(weights, PREFETCH_DISTANCE * plane_count);
                    multiply(isa, input.get_by_image(row, column), weights, sums, false);
                }
            }
            next_row = end_row;
            let rows: Vec<_> =
                self.get_field_rows(output_row).map(|row| &ring[(row & ring_mask) * width..][..width]).collect();
            for (column, neuron) in (output_row * self.output.width..).take(self.output.width).enumerate() {
                let (columns, output) = (self.get_field_columns(column), &mut outputs[neuron]);
                sum_blocks(isa, &rows, columns, &biases[neuron], self.activation, output);
            }
        }
    }

    /// Calls `visit` with each input row and column, and the sum of the sensitivities of the neurons that cover it.
    #[inline(always)]
    pub(super) fn spread_block<I: Isa>(
        &self,
        isa: I,
        sensitivities: &[Block<I::T>],
        mut visit: impl FnMut(usize, usize, &Block<I::T>),
    ) {
        let column_ranges: Vec<_> = (0..self.input.width)
            .map(|column| find_covering(column, self.field.width, self.gap.width, self.output.width))
            .collect();
        let (mut sums, mut rows) = (Scratch::new(LANES), Vec::new());
        let sums = &mut as_blocks(&mut sums)[0];
        for row in 0..self.input.height {
            rows.clear();
            let neuron_rows = find_covering(row, self.field.height, self.gap.height, self.output.height);
            rows.extend(neuron_rows.map(|row| &sensitivities[row * self.output.width..][..self.output.width]));
            for (column, columns) in column_ranges.iter().enumerate() {
                sum_blocks(isa, &rows, columns.clone(), &Lanes::default(), ActivationFunction::Identity, sums);
                visit(row, column, sums);
            }
        }
    }

    /// The weights' gradient of [`Self::forward_block`]. `input`, the outputs of a layer with `input_activation`,
    /// becomes that layer's sensitivities.
    #[inline(always)]
    pub(super) fn backward_block<I: Isa>(
        &self,
        isa: I,
        weights: &[Lanes<I::T>],
        (input, input_activation): (&mut [Block<I::T>], ActivationFunction),
        sensitivities: &[Block<I::T>],
        (gradient, accumulates): (&mut [Lanes<I::T>], bool),
    ) {
        self.spread_block(
            isa,
            sensitivities,
            #[inline(always)]
            |row, column, sums| {
                let position = row * self.input.width + column;
                let mut derivative = isa.constant(0.0);
                for (part, stored) in input[position].as_chunks_mut().0.iter_mut().enumerate() {
                    let (value, sum) = (Tile::load(isa, stored), Tile::load(isa, get_part(sums, part)));
                    derivative = derivative + value.fold_product(sum);
                    input_activation.chain(value, sum * Tile::repeat(isa, &weights[position])).store(stored);
                }
                store_sum(isa, derivative, &mut gradient[position], accumulates);
            },
        );
    }

    /// The weights' gradient of [`Self::forward_summing`].
    #[inline(always)]
    pub(super) fn backward_summing<I: Isa>(
        &self,
        isa: I,
        input: PlaneView<'_, I::T>,
        sensitivities: &[Block<I::T>],
        (gradient, accumulates): (&mut [Lanes<I::T>], bool),
    ) {
        let (width, plane_count) = (self.input.width, self.summed_planes);
        self.spread_block(
            isa,
            sensitivities,
            #[inline(always)]
            |row, column, sums| {
                let derivatives = &mut gradient[(row * width + column) * plane_count..][..plane_count];
                prefetch_ahead(derivatives, PREFETCH_DISTANCE * plane_count);
                multiply(isa, input.get_by_plane(row, column), sums, derivatives, accumulates);
            },
        );
    }
}

/// Equation 26.
#[inline(always)]
pub(super) fn backward_biases<I: Isa>(
    isa: I,
    sensitivities: &[Block<I::T>],
    (gradient, accumulates): (&mut [Lanes<I::T>], bool),
) {
    for (derivative, block) in gradient.iter_mut().zip(sensitivities) {
        let mut sum = isa.constant(0.0);
        for vector in block {
            sum = sum + isa.load(vector);
        }
        store_sum(isa, sum, derivative, accumulates);
    }
}
