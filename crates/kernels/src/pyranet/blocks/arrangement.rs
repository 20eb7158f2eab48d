//! Converting between the flat parameter vector and the vectors that the block kernels read and write.

use std::ops::Range;

use crate::product::store_sum;
use crate::{
    InstructionSet, Real,
    layout::transpose_group,
    parallel,
    planes::PlaneExtractor,
    pyranet::{Layer, Pyramidal},
    scratch::Scratch,
    simd::{Isa, LANES, Lanes, vectorised},
};

/// The rows of a dense layer's gradient in one parallel job.
const DENSE_ROWS_PER_JOB: usize = 512;

impl Layer {
    /// The vectors for 16 pyramids or dense neurons: their weights, then their biases.
    fn get_group_length(&self) -> usize {
        match self {
            Self::Pyramidal(layer) => layer.count_plane_weights() + layer.output.area(),
            Self::Dense(layer) => layer.inputs + 1,
        }
    }

    pub(super) fn count_arranged_vectors(&self) -> usize {
        let unit_count = match self {
            Self::Pyramidal(layer) => layer.planes,
            Self::Dense(layer) => layer.outputs,
        };
        unit_count.div_ceil(LANES) * self.get_group_length()
    }
}

impl Pyramidal {
    pub(super) fn count_groups(&self) -> usize {
        self.planes.div_ceil(LANES)
    }

    /// Where the weights and the biases of `group` are among the layer's arranged vectors.
    pub(super) fn get_group_ranges(&self, group: usize) -> [Range<usize>; 2] {
        let length = Layer::Pyramidal(*self).get_group_length();
        let bias_start = group * length + self.count_plane_weights();
        [group * length..bias_start, bias_start..(group + 1) * length]
    }

    /// The weights and biases with a pyramid in each lane.
    pub(super) fn arrange<T: Real>(&self, set: InstructionSet, (weights, biases): (&[T], &[T])) -> Scratch<T> {
        let layer = Layer::Pyramidal(*self);
        let mut arranged = Scratch::new(layer.count_arranged_vectors());
        let groups = weights.chunks(LANES * self.count_plane_weights()).zip(biases.chunks(LANES * self.output.area()));
        let jobs = groups.zip(arranged.chunks_exact_mut(layer.get_group_length()));
        parallel::for_each_if(self.summed_planes > 1, jobs, |((weights, biases), vectors)| {
            arrange_group(set, self, weights, biases, vectors);
        });
        arranged
    }
}

vectorised!(pub(in crate::pyranet) fn arrange_group(layer: &Pyramidal, weights: &[T], biases: &[T], vectors: &mut [Lanes<T>]) = arrange_group_with);

/// The weights become `[position][input plane]`.
#[inline(always)]
fn arrange_group_with<I: Isa>(
    isa: I,
    layer: &Pyramidal,
    weights: &[I::T],
    biases: &[I::T],
    vectors: &mut [Lanes<I::T>],
) {
    let (area, weight_count, neuron_count) = (layer.input.area(), layer.count_plane_weights(), layer.output.area());
    for plane in 0..layer.summed_planes {
        let rows = (&weights[plane * area..], weight_count);
        transpose_group(isa, rows, area, (&mut vectors[plane..], layer.summed_planes));
    }
    transpose_group(isa, (biases, neuron_count), neuron_count, (&mut vectors[weight_count..], 1));
}

/// A part of the flat gradient, and where its terms are in each partial sum.
struct GradientJob<'a, T> {
    values: &'a mut [T],
    first_vector: usize,
    layout: JobLayout,
}

#[derive(Clone, Copy)]
enum JobLayout {
    /// A row for each lane, made of `plane_count` planes of `area` whose vectors are interleaved.
    Pyramids { plane_count: usize, area: usize },
    /// Rows of `neuron_count` values, whose groups are `group_length` vectors apart.
    Neurons { neuron_count: usize, group_length: usize },
}

/// Writes the sum of the arranged `partials`, in their order, to the flat `gradient` of `layers`.
pub(super) fn collect_gradient<T: Real>(
    set: InstructionSet,
    layers: &[Layer],
    partials: &[Scratch<T>],
    mut gradient: &mut [T],
) {
    let (mut jobs, mut layer_start) = (Vec::new(), 0);
    for layer in layers {
        let (values, rest) = gradient.split_at_mut(layer.parameters());
        gradient = rest;
        match layer {
            Layer::Pyramidal(pyramidal) => {
                let (weights, biases) = values.split_at_mut(layer.weights());
                let weight_shape = (pyramidal.summed_planes, pyramidal.input.area());
                for (tensor, (values, (plane_count, area))) in
                    [(weights, weight_shape), (biases, (1, pyramidal.output.area()))].into_iter().enumerate()
                {
                    for (group, values) in values.chunks_mut(LANES * plane_count * area).enumerate() {
                        let first_vector = layer_start + pyramidal.get_group_ranges(group)[tensor].start;
                        jobs.push(GradientJob {
                            values,
                            first_vector,
                            layout: JobLayout::Pyramids { plane_count, area },
                        });
                    }
                }
            }
            // The biases follow the weights as one more row.
            Layer::Dense(dense) => {
                let layout = JobLayout::Neurons { neuron_count: dense.outputs, group_length: layer.get_group_length() };
                for (index, values) in values.chunks_mut(DENSE_ROWS_PER_JOB * dense.outputs).enumerate() {
                    jobs.push(GradientJob { values, first_vector: layer_start + index * DENSE_ROWS_PER_JOB, layout });
                }
            }
        }
        layer_start += layer.count_arranged_vectors();
    }
    parallel::for_each(jobs.into_iter(), |job| run_job(set, job, partials));
}

