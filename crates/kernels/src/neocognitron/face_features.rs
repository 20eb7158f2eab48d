//! The fixed first stage of the network that recognises faces.

use super::{CCells, Contrast, Map, SCells, Templates, s_layer::prepare_stimulus};
use crate::{
    InstructionSet,
    product::{Matrix, multiply},
    scratch::Scratch,
    simd::{Isa, LANES, Lanes, vectorised},
};

/// The geometry of the network that recognises faces.
#[derive(Debug, Clone, PartialEq)]
pub struct FaceLayout {
    /// The contrast layer, which is not thinned out.
    pub contrast: Contrast,
    /// S1.
    pub feature_cells: SCells,
    /// The planes of S1, of C1 and of the whitened map.
    pub planes: usize,
    /// C1, whose output is the grid of a map.
    pub pooling_cells: CCells,
    /// S2, whose mask must be flat. It has a plane for each patch of each enrolled map.
    pub patch_cells: SCells,
    /// C2, a maximum, with a cell for each patch.
    pub shift_cells: CCells,
}

impl FaceLayout {
    /// The values in a map, which is `[cell][plane]`.
    pub fn count_map_values(&self) -> usize {
        self.pooling_cells.window.output.area() * self.planes
    }

    /// The number of patches in a map.
    pub fn count_patches(&self) -> usize {
        self.shift_cells.window.output.area()
    }

    /// The cell at the centre of `patch`.
    pub fn find_patch_centre(&self, patch: usize) -> usize {
        let window = &self.shift_cells.window;
        let row = patch / window.output.width * window.stride + window.side.height / 2 - window.padding[0];
        let column = patch % window.output.width * window.stride + window.side.width / 2 - window.padding[1];
        row * window.input.width + column
    }

    /// `cell` at each shift that C2 allows; `None` outside the grid.
    pub fn list_shifted_cells(&self, cell: usize) -> impl Iterator<Item = Option<usize>> {
        let (window, grid) = (&self.shift_cells.window, self.shift_cells.window.input);
        window.taps.iter().map(move |tap| {
            let row = (cell / grid.width + tap.row).wrapping_sub(window.side.height / 2);
            let column = (cell % grid.width + tap.column).wrapping_sub(window.side.width / 2);
            (row < grid.height && column < grid.width).then(|| row * grid.width + column)
        })
    }

    /// The cell under each tap of a patch at `centre`; `None` outside the grid.
    pub fn list_patch_cells(&self, centre: usize) -> impl Iterator<Item = Option<usize>> {
        let window = &self.patch_cells.window;
        window.taps.iter().map(move |tap| window.source(centre / window.input.width, centre % window.input.width, tap))
    }
}

/// The first stage with its weights, ready to run.
pub struct FaceFeatures {
    layout: FaceLayout,
    templates: Templates<f32>,
    mean: Vec<f32>,
    /// `[group of output planes][input plane]`
    whitening: Vec<Lanes<f32>>,
}

impl FaceFeatures {
    /// `mean` is a map, and `whitening` is `[input planes, output planes]`. Panics if a length does not match `layout`.
    pub fn new(layout: &FaceLayout, [weights, gains, mean, whitening]: [&[f32]; 4]) -> Self {
        let planes = layout.planes;
        let lengths = [gains.len(), mean.len(), whitening.len()];
        assert_eq!(lengths, [planes, layout.count_map_values(), planes * planes], "wrong number of weights");
        let mut columns = vec![Lanes::default(); planes.div_ceil(LANES) * planes];
        for (index, &weight) in whitening.iter().enumerate() {
            let (input, output) = (index / planes, index % planes);
            columns[output / LANES * planes + input][output % LANES] = weight;
        }
        let templates = Templates::new(&layout.feature_cells, weights, gains);
        Self { layout: layout.clone(), templates, mean: mean.to_vec(), whitening: columns }
    }

    /// The on-centre and off-centre planes of one grey image of the input size.
    pub fn compute_contrast(layout: &FaceLayout, image: &[u8]) -> Map<f32> {
        layout.contrast.apply(InstructionSet::best(), image)
    }

    /// The map of one grey image of the input size: the square root of C1, less the mean, whitened across planes.
    pub fn compute_map(&self, image: &[u8]) -> Vec<f32> {
        let (set, layout) = (InstructionSet::best(), &self.layout);
        let stimulus = prepare_stimulus(set, &layout.feature_cells, Self::compute_contrast(layout, image));
        let pooled = layout.pooling_cells.forward_map(set, &self.templates.respond(&stimulus));
        whiten(set, &pooled, &self.mean, &self.whitening)
    }
}

vectorised!(fn whiten(pooled: &Map<T>, mean: &[T], whitening: &[Lanes<T>]) -> Vec<T> = whiten_with);

#[inline(always)]
fn whiten_with<I: Isa>(isa: I, pooled: &Map<I::T>, mean: &[I::T], whitening: &[Lanes<I::T>]) -> Vec<I::T> {
    let (planes, mut centred) = (pooled.planes(), mean.to_vec());
    for (cell, values) in centred.chunks_exact_mut(planes).enumerate() {
        for (value, &sum) in values.iter_mut().zip(pooled.at(cell)) {
            *value = num_traits::Float::sqrt(sum) - *value;
        }
    }
    let (mut map, mut products) = (centred.clone(), Scratch::new(pooled.positions()));
    for (group, columns) in whitening.chunks_exact(planes).enumerate() {
        multiply(isa, Matrix { values: &centred, row_stride: planes, column_stride: 1 }, columns, &mut products, false);
        for (values, lanes) in map.chunks_exact_mut(planes).zip(products.iter()) {
            values[group * LANES..].iter_mut().zip(lanes).for_each(|(value, &product)| *value = product);
        }
    }
    map
}
