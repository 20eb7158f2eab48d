//! The product of a matrix of numbers and a column of vectors.
#![allow(unsafe_code, reason = "a bounds check on each number would cost as much as its multiplication")]

use std::{array::from_fn, hint::black_box};

use crate::simd::{Isa, Lanes};

/// A strided view of numbers.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a, T> {
    pub values: &'a [T],
    pub row_stride: usize,
    pub column_stride: usize,
}

/// Sets `outputs[row]` to Σ matrix(row, column)·`vectors[column]` or, if `accumulates`, adds that to it.
#[inline(always)]
pub(crate) fn multiply<I: Isa>(
    isa: I,
    matrix: Matrix<'_, I::T>,
    vectors: &[Lanes<I::T>],
    outputs: &mut [Lanes<I::T>],
    accumulates: bool,
) {
    isa.enter_outlined(
        #[inline(always)]
        move || {
            let get_last = |count: usize, stride: usize| count.saturating_sub(1).saturating_mul(stride);
            let last_index = get_last(outputs.len(), matrix.row_stride)
                .saturating_add(get_last(vectors.len(), matrix.column_stride));
            assert!(last_index < matrix.values.len(), "the matrix is too small");
            let (mut outputs, mut matrix) = (outputs, matrix);
            while !outputs.is_empty() {
                // Few rows leave too few independent sums to hide the latency of the multiply-add.
                // SAFETY: the last row and column, which have the largest index, were checked above.
                let done_count = unsafe {
                    match outputs.len() {
                        8.. if I::ACCUMULATORS >= 12 => {
                            multiply_rows::<I, 8>(isa, matrix, vectors, outputs, accumulates)
                        }
                        5 | 9 | 10 | 15 => multiply_rows::<I, 5>(isa, matrix, vectors, outputs, accumulates),
                        4 | 8 => multiply_rows::<I, 4>(isa, matrix, vectors, outputs, accumulates),
                        6.. => multiply_rows::<I, 6>(isa, matrix, vectors, outputs, accumulates),
                        2 | 3 => multiply_rows::<I, 2>(isa, matrix, vectors, outputs, accumulates),
                        _ => multiply_rows::<I, 1>(isa, matrix, vectors, outputs, accumulates),
                    }
                };
                outputs = &mut outputs[done_count..];
                matrix.values = matrix.values.get(done_count * matrix.row_stride..).unwrap_or_default();
            }
        },
    );
}

/// Computes the first `ROWS` outputs, and returns that count.
///
/// # Safety
///
/// `matrix` must have a value for each of `outputs` and each of `vectors`.
#[inline(always)]
unsafe fn multiply_rows<I: Isa, const ROWS: usize>(
    isa: I,
    matrix: Matrix<'_, I::T>,
    vectors: &[Lanes<I::T>],
    outputs: &mut [Lanes<I::T>],
    accumulates: bool,
) -> usize {
    let Matrix { values, row_stride, column_stride } = matrix;
    let outputs = &mut outputs[..ROWS];
    let mut sums = [isa.constant(0.0); ROWS];
    if accumulates {
        for (sum, output) in sums.iter_mut().zip(outputs.iter()) {
            *sum = isa.load(output);
        }
    }
    // Opaque pointers stay in registers. The optimiser would otherwise recompute each from the last, in every column.
    let rows: [_; ROWS] = black_box(from_fn(|row| values.as_ptr().wrapping_add(row * row_stride)));
    for (column, vector) in vectors.iter().enumerate() {
        let vector = isa.load(vector);
        for (row, sum) in rows.iter().zip(&mut sums) {
            // SAFETY: `row` is below `outputs.len()`, and `column` below `vectors.len()`.
            let value = unsafe { *row.add(column * column_stride) };
            *sum = isa.mul_add(vector, isa.splat(value), *sum);
        }
    }
    for (output, &sum) in outputs.iter_mut().zip(&sums) {
        *output = isa.lanes(sum);
    }
    ROWS
}

/// Sets `output` to `value` or, if `accumulates`, adds `value` to it.
#[inline(always)]
pub(crate) fn store_sum<I: Isa>(isa: I, value: I::V, output: &mut Lanes<I::T>, accumulates: bool) {
    *output = isa.lanes(if accumulates { isa.load(output) + value } else { value });
}