vectorised!(fn run_job(job: GradientJob<'_, T>, partials: &[Scratch<T>]) = run_job_with);

#[inline(always)]
fn run_job_with<I: Isa>(isa: I, job: GradientJob<'_, I::T>, partials: &[Scratch<I::T>]) {
    match job.layout {
        JobLayout::Pyramids { plane_count, area } => {
            let mut sums = Scratch::zeros(LANES * plane_count);
            for first in (0..area).step_by(LANES) {
                let position_count = LANES.min(area - first);
                let start = job.first_vector + first * plane_count;
                sum_partials(isa, partials, start, &mut sums[..position_count * plane_count]);
                for plane in 0..plane_count {
                    let mut block = [isa.constant(0.0); LANES];
                    for (position, vector) in block.iter_mut().enumerate() {
                        *vector = isa.load(&sums[position * plane_count + plane]);
                    }
                    for (row, &vector) in job.values.chunks_exact_mut(plane_count * area).zip(&isa.transpose(block)) {
                        store_prefix(isa.lanes(vector), &mut row[plane * area + first..][..position_count]);
                    }
                }
            }
        }
        JobLayout::Neurons { neuron_count, group_length } => {
            let mut sums = Scratch::new(job.values.len() / neuron_count);
            for (group, first) in (0..neuron_count).step_by(LANES).enumerate() {
                sum_partials(isa, partials, job.first_vector + group * group_length, &mut sums);
                for (row, &sum) in job.values.chunks_exact_mut(neuron_count).zip(sums.iter()) {
                    store_prefix(sum, &mut row[first..neuron_count.min(first + LANES)]);
                }
            }
        }
    }
}

#[inline(always)]
fn sum_partials<I: Isa>(isa: I, partials: &[Scratch<I::T>], start: usize, sums: &mut [Lanes<I::T>]) {
    let length = sums.len();
    let (quads, rest) = partials.as_chunks::<4>();
    for (index, quad) in quads.iter().enumerate() {
        let [a, b, c, d] = quad.each_ref().map(|partial| &partial[start..][..length]);
        for (position, sum) in sums.iter_mut().enumerate() {
            let total =
                (isa.load(&a[position]) + isa.load(&b[position])) + (isa.load(&c[position]) + isa.load(&d[position]));
            store_sum(isa, total, sum, index > 0);
        }
    }
    for (index, partial) in rest.iter().enumerate() {
        for (sum, term) in sums.iter_mut().zip(&partial[start..]) {
            store_sum(isa, isa.load(term), sum, index > 0 || !quads.is_empty());
        }
    }
    if partials.is_empty() {
        sums.fill(Lanes::default());
    }
}

#[inline(always)]
fn store_prefix<T: Copy>(lanes: Lanes<T>, values: &mut [T]) {
    match values.first_chunk_mut() {
        Some(values) => *values = lanes,
        None => values.copy_from_slice(&lanes[..values.len()]),
    }
}

/// Gives pyramid p of `group` the plane p modulo the number of one image's `planes`, at `outputs[position * stride]`.
#[inline(always)]
pub(in crate::pyranet) fn spread_planes<I: Isa>(
    isa: I,
    extractor: &PlaneExtractor,
    planes: &[Lanes<I::T>],
    group: usize,
    (outputs, stride): (&mut [Lanes<I::T>], usize),
) {
    let (grid, plane_count) = (extractor.get_grid(), extractor.get_planes().count_planes());
    let starts: [usize; LANES] =
        std::array::from_fn(|lane| (group * LANES + lane) % plane_count * extractor.get_plane_stride());
    for row in 0..grid.height {
        for vector in 0..extractor.get_row_stride() {
            let mut block = [isa.constant(0.0); LANES];
            for (values, start) in block.iter_mut().zip(&starts) {
                *values = isa.load(&planes[start + row * extractor.get_row_stride() + vector]);
            }
            for (column, &values) in (vector * LANES..grid.width).zip(&isa.transpose(block)) {
                outputs[(row * grid.width + column) * stride] = isa.lanes(values);
            }
        }
    }
}
