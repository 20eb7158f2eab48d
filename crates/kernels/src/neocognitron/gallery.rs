//! S2 and C2 of the network that recognises faces. A lane is an enrolled photograph, only the S-cells that C2 reads are
//! computed, and overlapping patches share the products of their common cells.

use super::{FaceLayout, SCells};
use crate::{
    ActivationFunction, InstructionSet, parallel,
    prefetch::prefetch_ahead,
    pyranet::{Dense, Layer, PARTS, TILE},
    scratch::Scratch,
    simd::LANES,
};

/// The maps of enrolled photographs, arranged for the kernel.
pub struct Gallery {
    layout: FaceLayout,
    /// `[tile of photographs][cell][plane]`
    values: Vec<[i8; TILE]>,
    /// 1 over the length of each template, as `[tile of photographs][patch]`.
    scales: Vec<[f32; TILE]>,
    /// The patches that have each cell.
    cell_patches: Vec<Vec<usize>>,
}

/// A probe in each placement, which is a view and a shift.
struct Probe {
    placement_count: usize,
    /// `[cell][plane][placement]`
    values: Scratch<f32>,
    /// 1 over the length of each patch, or 0 if its centre is outside the grid, as `[patch][placement]`.
    scales: Vec<f32>,
}

fn sum_cell_squares(map: &[f32], planes: usize) -> Vec<f32> {
    map.chunks_exact(planes).map(|cell| cell.iter().map(|value| value * value).sum()).collect()
}

fn compute_patch_scale(layout: &FaceLayout, cell_squares: &[f32], centre: usize) -> f32 {
    let squares: f32 = layout.list_patch_cells(centre).flatten().map(|cell| cell_squares[cell]).sum();
    (squares + SCells::EPSILON as f32).sqrt().recip()
}

impl Probe {
    fn new(layout: &FaceLayout, views: &[&[f32]]) -> Self {
        let (planes, shift_count) = (layout.planes, layout.shift_cells.window.taps.len());
        let placement_count = views.len() * shift_count;
        let mut values = Scratch::new((layout.count_map_values() * placement_count).div_ceil(LANES));
        let (outside, mut sources) = (vec![0.0; planes], Vec::new());
        for (cell, values) in values.as_flattened_mut().chunks_exact_mut(planes * placement_count).enumerate() {
            sources.clear();
            for map in views {
                let get_values = |source: Option<usize>| source.map_or(&outside[..], |source| &map[source * planes..]);
                sources.extend(layout.list_shifted_cells(cell).map(get_values));
            }
            for (plane, row) in values.chunks_exact_mut(placement_count).enumerate() {
                row.iter_mut().zip(&sources).for_each(|(value, source)| *value = source[plane]);
            }
        }
        let mut scales = vec![0.0; layout.count_patches() * placement_count];
        for (map, first_placement) in views.iter().zip((0..).step_by(shift_count)) {
            let cell_squares = sum_cell_squares(map, planes);
            for (patch, scales) in scales.chunks_exact_mut(placement_count).enumerate() {
                let centres = layout.list_shifted_cells(layout.find_patch_centre(patch));
                for (scale, centre) in scales[first_placement..].iter_mut().zip(centres) {
                    *scale = centre.map_or(0.0, |centre| compute_patch_scale(layout, &cell_squares, centre));
                }
            }
        }
        Self { placement_count, values, scales }
    }
}

impl Gallery {
    /// The largest magnitude in an enrolled map, whose values are whole numbers.
    pub const MAX_VALUE: f32 = 127.0;

    /// `map` as a gallery stores it. Its scale does not change a cosine.
    pub fn quantize_map(map: &[f32]) -> Vec<f32> {
        let max_magnitude = map.iter().fold(f32::MIN_POSITIVE, |max, value| value.abs().max(max));
        map.iter().map(|value| f32::from((value / max_magnitude * Self::MAX_VALUE).round() as i8)).collect()
    }

