//! Hints that memory is about to be used.

/// Starts loading the cache line at `address`, which need not be valid, into the second-level cache.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub(crate) fn prefetch_line<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has this instruction, and it never faults, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
}

/// Prefetches as many items as `items` has, from `distance` items after its start. The hardware's own prefetcher stops
/// at each page, and a loop that alternates between memory and arithmetic then waits for both in turn.
#[inline(always)]
pub(crate) fn prefetch_ahead<T>(items: &[T], distance: usize) {
    let start = items.as_ptr().wrapping_add(distance).cast::<u8>();
    for offset in (0..size_of_val(items)).step_by(64) {
        prefetch_line(start.wrapping_add(offset));
    }
}
