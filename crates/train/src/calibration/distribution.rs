//! Fits the region outside which an image is out of distribution.

use faer::{Mat, Par, Side, linalg::triangular_solve::solve_lower_triangular_in_place};
use pyranet_kernels::ShapeError;
use pyranet_models::DistributionRegion;

/// Added to the diagonal of the correlation matrix.
const RIDGE: f64 = 0.01;
/// A value's deviation counts as at least this over the root of the image count, since few images understate it.
const MIN_DEVIATION_SCALE: f64 = 0.5;
/// The boundary is this quantile of the images' leave-one-out distances, times the margin. Later images come from other
/// sessions, people or objects, and so lie farther out than those do.
const BOUNDARY_QUANTILE: f64 = 0.99;
const BOUNDARY_MARGIN: f64 = 1.5;
/// The largest of few distances understates the quantile. With this many images, the margin is twice as large.
const DOUBLED_MARGIN_IMAGE_COUNT: f64 = 10.0;
/// The share of some images that may be outside regions that cover them.
const MAX_UNCOVERED_SHARE: f64 = 0.01;

/// The region around `descriptors`, of which there must be at least one.
pub(crate) fn fit_region(descriptors: &[Vec<f32>], is_greyed: bool) -> Result<DistributionRegion, ShapeError> {
    let (count, length) = (descriptors.len() as f64, descriptors[0].len());
    let average = |get_term: &dyn Fn(&[f32]) -> f64| descriptors.iter().map(|row| get_term(row)).sum::<f64>() / count;
    let means: Vec<_> = (0..length).map(|index| average(&|row| row[index].into())).collect();
    let compute_deviation = |index: usize| {
        let variance = average(&|row| (f64::from(row[index]) - means[index]).powi(2));
        variance.sqrt().max(MIN_DEVIATION_SCALE / count.sqrt())
    };
    let deviations: Vec<_> = (0..length).map(compute_deviation).collect();
    let standardized = Mat::from_fn(length, descriptors.len(), |index, image| {
        (f64::from(descriptors[image][index]) - means[index]) / deviations[index]
    });

    // With few images, most directions have no variance of their own.
    let ridge = RIDGE + 1.0 / count;
    let correlation = &standardized * standardized.transpose() / count + Mat::<f64>::identity(length, length) * ridge;
    let factor =
        correlation.llt(Side::Lower).map_err(|_| ShapeError("the images' descriptors are not finite".into()))?;
    let mut whitening = Mat::identity(length, length);
    solve_lower_triangular_in_place(factor.L(), whitening.as_mut(), Par::Seq);

    // Sherman and Morrison's formula gives each image's distance from the Gaussian of the others.
    let others = (count - 1.0).max(1.0);
    let leave_out = |distance: f64| distance * count / others / (1.0 - distance / others).max(f64::EPSILON);
    let whitened = &whitening * &standardized;
    let mut distances: Vec<_> = whitened.col_iter().map(|column| leave_out(column.squared_norm_l2())).collect();
    distances.sort_by(f64::total_cmp);
    // A Gaussian's mean distance is its dimension, and identical images would otherwise give a boundary of 0.
    let quantile = distances[(BOUNDARY_QUANTILE * count) as usize].max(length as f64);
    let margin = BOUNDARY_MARGIN * (1.0 + (DOUBLED_MARGIN_IMAGE_COUNT / count).powi(2));
    let scale = (margin * quantile).sqrt().recip();

    let get_weight = |index: usize| whitening[(index % length, index / length)] / deviations[index / length] * scale;
    Ok(DistributionRegion {
        is_greyed,
        mean: means.iter().map(|&mean| mean as f32).collect(),
        whitening: (0..length * length).map(|index| get_weight(index) as f32).collect(),
    })
}

/// Whether nearly all of `descriptors` are inside some of `regions`.
pub(crate) fn covers_descriptors(regions: &[DistributionRegion], descriptors: &[Vec<f32>]) -> bool {
    let is_outside = |descriptor: &&Vec<f32>| regions.iter().all(|region| region.compute_distance(descriptor) > 1.0);
    descriptors.iter().filter(is_outside).count() as f64 <= MAX_UNCOVERED_SHARE * descriptors.len() as f64
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_distr::StandardNormal;

    use super::*;
    use crate::Generator;

    #[test]
    fn a_region_has_new_samples_inside_and_a_broken_correlation_outside() {
        let mut generator = Generator::seed_from_u64(0);
        let mut draw = |count: usize, sign: f32| -> Vec<Vec<f32>> {
            let mut draw_one = || {
                let values: Vec<f32> = (0..20).map(|_| generator.sample(StandardNormal)).collect();
                values.iter().flat_map(|&value| [5.0 + value, sign * 3.0 * value]).collect()
            };
            (0..count).map(|_| draw_one()).collect()
        };
        for count in [4, 10, 50, 1000] {
            let regions = [fit_region(&draw(count, 1.0), false).unwrap()];
            let count_outside =
                |rows: Vec<Vec<f32>>| rows.iter().filter(|row| regions[0].compute_distance(row) > 1.0).count();
            assert!(count_outside(draw(500, 1.0)) <= 15, "{count} samples");
            assert!(count < 50 || count_outside(draw(500, -1.0)) >= 490, "{count} samples");
        }
    }
}
