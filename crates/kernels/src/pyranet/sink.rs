//! Where a backward pass puts each image's derivative with respect to each parameter.

use super::Tile;
use crate::{
    parallel::add,
    simd::{Isa, LANES, Lanes},
};

/// Parameters arrive in runs; indices count from the start of the run.
pub(super) trait Sink<I: Isa> {
    type Borrowed<'a>: Sink<I>
    where
        Self: 'a;

    /// A sink for a kernel to own, which lets the optimiser keep its fields in registers.
    fn reborrow(&mut self) -> Self::Borrowed<'_>;
    /// Starts a run at parameter `start` of the flat vector.
    fn begin(&mut self, start: usize);
    /// The derivative for parameter `index` is `input`·`sensitivity`.
    fn put(&mut self, isa: I, index: usize, input: Tile<I>, sensitivity: Tile<I>);
    /// All indices below `count` have been put.
    fn flush_below(&mut self, isa: I, count: usize);
    /// The run had `count` parameters.
    fn end(&mut self, isa: I, count: usize);
}

/// Adds the images' derivatives to a gradient. Lanes are summed for 16 parameters at once, which
/// costs a third of summing them separately.
pub(super) struct GradientSink<'a, T> {
    gradient: &'a mut [T],
    ring: &'a mut [Lanes<T>],
    start: usize,
    summed: usize,
}

impl<'a, T> GradientSink<'a, T> {
    /// The length of ring that holds `pending` parameters between two calls of `flush_below`.
    pub fn ring_len(pending: usize) -> usize {
        (pending + LANES).next_power_of_two()
    }

    #[inline(always)]
    pub fn new(gradient: &'a mut [T], ring: &'a mut [Lanes<T>]) -> Self {
        assert!(ring.len().is_power_of_two());
        Self { gradient, ring, start: 0, summed: 0 }
    }

    #[inline(always)]
    fn next_sums<I: Isa<T = T>>(&self, isa: I) -> I::V {
        let group = (self.summed & (self.ring.len() - 1)) / LANES;
        isa.sum_rows(&self.ring.as_chunks().0[group])
    }
}

impl<I: Isa> Sink<I> for GradientSink<'_, I::T> {
    type Borrowed<'a>
        = GradientSink<'a, I::T>
    where
        Self: 'a;

    #[inline(always)]
    fn reborrow(&mut self) -> Self::Borrowed<'_> {
        GradientSink::new(self.gradient, self.ring)
    }

    #[inline(always)]
    fn begin(&mut self, start: usize) {
        (self.start, self.summed) = (start, 0);
    }

    #[inline(always)]
    fn put(&mut self, isa: I, index: usize, input: Tile<I>, sensitivity: Tile<I>) {
        self.ring[index & (self.ring.len() - 1)] = isa.lanes(input.fold_product(sensitivity));
    }

    #[inline(always)]
    fn flush_below(&mut self, isa: I, count: usize) {
        while self.summed + LANES <= count {
            let sums = self.next_sums(isa);
            let total = &mut self.gradient[self.start + self.summed..].as_chunks_mut().0[0];
            *total = isa.lanes(isa.load(total) + sums);
            self.summed += LANES;
        }
    }

    #[inline(always)]
    fn end(&mut self, isa: I, count: usize) {
        self.flush_below(isa, count);
        if self.summed < count {
            let sums = isa.lanes(self.next_sums(isa));
            add(&mut self.gradient[self.start..][self.summed..count], &sums);
        }
    }
}