    /// Arranges whole `maps` from [`Self::quantize_map`].
    pub fn new(layout: &FaceLayout, maps: &[f32]) -> Self {
        let (length, patch_count) = (layout.count_map_values(), layout.count_patches());
        let tile_count = (maps.len() / length).div_ceil(TILE);
        let mut values = vec![[0; TILE]; tile_count * length];
        let mut scales = vec![[0.0; TILE]; tile_count * patch_count];
        let tiles = maps.chunks(TILE * length).zip(values.chunks_mut(length).zip(scales.chunks_mut(patch_count)));
        parallel::for_each(tiles, |(maps, (values, scales))| {
            for (lane, map) in maps.chunks_exact(length).enumerate() {
                values.iter_mut().zip(map).for_each(|(lanes, &value)| lanes[lane] = value as i8);
                let cell_squares = sum_cell_squares(map, layout.planes);
                for (patch, scales) in scales.iter_mut().enumerate() {
                    scales[lane] = compute_patch_scale(layout, &cell_squares, layout.find_patch_centre(patch));
                }
            }
        });
        let mut cell_patches = vec![Vec::new(); length / layout.planes];
        for patch in 0..patch_count {
            layout
                .list_patch_cells(layout.find_patch_centre(patch))
                .flatten()
                .for_each(|cell| cell_patches[cell].push(patch));
        }
        Self { layout: layout.clone(), values, scales, cell_patches }
    }

    /// Each class's score: the mean over the patches of the best cosine, of at least 0, among the class's photographs,
    /// the shifts and the `views` of one probe. `labels` has each photograph's class.
    pub fn score_classes(&self, views: &[&[f32]], labels: &[usize], class_count: usize) -> Vec<f32> {
        let (probe, patch_count) = (Probe::new(&self.layout, views), self.layout.count_patches());
        let mut best = vec![0.0_f32; class_count * patch_count];
        for (tile, labels) in labels.chunks(TILE).enumerate() {
            for (patch, cosines) in self.match_tile(&probe, tile).into_iter().enumerate() {
                for (cosine, label) in cosines.into_iter().zip(labels) {
                    best[label * patch_count + patch] = cosine.max(best[label * patch_count + patch]);
                }
            }
        }
        best.chunks_exact(patch_count).map(|cosines| cosines.iter().sum::<f32>() / patch_count as f32).collect()
    }

    /// The best cosine of each patch of the photographs of `tile`.
    fn match_tile(&self, probe: &Probe, tile: usize) -> Vec<[f32; TILE]> {
        let (planes, patch_count, placement_count) =
            (self.layout.planes, self.layout.count_patches(), probe.placement_count);
        // One cell's products are those of a dense layer, with the probe as its weights.
        let layer =
            Layer::Dense(Dense { inputs: planes, outputs: placement_count, activation: ActivationFunction::Identity });
        let (mut templates, mut products) = (Scratch::new(planes * PARTS), Scratch::new(placement_count * PARTS));
        let (mut sums, biases) =
            (Scratch::<f32>::new(patch_count * placement_count * PARTS), vec![0.0; placement_count]);
        let sums = sums.as_flattened_mut();
        sums.fill(0.0);
        let cells = self.values[tile * self.layout.count_map_values()..].chunks_exact(planes);
        let weights = probe.values.as_flattened().chunks_exact(planes * placement_count);
        let mut cosines = vec![[0.0; TILE]; patch_count];
        InstructionSet::vectorise(
            #[inline(always)]
            || {
                for ((values, weights), patches) in cells.zip(weights).zip(&self.cell_patches) {
                    for (template, &value) in templates.as_flattened_mut().iter_mut().zip(values.as_flattened()) {
                        *template = f32::from(value);
                    }
                    prefetch_ahead(values, values.len());
                    prefetch_ahead(weights, weights.len());
                    layer.forward_values(InstructionSet::best(), (weights, &biases), &mut templates, &mut products);
                    for patch in patches {
                        parallel::add(&mut sums[patch * placement_count * TILE..], products.as_flattened());
                    }
                }
                let placements = sums.as_chunks::<TILE>().0.iter().zip(&probe.scales);
                for (index, (sums, probe_scale)) in placements.enumerate() {
                    let patch = index / placement_count;
                    for ((best, sum), scale) in
                        cosines[patch].iter_mut().zip(sums).zip(&self.scales[tile * patch_count + patch])
                    {
                        let cosine = sum * probe_scale * scale;
                        *best = if cosine > *best { cosine } else { *best };
                    }
                }
            },
        );
        cosines
    }
}
