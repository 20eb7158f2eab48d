//! The constants that standardise the input planes.

use pyranet_kernels::{InstructionSet, ShapeError, planes::PlaneExtractor};
use pyranet_models::{Images, InputPlanes, PlaneKind};
use rayon::prelude::*;

const MAX_IMAGE_COUNT: usize = 1024;
/// In levels. Nearly grey images must not have their compression noise amplified.
const MIN_COLOUR_DEVIATION: f64 = 5.0;
const MIN_DEVIATION: f64 = 0.01;

/// Gives `planes`, which are not standardised yet, each plane's mean and deviation over evenly spaced `images`.
pub(crate) fn standardize_planes(planes: &mut InputPlanes, images: &Images) -> Result<(), ShapeError> {
    let extractor = PlaneExtractor::new(planes.clone(), images.size())?;
    let cell_count = extractor.get_grid().area();
    let sum_powers = |index: usize| {
        let values = extractor.extract::<f32>(InstructionSet::best(), images.get(index));
        let sum_plane = |plane: &[f32]| {
            plane.iter().map(|&value| f64::from(value)).fold([0.0; 2], |[sum, squares], x| [sum + x, squares + x * x])
        };
        values.chunks_exact(cell_count).map(sum_plane).collect::<Vec<_>>()
    };
    let step = images.len().div_ceil(MAX_IMAGE_COUNT).max(1);
    let sums: Vec<_> = (0..images.len()).into_par_iter().step_by(step).map(sum_powers).collect();
    let colour_planes = planes.find_planes(PlaneKind::Colour);
    for plane in 0..planes.count_planes() {
        let [mean, mean_square] = [0, 1]
            .map(|power| sums.iter().map(|sums| sums[plane][power]).sum::<f64>() / (sums.len() * cell_count) as f64);
        let min_deviation = if colour_planes.contains(&plane) { MIN_COLOUR_DEVIATION } else { MIN_DEVIATION };
        planes.means[plane] = mean as f32;
        planes.deviations[plane] = (mean_square - mean * mean).max(0.0).sqrt().max(min_deviation) as f32;
    }
    Ok(())
}
