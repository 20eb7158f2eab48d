//! Buffers that are aligned to a cache line, so that no vector spans two lines.

use std::ops::{Deref, DerefMut};

use crate::simd::{AlignedVectors, LANES, Lanes, Real};

pub(crate) fn allocate_zeros<T: Real>(vector_count: usize) -> AlignedVectors<T> {
    // An alignment of 0 selects that of the type.
    let mut vectors = AlignedVectors::with_capacity(0, vector_count);
    vectors.resize(vector_count, Lanes::default());
    vectors
}

/// Working memory with arbitrary contents. Dropping it returns the buffer to a thread-local pool.
pub(crate) struct Scratch<T: Real> {
    buffer: AlignedVectors<T>,
    len: usize,
}

impl<T: Real> Scratch<T> {
    /// Larger buffers are freed, so that an idle thread retains little memory.
    const MAX_POOLED_VECTOR_COUNT: usize = (16 << 20) / LANES;
    const MAX_POOLED_BUFFER_COUNT: usize = 96;

    pub fn new(vector_count: usize) -> Self {
        let buffer = Self::take_pooled(vector_count).unwrap_or_else(|| allocate_zeros(vector_count));
        Self { buffer, len: vector_count }
    }

    pub fn zeros(vector_count: usize) -> Self {
        let buffer = match Self::take_pooled(vector_count) {
            Some(mut buffer) => {
                buffer[..vector_count].fill(Lanes::default());
                buffer
            }
            None => allocate_zeros(vector_count),
        };
        Self { buffer, len: vector_count }
    }

    /// The most recently used buffer that is large enough, and not several times too large.
    fn take_pooled(vector_count: usize) -> Option<AlignedVectors<T>> {
        let usable_lengths = vector_count..=4 * (vector_count + 64);
        T::get_buffer_pool().with_borrow_mut(|pool| {
            let index = pool.iter().rposition(|buffer| usable_lengths.contains(&buffer.len()))?;
            Some(pool.remove(index))
        })
    }
}

impl<T: Real> Clone for Scratch<T> {
    fn clone(&self) -> Self {
        let mut copy = Self::new(self.len());
        copy.copy_from_slice(self);
        copy
    }
}

impl<T: Real> Drop for Scratch<T> {
    fn drop(&mut self) {
        let buffer = std::mem::replace(&mut self.buffer, AlignedVectors::new(0));
        if buffer.len() <= Self::MAX_POOLED_VECTOR_COUNT {
            // This fails only while the thread exits, and the buffer is then freed.
            _ = T::get_buffer_pool().try_with(|pool| {
                let mut pool = pool.borrow_mut();
                if pool.len() == Self::MAX_POOLED_BUFFER_COUNT {
                    pool.remove(0);
                }
                pool.push(buffer);
            });
        }
    }
}

impl<T: Real> Deref for Scratch<T> {
    type Target = [Lanes<T>];

    #[inline(always)]
    fn deref(&self) -> &[Lanes<T>] {
        &self.buffer[..self.len]
    }
}

impl<T: Real> DerefMut for Scratch<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Lanes<T>] {
        &mut self.buffer[..self.len]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_buffer_is_reused_aligned_and_zeroed_on_request() {
        let mut first = Scratch::<f32>::new(9);
        first.fill([1.0; LANES]);
        let address = first.as_ptr().addr();
        drop(first);
        let second = Scratch::<f32>::zeros(7);
        assert_eq!((second.as_ptr().addr(), second.buffer.len()), (address, 9));
        assert_eq!(*second, [[0.0; LANES]; 7]);
        let buffers: Vec<_> = (1..20).map(Scratch::<f32>::new).collect();
        assert!(buffers.iter().all(|buffer| buffer.as_ptr().addr().is_multiple_of(64)));
    }
}
