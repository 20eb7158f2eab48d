//! A low-rank-plus-diagonal approximation of a covariance, by subspace iteration (Halko et al., 2011).

use faer::{Accum, MatMut, MatRef, Par, linalg::matmul::matmul};
use rand::{RngExt, SeedableRng};

use crate::Generator;

const POWER_ITERATION_COUNT: usize = 2;
/// A vector that orthogonalisation shortens below this share of its length is rounding noise.
const MIN_RELATIVE_NORM: f32 = 1e-4;

/// Views `values` as a row-major matrix.
pub(super) fn view_rows(values: &[f32], column_count: usize) -> MatRef<'_, f32> {
    MatRef::from_row_major_slice(values, values.len() / column_count, column_count)
}

/// The row-major product. It is sequential, so that the number of threads cannot change the rounding.
pub(super) fn multiply(left: MatRef<'_, f32>, right: MatRef<'_, f32>) -> Vec<f32> {
    let mut product = vec![0.0; left.nrows() * right.ncols()];
    let view = MatMut::from_row_major_slice_mut(&mut product, left.nrows(), right.ncols());
    matmul(view, Accum::Replace, left, right, 1.0, Par::Seq);
    product
}

/// The covariance DᵀD + diag(`residual_variances`).
pub(super) struct Covariance {
    /// D, as `[rank, features]`.
    pub directions: Vec<f32>,
    pub residual_variances: Vec<f32>,
}

/// Approximates XᵀX for the row-major `rows` X, of which there is at least one. The diagonal is exact.
pub(super) fn approximate_covariance(rows: &[f32], feature_count: usize, max_rank: usize) -> Covariance {
    let matrix = view_rows(rows, feature_count);
    let row_count = matrix.nrows();
    let rank = max_rank.min(row_count).min(feature_count).max(1);
    let mut generator = Generator::seed_from_u64(0);
    let mut directions: Vec<f32> = (0..rank * feature_count).map(|_| generator.random_range(-1.0..1.0)).collect();
    for _ in 0..=POWER_ITERATION_COUNT {
        let mut basis = multiply(view_rows(&directions, feature_count), matrix.transpose());
        orthonormalize_rows(&mut basis, row_count);
        directions = multiply(view_rows(&basis, row_count), matrix);
    }
    let (total, captured) = (sum_squares(rows, feature_count), sum_squares(&directions, feature_count));
    let residual_variances = total.iter().zip(captured).map(|(total, captured)| (total - captured).max(0.0)).collect();
    Covariance { directions, residual_variances }
}

fn sum_squares(rows: &[f32], column_count: usize) -> Vec<f32> {
    let mut sums = vec![0.0; column_count];
    for row in rows.chunks_exact(column_count) {
        sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * value);
    }
    sums
}

/// Gram-Schmidt, applied twice for accuracy. A row that depends on earlier ones becomes zero.
fn orthonormalize_rows(rows: &mut [f32], column_count: usize) {
    let compute_norm = |row: &[f32]| row.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt() as f32;
    for index in 0..rows.len() / column_count {
        let (earlier, rest) = rows.split_at_mut(index * column_count);
        let (basis, row) = (view_rows(earlier, column_count), &mut rest[..column_count]);
        let initial_norm = compute_norm(row);
        for _ in 0..2 {
            let coefficients = multiply(view_rows(row, column_count), basis.transpose());
            let projection = multiply(MatRef::from_row_major_slice(&coefficients, 1, index), basis);
            row.iter_mut().zip(projection).for_each(|(value, projection)| *value -= projection);
        }
        let norm = compute_norm(row);
        let scale = if norm.is_normal() && norm > MIN_RELATIVE_NORM * initial_norm { norm.recip() } else { 0.0 };
        row.iter_mut().for_each(|value| *value *= scale);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_low_rank_matrix_is_recovered_and_the_diagonal_is_exact_at_any_rank() {
        let mut generator = Generator::seed_from_u64(1);
        let mut draw = |count: usize| (0..count).map(|_| generator.random_range(-1.0..1.0)).collect::<Vec<f32>>();
        let rows = multiply(view_rows(&draw(50 * 3), 3), view_rows(&draw(3 * 12), 12));
        let expected = multiply(view_rows(&rows, 12).transpose(), view_rows(&rows, 12));
        for max_rank in [1, 3, 8] {
            let covariance = approximate_covariance(&rows, 12, max_rank);
            let directions = view_rows(&covariance.directions, 12);
            for (index, actual) in multiply(directions.transpose(), directions).into_iter().enumerate() {
                let is_diagonal = index % 13 == 0;
                let actual = actual + if is_diagonal { covariance.residual_variances[index / 13] } else { 0.0 };
                if is_diagonal || max_rank >= 3 {
                    assert!((actual - expected[index]).abs() < 1e-3, "rank {max_rank}, entry {index}");
                }
            }
        }
    }

    #[test]
    fn zero_rows_give_a_zero_covariance() {
        let covariance = approximate_covariance(&[0.0; 12], 4, 32);
        assert_eq!((covariance.directions, covariance.residual_variances), (vec![0.0; 12], vec![0.0; 4]));
    }
}
