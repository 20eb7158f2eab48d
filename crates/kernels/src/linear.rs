//! The dense linear algebra of Levenberg-Marquardt.

use faer::{
    Accum, ColMut, Mat, MatRef, Par,
    dyn_stack::{MemBuffer, MemStack},
    linalg::{
        cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch},
        matmul::triangular::{BlockStructure, matmul},
        triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place},
    },
};

use crate::{
    Real,
    simd::{Isa, vectorised},
};

/// A symmetric matrix JᵀJ, summed from blocks of the rows of J.
#[derive(Debug, Clone)]
pub struct Gram {
    lower: Mat<f64>,
}

impl Gram {
    pub(crate) fn zeros(columns: usize) -> Self {
        Self { lower: Mat::zeros(columns, columns) }
    }

    /// The entry at `row` and `column`.
    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.lower[(row.max(column), row.min(column))]
    }

    /// A matrix with the value `entry(row, column)` at each position.
    pub fn from_fn(columns: usize, entry: impl FnMut(usize, usize) -> f64) -> Self {
        Self { lower: Mat::from_fn(columns, columns, entry) }
    }

    pub(crate) fn add<T: Real>(&mut self, product: &Mat<T>) {
        for column in 0..product.ncols() {
            let terms = &product.col_as_slice(column)[column..];
            for (sum, term) in self.lower.col_as_slice_mut(column)[column..].iter_mut().zip(terms) {
                *sum += term.wide();
            }
        }
    }

    /// Solves (JᵀJ + `damping`·I)·x = `right`, or returns `None` if the Cholesky factorisation fails.
    pub fn solve(&self, damping: f64, right: &[f64]) -> Option<Vec<f64>> {
        let mut factor = self.lower.clone();
        factor.diagonal_mut().column_vector_mut().iter_mut().for_each(|entry| *entry += damping);
        // Sequential, so that the number of threads cannot change the rounding.
        let mut memory = MemBuffer::new(cholesky_in_place_scratch::<f64>(right.len(), Par::Seq, Default::default()));
        cholesky_in_place(
            factor.as_mut(),
            Default::default(),
            Par::Seq,
            MemStack::new(&mut memory),
            Default::default(),
        )
        .ok()?;
        let mut solution = right.to_vec();
        solve_lower_triangular_in_place(factor.as_ref(), ColMut::from_slice_mut(&mut solution).as_mat_mut(), Par::Seq);
        solve_upper_triangular_in_place(
            factor.transpose(),
            ColMut::from_slice_mut(&mut solution).as_mat_mut(),
            Par::Seq,
        );
        solution.iter().all(|value| value.is_finite()).then_some(solution)
    }
}

vectorised!(pub(crate) fn add_gram(product: &mut Mat<T>, rows: MatRef<'_, T>, replace: bool) = add_gram_with);

/// faer chooses its own instructions; `vectorised!` only makes this crate, which is always optimised, instantiate it.
fn add_gram_with<I: Isa>(_: I, product: &mut Mat<I::T>, rows: MatRef<'_, I::T>, replace: bool) {
    let accumulate = if replace { Accum::Replace } else { Accum::Add };
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    matmul(product, lower, accumulate, rows.transpose(), full, rows, full, I::T::of(1.0), Par::Seq);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_singular_matrix_is_solved_only_with_damping() {
        let gram = Gram::from_fn(2, |_, _| 1.0);
        assert_eq!(gram.solve(0.0, &[1.0, 2.0]), None);
        let solution = gram.solve(1.0, &[4.0, 5.0]).unwrap();
        assert!((solution[0] - 1.0).abs() < 1e-12 && (solution[1] - 2.0).abs() < 1e-12);
    }
}
